"""Moves of all the effects and their hyperparameters at once, with the labels summed out.

Whatever the mixture, the effects' likelihood is nearly Gaussian, and Fisher scoring says which
Gaussian. One move proposes the effects from the posterior under it. The other moves the
hyperparameters with the effects integrated out of it, and carries the effects along so that
neither pins the other. The exact likelihood accepts or refuses both.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import blas
from bayeszoo.inference.kernels.draws import accept, index_below
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered
from bayeszoo.inference.kernels.linalg import copy
from bayeszoo.inference.kernels.shifted.density import Cells, Rows, add_scores, information

AMPLITUDE, LENGTH = 0, 1


class Design(NamedTuple):
    """A stratum's shift is `offset + sum(factor * effects[element])`."""

    element: Ints  # (stratum, term)
    factor: Floats
    offset: Floats
    gram: Floats  # (effect, effect): the design's cross product over the rows


class EffectPrior(NamedTuple):
    """Blocks of centred effects, each `repeats` independent runs of `size` with the covariance
    `amplitude^2 exp(-(distance / length)^2 / 2) + diag(nugget)`. A length of 0 leaves a diagonal.
    """

    blocks: Ints  # (block, 3): start, size and repeats
    position: Floats
    nugget: Floats
    laws: Floats  # (block, 2, 4): of the amplitude and the length


class Plan(NamedTuple):
    """The work of one run."""

    redraws: int  # of the effects
    boldness: float  # up to 1: the share of their variance that a redraw replaces
    walks: int  # of the hyperparameters
    steps: int  # in a walk
    greedy: bool  # for warm-up: also take any way up


@routine
def _set_shifts(design: Design, effects: Floats, out: Floats) -> None:
    for stratum in range(len(out)):
        out[stratum] = design.offset[stratum]
        for term in range(design.element.shape[1]):
            out[stratum] += design.factor[stratum, term] * effects[design.element[stratum, term]]


@kernel
def shifts(design: Design, effects: Floats) -> Floats:
    """Each stratum's shift."""
    out = np.empty(len(design.offset))
    _set_shifts(design, effects, out)
    return out


@routine
def _set_covariance(prior: EffectPrior, start: int, hypers: Floats, out: Floats) -> None:
    variance, length = hypers[AMPLITUDE] ** 2, hypers[LENGTH]
    for i in range(len(out)):
        for j in range(i if length else 0):
            distance = (prior.position[start + i] - prior.position[start + j]) / length
            out[i, j] = out[j, i] = variance * math.exp(-0.5 * min(distance * distance, 200.0))
        out[i, i] = variance + prior.nugget[start + i]


@kernel
def _set_precision(prior: EffectPrior, block: int, hypers: Floats, precision: Floats) -> float:
    """Fill in one block; return the terms of its log prior that do not involve the effects."""
    start, size, repeats = prior.blocks[block]
    if not size:
        return 0.0
    cov, value = np.zeros((size, size)), 0.0
    _set_covariance(prior, start, hypers, cov)
    half_log_det = blas.factorise(cov, size)
    blas.invert(cov, size)
    for first in range(start, start + size * repeats, size):
        for i in range(size):
            copy(cov[i], precision[first + i, first : first + size])
    for which in range(2):
        if prior.laws[block, which, 0] != FIXED:
            value += log_powered(prior.laws[block, which], math.log(hypers[which]))
    return value - repeats * half_log_det


@routine
def _gather(design: Design, scores: Floats, out: Floats) -> None:
    for stratum in range(len(scores)):
        for term in range(design.element.shape[1]):
            out[design.element[stratum, term]] += design.factor[stratum, term] * scores[stratum]


def ridge_fit(rows: Rows, design: Design) -> Floats:
    """A first anchor, from the data alone. Only the levels, if there are any, go unshrunk."""
    residuals = rows.counts * (rows.values - design.offset[rows.stratum])
    sums = np.bincount(rows.stratum, residuals, len(design.offset))[:, None] * design.factor
    linear = np.bincount(design.element.ravel(), sums.ravel(), len(design.gram))
    everywhere = np.diag(design.gram) == rows.counts.sum()
    return np.linalg.solve(design.gram + np.diag(np.where(everywhere, 1e-6, 1.0)), linear)


class _Gaussian(NamedTuple):
    """What the effects' approximate posterior takes from the hyperparameters."""

    hypers: Floats
    terms: Floats  # by block, what `_set_precision` returns
    precision: Floats  # of the prior
    curvature: Floats  # of the likelihood
    factor: Floats  # of their sum
    half_log_det: float  # NaN if there is no factor, which refuses the move


class _Place(NamedTuple):
    """Effects, their log likelihood, and the linear term of its approximation around them."""

    effects: Floats
    fit: float
    linear: Floats


@kernel
def _condition(prior: EffectPrior, like: _Gaussian, hypers: Floats) -> _Gaussian:
    """Recomputes only the blocks whose hyperparameters differ from those of `like`."""
    terms, precision = like.terms.copy(), like.precision.copy()
    for block in range(len(hypers)):
        if hypers[block, 0] != like.hypers[block, 0] or hypers[block, 1] != like.hypers[block, 1]:
            terms[block] = _set_precision(prior, block, hypers[block], precision)
    factor = precision + like.curvature
    half_log_det = blas.factorise(factor, len(factor))
    return _Gaussian(hypers, terms, precision, like.curvature, factor, half_log_det)


@kernel
def _visit(cells: Cells, rows: Rows, design: Design, curvature: Floats, effects: Floats) -> _Place:
    scores, linear = np.zeros(len(design.offset)), np.dot(curvature, effects)
    fit = add_scores(cells, rows, shifts(design, effects), scores)
    _gather(design, scores, linear)
    return _Place(effects, fit, linear)


@kernel
def _centre(gaussian: _Gaussian, around: _Place) -> Floats:
    """The approximate posterior's mean, times its precision's factor."""
    centre = around.linear.copy()
    blas.whiten_vector(gaussian.factor, len(centre), centre)
    return centre


@kernel
def _standardised(gaussian: _Gaussian, around: _Place, effects: Floats) -> Floats:
    z = np.dot(gaussian.precision, effects) + np.dot(gaussian.curvature, effects) - around.linear
    blas.whiten_vector(gaussian.factor, len(z), z)
    return z


@kernel
def _unstandardised(gaussian: _Gaussian, around: _Place, z: Floats) -> Floats:
    effects = _centre(gaussian, around)
    for i in range(len(z)):
        effects[i] += z[i]
    blas.solve(gaussian.factor, len(z), effects)
    return effects


@kernel
def _log_evidence(gaussian: _Gaussian, around: _Place) -> float:
    centre = _centre(gaussian, around)
    return gaussian.terms.sum() - gaussian.half_log_det + 0.5 * np.dot(centre, centre)


@kernel
def _walk(
    rng: Generator, prior: EffectPrior, now: _Gaussian, around: _Place, steps: int
) -> _Gaussian:
    """A random walk of the hyperparameters under the approximation, one block at a time.

    At least one of them must be sampled.
    """
    evidence, stride = _log_evidence(now, around), 0.1 ** (rng.random() ** 4)
    while steps:
        block, which = divmod(index_below(rng, now.hypers.size), 2)
        if prior.laws[block, which, 0] == FIXED:
            continue
        hypers, steps = now.hypers.copy(), steps - 1
        longer = stride * 0.8 * 0.2 ** rng.random() * rng.standard_normal()
        if prior.laws[block, LENGTH, 0] != FIXED:
            hypers[block, LENGTH] *= math.exp(longer)
        if prior.laws[block, AMPLITUDE, 0] != FIXED:
            higher = stride * 1.8 * 0.3 ** rng.random() * rng.standard_normal()
            # A longer curve needs a larger amplitude to bend as much.
            hypers[block, AMPLITUDE] *= math.exp(higher + rng.random() * longer)
        trial = _condition(prior, now, hypers)
        trial_evidence = _log_evidence(trial, around)
        if accept(rng, trial_evidence - evidence):
            now, evidence = trial, trial_evidence
    return now


@kernel
def _half_square(matrix: Floats, x: Floats) -> float:
    return 0.5 * np.dot(x, np.dot(matrix, x))


@kernel
def run_effects(
    rng: Generator,
    cells: Cells,
    rows: Rows,
    design: Design,
    prior: EffectPrior,
    effects: Floats,
    hypers: Floats,
    anchor: Floats,
    plan: Plan,
) -> tuple[float, int]:
    """Update `effects` and `hypers`; return the log likelihood and the redraws accepted.

    Walks use the approximation around `anchor`, which must not depend on the effects.
    """
    curvature = information(cells, len(rows.features) // 2) * design.gram
    unset = np.full(hypers.shape, np.nan)
    blank = _Gaussian(
        unset, np.zeros(len(hypers)), np.zeros(curvature.shape), curvature, unset, 0.0
    )
    now = _condition(prior, blank, hypers.copy())
    here, accepted = _visit(cells, rows, design, curvature, effects.copy()), 0

    around = _visit(cells, rows, design, curvature, anchor) if plan.walks else here
    for _ in range(plan.walks):
        trial = _walk(rng, prior, now, around, plan.steps)
        carried = _unstandardised(trial, around, _standardised(now, around, here.effects))
        there = _visit(cells, rows, design, curvature, carried)
        expected = np.dot(around.linear, there.effects) - _half_square(curvature, there.effects)
        expected -= np.dot(around.linear, here.effects) - _half_square(curvature, here.effects)
        if accept(rng, there.fit - here.fit - expected):
            now, here = trial, there

    for _ in range(plan.redraws):
        fresh = plan.boldness * 0.1 ** (rng.random() ** 4)
        z, kept, log_ratio = _standardised(now, here, here.effects), math.sqrt(1 - fresh), 0.0
        for i in range(len(z)):
            noise = rng.standard_normal()
            z[i], log_ratio = kept * z[i] + math.sqrt(fresh) * noise, log_ratio + 0.5 * noise**2
        there = _visit(cells, rows, design, curvature, _unstandardised(now, here, z))
        start, end = (
            _standardised(now, there, here.effects),
            _standardised(now, there, there.effects),
        )
        for i in range(len(z)):
            log_ratio -= 0.5 * (start[i] - kept * end[i]) ** 2 / fresh
        gain = there.fit - _half_square(now.precision, there.effects)
        gain -= here.fit - _half_square(now.precision, here.effects)
        if accept(rng, log_ratio + gain) or (plan.greedy and gain > 0):
            here, accepted = there, accepted + 1
    copy(here.effects, effects)
    copy(now.hypers, hypers)
    return here.fit, accepted
