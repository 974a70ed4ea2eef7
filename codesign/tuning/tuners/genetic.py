"""A genetic search, whose population is the fastest points so far."""

from codesign.tuning.space import Point
from codesign.tuning.tuners.base import Tuner

POPULATION = 12
MUTATION_CHANCE = 0.6


class Genetic(Tuner):
    def _guess(self) -> Point | None:
        ranked = self._ranked()[:POPULATION]
        if len(ranked) < POPULATION:
            return None
        # Each parent wins a tournament of two.
        mother, father = (ranked[min(self.random.sample(range(POPULATION), 2))] for _ in range(2))
        crossed = tuple(self.random.choice(pair) for pair in zip(mother, father, strict=True))
        child = self.space.towards(mother, crossed, self.random)
        if self.random.random() < MUTATION_CHANCE:
            return self.space.mutated(child, self.random)
        return child
