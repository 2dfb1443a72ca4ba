"""Priors on one positive number that a kernel can evaluate.

A law is three floats: a family code and the family's two parameters, in PyTensor's order.
"""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import slice_sample
from bayeszoo.inference.kernels.jit import Floats, routine

FIXED, GAMMA, INVERSE_GAMMA, LOG_NORMAL, HALF_NORMAL, HALF_STUDENT, BETA, UNIFORM = range(8)


@routine
def log_law(law: Floats, log_x: float) -> float:
    """Log density of `log(x)` when `x` follows `law`, up to a constant."""
    family, first, second = law[0], law[1], law[2]
    x = math.exp(log_x)
    if family == GAMMA:
        return first * log_x - x / second
    if family == INVERSE_GAMMA:
        return -first * log_x - second / x
    if family == LOG_NORMAL:
        return -0.5 * ((log_x - first) / second) ** 2
    if family == HALF_NORMAL:
        return log_x - 0.5 * (x / second) ** 2
    if family == HALF_STUDENT:
        return log_x - (first + 1) / 2 * math.log1p((x / second) ** 2 / first)
    if family == BETA:
        return first * log_x + (second - 1) * math.log1p(-x) if x < 1 else -math.inf
    return log_x if first < x < second else -math.inf


@routine
def log_powered(law: Floats, log_x: float) -> float:
    """`log_law` when it is `x ** law[3]` that follows the law, as a variance does for a scale."""
    return log_law(law, law[3] * log_x)


@routine
def _given_squares(log_sd: float, context: tuple[Floats, float, float]) -> float:
    law, count, squares = context
    return log_powered(law, log_sd) - count * log_sd - 0.5 * squares * math.exp(-2 * log_sd)


@routine
def redraw_sd(rng: Generator, law: Floats, sd: float, count: float, squares: float) -> float:
    """Update an sd given the sum of `squares` of `count` normal values, unless it is FIXED."""
    if law[0] == FIXED:
        return sd
    return math.exp(slice_sample(rng, _given_squares, math.log(sd), (law, count, squares)))
