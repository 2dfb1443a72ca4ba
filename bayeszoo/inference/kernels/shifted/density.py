"""The log density of very many rows, at a cost that does not grow with the components.

Within a cell an eighth of sigma wide, the density is a normal times a power series whose
remainder is below 1e-11. A cell's series is made when a row first falls in it.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel, routine

_CELLS_PER_SIGMA = 8
_TERMS = 12
_REACH = 0.6  # the largest argument of an exponential that so many terms can take
_INVISIBLE = -30.0
_CENTRE, _HEIGHT, _SLOPE, _EXPANDS = range(_TERMS, _TERMS + 4)
_NO_CELL = -(2**62)


class Rows(NamedTuple):
    """Values, and where they belong."""

    values: Floats
    counts: Floats  # the individuals that each stands for
    stratum: Ints  # by row
    classes: Ints  # by stratum
    features: Floats  # (class, feature)


class Cells(NamedTuple):
    """One mixture's series, held by class and by cell number modulo a power of two."""

    log_weights: Floats
    means: Floats  # (class, slot), in units of sigma
    sigma: float
    held: Ints
    series: Floats
    spare: Floats
    work: Floats


@kernel
def make_cells(features: Floats, log_weights: Floats, coefs: Floats, sigma: float) -> Cells:
    """A mixture with no series made yet."""
    classes, room = len(features), 512 if len(features) > 8 else 4096
    return Cells(
        log_weights,
        features @ coefs.T / sigma,
        sigma,
        np.full((classes, room), _NO_CELL),
        np.empty((classes, room, _TERMS + 4)),
        np.empty(_TERMS + 4),
        np.empty(len(log_weights)),
    )


@routine
def _expand(cells: Cells, of_class: int, centre: float, series: Floats) -> None:
    """Fill `series` around `centre`, relative to the component that is highest there."""
    means, heights, top, highest = cells.means[of_class], cells.work, -math.inf, 0
    for slot in range(len(means)):
        heights[slot] = cells.log_weights[slot] - 0.5 * (means[slot] - centre) ** 2
    for slot in range(len(means)):
        if heights[slot] > top:
            top, highest = heights[slot], slot
    for n in range(_TERMS):
        series[n] = 0.0
    series[_CENTRE], series[_HEIGHT], series[_SLOPE] = centre, top, means[highest] - centre
    series[_EXPANDS] = 1.0
    for slot in range(len(means)):
        gap = means[slot] - means[highest]
        reach = abs(gap) / (2 * _CELLS_PER_SIGMA)
        if heights[slot] - top + reach > _INVISIBLE:
            series[_EXPANDS] *= reach < _REACH
            term = special.exp(heights[slot] - top)
            for n in range(_TERMS):
                series[n] += term
                term *= gap * (1 / (n + 1))


@inline
def _evaluate(series: Floats, x: float) -> tuple[float, float, float]:
    """The log of the normal, the series, and nearly the log density's slope."""
    u, c = x - series[_CENTRE], series
    u2 = u * u
    low = c[0] + u * c[1] + u2 * (c[2] + u * c[3])
    middle = c[4] + u * c[5] + u2 * (c[6] + u * c[7])
    high = c[8] + u * c[9] + u2 * (c[10] + u * c[11])
    value = low + u2 * u2 * (middle + u2 * u2 * high)
    slope = series[_SLOPE] - u + (c[1] + u * (2 * c[2] + 3 * u * c[3])) / value
    return series[_HEIGHT] + u * series[_SLOPE] - 0.5 * u2, value, slope


@inline
def at(cells: Cells, of_class: int, x: float) -> tuple[float, float, float]:
    """`_evaluate` at `x` sigmas."""
    cell = math.floor(x * _CELLS_PER_SIGMA)
    place = cell & (cells.held.shape[1] - 1)
    series = cells.series[of_class, place]
    if cells.held[of_class, place] != cell:
        cells.held[of_class, place] = cell
        _expand(cells, of_class, (cell + 0.5) / _CELLS_PER_SIGMA, series)
    if not series[_EXPANDS]:  # between components so far apart that the density has a kink
        series = cells.spare
        _expand(cells, of_class, x, series)
    return _evaluate(series, x)


@inline
def _log_norm(cells: Cells) -> float:
    return math.log(cells.sigma) + 0.5 * math.log(2 * math.pi)


@routine
def add_scores(cells: Cells, rows: Rows, shift: Floats, scores: Floats) -> float:
    """The log likelihood. Adds nearly its slope in each stratum's shift to `scores`."""
    total, product, size, unit = 0.0, 1.0, 0.0, 1 / cells.sigma
    for i in range(len(rows.values)):
        stratum, count = rows.stratum[i], rows.counts[i]
        x = (rows.values[i] - shift[stratum]) * unit
        height, value, slope = at(cells, rows.classes[stratum], x)
        scores[stratum] -= count * slope * unit
        size += count
        if count == 1:
            total, product = total + height, product * value
        else:
            total += count * (height + math.log(value))
        if i & 63 == 0:
            total, product = total + math.log(product), 1.0
    return total + math.log(product) - size * _log_norm(cells)


@kernel
def log_likelihood(
    rows: Rows, shift: Floats, log_weights: Floats, coefs: Floats, sigma: float
) -> float:
    """Of all the rows."""
    cells = make_cells(rows.features, log_weights, coefs, sigma)
    return add_scores(cells, rows, shift, np.zeros(len(shift)))


@kernel
def log_densities(
    rows: Rows, shifts: Floats, log_weights: Floats, coefs: Floats, sigmas: Floats
) -> Floats:
    """(draw, row), of one individual, from parameters with the draws along their first axis."""
    out = np.empty((len(sigmas), len(rows.values)))
    for draw in range(len(sigmas)):
        cells = make_cells(rows.features, log_weights[draw], coefs[draw], sigmas[draw])
        _fill(cells, rows, shifts[draw], out[draw])
    return out


@routine
def _fill(cells: Cells, rows: Rows, shift: Floats, out: Floats) -> None:
    log_norm = _log_norm(cells)
    for i in range(len(out)):
        x = (rows.values[i] - shift[rows.stratum[i]]) / cells.sigma
        height, value, _ = at(cells, rows.classes[rows.stratum[i]], x)
        out[i] = height + math.log(value) - log_norm


@routine
def information(cells: Cells, of_class: int) -> float:
    """One row's Fisher information about its shift, by three-point Gauss-Hermite quadrature."""
    total = 0.0
    for slot in range(len(cells.log_weights)):
        if cells.log_weights[slot] > -12:
            for node in range(-1, 2):
                slope = at(cells, of_class, cells.means[of_class, slot] + node * math.sqrt(3))[2]
                total += math.exp(cells.log_weights[slot]) * slope**2 * (1 if node else 4) / 6
    return total / cells.sigma**2
