"""nnplay's InferenceSession, with ONNX Runtime's exceptions and its private attributes."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _core, _session
from .._conversion import path_or_bytes as _path_or_bytes
from .._errors import Error
from .._model import Model
from .._options import ConvertOptions
from .._session import Providers
from .._session_binding import IOBinding
from .._session_options import RunOptions, SessionOptions
from ._defaults import get_defaults
from ._errors import translated

_KEYWORDS = {*ConvertOptions.__annotations__, "map", "seed"}


class _Itself:
    """An attribute that is its owner, with no cycle to delay freeing it. It may be assigned."""

    def __get__(self, owner: object, kind: object = None) -> Any:
        return owner


class InferenceSession(_session.InferenceSession):
    # ONNX Runtime's session wraps a native one, which clients reach through this. Ours is both.
    _sess = _Itself()

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **keywords: Any,
    ) -> None:
        # ONNX Runtime ignores the keywords that it does not know, so clients pass all sorts.
        options = {name: value for name, value in keywords.items() if name in _KEYWORDS}
        try:
            options = _defaults_for(path_or_bytes) | options
            super().__init__(path_or_bytes, sess_options, providers, provider_options, **options)
        except Error as error:
            raise translated(error) from None
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        self._model_path = os.fspath(path_or_bytes) if is_path else None
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        # A subclass may override these, with methods that need its own __init__ to have run.
        base: Any = super()
        self._sess_options = self._sess_options_initial = base.get_session_options()
        self._inputs_meta = self.inputs_meta = base.get_inputs()
        self._outputs_meta = self.outputs_meta = base.get_outputs()
        self._overridable_initializers = base.get_overridable_initializers()
        self._model_meta = self.model_meta = base.get_modelmeta()
        self._providers = base.get_providers()
        self._fallback_providers = base.get_providers()
        self._provider_options = base.get_provider_options()
        self._enable_fallback = False

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        try:
            return self._run(output_names or None, input_feed, run_options, None)
        except Error as error:
            raise translated(error) from None

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        try:
            super().run_with_iobinding(iobinding, run_options)
        except Error as error:
            raise translated(error) from None

    def get_profiling_start_time_ns(self) -> int:
        """As when profiling is off."""
        return 0


def _defaults_for(source: Any) -> dict[str, Any]:
    """A model that is compiled already takes no options but its plug-ins."""
    defaults = get_defaults()
    if not defaults or isinstance(source, Model):
        return {}
    if _core.is_compiled(_path_or_bytes(source)):
        return {"plugins": defaults.get("plugins")}
    return defaults
