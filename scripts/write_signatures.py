"""Prints converter/import/onnx/signatures.inc, from the installed onnx package's schemas.

It has a row for each version of an operator, even where only the meaning has changed. So it records
which versions have been looked at: go through what compare_schemas.py lists before writing it anew.
"""

from collections.abc import Sequence

from onnx import TensorProto, defs

KINDS = defs.OpSchema.AttrType
# Any other kind is "x".
KIND_LETTERS = {
    KINDS.FLOAT: "f",
    KINDS.INT: "i",
    KINDS.STRING: "s",
    KINDS.TENSOR: "t",
    KINDS.GRAPH: "g",
    KINDS.FLOATS: "F",
    KINDS.INTS: "I",
    KINDS.STRINGS: "S",
}
ELEMENTS = "float uint8 int8 uint16 int16 int32 int64 bool float16 double uint32 uint64 bfloat16"
OPTIONS = defs.OpSchema.FormalParameterOption


def element_mask(allowed: Sequence[str]) -> int:
    names = [name for name in ELEMENTS.split() if f"tensor({name})" in allowed]
    return sum(1 << TensorProto.DataType.Value(name.upper()) for name in names)


def row(schema: defs.OpSchema) -> str:
    """All of a Signature but the name and the opset."""
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    variables = list(dict.fromkeys(each.type_str for each in schema.inputs))
    inputs = []
    for each in schema.inputs:
        suffix = {OPTIONS.Single: " ", OPTIONS.Optional: "?", OPTIONS.Variadic: "+"}[each.option]
        mixed = each.option == OPTIONS.Variadic and not each.is_homogeneous
        inputs.append("**" if mixed else "TUVWXYZ"[variables.index(each.type_str)] + suffix)
    masks = ", ".join(hex(element_mask(allowed.get(name, [name]))) for name in variables)
    attributes = " ".join(
        f"{name}:{KIND_LETTERS.get(each.type, 'x')}{'!' * each.required}"
        for name, each in sorted(schema.attributes.items())
    )
    most = min(schema.max_output, 1 << 20)
    return f'"{"".join(inputs)}", {{{masks}}}, {schema.min_output}, {most}, "{attributes}"'


def line(schema: defs.OpSchema) -> str:
    name, opset = schema.name, schema.since_version
    if schema.deprecated:
        return f'{{.name = "{name}", .since = {opset}, .is_withdrawn = true}},'
    return f'{{"{name}", {opset}, {row(schema)}}},'


def versions() -> list[defs.OpSchema]:
    """Every version of every operator of the default domain, by name and then by opset."""
    schemas = [each for each in defs.get_all_schemas_with_history() if each.domain == ""]
    return sorted(schemas, key=lambda each: (each.name, each.since_version))


if __name__ == "__main__":
    print("// Written by scripts/write_signatures.py.", *map(line, versions()), sep="\n")
