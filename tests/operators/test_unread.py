"""An attribute or input that an operator does not read is refused by name, unless harmless."""

import numpy as np
import pytest

from harness import build, check, convert, node, rand, refusal

MICROSOFT = {"domain": "com.microsoft"}
BYTES = {"b": rand(4, 4, dtype="u1"), "s": 0.1, "z": np.uint8(3)}


def model_of(op, inputs="x", opset=21, constants=None, **attributes):
    nodes = [node(op, inputs.split(" "), "y", **attributes)]
    return build(nodes, {"x": [1, 4, 4]}, {"y": None}, opset, **constants or {})


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("leak", model_of("Relu", leak=0.1)),
        ("min", model_of("Clip", min=0.0)),
        ("axis", model_of("Add", "x x", axis=0)),
        ("ceil_mode", model_of("Conv", "x w", constants={"w": rand(1, 4, 3)}, ceil_mode=1)),
        ("epsilon", model_of("MeanVarianceNormalization", axes=[2], epsilon=0.5)),
        ("antialias", model_of("Resize", "x s", 10, {"s": [1, 1, 0.5]}, antialias=1)),
        ("perm", model_of("Transpose", perm=[0.0, 2.0, 1.0])),
        ("approximate", model_of("Gelu", approximate="tanh", **MICROSOFT)),
        ("extra", model_of("Relu", "x extra", constants={"extra": 1.0})),
        ("z", model_of("RNN", "x w w    z", constants={"w": rand(1, 4, 4), "z": rand(1, 4, 4)})),
        ("s", model_of("QGemm", "b s z b s z  s", constants=BYTES, **MICROSOFT)),
        (
            "weight_prepacked",
            model_of("MatMulNBits", "x b s", 21, BYTES, weight_prepacked=1, **MICROSOFT),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else value.graph.node[0].op_type,
)
def test_what_is_not_read_is_refused_by_name(name, model):
    assert f'"{name}"' in refusal(model)


def test_annotations_and_empty_inputs_mean_nothing():
    notes = {"consumed_inputs": [0], "__source": "model.py"}
    model = model_of("Relu", "x  none", constants={"none": np.float32([])}, **notes)
    check(model, expected=lambda feed: {"y": np.maximum(feed["x"], 0)})


@pytest.mark.parametrize(
    "model",
    [
        model_of("Add", "x x", 6, broadcast=1),
        model_of("Dropout", opset=6, is_test=1, ratio=0.3),
        model_of("Dropout", "x r", constants={"r": 0.3}, seed=4),
        model_of("BatchNormalization", "x c c c c", 6, {"c": [1.0] * 4}, is_test=1, spatial=1),
        model_of("RNN", "x w w", 6, {"w": rand(1, 4, 4)}, output_sequence=1),
        model_of("MaxPool", kernel_shape=[2], auto_pad="SAME_UPPER", ceil_mode=1, storage_order=1),
        model_of("FusedMatMul", "x v", constants={"v": rand(4)}, transB=1, **MICROSOFT),
        model_of(
            "MatMulNBits",
            "x b s",
            21,
            {"b": rand(1, 1, 8, dtype="u1"), "s": [0.1]},
            K=4,
            N=1,
            block_size=16,
            accuracy_level=4,
            weight_prepacked=0,
            **MICROSOFT,
        ),
        model_of(
            "Attention",
            "x w",
            constants={"w": rand(4, 12)},
            num_heads=2,
            mask_filter_value=-1e9,
            do_rotary=0,
            rotary_embedding_dim=32,
            **MICROSOFT,
        ),
    ],
    ids=lambda model: model.graph.node[0].op_type,
)
def test_what_exporters_write_to_no_effect_is_accepted(model):
    convert(model)
