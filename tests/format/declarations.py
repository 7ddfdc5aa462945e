"""What a folder of .fbs files declares, read from their text."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = ROOT / "schema"
FROZEN = Path(__file__).parent / "frozen"
# The folder with each release's schema.
RELEASED = {tuple(map(int, it.name.split("."))): it for it in sorted(FROZEN.glob("*.*.*/"))}

_DECLARATION = re.compile(r"\b(enum|union|struct|table)\s+(\w+)\s*(?::\s*(\w+))?\s*\{(.*?)\}", re.S)


@dataclass
class Declaration:
    kind: str  # "enum", "union", "struct" or "table"
    members: dict  # a value's number, or what follows a field's colon, by name
    base: str  # an enum's integer type

    @property
    def is_list_of_values(self):
        return self.kind in ("enum", "union")

    def type_of(self, field):
        """Of the field, or of its items."""
        return re.search(r"\w+", self.members[field])[0]


def _values(body, number):
    for item in filter(str.strip, body.split(",")):
        name, _, given = item.partition("=")
        number = int(given) if given else number
        yield name.strip(), number
        number += 1


def _fields(body):
    for item in filter(str.strip, body.split(";")):
        name, _, rest = item.partition(":")
        yield name.strip(), " ".join(rest.split())


@functools.cache
def declarations(folder=SCHEMA):
    found = {}
    for path in sorted(folder.glob("*.fbs")):
        for kind, name, base, body in _DECLARATION.findall(re.sub("//.*", "", path.read_text())):
            first = {"enum": 0, "union": 1}.get(kind)
            members = _fields(body) if first is None else _values(body, first)
            found[name] = Declaration(kind, dict(members), base)
    return found
