"""Recurrent layers, attention, signals, control flow and lists of tensors."""

from collections.abc import Iterator

import numpy as np
from onnx.parser import parse_graph

from .case import Op, f32, fed, i64, ms, op, weights


def _recurrent() -> Iterator[Op]:
    for name, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1)):
        for steps, batch, size in ((100, 1, 128), (1, 1, 128), (32, 16, 64), (500, 1, 16)):
            matrices = (weights(1, gates * size, size) for _ in range(2))
            yield op(name, f32(steps, batch, size), *matrices, hidden_size=size)
        for lengths in ([5, 8, 3, 10], [100, 4, 6, 9]):
            for count, direction in ((1, "forward"), (2, "bidirectional")):
                operands = (*(weights(count, gates * 128, 128) for _ in range(2)), None)
                yield op(
                    name,
                    *(f32(100, 4, 128), *operands, fed(np.array(lengths, np.int32))),
                    hidden_size=128,
                    direction=direction,
                )


def _attention() -> Iterator[Op]:
    for queries, keys, causal in ((128, 128, 0), (256, 256, 1), (1, 512, 0)):
        q, k, v = (f32(1, 8, count, 64) for count in (queries, keys, keys))
        yield op("Attention", q, k, v, is_causal=causal, opset=23)
    yield op("FlexAttention", *(f32(1, 8, 128, 64) for _ in "qkv"), domain="ai.onnx.preview")
    heads = {"q_num_heads": 4, "kv_num_heads": 4, "update_rule": "linear"}
    yield op("LinearAttention", *(f32(1, 64, 128) for _ in "qkv"), **heads, outputs=2, opset=27)
    yield ms("Attention", f32(1, 128, 384), weights(384, 1152), weights(1152), num_heads=12)
    yield ms("MultiHeadAttention", *(f32(1, 128, 384) for _ in "qkv"), num_heads=12)
    for new, past in ((128, 0), (1, 512)):
        cache = (f32(1, 3, past, 64) if past else None for _ in "kv")
        operands = (f32(1, new, 576), f32(1, new, 192), f32(1, new, 192), *cache)
        lengths = (fed(np.array([past + new - 1], np.int32)), fed(np.array(past + new, np.int32)))
        yield ms("GroupQueryAttention", *operands, *lengths, num_heads=9, kv_num_heads=3, outputs=3)
    x, tables, places = f32(1, 8, 256, 64), (weights(512, 32), weights(512, 32)), i64(1, 256)
    for interleaved in (0, 1):
        yield op("RotaryEmbedding", x, *tables, places, interleaved=interleaved, opset=23)
    yield ms("RotaryEmbedding", x, places, *tables)


def _signals() -> Iterator[Op]:
    for name in ("HannWindow", "HammingWindow", "BlackmanWindow"):
        yield op(name, fed(np.array(4096)), tolerance=1e-2)
    yield op("MelWeightMatrix", 80, fed(np.array(512)), 16000, 0.0, 8000.0)
    for size in (512, 400):
        yield op("DFT", f32(64, size, 1), None, 1, onesided=1)
        yield op("STFT", f32(1, 16000, 1), 160, weights(size))
    yield op("DFT", f32(16, 1024, 2), None, 1, inverse=1)
    counts = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0]}
    for words in (100, 5000):
        pool = {"pool_int64s": list(range(words)), "ngram_indexes": list(range(words))}
        yield op("TfIdfVectorizer", i64(8, 128, high=words), mode="TF", **counts, **pool)


def _control() -> Iterator[Op]:
    branch = parse_graph("g () => (float[2] y) { y = Constant<value_floats = [1.0, 2.0]>() }")
    yield op("If", fed(np.array(True)), then_branch=branch, else_branch=branch)
    for size in (16, 16384):
        x = f"float[{size}]"
        body = (
            f"g (int64 i, bool go, {x} s) => (bool on, {x} t) {{ on = Identity(go) t = Tanh(s) }}"
        )
        yield op("Loop", fed(np.array(100)), np.array(True), f32(size), body=parse_graph(body))
        body = f"g ({x} s, {x} x) => ({x} t, {x} y) {{ t = Add(s, x) y = Relu(t) }}"
        operands = (f32(size), f32(50, size))
        yield op("Scan", *operands, body=parse_graph(body), num_scan_inputs=1, outputs=2)


def _lists() -> Iterator[Op]:
    x, y = f32(128, 512), f32(128, 512)
    both = op("SequenceConstruct", x, y)
    negate = parse_graph("g (float[128,512] x) => (float[128,512] y) { y = Neg(x) }")
    yield op("ConcatFromSequence", both, axis=0, new_axis=1)
    yield op("ConcatFromSequence", op("SequenceMap", both, body=negate), axis=1)
    yield op("SequenceAt", op("SplitToSequence", x, 16, axis=1), 3)
    yield op("SequenceAt", op("SequenceInsert", op("SequenceEmpty"), x), 0)
    yield op("SequenceAt", op("SequenceErase", both, 0), 0)
    yield op("SequenceLength", both)
    yield op("OptionalGetElement", op("Optional", x))
    yield op("OptionalHasElement", op("Optional", x))


def cases() -> Iterator[Op]:
    for group in (_recurrent, _attention, _signals, _control, _lists):
        yield from group()
