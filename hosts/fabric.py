"""What the driver needs of an accelerator, whether on a board or simulated."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Buffer(Protocol):
    """Contiguous memory that the processor sees through a cache, and the accelerator does not."""

    data: NDArray[np.uint8]
    device_address: int

    def flush(self, start: int, end: int) -> None:
        """Lets the accelerator see what the processor wrote to these bytes."""

    def invalidate(self, start: int, end: int) -> None:
        """Lets the processor see what the accelerator wrote to these bytes."""


class Fabric(Protocol):
    poll_interval_s: float

    def allocate(self, size_bytes: int) -> Buffer:
        """The one buffer, which lives until `close`. No register is touched before this."""

    def read(self, register: str) -> int: ...

    def write(self, register: str, value: int) -> None: ...

    def deadline_s(self, predicted_cycles: int) -> float:
        """How long a run may take before it counts as hung."""

    def close(self) -> None: ...
