"""The variational family of bep_pfa, and coordinate ascent on its bound."""

import copy
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betaln, digamma, entr, gammaln

from bayeszoo.inference.kernels.factor_bound.rows import Loadings, choose
from bayeszoo.inference.kernels.factor_bound.scalars import tilted
from bayeszoo.inference.kernels.factor_bound.tables import certain_shares, reweigh, share_out
from bayeszoo.inference.kernels.factors.state import Cells
from bayeszoo.inference.kernels.laws import FIXED

_MOST_STEPS = 500

GRAINS = 64
"""A row's chances are multiples of one in so many, which spares the sums its faint patterns."""


class Grid(NamedTuple):
    """A positive number's factor, on an even grid of its log, and its part of the bound."""

    logs: np.ndarray
    masses: np.ndarray
    bound: float

    def moment(self, power: float) -> float:
        """The mean of the number to this power."""
        return float(self.masses @ np.exp(power * self.logs))

    @property
    def mean_log(self) -> float:
        """The mean of its log."""
        return float(self.masses @ self.logs)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws, spread evenly over each step of the grid."""
        step = np.ptp(self.logs[:2])
        logs = rng.choice(self.logs, count, p=self.masses)
        return np.exp(logs + step * rng.uniform(-0.5, 0.5, count))


@dataclass(frozen=True)
class Scalar:
    """A hyperparameter: a law for `laws.log_powered`, or if that is FIXED, its `value`."""

    law: np.ndarray
    value: float

    @cached_property
    def _constant(self) -> float:
        return tilted(self.law, 0.0, 0.0, 0.0, 0, 0, 1)[2]

    def given(
        self, power: float, rising: float, falling: float, unused: tuple[int, int, int] = (0, 0, 1)
    ) -> Grid:
        """Its best factor; see `tilted`. The bound includes that of the `unused` slots."""
        if self.law[0] == FIXED:
            (empty, rows, slots), x = unused, self.value
            bound = empty * (math.log(x / slots) + betaln(x / slots, rows + 1))
            return Grid(np.log([x]), np.ones(1), bound)
        logs, masses, total, tilt = tilted(self.law, float(power), rising, falling, *unused)
        return Grid(logs, masses, total - self._constant - tilt)


class Problem(NamedTuple):
    """The rows that have a known cell, and the graph's priors."""

    cells: Cells
    slots: int
    alpha: Scalar
    shape: float  # of the loadings
    mean: Scalar
    bias_shape: float
    bias_mean: float


class Family:
    """q(z) q(counts' shares | z) q(loadings) q(bias) q(features' shares) q(alpha) q(loading_mean).

    Only the slots in use are held, after the bias in slot 0. The others have no rows, and their
    loadings follow the prior. The counts' shares depend on their row's pattern; were they
    independent of it, a feature that held any share could never be turned off.

    Attributes
    ----------
    z
        (row, slot): each row's likeliest pattern.
    flips
        (row, slot): the chance that the row differs from that in this slot; in slot 0, in none.
    bound
        The evidence lower bound, as of the last `ascend`.
    settled
        Whether the last `converge` ended before its steps ran out.
    """

    def __init__(self, problem: Problem, z: np.ndarray, weights: np.ndarray) -> None:
        self.problem, self._weights, self._totals = problem, weights, weights.sum(0)
        self.alpha = Grid(np.zeros(1), np.ones(1), 0.0)
        self._set(z)

    @property
    def features(self) -> int:
        """How many are in use."""
        return self.z.shape[1] - 1

    @property
    def on(self) -> np.ndarray:
        """(row, feature) chances."""
        return np.abs(self.z - self.flips)[:, 1:]

    @property
    def means(self) -> np.ndarray:
        """(column, slot) mean loadings."""
        return self.loadings.shapes / self.loadings.rates

    def _set(self, z: np.ndarray, flips: np.ndarray | None = None) -> None:
        """Take a new q(z), without the slots that no row has, and fit the buffet's factors."""
        if not (used := z.any(0)).all():
            z, self._weights, self._totals = (
                table.compress(used, -1) for table in (z, self._weights, self._totals)
            )
        if flips is None:
            flips = np.zeros(z.shape)
            flips[:, 0] = 1
        self.z, self.flips = z, flips
        self._sizes, self._entropy = self.on.sum(0), entr(flips).sum()

    def _ascend_buffet(self) -> float:
        rows, slots, used = len(self.z), self.problem.slots, self.features
        shape, lacking = self.alpha.moment(1) / slots, rows + 1 - self._sizes
        self.shares = self._sizes + shape, lacking
        log_shares = float((digamma(self._sizes + shape) - digamma(rows + 1 + shape)).sum())
        unused = slots - used, rows, slots
        self.alpha = self.problem.alpha.given(used, -log_shares / slots, 0.0, unused)
        moved = (self.alpha.moment(1) / slots - shape) * log_shares
        constants = used * (self.alpha.mean_log - math.log(slots))
        return betaln(*self.shares).sum() + moved + constants + self.alpha.bound + self._entropy

    def ascend(self, times: int = 1) -> Self:
        """Update each factor in turn but q(z). No update can lower the bound."""
        problem, used, columns = self.problem, self.features, len(self._weights)
        shape, bias_rate = problem.shape, problem.bias_shape / problem.bias_mean
        for _ in range(times):
            falling = shape * float(self._totals[1:].sum())
            self.mean = problem.mean.given(-shape * used * columns, 0.0, falling)
            prior_shapes = np.array([problem.bias_shape] + [shape] * used)
            prior_rates = np.array([bias_rate] + [shape * self.mean.moment(-1)] * used)
            weights, (counts, rates, self._weights) = (
                self._weights,
                np.empty((3, columns, used + 1)),
            )
            bound = share_out(problem.cells, self.z, self.flips, weights, counts, rates)
            rates += prior_rates
            self.loadings = Loadings(
                counts + prior_shapes, rates, weights, prior_shapes, prior_rates
            )
            bound += reweigh(*(t.ravel() for t in (counts, *self.loadings[:3], self._weights)))
            self._totals = self.means.sum(0)
        log_rates = np.array([math.log(bias_rate)] + [math.log(shape) - self.mean.mean_log] * used)
        constants = columns * (prior_shapes @ log_rates - gammaln(prior_shapes).sum())
        self.bound = float(bound + constants + self.mean.bound + self._ascend_buffet())
        return self

    def converge(self, tolerance: float) -> list[float]:
        """Ascend until a step gains under `tolerance` for each cell that is not zero; the bounds.

        The weights run ahead by Nesterov's momentum. A step that this spoils is taken back.
        """
        least, earlier, run = tolerance * len(self.problem.cells.counts), self._weights, 1
        bounds = [self.ascend().bound]
        self.settled = False
        for _ in range(_MOST_STEPS):
            trial = copy.copy(self)
            change = np.clip(self._weights / earlier, 0.5, 2)
            trial._weights = self._weights * change ** (run / (run + 3))
            if trial.ascend().bound < self.bound and run:
                run = 0
                continue
            earlier, run = self._weights, run + 1
            vars(self).update(vars(trial))
            bounds.append(self.bound)
            if bounds[-1] - bounds[-2] < least:
                self.settled = True
                break
        return bounds

    def on_cells(self, problem: Problem) -> Self:
        """A copy for other counts of the same rows."""
        other = copy.copy(self)
        other.problem = problem
        return other

    def evidence(self) -> float:
        """An estimate of the log evidence, by which to compare sets of features. It is no bound.

        The bound falls short by more the more features share the same counts, and would keep too
        few. To it are added Laplace's estimate of that gap, loading by loading, and the log of the
        ways to put the features in slots. It holds only before `soften`.
        """
        q, slots = self.loadings, self.problem.slots
        left = q.prior_shapes + certain_shares(self.problem.cells, self.z, q.weights)
        gap = np.log(q.shapes / left).sum() / 2
        return self.bound + float(gap) + math.log(math.perm(slots, self.features))

    def _chosen(self, barred: int, swap: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        z, shape = self.z.copy(), self.alpha.moment(1) / self.problem.slots
        others = np.clip(z.sum(0, dtype=float) - [[0], [1]], 0, len(z) - 1)
        odds = np.log((others + shape) / (len(z) - others))
        return z, *choose(self.problem.cells, self.loadings, z, odds, barred, swap)

    def choose(self, swap: bool = False) -> tuple[int, np.ndarray]:
        """Give each row its best pattern by the other rows' loadings; `ascend` must follow.

        Returns how many entries changed and, with `swap`, what each slot's rows would lose by it.
        """
        z, _, losses = self._chosen(0, swap)
        changed = int((z != self.z).sum())
        self._set(z)
        return changed, losses[z.any(0)]

    def soften(self) -> None:
        """As `choose`, and spread each row over the patterns that are one flip from its best."""
        z, gains, _ = self._chosen(0, False)
        gains = gains.compress(z.any(0), 1)
        edges = np.exp(gains - gains.max(1, keepdims=True)).cumsum(1)
        self._set(z, np.diff(np.rint(GRAINS * edges / edges[:, -1:]), prepend=0) / GRAINS)

    def without(self, slot: int) -> Self:
        """A copy in which the rows of a slot make do with the others."""
        other = copy.copy(self)
        other._set(self._chosen(slot, False)[0])
        return other

    def folded(self, slot: int, host: int) -> Self:
        """A copy in which a slot's loadings are added to those of a `host`."""
        other, z = copy.copy(self), self.z.copy()
        other._weights, other._totals = self._weights.copy(), self._totals.copy()
        other._weights[:, host] += self._weights[:, slot]
        other._totals[host] += self._totals[slot]
        z[:, slot] = 0
        other._set(z)
        return other
