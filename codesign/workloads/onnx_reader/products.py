"""Convolutions and matrix products."""

from math import prod

import numpy as np

from codesign.ir.operator import Operator
from codesign.ir.quantise import Array
from codesign.workloads.onnx_reader.builder import Builder, Node, NodeReader, vector
from codesign.workloads.onnx_reader.values import Constant, Unsupported, Value, View
from codesign.workloads.onnx_reader.windows import channels_first, feature_map, sliding_windows
from codesign.workloads.operators import Window, convolution


def _conv(builder: Builder, node: Node) -> Value:
    source = feature_map(builder, node)
    weights = builder.constant(node.value(1), "weights")
    outputs, inputs, *taps = weights.shape
    groups = node.attributes.get("group", 1)
    if inputs * groups != source.shape[1] or outputs % groups or len(taps) != len(source.shape) - 2:
        raise Unsupported(
            f"weights of shape {list(weights.shape)} in {groups} groups don't fit an input of "
            f"shape {list(source.shape)}"
        )
    operator = convolution(*sliding_windows(node, source, taps), inputs, outputs // groups, groups)
    weights = weights.transposed((0, *range(2, len(weights.shape)), 1))
    bias = vector(builder, node.optional(2), "bias", 0)
    return channels_first(_add_product(builder, node, operator, source, weights, bias), source)


def _gemm(builder: Builder, node: Node) -> Value:
    source, weights = node.view(0), builder.constant(node.value(1), "weights")
    if node.attributes.get("transA"):
        source = source.transposed((1, 0))
    if not node.attributes.get("transB"):
        weights = weights.transposed((1, 0))
    offsets = node.optional(2)
    if offsets is not None and prod(offsets.shape[:-1]) > 1:
        raise Unsupported("its bias differs from row to row")
    bias = vector(builder, offsets, "bias", 0) * node.attributes.get("beta", 1.0)
    return _dense(builder, node, source, weights, bias, node.attributes.get("alpha", 1.0))


def _matmul(builder: Builder, node: Node) -> Value:
    weights = builder.constant(node.value(1), "second operand")
    if len(weights.shape) != 2:
        raise Unsupported("its second operand must be a matrix")
    return _dense(builder, node, node.view(0), weights.transposed((1, 0)), np.zeros(1), 1.0)


def _dense(
    builder: Builder, node: Node, source: View, weights: Constant, bias: Array, gain: float
) -> View:
    """Multiplies each row of `source` by `weights`, which are outputs × inputs."""
    outputs, inputs = weights.shape
    if source.shape[-1] != inputs:
        raise Unsupported(f"it takes rows of {inputs}, but gets the shape {list(source.shape)}")
    vectors = prod(source.shape[:-1])
    builder.settle(source, (1, vectors, inputs))
    rows, columns, channels = builder.shapes[source.tensor]
    if vectors == 1:
        # One window covers the tensor. The weights are put in the order that it is stored in.
        weights = weights.reshaped((outputs, *(length for _, length in source.axes)))
        places = [1 + source.axes.index(axis) for axis in builder.stored_axes[source.tensor]]
        weights = weights.transposed((0, *places))
        operator = convolution(Window(taps=rows), Window(taps=columns), channels, outputs)
    else:
        builder.require(source, (rows, columns, inputs))
        operator = convolution(Window(outputs=rows), Window(outputs=columns), channels, outputs)
    output = _add_product(builder, node, operator, source, weights, bias, gain)
    return output.reshaped((*source.shape[:-1], outputs))


def _add_product(
    builder: Builder,
    node: Node,
    operator: Operator,
    source: View,
    weights: Constant,
    bias: Array,
    gain: float = 1.0,
) -> View:
    array, steps = _integers_if_possible(weights)
    array = array.reshape(operator.shape(operator.operands[1]))
    return builder.add_layer(node, operator, source, weights=array, gain=steps * gain, bias=bias)


def _integers_if_possible(weights: Constant) -> tuple[Array, Array]:
    """The model's own int8 weights and their step in each channel, or else real weights."""
    if weights.steps is not None:
        steps = weights.steps.reshape(len(weights.steps), -1)
        fits = weights.array.min() >= -128 and weights.array.max() <= 127
        if fits and (steps == steps[:, :1]).all():
            return weights.array.astype(np.int8), steps[:, 0].astype(np.float64)
    return weights.real().astype(np.float32, copy=False), np.ones(1)


READERS: dict[str, NodeReader] = {"Conv": _conv, "Gemm": _gemm, "MatMul": _matmul}
