"""The posterior of a Dirichlet's mean shares `p` and precision `tau`, at a cost free of the rows.

It is not conjugate, so Laplace's approximation, with heavier tails, serves as a proposal. Densities
are with respect to log(tau) and the log ratios of `p`.
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept, log_normalise, slice_sample
from bayeszoo.inference.kernels.jit import Floats, inline, routine
from bayeszoo.inference.kernels.laws import log_powered
from bayeszoo.inference.kernels.linalg import copy

_TAU_FREEDOM = 8.0  # of the Student proposal for log(tau)
_LOG_MOST_TAU = math.log(1e10)  # equal rows would drive it on until lgamma had no digits left


class Evidence(NamedTuple):
    """One cluster's rows and prior, and scratch space."""

    rows: int
    sums: Floats  # of the rows' log shares
    shapes: Floats  # of p's Dirichlet prior
    law: Floats  # of tau
    typical: float  # a likely tau under that law
    mode: Floats
    curvature: Floats
    work: Floats


@routine
def log_multivariate_beta(shapes: Floats) -> float:
    """The log of a Dirichlet's normalising constant."""
    value, total = 0.0, 0.0
    for shape in shapes:
        value += math.lgamma(shape)
        total += shape
    return value - math.lgamma(total)


@inline
def _polygammas(x: float) -> tuple[float, float]:
    """Digamma and trigamma to eight digits, which is plenty for a proposal."""
    first, second = 0.0, 0.0
    while x < 6:
        first, second, x = first - 1 / x, second + 1 / (x * x), x + 1
    y = 1 / (x * x)
    first += math.log(x) - 0.5 / x - y * (1 / 12 - y * (1 / 120 - y / 252))
    return first, second + (1 + 0.5 / x + y * (1 / 6 - y * (1 / 30 - y / 42))) / x


@inline
def _log_prior(evidence: Evidence, log_tau: float) -> float:
    return log_powered(evidence.law, log_tau) if log_tau < _LOG_MOST_TAU else -math.inf


@routine
def _log_joint(evidence: Evidence, log_p: Floats, tau: float) -> float:
    """The log likelihood, plus `p`'s log prior without its constant."""
    value = evidence.rows * math.lgamma(tau)
    for d in range(len(log_p)):
        shape = tau * math.exp(log_p[d])
        value += evidence.shapes[d] * log_p[d] + shape * evidence.sums[d]
        value -= evidence.rows * math.lgamma(shape) if evidence.rows else 0.0
    return value


@routine
def rough_tau(evidence: Evidence) -> float:
    """An estimate of tau from Stirling's formula, shrunk towards the typical one."""
    rows, total = evidence.rows, 0.0
    if rows < 2:
        return evidence.typical
    for value in evidence.sums:
        total += math.exp(value / rows)
    freedom = 2 + (rows - 1) * (len(evidence.sums) - 1) / 2
    return freedom / (2 / evidence.typical - rows * min(math.log(total), 0.0))


@routine
def _approximate(evidence: Evidence, tau: float) -> float:
    """Set the `mode` of log p given `tau`, and its `curvature`; return half the log determinant."""
    rows, shapes, p, curvature = evidence.rows, evidence.shapes, evidence.mode, evidence.curvature
    slope, total = evidence.work, 0.0
    for d in range(len(p)):
        p[d] = shapes[d] + rows * (0.5 + tau * math.exp(evidence.sums[d] / rows))
        total += p[d]
    for _ in range(30):  # Newton's method, kept on the simplex by a Lagrange multiplier
        pull, slack, gain = 0.0, 0.0, 0.0
        for d in range(len(p)):
            p[d] /= total
            digamma, trigamma = _polygammas(tau * p[d])
            slope[d] = shapes[d] / p[d] + tau * (evidence.sums[d] - rows * digamma)
            curvature[d] = shapes[d] / p[d] ** 2 + rows * tau**2 * trigamma
            pull, slack = pull + slope[d] / curvature[d], slack + 1 / curvature[d]
        total = 0.0
        for d in range(len(p)):
            step = (slope[d] - pull / slack) / curvature[d]
            gain += step**2 * curvature[d]
            curvature[d] *= p[d] ** 2
            p[d] = max(p[d] + step, 0.2 * p[d])
            total += p[d]
        if not gain > 1e-3:
            break
    log_det, summed = 0.0, 0.0
    for d in range(len(p)):
        p[d] = math.log(p[d] / total)
        log_det, summed = log_det + math.log(curvature[d]), summed + curvature[d]
    return 0.5 * (log_det - math.log(summed))


@inline
def _log_student(squares: float, freedom: float, size: int) -> float:
    value = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2)
    value -= size / 2 * math.log(math.pi * freedom)
    return value - (freedom + size) / 2 * math.log1p(squares / freedom)


@inline
def _widening(rng: Generator, freedom: float) -> float:
    return math.sqrt(freedom / (2 * rng.standard_gamma(freedom / 2)))


@routine
def weigh_shares(
    rng: Generator, evidence: Evidence, log_p: Floats, tau: float, redraw: bool
) -> float:
    """Log target over proposal density at `log_p`, first proposed if `redraw`. Needs rows."""
    half_log_det, freedom = _approximate(evidence, tau), 10.0 + 4 * len(log_p)
    mode, curvature = evidence.mode, evidence.curvature
    if redraw:
        scale = _widening(rng, freedom)
        for d in range(len(log_p)):
            log_p[d] = mode[d] + scale * rng.standard_normal() / math.sqrt(curvature[d])
        log_normalise(log_p)
    squares, shift, total = 0.0, 0.0, 0.0
    for d in range(len(log_p)):
        gap = log_p[d] - mode[d]
        squares, shift = squares + curvature[d] * gap**2, shift + curvature[d] * gap
        total += curvature[d]
    proposal = half_log_det + _log_student(squares - shift**2 / total, freedom, len(log_p) - 1)
    return _log_joint(evidence, log_p, tau) - log_multivariate_beta(evidence.shapes) - proposal


@routine
def _log_marginal(evidence: Evidence, log_tau: float) -> float:
    value, tau = _log_prior(evidence, log_tau), math.exp(log_tau)
    if evidence.rows:
        value -= _approximate(evidence, tau)
        value += _log_joint(evidence, evidence.mode, tau)
    return value


@routine
def weigh_precision(
    rng: Generator, evidence: Evidence, tau: float, redraw: bool
) -> tuple[float, float]:
    """`tau`, first proposed if `redraw`, and its log prior over proposal density."""
    centre = math.log(rough_tau(evidence))
    sd = 1 / math.sqrt(1 + evidence.rows * (len(evidence.sums) - 1) / 2)
    for _ in range(8):
        below, above = _log_marginal(evidence, centre - sd), _log_marginal(evidence, centre + sd)
        bend = 2 * _log_marginal(evidence, centre) - below - above
        if not 1e-3 < bend < math.inf:
            break
        step = sd * (above - below) / (2 * bend)
        centre, sd = centre + min(max(step, -1.5), 1.5), min(sd / math.sqrt(bend), 2.0)
        if abs(step) < sd:
            break
    if redraw:
        tau = math.exp(centre + sd * _widening(rng, _TAU_FREEDOM) * rng.standard_normal())
    log_tau = math.log(tau)
    proposal = _log_student(((log_tau - centre) / sd) ** 2, _TAU_FREEDOM, 1) - math.log(sd)
    return tau, _log_prior(evidence, log_tau) - proposal


@routine
def update_shares(
    rng: Generator, evidence: Evidence, log_p: Floats, tau: float, trial: Floats
) -> None:
    """One independence update of `log_p` given `tau`. Needs rows."""
    ratio = weigh_shares(rng, evidence, trial, tau, True)
    if accept(rng, ratio - weigh_shares(rng, evidence, log_p, tau, False)):
        copy(trial, log_p)


@routine
def _given_shares(log_tau: float, context: tuple[Evidence, Floats]) -> float:
    evidence, log_p = context
    fit = _log_joint(evidence, log_p, math.exp(log_tau)) if evidence.rows else 0.0
    return _log_prior(evidence, log_tau) + fit


@routine
def update_precision(rng: Generator, evidence: Evidence, log_p: Floats, tau: float) -> float:
    """One slice update of `tau` given `log_p`."""
    return math.exp(slice_sample(rng, _given_shares, math.log(tau), (evidence, log_p)))
