"""The integer reference: what every back end must compute, bit for bit."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from codesign.errors import BadInput
from codesign.ir.graph import BLEND_SHIFT, Graph, Layer, Parameters, Tensor
from codesign.ir.operator import Access, Operator

Array = NDArray[Any]

SLAB_ELEMENTS = 1 << 21  # overlapping windows are copied out about this many elements at a time


def run_reference(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Every tensor of `graph` by name, given its input tensors as rows × columns × channels."""
    values = {port.tensor: _checked(graph, port.tensor, inputs) for port in graph.inputs}
    for layer in graph.layers:
        values[layer.output] = run_layer(layer, graph.tensors, values)
    return values


def run_layer(layer: Layer, tensors: Mapping[str, Tensor], values: Mapping[str, Array]) -> Array:
    """The output of one layer, given the `values` of the tensors that it reads."""
    parameters = layer.parameters
    if parameters is None:
        raise BadInput(f"Layer {layer.name!r} has shapes but no weights, so it cannot run.")
    # A float64 holds every integer below 2**53, so these sums are exact in any order.
    zero_point = tensors[layer.source].zero_point
    operands = [values[layer.source].astype(np.float64) - zero_point]
    if parameters.weights is not None:
        operands.append(parameters.weights.astype(np.float64))
    padding = 0 if layer.operator.reduction == "sum" else -128 - zero_point
    output = tensors[layer.output]
    result = evaluate(layer.operator, operands, padding).reshape(output.shape)
    total = result.astype(np.int64) + parameters.bias
    if output.dtype == "int32":
        return total.astype(np.int32)
    return _epilogue(total, parameters, None if layer.residual is None else values[layer.residual])


def evaluate(operator: Operator, operands: Sequence[Array], padding: float = 0) -> Array:
    """Runs the loop nest in the operands' own type. A read outside an operand gives `padding`.

    It takes one operand, or sums the products of two. Each output element must be reached from
    only one setting of the loops that index it.
    """
    sizes = operator.sizes
    result = np.zeros(operator.shape(operator.output), operands[0].dtype)
    target = _by_loop(result, operator.output, sizes)
    views = [
        _by_loop(array, access, sizes, padding)
        for array, access in zip(operands, operator.operands, strict=True)
    ]
    kept = [loop in operator.output.loops for loop in sizes]
    if len(views) == 1:
        reduce = np.sum if operator.reduction == "sum" else np.max
        axes = tuple(axis for axis, keep in enumerate(kept) if not keep)
        target[...] = reduce(views[0], axis=axes, keepdims=True)
        return result
    left, right = views
    if target.shape[0] > 1 and left.shape[0] > 1 and right.shape[0] == 1:
        right = np.ascontiguousarray(right)
        step = max(1, SLAB_ELEMENTS // left[0].size)
        for start in range(0, len(left), step):
            target[start : start + step] = _product(left[start : start + step], right, kept)
    else:
        target[...] = _product(left, right, kept)
    return result


def _by_loop(array: Array, access: Access, sizes: Mapping[str, int], padding: float = 0) -> Array:
    """A view with an axis for each loop, of length one where `access` doesn't use that loop."""
    margins, first = [], []
    for index, length in zip(access.indices, array.shape, strict=True):
        reaches = [step * (sizes[loop] - 1) for loop, step in index.terms]
        before = max(0, -index.offset - sum(reach for reach in reaches if reach < 0))
        after = max(0, index.offset + sum(reach for reach in reaches if reach > 0) + 1 - length)
        margins.append((before, after))
        first.append(slice(index.offset + before, None))
    if np.any(margins):
        array = np.pad(array, margins, constant_values=padding)
    axes = list(zip(access.indices, array.strides, strict=True))
    return as_strided(
        array[tuple(first)],
        [size if loop in access.loops else 1 for loop, size in sizes.items()],
        [sum(index.coefficient(loop) * stride for index, stride in axes) for loop in sizes],
    )


def _product(left: Array, right: Array, kept: Sequence[bool]) -> Array:
    """Sums `left * right` over the axes that aren't kept, as a batch of matrix products."""
    lengths = np.broadcast_shapes(left.shape, right.shape)
    batch: list[int] = []
    rows: list[int] = []
    columns: list[int] = []
    summed: list[int] = []
    for axis, keep in enumerate(kept):
        if not keep:
            summed.append(axis)
        elif right.shape[axis] == 1:
            rows.append(axis)
        else:
            (columns if left.shape[axis] == 1 else batch).append(axis)

    def matrices(array: Array, own: list[int], other: list[int]) -> Array:
        shape = [1 if axis in other else length for axis, length in enumerate(lengths)]
        ordered = np.broadcast_to(array, shape).transpose(batch + own + other + summed)
        return ordered.reshape([prod(lengths[a] for a in axes) for axes in (batch, own, summed)])

    sums = matrices(left, rows, columns) @ matrices(right, columns, rows).mT
    order = batch + rows + columns + summed
    result: Array = sums.reshape([lengths[axis] if kept[axis] else 1 for axis in order])
    return result.transpose(np.argsort(order))


def _epilogue(total: Array, parameters: Parameters, residual: Array | None) -> Array:
    shift = parameters.shift.astype(np.int64)
    scaled = (total * parameters.multiplier + (1 << (shift - 1))) >> shift
    blend = np.clip(scaled, *parameters.scaled_range) * parameters.scaled_gain + parameters.offset
    if residual is not None:
        blend += residual.astype(np.int64) * parameters.residual_gain
    output: Array = np.clip(blend >> BLEND_SHIFT, *parameters.output_range)
    return output.astype(np.int8) if parameters.table is None else parameters.table[output + 128]


def _checked(graph: Graph, name: str, inputs: Mapping[str, Array]) -> Array:
    if name not in inputs:
        raise BadInput(f"{graph.name} needs a value for its input {name!r}.")
    array, shape = np.asarray(inputs[name]), graph.tensors[name].shape
    if array.shape != shape:
        raise BadInput(f"Input {name!r} has shape {array.shape}, but {graph.name} needs {shape}.")
    if array.dtype.kind not in "iu" or array.min() < -128 or array.max() > 127:
        raise BadInput(f"Input {name!r} must hold integers from -128 to 127.")
    return array.astype(np.int8)
