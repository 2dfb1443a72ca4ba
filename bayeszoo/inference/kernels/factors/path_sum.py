"""A series' likelihood summed over the paths of all its features.

This is the forward pass of the factorial chain, in which the features take their step one at a
time. While all patterns fit in the beam it is exact. Otherwise it is a particle filter: light
patterns survive at random and are weighted up (priority sampling), so the sum stays unbiased.
"""

import math

import numpy as np
from bayeszoo.inference.kernels.factors.state import Cells, Flags
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import log_normalise
from bayeszoo.inference.kernels.factors.series import Series, gather, log_year
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel, routine
from bayeszoo.inference.kernels.special import log_add

MOST_FEATURES = 62
"""A pattern is the bits of an integer, rotated so that the next feature to step is the highest."""

_PRIOR, _FIT = 0, 1  # a pattern's log weight before this year's cells, and their log likelihood


@inline
def _fit(series: Series, t: int, pattern: int, stepped: int, on: Flags) -> float:
    features = len(on) - 1
    for k in range(features):
        on[k] = pattern >> (stepped - 1 - k) % features & 1
    return log_year(series, t, on)


@routine
def _step(
    series: Series,
    t: int,
    k: int,
    moves: Floats,
    on: Flags,
    old: tuple[Ints, Floats],
    new: tuple[Ints, Floats],
) -> int:
    """Step feature k in the sorted `old` patterns; return how many `new` ones there are, sorted."""
    (patterns, logs), high = old, 1 << len(on) - 2
    i, count, middle = 0, 0, 0
    for pattern in patterns:
        middle += pattern < high
    j = middle
    while i < middle or j < len(patterns):
        # Two patterns that differ only in this feature have the same two children.
        first = patterns[i] if i < middle else high
        second = patterns[j] - high if j < len(patterns) else high
        rest = min(first, second)
        parents = i if first == rest else -1, j if second == rest else -1
        for state in range(2):
            new[0][count], weight = 2 * rest + state, -math.inf
            for before in range(2):
                if parents[before] >= 0:
                    weight = log_add(weight, logs[parents[before], _PRIOR] + moves[before, state])
            same = parents[state]
            fit = logs[same, _FIT] if same >= 0 else _fit(series, t, new[0][count], k + 1, on)
            new[1][count, _PRIOR], new[1][count, _FIT] = weight, fit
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
    on, total, alive = np.ones(features + 1, np.uint8), -cells.log_factorials, 1
    patterns, logs = np.zeros(beam, np.int64), np.zeros((beam, 2))
    children, own, ranks = np.zeros(2 * beam, np.int64), np.zeros((2 * beam, 2)), np.zeros(2 * beam)
    # The features that have yet to step guide the choice of survivors by their old states. The
    # first year has none, so a rehearsal finds it a good pattern to start from.
    for turn in range(-1, years):
        t = max(turn, 0)
        for p in range(alive):
            logs[p, _FIT] = _fit(series, t, patterns[p], 0, on)
        for k in range(features):
            old = patterns[:alive], logs[:alive]
            count = _step(series, t, k, moves[t, k], on, old, (children, own))
            level, alive = -math.inf, 0
            if count > beam:
                for p in range(count):
                    ranks[p] = own[p, _PRIOR] + own[p, _FIT] + rng.standard_exponential()
                level = np.partition(ranks[:count], count - beam - 1)[count - beam - 1]
            for p in range(count):
                if count <= beam or ranks[p] > level:
                    boost = max(level - own[p, _PRIOR] - own[p, _FIT], 0.0) if count > beam else 0.0
                    patterns[alive], logs[alive, _FIT] = children[p], own[p, _FIT]
                    logs[alive, _PRIOR] = own[p, _PRIOR] + boost
                    alive += 1
        for p in range(alive):
            logs[p, _PRIOR] += logs[p, _FIT]
        if turn < 0:
            patterns[0] = patterns[logs[:alive, _PRIOR].argmax()]
            logs[0, _PRIOR], alive = 0.0, 1
        else:
            total += log_normalise(logs[:alive, _PRIOR])
    return total
