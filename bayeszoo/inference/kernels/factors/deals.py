"""The shares of a host slot and a guest feature are pooled and dealt out again.

Each row in turn takes the host, the guest or both, by how well the rows before it predict its
counts. So a feature can split by rows, by columns or by both, and can be born from the bias.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import categorical, log_beta
from bayeszoo.inference.kernels.factors.gaps import hidden_exposure
from bayeszoo.inference.kernels.factors.loadings import log_exposed, log_rising
from bayeszoo.inference.kernels.factors.prior import Odds
from bayeszoo.inference.kernels.factors.state import (
    Cells,
    Flags,
    Places,
    Shares,
    State,
)
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, routine
from bayeszoo.inference.kernels.sticks import log_beta_function

HOST, GUEST, BOTH = 1, 2, 3
OLD, NEW = range(2)


class Pair(NamedTuple):
    """A proposal. Arrays with a first axis of 2 hold the old deal and the new."""

    slots: Ints  # the host and the guest
    takes: Flags  # (2, row): HOST, GUEST, BOTH or 0
    starts: Ints  # (row + 1,): where the row's pooled cells begin
    column: Places  # (cell,)
    pooled: Ints  # (cell,)
    guests: Ints  # (2, cell): the guest's share
    order: Ints  # (row,): the first rows of the series, shuffled
    counts: Floats  # (2, column): the host's and the guest's, so far
    totals: Floats  # (2, view)
    exposed: Floats  # (2,)
    chance: Floats  # (2, view)
    habits: Floats  # (4, 3): what rows took, by what the row before took
    masses: Floats  # (3,)
    on: Flags  # (row,)
    hidden: Floats  # (column,)
    likeness: Floats  # (2, slot)


def make_pair(cells: Cells, slots: int) -> Pair:
    """Room for any proposal."""
    rows, size, columns = len(cells.exposure), len(cells.counts), len(cells.view_of)
    return Pair(
        slots=np.zeros(2, np.int64),
        takes=np.zeros((2, rows), np.uint8),
        starts=np.zeros(rows + 1, np.int64),
        column=np.zeros(size, np.uint32),
        pooled=np.zeros(size, np.int64),
        guests=np.zeros((2, size), np.int64),
        order=np.zeros(rows, np.int64),
        counts=np.zeros((2, columns)),
        **{name: np.zeros((2, len(cells.widths))) for name in ("totals", "chance")},
        exposed=np.zeros(2),
        habits=np.zeros((4, 3)),
        masses=np.zeros(3),
        on=np.zeros(rows, np.uint8),
        hidden=np.zeros(columns),
        likeness=np.zeros((2, slots)),
    )


@routine
def pool(state: State, shares: Shares, pair: Pair) -> None:
    """List the two slots' counts, and the old deal."""
    host, guest, c = pair.slots[0], pair.slots[1], 0
    for n in range(len(state.z)):
        pair.takes[OLD, n] = HOST * state.z[n, host] + GUEST * state.z[n, guest]
        for i in range(shares.starts[n], shares.ends[n] if pair.takes[OLD, n] else 0):
            if shares.slot[i] == host or shares.slot[i] == guest:
                if c == pair.starts[n] or pair.column[c - 1] != shares.column[i]:
                    pair.column[c], pair.pooled[c], pair.guests[OLD, c] = shares.column[i], 0, 0
                    c += 1
                pair.pooled[c - 1] += shares.amount[i]
                pair.guests[OLD, c - 1] += shares.amount[i] if shares.slot[i] == guest else 0
        pair.starts[n + 1] = c


@inline
def _masses(cells: Cells, state: State, pair: Pair, d: int) -> tuple[float, float, float]:
    """The host's and the guest's weights for one more count in a column, and their summed mass."""
    host = state.shape[pair.slots[0]] + pair.counts[0, d]
    guest = state.shape[pair.slots[1]] + pair.counts[1, d]
    v = cells.view_of[d]
    return host * pair.chance[0, v], guest * pair.chance[1, v], host + guest


@routine
def _predict(cells: Cells, state: State, pair: Pair, n: int) -> None:
    """Set `masses` to about the log probability of row n's pooled counts, by what it takes."""
    logs, exposure = pair.masses, cells.exposure[n]
    known = 1 - (cells.gap_starts[n + 1] - cells.gap_starts[n]) / len(cells.view_of)
    for side in range(2):
        logs[side], shape = 0.0, state.shape[pair.slots[side]]
        for v in range(len(cells.widths)):
            rate = shape / state.mean[pair.slots[side], v] + pair.exposed[side]
            pair.chance[side, v] = exposure / (rate + exposure)
            mass = pair.totals[side, v] + shape * cells.widths[v]
            logs[side] -= known * mass * math.log1p(exposure / rate)
    logs[2] = logs[0] + logs[1]
    to_host = to_guest = 1.0  # over the probability under both
    for c in range(pair.starts[n], pair.starts[n + 1]):
        d, count = pair.column[c], pair.pooled[c]
        host, guest, mass = _masses(cells, state, pair, d)
        if count == 1:
            share = 1 / (host + guest)
            to_host, to_guest = to_host * host * share, to_guest * guest * share
            if min(to_host, to_guest) < 1e-200:
                logs[0], logs[1] = logs[0] + math.log(to_host), logs[1] + math.log(to_guest)
                to_host = to_guest = 1.0
            continue
        logs[2] += log_rising(mass, float(count)) + count * math.log((host + guest) / mass)
        for side in range(2):
            own = state.shape[pair.slots[side]] + pair.counts[side, d]
            logs[side] += log_rising(own, float(count))
            logs[side] += count * math.log(pair.chance[side, cells.view_of[d]])
    logs[0], logs[1] = logs[0] + math.log(to_host), logs[1] + math.log(to_guest)


@routine
def _choose(rng: Generator, state: State, pair: Pair, before: int, taken: int) -> tuple[int, float]:
    """What a row takes, unless it is `taken` already, and the log probability of that choice."""
    masses, habits = pair.masses, pair.habits[before]
    if pair.slots[0] >= state.features:
        masses[GUEST - 1] = -math.inf  # a fixed term keeps its rows
    for i in range(3):
        masses[i] += math.log(habits[i] + (4.0 if i + 1 == before else 0.5))
    top, total = max(masses[0], masses[1], masses[2]), 0.0
    log_mass = masses[taken - 1] - top if taken else 0.0
    for i in range(3):
        masses[i] = math.exp(masses[i] - top)
        total += masses[i]
    if not taken:
        taken = categorical(rng, masses, total) + 1
        log_mass = math.log(masses[taken - 1])
    habits[taken - 1] += 1
    return taken, log_mass - math.log(total)


@routine
def _divide(
    rng: Generator, cells: Cells, state: State, pair: Pair, n: int, guests: Ints, given: bool
) -> float:
    """Share row n's counts between both, unless `given`; return the log probability.

    That is of one order of the counts, as the likelihood of the shares is.
    """
    value, product = 0.0, 1.0
    for c in range(pair.starts[n], pair.starts[n + 1]):
        host, guest, mass = _masses(cells, state, pair, pair.column[c])
        count, share = pair.pooled[c], guest / (host + guest)
        if count == 1:
            guests[c] = guests[c] if given else rng.random() < share
            product *= share if guests[c] else host / (host + guest)
            if product < 1e-200:
                value, product = value + math.log(product), 1.0
            continue
        host, guest = mass * host / (host + guest), mass * share
        if not given:
            guests[c] = rng.binomial(count, min(math.exp(log_beta(rng, guest, host)[0]), 1.0))
        value += log_rising(guest, float(guests[c])) + log_rising(host, float(count - guests[c]))
        value -= log_rising(mass, float(count))
    return value + math.log(product)


@routine
def _log_marginal(cells: Cells, state: State, pair: Pair, side: int) -> float:
    """Of one side's counts, with its loadings integrated out; `on` says which rows it has."""
    slot, counts, value = pair.slots[side], pair.counts[side], 0.0
    shape, exposed = state.shape[slot], pair.exposed[side]
    for count in counts:
        value += log_rising(shape, count) if count else 0.0
    if not len(cells.gaps):
        for v in range(len(cells.widths)):
            rate, total = shape / state.mean[slot, v], pair.totals[side, v]
            value += log_exposed(shape * cells.widths[v], rate, exposed, total)
        return value
    hidden_exposure(cells, pair.on, pair.hidden)
    for d in range(len(counts)):
        rate = shape / state.mean[slot, cells.view_of[d]]
        value += log_exposed(shape, rate, exposed - pair.hidden[d], counts[d])
    return value


@routine
def _log_rough(on: Flags, follows: Flags, seen: Floats) -> float:
    """A stand-in for any prior on a feature's rows: a Markov chain with unknown probabilities."""
    seen[:] = 0.0
    for n in range(len(on)):
        seen[1 + on[n - 1] if follows[n] else 0, on[n]] += 1
    value = 0.0
    for before in range(3):
        value += log_beta_function(seen[before, 0] + 0.5, seen[before, 1] + 0.5)
    return value


@routine
def deal_out(
    rng: Generator, cells: Cells, state: State, odds: Odds, pair: Pair, deal: int, merged: bool
) -> tuple[float, float]:
    """Retrace the old deal or draw the new one; if `merged`, the host has it all.

    Returns the log of its likelihood over its probability as a proposal, and its rough log prior.
    """
    takes, guests, value = pair.takes[deal], pair.guests[deal], 0.0
    pair.counts[:] = 0.0
    pair.totals[:] = 0.0
    pair.exposed[:] = 0.0
    pair.habits[:] = 0.0
    for n in pair.order:
        while n >= 0:
            before = takes[n - 1] if odds.follows[n] else 0
            if not pair.takes[OLD, n] or merged:
                takes[n] = HOST if pair.takes[OLD, n] else 0
            else:
                _predict(cells, state, pair, n)
                taken = takes[n] if deal == OLD else 0
                takes[n], log_chance = _choose(rng, state, pair, before, taken)
                value -= log_chance
            if takes[n] == BOTH:
                value -= _divide(rng, cells, state, pair, n, guests, deal == OLD)
            for c in range(pair.starts[n], pair.starts[n + 1]):
                d = pair.column[c]
                if takes[n] != BOTH:
                    guests[c] = pair.pooled[c] if takes[n] == GUEST else 0
                for side, amount in enumerate((pair.pooled[c] - guests[c], guests[c])):
                    pair.counts[side, d] += amount
                    pair.totals[side, cells.view_of[d]] += amount
            pair.exposed[0] += cells.exposure[n] if takes[n] & HOST else 0.0
            pair.exposed[1] += cells.exposure[n] if takes[n] & GUEST else 0.0
            n = n + 1 if n + 1 < len(takes) and odds.follows[n + 1] else -1
    rough = 0.0
    for side in range(2):
        size = 0
        for n in range(len(takes)):
            pair.on[n] = takes[n] >> side & 1
            size += pair.on[n]
        if size:
            value += _log_marginal(cells, state, pair, side)
        elif not merged:
            return -math.inf, 0.0
        rough += _log_rough(pair.on, odds.follows, pair.habits)
    return value, rough
