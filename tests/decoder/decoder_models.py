"""Tiny language models with random weights, in the shapes that the exporters give them.

model = builder_model(window=4)
logits = convert(model, "--decoder").run({"input_ids": tokens})["logits"]
assert_close(logits, Oracle(model).last_logits(tokens))
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from accuracy import Reference
from harness import build, node, rand, save

VOCABULARY, WIDTH, HEADS, GROUPS, HEAD, LAYERS, POSITIONS = 96, 64, 4, 2, 16, 2, 256
INT4_BLOCK = 32
WINDOWED_ROWS = 8  # of a cache that holds only a window
MICROSOFT = "com.microsoft"
LOWEST = np.finfo(np.float32).min


def tokens(batch, count):
    return rand(batch, count, dtype=np.int64, high=VOCABULARY)


class _Net:
    """`net.Add(x, y)` adds a node and names its output. Operands are names, or constants."""

    def __init__(self, dtype=np.float32, int4=False):
        self.dtype, self.int4 = dtype, int4
        self.nodes, self.constants, self.inputs, self.outputs = [], {}, {}, {}
        self.random, self.serial = np.random.default_rng(1), 0

    def __getattr__(self, op):
        def add(*operands, to_names=None, **attributes):
            names = to_names or [self.name()]
            self.nodes.append(node(op, map(self.operand, operands), names, **attributes))
            return names[0]

        return add

    def name(self):
        self.serial += 1
        return f"t{self.serial}"

    def operand(self, value):
        if isinstance(value, str):
            return value
        array, name = np.asarray(value), self.name()
        self.constants[name] = array.astype(self.dtype) if array.dtype.kind == "f" else array
        return name

    def weights(self, rows, columns):
        return self.random.normal(0, rows**-0.5, (rows, columns))

    def gains(self):
        return self.random.uniform(0.5, 1.5, WIDTH)

    def linear(self, x, rows, columns):
        if not self.int4:
            return self.MatMul(x, self.weights(rows, columns))
        blocks = (columns, rows // INT4_BLOCK)
        codes = self.random.integers(1, 16, (*blocks, INT4_BLOCK // 2, 2), np.uint8)
        scales = self.random.uniform(0.1, 0.3, blocks) * rows**-0.5
        sizes = {"K": rows, "N": columns, "bits": 4, "block_size": INT4_BLOCK}
        packed = codes[..., 0] | codes[..., 1] << 4
        return self.MatMulNBits(x, packed, scales, domain=MICROSOFT, accuracy_level=4, **sizes)

    def gated_layer(self, x):
        gate, up = self.linear(x, WIDTH, 2 * WIDTH), self.linear(x, WIDTH, 2 * WIDTH)
        return self.linear(self.Mul(self.Mul(gate, self.Sigmoid(gate)), up), 2 * WIDTH, WIDTH)

    def rms_norm(self, x):
        mean = self.ReduceMean(self.Pow(x, 2.0), [-1])
        return self.Mul(self.gains(), self.Div(x, self.Sqrt(self.Add(mean, 1e-5))))

    def heads(self, x, count):
        """Projects to [batch, count, token, HEAD]."""
        split = self.Reshape(self.linear(x, WIDTH, count * HEAD), [0, 0, count, HEAD])
        return self.Transpose(split, perm=[0, 2, 1, 3])

    def attend(self, q, k, v, mask=None, softcap=0.0):
        scores = self.Mul(self.MatMul(q, self.Transpose(k, perm=[0, 1, 3, 2])), HEAD**-0.5)
        if softcap:
            scores = self.Mul(self.Tanh(self.Div(scores, softcap)), softcap)
        mixed = self.MatMul(self.Softmax(self.Add(scores, mask) if mask else scores), v)
        merged = self.Reshape(self.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, WIDTH])
        return self.linear(merged, WIDTH, WIDTH)

    def extent(self, x, axis):
        return self.Gather(self.Shape(x), axis)

    def cache(self, name, heads, past, total, size=HEAD):
        """Declares a pair of ports, and returns their names."""
        pair = f"past_key_values.{name}", f"present.{name}"
        self.inputs[pair[0]] = (self.dtype, ["batch_size", heads, past, size])
        self.outputs[pair[1]] = (self.dtype, ["batch_size", heads, total, size])
        return pair

    def model(self):
        logits = {"logits": (self.dtype, ["batch_size", "sequence_length", VOCABULARY])}
        return build(self.nodes, self.inputs, logits | self.outputs, **self.constants)


def _angles():
    return np.outer(np.arange(POSITIONS), 1e4 ** -np.linspace(0, 1, HEAD // 2, endpoint=False))


def builder_model(window=-1, softcap=0.0, packed=True, int4=False, dtype=np.float32):
    """As onnxruntime-genai's builder writes: GroupQueryAttention, and an open size of a head."""
    net = _Net(dtype, int4)
    net.inputs["input_ids"] = (np.int64, ["batch_size", "sequence_length"])
    net.inputs["attention_mask"] = (np.int64, ["batch_size", "total_sequence_length"])
    int32 = onnx.TensorProto.INT32
    last_keys = net.Cast(net.Sub(net.ReduceSum("attention_mask", [1], keepdims=0), [1]), to=int32)
    total = net.Cast(net.extent("attention_mask", 1), to=int32)
    tables = net.operand(np.cos(_angles())), net.operand(np.sin(_angles()))

    def add_and_norm(x, change):
        normed, added = net.name(), net.name()
        net.SkipSimplifiedLayerNormalization(
            x, change, net.gains(), to_names=[normed, "", "", added], domain=MICROSOFT, epsilon=1e-5
        )
        return added, normed

    x = net.Gather(net.random.normal(0, 1, (VOCABULARY, WIDTH)), "input_ids")
    normed = net.SimplifiedLayerNormalization(x, net.gains(), axis=-1, epsilon=1e-5, stash_type=1)
    for layer in range(LAYERS):
        slides = window > 0 and layer == 0
        length = "sliding_length" if slides else "sequence_length"
        sizes = GROUPS, f"past_{length}", f"total_{length}", "kv_cache_dim"
        past, present = zip(
            *(net.cache(f"{layer}.{kind}", *sizes) for kind in ("key", "value")), strict=True
        )
        counts = (HEADS + 2 * GROUPS, 0, 0) if packed else (HEADS, GROUPS, GROUPS)
        mixed = net.GroupQueryAttention(
            *(net.linear(normed, WIDTH, count * HEAD) if count else "" for count in counts),
            *(*past, last_keys, total, *tables),
            to_names=[net.name(), *present],
            domain=MICROSOFT,
            num_heads=HEADS,
            kv_num_heads=GROUPS,
            do_rotary=1,
            local_window_size=window if slides else -1,
            sliding_window_cache=int(slides),
            softcap=softcap,
        )
        x, normed = add_and_norm(x, net.linear(mixed, WIDTH, WIDTH))
        x, normed = add_and_norm(x, net.gated_layer(normed))
    net.Identity(net.linear(normed, WIDTH, VOCABULARY), to_names=["logits"])
    return net.model()


def optimum_model(window=-1, softcap=0.0, position_ids=True, tables=True):
    """As Optimum traces a Llama: plain operators, with the key heads repeated for the queries'.

    Without `tables` it works out the rotary cosines and sines in each run.
    """
    net = _Net()
    total = "past_sequence_length + sequence_length"
    net.inputs["input_ids"] = (np.int64, ["batch_size", "sequence_length"])
    net.inputs["attention_mask"] = (np.int64, ["batch_size", total])
    past = net.extent("past_key_values.0.key", 2)
    end = net.Add(past, net.extent("input_ids", 1))
    places, keys = net.Range(past, end, 1), net.Range(0, end, 1)
    if position_ids:
        net.inputs["position_ids"] = (np.int64, ["batch_size", "sequence_length"])
    positions = "position_ids" if position_ids else net.Unsqueeze(places, [0])
    angles = np.tile(_angles(), 2)
    if tables:
        cos, sin = net.Gather(np.cos(angles), positions), net.Gather(np.sin(angles), positions)
    else:
        column = net.Unsqueeze(net.Cast(positions, to=onnx.TensorProto.FLOAT), [2])
        cos, sin = (net.Mul(make(net.Mul(column, angles[1])), 1.1) for make in (net.Cos, net.Sin))
    cos, sin = net.Unsqueeze(cos, [1]), net.Unsqueeze(sin, [1])

    def rotated(x):
        low, high = net.Slice(x, [0], [HEAD // 2], [3]), net.Slice(x, [HEAD // 2], [HEAD], [3])
        return net.Add(net.Mul(x, cos), net.Mul(net.Concat(net.Neg(high), low, axis=3), sin))

    def repeated(x):
        batch, length = (net.extent(x, [axis]) for axis in (0, 2))
        copies = net.Concat(batch, [GROUPS, HEADS // GROUPS], length, [HEAD], axis=0)
        merged = net.Concat(batch, [HEADS], length, [HEAD], axis=0)
        return net.Reshape(net.Expand(net.Unsqueeze(x, [2]), copies), merged)

    queries = net.Unsqueeze(places, [1])
    is_real = net.Unsqueeze(net.Cast("attention_mask", to=onnx.TensorProto.BOOL), [1, 2])
    is_seen = net.And(net.LessOrEqual(keys, queries), is_real)
    masks = [net.Where(is_seen, 0.0, LOWEST)] * LAYERS
    if window > 0:
        is_near = net.Greater(keys, net.Sub(queries, window))
        masks[0] = net.Where(net.And(is_seen, is_near), 0.0, LOWEST)

    x = net.Gather(net.random.normal(0, 1, (VOCABULARY, WIDTH)), "input_ids")
    for layer, mask in enumerate(masks):
        normed, kept = net.rms_norm(x), []
        fresh = {"key": rotated(net.heads(normed, GROUPS)), "value": net.heads(normed, GROUPS)}
        for kind, entries in fresh.items():
            old, new = net.cache(f"{layer}.{kind}", GROUPS, "past_sequence_length", total)
            kept.append(repeated(net.Concat(old, entries, axis=2, to_names=[new])))
        x = net.Add(x, net.attend(rotated(net.heads(normed, HEADS)), *kept, mask, softcap))
        x = net.Add(x, net.gated_layer(net.rms_norm(x)))
    net.Identity(net.linear(net.rms_norm(x), WIDTH, VOCABULARY), to_names=["logits"])
    return net.model()


def merged_model(encoder_mask=False):
    """As Optimum merges the two decoders of a Whisper, or with `encoder_mask` of a T5.

    The branch for later steps has no causal mask, and gives empty keys and values of the encoder's.
    """
    net = _Net()
    net.inputs["input_ids"] = (np.int64, ["batch_size", "sequence_length"])
    net.inputs["encoder_hidden_states"] = ["batch_size", "encoder_sequence_length", WIDTH]
    if encoder_mask:
        net.inputs["encoder_attention_mask"] = (np.int64, ["batch_size", "encoder_sequence_length"])

    def branch(is_later):
        net.random, net.nodes, results = np.random.default_rng(1), [], []
        past = net.extent("past_key_values.0.decoder.key", 2) if is_later else 0
        places = net.Range(past, net.Add(past, net.extent("input_ids", 1)), 1)
        x = net.Gather(net.random.normal(0, 1, (VOCABULARY, WIDTH)), "input_ids")
        x = net.Add(x, net.Gather(net.random.normal(0, 1, (POSITIONS, WIDTH)), places))
        causal = hidden = None
        if not is_later:
            causal = net.Where(net.LessOrEqual(places, net.Unsqueeze(places, [1])), 0.0, LOWEST)
        if encoder_mask:
            is_real = net.Cast("encoder_attention_mask", to=onnx.TensorProto.FLOAT)
            hidden = net.Mul(net.Sub(1.0, net.Unsqueeze(is_real, [1, 2])), LOWEST)
        for layer in range(LAYERS):
            normed, own, cross = net.rms_norm(x), [], []
            for kind in ("key", "value"):
                old, _ = net.cache(f"{layer}.decoder.{kind}", HEADS, "past_length", "total_length")
                fresh = net.heads(normed, HEADS)
                own.append(net.Concat(old, fresh, axis=2) if is_later else fresh)
            for kind in ("key", "value"):
                frames = "encoder_sequence_length"
                old, _ = net.cache(f"{layer}.encoder.{kind}", HEADS, frames, frames)
                fresh = net.heads("encoder_hidden_states", HEADS)
                cross.append(old if is_later else fresh)
            x = net.Add(x, net.attend(net.heads(normed, HEADS), *own, causal))
            x = net.Add(x, net.attend(net.heads(net.rms_norm(x), HEADS), *cross, hidden))
            x = net.Add(x, net.gated_layer(net.rms_norm(x)))
            empty = numpy_helper.from_array(np.zeros((0, HEADS, 1, HEAD), np.float32))
            results += own + [net.Constant(value=empty) if is_later else each for each in cross]
        results.insert(0, net.linear(net.rms_norm(x), WIDTH, VOCABULARY))
        ports = [helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, None) for y in results]
        return helper.make_graph(net.nodes, "later" if is_later else "first", [], ports)

    branches = {"then_branch": branch(True), "else_branch": branch(False)}
    net.nodes = []
    net.inputs["use_cache_branch"] = (np.bool_, [1])
    net.If("use_cache_branch", to_names=["logits", *net.outputs], **branches)
    return net.model()


class Oracle:
    """ONNX Runtime on a whole text at once, from an empty cache."""

    def __init__(self, model, head_size=HEAD):
        path = save(model)
        self.inputs = onnx.load(path, load_external_data=False).graph.input
        self.reference, self.head_size = Reference(path), head_size

    def first_feeds(self, text, **given):
        """All that the model takes with no flags. `given` has an encoder's output and its mask."""
        feeds = {
            "input_ids": text,
            "attention_mask": np.ones_like(text),
            "position_ids": np.indices(text.shape)[1],
            "use_cache_branch": np.array([False]),
        }
        if "encoder_hidden_states" in given:
            frames = given["encoder_hidden_states"].shape[:2]
            feeds["encoder_attention_mask"] = np.ones(frames, np.int64)
        for port in self.inputs:
            if port.name.startswith("past"):
                tensor = port.type.tensor_type
                _, heads, _, size = (dim.dim_value for dim in tensor.shape.dim)
                rows = WINDOWED_ROWS if "sliding" in tensor.shape.dim[2].dim_param else 0
                dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
                feeds[port.name] = np.zeros((len(text), heads, rows, size or self.head_size), dtype)
        return {port.name: (feeds | given)[port.name] for port in self.inputs}

    def run(self, text, **given):
        return self.reference.run(self.first_feeds(np.asarray(text), **given))

    def last_logits(self, text, **given):
        return self.run(text, **given)["logits"][:, -1]
