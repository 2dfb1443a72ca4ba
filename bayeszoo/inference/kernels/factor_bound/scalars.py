"""The best factor for one positive hyperparameter, under any law, on a grid of its log."""

import math

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, kernel
from bayeszoo.inference.kernels.laws import BETA, UNIFORM, log_powered

_POINTS, _REACH, _DEPTH, _ZOOMS = 128, 80.0, 25.0, 8


@kernel
def tilted(
    law: Floats, power: float, rising: float, falling: float, empty: int, rows: int, slots: int
) -> tuple[Floats, Floats, float, float]:
    """`law` times `x ** power exp(-rising x - falling / x)`, on an even grid of log x.

    It is also multiplied by the chance that `empty` of a buffet's `slots` have none of the `rows`.
    Returns the grid, its masses, the log of their sum before it was made 1, and the mean log of
    the first multiplier.
    """
    low, high = -_REACH, _REACH
    if law[0] == UNIFORM or law[0] == BETA:
        least, most = (law[1], law[2]) if law[0] == UNIFORM else (0.0, 1.0)
        ends = math.log(max(least, math.exp(low))) / law[3], math.log(most) / law[3]
        low, high = min(ends), max(ends)
    grid, tilts, logs = np.empty(_POINTS), np.empty(_POINTS), np.empty(_POINTS)
    for _ in range(_ZOOMS):
        step, top = (high - low) / _POINTS, -math.inf
        for i in range(_POINTS):
            grid[i] = low + (i + 0.5) * step
            x = math.exp(grid[i])
            tilts[i] = power * grid[i] - rising * x - falling / x
            logs[i] = tilts[i] + log_powered(law, grid[i])
            if empty:
                shape = min(x / slots, 1e9)  # past which the difference would be lost to rounding
                unused = math.lgamma(1 + shape) - math.lgamma(rows + 1 + shape)
                logs[i] += empty * (unused + math.lgamma(rows + 1))
            top = max(top, logs[i])
        first, last = _POINTS, 0
        for i in range(_POINTS):
            if logs[i] > top - _DEPTH:
                first, last = min(first, i), i
        if last - first > _POINTS // 3:
            break
        low, high = max(low, grid[first] - step), min(high, grid[last] + step)
    total = tilt = 0.0
    for i in range(_POINTS):
        logs[i] = math.exp(logs[i] - top)
        total, tilt = total + logs[i], tilt + logs[i] * tilts[i]
    for i in range(_POINTS):
        logs[i] /= total
    return grid, logs, top + math.log(total * step), tilt / total
