"""Where tensors live in DRAM. A tensor's place is used again once its last reader has run."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from codesign.hardware.buffers import round_up
from codesign.ir.graph import Graph
from codesign.mapping.placement import Layout, Placement

# A whole burst of the widest bus, which keeps most bursts clear of 4 KiB boundaries.
ALIGNMENT_BYTES = 256


class TensorPlan(NamedTuple):
    offsets: dict[str, int]  # in bytes
    layouts: dict[str, Layout]
    total_bytes: int


def plan_tensors(graph: Graph, placements: Sequence[Placement], block: int) -> TensorPlan:
    layouts = {name: Layout(tensor.shape[:2], block) for name, tensor in graph.tensors.items()}
    channels = {name: round_up(tensor.shape[2], block) for name, tensor in graph.tensors.items()}
    last_use: dict[str, float] = {}
    for index, (layer, placement) in enumerate(zip(graph.layers, placements, strict=True)):
        nest = placement.nest
        layouts[layer.source] = placement.source_layout
        # Merged groups may pad a tensor beyond its last block.
        uses = [(layer.source, nest.channels), (layer.output, nest.outputs), (layer.residual, nest.outputs)]
        for name, per_group in uses:
            if name:
                channels[name] = max(channels[name], nest.groups * per_group)
                last_use[name] = index
    last_use |= {port.tensor: np.inf for port in graph.outputs}

    offsets: dict[str, int] = {}
    live: list[tuple[int, int, float]] = []  # start, end, last use
    total_bytes = 0
    births = [(0, port.tensor) for port in graph.inputs]
    for index, name in [*births, *enumerate(layer.output for layer in graph.layers)]:
        item_bytes = np.dtype(graph.tensors[name].dtype).itemsize
        size = round_up(prod(layouts[name].size) * channels[name] * item_bytes, ALIGNMENT_BYTES)
        live = sorted(entry for entry in live if entry[2] >= index)
        offset = 0
        for start, end, _ in live:
            if offset + size <= start:
                break
            offset = end
        offsets[name] = offset
        live.append((offset, offset + size, last_use.get(name, index)))
        total_bytes = max(total_bytes, offset + size)
    return TensorPlan(offsets, layouts, total_bytes)
