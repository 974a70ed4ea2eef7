"""What each instruction of a tiling asks of each process."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from codesign.hardware import buffers, isa
from codesign.hardware.accelerator import BURST_WORDS, SCALE_BYTES
from codesign.hardware.buffers import Count
from codesign.hardware.nest import Axis, Nest, Tile, Tiling
from codesign.hardware.platform import Platform

# Dead cycles of the Verilog: between two instructions in the array, around the scales of a block
# of channels, and between two input tiles in fill.
ARRAY_RESTART_CYCLES = 3
SCALES_RESTART_CYCLES = 2
FILL_RESTART_CYCLES = 3

# A long loop is cut to its first tiles, the last of which stands for the middle, and its last.
_HEAD_TILES, _TAIL_TILES = 4, 3


class Job(NamedTuple):
    cycles: float  # with the DRAM to itself and never waiting for it
    dram_cycles: float  # of the DRAM's whole bandwidth
    bytes: int


class Step(NamedTuple):
    """One instruction, standing for `repeats` like it."""

    repeats: int
    inputs: Job | None
    weights: Job | None
    extras: Job  # the instruction itself, scales and residuals, which share the inputs' port
    array_cycles: int
    finish: Job  # the epilogue and store
    scale_bytes: int
    residual_bytes: int


def dram_cycles(platform: Platform, run_words: Count, runs: Count = 1) -> Count:
    """How long the DRAM is busy with runs of consecutive words, short bursts paying in full."""
    bus_bytes, least = platform.accelerator.bus_bytes, platform.board.dram_min_burst_bytes
    tail = run_words % BURST_WORDS * bus_bytes
    tail = tail + ((tail > 0) & (tail < least)) * (least - tail)
    charged = run_words // BURST_WORDS * max(BURST_WORDS * bus_bytes, least) + tail
    return runs * charged / platform.board.dram_bytes_per_cycle(platform.clock_mhz)


def loaded_span(axis: Axis, start: int, size: int, step: int = 1) -> tuple[int, int, int]:
    """For `size` outputs from `start`: padding before the data, elements read, and the first."""
    first = start * axis.stride - axis.padding
    length = ((size - 1) * axis.stride + axis.reach - 1) // step + 1
    before = min(length, max(0, buffers.ceil_div(-first, step)))
    end = max(before, min(length, buffers.ceil_div(axis.source_size - first, step)))
    return before, end - before, first + before * step


@cache
def used_count(axis: Axis) -> int:
    """How many of the source's elements some output reads."""
    outputs, taps = np.ix_(np.arange(axis.size), np.arange(axis.taps))
    read = np.unique(axis.stride * outputs + axis.dilation * taps - axis.padding)
    return int(((read >= 0) & (read < axis.source_size)).sum())


@cache
def least_rows_read(axis: Axis) -> float:
    """Source rows for each row of outputs, in the band that reads the fewest."""
    step = min(axis.stride, axis.reach)
    ends = ((0, 1), (axis.size - 1, 1))
    return min(axis.source_size / axis.size, step, *(loaded_span(axis, *end)[1] for end in ends))


def merged_runs(run: int, rows: int, planes: int, whole_rows: bool, whole_planes: bool) -> Count:
    """Run length, rows and planes of a transfer, once runs that touch are joined."""
    if whole_rows and whole_planes:
        return run * rows * planes, 1, 1
    return (run * rows, 1, planes) if whole_rows else (run, rows, planes)


def sampled_tiles(extent: int, size: int) -> list[tuple[int, int, int]]:
    """The start, size and repeats of the tiles that stand for a loop."""
    count = buffers.ceil_div(extent, size)
    skipped = max(0, count - _HEAD_TILES - _TAIL_TILES)
    some = [*range(min(count, _HEAD_TILES)), *range(_HEAD_TILES + skipped, count)]
    return [
        (i * size, min(size, extent - i * size), 1 + skipped * (i == _HEAD_TILES - 1)) for i in some
    ]


def steps(nest: Nest, platform: Platform, tiling: Tiling) -> Iterator[Step]:
    position = [Tile._fields.index(loop) for loop in tiling.order]
    loops = [sampled_tiles(nest.extents[i], tiling.tile[i]) for i in position]
    place = [position.index(i) for i in range(len(position))]
    input_jobs: dict[tuple[object, ...], Job] = {}
    products: dict[tuple[Tile, bool], tuple[Job, Job, int, Job, int, int]] = {}
    previous: tuple[tuple[int, int, int], ...] | None = None
    for here in product(*loops):
        group, output, row, column, channel = (here[i] for i in place)
        tile = Tile(group[1], output[1], row[1], column[1], channel[1])
        last = channel[0] + channel[1] == nest.channels
        if (tile, last) not in products:
            products[tile, last] = _product(nest, platform, tile, last)
        weights, *rest = products[tile, last]

        inputs = None
        if previous is None or here[: tiling.input_level] != previous[: tiling.input_level]:
            key = (group[1], row, column, channel[1])
            if key not in input_jobs:
                input_jobs[key] = _input_job(nest, platform, tile, row[0], column[0])
            inputs = input_jobs[key]
        stay = previous and here[: tiling.weight_level] == previous[: tiling.weight_level]
        repeats = group[2] * output[2] * row[2] * column[2] * channel[2]
        yield Step(repeats, inputs, None if stay else weights, *rest)  # type: ignore[arg-type]
        previous = here


def _input_job(nest: Nest, platform: Platform, tile: Tile, row: int, column: int) -> Job:
    a = platform.accelerator
    plane = buffers.input_plane(nest, a, tile.rows, tile.columns)
    planes = tile.groups * tile.channels // nest.source_block
    _, rows, _ = loaded_span(nest.rows, row, tile.rows, nest.row_step)
    _, columns, _ = loaded_span(nest.columns, column, tile.columns)
    run, runs, run_planes = merged_runs(
        columns * nest.source_block // a.bus_bytes,
        rows,
        planes,
        whole_rows=columns == nest.columns.source_size and nest.row_step == 1,
        whole_planes=rows == nest.rows.source_size,
    )
    fill_cycles = planes * plane.rows * plane.row_words * (a.k // a.bus_bytes)
    return Job(
        fill_cycles + FILL_RESTART_CYCLES,
        0 if nest.kept.source else dram_cycles(platform, run, runs * run_planes),
        run * runs * run_planes * a.bus_bytes,
    )


def _product(
    nest: Nest, platform: Platform, tile: Tile, last: bool
) -> tuple[Job, Job, int, Job, int, int]:
    """The fields of a Step from `weights` on."""
    a = platform.accelerator
    words = buffers.weight_words(nest, a, tile)
    weights = Job(
        words * a.stripes[0],
        sum(dram_cycles(platform, words * stripe) for stripe in a.stripes),
        words * a.n * a.k,
    )

    blocks = tile.groups * tile.outputs // a.block_channels
    pixel_blocks = buffers.input_plane(nest, a, tile.rows, tile.columns).pixel_blocks
    array_cycles = blocks * pixel_blocks * block_cycles(nest, platform, tile.channels)

    pixel_words = last * a.block_channels * nest.output_bytes // a.bus_bytes
    run, runs, planes = merged_runs(
        tile.columns * pixel_words,
        tile.rows,
        blocks,
        whole_rows=tile.columns == nest.columns.size and nest.output_step[0] == 1,
        whole_planes=tile.rows == nest.rows.size,
    )
    if nest.output_step[1] > 1:
        run, runs, planes = pixel_words, tile.rows * tile.columns, blocks
    stored_bytes = run * runs * planes * a.bus_bytes
    store_dram_cycles = dram_cycles(platform, run, runs * planes)
    scale_bytes = last * blocks * a.block_channels * SCALE_BYTES
    scale_words = scale_bytes // a.bus_bytes
    epilogue_cycles = stored_bytes // a.epilogue_lanes + scale_words
    finish = Job(
        epilogue_cycles + last * blocks * SCALES_RESTART_CYCLES,
        0 if nest.kept.output else store_dram_cycles,
        stored_bytes,
    )

    residual_bytes = nest.residual * stored_bytes
    extra_bytes = isa.INSTRUCTION_BYTES + scale_bytes + residual_bytes
    bytes_per_cycle = platform.board.dram_bytes_per_cycle(platform.clock_mhz)
    extras = Job(
        extra_bytes // a.bus_bytes,
        isa.INSTRUCTION_BYTES / bytes_per_cycle
        + dram_cycles(platform, scale_words)
        + (nest.residual and not nest.kept.residual) * store_dram_cycles,
        extra_bytes,
    )
    return weights, extras, array_cycles + ARRAY_RESTART_CYCLES, finish, scale_bytes, residual_bytes


def block_cycles(nest: Nest, platform: Platform, channels: Count) -> Count:
    """Cycles that the array spends on one block of sums."""
    a = platform.accelerator
    per_word = max(nest.taps, a.passes) if nest.pool else nest.taps * a.passes
    return channels // a.k * per_word
