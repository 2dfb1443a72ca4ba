"""Basis functions at points, which are shaped (axis, point).

The sums take (draw, axis, point), with either one entry for each draw or one for them all.
"""

import math

import numpy as np

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel
from bayeszoo.inference.kernels.linalg import dot

_FAINTEST = -40.0  # a bump's log; smaller ones would only breed subnormal numbers


@inline
def _heights(logs: Floats) -> None:
    for i in range(len(logs)):
        logs[i] = special.exp(logs[i] if logs[i] > _FAINTEST else -math.inf)


@inline
def _add_falls(logs: Floats, places: Floats, centre: float, length: float) -> None:
    rate = 0.5 / (length * length)
    for i in range(len(logs)):
        logs[i] -= rate * (places[i] - centre) * (places[i] - centre)


@kernel
def bumps(length: Floats, points: Floats, centres: Floats) -> tuple[Floats]:
    """Gaussian bumps of height 1, by (centre, point)."""
    table = np.zeros((centres.shape[1], points.shape[1]))
    for j in range(len(table)):
        for d in range(len(length)):
            _add_falls(table[j], points[d], centres[d, j], length[d])
        _heights(table[j])
    return (table,)


@kernel
def bumps_pullback(
    length: Floats, points: Floats, centres: Floats, by_logs: Floats
) -> tuple[Floats]:
    """The derivatives in `length`, from those in the logs of the `bumps`."""
    by_length, squares = np.zeros(len(length)), np.empty(points.shape[1])
    for j in range(len(by_logs)):
        for d in range(len(length)):
            places, centre = points[d], centres[d, j]
            for i in range(len(squares)):
                squares[i] = (places[i] - centre) * (places[i] - centre)
            by_length[d] += dot(squares, by_logs[j]) / length[d] ** 3
    return (by_length,)


@kernel
def bump_sums(points: Floats, weights: Floats, lengths: Floats, centres: Floats) -> Floats:
    """The `bumps` times their weights, by (draw, point)."""
    sums, values = np.empty((len(weights), points.shape[2])), np.empty(centres.shape[1])
    for draw in range(len(weights)):
        own = points[min(draw, len(points) - 1)]
        for i in range(points.shape[2]):
            for j in range(len(values)):
                values[j] = 0.0
            for d in range(len(centres)):
                _add_falls(values, centres[d], own[d, i], lengths[draw, d])
            _heights(values)
            sums[draw, i] = dot(values, weights[draw])
    return sums


@kernel
def sine_sums(angles: Floats, weights: Floats, orders: Ints, highest: int) -> Floats:
    """Products over the axes of `sin(order angle)`, times their weights, by (draw, point)."""
    sums, waves = np.empty((len(weights), angles.shape[2])), np.zeros((len(orders), highest + 1))
    for draw in range(len(weights)):
        own = angles[min(draw, len(angles) - 1)]
        for i in range(angles.shape[2]):
            for d in range(len(orders)):
                waves[d, 1], twice = math.sin(own[d, i]), 2 * math.cos(own[d, i])
                for order in range(2, highest + 1):
                    waves[d, order] = twice * waves[d, order - 1] - waves[d, order - 2]
            total = 0.0
            for j in range(orders.shape[1]):
                term = weights[draw, j]
                for d in range(len(orders)):
                    term *= waves[d, orders[d, j]]
                total += term
            sums[draw, i] = total
    return sums
