#!/usr/bin/env python3
"""Makes the benchmark models, each as NAME/model.onnx and NAME/case.json.

It needs the packages in requirements-models.txt, and downloads trained weights from Hugging Face.
NAME_dynamic has dynamic batch, height and width. NAME_dynamo comes from PyTorch's torch.export
exporter, and the other exports from its TorchScript one.

    bench/make_models.py resnet18 'mobilenet*'
"""

import argparse
import fnmatch
import sys
import time
import warnings
from pathlib import Path

from cases import MADE_MODELS
from makers import classifiers, dense_prediction, hub_models, recommenders, volumes
from makers.exporting import ExporterFailed

MAKERS = classifiers.MAKERS | dense_prediction.MAKERS | hub_models.MAKERS
MAKERS |= recommenders.MAKERS | volumes.MAKERS


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"models: {' '.join(MAKERS)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", help="models, with * and ? (default: all)")
    parser.add_argument("--out", type=Path, default=MADE_MODELS, metavar="DIR")
    parser.add_argument("--force", action="store_true", help="make again those that exist")
    arguments = parser.parse_args()

    names: dict[str, None] = {}
    for pattern in arguments.names or ["*"]:
        matches = fnmatch.filter(MAKERS, pattern)
        if not matches:
            parser.error(f"no model matches {pattern!r}; --help lists them")
        names |= dict.fromkeys(matches)

    warnings.simplefilter("ignore")  # the exporters warn of every traced condition
    for name in names:
        folder, start = arguments.out / name, time.monotonic()
        if (folder / "case.json").exists() and not arguments.force:
            print(f"{name}: exists")
            continue
        try:
            MAKERS[name](folder)
            print(f"{name}: made in {time.monotonic() - start:.0f} s", flush=True)
        except ExporterFailed as failure:
            reason = str(failure).strip().partition("\n")[0]
            print(f"{name}: skipped, since PyTorch cannot export it: {reason}", file=sys.stderr)


if __name__ == "__main__":
    main()
