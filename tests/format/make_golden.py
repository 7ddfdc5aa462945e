"""Makes the golden files that are missing, and leaves the others alone for good.

    PYTHONPATH=tests:bench .venv/bin/python tests/format/make_golden.py

A recipe returns a file's bytes and its runs, or yields several such pairs, each after its name. The
expected outputs never come from nnplay.
"""

import inspect

import golden_assembled
import golden_converted
import golden_files

import harness


def make(recipe):
    harness.reseed()
    files = recipe() if inspect.isgeneratorfunction(recipe) else [(recipe.__name__, *recipe())]
    for name, file, runs in files:
        if not golden_files.path_of(name).exists():
            golden_files.add(name, file, runs)
            print("made", name)


if __name__ == "__main__":
    for each in golden_converted.RECIPES + golden_assembled.RECIPES:
        make(each)
