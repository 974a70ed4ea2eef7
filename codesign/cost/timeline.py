"""When a layer's tiles run: a recurrence over instructions, with the DRAM shared as it is used.

Three things go on at once: the inputs' port, the weights' ports, and the array with its epilogue
and store. Each does its jobs in order, as soon as a buffer is free and the instruction has come.
When together they ask more than the DRAM gives, it serves the ports in turn.
"""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from codesign.cost.work import Job, Step
from codesign.hardware.accelerator import COMMAND_QUEUE_DEPTH

_INPUTS, _WEIGHTS, _ARRAY = 0, 1, 2
_DONE = 1e-6
_FULL_SPEED = (1.0, 1.0, 1.0)


class _Load(NamedTuple):
    step: int
    is_residual: bool  # which the array needs to finish the step, but not to start it
    frees_after: float  # steps that the array must be through with
    job: Job


def start_times(
    steps: Sequence[Step], weight_ports: int, latency_cycles: float, queue_dram_cycles: float
) -> list[float]:
    """The cycle at which the array starts on each step, and then that at which it ends.

    A port that waits for its buffer reads ahead, by up to `queue_dram_cycles` of idle DRAM.
    """
    queues = [iter(queue) for queue in _queues(steps)]
    heads = [next(queue) for queue in queues]
    starts: list[float] = []
    started = released = 0  # steps that the array has begun, and whose buffers it is through with
    left = [0.0, 0.0, 0.0]  # cycles of each one's job, at full speed
    demand = [0.0, 0.0, 0.0]  # the share of the DRAM that full speed takes
    turns = [1.0, 1.0, 1.0]
    now = lead = idle = 0.0  # `idle` is the DRAM's, so far
    idle_at_end = [0.0, 0.0]  # of each port's last job
    idle_at_start = [0.0] * COMMAND_QUEUE_DEPTH  # of the step that brings each one's instruction
    most_ahead = (queue_dram_cycles, weight_ports * queue_dram_cycles)
    while True:
        inputs = heads[_INPUTS]
        if left[_ARRAY] <= lead + _DONE and inputs.step >= started:
            released, lead = started, 0.0
            if not left[_ARRAY]:
                if started == len(steps):
                    return [*starts, now]
                if heads[_WEIGHTS].step > started and (inputs.step > started or inputs.is_residual):
                    product = steps[started].product
                    cycles, dram_cycles, _, turns[_ARRAY] = product.compute
                    left[_ARRAY], demand[_ARRAY] = cycles, dram_cycles / cycles
                    started, lead = started + 1, product.lead_cycles
                    starts.append(now)
                    idle_at_start.append(idle)

        wait = inf
        for port in (_INPUTS, _WEIGHTS):
            if not left[port] and (load := heads[port]).frees_after <= released:
                asked_by = load.step - COMMAND_QUEUE_DEPTH
                if asked_by < started:
                    delay = starts[asked_by] + latency_cycles - now if asked_by >= 0 else 0
                    if delay < _DONE:
                        cycles, dram_cycles, _, turns[port] = load.job
                        unused = idle - max(idle_at_end[port], idle_at_start[load.step])
                        ahead = min(max(0, unused), most_ahead[port], dram_cycles)
                        left[port], demand[port] = cycles, (dram_cycles - ahead) / cycles
                        idle -= ahead
                    elif delay < wait:
                        wait = delay

        spare = 1 - sum(demand)
        speeds = _speeds(demand, turns) if spare < 0 else _FULL_SPEED
        to_go = (left[_INPUTS], left[_WEIGHTS], left[_ARRAY] - lead * (left[_ARRAY] > lead + _DONE))
        for cycles, speed in zip(to_go, speeds, strict=True):
            if 0 < cycles < wait * speed:
                wait = cycles / speed
        now += wait
        if spare > 0:
            idle += spare * wait
        for flow in (_INPUTS, _WEIGHTS, _ARRAY):
            if left[flow]:
                left[flow] -= wait * speeds[flow]
                if left[flow] < _DONE:
                    left[flow] = demand[flow] = 0.0
                    if flow != _ARRAY:
                        heads[flow], idle_at_end[flow] = next(queues[flow]), idle


def _queues(steps: Sequence[Step]) -> tuple[list[_Load], list[_Load]]:
    inputs, weights = [], []
    # The start of the last step that loaded frees the other half of the ping-pong.
    last_inputs = last_weights = 0
    for index, step in enumerate(steps):
        if step.inputs:
            inputs.append(_Load(index, False, last_inputs, step.inputs))
            last_inputs = index
        if step.product.residual:
            inputs.append(_Load(index, True, 0, step.product.residual))
        if step.loads_weights:
            weights.append(_Load(index, False, last_weights, step.product.weights))
            last_weights = index
    end = _Load(len(steps), False, inf, Job(0, 0, 0))
    return [*inputs, end], [*weights, end]


def _speeds(demand: list[float], turns: list[float]) -> Sequence[float]:
    """Each one's speed when the DRAM is oversubscribed: what one leaves, the others divide."""
    speeds = [1.0, 1.0, 1.0]
    spare, round_cycles = 1.0, sum(turns)
    for rounds, flow in sorted((demand[flow] / turns[flow], flow) for flow in range(3)):
        given = min(rounds, spare / round_cycles)
        if given < rounds:
            speeds[flow] = given / rounds
        spare -= given * turns[flow]
        round_cycles -= turns[flow]
    return speeds
