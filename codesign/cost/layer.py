"""The cycles and DRAM traffic of one layer under one tiling."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from codesign.cost import timeline, work
from codesign.hardware import isa
from codesign.hardware.nest import Nest, Tiling
from codesign.hardware.platform import Platform

# From a phase's start to its first sum's leaving store, beside the DRAM's latency: the Verilog's
# pipelines, end to end.
PIPELINE_CYCLES = 60


class Traffic(NamedTuple):
    """Bytes to and from DRAM."""

    inputs: int = 0
    weights: int = 0
    scales: int = 0
    residuals: int = 0
    outputs: int = 0
    program: int = 0


class LayerCost(NamedTuple):
    cycles: int
    array_cycles: int  # in which the multipliers work, on padding or not
    dram_cycles: float
    traffic: Traffic
    keep_bytes: int  # read from `keep` and written to it
    instructions: int
    limit: str  # the busiest part


def layer_cost(nest: Nest, platform: Platform, tiling: Tiling) -> LayerCost:
    a = platform.accelerator
    steps = list(work.steps(nest, platform, tiling))
    latency_cycles = platform.board.dram_latency_cycles(platform.clock_mhz)
    starts = timeline.start_times(steps, a.weight_ports, latency_cycles)

    cycles, dram = starts[0], 0.0
    array = epilogue = input_port = weight_port = 0.0
    inputs = weights = scales = residuals = outputs = instructions = 0
    for index, step in enumerate(steps):
        repeats = step.repeats
        cycles += repeats * (starts[index + 1] - starts[index])
        instructions += repeats
        array += repeats * step.array_cycles
        epilogue += repeats * step.finish.cycles
        input_port += repeats * step.extras.cycles
        dram += repeats * (step.extras.dram_cycles + step.finish.dram_cycles)
        scales += repeats * step.scale_bytes
        residuals += repeats * step.residual_bytes
        outputs += repeats * step.finish.bytes
        if step.inputs:
            input_port += repeats * step.inputs.cycles
            dram += repeats * step.inputs.dram_cycles
            inputs += repeats * step.inputs.bytes
        if step.weights:
            weight_port += repeats * step.weights.cycles
            dram += repeats * step.weights.dram_cycles
            weights += repeats * step.weights.bytes
    busy = {
        "array": array,
        "epilogue": epilogue,
        "inputs": input_port,
        "weights": weight_port,
        "dram": dram,
    }
    limit = max(busy, key=busy.__getitem__)
    program = (instructions + 1) * isa.INSTRUCTION_BYTES
    tensor_bytes = (inputs, residuals, outputs)
    inputs, residuals, outputs = (
        0 if kept else n for n, kept in zip(tensor_bytes, nest.kept, strict=True)
    )
    block_beats = a.m * a.block_channels * nest.output_bytes // a.epilogue_lanes
    drain = min(block_beats, work.block_cycles(nest, platform, tiling.tile.channels))
    return LayerCost(
        cycles=ceil(max(cycles, busy[limit]) + phase_cycles(platform) + drain),
        array_cycles=int(array) - instructions * work.ARRAY_RESTART_CYCLES,
        dram_cycles=dram,
        traffic=Traffic(inputs, weights, scales, residuals, outputs, program),
        keep_bytes=sum(tensor_bytes) - inputs - residuals - outputs,
        instructions=instructions,
        limit=limit,
    )


def total_cost(costs: Sequence[LayerCost]) -> LayerCost:
    """The cost of a layer that runs as several phases."""
    if len(costs) == 1:
        return costs[0]
    return LayerCost(
        cycles=sum(cost.cycles for cost in costs),
        array_cycles=sum(cost.array_cycles for cost in costs),
        dram_cycles=sum(cost.dram_cycles for cost in costs),
        traffic=Traffic(*map(sum, zip(*(cost.traffic for cost in costs), strict=True))),
        keep_bytes=sum(cost.keep_bytes for cost in costs),
        instructions=sum(cost.instructions for cost in costs),
        limit=max(costs, key=lambda cost: cost.cycles).limit,
    )


def phase_cycles(platform: Platform) -> int:
    """What nothing overlaps: header, first instruction and first load, then the last write."""
    round_trips = 4 * platform.board.dram_latency_cycles(platform.clock_mhz)
    fetch = 2 * isa.INSTRUCTION_BYTES // platform.accelerator.bus_bytes
    return round_trips + fetch + PIPELINE_CYCLES
