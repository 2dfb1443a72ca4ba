"""A mixture's posterior draws as plain arrays, and what the kernels compute from them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo.inference.graph import named_draws, over_draws
from bayeszoo.inference.kernels.mixture import density
from bayeszoo.inference.kernels.mixture.summary import distinct_rows, quadrature
from bayeszoo.inference.steps.mixture_likelihood import mixture_likelihood
from bayeszoo.inference.units import BLOCK_CELLS

_COUNTED_EXACTLY = 1_000  # distinct values of one column
_COUNTING_FINENESS = 12
_CALL_CELLS = 200_000  # draws times points in one kernel call, so that Ctrl-C is heard


@dataclass(frozen=True)
class MixtureDraws(ABC):
    """Chains laid end to end: what a fit's verbs need of any mixture."""

    log_weights: np.ndarray  # (draw, slot)

    @abstractmethod
    def __getitem__(self, which: slice | np.ndarray) -> Self: ...

    @abstractmethod
    def only(self, own: np.ndarray) -> Self:
        """These draws with no weight outside the slots that `own`, (draw, slot), marks."""

    @abstractmethod
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The atoms' means and variances, (draw, slot, column)."""

    @abstractmethod
    def log_density_blocks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The log density of `rows`, in blocks of (draw, row)."""

    @abstractmethod
    def labels(self, rng: np.random.Generator, rows: np.ndarray) -> np.ndarray:
        """(draw, row): the slot of each row, drawn under each draw."""

    @abstractmethod
    def counts(self, rng: np.random.Generator, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows in each slot, (draw, slot), and the log likelihood, under each draw."""

    def __len__(self) -> int:
        return len(self.log_weights)

    def spaced(self, count: int) -> Self:
        """At most `count` draws, evenly spaced."""
        return self[np.linspace(0, len(self) - 1, min(count, len(self))).astype(int)]

    def log_density(self, rows: np.ndarray) -> np.ndarray:
        """(draw, row)."""
        return np.hstack(list(self.log_density_blocks(rows)))


def leading_slots(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An index by (draw, slot) that puts the few `own` slots first, and drops most others."""
    slots = np.argsort(~own, axis=1, kind="stable")[:, : max(1, own.sum(1).max())]
    return np.arange(len(own))[:, None], slots


def gaussian_moments(mean: np.ndarray, cov: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances by (draw, slot, column), from the kernels' blocks."""
    shape = *mean.shape[:2], -1
    return mean.reshape(shape), np.diagonal(cov, axis1=-2, axis2=-1).reshape(shape)


@dataclass(frozen=True)
class Draws(MixtureDraws):
    """Those of a mixture of Gaussians, in the kernels' shapes."""

    mean: np.ndarray  # (draw, slot, block, width)
    cov: np.ndarray  # (draw, slot, block, width, width)
    resolution: np.ndarray

    @classmethod
    def of(cls, model: pm.Model, posterior: xr.Dataset) -> Self:
        """Read the likelihood's own parameters, so that it does not matter which were fixed."""
        likelihood = mixture_likelihood(model.observed_RVs[0], repeated=True)
        assert likelihood is not None
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        parts = [part.value for part in likelihood[:3]]
        weights, mean, cov = over_draws(parts, named_draws(model, posterior), count)
        cov = np.broadcast_to(cov, (*weights.shape, *cov.shape[2:]))
        with np.errstate(divide="ignore"):
            arrays = np.log(weights), mean.reshape(cov.shape[:-1]), cov
        log_weights, mean, cov = (np.require(a, float, ["C", "W"]) for a in arrays)
        return cls(log_weights, mean, cov, np.asarray(likelihood.resolution))

    def __getitem__(self, which: slice | np.ndarray) -> "Draws":
        log_weights, mean, cov = (np.ascontiguousarray(a[which]) for a in self._arrays)
        return Draws(log_weights, mean, cov, self.resolution)

    def only(self, own: np.ndarray) -> Self:
        """See `MixtureDraws.only`."""
        pick = leading_slots(own)
        log_weights = np.where(own, self.log_weights, -np.inf)[pick]
        return replace(self, log_weights=log_weights, mean=self.mean[pick], cov=self.cov[pick])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """See `MixtureDraws.moments`."""
        return gaussian_moments(self.mean, self.cov)

    @property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.log_weights, self.mean, self.cov

    def _lay_out(
        self, rows: np.ndarray, weight: np.ndarray | None = None
    ) -> tuple[density.Points, np.ndarray]:
        return density.lay_out(
            rows, self.resolution, self.mean.shape[2], self.mean.shape[1], weight
        )

    def log_density_blocks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The log density of `rows`, in blocks of (draw, row)."""
        size = max(density.CHUNK, BLOCK_CELLS // len(self))
        for start in range(0, len(rows), size):
            points, order = self._lay_out(rows[start : start + size])
            block = np.empty((len(self), len(order)))
            density.log_densities(points, *self._arrays, block)
            yield block if (np.diff(order) > 0).all() else block[:, np.argsort(order)]

    def labels(self, rng: np.random.Generator, rows: np.ndarray) -> np.ndarray:
        """(draw, row): the slot of each row, drawn under each draw."""
        points, order = self._lay_out(rows)
        labels, drawn = (
            np.empty((len(self), len(rows)), np.int16),
            np.empty((1, len(rows)), np.int64),
        )
        for draw in range(len(self)):
            density.label_draws(rng, points, *self[draw : draw + 1]._arrays, drawn)
            labels[draw, order] = drawn[0]
        return labels

    def log_likelihood(self, rows: np.ndarray, repeats: np.ndarray) -> np.ndarray:
        """Under each draw, of `rows` that are each taken `repeats` times."""
        points, _ = self._lay_out(rows, repeats)
        draws = zip(*self._arrays, strict=True)
        return np.array([density.log_likelihood(points, *draw) for draw in draws])

    def counts(
        self, rng: np.random.Generator, rows: np.ndarray, repeats: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows in each slot, (draw, slot), and the log likelihood, under each draw.

        One long column is first replaced by a fine quadrature of it.
        """
        values, place, _ = distinct_rows(rows)
        weight = np.bincount(place, repeats).astype(np.int64)
        if rows.shape[1] == 1 and len(values) > _COUNTED_EXACTLY:
            known = ~np.isnan(values[:, 0])
            nodes, shares = quadrature(values[known, 0], weight[known], _COUNTING_FINENESS)
            values, weight = (
                np.vstack([nodes[:, None], values[~known]]),
                np.append(shares, weight[~known]),
            )
        points, _ = self._lay_out(values, weight)
        counts, log_likelihood = np.zeros(self.log_weights.shape, np.int64), np.zeros(len(self))
        size = max(1, _CALL_CELLS // len(values))
        for start in range(0, len(self), size):
            some = slice(start, start + size)
            density.count_draws(
                rng, points, *self[some]._arrays, counts[some], log_likelihood[some]
            )
        return counts, log_likelihood
