"""Agents on a graph, who listen to one another in a random order."""

import math

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import index_below
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel
from bayeszoo.inference.kernels.opinions.rules import respond


@kernel
def converse(
    rng: Generator,
    opinion: Floats,
    state: Floats,
    logit: Floats,
    starts: Ints,
    speakers: Ints,
    rule: int,
    shared: Floats,
    bounds: Floats,
    communicated: bool,
    sweeps: int,
) -> None:
    """Move `opinion` and `state` on. `shared` is the shape, tau and stay.

    An agent hears the `speakers` between two of its `starts`, or with no `starts` anyone else.
    """
    agents, (shape, tau, stay), (low, high) = len(opinion), shared, bounds
    for _ in range(sweeps * agents):
        i = index_below(rng, agents)
        if not len(starts):
            j = index_below(rng, agents - 1)
            j += j >= i
        elif starts[i + 1] > starts[i]:
            j = speakers[starts[i] + index_below(rng, starts[i + 1] - starts[i])]
        else:
            continue
        gap, stated = opinion[j] - opinion[i], math.sqrt(state[j]) if communicated else 0.0
        pull, state[i] = respond(rule, logit[i], state[i], shape, gap, stated, high - low)
        if stay == 0 or rng.random() >= stay:
            noise = 0.0
            if tau > 0:  # a chi-square on 4 degrees of freedom is two exponentials
                spread = -np.log((1 - rng.random()) * (1 - rng.random())) / 2
                noise = tau * rng.standard_normal() / math.sqrt(spread)
            opinion[i] = min(max(opinion[i] + pull * gap + noise, low), high)


@kernel
def windows(ordered: Floats, width: float) -> Ints:
    """For each sorted row, the fewest windows of this width that cover it."""
    found = np.zeros(len(ordered), np.int64)
    for row in range(len(ordered)):
        end = -np.inf
        for value in ordered[row]:
            if value > end:
                found[row], end = found[row] + 1, value + width
    return found
