"""A row's counts as tokens, whose likelihood is a product of sums over the row's slots.

With the loadings integrated out, a slot's share of a cell is negative binomial, which is a Poisson
number of clumps of each size. Given only the clumps' sizes, each clump is a token that any slot
may own, with weight `mass * chance ** size`. A count too large to break up is one token, weighed
by a draw of its column's loadings.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import add_multinomial, positive_poisson
from bayeszoo.inference.kernels.factors.patterns import Menu, make_menu
from bayeszoo.inference.kernels.factors.state import (
    Cells,
    Places,
    Shares,
    State,
    Tally,
    add_count,
    by_row,
    enter,
    expected_total,
    gamma_rate,
)
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, routine

LARGEST = 24
"""The largest count that is broken into clumps."""

_WHOLE = 0  # the size of a token that is a large count


class Row(NamedTuple):
    """One row, out of the tally."""

    menu: Menu
    column: Places  # (token,)
    size: Ints  # (token,)
    entry: Ints  # (token,): for a large count, its first entry among the shares
    odd: Ints  # (token,): those that are not clumps of 1 in the first view
    notes: Ints  # how many are odd, and how many are large counts
    cost: Floats  # (slot,): minus the log probability that it gives the row nothing
    chance: Floats  # (slot, view)
    loss: Floats  # (view,)
    active: Ints  # (slot,)
    amounts: Ints  # (slot,)
    picks: Ints  # (token,)


def make_row(cells: Cells, state: State) -> Row:
    """Room for any of the rows."""
    most = np.where(cells.counts > LARGEST, 1, cells.counts)
    tokens, slots = int(np.diff(by_row(cells, most)).max()), len(state.shape)
    return Row(
        menu=make_menu(tokens, state.features, slots, cells.binary),
        column=np.zeros(tokens, np.uint32),
        **{name: np.zeros(tokens, np.int64) for name in ("size", "entry", "odd", "picks")},
        notes=np.zeros(2, np.int64),
        cost=np.zeros(slots),
        chance=np.zeros(state.mean.shape),
        loss=np.zeros(len(cells.widths)),
        **{name: np.zeros(slots, np.int64) for name in ("active", "amounts")},
    )


@inline
def _list(cells: Cells, row: Row, t: int, column: int, size: int, times: int) -> int:
    row.column[t], row.size[t], row.menu.times[t] = column, size, times
    if times > 1:
        row.menu.extent[1] += 1
    if size != 1 or cells.view_of[column]:
        row.odd[row.notes[0]] = t
        row.notes[0] += 1
    return t + 1


@routine
def take_out(
    rng: Generator, cells: Cells, state: State, shares: Shares, tally: Tally, row: Row, n: int
) -> None:
    """Take row n's shares out of the tally, and list its tokens."""
    i, end, t = shares.starts[n], shares.ends[n], 0
    row.notes[0] = row.notes[1] = row.menu.extent[1] = 0
    for c in range(cells.starts[n], cells.starts[n + 1]):
        d, count, first = cells.columns[c], cells.counts[c], i
        singles = count
        while i < end and shares.column[i] == d:
            k, amount = shares.slot[i], shares.amount[i]
            i += 1
            if not state.shape[k]:
                continue
            add_count(cells, tally, k, d, -amount)
            if amount > 1 and 1 < count <= LARGEST:
                mass, size = state.shape[k] + tally.counts[k, d], 0
                # Feller's coupling: the gaps between successes are the tables of a restaurant.
                for others in range(amount - 1, -1, -1):
                    size += 1
                    if not others or rng.random() * (mass + others) < mass:
                        if size > 1:
                            t, singles = _list(cells, row, t, d, size, 1), singles - size
                        size = 0
        if count > LARGEST:
            row.entry[t] = first
            row.notes[1] += 1
            t = _list(cells, row, t, d, _WHOLE, count)
        else:
            for _ in range(singles):
                t = _list(cells, row, t, d, 1, 1)
    row.menu.extent[0] = t


@routine
def _gather(table: Floats, columns: Places, shape: float, scale: float, out: Floats) -> None:
    for t in range(len(columns)):
        out[t] = (table[columns[t]] + shape) * scale


@inline
def weigh_given(cells: Cells, state: State, tally: Tally, row: Row, n: int, k: int) -> None:
    """Slot k's weights and cost, given its loadings."""
    loadings, weights, exposure = state.loadings[k], row.menu.weights[k], cells.exposure[n]
    _gather(loadings, row.column[: row.menu.extent[0]], 0.0, exposure, weights)
    for t in row.odd[: row.notes[0]]:
        weights[t] = weights[t] if row.size[t] <= 1 else 0.0
    row.menu.source[k], row.cost[k] = k, expected_total(cells, state, tally, n, k)
    row.chance[k] = 0.0


@inline
def weigh(
    rng: Generator,
    cells: Cells,
    state: State,
    shares: Shares,
    tally: Tally,
    row: Row,
    n: int,
    k: int,
) -> None:
    """Slot k's weights and cost, given the other rows' shares."""
    counts, shape, exposure = tally.counts[k], state.shape[k], cells.exposure[n]
    weights, cost = row.menu.weights[k], 0.0
    for v in range(len(row.loss)):
        rate = gamma_rate(state, tally, k, v)
        row.chance[k, v], row.loss[v] = exposure / (rate + exposure), math.log1p(exposure / rate)
        cost += row.loss[v] * (tally.totals[k, v] + shape * cells.widths[v])
    for d in cells.gaps[cells.gap_starts[n] : cells.gap_starts[n + 1]]:
        cost -= row.loss[cells.view_of[d]] * (counts[d] + shape)
    scales = row.loss if cells.binary else row.chance[k]  # behind a 1, a clump has any size
    _gather(counts, row.column[: row.menu.extent[0]], shape, scales[0], weights)
    for t in row.odd[: row.notes[0]]:
        d = row.column[t]
        mass, v = counts[d] + shape, cells.view_of[d]
        if row.size[t] != _WHOLE:
            weights[t] = mass * scales[v] ** row.size[t]
            continue
        own, i = 0, row.entry[t]
        while i < shares.ends[n] and shares.column[i] == d:
            own += shares.amount[i] if shares.slot[i] == k else 0
            i += 1
        rate = gamma_rate(state, tally, k, v) + exposure * state.z[n, k]
        weights[t] = exposure * rng.standard_gamma(mass + own) / rate
        cost += weights[t] - row.loss[v] * mass
    row.menu.source[k], row.cost[k] = k, cost


@routine
def share_out(rng: Generator, cells: Cells, shares: Shares, row: Row, n: int) -> None:
    """Give each token to one of the slots that are on, and write the row's shares."""
    menu, slots = row.menu, 0
    for k in range(len(menu.on)):
        row.active[slots] = k
        slots += menu.on[k]
    tokens, targets, picks = menu.extent[0], menu.rest, row.picks
    for t in range(tokens):
        targets[t], picks[t] = rng.random() * menu.rates[t], 0
    for a in range(slots - 1):
        weights = menu.weights[menu.source[row.active[a]]]
        for t in range(tokens):
            targets[t] -= weights[t]
            picks[t] += targets[t] >= 0
    i, t = shares.starts[n], 0
    for c in range(cells.starts[n], cells.starts[n + 1]):
        d = cells.columns[c]
        if cells.counts[c] == 1 and not cells.binary:
            i, t = enter(shares, i, d, row.active[picks[t]], 1), t + 1
            continue
        while t < tokens and row.column[t] == d:
            if cells.binary:
                menu.times[t] = positive_poisson(rng, menu.rates[t])  # the clumps behind a 1
            if menu.times[t] == 1:
                row.amounts[picks[t]] += row.size[t]
            else:
                for a in range(slots):
                    menu.masses[a] = menu.weights[menu.source[row.active[a]], t]
                times = int(menu.times[t])
                add_multinomial(rng, times, menu.masses[:slots], menu.rates[t], row.amounts)
            t += 1
        for a in range(slots):
            k, amount, row.amounts[a] = row.active[a], row.amounts[a], 0
            chance = row.chance[menu.source[k], cells.view_of[d]] if cells.binary else 0.0
            for _ in range(amount if chance else 0):
                amount += rng.logseries(chance) - 1
            enter(shares, i, d, k, amount)
            i += amount > 0  # an empty entry is written over, which is quicker than a branch
    shares.ends[n] = i
