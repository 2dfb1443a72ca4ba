"""Hamiltonian paths along the ridge of a mixture's likelihood, for one column.

Millions of rows fix the density, yet many sets of components give nearly that density. They lie on
a thin curved ridge, which any straight step leaves. So a path runs on the surface

    R(theta) = (sqrt(rows at x) log density(x) for each node x, theta / reach),

where the posterior is about a unit wide in every direction. Its steps make |R' - R|^2 stationary,
which is symplectic and reversible, as RATTLE is. Each is solved backwards too, and must come home.

`theta` has the log weights, then the means, then the log variances, of the slots that move. The
weights are not normalised: their total is Gamma(rows, rows), as if the rows were a Poisson count.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine
from bayeszoo.inference.kernels.linalg import add_multiple, cholesky, copy, invert_lower
from bayeszoo.inference.kernels.mixture.state import AtomPrior, Mixture, log_atom_prior
from bayeszoo.inference.kernels.sticks import StickPrior, log_weight_prior, sum_tails

_ITERATIONS = 30
_SOLVED, _HOME = 1e-8, 1e-5
_NUDGE = 1e-4  # for the atoms' prior, whose slope need not be exact


class Surface(NamedTuple):
    """What a path holds fixed. Values and means are in `unit`s from `origin`."""

    values: Floats  # (node,)
    root: Floats  # of each node's rows
    offsets: Floats  # a rounded value's density is averaged over these,
    shares: Floats  # with these weights
    reference: Floats  # densities are held relative to exp(reference)
    rest: Floats  # the density of the slots that stay
    slots: Ints  # those that move
    stiffness: Floats  # 1 / reach^2, for each part of theta that moves
    origin: float
    unit: float
    rows: float
    log_light: float  # a slot moves with odds of its weight to exp(this)


class Frame(NamedTuple):
    """The surface at one `theta`."""

    theta: Floats
    total: Floats  # (node,): the density
    moments: Floats  # (power, slot, node): a slot's share of it, times powers of its z-score
    tangents: Floats  # (theta, node): the slopes of R
    metric: Floats  # its Cholesky factor, and then that factor's inverse
    inverse: Floats  # of the metric
    duals: Floats  # inverse @ tangents
    force: Floats
    spare: Floats  # (6, node or theta)
    secant: Floats  # (theta, theta)


def empty_frame(surface: Surface, theta: Floats) -> Frame:
    """Room for a frame, at `theta`."""
    size, nodes = len(surface.stiffness), len(surface.values)
    return Frame(
        theta.copy(),
        np.empty(nodes),
        np.empty((5, len(surface.slots), nodes)),
        np.empty((size, nodes)),
        np.empty((size, size)),
        np.empty((size, size)),
        np.empty((size, nodes)),
        np.empty(size),
        np.empty((6, max(size, nodes))),
        np.empty((size, size)),
    )


@routine
def _dot(first: Floats, second: Floats) -> float:
    """`linalg.dot` in a fixed order, since a path's last bits grow into other draws."""
    a = b = c = d = 0.0
    for four in range(len(first) // 4):
        i = 4 * four
        a, b = a + first[i] * second[i], b + first[i + 1] * second[i + 1]
        c, d = c + first[i + 2] * second[i + 2], d + first[i + 3] * second[i + 3]
    for i in range(len(first) // 4 * 4, len(first)):
        a += first[i] * second[i]
    return (a + b) + (c + d)


@routine
def _density(surface: Surface, theta: Floats, total: Floats) -> None:
    count, values, reference = len(surface.slots), surface.values, surface.reference
    copy(surface.rest, total)
    for k in range(count):
        slope = math.exp(-0.5 * theta[2 * count + k])
        for j in range(len(surface.offsets)):
            mean = theta[count + k] + surface.offsets[j]
            height = theta[k] + math.log(slope * surface.shares[j])
            for x in range(len(values)):
                z = slope * (values[x] - mean)
                total[x] += special.exp(height - 0.5 * z * z - reference[x])


@routine
def _moments(surface: Surface, frame: Frame) -> None:
    count, values, reference = len(surface.slots), surface.values, surface.reference
    theta, total, own = frame.theta, frame.total, frame.spare[0]
    _density(surface, theta, total)
    for k in range(count):
        slope = math.exp(-0.5 * theta[2 * count + k])
        for j in range(len(surface.offsets)):
            mean = theta[count + k] + surface.offsets[j]
            height = theta[k] + math.log(slope * surface.shares[j])
            for x in range(len(values)):
                z = slope * (values[x] - mean)
                own[x] = special.exp(height - 0.5 * z * z - reference[x]) / total[x]
            for power in range(5):
                out = frame.moments[power, k]
                for x in range(len(values)):
                    out[x] = own[x] + (out[x] if j else 0.0)
                    own[x] *= slope * (values[x] - mean)


@routine
def _chord(surface: Surface, start: Floats, end: Floats, out: Floats) -> None:
    """The change in R's first part between two densities."""
    for x in range(len(start)):
        out[x] = surface.root[x] * special.log(end[x] / start[x])


@routine
def _add_likelihood_force(surface: Surface, frame: Frame) -> None:
    """The slope of the log likelihood, less that of the surface's log volume."""
    count, root, force = len(surface.slots), surface.root, frame.force
    pull, nodes = frame.spare[0], len(root)
    for x in range(nodes):
        pull[x] = 0.0
    for i in range(len(force)):
        for x in range(nodes):
            pull[x] += frame.duals[i, x] * frame.tangents[i, x]
    for x in range(nodes):
        pull[x] = root[x] + pull[x] / root[x]
    for i in range(len(force)):
        force[i] += _dot(frame.tangents[i], pull)
    scaled = len(force) == 3 * count
    for k in range(count):
        m, slope = frame.moments, math.exp(-0.5 * frame.theta[2 * count + k])
        on_weight = on_mean = on_variance = 0.0
        for x in range(nodes):
            m0, m1, m2, m3, m4 = m[0, k, x], m[1, k, x], m[2, k, x], m[3, k, x], m[4, k, x]
            a, b = root[x] * frame.duals[k, x], root[x] * slope * frame.duals[count + k, x]
            c = 0.5 * root[x] * frame.duals[2 * count + k, x] if scaled else 0.0
            on_weight += a * m0 + b * m1 + c * (m2 - m0)
            on_mean += a * m1 + b * (m2 - m0) + c * (m3 - 3 * m1)
            on_variance += a * (m2 - m0) + b * (m3 - 3 * m1) + c * (m4 - 4 * m2 + m0)
        force[k] -= on_weight + surface.rows * math.exp(frame.theta[k])
        force[count + k] -= slope * on_mean
        if scaled:
            force[2 * count + k] -= 0.5 * on_variance


@routine
def _log_atom(
    prior: AtomPrior, state: Mixture, slot: int, mean: float, log_variance: float, work: Floats
) -> float:
    """Set an atom; return the prior density of its mean and log variance."""
    state.mean[slot, 0, 0] = mean
    if prior.free_cov and not prior.shared:
        state.cov[slot, 0, 0, 0] = math.exp(log_variance)
    return log_atom_prior(prior, state, slot, work) + log_variance


@routine
def _set_prior_force(
    sticks: StickPrior,
    prior: AtomPrior,
    state: Mixture,
    surface: Surface,
    frame: Frame,
    log_tails: Floats,
) -> float:
    """Move `state` to the frame; return the log density of all but the likelihood."""
    count, theta, force, work = len(surface.slots), frame.theta, frame.force, frame.secant
    log_weights, a, b = state.log_weights, sticks.a, sticks.b
    for k in range(count):
        log_weights[surface.slots[k]] = theta[k]
    sum_tails(log_weights, 0, len(a), log_tails)
    value = log_weight_prior(sticks, log_weights, log_tails, 0, len(a))
    value -= (a[0] + b[0]) * log_tails[0] + surface.rows * math.exp(log_tails[0])
    k, through_tails = 0, 0.0
    for slot in range(surface.slots[-1] + 1):
        if slot < len(a):
            power = (b[slot - 1] if slot else 0.0) - a[slot] - b[slot]
            through_tails += power * math.exp(-log_tails[slot])
        if slot == surface.slots[k]:
            odds = math.exp(surface.log_light - theta[k])
            force[k] = (a[slot] if slot < len(a) else b[slot - 1]) + odds / (1 + odds)
            force[k] += through_tails * math.exp(theta[k])
            mean = surface.origin + surface.unit * theta[count + k]
            spread, shift = theta[2 * count + k] + 2 * math.log(surface.unit), _NUDGE * surface.unit
            shifted = _log_atom(prior, state, slot, mean + shift, spread, work)
            stretched = _log_atom(prior, state, slot, mean, spread + _NUDGE, work)
            here = _log_atom(prior, state, slot, mean, spread, work)
            force[count + k] = (shifted - here) / _NUDGE
            if len(force) == 3 * count:
                force[2 * count + k] = (stretched - here) / _NUDGE
            value += here - math.log1p(odds)
            k += 1
    return value


@kernel
def survey(
    sticks: StickPrior, prior: AtomPrior, state: Mixture, surface: Surface, frame: Frame
) -> float:
    """Fill in a frame and move `state` there; return its log density by area, less likelihood."""
    count, size, tangents, metric = (
        len(surface.slots),
        len(frame.force),
        frame.tangents,
        frame.metric,
    )
    _moments(surface, frame)
    for k in range(count):
        slope = math.exp(-0.5 * frame.theta[2 * count + k])
        for x in range(len(surface.root)):
            root, own = surface.root[x], frame.moments[0, k, x]
            tangents[k, x] = root * own
            tangents[count + k, x] = root * slope * frame.moments[1, k, x]
            if size == 3 * count:
                tangents[2 * count + k, x] = root * 0.5 * (frame.moments[2, k, x] - own)
    np.dot(tangents, tangents.T, metric)
    for i in range(size):
        metric[i, i] += surface.stiffness[i]
        for j in range(i + 1, size):
            metric[i, j] = 0.0
    cholesky(metric, size)
    value = _set_prior_force(sticks, prior, state, surface, frame, np.empty(len(state.mean)))
    for i in range(size):
        value -= math.log(metric[i, i])
    invert_lower(metric, size)
    np.dot(metric.T, metric, frame.inverse)
    np.dot(frame.inverse, tangents, frame.duals)
    _add_likelihood_force(surface, frame)
    return value


@routine
def _solve(surface: Surface, frame: Frame, velocity: Floats, theta: Floats, total: Floats) -> bool:
    """Find the `theta` whose chord from the frame projects to `velocity`, by Broyden's method."""
    size, secant, spare = len(velocity), frame.secant, frame.spare
    chord, step, pulled, fresh, along = spare[0], spare[1], spare[2], spare[3], spare[4]
    copy(frame.theta, theta)
    for i in range(size):
        step[i] = velocity[i]
        for j in range(size):
            secant[i, j] = i == j
    for _ in range(_ITERATIONS):
        for i in range(size):
            theta[i] += step[i]
            pulled[i] = surface.stiffness[i] * (theta[i] - frame.theta[i])
        _density(surface, theta, total)
        length = _dot(step[:size], step)
        if not _SOLVED**2 < length < 100:
            return length < 1
        _chord(surface, frame.total, total, chord)
        for i in range(size):
            along[i] = velocity[i] - _dot(frame.duals[i], chord) - _dot(frame.inverse[i], pulled)
        for i in range(size):
            fresh[i], pulled[i] = _dot(secant[i], along), 0.0
        gain = 1 / (length - _dot(step[:size], fresh))
        for i in range(size):
            add_multiple(pulled[:size], step[i], secant[i])
        for i in range(size):
            add_multiple(secant[i], gain * fresh[i], pulled)
            step[i] = gain * length * fresh[i]
    return False


@kernel
def leap(surface: Surface, frame: Frame, momentum: Floats, time: float, target: Frame) -> bool:
    """Kick `momentum` and set the `target`'s theta one step on; False if there is no such step."""
    add_multiple(momentum, 0.5 * time, frame.force)
    velocity = frame.spare[5, : len(momentum)]
    for i in range(len(momentum)):
        velocity[i] = time * _dot(frame.inverse[i], momentum)
    return _solve(surface, frame, velocity, target.theta, target.total)


@kernel
def land(surface: Surface, frame: Frame, momentum: Floats, time: float, source: Frame) -> bool:
    """Set the `momentum` on arrival from `source`; return whether the way back leads there."""
    chord, velocity = frame.spare[0], frame.spare[5, : len(momentum)]
    _chord(surface, source.total, frame.total, chord)
    for i in range(len(momentum)):
        straight = surface.stiffness[i] * (frame.theta[i] - source.theta[i])
        momentum[i] = (_dot(frame.tangents[i], chord) + straight) / time
    for i in range(len(momentum)):
        velocity[i] = -time * _dot(frame.inverse[i], momentum)
    add_multiple(momentum, 0.5 * time, frame.force)
    back = np.empty(len(frame.theta))
    home = _solve(surface, frame, velocity, back, source.total)
    for i in range(len(momentum)):
        home &= abs(back[i] - source.theta[i]) < _HOME
    return home
