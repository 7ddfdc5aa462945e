"""The NEON inner loops as compiled: none spills, and the product keeps the multipliers busy."""

import functools
import os
import re
import subprocess
from pathlib import Path

import pytest

BUILD = os.environ.get("NNPLAY_AARCH64_BUILD")
pytestmark = pytest.mark.skipif(not BUILD, reason="scripts/test-emulated runs these")

FMAS_PER_CYCLE = {"cortex-a72": 1, "neoverse-n1": 2}
BRANCH = re.compile(r"(?:b|b\.\w+|cbn?z|tbn?z)\s.*?\b([0-9a-f]+) <")
STACK = re.compile(r"\[(sp|x29)\b")


def output_of(*command, text=None):
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


@functools.cache
def functions():
    """The instructions of each function, by address."""
    listing = output_of(
        "aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", Path(BUILD, "kernels", "neon.o")
    )
    found = {}
    for line in listing.splitlines():
        if match := re.fullmatch(r"[0-9a-f]+ <(.*)>:", line):
            code = found[match[1]] = {}
        elif match := re.match(r"\s*([0-9a-f]+):\t(.*?)\s*(//.*)?$", line):
            code[int(match[1], 16)] = match[2]
    return found


def tiles(pattern):
    """The code of the functions whose names match, by their template arguments."""
    return {
        tuple(map(int, match.groups())): code
        for name, code in functions().items()
        if (match := re.search(pattern, name))
    }


def count_fmas(instructions, mnemonic="fmla"):
    return sum(each.startswith(mnemonic) for each in instructions)


def inner_loop(code, fmas, mnemonic="fmla"):
    """The shortest loop that has so many multiply-adds, up to the branch that closes it."""
    loops = [
        [code[at] for at in range(target, end + 4, 4)]
        for end, instruction in code.items()
        if (match := BRANCH.match(instruction)) and (target := int(match[1], 16)) <= end
    ]
    return min((loop for loop in loops if count_fmas(loop, mnemonic) == fmas), key=len)


def product_loops():
    found = tiles(r"::TileFrame<.*Tile<(\d+), (\d+)>.*::run\(")
    return {
        (rows, vectors): inner_loop(code, 4 * rows * vectors)
        for (rows, vectors), code in found.items()
    }


def spills(loop):
    """What touches the stack, stores anything, or moves a vector between registers."""
    return [each for each in loop if STACK.search(each) or re.match(r"st\w+\s|mov\s+v", each)]


def test_no_product_tile_spills():
    loops = product_loops()
    assert len(loops) == 20
    assert {tile: spills(loop) for tile, loop in loops.items() if spills(loop)} == {}


def test_no_depthwise_tile_spills():
    found = tiles(r"Tile<\(nnp_sources\)(\d+), (\d+), (\d+), (\d+)>::sweep\(")
    assert sum(sources == 0 for sources, *_ in found) == 20
    loops = {tile: inner_loop(code, tile[1] * tile[3]) for tile, code in found.items()}
    assert {tile: spills(loop) for tile, loop in loops.items() if spills(loop)} == {}


@pytest.mark.parametrize(
    ("kind", "mnemonic", "each", "count"), [("Dot", "sdot", 2, 8), ("Widening", "smull", 4, 5)]
)
def test_no_integer_tile_spills(kind, mnemonic, each, count):
    found = tiles(rf"IntegerTileFrame<.*{kind}Tile<(\d+), (\d+)>.*::run\(")
    assert len(found) == count
    loops = [inner_loop(code, each * r * v, mnemonic) for (r, v), code in found.items()]
    assert [spills(loop) for loop in loops if spills(loop)] == []


@pytest.mark.parametrize("cpu", FMAS_PER_CYCLE)
@pytest.mark.parametrize("tile", [(6, 4), (5, 4), (4, 6), (8, 2)], ids=str)
def test_the_product_is_estimated_at_nine_tenths_of_the_peak(tile, cpu):
    loop, turns = product_loops()[tile], 200
    source = "top:\n" + "\n".join(re.sub(r"[0-9a-f]+ <.*", "top", each) for each in loop)
    report = output_of(
        "llvm-mca-19", "-mtriple=aarch64", f"-mcpu={cpu}", f"-iterations={turns}", text=source
    )
    cycles = int(re.search(r"Total Cycles:\s+(\d+)", report)[1])
    share = turns * count_fmas(loop) / FMAS_PER_CYCLE[cpu] / cycles
    print(f"{tile} on {cpu}: {share:.1%} of the peak")
    assert 0.9 <= share <= 1
