"""Models as ONNX Runtime's quantiser writes them run in integers, and give the right numbers."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from accuracy import Reference
from harness import check, convert, kernel_sets, parse, rand, save

TYPES = {
    "u8s8": (QuantType.QUInt8, QuantType.QInt8),
    "s8s8": (QuantType.QInt8, QuantType.QInt8),
    "u8u8": (QuantType.QUInt8, QuantType.QUInt8),
}


def weights(*shape, terms):
    return rand(*shape) * np.float32(2 / np.sqrt(terms))


def cnn():
    """Six layers, and what usually lies between them."""
    text = """g (float[n,3,12,12] x) => (float[n,10] y) {
        a = Conv<pads=[1,1,1,1]>(x, stem, b1)  ra = Relu(a)
        p = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(ra)
        e = Conv(p, expand, b2)  re = Clip(e, zero, six)
        d = Conv<group=24, pads=[1,1,1,1]>(re, depthwise, b2)  rd = Clip(d, zero, six)
        s = Conv(rd, project)  r = Add(s, p)
        h = Conv(r, side, b1)  rh = LeakyRelu(h)
        j = Concat<axis=1>(r, rh)
        m = GlobalAveragePool(j)  f = Flatten(m)
        y = Gemm<transB=1>(f, dense, b3) }"""
    model = parse(
        text, opset=17, zero=0.0, six=6.0, b1=rand(16) / 4, b2=rand(24) / 4, b3=rand(10) / 4,
        stem=weights(16, 3, 3, 3, terms=27), expand=weights(24, 16, 1, 1, terms=16),
        depthwise=weights(24, 1, 3, 3, terms=9), project=weights(16, 24, 1, 1, terms=24),
        side=weights(16, 16, 1, 1, terms=16), dense=weights(10, 32, terms=32),
    )  # fmt: skip
    return model, [{"x": rand(n, 3, 12, 12)} for n in (8, 1, 3)]


def transformer():
    """An embedding and one block, with six products by weights."""
    text = """g (int64[n,t] x) => (float[n,t,32] y) {
        e = Gather(table, x)  h = LayerNormalization(e, gain, bias)
        q = MatMul(h, wq)  k = MatMul(h, wk)  v = MatMul(h, wv)
        kt = Transpose<perm=[0,2,1]>(k)  s = MatMul(q, kt)  ss = Mul(s, eighth)  p = Softmax(ss)
        a = MatMul(p, v)  o = MatMul(a, wo)  ob = Add(o, bias)  r = Add(ob, h)
        u = MatMul(r, up)  ub = Add(u, wide)  g = Tanh(ub)
        d = MatMul(g, down)  db = Add(d, bias)  y = Add(db, r) }"""
    square = {name: weights(32, 32, terms=32) for name in ("wq", "wk", "wv", "wo")}
    model = parse(
        text, opset=21, table=rand(50, 32), gain=rand(32), bias=rand(32) / 4, wide=rand(64) / 4,
        eighth=0.125, up=weights(32, 64, terms=32), down=weights(64, 32, terms=64), **square,
    )  # fmt: skip
    return model, [{"x": rand(*shape, dtype=np.int64, high=50)} for shape in [(4, 9), (1, 5)]]


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feed):
        self.feeds = iter([feed])

    def get_next(self):
        return next(self.feeds, None)


def without_saturation(path):
    """The same model with uint8 weights, whose products ONNX Runtime does not saturate."""
    model = onnx.load(path)
    places = {"MatMulInteger": (1, 3), "ConvInteger": (1, 3)}
    places |= dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), (3, 5))
    types = {tensor.name: tensor.data_type for tensor in model.graph.initializer}
    names = {
        node.input[i]
        for node in model.graph.node
        if node.op_type in places and types.get(node.input[2]) != onnx.TensorProto.INT8
        for i in places[node.op_type]
    }
    for tensor in model.graph.initializer:
        if tensor.name in names and tensor.data_type == onnx.TensorProto.INT8:
            moved = onnx.numpy_helper.to_array(tensor).astype(np.int16) + 128
            tensor.CopyFrom(onnx.numpy_helper.from_array(moved.astype(np.uint8), tensor.name))
    del model.graph.value_info[:]
    return model.SerializeToString()


def check_steps(path, feeds):
    """A number that lies half way between two bytes may round either way, and later layers spread
    that. So nearly all outputs must be exact, and the others within a few of the 255 steps."""
    converted, reference = convert(path), Reference(without_saturation(path))
    expected = [reference.run(feed)["y"] for feed in feeds]
    for isa in kernel_sets():
        actual = [converted.run(feed, isa=isa)["y"] for feed in feeds]
        ours, theirs = (np.concatenate(outputs, axis=None) for outputs in (actual, expected))
        errors = np.abs(ours - theirs) / np.ptp(theirs)
        assert errors.max() < 3 / 255 and np.mean(errors < 1e-5) > 0.9
    return converted


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize("network", [cnn, transformer])
def test_static_quantisation(network, form, types, per_channel, tmp_path):
    model, feeds = network()
    activations, codes = TYPES[types]
    quantization.quantize_static(
        save(model), tmp_path / "q.onnx", Samples(feeds[0]), form, per_channel=per_channel,
        activation_type=activations, weight_type=codes,
    )  # fmt: skip
    kinds = check_steps(tmp_path / "q.onnx", feeds).kinds
    assert kinds.count("integer") == 6 and "conv" not in kinds
    if network is cnn:
        # For the input, the sum, each part of the Concat, and the output.
        assert kinds.count("map") <= 5 and kinds.count("pool") == 2


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("codes", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("network", [cnn, transformer])
def test_dynamic_quantisation(network, codes, per_channel, tmp_path):
    model, feeds = network()
    quantization.quantize_dynamic(
        save(model), tmp_path / "q.onnx", per_channel=per_channel, weight_type=codes
    )
    kinds = check_steps(tmp_path / "q.onnx", feeds).kinds
    assert kinds.count("integer") == 6 and kinds[-1] == "integer"


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantised_lstm_stays_near_the_original(per_channel, tmp_path):
    text = """g (float[t,2,20] x) => (float[t,2,2,16] y) {
        y = LSTM<hidden_size=16, direction="bidirectional">(x, w, r, b) }"""
    constants = {"w": weights(2, 64, 20, terms=20), "r": weights(2, 64, 16, terms=16)}
    model, feed = parse(text, opset=17, b=rand(2, 128), **constants), {"x": rand(5, 2, 20)}
    path = tmp_path / "q.onnx"
    quantization.quantize_dynamic(save(model), path, per_channel=per_channel, reduce_range=True)
    assert [node.op_type for node in onnx.load(path).graph.node] == ["DynamicQuantizeLSTM"]
    # ONNX Runtime also rounds the input and the state to bytes, which we do not.
    check(path, feed, tolerance=0.02)
    check(path, feed, tolerance=0.02, expected=Reference(save(model)).run)
