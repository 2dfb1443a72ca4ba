"""Each feature's probabilities of a gain and of a loss, given its paths.

Their density is Beta(gain) Beta(loss) / (gain + loss)^starts, where `starts` counts the series if
they start from the stationary law. Both are held as logs.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import log_beta, log_gamma, slice_sample
from bayeszoo.inference.kernels.jit import Floats, inline, kernel, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered
from bayeszoo.inference.kernels.special import log_add

GAIN, LOSS = 0, 1
OFF, ON, STATIONARY = range(3)


class Switching(NamedTuple):
    """The Markov buffet's parameters, and their priors."""

    logs: Floats  # (feature, GAIN or LOSS)
    shapes: Floats  # (feature, GAIN or LOSS, 2): the Beta priors; a gain's is (alpha / K, 1)
    free: np.ndarray  # (GAIN or LOSS,): whether it is sampled
    law: Floats  # alpha's
    follows: np.ndarray  # (row,)
    initial: int


@inline
def _log_rest(log: float) -> float:
    """`log(1 - p)` from `log(p)`."""
    return math.log(-math.expm1(log)) if log > -1 else math.log1p(-math.exp(log))


@kernel
def tally(prior: Switching, z: np.ndarray) -> tuple[Floats, int]:
    """What z's columns add to their Beta shapes, and `starts`."""
    sums, series = np.zeros((4, z.shape[1]), np.int32), 0
    first, after, before, both = sums[0], sums[1], sums[2], sums[3]
    for n in range(len(z)):
        if prior.follows[n]:
            for k in range(z.shape[1]):
                after[k] += z[n, k]
                before[k] += z[n - 1, k]
                both[k] += z[n, k] & z[n - 1, k]
        else:
            series += 1
            for k in range(z.shape[1]):
                first[k] += z[n, k]
    counts = np.empty((z.shape[1], 2, 2))
    for k in range(z.shape[1]):
        on, off, gains = first[k], series - first[k], after[k] - both[k]
        counts[k, GAIN, 0] = gains + on * (prior.initial != ON)
        counts[k, GAIN, 1] = len(z) - series - before[k] - gains + off * (prior.initial == OFF)
        counts[k, LOSS, 0] = before[k] - both[k] + off * (prior.initial != OFF)
        counts[k, LOSS, 1] = both[k] + on * (prior.initial == ON)
    return counts, series * (prior.initial == STATIONARY)


@routine
def _log_density(gain: float, loss: float, shapes: Floats, starts: int) -> float:
    """Of the two logs, up to a constant."""
    if gain >= 0 or loss >= 0:
        return -math.inf
    total = shapes[GAIN, 0] * gain + (shapes[GAIN, 1] - 1) * _log_rest(gain)
    total += shapes[LOSS, 0] * loss + (shapes[LOSS, 1] - 1) * _log_rest(loss)
    return total - starts * log_add(gain, loss)


@routine
def _when_scaled(shift: float, context: tuple[Floats, Floats, int, bool]) -> float:
    logs, shapes, starts, both = context
    return _log_density(logs[GAIN] + shift * both, logs[LOSS] + shift, shapes, starts)


@routine
def _without_gains(log_alpha: float, context: tuple[Floats, Floats]) -> float:
    """Alpha's log density with the gains integrated out, given what is added to their shapes."""
    law, counts = context
    shape = math.exp(log_alpha) / len(counts)
    total = log_powered(law, log_alpha) + len(counts) * log_alpha
    for k in range(len(counts)):
        gains, rest = counts[k, GAIN, 0], counts[k, GAIN, 0] + counts[k, GAIN, 1] + 1
        total += math.lgamma(shape + gains)
        # The difference would be lost to rounding where its limit is as good as exact.
        far = rest > 1e7
        total -= shape * math.log(rest) if far else math.lgamma(shape + rest) - math.lgamma(rest)
    return total


@kernel
def redraw(rng: Generator, prior: Switching, counts: Floats, starts: int) -> None:
    """Update alpha, the gains and the losses, given a `tally`."""
    logs, shapes = prior.logs, prior.shapes
    if prior.free[GAIN]:
        # 1 / (gain + loss)^starts is a gamma mixture of exp(-time gain), which is in turn a Poisson
        # mixture of powers of 1 - gain. Given that count of failures a gain is conjugate.
        padded = counts.copy()
        for k in range(len(logs) if starts else 0):
            log_time = log_gamma(rng, float(starts)) - log_add(logs[k, GAIN], logs[k, LOSS])
            mean = math.exp(log_time + _log_rest(logs[k, GAIN]))
            padded[k, GAIN, 1] += rng.poisson(mean) if mean < 1e15 else mean
        if prior.law[0] != FIXED:
            log_alpha = math.log(shapes[0, GAIN, 0] * len(logs))
            log_alpha = slice_sample(rng, _without_gains, log_alpha, (prior.law, padded))
            shapes[:, GAIN, 0] = math.exp(log_alpha) / len(logs)
        for k in range(len(logs)):
            first, second = shapes[k, GAIN, 0] + padded[k, GAIN, 0], 1 + padded[k, GAIN, 1]
            logs[k, GAIN] = log_beta(rng, first, second)[0]
    # A stationary start pins the ratio of the two, so they are scaled together.
    posterior, both = shapes + counts, prior.free[GAIN] and starts > 0
    for k in range(len(logs) if prior.free[LOSS] else 0):
        shift = slice_sample(rng, _when_scaled, 0.0, (logs[k], posterior[k], starts, both))
        logs[k, GAIN] += shift * both
        logs[k, LOSS] += shift


@routine
def _propose(
    rng: Generator, logs: Floats, i: int, shape: float, mean: float, afresh: bool
) -> float:
    """The density of `logs[i]` as the log of a Beta, from which it is first drawn if `afresh`."""
    other = shape * (1 / mean - 1)
    if afresh:
        logs[i] = log_beta(rng, shape, other)[0]
    total = math.lgamma(shape + other) - math.lgamma(shape) - math.lgamma(other)
    return total + shape * logs[i] + (other - 1) * _log_rest(logs[i])


@routine
def _log_proposal(
    rng: Generator, logs: Floats, free: np.ndarray, shapes: Floats, starts: int, afresh: bool
) -> float:
    """Of a loss, and a gain given it, from Betas with about the posterior's mode and curvature.

    The conjugate ones would not do: a feature that is never gained, because those who have it had
    it from the start, would be offered only gains that underflow.
    """
    gain, loss, time = math.exp(logs[GAIN]), math.exp(logs[LOSS]), 0.0
    trials = shapes[GAIN, 0] + shapes[GAIN, 1], shapes[LOSS, 0] + shapes[LOSS, 1]
    for _ in range(40 if starts else 1):
        gain = shapes[GAIN, 0] / (trials[GAIN] + time) if free[GAIN] else gain
        loss = shapes[LOSS, 0] / (trials[LOSS] + time) if free[LOSS] else loss
        time = starts / (gain + loss)
    tie = time * gain * loss / (gain + loss)  # the curvature along the log of their ratio
    shape, total = gain * trials[GAIN] + tie, 0.0
    pull = tie / shape if free[GAIN] else 0.0
    if free[LOSS]:
        total += _propose(rng, logs, LOSS, loss * trials[LOSS] + tie * (1 - pull), loss, afresh)
    if free[GAIN]:
        mean = min(gain * (math.exp(logs[LOSS]) / loss) ** pull, (1 + gain) / 2)
        total += _propose(rng, logs, GAIN, shape, mean, afresh)
    return total


@kernel
def weigh(
    rng: Generator, prior: Switching, counts: Floats, starts: int, slots: np.ndarray, afresh: bool
) -> float:
    """Log of the density of these slots' paths and rates, over that of proposing the rates.

    `counts` is the slots' `tally`. If `afresh`, the rates are first drawn from the proposal.
    """
    total = 0.0
    for place, k in enumerate(slots):
        logs, shapes = prior.logs[k], prior.shapes[k] + counts[place]
        total -= _log_proposal(rng, logs, prior.free, shapes, starts, afresh)
        total += _log_density(logs[GAIN], logs[LOSS], shapes, starts)
    return total
