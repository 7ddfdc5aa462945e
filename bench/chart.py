"""Draws compare.py's ratios as bars."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

ROW_INCHES = 0.3


def draw(records: Sequence[Mapping[str, Any]], path: Path) -> None:
    ratios = {(r["model"], r["threads"]): r["ratio"] for r in records if r["ratio"]}
    models = list(dict.fromkeys(model for model, _ in ratios))
    counts = sorted({threads for _, threads in ratios})
    figure = Figure(figsize=(7, 1.2 + ROW_INCHES * len(models)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(counts)
    for index, threads in enumerate(counts):
        places = [row - 0.4 + (index + 0.5) * height for row in range(len(models))]
        lengths = [ratios.get((model, threads), 0) for model in models]
        axes.barh(places, lengths, height, label=f"{threads} thread{'s' * (threads > 1)}")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(models)), models)
    axes.set_ylim(len(models) - 0.5, -0.5)
    axes.set_xlabel("nnplay's time over the faster of ONNX Runtime and OpenVINO")
    axes.grid(axis="x", alpha=0.3)
    figure.legend(loc="outside upper right", ncols=len(counts), frameon=False)
    with rc_context({"svg.fonttype": "none"}):  # text as text keeps the file small
        figure.savefig(path)
