"""Interval arithmetic that says, for each element, which results the promise on accuracy allows.

Each function gives an interval that holds the true result for all operands within their intervals,
widened by the error that the promise grants to that step:

- A layer may err by 1e-4 x (the largest |x| that the output reads) x (the sum of its |w|), and may
  take a denormal for zero. So a window of zeros gives the bias, and a NaN, an infinity or a huge
  value widens only the outputs that read it. A sum of non-negative terms is not negative.
- A sum may err as it would in another order, and anything else by a few units in the last place.

With `strict`, which is for values on their way to a discontinuity, what is exact when spelt out is
granted nothing. The intervals are float64, whose own rounding is far below all of this.
"""

from typing import NamedTuple

import numpy as np

UNIT_ROUNDOFF = 2.0**-24
ROUNDING = 16 * UNIT_ROUNDOFF  # a few units in the last place, as a relative error
LAYER_ERROR = 1e-4
MOST_TERMS = 2**13  # in a layer of a random graph
DENORMAL_STEP = 2.0**-149
SMALLEST_NORMAL = 2.0**-126
LARGEST = float(np.finfo(np.float32).max)
# An activation may be computed in another form, as (x + 3) / 6 is as x / 6 + 0.5. It then errs
# relative to its own constants, which are no larger than this.
LARGEST_ACTIVATION_CONSTANT = 8.0
# Adding a constant this large rounds to whole numbers, which is why a model does it.
ROUNDING_SHIFT = 2.0**23


class Bounds(NamedTuple):
    """Each element is a number in [low, high] or, where `nan` is set, may be NaN.

    Where it must be NaN, so are both ends. Booleans and integers are numbers too.
    """

    low: np.ndarray
    high: np.ndarray
    nan: np.ndarray

    @property
    def shape(self):
        return self.low.shape

    @property
    def magnitude(self):
        return np.maximum(-self.low, self.high)

    @property
    def is_point(self):
        return self.low == self.high

    @property
    def is_finite(self):
        return np.isfinite(self.high - self.low) & ~self.nan

    def moved(self, function):
        """For a function that only rearranges elements."""
        return Bounds(*map(function, self))

    def allows(self, actual):
        return np.where(np.isnan(actual), self.nan, (self.low <= actual) & (actual <= self.high))


def exactly(array):
    array = np.asarray(array, np.float64)
    return Bounds(array, array, np.isnan(array))


def choose(condition, a, b):
    return Bounds(*(np.where(condition, *pair) for pair in zip(a, b, strict=True)))


ANYTHING = Bounds(np.float64(-np.inf), np.float64(np.inf), np.True_)
NAN = exactly(np.nan)


def unknown_where(condition, y):
    return choose(condition, ANYTHING, y) if condition.any() else y


def either(a, b):
    return Bounds(np.fmin(a.low, b.low), np.fmax(a.high, b.high), a.nan | b.nan)


def as_float32(array):
    return array.astype(np.float32).astype(np.float64)


# ---- Granting errors ----


def widened(y, error):
    return Bounds(y.low - error, y.high + error, y.nan)


def rounded(y, relative=ROUNDING):
    """With an error that keeps signs and zeros, and with overflow."""

    def upper(end):
        up = np.sign(end)
        end = end * (1 + relative * up) + 2 * DENORMAL_STEP * np.abs(up)
        end = np.where(up < 0, np.minimum(end, 0), end)
        return np.where(end > LARGEST, np.inf, end)

    low, high = upper(np.stack([-y.low, y.high]))
    return Bounds(-low, high, y.nan)


def unless_exact(strict, true, granted):
    """`granted`, except that under `strict` a result that needs no rounding gets none."""
    return choose(true.high == as_float32(true.low), true, granted) if strict else granted


def with_flushed_terms(y):
    """For a scaled result of a layer, which may take the scale into its weights before it sums."""
    return widened(y, (y.magnitude > 0) * MOST_TERMS * SMALLEST_NORMAL)


# ---- Element-wise ----


def increasing(function, x):
    return Bounds(function(x.low), function(x.high), x.nan)


def of_non_negative(function, x):
    """An increasing function that is NaN below zero."""
    high = function(x.high)
    low = np.where(np.isnan(high), np.nan, function(np.maximum(x.low, 0)))
    return Bounds(low, high, x.nan | (x.low < 0))


def negative(x):
    return Bounds(-x.high, -x.low, x.nan)


def absolute(x):
    return Bounds(np.maximum(np.maximum(x.low, -x.high), 0), x.magnitude, x.nan)


def extreme(function, a, b):
    """For np.maximum and np.minimum."""
    return Bounds(function(a.low, b.low), function(a.high, b.high), a.nan | b.nan)


def _between_corners(corners, a, b):
    """For a function of a and b that is monotonic in each, from its values at the corners."""
    corners = np.stack(corners)
    y = Bounds(corners.min(0), corners.max(0), a.nan | b.nan)
    undefined = np.isnan(y.low)  # as inf - inf is
    if not undefined.any():
        return y
    is_certain = np.isnan(a.low) | np.isnan(b.low) | (a.is_point & b.is_point)
    return choose(undefined, choose(is_certain, NAN, ANYTHING), y)


def _corners(function, a, b):
    ends = [b.low] if b.low is b.high else [b.low, b.high]
    return [function(p, q) for p in (a.low, a.high) for q in ends]


def _holds_zero(x):
    return (x.low <= 0) & (x.high >= 0)


def add(a, b, strict=False):
    y = _between_corners(_corners(np.add, a, b), a, b)
    if any(x.low.size == 1 and x.is_point.all() and x.magnitude >= ROUNDING_SHIFT for x in (a, b)):
        return increasing(as_float32, y)
    smaller = np.minimum(absolute(a).low, absolute(b).low)
    granted = widened(y, ROUNDING * np.minimum(smaller, LARGEST_ACTIVATION_CONSTANT))
    return unless_exact(strict, y, rounded(granted))


def subtract(a, b, strict=False):
    return add(a, negative(b), strict)


def square(x, strict=False):
    y = increasing(np.square, absolute(x))
    return unless_exact(strict, y, rounded(y))


def multiply(a, b, strict=False):
    if a is b:
        return square(a, strict)
    y = _between_corners(_corners(np.multiply, a, b), a, b)
    if np.isinf(y.high - y.low).any():
        y = y._replace(nan=y.nan | (np.isinf(y.magnitude) & (_holds_zero(a) | _holds_zero(b))))
    return unless_exact(strict, y, rounded(y))


def divide(a, b, strict=False):
    y = _between_corners(_corners(np.divide, a, b), a, b)
    granted = choose(y.is_point, increasing(as_float32, y), rounded(y)) if strict else rounded(y)
    # The sign of a zero is not followed.
    return unknown_where(_holds_zero(b) & ~np.isnan(a.low), granted)


def square_root(x, strict=False):
    y = of_non_negative(np.sqrt, x)
    return unless_exact(strict, y, rounded(y))


def truth(is_certain, is_possible):
    low, high = np.broadcast_arrays(is_certain * 1.0, is_possible * 1.0)
    return Bounds(low, high, np.zeros(low.shape, bool))


def compare(function, a, b):
    """For np.less and np.less_equal."""
    return truth(function(a.high, b.low) & ~a.nan & ~b.nan, function(a.low, b.high))


def equal(a, b):
    return extreme(np.minimum, compare(np.less_equal, a, b), compare(np.less_equal, b, a))


def select(condition, a, b):
    return choose(condition.low == 1, a, choose(condition.high == 0, b, either(a, b)))


# ---- Sums ----


def _outside_finite(y, is_finite, must_be_nan):
    """What a sum makes of an infinity depends on its order, but a NaN always stays."""
    return choose(must_be_nan, NAN, unknown_where(~is_finite, y))


def _is_whole(x):
    return x.is_point & (np.rint(x.low) == x.low)


def total(x, axes, strict=False, divisor=1.0):
    """The sum along `axes`, which stay, over `divisor`."""
    low, high, size = (part.sum(axes, keepdims=True) for part in (x.low, x.high, x.magnitude))
    terms = x.low.size // low.size
    error = min(terms * UNIT_ROUNDOFF, LAYER_ERROR) * size
    if strict:
        error = error * ~(_is_whole(x).all(axes, keepdims=True) & (size <= 2**24))
    y = _keeping_sign(Bounds(low, high, np.isnan(low)), error, x.low.min(axes, keepdims=True) >= 0)
    y = increasing(lambda end: end / divisor, y)
    is_finite = (size < LARGEST / 2) & ~x.nan.any(axes, keepdims=True)
    must_be_nan = np.isnan(x.low).any(axes, keepdims=True)
    return _outside_finite(unless_exact(strict, y, rounded(y)), is_finite, must_be_nan)


def mean(x, axes, strict=False):
    return total(x, axes, strict, np.prod([x.shape[axis] for axis in axes]))


def _keeping_sign(y, error, is_non_negative):
    y = widened(y, error)
    return y._replace(low=np.where(is_non_negative, np.maximum(y.low, 0), y.low))


def largest(x, axes):
    """The maximum along `axes`, which stay. ONNX does not say whether it skips a NaN."""
    low, high = (np.fmax.reduce(end, axes, keepdims=True) for end in (x.low, x.high))
    return unknown_where(x.nan.any(axes, keepdims=True), Bounds(low, high, np.isnan(low)))


def log_softmax(x, axis):
    top = x.high.max(axis, keepdims=True)
    low, high = x.low - top, x.high - top
    least, most = (np.log(np.exp(end).sum(axis, keepdims=True)) for end in (low, high))
    y = Bounds(low - most, np.fmin(high - least, 0), x.nan)
    y = rounded(widened(y, ROUNDING + min(x.shape[axis] * UNIT_ROUNDOFF, LAYER_ERROR)))
    # -inf is a mask, unless the whole row may be that.
    is_finite = np.isfinite(top) & np.isfinite(x.low.max(axis, keepdims=True))
    return _outside_finite(y, is_finite & ~x.nan.any(axis, keepdims=True), np.isnan(top))


# ---- Layers ----


def _finite_part(x):
    """The centres and radii, with zeros where x may not be finite, and where that is."""
    is_wild = ~x.is_finite
    low, high = (np.where(is_wild, 0, end) for end in x[:2]) if is_wild.any() else x[:2]
    return (low + high) / 2, (high - low) / 2, is_wild


def _has_exact_sum(x, x_radius, w, w_radius, size):
    """Where the terms are small integers times multiples of 1/256, or the column selects one x."""
    is_known = ~x_radius.any(-1, keepdims=True) & ~w_radius.any(-2, keepdims=True)
    is_exact = (np.abs(w).sum(-2, keepdims=True) == 1) & (w == 1).any(-2, keepdims=True)
    has_whole_row = (np.rint(x) == x).all(-1, keepdims=True)
    for steps in (1, 256):
        has_whole_column = (np.rint(w * steps) == w * steps).all(-2, keepdims=True)
        is_exact = is_exact | (has_whole_row & has_whole_column & (size * steps <= 2**23))
    return is_known & is_exact


def layer(x, w, bias=None, strict=False, rows=lambda array: array):
    """rows(x) @ w + bias, where `rows` may unfold windows and pad them with zeros."""
    x_centre, x_radius, x_is_wild = _finite_part(x)
    w_centre, w_radius, w_is_wild = _finite_part(w)
    x_centre, x_radius = rows(x_centre), rows(x_radius)
    x_size, w_size = np.abs(x_centre) + x_radius, np.abs(w_centre) + w_radius
    centre = x_centre @ w_centre
    radius = x_radius @ w_size + (np.abs(x_centre) @ w_radius if w_radius.any() else 0)

    x_most, w_total = x_size.max(-1, keepdims=True), w_size.sum(-2, keepdims=True)
    error = LAYER_ERROR * x_most * w_total
    # Each x, each w and each partial sum may be flushed.
    flushes = SMALLEST_NORMAL * (w_total + w.shape[-2] * (2 + x_most))
    if bias is not None:
        error = error + (x_most > 0) * LAYER_ERROR / 10 * bias.magnitude
    error = error + (x_most > 0) * flushes
    if strict:
        size = x_size @ w_size
        is_exact = _has_exact_sum(x_centre, x_radius, w_centre, w_radius, size)
        error = error * ~(is_exact & ((size == 0) | (size >= SMALLEST_NORMAL)))
    is_non_negative = (w_centre >= w_radius).all(-2, keepdims=True)
    if is_non_negative.any():
        is_non_negative = is_non_negative & (x_centre >= x_radius).all(-1, keepdims=True)
    y = Bounds(centre - radius, centre + radius, np.zeros(centre.shape, bool))
    y = _keeping_sign(y, error, is_non_negative)
    if bias is not None:
        y = add(y, bias, strict)

    is_finite = (x_most * w_total < LARGEST / 1e3) & ~w_is_wild.any(-2, keepdims=True)
    if not x_is_wild.any():
        return unknown_where(~is_finite, y)
    # An output does not depend on a NaN whose weight is zero, but may still get it.
    must_be_nan = rows(np.isnan(x.low) * 1.0) @ (np.abs(w_centre) > w_radius) > 0
    return _outside_finite(y, is_finite & ~rows(x_is_wild).any(-1, keepdims=True), must_be_nan)
