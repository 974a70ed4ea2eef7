"""A design: an accelerator, with a placement and a tiling for each layer of a network."""

from dataclasses import dataclass
from typing import NamedTuple

from codesign.cost.layer import LayerCost, Traffic
from codesign.errors import InfeasibleDesign
from codesign.hardware import buffers
from codesign.hardware.accelerator import SCALE_BYTES, TABLE_BYTES
from codesign.hardware.nest import Tiling
from codesign.hardware.platform import Platform
from codesign.ir.graph import Graph
from codesign.mapping.memory import ALIGNMENT_BYTES, plan_tensors
from codesign.mapping.placement import Placement, Problem, placements, problems
from codesign.mapping.tiling import best_tiling

# Enough to choose, among tilings of about the same speed, the one that moves least.
FASTEST = 0.01


class LayerPlan(NamedTuple):
    placement: Placement
    tiling: Tiling
    cost: LayerCost


@dataclass(frozen=True)
class Design:
    platform: Platform
    graph: Graph
    plans: tuple[LayerPlan, ...]

    @property
    def cycles(self) -> int:
        return sum(plan.cost.cycles for plan in self.plans)

    @property
    def array_cycles(self) -> int:
        return sum(plan.cost.array_cycles for plan in self.plans)

    @property
    def traffic(self) -> Traffic:
        return Traffic(*map(sum, zip(*(plan.cost.traffic for plan in self.plans), strict=True)))

    @property
    def memory_bytes(self) -> int:
        """The contiguous memory that program, constants and tensors take, to within a little."""
        a = self.platform.accelerator
        placed = [plan.placement for plan in self.plans]
        total = self.traffic.program + plan_tensors(self.graph, placed, a.block_channels).total_bytes
        for nest in (placement.nest for placement in placed):
            total += buffers.weight_words(nest, a, nest.extents) * a.n * a.k
            total += nest.groups * nest.outputs * SCALE_BYTES + TABLE_BYTES + 3 * ALIGNMENT_BYTES
        return int(total)


def best_design(graph: Graph, platform: Platform, traffic_weight: float = FASTEST) -> Design:
    """Each layer's best mapping and tiling. A larger `traffic_weight` gives up speed for traffic."""
    layer_problems = problems(graph)
    plans: dict[Problem, LayerPlan] = {}
    for layer, problem in zip(graph.layers, layer_problems, strict=True):
        if problem in plans:
            continue
        by_nest = {option.nest: option for option in placements(problem, platform.accelerator)}
        try:
            nest, tiling, cost = best_tiling(list(by_nest), platform, traffic_weight)
        except InfeasibleDesign as why:
            message = f"Even the smallest tile of layer {layer.name!r} is too large. {why}"
            raise InfeasibleDesign(message, why.rule, why.excess) from None
        plans[problem] = LayerPlan(by_nest[nest], tiling, cost)
    return Design(platform, graph, tuple(plans[problem] for problem in layer_problems))
