"""The best tiling of a nest: rank them all by a formula, then price the leaders by the timeline."""

from functools import cache
from typing import NamedTuple

import numpy as np

from codesign.cost import work
from codesign.cost.layer import LayerCost, layer_cost
from codesign.errors import InfeasibleDesign
from codesign.hardware import buffers, isa
from codesign.hardware.accelerator import SCALE_BYTES
from codesign.hardware.buffers import Count, ceil_div, round_up
from codesign.hardware.nest import INPUTS_STAY, WEIGHTS_STAY, Nest, Tile, Tiling, hoisted
from codesign.hardware.platform import Platform

# The formula is optimistic, so a tiling that it scores no better than the best price so far cannot
# win. This many are priced at most.
_MAX_PRICED = 3
_WORTH_PRICING = 0.995
_MAX_COUNT = (1 << 16) - 1


class Ranked(NamedTuple):
    score: float
    nest: Nest
    tile: Tile
    order: tuple[str, ...]


def best_tiling(
    nests: list[Nest], platform: Platform, traffic_weight: float
) -> tuple[Nest, Tiling, LayerCost]:
    """Minimises cycles plus `traffic_weight` times the DRAM's busy cycles, over all of `nests`."""
    leaders = [entry for nest in nests for entry in _leaders(nest, platform, traffic_weight)]
    if not leaders:
        nest = min(nests, key=lambda nest: nest.taps * nest.source_block)
        a = platform.accelerator
        buffers.check_fits(nest, a, Tile(1, a.block_channels, 1, 1, nest.source_block))
        raise InfeasibleDesign("No tile of it fits the instruction's fields.", "instruction")
    priced: list[tuple[float, Nest, Tiling, LayerCost]] = []
    for score, nest, tile, order in sorted(leaders, key=lambda entry: entry.score)[:_MAX_PRICED]:
        if priced and score >= _WORTH_PRICING * min(entry[0] for entry in priced):
            break
        tiling = hoisted(nest, tile, order)
        cost = layer_cost(nest, platform, tiling)
        priced.append((cost.cycles + traffic_weight * cost.dram_cycles, nest, tiling, cost))
    return min(priced, key=lambda entry: entry[0])[1:]


def _leaders(nest: Nest, platform: Platform, traffic_weight: float) -> list[Ranked]:
    a = platform.accelerator
    if buffers.granule(nest, a) >> isa.WORD_BITS:
        return []
    for split in (False, True):
        tiles = _candidates(nest.extents, a.m, a.block_channels, nest.source_block, split)
        scores = _scores(nest, platform, tiles, traffic_weight)
        best = np.argsort(scores, axis=None, kind="stable")[:_MAX_PRICED]
        sizes = [np.broadcast_to(size, scores.shape[1:]) for size in tiles]
        leaders = []
        for order, *where in zip(*np.unravel_index(best, scores.shape), strict=True):
            if (score := float(scores[order, *where])) < np.inf:
                tile = Tile(*(int(size[*where]) for size in sizes))
                leaders.append(Ranked(score, nest, tile, (WEIGHTS_STAY, INPUTS_STAY)[order]))
        # Splitting the reduction reloads both operands for every block, so it is a last resort.
        if leaders:
            return leaders
    return []


def _even_sizes(extent: int) -> list[int]:
    """For each number of tiles, the smallest size that covers `extent` with so many."""
    return sorted({ceil_div(extent, count) for count in range(1, extent + 1)})


@cache
def _candidates(extents: Tile, m: int, block: int, source_block: int, split: bool) -> Tile:
    """Tile sizes along three axes of a grid: channels of either kind, rows and columns."""
    if split:
        planes = _even_sizes(extents.channels // source_block)
        depths = [(1, block, count * source_block) for count in planes]
        rows, columns = {1}, set(range(1, min(m, extents.columns) + 1))
    else:
        depths = [(1, count * block, extents.channels) for count in _even_sizes(extents.outputs // block)]
        depths += [(count, extents.outputs, extents.channels) for count in _even_sizes(extents.groups)[1:]]
        # Multiples of m leave no lane idle.
        rows = {*_even_sizes(extents.rows), *(min(extents.rows, m * count) for count in (1, 2, 3))}
        parts = [ceil_div(extents.columns, 1 << halvings) for halvings in range(12)]
        columns = {min(extents.columns, round_up(part, m)) for part in parts}
    groups, outputs, channels = np.array(depths).T[:, :, None, None]
    return Tile(
        groups, outputs, np.array(sorted(rows))[:, None], np.array(sorted(columns)), channels  # type: ignore[arg-type]
    )


def _scores(nest: Nest, platform: Platform, tile: Tile, traffic_weight: float) -> Count:
    """A score for each order of each tile, infinite where the tile doesn't fit."""
    a, extents = platform.accelerator, nest.extents
    counts = Tile(*map(ceil_div, extents, tile))
    last_rows = extents.rows - (counts.rows - 1) * tile.rows
    last_columns = extents.columns - (counts.columns - 1) * tile.columns

    # The four kinds of tile: whole or last in rows, whole or last in columns.
    rows = np.stack([tile.rows, last_rows])[:, None]
    columns = np.stack([tile.columns, last_columns])[None, :, None]
    kinds = buffers.input_plane(nest, a, rows, columns)
    row_repeats = np.stack([counts.rows - 1, np.ones_like(counts.rows)])[:, None]
    column_repeats = np.stack([counts.columns - 1, np.ones_like(counts.columns)])[None, :, None]
    repeats = row_repeats * column_repeats
    pixel_blocks = (repeats * kinds.pixel_blocks).sum(axis=(0, 1))
    plane_words = (repeats * kinds.rows * kinds.row_words).sum(axis=(0, 1))
    plane = buffers.InputPlane(*(np.max(figure, axis=(0, 1)) for figure in kinds))

    tile_weight_words = buffers.weight_words(nest, a, tile)
    fits = (
        kinds.legal.all(axis=(0, 1))
        & (plane.pixel_blocks <= _MAX_COUNT)
        & (plane.row_words <= _MAX_COUNT)
        & (buffers.input_slots(nest, a, tile, plane) <= a.input_depth)
        & (tile_weight_words <= a.weight_depth)
        & (buffers.residual_words(nest, a, tile) <= a.residual_depth)
        & (tile.groups * tile.outputs <= a.max_tile_outputs)
    )

    pixel_tiles = counts.rows * counts.columns
    instructions = counts.groups * counts.outputs * counts.channels * pixel_tiles
    channel_blocks = nest.groups * nest.outputs // a.block_channels
    array = channel_blocks * pixel_blocks * work.block_cycles(nest, platform, nest.channels)
    array = array + instructions * work.ARRAY_RESTART_CYCLES
    output_bytes = nest.groups * nest.outputs * extents.rows * extents.columns * nest.output_bytes
    scale_words = pixel_tiles * channel_blocks * (a.block_channels * SCALE_BYTES // a.bus_bytes)
    epilogue = output_bytes // a.epilogue_lanes + scale_words
    epilogue = epilogue + pixel_tiles * channel_blocks * work.SCALES_RESTART_CYCLES

    # An operand is read again for each tile of the other, unless it is the one that stays.
    split = counts.channels > 1
    stays = np.array([False, True])[:, None, None, None]
    input_reads = np.where(split | (~stays & (pixel_tiles > 1)), counts.outputs, 1)
    weight_reads = np.where(split | (stays & (counts.outputs > 1)), pixel_tiles, 1)
    parts = a.k // a.bus_bytes
    fill = input_reads * (nest.groups * nest.channels // nest.source_block * parts * plane_words)
    weight_words = weight_reads * buffers.weight_words(nest, a, extents)
    extra_words = instructions * (isa.INSTRUCTION_BYTES // a.bus_bytes) + scale_words
    residual_words = nest.residual * output_bytes // a.bus_bytes

    word_cycles = a.bus_bytes / platform.board.dram_bytes_per_cycle(platform.clock_mhz)
    whole_rows = tile.columns == extents.columns
    input_run = plane.row_words * parts * np.where(whole_rows & (nest.row_step == 1), plane.rows, 1)
    output_run = tile.columns * np.where(whole_rows, tile.rows, 1) * a.block_channels // a.bus_bytes
    input_word_cycles = work.dram_cycles(platform, input_run) / input_run
    output_word_cycles = work.dram_cycles(platform, output_run) / output_run
    dram = (
        fill * (_unpadded_share(nest) * input_word_cycles)
        + (weight_words * sum(a.stripes) + extra_words) * word_cycles
        + (output_bytes // a.bus_bytes + residual_words) * output_word_cycles
    )

    # Nothing overlaps the first load, or, when loads are the limit, the last tile's products.
    first_fill = tile.groups * (tile.channels // nest.source_block) * (plane.rows * plane.row_words * parts)
    first_load = np.maximum(
        np.maximum(first_fill, tile_weight_words * a.stripes[0]),
        (first_fill * _unpadded_share(nest) + tile_weight_words * sum(a.stripes)) * word_cycles,
    )
    computing = np.maximum(array, epilogue)
    loading = np.maximum(fill + extra_words + residual_words, weight_words * a.stripes[0])
    cycles = np.maximum(
        np.maximum(computing + first_load, dram), loading + computing / instructions
    )
    # Where the DRAM is the limit, the ends of the layer leave it idle for about a tile.
    cycles = np.maximum(cycles, dram + (computing - dram * 0.5).clip(0) / instructions)
    return np.where(fits, cycles + traffic_weight * dram, np.inf)


def _unpadded_share(nest: Nest) -> float:
    share = 1.0
    for axis in (nest.rows, nest.columns):
        share *= min(1, axis.source_size / ((axis.size - 1) * axis.stride + axis.reach))
    return share
