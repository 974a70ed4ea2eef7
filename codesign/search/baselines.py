"""Strategies to compare `joint` with. Each differs from it in one thing."""

from dataclasses import replace

from codesign.search.joint import joint
from codesign.search.plain_tilings import TILE_CHOICES, distinct_problems
from codesign.search.sampling import GENERATION
from codesign.search.space import Point, Space, accelerator_at
from codesign.search.strategy import Search, candidate_at
from codesign.search.task import Candidate

_HARDWARE_SHARE = 0.85  # of the trials of `separate`


def separate(search: Search) -> None:
    """Hardware is chosen under the default schedule, and then its front gets the best ones."""
    history, weights = search.history, search.space.choices["traffic_weight"]
    hardware_trials = max(1, round(_HARDWARE_SHARE * search.trials))
    hardware = replace(search, space=_one_weight(search.space), trials=hardware_trials)
    joint(hardware, lambda point: Candidate(accelerator_at(point), scheduler="default"))
    chosen = [trial.candidate.accelerator for trial in history.leaders(GENERATION)]
    history.run([Candidate(accelerator, weight) for accelerator in chosen for weight in weights])


def flat(search: Search) -> None:
    """Each layer's tile and loop order are knobs like any other."""
    layers = range(len(distinct_problems(search.history.task.graphs)))
    tiles = {
        f"layer{layer}_{name}": tuple(values)
        for layer in layers
        for name, values in TILE_CHOICES.items()
    }

    def with_tiles(point: Point) -> Candidate:
        sampled = tuple(point[knob] for knob in tiles)
        return Candidate(accelerator_at(point), scheduler="sampled", tiles=sampled)

    joint(replace(search, space=Space({**_one_weight(search.space).choices, **tiles})), with_tiles)


def random(search: Search) -> None:
    """Accelerators are drawn at random and made to fit, and each gets its best schedule."""
    history = search.history
    while (left := search.trials - len(history.feasible)) > 0 and history.failed < search.trials:
        points = [point for _ in range(min(GENERATION, left)) if (point := search.new_point())]
        if not points:
            return
        history.run([candidate_at(point) for point in points])
        history.progress("Searching", len(history.feasible), search.trials)


def _one_weight(space: Space) -> Space:
    """Only a search for schedules has any use for a traffic weight."""
    return Space({**space.choices, "traffic_weight": space.choices["traffic_weight"][:1]})
