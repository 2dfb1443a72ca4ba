"""From the active units to a draw of the whole graph, with its idle slots and unused weights."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayeszoo.inference.kernels.belief.prior import INACTIVE, Prior, draw_unit, thinning, urn
from bayeszoo.inference.kernels.belief.state import Net, Rows, fill_means
from bayeszoo.inference.kernels.draws import categorical, index_below, log_beta
from bayeszoo.inference.kernels.jit import Floats, Ints, routine


class Whole(NamedTuple):
    """The graph's variables, each with a first axis of draws."""

    edges: NDArray[np.int8]
    weights: Floats
    bias: Floats
    precision: Floats
    rank: Floats
    noise: Floats
    process: Floats
    log_likelihood: Floats

    @classmethod
    def empty(cls, draws: int, units: int, rows: int) -> "Whole":
        """Room for so many."""
        shapes = (units, units), (units,), (units,), (units,), (rows, units), (3,), ()
        return cls(
            np.zeros((draws, units, units), np.int8), *(np.zeros((draws, *s)) for s in shapes)
        )


@routine
def _place(rng: Generator, prior: Prior, net: Net, units: Ints, rank: Floats) -> None:
    """Set each slot's unit, which may be INACTIVE, and its rank."""
    for slot in range(len(rank)):
        units[slot] = slot if slot < prior.visible else INACTIVE
    for unit in range(prior.visible, net.size[0]):
        first = prior.visible + (0 if prior.chefs else int(net.rank[unit]) - 1) * prior.slots
        slot = first + index_below(rng, prior.slots)
        while units[slot] != INACTIVE:
            slot = first + index_below(rng, prior.slots)
        units[slot] = unit
    for slot in range(len(rank)):
        if units[slot] != INACTIVE:
            rank[slot] = net.rank[units[slot]]
        elif prior.chefs:
            rank[slot] = rng.random()
            while rng.random() > urn(prior, net, INACTIVE, rank[slot])[0]:
                rank[slot] = rng.random()
        else:
            rank[slot] = 1 + (slot - prior.visible) // prior.slots


@routine
def _draw_share(rng: Generator, prior: Prior, net: Net, unit: int, rank: float) -> float:
    _, a, b, count = urn(prior, net, unit, rank)
    total = 0.0
    for mass in prior.masses[: count + 1]:
        total += mass
    j = categorical(rng, prior.masses[: count + 1], total)
    return math.exp(log_beta(rng, a + j, b - j)[0])


@routine
def complete(rng: Generator, prior: Prior, net: Net, rows: Rows, whole: Whole, draw: int) -> None:
    """Record one draw. A hidden unit's slot and sign are arbitrary, so they are random."""
    units, signs, rank, fit = rows.members, rows.vector, whole.rank[draw], 0.0
    _place(rng, prior, net, units, rank)
    for slot in range(len(rank)):
        signs[slot] = -1.0 if slot >= prior.visible and rng.random() < 0.5 else 1.0
    for slot in range(len(rank)):
        unit = units[slot]
        childless = not (prior.chefs or rank[slot])
        share = 0.0 if childless else _draw_share(rng, prior, net, unit, rank[slot])
        for child in range(len(rank)):
            weight = prior.weight_sd * rng.standard_normal()
            if units[child] == INACTIVE:
                whole.edges[draw, slot, child] = rng.random() < share * thinning(
                    prior, rank[slot], rank[child]
                )
            elif unit != INACTIVE and net.weights[unit, units[child]]:
                weight = net.weights[unit, units[child]] * signs[slot] * signs[child]
                whole.edges[draw, slot, child] = 1
            whole.weights[draw, slot, child] = weight
        if unit == INACTIVE:
            bias, precision = draw_unit(rng, prior, slot)
        else:
            bias, precision = net.bias[unit], net.precision[unit]
            fill_means(net, rows, unit)
        whole.bias[draw, slot], whole.precision[draw, slot] = signs[slot] * bias, precision
        root, constant = math.sqrt(precision), math.log(precision / (2 * math.pi))
        for n in range(len(rows.means)):
            seen = slot < prior.visible and not rows.gaps[slot, n]
            noise = 0.0 if unit == INACTIVE else (rows.values[unit, n] - rows.means[n]) * root
            fit += 0.5 * (constant - noise**2) * seen
            whole.noise[draw, n, slot] = (
                rng.standard_normal() if seen or unit == INACTIVE else signs[slot] * noise
            )
    for slot in range(prior.visible):  # a pinned reputation is not the graph's variable
        rank[slot] = rank[slot] if math.isnan(prior.pins[slot]) else rng.random()
    for which in range(3):
        whole.process[draw, which] = prior.process[which]
    whole.log_likelihood[draw] = fit
