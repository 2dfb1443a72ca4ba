"""A row's density with all the hidden values integrated out, by annealed importance sampling.

Particles are draws of every unit's noise. Most rows need one step from the prior; for the others
the likelihood is brought in by stages, with resampling and Metropolis moves between them.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.belief.state import squash
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine, simd
from bayeszoo.inference.kernels.linalg import add_multiple, copy, dot

_ENOUGH, _EACH_STAGE = 0.04, 0.6  # shares of the particles that stay effective
_MOVES = 3


class Network(NamedTuple):
    """The active units, parents first."""

    weights: Floats
    bias: Floats
    sd: Floats
    columns: Ints  # -1 for a hidden unit


@simd
def _log_likelihoods(
    net: Network, row: Floats, noise: Floats, outputs: Floats, logs: Floats
) -> None:
    """Of the row's known cells, under each particle of the (unit, particle) `noise`."""
    for m in range(len(logs)):
        logs[m] = 0.0
    for unit in range(len(net.bias)):
        own, sd = outputs[unit], net.sd[unit]
        value = row[net.columns[unit]] if net.columns[unit] >= 0 else math.nan
        for m in range(len(logs)):
            own[m] = net.bias[unit]
        for parent in range(unit):
            if net.weights[parent, unit]:
                add_multiple(own, net.weights[parent, unit], outputs[parent])
        if math.isnan(value):
            shocks = noise[unit]
            for m in range(len(logs)):
                own[m] = squash(own[m] + sd * shocks[m])
        else:
            constant, half, output = (
                math.log(sd * math.sqrt(2 * math.pi)),
                0.5 / sd**2,
                squash(value),
            )
            for m in range(len(logs)):
                logs[m] -= half * (value - own[m]) ** 2 + constant
                own[m] = output


@simd
def _weigh(logs: Floats, power: float, weights: Floats) -> tuple[float, float]:
    """The log of the mean of `exp(power * logs)`, and the share of them that is effective."""
    top, total = -math.inf, 0.0
    for m in range(len(logs)):
        top = logs[m] if logs[m] > top else top
    for m in range(len(logs)):
        weights[m] = special.exp(power * (logs[m] - top))
        total += weights[m]
    return power * top + math.log(total / len(logs)), total**2 / dot(weights, weights) / len(logs)


@routine
def _resample(weights: Floats, old: Floats, new: Floats) -> None:
    """Systematically, along the last axis."""
    step, source = 0.0, 0
    for weight in weights:
        step += weight / len(weights)
    left = weights[0] - step / 2
    for m in range(len(weights)):
        while left < 0 and source < len(weights) - 1:
            source += 1
            left += weights[source]
        for unit in range(len(old)):
            new[unit, m] = old[unit, source]
        left -= step


@routine
def _propose(noise: Floats, shocks: Floats, trial: Floats) -> None:
    """Steps that keep the prior, and are as long in each unit as its particles are spread."""
    count = noise.shape[1]
    for unit in range(len(noise) - 1):
        own, total = noise[unit], 0.0
        for m in range(count):
            total += own[m]
        spread = math.sqrt(max(dot(own, own) / count - (total / count) ** 2, 1e-4))
        fresh = min(1.0, 1.5 * spread / len(noise) ** 0.25) * min(spread, 1.0) ** 0.5
        for m in range(count):
            trial[unit, m] = math.sqrt(1 - fresh**2) * own[m] + fresh * shocks[unit, m]


@kernel
def log_densities(net: Network, cells: Floats, first: Floats, pool: Floats, luck: Floats) -> Floats:
    """Of standardised rows, each from the same `first` particles, shaped (unit, particle).

    The moves take their normal and exponential numbers from `pool` and `luck`, so that no row's
    result depends on the others.
    """
    units, count = first.shape
    found, weights = np.zeros(len(cells)), np.empty(count)
    outputs = np.empty((units, count))
    noise, trial = np.empty((units + 1, count)), np.empty((units + 1, count))  # and the logs
    for n in range(len(cells)):
        copy(first, noise)
        _log_likelihoods(net, cells[n], noise, outputs, noise[-1])
        power, at = 0.0, 0
        while True:
            step = 1 - power
            gain, effective = _weigh(noise[-1], step, weights)
            if not effective < (_ENOUGH if power == 0 else _EACH_STAGE / 2):
                break
            while effective < _EACH_STAGE:
                step *= 0.5
                gain, effective = _weigh(noise[-1], step, weights)
            step = max(step, 0.05 * power)  # which bounds the stages for a wild row
            found[n] += _weigh(noise[-1], min(step, 1 - power), weights)[0]
            power = min(power + step, 1.0)
            _resample(weights, noise, trial)
            noise, trial = trial, noise
            for _ in range(_MOVES):
                at = (at + 7919) % (len(pool) - first.size)
                _propose(noise, pool[at : at + first.size].reshape(units, count), trial)
                _log_likelihoods(net, cells[n], trial, outputs, trial[-1])
                for m in range(count):
                    weights[m] = power * (trial[-1, m] - noise[-1, m]) + luck[at + m]
                for unit in range(units + 1):
                    for m in range(count):
                        noise[unit, m] = trial[unit, m] if weights[m] > 0 else noise[unit, m]
        found[n] += gain
    return found
