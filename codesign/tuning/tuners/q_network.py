"""A small network for Q: the worth of a step from one schedule to another.

A step always leads where it is aimed, so Q(schedule, direction) is taken as the value of the
schedule that it reaches. Every trial then teaches something about every direction, where a
network with an output for each would learn only from the steps that were taken.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
States = Sequence[Sequence[float]]

MEMBERS = 4  # networks that start apart, and so disagree where nothing has been tried
HIDDEN = (24, 24)
STEPS, BATCH = 40, 64
LEARNING_RATE, DECAY, WEIGHT_DECAY = 0.01, 0.99, 1e-4  # of RMSProp
OPTIMISM = 0.5  # standard deviations


class QNetwork:
    def __init__(self, inputs: int, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        # The last row of each layer is its bias.
        self._layers = [
            self._random.normal(0, (1 / (rows + 1)) ** 0.5, (MEMBERS, rows + 1, columns))
            for rows, columns in pairwise((inputs, *HIDDEN, 1))
        ]
        self._mean_squares = [np.full_like(layer, 1e-2) for layer in self._layers]

    def values(self, states: States) -> list[float]:
        opinions = self._forward(np.array(states))[-1][..., 0]
        return list(opinions.mean(axis=0) + OPTIMISM * opinions.std(axis=0))

    def train(self, states: States, rewards: Sequence[float]) -> None:
        """A few more steps, over experience drawn from all that there is."""
        all_states, targets = np.array(states), np.array(rewards)[:, None]
        for _ in range(STEPS):
            batch = self._random.permutation(len(targets))[:BATCH]
            self._step(all_states[batch], targets[batch])

    def _forward(self, states: Matrix) -> list[Matrix]:
        """The input of each layer, and then the values."""
        found = [np.broadcast_to(2 * states - 1, (MEMBERS, *states.shape))]
        for layer in self._layers:
            sums = found[-1] @ layer[:, :-1] + layer[:, -1:]
            found.append(sums if layer is self._layers[-1] else np.maximum(sums, 0))
        return found

    def _step(self, states: Matrix, targets: Matrix) -> None:
        *inputs, values = self._forward(states)
        error = (values - targets) / len(targets)
        for layer, given, mean_square in reversed(
            list(zip(self._layers, inputs, self._mean_squares, strict=True))
        ):
            gradient = np.concatenate([given.mT @ error, error.sum(axis=1, keepdims=True)], axis=1)
            gradient += WEIGHT_DECAY * layer
            error = error @ layer[:, :-1].mT * (given > 0)
            mean_square += (1 - DECAY) * (gradient**2 - mean_square)
            layer -= LEARNING_RATE * gradient / (np.sqrt(mean_square) + 1e-2)
