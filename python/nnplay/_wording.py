"""The library's messages name the command line's flags. This names Python's keywords instead."""

import re

# The flags whose keyword is not their own name with `_` for `-`.
_KEYWORDS = {
    "shape": "shapes",
    "dim": "dims",
    "const": "constants",
    "state": "states",
    "meta": "metadata",
    "plugin": "plugins",
}
_OPTIONS = re.compile(
    r"""
    "[^"]*"  # a name, which is left alone
    | (?P<aside>\ \(--[a-z-]+\) | ,\ or\ pass\ it\ in\ the\ load\ options)
    | (?P<timeout>\btimeout_us\b)
    | (?P<states>--state\ \S+=\S+(\ --state\ \S+=\S+)*)
    | (?<![^\s(])--(?P<flag>[a-z]+(-[a-z]+)*)
      (\ (?P<choice>native|size|none|dynamic|int[48]|b?f16|LIB\.\w+)\b | (?P<heading>:))?
    """,
    re.VERBOSE,
)


def with_keywords(message: str) -> str:
    """As in "fix it with shapes=" for "fix it with --shape"."""
    return _OPTIONS.sub(_reworded, message)


def _reworded(found: re.Match[str]) -> str:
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
    return keyword + (found["heading"] or "=")
