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


class _Load(NamedTuple):
    step: int
    holds_start: bool  # the array waits for it before the step; for a residual, only after
    frees_after: float  # steps that the array must be through with
    cycles: float
    demand: float  # the share of the DRAM that full speed takes


def start_times(steps: Sequence[Step], weight_ports: int, latency_cycles: float) -> list[float]:
    """The cycle at which the array starts on each step, and then that at which it ends."""
    queues = [iter(queue) for queue in _queues(steps)]
    heads = [next(queue) for queue in queues]
    starts: list[float] = []
    started = finished = 0
    left = [0.0, 0.0, 0.0]  # cycles of each one's job, at full speed
    demand = [0.0, 0.0, 0.0]
    now = 0.0
    while True:
        if not left[_ARRAY]:
            inputs = heads[_INPUTS]
            if inputs.step >= started:
                finished = started
                if finished == len(steps):
                    return [*starts, now]
                if heads[_WEIGHTS].step > finished and (
                    inputs.step > finished or not inputs.holds_start
                ):
                    cycles, dram_cycles, _ = steps[finished].product.compute
                    left[_ARRAY], demand[_ARRAY] = cycles, dram_cycles / cycles
                    starts.append(now)
                    started += 1

        wait = inf
        for port in (_INPUTS, _WEIGHTS):
            if not left[port] and (load := heads[port]).frees_after <= finished:
                asked_by = load.step - COMMAND_QUEUE_DEPTH
                if asked_by < started:
                    delay = starts[asked_by] + latency_cycles - now if asked_by >= 0 else 0
                    if delay < _DONE:
                        left[port], demand[port] = load.cycles, load.demand
                    elif delay < wait:
                        wait = delay

        speeds = _speeds(demand, weight_ports) if sum(demand) > 1 else _FULL_SPEED
        for flow in (_INPUTS, _WEIGHTS, _ARRAY):
            if 0 < left[flow] < wait * speeds[flow]:
                wait = left[flow] / speeds[flow]
        now += wait
        for flow in (_INPUTS, _WEIGHTS, _ARRAY):
            if left[flow]:
                left[flow] -= wait * speeds[flow]
                if left[flow] < _DONE:
                    left[flow] = demand[flow] = 0.0
                    if flow != _ARRAY:
                        heads[flow] = next(queues[flow])


def _queues(steps: Sequence[Step]) -> tuple[list[_Load], list[_Load]]:
    def load(step: int, holds_start: bool, frees_after: int, job: Job) -> _Load:
        return _Load(step, holds_start, frees_after, job.cycles, job.dram_cycles / job.cycles)

    inputs, weights = [], []
    # The start of the last step that loaded frees the other half of the ping-pong.
    last_inputs = last_weights = 0
    for index, step in enumerate(steps):
        if step.inputs:
            inputs.append(load(index, True, last_inputs, step.inputs))
            last_inputs = index
        if step.product.residual:
            inputs.append(load(index, False, 0, step.product.residual))
        if step.loads_weights:
            weights.append(load(index, True, last_weights, step.product.weights))
            last_weights = index
    end = _Load(len(steps), True, inf, 0, 0)
    return [*inputs, end], [*weights, end]


_FULL_SPEED = (1.0, 1.0, 1.0)


def _speeds(demand: list[float], weight_ports: int) -> Sequence[float]:
    """Each one's speed when the DRAM is oversubscribed: what one leaves, the others divide."""
    speeds = [1.0, 1.0, 1.0]
    spare, claims = 1.0, weight_ports + 2
    for asked, flow, ports in sorted(
        ((demand[0], 0, 1), (demand[1] / weight_ports, 1, weight_ports), (demand[2], 2, 1))
    ):
        given = spare / claims
        if given < asked:
            speeds[flow] = given / asked
        else:
            given = asked
        spare -= given * ports
        claims -= ports
    return speeds
