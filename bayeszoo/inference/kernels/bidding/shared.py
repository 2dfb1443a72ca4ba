"""Bids that share an unseen level within an auction, which is summed out on a lattice.

The density of a log bid is tabulated once for each number of bidders. The lattice's step is a
whole number of the table's, so a bid has the same interpolation weights at every level, and with
the table dealt into `_PHASES` rows it reads two runs of adjacent numbers.
"""

import math

import numpy as np

from bayeszoo.inference.kernels.bidding.equilibrium import (
    ERRORS,
    STEP,
    cells,
    proper,
    shade,
    stray,
    to_mass,
    unshade,
)
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, inline_simd, kernel, routine, simd
from bayeszoo.inference.kernels.special import exp, log

LEAST_SHARED = 1.5
"""An sd of the level, in sds of the noise, below which the lattice could not resolve it."""

_PHASES = 4
_FINE = 0.5  # the table's step, in sds of the noise
_REACH, _PAD, _BLOCK = 11, 16, 16
# Cubic spreading and linear reading add a third and a sixth of a squared step to the variance.
_BLUR = np.exp(-0.5 * np.arange(-_REACH, _REACH + 1) ** 2 / (_FINE**-2 - 0.5))
_BLUR /= _BLUR.sum()
_NEGLIGIBLE = 1e-9


@inline
def _blocks(count: int) -> int:
    """Rounded up, which saves the vector loops their scalar tails."""
    return (count + _BLOCK - 1) // _BLOCK * _BLOCK


@inline
def _spline(f: float) -> tuple[float, float, float, float]:
    g = 1 - f
    return g * g * g / 6, 2 / 3 - f * f * (1 - f / 2), 2 / 3 - g * g * (1 - g / 2), f * f * f / 6


@simd
def _blur(given: Floats, blurred: Floats) -> None:
    """Add the noise. `given` is longer by `_REACH` at each end. It is its own adjoint."""
    blurred[:] = 0.0
    for tap in range(len(_BLUR)):
        run, weight = given[tap:], _BLUR[tap]
        for i in range(len(blurred)):
            blurred[i] += weight * run[i]


@routine
def _spread(mass: Floats, place: Floats, heap: Floats) -> None:
    heap[:] = 0.0
    for j in range(len(mass)):
        i = int(place[j])
        for tap, weight in enumerate(_spline(place[j] - i)):
            heap[_REACH + i - 1 + tap] += mass[j] * weight


@routine
def _gather(mass: Floats, place: Floats, by: Floats, by_mass: Floats, by_place: Floats) -> None:
    """The adjoint of `_spread`."""
    for j in range(len(mass)):
        i = int(place[j])
        f, a, b, c, d = place[j] - i, by[i - 1], by[i], by[i + 1], by[i + 2]
        weights = _spline(f)
        by_mass[j] += weights[0] * a + weights[1] * b + weights[2] * c + weights[3] * d
        slope = (b - a) * (1 - f) ** 2 / 2 + (c - b) * (0.5 + f * (1 - f)) + (d - c) * f * f / 2
        by_place[j] = mass[j] * slope


@inline_simd
def _times(product: Floats, left: Floats, right: Floats, a: float, b: float, count: int) -> None:
    for k in range(count):
        product[k] *= 1.0 + a * left[k] + b * right[k]


@inline_simd
def _credit(
    joint: Floats,
    left: Floats,
    right: Floats,
    by_left: Floats,
    by_right: Floats,
    a: float,
    b: float,
    scale: float,
    count: int,
) -> None:
    """The adjoint of `_times`."""
    for k in range(count):
        others = scale * joint[k] / (1.0 + a * left[k] + b * right[k])
        by_left[k] += a * others
        by_right[k] += b * others


@simd
def _weigh(
    product: Floats, top: float, step: float, mean: float, sd: float, wide: float
) -> tuple[float, float, float]:
    """Multiply by the levels' prior. Return the sum of its excess over 1, and two moments."""
    total, first, second = 1.0, 0.0, 0.0
    height, inverse = (1 - ERRORS) * step / (sd * math.sqrt(2 * math.pi)), 1 / sd
    for k in range(len(product)):
        level = top - step * np.int32(k)
        z = (level - mean) * inverse
        normal = height * exp(-0.5 * z * z)
        prior, excess = normal + step * stray(level, wide), product[k] - 1.0
        total += prior * excess
        first += normal * excess * z
        second += normal * excess * (z * z - 1.0)
        product[k] *= prior
    return total, first, second


@kernel
def shared_density(
    mass: Floats,
    mean: Floats,
    sd: float,
    bids: Floats,
    offset: Floats,
    starts: Ints,
    bidders: Ints,
    rules: Floats,
    chances: Floats,
) -> tuple[float, Floats, Floats, float, Floats, Floats]:
    """The log density, its derivatives in the first three arguments, and each auction's term.

    Given uniform `chances`, one an auction, the last result is a draw of the levels; NaN where
    all the bids are errors. Densities are held relative to that of all being errors.
    """
    low, noise, sign, shaded, wide = rules[0], rules[1], rules[2], rules[3] > 0, rules[5]
    size, count, kinds = len(mass), len(mean), bidders.max() + 1
    by_mass, by_mean, by_sd = np.zeros(size), np.zeros(count), 0.0
    terms, levels = np.full(count, -np.inf), np.full(len(chances), np.nan)
    if not proper(mass):
        return -np.inf, by_mass, by_mean, by_sd, terms, levels
    fine = _FINE * noise
    origin, step = low - _PAD * fine, _PHASES * fine
    columns = (int(size * STEP / _FINE) + 2 * _PAD) // _PHASES + 1
    length = _PHASES * columns + 1

    values, below, fall = cells(mass, rules)
    used, first, last = np.zeros(kinds), np.zeros(kinds, np.int64), np.zeros(kinds, np.int64)
    for n in bidders:
        used[n] = 1
    kept, place, edge = (
        np.empty((kinds, size)),
        np.empty((kinds, size)),
        np.empty((kinds, size + 1)),
    )
    table = np.zeros((kinds, _PHASES + 1, columns + _BLOCK))
    heap, line = np.empty(length + 2 * _REACH), np.empty(length)
    for n in range(kinds):
        if not used[n]:
            continue
        shade(values, fall, n, kept[n], edge[n])
        for j in range(size):
            bid = (edge[n, j] + edge[n, j + 1]) / 2 if shaded else values[j]
            place[n, j] = (sign * log(bid) - origin) / fine
        _spread(mass, place[n], heap)
        _blur(heap, line)
        for j in range(columns):
            for phase in range(_PHASES + 1):
                table[n, phase, j] = line[_PHASES * j + phase]
            if line[_PHASES * j] + line[_PHASES * j + _PHASES] > _NEGLIGIBLE:
                first[n], last[n] = first[n] if last[n] else j, j + 1

    knot, weight, own = np.empty(len(bids), np.int64), np.empty(len(bids)), np.empty(len(bids))
    share = np.empty(len(bids))
    for at in range(count):
        for i in range(starts[at], starts[at + 1]):
            share[i] = offset[at]
    for i in range(len(bids)):
        logged = log(bids[i])
        y = sign * (logged - share[i])
        error, position = stray(y, wide), (y - origin) / fine
        floor = np.floor(position)
        knot[i], share[i] = np.int32(floor), position - floor
        weight[i], own[i] = (1 - ERRORS) / (fine * error), log(error) - logged
    product = np.empty((knot.max() - knot.min()) // _PHASES + columns + 3 * _BLOCK)
    by_table = np.zeros(table.shape)
    for at in range(count):
        n, least, most, errors = bidders[at], knot[starts[at]], knot[starts[at]], 0.0
        for i in range(starts[at], starts[at + 1]):
            least, most, errors = min(least, knot[i]), max(most, knot[i]), errors + own[i]
        rows, by_rows, j, run = table[n], by_table[n], first[n], _blocks(last[n] - first[n])
        highest = most // _PHASES
        window = product[: _blocks(highest - least // _PHASES + run)]
        window[:] = 1.0
        for i in range(starts[at], starts[at + 1]):
            phase, part = knot[i] % _PHASES, window[highest - knot[i] // _PHASES :]
            b = weight[i] * share[i]
            _times(part, rows[phase, j:], rows[phase + 1, j:], weight[i] - b, b, run)
        top = step * (highest - j)
        total, by_centre, by_spread = _weigh(window, top, step, sign * mean[at], sd, wide)
        terms[at], by_mean[at] = errors + math.log(total), sign * by_centre / (total * sd)
        by_sd += by_spread / (total * sd)
        for i in range(starts[at], starts[at + 1]):
            phase, part = knot[i] % _PHASES, window[highest - knot[i] // _PHASES :]
            b = weight[i] * share[i]
            _credit(
                part, rows[phase, j:], rows[phase + 1, j:], by_rows[phase, j:],
                by_rows[phase + 1, j:], weight[i] - b, b, 1 / total, run,
            )  # fmt: skip
        if len(chances):
            left = chances[at] * total
            for k in range(len(window)):
                left -= window[k]
                if left < 0:
                    levels[at] = sign * (top - step * k)
                    break

    by_place, by_fall, by_edge = np.empty(size), np.zeros(size), np.empty(size + 1)
    for n in range(kinds):
        if not used[n]:
            continue
        heap[:] = 0.0
        for j in range(columns):
            for phase in range(_PHASES + 1):
                heap[_REACH + _PHASES * j + phase] += by_table[n, phase, j]
        _blur(heap, line)
        _gather(mass, place[n], line, by_mass, by_place)
        if shaded:
            by_edge[0] = 0.0
            for j in range(size):
                by_edge[j + 1] = by_place[j] * sign / (fine * (edge[n, j] + edge[n, j + 1]))
                by_edge[j] += by_edge[j + 1]
            unshade(values, n, kept[n], edge[n], by_edge, by_fall)
    to_mass(below, by_fall, np.zeros(size + 1), by_mass)
    return terms.sum(), by_mass, by_mean, by_sd, terms, levels
