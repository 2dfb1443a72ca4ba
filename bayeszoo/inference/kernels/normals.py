"""Several normals: their mixture's tails and quantiles, and which of them is largest.

A component's `slope` is one over its sd.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.jit import Floats, kernel, routine, simd

_NODES, _STEP, _TOP = 40, 0.35, 5.6  # a grid about the largest mean


@simd
def tail(
    weights: Floats, means: Floats, slopes: Floats, x: float, side: float
) -> tuple[float, float]:
    """The mass above `x` (`side` 1) or below it (-1), and the density."""
    mass = density = 0.0
    for k in range(len(weights)):
        z = (x - means[k]) * slopes[k]
        mass += weights[k] * special.normal_tail(side * z)
        density += weights[k] * slopes[k] * special.exp(-0.5 * z * z)
    return mass, density / math.sqrt(2 * math.pi)


@routine
def inverse_tail(weights: Floats, means: Floats, slopes: Floats, share: float) -> float:
    """The point with `share` below it or, if that is negative, with as much above it.

    By Newton's method on the log within a bracket, to 1e-10 of the smallest sd.
    """
    wanted, side = max(abs(share), 1e-100), -math.copysign(1.0, share)
    low, high, x, close = math.inf, -math.inf, 0.0, math.inf
    for k in range(len(weights)):
        sd = 1 / slopes[k]
        low, high = min(low, means[k] - 24 * sd), max(high, means[k] + 24 * sd)
        x, close = x + weights[k] * means[k], min(close, 1e-10 * sd)
    close += 1e-15 * abs(x)
    for _ in range(200):
        mass, density = tail(weights, means, slopes, x, side)
        step = side * math.log(mass / wanted) * mass / density if mass else math.inf
        if abs(step) < close or high - low < close:
            break
        low, high = (x, high) if side * (mass - wanted) > 0 else (low, x)
        x = x + step if low < x + step < high else 0.5 * (low + high)
    return x


@kernel
def _quantiles(weights: Floats, means: Floats, slopes: Floats, shares: Floats) -> Floats:
    out = np.empty((len(means), len(shares)))
    for row in range(len(means)):
        for i in range(len(shares)):
            out[row, i] = inverse_tail(weights, means[row], slopes[row], shares[i])
    return out


def quantiles(
    means: np.ndarray, sds: np.ndarray, levels: ArrayLike, weights: np.ndarray | None = None
) -> Floats:
    """(row, level) for the (row, component) `means`. The weights are by default equal."""
    levels, count = np.atleast_1d(levels), means.shape[1]
    arrays = (
        np.full(count, 1 / count) if weights is None else weights,
        means,
        np.broadcast_to(1 / sds, means.shape),
        np.where(levels < 0.5, levels, -(1 - levels)),
    )
    return _quantiles(*(np.array(array, float, order="C") for array in arrays))


@simd
def _hazards(offset: float, hazards: Floats, below: Floats) -> None:
    """On the grid, one normal's density over its cdf; and `below` times that cdf."""
    for i in range(len(below)):
        z = offset - _STEP * i
        cdf = special.normal_tail(-z)
        hazards[i] = special.exp(-0.5 * z * z) / cdf
        below[i] *= cdf


@kernel
def largest_shares(means: Floats) -> Floats:
    """(row, level): the chance that each of a row's independent unit normals is the largest.

    One trapezoid rule over the largest's value serves all the levels, so the cost is linear in
    them. Chances below 1e-15 come out too small.
    """
    out = np.empty(means.shape)
    hazards, below = np.empty((means.shape[1], _NODES)), np.empty(_NODES)
    for row in range(len(means)):
        top = means[row].max() + _TOP
        below[:] = 1.0
        for level in range(means.shape[1]):
            _hazards(top - means[row, level], hazards[level], below)
        np.dot(hazards, below, out[row])
        out[row] /= out[row].sum()
    return out
