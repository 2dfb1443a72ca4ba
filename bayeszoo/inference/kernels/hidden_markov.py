"""Filtering, smoothing and backward sampling for a Markov chain with a few states.

The passes multiply probabilities, unless some move is so unlikely that it would underflow. They
then add logs, since an overwhelming observation can make up for such a move.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.draws import log_normalise
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel, routine

_LEAST_MOVE = -special.EXP_LIMIT / 3
"""Above this log probability, no two moves can make up for what `special.exp` rounds to 0."""


class Markov(NamedTuple):
    """Entry (i, j) is the probability that j follows i. The last line is the first state's law."""

    logs: Floats
    chances: Floats
    in_logs: bool  # whether the filtered probabilities are held so


@kernel
def markov(logs: Floats) -> Markov:
    """From the log probabilities, shaped (state + 1, state)."""
    chances, least = np.empty(logs.shape), 0.0
    for i in range(len(logs)):
        for j in range(logs.shape[1]):
            chances[i, j], least = math.exp(logs[i, j]), min(least, logs[i, j])
    return Markov(logs, chances, least < _LEAST_MOVE)


@inline
def _log_dot(first: Floats, second: Floats) -> float:
    top, total = -math.inf, 0.0
    for i in range(len(first)):
        top = max(top, first[i] + second[i])
    for i in range(len(first)):
        gap = first[i] + second[i] - top
        total += 1.0 if gap == 0 else math.exp(gap) if gap > -40 else 0.0
    return top if total == 1 else top + math.log(total)


@routine
def _filter_logs(moves: Floats, logs: Floats, filtered: Floats, terms: Floats) -> None:
    for t in range(len(logs)):
        for j in range(moves.shape[1]):
            before = _log_dot(filtered[t - 1], moves[:, j]) if t else moves[-1, j]
            filtered[t, j] = before + logs[t, j % logs.shape[1]]
        terms[t] = log_normalise(filtered[t])


@inline
def predicted(chances: Floats, filtered: Floats, t: int, j: int) -> float:
    """The probability of state j at the time after t."""
    total = 0.0
    for i in range(chances.shape[1]):
        total += filtered[t, i] * chances[i, j]
    return total


@routine
def filter_forward(chain: Markov, logs: Floats, filtered: Floats, terms: Floats) -> None:
    """Fill `filtered`, (time, state), and `terms`: each time's log likelihood given those before.

    State j has the log likelihood `logs[t, j % width]`, so states may share one. A time with
    nothing observed has zeros. Overwrites `logs`.
    """
    if chain.in_logs:
        _filter_logs(chain.logs, logs, filtered, terms)
        return
    chances, states, width = chain.chances, filtered.shape[1], logs.shape[1]
    for t in range(len(logs)):
        top = -math.inf
        for k in range(width):
            top = max(top, logs[t, k])
        for k in range(width):
            logs[t, k] = special.exp(logs[t, k] - top)
        terms[t] = top
    for t in range(len(logs)):
        total, k = 0.0, 0
        for j in range(states):
            before = predicted(chances, filtered, t - 1, j) if t else chances[states, j]
            filtered[t, j] = mass = before * logs[t, k]
            total, k = total + mass, k + 1 if k + 1 < width else 0
        scale = 1 / total
        for j in range(states):
            filtered[t, j] *= scale
        terms[t] += special.log(total)


@inline
def _look_back(chain: Markov, filtered: Floats, t: int, following: int, out: Floats) -> None:
    """The running sums of the states' masses at t, given the `following` one unless that is -1."""
    total, top = 0.0, -math.inf
    if not chain.in_logs:
        for i in range(len(out)):
            total += filtered[t, i] * (chain.chances[i, following] if following >= 0 else 1.0)
            out[i] = total
        return
    for i in range(len(out)):
        out[i] = filtered[t, i] + (chain.logs[i, following] if following >= 0 else 0.0)
        top = max(top, out[i])
    for i in range(len(out)):
        total += special.exp(out[i] - top)
        out[i] = total


@routine
def sample_backward(rng: Generator, chain: Markov, filtered: Floats, path: Ints) -> None:
    """Draw the states into `path`, given what `filter_forward` left. Overwrites `filtered`."""
    state = -1
    for t in range(len(filtered) - 1, -1, -1):
        sums = filtered[t]
        _look_back(chain, filtered, t, state, sums)
        target, state = rng.random() * sums[-1], 0
        for i in range(len(sums) - 1):  # a count, where a search would mispredict its branch
            state += sums[i] <= target
        path[t] = state


@routine
def smooth_backward(chain: Markov, filtered: Floats, smoothed: Floats) -> None:
    """Fill `smoothed` with probabilities, given what `filter_forward` left."""
    last, states = len(filtered) - 1, filtered.shape[1]
    for j in range(states):
        smoothed[last, j] = math.exp(filtered[last, j]) if chain.in_logs else filtered[last, j]
    for t in range(last - 1, -1, -1):
        for i in range(states):
            smoothed[t, i] = 0.0
        for j in range(states):
            if not smoothed[t + 1, j]:
                continue
            if chain.in_logs:
                scale = math.log(smoothed[t + 1, j]) - _log_dot(filtered[t], chain.logs[:, j])
                for i in range(states):
                    smoothed[t, i] += math.exp(filtered[t, i] + chain.logs[i, j] + scale)
            else:
                scale = smoothed[t + 1, j] / predicted(chain.chances, filtered, t, j)
                for i in range(states):
                    smoothed[t, i] += filtered[t, i] * chain.chances[i, j] * scale
