"""One chain of a Gaussian mixture: which moves suit the data, and their working memory."""

from functools import cached_property

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept
from bayeszoo.inference.kernels.jit import Floats, Ints
from bayeszoo.inference.kernels.labels import empty_labelling
from bayeszoo.inference.kernels.mixture import marginal_moves
from bayeszoo.inference.kernels.mixture.clusters import Clusters, empty_clusters
from bayeszoo.inference.kernels.mixture.density import Points, lay_out, log_likelihood
from bayeszoo.inference.kernels.mixture.gibbs import Plan, run_gibbs
from bayeszoo.inference.kernels.mixture.state import AtomPrior, Mixture
from bayeszoo.inference.kernels.mixture.summary import distinct_rows, quadrature
from bayeszoo.inference.kernels.sticks import StickPrior

_SCOUTED_ROWS = 1000
_FIRST_FINENESS = 2.5


def labels_suffice(resolution: Floats) -> bool:
    """Whether the label moves are exact under these rounding steps, shaped (block, width)."""
    return bool((np.count_nonzero(resolution, axis=1) <= 1).all())


def prefers_marginal(rows: Floats) -> bool:
    """On one column, the marginal moves overtake the label moves at about 500 rows."""
    return rows.shape[1] == 1 and len(rows) > 500


def marginal_moves_needed(rows: Floats) -> int:
    """Marginal moves behind one draw: about enough to forget the last one."""
    return int(np.clip(9 * len(rows) ** 0.65, 1_200, 40_000))


def draws_needed(rows: Floats) -> tuple[int, int]:
    """Draws and tuning steps that usually do. On long columns each draw is a long run."""
    if prefers_marginal(rows):
        return (500, 60) if len(rows) <= 50_000 else (300, 40)
    return 1000, 250


def dispersed(rng: Generator, rows: Floats, state: Mixture, many: bool) -> Mixture:
    """`state` with its weight on one broad component, or on many narrow ones at random rows."""
    slots, blocks, width = state.mean.shape
    known = np.ma.masked_invalid(rows)
    centre, variance = known.mean(0).filled(0.0), known.var(0).filled(1.0)
    anchors = rows[rng.integers(len(rows), size=slots)]
    mean = np.where(np.isnan(anchors), centre, anchors)
    if not many:
        mean[0] = centre
    variance = np.where(variance > 0, variance, 1.0).reshape(blocks, width, 1) * (
        0.1 if many else 1
    )
    log_weights = np.where(np.arange(len(state.log_weights)) < (12 if many else 1), 0.0, -12.0)
    return Mixture(
        log_weights - np.logaddexp.reduce(log_weights),
        mean.reshape(state.mean.shape),
        np.tile(variance * np.eye(width), (slots, 1, 1, 1)),
        state.process,
    )


def _copy(state: Mixture) -> Mixture:
    return Mixture(*(part.copy() for part in state))


class Gibbs:
    """The label moves on a table."""

    def __init__(self, rows: Floats, resolution: Floats, state: Mixture) -> None:
        self.points, order = lay_out(rows, resolution, state.mean.shape[1], len(state.mean))
        blocked = rows[order].reshape(-1, *state.mean.shape[1:])
        self.labelling = empty_labelling(blocked, len(state.log_weights), len(state.mean))
        self._complete = not (resolution.any() or np.isnan(rows).any())
        self.labelled = False  # the labels go with the chain's state
        self._clusters: tuple[AtomPrior, Clusters] | None = None

    def plan(self, sticks: StickPrior, prior: AtomPrior) -> Plan:
        """The work behind one draw. Chains on several columns cross between clusterings slowly."""
        rounds, splits = (3, 1) if self.labelling.rows[0].size == 1 else (5, 4)
        if prior.conjugate and self._complete and sticks.free and prior.exchangeable:
            return Plan(1, rounds, splits, relabel=False)
        return Plan(rounds, 1, splits)  # rounds would wait on what only a new cycle draws

    def run(self, chain: "Chain", plan: Plan, draws: Mixture) -> None:
        """Fill `draws`, moving the chain's state along."""
        prior = chain.prior
        if self._clusters is None or self._clusters[0] is not prior:
            self._clusters = prior, empty_clusters(prior, len(self.labelling.rows))
        work = (self.points, self.labelling, self._clusters[1])
        run_gibbs(chain.rng, chain.sticks, prior, chain.state, *work, plan, self.labelled, draws)
        self.labelled = True


class Marginal:
    """The marginal moves on a table.

    They run on a quadrature of one long column, and the exact likelihood then accepts or refuses
    the whole run. While tuning, refusals make the quadrature finer.
    """

    def __init__(self, rows: Floats, resolution: Floats, state: Mixture) -> None:
        self._values, _, self._counts = distinct_rows(rows[~np.isnan(rows).all(axis=1)])
        self._resolution, self._shape = resolution, state.mean.shape
        self.exact = self._lay_out(self._values, self._counts)
        self.moves = marginal_moves_needed(rows)
        self._summarise(_FIRST_FINENESS)

    def _lay_out(self, values: Floats, counts: Ints) -> Points:
        return lay_out(values, self._resolution, self._shape[1], self._shape[0], counts)[0]

    def _summarise(self, fineness: float) -> None:
        self.points, self._fineness, self._strikes = self.exact, fineness, 0.0
        if self._values.shape[1] == 1 and len(self._values):
            nodes, counts = quadrature(self._values[:, 0], self._counts, fineness)
            if len(nodes) < 0.75 * len(self._values):
                self.points = self._lay_out(nodes[:, None], counts)
        self._ledger = marginal_moves.empty_ledger(self.points)
        self.error: float | None = None

    def _error(self, state: Mixture) -> float:
        parameters = state.log_weights, state.mean, state.cov
        return log_likelihood(self.exact, *parameters) - log_likelihood(self.points, *parameters)

    def run(self, chain: "Chain", shares: Floats, moves: int, tuning: bool) -> None:
        prior, proposal = chain.prior, _copy(chain.state)
        work = (_copy(proposal), self.points, self._ledger, empty_clusters(prior, 0))
        marginal_moves.run_marginal(chain.rng, chain.sticks, prior, proposal, *work, shares, moves)
        if self.points is self.exact:
            chain.state = proposal
            return
        before = self._error(chain.state) if self.error is None else self.error
        after = self._error(proposal)
        if accept(chain.rng, after - before):
            chain.state, self.error, self._strikes = proposal, after, max(self._strikes - 0.1, 0)
        else:
            self.error, self._strikes = before, self._strikes + 1
            if tuning and self._strikes > 1:
                self._summarise(1.6 * self._fineness)


class Chain:
    """Advances `state` under the priors, given a (row, column) table."""

    def __init__(
        self,
        rng: Generator,
        rows: Floats,
        resolution: Floats,
        sticks: StickPrior,
        prior: AtomPrior,
        state: Mixture,
    ) -> None:
        self.rng, self._rows, self._resolution = rng, rows, resolution
        exact = labels_suffice(resolution.reshape(state.mean.shape[1:]))
        possible = sticks.free and prior.free_mean and len(state.log_weights) == len(state.mean)
        use_marginal = possible and (prefers_marginal(rows) or not exact)
        self._marginal = Marginal(rows, resolution, state) if use_marginal else None
        self._scouted = False
        self.restart(sticks, prior, state)

    def restart(self, sticks: StickPrior, prior: AtomPrior, state: Mixture) -> None:
        """Go on from a state, or under priors, that someone else has changed."""
        self.sticks, self.prior, self.state = sticks, prior, state
        if self._marginal:
            self._marginal.error = None
        else:
            self._gibbs.labelled = False

    @cached_property
    def _gibbs(self) -> Gibbs:
        return Gibbs(self._rows, self._resolution, self.state)

    def blank(self, draws: int) -> Mixture:
        """Room for `draws` states."""
        return Mixture(*(np.empty((draws, *part.shape)) for part in self.state))

    def shares(self) -> Floats:
        """How often to try each kind of marginal move."""
        prior, shares = self.prior, np.zeros(5)
        shares[marginal_moves.TRADE] = 0.94
        shares[marginal_moves.REDRAW_ATOM] = 0.035
        shares[marginal_moves.REDRAW_TAIL] = 0.015
        shares[marginal_moves.SWAP] = 0.01 * prior.movable
        shares[marginal_moves.RESCALE] = 0.02 * (prior.free_cov and prior.shared)
        return shares / shares.sum()

    def _scout(self) -> None:
        """Find the clusters on a subsample, where merging and splitting them is cheap."""
        self._scouted = True
        if self._marginal or len(self._rows) > 2 * _SCOUTED_ROWS:
            some = self.rng.permutation(len(self._rows))[:_SCOUTED_ROWS]
            Gibbs(self._rows[some], self._resolution, self.state).run(
                self, Plan(200, 1, 2), self.blank(1)
            )
            self.restart(self.sticks, self.prior, self.state)

    def advance(self, draws: int, thin: int, tuning: bool) -> Mixture:
        """The next `draws` states, each `thin` steps apart."""
        if tuning and not self._scouted:
            self._scout()
        out = self.blank(draws)
        if self._marginal is None:
            plan = self._gibbs.plan(self.sticks, self.prior)
            self._gibbs.run(self, plan._replace(cycles=thin * plan.cycles), out)
            return out
        for draw in range(draws):
            self._marginal.run(self, self.shares(), thin * self._marginal.moves, tuning)
            for stored, part in zip(out, self.state, strict=True):
                stored[draw] = part
        return out
