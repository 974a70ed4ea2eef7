"""When a layer's tiles run: a recurrence over instructions, with the DRAM shared as it is used.

Three things go on at once: the inputs' port, the weights' ports, and the array with its epilogue
and store. Each does its jobs in order, as soon as a buffer is free and the instruction has come.
When together they ask more than the DRAM gives, it serves the ports in turn.
"""

from collections.abc import Sequence
from math import inf

from codesign.cost.work import Job, Step
from codesign.hardware.accelerator import COMMAND_QUEUE_DEPTH

_DONE = 1e-6


def start_times(steps: Sequence[Step], weight_ports: int, latency_cycles: int) -> list[float]:
    """The cycle at which the array starts on each step, and then that at which it ends."""
    input_queue = _queue(steps, [step.inputs for step in steps], with_extras=True)
    weight_queue = _queue(steps, [step.weights for step in steps], with_extras=False)
    queues = (input_queue, weight_queue)
    shares = (1, weight_ports, 1)

    starts: list[float] = []
    finished = 0  # steps that the array is through with
    heads = [0, 0]
    left = [0.0, 0.0, 0.0]  # cycles of each one's job, at full speed
    demand = [0.0, 0.0, 0.0]  # the share of the DRAM that full speed takes
    now = 0.0
    while True:
        if not left[2]:
            step_in, is_extra = input_queue[heads[0]][:2]
            # The array may start before a step's scales and residuals are in, but not finish.
            if finished < len(starts) and step_in >= len(starts):
                finished += 1
            if finished == len(steps):
                return [*starts, now]
            loaded = step_in + is_extra > finished and weight_queue[heads[1]][0] > finished
            if finished == len(starts) and loaded:
                step = steps[finished]
                left[2] = max(step.array_cycles, step.finish.cycles)
                demand[2] = step.finish.dram_cycles / left[2]
                starts.append(now)

        wait = inf
        for port, queue in enumerate(queues):
            if left[port]:
                continue
            index, _, needs_finished, job = queue[heads[port]]
            asked_by = index - COMMAND_QUEUE_DEPTH
            if needs_finished <= finished and asked_by < len(starts):
                delay = starts[asked_by] + latency_cycles - now if asked_by >= 0 else 0
                if delay > _DONE:
                    wait = min(wait, delay)
                else:
                    left[port], demand[port] = job.cycles, job.dram_cycles / job.cycles

        speeds = _speeds(demand, shares) if sum(demand) > 1 else (1.0, 1.0, 1.0)
        for remaining, speed in zip(left, speeds, strict=True):
            if remaining and remaining < wait * speed:
                wait = remaining / speed
        now += wait
        for flow in range(3):
            if left[flow]:
                left[flow] -= wait * speeds[flow]
                if left[flow] < _DONE:
                    left[flow] = demand[flow] = 0.0
                    if flow < 2:
                        heads[flow] += 1


def _queue(
    steps: Sequence[Step], loads: list[Job | None], with_extras: bool
) -> list[tuple[int, bool, float, Job]]:
    """A port's jobs: the step, whether it's the extras, steps that must finish first, the job."""
    queue: list[tuple[int, bool, float, Job]] = []
    previous_load = 0  # its start frees the other half of the ping-pong
    for index, load in enumerate(loads):
        if load:
            queue.append((index, False, previous_load, load))
            previous_load = index
        if with_extras:
            queue.append((index, True, 0, steps[index].extras))
    return [*queue, (len(steps), False, inf, Job(0, 0, 0))]


def _speeds(demand: list[float], shares: tuple[int, ...]) -> list[float]:
    """Each one's speed when the DRAM is oversubscribed: what one leaves, the others divide."""
    speeds = [1.0, 1.0, 1.0]
    spare, claims = 1.0, sum(shares)
    for flow in sorted(range(3), key=lambda flow: demand[flow] / shares[flow]):
        given = min(demand[flow], spare * shares[flow] / claims)
        if given < demand[flow]:
            speeds[flow] = given / demand[flow]
        spare -= given
        claims -= shares[flow]
    return speeds
