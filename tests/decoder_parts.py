"""Small models of the parts of a language model, which the player and generated C both run."""

import numpy as np

from harness import build, node, rand

# ---- GroupQueryAttention ----

HEADS, GROUPS, SIZE = 4, 2, 32
INPUTS = """q k v past_k past_v last total cos sin positions bias sinks k_scale v_scale q_norm
    k_norm counts""".split()
AXES = {
    "q": ["b", "m", None],
    "k": ["b", "n", None],
    "v": ["b", "n", None],
    "past_k": ["b", None, "p", None],
    "past_v": ["b", None, "p", None],
    "last": ["b"],
    "positions": ["b", "m"],
    "bias": ["b", None, "m", "t"],
    "counts": ["b"],
    "real": ["b", "m", None],
}


def feed_for(lengths, new, past=None, dtype=np.float32):
    """For sequences that have these lengths afterwards. By default the cache just fits."""
    batch, total = len(lengths), max(lengths)
    past = total - new if past is None else past
    feed = {"q": rand(batch, new, HEADS * SIZE, dtype=dtype) * 2}
    feed |= {name: rand(batch, new, GROUPS * SIZE, dtype=dtype) for name in "kv"}
    feed |= {f"past_{name}": rand(batch, GROUPS, past, SIZE, dtype=dtype) for name in "kv"}
    return feed | {"last": np.int32(lengths) - 1, "total": np.array(total, np.int32)}


def angles(pairs=SIZE // 2, dtype=np.float32):
    turns = rand(100, pairs) * 3
    return {"cos": np.cos(turns).astype(dtype), "sin": np.sin(turns).astype(dtype)}


def model_for(feed, constants=(), outputs="y next_k next_v", **attributes):
    """With `real` among the inputs, y is zero where that is false, where the schema is silent."""
    constants = dict(constants)
    names = [name if name in feed | constants else "" for name in INPUTS]
    while not names[-1]:
        names.pop()
    attributes = {"num_heads": HEADS, "kv_num_heads": GROUPS} | attributes
    nodes = [node("GroupQueryAttention", names, outputs, domain="com.microsoft", **attributes)]
    if "real" in feed:
        nodes[0].output[0] = "padded"
        nodes.append(node("Where", "real padded zero", "y"))
        constants["zero"] = 0.0
    inputs = {
        name: (x.dtype, [a or size for a, size in zip(AXES.get(name, []), x.shape, strict=True)])
        for name, x in feed.items()
    }
    typed = dict.fromkeys(outputs.split(), (feed["q"].dtype, None))
    return build(nodes, inputs, typed, **constants)


# ---- MatMulNBits ----

MICROSOFT = {"domain": "com.microsoft"}


def packed(codes, bits):
    """Along the last axis, lowest first."""
    codes = np.pad(codes, [(0, 0), (0, -codes.shape[1] % (8 // bits))])
    return np.uint8((codes.reshape(len(codes), -1, 8 // bits) << np.r_[0:8:bits]).sum(-1))


class Layer:
    """Random weights whose scales float16 holds. `zeros` is None, "packed" or "floats"."""

    def __init__(self, k, n, bits=4, block=32, zeros=None, dtype=np.float32):
        blocks = -(-k // block)
        self.dtype, self.sizes = dtype, {"K": k, "N": n, "bits": bits, "block_size": block}
        self.codes = rand(n, blocks * block, dtype=np.int64, high=2**bits)
        sizes = np.float16(rand(n, blocks, low=0.1) / 2**bits)
        self.scales = dtype(sizes * np.sign(rand(n, blocks)))
        self.zeros, self.given = np.full((n, blocks), 2 ** (bits - 1)), {}
        if zeros:
            self.zeros = rand(n, blocks, dtype=np.int64, high=2**bits)
            self.given["zeros"] = packed(self.zeros, bits)
        if zeros == "floats":
            self.given["zeros"] = self.zeros = dtype(self.zeros + 0.5)

    def weights(self):
        spread = lambda x: np.float64(x).repeat(self.sizes["block_size"], 1)  # noqa: E731
        return ((self.codes - spread(self.zeros)) * spread(self.scales))[:, : self.sizes["K"]].T

    def constants(self):
        w = packed(self.codes, self.sizes["bits"]).reshape(*self.scales.shape, -1)
        return {"w": w, "scales": self.scales} | self.given

    def node(self, y="y", level=4):
        inputs = ["x", "w", "scales", "zeros" if self.given else ""]
        return node("MatMulNBits", inputs, y, accuracy_level=level, **MICROSOFT, **self.sizes)

    def model(self, *after, level=4, **constants):
        nodes = [self.node("t" if after else "y", level), *after]
        x = (self.dtype, ["b", "m", self.sizes["K"]])
        return build(nodes, {"x": x}, {"y": (self.dtype, None)}, **self.constants(), **constants)

    def roundable(self, batch, rows):
        """An input of whole steps, which loses nothing as bytes."""
        most = 127 if self.sizes["bits"] == 8 else 120
        x = rand(batch, rows, self.sizes["K"], dtype=np.int64, low=-most, high=most)
        x[..., ::32] = most
        return {"x": self.dtype(x / 128)}

    def formula(self, feed):
        return {"y": self.dtype(feed["x"] @ self.weights())}


def tied_model(layer, table=None):
    """A table that is looked up, and multiplied as a language model's last layer is."""
    table = table or layer
    sizes = {name: layer.sizes[name] for name in ("bits", "block_size")}
    own = {f"its_{name}": x.reshape(len(x), -1) for name, x in table.constants().items()}
    inputs = ["its_w", "at", *list(own)[1:]]
    nodes = [layer.node(), node("GatherBlockQuantized", inputs, "rows", **MICROSOFT, **sizes)]
    feed = layer.roundable(1, 3) | {"at": np.int64([[0, 17, -1, 32]])}
    model = build(nodes, feed, dict.fromkeys(["y", "rows"]), **layer.constants(), **own)
    expected = layer.formula(feed) | {"rows": np.float32(table.weights().T[feed["at"]])}
    return model, feed, expected


# ---- A cache, as Optimum exports it ----


def repeated(x, y, times, axis=2):
    """As Optimum exports repeat_kv. Along axis 1 the copies are whole sets of heads instead."""
    nodes = [
        node("Unsqueeze", [x, f"{y}_axis"], f"{y}_5"),
        node("Expand", [f"{y}_5", f"{y}_times"], f"{y}_wide"),
        node("Reshape", [f"{y}_wide", f"{y}_shape"], y),
    ]
    factors = [times if at == axis else 1 for at in range(5)]
    return nodes, {f"{y}_axis": [axis], f"{y}_times": factors, f"{y}_shape": [0, 6, -1, 16]}


def attention(masked=False):
    return [
        node("Transpose", "keys", "turned", perm=[0, 1, 3, 2]),
        node("MatMul", "q turned", "products"),
        node("Add", "products mask", "scores")
        if masked
        else node("Identity", "products", "scores"),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights values", "y"),
    ]


def stepping(dtype=np.float16):
    """Attention to a cache that grows, with two heads of keys for six of queries."""
    keys, key_constants = repeated("next_k", "keys", 3)
    values, value_constants = repeated("next_v", "values", 3)
    nodes = [node("Concat", f"past_{x} {x}", f"next_{x}", axis=2) for x in "kv"]
    shapes = {"q": [1, 6, "m", 16]} | dict.fromkeys("kv", [1, 2, "m", 16])
    shapes |= dict.fromkeys(["past_k", "past_v"], [1, 2, "p", 16])
    inputs = {name: (dtype, shape) for name, shape in shapes.items()}
    nodes += keys + values + attention()
    return build(nodes, inputs, "y next_k next_v", **key_constants, **value_constants)


STATES = ["--state", "past_k=next_k", "--state", "past_v=next_v"]
