"""A reversible run of moves on the components, given the rows' shifts."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept, categorical
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered, redraw_sd
from bayeszoo.inference.kernels.linalg import copy
from bayeszoo.inference.kernels.shifted.glide import glide
from bayeszoo.inference.kernels.shifted.nodes import Nodes, draw_counts, node_log_likelihood
from bayeszoo.inference.kernels.shifted.state import SIGMA, SPREAD, CoefPrior, Components, coef_sd
from bayeszoo.inference.kernels.sticks import (
    ALPHA,
    StickPrior,
    break_sticks,
    set_process,
    swap_counts,
    update_process,
)

GLIDE, RECOUNT, STRETCH = range(3)

_ROUNDS = 12


class Plan(NamedTuple):
    """The work of one run."""

    shares: Floats  # of each kind of move
    moves: int
    step: float
    duration: float  # of a typical trajectory
    greedy: bool


@routine
def _update_spread(rng: Generator, prior: CoefPrior, state: Components, counts: Ints) -> None:
    count, squares = 0, 0.0
    for slot in range(len(counts)):
        for m in range(1, len(prior.free) if counts[slot] else 0):
            count += 1
            squares += (state.coefs[slot, m] - prior.centre[slot, m]) ** 2
    state.scales[SPREAD] = redraw_sd(rng, prior.laws[SPREAD], state.scales[SPREAD], count, squares)


@kernel
def recount(
    rng: Generator, sticks: StickPrior, prior: CoefPrior, state: Components, nodes: Nodes
) -> None:
    """Draw the slots' counts. With the weights and empty slots integrated out, reorder the slots
    and update the hyperparameters; then draw what was integrated out.
    """
    counts = draw_counts(rng, nodes, state.log_weights, state.coefs, state.scales[SIGMA])
    if prior.laws[SPREAD, 0] != FIXED:
        _update_spread(rng, prior, state, counts)
    if sticks.free:
        order = np.arange(len(counts))
        for _ in range(_ROUNDS):
            if rng.random() < 0.25:
                update_process(rng, sticks, state.process, counts)
            elif prior.exchangeable:
                swap_counts(rng, sticks, counts, order)
        copy(state.coefs[order], state.coefs)
        break_sticks(rng, sticks, counts, 0, 0.0, state.log_weights)
    for slot in range(len(counts)):
        for m in range(0 if counts[slot] else len(prior.free)):
            if prior.free[m]:
                sd = coef_sd(prior, state, slot, m)
                state.coefs[slot, m] = prior.centre[slot, m] + sd * rng.standard_normal()


@kernel
def stretch(rng: Generator, prior: CoefPrior, state: Components, nodes: Nodes) -> None:
    """Scale the spread and its coefficients together, which frees it where the data say little."""
    law, sigma, coefs = prior.laws[SPREAD], state.scales[SIGMA], state.coefs.copy()
    fit = node_log_likelihood(nodes, state.log_weights, coefs, sigma)
    for _ in range(4):
        start, change = math.log(state.scales[SPREAD]), 0.05 ** rng.random() * rng.standard_normal()
        for slot in range(len(coefs)):
            for m in range(1, coefs.shape[1]):
                gap = state.coefs[slot, m] - prior.centre[slot, m]
                coefs[slot, m] = prior.centre[slot, m] + gap * math.exp(change)
        trial = node_log_likelihood(nodes, state.log_weights, coefs, sigma)
        if accept(rng, trial - fit + log_powered(law, start + change) - log_powered(law, start)):
            fit, state.scales[SPREAD] = trial, math.exp(start + change)
            copy(coefs, state.coefs)


@kernel
def run_components(
    rng: Generator,
    sticks: StickPrior,
    prior: CoefPrior,
    state: Components,
    nodes: Nodes,
    leverage: Floats,
    plan: Plan,
) -> tuple[int, int]:
    """Make the plan's moves in random order; return the trajectories tried and accepted."""
    tried = accepted = 0
    set_process(sticks, state.process)
    for _ in range(plan.moves):
        kind = categorical(rng, plan.shares, plan.shares.sum())
        if kind == GLIDE:
            step = plan.step * (0.6 + 0.8 * rng.random())
            steps = 1 + int(plan.duration / plan.step * (0.3 + 1.4 * rng.random()))
            # A short step with the weights held gets through at a prior's bounds, or with
            # weights too small to represent, where no trajectory does.
            cautious = rng.random() < 0.1
            held = cautious or (sticks.pitman_yor and state.process[ALPHA] < 0.05)
            if cautious:
                step, steps = step * 0.1 ** rng.random(), 1
            own = StickPrior(
                sticks.a, sticks.b, sticks.laws, sticks.pitman_yor, sticks.free and not held
            )
            moved = glide(rng, own, prior, state, nodes, leverage, step, steps, plan.greedy)
            tried, accepted = tried + (not cautious), accepted + (moved and not cautious)
        elif kind == RECOUNT:
            recount(rng, sticks, prior, state, nodes)
        else:
            stretch(rng, prior, state, nodes)
    return tried, accepted
