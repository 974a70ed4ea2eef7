"""Fronts of points whose every objective is to be made small."""

import moocore
import numpy as np
from numpy.typing import ArrayLike, NDArray

Points = NDArray[np.float64]  # a row a point

# The hypervolume is measured to this far beyond the worst of the front, as a share of its range.
_MARGIN = 0.1


def front_places(points: ArrayLike) -> list[int]:
    """The rows that no other beats. Of equal rows, the first stands for all."""
    distinct, first_places = np.unique(np.asarray(points, float), axis=0, return_index=True)
    return [int(place) for place in first_places[moocore.is_nondominated(distinct)]]


def is_covered(points: Points, front: Points) -> NDArray[np.bool_]:
    """For each point, whether one of the front is at least as good in every objective."""
    covered = np.zeros(len(points), bool)
    useful = front[(front <= points.max(axis=0, initial=0)).all(axis=1)]
    for chunk in np.split(useful, range(64, len(useful), 64)):
        covered |= (chunk[:, None] <= points).all(axis=2).any(axis=0)
    return covered


def lead(point: ArrayLike, front: Points) -> float:
    """How much `point` could worsen in every objective, as a logarithm, and not be beaten."""
    return float(np.log(front / np.asarray(point)).max(axis=1).min(initial=np.inf))


def scaled(points: ArrayLike, front: ArrayLike) -> Points:
    """Logarithms, from 0 at the best of `front` to 1 at its worst, so that ratios count alike."""
    logarithms = np.log(np.asarray(front, float))
    best, spread = logarithms.min(axis=0), np.ptp(logarithms, axis=0)
    return np.asarray((np.log(np.asarray(points, float)) - best) / np.where(spread, spread, 1))


def knee(front: ArrayLike) -> int:
    """The row from which a gain of one per cent in any objective costs more in the others.

    That is the least product, which depends on no unit, nor on how far the front's ends reach.
    """
    return int(np.asarray(front).prod(axis=1).argmin())


def hypervolume_share(points: Points, front: ArrayLike) -> float:
    """The volume that `points` dominate, as a share of what `front` does."""
    if not len(points):
        return 0.0
    corner = np.full(len(points[0]), 1 + _MARGIN)
    whole = moocore.hypervolume(scaled(front, front), ref=corner)
    return float(moocore.hypervolume(scaled(points, front), ref=corner) / whole)
