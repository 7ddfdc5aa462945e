"""Instance and group normalisation of a convolution's result, without transposing it."""

import numpy as np
from rewriting import cases, converted, fired

CONSTANTS = {
    "w": (16, 3, 1, 1),
    "v": (16, 3, 1, 1, 1),
    "thin": (4, 3, 1, 1),
    "s": (16,),
    "b": (16,),
    "s4": (4,),
    "far": np.full(16, 30, np.float32),
    "gain": (16, 1, 1),
    "ones": np.ones(4, np.float32),
    "zeros": np.zeros(4, np.float32),
    "rows": [0, 4, -1],
    "thirds": [0, 3, -1],
    "s3": (3,),
}
IMAGE = "float[2,3,18,20] x"


@cases(
    "inputs, body",
    instance=(IMAGE, "t = Conv(x, w)  u = InstanceNormalization(t, s, b)  y = Relu(u)"),
    far_from_zero=(IMAGE, "t = Conv(x, w, far)  y = InstanceNormalization(t, s, b)"),
    volume=("float[1,3,7,8,9] x", "t = Conv(x, v)  y = InstanceNormalization(t, s, b)"),
    dynamic=("float[n,3,h,k] x", "t = Conv(x, w)  y = InstanceNormalization(t, s, b)"),
    groups=(IMAGE, "t = Conv(x, w)  y = GroupNormalization<num_groups=2>(t, s, b)"),
    groups_as_pytorch_exports_them=(
        IMAGE,
        """t = Conv(x, w)  r = Reshape(t, rows)  u = InstanceNormalization(r, ones, zeros)
           shape = Shape(t)  back = Reshape(u, shape)  y = Mul(back, gain)""",
    ),
)
def test_an_image_is_normalised_where_it_lies(inputs, body):
    result = converted(inputs, body, **CONSTANTS)
    assert fired(result, "norm_channels_last") == 1
    assert "norm" not in result.kinds


@cases(
    "body",
    planar="y = InstanceNormalization(x, s3, s3)",
    few_channels="t = Conv(x, thin)  y = InstanceNormalization(t, s4, s4)",
    rows_that_cut_channels="""t = Conv(x, w)  r = Reshape(t, thirds)  u = LayerNormalization(r, one)
                              shape = Shape(t)  y = Reshape(u, shape)""",
)
def test_other_norms_stay(body):
    result = converted(IMAGE, body, one=np.ones(1, np.float32), **CONSTANTS)
    assert not fired(result, "norm_channels_last")
