"""Gibbs sweeps: every series' joint path, and then the parameters given those."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import log_dirichlet, slice_sample
from bayeszoo.inference.kernels.hidden_markov import Markov, filter_forward, sample_backward
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered
from bayeszoo.inference.kernels.layers.stack import Series, Stack, joint_chain, weigh
from bayeszoo.inference.kernels.linalg import copy


class Prior(NamedTuple):
    """Of the parameters that the step samples; the others are held."""

    shapes: Floats  # Dirichlet, laid out as the stack's logs
    rows: Ints  # (row, 2): where each vector of probabilities that is sampled begins and ends
    centre: Floats  # of mu
    spread: Floats  # 0 if mu is held
    laws: Floats  # of sigma, (bottom state, column, 4)
    rounding: Floats  # (column,)


class _Paths(NamedTuple):
    """By slice."""

    logs: Floats
    filtered: Floats  # of one series at a time, so that it stays in the cache
    terms: Floats
    states: Ints


@routine
def _draw_paths(rng: Generator, edges: Ints, chain: Markov, paths: _Paths, moves: Floats) -> None:
    """Counts them into `moves`."""
    for i in range(len(edges) - 1):
        own, before = slice(edges[i], edges[i + 1]), len(moves) - 1
        filtered = paths.filtered[: edges[i + 1] - edges[i]]
        filter_forward(chain, paths.logs[own], filtered, paths.terms[own])
        sample_backward(rng, chain, filtered, paths.states[own])
        for state in paths.states[own]:
            moves[before, state] += 1
            before = state


@routine
def _tally(series: Series, stack: Stack, states: Ints, shapes: Floats, sums: Floats) -> None:
    """Add the levels to `shapes`, and to `sums` the count, sum and square of the residuals."""
    width = (len(stack.logs) - stack.first_profile) // len(stack.mu)
    for n in range(len(series.values)):
        k = np.uint32(states[series.slices[n]]) % np.uint32(len(stack.mu))
        for j in range(series.values.shape[1]):
            residual = series.values[n, j] - stack.mu[k, j]
            if not math.isnan(residual):
                sums[k, j, 0] += 1
                sums[k, j, 1] += residual
                sums[k, j, 2] += residual**2
        for j in range(series.levels.shape[1]):
            if series.levels[n, j] >= 0:
                shapes[stack.first_profile + k * width + series.levels[n, j]] += 1


@routine
def _given_squares(log_sigma: float, context: tuple[Floats, float, float, float]) -> float:
    law, rounding, count, squares = context
    variance = math.exp(2 * log_sigma) + rounding**2
    return log_powered(law, log_sigma) - 0.5 * (count * math.log(variance) + squares / variance)


@routine
def _draw_normals(rng: Generator, prior: Prior, sums: Floats, stack: Stack, sigma: Floats) -> None:
    for k in range(len(sigma)):
        for j in range(sigma.shape[1]):
            count, total, squares = sums[k, j, 0], sums[k, j, 1], sums[k, j, 2]
            if prior.spread[k, j]:
                own, data = prior.spread[k, j] ** -2, stack.sd[k, j] ** -2
                precision = own + count * data
                shift = (own * (prior.centre[k, j] - stack.mu[k, j]) + data * total) / precision
                shift += rng.standard_normal() / math.sqrt(precision)
                stack.mu[k, j] += shift
                squares = max(squares + shift * (count * shift - 2 * total), 0.0)
            if prior.laws[k, j, 0] != FIXED:
                context = prior.laws[k, j], prior.rounding[j], count, squares
                drawn = slice_sample(rng, _given_squares, math.log(sigma[k, j]), context)
                sigma[k, j] = math.exp(drawn)
                stack.sd[k, j] = math.hypot(sigma[k, j], prior.rounding[j])


@kernel
def advance(
    rng: Generator,
    series: Series,
    prior: Prior,
    stack: Stack,
    sigma: Floats,
    draws: int,
    sweeps: int,
) -> tuple[Floats, Floats, Floats, Floats]:
    """By draw: the logs, mu, sigma, and the log likelihood with which the last sweep began."""
    slices, states = series.edges[-1], stack.factors.shape[1]
    longest = 0
    for i in range(len(series.edges) - 1):
        longest = max(longest, series.edges[i + 1] - series.edges[i])
    logs, filtered = np.empty((slices, len(sigma))), np.empty((longest, states))
    paths = _Paths(logs, filtered, np.empty(slices), np.empty(slices, np.int64))
    kept_logs, fits = np.empty((draws, len(stack.logs))), np.zeros(draws)
    kept_mu, kept_sigma = np.empty((draws, *sigma.shape)), np.empty((draws, *sigma.shape))
    for draw in range(draws):
        for _ in range(sweeps):
            moves, sums = np.zeros((states + 1, states)), np.zeros((*sigma.shape, 3))
            weigh(series, stack, logs)
            _draw_paths(rng, series.edges, joint_chain(stack), paths, moves)
            shapes = prior.shapes.copy()
            for i in range(states + 1):
                for j in range(states):
                    for place in stack.factors[i, j]:
                        shapes[place] += moves[i, j]
            _tally(series, stack, paths.states, shapes, sums)
            for row in prior.rows:
                log_dirichlet(rng, shapes[row[0] : row[1]], stack.logs[row[0] : row[1]])
            _draw_normals(rng, prior, sums, stack, sigma)
        copy(stack.logs, kept_logs[draw])
        copy(stack.mu, kept_mu[draw])
        copy(sigma, kept_sigma[draw])
        fits[draw] = paths.terms.sum()
    return kept_logs, kept_mu, kept_sigma, fits
