"""A mixture's distribution function and its inverse, precise in both tails."""

import math

import numpy as np

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, simd

_KNOTS = 32  # to a sigma
_HELD = 512


@simd
def _tail(weights: Floats, means: Floats, x: float, side: float) -> tuple[float, float]:
    """The mass above `x` (`side` 1) or below it (-1), and the density; all in sigmas."""
    mass = density = 0.0
    for k in range(len(weights)):
        mass += weights[k] * special.normal_tail(side * (x - means[k]))
        density += weights[k] * special.exp(-0.5 * (x - means[k]) ** 2)
    return mass, density / math.sqrt(2 * math.pi)


@kernel
def tails(weights: Floats, means: Floats, classes: Ints, x: Floats) -> Floats:
    """(draw, row): the mass below `x` or, as a negative number, above it if that is smaller.

    `means` is (draw, class, slot) and `x` is (draw, row), both in sigmas. The mass is a cubic
    between knots, to within 1e-8, so that rows of one class in rising order cost little.
    """
    out, knots = np.empty(x.shape), np.empty((_HELD, 3))
    for draw in range(len(x)):
        held = np.full((_HELD, 2), -1)
        for row in range(len(classes)):
            own, first = means[draw, classes[row]], math.floor(x[draw, row] * _KNOTS)
            for knot in range(first, first + 2):
                place = knot & (_HELD - 1)
                if held[place, 0] != classes[row] or held[place, 1] != knot:
                    held[place, 0], held[place, 1] = classes[row], knot
                    below, density = _tail(weights[draw], own, knot / _KNOTS, -1.0)
                    above = (
                        1 - below
                        if below < 0.99
                        else _tail(weights[draw], own, knot / _KNOTS, 1.0)[0]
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
    """The `x` at which `tails` gives `masses`, by Newton's method on the log within a bracket."""
    out = np.empty(masses.shape)
    for draw in range(len(masses)):
        for row in range(len(classes)):
            own, wanted = means[draw, classes[row]], max(abs(masses[draw, row]), 1e-100)
            side = -math.copysign(1.0, masses[draw, row])
            low, high, x = own.min() - 24, own.max() + 24, np.dot(weights[draw], own)
            for _ in range(200):
                mass, density = _tail(weights[draw], own, x, side)
                step = side * math.log(mass / wanted) * mass / density if mass else math.inf
                if abs(step) < 1e-10 or high - low < 1e-10:
                    break
                low, high = (x, high) if side * (mass - wanted) > 0 else (low, x)
                x = x + step if low < x + step < high else 0.5 * (low + high)
            out[draw, row] = x
    return out
