"""The distribution of a column's cells, given their latent means."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import log_ndtr, ndtr, softmax

from bayeszoo.distributions.links import Link
from bayeszoo.inference.kernels import normals
from bayeszoo.inference.units import BLOCK_CELLS

if TYPE_CHECKING:
    from bayeszoo.models.features._draws import RowDraws

_TINY = 1e-300


def _log_between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The log of a standard normal's mass in an interval, precise in both tails."""
    flip = low > 0
    near, far = log_ndtr(np.where(flip, -low, high)), log_ndtr(np.where(flip, -high, low))
    with np.errstate(divide="ignore"):
        return near + np.log(-np.expm1(far - near))


def log_numeric(
    link: Link, x: np.ndarray, mean: np.ndarray, sigma: np.ndarray, censored: Any = False
) -> np.ndarray:
    """The log probability of numeric cells, or their log density where they fix the latent."""
    low, high = link.bounds(x, censored)
    exact, lower = low == high, (low - mean) / sigma
    slope = link.log_slope(np.where(exact, x, 1.0))
    density = slope - lower**2 / 2 - np.log(sigma * np.sqrt(2 * np.pi))
    if exact.all():
        return density
    return np.where(exact, density, _log_between(lower, (high - mean) / sigma))


@dataclass(frozen=True)
class Law:
    """One column of some rows under posterior draws. Their average is the predictive law.

    Cells are encoded: a level is its code.
    """

    link: Link
    means: np.ndarray  # (draw, row, width)
    sigma: np.ndarray  # (draw, 1)
    thresholds: np.ndarray  # (draw, levels - 1) if ordinal

    @classmethod
    def of(cls, draws: "RowDraws", column: int, link: Link, rows: Any = slice(None)) -> Self:
        """The column at this position."""
        sigma, thresholds = draws.sigma(column)[:, None], draws.thresholds(column)
        return cls(link, draws.mean(column, rows), sigma, thresholds)

    @classmethod
    def blocks(
        cls, draws: "RowDraws", column: int, link: Link, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Self]]:
        """The `rows` with their law, so few at a time that memory stays bounded."""
        count = len(draws.sigma(column))
        size = max(1, BLOCK_CELLS // 4 // (count * max(1, link.levels)))
        for some in (rows[start : start + size] for start in range(0, len(rows), size)):
            yield some, cls.of(draws, column, link, some)

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, draws: Any) -> Self:
        return type(self)(self.link, self.means[draws], self.sigma[draws], self.thresholds[draws])

    def _latents(self) -> np.ndarray:
        """The means, with that of a categorical column's reference level."""
        if self.link.kind != "categorical":
            return self.means
        return np.insert(self.means, self.link.reference, 0.0, axis=-1)

    def _value(self, latents: np.ndarray) -> np.ndarray:
        if self.link.kind == "categorical":
            return latents.argmax(-1)
        if self.link.kind == "ordinal":
            return (latents > self.thresholds[:, None]).sum(-1)
        return self.link.value(latents[..., 0])

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """(draw, row): a cell."""
        return self._value(rng.normal(self._latents(), self.sigma[..., None]))

    def probabilities(self) -> np.ndarray:
        """(draw, row, level) for a labelled column."""
        if self.link.kind == "ordinal":
            return np.diff(ndtr(self.thresholds[:, None] - self.means), prepend=0, append=1)
        latents = self._latents()
        if self.link.levels == 2:
            return ndtr((latents - latents[..., ::-1]) / np.sqrt(2))
        flat = np.ascontiguousarray(latents.reshape(-1, self.link.levels), float)
        return normals.largest_shares(flat).reshape(latents.shape)

    def log_likelihood(self, x: np.ndarray, censored: Any = False) -> np.ndarray:
        """(draw, row): the log probability, or density, of each row's `x`."""
        if not self.link.labelled:
            return log_numeric(self.link, x, self.means[..., 0], self.sigma, censored)
        codes = x.astype(int)
        if self.link.kind == "categorical":
            return np.log(self.probabilities()[:, np.arange(len(x)), codes].clip(_TINY))
        edges = np.pad(self.thresholds, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        return _log_between(*(edges[:, codes + up] - self.means[..., 0] for up in (0, 1)))

    def predictive(self, values: np.ndarray) -> np.ndarray:
        """(row, value): the predictive probability, or density, of each of `values`."""
        if self.link.labelled:
            return self.probabilities().mean(0)[:, values.astype(int)]
        return np.column_stack([np.exp(self.log_likelihood(x)).mean(0) for x in values[:, None]])

    def ranks(self, x: np.ndarray) -> np.ndarray:
        """(row, 2): the predictive distribution function just below `x`, and at it.

        Each row ranks a categorical column's levels from its likeliest down.
        """
        if not self.link.labelled:
            ends = self.link.bounds(x, np.zeros(len(x), bool))
            return np.column_stack(
                [ndtr((end - self.means[..., 0]) / self.sigma).mean(0) for end in ends]
            )
        shares, codes = self.probabilities().mean(0), x.astype(int)[:, None]
        place = np.broadcast_to(np.arange(self.link.levels), shares.shape)
        if self.link.kind == "categorical":
            place = (-shares).argsort(-1, stable=True).argsort(-1)
        own = np.take_along_axis(place, codes, 1)
        ends = (shares * (place < own)).sum(1), (shares * (place <= own)).sum(1)
        return np.column_stack(ends).clip(max=1)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """(row, level) of the predictive law; for a categorical column its mode at every level."""
        if self.link.labelled:
            return self._level_quantiles(self.probabilities().mean(0), levels)
        return self.link.value(normals.quantiles(self.means[..., 0].T, self.sigma[:, 0], levels))

    def noiseless(self, levels: np.ndarray) -> np.ndarray:
        """As `quantiles`, for the posterior of the value that each cell has without its noise."""
        if not self.link.labelled:
            return self.link.value(np.quantile(self.means[..., 0], levels, axis=0).T)
        chosen = self._value(self._latents())[..., None] == np.arange(self.link.levels)
        return self._level_quantiles(chosen.mean(0), levels)

    def _level_quantiles(self, shares: np.ndarray, levels: np.ndarray) -> np.ndarray:
        if self.link.kind == "categorical":
            return np.repeat(shares.argmax(1)[:, None], len(levels), 1)
        return (shares[:, :-1, None].cumsum(1) < levels).sum(1)

    def expected(self) -> np.ndarray:
        """(draw, row): a numeric cell's mean."""
        if self.link.kind == "real":
            return self.means[..., 0]
        # A trapezoid rule, which needs more nodes for the steps of small counts.
        stepped = self.link.kind == "count" and self.link.unit < 20
        noise = np.linspace(-5, 5, 41 if stepped else 11)
        return self.link.value(self.means + self.sigma[..., None] * noise) @ softmax(
            -(noise**2) / 2
        )
