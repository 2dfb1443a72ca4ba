"""One step of each method, for the states and their sensitivities together.

A vector holds the n states, and then n sensitivities for each parameter. Time is one of the states
if the equations need it. Each step is differentiated exactly, as it is taken.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, Ints, inline, routine
from bayeszoo.inference.kernels.linalg import add_multiple, copy
from bayeszoo.inference.kernels.odes.linkage import ALONG, RATE, SIZE, call

LAST, TRIAL, NEW, ERROR, SPARE, ROWS = range(6, 12)
"""Rows of `Solver.work`. Those up to `LAST` are the stages, and `ROWS` is their number."""

# Hairer and Wanner's RODAS, in the form that needs no product with the Jacobian.
_GAMMA = 0.25
_FIFTH = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950)
_REACH = np.array([
    [0, 0, 0, 0, 0],
    [1.544, 0, 0, 0, 0],
    [0.9466785280815826, 0.2557011698983284, 0, 0, 0],
    [3.314825187068521, 2.896124015972201, 0.9986419139977817, 0, 0],
    [*_FIFTH, 0],
    [*_FIFTH, 1],
])  # fmt: skip
_CARRY = np.array([
    [0, 0, 0, 0, 0],
    [-5.6688, 0, 0, 0, 0],
    [-2.430093356833875, -0.2063599157091915, 0, 0, 0],
    [-0.1073529058151375, -9.594562251023355, -20.47028614809616, 0, 0],
    [7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160, 0],
    [8.083246795922522, -7.981132988064893, -31.52159432874371, 16.31930543123136,
     -6.058818238834054],
])  # fmt: skip
_TERMS, _SMALL = 11, 0.2  # of the exponential's series, and the norm at which they are enough


class Solver(NamedTuple):
    """The equations' table `entry` and inputs `p`, with room to work in."""

    entry: Ints
    slopes: int
    tolerance: float
    depth: float
    p: Floats
    work: Floats
    floor: Floats
    matrix: Floats
    pivots: Ints
    powers: Floats
    memory: Floats


@inline
def rate(s: Solver, y: Floats, out: Floats) -> None:
    """The right-hand side."""
    out[0] = math.nan  # which stays if Ctrl-C cuts a black box short
    call(s.entry[RATE], y, s.p, y, out, s.slopes)


@inline
def dormand_prince(s: Solver, y: Floats, h: float) -> None:
    """An explicit step of order 5, given the rate at `y` as the first stage."""
    w = s.work
    a, b, c, d, e, f, g = w[0], w[1], w[2], w[3], w[4], w[5], w[LAST]
    trial, new, error = w[TRIAL], w[NEW], w[ERROR]
    for i in range(len(y)):
        trial[i] = y[i] + h / 5 * a[i]
    rate(s, trial, b)
    for i in range(len(y)):
        trial[i] = y[i] + h * (3 / 40 * a[i] + 9 / 40 * b[i])
    rate(s, trial, c)
    for i in range(len(y)):
        trial[i] = y[i] + h * (44 / 45 * a[i] - 56 / 15 * b[i] + 32 / 9 * c[i])
    rate(s, trial, d)
    for i in range(len(y)):
        early = 19372 / 6561 * a[i] - 25360 / 2187 * b[i] + 64448 / 6561 * c[i]
        trial[i] = y[i] + h * (early - 212 / 729 * d[i])
    rate(s, trial, e)
    for i in range(len(y)):
        early = 9017 / 3168 * a[i] - 355 / 33 * b[i] + 46732 / 5247 * c[i]
        trial[i] = y[i] + h * (early + 49 / 176 * d[i] - 5103 / 18656 * e[i])
    rate(s, trial, f)
    for i in range(len(y)):
        early = 35 / 384 * a[i] + 500 / 1113 * c[i] + 125 / 192 * d[i]
        new[i] = y[i] + h * (early - 2187 / 6784 * e[i] + 11 / 84 * f[i])
    rate(s, new, g)
    for i in range(len(y)):
        early = 71 / 57600 * a[i] - 71 / 16695 * c[i] + 71 / 1920 * d[i]
        error[i] = h * (early - 17253 / 339200 * e[i] + 22 / 525 * f[i] - 1 / 40 * g[i])


@inline
def _factor(matrix: Floats, pivots: Ints) -> None:
    """LU with partial pivoting, in place."""
    n = len(matrix)
    for j in range(n):
        pivots[j] = j
        for i in range(j + 1, n):
            if abs(matrix[i, j]) > abs(matrix[pivots[j], j]):
                pivots[j] = i
        for k in range(n):
            matrix[j, k], matrix[pivots[j], k] = matrix[pivots[j], k], matrix[j, k]
        for i in range(j + 1, n):
            matrix[i, j] /= matrix[j, j]
            if matrix[i, j] != 0:
                for k in range(j + 1, n):
                    matrix[i, k] -= matrix[i, j] * matrix[j, k]


@routine
def _substitute(matrix: Floats, pivots: Ints, x: Floats) -> None:
    n = len(matrix)
    for i in range(n):
        x[i], x[pivots[i]] = x[pivots[i]], x[i]
        for j in range(i):
            x[i] -= matrix[i, j] * x[j]
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            x[i] -= matrix[i, j] * x[j]
        x[i] /= matrix[i, i]


@inline
def _column(s: Solver, y: Floats, j: int, slopes: int) -> None:
    """Put one of the Jacobian's, with its slopes, in the spare row."""
    unit = s.work[ERROR]
    for i in range(s.entry[SIZE]):
        unit[i] = i == j
    call(s.entry[ALONG], y, s.p, unit, s.work[SPARE], slopes)


@routine
def _keep_sign(s: Solver, y: Floats, later: Floats) -> None:
    """A spent state may fall a hair under 0, where a power of it has no value."""
    for i in range(len(s.floor)):
        if y[i] >= 0 > later[i] > -100 * s.tolerance * s.floor[i]:
            later[i] = 0.0


@routine
def rosenbrock(s: Solver, y: Floats, h: float) -> None:
    """An L-stable step of order 4. One factorisation serves the states and all their slopes."""
    n, w, trial, spare = s.entry[SIZE], s.work, s.work[TRIAL], s.work[SPARE]
    for j in range(n):
        _column(s, y, j, 0)
        for i in range(n):
            s.matrix[i, j] = (i == j) / (_GAMMA * h) - spare[i]
    _factor(s.matrix, s.pivots)
    for stage in range(6):
        own = w[stage]
        copy(y, trial)
        for earlier in range(stage):
            add_multiple(trial, _REACH[stage, earlier], w[earlier])
        _keep_sign(s, y, trial)
        rate(s, trial, own)
        for earlier in range(stage):
            add_multiple(own, _CARRY[stage, earlier] / h, w[earlier])
        _substitute(s.matrix, s.pivots, own)
        if s.slopes:
            call(s.entry[ALONG], y, s.p, own, spare, s.slopes)  # the Jacobian has slopes too
        for at in range(n, len(y), n):
            for i in range(at, at + n):
                own[i] += spare[i]
            _substitute(s.matrix, s.pivots, own[at:])
    for i in range(len(y)):
        w[NEW, i], w[ERROR, i] = trial[i] + w[5, i], w[5, i]
    _keep_sign(s, y, w[NEW])


@routine
def _product(left: Floats, right: Floats, out: Floats) -> None:
    """Of (1 + slope, n, n + 1) matrices, each with a last row of zeros that is not held."""
    blocks, n, _ = left.shape
    for d in range(blocks):
        for i in range(n):
            for j in range(n + 1):
                total = 0.0
                for k in range(n):
                    total += left[d, i, k] * right[0, k, j]
                    if d:
                        total += left[0, i, k] * right[d, k, j]
                out[d, i, j] = total


@routine
def exponentiate(s: Solver, h: float) -> None:
    """For the rate A y + b, put exp(h [A b]) - I in `powers[0]`, by scaling and squaring.

    Without the identity, a slow rate is not lost in rounding beside a fast one.
    """
    n, origin, column = s.entry[SIZE], s.work[TRIAL], s.work[SPARE]
    total, small, product = s.powers[0], s.powers[1], s.powers[2]
    origin.fill(0.0)
    norm = 0.0
    for j in range(n + 1):
        if j < n:
            _column(s, origin, j, s.slopes)
        else:
            rate(s, origin, column)
        for i in range(len(column)):
            small[i // n, i % n, j] = column[i]
            norm += column[i] ** 2 if i < n and j < n else 0.0
    halvings, norm = 0, math.sqrt(norm)
    while norm * h > _SMALL and halvings < 200:
        halvings, h = halvings + 1, h / 2
    total.fill(0.0)
    for turn in range(_TERMS + halvings):
        _product(small if turn < _TERMS else total, total, product)
        for i in range(total.size):
            if turn < _TERMS:
                total.flat[i] = (small.flat[i] + product.flat[i]) * h / (_TERMS - turn)
            else:
                total.flat[i] = 2 * total.flat[i] + product.flat[i]


@routine
def leap(s: Solver, y: Floats) -> None:
    """The exact step of linear equations, after `exponentiate`."""
    n, change = s.entry[SIZE], s.powers[0]
    for d in range(s.slopes + 1):
        for i in range(n):
            total = change[d, i, n]
            for j in range(n):
                total += change[d, i, j] * y[j]
                if d:
                    total += change[0, i, j] * y[d * n + j]
            s.work[NEW, d * n + i] = y[d * n + i] + total
