"""The chance of an answer: the old one kept, or a Student-t(4) one, rounded and held to the scale.

A `scale` is its lowest value, its highest, and the step between answers.
"""

import math

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, inline, kernel
from bayeszoo.inference.kernels.special import log

_FAR = 1e9  # spans, which stands for infinity


@inline
def cell(after: float, before: float, scale: Floats) -> tuple[float, float, float]:
    """The ends of what is reported as `after`, and 1 if that is no change."""
    low, high, step = scale[0], scale[1], scale[2]
    lower = after - (step / 2 if after - low > 0.999 * step else _FAR * (high - low))
    upper = after + (step / 2 if high - after > 0.999 * step else _FAR * (high - low))
    return lower, upper, 1.0 if abs(after - before) < step / 2 else 0.0


@inline
def _tail(z: float) -> tuple[float, float]:
    """The mass beyond `abs(z)`, and the density there."""
    root = math.sqrt(4 + z * z)
    v = 4 / (root * (root + abs(z)))
    return v * v * (3 - v) / 4, 12 / root**5


@inline
def mass(lower: float, upper: float) -> float:
    """Between two standardised ends, from the smaller tails."""
    left, right = _tail(lower)[0], _tail(upper)[0]
    return max(abs(left - right) if lower * upper > 0 else 1 - left - right, 1e-300)


@kernel
def log_chances(
    target: Floats, tau: Floats, stay: Floats, after: Floats, before: Floats, scale: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each row's log chance, and its derivatives in the first three inputs."""
    rows = len(after)
    logs, by_target, by_tau, by_stay = (
        np.empty(rows),
        np.empty(rows),
        np.empty(rows),
        np.empty(rows),
    )
    for i in range(rows):
        lower, upper, same = cell(after[i], before[i], scale)
        lower, upper = (lower - target[i]) / tau[i], (upper - target[i]) / tau[i]
        moved, left, right = mass(lower, upper), _tail(lower)[1], _tail(upper)[1]
        chance = stay[i] * same + (1 - stay[i]) * moved
        share = (1 - stay[i]) / (chance * tau[i])
        logs[i], by_stay[i] = log(chance) if chance > 0 else -np.inf, (same - moved) / chance
        by_target[i], by_tau[i] = share * (left - right), share * (lower * left - upper * right)
    return logs, by_target, by_tau, by_stay
