"""A normal linear model whose three scales are updated with all its coefficients integrated out.

Rows come in classes that share a variance, so the data enter only through each class's products.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import slice_sample
from bayeszoo.inference.kernels.jit import Floats, kernel, routine
from bayeszoo.inference.kernels.laws import FIXED, log_law
from bayeszoo.inference.kernels.linalg import cholesky

SIGMA, SPREAD, RIDGE = range(3)


class Linear(NamedTuple):
    """Centred coefficients, of which the first `ridged` have a prior scale of `sds` sigma ridge."""

    products: Floats  # (class, column, column), of the design with the outcome last
    counts: Floats  # of rows, by class
    shares: Floats  # (class, 2): the variance is these times sigma^2 and spread^2
    sds: Floats
    ridged: int
    degrees: float  # of the ridged coefficients' t; infinite for a normal
    laws: Floats  # of the scales


@routine
def _log_marginal(linear: Linear, scales: Floats, penalties: Floats, factor: Floats) -> float:
    """Leaves the Cholesky `factor` of the coefficients' precision, bordered by the outcome."""
    size, total = len(linear.sds), 0.0
    for c in range(len(linear.counts)):
        variance = (
            linear.shares[c, 0] * scales[SIGMA] ** 2 + linear.shares[c, 1] * scales[SPREAD] ** 2
        )
        total -= linear.counts[c] * math.log(variance) / 2
        weight = 1 / variance
        for i in range(size + 1):
            for j in range(i + 1):
                factor[i, j] = weight * linear.products[c, i, j] + (factor[i, j] if c else 0.0)
    width = scales[SIGMA] * scales[RIDGE]
    for j in range(size):
        factor[j, j] += (penalties[j] / width**2 if j < linear.ridged else 1.0) / linear.sds[j] ** 2
    cholesky(factor, size + 1)
    for j in range(size):
        total -= math.log(factor[j, j])
    return total - linear.ridged * math.log(width) - factor[size, size] ** 2 / 2


@routine
def _collapsed(log_scale: float, context: tuple[Linear, Floats, Floats, Floats, int]) -> float:
    linear, scales, penalties, factor, which = context
    scales[which] = math.exp(log_scale)
    return log_law(linear.laws[which], log_scale) + _log_marginal(linear, scales, penalties, factor)


@routine
def _given_coefficients(log_ridge: float, context: tuple[Linear, float, Floats]) -> float:
    """With the penalties integrated out."""
    linear, sigma, theta = context
    total, width = log_law(linear.laws[RIDGE], log_ridge), sigma * math.exp(log_ridge)
    for j in range(linear.ridged):
        ratio = theta[j] / (width * linear.sds[j])
        total -= log_ridge + (linear.degrees + 1) / 2 * math.log1p(ratio**2 / linear.degrees)
    return total


@routine
def _penalise(
    rng: Generator, linear: Linear, scales: Floats, theta: Floats, penalties: Floats
) -> None:
    if linear.ridged == 0 or math.isinf(linear.degrees):
        return
    if linear.laws[RIDGE, 0] != FIXED:
        context = linear, scales[SIGMA], theta
        scales[RIDGE] = math.exp(
            slice_sample(rng, _given_coefficients, math.log(scales[RIDGE]), context)
        )
    for j in range(linear.ridged):
        ratio = theta[j] / (scales[SIGMA] * scales[RIDGE] * linear.sds[j])
        penalties[j] = rng.gamma((linear.degrees + 1) / 2, 2 / (linear.degrees + ratio**2))


@kernel
def sweeps(
    rng: Generator, linear: Linear, state: Floats, draws: int | np.integer, thin: int | np.integer
) -> Floats:
    """Draws of the `state`, which is the three scales and then the coefficients. It moves on."""
    size, scales, theta = len(linear.sds), state[:3], state[3:]
    out, factor = np.empty((draws, 3 + size)), np.empty((size + 1, size + 1))
    penalties = np.ones(size)
    for step in range(draws * thin):
        _penalise(rng, linear, scales, theta, penalties)
        for which in range(3):
            if linear.laws[which, 0] != FIXED:
                context = linear, scales, penalties, factor, which
                scales[which] = math.exp(
                    slice_sample(rng, _collapsed, math.log(scales[which]), context)
                )
        _log_marginal(linear, scales, penalties, factor)
        for j in range(size - 1, -1, -1):
            total = factor[size, j] + rng.standard_normal()
            for i in range(j + 1, size):
                total -= factor[i, j] * theta[i]
            theta[j] = total / factor[j, j]
        for j in range(3 + size):
            out[step // thin, j] = state[j]
    return out
