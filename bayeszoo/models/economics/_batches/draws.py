"""The parameters by draw, and what they say of rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from bayeszoo.inference.batches import draw_counts, order_rates
from bayeszoo.inference.kernels.batches.panjer import log_masses
from bayeszoo.inference.quadrature import log_marginal
from bayeszoo.inference.units import BLOCK_CELLS
from bayeszoo.models.economics._batches.book import Rows


class Draws(NamedTuple):
    """Every array has the draws on its first axis."""

    intercept: np.ndarray  # (draw, 1), as are the other scalars
    coefficients: np.ndarray
    effects: np.ndarray  # one column of 0 if there are no groups
    tau: np.ndarray
    rates: np.ndarray  # of batches by size, for a mean count of 1
    heterogeneity: np.ndarray  # 0 but for the negative binomial
    mean_claim: np.ndarray
    claim_shape: np.ndarray

    def at(self, which: slice | np.ndarray) -> "Draws":
        """Some of the draws."""
        return Draws(*(part[which] for part in self))

    def split(self, rows: int) -> Iterator["Draws"]:
        """In runs short enough to be paired with so many rows."""
        size = max(1, BLOCK_CELLS // rows)
        return (self.at(slice(at, at + size)) for at in range(0, len(self.tau), size))

    def means(self, rows: Rows, rng: np.random.Generator | None = None) -> np.ndarray:
        """By (draw, row). A new group's effect is drawn, or without `rng` is 0."""
        eta, new = self.intercept + self.coefficients @ rows.x.T, rows.members >= self.known
        eta[:, ~new] += self.effects[:, rows.members[~new]]
        if rng is not None and new.any():
            found, place = np.unique(rows.members[new], return_inverse=True)
            eta[:, new] += rng.normal(0, self.tau, (len(eta), len(found)))[:, place]
        return rows.exposure * np.exp(eta)

    @property
    def known(self) -> int:
        """How many groups have effects."""
        return self.effects.shape[1]

    def mixed(self, rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
        """The means times the negative binomial's own gamma factors."""
        if not self.heterogeneity.any():
            return means
        return rng.gamma(1 / self.heterogeneity, self.heterogeneity * means)

    def counts(self, rng: np.random.Generator, means: np.ndarray) -> np.ndarray:
        """Drawn by (draw, row), given `mixed` means."""
        return draw_counts(rng, means, self.rates[:, None])

    def paid(self, rng: np.random.Generator, counts: np.ndarray) -> np.ndarray:
        """The drawn totals of so many claims."""
        return rng.gamma(counts * self.claim_shape, self.mean_claim / self.claim_shape)

    def of_counts(self, means: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By (draw, row), the log mass and its derivative in the log mean."""
        if self.heterogeneity.any():
            alpha, odds = 1 / self.heterogeneity, self.heterogeneity * means
            values, place = np.unique(counts, return_inverse=True)
            ways = -np.log(alpha + values) - special.betaln(alpha, values + 1)
            logs = ways[:, place] + counts * np.log(odds) - (alpha + counts) * np.log1p(odds)
            return logs, (counts - means) / (1 + odds)
        logs, slopes, counts = np.empty(means.shape), np.empty(means.shape), np.array(counts)
        for d, rates in enumerate(self.rates):
            rates = rates[: np.flatnonzero(rates)[-1] + 1].copy()
            widths = np.full(len(counts), len(rates))
            logs[d], slopes[d], _ = log_masses(means[d].copy(), rates, widths, counts, 0)
        return logs, slopes * means

    def of_paid(self, rows: Rows) -> np.ndarray:
        """By (draw, row), the log density of the amounts that are known."""
        logs, known = np.zeros((len(self.tau), len(rows.paid))), rows.paid > 0
        shape, scale = rows.counts[known] * self.claim_shape, self.mean_claim / self.claim_shape
        logs[:, known] = stats.gamma.logpdf(rows.paid[known], shape, scale=scale)
        return logs

    def by_row(self, rows: Rows, chances: np.ndarray | None, fitted: bool) -> np.ndarray:
        """The log likelihood by (draw, row), given the effects and all the other fitted rows.

        Those leave an unknown k with `chances` by (draw, order). A `fitted` row has had its say in
        them, which a harmonic mean takes back.
        """
        means = self.means(rows)
        if chances is None:
            return self.of_counts(means, rows.counts)[0] + self.of_paid(rows)
        sign, total = -1 if fitted else 1, np.full(means.shape, -np.inf)
        for k in np.flatnonzero(chances.any(0)) + 1:
            live = np.flatnonzero(chances[:, k - 1])
            given = self.at(live)._replace(rates=order_rates(np.full(len(live), k)))
            terms = sign * given.of_counts(means[live], rows.counts)[0]
            total[live] = np.logaddexp(total[live], terms + np.log(chances[live, k - 1, None]))
        return sign * total + self.of_paid(rows)

    def by_group(self, rows: Rows) -> np.ndarray:
        """By (draw, group), of rows sorted by group. New groups' effects are integrated out."""
        found, starts, place = np.unique(rows.members, return_index=True, return_inverse=True)
        typical = self.means(rows)

        def total(terms: np.ndarray) -> np.ndarray:
            return np.add.reduceat(terms, starts, axis=1)

        def log_likelihood(effect: np.ndarray) -> np.ndarray:
            return total(self.of_counts(typical * np.exp(effect[:, place, 0]), rows.counts)[0])

        def derivatives(effect: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            means, h = typical * np.exp(effect[:, place, 0]), self.heterogeneity
            # Exact for the rivals. The expected number of batches bounds the others' from above.
            bend = means * self.rates.sum(1, keepdims=True) * (1 + h * rows.counts)
            bend /= (1 + h * means) ** 2
            slope = self.of_counts(means, rows.counts)[1]
            return total(slope)[..., None], total(bend)[..., None, None]

        sd = (self.tau * (found >= self.known))[..., None]
        counted = log_marginal(log_likelihood, derivatives, np.zeros(sd.shape), sd)
        return counted + total(self.of_paid(rows))
