"""The cycles and DRAM traffic of one layer under one tiling."""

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
    return LayerCost(
        cycles=round(max(cycles, busy[limit]) + phase_cycles(nest, platform, tiling)),
        array_cycles=int(array) - instructions * work.ARRAY_RESTART_CYCLES,
        dram_cycles=dram,
        traffic=Traffic(inputs, weights, scales, residuals, outputs, program),
        instructions=instructions,
        limit=limit,
    )


def phase_cycles(nest: Nest, platform: Platform, tiling: Tiling) -> int:
    """What nothing overlaps: header, first instruction and first load, then the last write."""
    a = platform.accelerator
    round_trips = 4 * platform.board.dram_latency_cycles(platform.clock_mhz)
    fetch = 2 * isa.INSTRUCTION_BYTES // a.bus_bytes
    block_beats = a.m * a.block_channels * nest.output_bytes // a.epilogue_lanes
    drain = min(block_beats, work.block_cycles(nest, platform, tiling.tile.channels))
    return int(round_trips + fetch + drain + PIPELINE_CYCLES)
