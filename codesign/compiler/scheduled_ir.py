"""The intrinsic calls in a scheduled TVM function, with the loops around each."""

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from codesign.errors import BadInput

Node = Any  # of TVM's IR

_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "FloorMod": operator.mod,
    "Min": min,
    "Max": max,
}


class Loop(NamedTuple):
    variable: Node
    extent: int


class Call(NamedTuple):
    name: str
    loops: tuple[Loop, ...]  # outermost first, without those that run once
    bindings: Mapping[Node, Node]  # from a block's variable to an expression of the loops
    operands: tuple[Node, ...]  # regions, in the order that the intrinsic declares them

    def shape(self, operand: int) -> tuple[int, ...]:
        return tuple(int(size) for size in self.operands[operand].source.shape)

    def corner(self, operand: int, values: Mapping[Node, int]) -> tuple[int, ...]:
        """Where an operand starts in its buffer. A loop that `values` lacks is at zero."""
        return tuple(self._evaluate(axis.min, values) for axis in self.operands[operand].region)

    def _evaluate(self, node: Node, values: Mapping[Node, int]) -> int:
        kind = type(node).__name__
        if kind == "IntImm":
            return int(node.value)
        if kind == "Cast":
            return self._evaluate(node.value, values)
        if kind == "Var":
            bound = node in self.bindings
            return self._evaluate(self.bindings[node], values) if bound else values.get(node, 0)
        if kind not in _ARITHMETIC:
            raise BadInput(f"the index {node} is not one that counters can make")
        return int(
            _ARITHMETIC[kind](self._evaluate(node.a, values), self._evaluate(node.b, values))
        )


def intrinsic_calls(function: Node) -> list[Call]:
    """In the order that they stand in the function."""
    return list(_calls(function.body, (), {}, ()))


def _calls(
    node: Node, loops: tuple[Loop, ...], bindings: dict[Node, Node], operands: tuple[Node, ...]
) -> Iterator[Call]:
    kind = type(node).__name__
    if kind == "SeqStmt":
        for statement in node.seq:
            yield from _calls(statement, loops, bindings, operands)
    elif kind == "For":
        loop = Loop(node.loop_var, int(node.extent))
        yield from _calls(
            node.body, (*loops, loop) if loop.extent > 1 else loops, bindings, operands
        )
    elif kind == "SBlockRealize":
        block = node.block
        own = dict(zip((axis.var for axis in block.iter_vars), node.iter_values, strict=True))
        regions = tuple(match.source for match in block.match_buffers)
        # Sums and maxima start afresh by a flag, so their first values need no instruction.
        if not block.name_hint.endswith("_init"):
            if type(block.body).__name__ == "BufferStore":
                raise BadInput(f"the stage {block.name_hint!r} is not tensorized onto an intrinsic")
            yield from _calls(block.body, loops, bindings | own, regions)
    elif kind == "Evaluate":
        yield Call(str(node.value.args[0].value), loops, bindings, operands)
    else:
        raise BadInput(f"the accelerator has nothing that does a {kind} statement")
