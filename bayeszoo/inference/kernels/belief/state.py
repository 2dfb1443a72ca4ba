"""The active units: their parameters, their values in each row, and the sums over rows."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, routine
from bayeszoo.inference.kernels.linalg import add_multiple, dot, exchange

NODES, SPACING = 32, 0.3
"""Of the lattice on a unit's noise, in its sds."""

OUTPUT, VALUE, SQUARE = range(3)


class Net(NamedTuple):
    """The first `size[0]` units, visible ones first. An edge is a weight that is not 0."""

    size: Ints
    weights: Floats  # (parent, child)
    bias: Floats
    precision: Floats
    rank: Floats  # a layer, or a reputation


class Rows(NamedTuple):
    """Arrays by (unit, row), their sums over rows, and scratch space."""

    linear: bool
    gaps: NDArray[np.bool_]  # of the visible units
    values: Floats
    outputs: Floats
    sums: Floats  # (unit, 3)
    gram: Floats  # of outputs
    cross: Floats  # (child, parent): the values times the outputs
    means: Floats  # by row, like the next four
    pulls: Floats
    shifts: Floats
    tops: Floats
    totals: Floats
    masses: Floats  # (node, row)
    matrix: Floats
    vector: Floats
    members: Ints


def empty_net(units: int) -> Net:
    """With room for one more, which may be proposed."""
    return Net(np.zeros(1, np.int64), np.zeros((units + 1, units + 1)), *np.ones((3, units + 1)))


def empty_rows(gaps: NDArray[np.bool_], units: int, linear: bool) -> Rows:
    """For the (row, column) `gaps`."""
    rows, room = len(gaps), units + 2
    shapes: list = [*[(room, rows)] * 2, (room, 3), *[(room, room)] * 2, *[rows] * 5]
    arrays = map(np.zeros, [*shapes, (NODES, rows), (room, room), room])
    return Rows(linear, np.array(gaps.T, order="C"), *arrays, np.zeros(room, np.int64))  # type: ignore[call-arg,arg-type]


@inline
def squash(value: float) -> float:
    """`tanh(value / 2)`."""
    return 1 - 2 / (1 + special.exp(value))


@routine
def tally(rows: Rows, size: int, unit: int) -> None:
    """Follow a change in a unit's values."""
    values, outputs, total, output = rows.values[unit], rows.outputs[unit], 0.0, 0.0
    for n in range(len(values)):
        outputs[n] = values[n] if rows.linear else squash(values[n])
    for n in range(len(values)):
        total, output = total + values[n], output + outputs[n]
    rows.sums[unit, OUTPUT], rows.sums[unit, VALUE] = output, total
    rows.sums[unit, SQUARE] = dot(values, values)
    for other in range(size):
        rows.gram[unit, other] = rows.gram[other, unit] = dot(outputs, rows.outputs[other])
        rows.cross[unit, other] = dot(values, rows.outputs[other])
        rows.cross[other, unit] = dot(rows.values[other], outputs)


@routine
def copy_net(source: Net, target: Net) -> None:
    """The active part."""
    size = target.size[0] = source.size[0]
    for i in range(size):
        target.bias[i], target.precision[i] = source.bias[i], source.precision[i]
        target.rank[i] = source.rank[i]
        for j in range(size):
            target.weights[i, j] = source.weights[i, j]


@routine
def _swap_square(matrix: Floats, size: int, a: int, b: int) -> None:
    for i in range(size):
        matrix[a, i], matrix[b, i] = matrix[b, i], matrix[a, i]
    for i in range(size):
        matrix[i, a], matrix[i, b] = matrix[i, b], matrix[i, a]


@routine
def put_last(net: Net, rows: Rows, unit: int) -> None:
    """Exchange a hidden unit's place with the last one's."""
    last = net.size[0] - 1
    for square in (net.weights, rows.gram, rows.cross):
        _swap_square(square, last + 1, unit, last)
    for vector in (net.bias, net.precision, net.rank):
        vector[unit], vector[last] = vector[last], vector[unit]
    for matrix in (rows.values, rows.outputs, rows.sums):
        exchange(matrix[unit], matrix[last])


@routine
def children(net: Net, unit: int) -> int:
    """How many it has."""
    count = 0
    for child in range(net.size[0]):
        count += net.weights[unit, child] != 0
    return count


@routine
def fill_means(net: Net, rows: Rows, unit: int) -> None:
    """Set `means` to the unit's, given its parents."""
    for n in range(len(rows.means)):
        rows.means[n] = net.bias[unit]
    for parent in range(net.size[0]):
        if net.weights[parent, unit]:
            add_multiple(rows.means, net.weights[parent, unit], rows.outputs[parent])


@routine
def blanket(net: Net, rows: Rows, unit: int) -> float:
    """Fill `means` and `pulls`, and return the stiffness.

    As a function of the unit's output u, its children's log density is `u pull - stiffness u^2 / 2`
    above what it is at 0.
    """
    pulls, stiffness = rows.pulls, 0.0
    for n in range(len(pulls)):
        pulls[n] = 0.0
    for child in range(net.size[0]):
        lever = net.weights[unit, child] * net.precision[child]
        if lever:
            stiffness += lever * net.weights[unit, child]
            for n in range(len(pulls)):
                pulls[n] += lever * (rows.values[child, n] - net.bias[child])
            for other in range(net.size[0]):
                if other != unit and net.weights[other, child]:
                    add_multiple(pulls, -lever * net.weights[other, child], rows.outputs[other])
    fill_means(net, rows, unit)
    return stiffness


@routine
def drive_sums(net: Net, rows: Rows, unit: int, parents: int) -> tuple[float, float, float]:
    """The sums of its input from so many `parents`, of that squared, and times its values."""
    total = square = cross = 0.0
    for p in range(parents):
        weight = net.weights[p, unit]
        if weight:
            total += weight * rows.sums[p, OUTPUT]
            cross += weight * rows.cross[unit, p]
            for q in range(parents):
                square += weight * net.weights[q, unit] * rows.gram[p, q]
    return total, square, cross


@routine
def squared_errors(net: Net, rows: Rows, unit: int, parents: int) -> float:
    """Of the unit's values about their means under the first so many `parents`."""
    (total, square, cross), bias = drive_sums(net, rows, unit, parents), net.bias[unit]
    own = rows.sums[unit, SQUARE] + bias * (len(rows.means) * bias - 2 * rows.sums[unit, VALUE])
    return own + square + 2 * (bias * total - cross)


@inline
def log_normal(x: float, sd: float) -> float:
    """The density, about 0."""
    return -0.5 * (x / sd) ** 2 - math.log(sd * math.sqrt(2 * math.pi))
