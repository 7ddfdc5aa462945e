"""Evaluates the text of `nnplay inspect --formula` in double, as docs/cli.md says to read it."""

import math
import re

import numpy as np

NAME = r'(?:"[^"]*"|[A-Za-z_]\w*)'
TOKEN = re.compile(
    rf"(?P<number>\d[\d.]*(?:e[-+]\d+)?|inf\b|nan\b)|(?P<function>\w+)\("
    rf"|(?P<variable>{NAME}'?(?:\[[\d,]+\])?)|(?P<sign>[=!<]=|[-+*/^(),<])| "
)
PORT = re.compile(rf"# (Input|Output|State) ({NAME}) \[([\d, ]*)\]")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


FUNCTIONS = {
    **{name: getattr(np, name) for name in "abs ceil exp floor fmod log sign sqrt".split()},
    **{name: getattr(np, name) for name in "sin cos tan sinh cosh tanh".split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in "sin cos tan sinh cosh tanh".split()},
    "round": np.rint,
    "erf": math.erf,
    "max": max,
    "min": min,
    "sigmoid": sigmoid,
    "relu": lambda x: max(x, 0),
    "clamp": lambda x, low, high: min(max(x, low), high),
    "leaky_relu": lambda x, alpha: alpha * x if x < 0 else x,
    "elu": lambda x, alpha: alpha * np.expm1(x) if x < 0 else x,
    "softplus": lambda x: np.logaddexp(0, x),
    "gelu": lambda x: x * (1 + math.erf(x / 2**0.5)) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "where": lambda condition, x, y: x if condition else y,
    "argmax": lambda *x: np.argmax(x),
    "argmin": lambda *x: np.argmin(x),
    "argmax_last": lambda *x: len(x) - 1 - np.argmax(x[::-1]),
    "argmin_last": lambda *x: len(x) - 1 - np.argmin(x[::-1]),
}


def to_python(expression):
    tokens = list(TOKEN.finditer(expression))
    assert "".join(token[0] for token in tokens) == expression
    words, last = [], None
    for token in tokens:
        kind = token.lastgroup
        if kind is None:
            continue
        if last == "number" and kind != "sign":
            words.append("*")
        text, last = token[kind], kind
        spelt = {"number": f"real('{text}')", "variable": f"real(known[{text!r}])"}
        words.append({**spelt, "function": f"{text}(", "sign": text.replace("^", "**")}[kind])
    return "".join(words)


def plain_name(name):
    raw = re.sub(rb"\\x(..)", lambda code: bytes([int(code[1], 16)]), name.strip('"').encode())
    return raw.decode()


def labels(name, shape):
    """In row-major order."""
    kept = [extent for extent in shape if extent != 1]
    return [f"{name}[{','.join(map(str, at))}]" if at else name for at in np.ndindex(*kept)]


def equations(text):
    return [line for line in text.splitlines() if not line.startswith("#")]


def ports(text, role):
    """The shapes by the names as they are printed."""
    found = (PORT.match(line) for line in text.splitlines())
    return {
        port[2]: tuple(map(int, re.findall(r"\d+", port[3])))
        for port in found
        if port and port[1] == role
    }


def evaluate(text, feeds):
    """The outputs and the next states, by name. `feeds` has the inputs and the states."""
    known = {}
    for name, shape in (ports(text, "Input") | ports(text, "State")).items():
        assert np.shape(feeds[plain_name(name)]) == shape
        known.update(zip(labels(name, shape), np.ravel(feeds[plain_name(name)]), strict=True))
    scope = {**FUNCTIONS, "known": known, "real": np.float64}
    with np.errstate(all="ignore"):
        for line in equations(text):
            left, right = re.fullmatch(rf"({NAME}\S*) = (.*)", line).groups()
            assert left not in known or left == right, f"{left} is defined twice"
            known[left] = eval(to_python(right), scope)
    return {
        plain_name(name): np.reshape([float(known[x]) for x in labels(name + prime, shape)], shape)
        for role, prime in (("Output", ""), ("State", "'"))
        for name, shape in ports(text, role).items()
    }
