"""Answers for `onnxruntime` before Python looks on its path: for imports, and for metadata."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False  # as typing's, which is slow to import
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.metadata import Distribution, DistributionFinder
    from typing import Any, NoReturn

VERSION = "1.32.0"
"""The release of ONNX Runtime whose interface is followed. Clients compare it with their least."""

_PARENT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_TOOLS = ("backend", "datasets", "quantization", "tools", "transformers")
_METADATA = {
    "METADATA": f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {VERSION}\n"
    "Summary: nnplay, in ONNX Runtime's place\n",
    "top_level.txt": "onnxruntime\n",
}


def install() -> None:
    # A child has this module under two names, so the class may be another of the same name.
    if all(type(each).__name__ != NnplayFinder.__name__ for each in sys.meta_path):
        sys.meta_path.insert(0, NnplayFinder())


def real_package() -> str | None:
    """The folder of the real onnxruntime, if that is installed."""
    spec = PathFinder.find_spec("onnxruntime")
    return os.path.dirname(spec.origin) if spec and spec.origin else None


class NnplayFinder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, *parts = name.split(".")
        if package != "onnxruntime":
            return None
        if not parts:
            spec = PathFinder.find_spec(name, [_PARENT])
            if spec and spec.submodule_search_locations:
                # Ours come first, so `capi`, which is the real runtime, is never found there.
                tools = real_package() or os.path.join(_PARENT, "without_tools")
                spec.submodule_search_locations.append(tools)
            return spec
        if parts[0] in _TOOLS and not real_package():
            return PathFinder.find_spec(name, path) or ModuleSpec(name, _MissingTool())  # type: ignore[arg-type]
        return None

    def find_distributions(self, context: DistributionFinder.Context) -> Iterator[Distribution]:
        # Who names the folders to look in, as pip does, is asking what is really installed there.
        if context.path is sys.path and (context.name or "onnxruntime").lower() == "onnxruntime":
            yield _distribution()


class _MissingTool:
    """A loader that says why it has nothing to load."""

    def create_module(self, spec: ModuleSpec) -> NoReturn:
        raise ModuleNotFoundError(
            f"{spec.name} is a tool of ONNX Runtime that nnplay does not replace; "
            "`pip install onnxruntime` brings it, and models still run on nnplay",
            name=spec.name,
        )

    def exec_module(self, module: object) -> None:
        """Is never reached, but marks a loader as one of today's."""


def _distribution() -> Distribution:
    from importlib.metadata import Distribution
    from pathlib import Path

    class StandIn(Distribution):
        def read_text(self, filename: str) -> str | None:
            return _METADATA.get(filename)

        def locate_file(self, path: str | os.PathLike[str]) -> Path:
            return Path(_PARENT, path)

    return StandIn()
