"""Lower bounds that no schedule can beat, however it tiles or fuses layers.

Every product of a weight and a real input takes a multiplier for a cycle. Every weight and input
that some product uses crosses from DRAM at least once, and so does every output.
"""

from functools import cache
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from codesign.hardware.platform import Platform
from codesign.ir.graph import Graph
from codesign.ir.operator import Operator


class Compulsory(NamedTuple):
    macs: int  # taps on padding left out
    weight_bytes: int
    dram_bytes: int


def compulsory(graph: Graph) -> Compulsory:
    macs = weight_bytes = 0
    read_bytes = dict.fromkeys((port.tensor for port in graph.inputs), 0)
    for layer in graph.layers:
        products, weights, inputs = _used(layer.operator, graph.tensors[layer.source].shape)
        macs += products
        weight_bytes += weights
        if layer.source in read_bytes:
            read_bytes[layer.source] = max(read_bytes[layer.source], inputs)
    results = [graph.tensors[name] for name in {port.tensor for port in graph.outputs}]
    written = sum(prod(tensor.shape) * np.dtype(tensor.dtype).itemsize for tensor in results)
    return Compulsory(macs, weight_bytes, weight_bytes + sum(read_bytes.values()) + written)


def bound_cycles(need: Compulsory, platform: Platform) -> int:
    a = platform.accelerator
    return ceil(
        max(
            need.macs / a.macs_per_cycle,
            need.weight_bytes / (a.weight_ports * a.bus_bytes),
            need.dram_bytes / platform.board.dram_bytes_per_cycle(platform.clock_mhz),
        )
    )


@cache
def _used(operator: Operator, source_shape: tuple[int, ...]) -> tuple[int, int, int]:
    """How many products, weights and inputs meet inside the source, an axis at a time."""
    source, *weight = operator.operands
    sizes = operator.sizes
    weight_loops = weight[0].loops if weight else frozenset()
    products = prod(size for loop, size in sizes.items() if loop not in source.loops)
    weights = prod(sizes[loop] for loop in weight_loops - source.loops)
    inputs = 1
    for index, extent in zip(source.indices, source_shape, strict=True):
        grids = np.ix_(*(step * np.arange(sizes[loop]) for loop, step in index.terms))
        position = np.asarray(index.offset + sum(grids))
        inside = (position >= 0) & (position < extent)
        others = tuple(axis for axis, loop in enumerate(index.loops) if loop not in weight_loops)
        products *= int(inside.sum())
        weights *= int(inside.any(axis=others).sum())
        inputs *= len(np.unique(position[inside]))
    return (products, weights, inputs) if weight else (0, 0, inputs)
