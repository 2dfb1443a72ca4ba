"""One component as a linear regression: its evidence, its posterior, and rows added or removed.

The regressors are the basis functions and then a constant, scaled so that every coefficient is
standard normal a priori. Log densities leave out the term in 2 pi.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import blas
from bayeszoo.inference.kernels.curves.basis import CHUNK, Design, prepare, tabulate
from bayeszoo.inference.kernels.jit import LANES, Floats, Ints, inline, inline_simd, routine

SIGMA, AMPLITUDE, LENGTH = 0, 1, 2
"""Places in a component's scales. There is a length for each covariate."""


class Curves(NamedTuple):
    """One draw, or many along a further leading axis."""

    log_weights: Floats  # (slot,)
    scales: Floats  # (slot, scale)
    level: Floats  # (slot,): the intercept less its prior mean
    coefficients: Floats  # (slot, function)
    process: Floats  # alpha and the discount


class Problem(NamedTuple):
    """The data and the components' priors."""

    design: Design
    targets: Floats  # (slot, row): the outcome less all that is fixed in the slot's curve
    spread: Floats  # (slot,): the level's prior sd, 0 if it is held
    laws: Floats  # (slot, scale, 4)
    exchangeable: bool  # all slots are alike in these, and in the scales that are held


class Work(NamedTuple):
    """A regression for every slot, and scratch space."""

    whiteners: Floats
    tables: Floats  # (slot, regressor, CHUNK), with the target as a last regressor
    means: Floats
    covs: Floats
    gains: Floats  # cov @ regressors, for the row last given to `variance`
    regressors: Floats  # of the row last given to `residual`
    gram: Floats
    factor: Floats
    evidence: Floats  # (slot,); kept up to date between the label sweeps
    proposal: Floats  # of scales
    listed: Ints  # rows
    known: Ints  # (slot,): the sweep has the slot's posterior


def empty_work(slots: int, functions: int, covariates: int, rows: int) -> Work:
    """Room for a mixture of this size."""
    padded = (functions + 2 + LANES - 1) & -LANES
    return Work(
        whiteners=np.zeros((slots, functions, functions)),
        tables=np.zeros((slots, functions + 2, CHUNK + LANES)),
        means=np.zeros((slots, padded)),
        covs=np.zeros((slots, padded, padded)),
        gains=np.zeros((slots, padded)),
        regressors=np.zeros((slots, padded)),
        gram=np.zeros((padded, padded)),
        factor=np.zeros((padded, padded)),
        evidence=np.zeros(slots),
        proposal=np.zeros(LENGTH + covariates),
        listed=np.zeros(rows, np.int64),
        known=np.zeros(slots, np.int64),
    )


@inline
def functions(problem: Problem) -> int:
    """The number of basis functions."""
    return problem.design.knots.shape[1]


@routine
def summarise(
    problem: Problem, work: Work, slot: int, scales: Floats, rows: Ints, dual: bool
) -> None:
    """Fill `gram` with all that `rows` say under these lengths, whatever the other scales are.

    That is the products of the regressors and the target or, if `dual`, the rows' kernel matrix
    with the targets beside it, which is the smaller for fewer rows than functions.
    """
    size, table, whitener = functions(problem), work.tables[slot], work.whiteners[slot]
    prepare(problem.design, scales[LENGTH:], whitener)
    for start in range(0, len(rows), CHUNK):
        some = rows[start : start + CHUNK]
        tabulate(problem.design, scales[LENGTH:], whitener, some, table)
        for r in range(len(some)):
            table[size, r], table[size + 1, r] = 1.0, problem.targets[slot, some[r]]
        if dual:
            blas.column_products(table, size, len(some), work.gram)
            for r in range(len(some)):
                work.gram[r, len(some)] = table[size + 1, r]
        else:
            blas.row_products(table, size + 2, len(some), 1.0 if start else 0.0, work.gram)


@inline
def is_few(problem: Problem, count: int) -> bool:
    """Whether the dual form is the cheaper for `count` rows."""
    return count <= min(functions(problem), CHUNK)


@routine
def log_summarised(
    problem: Problem, work: Work, slot: int, scales: Floats, count: int, dual: bool
) -> float:
    """The log evidence of the `count` rows in `gram`; NaN if rounding has swamped the noise.

    Unless `dual`, it leaves the posterior precision's factor `U`, and `U @ mean` in `means[slot]`.
    """
    gram, factor, whitened = work.gram, work.factor, work.means[slot]
    sigma, amplitude, spread = (
        scales[SIGMA],
        scales[AMPLITUDE] / scales[SIGMA],
        problem.spread[slot],
    )
    size, spread = count if dual else functions(problem) + 1, spread / sigma
    shared = spread * spread if dual else 0.0
    for i in range(size):
        source, target = gram[i, i:size], factor[i, i:size]
        for j in range(size - i):
            target[j] = amplitude * amplitude * source[j] + shared
        whitened[i] = gram[i, size] / sigma
        if not dual:
            own = amplitude if i < size - 1 else spread
            factor[i, size - 1] = own * spread * gram[i, size - 1]
            whitened[i] *= own
        factor[i, i] += 1.0
    value = -count * math.log(sigma) - blas.factorise(factor, size)
    blas.whiten_vector(factor, size, whitened)
    squares = 0.0
    for i in range(size):
        squares += whitened[i] ** 2
    return value - 0.5 * (squares if dual else gram[size, size] / sigma**2 - squares)


@routine
def log_evidence(problem: Problem, work: Work, slot: int, scales: Floats, rows: Ints) -> float:
    """The log density of `rows` on one curve with these scales, the curve integrated out."""
    dual = is_few(problem, len(rows))
    summarise(problem, work, slot, scales, rows, dual)
    return log_summarised(problem, work, slot, scales, len(rows), dual)


@routine
def reset(problem: Problem, work: Work, slot: int, scales: Floats) -> None:
    """Set a regression to its prior."""
    prepare(problem.design, scales[LENGTH:], work.whiteners[slot])
    for i in range(functions(problem) + 1):
        row = work.covs[slot, i]
        for j in range(len(row)):
            row[j] = 0.0
        row[i], work.means[slot, i] = 1.0, 0.0


@routine
def _condition(problem: Problem, work: Work, slot: int, scales: Floats, rows: Ints) -> float:
    summarise(problem, work, slot, scales, rows, False)
    evidence = log_summarised(problem, work, slot, scales, len(rows), False)
    if math.isnan(evidence):
        work.means[slot, functions(problem)] = math.nan  # it spreads to the draw, which is checked
    return evidence


@routine
def set_posterior(problem: Problem, work: Work, slot: int, scales: Floats, rows: Ints) -> float:
    """Set a slot's regression to its posterior given `rows`; return their log evidence."""
    size = functions(problem) + 1
    evidence = _condition(problem, work, slot, scales, rows)
    blas.solve(work.factor, size, work.means[slot])
    blas.invert(work.factor, size)
    for i in range(size):
        source, target = work.factor[i], work.covs[slot, i]
        for j in range(size):
            target[j] = source[j]
    return evidence


@routine
def draw_curve(
    rng: Generator, problem: Problem, state: Curves, work: Work, slot: int, rows: Ints
) -> None:
    """Draw a slot's level and coefficients given `rows`, which may be none."""
    size, drawn = functions(problem), work.means[slot]
    if len(rows):
        _condition(problem, work, slot, state.scales[slot], rows)
    for i in range(size + 1):
        drawn[i] = rng.standard_normal() + (drawn[i] if len(rows) else 0.0)
    if len(rows):
        blas.solve(work.factor, size + 1, drawn)
    for i in range(size):
        state.coefficients[slot, i] = drawn[i]
    state.level[slot] = problem.spread[slot] * drawn[size]


@routine
def load_rows(problem: Problem, work: Work, slot: int, scales: Floats, rows: Ints) -> None:
    """Tabulate up to `CHUNK` rows for `residual`, after `reset` or `set_posterior`."""
    tabulate(problem.design, scales[LENGTH:], work.whiteners[slot], rows, work.tables[slot])


@inline_simd
def residual(
    work: Work, slot: int, column: int, amplitude: float, spread: float, target: float
) -> float:
    """A tabulated row's target less its predictive mean."""
    size, regressors, mean = work.whiteners.shape[1], work.regressors[slot], work.means[slot]
    table = work.tables[slot]
    for i in range(size):
        regressors[i] = amplitude * table[i, column]
    regressors[size] = spread
    for i in range(size + 1):
        target -= regressors[i] * mean[i]
    return target


@inline_simd
def variance(work: Work, slot: int) -> float:
    """The curve's posterior variance at the row last given to `residual`."""
    size, regressors, gain = work.whiteners.shape[1] + 1, work.regressors[slot], work.gains[slot]
    blas.combine_rows(regressors, work.covs[slot], size, len(gain), gain)
    value = 0.0
    for i in range(len(gain)):
        value += regressors[i] * gain[i]
    return value


@inline
def absorb(work: Work, slot: int, gap: float, total: float) -> None:
    """Add the row last given to `variance`, whose residual `gap` has variance `total`.

    With the noise's variance subtracted in `total`, not added, it removes the row.
    """
    gain, mean, step = work.gains[slot], work.means[slot], gap / total
    for i in range(len(gain)):
        mean[i] += step * gain[i]
    blas.add_outer(-1 / total, gain, work.whiteners.shape[1] + 1, work.covs[slot])
