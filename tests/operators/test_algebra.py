"""Einsum and Det against NumPy."""

import numpy as np
import pytest

from harness import build, check, node, rand, refusal


def einsum_model(equation, shapes, dtype=np.float32):
    inputs = {f"x{i}": (dtype, shape) for i, shape in enumerate(shapes)}
    return build([node("Einsum", inputs, "y", equation=equation)], inputs, {"y": (dtype, None)})


def check_einsum(equation, *shapes, dtype=np.float32):
    """A named extent is tried at 3, 1 and 0."""
    feeds = [
        {
            f"x{i}": rand(*(size if isinstance(d, str) else d for d in shape), dtype=dtype)
            for i, shape in enumerate(shapes)
        }
        for size in (3, 1, 0)
    ]
    return check(
        einsum_model(equation, shapes, dtype),
        *feeds,
        expected=lambda feed: {"y": np.einsum(equation, *feed.values())},
    )


@pytest.mark.parametrize(
    ("equation", "shapes", "products"),
    [
        ("bqhd,bkhd->bhqk", (["b", "t", 2, 4], ["b", "s", 2, 4]), 1),
        ("bchw,oc->bohw", (["b", 4, "h", 5], [6, 4]), 1),
        ("abcd,dceb->ea", ([2, "n", 4, 5], [5, 4, 6, "m"]), 1),
        ("...ij,...jk", ([2, 1, 3, 4], ["n", 4, 5]), 1),
        ("i...j,j->...i", ([2, "n", 3, 4], [4]), 1),
        ("ij,jk->ik", ([2, 1], [4, 5]), 1),
        ("ij,kl,jk,l->i", (["n", 3], [4, 5], [3, 4], [5]), 3),
        ("bi,bi,bi->b", (["n", 4], ["n", 4], ["n", 4]), 1),
        ("iij,jkk->ik", (["n", "n", 4], [4, 2, 2]), 1),
        ("i,j->ji", (["n"], [4]), 0),
        ("ij,k->", ([2, 3], ["n"]), 0),
        (",i->i", ([], [3]), 0),
        ("ijii->ji", (["n", 2, "n", "n"],), 0),
        ("ii", (["n", "n"],), 0),
        ("aB", ([2, 3],), 0),
    ],
)
def test_einsum_contracts_by_matrix_products(equation, shapes, products):
    assert check_einsum(equation, *shapes).kinds.count("matmul") == products


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.uint8])
def test_einsum_keeps_the_type(dtype):
    check_einsum("ijk,jl->li", [2, "n", 3], ["n", 4], dtype=dtype)


@pytest.mark.parametrize("equation", ["ij", "ij,j,k", "ijk,j", "ij,j->k", "ij,j->ii", "i.j,j"])
def test_an_equation_that_does_not_fit_is_refused(equation):
    assert "equation" in refusal(einsum_model(equation, [[2, 3], [3]]))


@pytest.mark.parametrize("size", [0, 1, 3, 7])
def test_det_pivots_and_survives_singular_matrices(size):
    x = rand(5, size, size)
    x[0], x[1], x[2, :, :1] = 0, np.eye(size)[::-1], 0
    check(
        build([node("Det", "x", "y")], {"x": ["n", size, size]}, "y"),
        {"x": x},
        {"x": x[:0]},
        expected=lambda feed: {"y": np.linalg.det(feed["x"])},
    )


def test_det_of_a_dynamic_size_names_the_remedy():
    assert "--shape" in refusal(build([node("Det", "x", "y")], {"x": ["n", "n"]}, "y"))
