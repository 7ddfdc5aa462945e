"""Checks seeded random graphs.

    PYTHONPATH=tests:bench python tests/random_graphs/run_seeds.py 0 20000

Each seed gives four. The smooth graph is deep, continuous and fed with noise, and must agree with
ONNX Runtime, unoptimised. The hard graph has hard inputs, hand-written filters and discontinuities,
and each of its output elements must be within the bounds of judge.py. The rare graph is a smooth
one with com.microsoft's general operators and lists of undeclared length. The varying graph is
smooth too, and has ranks and sequences' lengths that differ between its runs.

A graph that fails is cut down to the first tensor that fails alone, and printed.
"""

import argparse
import functools
import itertools
import random
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from drafting import RUNS, Draft, Unsuitable, fixed
from hard_inputs import TEXTURES, HardDraft
from hard_motifs import CONSUMERS, LAYERS, WIDE_CHANNELS
from judge import Judge, assert_within, count_judged
from motifs import CHANNELS, MOTIFS, MOVEMENTS
from quantized_motifs import QUANTIZED
from rare_motifs import RARE
from varying_motifs import VARYING, VaryingDraft, add_varying_input

from accuracy import Reference
from harness import Player, assert_close, kernel_sets
from nnplay_ctypes import Model, NnplayError, Refused, convert

# Inputs and weights are of order one. An output far below that is the remains of a cancellation,
# and has few right digits in any runtime; one far above has amplified every rounding error.
SMALLEST_OUTPUT, LARGEST_OUTPUT = 0.05, 100
FAILURES = (AssertionError, NnplayError, Refused, RuntimeError)


def add_input(g):
    rank, dynamic = g.pick(1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 5), g.pick(0, 0.3, 0.7)
    sizes = [g.pick(1, 1, 2, 3), g.pick(*CHANNELS)]
    sizes += [g.rng.randint(1, 4 if rank == 5 else 9) for _ in range(3)]
    g.input(
        [
            tuple(g.rng.sample(range(1, size + 4), RUNS))
            if g.chance(dynamic / 4 if axis == 1 else dynamic)
            else fixed(size)
            for axis, size in enumerate(sizes[:rank])
        ]
    )


def add_wide_image(g):
    """An input on which a convolution is worth Winograd's algorithm."""
    sizes = [
        tuple(g.rng.sample(range(5, 13), RUNS)) if g.chance(0.3) else fixed(g.rng.randint(8, 12))
        for _ in "hw"
    ]
    batch, planes = g.pick(*[(1, [])] * 6, (2, []), (1, [fixed(2)]))
    g.input([fixed(batch), fixed(g.pick(*WIDE_CHANNELS)), *planes, *sizes])


def add_motifs(g, motifs, count):
    wanted = len(g.ends) + count
    for _ in range(10 * count):
        x = g.ends[-1] if g.ends and g.chance(0.8) else g.pick(*g.tensors)
        known = len(g.tensors)
        try:
            g.ends.append(g.pick(*motifs)(g, x))
        except Unsuitable:
            del g.tensors[known:]  # its nodes stay, as dead ones
        if len(g.ends) >= wanted:
            break


def choose_outputs(g):
    read = {name for node in g.nodes for name in node.input}
    outputs = g.ends[-1:] + [y for y in g.ends if y.name not in read]
    outputs += [g.pick(*g.tensors) for _ in range(g.pick(0, 0, 1, 2))]
    return [y for y in dict.fromkeys(outputs) if y.name not in g.feeds[0]]


@dataclass
class Case:
    """A graph with its inputs. A subclass knows the `answers`, and how to `compare` with them."""

    draft: Draft
    outputs: list
    seed: int

    def __post_init__(self):
        self.proto = self.draft.model(self.outputs)
        self.model = self.proto.SerializeToString()

    def check(self, folder, *flags):
        """Returns how often each pass fired. The seed chooses the kernels and the threads."""
        source, target = folder / "graph.onnx", folder / "graph.nnp"
        source.write_bytes(self.model)
        summary = convert(source, target, *flags)
        rng = random.Random(self.seed)
        isa = rng.choice(kernel_sets())
        player = Player(Model(target), rng.choice((1, 2)), isa)
        for run, (feed, answer) in enumerate(zip(self.draft.feeds, self.answers, strict=True)):
            self.compare(player.run(feed), answer, context=f"seed {self.seed}, {isa}, run {run}")
        return summary["rewrites"]


class SmoothCase(Case):
    compare = staticmethod(assert_close)

    @functools.cached_property
    def answers(self):
        return list(map(Reference(self.model).run, self.draft.feeds))

    def is_fair(self):
        return all(
            SMALLEST_OUTPUT <= np.abs(y).max() <= LARGEST_OUTPUT
            for answer in self.answers
            for y in answer.values()
        )


class HardCase(Case):
    compare = staticmethod(assert_within)

    @functools.cached_property
    def answers(self):
        return list(map(Judge(self.proto.graph).promised, self.draft.feeds))

    def is_fair(self):
        """Always: where a graph is ill-conditioned, its bounds are wide."""
        return True

    def judged_share(self):
        bounds = [each for answer in self.answers for each in answer.values()]
        return sum(map(count_judged, bounds)) / sum(each.low.size for each in bounds)


def generate(seed, extra=()):
    """A smooth graph. A third of its motifs are `extra` ones, if there are any."""
    rng = random.Random(seed)
    while True:
        g = Draft(rng)
        add_input(g)
        count, motifs = rng.randint(2, 12), g.pick(MOTIFS, MOTIFS, MOVEMENTS)
        if g.chance(0.2):
            motifs = motifs + QUANTIZED * (len(motifs) // 8)
        if extra:
            motifs = motifs + extra * (len(motifs) // (2 * len(extra)))
        add_motifs(g, motifs, count)
        if (outputs := choose_outputs(g)) and (case := SmoothCase(g, outputs, seed)).is_fair():
            return case


def generate_rare(seed):
    return generate(seed, RARE)


def generate_varying(seed):
    rng = random.Random(seed)
    while True:
        g = VaryingDraft(rng)
        add_varying_input(g)
        for _ in range(rng.randint(1, 3)):
            add_motifs(g, VARYING, 1)
            add_motifs(g, MOTIFS, g.pick(0, 0, 1))
        outputs = choose_outputs(g) + g.varying
        varies = any(node.output[0].startswith("v") for node in g.nodes)
        if varies and (case := SmoothCase(g, outputs, seed)).is_fair():
            return case


def texture_of(seed):
    return list(TEXTURES)[seed % len(TEXTURES)]


def generate_hard(seed):
    """A hard graph. It is shallow, since each layer widens the bounds some ten times."""
    rng = random.Random(seed)
    while True:
        g = HardDraft(rng, TEXTURES[texture_of(seed)])
        if g.chance(0.5):
            add_wide_image(g)
            stages = [MOTIFS] * g.pick(0, 0, 0, 1) + [LAYERS] + [MOTIFS] * g.pick(0, 0, 1)
        else:
            add_input(g)
            stages = [g.pick(MOTIFS, MOTIFS, LAYERS, CONSUMERS) for _ in range(rng.randint(1, 4))]
            stages = [QUANTIZED] * g.chance(0.1) + stages
        for motifs in stages + [CONSUMERS] * g.pick(0, 1, 1):
            add_motifs(g, motifs, 1)
        if outputs := choose_outputs(g):
            return HardCase(g, outputs, seed)


GENERATORS = {
    "smooth": generate,
    "hard": generate_hard,
    "rare": generate_rare,
    "varying": generate_varying,
}


def reduced(case, folder, failure, *flags):
    """The case with the earliest single output that still fails, or else as it is; and how."""
    for y in case.draft.tensors:
        if y.name in case.draft.feeds[0]:
            continue
        smaller = type(case)(case.draft, [y], case.seed)
        try:
            if smaller.is_fair():
                smaller.check(folder, *flags)
        except FAILURES as earlier:
            return smaller, earlier
    return case, failure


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


def keep(case, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(case.model)
    for run, feed in enumerate(case.draft.feeds):
        np.savez(folder / f"run{run}.npz", **feed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, help="one past the last seed")
    parser.add_argument("--only", choices=GENERATORS, help="one family of graphs")
    parser.add_argument("--backend", default="auto", help="as for nnplay convert")
    parser.add_argument("--keep", type=Path, help="a folder for the models that fail, with inputs")
    arguments = parser.parse_args()
    seeds, flags = range(arguments.first, arguments.end), ("--backend", arguments.backend)
    failed = {family: [] for family in ([arguments.only] if arguments.only else GENERATORS)}
    fired, judged = Counter(), []
    with tempfile.TemporaryDirectory() as folder:
        for seed, family in itertools.product(seeds, failed):
            case = GENERATORS[family](seed)
            if family == "hard":
                judged.append(case.judged_share())
            try:
                fired.update(case.check(Path(folder), *flags))
            except FAILURES as failure:
                failed[family].append(seed)
                case, cause = reduced(case, Path(folder), failure, *flags)
                label = f"hard, {texture_of(seed)}" if family == "hard" else family
                print(f"FAILED {seed} ({label}): {str(cause).splitlines()[0]}")
                print(listing(case), flush=True)
                if arguments.keep:
                    keep(case, arguments.keep / f"{family}-{seed}")
    print("rewrites:", ", ".join(f"{name} {count}" for name, count in fired.items()))
    if judged:
        print(f"on average, {np.mean(judged):.1%} of a hard graph's elements are judged")
    for family, wrong in failed.items():
        print(f"{len(seeds) - len(wrong)} of {len(seeds)} {family} graphs pass; failed: {wrong}")
    return 1 if any(failed.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
