"""ONNX Runtime's InferenceSession, on nnplay's players."""

import copy
import itertools
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack, cast

import numpy as np

from . import _core, _forking
from ._arrays import Array, onnx_type_name
from ._authoring.graph import Graph
from ._conversion import OnnxSource, warn
from ._errors import ConvertError, InvalidInput
from ._model import Model, Port, attributes_but, is_compiled
from ._optimized_file import compile_and_keep
from ._options import ConvertOptions, given_options
from ._player import Player, count_threads, shared_pool
from ._seeds import resolve_seed
from ._session_binding import IOBinding, OrtValue
from ._session_options import CPU_PROVIDER, GraphOptimizationLevel, RunOptions, SessionOptions

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    """As in "tensor(float)"."""
    shape: list[int | str | None]
    """A dynamic axis has its name, or None."""


@dataclass(frozen=True)
class ModelMetadata:
    """A .nnp file keeps only ONNX's keys and values, and names nnplay as its producer."""

    custom_metadata_map: dict[str, str] = field(default_factory=dict)
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0


class InferenceSession:
    """Runs an ONNX model or a .nnp file, given as a path, as bytes or as a Model.

    Calls from several threads run in parallel, each in memory of its own; but those on a model
    with states take turns. `map` is Model's, for the path of a .nnp file, and `seed` is Player's.
    Further keywords are the options of `convert`, of which a .nnp file takes only `plugins`, and a
    Model none. A pickle holds the compiled model and the states.
    """

    _idle: list[_core.Player]

    def __init__(
        self,
        path_or_bytes: OnnxSource | Model,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        disabled_optimizers: object = None,
        enable_fallback: object = None,
        map: bool = False,
        seed: int | None = None,
        **options: Unpack[ConvertOptions],
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):
            kind = type(sess_options)
            raise TypeError(
                "sess_options: expected nnplay.SessionOptions, "
                f"got {kind.__module__}.{kind.__name__}"
            )
        settings = copy.deepcopy(sess_options or SessionOptions())
        _warn_of_providers(providers)
        if settings.enable_profiling:
            warn("enable_profiling writes no trace; time the steps with nnplay.Player.profile")
        self._settings = settings
        self.__seed = resolve_seed(seed)
        given = cast(ConvertOptions, given_options(options))
        self.__model = _open(path_or_bytes, settings, given, map)
        self.__start()

    @cached_property
    def model(self) -> Model:
        """The compiled model. A subclass may use the name for something else."""
        return self.__model

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """Returns the outputs that are named, or all, as arrays that are the caller's to keep."""
        return self._run(output_names, input_feed, run_options, None)

    def _run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None,
        into: Sequence[Array | None] | None,
    ) -> list[Array]:
        """`into` may give each output a dense array to be written in."""
        if type(input_feed) is not dict or self._scalars:
            input_feed = self._feeds(input_feed)
        cancel = run_options._cancellation if run_options else None
        if self._stateful:
            return self._stateful.run(input_feed, outputs=output_names, cancel=cancel)
        # Taking from a list and adding to it are atomic, so there is no lock for a fork to strand.
        idle = self._idle
        try:
            player = idle.pop()
        except IndexError:
            player = self._new_player()
        try:
            return player.run(
                input_feed, output_names, 0, cancel._core if cancel else None, 0, False, into
            )
        finally:
            idle.append(player)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which then calls `callback(outputs, user_data, error or "")`."""
        feeds = self._feeds(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feeds, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding._outputs:
            raise InvalidInput("no output is bound; call bind_output")
        names, into = list(iobinding._outputs), iobinding._dense_outputs()
        iobinding._deliver(self._run(names, iobinding._inputs, run_options, into))

    def end_profiling(self) -> str:
        """There is no trace whose path it could give."""
        return ""

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.__model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self.__model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """There are none: the converter has folded them."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(dict(self.__model.metadata), self.__model.producer)

    def get_session_options(self) -> SessionOptions:
        return self._settings

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Warns of each provider other than the CPU's, which is always the one in use."""
        _warn_of_providers(providers)

    def disable_fallback(self) -> None:
        """Has no effect: there is one provider."""

    def enable_fallback(self) -> None:
        """Has no effect: there is one provider."""

    def reset_states(self) -> None:
        if self._stateful:
            self._stateful.reset_states()

    def _feeds(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """As ONNX Runtime does, takes any array of one element for a scalar."""
        if not hasattr(given, "keys"):
            raise TypeError(f"expected a dict of the inputs by name, got {type(given).__name__}")
        feeds = dict(given)
        for name in self._scalars:
            value = feeds.get(name)
            if isinstance(value, OrtValue):
                value = value.numpy()
            if isinstance(value, np.ndarray) and value.ndim > 0 and value.size == 1:
                feeds[name] = value.reshape(())
            elif isinstance(value, list) and len(value) == 1:
                feeds[name] = value[0]
        return feeds

    def _new_player(self) -> _core.Player:
        # With a stream each, the players of a session draw different numbers from one seed.
        stream = next(self._seed_streams)
        pool = shared_pool(self._threads)
        return _core.Player(self.__model._core, pool, None, 0, self.__seed, stream)

    def _after_fork(self) -> None:
        self._idle = []

    def __start(self) -> None:
        threads = max(self._settings.intra_op_num_threads, 0)
        self._threads = count_threads(threads)
        self._scalars = [port.name for port in self.__model.inputs if not port.shape]
        self._stateful = (
            Player(self.__model, threads=threads, seed=self.__seed) if self.__model.states else None
        )
        self._seed_streams = itertools.count()
        self._idle = [] if self._stateful else [self._new_player()]
        _forking.watch(self)

    def __getstate__(self) -> dict[str, Any]:
        states = self._stateful.read_states() if self._stateful else None
        return {**attributes_but(self, "_idle", "_seed_streams"), "_stateful": states}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__start()
        if self._stateful:
            self._stateful.restore_states(state["_stateful"])


def _warn_of_providers(providers: Providers | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name != CPU_PROVIDER:
            warn(f"{name} is not available; nnplay runs on the CPU")


def _node_arg(port: Port) -> NodeArg:
    return NodeArg(port.name, onnx_type_name(port.type), list(port.shape))


def _open(source: Any, settings: SessionOptions, options: ConvertOptions, map: bool) -> Model:
    if isinstance(source, Model) or is_compiled(source):
        if isinstance(source, Model) and options.get("plugins"):
            raise ValueError("plugins: the model is loaded already; give them to nnplay.Model")
        if extra := options.keys() - {"plugins"}:
            raise ValueError(f"{min(extra)}: the model is compiled already; convert it again")
        if isinstance(source, Model):
            return source
        return Model(source, map=map, plugins=options.get("plugins"))
    # Without options, the notices only suggest some, which is noise to a ported script.
    quiet = not options
    if settings.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL:
        options.setdefault("optimize", "none")
    own_dims = options.get("dims") or {}

    def convert_with(overrides: Mapping[str, int]) -> Model:
        options["dims"] = {**overrides, **own_dims}
        return compile_and_keep(source, settings.optimized_model_filepath, options, quiet)

    try:
        return convert_with(settings._dims)
    except ConvertError:
        # ONNX Runtime ignores an override of a name that the model lacks.
        inputs = Graph(source).inputs if settings._dims else []
        names = {axis for value in inputs if value.has_type for axis in value.shape}
        if names.issuperset(settings._dims):
            raise
    return convert_with({name: size for name, size in settings._dims.items() if name in names})
