"""The partition against trying every one."""

from dataclasses import replace
from functools import cache

import pytest

from codesign.errors import InfeasibleDesign
from codesign.mapping import fusion
from codesign.mapping.bands import Group, lay_out
from codesign.mapping.design import best_design, given_design, restored
from codesign.mapping.placement import problems
from codesign.mapping.plans import best_plan
from codesign.mapping.tiling import best_tiling, score
from tests.support.graphs import Builder, random_chain, random_graph
from tests.support.programs import PLATFORMS


def with_keep(name, keep_depth):
    platform = PLATFORMS[name]
    return replace(platform, accelerator=replace(platform.accelerator, keep_depth=keep_depth))


def partitions(start, end):
    if start == end:
        yield []
    for cut in range(start + 1, end + 1):
        for bands in fusion.BAND_COUNTS if cut - start > 1 else [1]:
            yield from ([Group(start, cut, bands), *rest] for rest in partitions(cut, end))


@pytest.mark.parametrize("network", [random_chain, random_graph])
def test_the_partition_equals_brute_force(network):
    fused = 0
    for seed in range(8):
        graph, traffic_weight = network(seed), (0.01, 3)[seed % 2]
        platform = with_keep(("gemm", "wide")[seed // 4], (40, 150, 400)[seed % 3])
        a = platform.accelerator
        if len(graph.layers) > 6:
            continue

        @cache
        def price(problem, piece, platform=platform, weight=traffic_weight):
            return score(best_plan(problem, piece, platform, weight, best_tiling).cost, weight)

        @cache
        def group_price(group, graph=graph, a=a, price=price):
            try:
                pieces, slots = lay_out(graph, a.block_channels, group)
            except InfeasibleDesign:
                return float("inf")
            layers = range(group.start, group.end)
            rows = [graph.tensors[graph.layers[layer].output].shape[0] for layer in layers]
            computed = [sum(end - start for start, end in piece.spans) for piece in pieces]
            if any(slot.offset + slot.size > a.keep_bytes for slot in slots.values()) or any(
                done > fusion.MAX_ROWS_COMPUTED * own
                for done, own in zip(computed, rows, strict=True)
            ):
                return float("inf")
            return sum(map(price, problems(graph)[group.start :], pieces))

        least = min(sum(map(group_price, groups)) for groups in partitions(0, len(graph.layers)))
        found = fusion.best_partition(graph, platform, traffic_weight, price)
        assert sum(map(group_price, found)) == pytest.approx(least, abs=0.5), f"seed {seed}"
        fused += len(found) < len(graph.layers)
    assert fused >= 3


def wide_in_the_middle():
    b = Builder()
    expanded = b.window(b.input((28, 8, 8)), outputs=48)
    filtered = b.window(expanded, outputs=1, groups=48, taps=(3, 3))
    return b.graph(b.window(filtered, outputs=8))


def test_bands_keep_what_is_too_large_to_keep_whole():
    graph, platform = wide_in_the_middle(), with_keep("gemm", 2500)
    design = best_design(graph, platform, traffic_weight=10, method="exact")
    ((start, end, bands),) = design.groups
    assert (start, end) == (0, 3) and bands > 1
    assert design.traffic.outputs == 28 * 8 * 8
    assert sum(design.traffic) < sum(best_design(graph, platform, 10, fusion=False).traffic)
    assert restored(graph, platform, design.schedule()).plans == design.plans


def test_a_group_that_overflows_keep_is_explained():
    graph, platform = wide_in_the_middle(), with_keep("gemm", 2500)
    choices = [plan[:2] for plan in best_design(graph, platform).plans]
    with pytest.raises(InfeasibleDesign, match=r"need 21,504 bytes of 10,000. Use more bands"):
        given_design(graph, platform, [Group(0, 3)], choices)
