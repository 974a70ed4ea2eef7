"""What the board's processor does around the accelerator, for a model that needs both."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Value:
    """An array in the model's own layout and type."""

    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class HostOperation:
    """One NumPy operator of the driver. `kind` and `attributes` have ONNX's names and meaning."""

    name: str
    kind: str
    inputs: tuple[str, ...]  # an optional input that is left out has the empty name
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)  # as JSON can hold them
    reason: str = ""  # why the fabric doesn't do it
    macs: int = 0


@dataclass(frozen=True)
class Start:
    """One start of the accelerator, on the graph's next `layers`. It names ports of the graph."""

    writes: tuple[str, ...]
    layers: int
    reads: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class HostProgram:
    """Steps that pass named values to one another. A port carries the value of its `name`."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    steps: tuple[HostOperation | Start, ...]
    values: Mapping[str, Value]  # every one that a step names, constants too
    constants: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # none if shapes only
