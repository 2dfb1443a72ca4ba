"""Each farm's level and trend, which are integrated out of every other normal update."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from bayeszoo.models.economics._crops.lattice import Unknowns
from bayeszoo.models.economics._crops.reading import Panel


class Root(NamedTuple):
    """The Cholesky factor of the precision of a farm's two effects, measured in their sds."""

    level_sd: np.ndarray
    trend_sd: np.ndarray
    first: np.ndarray
    cross: np.ndarray
    second: np.ndarray

    @classmethod
    def of(cls, level_sd: np.ndarray, trend_sd: np.ndarray, sums: np.ndarray) -> Self:
        """`sums` ends in those of the rows' precisions times 1, tau and tau squared."""
        first = np.sqrt(1 + level_sd**2 * sums[..., 0])
        cross = level_sd * trend_sd * sums[..., 1] / first
        second = np.sqrt(1 + trend_sd**2 * sums[..., 2] - cross**2)
        return cls(level_sd, trend_sd, first, cross, second)

    def whitened(self, plain: np.ndarray, timed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of a column's weighted sums with 1 and tau. The effects explain the squares of these."""
        level = self.level_sd / self.first * plain
        return level, (self.trend_sd * timed - self.cross * level) / self.second


class Farms:
    """Arrays are by (chain, farm, year), and a `weight` is a precision, or 0 for no harvest."""

    def __init__(self, panel: Panel, unknowns: Unknowns, alike: bool) -> None:
        """If the weights are `alike` within a region, so are farms with the same years."""
        self.panel, self.unknowns = panel, unknowns
        self.powers = panel.decades[:, None] ** np.arange(3)
        differs = np.diff(np.c_[panel.region, panel.seen], axis=0, prepend=-1).any(1)
        self.kinds = np.flatnonzero(differs | (not alike))
        self.counts = np.diff(self.kinds, append=len(differs))
        self.edges = np.searchsorted(panel.region, np.arange(panel.regions + 1))
        self.z = np.zeros((unknowns.chains, len(differs), 2))

    def update_sds(self, weight: np.ndarray, residual: np.ndarray) -> None:
        """With the effects integrated out, from three sums of squares for each kind of farm."""
        u, sums = self.unknowns, weight @ self.powers
        pulls = (weight * residual) @ self.powers[:, :2]
        q0, q1, q2 = np.add.reduceat(pulls[..., [0, 0, 1]] * pulls[..., [0, 1, 1]], self.kinds, 1).T
        s0, s1, s2 = sums[:, self.kinds].T
        both, joint = s0 * s2 - s1**2, s2 * q0 - 2 * s1 * q1 + s0 * q2
        for name, own, own_q, other, other_s, other_q in (
            ("farm_sd", s0, q0, "farm_trend_sd", s2, q2),
            ("farm_trend_sd", s2, q2, "farm_sd", s0, q0),
        ):
            # Both the determinant and the explained squares are linear in one variance.
            v = u[other] ** 2
            terms = 1 + v * other_s, own + v * both, v * other_q, own_q + v * joint

            def likelihood(sd: np.ndarray, terms: tuple[np.ndarray, ...] = terms) -> np.ndarray:
                variance = sd[:, None] ** 2
                det = terms[0] + terms[1] * variance
                return (
                    ((terms[2] + terms[3] * variance) / det).sum(1) - self.counts @ np.log(det)
                ) / 2

            u.move(name, "collapsed", likelihood, 10)
        self.root = Root.of(u["farm_sd"][:, None], u["farm_trend_sd"][:, None], sums)

    def products(self, weight: np.ndarray, values: np.ndarray) -> np.ndarray:
        """By (chain, region), the cross products of the years, the covariates and the `values`.

        They are all that the shared effects need to know of the farms.
        """
        panel, years = self.panel, weight.shape[2]
        within = np.broadcast_to(panel.within, (len(weight), *panel.within.shape))
        columns = np.concatenate([within, values[..., None]], -1)
        weighted = weight[..., None] * columns
        size = years + columns.shape[-1]
        found = np.zeros((len(weight), panel.regions, size, size))
        found[..., np.arange(years), np.arange(years)] = panel.by_region(weight)
        found[..., :years, years:] = panel.by_region(weighted)
        found[..., years:, :years] = found[..., :years, years:].mT
        found[..., years:, years:] = panel.by_region(weighted.mT @ columns)
        plain = np.concatenate([weight, self.powers[:, 0] @ weighted], -1)
        timed = np.concatenate([weight * panel.decades, panel.decades @ weighted], -1)
        root = Root(*(own[..., None] for own in self.root))
        explained = np.stack(root.whitened(plain, timed), 2).reshape(len(weight), -1, size)
        for region, (start, stop) in enumerate(pairwise(2 * self.edges)):
            found[:, region] -= explained[:, start:stop].mT @ explained[:, start:stop]
        return found

    def draw(self, weight: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """Draw the effects, and return what they add to each yield."""
        root, pulls = self.root, (weight * residual) @ self.powers[:, :2]
        noise = self.unknowns.rng.standard_normal((2, *pulls.shape[:2]))
        level, trend = noise + root.whitened(pulls[..., 0], pulls[..., 1])
        trend = trend / root.second
        self.z = np.stack([(level - root.cross * trend) / root.first, trend], -1)
        return self.z * np.stack([root.level_sd, root.trend_sd], -1) @ self.powers[:, :2].T
