"""Each row's features, weighed by what the other rows say of the loadings."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.factor_bound.tables import add_up, count_behind, log_of_any
from bayeszoo.inference.kernels.factors.state import Cells, Flags
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine, simd

_PASSES = 4
_LEAST_GAIN = 1e-6


class Loadings(NamedTuple):
    """Their Gamma factors, and the weights by which the counts in those were shared out."""

    shapes: Floats
    rates: Floats
    weights: Floats
    prior_shapes: Floats  # (slot,)
    prior_rates: Floats  # (slot,)


class _Row(NamedTuple):
    counts: Floats  # (cell,) of those that are not zero
    adds: Floats  # (slot, cell): to their rates
    costs: Floats  # (slot,): what it adds to all known cells, less its prior log odds
    binary: bool


@simd
def _score(row: _Row, rates: Floats, k: int, sign: float) -> float:
    """The log likelihood, but for its linear term, once slot k is added `sign` times."""
    total, adds, counts = 0.0, row.adds[k], row.counts
    if row.binary:
        for c in range(len(counts)):
            total += log_of_any(abs(rates[c] + sign * adds[c]))
    else:
        for c in range(len(counts)):
            total += counts[c] * special.log(abs(rates[c] + sign * adds[c]))
    return total


@routine
def _flip(row: _Row, pattern: Flags, rates: Floats, k: int) -> None:
    sign, adds = 1.0 - 2.0 * pattern[k], row.adds[k]
    pattern[k] = sign > 0
    for c in range(len(row.counts)):
        rates[c] = abs(rates[c] + sign * adds[c])


@routine
def _climb(row: _Row, pattern: Flags, rates: Floats, barred: int, gains: Floats) -> float:
    """Flip slots until none gains, and return the score. `gains` gets what each flip would add."""
    score, k, calm = _score(row, rates, 0, 0.0), 0, 0
    for _ in range(_PASSES * len(pattern)):
        if calm == len(pattern) - 1:
            break
        k, calm = k % (len(pattern) - 1) + 1, calm + 1
        if k != barred:
            sign = 1.0 - 2.0 * pattern[k]
            flipped = _score(row, rates, k, sign)
            gains[k] = flipped - score - sign * row.costs[k]
            if gains[k] > _LEAST_GAIN:
                _flip(row, pattern, rates, k)
                score, gains[k], calm = flipped, -gains[k], 1
    for k in range(len(pattern)):
        score -= pattern[k] * row.costs[k]
    return score


@routine
def _leave_out(
    cells: Cells, n: int, pattern: Flags, q: Loadings, sums: Floats, row: _Row, room: Floats
) -> None:
    """Take row n's own shares and exposure out of the slots that it has."""
    columns, exposure = cells.columns[cells.starts[n] : cells.starts[n + 1]], cells.exposure[n]
    add_up(pattern, 0, q.weights, columns, room)
    for c in range(len(columns)):
        room[c] = (count_behind(exposure * room[c]) if cells.binary else row.counts[c]) / room[c]
    for k in range(len(pattern)):
        if pattern[k]:
            # The zeros take the slot's mean rate for their own, so as not to be visited.
            rate, zeros, others = sums[0, k] / sums[1, k], row.costs[k], 0.0
            for c in range(len(columns)):
                d = columns[c]
                shape = max(q.shapes[d, k] - room[c] * q.weights[d, k], q.prior_shapes[k])
                zeros -= row.adds[k, c]
                row.adds[k, c] = exposure * shape / max(q.rates[d, k] - exposure, q.prior_rates[k])
                others += row.adds[k, c]
            row.costs[k] = others + zeros * rate / max(rate - exposure, q.prior_rates[k])


@kernel
def choose(
    cells: Cells, q: Loadings, z: Flags, odds: Floats, barred: int, swap: bool
) -> tuple[Floats, Floats]:
    """Move each row of `z` to a pattern that no flip improves.

    `odds` are by (whether the row has it, slot). With a `barred` slot, only the rows that have it
    move, and they lose it. With `swap`, a row also tries to do without each of its features.
    Returns by (row, slot) what a flip would gain, and by slot what its rows lose without it.
    """
    slots, longest = z.shape[1], np.diff(cells.starts).max()
    means, sums = q.shapes / q.rates, np.zeros((2, slots))
    for d in range(len(means)):
        for k in range(slots):
            sums[0, k] += q.shapes[d, k]
            sums[1, k] += means[d, k]
    adds, costs, room = np.empty((slots, longest)), np.empty(slots), np.empty((3, longest))
    gains, losses = np.zeros(z.shape), np.zeros(slots)
    rates, other_rates = room[0], room[1]
    other, other_gains = np.empty(slots, np.uint8), np.zeros(slots)
    for n in range(len(z)):
        pattern, exposure, start = z[n], cells.exposure[n], cells.starts[n]
        if barred and not pattern[barred]:
            continue
        row = _Row(room[2, : cells.starts[n + 1] - start], adds, costs, cells.binary)
        for c in range(len(row.counts)):
            row.counts[c], d = cells.counts[start + c], cells.columns[start + c]
            for k in range(slots):
                adds[k, c] = exposure * means[d, k]
        for k in range(slots):
            costs[k] = exposure * sums[1, k]
        for d in cells.gaps[cells.gap_starts[n] : cells.gap_starts[n + 1]]:
            for k in range(slots):
                costs[k] -= exposure * means[d, k]
        _leave_out(cells, n, pattern, q, sums, row, rates)
        rates[:] = 0.0
        for k in range(slots):
            costs[k] -= odds[pattern[k], k]
            wanted, pattern[k] = pattern[k] and not (k and k == barred), 0
            if wanted:
                _flip(row, pattern, rates, k)
        score = _climb(row, pattern, rates, barred, gains[n])
        for k in range(1, slots if swap else 0):
            if pattern[k]:
                _copy(pattern, other)
                _copy(rates, other_rates)
                _flip(row, other, other_rates, k)
                without = _climb(row, other, other_rates, k, other_gains)
                losses[k] += max(score - without, 0.0)
                if without > score:
                    _copy(other, pattern)
                    _copy(other_rates, rates)
                    score = _climb(row, pattern, rates, barred, gains[n])
    return gains, losses


@routine
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def draw_rows(
    rng: Generator, z: Flags, options: Ints, sizes: Ints, every: int, kept: Flags
) -> None:
    """Draw each row's flip from its equally likely `options`, of which 0 flips nothing.

    `sizes`, by (draw, slot), and `kept`, by (every so many draws, row, slot), start as `z` has it.
    """
    for n in range(len(z)):
        for draw in range(len(sizes) if options[n].any() else 0):
            k = options[n, int(rng.random() * options.shape[1])]
            if k:
                sizes[draw, k] += -1 if z[n, k] else 1
                if draw % every == 0:
                    kept[draw // every, n, k] = 1 - z[n, k]
