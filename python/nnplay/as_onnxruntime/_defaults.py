"""The options of every session's conversion. They are kept in the environment, for children."""

import json
import os
from contextlib import suppress
from typing import Any

from .._conversion import convert
from .._errors import ConvertError
from .._model import absolute_paths
from .._options import ConvertOptions, given_options

_VARIABLE = "NNPLAY_ONNXRUNTIME_OPTIONS"


def set_defaults(options: ConvertOptions) -> None:
    given = given_options(options)
    # A child may work in another folder.
    for name in given.keys() & {"plugins", "functions"}:
        given[name] = absolute_paths(given[name])
    if isinstance(given.get("calibration"), str | os.PathLike):
        given["calibration"] = os.path.abspath(given["calibration"])
    for name, value in given.items():
        try:
            json.dumps(value)
        except TypeError:
            raise TypeError(
                f"{name}: child processes get the options as text; "
                "give strings, numbers, and lists and dicts of them"
            ) from None
    if given:
        _check_values(options)
    os.environ[_VARIABLE] = json.dumps(given)


def get_defaults() -> dict[str, Any]:
    return json.loads(os.environ.get(_VARIABLE) or "{}")


def _check_values(options: ConvertOptions) -> None:
    """Raises now what a client might later swallow: the converter reads options before a model."""
    with suppress(ConvertError):
        convert(b"", **options)
