"""A mixture's parameters, and the prior on its atoms (the components' means and covariances)."""

import math
from typing import NamedTuple

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept
from bayeszoo.inference.kernels.jit import Floats, inline, routine
from bayeszoo.inference.kernels.laws import log_law
from bayeszoo.inference.kernels.linalg import (
    Layout,
    copy,
    copy_square,
    exchange,
    extent,
    squared_distance,
    whiten,
    whitened_trace,
)
from bayeszoo.inference.kernels.sticks import StickPrior, log_weight_prior, sum_tails


class Mixture(NamedTuple):
    """One draw, or many along a further leading axis."""

    log_weights: Floats  # (slot,); a slot past the last atom holds mass that no row can take
    mean: Floats  # (slot, block, width)
    cov: Floats  # (slot, block, width, width)
    process: Floats  # alpha and the discount


class AtomPrior(NamedTuple):
    """The atoms' prior, slot by slot, and which of their parts the kernel samples."""

    layout: Layout
    centre: Floats  # the mean is normal around this,
    kappa: Floats  # with covariance cov / kappa if `linked`,
    spread: Floats  # and this covariance otherwise
    nu: Floats  # the covariance is InverseWishart(nu, psi) if `wishart`,
    psi: Floats
    laws: Floats  # and otherwise variance ** power follows these laws
    power: float
    linked: bool
    wishart: bool
    shared: bool  # one covariance serves every slot
    free_mean: bool
    free_cov: bool
    conjugate: bool  # both can be integrated out, and all slots have one nu and kappa
    movable: bool  # a whole atom may change slots
    exchangeable: bool  # it may, and every slot has the same prior


@inline
def copy_atom(layout: Layout, source: Mixture, target: Mixture, slot: int) -> None:
    """Copy one slot's mean and covariance."""
    blocks, width = extent(layout)
    for block in range(blocks):
        for i in range(width):
            target.mean[slot, block, i] = source.mean[slot, block, i]
        copy_square(source.cov[slot, block], target.cov[slot, block], width)


@routine
def swap_atoms(state: Mixture, first: int, second: int) -> None:
    """Exchange two slots' means and covariances."""
    exchange(state.mean[first], state.mean[second])
    exchange(state.cov[first], state.cov[second])


@routine
def record(state: Mixture, draws: Mixture, draw: int) -> None:
    """Store `state` as one of `draws`."""
    copy(state.log_weights, draws.log_weights[draw])
    copy(state.mean, draws.mean[draw])
    copy(state.cov, draws.cov[draw])
    copy(state.process, draws.process[draw])


@inline
def log_atom_prior(prior: AtomPrior, state: Mixture, slot: int, work: Floats) -> float:
    """Log prior density of one atom, up to a constant; NaN if its covariance is not one.

    A shared covariance is counted with slot 0.
    """
    blocks, width = extent(prior.layout)
    value = 0.0
    for block in range(blocks):
        copy_square(state.cov[slot, block], work, width)
        half_log_det = whiten(work, width)
        if math.isnan(half_log_det):
            return math.nan
        if prior.free_cov and (slot == 0 or not prior.shared):
            if prior.wishart:
                value -= (prior.nu[slot, block] + width + 1) * half_log_det
                value -= 0.5 * whitened_trace(work, prior.psi[slot, block], width)
            else:
                value += log_law(prior.laws[slot, block], 2 * half_log_det * prior.power)
                value -= 2 * half_log_det
        if not prior.linked:
            copy_square(prior.spread[slot, block], work, width)
            half_log_det = whiten(work, width)
        distance = squared_distance(work, state.mean[slot, block], prior.centre[slot, block], width)
        value -= half_log_det + 0.5 * distance * (prior.kappa[slot, block] if prior.linked else 1)
    return value


@routine
def swap_slots(
    rng: Generator,
    sticks: StickPrior,
    prior: AtomPrior,
    state: Mixture,
    log_tails: Floats,
    work: Floats,
    table: Floats,
) -> None:
    """Offer adjacent slots a swap of weight, atom and row of `table`; only the prior can object.

    The pass runs up or down at random, which makes it reversible.
    """
    log_weights, pairs, upwards = state.log_weights, len(state.mean) - 1, rng.random() < 0.5
    sum_tails(log_weights, 0, len(log_weights) - 1, log_tails)
    for visit in range(pairs):
        if rng.random() < 0.1:
            continue
        k = visit if upwards else pairs - 1 - visit
        log_ratio = 0.0
        for sign in (-1.0, 1.0):
            log_ratio += sign * log_weight_prior(sticks, log_weights, log_tails, k, k + 1)
            for slot in range(k, k if prior.exchangeable else k + 2):
                log_ratio += sign * log_atom_prior(prior, state, slot, work)
            if sign > 0 and accept(rng, log_ratio):
                exchange(table[k], table[k + 1])
                break
            log_weights[k], log_weights[k + 1] = log_weights[k + 1], log_weights[k]
            sum_tails(log_weights, k + 1, k + 1, log_tails)
            swap_atoms(state, k, k + 1)
