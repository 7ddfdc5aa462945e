"""Checks seeded random graphs against ONNX Runtime, unoptimised.

    PYTHONPATH=tests:bench python tests/random_graphs/run_seeds.py 0 20000

A graph that fails is cut down to the first tensor that fails alone, and printed.
"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from drafting import RUNS, Draft, Unsuitable, fixed
from motifs import CHANNELS, MOTIFS, MOVEMENTS
from quantized_motifs import QUANTIZED

from accuracy import Reference
from harness import Player, assert_close, kernel_sets
from nnplay_ctypes import Model, NnplayError, Refused, convert

# Inputs and weights are of order one. An output far below that is the remains of a cancellation,
# and has few right digits in any runtime; one far above has amplified every rounding error.
SMALLEST_OUTPUT, LARGEST_OUTPUT = 0.05, 100
FAILURES = (AssertionError, NnplayError, Refused, RuntimeError)


def draft_graph(rng):
    """A draft and its outputs."""
    g = Draft(rng)
    rank, dynamic = g.pick(1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 5), g.pick(0, 0.3, 0.7)
    sizes = [g.pick(1, 1, 2, 3), g.pick(*CHANNELS)]
    sizes += [rng.randint(1, 4 if rank == 5 else 9) for _ in range(3)]
    g.input(
        [
            tuple(rng.sample(range(1, size + 4), RUNS))
            if g.chance(dynamic / 4 if axis == 1 else dynamic)
            else fixed(size)
            for axis, size in enumerate(sizes[:rank])
        ]
    )
    ends, wanted, motifs = g.ends, rng.randint(2, 12), g.pick(MOTIFS, MOTIFS, MOVEMENTS)
    if g.chance(0.2):
        motifs = motifs + QUANTIZED * (len(motifs) // 8)
    for _ in range(10 * wanted):
        x = ends[-1] if ends and g.chance(0.8) else g.pick(*g.tensors)
        known = len(g.tensors)
        try:
            ends.append(g.pick(*motifs)(g, x))
        except Unsuitable:
            del g.tensors[known:]  # its nodes stay, as dead ones
        if len(ends) >= wanted:
            break
    read = {name for node in g.nodes for name in node.input}
    outputs = ends[-1:] + [y for y in ends if y.name not in read]
    outputs += [g.pick(*g.tensors) for _ in range(g.pick(0, 0, 1, 2))]
    return g, [y for y in dict.fromkeys(outputs) if y.name not in g.feeds[0]]


@dataclass
class Case:
    draft: Draft
    outputs: list
    seed: int

    def __post_init__(self):
        self.model = self.draft.model(self.outputs).SerializeToString()
        reference = Reference(self.model)
        self.answers = [reference.run(feed) for feed in self.draft.feeds]

    def is_well_conditioned(self):
        return all(
            SMALLEST_OUTPUT <= np.abs(y).max() <= LARGEST_OUTPUT
            for answer in self.answers
            for y in answer.values()
        )

    def check(self, folder, *flags):
        """Returns how often each pass fired. The seed chooses the kernels and the threads."""
        source, target = folder / "graph.onnx", folder / "graph.nnp"
        source.write_bytes(self.model)
        summary = convert(source, target, *flags)
        rng = random.Random(self.seed)
        isa = rng.choice(kernel_sets())
        player = Player(Model(target), rng.choice((1, 2)), isa)
        for run, (feed, answer) in enumerate(zip(self.draft.feeds, self.answers, strict=True)):
            assert_close(player.run(feed), answer, context=f"seed {self.seed}, {isa}, run {run}")
        return summary["rewrites"]


def generate(seed):
    rng = random.Random(seed)
    while True:
        draft, outputs = draft_graph(rng)
        if outputs and (case := Case(draft, outputs, seed)).is_well_conditioned():
            return case


def reduced(case, folder):
    """The case with the earliest single output that still fails, or else as it is."""
    for y in case.draft.tensors:
        if y.name in case.draft.feeds[0]:
            continue
        smaller = Case(case.draft, [y], case.seed)
        try:
            if smaller.is_well_conditioned():
                smaller.check(folder)
        except FAILURES:
            return smaller
    return case


def listing(case):
    """The nodes that the outputs need, one a line."""
    draft, needed, lines = case.draft, {y.name for y in case.outputs}, []
    words = {name: f"{name}{[f[name].shape for f in draft.feeds]}" for name in draft.feeds[0]}
    for constant in draft.constants:
        array = onnx.numpy_helper.to_array(constant)
        is_short = array.size == 1 or array.dtype.kind == "i"
        words[constant.name] = str(array.tolist()) if is_short else f"{constant.name}{array.shape}"
    for node in reversed(draft.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            arguments = [words.get(name, name) for name in node.input]
            arguments += [f"{a.name}={onnx.helper.get_attribute_value(a)}" for a in node.attribute]
            lines.insert(0, f"  {', '.join(node.output)} = {node.op_type}({', '.join(arguments)})")
    return "\n".join([*lines, f"  return {', '.join(y.name for y in case.outputs)}"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, help="one past the last seed")
    parser.add_argument("--keep", type=Path, help="a folder for the models that fail")
    arguments = parser.parse_args()
    seeds, failed, fired = range(arguments.first, arguments.end), [], Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            case = generate(seed)
            try:
                fired.update(case.check(Path(folder)))
            except FAILURES as failure:
                failed.append(seed)
                case = reduced(case, Path(folder))
                print(f"FAILED {seed}: {str(failure).splitlines()[0]}\n{listing(case)}", flush=True)
                if arguments.keep:
                    arguments.keep.mkdir(parents=True, exist_ok=True)
                    (arguments.keep / f"{seed}.onnx").write_bytes(case.model)
    print("rewrites:", ", ".join(f"{name} {count}" for name, count in fired.items()))
    print(f"{len(seeds) - len(failed)} of {len(seeds)} graphs agree; failed: {failed}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
