"""Each golden NAME.nnp has a NAME.npz, with the inputs and outputs of a series of runs."""

import functools
from pathlib import Path

import nnp_reader
import numpy as np

FOLDER = Path(__file__).parent / "golden"
SEED = 2024  # of the player that goes through them
NAMES = sorted(path.stem for path in FOLDER.glob("*.nnp"))


def path_of(name):
    return FOLDER / f"{name}.nnp"


@functools.cache
def contents(name):
    return nnp_reader.read(path_of(name).read_bytes())


def runs_of(name):
    """Pairs of inputs and expected outputs, for one player to go through in order."""
    runs = {}
    with np.load(FOLDER / f"{name}.npz") as arrays:
        for key, array in arrays.items():
            run, role, port = key.split("/", 2)
            runs.setdefault(run, {"in": {}, "out": {}})[role][port] = array
    return [(run["in"], run["out"]) for run in runs.values()]


def add(name, file, runs):
    """Fails rather than replace a file."""
    arrays = {
        f"{index}/{role}/{port}": array
        for index, run in enumerate(runs)
        for role, ports in zip(("in", "out"), run, strict=True)
        for port, array in ports.items()
    }
    with open(FOLDER / f"{name}.npz", "xb") as answers, open(path_of(name), "xb") as program:
        np.savez_compressed(answers, **arrays)
        program.write(file)
