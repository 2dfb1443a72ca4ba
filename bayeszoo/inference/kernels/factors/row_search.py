"""A row's Poisson likelihood summed over its patterns of features, given the loadings.

The features are decided one at a time, and a partial pattern is weighed as if the undecided ones
were partly on, as far as a narrower search found them to be. Light patterns survive at random and
are weighted up, so the sum is unbiased however poor that guide, and exact while all patterns fit.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.kernels.beam import survival_level
from bayeszoo.inference.kernels.draws import log_normalise
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine, simd
from bayeszoo.inference.kernels.special import chance_of_any, exp, log, log_add

SEARCHES = 3
"""The last gives the sum, and each earlier one the next one's guide."""

_SCOUTS = 4  # the beam of the earlier searches
_TEMPER = 0.3  # the guide may be off by many nats, so differences in weight are played down
# Once the used slots are decided the weights are nearly true, and a pattern may go if it has less
# of them than this, over the beam's width.
_TOLERANCE = 0.5


class Rows(NamedTuple):
    """The rows' non-zero cells, and their places in a `Draw`."""

    starts: Ints  # (row + 1,) in the next two
    columns: Ints
    counts: Floats
    exposure: Floats
    kind: Ints
    context: Ints
    binary: bool  # whether a cell says only that its count is not 0


class Draw(NamedTuple):
    """What the rows share. The slots are in the order in which to decide them."""

    loadings: Floats  # (slot, column)
    backgrounds: Floats  # (kind, column)
    costs: Floats  # (row, slot): what being on takes from the log likelihood, in proportion
    log_odds: Floats  # (context, component, slot)
    log_empty: Floats  # (context, component): its prior weight with all slots off
    rough_odds: Floats  # (context, slot): the log odds under the whole mixture
    by_count: Floats  # (slot + 1,) added to the log prior; or empty
    used: int  # how many slots, the first, some fitted row has
    luck: Floats  # (search, slot) uniform draws


class _Room(NamedTuple):
    guide: Floats  # (slot,)
    loads: Floats  # (slot, cell)
    rest: Floats  # (slot + 1, cell): the guide's rates from this slot on
    ahead: Floats  # (slot + 1, count so far): the log mean of exp(by_count) under the guide
    rates: Floats  # (2, pattern, cell), of the decided slots
    patterns: Floats  # (2, pattern, slot + 3): zeros and ones, then the three below
    children: Floats  # (3, 2 x pattern): the log likelihood, log weight and mass


_COUNT, _LINEAR, _BOOST = -3, -2, -1


@simd
def _log_cells(
    rates: Floats, rest: Floats, on: float, loads: Floats, counts: Floats, binary: bool
) -> float:
    total = 0.0
    if binary:
        for c in range(len(counts)):
            rate = rates[c] + rest[c] + on * loads[c]
            total += log(chance_of_any(rate))
    else:
        for c in range(len(counts)):
            total += counts[c] * log(rates[c] + rest[c] + on * loads[c])
    return total


@simd
def _set_sum(first: Floats, scale: float, second: Floats, size: int, out: Floats) -> None:
    for c in range(size):
        out[c] = first[c] + scale * second[c]


@routine
def _look_ahead(room: _Room, by_count: Floats, cells: int) -> None:
    slots = len(room.guide)
    room.rest[slots, :cells] = 0.0
    for j in range(len(by_count)):
        room.ahead[slots, j] = by_count[j]
    for k in range(slots - 1, -1, -1):
        _set_sum(room.rest[k + 1], room.guide[k], room.loads[k], cells, room.rest[k])
        if len(by_count):
            share, later = min(max(room.guide[k], 0.01), 0.99), room.ahead[k + 1]
            off, on = math.log1p(-share), math.log(share)
            for j in range(k + 1):
                room.ahead[k, j] = log_add(off + later[j], on + later[j + 1])


@routine
def _search(rows: Rows, n: int, draw: Draw, room: _Room, beam: int, luck: Floats) -> int:
    """Given the background in `rates[0, 0]`, return how many patterns survive.

    They are in `patterns[slots % 2]`, and `_LINEAR` is then their log likelihood.
    """
    counts, odds = (
        rows.counts[rows.starts[n] : rows.starts[n + 1]],
        draw.rough_odds[rows.context[n]],
    )
    slots, alive, children = len(odds), 1, room.children
    room.patterns[0, 0] = 0.0
    for k in range(slots):
        old, new = room.patterns[k % 2], room.patterns[1 - k % 2]
        rates, top, gain = room.rates[k % 2], -math.inf, odds[k] - draw.costs[n, k]
        for child in range(2 * alive):
            on, p = divmod(child, alive)
            cells = _log_cells(rates[p], room.rest[k + 1], on, room.loads[k], counts, rows.binary)
            weight = (
                cells + old[p, _LINEAR] + on * gain + room.ahead[k + 1, int(old[p, _COUNT]) + on]
            )
            children[0, child], children[1, child] = cells, _TEMPER * weight + old[p, _BOOST]
            top = max(top, children[1, child])
        masses, total = children[2, : 2 * alive], 0.0
        for child in range(2 * alive):
            masses[child] = exp(children[1, child] - top)
            total += masses[child]
        tolerance = 0.0 if k < draw.used else _TOLERANCE / beam
        level, chance, kept = survival_level(masses, total, beam, tolerance), luck[k], 0
        for child in range(2 * alive):
            boost = 0.0
            if masses[child] < level:
                chance -= masses[child] / level
                if chance >= 0:
                    continue
                chance, boost = chance + 1, math.log(level / masses[child])
            on, p = divmod(child, alive)
            _set_sum(rates[p], on, room.loads[k], len(counts), room.rates[1 - k % 2, kept])
            for i in range(k):
                new[kept, i] = old[p, i]
            new[kept, k], new[kept, _COUNT] = on, old[p, _COUNT] + on
            last = children[0, child] if k == slots - 1 else 0.0
            new[kept, _LINEAR] = old[p, _LINEAR] + on * gain + last
            new[kept, _BOOST] = old[p, _BOOST] + boost
            kept += 1
        alive = kept
    return alive


@routine
def _log_weight(pattern: Floats, draw: Draw, context: int, terms: Floats) -> float:
    """Of a whole pattern, with the rough odds exchanged for its true prior."""
    value = pattern[_LINEAR] + pattern[_BOOST]
    value += draw.by_count[int(pattern[_COUNT])] if len(draw.by_count) else 0.0
    for m in range(len(terms)):
        terms[m] = draw.log_empty[context, m]
    for k in range(len(draw.loadings)):
        if pattern[k]:
            value -= draw.rough_odds[context, k]
            for m in range(len(terms)):
                terms[m] += draw.log_odds[context, m, k]
    return value + log_normalise(terms)


@kernel
def sum_patterns(
    rows: Rows, draw: Draw, beam: int, picks: Floats, out: Floats, chosen: np.ndarray
) -> None:
    """Set `out` to each row's log likelihood, without the terms that are free of its features.

    `picks` are uniform draws by row, and `chosen` gets the (row, slot) patterns that they pick.
    """
    slots, most, wide = len(draw.loadings), np.diff(rows.starts).max(), max(beam, _SCOUTS) + 1
    room = _Room(
        np.zeros(slots),
        np.zeros((slots, most)),
        np.zeros((slots + 1, most)),
        np.zeros((slots + 1, slots + 1)),
        np.zeros((2, wide, most)),
        np.zeros((2, wide, slots + 3)),
        np.zeros((3, 2 * wide)),
    )
    terms, logs = np.zeros(draw.log_odds.shape[1]), np.zeros(wide)
    patterns, guide = room.patterns[slots % 2], room.guide
    for n in range(len(out)):
        columns, context = rows.columns[rows.starts[n] : rows.starts[n + 1]], rows.context[n]
        for k in range(slots):
            guide[k] = 1 / (1 + exp(-draw.rough_odds[context, k]))
            for c, d in enumerate(columns):
                room.loads[k, c] = rows.exposure[n] * draw.loadings[k, d]
        for search in range(SEARCHES):
            for c, d in enumerate(columns):
                room.rates[0, 0, c] = rows.exposure[n] * draw.backgrounds[rows.kind[n], d]
            _look_ahead(room, draw.by_count, len(columns))
            width = beam if search == SEARCHES - 1 else _SCOUTS
            alive = _search(rows, n, draw, room, width, draw.luck[search])
            for p in range(alive):
                logs[p] = _log_weight(patterns[p], draw, context, terms)
            out[n], guide[:] = log_normalise(logs[:alive]), 0.0
            for p in range(alive):
                _set_sum(guide, exp(logs[p]), patterns[p], slots, guide)
        p, left = 0, picks[n] - exp(logs[0])
        while left > 0 and p < alive - 1:
            p += 1
            left -= exp(logs[p])
        for k in range(slots):
            chosen[n, k] = patterns[p, k] > 0
