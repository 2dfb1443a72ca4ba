"""A mixture of curves' posterior draws as plain arrays, and the distribution that they give."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pymc as pm
import xarray as xr
from scipy.signal import find_peaks
from scipy.special import ndtr

from bayeszoo.distributions.curve_mixture import Basis
from bayeszoo.inference.graph import named_draws, over_draws
from bayeszoo.inference.kernels import normals
from bayeszoo.inference.kernels.curves.basis import CHUNK, captured_variances
from bayeszoo.inference.steps.curves import basis_of, curve_parts, design_of, heights
from bayeszoo.inference.units import BLOCK_CELLS

_NEGLIGIBLE = 1e-6  # a weight
_MODE_GRID = 500


@dataclass(frozen=True)
class Predictive:
    """One long mixture of normals: the outcome's distribution at one row."""

    weights: np.ndarray
    means: np.ndarray
    sigma: np.ndarray

    def density(self, values: np.ndarray) -> np.ndarray:
        """At each of `values`."""
        squares = np.minimum(((values[:, None] - self.means) / self.sigma) ** 2, 1000)
        return np.exp(-0.5 * squares) @ (self.weights / self.sigma) / np.sqrt(2 * np.pi)

    def below(self, value: float) -> float:
        """The distribution function."""
        return float(self.weights @ ndtr((value - self.means) / self.sigma))

    def quantile(self, probability: float) -> float:
        """The inverse of `below`."""
        return normals.quantiles(self.means[None], self.sigma, probability, self.weights).item()

    def modes(self, prominence: float) -> list[tuple[float, float, float]]:
        """Each peak's place, its density, and the probability between the valleys beside it."""
        grid = np.linspace(self.quantile(0.001), self.quantile(0.999), _MODE_GRID)
        density = self.density(grid)
        peaks = find_peaks(np.pad(density, 1), prominence=prominence * density.max())[0] - 1
        valleys = [grid[a + density[a:b].argmin()] for a, b in pairwise(peaks)]
        masses = np.diff([0, *map(self.below, valleys), 1])
        return list(zip(grid[peaks], density[peaks], masses, strict=True))


@dataclass(frozen=True)
class Conditional:
    """Mixtures of normals, one for each draw and row. The arrays are (draw, slot, row)."""

    weights: np.ndarray
    means: np.ndarray
    sigma: np.ndarray

    def shares(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density of each row's `y`, (draw, row), and each slot's share of it."""
        with np.errstate(divide="ignore"):
            terms = np.log(self.weights / (self.sigma * np.sqrt(2 * np.pi)))
        terms = terms - 0.5 * ((y - self.means) / self.sigma) ** 2
        top = terms.max(1, keepdims=True)
        terms = np.exp(np.maximum(terms - top, -300), out=terms)
        total = terms.sum(1, keepdims=True)
        return (top + np.log(total))[:, 0], terms / total

    def log_density(self, y: np.ndarray) -> np.ndarray:
        """(draw, row)."""
        return self.shares(y)[0]

    def mean(self) -> np.ndarray:
        """(draw, row)."""
        return (self.weights * self.means).sum(1)

    def above(self, y: np.ndarray) -> np.ndarray:
        """(draw, row): the probability of exceeding each row's `y`."""
        return (self.weights * ndtr((self.means - y) / self.sigma)).sum(1)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """(draw, row): an outcome."""
        slots = draw_slots(rng, np.broadcast_to(self.weights, self.means.shape))[:, None]
        means, sigma = (np.take_along_axis(a, slots, 1)[:, 0] for a in (self.means, self.sigma))
        return rng.normal(means, sigma)

    def predictives(self) -> Iterator["Predictive"]:
        """Row by row, the average over the draws."""
        kept = self.weights[..., 0] > _NEGLIGIBLE
        weights, sigma = self.weights[kept, 0] / self.weights[kept].sum(), self.sigma[kept, 0]
        return (Predictive(weights, means, sigma) for means in self.means[kept].T.copy())


def draw_slots(rng: np.random.Generator, shares: np.ndarray) -> np.ndarray:
    """(draw, row): a slot drawn from each of the (draw, slot, row) `shares`."""
    return (shares[:, :-1].cumsum(1) < rng.random(shares[:, :1].shape)).sum(1)


@dataclass(frozen=True)
class CurveDraws:
    """Chains laid end to end. Each array starts (draw, slot)."""

    basis: Basis
    weights: np.ndarray
    sigma: np.ndarray
    intercept: np.ndarray
    amplitude: np.ndarray
    length: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def of(cls, model: pm.Model, posterior: xr.Dataset) -> Self:
        """Read the likelihood's own parameters, so that it does not matter which were fixed."""
        (rv,), count = model.observed_RVs, posterior.sizes["chain"] * posterior.sizes["draw"]
        parts = [curve_parts(rv)[field.name].value for field in fields(cls)[1:]]
        return cls(basis_of(rv), *over_draws(parts, named_draws(model, posterior), count))

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, which: Any) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[which] for f in fields(self)[1:]})

    def spaced(self, count: int) -> Self:
        """At most `count` draws, evenly spaced."""
        return self[np.linspace(0, len(self) - 1, min(count, len(self))).astype(int)]

    def with_slots(self, slots: np.ndarray) -> Self:
        """Only the (draw, any number) `slots` of each draw."""
        return self[np.arange(len(self))[:, None], slots]

    def at(self, x: np.ndarray) -> Conditional:
        """The outcome's distribution at the (row, covariate) `x`."""
        means = heights(design_of(self.basis, x), self.amplitude, self.length, self.coefficients)
        means += self.intercept[..., None]
        return Conditional(self.weights[..., None], means, self.sigma[..., None])

    def by_draws(self, x: np.ndarray) -> Iterator[Conditional]:
        """`at`, a few draws at a time."""
        size = max(1, BLOCK_CELLS // 8 // (len(x) * self.weights.shape[1]))
        return (self[start : start + size].at(x) for start in range(0, len(self), size))

    def predictives(self, x: np.ndarray) -> Iterator[Predictive]:
        """The posterior predictive distribution at each row of `x`."""
        for start in range(0, len(x), CHUNK):
            yield from self.at(x[start : start + CHUNK]).predictives()

    def log_density_blocks(self, x: np.ndarray, y: np.ndarray) -> Iterator[np.ndarray]:
        """The log density of the rows, in blocks of (draw, row)."""
        size = max(CHUNK, BLOCK_CELLS // len(self))
        for rows in (slice(start, start + size) for start in range(0, len(x), size)):
            yield np.vstack([some.log_density(y[rows]) for some in self.by_draws(x[rows])])

    def kernel_errors(self, x: np.ndarray) -> np.ndarray:
        """(draw, slot): the share of a curve's prior variance that the basis misses, over `x`."""
        x = x[np.linspace(0, len(x) - 1, min(len(x), CHUNK)).astype(int)]
        captured = np.zeros((self.weights.size, len(x)))
        lengths = np.array(self.length.reshape(self.weights.size, -1), float, order="C")
        captured_variances(design_of(self.basis, x), lengths, captured)
        return np.maximum(1 - captured.mean(1), 0).reshape(self.weights.shape)
