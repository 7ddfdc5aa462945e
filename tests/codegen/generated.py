"""Generates C from a model, compiles it strictly, and runs it.

network = build(model, tmp_path, "--weights", "int8")
assert_close(network.run(feeds), reference(model, feeds))
"""

import ctypes
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx

import harness
from nnplay_ctypes import Refused

STRICT = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
SANITIZED = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")


class RunFailed(Exception):
    """The generated `run` returned this code."""


def generate(model, folder, *flags, name="net"):
    """Runs `nnplay codegen`, and returns its report. Raises Refused."""
    arguments = [harness.save(model), "-o", folder, "--name", name, "--json", *flags]
    done = harness.run_tool("nnplay", "codegen", *arguments)
    if done.returncode == 1:
        raise Refused(done.stderr.strip())
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def execute(*command, cwd=None):
    """The output of a command that must succeed."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, f"{command}\n{done.stdout[-2000:]}\n{done.stderr[:4000]}"
    return done.stdout


def shape_flags(feeds):
    """Flags that fix each input at the shape that it has here."""
    shapes = {name: "x".join(map(str, x.shape)) for name, x in feeds.items() if x.ndim > 0}
    return [word for name, shape in shapes.items() for word in ("--shape", f"{name}={shape}")]


def self_test(folder, *options, compiler="gcc", name="net"):
    """Compiles what `--main` wrote, and returns what it prints as it passes."""
    program = Path(folder, f"{name}-{compiler}")
    sources = [Path(folder, f"{name}{end}.c") for end in ("", "_main")]
    execute(compiler, *STRICT, *options, *sources, "-o", program, "-lm")
    return execute(program)


class Network:
    """Generated C in a shared object, with one context. It knows only what the header says."""

    def __init__(self, folder, report, names, compiler, options):
        self.folder, self.report, self.names = Path(folder), report, names
        self.header = (self.folder / "net.h").read_text()
        self.source_path = self.folder / "net.c"
        # The loader keeps a library by its path, so each gets a new one.
        path = self.path = self.folder / f"net{len(list(self.folder.glob('*.so')))}.so"
        execute(
            compiler, *STRICT, *options, "-shared", "-fPIC", self.source_path, "-o", path, "-lm"
        )
        self.library = ctypes.CDLL(str(path))
        # A context begins with whatever was in memory.
        self.context = np.full(-(-report["ram_bytes"] // 8), -1, np.int64)
        self.reset()

    @property
    def source(self):
        return self.source_path.read_text()

    def reset(self):
        self.library.net_init(ctypes.c_void_p(self.context.ctypes.data))

    def seed(self, seed):
        self.library.net_seed(ctypes.c_void_p(self.context.ctypes.data), ctypes.c_uint64(seed))

    def _ports(self, role):
        """The identifier, type, size and largest shape of each input or output."""
        pattern = rf": (\w+) \[([^\[]*)\] \*/\n#define NET_({role}_\w+)_SIZE (\d+)"
        for dtype, shape, identifier, size in re.findall(pattern, self.header):
            extents = [int(x) for x in re.findall(r"\d+", shape)]
            number = onnx.TensorProto.BFLOAT16 if dtype == "bfloat16" else None
            kind = onnx.helper.tensor_dtype_to_np_dtype(number) if number else np.dtype(dtype)
            yield identifier, kind, int(size), extents

    def _shape_member(self, identifier, stem="SHAPE"):
        """A view of it, if there is one. The members of 64 bits come first in the context."""
        offset = 0
        for name, count in re.findall(r"\n  (?:u?int64_t|double) (\w+)\[(\d+)\];", self.header):
            if name.upper() == f"{stem}_OF_{identifier}":
                return self.context[offset : offset + int(count)]
            offset += int(count)
        return None

    def run(self, feeds):
        """The outputs by name. `feeds` has the inputs in the model's order."""
        inputs = [np.ascontiguousarray(x) for x in feeds.values()]
        for x, (identifier, dtype, size, _) in zip(inputs, self._ports("IN"), strict=True):
            assert x.dtype == dtype
            if (shape := self._shape_member(identifier)) is None:
                assert x.size == size
            else:
                shape[:] = x.shape
        ports = list(self._ports("OUT"))
        outputs = [np.empty(size, dtype) for _, dtype, size, _ in ports]
        pointers = [ctypes.c_void_p(x.ctypes.data) for x in (self.context, *inputs, *outputs)]
        if status := self.library.net_run(*pointers):
            raise RunFailed(status)
        results = {}
        for name, y, (identifier, _, _, most) in zip(self.names, outputs, ports, strict=True):
            if (shape := self._shape_member(identifier)) is None:
                shape = most
            if (rank := self._shape_member(identifier, "RANK")) is not None:
                shape = shape[len(shape) - rank[0] :]
            results[name] = y[: int(np.prod(shape))].reshape(shape)
        return results


def build(model, folder, *flags, compiler="gcc", options=("-O1",)):
    path = harness.save(model)
    report = generate(path, folder, *flags)
    flags = [str(flag) for flag in flags]
    kept = {
        pair.split("=")[1]
        for flag, pair in zip(flags, flags[1:], strict=False)
        if flag == "--state"
    }
    outputs = onnx.load(path, load_external_data=False).graph.output
    return Network(
        folder, report, [y.name for y in outputs if y.name not in kept], compiler, options
    )


def check(model, folder, *feeds, flags=(), tolerance=harness.TOLERANCE, **how):
    """Compares with ONNX Runtime on each dict of inputs (random ones if none is given)."""
    __tracebackhide__ = True
    feeds = feeds or [harness.random_feeds(model)]
    network = build(model, folder, *shape_flags(feeds[0]), *flags, **how)
    for feed in feeds:
        harness.assert_close(network.run(feed), harness.reference(model, feed), tolerance)
    return network


def deepest_stack(binary):
    """The most stack below net_run, in what was compiled with -fstack-usage."""
    frames, calls = {}, {}
    (usage,) = binary.parent.glob("*.su")
    for line in usage.read_text().splitlines():
        place, size, _ = line.split("\t")
        name = place.rsplit(":", 1)[1].split(".")[0]
        frames[name] = max(frames.get(name, 0), int(size))
    listing = execute("objdump", "-dr", binary)
    for name, body in re.findall(r"<(\w+)[^>\n]*>:\n(.*?)(?:\n\n|\Z)", listing, re.S):
        calls.setdefault(name, set()).update(
            set(re.findall(r"net_\w+", body)) & frames.keys() - {name}
        )

    def depth(name):
        return frames[name] + max(map(depth, calls.get(name, ())), default=0)

    return depth("net_run")
