"""Work that is not needed is not done, and views and Concat cost no step."""

import numpy as np
from rewriting import cases, converted, fired

CONSTANTS = {
    "zero": 0.0, "one": 1.0, "three": 3.0, "four": 4.0, "ones": np.ones((2, 1, 1), np.float32),
    "row": (6,), "w": (6, 6), "tall": (12, 2), "axis": [1], "i4": [4], "i7": [7], "i9": [9],
    "pairs": [-1, 2, 3], "k": (8, 8, 1, 1), "k2": (8, 8, 3, 3), "k3": (4, 16, 1, 1),
    "h0": (4, 4, 1, 1), "h1": (3, 4, 1, 1),
}  # fmt: skip


def on_rows(body):
    return converted("float[n,6] x", body, **CONSTANTS)


@cases(
    "name, body",
    dead_node=("remove_dead_nodes", "t = Exp(x) s = Shape(t) u = Reshape(x, s) y = Tanh(u)"),
    same_twice=("merge_common_nodes", "a = Tanh(x) b = Tanh(x) y = Mul(a, b)"),
    times_one=("simplify_arithmetic", "t = Mul(x, one) y = Tanh(t)"),
    cube=("simplify_arithmetic", "y = Pow(x, three)"),
    number_minus=("make_affine", "t = Mul(x, three) y = Sub(four, t)"),
    over_a_power_of_two=("make_affine", "y = Div(x, four)"),
    diamond=("fuse_maps", "a = Exp(x) b = Tanh(a) c = Mul(a, b) y = Add(c, row)"),
    chain_across_a_view=("hoist_functions", "a = Exp(x) b = Reshape(a, pairs) y = Tanh(b)"),
    slice_of_one_part=(
        "simplify_slices",
        "a = Exp(x) c = Concat<axis=1>(a, x) s = Slice(c, i7, i9, axis) y = Tanh(s)",
    ),
    split_and_joined=(
        "simplify_slices",
        "a, b, c = Split<axis=1, num_outputs=3>(x) j = Concat<axis=1>(a, b, c) y = Tanh(j)",
    ),
)
def test_a_pass_leaves_one_map(name, body):
    result = on_rows(body)
    assert fired(result, name) > 0
    assert result.kinds == ["map"]


@cases(
    "name, body",
    attributes_differ=("merge_common_nodes", "y = Elu<alpha=0.5>(x) z = Elu<alpha=0.6>(x)"),
    operands_swapped=("merge_common_nodes", "y = Sub(x, row) z = Sub(row, x)"),
    one_broadcasts_larger=("simplify_arithmetic", "y = Mul(x, ones)"),
    zero_minus=("simplify_arithmetic", "y = Sub(zero, x)"),
    inexact_reciprocal=("make_affine", "y = Div(x, three)"),
    number_over=("make_affine", "y = Div(four, x)"),
    intermediate_is_an_output=("fuse_maps", "z = Exp(x) y = Tanh(z)"),
    smaller_operand=("fuse_maps", "m = ReduceMax(x, axis) e = Exp(m) y = Mul(x, e)"),
    slice_across_parts=(
        "simplify_slices",
        "a = Exp(x) c = Concat<axis=1>(x, a) y = Slice(c, i4, i9, axis)",
    ),
    slices_with_a_gap=(
        "simplify_slices",
        "a, b, c = Split<axis=1, num_outputs=3>(x) y = Concat<axis=1>(a, c)",
    ),
    joined_along_another_axis=(
        "simplify_slices",
        "a, b = Split<axis=1, num_outputs=2>(x) y = Concat<axis=0>(a, b)",
    ),
)
def test_a_pass_leaves_alone(name, body):
    assert fired(on_rows(body), name) == 0


def test_constants_that_differ_only_at_the_end_stay_apart():
    first = np.ones(200, np.float32)
    second = np.append(first[1:], np.float32(2))
    result = converted("float[200] x", "y = Add(x, a) z = Add(x, b)", a=first, b=second)
    assert fired(result, "merge_common_nodes") == 0


def test_a_product_with_a_number_keeps_the_sign_of_zero():
    y = on_rows("y = Mul(x, three)").run({"x": np.full((1, 6), -0.0, np.float32)})["y"]
    assert np.signbit(y).all()


@cases(
    "body, kinds",
    reshapes=(
        """a = MatMul(x, w) b = Unsqueeze(a, axis) c = Flatten(b) d = Reshape(c, pairs)
        y = Softmax(d)""",
        ["matmul", "softmax"],
    ),
    transposes_that_cancel=(
        "a = Transpose(x) b = Transpose(a) y = MatMul(b, w)",
        ["matmul"],
    ),
    concat=(
        "a = MatMul(x, w) b = Softmax(x) c = Concat<axis=1>(a, b) y = MatMul(c, tall)",
        ["matmul", "softmax", "matmul"],
    ),
    split=(
        "a = MatMul(x, w) b, c = Split<axis=1, num_outputs=2>(a) y = Softmax(b) z = Softmax(c)",
        ["matmul", "softmax", "softmax"],
    ),
)
def test_views_and_concat_cost_no_step(body, kinds):
    assert on_rows(body).kinds == kinds


@cases(
    "body",
    concat="b = Conv<pads=[1,1,1,1]>(a, k2) c = Concat<axis=1>(a, b) y = Conv(c, k3)",
    split="b, c = Split<axis=1, num_outputs=2>(a) y = Conv(b, h0) z = Conv(c, h1)",
)
def test_convolutions_write_and_read_parts_of_the_channels_in_place(body):
    kinds = converted("float[1,8,h,w] x", "a = Conv(x, k) " + body, **CONSTANTS).kinds
    first = kinds.index("conv")
    assert kinds[first : first + 3] == ["conv"] * 3
