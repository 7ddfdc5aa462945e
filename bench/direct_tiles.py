#!/usr/bin/env python3
"""Counts the Winograd tiles that the accuracy guard computes directly, on real photographs.

Each picture model gets each photograph of NNPLAY_TEST_DATA/images, stretched and letterboxed.

    bench/direct_tiles.py resnet18 espcn_x3
"""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import cases
from binding import Array, nnplay_ctypes


def pictures(shape: tuple[int, ...], low: float, high: float) -> Iterator[tuple[str, Array]]:
    """Each way of fitting each photograph, scaled into the range."""
    folder = cases.shared_folder()
    if folder is None:
        raise SystemExit("set NNPLAY_TEST_DATA to the folder that has images/")
    size = shape[3], shape[2]
    for path in sorted((folder / "images").glob("*.[jp]*g")):
        image = Image.open(path).convert("RGB" if shape[1] == 3 else "L")
        wide = image.resize((2 * image.height, image.height))
        for fit, fitted in (
            ("stretched", image.resize(size)),
            ("letterboxed", ImageOps.pad(wide, size)),
        ):
            planes = np.atleast_3d(np.asarray(fitted)).transpose(2, 0, 1)
            yield fit, np.broadcast_to(low + planes / 255 * (high - low), shape)


def count_tiles(model: Path, x: Array, scratch: Path) -> tuple[int, int]:
    """Those that were computed directly, and all."""
    np.save(scratch / "x.npy", x)
    flags: list[str | Path] = [
        "--input",
        scratch / "x.npy",
        "--profile",
        "--json",
        "--seconds",
        "0.001",
    ]
    text = subprocess.check_output([nnplay_ctypes.tool("nnplay-bench"), model, *flags], text=True)
    found = re.findall(r"\((\d+) of (\d+) tiles direct\)", text)
    return sum(int(direct) for direct, _ in found), sum(int(tiles) for _, tiles in found)


def main() -> None:
    parser = cases.argument_parser(__doc__)
    print("| model | stretched | letterboxed | worst picture |\n|---|--:|--:|--:|")
    for row in cases.chosen_rows(parser.parse_args(), every_shape=False):
        spec, *others = row.case.fields["inputs"].values()
        if others or len(spec["shape"]) != 4 or spec["shape"][1] not in (1, 3):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch, "model.nnp")
            nnplay_ctypes.convert(row.case.model, model)
            shares: dict[str, list[float]] = {}
            for fit, x in pictures(tuple(spec["shape"]), *spec["range"]):
                direct, tiles = count_tiles(model, x.astype(spec["dtype"]), Path(scratch))
                if tiles > 0:
                    shares.setdefault(fit, []).append(direct / tiles)
        if shares:
            figures = [*map(np.mean, shares.values()), max(map(max, shares.values()))]
            print(f"| {row.name} |", " | ".join(f"{each:.2%}" for each in figures), "|", flush=True)


if __name__ == "__main__":
    main()
