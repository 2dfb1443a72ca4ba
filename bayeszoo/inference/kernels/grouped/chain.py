"""One chain of a grouped mixture: how much work a draw takes, and its working memory."""

from typing import Any

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.grouped.franchise import Franchise, WeightPrior, Weights
from bayeszoo.inference.kernels.grouped.gaussian import Gaussian
from bayeszoo.inference.kernels.grouped.moves import Plan, State, Ties, run_cycles
from bayeszoo.inference.kernels.grouped.simplex import Simplex
from bayeszoo.inference.kernels.jit import Floats, Ints
from bayeszoo.inference.kernels.labels import empty_labelling
from bayeszoo.inference.kernels.mixture.clusters import SPARE
from bayeszoo.inference.kernels.mixture.summary import distinct_rows

type Family = Gaussian | Simplex

_SCOUTED_ROWS = 1000


def plan_for(family: Family, rows: int) -> Plan:
    """The work behind one draw. On many rows few splits pass, and Gaussians overlap the most."""
    splits = 1.0 if rows <= 1000 else 0.25
    if isinstance(family, Gaussian):
        return Plan(20 if rows <= 10_000 else 10, splits)
    return Plan(int(np.clip(12_000 // rows, 2, 20)), 2 * splits)


class Chain:
    """Advances a state under the priors, given a (row, column) table and each row's group."""

    def __init__(
        self, rng: Generator, family: Family, values: Floats, groups: Ints, shape: tuple[int, ...]
    ) -> None:
        self.rng, self._family, self._values, self._groups = rng, family, values, groups
        group_count, slots = shape
        distinct, place, counts = distinct_rows(values)
        ties, order = family.lay_out(distinct, slots)
        first = np.append(0, counts[order].cumsum())
        self._ties = Ties(ties, first, np.zeros(shape))
        # Equal rows end to end, in the order of `ties`; a second layout keeps that order.
        by_tie = np.argsort(np.argsort(order)[place], kind="stable")
        rows: Any = family.lay_out(values[by_tie], slots)[0]
        self._rows, self.labelling = rows, empty_labelling(family.completed(rows), slots, slots)
        self._franchise = Franchise(
            groups=groups[by_tie].astype(np.int64),
            sizes=np.bincount(groups, minlength=group_count),
            counts=np.zeros((slots + SPARE, group_count), np.int64),
            tables=np.zeros(slots, np.int64),
        )
        self.plan, self._scouted = plan_for(family, len(values)), len(values) <= 2 * _SCOUTED_ROWS

    def restart(self, prior: WeightPrior, atom_prior: Any, state: State) -> None:
        """Go on from this state, which the chain will change in place, under these priors."""
        self._prior, self._atom_prior, self.state = prior, atom_prior, state
        self._atoms = self._family.atoms(self._rows, atom_prior, state.centre, state.spread)
        self._labelled = False

    def _scout(self) -> None:
        """Find the clusters on a subsample, where merging and splitting them is cheap."""
        some = self.rng.permutation(len(self._values))[:_SCOUTED_ROWS]
        shape = self.state.weights.log_pi.shape
        scout = Chain(self.rng, self._family, self._values[some], self._groups[some], shape)
        scout.restart(self._prior, self._atom_prior, self.state)
        scout.plan = Plan(300, 2.0)
        scout.advance(1, 1, False)
        # A proposal concerns one pair of clusters, and costs only as much as their rows.
        crowding = np.clip((np.count_nonzero(scout.labelling.counts) / 6) ** 2, 1, 20)
        self.plan = self.plan._replace(splits=self.plan.splits * float(crowding))
        self._scouted, self._labelled = True, False

    def advance(self, draws: int, thin: int, tuning: bool) -> State:
        """The next `draws` states, each `thin` steps apart."""
        if tuning and not self._scouted:
            self._scout()
        weights, *atoms = self.state
        blank = [np.zeros((draws, *part.shape)) for part in (*weights, *atoms)]
        out = State(Weights(*blank[:3]), *blank[3:])
        work = self._atoms, self._ties, self._franchise, self.labelling
        plan = self.plan._replace(cycles=thin * self.plan.cycles)
        run_cycles(self.rng, self._prior, weights, *work, plan, self._labelled, out)
        self._labelled = True
        return out
