"""Pooling by maximum and by mean."""

from dataclasses import replace
from functools import partial
from math import prod
from typing import Literal

from codesign.workloads.onnx_reader.builder import Builder, Node, NodeReader
from codesign.workloads.onnx_reader.values import Unsupported, Value, View
from codesign.workloads.onnx_reader.windows import channels_first, feature_map, sliding_windows
from codesign.workloads.operators import Window, pooling

Reduction = Literal["sum", "max"]


def _pool(reduction: Reduction, builder: Builder, node: Node) -> Value:
    source = feature_map(builder, node)
    windows = sliding_windows(node, source, node.attributes["kernel_shape"])
    if reduction == "sum":
        _check_one_divisor(builder, node, source, windows)
    for window, length in zip(windows, builder.shapes[source.tensor], strict=False):
        span = (window.taps - 1) * window.dilation + 1
        if reduction == "max" and max(window.padding, window.reach - length) >= span:
            raise Unsupported("one of its windows holds only padding")
    return channels_first(_add_pool(builder, node, source, windows, reduction), source)


def _check_one_divisor(
    builder: Builder, node: Node, source: View, windows: tuple[Window, Window]
) -> None:
    if node.attributes.get("count_include_pad"):
        rounded_down = replace(node, attributes={**node.attributes, "ceil_mode": 0})
        even = windows == sliding_windows(rounded_down, source, node.attributes["kernel_shape"])
    else:
        even = all(
            window.padding == 0 and window.reach <= length
            for window, length in zip(windows, builder.shapes[source.tensor], strict=False)
        )
    if not even:
        raise Unsupported(
            "its divisor changes at the edges; set count_include_pad and clear ceil_mode"
        )


def _global_pool(reduction: Reduction, builder: Builder, node: Node) -> Value:
    source = feature_map(builder, node)
    return channels_first(_add_global_pool(builder, node, source, reduction), source)


def _reduce(reduction: Reduction, builder: Builder, node: Node) -> Value:
    source = node.view(0)
    dimensions = range(len(source.shape))
    reduced = sorted({dimensions[axis] for axis in node.integers(1, "axes") or ()})
    kept = [dimension for dimension in dimensions if dimension not in reduced]
    ordered = source.transposed(reduced + kept)
    if not reduced or not builder.has_channels_last(ordered, len(reduced)):
        raise Unsupported("it must reduce over all rows and columns, and nothing else")
    shape = [source.shape[dimension] if dimension in kept else 1 for dimension in dimensions]
    if not node.attributes.get("keepdims", 1):
        shape = [shape[dimension] for dimension in kept]
    return _add_global_pool(builder, node, source, reduction).reshaped(shape)


def _add_global_pool(builder: Builder, node: Node, source: View, reduction: Reduction) -> View:
    rows, columns, _ = builder.shapes[source.tensor]
    return _add_pool(builder, node, source, (Window(taps=rows), Window(taps=columns)), reduction)


def _add_pool(
    builder: Builder, node: Node, source: View, windows: tuple[Window, Window], reduction: Reduction
) -> View:
    operator = pooling(*windows, builder.shapes[source.tensor][2], reduction)
    gain = 1 / prod(window.taps for window in windows) if reduction == "sum" else 1.0
    return builder.add_layer(node, operator, source, gain=gain)


READERS: dict[str, NodeReader] = {
    "AveragePool": partial(_pool, "sum"),
    "GlobalAveragePool": partial(_global_pool, "sum"),
    "GlobalMaxPool": partial(_global_pool, "max"),
    "MaxPool": partial(_pool, "max"),
    "ReduceMax": partial(_reduce, "max"),
    "ReduceMean": partial(_reduce, "sum"),
}
