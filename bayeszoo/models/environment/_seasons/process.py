"""Draws of the seasonal process: how many floods exceed a flow, and its inverse."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special, stats
from scipy.optimize.elementwise import find_root

from bayeszoo.distributions.extremes import GenPareto
from bayeszoo.models.environment._floods.laws import evaluated
from bayeszoo.models.environment._seasons.calendar import (
    LENGTHS,
    harmonics,
    season_of,
    starts_of,
)
from bayeszoo.models.environment._seasons.events import Events

RATE_WAVES, SCALE_WAVES = 3, 2


class Process(NamedTuple):
    """The daily `rate` and `sigma` by (draw, day), and `xi` and `year_sd` by (draw, 1)."""

    threshold: float
    rate: np.ndarray
    sigma: np.ndarray
    xi: np.ndarray
    year_sd: np.ndarray | None

    @classmethod
    def of(cls, options: Mapping[str, Any], get: Callable[[str], np.ndarray]) -> Self:
        """From each named variable's draws."""
        if options["rate"] == "steps":
            log_rate = get("log_rate")[:, season_of(starts_of(options["seasons"]))]
        else:
            log_rate = get("log_rate")[:, None] + get("rate_waves") @ harmonics(RATE_WAVES).T
        log_sigma = get("log_sigma")[:, None] + np.zeros(365)
        if options["magnitudes"] == "seasonal":
            log_sigma += get("scale_waves") @ harmonics(SCALE_WAVES).T
        year_sd = get("year_sd")[:, None] if options["year_effect"] else None
        daily = np.exp(log_rate) / 365.25, np.exp(log_sigma)
        return cls(options["threshold"], *daily, get("xi")[:, None], year_sd)

    def expected(
        self, flow: np.ndarray, days: Any = slice(None), at: Any = slice(None)
    ) -> np.ndarray:
        """The mean yearly number of floods on these `days` above each draw's flow."""
        sigma = self.sigma[at][:, days]
        above = evaluated(GenPareto.logccdf, flow[:, None], self.threshold, sigma, self.xi[at])
        return (self.rate[at][:, days] * np.exp(above)) @ LENGTHS[days]

    def chance(self, expected: np.ndarray) -> np.ndarray:
        """Of a year with any such flood, by draw."""
        if self.year_sd is not None:
            expected = np.log1p(expected * self.year_sd[:, 0] ** 2) / self.year_sd[:, 0] ** 2
        return -np.expm1(-expected)

    def allowed(self, period: float) -> np.ndarray:
        """The inverse of `chance` at 1 / period."""
        hazard = np.full(len(self.xi), -np.log1p(-1 / period))
        if self.year_sd is None:
            return hazard
        return np.expm1(hazard * self.year_sd[:, 0] ** 2) / self.year_sd[:, 0] ** 2

    def level(self, expected: np.ndarray, days: Any = slice(None)) -> np.ndarray:
        """The inverse of `expected`; the threshold where even that is exceeded less often."""
        share = np.minimum(expected / (self.rate[:, days] @ LENGTHS[days]), 1)[:, None]
        sigma = self.sigma[:, days]
        ends = np.column_stack([0.999 * sigma.min(1), 1.001 * sigma.max(1)])
        low, high = evaluated(GenPareto.icdf, 1 - share, self.threshold, ends, self.xi).T

        def surplus(flow: np.ndarray, at: np.ndarray) -> np.ndarray:
            return np.cbrt(self.expected(flow, days, at.astype(int)) / expected[at.astype(int)]) - 1

        found = find_root(
            surplus, (low, high), args=(np.arange(len(low)),), tolerances={"xrtol": 1e-6}
        )
        return np.where(share[:, 0] < 1, found.x, self.threshold)

    def log_likelihood(self, events: Events, at: np.ndarray) -> np.ndarray:
        """By (draw, year): the graph's terms for its count, and for its floods' days and peaks."""
        peaks, day, year = (events.floods[name].to_numpy() for name in ("peak", "day", "year"))
        means, cells = self.rate[at] @ events.exposure.T, np.ix_(at, day)
        floods = evaluated(GenPareto.logp, peaks, self.threshold, self.sigma[cells], self.xi[at])
        floods += np.log(self.rate[cells] * events.exposure[year, day] / means[:, year])
        if self.year_sd is None:
            terms = stats.poisson.logpmf(events.counts, means)
        else:
            shape = self.year_sd[at] ** -2
            terms = stats.nbinom.logpmf(events.counts, shape, special.expit(np.log(shape / means)))
        np.add.at(terms.T, year, floods.T)
        return terms

    def drawn(self, exposure: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """One year's floods under each draw, on the days of this `exposure`: draw, day and peak."""
        means = self.rate * exposure
        if self.year_sd is not None:
            means = means * rng.gamma(self.year_sd**-2, self.year_sd**2)
        counts = rng.poisson(means)
        draw, day = (np.repeat(own, counts[counts > 0]) for own in np.nonzero(counts))
        law = self.threshold, self.sigma[draw, day], self.xi[draw, 0]
        return draw, day, evaluated(GenPareto.icdf, rng.random(len(day)), *law)
