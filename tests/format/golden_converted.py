"""Recipes for the golden files that the converter writes. The answers are ONNX Runtime's."""

import numpy as np
import onnx.parser
from onnx import numpy_helper

from fitting import fitted, photo
from forests import NAMES, classifier, features, ml_node, regressor
from frames import frame, rgb_of
from harness import build, convert, node, rand, reference
from nnplay_ctypes import build_folder

U8, I8, I32, I64 = np.uint8, np.int8, np.int32, np.int64
MS = "com.microsoft"


def model_of(body, inputs, /, opset=21, **constants):
    """Whatever no node reads is an output."""
    nodes = onnx.parser.parse_graph(f"g () => () {{ {body} }}").node
    read = {name for each in nodes for name in each.input}
    outputs = [name for each in nodes for name in each.output if name and name not in read]
    return build(nodes, inputs, outputs, opset, **constants)


def golden(model, *feeds, flags=("--backend", "native")):
    return convert(model, *flags).path.read_bytes(), [(f, reference(model, f)) for f in feeds]


def static(body, feed, /, *flags, **constants):
    return golden(model_of(body, feed, **constants), feed, flags=("--backend", "native", *flags))


def grid(*shape, steps=8):
    """Numbers in [-1, 1) of so few bits that every narrow type holds them."""
    return np.float32(rand(*shape, dtype=I32, low=-steps, high=steps) / steps)


def codes(*shape, most=127):
    return rand(*shape, dtype=I8, low=-most, high=most + 1)


def coded(n, k, most, block=32):
    """Rows that lose nothing as codes up to `most`, with a scale for each block."""
    steps = codes(n, k, most=most)
    steps[:, 3::block] = most
    scales = 2.0 ** -rand(n, k, dtype=I32, high=3)[:, np.arange(k) // block]
    return np.float32(steps * scales / (most + 1))


def pixels(*shape):
    return rand(*shape, dtype=U8, high=256)


# ---- Tensors ----


def functions():
    plain = """Abs Neg Sign Floor Ceil Round Reciprocal Exp Erf Sin Cos Atan Sinh Cosh Tanh Asinh
        Relu LeakyRelu Elu Sigmoid HardSigmoid HardSwish Gelu Softplus"""
    body = "".join(f"y{op} = {op}(x) " for op in plain.split())
    body += "".join(f"y{op} = {op}(small) " for op in ["Tan", "Asin", "Acos", "Atanh"])
    body += "".join(f"y{op} = {op}(large) " for op in ["Sqrt", "Log", "Acosh"])
    pairs = ["Add", "Sub", "Mul", "Div", "Min", "Max", "PRelu", "Less", "LessOrEqual"]
    body += "".join(f"y{op} = {op}(x, small) " for op in pairs)
    body += """tanh_gelu = Gelu<approximate="tanh">(x)  power = Pow(large, x)
        rest = Mod<fmod=1>(x, large)  gate = Sigmoid(small)  silu = Mul(small, gate)
        half = Mul(x, scale)  affine = Add(half, scale)
        below = Less(x, large)  chosen = Where(below, x, small)
        byte = QuantizeLinear(x, scale, zero)  back = DequantizeLinear(byte, scale, zero)"""
    x = np.float32([*rand(16) * 4, 0.5, 1.5, -2.5])
    feed = {"x": x, "small": rand(19) * 0.9, "large": rand(19, low=1, high=4)}
    return static(body, feed, "--strip", scale=0.375, zero=U8(3))


def types():
    body = "".join(f"to{code} = Cast<to={code}>(x) " for code in (2, 3, 4, 5, 6, 7, 9, 11, 12, 13))
    body += "".join(f"y{op} = {op}(i, j) " for op in ["Div", "Mod", "Mul", "Equal"])
    body += "".join(f"y{op} = Bitwise{op}(i, j) " for op in ["And", "Or", "Xor"])
    body += """brain = Cast<to=16>(x)  rounded = Cast<to=1>(brain)  doubled = Add(h, h)
        same = Equal(j, i)  other = Not(same)  wrapped = Mul(u, u)
        left = BitShift<direction="LEFT">(u, s)  right = BitShift<direction="RIGHT">(u, s)"""
    feed = {
        "x": np.float32([0, *rand(10, low=0, high=100)]),
        "h": rand(11, dtype=np.float16),
        "i": I32([3, *rand(10, dtype=I32, low=-99, high=99)]),
        "j": I32([3, -7, 2, -2, 5, 9, -4, 1, -1, 6, 11]),
        "u": rand(11, dtype=np.uint32, high=2**32),
        "s": rand(11, dtype=np.uint32, high=32),
    }
    return static(body, feed, "--strip")


def reductions():
    body = "".join(f"y{op} = Reduce{op}(x, ends) " for op in ["Sum", "Mean", "Prod", "Max", "Min"])
    for op in ("ArgMax", "ArgMin"):
        body += f"first{op} = {op}<axis=2>(ties) last{op} = {op}<axis=2, select_last_index=1>(ties)"
    body += """running = CumSum(x, one)  before = CumSum<exclusive=1, reverse=1>(x, one)
        soft = Softmax(x)  log_soft = LogSoftmax(x)
        normal = LayerNormalization<epsilon=0.01>(x, scale, bias)
        rms = RMSNormalization<epsilon=0.01>(x, scale)"""
    feed = {"x": rand(2, 3, 9), "ties": grid(2, 3, 9, steps=2)}
    return static(body, feed, opset=23, ends=[0, 2], one=1, scale=rand(9), bias=rand(9))


def byte_extremes():
    body = "most = ReduceMax(x, ends)  least = ReduceMin(signed, ends)"
    feed = {"x": pixels(2, 3, 9), "signed": codes(2, 3, 9)}
    return static(body, feed, opset=23, ends=[0, 2])


def short_sequences():
    body = "y = RNN<hidden_size=3>(x, w, r, , lengths)"
    feed = {"x": rand(20, 2, 2), "lengths": I32([3, 5])}
    return static(body, feed, w=rand(1, 3, 2), r=rand(1, 3, 3))


def varying_rank():
    model = model_of("s = Squeeze(x)  y = Softmax<axis=0>(s)", {"x": ["n", 3]})
    return golden(model, {"x": rand(2, 3)}, {"x": rand(1, 3)})


def indexing():
    body = """rows = Gather(x, at)  elements = GatherElements<axis=1>(x, where)
        points = GatherND(x, pairs)  turned = Transpose(x)  tiled = Tile(x, twice)
        backwards = Slice(x, last, far, second, last)  replaced = ScatterND(x, pairs, two)"""
    for op in ("add", "mul", "max", "min"):
        body += f' y{op} = ScatterElements<axis=1, reduction="{op}">(x, where, updates)'
    feed = {"x": rand(3, 5), "at": I32([2, -3]), "updates": rand(3, 3), "two": rand(2)}
    feed |= {"where": I64([[0, 0, 4], [-1, 2, 2], [1, 3, 1]]), "pairs": I64([[2, 1], [0, -1]])}
    return static(body, feed, twice=[1, 2], last=[-1], far=[-9], second=[1])


def selection():
    body = """top, top_at = TopK(x, k)  low, low_at = TopK<largest=0>(x, k)  nonzero = NonZero(x)
        distinct = Unique<axis=1>(x)
        corners = NonMaxSuppression(boxes, scores, k, overlap, floor)
        centres = NonMaxSuppression<center_point_box=1>(boxes, scores, k, overlap)"""
    feeds = [
        {"x": grid(2, 9, steps=2), "boxes": rand(2, 9, 4, low=0), "scores": rand(2, 2, 9)}
        for _ in range(2)
    ]
    return golden(model_of(body, feeds[0], k=[4], overlap=[0.2], floor=[-0.3]), *feeds)


def trees():
    nodes = [
        regressor("x", "sums", trees=9, targets=3),
        regressor("x", "boosted", trees=6, targets=3, one_target_each=True),
        regressor("x", "largest", trees=3, targets=2, aggregate_function="MAX"),
        regressor("wide", "of_doubles", trees=3),
    ]
    feed = {"x": features(19), "wide": features(19, np.float64)}
    return golden(build(nodes, feed, "sums boosted largest of_doubles"), feed)


def labels():
    """The file gives the labels' positions, and the maps' values."""
    numbered = ml_node("ZipMap", "scores", "numbered", classlabels_int64s=[7, -2, 2**60])
    model = classifier(NAMES, numbered, outputs="label maps numbered")
    file, [(feed, answers)] = golden(model, {"x": rand(9, 4)})
    scores = np.float32([[row[name] for name in NAMES] for row in answers["maps"]])
    positions = I64([NAMES.index(name) for name in answers["label"]])
    return file, [(feed, {"label": positions, "maps": scores, "numbered": scores})]


def signals():
    body = """spectrum = DFT<onesided=1>(real)  waves = DFT<inverse=1>(both)
        larger = Resize<mode="linear">(image, , scales)
        cubic = Resize<mode="cubic">(image, , scales)
        mean = RoiAlign<output_height=2, output_width=2, sampling_ratio=2>(image, boxes, items)
        most = RoiAlign<mode="max", output_height=2, output_width=2, sampling_ratio=2>(
            image, boxes, items)"""
    feed = {"real": rand(2, 12, 1), "both": rand(1, 7, 2), "image": rand(1, 3, 4, 5, low=0)}
    feed |= {"boxes": np.float32([[0.3, 0.6, 3.1, 2.9]]), "items": I64([0])}
    return static(body, feed, scales=[1.0, 1.0, 1.5, 1.4])


# ---- Registers, segments and states ----


def dynamic_shapes():
    body = """sum = Add(x, other)  part = Slice(x, one, five, one, two)  shape = Shape(part)
        pairs = Reshape(x, by_two)"""
    inputs = {"x": ["n", "m"], "other": ["k", "m2"]}
    model = model_of(body, inputs, one=[1], two=[2], five=[5], by_two=[-1, 2])
    sizes = [((2, 7), (1, 7)), ((1, 4), (3, 1)), ((0, 2), (1, 2))]
    feeds = [{"x": rand(*x), "other": rand(*other)} for x, other in sizes]
    return golden(model, *feeds, flags=["--dim", "m=1..64", "--meta", "labels=cat\ndog"])


def placed_outputs():
    """One output is written in parts, one is changed in place, and later steps read both."""
    body = """a = MatMul(x, w)  b = Exp(x)  joined = Concat<axis=1>(a, b)
        soft = Softmax(joined)  patched = ScatterElements<axis=1>(soft, at, x)
        sums = MatMul(patched, v)"""
    nodes = onnx.parser.parse_graph(f"g () => () {{ {body} }}").node
    inputs = {"x": ["n", 3], "at": (I64, ["n", 3])}
    model = build(nodes, inputs, "sums joined patched", w=rand(3, 5), v=rand(8, 2))
    return golden(model, *({"x": rand(n, 3), "at": I64([[6, 0, 3]] * n)} for n in (2, 7, 1)))


def control_flow():
    body = """chosen = If<
            then_branch = yes () => (float[3] a) { a = Exp(x) },
            else_branch = no () => (float[3] b) { b = Neg(x) }>(flag)
        last, history = Loop<body = trip (int64 i, bool go, float[3] v) =>
                (bool on, float[3] next, float[3] seen) {
            on = Identity(go)  count = Cast<to=1>(i)  next = Add(v, count)  seen = Sin(v) }>(
            trips, , x)"""
    feeds = [{"x": rand(3), "flag": np.array(n > 3), "trips": np.array(n)} for n in (2, 40, 1)]
    return golden(model_of(body, feeds[0]), *feeds)


def states():
    body = """longer = Concat<axis=1>(cache, x)  mean = ReduceMean(longer, one)
        y = Mul(mean, total)  new_total = Add(total, mean)  kept = Identity(longer)"""
    inputs = {"x": [2, "n", 3], "total": [2, 1, 3], "cache": [2, "past", 3]}
    model, runs = model_of(body, inputs, one=[1]), []
    held = {"cache": np.zeros((2, 0, 3), np.float32), "total": np.zeros((2, 1, 3), np.float32)}
    for frames in (2, 1, 9):
        feed = {"x": rand(2, frames, 3)}
        answers = reference(model, feed | held)
        held = {"cache": answers["kept"], "total": answers["new_total"]}
        runs.append((feed, {"y": answers["y"]}))
    flags = ["--state", "total=new_total", "--state", "cache=kept"]
    return convert(model, *flags).path.read_bytes(), runs


def stream():
    weights = {"w": rand(1, 12, 3), "r": rand(1, 12, 4), "first": rand(1, 1, 4)}
    body = "y = GRU<hidden_size=4, linear_before_reset=1>(x, w, r, , , first)"
    model, x = model_of(body, {"x": ["t", 1, 3]}, **weights), rand(6, 1, 3)
    y = reference(model, {"x": x})["y"]
    runs = [({"x": x[part]}, {"y": y[part]}) for part in (np.s_[:1], np.s_[1:4], np.s_[4:])]
    return convert(model, "--stream").path.read_bytes(), runs


def pictures():
    """Against Pillow."""
    formats = {"rgb": [0, 1, 2], "bgr": [2, 1, 0], "rgba": [0, 1, 2, 0], "bgra": [2, 1, 0, 0]}
    fits = {"rgb": "stretch", "bgr": "crop", "rgba": "letterbox", "bgra": None, "gray": None}
    for name, fit in fits.items():
        order = formats.get(name, [0])
        channels = min(len(order), 3)
        model = model_of("y = Neg(x)", {"x": [1, channels, 4, 6]})
        flags = ["--image", "x", "--pixels", name, "--mean", 100, "--std", 50]
        runs = []
        for size in [(9, 7), (3, 11)] if fit else [(4, 6)]:
            picture = photo(*size, channels)
            y = (100 - fitted(picture, fit or "stretch", 4, 6).transpose(0, 3, 1, 2)) / 50
            runs.append(({"x": picture[..., order]}, {"y": y}))
        flags += ["--fit", fit] if fit else []
        yield f"picture_{name}", convert(model, *flags).path.read_bytes(), runs


def frames():
    """Against ITU-R's formulas."""
    model = model_of("y = Neg(x)", {"x": [1, 3, 4, 6]})
    for how, fit in [(("nv12", "bt709", "limited"), None), (("i420", "bt2020", "full"), "crop")]:
        flags = ["--image", "x", "--pixels", how[0], "--yuv-matrix", how[1], "--yuv-range", how[2]]
        flags += ["--fit", fit] if fit else []
        runs = [
            ({"x": x}, {"y": -rgb_of(x, *how, fit and (fit, 4, 6)).transpose(0, 3, 1, 2)})
            for x in ([frame(10, 14), frame(2, 8)] if fit else [frame(4, 6)])
        ]
        yield f"frame_{how[0]}", convert(model, *flags).path.read_bytes(), runs


# ---- Layers ----


def products():
    body = """t = Gemm(a, w, bias)  u = Add(t, skip)  y = Relu(u)  packed = MatMul(batch, b)
        doubles = MatMul(d, d)  integers = MatMul(i, i)"""
    feed = {"a": rand(3, 5), "skip": rand(3, 21), "batch": rand(2, 3, 5), "b": rand(2, 5, 27)}
    feed |= {"d": rand(3, 3, dtype=np.float64), "i": rand(3, 3, dtype=I32)}
    return static(body, feed, w=rand(5, 21), bias=rand(21))


def convolutions():
    body = """t = Conv<pads=[1,0,0,1], strides=[2,1]>(planes, first, bias)  y = HardSwish(t)
        g = Conv<group=2, dilations=[2,1], pads=[2,1,2,0]>(x, grouped)  skipped = Add(g, x)
        alone = Conv<group=4, strides=[2,2]>(x, each)
        p = Conv(x, widen, bias)  q = Relu(p)
        s = Conv<group=9, pads=[1,1,1,1], strides=[2,2]>(q, depthwise, bias)  block = Sigmoid(s)
        cube = Conv<pads=[1,0,0,0,0,1]>(volume, thick)"""
    feed = {"planes": rand(1, 3, 5, 4), "x": rand(1, 4, 6, 6), "volume": rand(1, 2, 3, 3, 3)}
    weights = {"first": rand(9, 3, 3, 2), "bias": rand(9), "grouped": rand(4, 2, 3, 2)}
    weights |= {"each": rand(4, 1, 2, 3), "widen": rand(9, 4, 1, 1), "depthwise": rand(9, 1, 3, 3)}
    return static(body, feed, "--optimize", "size", thick=rand(5, 2, 2, 2, 2), **weights)


def pooling():
    window = "kernel_shape=[3,2], strides=[2,2], pads=[1,0,0,1]"
    body = f"""most = MaxPool<{window}, dilations=[1,2]>(x)  mean = AveragePool<{window}>(x)
        padded = AveragePool<{window}, count_include_pad=1, ceil_mode=1>(x)
        length = LpPool<{window}>(x)  most_bytes = MaxPool<{window}>(bytes)
        real = DequantizeLinear(bytes, scale, zero)  real_mean = AveragePool<{window}>(real)
        mean_bytes = QuantizeLinear(real_mean, other_scale, zero)"""
    feed = {"x": rand(1, 3, 7, 5), "bytes": pixels(1, 3, 7, 5)}
    return static(body, feed, scale=0.11, other_scale=0.0937, zero=U8(90))


def winograd():
    body = "y = Conv<pads=[2,1,0,2]>(x, w, bias)"
    model = model_of(body, {"x": [1, 8, "h", "v"]}, w=rand(8, 8, 5, 5), bias=rand(8))
    return golden(model, {"x": grid(1, 8, 7, 8)})


def winograd_guarded():
    """With zero taps and a dead channel, on a black border, a NaN and a sentinel."""
    w, x = rand(8, 8, 5, 5), grid(1, 8, 12, 14)
    w[:, 2] *= 1e-9
    w[3, 1] = np.eye(5, dtype=np.float32)[2]
    x[..., :6], x[0, 0, 11, 13] = 0, np.nan
    sentinel = grid(1, 8, 5, 5)
    sentinel[0, 1, 0, 0] = 1e9
    body = "c = Conv<pads=[1,0,0,1]>(x, w, bias)  y = Tanh(c)"
    model = model_of(body, {"x": [1, 8, "h", "v"]}, w=w / 8, bias=rand(8))
    return golden(model, {"x": x}, {"x": sentinel})


def paired_products():
    """A MatMul and a Conv on the same weights, with enough rows to pair, one of them zeros.

    Some of the weights' columns need scales, and one of their terms is not live.
    """
    x, w = grid(1, 128, 6, 8), rand(128, 128) / 4
    x[..., 0, 0] = 0
    w[:, 7] /= 1000
    w[5], w[6] = 0, w[6] / 1000
    body = """f = Unsqueeze(w, axes)  c = Conv(x, f)  r = Transpose<perm=[0,2,3,1]>(c)
        t = Transpose(w)  m = MatMul(r, t)  y = ReduceMax<keepdims=0>(m, last)"""
    return static(body, {"x": x}, w=w, axes=I64([2, 3]), last=I64([3]))


def words():
    """Two blocks, the last one odd. One-hot rows and columns of one magnitude lose nothing."""
    w = np.zeros((775, 40), np.float32)
    for block in (0, 416):
        for column in range(40):
            w[block + column % 5 + np.array([0, 1, 2, 3, 354]), column] = np.sign(rand(5))
    x = np.zeros((6, 775), np.float32)
    x[np.arange(6), [0, 2, 3, 5, 356, 7]] = x[np.arange(6), [774, 416, 418, 419, 421, 772]] = 3
    body = "y = MatMul(x, w)  z = Attention(q, q, q)"
    model = model_of(body, feed := {"x": x, "q": grid(1, 1, 3, 4)}, opset=23, w=w)
    return golden(model, feed, flags=("--precision", "fast"))


def q_blocks():
    """Each format with zeros and without, a short last block, and a table that is looked up too.

    The rows are whole numbers of steps, so to round them to bytes loses nothing.
    """
    k, n, nodes, weights, feed = 72, 21, [], {}, {"at": I64([20, 0, -5])}
    for bits, most in ((4, 120), (8, 127)):
        x = rand(5, k, dtype=I32, low=-most, high=most)
        x[:, 3::32] = most
        feed[f"x{bits}"] = np.float32(x / 128)
        weights[f"w{bits}"] = pixels(n, 3, 4 * bits)
        weights[f"zeros{bits}"] = pixels(n, -(-3 * bits // 8))
        for zeros in ("", f"zeros{bits}"):
            inputs = [f"x{bits}", f"w{bits}", "scales", zeros]
            sizes = {"K": k, "N": n, "bits": bits, "block_size": 32, "accuracy_level": 4}
            nodes.append(node("MatMulNBits", inputs, f"y{bits}{zeros}", domain=MS, **sizes))
    feed["short"], sizes = feed["x4"][:, :64], sizes | {"K": 64, "bits": 4}
    weights |= {"scales": grid(n, 3, steps=64), "tied": pixels(n, 2, 16), "some": grid(n, 2)}
    weights["table"] = weights["tied"].reshape(n, 32)
    nodes.append(node("MatMulNBits", "short tied some", "scores", domain=MS, **sizes))
    nodes.append(node("GatherBlockQuantized", "table at some", "rows", domain=MS, block_size=32))
    model = build(nodes, feed, {each.output[0]: (np.float32, None) for each in nodes}, **weights)
    file = convert(model).path.read_bytes()
    for each in model.graph.node[:-1]:
        next(it for it in each.attribute if it.name == "accuracy_level").i = 0
    return file, [(feed, reference(model, feed))]


def attention_to_halves():
    body = """keys = Cast<to=1>(k)  values = Cast<to=1>(v)
        y = Attention<is_causal=1>(q, keys, values)"""
    inputs = {"q": [1, 4, "m", 16], "k": (np.float16, [1, 2, "n", 16])}
    model = model_of(body, inputs | {"v": (np.float16, [1, 2, "n", 5])}, opset=23)
    feeds = [
        {
            "q": rand(1, 4, m, 16),
            "k": np.float16(rand(1, 2, n, 16)),
            "v": np.float16(rand(1, 2, n, 5)),
        }
        for m, n in ((7, 7), (2, 9))
    ]
    return golden(model, *feeds)


def small_groups():
    body = "y = Conv<group=5, pads=[1,1,1,1]>(x, w, bias)"
    return static(body, {"x": grid(1, 20, 3, 8)}, w=rand(20, 4, 3, 3), bias=rand(20))


def denormals_and_divisors():
    feed = {"x": np.float32([0, 1e-40, 1e-44, 1]), "a": I32([7, -7]), "b": I32([2, 3])}
    body = """twice = Add(x, x)  s = Add(twice, tiny)  y = Log(s)
        odd = BitwiseOr(b, one)  q = Div(a, odd)"""
    return static(body, feed, tiny=1e-42, one=I32(1))


def onednn():
    body = """c = Conv<pads=[1,1,1,1]>(x, w, bias)  r = Relu(c)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)  f = Flatten(p)  y = MatMul(f, v)"""
    feed = {"x": rand(1, 3, 4, 4)}
    model = model_of(body, feed, w=rand(5, 3, 3, 3), bias=rand(5), v=rand(20, 7))
    return golden(model, feed, flags=["--backend", "onednn"])


def recurrent_cells():
    both = 'hidden_size=3, direction="bidirectional"'
    body = f"""y1, h1, c1 = LSTM<{both}, clip=0.9>(x, w4, r4, b4, lengths, h, c, peepholes)
        y2 = LSTM<{both}, input_forget=1>(x, w4, r4)
        y3, h3 = GRU<{both}, linear_before_reset=1>(x, w3, r3, b3, lengths)
        y4 = GRU<{both}>(x, w3, r3, b3)"""
    pairs = [("Relu", "Softsign"), ("Affine", "ScaledTanh"), ("LeakyRelu", "ThresholdedRelu")]
    for f, g in [*pairs, ("HardSigmoid", "Softplus"), ("Elu", "Sigmoid")]:
        body += f""" y{f} = RNN<{both}, activations=["{f}", "{g}"],
            activation_alpha=[0.3, 0.2], activation_beta=[0.4, 0.7]>(x, w1, r1)"""
    weights = {"peepholes": rand(2, 9), "b3": rand(2, 18), "b4": rand(2, 24)}
    for gates in (1, 3, 4):
        weights |= {f"w{gates}": rand(2, 3 * gates, 2), f"r{gates}": rand(2, 3 * gates, 3)}
    feed = {"x": rand(3, 2, 2), "lengths": I32([3, 2]), "h": rand(2, 2, 3), "c": rand(2, 2, 3)}
    return static(body, feed, "--strip", **weights)


def attention():
    body = """causal = Attention<is_causal=1>(q, k, v)  masked = Attention<scale=0.7>(q, k, v, mask)
        kt = Transpose<perm=[0,1,3,2]>(k)
        s = MatMul(q, kt)  t = Where(keep, s, fill)  p = Softmax(t)  filled = MatMul(p, v)
        kt2 = Transpose<perm=[0,1,3,2]>(q)  s2 = MatMul(k, kt2)  t2 = Add(s2, hiding)
        p2 = Softmax(t2)  lost = IsNaN(p2)  g = Where(lost, zero, p2)  guarded = MatMul(g, q)"""
    feed = {"q": rand(1, 2, 5, 4), "k": rand(1, 2, 6, 4), "v": rand(1, 2, 6, 3)}
    feed |= {"mask": rand(5, 6), "keep": rand(5, 6, dtype=bool), "hiding": rand(6, 5)}
    feed["hiding"][2] = -np.inf
    return static(body, feed, opset=23, fill=-2.0, zero=0.0)


NARROW_LAYERS = """rows = Gather(table, at)  turned = Transpose(table)  y = MatMul(rows, turned)
    c = Conv<group=2>(x, filters)  p = Conv(x, widen)  block = Conv<group=32>(p, depthwise)
    h = GRU<hidden_size=16>(frames, w, r)"""


def narrow_floats():
    """Every step that takes narrow weights, on weights that lose nothing by it."""
    feed = {"at": I64([20, -2, 3]), "x": grid(1, 16, 6, 6), "frames": rand(2, 1, 1)}
    weights = {"table": grid(21, 32), "filters": grid(32, 8, 1, 6)[..., :2], "w": grid(1, 48, 1)}
    weights |= {"widen": grid(32, 16, 1, 1), "depthwise": grid(32, 1, 3, 3), "r": grid(1, 48, 16)}
    for name in ("f16", "bf16"):
        yield f"weights_{name}", *static(NARROW_LAYERS, feed, "--weights", name, **weights)


def coded_layers():
    """The same with codes, in int4 with a short last block.

    Then with codes that have zeros, which the converter keeps for all but the recurrent layer.
    """
    feed = {"at": I64([20, -2, 3]), "x": grid(1, 16, 6, 6), "frames": rand(2, 1, 1)}
    plain = {"w": grid(1, 48, 1), "depthwise": grid(32, 1, 3, 3)}
    for name, how in [("int8", (127, 40)), ("int4", (7, 32))]:
        weights = {"table": coded(21, 40, *how), "r": coded(48, 16, *how)[None]}
        weights["filters"] = np.moveaxis(coded(32, 40, *how).reshape(32, 1, 5, 8), 3, 1)
        weights["widen"] = coded(32, 16, *how)[..., None, None]
        yield f"packing_{name}", *static(NARROW_LAYERS, feed, "--weights", name, **weights, **plain)
    body = ""
    for name, like in weights.items():
        axis = int(name == "r")
        body += f"{name} = DequantizeLinear<axis={axis}>({name}_codes, {name}_scales, {name}_zeros)"
        plain[f"{name}_codes"], n = codes(*like.shape), like.shape[axis]
        plain |= {f"{name}_scales": rand(n, low=0.1) / 256, f"{name}_zeros": codes(n, most=9)}
    yield "packing_zeros", *static(body + NARROW_LAYERS, feed, **plain)


def word_layers():
    """Int16 on the other steps. Their sums are short, so the rounding is within the tolerance."""
    body = """rows = Gather(table, at)  c = Conv<group=2, strides=[2,2]>(x, filters)
        p = Conv(x, widen)  block = Conv<group=48>(p, depthwise)"""
    weights = {"table": rand(21, 13), "filters": rand(88, 16, 1, 2), "widen": rand(48, 32, 1, 1)}
    feed = {"at": I64([20, -2, 3]), "x": grid(1, 32, 6, 6)}
    return static(body, feed, "--precision", "fast", depthwise=rand(48, 1, 3, 3), **weights)


def q8_table():
    """A tied table, as of a language model."""
    body = "rows = Gather(table, at)  turned = Transpose(table)  scores = MatMul(x, turned)"
    feed = {"at": I64([20, 0, -5]), "x": coded(2, 40, 127)}
    flags = ["--weights", "int8", "--quantize", "dynamic"]
    return static(body, feed, *flags, table=coded(100, 40, 127))


def narrow_codes():
    """Weights that arrive as codes, with a short last block."""
    body = """w1 = DequantizeLinear<axis=1>(bytes, scales)  y1 = MatMul(x, w1)
        w2 = DequantizeLinear<axis=0, block_size=16>(bytes, blocks, zeros)  y2 = MatMul(x, w2)
        w3 = DequantizeLinear<axis=0, block_size=16>(nibbles, blocks)  y3 = MatMul(x, w3)
        w4 = DequantizeLinear<axis=0, block_size=16>(nibbles, blocks, small)  y4 = MatMul(x, w4)"""
    int4 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    weights = {"bytes": codes(40, 27), "zeros": codes(3, 27, most=9), "scales": rand(27, low=0.1)}
    weights |= {"nibbles": codes(40, 27, most=7).astype(int4), "blocks": rand(3, 27, low=0.1)}
    return static(body, {"x": rand(2, 40)}, small=codes(3, 27, most=3).astype(int4), **weights)


def integer_layers():
    """The scales are powers of two, so that no sum is rounded before it becomes a byte."""
    body = """real = DequantizeLinear(x, s, zero)
        w1 = DequantizeLinear<axis=0>(dense, scales)  c1 = Conv<pads=[1,1,0,0]>(real, w1, bias)
        q1 = QuantizeLinear(c1, two, zero)  d1 = DequantizeLinear(q1, two, zero)
        w2 = DequantizeLinear<axis=0>(each, scales)  c2 = Conv<group=19, pads=[1,1,1,1]>(d1, w2)
        a2 = Add(c2, d1)  r2 = Relu(a2)  y = QuantizeLinear(r2, two, zero)
        w3 = DequantizeLinear(grouped, s)  c3 = Conv<group=2>(real, w3)  floats = Tanh(c3)
        sums = MatMulInteger(rows, any, row_zero, column_zeros)
        paired = MatMulInteger(rows, pairs)  fours = MatMulInteger(rows, quads)"""
    scales = np.float32(2.0 ** -rand(19, dtype=I32, low=5, high=8))
    mixed = np.vstack([codes(8, 19), codes(5, 19, most=30)])
    weights = {"dense": codes(19, 6, 2, 2, most=60), "each": codes(19, 1, 3, 3, most=60)}
    weights |= {"grouped": codes(6, 3, 2, 1, most=2), "bias": grid(19), "scales": scales}
    weights |= {"any": mixed, "pairs": codes(13, 9, most=63), "quads": codes(13, 9, most=30)}
    weights |= {"column_zeros": codes(19, most=9), "s": 2.0**-4, "two": 0.5, "zero": U8(120)}
    # Below 128, ONNX Runtime's own products cannot saturate.
    feed = {"x": pixels(1, 6, 4, 5), "rows": pixels(3, 13) // 2, "row_zero": np.array(7, U8)}
    return static(body, feed, "--optimize", "size", **weights)


def users_layers():
    """Those of tests/layers/trial_layers.c, against NumPy."""
    x, bias, texts = rand(2, 5), rand(4), [b"one", b"", b"t\0o"]
    values = {"a": I64([-3, 2**40]), "b": rand(3), "d": rand(3, 1, dtype=np.int16)}
    values["c"] = np.frombuffer(b"".join(text + b"\0" for text in texts), U8)
    attributes = {"ints": values["a"].tolist(), "floats": values["b"].tolist(), "strings": texts}
    attributes["tensor"] = numpy_helper.from_array(values["d"])
    nodes = [
        node('*/ Echo "??/\n', [], "a b c d", domain="trial", **attributes),
        node("Differences", ["x", "", "bias"], "y count", domain="trial"),
    ]
    y = np.diff(x) + bias
    values |= {"y": y, "count": np.array((y > 0).sum())}
    model = build(nodes, {"x": ["n", 5]}, list(values), bias=bias)
    model.opset_import[1].version = 2
    plugin = build_folder() / "lib" / "libtest-layers.so"
    return convert(model, "--plugin", plugin).path.read_bytes(), [({"x": x}, values)]


def with_packings():
    """The same again, as the converter writes them since it has Packing and Chain."""
    for name, *made in narrow_floats():
        yield f"packing_{name.removeprefix('weights_')}", *made
    yield "packing_codes", *narrow_codes()
    yield "packing_integers", *integer_layers()


RECIPES = [
    functions, types, reductions, indexing, selection, signals, dynamic_shapes, control_flow,
    states, stream, pictures, products, convolutions, pooling, winograd, onednn, recurrent_cells,
    attention, narrow_floats, narrow_codes, integer_layers, users_layers, winograd_guarded,
    denormals_and_divisors, with_packings, paired_products, small_groups, words, byte_extremes,
    short_sequences, q_blocks, attention_to_halves, trees, varying_rank, frames, labels,
    placed_outputs, coded_layers, word_layers, q8_table,
]  # fmt: skip
