"""What Graphviz makes of `inspect --dot`."""

import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from drawn_models import AWKWARD_NAMES, awkward_model, five_nodes, residual_tower, write_profile

from cli.invoking import succeed
from harness import build, convert, node, save

pytestmark = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is missing")


def rendered(model, *flags):
    """The lines of each box by its identifier, and the edges."""
    source = succeed("inspect", save(model), "--dot", *flags).stdout
    done = subprocess.run(["dot", "-Tsvg"], input=source, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    groups = {"node": {}, "edge": {}}
    for group in ElementTree.fromstring(done.stdout).iterfind(".//{*}g"):
        lines = [text.text for text in group.iterfind("{*}text")]
        groups.get(group.get("class"), {})[group.findtext("{*}title")] = lines
    return groups["node"], set(groups["edge"])


def test_both_graphs_are_drawn():
    boxes, edges = rendered(five_nodes(), "--place", "head=onednn")
    assert boxes["before1"] == ["Conv", "stem", "1×8×16×16"]
    assert {f"before{i}->before{i + 1}" for i in range(6)} <= edges
    assert boxes["after1"] == ["#0 conv (native)", "stem", "activation", "float32 1×1×16×16×8"]
    assert any(lines[0].endswith("matmul (onednn)") for lines in boxes.values())


def test_a_nnp_file_is_drawn_with_its_profile(tmp_path):
    converted = convert(five_nodes())
    boxes, _ = rendered(converted.path, "--profile", write_profile(tmp_path, converted.path))
    assert len(boxes) == len(converted.kinds) + 2
    assert sum(lines[-1].endswith("s") for lines in boxes.values()) == len(converted.kinds)


def test_names_stay_text():
    boxes, edges = rendered(awkward_model())
    count = len(AWKWARD_NAMES)
    assert [boxes[f"before{i}"][1] for i in range(count)] == AWKWARD_NAMES
    assert len([edge for edge in edges if edge.startswith("before")]) == count


def test_control_characters_and_long_names_are_tamed():
    boxes, _ = rendered(
        build([node("Relu", ["a\nb\x01"], ["é" * 999])], {"a\nb\x01": [1]}, "é" * 999)
    )
    assert boxes["before0"][1] == r"a\x0ab\x01"
    assert len(boxes["before1"][1]) < 70


@pytest.mark.slow
def test_seven_hundred_nodes_are_laid_out():
    boxes, _ = rendered(residual_tower(140))
    assert len([name for name in boxes if name.startswith("before")]) == 702
