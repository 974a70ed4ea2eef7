"""Arithmetic, comparisons, activations and casts."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any, Callable

import numpy as np

from .table import Array, Result, operator

# By their numbers in ONNX's TensorProto.
DTYPES = {
    **{1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64"},
    **{9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64"},
}

_SAME_TYPE: dict[str, Callable[..., Result]] = {
    **{"Abs": np.abs, "Neg": np.negative, "Sign": np.sign, "Reciprocal": np.reciprocal},
    **{"Ceil": np.ceil, "Floor": np.floor, "Round": np.rint},
    **{"Exp": np.exp, "Log": np.log, "Sqrt": np.sqrt, "Pow": np.power},
    **{"Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Sinh": np.sinh, "Cosh": np.cosh},
    **{"Tanh": np.tanh, "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan},
    **{"Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh},
    **{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply},
    **{"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or},
    **{"BitwiseXor": np.bitwise_xor, "BitwiseNot": np.invert},
}
_BOOLEAN: dict[str, Callable[..., Result]] = {
    **{"Equal": np.equal, "Less": np.less, "LessOrEqual": np.less_equal},
    **{"Greater": np.greater, "GreaterOrEqual": np.greater_equal, "IsNaN": np.isnan},
    **{"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor, "Not": np.logical_not},
}


def _without_attributes(function: Callable[..., Result]) -> Callable[..., Result]:
    return lambda *inputs: function(*inputs)


for _kind, _function in {**_SAME_TYPE, **_BOOLEAN}.items():
    operator(_kind, keeps_type=_kind in _SAME_TYPE)(_without_attributes(_function))

operator("Max")(lambda *inputs: reduce(np.maximum, inputs))
operator("Min")(lambda *inputs: reduce(np.minimum, inputs))
operator("Sum")(lambda *inputs: reduce(np.add, inputs))
operator("Mean")(lambda *inputs: reduce(np.add, inputs) / len(inputs))
operator("Where", keeps_type=False)(lambda condition, x, y: np.where(condition, x, y))


@operator("Div")
def divide(a: Array, b: Array) -> Result:
    if a.dtype.kind == "f":
        return a / b
    return (a - np.fmod(a, b)) // b  # towards zero


@operator("Mod")
def remainder(a: Array, b: Array, *, fmod: int = 0) -> Result:
    return np.fmod(a, b) if fmod else np.mod(a, b)


@operator("IsInf", keeps_type=False)
def is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Result:
    return np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))


@operator("Clip")
def clip(x: Array, low: Array | None = None, high: Array | None = None) -> Result:
    raised = x if low is None else np.maximum(x, low)
    return raised if high is None else np.minimum(raised, high)


@operator("Cast", keeps_type=False)
def cast(x: Array, *, to: int, saturate: int = 1, round_mode: str = "up") -> Result:
    """`saturate` and `round_mode` concern only 8-bit floats, which NumPy lacks."""
    if to not in DTYPES:
        raise ValueError(f"NumPy has no type for ONNX's type {to}")
    return x.astype(DTYPES[to])


@operator("CastLike", keeps_type=False)
def cast_like(x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up") -> Result:
    return x.astype(like.dtype)


@operator("Erf")
def erf(x: Array) -> Result:
    if x.dtype == np.float64:
        return np.vectorize(math.erf, otypes=[np.float64])(x)
    # Abramowitz and Stegun's 7.1.26, which is within 1.5e-7.
    size = np.abs(x, dtype=np.float32)
    t = 1 / (1 + 0.3275911 * size)
    series: Any = 0.0
    for coefficient in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592):
        series = (series + coefficient) * t
    return np.sign(x) * (1 - series * np.exp(-size * size))


@operator("Gelu")
def gelu(x: Array, *, approximate: str = "none") -> Result:
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


@operator("Sigmoid")
def sigmoid(x: Array) -> Result:
    return 1 / (1 + np.exp(-x))


@operator("HardSigmoid")
def hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Result:
    return np.clip(alpha * x + beta, 0, 1)


operator("Relu")(lambda x: np.maximum(x, 0))
operator("PRelu")(lambda x, slope: np.where(x < 0, slope * x, x))
operator("LeakyRelu")(lambda x, *, alpha=0.01: np.where(x < 0, alpha * x, x))
operator("ThresholdedRelu")(lambda x, *, alpha=1.0: np.where(x > alpha, x, 0))
operator("Elu")(lambda x, *, alpha=1.0: np.where(x < 0, alpha * np.expm1(x), x))
operator("Celu")(lambda x, *, alpha=1.0: np.where(x < 0, alpha * np.expm1(x / alpha), x))
operator("HardSwish")(lambda x: x * hard_sigmoid(x, alpha=1 / 6))
operator("Swish")(lambda x, *, alpha=1.0: x * sigmoid(alpha * x))
operator("Softplus")(lambda x: np.logaddexp(0, x))
operator("Softsign")(lambda x: x / (1 + np.abs(x)))
operator("Mish")(lambda x: x * np.tanh(np.logaddexp(0, x)))


@operator("Selu")
def selu(
    x: Array, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805
) -> Result:
    return gamma * np.where(x < 0, alpha * np.expm1(x), x)
