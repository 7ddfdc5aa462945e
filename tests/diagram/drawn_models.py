"""Models to draw, and what the tool says of them."""

import json
import re

from onnx import helper

from cli.invoking import succeed
from harness import build, node, rand, save

# Each would be markup, or would end a string, in HTML, JSON, JavaScript or DOT.
AWKWARD_NAMES = [
    "<script>",
    "</script><script>window.ran = 1</script>",
    "<!--<script>",
    "<img src=x onerror='window.ran = 1'>",
    'say "hi"; x -> y [a="b',
    "back\\slash \\N \\l\\",
    "&amp; &lt; ${1} `{}` @main.js",
    "größe 重み 🙂",
    "__proto__",
]


def five_nodes(shape=(1, 3, 16, 16)):
    nodes = [
        node("Conv", "x k", "c", name="stem", pads=[1, 1, 1, 1]),
        node("Relu", "c", "r", name="activation"),
        node("GlobalAveragePool", "r", "p", name="pool"),
        node("Flatten", "p", "f", name="flatten"),
        node("Gemm", "f w", "y", name="head"),
    ]
    return build(nodes, {"x": list(shape)}, "y", k=rand(8, 3, 3, 3), w=rand(8, 10))


def residual_tower(blocks):
    """Five nodes to a block."""
    nodes = []
    for i in range(blocks):
        nodes += [
            node("MatMul", f"t{i} w", f"m{i}", name=f"block{i}/up"),
            node("Relu", f"m{i}", f"r{i}", name=f"block{i}/relu"),
            node("MatMul", f"r{i} w", f"d{i}", name=f"block{i}/down"),
            node("Softmax", f"d{i}", f"s{i}", name=f"block{i}/softmax"),
            node("Add", f"s{i} t{i}", f"t{i + 1}", name=f"block{i}/sum"),
        ]
    return build(nodes, {"t0": [4, 16]}, f"t{blocks}", w=rand(16, 16))


def awkward_model():
    """A chain whose tensors, nodes, axis and metadata all have awkward names."""
    names = AWKWARD_NAMES
    nodes = [node("Softmax", [x], [y], name=y) for x, y in zip(names, names[1:], strict=False)]
    model = build(nodes, {names[0]: [names[1], 3]}, [names[-1]])
    helper.set_model_props(model, {name: name for name in names})
    return model


def write_page(folder, model, *flags):
    succeed("inspect", save(model), "--html", folder / "page.html", *flags)
    return folder / "page.html"


def diagram_of(folder, model, *flags):
    """The data that the page draws."""
    text = write_page(folder, model, *flags).read_text()
    return json.loads(re.search(r'type="application/json">(.*?)</script>', text, re.S)[1])


def write_profile(folder, model, *flags):
    words = ("bench", model, "--profile", "--json", "--seconds", 0, "--threads", 1, *flags)
    (folder / "profile.json").write_text(succeed(*words).stdout)
    return folder / "profile.json"
