"""QuantizeLinear and DequantizeLinear, which state the scales of a model that has its own."""

from dataclasses import replace

import numpy as np

from codesign.ir.quantise import Array, Scale
from codesign.workloads.onnx_reader.builder import Builder, Node, NodeReader, numpy_type, vector
from codesign.workloads.onnx_reader.values import Constant, Unsupported, Value


def _quantise(builder: Builder, node: Node) -> Value:
    value, zero_point = node.value(0), node.optional(2)
    dtype = np.dtype("uint8")
    if isinstance(zero_point, Constant) and zero_point.known:
        dtype = zero_point.array.dtype
    elif node.attributes.get("output_dtype"):
        dtype = numpy_type(node.attributes["output_dtype"])
    if dtype.name not in ("int8", "uint8"):
        raise Unsupported("only int8 and uint8 are supported")
    if isinstance(value, Constant):
        if not value.known:
            return value
        steps, zero_points = _along_axis(builder, node, value)
        limits = np.iinfo(dtype)
        real = builder.constant(value, "input").real()
        rounded = np.rint(real / steps.astype(np.float32)) + zero_points
        return Constant(np.clip(rounded, limits.min, limits.max).astype(dtype))
    view, scale = node.view(0), _tensor_scale(builder, node, dtype.name)
    if builder.scales.setdefault(view.tensor, scale) != scale:
        view = builder.add_pointwise(node, view, activation=np.asarray)
        builder.scales[view.tensor] = scale
    return replace(view, dtype=dtype.name)


def _dequantise(builder: Builder, node: Node) -> Value:
    value = node.value(0)
    if isinstance(value, Constant):
        if not value.known:
            return value
        if value.array.dtype.kind not in "iu":
            raise Unsupported("only integers of 8 bits or more are supported")
        steps, zero_points = _along_axis(builder, node, value)
        integers = value.array.astype(np.int32) - zero_points.astype(np.int32)
        return Constant(integers, steps=np.broadcast_to(steps, value.shape))
    scale = _tensor_scale(builder, node, value.dtype)
    if value.dtype.startswith("float") or builder.scales.setdefault(value.tensor, scale) != scale:
        raise Unsupported("its scale is not the one that its input was quantised with")
    return replace(value, dtype="float32")


def _steps_and_zero_points(builder: Builder, node: Node) -> tuple[Array, Array]:
    if node.attributes.get("block_size"):
        raise Unsupported("scales for blocks are not supported")
    steps = vector(builder, node.value(1), "scale", 1)
    if steps.min() <= 0:
        raise Unsupported("its scale is not positive")
    return steps, vector(builder, node.optional(2), "zero point", 0)


def _tensor_scale(builder: Builder, node: Node, dtype: str) -> Scale:
    steps, zero_points = _steps_and_zero_points(builder, node)
    if steps.size > 1:
        raise Unsupported("a run-time tensor must have one scale, not one for each channel")
    zero_point = int(zero_points.item()) - (128 if dtype == "uint8" else 0)
    if not -128 <= zero_point <= 127:
        raise Unsupported(f"its zero point does not fit {dtype}")
    return Scale(steps.item(), zero_point)


def _along_axis(builder: Builder, node: Node, value: Constant) -> list[Array]:
    """Steps and zero points, shaped to broadcast against `value`."""
    arrays = []
    for array in _steps_and_zero_points(builder, node):
        shape = [1] * len(value.shape)
        if array.size > 1:
            shape[node.attributes.get("axis", 1)] = array.size
        arrays.append(array.reshape(shape))
    return arrays


READERS: dict[str, NodeReader] = {"DequantizeLinear": _dequantise, "QuantizeLinear": _quantise}
