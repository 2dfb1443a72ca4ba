"""A pixel's posterior over a dry node and evenly spaced log rain rates, under several draws."""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, kernel, routine, simd
from bayeszoo.inference.kernels.special import exp, log, normal_tail

_FAINT = 1e-100


class Climate(NamedTuple):
    """By draw, the chance of rain; and by (draw, component), a mixture for its log."""

    p: Floats
    weights: Floats
    m: Floats
    s: Floats


class Channels(NamedTuple):
    """Their Student-t law at each node."""

    nu: Floats
    whitener: Floats  # (draw, channel, channel), of the correlation, lower triangular
    mean: Floats  # (draw, channel, node)
    inverse_sd: Floats
    peak: Floats  # (draw, node): the log density at the mean


@simd
def _total(values: Floats) -> float:
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    return total


@routine
def _prior(climate: Climate, d: int, logs: Floats, shift: float, out: Floats) -> None:
    """The nodes' chances. The first and last rates stand for the tails beyond them too."""
    step, wet = logs[1] - logs[0], out[1:]
    for k in range(len(out)):
        out[k] = 0.0
    for j in range(climate.m.shape[1]):
        m, inverse = climate.m[d, j] + shift, 1 / climate.s[d, j]
        share = climate.p[d] * climate.weights[d, j]
        height = share * step * inverse / math.sqrt(2 * math.pi)
        for k in range(len(logs)):
            z = (logs[k] - m) * inverse
            wet[k] += height * exp(-0.5 * z * z)
        wet[0] += share * normal_tail((m - logs[0] + step / 2) * inverse)
        wet[-1] += share * normal_tail((logs[-1] + step / 2 - m) * inverse)
    out[0] = 1 - climate.p[d]


@routine
def _given_radar(logs: Floats, radar: float, error: float, prior: Floats) -> None:
    prior[0], wet = 0.0, prior[1:]
    for k in range(len(logs)):
        z = (logs[k] - radar) / error
        wet[k] *= exp(-0.5 * z * z)
    total = _total(prior)
    for k in range(len(logs)):
        wet[k] /= total


@routine
def _log_likelihood(channels: Channels, d: int, index: Floats, work: Floats, out: Floats) -> None:
    size, white = len(out), work[-1]
    for k in range(size):
        out[k] = 0.0
    for a in range(len(index)):
        own, mean, inverse, x = work[a], channels.mean[d, a], channels.inverse_sd[d, a], index[a]
        for k in range(size):
            own[k], white[k] = (x - mean[k]) * inverse[k], 0.0
        for b in range(a + 1):
            factor, other = channels.whitener[d, a, b], work[b]
            for k in range(size):
                white[k] += factor * other[k]
        for k in range(size):
            out[k] += white[k] * white[k]
    power, shrink, peak = (channels.nu[d] + len(index)) / 2, 1 / channels.nu[d], channels.peak[d]
    for k in range(size):
        out[k] = peak[k] - power * log(1 + out[k] * shrink)


@routine
def _joint(prior: Floats, likelihood: Floats, out: Floats) -> tuple[float, float]:
    """Fill `out` with the product over a reference; return its sum, and the reference's log."""
    for k in range(len(out)):
        out[k] = prior[k] * exp(likelihood[k])
    total = _total(out)
    if total > _FAINT:
        return total, 0.0
    top = -math.inf  # which is slow to find, so only a pixel far from every node pays for it
    for k in range(len(out)):
        out[k] = likelihood[k] + math.log(prior[k])
        top = max(top, out[k])
    for k in range(len(out)):
        out[k] = exp(out[k] - top)
    return _total(out), top


@routine
def _position(masses: Floats, left: float) -> float:
    """The node at which so much mass is reached, plus the share of its own that it takes."""
    for k in range(len(masses)):
        if left < masses[k]:
            return k + left / masses[k]
        left -= masses[k]
    return len(masses) - 0.5


@kernel
def weigh(
    climate: Climate,
    channels: Channels,
    logs: Floats,
    index: Floats,
    shift: Floats,
    radar: Floats,
    error: float,
    chances: Floats,
) -> tuple[Floats, Floats]:
    """The (pixel, node) posterior, normalised within each draw and then averaged; and more.

    The second result is by (draw, pixel): the log density of the `index`, and if there are
    `chances` the position among the nodes that they pick. A pixel's prior moves up the `logs` by
    its `shift`, and is first updated by its log `radar` rate on that scale, unless that is NaN.
    """
    draws, size, nodes = len(climate.p), len(index), len(logs) + 1
    masses, found = np.zeros((size, nodes)), np.zeros((2, draws, size))
    prior, likelihood, joint = np.empty(nodes), np.empty(nodes), np.empty(nodes)
    work = np.empty((index.shape[1] + 1, nodes))
    for d in range(draws):
        known = math.nan  # the shift that `prior` holds
        for i in range(size):
            if shift[i] != known or not math.isnan(radar[i]):
                _prior(climate, d, logs, shift[i], prior)
                known = shift[i]
            if not math.isnan(radar[i]):
                _given_radar(logs, radar[i], error, prior)
                known = math.nan
            _log_likelihood(channels, d, index[i], work, likelihood)
            total, reference = _joint(prior, likelihood, joint)
            found[0, d, i], share = reference + math.log(total), 1 / (total * draws)
            for k in range(nodes):
                masses[i, k] += share * joint[k]
            if len(chances):
                found[1, d, i] = _position(joint, chances[d, i] * total)
    return masses, found
