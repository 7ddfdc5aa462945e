"""Motifs in which a rank, or the length of a sequence, differs between the runs.

A draft knows one rank for each tensor. So each motif ends in a known shape, and a tensor whose rank
varies may only be an output.
"""

import itertools

import onnx.parser
from drafting import ONE, Draft, Tensor, each, fixed, is_static, need


class VaryingDraft(Draft):
    def __init__(self, rng):
        super().__init__(rng)
        self.varying = []  # outputs whose rank varies


def add_text(g, text, shape, **operands):
    """Adds nodes in ONNX's syntax, and returns `@y`. Each `@name` is an operand or a new tensor."""
    prefix = f"v{len(g.nodes)}_"
    for name, x in operands.items():
        x = x if isinstance(x, Tensor) else g.constant(x)
        text = f"@{name} = Identity({x.name}) {text}"
    g.nodes += onnx.parser.parse_graph(f"g () => () {{ {text.replace('@', prefix)} }}").node
    y = Tensor(prefix + "y", tuple(shape))
    g.tensors.append(y)
    return y


def any_rank_work(g):
    """From `@s` to `@t`, of as many elements. Much of it means something else at another rank."""
    steps = [
        "OUT = Tanh(IN)",
        "OUT = Softmax<axis=-1>(IN)",
        "OUT = Softmax<axis=0>(IN)",
        "OUT = Transpose(IN)",
        "OUT_m = ReduceMean(IN, @first)  OUT = Sub(IN, OUT_m)",
        "OUT_m = ReduceMax(IN, @last)  OUT = Sub(IN, OUT_m)",
        "OUT_m = ReduceMin<keepdims=0>(IN, @first)  OUT = Add(IN, OUT_m)",
        "OUT_m = Concat<axis=0>(IN, IN)  OUT_a, OUT_b = Split<axis=0, num_outputs=2>(OUT_m)"
        "  OUT = Mul(OUT_a, OUT_b)",
        "OUT_s = Shape(IN)  OUT_n = Size(OUT_s)  OUT_f = Cast<to=1>(OUT_n)  OUT = Div(IN, OUT_f)",
    ]
    names = ["@s", *(f"@w{i}" for i in range(g.pick(0, 1, 2))), "@t"]
    return " ".join(
        g.pick(*steps).replace("IN", source).replace("OUT", result)
        for source, result in itertools.pairwise(names)
    )


def after_squeeze(g, x, squeeze, **operands):
    need(any(min(extent) > 1 for extent in x.shape))
    text = f"{squeeze} {any_rank_work(g)} @shape = Shape(@x)  @y = Reshape(@t, @shape)"
    y = add_text(g, text, x.shape, x=x, first=[0], last=[-1], **operands)
    if g.chance(0.5):
        g.varying.append(Tensor(y.name[:-1] + "t", None))
    return y


def squeeze_without_axes(g, x):
    need(sum(not is_static(extent) for extent in x.shape) in (1, 2))
    return after_squeeze(g, x, "@s = Squeeze(@x)")


def squeeze_if_one(g, x):
    """As PyTorch exports `x.squeeze(axis)`."""
    axis = g.axis(x)
    need(not is_static(x.shape[axis]))
    text = f"""@n = Shape<start={axis}, end={axis + 1}>(@x)  @c = Equal(@n, @one)
        @s = If(@c) <then_branch = a () => (float[] @p) {{ @p = Squeeze(@x, @axis) }},
                     else_branch = b () => (float[] @q) {{ @q = Identity(@x) }}>"""
    return after_squeeze(g, x, text, one=[1], axis=[axis])


def sum_from_a_scalar(g, x):
    text = f"""@n = Shape<end=1>(@x)
    @y = Loop(@n, "", @zero) <body = b (int64 @i, bool @c, float[] @u) => (bool @d, float[] @v) {{
      @d = Identity(@c)  @a = Add(@u, @x)  @v = {g.pick("Tanh", "Sin")}(@a) }}>"""
    need(x.rank > 0)
    return add_text(g, text, x.shape, x=x, zero=0.0)


def parts_of(g, x):
    """Text that splits `@x` into `@parts`, which takes `size`; the axis; and the most in a part."""
    axis, size = g.axis(x), g.pick(1, 1, 2, 3)
    need(not is_static(x.shape[axis]))
    return f"@parts = SplitToSequence<axis={axis}>(@x, @size)", axis, size


def mapped_parts(g, x):
    text, axis, size = parts_of(g, x)
    text += f""" @all = SequenceMap(@parts) <body = b (float[] @u) => (float[] @v) {{
          @v = Softmax<axis={g.axis(x)}>(@u) }}>
        @y = ConcatFromSequence<axis={axis}>(@all)"""
    return add_text(g, text, x.shape, x=x, size=size)


def gathered_parts(g, x):
    """A loop puts each part in a list, at the front or the back, and every other one twice."""
    text, axis, size = parts_of(g, x)
    place = g.pick("", "", ", @zero")
    text += f""" @n = SequenceLength(@parts)  @none = SequenceEmpty()
        @all = Loop(@n, "", @none) <body = b (int64 @i, bool @c, seq(float[]) @s)
            => (bool @d, seq(float[]) @t) {{
          @d = Identity(@c)  @part = SequenceAt(@parts, @i)
          @once = SequenceInsert(@s, @part{place})
          @rest = Mod(@i, @two)  @odd = Cast<to=9>(@rest)
          @t = If(@odd) <then_branch = p () => (seq(float[]) @p) {{
                           @e = Cos(@part)  @p = SequenceInsert(@once, @e) }},
                         else_branch = q () => (seq(float[]) @q) {{ @q = Identity(@once) }}> }}>
        @y = ConcatFromSequence<axis={axis}>(@all)"""
    extent = each(lambda n: n + sum(at // size % 2 for at in range(n)), x.shape[axis])
    return add_text(g, text, x.resized(axis, extent), x=x, size=size, zero=0, two=2)


def restacked(g, x):
    axis, to = g.axis(x), g.axis(x)
    need(not is_static(x.shape[axis]) and x.rank > 1)
    text = f"""@parts = SplitToSequence<axis={axis}, keepdims=0>(@x)
        @last = SequenceAt(@parts, @at)  @more = SequenceInsert(@parts, @last, @at)
        @all = SequenceErase(@more{g.pick("", ", @at")})
        @y = ConcatFromSequence<axis={to}, new_axis=1>(@all)"""
    shape = list(x.shape)
    shape.insert(to, shape.pop(axis))
    return add_text(g, text, shape, x=x, at=g.pick(0, -1))


def add_varying_input(g):
    """Its dynamic axes are 1 in some runs."""
    shape = [g.pick(fixed(g.rng.randint(2, 5)), ONE, None, None) for _ in range(g.pick(1, 2, 3))]
    shape.insert(g.rng.randint(0, len(shape)), fixed(g.rng.randint(2, 9)))
    g.input([extent or tuple(g.rng.sample([1, 1, 2, 5], 3)) for extent in shape])


VARYING = [squeeze_without_axes] * 3 + [squeeze_if_one] * 2
VARYING += [sum_from_a_scalar, mapped_parts, gathered_parts, restacked]
