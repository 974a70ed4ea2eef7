"""FlexTensor's two tuners. Annealing picks where to start, and they step to a neighbour."""

from math import exp, inf, log

import numpy as np

from codesign.tuning.space import Point, Space
from codesign.tuning.tuners.base import Tuner
from codesign.tuning.tuners.q_network import QNetwork, Transition

RANDOM_STARTS = 6
# A start is drawn with the weight exp(-γ × its shortfall in speed), and γ grows with the trials.
FIRST_GAMMA, GAMMA_A_TRIAL = 10.0, 2.0
EXPLORATION = 0.1


class Descent(Tuner):
    """The P-method, which tries every direction from a start."""

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(space, seed)
        self._waiting: list[Point] = []
        self._spent: set[Point] = set()  # every neighbour of these has been tried

    def _guess(self) -> Point | None:
        if not self._waiting and (start := self._start()) is not None:
            self._waiting = list(self._untried(start).values())
            self.random.shuffle(self._waiting)
        return self._waiting.pop() if self._waiting else None

    def _untried(self, point: Point) -> dict[int, Point]:
        around = self.space.neighbours(point)
        return {way: other for way, other in around.items() if other not in self.times_ms}

    def _start(self) -> Point | None:
        if len(self.times_ms) < RANDOM_STARTS:
            return None
        gamma = FIRST_GAMMA + GAMMA_A_TRIAL * len(self.times_ms)
        while starts := [point for point in self._ranked() if point not in self._spent]:
            speeds = [self.times_ms[starts[0]] / self.times_ms[point] for point in starts]
            (start,) = self.random.choices(starts, [exp(gamma * (x - 1)) for x in speeds])
            if self._untried(start):
                return start
            self._spent.add(start)
        return None


class LearnedDescent(Descent):
    """The Q-method, which tries only the direction that a network expects most of."""

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(space, seed)
        inputs = len(space.features(space.default))
        self._network = QNetwork(inputs, max(1, len(space.directions)), seed)

    def observe(self, point: Point, time_ms: float) -> None:
        super().observe(point, time_ms)
        # Any two neighbours with times are a lesson each way, however they were reached.
        for way, other in self.space.neighbours(point).items():
            if other in self.times_ms:
                self._remember(point, way, other)
                for back, reached in self.space.neighbours(other).items():
                    if reached == point:
                        self._remember(other, back, point)

    def _remember(self, start: Point, way: int, end: Point) -> None:
        before_ms, after_ms = self.times_ms[start], self.times_ms[end]
        if before_ms < inf:
            gain = log(before_ms / after_ms) if after_ms < inf else -inf
            features = self.space.features
            # Squashed, so that a gain of a few per cent counts beside one of several times.
            reward = float(np.tanh(5 * gain))
            self._network.remember(Transition(features(start), way, reward, features(end)))

    def _guess(self) -> Point | None:
        if (start := self._start()) is None:
            return None
        untried = self._untried(start)
        if self.random.random() < EXPLORATION:
            return self.random.choice(list(untried.values()))
        self._network.train()
        values = self._network.values(self.space.features(start))
        return untried[max(untried, key=lambda way: values[way])]
