"""Branch and bound: every accelerator of the space is evaluated, or shown not to matter.

An accelerator doesn't matter if a design that was found is as good as its floor in all three
objectives. The tree has two levels: a datapath, and then the sizes of its memories.
"""

from collections.abc import Iterator
from itertools import islice
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from codesign.cost.resources import Resources
from codesign.errors import InfeasibleDesign
from codesign.search.floor import Floor
from codesign.search.history import objectives
from codesign.search.joint import joint
from codesign.search.pareto import Points, is_covered
from codesign.search.space import DATAPATH, Point, accelerator_at
from codesign.search.strategy import Search, candidate_at
from codesign.search.task import OBJECTIVES, Candidate

_BATCH = 256
# Corrected resources are rounded, so a sum of differences between them can be off by this much.
_CORRECTION_SLACK = 4


class Branch(NamedTuple):
    """A datapath, with the memories that fit and are not yet ruled out."""

    datapath: Point
    memories: NDArray[np.intp]  # places in the flattened grid
    floors: Points


def exact(search: Search) -> None:
    joint(search)  # the better the first front, the more it rules out
    tree, history = Tree(search), search.history
    branches, fitting = tree.open_branches()
    left = tree.candidates(branches)
    while batch := list(islice(left, _BATCH)):
        history.run(batch)
    search.proved_among = fitting


class Tree:
    def __init__(self, search: Search) -> None:
        self._search, self._floor = search, Floor(search.history.task)
        space = search.space
        keeps = space.combinations(("keep_depth", "keep_ram"))
        # The axes of the grid of memories. Each memory's resources depend on its own axis alone.
        self._axes = [
            *(
                [*space.combinations((f"{name}_depth",))]
                for name in ("input", "weight", "residual")
            ),
            [keep for keep in keeps if space.canonical(keep) == keep],
        ]
        self._shape = tuple(map(len, self._axes))
        knobs = ("input_depth", "weight_depth", "residual_depth", "keep_depth")
        depths = (
            [part[knob] for part in axis] for knob, axis in zip(knobs, self._axes, strict=True)
        )
        self._depths = dict(zip(knobs, np.ix_(*depths), strict=True))

    def open_branches(self) -> tuple[list[Branch], int]:
        """The branches that the front so far doesn't rule out, and how many accelerators fit."""
        history = self._search.history
        datapaths = list(self._search.space.combinations(DATAPATH))
        branches, fitting = [], 0
        for done, datapath in enumerate(datapaths):
            if branch := self.branch(datapath):
                fitting += len(branch.memories)
                if len((branch := self._pruned(branch)).memories):
                    branches.append(branch)
            history.progress("Bounding", done + 1, len(datapaths))
        return branches, fitting

    def branch(self, datapath: Point) -> Branch | None:
        task, most = self._search.history.task, self._search.history.limits.most
        base = self._search.space.lowest() | datapath
        try:
            accelerator = accelerator_at(base)
        except InfeasibleDesign:
            return None
        least = np.array(task.resources(accelerator), float)
        if Resources(*least).dsp > most["dsp"]:  # which no memory changes
            return None
        total = least - _CORRECTION_SLACK * (task.correction is not None)
        for place, axis in enumerate(self._axes):
            more = np.array([task.resources(accelerator_at(base | part)) for part in axis]) - least
            total = total + np.expand_dims(more, tuple({0, 1, 2, 3} - {place}))
        resources = dict(zip(Resources._fields, np.moveaxis(total, -1, 0), strict=True))
        sizes = {name: size for name in resources if (size := getattr(task.board, name))}
        area = np.max([resources[name] / size for name, size in sizes.items()], axis=0)
        figures = resources | {"area": area}
        fits = np.all([figures[name] <= most.get(name, inf) for name in figures], axis=0)
        if not fits.any():
            return None
        floors = np.broadcast_arrays(
            *self._floor(accelerator, resources["lut"], self._depths), area
        )
        return Branch(datapath, np.flatnonzero(fits), np.stack(floors, axis=-1)[fits])

    def _pruned(self, branch: Branch) -> Branch:
        history = self._search.history
        front = objectives(history.front())
        # Most datapaths are ruled out whole.
        if is_covered(branch.floors.min(axis=0, keepdims=True), front)[0]:
            return Branch(branch.datapath, branch.memories[:0], branch.floors[:0])
        within = (branch.floors <= [history.limits.most.get(x, inf) for x in OBJECTIVES]).all(
            axis=1
        )
        open_ = within & ~is_covered(branch.floors, front)
        return Branch(branch.datapath, branch.memories[open_], branch.floors[open_])

    def candidates(self, branches: list[Branch]) -> Iterator[Candidate]:
        """Each branch is pruned again when its turn comes, by the front as it then is."""
        search = self._search
        total, done = sum(len(branch.memories) for branch in branches), 0
        for branch in sorted(branches, key=lambda branch: branch.floors[:, 2].min()):
            for memory in self._pruned(branch).memories:
                point = self.point(branch.datapath, int(memory))
                if search.fitter.fits(point):
                    for weight in search.space.choices["traffic_weight"]:
                        yield candidate_at(point | {"traffic_weight": weight})
            done += len(branch.memories)
            search.history.progress("Proving", done, total)

    def point(self, datapath: Point, memory: int) -> Point:
        point = dict(datapath)
        for axis, place in zip(self._axes, np.unravel_index(memory, self._shape), strict=True):
            point |= axis[place]
        return point
