"""Residual additions, and arithmetic with a constant for each channel."""

from math import prod

import numpy as np

from codesign.ir.quantise import Array
from codesign.workloads.onnx_reader.activations import gated
from codesign.workloads.onnx_reader.builder import Builder, Node, NodeReader, vector
from codesign.workloads.onnx_reader.values import Constant, Unsupported, Value, View
from codesign.workloads.operators import Window, convolution


def _add(builder: Builder, node: Node) -> Value:
    if not any(isinstance(value, Constant) for value in node.inputs):
        return _residual(builder, node)
    source, constant = _per_channel(builder, node, default=0)
    return _scale_and_shift(builder, node, source, 1, constant)


def _sub(builder: Builder, node: Node) -> Value:
    source, constant = _per_channel(builder, node, default=0)
    sign = 1 if isinstance(node.value(0), View) else -1
    return _scale_and_shift(builder, node, source, sign, -sign * constant)


def _mul(builder: Builder, node: Node) -> Value:
    if not any(isinstance(value, Constant) for value in node.inputs):
        return gated(builder, node, node.view(0), node.view(1))
    return _scale_and_shift(builder, node, *_per_channel(builder, node, default=1), 0)


def _div(builder: Builder, node: Node) -> Value:
    source, constant = _per_channel(builder, node, default=1)
    if isinstance(node.value(1), View) or not constant.all():
        raise Unsupported("its divisor must be a constant other than zero")
    return _scale_and_shift(builder, node, source, 1 / constant, 0)


def _batch_normalisation(builder: Builder, node: Node) -> Value:
    source = node.view(0)
    if node.attributes.get("training_mode"):
        raise Unsupported("it is in training mode; export the model for inference")
    _require_channels(builder, source, 1)
    scale, bias, mean, variance = (
        vector(builder, node.value(position), "statistics", default)
        for position, default in enumerate((1, 0, 0, 1), start=1)
    )
    variance = variance + node.attributes.get("epsilon", 1e-5)
    if variance.min() <= 0:
        raise Unsupported("its variance is not positive")
    gain = scale / np.sqrt(variance)
    return _scale_and_shift(builder, node, source, gain, bias - mean * gain)


def _residual(builder: Builder, node: Node) -> View:
    first, second = node.view(0), node.view(1)
    if first.shape != second.shape:
        raise Unsupported(f"it broadcasts between {list(first.shape)} and {list(second.shape)}")
    same_shape = builder.stored_shape(first) == builder.stored_shape(second)
    if not same_shape or builder.strides(first) != builder.strides(second):
        raise Unsupported("it would move data, since its inputs are stored in different orders")
    return builder.add_pointwise(node, first, residual=second.tensor)


def _per_channel(builder: Builder, node: Node, default: float) -> tuple[View, Array]:
    """The run-time input, and the other input as one number or one for each channel."""
    position = int(isinstance(node.value(0), Constant))
    source, other = node.view(position), node.value(1 - position)
    if isinstance(other, View):
        raise Unsupported("one of its inputs must be constant")
    shape = np.broadcast_shapes(source.shape, other.shape)
    varying = [axis for axis in range(-len(other.shape), 0) if other.shape[axis] > 1]
    if len(varying) > 1 or prod(shape) != prod(source.shape):
        raise Unsupported("its constant must be one number, or one for each channel")
    source = source.reshaped(shape)
    for axis in varying:
        _require_channels(builder, source, len(shape) + axis)
    return source, vector(builder, other, "constant", default)


def _require_channels(builder: Builder, source: View, dimension: int) -> None:
    others = [other for other in range(len(source.shape)) if other != dimension]
    if not builder.has_channels_last(source.transposed((*others, dimension)), len(others)):
        raise Unsupported("its constant must be one number, or one for each channel")


def _scale_and_shift(
    builder: Builder, node: Node, source: View, gain: Array | float, bias: Array | float
) -> View:
    """A 1 × 1 depthwise convolution, unless it is folded into the layer before."""
    rows, columns, channels = builder.stored_shape(source)
    operator = convolution(Window(outputs=rows), Window(outputs=columns), 1, 1, channels)
    weights = np.broadcast_to(np.float32(1), operator.shape(operator.operands[1]))
    return builder.add_pointwise(node, source, operator, weights=weights, gain=gain, bias=bias)


READERS: dict[str, NodeReader] = {
    "Add": _add,
    "BatchNormalization": _batch_normalisation,
    "Div": _div,
    "Mul": _mul,
    "Sub": _sub,
}
