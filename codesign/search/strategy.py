"""What every strategy is given, and the parts that they share."""

from dataclasses import dataclass
from random import Random

from codesign.search.fitting import Fitter
from codesign.search.history import History
from codesign.search.space import Point, Space, accelerator_at
from codesign.search.task import Candidate

# After so many draws in a row that are not new, the space is taken to be used up.
_PATIENCE = 400


@dataclass
class Search:
    history: History
    space: Space
    trials: int
    seed: int
    sampler: str
    proved_among: int | None = None  # how many accelerators fit, once the front is proved

    def __post_init__(self) -> None:
        self.random = Random(self.seed)
        self.fitter = Fitter(self.history.task, self.space, self.history.limits)
        self._proposed: set[tuple[object, ...]] = set()

    def is_new(self, point: Point) -> bool:
        return tuple(point.values()) not in self._proposed

    def claim(self, point: Point) -> Point:
        self._proposed.add(tuple(point.values()))
        return point

    def new_point(self, first: Point | None = None) -> Point | None:
        """`first`, made to fit, unless that has been proposed; then one at random."""
        for _ in range(_PATIENCE):
            point = self.fitter.fitted(first or self.space.random_point(self.random), self.random)
            if point and self.is_new(point):
                return self.claim(point)
            first = None
        smallest = self.fitter.smallest()
        return self.claim(smallest) if self.is_new(smallest) else None


def candidate_at(point: Point) -> Candidate:
    return Candidate(accelerator_at(point), point["traffic_weight"])
