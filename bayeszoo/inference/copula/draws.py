"""Returns drawn forward, under many sets of parameters at once."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayeszoo.inference.kernels.copula import families, margins, series, tails


class State(NamedTuple):
    """What the past says of a day. The last two axes are (set of parameters, case)."""

    variance: np.ndarray  # with the series first
    drift: np.ndarray


def gumbel_scores(theta: Any, uniforms: np.ndarray) -> np.ndarray:
    """A pair of normal scores from four uniforms, through a shared positive stable variable."""
    power, angle, waits = 1 / theta, np.pi * uniforms[0], np.log(-np.log(uniforms[1:]))
    shared = power * np.log(np.sin(power * angle)) - np.log(np.sin(angle)) - (1 - power) * waits[0]
    shared = shared + special.xlogy(1 - power, np.sin((1 - power) * angle))
    return special.ndtri_exp(-np.exp(power * waits[1:] - shared))


def _converted(nu: np.ndarray, values: np.ndarray, to_normal: bool) -> np.ndarray:
    return tails.convert(np.array(nu[:, 0]), np.ascontiguousarray(values), to_normal)


class Laws(NamedTuple):
    """The parameters of `MovingCopula`, with a first axis of draws."""

    margins: np.ndarray
    dependence: np.ndarray
    family: int

    @property
    def by_margin(self) -> np.ndarray:
        """Shaped (parameter, series, draw, 1)."""
        return self.margins.T[..., None]

    @property
    def by_term(self) -> np.ndarray:
        """The dependence, shaped (parameter, draw, 1)."""
        return self.dependence.T[..., None]

    def _scores(self, link: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shape = self.by_term[series.SHAPE]
        if self.family == families.GUMBEL:
            theta = 1 + np.exp(np.minimum(link, 50))
            upper = gumbel_scores(theta, rng.uniform(1e-300, 1, (4, *link.shape)))
            return np.where(rng.random(link.shape) < shape, upper, -upper)
        pair, rho = rng.standard_normal((2, *link.shape)), np.tanh(link)
        pair[1] = rho * pair[0] + np.sqrt(1 - rho**2) * pair[1]
        if self.family == families.NORMAL:
            return pair
        pair /= np.sqrt(rng.chisquare(shape, link.shape))
        return np.stack([_converted(shape, own, True) for own in pair])

    def day(self, state: State, implied: Any, rng: np.random.Generator) -> tuple[np.ndarray, State]:
        """Returns by (series, draw, case), and the state that they leave."""
        scores = self._scores(series.link_of(self.by_term, state.drift, implied), rng)
        shocks = [
            own if np.isinf(nu).all() else np.sqrt(nu - 2) * _converted(nu, own, False)
            for nu, own in zip(self.by_margin[margins.NU], scores, strict=True)
        ]
        values = self.by_margin[margins.MEAN] + np.sqrt(state.variance) * shocks
        variance = margins.next_variance(self.by_margin, state.variance, values)
        return values, State(variance, series.next_drift(self.by_term, state.drift, scores.prod(0)))

    def paths(self, state: State, implied: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Returns by (day, series, draw, case), for as many days as are `implied`."""
        values = np.empty((len(implied), *state.variance.shape))
        for t, own in enumerate(implied):
            values[t], state = self.day(state, own, rng)
        return values
