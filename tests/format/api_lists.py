"""The Python, C++ and TypeScript APIs as lists, with a line for each thing that callers rely on.

    PYTHONPATH=build/python .venv/bin/python tests/format/api_lists.py

enters what is new in frozen/. It never takes a line away.
"""

import dis
import enum
import importlib
import inspect
import re

from declarations import FROZEN, ROOT

import nnplay

# ---- Python ----

_STAND_IN = "nnplay.as_onnxruntime."
_HELPER = f"{_STAND_IN}without_tools.transformers.io_binding_helper"
_INNER_MODULES = """onnxruntime_pybind11_state _pybind_state onnxruntime_inference_collection
    build_and_package_info""".split()
_MODULES = ["nnplay", "nnplay.ray", f"{_STAND_IN}onnxruntime", _HELPER]
_MODULES += [f"{_STAND_IN}onnxruntime.capi.{name}" for name in _INNER_MODULES]
_ONLY_IMPORTED = {"Any", "NoReturn", "dtype_of", "real_quantizer", "type_named"}
_PRIVATE = re.compile(r"_(?!_)|__(getstate|setstate|reduce|post_init|repr|del|annotate.*)__")


def _is_ours(kind):
    return kind.__module__.partition(".")[0] == "nnplay"


def _is_written_by_us(member):
    return inspect.isfunction(member) and inspect.getfile(member).startswith(nnplay.__path__[0])


def _function(name, function):
    """The optional parameters have lines of their own, so that a new one is an addition."""
    required, optional = [], []
    for at, each in enumerate(inspect.signature(function).parameters.values()):
        place = {each.POSITIONAL_ONLY: f" only at {at}", each.POSITIONAL_OR_KEYWORD: f" at {at}"}
        spelling = f"{each.replace(annotation=each.empty)}{place.get(each.kind, '')}"
        (optional if re.search("[*=]", spelling) else required).append(spelling)
    yield f"{name}({', '.join(required)})"
    yield from (f"{name} takes {each}" for each in optional)


def _member(name, member):
    function = getattr(member, "__func__", member)
    if inspect.isfunction(function):
        yield from _function(name, function)
    else:
        yield name
    if isinstance(member, property) and member.fset:
        yield f"{name} can be set"


def _class(name, kind):
    yield f"class {name}"
    for base in kind.__mro__[1:-1]:
        if (_is_ours(base) or base.__module__ == "builtins") and base.__name__[0] != "_":
            yield f"{name} derives from {base.__name__}"
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{key} = {each.value}" for key, each in kind.__members__.items())
        return
    members = {}
    for base in filter(_is_ours, reversed(kind.__mro__)):
        members |= dict.fromkeys(inspect.get_annotations(base))
        for key, member in vars(base).items():
            # Which other special names a class is given depends on the version of Python.
            if key[0] != "_" or key in ("__init__", "__new__") or _is_written_by_us(member):
                members[key] = member
        if "__init__" in vars(base):
            code = dis.get_instructions(base.__init__)
            members = {it.argval: None for it in code if it.opname == "STORE_ATTR"} | members
    for key in sorted(members):
        if not _PRIVATE.match(key):
            yield from _member(f"{name}.{key}", members[key])


def python_api():
    first_names = {}
    for module in map(importlib.import_module, _MODULES):
        prefix = module.__name__.removeprefix(_STAND_IN).replace("without_tools", "onnxruntime")
        public = getattr(module, "__all__", [key for key in vars(module) if key[0] != "_"])
        versions = [key for key in vars(module) if key.endswith("version__")]
        for key in sorted({*public, *versions} - _ONLY_IMPORTED):
            name, value = f"{prefix}.{key}", getattr(module, key)
            if callable(value) and first_names.setdefault(value, name) != name:
                yield f"{name} is {first_names[value]}"
            elif not inspect.ismodule(value):
                yield from (_class if inspect.isclass(value) else _member)(name, value)


# ---- C++ and TypeScript ----

_SCOPE = re.compile(r"\b(namespace|enum|class|struct|interface) (?:class )?([\w:]+)(?: [^(=]*)?$")
_INNER_NAMESPACES = ("api_detail", "converter")
_NO_FIELDS = ("using ", "static ", "struct ", "class ", "template ")


def _statements(text, has_bodies):
    """Pairs of a declaration and, if it is a scope, what its braces hold."""
    start = depth = 0
    outside = ""  # the statement so far, without what its brackets hold
    for at, char in enumerate(text):
        depth -= char in ")]}"
        if depth == 0:
            outside += char
            if char == "{":
                opening, scope = at, _SCOPE.search(outside[:-1].strip())
            is_body = char == "}" and has_bodies and " = " not in outside
            if char == "}" and (scope or is_body):
                head = text[start:opening].strip()
                yield (head, text[opening + 1 : at]) if scope else (head.split(") : ")[0], None)
                start, outside = at + 1, ""
            elif char == ";":
                yield text[start:at].strip(), None
                start, outside = at + 1, ""
        depth += char in "([{"


def _cpp_scope(text, name, is_public=True):
    fields = 0
    for head, inside in _statements(text, has_bodies=True):
        if label := re.match(r"(public|protected|private): ", head):
            is_public, head = label[1] != "private", head[label.end() :]
        if not head or not is_public:
            continue
        if inside is None:
            head += ")" * (head.count("(") - head.count(")"))  # lost with its initialisers
            # Braces fill a struct's fields in order.
            is_field = name != "nnplay" and not head.startswith(_NO_FIELDS)
            if is_field and not re.search(r"\boperator\b|^[^=]*\w\(", re.sub("<.*>", "", head)):
                head, fields = f"field {fields}, {head}", fields + 1
            yield f"{name}: {head}"
            continue
        kind, own = _SCOPE.search(head).groups()
        inner = f"{name}::{own}".removeprefix("::")
        if kind != "namespace":
            yield f"{name}: {head}"
        if kind == "enum":
            values = filter(None, map(str.strip, inside.split(",")))
            yield from (f"{inner}: value {at}, {each}" for at, each in enumerate(values))
        elif own not in _INNER_NAMESPACES:
            yield from _cpp_scope(inside, inner, kind != "class")


def _code_of(path):
    return " ".join(re.sub(r"//.*|/\*(?s:.*?)\*/|^#.*", "", path.read_text(), flags=re.M).split())


def cpp_api(root=ROOT):
    for path in sorted(root.glob("include/nnplay/*.hpp")):
        yield from (f"{path.name} {line}" for line in _cpp_scope(_code_of(path), ""))


def web_api(root=ROOT):
    for head, inside in _statements(_code_of(root / "web/nnplay.d.mts"), has_bodies=False):
        yield head
        for member, _ in _statements(inside or "", has_bodies=False):
            yield f"{_SCOPE.search(head)[2]}: {member}"


LISTS = {"python_api.txt": python_api, "cpp_api.txt": cpp_api, "web_api.txt": web_api}


def record(path, lines):
    """Lines that are lost stay, at the end."""
    known = path.read_text().splitlines()
    path.write_text("".join(f"{line}\n" for line in dict.fromkeys([*lines, *known])))


if __name__ == "__main__":
    for file, api in LISTS.items():
        record(FROZEN / file, api())
