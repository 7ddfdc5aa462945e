"""Whatever the schema can say, some golden file says. So an addition needs a new one."""

import re
from types import SimpleNamespace

import nnp_reader
from declarations import SCHEMA, declarations
from golden_files import NAMES, contents

# The numbers of the reads that may be narrow panels.
NARROW_READS = {"MatMul": [1], "Conv": [1], "ConvBlock": [4], "Recurrent": [1, 2], "Gather": [0]}


def tables_in(value):
    if isinstance(value, SimpleNamespace):
        yield value
        value = list(vars(value).values())
    for item in value if isinstance(value, list) else []:
        yield from tables_in(item)


def every(kind=None, names=NAMES):
    tables = (table for name in names for table in tables_in(contents(name).program))
    return [table for table in tables if kind in (None, table.KIND)]


def used_by(table):
    """Its enums' values, and those of its fields that are not at their defaults."""
    declared, defaults = declarations()[table.KIND], nnp_reader.defaults(table.KIND)
    for field in declared.members:
        value, type_name = getattr(table, field), declared.type_of(field)
        if value != defaults[field]:
            yield f"{table.KIND}.{field}"
        if type_name in declarations() and declarations()[type_name].is_list_of_values:
            yield f"{type_name}.{getattr(value, 'KIND', value)}"


def unused(names):
    declared = {f"{name}.{each}" for name, it in declarations().items() for each in it.members}
    return declared - {use for table in every(names=names) for use in used_by(table)}


def test_every_step_kind_value_and_field_is_in_a_golden_file():
    # These have one value that a player takes, which is their default.
    assert unused(NAMES) == {"Conv.layout", "PackMatrix.layout"}


def test_what_only_one_file_has_is_missed_without_it():
    missed = unused(set(NAMES) - {"onednn", "users_layers"})
    assert {"Backend.OneDnn", "Operation.External", "LayerTensor.words"} <= missed


def test_every_winograd_form_is_there_along_both_axes():
    listed = re.search(r"kForms = (.*?);", (SCHEMA / "winograd.h").read_text(), re.S)[1]
    forms = {tuple(map(int, form)) for form in re.findall(r"(\d+), (\d+), (\d+)", listed)}
    layers = [conv for conv in every("Conv") if conv.tile_height]
    for axis, side in [(1, "height"), (2, "width")]:
        used = set()
        for conv in layers:
            piece, window = getattr(conv, f"piece_{side}"), conv.window[axis]
            taps_and_stride = (piece, 1) if piece else (window.taps, window.stride)
            used.add((getattr(conv, f"tile_{side}"), *taps_and_stride))
        assert forms and used == forms


def test_every_step_that_takes_narrow_weights_has_them():
    used = {
        (step.operation.KIND, read)
        for step in every("Step")
        for read, operand in enumerate(step.reads)
        if operand.type == "F16" and step.writes[0].type == "F32"
    }
    assert used >= {(kind, read) for kind, reads in NARROW_READS.items() for read in reads}


def test_every_packing_is_there_on_each_step_that_the_converter_gives_it_to():
    tables = [(step.operation.KIND, step.operation) for step in every("Step")]
    tables += [("Chain", link.conv) for link in every("Link")]
    used = {
        (f"{kind}.{field}", packing.format)
        for kind, table in tables
        for field in ("packing", "reset_packing")
        if (packing := getattr(table, field, None))
    }
    places = ["MatMul.packing", "Gather.packing", "Conv.packing", "Chain.packing"]
    places += ["Recurrent.packing", "Recurrent.reset_packing"]
    formats = dict.fromkeys(["Float16", "BFloat16", "Int8", "Int4"], places)
    formats |= {"Int16": places[:4], "Q4": places[:2], "Q8": places[:2]}
    assert {(place, name) for name, some in formats.items() for place in some} - used == set()


def test_every_narrow_layout_is_there_as_the_first_release_wrote_it():
    used = {
        (step.reads[1].type, *(contents(name).program.registers[it] for it in step.arguments[1:]))
        for name in NAMES
        for step in every("Step", [name])
        if step.operation.KIND == "MatMul" and step.operation.layout == "Panels16"
        if step.operation.packing is None
    }
    assert used == {("F32",), ("F16",), ("BF16",), ("I8", 0), ("I8", 1), ("U8", 0), ("U8", 1)}


def test_integer_layers_have_every_algorithm_and_type_of_each_operand():
    steps = [step for step in every("Step") if step.operation.KIND == "IntegerLayer"]
    assert {step.operation.conv.algorithm for step in steps} == {"Direct", "Depthwise"}
    assert {step.writes[0].type for step in steps} == {"I32", "F32", "U8"}
    used = {(i, read.type) for step in steps for i, read in enumerate(step.reads)}
    types = ["U8 F32", "I8 I16", "F32", "U8 F32", "I32", "I32", "I32", "F32", "U8", "F32", "U8"]
    assert {(i, each) for i, some in enumerate(types) for each in some.split()} - used == set()
