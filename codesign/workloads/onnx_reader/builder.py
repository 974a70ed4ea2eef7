"""The network under construction, as the readers of single nodes see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
import onnx

from codesign.ir.graph import Port
from codesign.ir.operator import Operator
from codesign.ir.quantise import Array, RealLayer, Scale
from codesign.workloads import operators
from codesign.workloads.network import Shape
from codesign.workloads.onnx_reader.file import TensorStore
from codesign.workloads.onnx_reader.values import Axis, Constant, Unsupported, Value, View

MOST_COLOURS = 4


@dataclass(frozen=True)
class Node:
    name: str  # of the layer that it becomes
    inputs: Sequence[Value | None]
    attributes: dict[str, Any]
    output: str

    def optional(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def value(self, position: int) -> Value:
        if (value := self.optional(position)) is None:
            raise Unsupported(f"it lacks input {position + 1}")
        return value

    def view(self, position: int) -> View:
        """An input that is computed at run time, and is in real numbers."""
        value = self.value(position)
        if not isinstance(value, View):
            raise Unsupported(f"its input {position + 1} must not be a constant")
        if not value.dtype.startswith("float"):
            raise Unsupported(f"it computes on {value.dtype}; put a DequantizeLinear before it")
        return value

    def integers(self, position: int, attribute: str = "") -> list[int] | None:
        """A list that later opsets take as an input and earlier ones as `attribute`."""
        value = self.optional(position)
        if value is None:
            return self.attributes.get(attribute)
        if not isinstance(value, Constant) or not value.known:
            raise Unsupported(f"its input {position + 1} must be a constant that the file holds")
        return [int(item) for item in value.array.ravel()]


@dataclass
class Builder:
    store: TensorStore
    model_inputs: dict[str, View] = field(default_factory=dict)
    ports: dict[str, Port] = field(default_factory=dict)  # inputs, once a layer has read them
    layers: dict[str, RealLayer] = field(default_factory=dict)  # by output
    pointwise: set[str] = field(default_factory=set)
    shapes: dict[str, Shape] = field(default_factory=dict)
    stored_axes: dict[str, tuple[Axis, ...]] = field(default_factory=dict)
    scales: dict[str, Scale] = field(default_factory=dict)

    def constant(self, value: Value, what: str) -> Constant:
        """`value` as a constant. A model saved without its weights lists them as inputs."""
        if isinstance(value, Constant):
            if value.known and not np.isfinite(value.array).all():
                raise Unsupported(f"there is an infinity or a NaN in its {what}")
            return value
        if value.tensor not in self.model_inputs or value.tensor in self.shapes:
            raise Unsupported(f"its {what} must be constant")
        if self.store.need_weights:
            raise self.store.lacks(f"values for {value.tensor!r}, which it lists as an input")
        return Constant.absent(value.shape)

    def settle(self, view: View, shape: Shape) -> None:
        """An input is stored in the order, and with the shape, that its first reader asks for."""
        if view.tensor in self.shapes:
            return
        self.shapes[view.tensor], self.stored_axes[view.tensor] = shape, view.axes
        if whole := self.model_inputs.get(view.tensor):
            ones = [dimension for dimension, length in enumerate(whole.shape) if length == 1]
            axes = (*ones, *(dimension for dimension, _ in view.axes))
            self.ports[view.tensor] = Port(view.tensor, view.tensor, whole.shape, whole.dtype, axes)

    def require(self, view: View, shape: Shape) -> None:
        """Checks that `view` runs through a tensor of `shape` in the order it is stored."""
        self.settle(view, shape)
        if self.shapes[view.tensor] != shape or self.stored_axes[view.tensor] != view.axes:
            raise Unsupported("it would move data, after a Reshape or Transpose of its input")

    def has_channels_last(self, view: View, leading: int) -> bool:
        """Whether the `leading` dimensions of `view` are its pixels, and the rest its channels."""
        *rows, columns = (1, *view.shape[:leading])
        channels = prod(view.shape[leading:])
        self.settle(view, (prod(rows), columns, channels))
        return (
            self.shapes[view.tensor][2] == channels and self.stored_axes[view.tensor] == view.axes
        )

    def stored_shape(self, view: View) -> Shape:
        """For a reader that takes any layout. An input that has none yet gets the likeliest."""
        if view.tensor not in self.shapes:
            shape = view.shape
            if len(shape) == 4 and not shape[3] <= MOST_COLOURS < shape[1]:
                view = view.transposed((0, 2, 3, 1))
            *rows, columns, channels = (1, *view.shape)
            self.settle(view, (prod(rows), columns, channels))
        return self.shapes[view.tensor]

    def add_layer(self, node: Node, operator: Operator, source: View, **fields: Any) -> View:
        """Appends a layer, and gives its output as 1 × rows × columns × channels."""
        rows, columns, channels = operator.shape(operator.output)
        view = View.whole(node.output, (1, rows, columns, channels))
        for name, default in (("gain", 1.0), ("bias", 0.0)):
            fields[name] = np.broadcast_to(np.asarray(fields.get(name, default), float), channels)
        self.layers[node.output] = RealLayer(
            node.name, operator, source.tensor, node.output, **fields
        )
        self.settle(view, (rows, columns, channels))
        return view

    def add_pointwise(
        self, node: Node, source: View, operator: Operator | None = None, **fields: Any
    ) -> View:
        """Appends a layer that keeps its source's layout, and that fusion may fold away."""
        self.add_layer(
            node, operator or operators.copy(self.stored_shape(source)), source, **fields
        )
        self.pointwise.add(node.output)
        self.stored_axes[node.output] = self.stored_axes[source.tensor]
        return replace(source, tensor=node.output)

    def strides(self, view: View) -> list[tuple[int, int]]:
        """Lengths and strides that are equal for views that run through memory alike."""
        stored = self.stored_axes[view.tensor]
        runs: list[tuple[int, int]] = []
        for axis in view.axes:
            length, stride = axis[1], prod(size for _, size in stored[stored.index(axis) + 1 :])
            if runs and runs[-1][1] == length * stride:
                length *= runs.pop()[0]
            runs.append((length, stride))
        return runs

    def output_port(self, name: str, view: View) -> Port:
        stored = self.stored_axes[view.tensor]
        axes = list(range(len(view.shape)))
        if view.axes != stored:
            groups = view.groups()
            axes.sort(key=lambda axis: stored.index(groups[axis][0]) if groups[axis] else -1)
            if view.transposed(axes).axes != stored:
                raise Unsupported("it merges channels with rows or columns; end the model earlier")
        return Port(name, view.tensor, view.shape, view.dtype, tuple(axes))


NodeReader = Callable[[Builder, Node], Value]


def numpy_type(element_type: int) -> np.dtype[Any]:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element_type))


def vector(builder: Builder, value: Value | None, what: str, default: float) -> Array:
    """A small constant, flattened, or `default` if it is left out or its values are absent."""
    constant = None if value is None else builder.constant(value, what)
    if constant is None or not constant.known:
        return np.array([default])
    return constant.real().astype(np.float64).ravel()
