"""The least latency and energy that any tiling could give an accelerator, without finding one.

The bounds of `cost.bounds` hold for every program. These hold for the tilings that `mapping`
makes, priced by `cost`, and so can be much tighter. `docs/bounds.md` has the argument. Buffer
depths may be arrays, so that one call covers every size of one datapath.
"""

from collections import Counter
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np

from codesign.cost.bounds import needs
from codesign.cost.energy import energy_parts_mj
from codesign.cost.work import block_cycles
from codesign.hardware import buffers
from codesign.hardware.accelerator import SCALE_BYTES, Accelerator
from codesign.hardware.buffers import Count, ceil_div
from codesign.hardware.nest import Axis, Nest
from codesign.ir.graph import Graph
from codesign.mapping.bands import uses
from codesign.mapping.channels import root
from codesign.mapping.placement import placements, problems
from codesign.search.task import Task

_ROUNDING = 1 - 1e-9  # so that a floor which is met exactly is not above the figure


class _Sizes(NamedTuple):
    """Of a nest, or as arrays of many. A band may skip the rows that no later layer reads."""

    groups: Count
    blocks: Count  # of outputs, in one group
    pixels: Count
    block_cycles: Count
    block_words: Count
    plane_weight_words: Count  # of one block, for one plane of the source
    weight_words: Count
    window_words: Count  # what one pixel reads, in one group
    fill_words: Count  # in one group, with padding
    input_bytes: Count
    output_bytes: Count
    residual: Count
    # The least `keep` that could hold the source, the residual and the output, in bytes.
    source_keep: Count
    residual_keep: Count
    output_keep: Count


class _Table(NamedTuple):
    sizes: _Sizes
    firsts: list[int]  # where the nests of each distinct layer start
    repeats: Count


class Floor:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._tables: dict[tuple[str, int, int], _Table] = {}

    def __call__(
        self, accelerator: Accelerator, luts: Count, depths: Mapping[str, Count] | None = None
    ) -> tuple[Count, Count]:
        """Latency in ms and energy in mJ, with `depths` in place of the accelerator's own."""
        a, platform = accelerator, self._task.platform(accelerator)
        table = self._table(a)
        depth = {
            knob: np.asarray((depths or vars(a))[knob])[..., None]
            for knob in ("input_depth", "weight_depth", "residual_depth", "keep_depth")
        }
        rate = platform.board.dram_bytes_per_cycle(platform.clock_mhz)
        cycles, array_cycles, dram_bytes = (
            np.minimum.reduceat(figure, table.firsts, axis=-1) @ table.repeats
            for figure in _nest_floors(table.sizes, a, rate, **depth)
        )
        energy_mj = sum(energy_parts_mj(platform, cycles, array_cycles, dram_bytes, luts).values())
        latency_ms = cycles / platform.clock_mhz / 1e3 + sum(self._task.host_ms)
        return latency_ms * _ROUNDING, energy_mj * _ROUNDING

    def _table(self, a: Accelerator) -> _Table:
        key = (a.intrinsic_name, a.n, a.k)
        if key not in self._tables:
            layers = Counter(
                options for graph in self._task.graphs for options in self._layer_sizes(graph, a)
            )
            columns = np.array([sizes for options in layers for sizes in options], float).T
            firsts = np.cumsum([0, *map(len, layers)])[:-1].tolist()
            self._tables[key] = _Table(
                _Sizes(*columns), firsts, np.array([*layers.values()], float)
            )
        return self._tables[key]

    def _layer_sizes(self, graph: Graph, a: Accelerator) -> list[tuple[_Sizes, ...]]:
        platform, found = self._task.platform(a), []
        for layer, problem, need in zip(graph.layers, problems(graph), needs(graph), strict=True):
            names = (layer.source, layer.residual, layer.output)
            keep_bytes = tuple(_least_keep_bytes(graph, name) for name in names)
            nests = [placement.nest for placement in placements(problem, a)]
            found.append(
                tuple(
                    _sizes(
                        nest, a, need.rows, block_cycles(nest, platform, nest.channels), keep_bytes
                    )
                    for nest in nests
                )
            )
        return found


def _least_keep_bytes(graph: Graph, name: str | None) -> float:
    """A row of the tensor, if it can be kept at all."""
    if name is None:
        return np.inf
    tensor, use = root(graph, name), uses(graph)
    if use.first_write[tensor] < 0 or use.last_read.get(tensor, np.inf) == np.inf:
        return np.inf
    return prod(graph.tensors[tensor].shape[1:])


def _reached(axis: Axis, outputs: Any) -> tuple[int, int]:
    """How many positions `outputs` read, and how many of those are not padding."""
    taps = axis.dilation * np.arange(axis.taps) - axis.padding
    positions = axis.stride * np.array(outputs)[:, None] + taps
    inside = positions[(positions >= 0) & (positions < axis.source_size)]
    return len(np.unique(positions)), len(np.unique(inside))


def _sizes(
    nest: Nest, a: Accelerator, rows: tuple[int, ...], cycles: int, keep_bytes: tuple[float, ...]
) -> _Sizes:
    filled_rows, read_rows = _reached(nest.rows, rows)
    filled_columns, read_columns = _reached(nest.columns, range(nest.columns.size))
    pixels, pixel_words = len(rows) * nest.columns.size, nest.channels // a.k
    return _Sizes(
        nest.groups,
        nest.outputs // a.block_channels,
        pixels,
        cycles,
        buffers.block_words(nest, a, nest.channels),
        buffers.block_words(nest, a, nest.source_block),
        buffers.weight_words(nest, a, nest.extents),
        nest.taps * pixel_words,
        filled_rows * filled_columns * pixel_words,
        read_rows * read_columns * nest.groups * nest.channels,
        pixels * nest.groups * nest.outputs * nest.output_bytes,
        nest.residual,
        *keep_bytes,
    )


def _nest_floors(
    s: _Sizes,
    a: Accelerator,
    dram_bytes_per_cycle: float,
    input_depth: Count,
    weight_depth: Count,
    residual_depth: Count,
    keep_depth: Count,
) -> tuple[Count, Count, Count]:
    """Cycles, array cycles and DRAM bytes of each nest, along the last axis."""
    pixel_blocks = np.ceil(s.pixels / a.m)
    array_cycles = s.groups * s.blocks * pixel_blocks * s.block_cycles
    scale_bytes = s.groups * s.blocks * (a.block_channels * SCALE_BYTES)
    computing = np.maximum(array_cycles, s.output_bytes / a.epilogue_lanes)
    keep_bytes = keep_depth * a.bus_bytes
    source_in_dram = keep_bytes < s.source_keep
    fixed_bytes = scale_bytes + s.output_bytes * (
        (keep_bytes < s.output_keep) + s.residual * (keep_bytes < s.residual_keep)
    )
    extra_cycles = (scale_bytes + s.residual * s.output_bytes) / a.bus_bytes
    fill_cycles = s.groups * (a.k // a.bus_bytes)

    def floors(
        weight_reads: Count, fill_words: Count, input_bytes: Count, first_words: Count
    ) -> tuple[Count, Count]:
        words = weight_reads * s.weight_words
        dram_bytes = words * (a.n * a.k) + source_in_dram * input_bytes + fixed_bytes
        loading = np.maximum(fill_words * fill_cycles + extra_cycles, words * a.stripes[0])
        # The array waits for the first tile of weights.
        on_chip = np.maximum(computing + first_words * a.stripes[0], loading)
        return np.maximum(on_chip, dram_bytes / dram_bytes_per_cycle), dram_bytes

    # Splitting the reduction reloads both operands for each block of sums.
    refills = s.blocks * np.maximum(s.fill_words, pixel_blocks * s.window_words)
    split = floors(pixel_blocks, refills, s.blocks * s.input_bytes, s.plane_weight_words)

    # Otherwise one operand stays, and the other is read again for each of its tiles.
    input_words = a.m * input_depth
    tile_blocks = np.minimum(weight_depth // s.block_words, a.max_tile_outputs // a.block_channels)
    output_tiles = ceil_div(s.blocks, np.maximum(tile_blocks, 1))
    residual_tiles = s.residual * s.pixels * a.block_channels / (residual_depth * a.bus_bytes)
    pixel_tiles = np.ceil(np.maximum(s.fill_words / input_words, residual_tiles))
    weights_stay = floors(
        1, output_tiles * s.fill_words, output_tiles * s.input_bytes, s.block_words
    )
    inputs_stay = floors(pixel_tiles, s.fill_words, s.input_bytes, s.block_words)
    whole = (tile_blocks > 0) & (s.window_words <= input_words)
    cycles, dram_bytes = (
        np.minimum(cut, np.where(whole, np.minimum(first, second), np.inf))
        for cut, first, second in zip(split, weights_stay, inputs_stay, strict=True)
    )
    return cycles, array_cycles, dram_bytes
