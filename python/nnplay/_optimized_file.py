"""What a session writes to `optimized_model_filepath`.

Scripts for ONNX Runtime give that file an ONNX name, and may open it again with any tool. So such a
name never gets a .nnp file, and no other kind of file is replaced by one.
"""

import os
from pathlib import Path

from ._authoring.graph import Graph
from ._conversion import OnnxSource, convert_onnx, is_same_file, path_or_bytes, warn
from ._errors import ConvertError
from ._model import FilePath, Model, is_compiled
from ._options import ConvertOptions


def compile_and_keep(
    source: OnnxSource, path: FilePath, options: ConvertOptions, quiet: bool
) -> Model:
    """Converts, and leaves at `path`, unless that is empty, what its name promises."""
    if not path:
        return convert_onnx(source, None, options, quiet)
    target = Path(path)
    if target.suffix.lower() not in (".onnx", ".ort") and not _holds_other_data(target):
        return convert_onnx(source, path, options, quiet)

    onnx = path_or_bytes(source)
    model = convert_onnx(onnx, None, options, quiet)
    outcome = "is not written"
    if target.suffix.lower() == ".onnx" and not _holds(target, onnx):
        try:
            Graph(onnx, plugins=options.get("plugins")).save(target)
            outcome = "gets the ONNX model, not optimised"
        except ConvertError as error:
            outcome += f" ({error})"
    warn(
        f"optimized_model_filepath: {os.fspath(path)!r} {outcome}; "
        "to keep the compiled model, give a name that ends in .nnp"
    )
    return model


def _holds_other_data(path: Path) -> bool:
    if path.suffix.lower() == ".nnp" or not path.is_file():
        return False
    return path.stat().st_size > 0 and not is_compiled(path)


def _holds(path: Path, onnx: str | bytes) -> bool:
    """Whether the file is this very model."""
    if isinstance(onnx, str):
        return is_same_file(onnx, path)
    return path.is_file() and path.stat().st_size == len(onnx) and path.read_bytes() == onnx
