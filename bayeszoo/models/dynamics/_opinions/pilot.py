"""A quick fit, which gives NUTS its coordinates and has no bearing on the posterior.

Its three terms are a listener's logit and log width, and the shape that all share.
"""

from typing import Any, NamedTuple

import numpy as np

from bayeszoo.inference.kernels.opinions import answers, rules
from bayeszoo.models.dynamics._opinions.talks import Talks

_ROUNDS, _DAMPING, _LONGEST = 30, 0.6, 0.5
_NUDGE, _REACH = 1e-6, 1e-2  # for a first derivative, and for a second
_SD, _SD_WEIGHT = 0.4, 4  # a guess at the listeners' sds, and how many listeners it is worth
_LOCATION, _SCALE = 5 / 7, 8 / 7  # a StudentT(4)'s information on its location and its log scale


class Pilot(NamedTuple):
    """A listener's log likelihood is about (`linear` x - x `square` x / 2) / noise variance."""

    linear: np.ndarray  # (listener, term)
    square: np.ndarray  # (listener, term, term)
    typical: np.ndarray  # the three terms, the last `straightened`
    slopes: np.ndarray  # of the first two on the last, along the posterior's ridge


def noise_variance(tau: Any, step: float) -> Any:
    """The square of the answers' scale, rounding included."""
    return tau**2 + step**2 / 12


def straightened(shape: Any, rule: int) -> Any:
    """The shape on the scale along which the posterior's ridge is nearly straight."""
    return np.log1p(shape**2) if rule <= rules.VARIANCES else np.log(shape)


class _Rows(NamedTuple):
    talks: Talks
    rule: int
    span: float
    starts: np.ndarray  # of each listener's

    def linearised(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's shift and its slopes, and by listener the sum of the slopes' products."""
        talks, nudged = self.talks, terms.T[:, None] + _NUDGE * np.eye(3, 4, 1)[..., None]
        given = nudged[0].copy(), nudged[1].copy(), np.exp(nudged[2, :, 0])
        by_row = talks.gap, talks.stated, talks.who, talks.fresh
        shifts = rules.courses(*given, *by_row, self.span, self.rule)[0] * talks.gap
        slopes = (shifts[1:] - shifts[0]) / _NUDGE
        return shifts[0], slopes, np.add.reduceat(slopes[:, None] * slopes, self.starts, 2).T


def pilot(talks: Talks, rule: int, scale: np.ndarray, priors: np.ndarray) -> Pilot:
    """By Fisher scoring. `priors` are the typical terms' means and sds, by (term, 2)."""
    (low, high, step), count = scale, len(talks.who)
    rows = _Rows(talks, rule, high - low, np.unique(talks.who, return_index=True)[1])
    typical, precisions = priors[:, 0].copy(), priors[:, 1] ** -2
    variances, tau, stay = np.full(2, _SD**2), 0.05 * rows.span, 0.25
    apart = np.zeros((len(rows.starts), 3))  # the last column stays 0
    for _ in range(_ROUNDS):
        shift, slopes, products = rows.linearised(terms := typical + apart)
        given = talks.before + shift, np.full(count, tau), np.full(count, stay)
        _, by_target, by_tau, by_stay = answers.log_chances(
            *given, talks.after, talks.before, scale
        )
        score, variance = (
            np.add.reduceat(slopes * by_target, rows.starts, 1).T,
            noise_variance(tau, step),
        )
        weight = _LOCATION * (1 - stay) / variance
        information = weight * products

        # Newton's step, with each listener's distance from the typical terms eliminated.
        cov = np.linalg.inv(information[:, :2, :2] + np.diag(1 / variances))
        alone = cov @ (score[:, :2] - apart[:, :2] / variances)[..., None]
        follows = np.pad(cov @ information[:, :2], [(0, 0), (0, 1), (0, 0)])
        pooled = (information - information @ follows).sum(0) + np.diag(precisions)
        pull = (score - (information[..., :2] @ alone)[..., 0]).sum(0)
        for k, way in enumerate((np.eye(3) - follows).transpose(2, 0, 1)):
            # Laplace's determinant, without which the mode lies far along the ridge.
            change = rows.linearised(terms + _REACH * way)[2] - products
            pull[k] -= weight * (cov * change[:, :2, :2]).sum() / (2 * _REACH)
        move = np.linalg.solve(pooled, pull - precisions * (typical - priors[:, 0]))
        move *= _DAMPING / max(1, abs(move).max() / _LONGEST)
        typical += move
        own = _DAMPING * alone[..., 0] - follows[:, :2] @ move
        apart[:, :2] += np.clip(own, -_LONGEST, _LONGEST)

        squares = (apart[:, :2] ** 2 + cov[:, [0, 1], [0, 1]]).sum(0)
        variances = (squares + _SD_WEIGHT * _SD**2) / (len(apart) + _SD_WEIGHT)
        growth = np.clip(tau * by_tau.mean() / (_SCALE * (1 - stay)), -_LONGEST, _LONGEST)
        tau = np.clip(tau * np.exp(growth), max(step / 10, 1e-4 * rows.span), rows.span)
        stay = np.clip(stay + stay * (1 - stay) * by_stay.mean(), 0.01, 0.99)

    here, near = straightened(np.exp(terms[0, 2] + np.array([0, _NUDGE])), rule)
    stretch = np.array([1, 1, _NUDGE / (near - here)])
    square, pooled = (own * np.outer(stretch, stretch) for own in (variance * information, pooled))
    terms[:, 2] = typical[2] = here
    linear = variance * score * stretch + (square @ terms[..., None])[..., 0]
    return Pilot(linear, square, typical, -np.linalg.solve(pooled[:2, :2], pooled[:2, 2]))
