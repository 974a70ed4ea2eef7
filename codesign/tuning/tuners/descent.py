"""FlexTensor's two tuners. Annealing picks where to start, and they step to a neighbour."""

from functools import cache
from math import exp

from codesign.tuning.space import Point, Space
from codesign.tuning.tuners.base import Tuner
from codesign.tuning.tuners.q_network import QNetwork

RANDOM_STARTS = 6
# A start is drawn with the weight exp(-γ × its shortfall in speed), and γ grows with the trials.
FIRST_GAMMA, GAMMA_A_TRIAL = 10.0, 2.0
WALK_STEPS = 6


class Descent(Tuner):
    """The P-method, which tries every direction from a start."""

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(space, seed)
        self._waiting: list[Point] = []
        self._spent: set[Point] = set()  # every neighbour of these has been tried

    def _guess(self) -> Point | None:
        if not self._waiting and (start := self._start()) is not None:
            self._waiting = self._untried(start)
            self.random.shuffle(self._waiting)
        return self._waiting.pop() if self._waiting else None

    def _untried(self, point: Point) -> list[Point]:
        return [other for other in self.space.neighbours(point) if other not in self.times_ms]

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
    """The Q-method. A network picks each step of a short walk, and only the best place is tried."""

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(space, seed)
        self._features = cache(space.features)
        self._network = QNetwork(len(space.features(space.default)), seed)

    def _guess(self) -> Point | None:
        if (start := self._start()) is None:
            return None
        best_ms = min(self.times_ms.values())
        # The square tells the fast apart, and the slow hardly matter.
        rewards = [(best_ms / time_ms) ** 2 for time_ms in self.times_ms.values()]
        self._network.train(list(map(self._features, self.times_ms)), rewards)
        values: dict[Point, float] = {}
        for first in (start, self.space.sample(self.random)):
            self._walk(first, values)
        untried = (point for point in values if point not in self.times_ms)
        return max(untried, key=values.__getitem__, default=None)

    def _walk(self, point: Point, values: dict[Point, float]) -> None:
        """Adds the value of each point that it passes."""
        passed = {point}
        for _ in range(WALK_STEPS):
            around = [x for x in self.space.neighbours(point) if x not in passed]
            if not around:
                return
            found = self._network.values(list(map(self._features, around)))
            values.update(zip(around, found, strict=True))
            passed.add(point := max(around, key=values.__getitem__))
