"""The terms of each unit's Taylor series about a pilot fit, in units of the posterior's width.

A term of order r is a derivative of the unit's log likelihood in its predictor, times a product of
r of its coordinates: the whitened design, and the sd of its group's effect. Terms with that sd are
summed by group, and the others over the table. Rows with the table's sums have its log likelihood,
up to the next order.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular

from bayeszoo.inference import chances
from bayeszoo.inference.kernels.glm.rows import Rows
from bayeszoo.models.regression._design import sums

_MOST_SHARED = 2500  # terms, past which no order above the second is added
_ROWS_A_TERM = 4  # that a group should have
_WIDE = 0.25  # a predictor's posterior sd, from which the fourth order counts
_FAR = 4.0  # and from which the series says little, so that its terms are damped
_PILOT_INFORMATION = 1000  # a pilot is never much surer than so many events make it
_STEP = 0.05  # of the differences that give derivatives past the second


class Points(NamedTuple):
    """Values of the parameters."""

    coefficients: np.ndarray  # (point, outcome, column)
    effects: np.ndarray  # (point, group, outcome)


def _products(values: np.ndarray, degree: int) -> np.ndarray:
    """Of the rows of `values`, each set of up to two once."""
    if degree < 2:
        return values if degree else np.ones((1, values.shape[1]))
    out, at = np.empty((comb(len(values) + 1, 2), values.shape[1])), 0
    for i, first in enumerate(values):
        np.multiply(first, values[i:], out[at : (at := at + len(values) - i)])
    return out


def _once(size: int, order: int) -> np.ndarray:
    """Which products of a left and a right half have their factors in order, and so are new."""
    left, right = (
        list(combinations_with_replacement(range(size), degree))
        for degree in (order // 2, order - order // 2)
    )
    return np.array([max(own, default=0) for own in left])[:, None] <= [own[0] for own in right]


class Terms(NamedTuple):
    """Some units' terms, for one trial each. The shared ones are kept as their factors."""

    shared: list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]  # see `Expansion.terms`
    own: np.ndarray  # (term, unit)
    members: np.ndarray
    groups: int

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """The shared terms' weighted sums, and then each group's."""
        parts = [
            (left * (weights * bend) @ right.T)[once] for bend, left, right, once in self.shared
        ]
        if len(self.own):
            where = self.members, np.arange(len(weights) + 1)
            by_group = sparse.csc_array((weights, *where), (self.groups, len(weights)))
            parts.append((by_group @ self.own.T).ravel())
        return np.concatenate(parts)

    def combined(self, factors: np.ndarray) -> np.ndarray:
        """Each unit's terms times these factors: the transpose of `sums`."""
        total, at = np.zeros(len(self.members)), 0
        for bend, left, right, once in self.shared:
            matrix = np.zeros(once.shape)
            matrix[once] = factors[at : (at := at + once.sum())]
            total += bend * np.einsum("ai,ai->i", left, matrix @ right)
        own = factors[at:].reshape(self.groups, len(self.own))[self.members]
        return total + np.einsum("ia,ai->i", own, self.own)

    def dense(self, units: slice) -> np.ndarray:
        """The shared terms, (term, unit)."""
        parts = []
        for bend, left, right, once in self.shared:
            first, second = np.nonzero(once)
            parts.append((left[:, units] * bend[units])[first] * right[second, units])
        return np.vstack(parts)


class Local(NamedTuple):
    """Some units at the centre of the expansion."""

    rows: Rows
    eta: np.ndarray  # (unit, outcome)
    trial: np.ndarray  # (unit, outcome + 1): one trial's counts
    slope: np.ndarray
    bend: np.ndarray
    coordinates: np.ndarray  # (1 + column, unit): the group's first
    spread: np.ndarray  # the predictor's posterior sd


def _derivatives(rows: Rows, centre: Points) -> tuple[np.ndarray, ...]:
    eta = (centre.coefficients[0] @ rows.design).T + centre.effects[0, rows.members]
    trial = 1.0 * (rows.counts.T > 0)
    return eta, trial, *chances.derivatives(eta, trial, rows.probit)


def _shared_terms(columns: int, outcomes: int, order: int) -> int:
    ranks = range(1, order + 1)
    return sum(comb(columns + r - 1, r) * comb(outcomes + min(r, 3) - 1, min(r, 3)) for r in ranks)


def own_terms(columns: int, outcomes: int, order: int) -> int:
    """How many a group has, up to this order."""
    ranks = range(1, order + 1)
    return sum(comb(columns + r - 1, r - 1) * comb(outcomes + r - 1, r) for r in ranks)


@dataclass(frozen=True)
class Expansion:
    """The posterior's widths are roughly Laplace's. They set the effort, and bias nothing."""

    centre: Points
    whitener: np.ndarray
    means: np.ndarray  # (column, group): the part of the design that a group's effect absorbs
    own_sd: np.ndarray  # by group, given the coefficients; 0 without groups
    widths: np.ndarray  # of each outcome's posterior, over the widest's
    stretch: float  # the distance from the centre to the posterior, in sds, at worst
    masks: list[np.ndarray]  # `_once` for each order
    own_order: int
    shares: np.ndarray  # by outcome, and
    boosts: np.ndarray  # by group, factors that give each enough of the sample

    @classmethod
    def about(cls, draws: Points, pilot: Rows, grouped: bool, room: int, again: bool) -> Self:
        """At the mean of draws from the `pilot` rows' posterior, for a sample of `room` units."""
        centre = Points(*(values.mean(0, keepdims=True) for values in draws))
        (columns, _), (groups, outcomes) = pilot.design.shape, draws.effects.shape[1:]
        counts = pilot.counts.sum(0)
        bends = np.einsum("ikk,i->ik", _derivatives(pilot, centre)[3], counts)
        information = bends.sum(0) + 1
        widths = np.sqrt(information.min() / information)
        weights = bends @ widths**2 / outcomes
        cross = sums(pilot.members, (pilot.design * weights).T, groups).T
        variance = grouped / (cross[0] + 1 / (np.mean(draws.effects**2) + 1e-12))
        precision = pilot.design * weights @ pilot.design.T - cross * variance @ cross.T
        precision += np.eye(columns) * (1 + 1e-12 * np.trace(precision))
        whitener = solve_triangular(cholesky(precision, lower=True), np.eye(columns), lower=True)
        order = 4 if again or columns > _WIDE**2 * information.min() else 3
        while order > 2 and _shared_terms(columns, outcomes, order) > _MOST_SHARED:
            order -= 1
        crowded = _ROWS_A_TERM * groups * own_terms(columns, outcomes, 3) > room
        plain = cls(
            centre,
            whitener,
            cross * variance,
            np.sqrt(variance),
            widths,
            float(np.sqrt(1 + information.max() / _PILOT_INFORMATION)),
            [_once(columns, rank) for rank in range(1, order + 1)],
            grouped * min(order, 2 if crowded else 3),
            np.ones(outcomes),
            np.ones(groups),
        )
        sizes = plain._sizes(plain.at(pilot)) * counts[:, None] + 1e-300
        by_group = sums(pilot.members, sizes / sizes.sum(0), groups).mean(1)
        boosts = np.clip(0.5 / (groups * by_group + 1e-9), 1, 1e4)
        return replace(plain, shares=1 / sizes.sum(0), boosts=boosts)

    def at(self, rows: Rows) -> Local:
        """What `sizes` and `terms` share."""
        design = rows.design - self.means[:, rows.members] if self.own_order else rows.design
        coordinates = np.vstack([self.own_sd[rows.members], self.whitener @ design])
        spread = np.sqrt(np.einsum("ai,ai->i", coordinates, coordinates))
        eta, trial, slope, bend = _derivatives(rows, self.centre)
        return Local(rows, eta, trial, slope, bend, coordinates, spread)

    def _sizes(self, local: Local) -> np.ndarray:
        """By outcome: the predictor's variance, times the steepest slope within two sds."""
        spread, slope = local.spread[:, None] * self.widths, np.abs(local.slope) + 1e-300
        growth = np.minimum(np.einsum("ikk->ik", local.bend) / slope, 40) + (slope < 1e-299)
        logs = np.minimum(np.log(slope) + 2 * spread * growth, np.log(np.maximum(slope, 1)))
        return spread**2 * np.exp(logs)

    def sizes(self, local: Local) -> np.ndarray:
        """How much one trial of each unit matters."""
        return self._sizes(local) @ self.shares * self.boosts[local.rows.members] + 1e-200

    def _bends(self, local: Local) -> list[list[np.ndarray]]:
        """By order, the distinct derivatives. Of the fourth, those that repeat the last outcome."""
        widths, count = self.widths, len(self.widths)
        pairs = list(combinations_with_replacement(range(count), 2))
        bends = [
            list((local.slope * widths).T),
            [local.bend[:, j, k] * (widths[j] * widths[k]) for j, k in pairs],
            *([] for _ in self.masks[2:]),
        ]
        for last, step in enumerate(_STEP * np.eye(count)) if bends[2:] else ():
            up, down = (
                chances.derivatives(local.eta + own, local.trial, local.rows.probit)[1]
                for own in (step, -step)
            )
            factor = widths[last] / _STEP
            higher = (up - down) * (factor / 2), (up + down - 2 * local.bend) * factor**2
            for own, values in zip(bends[2:], higher, strict=False):
                own += [values[:, j, k] * (widths[j] * widths[k]) for j, k in pairs if k <= last]
        return bends

    def terms(self, local: Local) -> Terms:
        """A shared entry is a derivative, two halves of the products, and their mask."""
        both = local.coordinates * (self.stretch * _FAR / np.maximum(local.spread, _FAR))
        halves = [_products(both[1:], degree) for degree in range((len(self.masks) + 3) // 2)]
        shared, own = [], [both[:0]]
        for rank, (bends, once) in enumerate(zip(self._bends(local), self.masks, strict=True), 1):
            shared += [(bend, halves[rank // 2], halves[(rank + 1) // 2], once) for bend in bends]
            if rank <= self.own_order:
                products = _products(both, rank - 1)
                own += [bend * both[0] * products for bend in bends]
        return Terms(shared, np.vstack(own), local.rows.members, len(self.own_sd))
