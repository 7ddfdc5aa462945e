"""Writes network.onnx, which uses the operator Maxout, and maxout.onnx, which defines it."""

import numpy as np
import onnx
import onnx.numpy_helper
import onnx.parser

HEADER = '<ir_version: 9, opset_import: ["" : 18, "com.example" : 1]>'

NETWORK = """
network (float[batch, 8] x) => (float[batch, 4] y) {
    wide = MatMul(x, w)
    y = com.example.Maxout<pieces = 3>(wide)
}
"""

LIBRARY = """
library () => () {}

<domain: "com.example", opset_import: ["" : 18]>
Maxout <pieces: int = 2> (x) => (y) {
    count = Constant<value_int: int = @pieces>()
    last = Constant<value_ints = [-1]>()
    pieces = Unsqueeze(count, last)
    leading = Shape<end = -1>(x)
    width = Shape<start = -1>(x)
    groups = Div(width, pieces)
    shape = Concat<axis = 0>(leading, groups, pieces)
    grouped = Reshape<allowzero = 1>(x, shape)
    y = ReduceMax<keepdims = 0>(grouped, last)
}
"""


def main() -> None:
    network = onnx.parser.parse_model(HEADER + NETWORK)
    weights = np.random.default_rng(0).standard_normal((8, 12), np.float32)
    network.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(network, "network.onnx")
    onnx.save(onnx.parser.parse_model(HEADER + LIBRARY), "maxout.onnx")
    np.save("x.npy", np.linspace(-1, 1, 16, dtype=np.float32).reshape(2, 8))


if __name__ == "__main__":
    main()
