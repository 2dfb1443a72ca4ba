"""Two-sample tests and effect sizes: a feature on against off, within arms, for many draws at once.

SciPy has these tests for one stratum and one split; there they agree with it. Throughout, `on` is
a (draw, row) boolean matrix and `strata` is a list of row masks.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special, stats

type Strata = Sequence[np.ndarray]


class Contrast(NamedTuple):
    """One number a patient, NaN where unknown: a column, or whether it has a certain level."""

    values: np.ndarray
    binary: bool = False
    events: np.ndarray | None = None  # for a survival time, false where it is censored

    def known(self, strata: Strata) -> list[np.ndarray]:
        """The strata without the rows that lack a value, and without any that this empties."""
        return [rows for s in strata if (rows := s & ~np.isnan(self.values)).any()]


def _two_sided(excess: np.ndarray, variance: np.ndarray) -> np.ndarray:
    z = np.abs(excess) / np.sqrt(np.where(variance > 1e-12, variance, np.inf))
    return 2 * stats.norm.sf(z)


def mann_whitney(on: np.ndarray, values: np.ndarray, strata: Strata) -> np.ndarray:
    """Van Elteren's weighted sum of each stratum's Mann-Whitney statistic, allowing for ties."""
    excess, variance = np.zeros((2, len(on)))
    for rows in strata:
        n, size = rows.sum(), on[:, rows].sum(1)
        scores = stats.rankdata(values[rows]) / (n + 1) - 0.5
        excess += on[:, rows] @ scores
        variance += size * (n - size) / max(n - 1, 1) * scores.var()
    return _two_sided(excess, variance)


def log_rank(on: np.ndarray, times: np.ndarray, events: np.ndarray, strata: Strata) -> np.ndarray:
    """The stratified log-rank test."""
    excess, variance = np.zeros((2, len(on)))
    for rows in strata:
        order = np.flatnonzero(rows)[np.argsort(times[rows])]
        when, failed = np.unique(times[rows & events], return_counts=True)
        at_risk = len(order) - np.searchsorted(times[order], when)
        share = on[:, order[::-1]].cumsum(1)[:, at_risk - 1] / at_risk
        excess += on[:, rows & events].sum(1) - share @ failed
        variance += share * (1 - share) @ (failed * (at_risk - failed) / np.maximum(at_risk - 1, 1))
    return _two_sided(excess, variance)


def fisher(on: np.ndarray, values: np.ndarray, strata: Strata) -> np.ndarray:
    """Fisher's exact test, of the count that is both on and 1, summed over the strata."""
    laws, count = [], np.zeros(len(on), int)
    for rows in strata:
        ones, size = int(values[rows].sum()), on[:, rows].sum(1)[:, None]
        both = np.arange(ones + 1)
        cells = both, ones - both, size - both, rows.sum() - ones - size + both
        # Hypergeometric. A negative cell's factorial is infinite, which rules it out.
        laws.append(special.softmax(-sum(special.gammaln(cell + 1) for cell in cells), axis=1))
        count += on[:, rows & (values == 1)].sum(1)
    p = np.ones(len(on))
    for draw, (law, *others) in enumerate(zip(*laws, strict=True)):
        for other in others:
            law = np.convolve(law, other)
        p[draw] = min(1, law[law <= law[count[draw]] * (1 + 1e-7)].sum())
    return p


def p_value(on: np.ndarray, found: np.ndarray, contrast: Contrast, strata: Strata) -> float:
    """Twice the median over draws, which is a p-value however the draws depend on each other.

    A draw in which the feature was not `found` counts as 1.
    """
    values, strata = contrast.values, contrast.known(strata)
    if contrast.events is not None:
        p = log_rank(on, values, contrast.events, strata)
    else:
        p = (fisher if contrast.binary else mann_whitney)(on, values, strata)
    return min(1.0, 2 * float(np.quantile(np.where(found, p, 1), 0.5, method="higher")))


def resamples(strata: Strata, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, row): how often each bootstrap sample, drawn within strata, holds each row."""
    weights = np.zeros((count, len(strata[0])))
    for rows in strata:
        if n := rows.sum():
            weights[:, rows] = rng.multinomial(n, np.full(n, 1 / n), count)
    return weights


def _sums(on: np.ndarray, weights: np.ndarray, terms: np.ndarray, strata: Strata) -> np.ndarray:
    """(term, off or on, stratum, draw, resample) weighted sums of (term, row) `terms`."""
    sums = []
    for rows in strata:
        weighted = terms[:, rows, None] * weights[:, rows].T
        sums.append([(on[:, rows] == side).astype(float) @ weighted for side in (False, True)])
    return np.transpose(sums, (2, 1, 0, 3, 4))


def mean_difference(
    on: np.ndarray, weights: np.ndarray, values: np.ndarray, strata: Strata
) -> np.ndarray:
    """(draw, resample) differences within strata, in pooled standard deviations."""
    centred = values - np.nanmean(values)
    n, total, squares = _sums(on, weights, np.array([centred**p for p in range(3)]), strata)
    means, weight = total / np.maximum(n, 1), n[0] * n[1] / np.maximum(n.sum(0), 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = (squares - total * means).sum((0, 1)) / np.maximum(n - 1, 0).sum((0, 1))
        return (weight * (means[1] - means[0])).sum(0) / weight.sum(0) / np.sqrt(variance)


def log_ratio(
    on: np.ndarray, weights: np.ndarray, parts: np.ndarray, strata: Strata, padding: Sequence[float]
) -> np.ndarray:
    """(draw, resample) Mantel-Haenszel log ratios, on to off, of one of two `parts` to the other.

    Each part's `padding` is added to its totals, so that a count of 0 leaves the ratio finite.
    """
    n, top, bottom = _sums(on, weights, np.vstack([np.ones(on.shape[1]), parts]), strata)
    top, bottom = top + padding[0] / len(strata), bottom + padding[1] / len(strata)
    weight = n.all(0) / np.maximum(n.sum(0), 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log((weight * top[1] * bottom[0]).sum(0) / (weight * top[0] * bottom[1]).sum(0))
