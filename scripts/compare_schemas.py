"""Lists what differs between the operators that nnplay knows and the installed onnx package's.

    .venv/bin/python scripts/compare_schemas.py build/bin/nnplay

It fails if anything does. A version of an operator that signatures.inc lacks is shown with how its
definition differs from the version before, since a meaning can change while the signature stays.
"""

import difflib
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onnx import defs
from write_signatures import line, versions

TABLE = Path(__file__).parents[1] / "converter/import/onnx/signatures.inc"
# They work on strings, or decode pictures.
LEFT_OUT = {"ImageDecoder", "RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"}
# The newest opset of each of ONNX's other domains that has been looked at.
OTHER_DOMAINS = {"ai.onnx.ml": 5, "ai.onnx.preview": 1, "ai.onnx.preview.training": 1}


def definition(schema: defs.OpSchema | None) -> list[str]:
    if schema is None:
        return []
    attributes = [
        f"attribute {name} {{{' '.join(str(each.default_value).split())}}}: {each.description}"
        for name, each in sorted(schema.attributes.items())
    ]
    ports = [f"{each.name}: {each.description}" for each in (*schema.inputs, *schema.outputs)]
    return [*(schema.doc or "").splitlines(), *attributes, *ports, line(schema)]


def table_differences(table: str) -> Iterator[str]:
    rows = {row for row in table.splitlines() if not row.startswith("//")}
    latest: dict[str, defs.OpSchema] = {}
    for schema in versions():
        if line(schema) not in rows:
            before, after = definition(latest.get(schema.name)), definition(schema)
            changes = [f"    {each}" for each in difflib.ndiff(before, after) if each[0] in "+-"]
            title = f"{schema.name} at opset {schema.since_version} is new, or has changed:"
            yield "\n".join([title, *changes])
        latest[schema.name] = schema
    for row in sorted(rows - set(map(line, versions()))):
        name, opset = re.findall(r'"(\w+)", \D*(\d+)', row)[0]
        yield f"{name} at opset {opset} is in the table, and not so in onnx"


def catalogue_differences(catalogue: dict[str, Any]) -> Iterator[str]:
    """`catalogue` is what `nnplay operators --json` prints."""
    oldest, newest = catalogue["oldest_opset"], catalogue["newest_opset"]
    if (oldest, newest) != (1, defs.onnx_opset_version()):
        yield f"nnplay knows opsets {oldest} to {newest}, and onnx 1 to {defs.onnx_opset_version()}"
    converted = {each["name"] for each in catalogue["operators"] if not each["domain"]}
    for name in sorted({each.name for each in versions()} - converted - LEFT_OUT):
        yield f"{name} is not converted"
    for schema in defs.get_all_schemas():
        if schema.domain and schema.since_version > OTHER_DOMAINS.get(schema.domain, 0):
            yield f"{schema.domain}.{schema.name} at opset {schema.since_version} is new"


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    catalogue = json.loads(subprocess.check_output([sys.argv[1], "operators", "--json"]))
    found = [*catalogue_differences(catalogue), *table_differences(TABLE.read_text())]
    for difference in found:
        print(difference)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
