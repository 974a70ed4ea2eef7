"""Matrix products, for layers that are kept off the fabric."""

from __future__ import annotations

import numpy as np

from .table import Array, Result, operator

operator("MatMul")(lambda a, b: np.matmul(a, b))
operator("Einsum")(lambda *inputs, equation: np.einsum(equation, *inputs, optimize=True))


@operator("Gemm")
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Result:
    product = alpha * ((a.T if transA else a) @ (b.T if transB else b))
    return product if c is None else product + beta * c


def centred(x: Array, zero_point: Array | None) -> Array:
    """`x - zero_point` in float64, where sums of products are exact, and BLAS does them."""
    return np.asarray(x.astype(np.float64) - (0 if zero_point is None else zero_point))


@operator("MatMulInteger", keeps_type=False)
def integer_product(
    a: Array, b: Array, a_zero_point: Array | None = None, b_zero_point: Array | None = None
) -> Result:
    if a_zero_point is not None and a_zero_point.ndim == 1 and a_zero_point.size > 1:
        a_zero_point = a_zero_point[:, None]  # one for each row
    return np.matmul(centred(a, a_zero_point), centred(b, b_zero_point)).astype(np.int32)
