"""nnplay inspect --formula: what it prints is evaluated, and compared with ONNX Runtime."""

import random
import re
import shutil
import subprocess

import numpy as np
import pytest
from invoking import DEMO, failure, succeed
from reading_formulas import equations, evaluate

from harness import assert_close, build, convert, node, parse, rand, random_feeds, reference, save


def formula(model, *flags):
    return succeed("inspect", save(model), "--formula", *flags).stdout


def declined(model, *flags):
    return failure("inspect", save(model), "--formula", *flags)


def assert_agrees(text, feeds, expected):
    doubles = {name: value.astype(np.float64) for name, value in expected.items()}
    assert_close(evaluate(text, feeds), doubles)


def check(model):
    """From the ONNX file, with passes and without, and from a .nnp file."""
    feeds = random_feeds(model)
    expected = reference(model, feeds)
    for text in formula(model), formula(model, "--optimize", "none"), formula(convert(model).path):
        assert_agrees(text, feeds, expected)


# ---- How it reads ----


def test_one_neuron_prints_as_itself():
    model = parse(
        "g (float[1,1] x) => (float[1,1] y) { t = Gemm(x, w, b)  y = Relu(t) }",
        w=[[10.0]],
        b=[20.0],
    )
    text = formula(model)
    assert equations(text) == ["y = relu(10 x + 20)"]
    assert evaluate(text, {"x": [[3.1415]]})["y"].item() == pytest.approx(51.415)
    assert "y &= \\operatorname{relu}(10\\,x + 20)\n" in formula(model, "--latex")


@pytest.mark.parametrize("goal", ["speed", "none"])
def test_linear_layers_merge_and_zeros_and_ones_vanish(goal):
    model = parse(
        "g (float[1,2] x) => (float[1,3] y) { t = Gemm(x, v, a)  y = Gemm(t, w, b) }",
        v=[[1.0, 2.0], [3.0, 4.0]],
        a=[1.0, 0.0],
        w=[[-2.0, 0.5, 0.0], [1.0, 0.25, 0.0]],
        b=[2.0, -1.0, 0.1],
    )
    expected = ["y[0] = -2 x[1]", "y[1] = x[0] + 2.5 x[1] - 0.5", "y[2] = 0.1"]
    assert equations(formula(model, "--optimize", goal)) == expected


def test_a_convolution_and_a_dense_layer_match_their_formula():
    taps, weights = [0.64346087, 1.0765818], np.arange(1, 10, dtype=np.float32)
    model = parse(
        """g (float[1,1,10] x) => (float[1,1] y) {
            c = Conv(x, k)  t = Tanh(c)  f = Flatten(t)  y = Gemm(f, w, b) }""",
        k=[[taps]],
        w=weights[:, None],
        b=[0.1],
    )
    text, x = formula(model), rand(10)
    assert equations(text)[0] == "h1[0] = tanh(0.64346087 x[0] + 1.0765818 x[1])"
    assert equations(text)[9].startswith("y = h1[0] + 2 h1[1] + 3 h1[2]")
    expected = np.tanh(taps[0] * x[:-1] + taps[1] * x[1:]) @ weights + 0.1
    assert evaluate(text, {"x": x[None, None]})["y"].item() == pytest.approx(expected, abs=1e-5)


CELL = {
    "wi": [[[0.02, 0.05], [0.03, 0.06], [0.04, 0.07]]],
    "wh": [[[0.2, 0.5, 0.8], [0.3, 0.6, 0.9], [0.4, 0.7, 1.0]]],
    "b": [[0.002, 0.003, 0.004, 0, 0, 0]],
}
CELL_AFTER = {2: [0.914112, 0.952953, 0.974463], 4: [0.901624, 0.944008, 0.968435]}


def cell(steps, **constants):
    step = node("RNN", ["x", "wi", "wh", "b", "", "h"], ["", "y"], hidden_size=3)
    inputs = {"x": [steps, 1, 2]} | ({} if constants else {"h": [1, 1, 3]})
    return build([step], inputs, "y", **CELL, **constants)


@pytest.mark.parametrize("steps", CELL_AFTER)
def test_a_cell_is_unrolled_over_time(steps):
    text = formula(cell(steps, h=[[[2.0, 3.0, 4.0]]]))
    y = evaluate(text, {"x": np.tile([0, 1], (steps, 1, 1))})["y"]
    assert y.ravel() == pytest.approx(CELL_AFTER[steps], abs=1e-6)


def test_a_state_has_its_first_and_next_values():
    step = node("RNN", ["x", "wi", "wh", "b", "", "h"], ["y", "next"], hidden_size=3)
    model = build([step], {"x": [1, 1, 2], "h": [1, 1, 3]}, "y next", **CELL)
    text = formula(model, "--state", "h=next")
    assert "# State h [1, 1, 3], which starts at 0;" in text
    h = np.reshape([2, 3, 4], (1, 1, 3))
    for steps in range(1, 5):
        h = evaluate(text, {"x": [[[0, 1]]], "h": h})["h"]
        if steps in CELL_AFTER:
            assert h.ravel() == pytest.approx(CELL_AFTER[steps], abs=1e-6)
    assert "h'_{2} &= " in formula(model, "--state", "h=next", "--latex")


def test_a_streamed_cell_says_what_it_starts_from():
    text = formula(cell(1, h=[[[2.0, 3.0, 4.0]]]), "--stream")
    assert ", which starts at [2, 3, 4];" in text


def test_a_state_that_grows_is_declined():
    nodes = [node("Concat", "past x", "present", axis=0), node("ReduceSum", "present", "y")]
    model = build(nodes, {"x": [1, 2], "past": ["t", 2]}, "y present")
    assert "changes its shape" in declined(model, "--state", "past=present")


def test_a_dynamic_axis_counts_as_one_and_says_so():
    model = parse("g (float[n,2] x) => (float[n,2] y) { y = Neg(x) }")
    assert "# Input x [1, 2]; axis 0 is dynamic, and taken as 1\n" in formula(model)
    assert equations(formula(model)) == ["y[0] = -x[0]", "y[1] = -x[1]"]
    assert equations(formula(model, "--dim", "n=2"))[-1] == "y[1,1] = -x[1,1]"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_numbers_have_the_fewest_digits_that_give_them_back(dtype):
    factors = (rand(40, dtype=dtype) * 10.0 ** np.arange(-20, 20)).astype(dtype)
    text = formula(build([node("Mul", "x w", "y")], {"x": (dtype, [1])}, "y", w=factors))
    printed = [float(line.split()[2]) for line in equations(text)]
    assert printed == [float(np.format_float_scientific(x, unique=True)) for x in factors]


# ---- What it covers ----

UNARY = """Abs Neg Sign Floor Ceil Round Sqrt Reciprocal Exp Log Erf Sin Cos Tan Asin Acos Atan Sinh
    Cosh Tanh Asinh Atanh Relu LeakyRelu Elu Selu Celu Sigmoid HardSigmoid HardSwish Gelu Softplus
    Softsign Mish ThresholdedRelu""".split()


@pytest.mark.parametrize("op", UNARY)
def test_a_function_is_printed_and_folded(op):
    """The product with zero is a constant that only the formula can fold."""
    nodes = [node("MatMul", "x w", "t"), node("Add", "t b", "u"), node(op, "u", "y")]
    w = np.float32([[0.4, -0.4, 0, 0]])
    check(build(nodes, {"x": [3, 1]}, "y", w=w, b=[0.5, -0.3, 0.7, -0.6]))


GRAPHS = {
    "arithmetic": "a = Sub(x, z)  b = Mul(a, x)  c = Exp(z)  d = Mul(c, z)  y = Div(b, d)",
    "quotients": "a = Div(x, z)  b = Div(z, a)  c = Reciprocal(b)  d = Mul(c, two)  y = Sub(d, a)",
    "powers": "a = Neg(x)  b = Pow(a, two)  c = Pow(b, z)  d = Pow(two, x)  y = Sub(d, c)",
    "extremes": "a = Max(x, z)  b = Min(a, row)  c = PRelu(b, row)  y = Clip(c, , two)",
    "logic": "a = Less(x, z)  b = Greater(x, row)  n = Not(b)  c = Or(a, n)  y = Where(c, x, z)",
    "masks": "a = Less(x, z)  b = Less(x, row)  c = And(a, b)  d = Xor(c, b)  y = Cast<to=1>(d)",
    "softmax": "a = Softmax(x)  b = LogSoftmax<axis=0>(z)  y = Add(a, b)",
    "norm": "y = LayerNormalization(x, row, row)",
    "sums": "a = ReduceMean(x, one)  b = ReduceProd(z, one)  c = ReduceMax(x)  y = Sum(a, b, c)",
    "running sum": "y = CumSum<exclusive=1, reverse=1>(x, axis)",
    "class": "y = ArgMax<axis=1>(x)",
    "last class": "a = Relu(x)  y = ArgMin<axis=1, select_last_index=1>(a)",
    "gather": "a = Gather<axis=1>(x, picks)  y = Concat<axis=1>(a, z)",
    "two variables": "t = Transpose(z)  y = MatMul(x, t)",
    "reflection": 'y = Pad<mode="reflect">(x, pads)',
    "scan": """y, all = Scan<num_scan_inputs=1, body = b (float[3] s, float[3] e) =>
        (float[3] n, float[3] o) { m = Mul(s, e)  n = Tanh(m)  o = Identity(n) }>(row, x)""",
}


@pytest.mark.parametrize("name", GRAPHS)
def test_tensor_operators(name):
    constants = {"two": 2.0, "row": rand(3), "one": [1], "axis": 1, "picks": [2, -3, 2, 1]}
    constants["pads"] = [0, 2, 1, 1]
    used = {
        key: value for key, value in constants.items() if re.search(rf"\b{key}[,)]", GRAPHS[name])
    }
    result = (
        "int64[?,?] y" if "class" in name else "float[?] y" if name == "scan" else "float[?,?] y"
    )
    check(parse(f"g (float[2,3] x, float[2,3] z) => ({result}) {{ {GRAPHS[name]} }}", **used))


WINDOWS = [
    ("Conv", (4, 1, 2, 3), {"group": 2, "pads": [1, 0, 0, 2], "dilations": [2, 1]}),
    ("Conv", (2, 1, 3, 3), {"group": 2, "pads": [1, 1, 1, 1], "strides": [2, 1]}),
    ("Conv", (19, 2, 2, 2), {"strides": [2, 3]}),
    ("ConvTranspose", (2, 1, 2, 2), {"strides": [2, 2]}),
    ("MaxPool", None, {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1]}),
    ("AveragePool", None, {"kernel_shape": [3, 2], "pads": [1, 1, 1, 0]}),
    (
        "AveragePool",
        None,
        {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]}
        | {"count_include_pad": 1, "ceil_mode": 1},
    ),
    ("GlobalAveragePool", None, {}),
]


@pytest.mark.parametrize(("op", "weights", "attributes"), WINDOWS)
def test_windows(op, weights, attributes):
    constants = {"w": rand(*weights)} if weights else {}
    layer = node(op, ["x", *constants], "y", **attributes)
    check(build([layer], {"x": [1, 2, 4, 5]}, "y", **constants))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing(mode):
    resize = node("Resize", ["x", "", "scales"], "y", mode=mode)
    check(build([resize], {"x": [1, 2, 3, 3]}, "y", scales=[1, 1, 1.5, 2.0]))


def test_a_fused_block():
    nodes = [
        node("Conv", "x p a", "c"),
        node("Relu", "c", "r"),
        node("Conv", "r d b", "y", group=8, strides=[2, 2]),
    ]
    constants = {"p": rand(8, 2, 1, 1), "a": rand(8), "d": rand(8, 1, 3, 3), "b": rand(8)}
    model = build(nodes, {"x": [1, 2, 6, 6]}, "y", **constants)
    assert "chain" in convert(model).kinds
    check(model)


@pytest.mark.parametrize("mask", ["none", "causal", "given", "kept"])
def test_attention(mask):
    inputs = {"q": [2, 3, 2], "k": [2, 2, 3], "v": [2, 3, 2]}
    nodes = [node("MatMul", "q k", "p"), node("Mul", "p scale", "s")]
    constants = {"scale": 0.7}
    if mask == "causal":
        constants["m"] = np.triu(np.full((3, 3), -np.inf, np.float32), 1)
    if mask == "given":
        inputs["m"] = [3, 3]
    if mask == "kept":
        inputs["m"], constants["fill"] = ("bool", [3, 3]), -9.0
    masking = {"none": ("Identity", "s"), "kept": ("Where", "m s fill")}.get(mask, ("Add", "s m"))
    nodes += [node(*masking, "t"), node("Softmax", "t", "w"), node("MatMul", "w v", "y")]
    model = build(nodes, inputs, "y", **constants)
    assert "attention" in convert(model).kinds
    check(model)


def test_large_constants_do_not_overflow_a_softmax():
    nodes = [node("Gemm", "x w b", "t"), node("Softmax", "t", "y")]
    check(build(nodes, {"x": [1, 1]}, "y", w=[[0.0, 0.0, 1.0]], b=[900.0, 901.0, 0.0]))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {"activations": ["Softsign", "Relu"]}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.5}),
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1}),
    ],
)
def test_recurrent_cells(op, attributes):
    width = 2 * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    constants = {"w": rand(2, width, 2), "r": rand(2, width, 2), "b": rand(2, 2 * width)}
    constants["lengths"] = np.int32([3, 2])
    inputs, reads, outputs = {"x": [3, 2, 2], "h": [2, 2, 2]}, "x w r b lengths h", "y last"
    if op == "LSTM":
        inputs["c"], constants["p"] = [2, 2, 2], rand(2, 6)
        reads, outputs = reads + " c p", outputs + " cell"
    layer = node(op, reads, outputs, hidden_size=2, direction="bidirectional", **attributes)
    check(build([layer], inputs, outputs, **constants))


@pytest.mark.parametrize("weights", ["f16", "bf16", "int8", "int4"])
def test_narrow_weights_are_those_that_the_player_uses(weights):
    model = build([node("MatMul", "x w", "y")], {"x": [1, 70]}, "y", w=rand(70, 27))
    converted, feeds = convert(model, "--weights", weights), random_feeds(model)
    assert converted.summary["weight_bytes"] < 70 * 27 * 4
    assert_agrees(formula(converted.path), feeds, converted.run(feeds))


@pytest.mark.parametrize("seed", range(20))
def test_random_networks(seed):
    rng, nodes, constants = random.Random(seed), [], {}

    def add(op, *inputs, **attributes):
        names = [x if isinstance(x, str) else f"w{len(nodes)}_{i}" for i, x in enumerate(inputs)]
        constants.update({n: x for n, x in zip(names, inputs, strict=True) if n is not x})
        nodes.append(node(op, names, f"t{len(nodes)}", **attributes))
        return nodes[-1].output[0]

    channels = rng.randint(1, 3)
    x = add("Conv", "x", rand(channels, 2, 3), rand(channels), pads=[1, 1])
    x = add("BatchNormalization", x, *(rand(channels, low=0.5) for _ in range(4)))
    x = add(rng.choice(["MaxPool", "AveragePool"]), x, kernel_shape=[2], strides=[2])
    x, width = add("Flatten", x), channels * 3
    for _ in range(rng.randint(1, 4)):
        size = rng.choice([width, rng.randint(2, 12)])
        y = add("Gemm", x, rand(width, size), rand(size))
        y = add("Add", x, y) if size == width else y
        x = add(rng.choice(["Identity", "Relu", "Tanh", "Gelu", "HardSwish", "Softmax"]), y)
        width = size
    check(build(nodes, {"x": [1, 2, 6]}, x, **constants))


# ---- Names and LaTeX ----

NAMES = [
    "a/b.0",
    "h1",
    "relu",
    "inf",
    "_",
    "größe 名",
    "x\n\x1b[2J = 1",
    '\\input{"$&#^^M%~}',
    "q'",
]


def oddly_named():
    nodes = [node("Sum", NAMES, "s"), node("Tanh", "s", "t"), node("Mul", "t t", "p")]
    nodes += [node("Add", "p t", "u"), node("Mul", "u tiny", "v"), node("Softmax", "v", ["} %"])]
    return build(nodes, dict.fromkeys(NAMES, [2]), ["} %"], tiny=1e-9)


def test_names_stay_text_and_distinct():
    text = formula(oddly_named())
    assert '"a/b.0"[0] + h1[0] + "relu"[0] + "inf"[0] + _[0] + "größe 名"[0]' in text
    assert equations(text)[0].startswith("h2[0] = tanh(")
    assert "\x1b" not in text
    check(oddly_named())


def latex_pages():
    wide = build([node("MatMul", "x w", "y")], {"x": [1, 30]}, "y", w=rand(30, 2))
    mixed = parse("""g (float[2] x, float[2] z) => (float[2] y) { a = Abs(x)  s = Sqrt(a)
        l = LessOrEqual(x, z)  g = Sigmoid(z)  k = LeakyRelu(g)  y = Where(l, s, k) }""")
    return [
        succeed("inspect", save(x), "--formula=latex").stdout for x in (oddly_named(), wide, mixed)
    ]


def test_latex_is_balanced_and_has_only_our_commands():
    ours = "begin end texttt symbol operatorname frac sqrt cdot qquad sigma le lvert rvert".split()
    for page in latex_pages():
        body = [line for line in page.splitlines() if not line.startswith("% ")]
        assert (body[0], body[-1]) == ("\\begin{align*}", "\\end{align*}")
        assert body[1:-1]
        for line in body[1:-1]:
            assert line.isascii() and line.count("&") == 1 and not set(line) & set("%$#~")
            assert set(re.findall(r"\\([a-zA-Z]+)", line)) <= set(ours)
            depths = np.cumsum([(c == "{") - (c == "}") for c in line])
            assert depths.min() >= 0 and depths[-1] == 0
        assert all(line.endswith(" \\\\") for line in body[1:-2])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(tmp_path):
    start = "\\documentclass{article}\\usepackage{amsmath}\\begin{document}\n"
    (tmp_path / "page.tex").write_text(start + "".join(latex_pages()) + "\\end{document}\n")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "page.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout


def test_a_power_whose_integer_exponent_is_an_input():
    model = parse("g (float[3] x, int64[3] n) => (float[3] y) { y = Pow(x, n) }")
    feeds = {"x": np.float32([-2, -2, 1.5]), "n": np.int64([-3, 2, 3])}
    assert_agrees(formula(model), feeds, reference(model, feeds))


# ---- What it declines ----


@pytest.mark.parametrize("width", [50, 600])
def test_a_large_network_is_declined(width):
    model = build([node("MatMul", "x w", "y")], {"x": [1, width]}, "y", w=rand(width, width))
    assert re.search("too large to read.*--outputs", declined(model))


def test_a_large_file_is_declined_unconverted_but_a_part_of_it_is_not():
    nodes = [node("Relu", "x", "t"), node("Mul", "t w", "y")]
    path = save(build(nodes, {"x": [1]}, "y", w=np.ones(5 << 20, np.float32)))
    assert re.search("a model of 20.* MiB is too large to read.*--outputs", declined(path))
    assert equations(formula(path, "--outputs", "t")) == ["t = relu(x)"]


def test_a_picture_network_is_declined():
    assert "too large to read" in declined(next(DEMO.glob("*.onnx")))


def test_a_vast_tensor_is_declined_before_it_is_allocated():
    model = build([node("Expand", "x s", "y")], {"x": [1]}, "y", s=[1 << 18, 1 << 18])
    assert "too large to read" in declined(model, "--max-arena-bytes", "1024G")


def test_an_endless_loop_is_declined():
    model = parse(
        """g (float[1] x) => (float[1] y) { y = Loop<body = b (int64 i, bool c, float[1] s) =>
            (bool d, float[1] n) { d = Identity(c)  n = Neg(s) }>(trips, , x) }""",
        trips=1 << 40,
    )
    assert "too large to read" in declined(model)


@pytest.mark.parametrize(
    ("layer", "inputs", "message"),
    [
        (node("Gather", "x i", "y"), {"x": [3], "i": ("int64", [1])}, "index .* --const"),
        (node("Add", "x x", "y"), {"x": ("int32", [2])}, "on int32 has no formula"),
        (node("Cast", "x", "y", to=6), {"x": [2]}, "cast from float32 to int32"),
        (node("RandomUniformLike", "x", "y"), {"x": [2]}, r"\(random\): this kind of step"),
        (node("MaxPool", "x", "y", kernel_shape=[3]), {"x": [1, 1, "t"]}, "as 1.*--shape"),
    ],
)
def test_what_has_no_formula_is_declined_with_its_cause(layer, inputs, message):
    assert re.search(message, declined(build([layer], inputs, "y")))


def test_wrong_usage_and_damaged_files(tmp_path):
    path = convert(cell(1)).path
    assert "text or latex" in failure("inspect", path, "--formula=html", status=2)
    assert "--json" in failure("inspect", path, "--formula", "--json", status=2)
    assert "applies to an .onnx" in failure("inspect", path, "--latex", "--dim", "n=1", status=2)
    (tmp_path / "cut.nnp").write_bytes(path.read_bytes()[:-64])
    assert "cut.nnp" in declined(tmp_path / "cut.nnp")
