"""The ways of laying an operator's loops along an intrinsic's sides.

A loop can go along a side if it appears in the same accesses as that side does. Any number of
such loops can be fused along one side.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, permutations, product
from typing import NamedTuple

from codesign.hardware.intrinsic import Intrinsic
from codesign.ir.operator import Access, Operator


class Mapping(NamedTuple):
    sides: tuple[tuple[str, tuple[str, ...]], ...]  # the loops along each; an idle side has none
    swapped: bool = False  # the operator's second operand takes the place of the first
    diagonal: bool = False  # a loop lies along two sides, with zero weights off the diagonal

    def loops(self, side: str) -> tuple[str, ...]:
        return dict(self.sides).get(side, ())

    def __str__(self) -> str:
        words = [f"{side}={','.join(loops) or '-'}" for side, loops in self.sides]
        return " ".join(words + ["swapped"] * self.swapped + ["diagonal"] * self.diagonal)


@cache
def mappings(operator: Operator, intrinsic: Intrinsic) -> tuple[Mapping, ...]:
    """Every mapping, without those that only mirror another."""
    found: dict[tuple[object, ...], Mapping] = {}
    for mapping in _mappings(operator, intrinsic.operator):
        found.setdefault((mapping.sides, mapping.diagonal), mapping)
    return tuple(found.values())


def _mappings(operator: Operator, intrinsic: Operator) -> Iterator[Mapping]:
    loops = [loop for loop, size in operator.loops if size > 1]
    operands = operator.operands
    if len(operands) == 1:
        # Pooling is a product with ones, which vary with the output's channel and the window.
        window = [loop for loop in operator.sizes if loop not in operator.output.loops]
        ones = ",".join([*operator.output.indices[-1].loops, *window])
        operands += Operator.parse(f"O[0] += W[{ones}]", operator.sizes).operands
    intrinsic_accesses = (intrinsic.output, *intrinsic.operands)
    for order in permutations(operands):
        accesses = (operator.output, *order)
        in_all = tuple(loop for loop in loops if all(_appears(loop, accesses)))
        choices = []
        for side in intrinsic.sizes:
            wanted = _appears(side, intrinsic_accesses)
            choices.append(_subsets([loop for loop in loops if _appears(loop, accesses) == wanted]))
        swapped = order != operands
        for chosen in product(*choices):
            yield Mapping(tuple(zip(intrinsic.sizes, chosen, strict=True)), swapped)
        if in_all and not swapped:
            # Groups don't mix, but several fit side by side in a block-diagonal weight matrix.
            with_idle = (dict.fromkeys([*choice, ()]) if side == "k" else choice
                         for side, choice in zip(intrinsic.sizes, choices, strict=True))  # fmt: skip
            for chosen in product(*with_idle):
                sides = zip(intrinsic.sizes, chosen, strict=True)
                widened = tuple((s, along if s == "m" else in_all + along) for s, along in sides)
                yield Mapping(widened, diagonal=True)


def _appears(loop: str, accesses: Sequence[Access]) -> tuple[bool, ...]:
    return tuple(loop in access.loops for access in accesses)


def _subsets(loops: list[str]) -> list[tuple[str, ...]]:
    sizes = range(1, len(loops) + 1)
    return [subset for size in sizes for subset in combinations(loops, size)] or [()]
