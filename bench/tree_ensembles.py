#!/usr/bin/env python3
"""Times forests and boosted trees against ONNX Runtime, through both C interfaces.

The models are trained on made-up data, once, with the packages of tests/requirements-full.txt.
Their answers are compared first.

    bench/tree_ensembles.py --threads 1 2
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import stopwatch
from accuracy import Reference, worst_error
from binding import Array, nnplay_ctypes
from contestants import Nnplay, OnnxRuntime

FEATURES, TRAINING_ROWS, TIMED_ROWS = 30, 5000, 1000
# Each has 100 trees or rounds. 0 classes stands for regression.
MODELS = {
    "random_forest": ("RandomForestClassifier", 2),
    "random_forest_10_classes": ("RandomForestClassifier", 10),
    "random_forest_regressor": ("RandomForestRegressor", 0),
    "gradient_boosting": ("GradientBoostingRegressor", 0),
    "lightgbm": ("LGBMClassifier", 2),
    "xgboost": ("XGBClassifier", 2),
    "xgboost_10_classes": ("XGBClassifier", 10),
}


def made_up(estimator: str, classes: int) -> tuple[Array, Array]:
    """Rows and their targets. LightGBM and XGBoost get missing values."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(TRAINING_ROWS + TIMED_ROWS, FEATURES)).astype(np.float32)
    scores = np.tanh(x @ rng.normal(size=(FEATURES, 16)) / 3) @ rng.normal(size=(16, classes or 1))
    if estimator.startswith(("LGBM", "XGB")):
        x[rng.random(x.shape) < 0.05] = np.nan
    return x, scores.argmax(1) if classes else scores[:, 0]


def exported(estimator: str, x: Array, y: Array) -> Any:
    import lightgbm
    import onnxmltools
    import skl2onnx
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType
    from sklearn import ensemble

    rows = [("X", FloatTensorType([None, FEATURES]))]
    if estimator.startswith("LGBM"):
        fitted = getattr(lightgbm, estimator)(n_jobs=1, verbose=-1).fit(x, y)
        model = onnxmltools.convert_lightgbm(fitted, initial_types=rows, zipmap=False)
        model.graph.output[0].type.tensor_type.ClearField("shape")  # it declares a single label
        return model
    if estimator.startswith("XGB"):
        fitted = getattr(xgboost, estimator)(n_jobs=1).fit(x, y)
        return onnxmltools.convert_xgboost(fitted, initial_types=rows)
    fitted = getattr(ensemble, estimator)(random_state=0, max_features="sqrt").fit(x, y)
    # A ZipMap would cost ONNX Runtime more than the trees do.
    options = {"zipmap": False} if estimator.endswith("Classifier") else None
    return skl2onnx.to_onnx(fitted, x[:1], options=options)


def timed(onnx: Path, nnp: Path, x: Array, threads: int, seconds: float) -> str:
    expected = Reference(onnx).run({"X": x})
    contestants = {"ours": Nnplay(nnp, threads), "theirs": OnnxRuntime(onnx, threads)}
    for each in contestants.values():
        each.bind({"X": x}, expected)
        each.run()
    # On two threads, ONNX Runtime itself adds in another order, and breaks ties otherwise.
    if not worst_error(contestants["ours"].outputs(), expected) <= 1e-5:
        sys.exit(f"error: the answers differ on {onnx.stem}")
    loops = {name: each.loop() for name, each in contestants.items()}
    ours, theirs = (it.best for it in stopwatch.race(loops, seconds, threads != 1).values())
    for each in contestants.values():
        each.close()
    return f"{ours * 1e6:,.{2 if len(x) == 1 else 0}f} µs ({ours / theirs:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=list(MODELS), help=" ".join(MODELS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1, help="of rounds, a cell (default: 1)")
    folder = nnplay_ctypes.build_folder() / "tree_ensembles"
    arguments = parser.parse_args()
    folder.mkdir(exist_ok=True)

    cells = [(rows, threads) for rows in (1, TIMED_ROWS) for threads in arguments.threads]
    print("| model |", *(f"rows {rows:,}, threads {threads} |" for rows, threads in cells))
    print("|---|" + "--:|" * len(cells))
    for name in arguments.models:
        x, y = made_up(*MODELS[name])
        onnx = folder / f"{name}.onnx"
        if not onnx.exists():
            model = exported(MODELS[name][0], x[:TRAINING_ROWS], y[:TRAINING_ROWS])
            onnx.write_bytes(model.SerializeToString())
        with tempfile.TemporaryDirectory() as scratch:
            nnp = Path(scratch, "model.nnp")
            nnplay_ctypes.convert(onnx, nnp)
            times = [timed(onnx, nnp, x[-rows:], n, arguments.seconds) for rows, n in cells]
        print(f"| {name} |", *(f"{each} |" for each in times), flush=True)


if __name__ == "__main__":
    main()
