"""A grouped mixture's posterior draws as plain arrays, and what the kernels compute from them.

A table of rows has one more column than the data: each row's group. Codes past the last group's
stand for groups that the fit has not seen.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.spatial.distance import pdist
from scipy.special import softmax

from bayeszoo.inference.graph import named_draws, over_draws
from bayeszoo.inference.kernels.grouped import density
from bayeszoo.inference.kernels.grouped.chain import Family
from bayeszoo.inference.kernels.grouped.gaussian import Gaussian
from bayeszoo.inference.kernels.grouped.simplex import Simplex
from bayeszoo.inference.kernels.jit import LANES
from bayeszoo.inference.kernels.mixture.density import CHUNK
from bayeszoo.inference.kernels.mixture.summary import distinct_rows
from bayeszoo.inference.psis import log_mean_exp
from bayeszoo.inference.steps.forms import parameters
from bayeszoo.inference.steps.group_reading import by_group
from bayeszoo.inference.steps.grouped_graph import simplex_family
from bayeszoo.inference.steps.mixture_likelihood import mixture_likelihood
from bayeszoo.inference.units import BLOCK_CELLS
from bayeszoo.models.mixtures._draws import MixtureDraws, gaussian_moments, leading_slots

_PARTICLES = 64
_DISTANCE_POINTS = 2000
_TOTALS = np.unique((1.5 ** np.arange(-1, 53)).astype(np.int64))  # 0, 1, 2, 3, 5, 7, ... past 1e9


@dataclass(frozen=True)
class GroupedDraws(MixtureDraws):
    """`log_weights` pools the groups' weights by their sizes."""

    log_pi: np.ndarray  # (draw, group, slot); one more group at the end has the shared weights
    centre: np.ndarray  # (draw, slot, ...)
    spread: np.ndarray  # (draw, slot, ...); for counts, a typical row's total
    family: Family

    @classmethod
    def of(cls, model: pm.Model, posterior: xr.Dataset) -> Self:
        """Read the likelihood's own parameters, so that it does not matter which were fixed."""
        rv = model.observed_RVs[0]
        weights, *atoms = parameters(rv)
        found = by_group(weights)
        assert found is not None
        shared = model.named_vars.get("weights", np.nan * found[0][0])
        if not (likelihood := mixture_likelihood(rv)):
            family: Family = (simplex := simplex_family(rv))
            typical = max(1.0, np.median(model["total"].get_value()))
            atoms = [
                pt.log(atoms[0]),
                typical + 0 * atoms[0][:, 0] if simplex.counted else atoms[1],
            ]
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        parts = [found[0], shared, *atoms[:2]]
        pi, beta, centre, spread = over_draws(parts, named_draws(model, posterior), count)
        if likelihood:
            family = Gaussian(np.asarray(likelihood.resolution), spread.shape[2])
            spread = np.broadcast_to(spread, (*beta.shape, *spread.shape[2:]))
            centre = centre.reshape(spread.shape[:-1])
        codes = model["group_index"].get_value()
        pooled = np.bincount(codes, minlength=pi.shape[1]) / len(codes) @ pi
        with np.errstate(divide="ignore"):
            logs = np.log(pooled), np.log(np.concatenate([pi, beta[:, None]], axis=1))
        centre, spread = np.maximum(centre, -1e200), np.require(spread, float, ["C", "W"])
        return cls(*logs, np.ascontiguousarray(centre), spread, family)

    def __getitem__(self, which: slice | np.ndarray) -> Self:
        arrays = self.log_weights, self.log_pi, self.centre, self.spread
        log_weights, log_pi, centre, spread = (np.ascontiguousarray(a[which]) for a in arrays)
        return type(self)(log_weights, log_pi, centre, spread, self.family)

    def only(self, own: np.ndarray) -> Self:
        """See `MixtureDraws.only`."""
        pick, mask = leading_slots(own), np.where(own, 0.0, -np.inf)
        log_pi = np.ascontiguousarray((self.log_pi + mask[:, None]).mT[pick].mT)
        atoms = self.centre[pick], self.spread[pick]
        return type(self)((self.log_weights + mask)[pick], log_pi, *atoms, self.family)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """See `MixtureDraws.moments`. Rows that divide a total are taken as its shares."""
        if isinstance(self.family, Gaussian):
            return gaussian_moments(self.centre, self.spread)
        p = np.exp(self.centre)
        return p, p * (1 - p) / (self.spread[..., None] + (not self.family.counted))

    def _blocks(
        self, rows: np.ndarray, rng: np.random.Generator | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of (draw, row): log densities and, given `rng`, labels."""
        size = max(CHUNK, BLOCK_CELLS // len(self))
        for start in range(0, len(rows), size):
            some = rows[start : start + size]
            laid, order = self.family.lay_out(some[:, :-1], self.centre.shape[1])
            groups = np.minimum(some[order, -1], self.log_pi.shape[1] - 1).astype(np.int64)
            logs = np.empty((len(self), len(some)))
            labels = np.empty((len(self), len(some) if rng else 0), np.int64)
            draws = self.log_pi, self.centre, self.spread
            density.mix_draws(rng or np.random.default_rng(0), laid, groups, *draws, labels, logs)
            back = slice(None) if (np.diff(order) > 0).all() else np.argsort(order)
            yield logs[:, back], labels[:, back] if rng else labels

    def log_density_blocks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """See `MixtureDraws.log_density_blocks`."""
        return (logs for logs, _ in self._blocks(rows, None))

    def labels(self, rng: np.random.Generator, rows: np.ndarray) -> np.ndarray:
        """See `MixtureDraws.labels`."""
        return np.hstack([labels.astype(np.int16) for _, labels in self._blocks(rows, rng)])

    def counts(self, rng: np.random.Generator, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `MixtureDraws.counts`."""
        shape = self.log_weights.shape
        counts, log_likelihood = np.zeros(shape, np.int64), np.zeros(len(self))
        for logs, labels in self._blocks(rows, rng):
            labels += shape[1] * np.arange(shape[0])[:, None]
            counts += np.bincount(labels.ravel(), minlength=counts.size).reshape(shape)
            log_likelihood += logs.sum(1)
        return counts, log_likelihood

    def _median_score(self, rows: np.ndarray) -> float:
        return float(np.median(log_mean_exp(self.log_density(rows).T)))

    def typical_of_counts(
        self, rows: np.ndarray, log_p: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        """The median log density of peers with these shares and groups, at each row's total."""
        totals, p = rows[:, :-1].sum(1), softmax(log_p, axis=1)
        above = np.searchsorted(_TOTALS, totals)
        knots = _TOTALS[np.union1d(above, np.maximum(above - 1, 0))]
        peers = (np.random.default_rng(total).multinomial(total, p) for total in knots)
        medians = [self._median_score(np.column_stack([x, groups]).astype(float)) for x in peers]
        return np.interp(np.log1p(totals), np.log1p(knots), medians)

    def typical_of_amounts(self, rows: np.ndarray, peers: np.ndarray) -> np.ndarray:
        """The median log density of `peers`, cut to each row's columns and scaled to its total."""
        total = np.fmax.reduce if cast(Simplex, self.family).cumulative else np.nansum
        patterns, pattern_of, _ = distinct_rows(np.isnan(rows).astype(float))
        out = np.zeros(len(rows))
        for i, missing in enumerate(patterns.astype(bool)):
            if (free := (~missing[:-1]).sum() - 1) > 0:
                cut, own = np.where(missing, np.nan, peers), pattern_of == i
                cut = cut[(gaps := np.isnan(cut).sum(1)) == gaps.min()]
                cut[:, :-1] /= total(cut[:, :-1], axis=1, keepdims=True)
                out[own] = self._median_score(cut) - free * np.log(total(rows[own, :-1], axis=1))
        return out

    def slot_log_densities(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """Under each draw, every atom's own log density of `values`: (slot, row)."""
        laid, order = self.family.lay_out(values, 1)
        out, back = np.empty((self.centre.shape[1], len(values) + LANES)), np.argsort(order)
        for centre, spread in zip(self.centre, self.spread, strict=True):
            density.slot_log_densities(laid, centre, spread, out)
            yield out[:, back]

    def group_log_likelihood(
        self, rng: np.random.Generator, rows: np.ndarray, alpha: np.ndarray
    ) -> np.ndarray:
        """(draw, group): the joint log density of each group's rows, its weights integrated out."""
        rows = rows[rng.permutation(len(rows))]  # a filter does badly on sorted rows
        rows = rows[np.argsort(rows[:, -1], kind="stable")]
        starts = np.append(np.unique(rows[:, -1], return_index=True)[1], len(rows))
        out = np.empty((len(self), len(starts) - 1))
        for draw, logs in enumerate(self.slot_log_densities(rows[:, :-1])):
            live = self.log_pi[draw, -1] > -25  # no particle would reach the other slots
            shapes, top = alpha[draw] * np.exp(self.log_pi[draw, -1, live]), logs[live].max(0)
            densities = np.ascontiguousarray(np.exp(logs[live] - top).T)
            density.filter_groups(rng, densities, starts, shapes, _PARTICLES, out[draw])
            out[draw] += np.add.reduceat(top, starts[:-1])
        return out

    def distances(self, rng: np.random.Generator) -> np.ndarray:
        """(draw, pair): total variation between the groups' distributions, in `pdist`'s order.

        By importance sampling, from a mixture in which every atom that any group uses has a say.
        """
        out, exact = [], replace(self, family=self.family.exact())
        for draw, pi in enumerate(np.exp(self.log_pi[:, :-1])):
            chances = pi.max(0) / pi.max(0).sum()
            places = (np.arange(_DISTANCE_POINTS) + rng.random()) / _DISTANCE_POINTS
            slots = np.searchsorted(chances.cumsum(), places).clip(max=len(chances) - 1)
            points = self.family.sample(rng, self.centre[draw, slots], self.spread[draw, slots])
            (logs,) = exact[draw : draw + 1].slot_log_densities(points)
            used = np.unique(slots)
            # Each atom as a distribution on the points.
            atoms = softmax(logs[used] + np.log(np.bincount(slots)[used, None]), axis=0)
            masses = pi[:, used] @ (atoms / atoms.sum(1, keepdims=True))
            out.append(pdist(masses, "cityblock") / 2)
        return np.array(out)
