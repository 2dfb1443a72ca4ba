"""A series' likelihood summed over the paths of all its features.

This is the forward pass of the factorial chain, in which the features take their step one at a
time. While all patterns fit in the beam it is exact. Otherwise it is a particle filter: unpromising
patterns survive at random and are weighted up (priority sampling), so the sum stays unbiased.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import log_normalise
from bayeszoo.inference.kernels.factors.series import Series, gather, log_year
from bayeszoo.inference.kernels.factors.state import Cells, Flags
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine
from bayeszoo.inference.kernels.special import log_add

MOST_FEATURES = 62
"""A pattern is the bits of an integer, rotated so that the next feature to step is the highest."""


class _Room(NamedTuple):
    on: Flags  # (feature + 1,)
    keys: Ints  # patterns lately weighed in this year, each at its remainder
    fits: Floats  # their log likelihoods
    outlook: Floats  # (feature, old state): what its step is expected to add to the log weight


@routine
def _fit(series: Series, t: int, pattern: int, room: _Room) -> float:
    at, features = pattern % len(room.keys), len(room.outlook)
    if room.keys[at] != pattern:
        for k in range(features):
            room.on[k] = pattern >> features - 1 - k & 1
        room.keys[at], room.fits[at] = pattern, max(log_year(series, t, room.on), -1e9)
    return room.fits[at]


@routine
def _scout(series: Series, t: int, moves: Floats, last: int, room: _Room) -> int:
    """Climb from the `last` year's best pattern to this one's, and set the outlook from there."""
    best = last
    for _ in range(3):
        for k in range(len(moves)):
            bit = 1 << len(moves) - 1 - k
            gain = _fit(series, t, best | bit, room) - _fit(series, t, best & ~bit, room)
            own = moves[k, int(last & bit > 0)]
            best = best | bit if own[1] + gain > own[0] else best & ~bit
            for old in range(2):
                room.outlook[k, old] = log_add(moves[k, old, 0], moves[k, old, 1] + gain)
    return best


@routine
def _promise(series: Series, t: int, pattern: int, stepped: int, best: int, room: _Room) -> float:
    """The log weight that a pattern may yet gain, if the features still to step go as in `best`."""
    features = len(room.outlook)
    left = features - stepped
    total = _fit(series, t, pattern % (1 << stepped) << left | best % (1 << left), room)
    for k in range(left):
        total += room.outlook[stepped + k, pattern >> features - 1 - k & 1]
    return total


@routine
def _step(moves: Floats, high: int, patterns: Ints, logs: Floats, out: Ints, own: Floats) -> int:
    """Step the `high` bit of sorted patterns into `out`, also sorted; return how many there are."""
    i, count, middle = 0, 0, 0
    for pattern in patterns:
        middle += pattern < high
    j = middle
    while i < middle or j < len(patterns):
        # Two patterns that differ only in this feature have the same two children.
        first = patterns[i] if i < middle else high
        second = patterns[j] - high if j < len(patterns) else high
        rest = min(first, second)
        off, on = logs[i] if first == rest else -math.inf, logs[j] if second == rest else -math.inf
        for state in range(2):
            out[count] = 2 * rest + state
            own[count] = log_add(off + moves[0, state], on + moves[1, state])
            count += 1
        i, j = i + (first == rest), j + (second == rest)
    return count


@kernel
def sum_paths(rng: Generator, cells: Cells, loadings: Floats, moves: Floats, beam: int) -> float:
    """The log likelihood of the rows of `cells`, as one series.

    `loadings` ends with the bias. `moves` are finite log probabilities by (year, feature, state
    before, state); the first year's are the same for both states before.
    """
    years, features = moves.shape[:2]
    series = gather(cells, 0, years, loadings, loadings.sum(1))
    on, outlook = np.ones(features + 1, np.uint8), np.zeros((features, 2))
    room = _Room(on, np.zeros(1021, np.int64), np.zeros(1021), outlook)
    patterns, logs = np.zeros(beam, np.int64), np.zeros(beam)
    children, (own, hopes, ranks) = np.zeros(2 * beam, np.int64), np.zeros((3, 2 * beam))
    total, alive, best = -cells.log_factorials, 1, 0
    for t in range(years):
        room.keys[:] = -1
        best = _scout(series, t, moves[t], best, room)
        for k in range(features):
            count = _step(moves[t, k], 1 << features - 1, patterns[:alive], logs, children, own)
            level, alive = -math.inf, 0
            if count > beam:
                for p in range(count):
                    hopes[p] = own[p] + _promise(series, t, children[p], k + 1, best, room)
                    ranks[p] = hopes[p] + rng.standard_exponential()
                level = np.partition(ranks[:count], count - beam - 1)[count - beam - 1]
            for p in range(count):
                if ranks[p] > level:
                    patterns[alive], logs[alive] = children[p], own[p] + max(level - hopes[p], 0.0)
                    alive += 1
        for p in range(alive):
            logs[p] += _fit(series, t, patterns[p], room)
        total += log_normalise(logs[:alive])
    return total
