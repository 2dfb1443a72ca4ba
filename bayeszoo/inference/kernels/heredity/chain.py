"""Sweeps: the rows' weights, the terms, the coefficients and the prior chances."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayeszoo.inference.kernels.draws import slice_sample
from bayeszoo.inference.kernels.glm.latents import polya_gamma
from bayeszoo.inference.kernels.heredity.columns import (
    Columns,
    Design,
    append,
    draw_coefficients,
    log_evidence,
)
from bayeszoo.inference.kernels.heredity.moves import (
    Choice,
    allowed,
    exchange,
    flip_factor,
    flip_family,
    log_prior,
)
from bayeszoo.inference.kernels.jit import Floats, kernel, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered, redraw_sd
from bayeszoo.inference.kernels.special import log_add


class Outcome(NamedTuple):
    """The rows, and the predictor without its offset."""

    y: Floats
    offset: float
    binary: bool
    eta: Floats
    sigma: Floats  # one number
    laws: Floats  # of each kind's chance, and of sigma


class Plan(NamedTuple):
    """The moves of a sweep: whether each factor is flipped, and the most of each other kind."""

    flips: bool
    families: int
    swaps: int
    pairs: int


@routine
def _given_tally(log_x: float, context: tuple[Floats, int, int]) -> float:
    law, off, on = context
    return (
        log_powered(law, log_x) + on * log_x + off * math.log1p(-math.exp(log_x))
        if log_x < 0
        else -math.inf
    )


@routine
def _choose(
    rng: Generator, design: Design, columns: Columns, choice: Choice, plan: Plan, laws: Floats
) -> None:
    columns.size[0] = 0
    for term in range(len(choice.on)):
        if choice.on[term]:
            append(design, columns, term)
    choice.level[0] = log_prior(design, choice, choice.on) + log_evidence(
        design, columns, choice.on
    )
    for factor in range((len(design.kinds) - len(design.pairs)) * plan.flips):
        flip_factor(rng, design, columns, choice, factor)
    for _ in range(min(plan.families, len(design.pairs))):
        flip_family(rng, design, columns, choice)
    for pairs in (False, True):
        exchange(rng, design, columns, choice, pairs, plan.pairs if pairs else plan.swaps)
    log_prior(design, choice, choice.on)
    for kind in range(3):
        if laws[kind, 0] != FIXED:
            context = laws[kind], choice.tallies[kind, 0], choice.tallies[kind, 1]
            choice.chances[kind] = math.exp(
                slice_sample(rng, _given_tally, math.log(choice.chances[kind]), context)
            )


@routine
def _log_likelihood(outcome: Outcome) -> float:
    total, sigma = 0.0, outcome.sigma[0]
    for n in range(len(outcome.y)):
        eta = outcome.offset + outcome.eta[n]
        if outcome.binary:
            total += outcome.y[n] * eta - log_add(0.0, eta)
        else:
            total -= 0.5 * ((outcome.y[n] - eta) / sigma) ** 2
    return (
        total
        if outcome.binary
        else total - len(outcome.y) * math.log(sigma * math.sqrt(2 * math.pi))
    )


@kernel
def advance(
    rng: Generator,
    design: Design,
    columns: Columns,
    choice: Choice,
    outcome: Outcome,
    plan: Plan,
    draws: int,
    sweeps: int,
) -> tuple[NDArray[np.int8], Floats, Floats]:
    """By draw: the switches; the coefficients; and the chances, sigma and the log likelihood.

    Whatever is out of the regression is drawn from its prior.
    """
    y, eta, terms = outcome.y, outcome.eta, len(design.kinds)
    switches, betas = np.empty((draws, terms), np.int8), np.empty((draws, len(design.sds)))
    numbers, trials, tilts = np.empty((draws, 5)), np.ones(len(y)), np.empty(len(y))
    for draw in range(draws):
        for _ in range(sweeps):
            for n in range(len(y)):
                tilts[n] = outcome.offset + eta[n]
            weights = polya_gamma(rng, trials, tilts) if outcome.binary else trials
            for n in range(len(y)):
                root = math.sqrt(weights[n]) / outcome.sigma[0]
                working = (y[n] - 0.5) / weights[n] if outcome.binary else y[n]
                columns.roots[n], columns.response[n] = root, root * (working - outcome.offset)
            _choose(rng, design, columns, choice, plan, outcome.laws)
            draw_coefficients(rng, design, columns, choice.on, betas[draw], eta)
            squares = 0.0
            for n in range(len(y)):
                squares += (y[n] - outcome.offset - eta[n]) ** 2
            outcome.sigma[0] = redraw_sd(
                rng, outcome.laws[3], outcome.sigma[0], float(len(y)), squares
            )
        for term in range(terms):
            idle = not allowed(design, choice.on, term)
            switches[draw, term] = (
                rng.random() < choice.chances[design.kinds[term]] if idle else choice.on[term]
            )
        for at in range(len(design.sds)):
            if not choice.on[design.terms[at]]:
                betas[draw, at] = design.sds[at] * rng.standard_normal()
        for kind in range(3):
            numbers[draw, kind] = choice.chances[kind]
        numbers[draw, 3], numbers[draw, 4] = outcome.sigma[0], _log_likelihood(outcome)
    return switches, betas, numbers
