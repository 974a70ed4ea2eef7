"""Resize, an axis at a time."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Callable, Sequence

import numpy as np

from .table import Array, Result, along, integers, operator

_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@operator("Resize")
def resize(
    x: Array,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Result:
    axes = axes or range(x.ndim)
    lengths = np.array([x.shape[axis] for axis in axes], np.float32)
    zooms, counts = _zooms(lengths, scales, sizes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    ends = roi if crops and roi is not None else np.repeat([0, 1], len(axes))
    regions = ends.reshape(2, -1).T
    kernel, radius = (_tent, 1) if mode == "linear" else (partial(_cubic, a=cubic_coeff_a), 2)
    result, outside = x, np.zeros((), bool)
    for index, axis in enumerate(axes):
        length, zoom, count = x.shape[axis], zooms[index], int(counts[index])
        if zoom == 1 and not crops:
            continue
        at = _sources(coordinate_transformation_mode, length, count, zoom, regions[index])
        outside = outside | along((at < 0) | (at > length - 1), axis, x.ndim)
        if mode == "nearest":
            result = result.take(_ROUNDINGS[nearest_mode](at).astype(np.intp), axis, mode="clip")
        else:
            squeeze = min(float(zoom), 1) if antialias else 1
            reach = math.ceil(radius / squeeze)
            taps = np.floor(at).astype(np.intp) + np.arange(1 - reach, reach + 1)[:, None]
            weights = kernel(np.abs(taps - at) * squeeze)
            if exclude_outside:
                weights *= (taps >= 0) & (taps < length)
            result = _blended(result, axis, taps, weights / weights.sum(0))
    if crops:
        result = np.where(outside, extrapolation_value, result)
    if x.dtype.kind == "f" or mode == "nearest":
        return result
    return np.clip(np.rint(result), np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)


def _zooms(
    lengths: Array, scales: Array | None, sizes: Array | None, policy: str
) -> tuple[Array, Array]:
    """The zoom and the new length of each axis."""
    if scales is not None and scales.size:
        return scales, np.floor(lengths * scales)
    counts = np.array(integers(sizes), np.float32)
    if policy == "stretch":
        return counts / lengths, counts
    zoom = (counts / lengths).min() if policy == "not_larger" else (counts / lengths).max()
    return np.full_like(lengths, zoom), np.floor(lengths * zoom + 0.5)


def _sources(mode: str, length: int, count: int, zoom: Any, region: Array) -> Any:
    """Where each output lies in the input. It is float32, as a runtime's is, so ties agree."""
    index = np.arange(count, dtype=np.float32)
    if mode in ("align_corners", "tf_crop_and_resize"):
        start, end = region.astype(np.float32) * np.float32(length - 1)
        if count > 1:
            return start + index * (end - start) / np.float32(count - 1)
        return index if mode == "align_corners" else index + (start + end) / 2
    centres = (index + 0.5) / zoom - 0.5
    return {
        "asymmetric": index / zoom,
        "half_pixel": centres,
        "half_pixel_symmetric": centres + length / 2 * (1 - count / (float(zoom) * length)),
        "pytorch_half_pixel": centres if count > 1 else index,
        "tf_half_pixel_for_nn": (index + 0.5) / zoom,
    }[mode]


def _tent(distance: Array) -> Any:
    return np.maximum(1 - distance, 0)


def _cubic(distance: Array, a: float) -> Any:
    """Keys's kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _blended(x: Array, axis: int, taps: Array, weights: Array) -> Any:
    weights = weights.astype(np.promote_types(x.dtype, np.float32))
    return sum(
        x.take(tap, axis, mode="clip") * along(weights[index], axis, x.ndim)
        for index, tap in enumerate(taps)
    )
