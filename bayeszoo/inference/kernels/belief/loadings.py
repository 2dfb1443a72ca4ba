"""Coordinates in which a hidden unit can change without changing its children's means or spreads.

An edge is loose when its weight is held as the correlation that it gives, and its child's bias and
precision as those of the child with this parent summed out. All moves with values summed out are
made on loose edges. The moments need not be exact, since the Jacobian is.
"""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.belief.state import OUTPUT, Net, Rows, drive_sums, squash
from bayeszoo.inference.kernels.jit import inline, routine, simd

_NODES, _SPACING = 48, 0.2
_FAINT = 0.25  # half the proposed correlations are below this


@simd
def _squashed_moments(mean: float, sd: float) -> tuple[float, float]:
    centre, mass, total, square = squash(mean), 0.0, 0.0, 0.0
    for node in range(_NODES):
        noise = (node - (_NODES - 1) / 2) * _SPACING
        weight, gap = special.exp(-0.5 * noise * noise), squash(mean + sd * noise) - centre
        mass, total, square = mass + weight, total + weight * gap, square + weight * gap * gap
    return centre + total / mass, math.sqrt(max(square / mass - (total / mass) ** 2, 0.0) + 1e-8)


@routine
def moments(net: Net, rows: Rows, unit: int) -> tuple[float, float]:
    """The mean and sd of a unit's output, which depend on no value that is summed out."""
    count, visible = len(rows.means), len(rows.gaps)
    if unit < visible:
        mean = rows.sums[unit, OUTPUT] / count
        return mean, math.sqrt(max(rows.gram[unit, unit] / count - mean**2, 0.0) + 1e-8)
    total, square, _ = drive_sums(net, rows, unit, visible if rows.linear else unit)
    mean = net.bias[unit] + total / count
    sd = math.sqrt(1 / net.precision[unit] + max(square / count - (total / count) ** 2, 0.0))
    return (mean, sd) if rows.linear else _squashed_moments(mean, sd)


@routine
def convert(net: Net, rows: Rows, parent: int, first: int, stop: int, loosen: bool) -> float:
    """Loosen or tighten a parent's edges to a range of children.

    Returns what that adds to a log Metropolis ratio; NaN if a correlation is past 1.
    """
    (mean, sd), total = moments(net, rows, parent), 0.0
    for child in range(first, stop):
        given = net.weights[parent, child]
        if given:
            if loosen:
                spread = math.sqrt(1 / net.precision[child] + (given * sd) ** 2)
                rest = 1 / (net.precision[child] * spread**2)
                net.weights[parent, child], net.precision[child] = given * sd / spread, spread**-2
                net.bias[child] += given * mean
            else:
                spread, rest = net.precision[child] ** -0.5, 1 - given**2
                net.weights[parent, child] = given * spread / sd
                net.precision[child] /= rest
                net.bias[child] -= net.weights[parent, child] * mean
            total += math.log(spread / (sd * rest))
    return -total if loosen else total


@inline
def draw_correlation(rng: Generator) -> float:
    """For a new edge."""
    return (2 * rng.random() - 1) * (_FAINT if rng.random() < 0.5 else 1.0)


@inline
def log_correlation(correlation: float) -> float:
    """The density of `draw_correlation`."""
    return math.log(0.25 * (abs(correlation) < 1) + 0.25 / _FAINT * (abs(correlation) < _FAINT))
