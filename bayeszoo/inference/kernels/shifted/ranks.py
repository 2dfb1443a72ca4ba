"""A mixture's distribution function and its inverse, precise in both tails."""

import math

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, Ints, kernel
from bayeszoo.inference.kernels.normals import inverse_tail, tail

_KNOTS = 32  # to a sigma
_HELD = 512


@kernel
def tails(weights: Floats, means: Floats, classes: Ints, x: Floats) -> Floats:
    """(draw, row): the mass below `x` or, as a negative number, above it if that is smaller.

    `means` is (draw, class, slot) and `x` is (draw, row), both in sigmas. The mass is a cubic
    between knots, to within 1e-8, so that rows of one class in rising order cost little.
    """
    out, knots, ones = np.empty(x.shape), np.empty((_HELD, 3)), np.ones(weights.shape[1])
    for draw in range(len(x)):
        held = np.full((_HELD, 2), -1)
        for row in range(len(classes)):
            own, first = means[draw, classes[row]], math.floor(x[draw, row] * _KNOTS)
            for knot in range(first, first + 2):
                place = knot & (_HELD - 1)
                if held[place, 0] != classes[row] or held[place, 1] != knot:
                    held[place, 0], held[place, 1] = classes[row], knot
                    below, density = tail(weights[draw], own, ones, knot / _KNOTS, -1.0)
                    above = (
                        1 - below
                        if below < 0.99
                        else tail(weights[draw], own, ones, knot / _KNOTS, 1.0)[0]
                    )
                    knots[place, 0], knots[place, 1], knots[place, 2] = (
                        below,
                        -above,
                        density / _KNOTS,
                    )
            left, right = first & (_HELD - 1), (first + 1) & (_HELD - 1)
            side, t = int(knots[left, 0] > 0.5), x[draw, row] * _KNOTS - first
            rise = knots[right, side] - knots[left, side]
            bend = (1 - t) * (knots[left, 2] - rise) - t * (knots[right, 2] - rise)
            mass = knots[left, side] + t * (rise + (1 - t) * bend)
            out[draw, row] = math.copysign(mass, 0.5 - side)
    return out


@kernel
def inverse_tails(weights: Floats, means: Floats, classes: Ints, masses: Floats) -> Floats:
    """The `x` at which `tails` gives `masses`."""
    out, ones = np.empty(masses.shape), np.ones(weights.shape[1])
    for draw in range(len(masses)):
        for row in range(len(classes)):
            own = means[draw, classes[row]]
            out[draw, row] = inverse_tail(weights[draw], own, ones, masses[draw, row])
    return out
