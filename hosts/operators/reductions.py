"""Operators that sum, search or sort along axes."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

import numpy as np

from .table import Array, Result, integers, operator


def _log_sum_exp(x: Array, axis: Any, keepdims: bool) -> Result:
    peak = np.max(x, axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0)
    total = np.log(np.sum(np.exp(x - peak), axis, keepdims=True)) + peak
    return total if keepdims else np.squeeze(total, axis)


_REDUCTIONS: dict[str, Callable[..., Result]] = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceProd": np.prod,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceL1": lambda x, **over: np.sum(np.abs(x), **over),
    "ReduceL2": lambda x, **over: np.sqrt(np.sum(x * x, **over)),
    "ReduceSumSquare": lambda x, **over: np.sum(x * x, **over),
    "ReduceLogSum": lambda x, **over: np.log(np.sum(x, **over)),
    "ReduceLogSumExp": _log_sum_exp,
}


def _reduce(
    function: Callable[..., Result],
    x: Array,
    axes: Array | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Result:
    chosen = tuple(integers(axes)) or (() if noop_with_empty_axes else None)
    return function(x, axis=chosen, keepdims=bool(keepdims))


def _position(
    function: Callable[..., Result],
    x: Array,
    *,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Result:
    if select_last_index:
        found = x.shape[axis] - 1 - function(np.flip(x, axis), axis)
    else:
        found = function(x, axis)
    return np.asarray(np.expand_dims(found, axis) if keepdims else found, np.int64)


for _kind, _function in _REDUCTIONS.items():
    operator(_kind)(partial(_reduce, _function))
operator("ArgMax", keeps_type=False)(partial(_position, np.argmax))
operator("ArgMin", keeps_type=False)(partial(_position, np.argmin))


@operator("TopK", keeps_type=False)
def top_k(x: Array, k: Array, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Result:
    # Of equals, the earlier comes first. Unlike minus, ~ reverses integers without overflow.
    keys = x if not largest else -x if x.dtype.kind == "f" else ~x
    order = np.argsort(keys, axis, kind="stable").take(np.arange(k.item()), axis)
    return np.take_along_axis(x, order, axis), order.astype(np.int64)


@operator("CumSum")
def cumulative_sum(x: Array, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Result:
    direction = slice(None, None, -1 if reverse else 1)
    sums = np.cumsum(np.moveaxis(x, axis.item(), 0)[direction], 0)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[direction], 0, axis.item())
