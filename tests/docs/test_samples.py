"""Runs every fenced sample in README.md and docs/, so that none goes stale.

A page's samples run from top to bottom in one empty folder, with the built tools on the PATH and a
copy of `examples/`. If the page names a file of made_up_files.py (`model.onnx`, `cat.jpg`, ...), a
small one is there. The word after a fence says what is done, and any other word, or none, fails:

text     Output, a diagram or pseudocode. Nothing is done.
sh       Run by bash, and every command must succeed. Those that build, install, test or benchmark
         nnplay itself cannot run inside its tests: shell_samples.py checks their names and flags.
console  Lines after `$ ` are run likewise, and must print the others. `...` stands for any lines,
         and a number with a decimal point for any number.
python   Executed, in one namespace for the page. A function named test_* is then called.
c, cpp   Statements: each block becomes a function of one program, which runs after the page's other
         samples and must write no error. nnplay's and the usual standard headers are included. A
         block with a `main` is a program of its own.
rust     A program, linked with the player and run.
cmake    The body of a project, which is built against an installed nnplay.

Comments right above a fence, which readers do not see, adjust that:

<!-- given: CODE -->   Code in the block's language that goes before it. It may span lines.
<!-- file: NAME -->    The block is saved as NAME, which a later sample must name.
<!-- global -->        The C or C++ block holds definitions, for the page's later blocks.
<!-- quotes: PATH -->  The block is an excerpt of this file of the repository, which is built and
                       tested in its own right. A line with only `...` in a comment skips ahead.
<!-- slow -->          The block runs only with `scripts/test --full`.
<!-- needs: MODULE --> The block is skipped, and says so, if Python lacks this optional module.
"""

import importlib.util
import re

import pytest
from compiled_samples import Programs
from made_up_files import furnish
from pages import ROOT, read_samples
from shell_samples import run_session, run_shell

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def check_quotation(sample):
    def squeezed(text):
        return " ".join(text.split())

    rest = squeezed((ROOT / sample.notes["quotes"]).read_text())
    for part in re.split(r"(?m)^\s*(?:#|//|/\*) \.\.\.(?: \*/)?$", sample.code):
        _, found, rest = rest.partition(squeezed(part))
        assert found, f"{sample.place}: {sample.notes['quotes']} does not have\n{part}"


def run_python(sample, namespace):
    exec(compile(sample.notes.get("given", ""), f"{sample.place} (given)", "exec"), namespace)
    # The blank lines give a traceback the page's own line numbers.
    exec(compile("\n" * sample.line + sample.code, str(sample.page), "exec"), namespace)
    for name in re.findall(r"(?m)^def (test_\w+)\(\)", sample.code):
        namespace[name]()


def run_page(page, folder, slow=False):
    samples = [sample for sample in read_samples(page) if sample.language != "text"]
    furnish(folder, page, "\n".join(sample.whole for sample in samples))
    namespace, programs, lacking = {"__name__": "__main__"}, Programs(folder), set()
    for index, sample in enumerate(samples):
        notes = sample.notes
        if "slow" in notes and not slow:
            continue
        if "needs" in notes and not importlib.util.find_spec(notes["needs"]):
            lacking.add(notes["needs"])
        elif "quotes" in notes:
            check_quotation(sample)
        elif "file" in notes:
            used = any(notes["file"] in later.whole for later in samples[index + 1 :])
            assert used, f"{sample.place}: no later sample uses {notes['file']}"
            (folder / notes["file"]).write_text(sample.whole)
        elif sample.language == "sh":
            run_shell(sample, folder)
        elif sample.language == "console":
            run_session(sample, folder)
        elif sample.language == "python":
            run_python(sample, namespace)
        else:
            programs.add(sample)
    programs.run()
    if lacking:
        pytest.skip(f"the other samples ran, but not those that need {', '.join(sorted(lacking))}")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_samples_of_a_page_work(page, folder):
    run_page(page, folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "<!-- slow -->" in page.read_text()], ids=lambda p: p.name
)
def test_the_slow_samples_of_a_page_work(page, folder):
    run_page(page, folder, slow=True)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```\nls\n```", "no language"),
        ("```go\nfunc main() {}\n```", "cannot be run"),
        ("1. Then:\n\n   ~~~sh\n   false\n   ~~~", "status 1"),
        ("```sh\ntrue", "never closed"),
        ("<!-- givn: x=1 -->\n```sh\ntrue\n```", "givn"),
        ("```sh\nfalse && true\ntrue\n```", "status 1"),
        ("```sh\nnnplay convert model.onnx -o m.nnp --fast\n```", "--fast"),
        ("```sh\nscripts/tset\n```", "scripts/tset"),
        ("```sh\nscripts/test --fuller\n```", "--fuller"),
        ("```sh\ncmake -S . -B b -DNNPLAY_FAST=ON\n```", "NNPLAY_FAST"),
        ("```console\n$ echo 1 apple\n2 apple\n```", "1 apple"),
        ("```python\ndef test_it():\n    assert 1 == 2, 'called'\n```", "called"),
        ("```c\nnnp_model_lode();\n```", "nnp_model_lode"),
        ('```c\nfputs("it failed", stderr);\n```', "it failed"),
        ("<!-- file: a.c -->\n```c\nint a;\n```", "no later sample"),
        ("<!-- quotes: LICENSE -->\n```c\nint a;\n```", "does not have"),
    ],
)
def test_a_wrong_sample_fails(text, complaint, folder):
    (folder / "page.md").write_text(text + "\n")
    with pytest.raises(AssertionError, match=complaint):
        run_page(folder / "page.md", folder)
