"""The density of each spell's residuals, which share one normal effect.

Under t errors an outlier can give the effect two modes, which defeats Gauss-Hermite nodes. So it is
summed over an even grid, on all of the range in which it can have mass.
"""

import math
from typing import Any

import numpy as np

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine

_STEP = 0.8  # in the narrowest sd that the effect can have
_NEGLIGIBLE = 16.0  # a log density so far below the peak
_MOST_NODES = 1024
_PASSES, _PIECES = 8, 32  # of trimming a range that an outlier has stretched
_FACTORS = 8  # multiplied before a log is taken
_EFFECT, _WEIGHT, _LOGS, _PRODUCT, _SHARES = range(_ROWS := 5)


@routine
def _normal_effect(residuals: Floats, sigma: float, spread: float) -> tuple[float, float]:
    """The effect's mean and variance given the residuals."""
    total = 0.0
    for residual in residuals:
        total += residual
    share = spread**2 / (sigma**2 + len(residuals) * spread**2)
    return share * total, share * sigma**2


@routine
def _normal(residuals: Floats, sigma: float, spread: float) -> tuple[float, float, float, float]:
    """The log density and its slopes in sigma, spread and nu. The residuals become their own."""
    count, (mean, variance) = len(residuals), _normal_effect(residuals, sigma, spread)
    squares = pull = 0.0
    for t in range(count):
        squares += (residuals[t] - mean) ** 2
        residuals[t] = (mean - residuals[t]) / sigma**2
        pull -= residuals[t]
    widening = 1 + count * (spread / sigma) ** 2
    log = -(squares / sigma**2 + mean * pull + special.log(widening)) / 2
    by_sigma = (squares + count * variance) / sigma**3
    return log, by_sigma, spread * (pull**2 - count / (sigma**2 * widening)), 0.0


@routine
def _least_depth(
    residuals: Floats, low: float, high: float, spread: float, scale: float, power: float
) -> float:
    """A floor under minus the log kernel of an effect from `low` to `high`; exact at a point."""
    depth = (max(low, -high, 0.0) / spread) ** 2 / 2
    for residual in residuals:
        depth += power * special.log1p(max(low - residual, residual - high, 0.0) ** 2 / scale)
    return depth


@routine
def _trimmed(
    residuals: Floats, low: float, high: float, spread: float, scale: float, power: float
) -> tuple[float, float]:
    """The range without the pieces at its ends in which the effect has no mass."""
    depth = _least_depth(residuals, 0.0, 0.0, spread, scale, power)
    for trial in residuals:
        depth = min(depth, _least_depth(residuals, trial, trial, spread, scale, power))
    depth += _NEGLIGIBLE
    for _ in range(_PASSES):
        piece = (high - low) / _PIECES
        for _ in range(_PIECES):
            if _least_depth(residuals, low, low + piece, spread, scale, power) > depth:
                low += piece
            elif _least_depth(residuals, high - piece, high, spread, scale, power) > depth:
                high -= piece
            else:
                break
    return low, high


@routine
def _grid(
    residuals: Floats, sigma: float, spread: float, nu: float, work: Floats
) -> tuple[int, float]:
    """Fill the effect's nodes and weights. Returns their number, and the log density's kernel."""
    scale, power, count = nu * sigma**2, (nu + 1) / 2, len(residuals)
    trial, low, high = _normal_effect(residuals, sigma, spread)[0], np.inf, -np.inf
    depth = _NEGLIGIBLE + _least_depth(residuals, trial, trial, spread, scale, power)
    for residual in residuals:
        low, high = min(low, residual), max(high, residual)
    # Beyond these the prior alone, or the likelihood alone, has fallen by that depth.
    reach = spread * math.sqrt(2 * depth)
    margin = math.sqrt(scale * math.expm1(depth / power / count))
    low, high = max(low - margin, -reach), min(high + margin, reach)
    step = _STEP / math.sqrt(count * (nu + 1) / scale + spread**-2)
    if high - low > step * _MOST_NODES:
        low, high = _trimmed(residuals, low, high, spread, scale, power)
    needed = (high - low) / step + 2
    size = 4 * int(needed / 4 + 1) if 0 < needed < _MOST_NODES - 4 else _MOST_NODES
    step = max(step, (high - low) / (size - 1))
    effects, weights, logs, product = work[_EFFECT], work[_WEIGHT], work[_LOGS], work[_PRODUCT]
    for k in range(size):
        effects[k], logs[k], product[k] = low + step * k, 0.0, 1.0
    for t in range(count):
        residual, inverse = residuals[t], 1 / scale
        for k in range(size):
            product[k] *= 1 + (residual - effects[k]) ** 2 * inverse
        if (t + 1) % _FACTORS == 0 or t + 1 == count:
            for k in range(size):
                logs[k] += special.log(product[k])
                product[k] = 1.0
    top, total = -np.inf, 0.0
    for k in range(size):
        weights[k] = -power * logs[k] - (effects[k] / spread) ** 2 / 2
    for k in range(size):
        top = max(top, weights[k])
    for k in range(size):
        weights[k] = special.exp(weights[k] - top)
    for k in range(size):
        total += weights[k]
    for k in range(size):
        weights[k] *= 1 / total
    return size, top + math.log(total * step / (spread * math.sqrt(2 * math.pi)))


@routine
def _student(
    residuals: Floats, sigma: float, spread: float, nu: float, work: Floats
) -> tuple[float, float, float, float]:
    """As `_normal`."""
    size, log = _grid(residuals, sigma, spread, nu, work)
    effects, weights, pulls, shares = work[_EFFECT], work[_WEIGHT], work[_PRODUCT], work[_SHARES]
    scale = nu * sigma**2
    for k in range(size):
        shares[k] = 0.0
    for t in range(len(residuals)):
        residual = residuals[t]
        for k in range(size):
            error = residual - effects[k]
            pulls[k] = weights[k] * error / (scale + error * error)
            shares[k] += pulls[k] * error
        pull = 0.0
        for k in range(0, size, 4):
            pull += (pulls[k] + pulls[k + 1]) + (pulls[k + 2] + pulls[k + 3])
        residuals[t] = -(nu + 1) * pull
    share = logs = square = 0.0
    for k in range(size):
        share += (nu + 1) * shares[k]
        logs += weights[k] * work[_LOGS, k]
        square += weights[k] * effects[k] ** 2
    return log, share / sigma, (square / spread**2 - 1) / spread, (share / nu - logs) / 2


@routine
def log_constant(nu: float) -> float:
    """Of the standard t density."""
    return math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - math.log(math.pi * nu) / 2


@routine
def _subtract(
    mu: Floats, effect: float, rho: float, values: Floats, previous: float, out: Floats
) -> None:
    for t in range(len(values)):
        out[t], previous = values[t] - mu[t] - effect - rho * previous, values[t]


@kernel
def spell_densities(
    mu: Floats,
    effect: Floats,
    rho: float,
    sigma: float,
    spread: float,
    nu: float,
    values: Floats,
    start: Floats,
    ends: Ints,
) -> tuple[Any, ...]:
    """The log density, its derivatives in the first six arguments, and then its terms by spell."""
    by_mu, by_effect, terms = np.empty(len(mu)), np.zeros(len(ends)), np.zeros(len(ends))
    work, normal = np.empty((_ROWS, _MOST_NODES)), math.isinf(nu)
    spread = max(spread, 1e-30 * sigma)
    constant = (-math.log(2 * math.pi) / 2 if normal else log_constant(nu)) - math.log(sigma)
    total = by_rho = by_spread = by_nu = 0.0
    by_sigma, begin = -len(mu) / sigma, 0
    if not normal:
        by_nu = len(mu) * (log_constant(nu * 1.0001) - log_constant(nu * 0.9999)) / (0.0002 * nu)
    for i, end in enumerate(ends):
        if end == begin:
            continue
        own, previous = by_mu[begin:end], start[i]
        _subtract(mu[begin:end], effect[i], rho, values[begin:end], previous, own)
        found = _normal(own, sigma, spread) if normal else _student(own, sigma, spread, nu, work)
        terms[i] = found[0] + (end - begin) * constant
        total, by_sigma = total + terms[i], by_sigma + found[1]
        by_spread, by_nu = by_spread + found[2], by_nu + found[3]
        for t in range(begin, end):
            by_mu[t] = -by_mu[t]
            by_effect[i] += by_mu[t]
            by_rho, previous = by_rho + by_mu[t] * previous, values[t]
        begin = end
    return total, by_mu, by_effect, by_rho, by_sigma, by_spread, by_nu, terms


@kernel
def drawn_effects(
    mu: Floats,
    effect: Floats,
    rho: float,
    sigma: float,
    spread: float,
    nu: float,
    values: Floats,
    start: Floats,
    ends: Ints,
    normals: Floats,
) -> Floats:
    """Each spell's own effect given its rows, at the ranks of some standard `normals`."""
    residuals, out, work = np.empty(len(mu)), np.empty(len(ends)), np.empty((_ROWS, _MOST_NODES))
    begin, spread = 0, max(spread, 1e-30 * sigma)
    for i, end in enumerate(ends):
        own = residuals[begin:end]
        _subtract(mu[begin:end], effect[i], rho, values[begin:end], start[i], own)
        if math.isinf(nu) or end == begin:
            mean, variance = _normal_effect(own, sigma, spread)
            out[i] = mean + math.sqrt(variance) * normals[i]
        else:
            size = _grid(own, sigma, spread, nu, work)[0]
            rank, k = special.normal_tail(-normals[i]), 0
            while k < size - 1 and rank > work[_WEIGHT, k]:
                rank, k = rank - work[_WEIGHT, k], k + 1
            out[i] = work[_EFFECT, k]
        begin = end
    return out
