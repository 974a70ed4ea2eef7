"""A small deep Q-network: for a schedule's features, the worth of a step in each direction."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

HIDDEN = (32, 32, 32)
DISCOUNT = 0.2
BATCH, STEPS = 32, 15
LEARNING_RATE, DECAY = 0.004, 0.99  # of RMSProp


class Transition(NamedTuple):
    state: list[float]
    direction: int
    reward: float
    next_state: list[float]


class QNetwork:
    def __init__(self, inputs: int, directions: int, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        # The last row of each layer is its bias.
        self._layers = [
            self._random.normal(0, (2 / (rows + 1)) ** 0.5, (rows + 1, columns))
            for rows, columns in pairwise((inputs, *HIDDEN, directions))
        ]
        self._layers[-1] *= 0.01  # so that no direction is favoured before it is tried
        self._mean_squares = [np.full_like(layer, 1e-3) for layer in self._layers]
        self._replay: list[Transition] = []

    def remember(self, transition: Transition) -> None:
        self._replay.append(transition)

    def values(self, state: list[float]) -> Matrix:
        return self._forward(np.array([state]))[-1].ravel()

    def train(self) -> None:
        """A few steps towards targets that are fixed first, as a target network would hold them."""
        if not self._replay:
            return
        states, directions, rewards, next_states = map(np.array, zip(*self._replay, strict=True))
        targets = rewards + DISCOUNT * self._forward(next_states)[-1].max(axis=1)
        for _ in range(STEPS):
            batch = self._random.integers(len(targets), size=BATCH)
            self._step(states[batch], directions[batch], targets[batch])

    def _forward(self, states: Matrix) -> list[Matrix]:
        """The input of each layer, and then the values."""
        found = [2 * states - 1]
        for layer in self._layers:
            sums = found[-1] @ layer[:-1] + layer[-1]
            found.append(sums if layer is self._layers[-1] else np.maximum(sums, 0))
        return found

    def _step(self, states: Matrix, directions: NDArray[np.int64], targets: Matrix) -> None:
        *inputs, values = self._forward(states)
        error, taken = np.zeros_like(values), (np.arange(len(targets)), directions)
        error[taken] = (values[taken] - targets) / len(targets)
        for layer, given, mean_square in reversed(
            list(zip(self._layers, inputs, self._mean_squares, strict=True))
        ):
            gradient = np.vstack([given.T @ error, error.sum(axis=0)])
            error = error @ layer[:-1].T * (given > 0)
            mean_square += (1 - DECAY) * (gradient**2 - mean_square)
            layer -= LEARNING_RATE * gradient / (np.sqrt(mean_square) + 1e-8)
