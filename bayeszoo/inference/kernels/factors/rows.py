"""The sweep over the rows."""

from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.factors import gaps, patterns, tokens
from bayeszoo.inference.kernels.factors.prior import Odds
from bayeszoo.inference.kernels.factors.state import Cells, Shares, State, Tally, add_count
from bayeszoo.inference.kernels.factors.tokens import Row
from bayeszoo.inference.kernels.jit import Floats, inline, routine
from bayeszoo.inference.kernels.linalg import copy


@inline
def count_row(
    cells: Cells, state: State, odds: Odds, tally: Tally, pools: Floats, n: int, sign: int
) -> None:
    """Put row n's features into the tally, or take them out."""
    for k in range(len(state.shape)):
        if state.z[n, k]:
            tally.sizes[k] += sign
            exposed = tally.exposed[k] + sign * cells.exposure[n]
            tally.exposed[k] = max(exposed, 0.0) if tally.sizes[k] else 0.0
    if len(odds.pooled):
        for k in range(state.features):
            pools[odds.context[n], 1 - state.z[n, k], k] += sign


@routine
def _price(state: State, odds: Odds, pools: Floats, row: Row, n: int) -> None:
    """Each feature's prior log odds, less its cost."""
    context, worth = odds.context[n], row.menu.worth
    for k in range(state.features):
        worth[k] = odds.unary[context, k] - row.cost[k]
    for k in range(state.features if len(odds.pooled) else 0):
        on, off = odds.pooled[0, k] + pools[context, 0, k], odds.pooled[1, k] + pools[context, 1, k]
        worth[k] += special.log(min(on / off, 1e300))
    for later in range(n, min(n + 2, len(state.z))):
        for k in range(state.features if odds.follows[later] else 0):
            worth[k] += odds.pair[k] if state.z[later if later > n else n - 1, k] else 0.0


@routine
def _weigh_slots(
    rng: Generator, cells: Cells, state: State, shares: Shares, tally: Tally, row: Row, n: int
) -> None:
    spare = -1
    for k in range(len(state.shape)):
        if k >= state.features and not state.z[n, k]:
            continue
        unused = k < state.features and not tally.sizes[k] and not row.notes[1]
        if not state.shape[k]:
            tokens.weigh_given(cells, state, tally, row, n, k)
        elif unused and spare >= 0:
            row.menu.source[k], row.cost[k] = spare, row.cost[spare]
        else:
            tokens.weigh(rng, cells, state, shares, tally, row, n, k)
            spare = k if unused else spare


@routine
def sweep(
    rng: Generator,
    cells: Cells,
    state: State,
    odds: Odds,
    shares: Shares,
    tally: Tally,
    pools: Floats,
    row: Row,
    tries: Floats,
) -> None:
    """Redraw each row's features with its shares summed out, and then its shares.

    `pools` counts the rows with and without each feature, by (context, 2, feature). `tries` are
    the mean numbers of scans, exchanges and restarts of a row.
    """
    menu = row.menu
    for n in range(len(state.z)):
        count_row(cells, state, odds, tally, pools, n, -1)
        tokens.take_out(rng, cells, state, shares, tally, row, n)
        _weigh_slots(rng, cells, state, shares, tally, row, n)
        _price(state, odds, pools, row, n)
        copy(state.z[n], menu.on)
        patterns.begin(menu)
        for k in range(state.features):
            menu.order[k] = k
        for _ in range(int(tries[0] + rng.random())):
            patterns.scan(rng, menu, odds.by_count, menu.order, menu.on[:0])
        for _ in range(int(tries[1] + rng.random())):
            patterns.exchange(rng, menu, odds.by_count)
        for _ in range(int(tries[2] + rng.random())):
            patterns.restart(rng, menu, odds.by_count, tally.sizes)
        for k in range(state.features):
            if menu.on[k] != state.z[n, k] and state.shape[k]:
                gaps.follow(rng, cells, state, tally, n, k, menu.on[k] != 0)
        copy(menu.on, state.z[n])
        tokens.share_out(rng, cells, shares, row, n)
        for i in range(shares.starts[n], shares.ends[n]):
            if state.shape[shares.slot[i]]:
                add_count(cells, tally, shares.slot[i], shares.column[i], shares.amount[i])
        count_row(cells, state, odds, tally, pools, n, 1)


@routine
def share_all(
    rng: Generator, cells: Cells, state: State, shares: Shares, tally: Tally, row: Row
) -> None:
    """Share the counts out afresh, given the loadings."""
    for n in range(len(state.z)):
        shares.ends[n] = shares.starts[n]
        tokens.take_out(rng, cells, state, shares, tally, row, n)
        copy(state.z[n], row.menu.on)
        for k in range(len(state.shape)):
            if state.z[n, k]:
                tokens.weigh_given(cells, state, tally, row, n, k)
        patterns.begin(row.menu)
        tokens.share_out(rng, cells, shares, row, n)
