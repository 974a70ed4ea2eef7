"""The elements that an assignment reads and writes."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from codesign.polyhedral.dependences import Polyhedra
from codesign.polyhedral.tree import Access, Statement
from codesign.workloads.c_kernel.algebra import ONE, NotAffine, affine, from_linear, linear
from codesign.workloads.c_kernel.syntax import (
    Apply,
    Assignment,
    Cast,
    Constant,
    Element,
    Expression,
    Kernel,
    Number,
    Type,
    apply,
    names,
    parts,
)


def accesses_of(assignment: Assignment, kernel: Kernel) -> tuple[Access, ...]:
    target = assignment.target
    types = {size: kernel.variables[size].type for size in kernel.sizes}
    types |= {loop.counter: loop.type for loop in assignment.site.loops}
    signed = {name for name, type in types.items() if type.kind == "signed"}
    found = [Access(target.array, target.indices, True), *_reads(assignment.value, (), signed)]
    if assignment.operator != "=":
        found.append(Access(target.array, target.indices, False))
    return tuple(dict.fromkeys(found))


def _reads(
    value: Expression, guards: tuple[Expression, ...], signed: Collection[str]
) -> Iterator[Access]:
    match value:
        case Element(array, indices):
            yield Access(array, indices, False, guards)
        case Cast(_, operand):
            yield from _reads(operand, guards, signed)
        case Apply("?:" | "&&" | "||" as sign, (first, *rest)) if test := _guard(first, signed):
            outcomes = (apply("!", test),) if sign == "||" else (test, apply("!", test))
            for operand, outcome in zip(rest, outcomes, strict=False):
                yield from _reads(operand, (*guards, outcome), signed)
        case Apply(_, operands):
            for operand in operands:
                yield from _reads(operand, guards, signed)


def _guard(condition: Expression, signed: Collection[str]) -> Expression | None:
    """`condition`, if it is affine and nothing in it can wrap round."""
    types = [part.type for part in parts(condition) if isinstance(part, Cast | Constant)]
    if not names(condition).issubset(signed) or not all(map(_is_roomy, types)):
        return None
    try:
        return affine(condition)
    except NotAffine:
        return None


def _is_roomy(type: Type) -> bool:
    return type.kind == "signed" and type.bits >= 32


def with_rows(statements: Sequence[Statement], polyhedra: Polyhedra) -> list[Statement]:
    """Reads `A[64*i + j]` as `A[i][j]` wherever j stays within the row.

    Otherwise a bound of j that became a parameter would let every row overlap the next.
    """
    result = list(statements)
    flat = {a.array for each in statements for a in each.accesses if len(a.indices) == 1}
    for array in sorted(flat):
        while split := _split_once(result, array, polyhedra):
            result = split
    return result


def _split_once(
    statements: list[Statement], array: str, polyhedra: Polyhedra
) -> list[Statement] | None:
    uses = [(each.name, a) for each in statements for a in each.accesses if a.array == array]
    factors = {abs(f) for _, a in uses for term, f in linear(a.indices[0]).items() if term != ONE}
    for length in sorted(factors - {1}):
        splits = {(name, a): _split(a, length, name, polyhedra) for name, a in uses}
        if all(splits.values()):
            return [
                replace(
                    each, accesses=tuple(splits.get((each.name, a)) or a for a in each.accesses)
                )
                for each in statements
            ]
    return None


def _split(access: Access, length: int, statement: str, polyhedra: Polyhedra) -> Access | None:
    terms = linear(access.indices[0])
    constant = terms.pop(ONE, 0)
    row = {term: factor // length for term, factor in terms.items() if factor % length == 0}
    rest = {term: factor for term, factor in terms.items() if term not in row}
    space = polyhedra.spaces[statement]
    done = polyhedra.domains[statement].intersect(space.where(*access.guards))
    for rows in (constant // length, constant // length + 1):
        column = from_linear(rest | {ONE: constant - rows * length})
        inside = space.where(apply(">=", column, Number(0)), apply("<", column, Number(length)))
        if done.is_subset(inside):
            indices = (from_linear(row | {ONE: rows}), column, *access.indices[1:])
            return replace(access, indices=indices)
    return None
