"""Intrinsics: what the array does in one cycle, written as an operator."""

from dataclasses import dataclass

from codesign.errors import unknown_name
from codesign.ir.operator import Operator

# The loops are named after the array's sides: m pixels, n outputs and k reduction lanes.
COMPUTE = {
    "dot": ("y[0] += x[k] * w[k]", "k"),
    "gemv": ("y[n] += x[k] * w[n,k]", "nk"),
    "gemm": ("y[m,n] += x[m,k] * w[n,k]", "mnk"),
}


@dataclass(frozen=True)
class Intrinsic:
    name: str
    operator: Operator


def intrinsic(name: str, m: int = 1, n: int = 1, k: int = 1) -> Intrinsic:
    if name not in COMPUTE:
        raise unknown_name("intrinsic", name, COMPUTE)
    compute, sides = COMPUTE[name]
    sizes = {side: size for side, size in (("m", m), ("n", n), ("k", k)) if side in sides}
    return Intrinsic(name, Operator.parse(compute, sizes))
