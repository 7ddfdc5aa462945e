"""Between Python's keywords and the command line's flags, which the library's messages name."""

import re

from . import _core

# The keywords whose flag is not their own name with `-` for `_`.
_FLAGS = {
    "shapes": "shape",
    "dims": "dim",
    "constants": "const",
    "states": "state",
    "metadata": "meta",
    "plugins": "plugin",
}
_KEYWORDS = {flag: keyword for keyword, flag in _FLAGS.items()}
_CHOICES = "|".join(_core.choices().values())
_OPTIONS = re.compile(
    rf"""
    "[^"]*"  # a name, which is left alone
    | (?P<aside>\ \(--[a-z-]+\) | ,\ or\ pass\ it\ in\ the\ load\ options)
    | (?P<timeout>\btimeout_us\b)
    | (?P<states>--state\ \S+=\S+(\ --state\ \S+=\S+)*)
    | (?<![^\s(])--(?P<flag>[a-z]+(-[a-z]+)*)
      (\ (?P<choice>{_CHOICES}|LIB\.\w+)\b | (?P<heading>:))?
    """,
    re.VERBOSE,
)


def flag_of(keyword: str) -> str:
    return "--" + _FLAGS.get(keyword, keyword.replace("_", "-"))


def with_keywords(message: str, sign: str = "=") -> str:
    """As in "fix it with shapes=" for "fix it with --shape". `sign` follows a lone keyword."""
    return _OPTIONS.sub(lambda found: _reworded(found, sign), message)


def _reworded(found: re.Match[str], sign: str) -> str:
    if found["aside"]:
        return ""
    if found["timeout"]:
        return "timeout"
    if found["states"]:
        return f"states={dict(re.findall(r'([^ =]+)=([^ ]+)', found['states']))}"
    if not found["flag"]:
        return found[0]
    keyword = _KEYWORDS.get(found["flag"], found["flag"].replace("-", "_"))
    if found["choice"]:
        return f'{keyword}="{found["choice"]}"'
    return keyword + (found["heading"] or sign)
