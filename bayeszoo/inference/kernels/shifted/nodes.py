"""A few weighted nodes that stand in for the rows' residuals, and the mixture's density on them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.draws import add_multinomial
from bayeszoo.inference.kernels.jit import LANES, Floats, Ints, inline, kernel, routine
from bayeszoo.inference.kernels.mixture.summary import two_nodes
from bayeszoo.inference.kernels.shifted.density import Rows

_OPEN_BINS = 1024
_CLASS, _BIN, _SIZE = range(3)


class Nodes(NamedTuple):
    """With scratch space, so not to be shared by threads."""

    values: Floats
    counts: Floats
    features: Floats  # (feature, node)
    z: Floats  # (slot, node)
    table: Floats  # (slot, node): the weighted densities, relative to `top`
    top: Floats
    total: Floats


@kernel
def _bin_moments(rows: Rows, shift: Floats, width: float, out: Floats) -> int:
    """Fill `out` with bins' classes, numbers and four power sums; return how many there are.

    Bins are found by their number modulo `_OPEN_BINS`, so a distant one may be opened twice.
    """
    places, bins = np.full((len(rows.features), _OPEN_BINS), -1), 0
    for i in range(len(rows.values)):
        stratum = rows.stratum[i]
        x, of_class = (rows.values[i] - shift[stratum]) / width, rows.classes[stratum]
        number = math.floor(x)
        b = places[of_class, number & (_OPEN_BINS - 1)]
        if b < 0 or out[b, _BIN] != number:
            b = places[of_class, number & (_OPEN_BINS - 1)] = bins
            bins += 1
            for column in range(_SIZE, _SIZE + 4):
                out[b, column] = 0.0
            out[b, _CLASS], out[b, _BIN] = of_class, number
        x, count = x - number, rows.counts[i]
        out[b, _SIZE] += count
        out[b, _SIZE + 1] += count * x
        out[b, _SIZE + 2] += count * x * x
        out[b, _SIZE + 3] += count * x * x * x
    return bins


def summarise(rows: Rows, shift: Floats, width: float, slots: int) -> Nodes:
    """Up to two nodes for each class's residuals in each bin of this width."""
    moments = np.empty((len(rows.values), _SIZE + 4))
    of_class, number, size, *sums = moments[: _bin_moments(rows, shift, width, moments)].T
    mean, square, cube = sums / size
    variance = square - mean**2
    third = cube - 3 * mean * variance - mean**3
    values, counts, bins = two_nodes(size, number + mean, variance, third, variance < 1e-9)
    padding = -len(values) % LANES
    bins, values = (np.append(part, np.full(padding, part[0])) for part in (bins, values))
    return Nodes(
        values * width,
        np.append(counts, np.zeros(padding)),
        np.ascontiguousarray(rows.features[of_class[bins].astype(np.int64)].T),
        *np.empty((2, slots, len(values))),
        *np.empty((2, len(values))),
    )


@inline
def standardise(nodes: Nodes, coefs: Floats, sigma: float, z: Floats) -> None:
    """Set `z` to the nodes' distances from one component, in sigmas."""
    values, mean, unit = nodes.values, coefs[0], 1 / sigma
    for p in range(len(z)):
        z[p] = (values[p] - mean) * unit
    for m in range(1, len(coefs)):
        feature, slope = nodes.features[m], coefs[m] * unit
        for p in range(len(z)):
            z[p] -= slope * feature[p]


@routine
def _tabulate(nodes: Nodes, log_weights: Floats, coefs: Floats, sigma: float) -> None:
    top, total, size = nodes.top, nodes.total, len(nodes.values)
    for p in range(size):
        top[p], total[p] = -1e300, 0.0
    for slot in range(len(log_weights)):
        z, height = nodes.z[slot], log_weights[slot]
        standardise(nodes, coefs[slot], sigma, z)
        for p in range(size):
            value = height - 0.5 * z[p] * z[p]
            top[p] = value if value > top[p] else top[p]
    for slot in range(len(log_weights)):
        z, row, height = nodes.z[slot], nodes.table[slot], log_weights[slot]
        for p in range(size):
            row[p] = special.exp(height - 0.5 * z[p] * z[p] - top[p])
            total[p] += row[p]


@kernel
def node_log_likelihood(nodes: Nodes, log_weights: Floats, coefs: Floats, sigma: float) -> float:
    """The nodes' log likelihood, up to a constant."""
    _tabulate(nodes, log_weights, coefs, sigma)
    value = 0.0
    for p in range(len(nodes.values)):
        value += nodes.counts[p] * (nodes.top[p] + math.log(nodes.total[p] / sigma))
    return value


@kernel
def draw_counts(
    rng: Generator, nodes: Nodes, log_weights: Floats, coefs: Floats, sigma: float
) -> Ints:
    """The rows that each slot takes."""
    counts = np.zeros(len(log_weights), np.int64)
    _tabulate(nodes, log_weights, coefs, sigma)
    for p in range(len(nodes.values)):
        add_multinomial(rng, int(nodes.counts[p]), nodes.table[:, p], nodes.total[p], counts)
    return counts
