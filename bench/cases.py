"""Finds the models to check and time, and makes their inputs.

A case is a folder with model.onnx and case.json, whose keys are:

    inputs     by name: "shape", "dtype", and a "value" or a "range" (high end excluded). With
               "image", that picture is scaled into the range
    shapes     further shapes for a dynamic model: by label, each input that changes, as its shape
               or as the keys to replace
    rows       the labels that are timed by default, "" being `inputs` itself (default: only that)
    tolerance  the error allowed against ONNX Runtime; "absolute" if it is not a relative one
    loudness   for audio on which no two runtimes agree: only its length is compared, and the mean
               logarithm of the root mean square of each so many samples
    generate   for a decoder with a key/value cache: a "prompt", and how many "tokens" to choose
"""

import argparse
import fnmatch
import json
import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from binding import Array

MADE_MODELS = Path(__file__).resolve().parent / "models"
DEFAULT_TOLERANCE = 1e-3

# What the case.json files of NNPLAY_TEST_DATA leave unsaid, by model.
_SHARED_CASES = Path(__file__).resolve().with_name("shared_cases.json")


def shared_folder() -> Path | None:
    folder = os.environ.get("NNPLAY_TEST_DATA")
    return Path(folder) if folder else None


def _picture(name: str, shape: Sequence[int]) -> Array:
    """A picture as [batch, channels, height, width], from 0 to 1."""
    from PIL import Image

    folder = shared_folder()
    if folder is None:
        raise FileNotFoundError(f"set NNPLAY_TEST_DATA to the folder that has images/{name}")
    with Image.open(folder / "images" / name) as image:
        pixels = np.asarray(image.convert("RGB").resize((shape[3], shape[2])))
    return np.broadcast_to(pixels.transpose(2, 0, 1) / 255, shape)


def make_input(name: str, spec: Mapping[str, Any], seed: int = 0) -> Array:
    shape, dtype = spec["shape"], np.dtype(spec["dtype"])
    if "value" in spec:
        return np.full(shape, spec["value"], dtype)
    low, high = spec["range"]
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    if dtype.kind in "iu":
        return np.asarray(rng.integers(low, high, shape, dtype))
    unit = _picture(spec["image"], shape) if "image" in spec else rng.random(shape)
    return np.asarray(low + unit * (high - low), dtype, order="C")


@dataclass(frozen=True)
class Case:
    folder: Path
    fields: dict[str, Any]

    @staticmethod
    def load(folder: Path) -> "Case":
        fields = json.loads(_SHARED_CASES.read_text()).get(folder.name, {})
        return Case(folder, fields | json.loads((folder / "case.json").read_text()))

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    @property
    def labels(self) -> list[str]:
        return ["", *self.fields.get("shapes", {})]

    @property
    def tolerance(self) -> float:
        return self.fields.get("tolerance", DEFAULT_TOLERANCE)

    @property
    def absolute(self) -> bool:
        return self.fields.get("absolute", False)

    def judged(self, outputs: Mapping[str, Array]) -> Mapping[str, Array]:
        """What of the outputs the tolerance applies to."""
        if not (samples := self.fields.get("loudness")):
            return outputs
        levels = {name: np.log(x.reshape(-1, samples).std(axis=1)) for name, x in outputs.items()}
        return {name: np.full_like(each, each.mean()) for name, each in levels.items()}

    def feeds(self, label: str = "", seed: int = 0) -> dict[str, Array]:
        specs = dict(self.fields["inputs"])
        for name, change in (self.fields["shapes"][label] if label else {}).items():
            specs[name] = specs[name] | (change if isinstance(change, dict) else {"shape": change})
        return {name: make_input(name, spec, seed) for name, spec in specs.items()}


@dataclass(frozen=True)
class Row:
    """A case at one of its shapes, named NAME or NAME@LABEL."""

    case: Case
    label: str

    @property
    def name(self) -> str:
        return f"{self.case.name}@{self.label}" if self.label else self.case.name


def argument_parser(description: str | None, **leading: str) -> argparse.ArgumentParser:
    """Has the arguments that `chosen_rows` reads. `leading` gives the help of paths before them."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, text in leading.items():
        parser.add_argument(name, type=Path, help=text)
    parser.add_argument("names", nargs="*", help="NAME or NAME@LABEL, with * and ? (default: all)")
    parser.add_argument(
        "--models",
        type=Path,
        default=MADE_MODELS,
        metavar="DIR",
        help="what make_models.py wrote; NNPLAY_TEST_DATA/models is searched too",
    )
    return parser


def chosen_rows(arguments: argparse.Namespace, every_shape: bool) -> list[Row]:
    """The rows that the names match. A bare NAME stands for its timed rows, or for all of them."""
    shared = shared_folder()
    folders = [arguments.models, *([shared / "models"] if shared else [])]
    cases = [Case.load(file.parent) for f in folders for file in sorted(f.glob("*/case.json"))]
    rows: dict[str, Row] = {}
    for pattern in arguments.names or ["*"]:
        name, _, label = pattern.partition("@")
        found = []
        for case in cases:
            if fnmatch.fnmatchcase(case.name, name):
                labels = case.labels if every_shape else case.fields.get("rows", [""])
                if label:
                    labels = fnmatch.filter(case.labels, label)
                elif not labels and name == case.name:
                    labels = [""]
                found += [Row(case, each) for each in labels]
        if not found:
            known = ", ".join(case.name for case in cases) or "none; run bench/make_models.py"
            raise SystemExit(f"no model matches {pattern!r}. The models are: {known}")
        rows |= {row.name: row for row in found}
    return list(rows.values())
