"""Hamiltonian moves of all the components at once, with the labels summed out.

The data fix the density but not how overlapping components share it. A random walk needs as many
steps as there are rows to cross that valley; a trajectory needs about their square root.

Each coordinate's mass is the information that labelled rows would give about it, so a step of
about 1 is stable whatever the data. A coefficient's mass follows its slot's weight and sigma
along the way, and the integrator splits into flows that are each exact. Weights are unnormalised
expected counts, `(_LEVER softplus(tau) / 2) ** 2`: light ones move by factors, heavy ones by roots.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.draws import accept
from bayeszoo.inference.kernels.jit import Floats, inline, kernel, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered
from bayeszoo.inference.kernels.linalg import copy
from bayeszoo.inference.kernels.shifted.nodes import Nodes, node_log_likelihood, standardise
from bayeszoo.inference.kernels.shifted.state import (
    SIGMA,
    CoefPrior,
    Components,
    coef_sd,
    log_coef_prior,
)
from bayeszoo.inference.kernels.sticks import ALPHA, StickPrior, log_weight_prior, sum_tails

_LEVER = 3.0
_FAINT = 1e-100


class Flight(NamedTuple):
    """The leading slots, which move, and their momenta. The last also carries all later weight."""

    rows: float
    leverage: Floats  # by feature, at least its mean square
    tau: Floats
    size: Floats  # the expected count
    log_size: Floats
    rate: Floats  # of log_size in tau
    precision: Floats  # (slot, feature), of the prior
    push: Floats  # the momentum of tau,
    drive: Floats  # of the coefficients,
    swell: Floats  # and of log sigma
    work: Floats


@inline
def _sigma_mass(flight: Flight) -> float:
    return 2 * flight.rows + 12


@routine
def _read_tau(flight: Flight) -> None:
    for k in range(len(flight.tau)):
        tau = flight.tau[k]
        small = special.exp(-abs(tau))
        rest = small * (1 - small * (0.5 - small / 3)) if small < 1e-4 else special.log(1 + small)
        soft = rest + (tau if tau > 0 else 0.0)
        flight.size[k] = (0.5 * _LEVER * soft) ** 2
        flight.log_size[k] = 2 * special.log(0.5 * _LEVER * soft)
        flight.rate[k] = 2 * (1.0 if tau > 0 else small) / ((1 + small) * soft)


@routine
def _coast(prior: CoefPrior, state: Components, flight: Flight, time: float) -> None:
    """The flow of the coefficients' kinetic energy, which depends on the weights and sigma."""
    swell = flight.swell[0]
    for m in range(len(prior.free)):
        if prior.free[m]:
            per_row = flight.leverage[m] / state.scales[SIGMA] ** 2
            for k in range(len(flight.tau)):
                informed, drive = flight.size[k] * per_row, flight.drive[k, m]
                lightness = 1 / (flight.precision[k, m] + informed)
                state.coefs[k, m] += time * drive * lightness
                reaction = time * (drive * drive * lightness - 1) * informed * lightness
                flight.push[k] += 0.5 * reaction * flight.rate[k]
                swell -= reaction
    flight.swell[0] = swell


@routine
def _pull_of_sticks(sticks: StickPrior, flight: Flight, time: float) -> None:
    """The kick from the weights' prior, their total and the change of variables."""
    size, tails, last = flight.size, flight.work, len(flight.tau) - 1
    tails[last] = size[last]
    for k in range(last - 1, -1, -1):
        tails[k] = tails[k + 1] + size[k]
    pressure = -1.0
    for k in range(last + 1):
        before = sticks.b[k - 1] if k else 1.0
        if k < last:
            pressure += (before - sticks.a[k] - sticks.b[k]) / tails[k]
        force = (sticks.a[k] if k < last else before) + size[k] * pressure
        rate, soft = flight.rate[k], 2 * math.sqrt(size[k]) / _LEVER
        flight.push[k] += time * (force * rate + 1 - 0.5 * rate * (soft + 1))


@routine
def _reweigh(nodes: Nodes, log_size: Floats, coefs: Floats, sigma: float, p: int) -> None:
    """`_weigh`'s sums for a node so far from every component that its densities underflow."""
    top, nodes.total[p], nodes.top[p] = -math.inf, 0.0, 0.0
    for slot in range(len(log_size)):
        nodes.z[slot, p] = nodes.values[p] / sigma
        for m in range(coefs.shape[1]):
            nodes.z[slot, p] -= coefs[slot, m] * nodes.features[m, p] / sigma
        top = max(top, log_size[slot] - 0.5 * nodes.z[slot, p] ** 2)
    for slot in range(len(log_size)):
        residual = nodes.z[slot, p]
        nodes.table[slot, p] = density = math.exp(log_size[slot] - 0.5 * residual**2 - top)
        nodes.z[slot, p] = density * residual
        nodes.total[p] += density
        nodes.top[p] += density * residual**2


@routine
def _weigh(nodes: Nodes, log_size: Floats, coefs: Floats, sigma: float, loads: Floats) -> float:
    """Set `table` to the weighted densities, `z` to them times the residuals, and `loads` to each
    node's features times its rows over its density. Returns the rows' sum of squared residuals.
    """
    total, squares, size = nodes.total, nodes.top, len(nodes.values)
    for p in range(size):
        total[p], squares[p] = 0.0, 0.0
    for slot in range(len(log_size)):
        z, row, height = nodes.z[slot], nodes.table[slot], log_size[slot]
        standardise(nodes, coefs[slot], sigma, z)
        for p in range(size):
            residual = z[p]
            row[p] = density = special.exp(height - 0.5 * residual * residual)
            z[p] = density * residual
            total[p] += density
            squares[p] += density * residual * residual
    for p in range(size):
        if total[p] < _FAINT:
            _reweigh(nodes, log_size, coefs, sigma, p)
    value = 0.0
    for m in range(len(loads)):
        for p in range(size):
            loads[m, p] = nodes.features[m, p] * nodes.counts[p] / total[p]
    for p in range(size):
        value += loads[0, p] * squares[p]
    return value


@kernel
def _kick(
    sticks: StickPrior,
    prior: CoefPrior,
    state: Components,
    nodes: Nodes,
    flight: Flight,
    time: float,
) -> None:
    """Apply the forces. They need only be a function of the position, not exact."""
    slots, sigma = len(flight.tau), state.scales[SIGMA]
    loads = np.empty(nodes.features.shape)
    squares = _weigh(nodes, flight.log_size, state.coefs, sigma, loads)
    taken = np.dot(nodes.table[:slots], loads[0])
    for m in range(len(loads)):
        pull = np.dot(nodes.z[:slots], loads[m])
        for k in range(slots):
            back = (state.coefs[k, m] - prior.centre[k, m]) * flight.precision[k, m]
            flight.drive[k, m] += time * (pull[k] / sigma - back)
    if sticks.free:
        _pull_of_sticks(sticks, flight, time)
        for k in range(slots):
            flight.push[k] += time * taken[k] * flight.rate[k]
    if prior.laws[SIGMA, 0] != FIXED:
        law, at = prior.laws[SIGMA], math.log(sigma)
        slope = (log_powered(law, at + 1e-4) - log_powered(law, at - 1e-4)) / 2e-4
        flight.swell[0] += time * (squares - flight.rows + (slope if math.isfinite(slope) else 0.0))


@kernel
def _potential(
    sticks: StickPrior, prior: CoefPrior, state: Components, nodes: Nodes, tails: Floats
) -> float:
    value = node_log_likelihood(nodes, state.log_weights, state.coefs, state.scales[SIGMA])
    if sticks.free:
        sum_tails(state.log_weights, 0, len(tails) - 1, tails)
        value += log_weight_prior(sticks, state.log_weights, tails, 0, len(tails) - 1)
    return -value - log_coef_prior(prior, state)


@routine
def _auxiliary_energy(
    sticks: StickPrior, prior: CoefPrior, state: Components, flight: Flight
) -> float:
    """All of the energy that is not the posterior's own."""
    value, total = 0.0, 0.0
    if prior.laws[SIGMA, 0] != FIXED:
        value += 0.5 * flight.swell[0] ** 2 / _sigma_mass(flight)
    for k in range(len(flight.tau)):
        total += flight.size[k]
        if sticks.free:
            value += 0.5 * (flight.push[k] / _LEVER) ** 2 - math.log(flight.rate[k])
        for m in range(len(prior.free)):
            if prior.free[m]:
                informed = flight.size[k] * flight.leverage[m] / state.scales[SIGMA] ** 2
                mass = flight.precision[k, m] + informed
                value += 0.5 * (flight.drive[k, m] ** 2 / mass + math.log(mass))
    return value + total - (flight.rows + 1) * math.log(total)


@kernel
def _take_off(
    rng: Generator,
    sticks: StickPrior,
    prior: CoefPrior,
    state: Components,
    nodes: Nodes,
    leverage: Floats,
    tails: Floats,
) -> Flight:
    """Draw the total count and the momenta."""
    rows, slots, features = nodes.counts.sum(), len(state.coefs), len(prior.free)
    if sticks.free and sticks.pitman_yor and sticks.a[0] == 1:
        # Later slots seldom hold a row. The bound may depend on alpha, which stays where it is.
        slots = min(slots, 3 + int(state.process[ALPHA] * (math.log(rows + 1) + 3)))
    flight = Flight(
        rows,
        leverage,
        np.zeros(slots),
        np.empty(slots),
        np.empty(slots),
        np.zeros(slots),
        np.empty((slots, features)),
        np.empty(slots),
        np.zeros((slots, features)),
        np.empty(1),
        np.empty(slots),
    )
    log_total = math.log(rng.standard_gamma(rows + 1))
    for k in range(slots):
        lumped = sticks.free and k == slots - 1
        flight.log_size[k] = log_total + (tails[k] if lumped else state.log_weights[k])
        flight.size[k] = math.exp(flight.log_size[k])
        soft = 2 * math.sqrt(flight.size[k]) / _LEVER
        flight.tau[k] = soft + math.log(-math.expm1(-soft))
        flight.push[k] = _LEVER * rng.standard_normal()
        for m in range(features):
            flight.precision[k, m] = coef_sd(prior, state, k, m) ** -2
            informed = flight.size[k] * leverage[m] / state.scales[SIGMA] ** 2
            flight.drive[k, m] = (
                math.sqrt(flight.precision[k, m] + informed) * rng.standard_normal()
            )
    flight.swell[0] = math.sqrt(_sigma_mass(flight)) * rng.standard_normal()
    if sticks.free:
        _read_tau(flight)
    return flight


@routine
def _drift(
    sticks: StickPrior, prior: CoefPrior, state: Components, flight: Flight, time: float
) -> None:
    _coast(prior, state, flight, time / 2)
    if sticks.free:
        for k in range(len(flight.tau)):
            flight.tau[k] += time * flight.push[k] / _LEVER**2
        _read_tau(flight)
    if prior.laws[SIGMA, 0] != FIXED:
        state.scales[SIGMA] *= math.exp(time * flight.swell[0] / _sigma_mass(flight))
    _coast(prior, state, flight, time / 2)


@kernel
def glide(
    rng: Generator,
    sticks: StickPrior,
    prior: CoefPrior,
    state: Components,
    nodes: Nodes,
    leverage: Floats,
    step: float,
    steps: int,
    greedy: bool,
) -> bool:
    """One trajectory; whether it was accepted. `greedy`, for warm-up, also takes any way up."""
    tails = np.empty(len(state.coefs))
    potential = _potential(sticks, prior, state, nodes, tails)
    flight = _take_off(rng, sticks, prior, state, nodes, leverage, tails)
    before, last = potential + _auxiliary_energy(sticks, prior, state, flight), len(flight.tau) - 1
    if not flight.log_size.min() > -special.EXP_LIMIT and sticks.free:
        return False
    trial = Components(
        state.log_weights.copy(), state.coefs.copy(), state.scales.copy(), state.process
    )
    for i in range(steps + 1):
        _kick(sticks, prior, trial, nodes, flight, step if 0 < i < steps else step / 2)
        if i < steps:
            _drift(sticks, prior, trial, flight, step)
    if sticks.free:
        if not flight.log_size.min() > -special.EXP_LIMIT:
            return False
        log_total = math.log(flight.size.sum())
        for k in range(len(tails)):
            within = 0.0 if k < last else state.log_weights[k] - tails[last]
            trial.log_weights[k] = flight.log_size[min(k, last)] - log_total + within
    reached = _potential(sticks, prior, trial, nodes, tails)
    after = reached + _auxiliary_energy(sticks, prior, trial, flight)
    accepted = accept(rng, before - after) or (greedy and reached < potential)
    if accepted:
        copy(trial.log_weights, state.log_weights)
        copy(trial.coefs, state.coefs)
        copy(trial.scales, state.scales)
    return accepted
