"""Moves of both sides at once, along the ridges that one side at a time would crawl along.

Each draws an element of a group from the density that it leads to, times its Jacobian (Liu and
Sabatti, 2000).
"""

import math

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import slice_sample
from bayeszoo.inference.kernels.jit import Floats, kernel, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered
from bayeszoo.inference.kernels.low_rank.sides import NORMAL, Side

type Term = tuple[float, float]  # (a, b) stands for -a exp(b t)


@routine
def _log_density(t: float, context: tuple[Floats, float, float, Term, Term]) -> float:
    law, log_scale, slope, (a, b), (c, d) = context
    prior = log_powered(law, log_scale + t) if law[0] != FIXED else 0.0
    return prior + slope * t - a * math.exp(b * t) - c * math.exp(d * t)


@routine
def _multiplier(
    rng: Generator, law: Floats, scale: float, slope: float, first: Term, second: Term
) -> float:
    """`exp(t)`, for t under `slope t`, two terms, and the `law` of `scale exp(t)` unless FIXED."""
    context = (law, math.log(scale), slope, first, second)
    return math.exp(slice_sample(rng, _log_density, 0.0, context))


@kernel
def _energies(side: Side) -> Floats:
    """By feature, minus the log prior, without its constant."""
    sums = np.zeros(side.values.shape[1])
    for x in side.values:
        for k in range(len(x)):
            sums[k] += x[k] * x[k] if side.power == NORMAL else x[k]
    return sums / (side.power * side.scale[0] ** side.power)


@kernel
def _times(values: Floats, by: Floats) -> None:
    for x in values:
        for k in range(len(x)):
            x[k] *= by[k]


@kernel
def rescale(rng: Generator, one: Side, other: Side) -> None:
    """Each feature grows on one side as it shrinks on the other."""
    first, second, no_law = _energies(one), _energies(other), np.zeros(4)
    slope, by = float(len(one.values) - len(other.values)), np.empty(len(first))
    for k in range(len(by)):
        terms = (first[k], float(one.power)), (second[k], -float(other.power))
        by[k] = _multiplier(rng, no_law, 1.0, slope, *terms)
    _times(one.values, by)
    _times(other.values, 1 / by)


@kernel
def redraw_scale(
    rng: Generator, side: Side, other: Side, cross: float, square: float, sigma: float
) -> float:
    """Update a side's scale three ways; return the factor by which the table's means grew.

    Alone, a scale is pinned by the thousands of values under it. So it also takes them along:
    once against the other side, which leaves the means as they are, and once against the data.
    """
    law, scale, none = side.law, side.scale, (0.0, 0.0)
    own = _energies(side).sum(), -float(side.power)
    scale[0] *= _multiplier(rng, law, scale[0], -float(side.values.size), own, none)
    rank, traded = side.values.shape[1], 1.0
    if other.power:
        theirs = _energies(other).sum(), -float(other.power)
        traded = _multiplier(rng, law, scale[0], -float(other.values.size), theirs, none)
        _times(other.values, np.full(rank, 1 / traded))
    fit = (-cross / sigma**2, 1.0), (0.5 * square / sigma**2, 2.0)
    grown = _multiplier(rng, law, scale[0] * traded, 0.0, *fit)
    scale[0] *= traded * grown
    _times(side.values, np.full(rank, traded * grown))
    return grown


@routine
def _add_feature(t: float, source: int, target: int, gram: Floats, mix: Floats) -> None:
    for k in range(len(gram)):
        gram[k, target] += t * gram[k, source]
        mix[k, target] += t * mix[k, source]
    for k in range(len(gram)):
        gram[target, k] += t * gram[source, k]


@kernel
def shear(rng: Generator, one: Side, other: Side) -> None:
    """For two normal sides and every j and k: `one[:, j] += t one[:, k]`, and the other undoes it.

    The moves work on the Gram matrices, and are applied together.
    """
    u, v, rank = one.values, other.values, one.values.shape[1]
    uu, vv = u.T @ u / one.scale[0] ** 2, v.T @ v / other.scale[0] ** 2
    mix_u, mix_v = np.eye(rank), np.eye(rank)
    for j in range(rank):
        for k in range(rank):
            if j != k:
                precision = uu[k, k] + vv[j, j]
                t = (vv[j, k] - uu[j, k] + math.sqrt(precision) * rng.standard_normal()) / precision
                _add_feature(t, k, j, uu, mix_u)
                _add_feature(-t, j, k, vv, mix_v)
    np.dot(u.copy(), mix_u, u)
    np.dot(v.copy(), mix_v, v)
