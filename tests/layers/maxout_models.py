"""Models that use the example's Maxout, and the two ways of supplying it."""

import runpy
from pathlib import Path

import onnx.inliner
import onnx.parser

from accuracy import Reference
from harness import parse, save
from nnplay_ctypes import build_folder

EXAMPLE = Path(__file__).parents[2] / "examples" / "layers"
_script = runpy.run_path(EXAMPLE / "write_models.py")


def library(old="", new=""):
    """The example's function library, with one piece of its text replaced."""
    return onnx.parser.parse_model(_script["HEADER"] + _script["LIBRARY"].replace(old, new))


def plugin(name="example-maxout"):
    return ["--plugin", build_folder() / "lib" / f"lib{name}.so"]


def functions(*libraries):
    return [word for each in libraries or [library()] for word in ("--functions", save(each))]


def model(text, **constants):
    return parse(_script["HEADER"] + text.replace("Maxout", "com.example.Maxout"), **constants)


def with_function(bare):
    whole = onnx.ModelProto()
    whole.CopyFrom(bare)
    whole.functions.extend(library().functions)
    return whole


def oracle(bare):
    """ONNX Runtime's answers, with Maxout as a function."""
    return Reference(save(with_function(bare))).run
