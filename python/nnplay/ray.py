"""A predictor for Ray Data, which `pip install "nnplay[ray]"` brings.

>>> dataset.map_batches(
...     Predictor, fn_constructor_args=["model.nnp"], batch_size=256,
...     compute=ray.data.ActorPoolStrategy(size=4))
"""

from collections.abc import Iterable, Mapping

import numpy as np

from ._arrays import Array, cast
from ._errors import InvalidInput, Unsupported
from ._model import FilePath, Model, Port
from ._player import Player

__all__ = ["Predictor"]


class Predictor:
    """Replaces a batch's input columns by the model's outputs, and keeps the other columns.

    Ray makes one in each worker, which reads the .nnp file there; so the path must hold on every
    machine. With `map`, the workers on a machine share the file's pages, and nobody may write into
    it. A Model is sent to the workers instead. The first axis of each input and output is the
    batch. `columns` names the column of each input that has not the input's own name. `threads`
    should be the CPUs that Ray reserves for a worker.
    """

    def __init__(
        self,
        model: FilePath | Model,
        *,
        columns: Mapping[str, str] | None = None,
        threads: int = 1,
        map: bool = False,
        plugins: FilePath | Iterable[FilePath] = (),
    ) -> None:
        self._model = model if isinstance(model, Model) else Model(model, map=map, plugins=plugins)
        _check_batchable(self._model)
        inputs = self._model.inputs
        self._columns = {port.name: port.name for port in inputs}
        if unknown := (columns or {}).keys() - self._columns.keys():
            raise InvalidInput(f"columns: {min(unknown)!r} is none of {list(self._columns)}")
        self._columns.update(columns or {})
        self._least_rows = max(1, *(port.min_shape[0] for port in inputs))
        self._most_rows = min(filter(None, (port.max_shape[0] for port in inputs)), default=None)
        self._player = Player(self._model, threads=threads)

    def __call__(self, batch: Mapping[str, Array]) -> dict[str, Array]:
        if missing := [column for column in self._columns.values() if column not in batch]:
            raise InvalidInput(
                f"the batch has no column {missing[0]!r}, only {list(batch)}; "
                "say which feeds that input with columns={input: column}"
            )
        result = {name: batch[name] for name in batch if name not in self._columns.values()}
        if taken := result.keys() & {port.name for port in self._model.outputs}:
            raise InvalidInput(f"an output would overwrite the column {min(taken)!r}; rename it")

        inputs = [np.asarray(batch[column]) for column in self._columns.values()]
        rows = len(inputs[0])
        if rows == 0:
            return {}
        # Ray gives rows of different shapes as an array of arrays.
        ragged = any(column.dtype == object for column in inputs)
        step = 1 if ragged else self._most_rows or rows
        runs = [self._run([c[row : row + step] for c in inputs]) for row in range(0, rows, step)]
        for port, parts in zip(self._model.outputs, zip(*runs, strict=True), strict=True):
            result[port.name] = _join(parts)
        return result

    def _run(self, inputs: list[Array]) -> list[Array]:
        rows = len(inputs[0])
        fed = max(rows, self._least_rows)
        feeds = [_feed(*pair, fed) for pair in zip(self._model.inputs, inputs, strict=True)]
        outputs = []
        for port, output in zip(self._model.outputs, self._player.run(*feeds), strict=True):
            if self._most_rows == 1 and port.shape[:1] != (1,):
                # It has no batch axis: a list of detections, say.
                output = output[np.newaxis]
            elif output.shape[:1] != (fed,):
                raise InvalidInput(
                    f'"{port.name}" has shape {list(output.shape)} for a batch of {fed}; '
                    "convert with the batch fixed at 1, and each row gets all of it"
                )
            outputs.append(output[:rows])
        return outputs


def _check_batchable(model: Model) -> None:
    if model.states:
        raise Unsupported(
            "the model keeps states, and Ray gives a worker batches in no fixed order; "
            "convert it without `states`, `stream` and `decoder`"
        )
    if not model.inputs:
        raise Unsupported("the model has no input to give a batch to")
    for port in model.inputs:
        if not port.shape:
            raise Unsupported(f'"{port.name}" has no batch axis; freeze it with `constants`')


def _feed(port: Port, column: Array, rows: int) -> Array:
    """In the input's type, since Ray's own are 64 bits wide; filled up with the last row."""
    if column.dtype == object:
        column = np.asarray(column[0])[np.newaxis]
    if column.dtype.kind not in "OSU" and column.dtype != port.dtype:
        column = cast(column, port.dtype, port.name)
    if len(column) < rows:
        column = column[np.minimum(np.arange(rows), len(column) - 1)]
    return column


def _join(parts: tuple[Array, ...]) -> Array:
    if len(parts) == 1:
        return parts[0]
    if len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)
    return np.fromiter((row for part in parts for row in part), dtype=object)
