"""The posterior draws of `addp` as plain arrays, and each stratum's distribution under them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo.inference.graph import named_draws, over_draws
from bayeszoo.inference.kernels.shifted import density, nodes, ranks
from bayeszoo.inference.kernels.shifted.strata import number_alike
from bayeszoo.inference.steps.forms import parameters

AVERAGE = -1
"""The group that stands for the average race."""


class Strata(NamedTuple):
    """Places among the model's levels: one number for all rows, or one a row."""

    age: Any
    gender: Any = 0
    group: Any = AVERAGE

    def full(self) -> "Strata":
        """As vectors of one length."""
        return Strata(*(np.ravel(part) for part in np.broadcast_arrays(*self)))

    def take(self, rows: Any) -> "Strata":
        """Some of the rows."""
        return Strata(*(part[rows] for part in self.full()))


@dataclass(frozen=True)
class RunnerDraws:
    """Chains laid end to end. Times go in and come out in the user's units."""

    weights: np.ndarray  # (draw, slot)
    coefs: np.ndarray  # (draw, slot, feature)
    sigma: np.ndarray
    curves: np.ndarray  # (draw, gender, age)
    races: np.ndarray  # (draw, group), the last being the average over the fitted rows
    features: np.ndarray  # (class, feature): one class, or one an age
    log: bool

    @classmethod
    def of(cls, model: pm.Model, posterior: xr.Dataset) -> Self:
        """Read the graph, so that it does not matter which variables were fixed."""
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        weights, mu, sigma, _, drift, _, log, _ = parameters(model["x"])
        named = [model[name] for name in ("curves", "rho") if name in model.named_vars]
        weights, mu, sigma, drift, curves, *rho = over_draws(
            [weights, mu, sigma, drift, *named], named_draws(model, posterior), count
        )
        races, coefs, features = np.zeros((count, 1)), mu[..., None], np.ones((1, 1))
        if rho:
            repeats = model["repeats"].get_value() if "repeats" in model.named_vars else None
            rows = np.bincount(model["group_index"].get_value(), repeats, rho[0].shape[1])
            races = np.column_stack([rho[0], rho[0] @ rows / rows.sum()])
        if "basis" in model.named_vars:
            coefs = np.concatenate([coefs, drift], axis=-1)
            features = np.insert(model["basis"].get_value(), 0, 1.0, axis=1)
        arrays = (weights, coefs, sigma, curves, races, features)
        weights, coefs, sigma, curves, races, features = (
            np.require(array, float, ["C", "W"]) for array in arrays
        )
        return cls(weights, coefs, sigma, curves, races, features, bool(log.data))

    def __len__(self) -> int:
        return len(self.sigma)

    def spaced(self, count: int) -> Self:
        """At most `count` draws, evenly spaced."""
        kept = np.linspace(0, len(self) - 1, min(count, len(self))).astype(int)
        by_draw = ("weights", "coefs", "sigma", "curves", "races")
        return replace(self, **{name: getattr(self, name)[kept] for name in by_draw})

    def modelled(self, times: np.ndarray) -> np.ndarray:
        """Times on the scale on which effects add."""
        return np.log(times) if self.log else np.asarray(times, float)

    def as_times(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `modelled`."""
        return np.exp(values) if self.log else values

    def shifts(self, strata: Strata) -> np.ndarray:
        """(draw, row)."""
        age, gender, group = strata.full()
        return np.ascontiguousarray(self.curves[:, gender, age] + self.races[:, group])

    def _classes(self, strata: Strata) -> np.ndarray:
        return strata.full().age.astype(np.int64) * (len(self.features) > 1)

    def means(self, strata: Strata) -> np.ndarray:
        """(draw, row, slot): the components' means, on the modelled scale."""
        own = self.features[self._classes(strata)] @ self.coefs.mT
        return own + self.shifts(strata)[..., None]

    def _rows(
        self, times: np.ndarray, strata: Strata, repeats: Any = 1
    ) -> tuple[density.Rows, Strata]:
        stratum, examples = number_alike(strata, len(times))
        distinct = Strata(*(np.broadcast_to(part, len(times))[examples] for part in strata))
        by_row = np.array(self.modelled(times)), np.full(len(times), repeats, float), stratum
        return density.Rows(*by_row, self._classes(distinct), self.features), distinct

    def _log_weights(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.weights)

    def log_density(self, times: np.ndarray, strata: Strata) -> np.ndarray:
        """(draw, row). Fastest for rows in `order`."""
        rows, distinct = self._rows(times, strata)
        mixtures = self._log_weights(), self.coefs, self.sigma
        return (
            density.log_densities(rows, self.shifts(distinct), *mixtures) - self.log * rows.values
        )

    def log_likelihoods(self, times: np.ndarray, strata: Strata, repeats: np.ndarray) -> np.ndarray:
        """By draw, of all the rows."""
        rows, distinct = self._rows(times, strata, repeats)
        draws = zip(self.shifts(distinct), self._log_weights(), self.coefs, self.sigma, strict=True)
        fits = np.array([density.log_likelihood(rows, *draw) for draw in draws])
        return fits - self.log * (repeats * rows.values).sum()

    def order(self, times: np.ndarray, strata: Strata) -> np.ndarray:
        """An order in which neighbouring rows have like residuals."""
        residuals = self.modelled(times) - self.spaced(1).shifts(strata)[0]
        return np.lexsort((residuals, self._classes(strata)))

    def counts(
        self, rng: np.random.Generator, times: np.ndarray, strata: Strata, repeats: np.ndarray
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Under each draw, the rows in each slot and the log likelihood, from a fine quadrature."""
        rows, distinct = self._rows(times, strata, repeats)
        constant = 0.5 * np.log(2 * np.pi) * repeats.sum()
        constant += self.log * (repeats * rows.values).sum()
        for draw, mixture in enumerate(
            zip(self._log_weights(), self.coefs, self.sigma, strict=True)
        ):
            shift = (
                self.curves[draw, distinct.gender, distinct.age] + self.races[draw, distinct.group]
            )
            summary = nodes.summarise(rows, shift, mixture[2] / 3, len(mixture[0]))
            fit = nodes.node_log_likelihood(summary, *mixture) - constant
            yield nodes.draw_counts(rng, summary, *mixture), fit

    def _mixtures(self, strata: Strata) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        used, classes = np.unique(self._classes(strata), return_inverse=True)
        means = self.features[used] @ self.coefs.mT / self.sigma[:, None, None]
        return self.weights, np.ascontiguousarray(means), classes

    def _tails(self, times: np.ndarray, strata: Strata) -> np.ndarray:
        x = (self.modelled(times) - self.shifts(strata)) / self.sigma[:, None]
        return ranks.tails(*self._mixtures(strata), x)

    def share_slower(self, times: np.ndarray, strata: Strata) -> np.ndarray:
        """(draw, row): the share of each row's stratum with a larger time."""
        tails = self._tails(times, strata)
        return np.where(np.signbit(tails), -tails, 1 - tails)

    def quantile(self, share: float, strata: Strata) -> np.ndarray:
        """(draw, row): the time below which this share of each stratum finishes."""
        weights, means, classes = self._mixtures(strata)
        masses = np.full(means.shape[:2], share if share < 0.5 else share - 1)
        x = ranks.inverse_tails(weights, means, np.arange(means.shape[1]), masses)[:, classes]
        return self.as_times(x * self.sigma[:, None] + self.shifts(strata))

    def equivalent(self, times: np.ndarray, strata: Strata, target: Strata) -> np.ndarray:
        """(draw, row): the time in the one `target` stratum that beats the same share of it."""
        if len(self.features) == 1:
            return self.as_times(self.modelled(times) - self.shifts(strata) + self.shifts(target))
        weights, means, _ = self._mixtures(target)
        classes = np.zeros(len(times), np.int64)
        x = ranks.inverse_tails(weights, means, classes, self._tails(times, strata))
        return self.as_times(x * self.sigma[:, None] + self.shifts(target))
