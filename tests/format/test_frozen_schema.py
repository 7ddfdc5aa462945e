"""The schema only grows. frozen/ has each release's, without its comments."""

import shutil
import subprocess

import pytest
from declarations import RELEASED, SCHEMA, declarations

LATEST = RELEASED[max(RELEASED)]


def conforms(folder, frozen=LATEST):
    command = ["flatc", "--conform", frozen / "nnplay.fbs", folder / "nnplay.fbs"]
    return subprocess.run(command, capture_output=True).returncode == 0


def changed(folder, frozen=LATEST):
    """What has not merely grown. flatc lets a removal pass, and a longer struct."""

    def has_only_grown(old, new):
        if new is None or (new.kind, new.base) != (old.kind, old.base):
            return False
        if old.is_list_of_values:
            return old.members.items() <= new.members.items()
        fields, count = list(new.members.items()), len(old.members)
        may_be_absent = all(old.kind == "table" and "required" not in f for _, f in fields[count:])
        return fields[:count] == list(old.members.items()) and may_be_absent

    now = declarations(folder)
    return [
        name for name, old in declarations(frozen).items() if not has_only_grown(old, now.get(name))
    ]


def edited(tmp_path, file, old, new):
    path = shutil.copytree(SCHEMA, tmp_path / "schema") / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    return path.parent


@pytest.mark.parametrize("frozen", RELEASED.values(), ids=lambda folder: folder.name)
def test_the_schema_conforms_to_each_released_one(frozen):
    assert conforms(SCHEMA, frozen)
    assert declarations(frozen) and changed(SCHEMA, frozen) == []


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("nnplay.fbs", "  producer: string;", "  extra: int;\n  producer: string;"),
        ("nnplay.fbs", "Copy, Map,", "Map, Copy,"),
        ("layer_steps.fbs", "groups: int = 1", "groups: int = 2"),
        ("tensor_steps.fbs", "seed: ulong", "seed: uint"),
        ("types.fbs", "Abs, Neg,", "Neg, Abs,"),
        ("types.fbs", "  Q4, Q8\n", "  Q8, Q4\n"),
    ],
)
def test_flatc_refuses_a_change_in_any_file(tmp_path, file, old, new):
    folder = edited(tmp_path, file, old, new)
    assert not conforms(folder) and changed(folder)


@pytest.mark.parametrize(
    ("file", "old", "new", "name"),
    [
        ("types.fbs", "  zero: ubyte;", "  zero: ubyte;\n  more: long;", "QuantParams"),
        ("types.fbs", "AverageWithPadding, Sum }", "AverageWithPadding }", "PoolOp"),
        ("tensor_steps.fbs", "  rms: bool;", "", "Norm"),
        ("tensor_steps.fbs", "  rms: bool;", "  rms: bool;\n  more: [int] (required);", "Norm"),
    ],
)
def test_a_removal_or_what_an_old_file_would_lack_is_found(tmp_path, file, old, new, name):
    assert changed(edited(tmp_path, file, old, new)) == [name]


@pytest.mark.parametrize(
    ("old", "new"),
    [("  rms: bool;", "  rms: bool;\n  more: int;"), ("table Copy", "table More {}\ntable Copy")],
)
def test_an_addition_passes(tmp_path, old, new):
    folder = edited(tmp_path, "tensor_steps.fbs", old, new)
    assert conforms(folder) and changed(folder) == []
