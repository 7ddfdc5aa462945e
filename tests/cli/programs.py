"""Running other programs, and the examples, from a test."""

import subprocess

import numpy as np
from invoking import small_cnn

from harness import assert_close, convert, reference


def call(*words, **options):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_example(program):
    model, ramp = small_cnn((1, 3, 4, 5)), np.arange(60, dtype=np.float32) / 60
    printed = np.float32(call(program, convert(model).path).split())
    assert_close(printed, reference(model, {"x": ramp.reshape(1, 3, 4, 5)})["y"].ravel())
