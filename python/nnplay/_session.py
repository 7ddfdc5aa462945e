"""ONNX Runtime's InferenceSession, on nnplay's players."""

import copy
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack, cast

import numpy as np

from . import _core
from ._arrays import Array, onnx_type_name
from ._conversion import OnnxSource, converted_model, path_or_bytes, warn
from ._errors import Error, InvalidInput, Unsupported
from ._model import Model, attributes_but
from ._options import ConvertOptions, given_options, normalise
from ._player import Player
from ._seeds import resolve_seed
from ._session_binding import IOBinding, OrtValue
from ._session_labels import labels_of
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

    __model: Model | None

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
        self.__open(
            path_or_bytes, cast(ConvertOptions, given_options(options)), map, settings._initializers
        )

    @cached_property
    def model(self) -> Model:
        """The compiled model. A subclass may use the name for something else."""
        if self.__model is None:
            raise Error(
                "this model is compiled only once its inputs are seen; "
                "give `constants` or `shapes` to have one compiled model"
            )
        return self.__model

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the outputs that are named, or all, as arrays that are the caller's to keep.

        That of a ZipMap is a list of dicts.
        """
        return self._run(output_names, input_feed, run_options, None)

    def _run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None,
        into: Sequence[Array | None] | None,
    ) -> list[Any]:
        """`into` may give each output a dense array to be written in."""
        if type(input_feed) is not dict:
            input_feed = _as_dict(input_feed)
        cancel = run_options._cancellation if run_options else None
        if self._stateful:
            feeds = _with_scalars(input_feed, self._stateful.model)
            outputs = self._stateful.run(feeds, outputs=output_names, cancel=cancel)
        else:
            outputs = self.__core.run(
                input_feed, output_names, cancel._core if cancel else None, into
            )
        if not self.__labels:
            return outputs
        return [
            self.__labels[name].applied(output) if name in self.__labels else output
            for name, output in zip(output_names or self.__output_names, outputs, strict=True)
        ]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        outputs = self._run(output_names, input_dict_ort_values, run_options, None)
        return list(map(OrtValue, _only_tensors(outputs)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which then calls `callback(outputs, user_data, error or "")`."""
        feeds = _as_dict(input_feed)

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
        iobinding._deliver(_only_tensors(self._run(names, iobinding._inputs, run_options, into)))

    def end_profiling(self) -> str:
        """There is no trace whose path it could give."""
        return ""

    def get_inputs(self) -> list[NodeArg]:
        return self.__ports("inputs")

    def get_outputs(self) -> list[NodeArg]:
        return self.__ports("outputs")

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Those that a run may feed. A compiled model has none."""
        return self.__ports("initializers")

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self.__core.describe()["metadata"])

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

    def __ports(self, role: str) -> list[NodeArg]:
        return [
            NodeArg(name, *self.__labels[name].described(shape))
            if labels
            else NodeArg(name, onnx_type_name(kind), shape)
            for name, kind, shape, labels in self.__core.describe()[role]
        ]

    def __open(
        self,
        source: OnnxSource | Model,
        options: ConvertOptions,
        map: bool,
        initializers: dict[str, Array],
    ) -> None:
        threads = max(self._settings.intra_op_num_threads, 0)
        settings = {
            "threads": threads,
            "seed": self.__seed,
            "free_dimensions": self._settings._dims,
            "initializers": initializers,
            "optimized_path": os.fspath(self._settings.optimized_model_filepath or ""),
        }
        given = source if isinstance(source, Model) else path_or_bytes(source)
        if isinstance(given, Model) or _core.is_compiled(given):
            self.__model = _load(given, options, map)
            self.__core = _core.open_compiled(self.__model._core, settings)
        else:
            self.__convert(given, settings, options)
        outputs = self.__core.describe()["outputs"]
        self.__output_names = [name for name, *_ in outputs]
        self.__labels = {name: labels_of(*labels) for name, *_, labels in outputs if labels}
        has_states = self.__model is not None and self.__model.states
        self._stateful = (
            Player(self.model, threads=threads, seed=self.__seed) if has_states else None
        )

    def __convert(
        self, onnx: str | bytes, settings: dict[str, Any], options: ConvertOptions
    ) -> None:
        # Without options, the notices only suggest some, which is noise to a ported script.
        quiet = not options
        if self._settings.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL:
            options.setdefault("optimize", "none")
        normal = normalise(options)
        self.__core, summary = _core.open_onnx(onnx, settings, normal)
        compiled = self.__core.model()
        self.__model = converted_model(compiled, summary, normal, quiet) if compiled else None
        if not compiled:
            self.__options: ConvertOptions = {**options, "progress": None}
        if warning := self.__core.warning():
            warn(warning)

    def __getstate__(self) -> dict[str, Any]:
        states = self._stateful.read_states() if self._stateful else None
        onnx = None if self.__model else self.__core.source()
        attributes = attributes_but(self, "_InferenceSession__core")
        return {**attributes, "_stateful": states, "_InferenceSession__onnx": onnx}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        onnx = vars(self).pop("_InferenceSession__onnx", None)
        if onnx:
            self.__open(onnx, self.__options, False, self._settings._initializers)
        else:
            self.__open(self.model, {}, False, {})
        if self._stateful:
            self._stateful.restore_states(state["_stateful"])


def _as_dict(feeds: Mapping[str, Any]) -> dict[str, Any]:
    if not hasattr(feeds, "keys"):
        raise TypeError(f"expected a dict of the inputs by name, got {type(feeds).__name__}")
    return dict(feeds)


def _only_tensors(outputs: list[Any]) -> list[Array]:
    if any(isinstance(output, list) for output in outputs):
        raise Unsupported("an OrtValue cannot hold the maps of a ZipMap; get them from `run`")
    return outputs


def _with_scalars(feeds: dict[str, Any], model: Model) -> dict[str, Any]:
    """A Player, unlike a session, takes only a scalar for a scalar."""
    names = [port.name for port in model.inputs if not port.shape and port.name in feeds]
    arrays = {name: feeds[name] for name in names if np.ndim(feeds[name]) > 0}
    return feeds | {
        name: value[0] if isinstance(value, list) else np.reshape(value, ())
        for name, value in arrays.items()
        if np.size(value) == 1
    }


def _warn_of_providers(providers: Providers | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name != CPU_PROVIDER:
            warn(f"{name} is not available; nnplay runs on the CPU")


def _load(source: str | bytes | Model, options: ConvertOptions, map: bool) -> Model:
    if isinstance(source, Model) and options.get("plugins"):
        raise ValueError("plugins: the model is loaded already; give them to nnplay.Model")
    if extra := options.keys() - {"plugins"}:
        raise ValueError(f"{min(extra)}: the model is compiled already; convert it again")
    if isinstance(source, Model):
        return source
    return Model(source, map=map, plugins=options.get("plugins"))
