"""The prior of the active part of a graph, with all else summed out.

Edges into an inactive slot bear on nothing, so each unit's row of edges counts only the active
units below it. A slot is inactive if its row over those is empty.
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from bayeszoo.inference.kernels.belief.state import Net, log_normal
from bayeszoo.inference.kernels.draws import index_below, slice_sample
from bayeszoo.inference.kernels.jit import Floats, inline, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered

INACTIVE = -1


class Prior(NamedTuple):
    """Of `IndianChefs` if `chefs`, which has one layer of slots; else of `CascadingIBP`."""

    chefs: bool
    visible: int
    layers: int
    slots: int  # in a layer
    pins: Floats  # the visible units' fixed ranks, or NaN
    process: Floats  # the distribution's three numbers
    laws: Floats  # theirs
    weight_sd: float
    bias_sd: float
    gammas: Floats  # shape and rate of a visible unit's precision, and of a hidden one's
    masses: Floats  # scratch


@inline
def thinning(prior: Prior, above: float, below: float) -> float:
    """Of an edge between these ranks."""
    if not above > below:
        return 0.0
    kept = 1.0
    for _ in range(0 if prior.chefs else int(above - below) - 1):
        kept *= prior.process[2]
    return kept


@inline
def _shapes(prior: Prior, unit: int) -> tuple[float, float]:
    if 0 <= unit < prior.visible:
        return prior.process[2], prior.process[1]
    return prior.process[0] * prior.process[1] / prior.slots, prior.process[1]


@routine
def urn(prior: Prior, net: Net, unit: int, rank: float) -> tuple[float, float, float, int]:
    """The probability of a unit's row of edges, which is empty if it is INACTIVE.

    Given the row its share is Beta(a + j, b - j), with `masses[j]` for j up to a count; those three
    numbers follow.
    """
    (a, b), chance, masses, count = _shapes(prior, unit), 1.0, prior.masses, 0
    for child in range(net.size[0]):
        kept = thinning(prior, rank, net.rank[child])
        if unit >= 0 and net.weights[unit, child]:
            chance, a = chance * kept * a / (a + b), a + 1
        elif kept == 1:
            chance, b = chance * b / (a + b), b + 1
    masses[0] = 1.0
    for child in range(0 if prior.chefs else net.size[0]):
        kept = thinning(prior, rank, net.rank[child])
        if 0 < kept < 1 and not (unit >= 0 and net.weights[unit, child]):
            scale, masses[count + 1] = 1 / (a + b), 0.0
            for j in range(count, -1, -1):  # the child may have been taken and then thinned out
                masses[j + 1] += masses[j] * (a + j) * scale * (1 - kept)
                masses[j] *= (b - j) * scale
            b, count = b + 1, count + 1
    total = 0.0
    for j in range(count + 1):
        total += masses[j]
    return chance * total, a, b, count


@routine
def _chance_of_idle_chef(prior: Prior, net: Net) -> float:
    """Over its reputation. Each active unit below it is one more child that it must have missed."""
    (a, b), chance, masses = _shapes(prior, INACTIVE), 1.0, prior.masses
    masses[0] = 1.0
    for j in range(net.size[0]):
        masses[j + 1] = masses[j] * (b + j) / (a + b + j)
    for unit in range(net.size[0]):
        j = 0
        for other in range(net.size[0]):
            j += net.rank[other] < net.rank[unit] or (
                net.rank[other] == net.rank[unit] and other < unit
            )
        chance -= (1 - net.rank[unit]) * (masses[j] - masses[j + 1])
    return chance


@routine
def log_graph(prior: Prior, net: Net) -> float:
    """Of the edges and ranks, whichever slots the hidden units are in."""
    total = 0.0
    for unit in range(0 if prior.chefs else prior.visible, net.size[0]):
        total += math.log(urn(prior, net, unit, net.rank[unit])[0])
    for layer in range(1, prior.layers + 1 if prior.slots else 0):
        free = prior.slots
        for unit in range(prior.visible, net.size[0]):
            if prior.chefs or net.rank[unit] == layer:
                total, free = total + math.log(max(free, 0)), free - 1
        idle = (
            _chance_of_idle_chef(prior, net)
            if prior.chefs
            else urn(prior, net, INACTIVE, float(layer))[0]
        )
        total += free * math.log(idle)
    return total


@inline
def gamma_of(prior: Prior, unit: int) -> tuple[float, float]:
    """The shape and rate of a unit's precision."""
    kind = 1 if unit >= prior.visible else 0
    return prior.gammas[kind, 0], prior.gammas[kind, 1]


@routine
def log_gamma_density(precision: float, shape: float, rate: float) -> float:
    """Of the precision's log."""
    return shape * math.log(precision * rate) - rate * precision - math.lgamma(shape)


@routine
def log_unit(prior: Prior, net: Net, unit: int) -> float:
    """Of a unit's bias, log precision and weights from its parents."""
    shape, rate = gamma_of(prior, unit)
    total = log_normal(net.bias[unit], prior.bias_sd) + log_gamma_density(
        net.precision[unit], shape, rate
    )
    for parent in range(net.size[0]):
        if net.weights[parent, unit]:
            total += log_normal(net.weights[parent, unit], prior.weight_sd)
    return total


@routine
def draw_unit(rng: Generator, prior: Prior, unit: int) -> tuple[float, float]:
    """A bias and a precision."""
    shape, rate = gamma_of(prior, unit)
    return prior.bias_sd * rng.standard_normal(), max(rng.standard_gamma(shape) / rate, 1e-200)


@inline
def draw_rank(rng: Generator, prior: Prior) -> float:
    """Any that a hidden unit can have, uniformly."""
    return rng.random() if prior.chefs else 1.0 + index_below(rng, prior.layers)


@routine
def _given_graph(log_x: float, context: tuple[Prior, Net, int]) -> float:
    prior, net, which = context
    prior.process[which] = math.exp(log_x)
    return log_powered(prior.laws[which], log_x) + log_graph(prior, net)


@routine
def redraw_process(rng: Generator, prior: Prior, net: Net, which: int) -> None:
    """One of the three numbers, unless it is fixed."""
    if prior.laws[which, 0] != FIXED:
        drawn = slice_sample(rng, _given_graph, math.log(prior.process[which]), (prior, net, which))
        prior.process[which] = math.exp(drawn)
