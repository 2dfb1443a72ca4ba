"""The sweep."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.jit import Floats, kernel
from bayeszoo.inference.kernels.laws import FIXED, redraw_sd
from bayeszoo.inference.kernels.linalg import copy
from bayeszoo.inference.kernels.low_rank.balance import redraw_scale, rescale, shear
from bayeszoo.inference.kernels.low_rank.sides import NORMAL, Lines, Side, redraw


class Noise(NamedTuple):
    """The noise, and what it needs to know of the data."""

    sigma: Floats  # (1,)
    law: Floats
    known: float  # cells
    squares: float  # their sum of squares


@kernel
def advance(
    rng: Generator,
    sides: tuple[Side, Side],
    lines: tuple[Lines, Lines],
    noise: Noise,
    draws: int,
    sweeps: int,
) -> tuple[Floats, Floats, Floats]:
    """Draws, `sweeps` apart, of each side and of (their two scales, sigma, log likelihood)."""
    rows, columns = sides
    first, second = np.empty((draws, *rows.values.shape)), np.empty((draws, *columns.values.shape))
    numbers, sigma = np.empty((draws, 4)), noise.sigma[0]
    cross = square = errors = 0.0
    for draw in range(draws):
        for _ in range(sweeps):
            for s in range(2):
                cross, square = redraw(rng, sides[s], lines[s], sides[1 - s].values, sigma)
            for s in range(2):
                if sides[s].law[0] != FIXED:
                    grown = redraw_scale(rng, sides[s], sides[1 - s], cross, square, sigma)
                    cross, square = cross * grown, square * grown**2
            errors = max(noise.squares - 2 * cross + square, 0.0)
            sigma = redraw_sd(rng, noise.law, sigma, noise.known, errors)
            if rows.power and columns.power:
                rescale(rng, rows, columns)
            if rows.power == columns.power == NORMAL:
                shear(rng, rows, columns)
        copy(rows.values, first[draw])
        copy(columns.values, second[draw])
        fit = -0.5 * (noise.known * math.log(2 * math.pi * sigma**2) + errors / sigma**2)
        for i, number in enumerate((rows.scale[0], columns.scale[0], sigma, fit)):
            numbers[draw, i] = number
    noise.sigma[0] = sigma
    return first, second, numbers
