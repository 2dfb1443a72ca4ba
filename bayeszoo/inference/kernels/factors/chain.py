"""One chain of a Poisson factor model."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.factors import gaps, loadings, pairs, rows
from bayeszoo.inference.kernels.factors.deals import NEW, Pair, make_pair
from bayeszoo.inference.kernels.factors.prior import Odds, Prior
from bayeszoo.inference.kernels.factors.state import (
    Cells,
    Flags,
    Shares,
    State,
    Tally,
    make_shares,
    make_tally,
    recount,
    with_room,
)
from bayeszoo.inference.kernels.factors.tokens import Row, make_row
from bayeszoo.inference.kernels.jit import Floats, kernel


class Schedule(NamedTuple):
    """How often each move is tried."""

    sweeps: int = 2  # in a cycle, which ends with an update of the prior on z
    pairs: int = 2  # in a cycle
    scans: float = 1.0  # this and the next two are for each row in a sweep, on average
    exchanges: float = 1.0
    restarts: float = 0.1


@kernel
def _cycle(
    rng: Generator,
    cells: Cells,
    state: State,
    odds: Odds,
    shares: Shares,
    tally: Tally,
    row: Row,
    pair: Pair,
    tries: Floats,
    sweeps: int,
    attempts: int,
) -> tuple[int, float]:
    """Sweep, then propose until the prior must judge; return the attempts left and the ratio."""
    pools, tallies = np.zeros((len(odds.unary), 2, state.features)), np.zeros(64)
    for n in range(len(state.z) if sweeps and len(odds.pooled) else 0):
        for k in range(state.features):
            pools[odds.context[n], 1 - state.z[n, k], k] += 1
    if sweeps and len(cells.gaps):
        gaps.fill(rng, cells, state, tally)
    for _ in range(sweeps):
        rows.sweep(rng, cells, state, odds, shares, tally, pools, row, tries)
        loadings.redraw_prior(rng, cells, state, tally, tallies)
    if sweeps and len(cells.gaps):
        recount(cells, state, shares, tally)
    for left in range(attempts - 1, -1, -1):
        log_ratio = pairs.propose(rng, cells, state, odds, shares, tally, pair)
        if log_ratio > -math.inf:
            return left, log_ratio
    return 0, -math.inf


@kernel
def _carry_out(
    cells: Cells, state: State, shares: Shares, tally: Tally, pair: Pair, room: Shares
) -> None:
    pairs.carry_out(state, shares, pair, room)
    recount(cells, state, shares, tally)


@kernel
def _draw_loadings(rng: Generator, cells: Cells, state: State, tally: Tally) -> None:
    loadings.redraw(rng, cells, state, tally, np.empty(len(cells.view_of)))


@kernel
def _log_likelihood(cells: Cells, state: State, tally: Tally) -> float:
    return loadings.log_likelihood(cells, state, tally, np.empty(len(cells.view_of)))


@kernel
def _share(
    rng: Generator, cells: Cells, state: State, shares: Shares, tally: Tally, row: Row
) -> None:
    rows.share_all(rng, cells, state, shares, tally, row)
    recount(cells, state, shares, tally)


class Chain:
    """A state that moves, in place."""

    def __init__(self, rng: Generator, cells: Cells, state: State, prior: Prior) -> None:
        self.rng, self.cells, self.state, self.prior = rng, cells, state, prior
        self._shares, self._tally = make_shares(cells, len(state.shape)), make_tally(cells, state)
        self._row, self._pair = make_row(cells, state), make_pair(cells, len(state.shape))
        self._room = with_room(self._shares.starts, np.diff(self._shares.starts).max())
        if self.log_likelihood == -math.inf:
            raise ValueError("The chain has a count where none of its row's features gives a rate.")
        self._share()

    @property
    def z(self) -> Flags:
        """A copy of the features' part of `state.z`."""
        return self.state.z[:, : self.state.features].copy()

    @property
    def log_likelihood(self) -> float:
        """Of the data, as of the last draw."""
        return _log_likelihood(self.cells, self.state, self._tally)

    def _share(self) -> None:
        _share(self.rng, self.cells, self.state, self._shares, self._tally, self._row)

    def _judge(self, log_ratio: float) -> None:
        pair, z = self._pair, self.z
        proposed, slots = z.copy(), pair.slots[pair.slots < self.state.features]
        for side, slot in enumerate(pair.slots):
            if slot < self.state.features:
                proposed[:, slot] = pair.takes[NEW] >> side & 1
        prior, log_prior_ratio = self.prior.refit(self.rng, z, proposed, slots)
        if -self.rng.exponential() < log_ratio + log_prior_ratio:
            self.prior = prior
            _carry_out(self.cells, self.state, self._shares, self._tally, pair, self._room)

    def cycle(self, schedule: Schedule) -> None:
        """Move everything but the loadings, which are integrated out."""
        sweeps, left, tries = schedule.sweeps, schedule.pairs, np.array(schedule[2:], float)
        work = self._shares, self._tally, self._row, self._pair
        while sweeps or left:
            problem = self.rng, self.cells, self.state, self.prior.odds()
            (left, log_ratio), sweeps = _cycle(*problem, *work, tries, sweeps, left), 0
            if log_ratio > -math.inf:
                self._judge(log_ratio)
        self.prior.update(self.rng, self.z)

    def draw(self, cycles: int, schedule: Schedule) -> None:
        """Make `cycles`, and then bring the whole state up to date."""
        for _ in range(cycles):
            self.cycle(schedule)
        _draw_loadings(self.rng, self.cells, self.state, self._tally)
        if self.prior.redraw_rows(self.rng, self.cells, self.state):
            self._share()
