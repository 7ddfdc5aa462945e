"""Checks nnplay's answers against unoptimised ONNX Runtime's, on whole models.

Each model is converted once, with no flags, and one player serves all its shapes. A decoder must
also choose the same greedy tokens. The exit status is 1 if anything fails.

    PYTHONPATH=tests:bench python tests/models/check_models.py 'resnet*' minilm
"""

import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

import cases
from accuracy import Reference, worst_error
from cases import Case, Row
from nnplay_ctypes import Array, Model, NnplayError, Player, Refused, convert

Run = Callable[[Mapping[str, Array]], dict[str, Array]]

_PAST, _PRESENT = "past_key_values.", "present."


def greedy_tokens(case: Case, run: Run) -> list[int]:
    """Continues the case's prompt, giving each step the cache that the one before it left."""
    cache = {name: a[:, :, :0] for name, a in case.feeds().items() if name.startswith(_PAST)}
    new, seen, chosen = case.fields["generate"]["prompt"], 0, list[int]()
    while len(chosen) < case.fields["generate"]["tokens"]:
        total = seen + len(new)
        step = {
            "input_ids": np.array([new], np.int64),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(seen, total, dtype=np.int64)[None],
        }
        outputs = run(step | cache)
        cache = {name: outputs[name.replace(_PAST, _PRESENT)] for name in cache}
        chosen.append(int(outputs["logits"][0, -1].argmax()))
        new, seen = chosen[-1:], total
    return chosen


def check(case: Case, rows: Sequence[Row], player: Player) -> Iterator[tuple[str, bool, str]]:
    """Yields what was checked, whether it passed, and the figures."""
    reference = Reference(case.model)
    for row in rows:
        feeds = case.feeds(row.label)
        actual, expected = (case.judged(each.run(feeds)) for each in (player, reference))
        error = worst_error(actual, expected, case.absolute)
        yield row.name, error <= case.tolerance, f"error {error:.1e}, limit {case.tolerance:.0e}"
    if "generate" in case.fields:
        actual, expected = greedy_tokens(case, player.run), greedy_tokens(case, reference.run)
        same = sum(a == e for a, e in zip(actual, expected, strict=True))
        yield f"{case.name} tokens", actual == expected, f"{same} of {len(expected)} are the same"


def main() -> None:
    parser = cases.argument_parser(__doc__)
    parser.add_argument("--threads", type=int, default=1, metavar="N", help="default: 1")
    arguments = parser.parse_args()

    verdicts = []

    def report(name: str, passed: bool, detail: str) -> None:
        verdicts.append(passed)
        print(f"{'ok' if passed else 'FAILED':6} {name:42} {detail}", flush=True)

    rows = cases.chosen_rows(arguments, every_shape=True)
    for case, its_rows in itertools.groupby(rows, lambda row: row.case):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                convert(case.model, file := Path(scratch, "model.nnp"))
                for verdict in check(case, list(its_rows), Player(Model(file), arguments.threads)):
                    report(*verdict)
            except (Refused, NnplayError, RuntimeError) as failure:
                report(case.name, False, " ".join(str(failure).split()))
    print(f"{sum(verdicts)} of {len(verdicts)} checks passed")
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
