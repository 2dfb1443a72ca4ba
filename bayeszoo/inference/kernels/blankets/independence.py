"""The G2 test of conditional independence, and the search for a set that separates two nodes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel, routine

ROWS_BY_DEGREE = 5
"""No test is run on fewer."""


class Sample(NamedTuple):
    """Rows to test on, and room to count them in."""

    columns: NDArray[Any]  # (node, row), -1 where unknown
    sizes: Ints
    counts: Floats
    critical: Floats  # the statistic's, by its degrees of freedom; a test with more is not run
    entropies: Floats  # n log n, for the commonest counts
    keys: NDArray[Any]  # (slot + 1, row): the cell by the nodes in all the slots before
    keyed: Ints  # (slot,): those nodes, and then -1
    table: Floats  # four cells for each of those degrees


@routine
def _extend(keys: NDArray[Any], column: NDArray[Any], size: Any, out: NDArray[Any]) -> None:
    for i in range(len(keys)):
        key, state = keys[i], column[i]
        out[i] = np.int32(key * size + state) if np.int32(key | state) >= 0 else np.int32(-1)


@routine
def _count(sample: Sample, nodes: Ints) -> tuple[int, float]:
    """Fill the table; return its size and total. Keys are kept, as the last node varies most."""
    cells = 1
    for slot, node in enumerate(nodes):
        if sample.keyed[slot] != node:
            size = np.int32(sample.sizes[node])
            _extend(sample.keys[slot], sample.columns[node], size, sample.keys[slot + 1])
            sample.keyed[slot], sample.keyed[slot + 1] = node, -1
        cells *= sample.sizes[node]
    table, keys, counts = sample.table[:cells], sample.keys[len(nodes)], sample.counts
    table[:] = 0.0
    for i in range(len(keys)):
        if keys[i] >= 0:
            table[np.uint32(keys[i])] += counts[i]
    rows = 0.0
    for count in table:
        rows += count
    return cells, rows


@inline
def _entropy(entropies: Floats, count: float) -> float:
    whole = np.uint32(min(count, len(entropies) - 1))
    return entropies[whole] if whole == count else count * math.log(count)


@routine
def _nominal(sample: Sample, nodes: Ints, slot: int) -> int:
    """The degrees of a whole table of the first node by that in `slot`, or 0 if too many."""
    degrees = 1.0
    for at, node in enumerate(nodes):
        degrees *= sample.sizes[node] - int(at == 0) - int(at == slot)
    return int(degrees) if degrees < len(sample.critical) else 0


@routine
def _test(sample: Sample, nodes: Ints, slot: int, cells: int, rows: float) -> tuple[float, int]:
    """Of the first node and that in `slot`, given the others."""
    if not 0 < ROWS_BY_DEGREE * _nominal(sample, nodes, slot) <= rows:
        return 0.0, -1
    high, wide, step = sample.sizes[nodes[0]], sample.sizes[nodes[slot]], 1
    for node in nodes[slot + 1 :]:
        step *= sample.sizes[node]
    table, entropies, apart, half, degrees = sample.table, sample.entropies, cells // high, 0.0, 0
    for block in range(0, apart, wide * step):
        for first in range(block, block + step):
            terms, total, seen_a, seen_b = 0.0, 0.0, 0, 0
            for i in range(high):
                margin = 0.0
                for j in range(wide):
                    count = table[np.uint32(first + i * apart + j * step)]
                    terms, margin = terms + _entropy(entropies, count), margin + count
                terms, total = terms - _entropy(entropies, margin), total + margin
                seen_a += margin > 0
            for j in range(wide):
                margin = 0.0
                for i in range(high):
                    margin += table[np.uint32(first + i * apart + j * step)]
                terms, seen_b = terms - _entropy(entropies, margin), seen_b + (margin > 0)
            if seen_a > 1 and seen_b > 1:
                half += terms + _entropy(entropies, total)
                degrees += (seen_a - 1) * (seen_b - 1)
    return max(2 * half, 0.0), degrees


@inline
def _passes(sample: Sample, nodes: Ints, slot: int, cells: int, rows: float) -> bool:
    statistic, degrees = _test(sample, nodes, slot, cells, rows)
    return degrees >= 0 and statistic <= sample.critical[degrees]


@kernel
def g2(sample: Sample, a: int, others: Ints, given: Ints) -> tuple[Floats, Ints]:
    """For a node and each of `others`: the statistic, and its degrees or -1 if it is not run."""
    statistics, degrees = np.zeros(len(others)), np.full(len(others), -1)
    nodes, last = np.full(len(given) + 2, a), len(given) + 1
    for k, node in enumerate(given):
        nodes[k + 1] = node
    for k, b in enumerate(others):
        nodes[last] = b
        if _nominal(sample, nodes, last):
            cells, rows = _count(sample, nodes)
            statistics[k], degrees[k] = _test(sample, nodes, last, cells, rows)
    return statistics, degrees


@kernel
def separator(
    sample: Sample, a: int, b: int, among: Ints, depth: int, last: bool, needed: NDArray[np.bool_]
) -> Ints:
    """A smallest set of 1 to `depth` of `among` given which the nodes pass for independent.

    With `last`, only sets that hold the last of them are tried. It is empty if there is none.
    A table also tests `a` against each node of its set, given `b` and the rest: a node that passes,
    or may, is cleared in `needed`.
    """
    free = len(among) - last
    for size in range(1, min(depth, len(among)) + 1):
        picks, nodes = np.arange(size - last), np.full(size + 2, among[-1])
        nodes[0], nodes[1] = a, b
        while True:
            for k, pick in enumerate(picks):
                nodes[k + 2] = among[pick]
            if _nominal(sample, nodes, 1):
                cells, rows = _count(sample, nodes)
                if _passes(sample, nodes, 1, cells, rows):
                    return nodes[2:]
                for k in range(2, len(nodes)):
                    if needed[nodes[k]] and _passes(sample, nodes, k, cells, rows):
                        needed[nodes[k]] = False
            else:
                for k in range(2, len(nodes)):
                    needed[nodes[k]] &= not _nominal(sample, nodes, k)
            k = len(picks) - 1
            while k >= 0 and picks[k] == free - len(picks) + k:
                k -= 1
            if k < 0:
                break
            picks[k] += 1
            for later in range(k + 1, len(picks)):
                picks[later] = picks[later - 1] + 1
    return np.empty(0, np.int64)
