"""The packed layouts of docs/format.md. Most are a k x n table of where each weight lies."""

import math

import ml_dtypes
import numpy as np


def round_up(count, multiple):
    return -(-count // multiple) * multiple


def _panels(k, n):
    """Each weight's row, its panel's first column and width, and its column in that panel."""
    i, j = np.indices((k, n))
    first = j // 16 * 16
    return i, first, np.where(n - first > 8, 16, 8), j - first


def panel_positions(k, n):
    i, first, width, lane = _panels(k, n)
    return first * k + i * width + lane


def integer_positions(k, n):
    i, first, width, lane = _panels(k, n)
    return first * round_up(k, 8) + (i // 4 * width + lane) * 4 + i % 4


def winograd_positions(points, k, n):
    """[points, k, n]"""
    slabs = []
    for first in range(0, n, 32):
        columns = min(32, n - first)
        starts = first * points * k + np.arange(points) * k * round_up(columns, 8)
        slabs.append(starts[:, None, None] + panel_positions(k, columns))
    return np.concatenate(slabs, axis=2)


def winograd_filter(outputs, taps, stride):
    """The matrix that takes a filter's taps to its points, along one axis."""
    matrix = np.zeros(((outputs - 1) * stride + taps, taps))
    for phase in range(stride):
        part = matrix[phase::stride, phase::stride]
        points, phase_taps = part.shape
        if phase_taps == 1:
            part[:] = 1
            continue
        at = [0, 5 / 8, -5 / 8, 3 / 2, -3 / 2] if points == 6 else [0, 1, -1, 1 / 2, -1 / 2, 2, -2]
        at = at[: points - 1]
        for i, a in enumerate(at):
            part[i] = a ** np.arange(phase_taps) / math.prod(a - b for b in at if b != a)
        part[-1, -1] = 1
    return matrix


_ELEMENTS = {"Float32": np.float32, "Float16": np.float16, "BFloat16": ml_dtypes.bfloat16}
_ELEMENTS |= {"Int8": np.int8, "Int4": np.uint8, "Int16": np.int16, "Q4": np.uint8, "Q8": np.uint8}


def _narrow_rows(data, dtype):
    if dtype == np.uint8:
        pairs = data.view(np.int8).reshape(-1, 8)
        return np.hstack([pairs << 4 >> 4, pairs >> 4])
    if dtype == np.int16:
        return data.view(dtype).reshape(-1, 16, 2).transpose(0, 2, 1).reshape(-1, 16)
    rows = data.view(dtype).reshape(-1, 16)
    return np.hstack([rows[:, 0::2], rows[:, 1::2]]) if dtype == ml_dtypes.bfloat16 else rows


def _narrow_matrix(packed, k, n, block=None, has_zeros=False):
    data, at = np.frombuffer(packed.tobytes(), np.uint8), 0
    are_codes = packed.dtype.kind in "iu"
    block = block if are_codes else k
    row_bytes = 8 if packed.dtype == np.uint8 else 16 * packed.itemsize

    def take(size):
        nonlocal at
        at += size
        return data[at - size : at]

    matrix = np.empty((k, round_up(n, 16)), np.float32)
    for column in range(0, n, 16):
        for row in range(0, k, block):
            scales = take(64).view("<f4") if are_codes else 1
            zeros = take(64).view("<f4") if are_codes and has_zeros else 0
            count = min(block, k - row)
            if packed.dtype == np.int16:
                pair_sums = take(64).view("<i4")
                rows = _narrow_rows(take(round_up(count, 2) * row_bytes), packed.dtype)
                sixes = rows[: len(rows) // 6 * 6].reshape(-1, 6, 16).astype(np.int64)
                assert (pair_sums == (sixes[:, :2] * sixes[:, 2:4]).sum((0, 1))).all()
                rows = rows[:count]
            else:
                rows = _narrow_rows(take(count * row_bytes), packed.dtype)
            matrix[row : row + block, column : column + 16] = (np.float32(rows) - zeros) * scales
    if packed.dtype == np.int16:
        matrix *= take(round_up(k, 16) * 4).view("<f4")[:k, None]
    assert at == data.size
    return matrix[:, :n]


def _q_matrix(packed, k, n, packing):
    assert packing.block == 32
    header = 64 if packing.has_zeros else 32
    blocks = packed.reshape(round_up(n, 16) // 16, round_up(k, 32) // 32, -1)
    parameters = blocks[..., :header].copy().view("<f2").astype(np.float32)[:, :, None]
    scales, zeros = parameters[..., :16], parameters[..., 16:] if packing.has_zeros else 0
    lines = blocks[..., header:].reshape(*blocks.shape[:2], -1, 16, 4).astype(np.int16)
    codes = (
        np.concatenate([lines & 15, lines >> 4], 2) - 8 if packing.format == "Q4" else lines - 128
    )
    codes = codes.swapaxes(3, 4).reshape(*blocks.shape[:2], 32, 16)
    assert not codes.reshape(len(codes), -1, 16)[:, k:, :1].any()
    weights = (codes - zeros) * (scales * np.float32(packing.unit))
    return weights.transpose(1, 2, 0, 3).reshape(round_up(k, 32), -1)[:k, :n]


def matrices(packed, k, n, packing=None, more_arguments=()):
    """[..., size] as [..., k, n] in double. Without a packing, its type and arguments tell."""
    if packing is not None:
        assert packed.dtype == _ELEMENTS[packing.format]
        more_arguments = packing.block, packing.has_zeros
    result = np.empty((*packed.shape[:-1], k, n))
    for index in np.ndindex(packed.shape[:-1]):
        if packed.dtype == np.float32:
            assert packed.shape[-1] == k * round_up(n, 8)
            result[index] = packed[index][panel_positions(k, n)]
        elif packing is not None and packing.format in ("Q4", "Q8"):
            result[index] = _q_matrix(packed[index], k, n, packing)
        else:
            result[index] = _narrow_matrix(packed[index], k, n, *more_arguments)
    return result


def per_column(packed, groups, n):
    """A packed 1 x n matrix for each group, as one vector."""
    return packed.reshape(groups, round_up(n, 8))[:, :n].ravel()
