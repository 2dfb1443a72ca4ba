"""Equilibrium bids on a uniform grid of log values, and the adjoint.

Logs are multiplied by `sign`, which is -1 where the lowest bid wins, so that the grid always runs
from the weakest bidder to the strongest. `rules` holds (low, noise, sign, shaded, rank, wide).
"""

import math

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, inline, kernel, routine
from bayeszoo.inference.kernels.special import exp, log

STEP = 0.75
"""A cell's width in sds of the noise, at which a sum of normals has no ripple."""

ERRORS = 0.01
"""The share of bids, and of auctions' levels, that are recording errors."""

_T3 = 2 / (math.pi * math.sqrt(3))


@inline
def stray(y: float, wide: float) -> float:
    """The density of recording errors times their share: a Student-t with 3 degrees of freedom."""
    spread = 1.0 + y * y * (1 / (3 * wide * wide))
    return (ERRORS * _T3 / wide) / (spread * spread)


@kernel
def cells(mass: Floats, rules: Floats) -> tuple[Floats, Floats, Floats]:
    """Each cell's value, the mass below each edge, and the log of its ratio to the next edge's."""
    values, below, fall = np.empty(len(mass)), np.zeros(len(mass) + 1), np.empty(len(mass))
    for j in range(len(mass)):
        below[j + 1] = below[j] + mass[j]
    for j in range(len(mass)):
        values[j] = exp(rules[2] * (rules[0] + (j + 0.5) * STEP * rules[1]))
        fall[j] = log(below[j] / below[j + 1])
    return values, below, fall


@routine
def shade(values: Floats, fall: Floats, bidders: int, kept: Floats, edge: Floats) -> None:
    """The bid at each `edge`: the mean value of the best rival, given that it is beaten.

    It is a running weighted mean, in which the last one is `kept` in part, so nothing underflows.
    """
    for j in range(len(values)):
        kept[j] = exp((bidders - 1) * fall[j])
    edge[0] = values[0]
    for j in range(len(values)):
        edge[j + 1] = kept[j] * edge[j] + (1 - kept[j]) * values[j]


@routine
def unshade(
    values: Floats, bidders: int, kept: Floats, edge: Floats, by_edge: Floats, by_fall: Floats
) -> None:
    """The adjoint of `shade`, added to `by_fall`."""
    carried = 0.0
    for j in range(len(values) - 1, 0, -1):
        carried = (carried + by_edge[j + 1]) * kept[j]
        by_fall[j] += carried * (edge[j] - values[j]) * (bidders - 1)


@routine
def to_mass(below: Floats, by_fall: Floats, by_below: Floats, by_mass: Floats) -> None:
    """The adjoint of `cells`, added to `by_mass`."""
    carried, later = 0.0, 0.0
    for j in range(len(by_mass) - 1, -1, -1):
        carried += by_below[j + 1] + (later - by_fall[j]) / below[j + 1]
        by_mass[j] += carried
        later = by_fall[j]


@routine
def proper(mass: Floats) -> bool:
    """Whether the bids will lie on the grid, so that they can serve as indices."""
    valid = True
    for own in mass:
        valid &= 1e-100 < own < 2
    return valid


@kernel
def schedules(mass: Floats, rules: Floats, most: int) -> Floats:
    """By (number of bidders from 0 to `most`, edge), the sealed bid when there is no reserve."""
    values, _, fall = cells(mass, rules)
    edge, kept = np.ones((most + 1, len(mass) + 1)), np.empty(len(mass))
    for n in range(1, most + 1):
        shade(values, fall, n, kept, edge[n])
    return edge
