"""What an ONNX value is to the reader: a constant, or a view of one of our tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from codesign.ir.quantise import Array

Axis = tuple[int, int]  # a number that tells it from the tensor's other axes, and its length

MAX_TENSOR_ELEMENTS = 2**27
MAX_CONSTANT_ELEMENTS = 2**30


class Unsupported(Exception):
    """The reason why a node cannot be read."""


def check_size(shape: Sequence[int], limit: int = MAX_TENSOR_ELEMENTS) -> None:
    if min(shape, default=1) < 1:
        raise Unsupported(f"the shape {list(shape)} has a size below 1")
    if prod(shape) > limit:
        raise Unsupported(f"the shape {list(shape)} is past the limit of {limit:,} elements")


@dataclass(frozen=True, eq=False)
class Constant:
    """`array` times `steps`. If the file lacks the values, `array` has only the right shape."""

    array: Array
    known: bool = True
    steps: Array | None = None  # of the same shape, if the model stores these as integers

    @classmethod
    def absent(cls, shape: Sequence[int]) -> "Constant":
        check_size(shape, MAX_CONSTANT_ELEMENTS)
        return cls(np.broadcast_to(np.float32(1), shape), known=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def real(self) -> Array:
        return self.array if self.steps is None else self.array * self.steps

    def reshaped(self, shape: Sequence[int]) -> "Constant":
        steps = None if self.steps is None else self.steps.reshape(shape)
        return Constant(self.array.reshape(shape), self.known, steps)

    def transposed(self, order: Sequence[int]) -> "Constant":
        steps = None if self.steps is None else self.steps.transpose(order)
        return Constant(self.array.transpose(order), self.known, steps)


@dataclass(frozen=True)
class View:
    """The elements of `tensor`, taken in the order of `axes` and given `shape`.

    Reshape and Transpose make a new view and move nothing. Axes of length one are left out.
    """

    tensor: str
    axes: tuple[Axis, ...]
    shape: tuple[int, ...]
    dtype: str = "float32"

    @classmethod
    def whole(cls, tensor: str, shape: Sequence[int], dtype: str = "float32") -> "View":
        check_size(shape)
        axes = tuple(axis for axis in enumerate(shape) if axis[1] > 1)
        return cls(tensor, axes, tuple(shape), dtype)

    def reshaped(self, shape: Sequence[int]) -> "View":
        if prod(shape) != prod(self.shape) or min(shape, default=1) < 1:
            raise Unsupported(f"the shape {list(self.shape)} cannot become {list(shape)}")
        return replace(self, shape=tuple(shape))

    def transposed(self, order: Sequence[int]) -> "View":
        if sorted(order) != list(range(len(self.shape))):
            raise Unsupported(f"{list(order)} is not an order of {len(self.shape)} axes")
        shape = tuple(self.shape[dimension] for dimension in order)
        moved = [dimension for dimension in order if self.shape[dimension] > 1]
        if moved == sorted(moved):
            return replace(self, shape=shape)
        groups = self.groups()
        axes = tuple(axis for dimension in order for axis in groups[dimension])
        return replace(self, axes=axes, shape=shape)

    def groups(self) -> list[list[Axis]]:
        """The axes that make up each dimension of `shape`."""
        remaining = list(self.axes)
        groups = []
        for length in self.shape:
            group: list[Axis] = []
            while prod(size for _, size in group) < length:
                group.append(remaining.pop(0))
            if prod(size for _, size in group) != length:
                raise Unsupported("it would move data, since a Reshape has split an axis")
            groups.append(group)
        return groups


Value = Constant | View
