"""The strategies, by name."""

from collections.abc import Callable

from codesign.search import baselines
from codesign.search.exact import exact
from codesign.search.joint import joint
from codesign.search.strategy import Search

STRATEGIES: dict[str, Callable[[Search], None]] = {
    "joint": joint,
    "exact": exact,
    "separate": baselines.separate,
    "flat": baselines.flat,
    "random": baselines.random,
}
