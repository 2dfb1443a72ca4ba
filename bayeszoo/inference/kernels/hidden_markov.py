"""Forward filtering and backward sampling for a Markov chain with a few states.

All is in logs, since an overwhelming observation can make up for a move that would underflow.
"""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import categorical, log_normalise
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, routine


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
def filter_forward(start: Floats, moves: Floats, logs: Floats) -> float:
    """Turn the log likelihoods `logs`, (time, state), into filtered log probabilities.

    `start` is the log law of the first state, and `moves[i, j]` the log probability that j follows
    i. A time with nothing observed has zeros. Returns the log likelihood of the whole series.
    """
    total = 0.0
    for t in range(len(logs)):
        for j in range(len(start)):
            logs[t, j] += _log_dot(logs[t - 1], moves[:, j]) if t else start[j]
        total += log_normalise(logs[t])
    return total


@routine
def sample_backward(rng: Generator, moves: Floats, filtered: Floats, path: Ints) -> None:
    """Draw the states into `path`, given what `filter_forward` left. Overwrites `filtered`."""
    for t in range(len(filtered) - 1, -1, -1):
        masses, top, total = filtered[t], -math.inf, 0.0
        for i in range(len(masses)):
            masses[i] += moves[i, path[t + 1]] if t + 1 < len(filtered) else 0.0
            top = max(top, masses[i])
        for i in range(len(masses)):
            masses[i] = math.exp(masses[i] - top) if masses[i] - top > -40 else 0.0
            total += masses[i]
        path[t] = categorical(rng, masses, total)
