"""Between Student's t and the normal score of the same rank, with no probability formed on the way.

A t value x is held as its root, sign(x) sqrt(log(1 + x^2 / nu)). The score is the root times a
nearly constant function of its square, so a short polynomial replaces an incomplete beta function
and a normal quantile for each day. Far tails are computed directly, in logs.
"""

import math

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy.polynomial import chebyshev

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.jit import Floats, inline, kernel, routine

TERMS = 18
LOG_ROOT_TAU = math.log(2 * math.pi) / 2
NUDGE = 1e-5  # of nu, for central differences

_REACH = 5.0  # the largest squared root that the polynomial covers
_NODES = chebyshev.chebpts1(TERMS)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, TERMS - 1)).astype(np.float64, order="C")
_TO_POWERS = np.column_stack(
    [np.pad(own := chebyshev.cheb2poly(unit), (0, TERMS - len(own))) for unit in np.eye(TERMS)]
).astype(np.float64)


@routine
def log_beta(nu: float) -> float:
    """Of nu / 2 and 1 / 2."""
    return math.lgamma(nu / 2) + math.lgamma(0.5) - math.lgamma((nu + 1) / 2)


@routine
def _fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22)."""
    top, bottom, value = 0.0, 1.0, 1.0
    for m in range(400):
        k = a + 2 * m
        odd = -(a + m) * (a + b + m) * x / (k * (k + 1))
        even = (m + 1) * (b - m - 1) * x / ((k + 1) * (k + 2))
        top, bottom = value + odd * top, 1 + odd * bottom
        scale, last = 1 / (bottom + even), value
        top, bottom, value = top * scale, bottom * scale, (top + even * value) * scale
        if not abs(value - last) > 1e-15 * value:
            break
    return value


@routine
def _exact_score(nu: float, beta: float, square: float) -> float:
    a, inner = nu / 2, -math.expm1(-square)
    front = math.log(inner) / 2 - a * square - beta
    if inner > 1.5 / (a + 2.5):
        tail = front + math.log(_fraction(a, 0.5, math.exp(-square)) / nu)
    else:
        tail = math.log(0.5 - math.exp(front) * _fraction(0.5, a, inner))
    score = math.sqrt((nu - 0.5) * square)
    for _ in range(20):
        ratio = special.mills_ratio(score)
        step = (math.log(ratio) - score * score / 2 - LOG_ROOT_TAU - tail) * ratio
        score += step
        if not abs(step) > 1e-8:
            break
    return score


@routine
def _multiply(matrix: Floats, vector: Floats, out: Floats) -> None:
    for i in range(TERMS):
        out[i] = 0.0
        for j in range(TERMS):
            out[i] += matrix[i, j] * vector[j]


@routine
def tabulate(nu: float, table: Floats) -> None:
    """Fill a (3, TERMS) table: the polynomial, its derivative in nu, and that in its argument."""
    low, high = nu * (1 - NUDGE), nu * (1 + NUDGE)
    beta_low, beta_high = log_beta(low), log_beta(high)
    for i in range(TERMS):
        square = (_NODES[i] + 1) * _REACH / 2
        below, above = _exact_score(low, beta_low, square), _exact_score(high, beta_high, square)
        table[0, i] = (above + below) / (2 * math.sqrt(square))
        table[1, i] = (above - below) / ((high - low) * math.sqrt(square))
    for row in range(2):  # in two steps, since the one matrix is ill conditioned
        _multiply(_TO_SERIES, table[row], table[2])
        _multiply(_TO_POWERS, table[2], table[row])
    for i in range(TERMS):
        table[2, i] = (i + 1) * table[0, i + 1] * 2 / _REACH if i + 1 < TERMS else 0.0


@routine
def to_scores(
    nu: float, table: Floats, roots: Floats, scores: Floats, by_root: Floats, by_nu: Floats
) -> None:
    """Fill the `scores` of the `roots`, and their derivatives."""
    level, change = to_fixed_tuple(table[0], TERMS), to_fixed_tuple(table[1], TERMS)
    slope = to_fixed_tuple(table[2], TERMS)
    for t in range(len(roots)):
        root = roots[t]
        at = root * root * (2 / _REACH) - 1
        ratio = special.polynomial(level, at)
        scores[t] = root * ratio
        by_root[t] = ratio + 2 * root * root * special.polynomial(slope, at)
        by_nu[t] = root * special.polynomial(change, at)
    for t in range(len(roots)):
        square = roots[t] * roots[t]
        if square > _REACH:
            beta, higher, sign = log_beta(nu), nu * (1 + NUDGE), math.copysign(1.0, roots[t])
            score = _exact_score(nu, beta, square)
            log_slope = (score * score - nu * square - math.log(-math.expm1(-square) / square)) / 2
            scores[t], by_root[t] = sign * score, math.exp(log_slope + LOG_ROOT_TAU - beta)
            by_nu[t] = (
                sign * (_exact_score(higher, log_beta(higher), square) - score) / (higher - nu)
            )


@routine
def to_roots(nu: float, table: Floats, scores: Floats, out: Floats) -> None:
    """The inverse, by Newton's method. `out` gets the roots, and then as `to_scores` fills."""
    roots, reached, by_root, by_nu = out[0], out[1], out[2], out[3]
    for t in range(len(scores)):
        roots[t] = scores[t] / math.sqrt(nu - 0.5)
    for _ in range(3):
        to_scores(nu, table, roots, reached, by_root, by_nu)
        for t in range(len(scores)):
            roots[t] += (scores[t] - reached[t]) / by_root[t]


@inline
def root_of(value: float) -> tuple[float, float]:
    """The root of x / sqrt(nu), and its derivative."""
    root = math.copysign(math.sqrt(special.log1p(value * value)), value)
    return root, value / (root * (1 + value * value)) if abs(value) > 1e-100 else 1.0


@inline
def value_of(root: float) -> tuple[float, float]:
    """x / sqrt(nu) of a root, and its derivative."""
    square = root * root
    grown = special.exp(square)
    ratio = math.sqrt((grown - 1) / square if square > 1e-5 else 1 + square / 2)
    return root * ratio, grown / ratio


@kernel
def convert(nu: Floats, given: Floats, to_normal: bool) -> Floats:
    """Rows of x / sqrt(nu) as scores, or the reverse. Each row has its own nu."""
    out, table, work = np.empty_like(given), np.empty((3, TERMS)), np.empty((4, given.shape[1]))
    for row in range(len(nu)):
        tabulate(nu[row], table)
        if to_normal:
            for t in range(given.shape[1]):
                work[0, t] = root_of(given[row, t])[0]
            to_scores(nu[row], table, work[0], out[row], work[1], work[2])
        else:
            to_roots(nu[row], table, given[row], work)
            for t in range(given.shape[1]):
                out[row, t] = value_of(work[0, t])[0]
    return out
