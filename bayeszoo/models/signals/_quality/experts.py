"""The regression's draws, applied to any images."""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayeszoo.inference.quadrature import log_marginal
from bayeszoo.models.signals._quality.design import concentration

_FARTHEST = 30  # log odds, past which a Beta's parameter would round to 0


def _mean(eta: np.ndarray) -> np.ndarray:
    return special.expit(eta.clip(-_FARTHEST, _FARTHEST))


class Experts(NamedTuple):
    """Each is by draw first. Scores run from 0 to 1 here."""

    intercept: np.ndarray
    slopes: np.ndarray
    curves: np.ndarray
    precision: np.ndarray
    scene_sd: np.ndarray
    gate: np.ndarray
    gate_intercept: np.ndarray

    def eta(self, z: np.ndarray, waves: np.ndarray) -> np.ndarray:
        """The log odds of the mean score, by (draw, image, expert), before a scene's effect."""
        return self.intercept[:, None] + z @ self.slopes.mT + waves @ self.curves.mT

    def log_chances(self, z: np.ndarray) -> np.ndarray:
        """Of each kind of distortion, by (draw, image, expert)."""
        return special.log_softmax(self.gate_intercept[:, None] + z @ self.gate, axis=-1)

    def predicted(
        self,
        z: np.ndarray,
        waves: np.ndarray,
        error: float,
        effect: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For one image, with its scene's `effect`, by draw: a score, its mean, and the chances."""
        means = _mean(self.eta(z[None], waves[None])[:, 0] + effect[:, None])
        chances, draws = np.exp(self.log_chances(z[None])[:, 0]), np.arange(len(effect))
        kind = (chances.cumsum(1)[:, :-1] < rng.random((len(draws), 1))).sum(1)
        mean = means[draws, kind]
        precision = concentration(self.precision[draws, kind], mean, error)
        score = rng.beta(precision * mean, precision * (1 - mean))
        return score, np.vecdot(chances, means), chances

    def log_scene(
        self,
        z: np.ndarray,
        waves: np.ndarray,
        kind: np.ndarray,
        score: np.ndarray,
        error: np.ndarray | None,
    ) -> np.ndarray:
        """By draw, the log density of a scene's labels and scores, its effect integrated out."""
        images, precision = np.arange(len(kind)), self.precision[:, kind]
        eta, log, log_rest = self.eta(z, waves)[:, images, kind], np.log(score), np.log1p(-score)

        def shapes(effect: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            mean = _mean(eta + effect)
            total = concentration(precision, mean, error)
            return total * mean, total * (1 - mean), total

        def log_likelihood(effect: np.ndarray) -> np.ndarray:
            a, b, _ = shapes(effect)
            return (a @ log + b @ log_rest - (log + log_rest).sum()) - special.betaln(a, b).sum(1)

        def derivatives(effect: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """At a fixed precision, which places the quadrature's nodes well enough."""
            a, b, total = shapes(effect)
            weight = a * b / total
            slope = weight * (log - log_rest - special.digamma(a) + special.digamma(b))
            curvature = weight**2 * sum(x**-2 + 1 / (x + 0.5) for x in (a, b))  # near trigamma
            return slope.sum(1)[:, None], curvature.sum(1)[:, None, None]

        sd = self.scene_sd[:, None]
        labelled = self.log_chances(z)[:, images, kind].sum(1)
        return labelled + log_marginal(log_likelihood, derivatives, np.zeros(sd.shape), sd)
