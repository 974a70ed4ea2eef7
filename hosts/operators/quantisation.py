"""Between floats and integers."""

from __future__ import annotations

import numpy as np

from .elementwise import DTYPES
from .table import Array, Result, along, operator


def _spread(parameter: Array, x: Array, axis: int, block_size: int) -> Array:
    """A scale or zero point for the tensor, for each slice or for each block, to broadcast."""
    if block_size:
        return parameter.take(np.arange(x.shape[axis]) // block_size, axis)
    return parameter.reshape(()) if parameter.size == 1 else along(parameter, axis, x.ndim)


@operator("QuantizeLinear", keeps_type=False)
def quantise(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Result:
    if zero_point is None:
        zero_point = np.zeros(scale.shape, DTYPES.get(output_dtype, "uint8"))
    exact_to = DTYPES.get(precision, scale.dtype)
    steps = np.rint(np.divide(x, _spread(scale, x, axis, block_size), dtype=exact_to))
    shifted = np.add(steps, _spread(zero_point, x, axis, block_size), dtype=np.float32)
    limits = np.iinfo(zero_point.dtype)
    return np.clip(shifted, limits.min, limits.max).astype(zero_point.dtype)


@operator("DequantizeLinear", keeps_type=False)
def dequantise(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Result:
    steps = x.astype(np.int32)
    if zero_point is not None:
        steps = steps - _spread(zero_point, x, axis, block_size)
    values = np.multiply(steps, _spread(scale, x, axis, block_size), dtype=np.float32)
    return values.astype(DTYPES.get(output_dtype, scale.dtype), copy=False)


@operator("DynamicQuantizeLinear", keeps_type=False)
def quantise_dynamically(x: Array) -> Result:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray((high - low) / np.float32(255) if high > low else 1, np.float32)
    zero_point = np.asarray(np.rint(np.clip(-low / scale, 0, 255)), np.uint8)
    return quantise(x, scale, zero_point), scale, zero_point
