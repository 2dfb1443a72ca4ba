"""What it costs to fix each row's number of features: symmetric polynomials, and the law f.

A polynomial is held as the logs of its coefficients, which no spread of the odds can overflow.
That of some features has, at J, the sum over all sets of J of them of their joint odds.
"""

import math

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import log_normalise, slice_sample
from bayeszoo.inference.kernels.jit import Floats, kernel, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered
from bayeszoo.inference.kernels.special import log_add

MEAN, DISPERSION = range(2)
_ZERO = -1e300  # finite, as `log_add` needs


@routine
def extend(polynomial: Floats, logit: float) -> None:
    """Add a feature to `polynomial`."""
    for j in range(len(polynomial) - 1, 0, -1):
        if polynomial[j - 1] > _ZERO:
            polynomial[j] = log_add(polynomial[j], polynomial[j - 1] + logit)


@kernel
def symmetric(logits: Floats, terms: int) -> Floats:
    """The first `terms` coefficients of these features' polynomial."""
    polynomial = np.full(terms, _ZERO)
    polynomial[0] = 0.0
    for logit in logits:
        extend(polynomial, logit)
    return polynomial


@routine
def multiply(first: Floats, second: Floats, out: Floats) -> None:
    """The polynomial of two disjoint sets of features together."""
    for j in range(len(out)):
        top, total = _ZERO, 0.0
        for i in range(j + 1):
            top = max(top, first[i] + second[j - i])
        for i in range(j + 1):
            gap = first[i] + second[j - i] - top
            total += math.exp(gap) if gap > -40 else 0.0
        out[j] = top + math.log(total)


@routine
def _negative_binomial(mean: float, dispersion: float, log_f: Floats) -> None:
    log_f[0] = 0.0
    for j in range(1, len(log_f)):
        log_f[j] = log_f[j - 1] + math.log((dispersion + (j - 1)) / (j * (1 + dispersion / mean)))
    log_normalise(log_f)


@kernel
def log_negative_binomial(mean: float, dispersion: float, terms: int) -> Floats:
    """The log pmf, renormalised on `range(terms)`."""
    log_f = np.empty(terms)
    _negative_binomial(mean, dispersion, log_f)
    return log_f


@routine
def _given_totals(x: float, context: tuple[Floats, int, Floats, Floats, Floats]) -> float:
    values, which, law, rows, log_f = context
    values[which] = math.exp(x)
    _negative_binomial(values[MEAN], values[DISPERSION], log_f)
    total = log_powered(law, x)
    for j in range(len(rows)):
        total += rows[j] * log_f[j]
    return total


@routine
def redraw_f(rng: Generator, values: Floats, laws: Floats, rows: Floats, log_f: Floats) -> None:
    """Update a negative binomial's `values` and `log_f`, given how many `rows` have each total."""
    for which in range(2):
        if laws[which, 0] != FIXED:
            context = values, which, laws[which], rows, log_f
            values[which] = math.exp(
                slice_sample(rng, _given_totals, math.log(values[which]), context)
            )
            _negative_binomial(values[MEAN], values[DISPERSION], log_f)
