"""The two levels of weights: `beta ~ Dirichlet(gamma base)` and `pi[j] ~ Dirichlet(alpha beta)`.

Updates integrate `pi` out, by way of the Chinese restaurant franchise's table counts.
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import (
    log_beta,
    log_dirichlet,
    log_gamma,
    slice_sample,
    tables_laid,
)
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, routine
from bayeszoo.inference.kernels.laws import FIXED, log_law
from bayeszoo.inference.kernels.special import log_add

ALPHA, GAMMA = 0, 1

LEAST_SHAPE = 1e-100
"""What the graph's LogGamma adds to every shape."""


class WeightPrior(NamedTuple):
    """The weights' prior, and which of them the kernel samples."""

    base: Floats
    laws: Floats  # of alpha and gamma; FIXED unless the kernel samples them
    free_beta: bool
    free_pi: bool


class Weights(NamedTuple):
    """One draw, or many along a further leading axis."""

    log_beta: Floats
    log_pi: Floats  # (group, slot)
    concentrations: Floats  # alpha and gamma


class Franchise(NamedTuple):
    """The rows' groups and how they are seated, with scratch space."""

    groups: Ints  # (row,)
    sizes: Ints  # (group,)
    counts: Ints  # (slot and spare, group)
    tables: Ints  # (slot,)


@inline
def shape_of(weights: Weights, log_weight: float) -> float:
    """The shape of `pi` for a slot with this log of `beta`."""
    return weights.concentrations[ALPHA] * math.exp(log_weight) + LEAST_SHAPE


@routine
def count_tables(rng: Generator, shape: float, counts: Ints) -> int:
    """Seat each group's rows of one slot, and count the tables that they open."""
    tables = 0
    for rows in counts:
        tables += tables_laid(rng, shape, rows)
    return tables


@routine
def _given_group_sizes(log_alpha: float, context: tuple[Floats, int, Ints]) -> float:
    law, tables, sizes = context
    alpha = math.exp(log_alpha)
    value = log_law(law, log_alpha) + tables * log_alpha + len(sizes) * math.lgamma(alpha)
    for size in sizes:
        value -= math.lgamma(alpha + size)
    return value


@routine
def _given_tables(log_x: float, context: tuple[Floats, int, Ints, Floats]) -> float:
    law, total, tables, base = context
    gamma = math.exp(log_x)
    value = log_law(law, log_x) + math.lgamma(gamma) - math.lgamma(gamma + total)
    for k in range(len(tables)):
        if tables[k]:
            value += math.lgamma(gamma * base[k] + tables[k]) - math.lgamma(gamma * base[k])
    return value


@routine
def update_top(rng: Generator, prior: WeightPrior, weights: Weights, franchise: Franchise) -> None:
    """Update alpha, gamma and `beta`, given the labels alone."""
    tables, values, log_weights = franchise.tables, weights.concentrations, weights.log_beta
    total = 0
    for k in range(len(tables)):
        tables[k] = count_tables(rng, shape_of(weights, log_weights[k]), franchise.counts[k])
        total += tables[k]
    if prior.laws[ALPHA, 0] != FIXED:
        seating, start = (prior.laws[ALPHA], total, franchise.sizes), math.log(values[ALPHA])
        values[ALPHA] = math.exp(slice_sample(rng, _given_group_sizes, start, seating))
    if prior.laws[GAMMA, 0] != FIXED:
        dishes, start = (prior.laws[GAMMA], total, tables, prior.base), math.log(values[GAMMA])
        values[GAMMA] = math.exp(slice_sample(rng, _given_tables, start, dishes))
    if prior.free_beta:
        for k in range(len(tables)):
            log_weights[k] = values[GAMMA] * prior.base[k] + tables[k] + LEAST_SHAPE
        log_dirichlet(rng, log_weights, log_weights)


@routine
def draw_pi(rng: Generator, weights: Weights, franchise: Franchise) -> None:
    """Draw each group's weights given its rows' labels."""
    log_pi = weights.log_pi
    for k in range(log_pi.shape[1]):
        shape = shape_of(weights, weights.log_beta[k])
        for j in range(len(log_pi)):
            log_pi[j, k] = shape + franchise.counts[k, j]
    for j in range(len(log_pi)):
        log_dirichlet(rng, log_pi[j], log_pi[j])


@routine
def to_masses(rng: Generator, log_weights: Floats, concentration: float, out: Floats) -> None:
    """The graph holds log gamma variables, whose total is independent of the weights."""
    log_total = log_gamma(rng, concentration)
    for k in range(len(out)):
        out[k] = log_weights[k] + log_total


@routine
def _expected_tables(shape: float, counts: Ints) -> float:
    tables = 0.0
    for rows in counts:
        if rows:
            tables += 1 + shape * math.log1p((rows - 1) / (shape + 0.5))
    return tables


@routine
def _log_seating(shape: float, counts: Ints) -> float:
    value, empty = 0.0, math.lgamma(shape)
    for rows in counts:
        if rows:
            value += math.lgamma(shape + rows) - empty
    return value


@routine
def weigh_pair(
    rng: Generator,
    prior: WeightPrior,
    weights: Weights,
    counts: tuple[Ints, Ints],
    homes: tuple[int, int],
    redraw: bool,
) -> tuple[float, float, float]:
    """Two slots' log `beta`, and the log of their target over proposal density under `counts`.

    With `redraw` the two first divide their sum afresh, roughly as the conditional would. Uniform
    fractions would not do: an empty slot's share is often below 1e-20.
    """
    first, second = weights.log_beta[homes[0]], weights.log_beta[homes[1]]
    value = 0.0
    if prior.free_beta:
        both, gamma = log_add(first, second), weights.concentrations[GAMMA]
        shape, share, a, b = shape_of(weights, both), 0.5, 0.0, 0.0
        for _ in range(3):
            a = _expected_tables(shape * share, counts[0])
            b = _expected_tables(shape * (1 - share), counts[1])
            share = a / (a + b)
        # Unknown table counts say less than known ones would.
        a, b = min(a, 0.3 + 0.7 * a), min(b, 0.3 + 0.7 * b)
        whole_a, whole_b = a + gamma * prior.base[homes[0]], b + gamma * prior.base[homes[1]]
        if redraw:
            first, second = log_beta(rng, whole_a, whole_b)
            first, second = first + both, second + both
        value = math.lgamma(whole_a) + math.lgamma(whole_b) - math.lgamma(whole_a + whole_b)
        value -= a * (first - both) + b * (second - both)
    value += _log_seating(shape_of(weights, first), counts[0])
    return first, second, value + _log_seating(shape_of(weights, second), counts[1])
