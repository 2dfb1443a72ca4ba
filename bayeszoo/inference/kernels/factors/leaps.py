"""A row's move over the numbers of features that its prior forbids, given the loadings.

The sweep changes a row's number by one at a time, so it cannot cross such a gap. A leap takes up
or drops several features in turn, each chosen by its posterior odds, and is judged as a whole.
"""

import math

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept, categorical, log_normalise
from bayeszoo.inference.kernels.factors.prior import Odds
from bayeszoo.inference.kernels.factors.state import Cells, Flags, State
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine


@routine
def _log_density(cells: Cells, state: State, odds: Odds, n: int, on: Flags, rates: Floats) -> float:
    """Of row n with the slots that are `on`, but for `by_count`."""
    rates[:], value = 0.0, 0.0
    for k in range(len(on)):
        for d in range(len(rates) if on[k] else 0):
            rates[d] += cells.exposure[n] * state.loadings[k, d]
        value += odds.unary[0, k] if on[k] and k < state.features else 0.0
    for i in range(cells.gap_starts[n], cells.gap_starts[n + 1]):
        rates[cells.gaps[i]] = 0.0
    for rate in rates:
        value -= rate
    for i in range(cells.starts[n], cells.starts[n + 1]):
        rate = max(rates[cells.columns[i]], 1e-300)
        value += (
            rate + math.log(-math.expm1(-rate))
            if cells.binary
            else cells.counts[i] * math.log(rate)
        )
    return value


@routine
def _weigh_flips(
    cells: Cells, state: State, odds: Odds, n: int, on: Flags, to: bool, room: tuple[Floats, Floats]
) -> float:
    """Set the chances that each feature is the next to flip `to` a side; return their log total."""
    chances, rates = room
    for k in range(state.features):
        chances[k] = -math.inf
        if on[k] != to:
            on[k] = to
            chances[k] = _log_density(cells, state, odds, n, on, rates)
            on[k] = not to
    total = log_normalise(chances)
    for k in range(state.features):
        chances[k] = math.exp(chances[k])
    return total


@kernel
def leap(rng: Generator, cells: Cells, state: State, odds: Odds, allowed: Ints) -> None:
    """Propose to each row the next of the `allowed` numbers, up or down, if a gap lies between."""
    room = np.empty(state.features), np.empty(len(cells.view_of))
    for n in range(len(state.z)):
        on, up, total = state.z[n].copy(), rng.random() < 0.5, 0
        for k in range(state.features):
            total += on[k]
        target = total
        for i in range(len(allowed) - 1):
            if allowed[i + (not up)] == total and allowed[i + 1] - allowed[i] > 1:
                target = allowed[i + up]
        # The densities along the path cancel against the chances of its steps, there and back.
        log_ratio = odds.by_count[target] - odds.by_count[total]
        for _ in range(abs(target - total)):
            log_ratio += _weigh_flips(cells, state, odds, n, on, up, room)
            on[categorical(rng, room[0], 1.0)] = up
            log_ratio -= _weigh_flips(cells, state, odds, n, on, not up, room)
        if accept(rng, log_ratio):
            for k in range(state.features):
                state.z[n, k] = on[k]
