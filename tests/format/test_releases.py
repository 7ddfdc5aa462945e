"""A file names the oldest release that knows all that it uses."""

import re

import nnp_reader
import numpy as np
import pytest
from declarations import RELEASED, SCHEMA, declarations
from golden_files import NAMES, contents
from test_frozen_schema import edited
from test_golden_coverage import tables_in, used_by

from harness import build, convert, node, rand

FIRST = (1, 0, 0)
ROW = re.compile(r'\{schema::(\w+)TypeTable, "(\w+)", \{(\d+), (\d+), (\d+)\}\}')
RELEASES = {
    f"{kind}.{member}": tuple(map(int, release))
    for kind, member, *release in ROW.findall((SCHEMA / "releases.h").read_text())
}


# The members that came with their type, and so have the release of the field that holds it.
LATER_TYPES = {
    "Chain": "links",
    "Link": "conv pool reads arguments",
    "Packing": "format block has_zeros",
    "Trees": "features leaves width targets columns nodes first_targets maximum",
    "TreeColumn": "feature missing_key",
    "TreeNode": "column threshold next",
    "WeightFormat": "Float32 Float16 BFloat16 Int8 Int4 Integer8",
    "YuvMatrix": "Bt601 Bt709 Bt2020",
    "YuvRange": "Limited Full",
}


def members(folder):
    return {
        f"{name}.{each}" for name, kind in declarations(folder).items() for each in kind.members
    }


def additions(folder):
    first = {f"{name}.{each}" for name, names in LATER_TYPES.items() for each in names.split()}
    return members(folder) - members(RELEASED[FIRST]) - first


def needed_by(file, among=RELEASES):
    uses = {use for table in tables_in(file.program) for use in used_by(table)}
    return max(RELEASES[use] if use in among else FIRST for use in uses)


def test_every_addition_to_the_schema_has_a_release():
    assert additions(SCHEMA) <= RELEASES.keys()
    assert min(RELEASES.values()) > FIRST


def test_none_claims_a_release_that_lacked_it():
    for release, folder in RELEASED.items():
        assert {name for name, since in RELEASES.items() if since <= release} <= members(folder)


@pytest.mark.parametrize(
    ("file", "old", "new", "name"),
    [
        ("tensor_steps.fbs", "  rms: bool;", "  rms: bool;\n  more: int;", "Norm.more"),
        ("block_steps.fbs", "  reads: ubyte;", "  reads: ubyte;\n  more: int;", "Link.more"),
        ("types.fbs", "  Q4, Q8\n", "  Q4, Q8, More\n", "WeightFormat.More"),
        (
            "types.fbs",
            "AverageWithPadding, Sum }",
            "AverageWithPadding, Sum, More }",
            "PoolOp.More",
        ),
    ],
)
def test_an_addition_without_one_is_found(tmp_path, file, old, new, name):
    assert additions(edited(tmp_path, file, old, new)) - RELEASES.keys() == {name}


@pytest.mark.parametrize("name", NAMES)
def test_a_golden_file_asks_for_the_release_that_it_needs(name):
    file = contents(name)
    assert (file.format_version, file.oldest_player) == (1, needed_by(file, additions(SCHEMA)))


@pytest.mark.parametrize(
    ("layer", "inputs", "constants", "release"),
    [
        (node("MatMul", "x w", "y"), {"x": [2, 8]}, {"w": rand(8, 8)}, FIRST),
        (node("Conv", "x w", "y"), {"x": [1, 32, 30, 30]}, {"w": rand(32, 32, 1, 1)}, FIRST),
        (node("Conv", "x w", "y"), {"x": [1, 32, 30, 30]}, {"w": rand(32, 32, 3, 3)}, (1, 1, 0)),
        (node("Log", "x", "y"), {"x": [4]}, {}, (1, 1, 0)),
        (node("Div", "x w", "y"), {"x": (np.int32, [4]), "w": (np.int32, [4])}, {}, (1, 1, 0)),
        (node("RandomUniformLike", "x", "y"), {"x": [4]}, {}, (1, 1, 0)),
    ],
)
def test_the_converter_asks_for_a_later_release_only_where_it_must(
    layer, inputs, constants, release
):
    file = nnp_reader.read(convert(build([layer], inputs, "y", **constants)).path.read_bytes())
    assert file.oldest_player == needed_by(file) == release


def test_it_does_so_for_a_value_that_lies_deep_in_a_step():
    nodes = [node("MatMul", "x w", "t"), node("Mul", "t tenth", "y")]
    converted = convert(build(nodes, {"x": [2, 8]}, "y", w=np.eye(8, dtype="f"), tenth=0.1))
    file = nnp_reader.read(converted.path.read_bytes())
    assert needed_by(file, additions(SCHEMA)) == FIRST and file.oldest_player == (1, 1, 0)
