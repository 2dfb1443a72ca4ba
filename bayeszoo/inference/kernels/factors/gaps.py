"""Hidden cells, imputed so that a slot has one exposure in all columns.

A row's own hidden cells never weigh on its features. Only their sum over the rows is kept, from
which a row that drops a feature takes back a binomial share.
"""

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import poisson
from bayeszoo.inference.kernels.factors.state import (
    Cells,
    Flags,
    State,
    Tally,
    add_count,
    gamma_rate,
)
from bayeszoo.inference.kernels.jit import Floats, inline, routine


@routine
def hidden_exposure(cells: Cells, on: Flags, out: Floats) -> None:
    """By column, the exposure of the rows that are `on` and hidden there."""
    out[:] = 0.0
    for n in range(len(on)):
        if on[n]:
            for i in range(cells.gap_starts[n], cells.gap_starts[n + 1]):
                out[cells.gaps[i]] += cells.exposure[n]


@inline
def _impute(
    rng: Generator, cells: Cells, state: State, tally: Tally, k: int, d: int, scale: float
) -> None:
    drawn = poisson(rng, rng.standard_gamma(state.shape[k] + tally.counts[k, d]) * scale)
    tally.imputed[k, d] += drawn
    add_count(cells, tally, k, d, drawn)


@routine
def fill(rng: Generator, cells: Cells, state: State, tally: Tally) -> None:
    """Add draws of the hidden cells to a tally that has none."""
    tally.imputed[:] = 0.0
    for k in range(len(state.shape)):
        hidden_exposure(cells, state.z[:, k], tally.hidden[k])
        for d in range(len(cells.view_of) if state.shape[k] and tally.sizes[k] else 0):
            if tally.hidden[k, d]:
                rate = gamma_rate(state, tally, k, cells.view_of[d]) - tally.hidden[k, d]
                _impute(rng, cells, state, tally, k, d, tally.hidden[k, d] / rate)


@routine
def follow(
    rng: Generator, cells: Cells, state: State, tally: Tally, n: int, k: int, on: bool
) -> None:
    """Row n, whose exposure is out of the tally, has just taken up or dropped feature k."""
    exposure = cells.exposure[n]
    for i in range(cells.gap_starts[n], cells.gap_starts[n + 1]):
        d = cells.gaps[i]
        if on:
            rate = gamma_rate(state, tally, k, cells.view_of[d])
            _impute(rng, cells, state, tally, k, d, exposure / rate)
        elif tally.imputed[k, d]:
            own = rng.binomial(int(tally.imputed[k, d]), min(exposure / tally.hidden[k, d], 1.0))
            tally.imputed[k, d] -= own
            add_count(cells, tally, k, d, -own)
        tally.hidden[k, d] += exposure if on else -exposure
