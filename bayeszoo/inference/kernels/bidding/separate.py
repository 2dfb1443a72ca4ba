"""Bids that are independent given the covariates: under a reserve, or one price an auction.

Each auction may have a reserve and so a bid function of its own. Nothing is tabulated in the bids,
then: each sums the normals of the cells that lie near it.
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
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel, routine, simd
from bayeszoo.inference.kernels.special import exp, log

_REACH = 6.5  # sds of the noise
_RARE = 1e-12  # the chance of no bid under a reserve that excludes nobody


@inline
def _ranked(below: float, bidders: int, rank: float) -> tuple[float, float]:
    """The cdf of any value (rank 0), the best or the second best; and its slope in `below`."""
    if rank == 0 or bidders < 2:
        return below, 1.0
    power = exp((bidders - 2) * log(below))
    if rank == 1:
        return power * below * below, bidders * power * below
    slope = bidders * (bidders - 1) * power * (1 - below)
    return power * below * (bidders - (bidders - 1) * below), slope


@routine
def _passing(logs: Floats, y: float) -> int:
    low, high = 0, len(logs)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if logs[middle] < y else (low, middle)
    return low


@simd
def _normals(logs: Floats, mass: Floats, y: float, noise: float, bell: Floats) -> float:
    total, height = 0.0, (1 - ERRORS) / (noise * math.sqrt(2 * math.pi))
    for j in range(len(logs)):
        z = (y - logs[j]) / noise
        bell[j] = height * exp(-0.5 * z * z)
        total += mass[j] * bell[j]
    return total


@simd
def _credit(
    logs: Floats,
    mass: Floats,
    y: float,
    noise: float,
    bell: Floats,
    total: float,
    by_logs: Floats,
    by_mass: Floats,
) -> float:
    """The adjoint of the log of `_normals`. Return the derivative in a shift of all the `logs`."""
    shift = 0.0
    for j in range(len(logs)):
        by_mass[j] += bell[j] / total
        pull = mass[j] * bell[j] * (y - logs[j]) / (total * noise * noise)
        by_logs[j] += pull
        shift += pull
    return shift


@simd
def _lift(
    edge: Floats, middle: Floats, gap: float, out: float, rivals: int, sign: float, logs: Floats
) -> None:
    """A reserve lifts a bid by its `gap`, times the chance that all the beaten rivals are out."""
    for j in range(len(logs)):
        alone = exp(rivals * min(out - middle[j], 0.0))
        logs[j] = sign * log((edge[j] + edge[j + 1]) / 2 + gap * alone)


@simd
def _unlift(
    edge: Floats,
    middle: Floats,
    gap: float,
    out: float,
    rivals: int,
    sign: float,
    by_logs: Floats,
    by_bid: Floats,
    by_middle: Floats,
) -> tuple[float, float]:
    """The adjoint of `_lift`. Return the derivatives in `gap` and `out`."""
    by_gap, by_out = 0.0, 0.0
    for j in range(len(by_logs)):
        alone = exp(rivals * min(out - middle[j], 0.0))
        pull = by_logs[j] * sign / ((edge[j] + edge[j + 1]) / 2 + gap * alone)
        by_power = pull * gap * alone * rivals if out < middle[j] else 0.0
        by_bid[j] += pull
        by_middle[j] -= by_power
        by_gap += pull * alone
        by_out += by_power
    return by_gap, by_out


@kernel
def separate_density(
    mass: Floats,
    mean: Floats,
    bids: Floats,
    offset: Floats,
    reserve: Floats,
    starts: Ints,
    bidders: Ints,
    rules: Floats,
    chances: Floats,
) -> tuple[float, Floats, Floats, Floats, Floats]:
    """The log density, its derivatives in the first two arguments, and each auction's term.

    A bid or a reserve of 0 is none. Given uniform `chances`, one a bid, the last result is a draw
    of each one's value, relative to its auction's level; NaN for an error.
    """
    low, noise, sign, shaded, wide = rules[0], rules[1], rules[2], rules[3] > 0, rules[5]
    size, count, kinds, step = len(mass), len(mean), bidders.max() + 1, STEP * noise
    by_mass, by_mean = np.zeros(size), np.zeros(count)
    terms, drawn = np.zeros(count), np.full(len(chances), np.nan)
    if not proper(mass):
        return -np.inf, by_mass, by_mean, np.full(count, -np.inf), drawn

    values, below, fall = cells(mass, rules)
    middle, used = np.empty(size), np.zeros(kinds)
    for j in range(size):
        middle[j] = log((below[j] + below[j + 1]) / 2)
    for n in bidders:
        used[n] = 1
    kept, plain, seen = np.empty((kinds, size)), np.empty((kinds, size)), np.empty((kinds, size))
    shape = kinds, size + 1
    edge, cdf, slope = np.empty(shape), np.zeros(shape), np.zeros(shape)
    for n in range(kinds):
        if not used[n]:
            continue
        shade(values, fall, n, kept[n], edge[n])
        for j in range(size):
            plain[n, j] = sign * log((edge[n, j] + edge[n, j + 1]) / 2 if shaded else values[j])
            cdf[n, j + 1], slope[n, j + 1] = _ranked(below[j + 1], n, rules[4])
            seen[n, j] = cdf[n, j + 1] - cdf[n, j]

    by_plain, by_seen, by_bid = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    by_edge, by_cdf, by_below = np.zeros(shape), np.zeros(shape), np.zeros(size + 1)
    lifted, by_lifted = np.empty(size), np.empty(size)
    bell, by_middle = np.empty(size), np.zeros(size)
    for at in range(count):
        n, centre = bidders[at], sign * mean[at]
        cut = (sign * (log(reserve[at]) - offset[at]) - centre - low) / step if reserve[at] else 0.0
        inside = 0 < cut < size
        cut = min(cut, size - 1e-9) if cut > 0 else 0.0
        c = int(cut)
        f, lifts = cut - c, shaded and cut > 0
        logs, by_logs, own, by_own = plain[n, c:], by_plain[n, c:], seen[n, c:], by_seen[n, c:]
        limit, excluded, gap = exp(sign * (low + cut * step)), below[c] + f * mass[c], 0.0
        if lifts:
            logs, by_logs = lifted[c:], by_lifted[c:]
            gap, by_logs[:] = limit - (1 - f) * edge[n, c] - f * edge[n, c + 1], 0.0
            _lift(edge[n, c:], middle[c:], gap, log(excluded), n - 1, sign, logs)
        # The cell that the reserve cuts counts in part, for this auction.
        whole, earlier, by_cut, by_centre = own[0], by_own[0], 0.0, 0.0
        own[0], by_own[0], least = (1 - f) * whole, 0.0, logs[0]
        if not shaded:
            logs[0], by_logs[0] = least + f * step / 2, 0.0
        for i in range(starts[at], starts[at + 1]):
            if not bids[i]:
                chance = cdf[n, c] + f * whole + _RARE
                terms[at] += math.log((1 - ERRORS) * chance)
                by_cdf[n, c] += (1 - f) / chance
                by_cdf[n, c + 1] += f / chance
                by_cut += whole / chance
                continue
            logged = log(bids[i])
            y = sign * (logged - offset[at]) - centre
            a, b = _passing(logs, y - _REACH * noise), _passing(logs, y + _REACH * noise)
            total = stray(y + centre, wide) + _normals(logs[a:b], own[a:], y, noise, bell)
            terms[at] += math.log(total) - logged
            by_centre += _credit(logs[a:b], own[a:], y, noise, bell, total, by_logs[a:], by_own[a:])
            if len(chances):
                left = chances[i] * total
                for j in range(a, b):
                    left -= own[j] * bell[j - a]
                    if left < 0:
                        drawn[i] = values[c + j]
                        break
        by_cut += (0.0 if shaded else by_logs[0] * step / 2) - by_own[0] * whole
        own[0], by_own[0], logs[0] = whole, earlier + (1 - f) * by_own[0], least
        if lifts:
            by_gap, by_out = _unlift(
                edge[n, c:], middle[c:], gap, log(excluded), n - 1, sign, by_logs, by_bid[n, c:],
                by_middle[c:],
            )  # fmt: skip
            by_edge[n, c] -= (1 - f) * by_gap
            by_edge[n, c + 1] -= f * by_gap
            by_below[c] += by_out / excluded
            by_mass[c] += f * by_out / excluded
            by_cut += by_gap * (limit * sign * step - edge[n, c + 1] + edge[n, c])
            by_cut += by_out * mass[c] / excluded
        by_mean[at] = sign * (by_centre - (by_cut / step if inside else 0.0))

    by_fall = np.zeros(size)
    for n in range(kinds):
        if not used[n]:
            continue
        for j in range(size):
            by_below[j + 1] += (by_cdf[n, j + 1] + by_seen[n, j] - by_seen[n, j + 1]) * slope[
                n, j + 1
            ]
            half = by_bid[n, j] / 2 + by_plain[n, j] * sign / (edge[n, j] + edge[n, j + 1])
            by_edge[n, j] += half
            by_edge[n, j + 1] += half
        if shaded:
            unshade(values, n, kept[n], edge[n], by_edge[n], by_fall)
    for j in range(size):
        by_below[j] += by_middle[j] / (below[j] + below[j + 1])
        by_below[j + 1] += by_middle[j] / (below[j] + below[j + 1])
    to_mass(below, by_fall, by_below, by_mass)
    return terms.sum(), by_mass, by_mean, terms, drawn
