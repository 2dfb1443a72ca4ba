"""Moves on a component's noise, amplitude and lengths, with its curve integrated out."""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels import laws
from bayeszoo.inference.kernels.curves.regression import (
    AMPLITUDE,
    LENGTH,
    SIGMA,
    Problem,
    Work,
    is_few,
    log_evidence,
    log_summarised,
)
from bayeszoo.inference.kernels.draws import accept, log_beta, log_gamma
from bayeszoo.inference.kernels.jit import Floats, Ints, routine
from bayeszoo.inference.kernels.linalg import copy

_FEW_ROWS = 4  # say so little that the prior is a good proposal
_TWIN_SD = 0.3
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_LOG_LIMIT = 100.0  # a vague prior's draw could overflow; no row can tell such scales apart


@routine
def _log_draw(rng: Generator, law: Floats) -> float:
    """The log of a draw from one of `laws`."""
    family, first, second = law[0], law[1], law[2]
    if family == laws.GAMMA:
        return log_gamma(rng, first) + math.log(second)
    if family == laws.INVERSE_GAMMA:
        return math.log(second) - log_gamma(rng, first)
    if family == laws.BETA:
        return log_beta(rng, first, second)[0]
    if family == laws.UNIFORM:
        return math.log(first + (second - first) * rng.random())
    z = rng.standard_normal()
    if family == laws.LOG_NORMAL:
        return first + second * z
    if family == laws.HALF_NORMAL:
        return math.log(second * abs(z))
    return math.log(second * abs(z)) - 0.5 * (log_gamma(rng, first / 2) - math.log(first / 2))


@routine
def _log_mass(law: Floats) -> float:
    """The log of the constant that `laws.log_law` leaves out."""
    family, first, second = law[0], law[1], law[2]
    if family == laws.GAMMA or family == laws.INVERSE_GAMMA:
        return math.lgamma(first) + (first if family == laws.GAMMA else -first) * math.log(second)
    if family == laws.BETA:
        return math.lgamma(first) + math.lgamma(second) - math.lgamma(first + second)
    if family == laws.UNIFORM:
        return math.log(second - first)
    if family == laws.HALF_STUDENT:
        gammas = math.lgamma(first / 2) - math.lgamma((first + 1) / 2)
        return gammas + math.log(second * math.sqrt(first * math.pi) / 2)
    return math.log(second * _ROOT_TWO_PI / (2 if family == laws.HALF_NORMAL else 1))


@routine
def draw_scales(rng: Generator, priors: Floats, scales: Floats) -> None:
    """Draw the `scales` that are not held from their `priors`."""
    for i in range(len(scales)):
        if priors[i, 0] != laws.FIXED:
            log_scale = _log_draw(rng, priors[i]) / priors[i, 3]
            scales[i] = math.exp(min(max(log_scale, -_LOG_LIMIT), _LOG_LIMIT))


@routine
def draw_twin(rng: Generator, priors: Floats, scales: Floats, twin: Floats) -> None:
    """Draw the scales of a `twin` that are not held, near `scales`."""
    for i in range(len(scales)):
        if priors[i, 0] != laws.FIXED:
            twin[i] = scales[i] * math.exp(_TWIN_SD * rng.standard_normal())


@routine
def log_twin_weight(priors: Floats, scales: Floats, twin: Floats) -> float:
    """The log of `twin`'s prior density over its density under `draw_twin`."""
    value = 0.0
    for i in range(len(scales)):
        if priors[i, 0] != laws.FIXED:
            value += laws.log_powered(priors[i], math.log(twin[i])) - _log_mass(priors[i])
            value += math.log(abs(priors[i, 3]) * _TWIN_SD * _ROOT_TWO_PI)
            value += 0.5 * (math.log(twin[i] / scales[i]) / _TWIN_SD) ** 2
    return value


@routine
def nudge(priors: Floats, scales: Floats, which: int, step: float) -> float:
    """Move one scale, unless it is held, by `step` in its log; return its prior's log ratio."""
    if priors[which, 0] == laws.FIXED:
        return 0.0
    before = math.log(scales[which])
    scales[which] = math.exp(before + step)
    return laws.log_powered(priors[which], before + step) - laws.log_powered(priors[which], before)


@routine
def _step(rng: Generator, width: float) -> float:
    """A symmetric step that is seldom near 0, where an evaluation would be wasted."""
    size = width * (1 + 0.35 * rng.standard_normal())
    return size if rng.random() < 0.5 else -size


@routine
def _settle(
    rng: Generator, work: Work, slot: int, scales: Floats, evidence: float, log_ratio: float
) -> None:
    """Accept or refuse `work.proposal`, whose `evidence` is not yet in `log_ratio`."""
    if accept(rng, evidence - work.evidence[slot] + log_ratio):
        copy(work.proposal, scales)
        work.evidence[slot] = evidence
    copy(scales, work.proposal)


@routine
def update_scales(
    rng: Generator, problem: Problem, work: Work, slot: int, scales: Floats, rows: Ints
) -> None:
    """Metropolis moves on the scales of the slot that holds `rows`; sets its `work.evidence`."""
    priors, proposal, count = problem.laws[slot], work.proposal, len(rows)
    if not count:
        draw_scales(rng, priors, scales)
        work.evidence[slot] = 0.0
        return
    work.evidence[slot] = log_evidence(problem, work, slot, scales, rows)
    copy(scales, proposal)
    # The noise and the amplitude come first, while the rows' summary still holds.
    for which in (SIGMA, AMPLITUDE):
        if priors[which, 0] != laws.FIXED:
            width = 0.7 if which == AMPLITUDE else 2.2 / math.sqrt(8 + 1.5 * count)
            log_ratio = nudge(priors, proposal, which, _step(rng, width))
            evidence = log_summarised(problem, work, slot, proposal, count, is_few(problem, count))
            _settle(rng, work, slot, scales, evidence, log_ratio)
    if count <= 4 * _FEW_ROWS:
        draw_scales(rng, priors, proposal)
        _settle(rng, work, slot, scales, log_evidence(problem, work, slot, proposal, rows), 0.0)
    for which in range(LENGTH, len(scales) if count > _FEW_ROWS else 0):
        if priors[which, 0] != laws.FIXED:
            step = _step(rng, 0.15 + 0.6 * rng.random())
            log_ratio = nudge(priors, proposal, which, step)
            # A longer length needs a larger amplitude to make the same bends.
            log_ratio += nudge(priors, proposal, AMPLITUDE, step * rng.random())
            evidence = log_evidence(problem, work, slot, proposal, rows)
            _settle(rng, work, slot, scales, evidence, log_ratio)
