"""The latents behind cells that are not exact: their probabilities, bounds and draws.

A categorical cell is held through its winner's noise u: a losing level's latent less its mean lies
below u plus the winner's mean less its own. Given u, which no feature affects, every latent is
known to lie in an interval and nothing needs quadrature.
"""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept, truncated_normal
from bayeszoo.inference.kernels.features.state import (
    FIRST,
    FIRST_GAP,
    LEVELS,
    ORDERED,
    Cells,
    State,
    Work,
    add_scaled,
)
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, routine
from bayeszoo.inference.kernels.linalg import copy
from bayeszoo.inference.kernels.special import log_normal_interval

_REACH = 12.0  # a tail this much further out holds no mass that a float can show


@inline
def _finite(low: float, high: float) -> tuple[float, float]:
    """An interval's centre and half width, with its far ends brought in."""
    low = max(low, min(high, 0.0) - _REACH)
    high = min(high, max(low, 0.0) + _REACH)
    return 0.5 * (low + high), 0.5 * (high - low)


@inline
def log_mass(low: float, high: float) -> float:
    """Log of a standard normal's mass between two bounds, which may be infinite."""
    centre, half_width = _finite(low, high)
    return log_normal_interval(centre, half_width)


@inline
def _between(rng: Generator, low: float, high: float) -> float:
    centre, half_width = _finite(low, high)
    return truncated_normal(rng, centre, half_width)


@routine
def set_means(cells: Cells, state: State, work: Work) -> None:
    """Bring `mean` up to date."""
    for n in range(len(state.z)):
        mean = work.mean[n]
        copy(cells.offset[n % len(cells.offset)], mean)
        for slot in range(state.z.shape[1]):
            if state.z[n, slot]:
                add_scaled(1.0, state.weights[slot], mean)


@inline
def level_bounds(column: Ints, gaps: Floats, level: int) -> tuple[float, float]:
    """The thresholds around an ordinal level."""
    low, high = -math.inf, 0.0
    for i in range(level):
        last = i == column[LEVELS] - 2
        low, high = high, math.inf if last else high + gaps[column[FIRST_GAP] + i]
    return low, high


@routine
def set_thresholds(cells: Cells, gaps: Floats) -> None:
    """Bring the bounds of ordinal cells up to date."""
    for d in range(len(cells.labelled)):
        column = cells.labelled[d]
        for n in range(len(cells.code) if column[ORDERED] else 0):
            if cells.code[n, d] >= 0:
                bounds = level_bounds(column, gaps, cells.code[n, d])
                cells.low[n, column[FIRST]], cells.high[n, column[FIRST]] = bounds


@inline
def _hold_noise(cells: Cells, n: int, column: Ints, winner: int, noise: float) -> None:
    """The winner itself is unbounded, and keeps its noise nowhere but in the losers' bounds."""
    for c in range(column[FIRST], column[FIRST] + column[LEVELS]):
        cells.high[n, c] = math.inf if c == winner else noise


@routine
def read_winners(cells: Cells, work: Work) -> None:
    """Set each categorical cell's u from its latents and their means."""
    for d in range(len(cells.labelled)):
        column = cells.labelled[d]
        for n in range(0 if column[ORDERED] else len(cells.code)):
            if cells.code[n, d] >= 0:
                winner = column[FIRST] + cells.code[n, d]
                latent = work.y[n, winner] + cells.offset[n % len(cells.offset), winner]
                _hold_noise(cells, n, column, winner, latent - work.mean[n, winner])


@routine
def _log_win(mean: Floats, winner: int, noise: float) -> tuple[float, float]:
    """The log probability that the other levels lose to this u, and its slope."""
    value = slope = 0.0
    for c in range(len(mean)):
        if c != winner:
            lead = noise + mean[winner] - mean[c]
            mass = log_mass(-math.inf, lead)
            value += mass
            slope += math.exp(-0.5 * lead**2 - mass) / math.sqrt(2 * math.pi)
    return value, slope


@routine
def draw_winners(rng: Generator, cells: Cells, work: Work) -> None:
    """Draw each u exactly, by rejection from a tangent near the mode of its concave log density."""
    for d in range(len(cells.labelled)):
        column = cells.labelled[d]
        for n in range(0 if column[ORDERED] else len(cells.code)):
            winner = cells.code[n, d]
            if winner < 0:
                continue
            mean = work.mean[n, column[FIRST] : column[FIRST] + column[LEVELS]]
            low, high = 0.0, _log_win(mean, winner, 0.0)[1]
            while (high - low) * len(mean) > 0.5:
                middle = 0.5 * (low + high)
                rising = _log_win(mean, winner, middle)[1] > middle
                low, high = (middle, high) if rising else (low, middle)
            height, slope = _log_win(mean, winner, low)
            noise, kept = 0.0, False
            while not kept:
                noise = slope + rng.standard_normal()
                kept = accept(
                    rng, _log_win(mean, winner, noise)[0] - height - slope * (noise - low)
                )
            _hold_noise(cells, n, column, column[FIRST] + winner, noise)


@routine
def draw_latents(rng: Generator, cells: Cells, work: Work) -> None:
    """Draw `y` given the means, and move each u given the losing latents."""
    spare = len(work.sd) - 1
    for n in range(len(work.y)):
        y, mean, partner = work.y[n], work.mean[n], cells.partner[n]
        for c in range(spare):
            low, high, sd = cells.low[n, c], cells.high[n, c], work.sd[c]
            if low == high:
                y[c] = low
            elif not cells.known[n, c]:
                y[c] = mean[c] + sd * rng.standard_normal()
            elif partner[c] != c:
                lead = mean[c] - mean[partner[c]]
                y[c] = mean[c] + sd * _between(rng, (low - lead) / sd, (high - lead) / sd)
        for d in range(len(cells.labelled)):
            column = cells.labelled[d]
            if not column[ORDERED] and cells.code[n, d] >= 0:
                winner, best = column[FIRST] + cells.code[n, d], -math.inf
                for c in range(column[FIRST], column[FIRST] + column[LEVELS]):
                    best = best if c == winner else max(best, y[c])
                y[winner] = mean[winner] + _between(rng, best - mean[winner], math.inf)
        add_scaled(-1.0, cells.offset[n % len(cells.offset)], y)
