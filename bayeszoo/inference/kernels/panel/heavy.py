"""The same model under t errors, which are normal given a Gamma weight for each row.

Sigma and nu are drawn with the weights integrated out, and the coefficients and the spread with the
effects integrated out. What a step leaves out is drawn again before any step conditions on it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.draws import slice_sample
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine, simd
from bayeszoo.inference.kernels.laws import FIXED, log_law
from bayeszoo.inference.kernels.panel.collapsed import RIDGE, SIGMA, SPREAD, Linear, sweeps
from bayeszoo.inference.kernels.panel.spells import log_constant


class Tails(NamedTuple):
    """The rows, and the prior of nu, which is `least` plus an excess."""

    rows: Floats  # (row, column), of the design with the outcome last
    ends: Ints  # of the spells
    least: float
    law: Floats  # of the excess


type _Errors = tuple[Linear, Tails, Floats, Floats]  # with the state, and the errors' squares


@simd
def _log_tails(squares: Floats, inverse: float) -> float:
    total = 0.0
    for i in range(len(squares)):
        total += special.log(1 + squares[i] * inverse)
    return total


@routine
def _given_errors(sigma: float, nu: float, context: _Errors) -> float:
    """All that depends on either, but for their own priors."""
    linear, _, state, squares = context
    total = len(squares) * (log_constant(nu) - math.log(sigma))
    total -= (nu + 1) / 2 * _log_tails(squares, 1 / (nu * sigma**2))
    for j in range(linear.ridged):
        square, degrees = (
            (state[3 + j] / (sigma * state[RIDGE] * linear.sds[j])) ** 2,
            linear.degrees,
        )
        depth = square if math.isinf(degrees) else (degrees + 1) * math.log1p(square / degrees)
        total -= math.log(sigma) + depth / 2
    return total


@routine
def _of_sigma(log_sigma: float, context: tuple[_Errors, float]) -> float:
    errors, nu = context
    prior = log_law(errors[0].laws[SIGMA], log_sigma)
    return prior + _given_errors(math.exp(log_sigma), nu, errors)


@routine
def _of_excess(log_excess: float, context: tuple[_Errors, float]) -> float:
    """A free sigma moves along, so as to hold `sigma (1 + 1 / nu)`, which is orthogonal to nu."""
    errors, held = context
    linear, tails, state, _ = errors
    nu, prior = tails.least + math.exp(log_excess), log_law(tails.law, log_excess)
    if linear.laws[SIGMA, 0] == FIXED:
        return prior + _given_errors(state[SIGMA], nu, errors)
    return prior + _of_sigma(math.log(held / (1 + 1 / nu)), (errors, nu))


@routine
def _draw_tails(rng: Generator, errors: _Errors) -> float:
    """Sigma, and the excess at the state's end. Returns nu."""
    linear, tails, state, _ = errors
    nu, free = tails.least + state[-1], linear.laws[SIGMA, 0] != FIXED
    if free:
        state[SIGMA] = math.exp(slice_sample(rng, _of_sigma, math.log(state[SIGMA]), (errors, nu)))
    if tails.law[0] != FIXED:
        held = state[SIGMA] * (1 + 1 / nu)
        state[-1] = math.exp(slice_sample(rng, _of_excess, math.log(state[-1]), (errors, held)))
        nu = tails.least + state[-1]
        state[SIGMA] = held / (1 + 1 / nu) if free else state[SIGMA]
    return nu


@simd
def _of_spread(log_spread: float, context: tuple[Floats, Floats, Floats]) -> float:
    law, means, noises = context
    total, square = 0.0, math.exp(2 * log_spread)
    for i in range(len(means)):
        total += special.log(square + noises[i]) + means[i] ** 2 / (square + noises[i])
    return log_law(law, log_spread) - total / 2


@routine
def _whiten(
    tails: Tails, weights: Floats, state: Floats, centres: Floats, noises: Floats, out: Floats
) -> None:
    """Rows less their spell's weighted centre, and then the centres, all with the sd sigma."""
    rows, begin = tails.rows, 0
    for i, end in enumerate(tails.ends):
        total = 0.0
        centres[i, :] = 0.0
        for t in range(begin, end):
            weight = weights[t]
            total += weight
            for j in range(rows.shape[1]):
                centres[i, j] += weight * rows[np.uint64(t), j]
        noises[i] = state[SIGMA] ** 2 / total
        scale = state[SIGMA] / math.sqrt(noises[i] + state[SPREAD] ** 2)
        for j in range(rows.shape[1]):
            centres[i, j] /= total
            out[len(rows) + i, j] = scale * centres[i, j]
        for t in range(begin, end):
            root = math.sqrt(weights[t])
            for j in range(rows.shape[1]):
                out[np.uint64(t), j] = root * (rows[np.uint64(t), j] - centres[i, j])
        begin = end


@kernel
def heavy_sweeps(
    rng: Generator,
    linear: Linear,
    tails: Tails,
    state: Floats,
    effects: Floats,
    draws: int,
    thin: int,
) -> Floats:
    """As `sweeps`, with nu's excess at the end of the `state`. The `effects` move on too."""
    (count, width), spells = tails.rows.shape, len(effects)
    out, weights, noises = np.empty((draws, len(state))), np.empty(count), np.empty(spells)
    centres, white = np.empty((spells, width)), np.empty((count + spells, width))
    signs, products, laws = np.ones(width), np.empty((1, width, width)), linear.laws.copy()
    laws[SIGMA, 0] = laws[SPREAD, 0] = FIXED
    shares, prior = np.zeros((1, 2)), (linear.sds, linear.ridged, linear.degrees, laws)
    shares[0, 0] = 1.0
    given = Linear(products, np.zeros(1), shares, *prior)
    for j in range(width - 1):
        signs[j] = -state[3 + j]
    for step in range(draws * thin):
        squares, begin = np.dot(tails.rows, signs), 0
        for i, end in enumerate(tails.ends):
            for t in range(begin, end):
                squares[t] = (squares[t] - effects[i]) ** 2
            begin = end
        nu = _draw_tails(rng, (linear, tails, state, squares))
        for t in range(count):
            weights[t] = rng.gamma((nu + 1) / 2, 2 / (nu + squares[t] / state[SIGMA] ** 2))
        _whiten(tails, weights, state, centres, noises, white)
        np.dot(white.T, white, products[0])
        sweeps(rng, given, state[:-1], np.int64(1), np.int64(1))
        for j in range(width - 1):
            signs[j] = -state[3 + j]
        means = np.dot(centres, signs)
        if linear.laws[SPREAD, 0] != FIXED:
            context = linear.laws[SPREAD], means, noises
            state[SPREAD] = math.exp(
                slice_sample(rng, _of_spread, math.log(state[SPREAD]), context)
            )
        for i in range(spells):
            share = state[SPREAD] ** 2 / (state[SPREAD] ** 2 + noises[i])
            effects[i] = share * means[i] + math.sqrt(share * noises[i]) * rng.standard_normal()
        for j in range(len(state)):
            out[step // thin, j] = state[j]
    return out
