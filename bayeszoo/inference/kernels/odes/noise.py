"""The density of readings about their true levels, with its derivatives."""

import math

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, inline, kernel, routine

NORMAL, LOGNORMAL, STUDENT_T, NEGATIVE_BINOMIAL = range(4)
NU = 4
"""Of the Student-t, whose distribution function is then elementary."""

_HALF_LOG_TAU = math.log(math.tau) / 2
_FEW = 64


@inline
def _normal(z: float, below: bool) -> tuple[float, float]:
    """The log density at `z`, or the log mass `below` it; and its slope."""
    density = -z * z / 2 - _HALF_LOG_TAU
    if not below:
        return density, -z
    if z > -35:
        mass = math.log(math.erfc(-z / math.sqrt(2)) / 2)
        return mass, math.exp(density - mass)
    slope = -z / (1 - 1 / z**2 + 3 / z**4)
    return density - math.log(slope), slope


@inline
def _student(z: float, below: bool) -> tuple[float, float]:
    density = math.log(3 / 8) - 2.5 * math.log1p(z * z / NU)
    if not below:
        return density, -5 * z / (NU + z * z)
    root = math.sqrt(NU + z * z)
    u = 1 + z / root if z > 0 else NU / (root * (root - z))
    mass = math.log(u * u * (3 - u) / 4)
    return mass, math.exp(density - mass)


@inline
def _rising(size: float, count: float) -> tuple[float, float]:
    """The log of size (size + 1) ... over size^count, and its slope in size.

    As a difference of log gammas it would be lost in rounding near the Poisson limit.
    """
    value = slope = 0.0
    for k in range(int(min(count, _FEW))):
        value += math.log1p(k / size)
        slope -= k / (size * (size + k))
    if count > _FEW:  # Stirling's series for the rest
        low, high, rest = size + _FEW, size + count, count - _FEW
        ratio = math.log1p(rest / low)
        value += (low - 0.5) * ratio + rest * (math.log1p(count / size) - 1)
        value += (1 / high - 1 / low) / 12 - (high**-3 - low**-3) / 360
        slope += ratio - rest / size + rest / (2 * low * high)
        slope += (low**-2 - high**-2) / 12 - (low**-4 - high**-4) / 120
    return value, slope


@routine
def _count(count: float, level: float, sd: float) -> tuple[float, float, float]:
    """With the variance level + (sd level)^2."""
    size = sd**-2
    value, slope = _rising(size, count)
    spread = math.log1p(level / size)
    value += count * math.log(level) - (size + count) * spread - math.lgamma(count + 1)
    slope += (size + count) * level / (size * (size + level)) - spread
    return value, count / level - (size + count) / (size + level), -2 * slope * size / sd


@inline
def _at_most(limit: float, level: float, sd: float) -> tuple[float, float, float]:
    top, total, by_level, by_sd = -math.inf, 0.0, 0.0, 0.0
    for count in range(int(limit) + 1):
        value, first, second = _count(float(count), level, sd)
        fade, weight = math.exp(min(top - value, 0.0)), math.exp(min(value - top, 0.0))
        top, total = max(top, value), fade * total + weight
        by_level, by_sd = fade * by_level + weight * first, fade * by_sd + weight * second
    return top + math.log(total), by_level / total, by_sd / total


@kernel
def noise_terms(
    level: Floats, sd: Floats, value: Floats, limit: Floats, family: int
) -> tuple[Floats, Floats, Floats]:
    """Each reading's log density, and its derivatives in `level` and `sd`.

    A value at or under its `limit` counts as below it, and a missing one gives 0. A level that is
    not finite, as after a failed solve, gives -inf.
    """
    if not len(level) == len(sd) == len(value) == len(limit):
        raise ValueError("Each reading needs a level, an sd and a limit.")
    terms, by_level, by_sd = np.zeros(len(level)), np.zeros(len(level)), np.zeros(len(level))
    for i in range(len(level)):
        below, x, mean = value[i] <= limit[i], max(value[i], limit[i]), level[i]
        if math.isnan(value[i]):
            continue
        if not (math.isfinite(mean) and 0 < sd[i] < math.inf):
            terms[i] = -math.inf
        elif mean <= 0 and family in (LOGNORMAL, NEGATIVE_BINOMIAL):
            terms[i] = 0.0 if below or x == 0 else -math.inf
        elif family == NEGATIVE_BINOMIAL:
            found = _at_most(x, mean, sd[i]) if below else _count(x, mean, sd[i])
            terms[i], by_level[i], by_sd[i] = found
        else:
            logs = family == LOGNORMAL
            z = (math.log(x / mean) if logs else x - mean) / sd[i]
            terms[i], slope = _student(z, below) if family == STUDENT_T else _normal(z, below)
            by_level[i], by_sd[i] = -slope / (sd[i] * (mean if logs else 1)), -slope * z / sd[i]
            if not below:
                terms[i] -= math.log(sd[i] * (x if logs else 1))
                by_sd[i] -= 1 / sd[i]
    return terms, by_level, by_sd
