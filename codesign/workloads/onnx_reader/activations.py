"""Functions of one value: clamps, and those that become a table."""

from collections.abc import Callable, Mapping
from functools import partial
from math import inf
from typing import Any

import numpy as np

from codesign.ir.quantise import Array
from codesign.workloads.onnx_reader.builder import Builder, Node, NodeReader
from codesign.workloads.onnx_reader.values import Constant, Unsupported, Value, View


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(x / 2)


def _hard_sigmoid(x: Array, alpha: float, beta: float) -> Array:
    return np.clip(alpha * x + beta, 0, 1)


# Each with the defaults of its attributes.
TABLES: dict[str, tuple[Callable[..., Array], dict[str, float]]] = {
    "HardSigmoid": (_hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": (lambda x: x * _hard_sigmoid(x, 1 / 6, 0.5), {}),
    "LeakyRelu": (lambda x, alpha: np.where(x < 0, alpha * x, x), {"alpha": 0.01}),
    "Sigmoid": (_sigmoid, {}),
    "Swish": (lambda x, alpha: x * _sigmoid(alpha * x), {"alpha": 1.0}),
    "Tanh": (np.tanh, {}),
}


def _table(
    function: Callable[..., Array], defaults: Mapping[str, Any], builder: Builder, node: Node
) -> Value:
    settings = {name: float(node.attributes.get(name, value)) for name, value in defaults.items()}
    return builder.add_pointwise(node, node.view(0), activation=partial(function, **settings))


def _relu(builder: Builder, node: Node) -> Value:
    return builder.add_pointwise(node, node.view(0), output_range=(0.0, inf))


def _clip(builder: Builder, node: Node) -> Value:
    def bound(position: int, attribute: str, default: float) -> float:
        value = node.optional(position)
        if isinstance(value, View):
            raise Unsupported("its bounds must be constant")
        if isinstance(value, Constant) and value.known:
            return float(value.real().item())
        return float(node.attributes.get(attribute, default))

    low, high = bound(1, "min", -inf), bound(2, "max", inf)
    if not low <= high:
        raise Unsupported(f"its lower bound, {low}, is not below its upper, {high}")
    return builder.add_pointwise(node, node.view(0), output_range=(low, high))


def gated(builder: Builder, node: Node, first: View, second: View) -> View:
    """`x * f(x)` as one table: SiLU and hard-swish are often exported like that."""
    for source, gate in ((first, second), (second, first)):
        layer = builder.layers.get(gate.tensor)
        aligned = (source.axes, source.shape) == (gate.axes, gate.shape)
        if layer and layer.activation and layer.source == source.tensor and aligned:
            function, rounding = layer.activation, builder.scales.get(gate.tensor)
            break
    else:
        raise Unsupported("a product of two run-time tensors is not supported")

    def activation(x: Array) -> Array:
        factor = rounding.real(rounding.quantise(function(x))) if rounding else function(x)
        return np.asarray(x * factor)

    return builder.add_pointwise(node, source, activation=activation)


READERS: dict[str, NodeReader] = {
    "Clip": _clip,
    "Relu": _relu,
    **{name: partial(_table, *table) for name, table in TABLES.items()},
}
