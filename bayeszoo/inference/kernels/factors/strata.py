"""The hierarchical beta process: features whose shares vary by stratum.

The strata's shares are always integrated out. A feature's `rarity` is -log of its overall share.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import log_gamma, slice_sample, tables_laid
from bayeszoo.inference.kernels.factors.prior import Odds, Prior
from bayeszoo.inference.kernels.factors.state import Flags
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered
from bayeszoo.inference.kernels.special import log_add

_LEAST_SHAPE = 1e-300


class Strata(NamedTuple):
    """What a chain never changes."""

    group: Ints  # (row,)
    rows: Ints  # (stratum,)
    alpha_law: Floats
    kappa_law: Floats
    free_rarity: bool


@inline
def _count(column: Flags, group: Ints, sizes: Ints) -> None:
    for g in range(len(sizes)):
        sizes[g] = 0
    for n in range(len(group)):
        sizes[group[n]] += column[n]


@routine
def _log_column(sizes: Ints, rows: Ints, rarity: float, log_kappa: float) -> float:
    """A column's beta-binomial log likelihood, without the denominators that all columns share."""
    on, off = math.exp(log_kappa - rarity), -math.exp(log_kappa) * math.expm1(-rarity)
    # The log of Gamma(on), which would be infinite where `on` underflows.
    base_on, base_off, total = math.lgamma(on + 1) + rarity - log_kappa, math.lgamma(off), 0.0
    for g in range(len(rows)):
        if sizes[g]:
            total += math.lgamma(on + sizes[g]) - base_on
        total += math.lgamma(off + rows[g] - sizes[g]) - base_off
    return total


@routine
def _given_sizes(log_kappa: float, context: tuple[Strata, Ints, Floats]) -> float:
    strata, sizes, rarity = context
    kappa, total = math.exp(log_kappa), log_powered(strata.kappa_law, log_kappa)
    for rows in strata.rows:
        total -= len(rarity) * (math.lgamma(kappa + rows) - math.lgamma(kappa))
    for k in range(len(rarity)):
        total += _log_column(sizes[k], strata.rows, rarity[k], log_kappa)
    return total


@routine
def _given_tables(log_alpha: float, context: tuple[Floats, Ints, Ints]) -> float:
    law, on, off = context
    shape, total = math.exp(log_alpha) / len(on), log_powered(law, log_alpha)
    for k in range(len(on)):
        total += math.lgamma(shape + on[k]) - math.lgamma(shape + on[k] + off[k] + 1)
    return total + len(on) * log_alpha


@inline
def _rarity(rng: Generator, on: float, off: float) -> float:
    """-log of a Beta(on, off) draw, accurate at both ends."""
    return log_add(0.0, log_gamma(rng, off) - log_gamma(rng, on))


@kernel
def _update(
    rng: Generator, strata: Strata, z: Flags, rarity: Floats, alpha: float, kappa: float
) -> tuple[float, float]:
    """Update `rarity` in place; return alpha and kappa.

    Given the tables that the strata's restaurants lay for a feature and against it, its overall
    share is conjugate. So alpha moves with all the shares integrated out, and they are drawn anew.
    """
    slots = len(rarity)
    sizes = np.empty((slots, len(strata.rows)), np.int64)
    for k in range(slots):
        _count(z[:, k], strata.group, sizes[k])
    if strata.free_rarity:
        on, off = np.zeros(slots, np.int64), np.zeros(slots, np.int64)
        for k in range(slots):
            share, rest = math.exp(-rarity[k]), -math.expm1(-rarity[k])
            for g in range(len(strata.rows)):
                on[k] += tables_laid(rng, kappa * share, sizes[k, g])
                off[k] += tables_laid(rng, kappa * rest, strata.rows[g] - sizes[k, g])
        if strata.alpha_law[0] != FIXED:
            context = strata.alpha_law, on, off
            alpha = math.exp(slice_sample(rng, _given_tables, math.log(alpha), context))
        for k in range(slots):
            rarity[k] = _rarity(rng, alpha / slots + on[k], 1.0 + off[k])
    if strata.kappa_law[0] != FIXED:
        kappa = math.exp(slice_sample(rng, _given_sizes, math.log(kappa), (strata, sizes, rarity)))
    return alpha, kappa


@inline
def _usual_tables(mass: float, guests: int) -> float:
    return 1 + mass * math.log((mass + guests - 0.5) / (mass + 0.5)) if guests else 0.0


@routine
def _proposal(sizes: Ints, rows: Ints, shape: float, kappa: float) -> tuple[float, float]:
    """The Beta shapes of a column's overall share, were the tables as many as usual."""
    share, on, off = sizes.sum() / rows.sum(), shape, 1.0
    for g in range(len(rows)):
        on += _usual_tables(kappa * share, sizes[g])
        off += _usual_tables(kappa * (1 - share), rows[g] - sizes[g])
    return on, off


@kernel
def _refit(
    rng: Generator,
    strata: Strata,
    z: Flags,
    proposed: Flags,
    slots: Ints,
    rarity: Floats,
    alpha: float,
    kappa: float,
) -> float:
    """Propose the slots' `rarity` in place; return the log ratio of `Prior.refit`."""
    sizes, shape, ratio = np.empty(len(strata.rows), np.int64), alpha / len(rarity), 0.0
    for k in slots:
        for sign, state in ((-1, z), (1, proposed)):
            _count(state[:, k], strata.group, sizes)
            if strata.free_rarity:
                on, off = _proposal(sizes, strata.rows, shape, kappa)
                if sign > 0:
                    rarity[k] = _rarity(rng, on, off)
                prior_over_proposal = (
                    (on - shape) * rarity[k]
                    - (off - 1) * math.log(-math.expm1(-rarity[k]))
                    + (math.lgamma(on) + math.lgamma(off) - math.lgamma(on + off))
                )
                ratio += sign * prior_over_proposal
            ratio += sign * _log_column(sizes, strata.rows, rarity[k], math.log(kappa))
    return ratio


@dataclass
class StratifiedPrior(Prior):
    """`StratifiedBuffet(rarity, kappa, group)` under `rarity ~ Exponential(alpha / K)`."""

    strata: Strata
    rarity: Floats
    alpha: float
    kappa: float

    def odds(self) -> Odds:
        """See `Prior.odds`."""
        shapes = self.kappa * np.array([np.exp(-self.rarity), -np.expm1(-self.rarity)])
        group, pooled = self.strata.group, np.maximum(shapes, _LEAST_SHAPE)
        return Odds.of(len(group), len(self.rarity), context=group, pooled=pooled)

    def update(self, rng: Generator, z: Flags) -> None:
        """See `Prior.update`."""
        self.alpha, self.kappa = _update(rng, self.strata, z, self.rarity, self.alpha, self.kappa)

    def values(self) -> dict[str, np.ndarray]:
        """See `Prior.values`."""
        return {"rarity": self.rarity, "alpha": np.array(self.alpha), "kappa": np.array(self.kappa)}

    def refit(self, rng: Generator, z: Flags, proposed: Flags, slots: Ints) -> tuple[Self, float]:
        """See `Prior.refit`."""
        new = replace(self, rarity=self.rarity.copy())
        return new, _refit(rng, self.strata, z, proposed, slots, new.rarity, new.alpha, new.kappa)
