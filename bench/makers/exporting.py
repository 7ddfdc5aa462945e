"""Writes a benchmark model's folder: model.onnx, and the case.json that cases.py describes."""

import contextlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from cases import Case

TORCHSCRIPT_OPSET = 17  # the first with LayerNormalization; the other exporter keeps its default


class ExporterFailed(Exception):
    """PyTorch could not export a model, so there is nothing for nnplay to read."""


@dataclass
class Recipe:
    """A network, and all that an exporter needs to know of it."""

    network: torch.nn.Module
    case: dict[str, Any]
    outputs: Sequence[str]
    axes: Mapping[str, Mapping[int, str]] = field(default_factory=dict)  # the dynamic ones
    # The label of the shapes to export at. Exporters may take an axis of 1 to be always 1.
    example: str = ""


# Makes one model in the folder that it is given.
Maker = Callable[[Path], None]


def spec(shape: Sequence[int], low: float, high: float, dtype: str = "float32") -> dict[str, Any]:
    return {"shape": list(shape), "dtype": dtype, "range": [low, high]}


def constant(shape: Sequence[int], value: object, dtype: str = "int64") -> dict[str, Any]:
    return {"shape": list(shape), "dtype": dtype, "value": value}


@contextlib.contextmanager
def model_folder(folder: Path, case: Mapping[str, Any]) -> Iterator[Path]:
    """Gives the path for the model. case.json comes last, so a half-made folder is no case."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        yield folder / "model.onnx"
    except BaseException:
        shutil.rmtree(folder)
        raise
    (folder / "case.json").write_text(json.dumps(case, indent=1) + "\n")


def export(folder: Path, recipe: Recipe, dynamo: bool = False) -> None:
    """Exports by tracing, or with torch.export if `dynamo`; such a file has no timed rows."""
    inputs = recipe.case["inputs"]
    feeds = Case(folder, recipe.case).feeds(recipe.example)
    examples = [torch.from_numpy(array) for array in feeds.values()]

    case = recipe.case | {"exporter": "torch.export" if dynamo else "TorchScript"}
    options: dict[str, Any] = {"opset_version": TORCHSCRIPT_OPSET, "dynamic_axes": recipe.axes}
    if dynamo:
        case["rows"] = []
        shapes = torch.export.ShapesCollection()
        for name, example in zip(inputs, examples, strict=True):
            shapes[example] = dict.fromkeys(recipe.axes.get(name, {}), torch.export.Dim.DYNAMIC)
        options = {"dynamic_shapes": shapes.dynamic_shapes(recipe.network, tuple(examples))}

    with model_folder(folder, case) as path, torch.no_grad():
        try:
            torch.onnx.export(
                recipe.network.eval(),
                tuple(examples),
                path,
                input_names=list(inputs),
                output_names=list(recipe.outputs),
                dynamo=dynamo,
                verbose=False,
                **options,
            )
        except Exception as failure:
            raise ExporterFailed(str(failure.__cause__ or failure)) from failure
