"""Coordinate ascent on the counts' shares and on the Gamma factors of the loadings."""

import math

import numpy as np

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.factors.state import Cells, Flags, Places
from bayeszoo.inference.kernels.jit import Floats, inline, kernel, routine

_LEAST = 1e-100  # a weight, so that no pattern rules a count out
_HALF_LOG_TAU = 0.5 * math.log(math.tau)
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680)
_SLOPE = (1 / 12, -1 / 120, 1 / 252, -1 / 240)


@inline
def log_of_any(rate: float) -> float:
    """`log(exp(rate) - 1)`: under the Bernoulli link, what a 1 adds to the log of a 0's mass."""
    return rate + special.log(special.chance_of_any(rate))


@inline
def count_behind(rate: float) -> float:
    """The mean of a Poisson count that is above zero."""
    return rate / special.chance_of_any(rate)


@inline
def _log_gamma_and_slope(x: float) -> tuple[float, float]:
    """Log gamma and digamma to nine places, without branches: Stirling's series at `x + 6`."""
    product, slope = x, 1.0
    for step in range(1, 6):
        product, slope = product * (x + step), slope * (x + step) + product
    inverse, log = 1 / (x + 6), special.log(x + 6)
    square = inverse * inverse
    value = (x + 5.5) * log - x - 6 + inverse * special.polynomial(_STIRLING, square)
    digamma = log - inverse / 2 - square * special.polynomial(_SLOPE, square)
    return value + _HALF_LOG_TAU - special.log(product), digamma - slope / product


@inline
def _has(pattern: Flags, flip: int, k: int) -> bool:
    return (pattern[k] != 0) != (k == flip and k > 0)


@routine
def add_up(pattern: Flags, flip: int, weights: Floats, columns: Places, out: Floats) -> None:
    """Sum the weights of a pattern's slots in some columns, once any slot but 0 is flipped."""
    out[: len(columns)] = 0.0
    for k in range(len(pattern)):
        for c in range(len(columns) if _has(pattern, flip, k) else 0):
            out[c] += weights[columns[c], k]


@kernel
def share_out(
    cells: Cells, z: Flags, flips: Floats, weights: Floats, counts: Floats, exposed: Floats
) -> float:
    """Share each count among a pattern's slots by `weights`, into `counts` and `exposed`.

    `flips[n, k]` is the chance that row n is `z[n]` but for slot k, or at k = 0 that it is `z[n]`.
    Returns the expected log likelihood if the weights were the loadings, but for its linear term.
    """
    slots, longest = z.shape[1], np.diff(cells.starts).max()
    held, whole = np.empty(slots), np.zeros(slots)
    rates, terms = np.empty(longest), np.zeros(longest)
    counts[:] = 0.0
    exposed[:] = 0.0
    for n in range(len(z)):
        columns = cells.columns[cells.starts[n] : cells.starts[n + 1]]
        seen, exposure = cells.counts[cells.starts[n] : cells.starts[n + 1]], cells.exposure[n]
        held[:] = 0.0
        for flip in range(slots):
            chance = flips[n, flip]
            if chance == 0:
                continue
            add_up(z[n], flip, weights, columns, rates)
            if cells.binary:
                for c in range(len(columns)):
                    terms[c] += chance * log_of_any(exposure * rates[c])
                    rates[c] = chance * count_behind(exposure * rates[c]) / rates[c]
            else:
                for c in range(len(columns)):
                    terms[c] += chance * seen[c] * special.log(exposure * rates[c])
                    rates[c] = chance * seen[c] / rates[c]
            for k in range(slots):
                if _has(z[n], flip, k):
                    held[k] += chance * exposure
                    for c in range(len(columns)):
                        counts[columns[c], k] += rates[c]
        for k in range(slots):
            whole[k] += held[k]
            if held[k]:
                for d in cells.gaps[cells.gap_starts[n] : cells.gap_starts[n + 1]]:
                    exposed[d, k] -= held[k]
    for d in range(len(counts)):
        for k in range(slots):
            counts[d, k] *= weights[d, k]
            exposed[d, k] = max(exposed[d, k] + whole[k], 0.0)
    return terms.sum() - cells.log_factorials


@kernel
def reweigh(counts: Floats, shapes: Floats, rates: Floats, weights: Floats, out: Floats) -> float:
    """From flat tables, put exp(E log loading) in `out`; return the loadings' part of the bound.

    That part leaves out the priors' constants, and needs the `weights` that gave the `counts`.
    """
    terms = np.empty(len(out))
    for i in range(len(out)):
        (log_gamma, digamma), log_rate = _log_gamma_and_slope(shapes[i]), special.log(rates[i])
        terms[i] = log_gamma - shapes[i] * log_rate - counts[i] * special.log(weights[i])
        out[i] = special.exp(digamma - log_rate) + _LEAST
    return terms.sum()


@kernel
def certain_shares(cells: Cells, z: Flags, weights: Floats) -> Floats:
    """By (column, slot), the mean of the count that is shared out to it, less its variance."""
    out, longest = np.zeros(weights.shape), np.diff(cells.starts).max()
    rates = np.empty(longest)
    for n in range(len(z)):
        columns = cells.columns[cells.starts[n] : cells.starts[n + 1]]
        add_up(z[n], 0, weights, columns, rates)
        for c in range(len(columns)):
            count, rate = float(cells.counts[cells.starts[n] + c]), cells.exposure[n] * rates[c]
            if cells.binary:
                count = count_behind(rate) * (count_behind(rate) - rate)
            rates[c] = count / rates[c] ** 2
        for k in range(z.shape[1]):
            for c in range(len(columns) if z[n, k] else 0):
                out[columns[c], k] += rates[c] * weights[columns[c], k] ** 2
    return out
