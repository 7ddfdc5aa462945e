"""Runs shell samples.

The commands that would build, install, test or benchmark nnplay are replaced by one that only
records its arguments. Of those, all that is known is that the script exists and takes the flags,
and that the files, CMake options, packages and extras that they name are the project's.
"""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

from pages import ROOT

from nnplay_ctypes import build_folder

_RECORDER = '#!/bin/bash\nprintf "%q " {name} "$@" >>"$RECORDED"\necho >>"$RECORDED"\n'
_PROGRAMS = ("cmake", "ctest", "pip", "pytest", "sudo", ".venv/bin/python", ".venv/bin/pytest")


def environment():
    """The tools, the library and this Python, as if they were installed."""

    def before(name, *folders):
        return os.pathsep.join([*map(str, folders), *filter(None, [os.environ.get(name)])])

    build = build_folder()
    return os.environ | {
        "PATH": before("PATH", build / "bin", Path(sys.executable).parent),
        "CPATH": before("CPATH", ROOT / "include"),
        "LIBRARY_PATH": before("LIBRARY_PATH", build / "lib"),
        "LD_LIBRARY_PATH": before("LD_LIBRARY_PATH", build / "lib"),
        "PKG_CONFIG_PATH": before("PKG_CONFIG_PATH", build),
    }


def _install_recorders(folder):
    scripts = [path for name in ("scripts", "bench", ".ci") for path in (ROOT / name).iterdir()]
    names = [str(p.relative_to(ROOT)) for p in scripts if p.is_file() and os.access(p, os.X_OK)]
    for name in (*names, *_PROGRAMS):
        path = folder / (name if "/" in name else f".recorders/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_RECORDER.format(name=name))
        path.chmod(0o755)


def _unknown_words(program, words):
    """The arguments of a recorded command that the project does not know."""
    if program == ".venv/bin/python":
        program, *words = words
    if program == "sudo":
        known = re.findall(r"[\w+.-]+", (ROOT / "scripts/setup").read_text())
        return [word for word in words if word not in known]
    paths = [word for word in words if re.match(r"(bench|cmake|python|tests)/", word)]
    unknown = [path for path in paths if not (ROOT / path).exists()]
    if program == "cmake":
        lists = [ROOT / "CMakeLists.txt", *ROOT.glob("*/CMakeLists.txt"), *ROOT.glob("cmake/*")]
        known = re.findall(r"\w+", "".join(path.read_text() for path in lists))
        unknown += [o for o in re.findall(r"-D(NNPLAY\w+)", " ".join(words)) if o not in known]
    elif program == "pip":
        project = tomllib.loads((ROOT / "pyproject.toml").read_text()).get("project", {})
        extras = re.findall(r"\[(\w+)\]", " ".join(words))
        unknown += [e for e in extras if e not in project.get("optional-dependencies", {})]
    elif program not in _PROGRAMS:
        # Asking for --help would run those scripts that take no options.
        source = (ROOT / program).read_text()
        if "cases.argument_parser" in source:
            source += (ROOT / "bench/cases.py").read_text()
        known = re.findall(r"--[\w-]+", source)
        unknown += [word for word in words if word.startswith("--") and word not in known]
    return unknown


def _run(sample, script, folder):
    if not (folder / ".recorders").exists():
        _install_recorders(folder)
    recorded = folder / ".recorded"
    recorded.write_text("")
    variables = environment() | {"RECORDED": str(recorded)}
    variables["PATH"] = f"{folder / '.recorders'}{os.pathsep}{variables['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", f"{sample.notes.get('given', '')}\n{script}"],
        cwd=folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    for line in recorded.read_text().splitlines():
        program, *words = shlex.split(line)
        unknown = _unknown_words(program, words)
        assert not unknown, f"{sample.place}: {program} does not know {unknown}"
    return done


def run_shell(sample, folder):
    # `set -e` overlooks a failure on the left of &&.
    script = re.sub(r"(?m)^.*&&.*(?<![\\&|])$", r"\g<0>\n(exit $?)", sample.code)
    done = _run(sample, script, folder)
    assert done.returncode == 0, f"{sample.place}: status {done.returncode}\n{done.stderr}"


def _tidied(text):
    return "".join(" ".join(line.split()) + "\n" for line in text.splitlines() if line.strip())


def _line_pattern(line):
    if line.strip() == "...":
        return r"(?:.*\n)*"
    parts = re.split(r"\d+\.\d+(?:e[-+]\d+)?", " ".join(line.split()))
    return r"[\d.e+-]+".join(map(re.escape, parts)) + r"\n"


def run_session(sample, folder):
    before, *pieces = re.split(r"(?m)^\$ ((?:.*\\\n)*.*)\n", sample.code)
    assert not before, f"{sample.place}: a console sample begins with `$ `"
    for command, shown in zip(pieces[::2], pieces[1::2], strict=True):
        done = _run(sample, command, folder)
        pattern = "".join(_line_pattern(line) for line in shown.splitlines() if line.strip())
        # A sample may show a failure, but only by its words. It may leave out standard error.
        assert done.returncode == 0 or shown.strip(". \n"), f"{sample.place}: {done.stderr}"
        printed = (done.stdout, done.stderr + done.stdout)
        agrees = any(re.fullmatch(pattern, _tidied(text)) for text in printed)
        assert agrees, f"{sample.place}: it printed\n{printed[1]}"
