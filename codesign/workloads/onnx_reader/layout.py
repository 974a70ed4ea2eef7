"""Nodes that compute nothing at run time: constants, reshapes and arithmetic on shapes."""

from dataclasses import replace
from math import prod

import numpy as np

from codesign.ir.quantise import Array, Scale
from codesign.workloads.onnx_reader.builder import Builder, Node, NodeReader, numpy_type
from codesign.workloads.onnx_reader.values import Constant, Unsupported, Value, check_size


def _constant(builder: Builder, node: Node) -> Value:
    ((kind, value),) = node.attributes.items()
    if kind == "value":
        return builder.store.constant(value)
    if not kind.startswith(("value_int", "value_float")):
        raise Unsupported(f"a constant given by {kind} is not supported")
    return Constant(np.array(value))


def _identity(builder: Builder, node: Node) -> Value:
    return node.value(0)


def _dropout(builder: Builder, node: Node) -> Value:
    if any(node.integers(2) or ()):
        raise Unsupported("it is in training mode; export the model for inference")
    return node.value(0)


def _cast(builder: Builder, node: Node) -> Value:
    value, dtype = node.value(0), numpy_type(node.attributes["to"])
    if isinstance(value, Constant):
        return Constant(value.real().astype(dtype)) if value.known else value
    if dtype.kind != "f":
        raise Unsupported(f"a cast to {dtype} at run time is not supported")
    if not value.dtype.startswith("float"):
        whole_numbers = Scale(1.0, -128 if value.dtype == "uint8" else 0)
        if builder.scales.setdefault(value.tensor, whole_numbers) != whole_numbers:
            raise Unsupported("it reads quantised values without their scale")
    return replace(value, dtype=dtype.name)


def _reshape(builder: Builder, node: Node) -> Value:
    value = node.value(0)
    shape = [
        value.shape[axis] if length == 0 else length
        for axis, length in enumerate(node.integers(1) or ())
    ]
    if shape.count(-1) == 1:
        shape[shape.index(-1)] = prod(value.shape) // -prod(shape)
    return value.reshaped(shape)


def _flatten(builder: Builder, node: Node) -> Value:
    value, axis = node.value(0), node.attributes.get("axis", 1)
    return value.reshaped((prod(value.shape[:axis]), prod(value.shape[axis:])))


def _squeeze(builder: Builder, node: Node) -> Value:
    value, axes = node.value(0), node.integers(1, "axes")
    return value.reshaped(np.squeeze(_shaped(value), tuple(axes) if axes else None).shape)


def _unsqueeze(builder: Builder, node: Node) -> Value:
    value, axes = node.value(0), node.integers(1, "axes")
    return value.reshaped(np.expand_dims(_shaped(value), axes or ()).shape)


def _transpose(builder: Builder, node: Node) -> Value:
    value = node.value(0)
    return value.transposed(node.attributes.get("perm") or range(len(value.shape))[::-1])


def _shape(builder: Builder, node: Node) -> Value:
    part = slice(node.attributes.get("start"), node.attributes.get("end"))
    return Constant(np.array(node.value(0).shape[part], np.int64))


def _gather(builder: Builder, node: Node) -> Value:
    table, indices = _known_arrays(node)
    axis = node.attributes.get("axis", 0)
    check_size((indices.size, table.size // table.shape[axis]))
    return Constant(np.asarray(np.take(table, indices, axis)))


def _concat(builder: Builder, node: Node) -> Value:
    arrays = _known_arrays(node)
    check_size([sum(array.size for array in arrays)])
    return Constant(np.concatenate(arrays, node.attributes["axis"]))


def _shaped(value: Value) -> Array:
    return np.broadcast_to(0, value.shape)


def _known_arrays(node: Node) -> list[Array]:
    arrays = [value.real() for value in node.inputs if isinstance(value, Constant) and value.known]
    if len(arrays) < len(node.inputs):
        raise Unsupported("it is supported only on constants")
    return arrays


READERS: dict[str, NodeReader] = {
    "Cast": _cast,
    "Concat": _concat,
    "Constant": _constant,
    "Dropout": _dropout,
    "Flatten": _flatten,
    "Gather": _gather,
    "Identity": _identity,
    "Reshape": _reshape,
    "Shape": _shape,
    "Squeeze": _squeeze,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
