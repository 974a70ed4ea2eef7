"""Whole memory images of a program, for running it with no driver."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codesign.compiler.ports import port_record
from codesign.compiler.program import Program
from codesign.hosts.tensors import pack, unpack
from codesign.mapping.design import Design

Tensors = Mapping[str, NDArray[Any]]


def memory_image(design: Design, program: Program, inputs: Tensors) -> bytes:
    """Memory before the start, given tensors by name. A port that `inputs` lacks is left zero."""
    memory = np.zeros(program.memory_bytes, np.uint8)
    parts = [(0, program.instructions), (program.constants_offset, program.constants)]
    for port in design.graph.inputs:
        if port.tensor in inputs:
            record = port_record(design, program, port)
            parts.append((record["offset"], bytes(pack(record, inputs[port.tensor]))))
    for offset, data in parts:
        memory[offset : offset + len(data)] = np.frombuffer(data, np.uint8)
    return memory.tobytes()


def read_outputs(design: Design, program: Program, memory: bytes) -> dict[str, NDArray[Any]]:
    """The output tensors, by name, in the memory that a run left."""
    records = {port.tensor: port_record(design, program, port) for port in design.graph.outputs}
    return {name: unpack(record, memory[record["offset"] :]) for name, record in records.items()}
