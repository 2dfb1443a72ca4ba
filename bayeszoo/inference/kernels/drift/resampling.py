"""Tests between two batches by resampling. `cells` and `weights` are those of `linear`.

Each sets `out[0]` between the rows before and after `split`, and the rest between resamples. It
stops once `limits[n]` of the first n have reached the first, and returns how much of `out` is set.
"""

import math

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import index_below
from bayeszoo.inference.kernels.drift.linear import (
    Learner,
    Room,
    classify,
    pair_counts,
    refit,
    room_for,
)
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine

TIE = 1e-12


@routine
def _information(both: Floats, top: int, bottom: int, left: int, right: int) -> float:
    """Of a block of counts: the mutual information, times their total."""
    found = total = 0.0
    for i in range(top, bottom):
        margin = 0.0
        for j in range(left, right):
            found += both[i, j] * math.log(both[i, j]) if both[i, j] else 0.0
            margin += both[i, j]
        found, total = found - margin * math.log(max(margin, 1.0)), total + margin
    for j in range(left, right):
        margin = 0.0
        for i in range(top, bottom):
            margin += both[i, j]
        found -= margin * math.log(max(margin, 1.0))
    return found + total * math.log(max(total, 1.0))


@kernel
def with_pairs(cells: Ints, starts: Ints) -> tuple[Ints, Ints]:
    """The cells and starts of the features, and then of the pairs in Chow and Liu's tree."""
    count, both = len(starts) - 2, pair_counts(cells, np.ones(len(cells)), starts[-1])
    wider, edges = np.empty((len(cells), 2 * count - 1), np.int64), np.empty(2 * count, np.int64)
    for feature in range(count + 1):
        edges[feature] = starts[feature + 1]
    for row in range(len(cells)):
        for feature in range(count):
            wider[row, feature] = cells[row, feature + 1]
    # Prim's algorithm. A feature in the tree has a gain of -2.
    gains, partners, new = np.full(count, -1.0), np.zeros(count, np.int64), 0
    for pair in range(count, 2 * count - 1):
        gains[new], best = -2.0, new
        for other in range(count):
            if gains[other] > -2.0:
                gain = _information(
                    both, edges[new], edges[new + 1], edges[other], edges[other + 1]
                )
                if gain > gains[other]:
                    gains[other], partners[other] = gain, new
                best = other if gains[other] > gains[best] else best
        new, old = best, partners[best]
        size = edges[new + 1] - edges[new]
        edges[pair + 1] = edges[pair] + size * (edges[old + 1] - edges[old])
        for row in range(len(cells)):
            cell = (
                edges[pair] + (wider[row, old] - edges[old]) * size + wider[row, new] - edges[new]
            )
            wider[row, pair] = cell if min(wider[row, old], wider[row, new]) >= 0 else -1
    return wider, edges


@routine
def _divergences(counts: Ints, starts: Ints, shape: float, logs: Floats, out: Floats) -> float:
    """By table: KL from the first row of `counts` to the second. Returns their sum."""
    total = 0.0
    for table in range(len(out)):
        old = new = plain = 0.0
        for cell in range(starts[table], starts[table + 1]):
            p, q = counts[0, cell], counts[1, cell]
            old, new = old + p + shape, new + q + shape
            plain += (p + shape) * (logs[p] - logs[q])
        out[table] = plain / old + math.log(new / old)
        total += out[table]
    return total


@routine
def _resample(rng: Generator, cells: Ints, split: int, drawn: bool, counts: Ints) -> None:
    counts[:] = 0
    for i in range(len(cells)):
        side, row = int(i >= split), index_below(rng, len(cells)) if drawn else i
        for slot in range(cells.shape[1]):
            if cells[row, slot] >= 0:
                counts[side, cells[row, slot]] += 1


@kernel
def feature_divergences(
    rng: Generator, cells: Ints, split: int, starts: Ints, shape: float, limits: Ints, out: Floats
) -> int:
    """Table by table, and judged by their sum. The resamples are of all the rows, pooled."""
    counts, logs = np.empty((2, starts[-1]), np.int64), np.empty(len(cells) + 1)
    for count in range(len(logs)):
        logs[count] = math.log(count + shape)
    observed, reached = 0.0, 0
    for draw in range(len(out)):
        _resample(rng, cells, split, draw > 0, counts)
        total = _divergences(counts, starts, shape, logs, out[draw])
        observed = observed if draw else total
        reached += int(draw > 0 and total >= observed - TIE)
        if reached >= limits[draw]:
            return draw + 1
    return len(out)


@routine
def _mean_divergence(old: Room, new: Room) -> float:
    """KL from the old classifier to the new."""
    total = 0.0
    for k in range(len(old.logs)):
        for row in range(len(old.scales)):
            total += old.chances[k, row] * (old.logs[k, row] - new.logs[k, row])
    return total / len(old.scales)


@routine
def _relabel(rng: Generator, pooled: Floats, labels: Ints) -> None:
    for row in range(len(labels)):
        left, label = rng.random(), 0
        for k in range(pooled.shape[1] - 1):  # a count, where a search would mispredict its branch
            left -= pooled[row, k]
            label += left >= 0
        labels[row] = label


@routine
def _shuffle(rng: Generator, cells: Ints, labels: Ints, split: int) -> None:
    """Enough to put rows at random after `split`."""
    for row in range(len(cells) - 1, split - 1, -1):
        other = index_below(rng, row + 1)
        labels[row], labels[other] = labels[other], labels[row]
        for slot in range(cells.shape[1]):
            cells[row, slot], cells[other, slot] = cells[other, slot], cells[row, slot]


@kernel
def conditional_divergences(
    rng: Generator,
    learner: Learner,
    cells: Ints,
    labels: Ints,
    split: int,
    pooled: Floats,
    limits: Ints,
    out: Floats,
) -> int:
    """Between the batches' classifiers.

    A resample draws the labels from the `pooled` chances; or if those are empty, shuffles the rows.
    """
    cells, labels, reached = cells.copy(), labels.copy(), 0
    sizes = pooled.shape[1], learner.starts[-1], len(cells)
    before, after = room_for(*sizes), room_for(*sizes)
    for draw in range(len(out)):
        if draw and len(pooled):
            _relabel(rng, pooled, labels)
        elif draw:
            _shuffle(rng, cells, labels, split)
        old = refit(learner, np.int64(0), cells[:split], labels[:split])
        new = refit(learner, np.int64(1), cells[split:], labels[split:])
        classify(old, cells, before)
        classify(new, cells, after)
        out[draw] = _mean_divergence(before, after)
        reached += int(draw > 0 and out[draw] >= out[0] - TIE)
        if reached >= limits[draw]:
            return draw + 1
    return len(out)
