"""Inputs and weights on which a fast algorithm or a rewrite goes wrong, though noise hides it."""

import numpy as np
from drafting import Draft

# ---- Inputs: each is a function of a NumPy generator and of noise in [-1, 1) ----


def region(values, x):
    """An index of a random box in the last two axes, through all the others."""
    box = []
    for size in x.shape[-2:]:
        length = values.integers(1, size + 1) if size < 4 else values.integers(size // 3, size)
        start = values.choice([0, size - length, values.integers(size - length + 1)])
        box.append(slice(start, start + length))
    return (..., *box)


def sprinkled(values, x, choices):
    """With a few elements, or pixels through all channels, replaced."""
    for _ in range(values.integers(1, 3)):
        at = [values.integers(size) for size in x.shape]
        if x.ndim > 2 and values.random() < 0.5:
            at[1] = slice(None)
        x[tuple(at)] = values.choice(choices)
    return x


def zero_regions(values, x):
    x[region(values, x)] = 0
    return x


def faint_regions(values, x):
    x[region(values, x)] *= 10 ** -values.uniform(0.5, 6)
    return x


def masks(values, x):
    if values.random() < 0.3:
        return x > values.choice([0, 0.95])
    return zero_regions(values, np.ones_like(x))


def small_integers(values, x):
    low, high = values.choice([(0, 256), (0, 4), (-3, 4)])
    x = values.integers(low, high, x.shape)
    if values.random() < 0.7:
        x[region(values, x)] = values.choice([high - 1, values.integers(low, high)])
    return x


def nan_pixels(values, x):
    return sprinkled(values, x, [np.nan])


def infinite_pixels(values, x):
    return sprinkled(values, x, [np.inf, -np.inf])


def outliers(values, x):
    if values.random() < 0.3:
        x[region(values, x)] = values.choice([-1e9, -1e9, -1e4, np.finfo(np.float32).min])
        return x
    return sprinkled(values, x, [1e9, -1e9, 10 ** values.uniform(1, 6), 1e38])


def denormals(values, x):
    x[region(values, x) if values.random() < 0.8 else ...] *= values.choice([1e-35, 1e-38, 1e-41])
    return sprinkled(values, x, [0.0, 1e-45])


OFFSET = 1000.0


def offsets(values, x):
    """Readings that vary little about a large mean."""
    return OFFSET + x * values.choice([1, 0.01])


TEXTURES = {
    texture.__name__: texture
    for texture in (
        *(zero_regions, faint_regions, masks, small_integers, nan_pixels),
        *(infinite_pixels, outliers, denormals, offsets),
    )
}

# ---- Weights: each is a function of a NumPy generator and of trained-looking weights ----

STENCILS = [
    np.outer([1, 2, 1], [1, 2, 1]) / 16,  # binomial
    np.outer([1, 2, 1], [-1, 0, 1]),  # Sobel
    np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]]),  # Laplacian
    np.ones((3, 3)),  # box
]


def ones(values, w):
    return np.ones_like(w)


def integers(values, w):
    most = values.choice([1, 2, 2, 100])
    return values.integers(-most, most + 1, w.shape)


def non_negative(values, w):
    return np.abs(w)


def selection(values, w):
    """Each output copies one input. A matrix has its outputs last, and a filter first."""
    outputs = w.shape[-1] if w.ndim == 2 else w.shape[0]
    picks = np.eye(w.size // outputs)[values.integers(w.size // outputs, size=outputs)]
    return picks.T if w.ndim == 2 else picks.reshape(w.shape)


def stencils(values, w):
    """A classical filter from each channel to one output, written as a dense layer."""
    if w.shape[2:] != (3, 3):
        return integers(values, w)
    w = np.zeros_like(w)
    for output in range(len(w)):
        w[output, output % w.shape[1]] = STENCILS[values.integers(len(STENCILS))]
    return w


def pruned(values, w):
    return w * (values.random(w.shape) < values.choice([0.05, 0.5, 0.9]))


def uneven(values, w):
    """Along one axis, the weights differ in size by orders of magnitude."""
    axis = values.integers(w.ndim)
    sizes = [size if each == axis else 1 for each, size in enumerate(w.shape)]
    return w * 10 ** -values.uniform(0, values.choice([1, 3, 6]), sizes)


def dominated(values, w):
    """A selection, with a little noise on the other weights."""
    return selection(values, w) + w * 10 ** -values.uniform(0, 3)


def partly_trained(values, w):
    """A few outputs have hand-written filters."""
    axis = -1 if w.ndim == 2 else 0
    is_written = values.random(w.shape[axis]) < 0.15
    written = values.choice([ones, integers, non_negative, selection, stencils])(values, w)
    return np.where(is_written if axis else is_written.reshape(-1, *[1] * (w.ndim - 1)), written, w)


FILTERS = [
    ones,
    integers,
    non_negative,
    selection,
    stencils,
    pruned,
    uneven,
    dominated,
    partly_trained,
]


class HardDraft(Draft):
    """A draft whose inputs have a texture, and some of whose layers look written by hand."""

    def __init__(self, rng, texture):
        super().__init__(rng)
        self.texture = texture
        self.hand_written = self.pick(0, 0.5, 1)  # the chance of that, for each layer

    def sample(self, sizes):
        x = self.uniform(sizes)
        return np.asarray(self.texture(self.values, x) if x.ndim else x, np.float32)

    def filters(self, sizes, terms, style):
        return self.constant(style(self.values, self.trained(sizes, terms)).astype(np.float32))

    def weights(self, sizes, terms=1):
        if not self.chance(self.hand_written):
            return super().weights(sizes, terms)
        if terms > 1:
            return self.filters(sizes, terms, self.pick(*FILTERS))
        return self.constant(self.values.integers(-2, 3, sizes) / 1.0)
