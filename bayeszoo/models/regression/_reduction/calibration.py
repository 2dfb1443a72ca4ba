"""Weights near a sample's own, under which it has the whole table's sums (Deville and Särndal)."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from bayeszoo.models.regression._reduction.expansion import Terms

_SLACK = 1e-4  # a sum may miss by about so much log likelihood, so that there is always an answer
_NEWTON_STEPS, _CG_STEPS, _HALVINGS = 15, 30, 8
_DENSE_UNITS = 2048


def _preconditioner(terms: Terms, variances: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Solves with the covariance of the sample's sums, as if no group's were tied to the shared."""
    roots, size = np.sqrt(variances), len(terms.dense(slice(1)))
    gram = np.zeros((size, size))
    for units in (slice(at, at + _DENSE_UNITS) for at in range(0, len(roots), _DENSE_UNITS)):
        scaled = terms.dense(units) * roots[units]
        gram += scaled @ scaled.T
    blocks, order = (
        np.empty((terms.groups, len(terms.own), len(terms.own))),
        terms.members.argsort(),
    )
    ends = np.bincount(terms.members, minlength=terms.groups).cumsum()[:-1]
    for block, own in zip(blocks, np.split(order, ends), strict=True):
        block[:] = terms.own[:, own] * variances[own] @ terms.own[:, own].T
    for matrices in (gram, blocks):
        diagonal = np.einsum("...aa->...a", matrices)
        diagonal += _SLACK**2 + 1e-11 * diagonal
    factor, inverses = cho_factor(gram, overwrite_a=True), np.linalg.inv(blocks)

    def solve(gaps: np.ndarray) -> np.ndarray:
        own = inverses @ gaps[size:].reshape(terms.groups, len(terms.own), 1)
        return np.append(cho_solve(factor, gaps[:size], check_finite=False), own)

    return solve


def calibrated(
    terms: Terms, weights: np.ndarray, chances: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """A weight moves in proportion to its sampling variance, so a sure unit keeps its own.

    It is multiplied by t + sqrt(1 + t^2), with t linear in its terms, and so stays positive.
    """
    freedom = weights * (1 - chances)
    solve, shape = _preconditioner(terms, weights * freedom), (len(target),) * 2

    def state(factors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        t = freedom * terms.combined(factors)
        moved = weights * np.exp(np.arcsinh(t))
        gaps = target - terms.sums(moved) - _SLACK**2 * factors
        return moved, moved * freedom / np.hypot(1, t), gaps, gaps @ solve(gaps)

    def curvature(direction: np.ndarray) -> np.ndarray:
        return terms.sums(rates * terms.combined(direction)) + _SLACK**2 * direction

    factors = np.zeros(len(target))
    moved, rates, gaps, distance = state(factors)
    matrix, guide = (LinearOperator(shape, own, dtype=float) for own in (curvature, solve))
    for _ in range(_NEWTON_STEPS):
        if np.abs(gaps).max() < _SLACK / 100:
            break
        step = cg(matrix, gaps, rtol=0.01, maxiter=_CG_STEPS, M=guide)[0]
        for _ in range(_HALVINGS):
            if (trial := state(factors + step))[3] < distance:
                break
            step /= 2
        else:
            break
        factors, (moved, rates, gaps, distance) = factors + step, trial
    return moved
