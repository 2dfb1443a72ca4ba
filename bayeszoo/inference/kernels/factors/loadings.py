"""The loadings and their prior, given the shares."""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.draws import slice_sample
from bayeszoo.inference.kernels.factors.gaps import hidden_exposure
from bayeszoo.inference.kernels.factors.state import Cells, State, Tally, expected_total, gamma_rate
from bayeszoo.inference.kernels.jit import Floats, inline, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered


@routine
def log_rising(base: float, steps: float) -> float:
    """`log(base (base + 1) ... (base + steps - 1))`."""
    if steps > 12:
        return math.lgamma(base + steps) - math.lgamma(base)
    product = 1.0
    for step in range(int(steps)):
        product *= base + step
    return special.log(product)


@inline
def log_exposed(shape: float, rate: float, exposure: float, count: float) -> float:
    """The part of a negative binomial's log probability that depends on the Gamma's rate."""
    return -shape * math.log1p(exposure / rate) - count * math.log(rate + exposure)


@routine
def _given_rate(
    cells: Cells, state: State, tally: Tally, v: int, shape: float, mean: float
) -> float:
    value = 0.0
    for k in range(state.features):
        if tally.sizes[k]:
            whole = shape * cells.widths[v]
            value += log_exposed(whole, shape / mean, tally.exposed[k], tally.totals[k, v])
    return value


@routine
def _of_mean(log_mean: float, context: tuple[Cells, State, Tally, int]) -> float:
    cells, state, tally, v = context
    value = _given_rate(cells, state, tally, v, state.shape[0], math.exp(log_mean))
    return value + log_powered(state.mean_laws[v], log_mean)


@routine
def _of_shape(log_shape: float, context: tuple[Cells, State, Tally, Floats]) -> float:
    cells, state, tally, tallies = context
    shape, value = math.exp(log_shape), log_powered(state.shape_law, log_shape)
    for v in range(len(cells.widths)):
        value += _given_rate(cells, state, tally, v, shape, state.mean[0, v])
    for count in range(1, len(tallies)):
        value += tallies[count] * log_rising(shape, float(count)) if tallies[count] else 0.0
    for k in range(state.features if tallies[0] else 0):
        for large in tally.counts[k, : len(cells.view_of) if tally.sizes[k] else 0]:
            value += log_rising(shape, large) if large >= len(tallies) else 0.0
    return value


@routine
def redraw_prior(rng: Generator, cells: Cells, state: State, tally: Tally, tallies: Floats) -> None:
    """Update the features' shape and means, given a tally in which hidden cells are imputed.

    `tallies` is room to note how often each small count occurs and, at 0, any larger one.
    """
    for v in range(len(cells.widths)):
        if state.mean_laws[v, 0] != FIXED:
            drawn = slice_sample(
                rng, _of_mean, math.log(state.mean[0, v]), (cells, state, tally, v)
            )
            state.mean[: state.features, v] = math.exp(drawn)
    if state.shape_law[0] != FIXED:
        tallies[:] = 0.0
        for k in range(state.features):
            for count in tally.counts[k, : len(cells.view_of) if tally.sizes[k] else 0]:
                tallies[int(count) if count < len(tallies) else 0] += count > 0
        context = cells, state, tally, tallies
        drawn = slice_sample(rng, _of_shape, math.log(state.shape[0]), context)
        state.shape[: state.features] = math.exp(drawn)


@routine
def redraw(rng: Generator, cells: Cells, state: State, tally: Tally, hidden: Floats) -> None:
    """Draw the loadings that are not held, given a tally in which nothing is imputed."""
    for k in range(len(state.shape)):
        if not state.shape[k]:
            continue
        logs, loadings = state.log_loadings[k], state.loadings[k]
        hidden_exposure(cells, state.z[:, k], hidden)
        for d in range(len(logs)):
            # As `log_gamma` does, with the logs left to a loop that runs in vector registers.
            shape = state.shape[k] + tally.counts[k, d]
            logs[d] = -rng.standard_exponential() / shape if shape < 1 else 0.0
            rate = gamma_rate(state, tally, k, cells.view_of[d]) - hidden[d]
            loadings[d] = rng.standard_gamma(shape + (shape < 1)) / rate
        for d in range(len(logs)):
            logs[d] += special.log(loadings[d])
            loadings[d] = special.exp(logs[d])
        tally.sums[k] = 0.0
        for d in range(len(logs)):
            tally.sums[k] += loadings[d]


@routine
def log_likelihood(cells: Cells, state: State, tally: Tally, rates: Floats) -> float:
    """Of the known cells, given the loadings. `rates` is room for one row."""
    value = -cells.log_factorials
    for n in range(len(state.z)):
        columns = cells.columns[cells.starts[n] : cells.starts[n + 1]]
        counts = cells.counts[cells.starts[n] : cells.starts[n + 1]]
        rates[: len(columns)] = 0.0
        for k in range(len(state.shape)):
            if state.z[n, k]:
                value -= expected_total(cells, state, tally, n, k)
                for c in range(len(columns)):
                    rates[c] += state.loadings[k, columns[c]] * cells.exposure[n]
        for c in range(len(columns)):
            if not rates[c] > 0:
                return -math.inf
            if cells.binary:
                value += rates[c] + special.log(special.chance_of_any(rates[c]))
            else:
                value += counts[c] * special.log(rates[c])
    return value
