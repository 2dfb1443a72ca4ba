"""Branch-free `exp`, `log` and normal probabilities, which vectorise where libm's do not.

Each is accurate to a few units in the last place, and callable from compiled code only.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from scipy.special import erfcx

from bayeszoo.inference.kernels.jit import inline

EXP_LIMIT = 300.0
"""`exp` saturates here, so that a product of two results neither overflows nor goes subnormal."""

_LN2_HIGH = float(np.float32(math.log(2)))
_LN2_LOW = -1.904654299957768e-09
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13))
_ATANH_SERIES = tuple(2 / n for n in range(1, 20, 2))
# (x + 3) erfcx(x) is smooth in (3 - x) / (3 + x) over the whole half line.
_ERFCX_SERIES = tuple(
    np.polynomial.chebyshev.cheb2poly(
        np.polynomial.chebyshev.chebinterpolate(
            lambda y: erfcx(3 * (1 - y) / (1 + y)) * 6 / (1 + y), 21
        )
    ).tolist()
)


def _bitcast(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return intrinsic(lambda _, value: (target(source), generate))


_bits = _bitcast(types.float64, types.int64)
_from_bits = _bitcast(types.int64, types.float64)


@intrinsic
def polynomial(_: Any, series: Any, x: Any) -> Any:
    """A power series by Estrin's scheme, whose multiply-adds need not wait for one another."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        coefficients, point = arguments
        signature = ir.FunctionType(point.type, [point.type] * 3)
        fused = builder.module.declare_intrinsic("llvm.fmuladd", [point.type], signature)
        terms = [builder.extract_value(coefficients, n) for n in range(len(series))]
        while len(terms) > 1:
            odd_one = terms[-1:] if len(terms) % 2 else []
            pairs = zip(terms[::2], terms[1::2], strict=False)
            terms = [builder.call(fused, [high, point, low]) for low, high in pairs] + odd_one
            point = builder.fmul(point, point)
        return terms[0]

    return types.float64(series, types.float64), generate


@inline
def exp(x: float) -> float:
    """`exp(x)`, but 0 below `-EXP_LIMIT` and constant above `EXP_LIMIT`."""
    bounded = x if x < EXP_LIMIT else EXP_LIMIT
    shifted = bounded * (1 / math.log(2)) + _ROUNDER
    twos = shifted - _ROUNDER
    rest = bounded - twos * _LN2_HIGH - twos * _LN2_LOW
    value = _from_bits(_bits(polynomial(_EXP_SERIES, rest)) + (_bits(shifted) << 52))
    return value if x > -EXP_LIMIT else 0.0


@inline
def log(x: float) -> float:
    """`log(x)` for a positive finite `x`; about -709 at 0."""
    twos = (_bits(x) - _SQRT_HALF_BITS) >> 52
    mantissa = _from_bits(_bits(x) - (twos << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return np.int32(twos) * math.log(2) + ratio * polynomial(_ATANH_SERIES, ratio * ratio)


@inline
def log1p(x: float) -> float:
    """`log(1 + x)`, however small `x` is."""
    total = 1.0 + x
    return log(total) + (x - (total - 1.0)) / total


@inline
def chance_of_any(rate: float) -> float:
    """`1 - exp(-rate)`, to ten digits."""
    return rate * (1 - rate / 2) if rate < 1e-5 else 1 - exp(-rate)


@inline
def _erfcx(x: float) -> float:
    inverse = 1.0 / (3.0 + x)
    return inverse * polynomial(_ERFCX_SERIES, (3.0 - x) * inverse)


@inline
def mills_ratio(z: float) -> float:
    """A standard normal's mass above `z >= 0`, over its density there."""
    return math.sqrt(math.pi / 2) * _erfcx(z * math.sqrt(0.5))


@inline
def normal_tail(z: float) -> float:
    """A standard normal's mass above `z`."""
    smaller = 0.5 * _erfcx(abs(z) * math.sqrt(0.5)) * exp(-0.5 * z * z)
    return smaller if z > 0 else 1.0 - smaller


@inline
def log_normal_interval(centre: float, half_width: float) -> float:
    """Log of a standard normal's mass within `half_width` of `centre`, far tails included."""
    near = (abs(centre) - half_width) * math.sqrt(0.5)
    far = (abs(centre) + half_width) * math.sqrt(0.5)
    near_tail = 0.5 * _erfcx(abs(near))
    far_tail = 0.5 * _erfcx(far) * exp((near - far) * (near + far))
    straddling = 1.0 - exp(-near * near) * (near_tail + far_tail)
    mass = near_tail - far_tail if near > 0 else straddling
    return log(mass if mass > 0 else 0.0) - (near * near if near > 0 else 0.0)


@inline
def log_add(a: float, b: float) -> float:
    """`log(exp(a) + exp(b))` for a finite `a` or `b`."""
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))
