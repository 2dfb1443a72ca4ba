"""Updates of the layer above z: which rows have each meta-feature, and what it switches on.

Cause 0 is the baseline, which all rows have; cause `m + 1` is meta-feature `m`. A "cell" is an
entry of z that is on.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.draws import (
    add_multinomial,
    log_beta,
    log_gamma,
    positive_poisson,
    slice_sample,
)
from bayeszoo.inference.kernels.factors.state import Flags
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel, routine, simd
from bayeszoo.inference.kernels.laws import FIXED, log_powered

LEAST_LOG = -500.0
"""A smaller scale is taken as this, where only the ratios of its causes' chances matter."""


class Layer(NamedTuple):
    """What a chain never changes: the weights' Gamma prior, and which parts move."""

    shape: float
    rate: float
    alpha_law: Floats
    meta_alpha_law: Floats
    free_u: bool
    free_weights: bool
    free_scale: bool


class Above(NamedTuple):
    """The parameters of `NoisyOr`."""

    u: Flags  # (row, meta-feature)
    weights: Floats  # (cause, feature)
    log_scale: Floats  # (feature,)


@kernel
def count_causes(u: Flags) -> Floats:
    """How many rows have each cause."""
    sizes = np.zeros(1 + u.shape[1])
    sizes[0] = len(u)
    for n in range(len(u)):
        for m in range(u.shape[1]):
            sizes[m + 1] += u[n, m]
    return sizes


@inline
def _either(first: float, second: float) -> float:
    return first + second * (1 - first)


@simd
def _given_evidence(quantile: float, context: tuple[float, Floats]) -> float:
    """Of a meta-feature's share, by its quantile in the prior, with the rows summed out."""
    shape, evidence = context
    if not 0 < quantile < 1:
        return -math.inf
    share, total = quantile ** (1 / shape), 0.0
    for n in range(len(evidence)):
        total += special.log(share * evidence[n] + (1 - share) * (1 - evidence[n]))
    return total


@routine
def _redraw_column(rng: Generator, shape: float, evidence: Floats, column: Flags) -> None:
    """Draw who has a meta-feature, from each row's probability of it at even prior odds.

    The share moves first with the column summed out, so a vague meta-feature can change its size
    at a stroke, and an unused one be born.
    """
    size = 0
    for on in column:
        size += on
    log_share = log_beta(rng, shape + size, 1.0 + len(column) - size)[0]
    quantile = slice_sample(rng, _given_evidence, math.exp(shape * log_share), (shape, evidence))
    share = quantile ** (1 / shape)
    for n in range(len(column)):
        on = share * evidence[n]
        column[n] = rng.random() * (on + (1 - share) * (1 - evidence[n])) < on


@kernel
def redraw_u(rng: Generator, above: Above, z: Flags, meta_alpha: float) -> None:
    """Update each meta-feature's rows in turn."""
    u, (rows, slots) = above.u, np.nonzero(z)
    metas, cells = u.shape[1], len(rows)
    rates = above.weights * np.exp(np.maximum(above.log_scale, LEAST_LOG))
    chance = -np.expm1(-rates)
    # The chance that the causes before, or after, a meta-feature switch a cell on.
    before, after = chance[0][slots], np.zeros((metas, cells))
    for m in range(metas - 1, 0, -1):
        for c in range(cells):
            after[m - 1, c] = _either(after[m, c], u[rows[c], m] * chance[m + 1, slots[c]])
    missed, needless, evidence = np.empty(len(u)), np.empty(len(u)), np.empty(len(u))
    for m in range(metas):
        missed[:], needless[:] = rates[m + 1].sum(), 1.0
        for c in range(cells):
            others = _either(before[c], after[m, c])
            missed[rows[c]] -= rates[m + 1, slots[c]]
            needless[rows[c]] *= others / _either(others, chance[m + 1, slots[c]])
        for n in range(len(u)):
            evidence[n] = 1 / (1 + special.exp(missed[n] + special.log(needless[n])))
        _redraw_column(rng, meta_alpha / metas, evidence, u[:, m])
        for c in range(cells):
            before[c] = _either(before[c], u[rows[c], m] * chance[m + 1, slots[c]])


@routine
def _given_hits(log_alpha: float, context: tuple[Floats, Ints, Floats]) -> float:
    law, hits, log_reach = context
    shape, total = math.exp(log_alpha) / len(hits), log_powered(law, log_alpha)
    for k in range(len(hits)):
        total -= shape * log_reach[k]
        if hits[k]:
            total += math.lgamma(shape + hits[k]) - math.lgamma(shape)
    return total


@routine
def _given_products(log_scale: float, context: tuple[float, float]) -> float:
    power, pull = context
    return power * log_scale - math.exp(log_scale) - math.exp(pull - log_scale)


@kernel
def redraw_weights(rng: Generator, layer: Layer, above: Above, z: Flags, alpha: float) -> float:
    """Update the weights and scales in place; return alpha.

    Behind each cell is a positive Poisson number of hits. Shared out among the causes, they make
    both conjugate, and let alpha move with all the scales integrated out.
    """
    u, weights, log_scale = above
    causes, slots = weights.shape
    scale = np.exp(np.maximum(log_scale, LEAST_LOG))
    hits, masses, sizes = np.zeros((slots, causes), np.int64), np.empty(causes), count_causes(u)
    for n in range(len(z)):
        for k in range(slots):
            if z[n, k]:
                for m in range(causes):
                    masses[m] = weights[m, k] * (u[n, m - 1] if m else 1)
                total = masses.sum()
                add_multinomial(
                    rng, positive_poisson(rng, scale[k] * total), masses, total, hits[k]
                )
    totals = hits.sum(1)
    if layer.free_scale:
        log_reach = np.log1p((sizes.reshape(-1, 1) * weights).sum(0))
        if layer.alpha_law[0] != FIXED:
            context = layer.alpha_law, totals, log_reach
            alpha = math.exp(slice_sample(rng, _given_hits, math.log(alpha), context))
        for k in range(slots):
            log_scale[k] = log_gamma(rng, alpha / slots + totals[k]) - log_reach[k]
    for k in range(slots * layer.free_weights):
        own = math.exp(log_scale[k])
        for m in range(causes):
            weights[m, k] = gamma(rng, layer.shape + hits[k, m], layer.rate + own * sizes[m])
        if layer.free_scale and totals[k]:
            # Only the products are seen: move the scale, and the weights against it.
            pull = math.log(layer.rate * weights[:, k].sum()) + log_scale[k]
            power = alpha / slots - causes * layer.shape
            moved = slice_sample(rng, _given_products, log_scale[k], (power, pull))
            for m in range(causes):
                weights[m, k] *= math.exp(log_scale[k] - moved)
            log_scale[k] = moved
    return alpha


@inline
def gamma(rng: Generator, shape: float, rate: float) -> float:
    """A Gamma draw that has a log, however small its shape."""
    return max(rng.standard_gamma(shape) / rate, 1e-80)
