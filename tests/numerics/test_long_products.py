"""A product of very many equal terms, whose roundings all lean one way, keeps the promise."""

import numpy as np
import pytest

from harness import build, convert, kernel_sets, node


@pytest.mark.parametrize("flags", [(), ("--weights", "f16"), ("--weights", "int8")])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 20), (7, 20)])
def test_a_long_product_does_not_drift(rows, columns, flags):
    terms = 300_000
    x, w = np.full((rows, terms), 0.1, np.float32), np.full((terms, columns), 0.75, np.float32)
    nodes = [node("Gemm", "x w b", "t"), node("Relu", "t", "y")]
    converted = convert(build(nodes, {"x": x}, "y", w=w, b=np.float32([-5000] * columns)), *flags)
    total = np.float64(x[0, 0]) * 0.75 * terms
    for isa in kernel_sets():
        y = converted.run({"x": x}, isa=isa)["y"]
        assert np.abs(y - (total - 5000)).max() < 1e-4 * total, isa
