"""Hidden values: summed out for a proposal, and drawn again after it.

Linear units are all integrated out, exactly. Otherwise one unit's are summed over a lattice on its
noise that passes, in each row, through its present value. Holding the lattices' shifts makes that
an exact change of variables, which is nearly the integral wherever the lattice is fine enough.
"""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.belief.state import (
    NODES,
    OUTPUT,
    SPACING,
    Net,
    Rows,
    blanket,
    fill_means,
    squared_errors,
    squash,
    tally,
)
from bayeszoo.inference.kernels.jit import routine, simd
from bayeszoo.inference.kernels.linalg import add_multiple

_LOWEST = -NODES / 2 * SPACING


@routine
def frame(rng: Generator, net: Net, rows: Rows, unit: int) -> bool:
    """Lay the lattices through a unit's values, or anywhere for a new one; if they reach them."""
    if rows.linear:
        return True
    if unit == net.size[0]:
        for n in range(len(rows.shifts)):
            rows.shifts[n] = _LOWEST + SPACING * rng.random()
        return True
    fill_means(net, rows, unit)
    root, inside = math.sqrt(net.precision[unit]), True
    for n in range(len(rows.shifts)):
        noise = (rows.values[unit, n] - rows.means[n]) * root
        node = math.floor((noise - _LOWEST) / SPACING)
        rows.shifts[n], inside = noise - node * SPACING, inside and 0 <= node < NODES
    return inside


@simd
def _sum_lattices(rows: Rows, sd: float, stiffness: float) -> float:
    """Fills `masses` and their `totals`."""
    means, pulls, shifts, tops, totals = rows.means, rows.pulls, rows.shifts, rows.tops, rows.totals
    for n in range(len(means)):
        tops[n], totals[n] = -math.inf, 0.0
    for node in range(NODES):
        masses = rows.masses[node]
        for n in range(len(means)):
            noise = shifts[n] + node * SPACING
            output = squash(means[n] + sd * noise)
            masses[n] = output * (pulls[n] - 0.5 * stiffness * output) - 0.5 * noise * noise
        for n in range(len(means)):
            tops[n] = masses[n] if masses[n] > tops[n] else tops[n]
    for node in range(NODES):
        masses = rows.masses[node]
        for n in range(len(means)):
            masses[n] = special.exp(masses[n] - tops[n])
            totals[n] += masses[n]
    total = len(means) * math.log(SPACING / math.sqrt(2 * math.pi))
    for n in range(len(means)):
        total += tops[n] + special.log(totals[n])
    return total


@routine
def _eliminate(net: Net, rows: Rows) -> float:
    """`log_evidence` for linear units.

    Leaves in `matrix` the precision of a constant and the units; a hidden one's line is as it was
    when those after it had been integrated out.
    """
    matrix, vector, size, visible = rows.matrix, rows.vector, net.size[0], len(rows.gaps)
    for i in range(size + 1):
        for j in range(i + 1):
            matrix[i, j] = 0.0
    logs, errors = 0.0, 0.0
    for unit in range(size):
        vector[0] = net.bias[unit]
        for other in range(size):
            vector[other + 1] = net.weights[other, unit] - (other == unit)
        for i in range(size + 1):
            for j in range(i + 1 if vector[i] else 0):
                matrix[i, j] += net.precision[unit] * vector[i] * vector[j]
        logs += math.log(net.precision[unit])
    for last in range(size, visible, -1):
        logs -= math.log(matrix[last, last])
        for i in range(last):
            for j in range(i + 1 if matrix[last, i] else 0):
                matrix[i, j] -= matrix[last, i] * matrix[last, j] / matrix[last, last]
    for i in range(visible):
        errors += 2 * matrix[i + 1, 0] * rows.sums[i, OUTPUT]
        for j in range(i + 1):
            errors += (1 + (i != j)) * matrix[i + 1, j + 1] * rows.gram[i, j]
    return 0.5 * (len(rows.means) * (logs - matrix[0, 0]) - errors)


@routine
def log_evidence(net: Net, rows: Rows, unit: int) -> float:
    """The density of the values, but for those of this `unit`: the last, or one past it."""
    if rows.linear:
        return _eliminate(net, rows)
    total = 0.0
    for other in range(unit):
        precision, errors = net.precision[other], squared_errors(net, rows, other, unit)
        total += 0.5 * (len(rows.means) * math.log(precision) - precision * errors)
    if unit < net.size[0]:
        total += _sum_lattices(rows, net.precision[unit] ** -0.5, blanket(net, rows, unit))
    return total


@routine
def restore(rng: Generator, net: Net, rows: Rows, unit: int) -> None:
    """Draw the values that the last `log_evidence`, which was of this `net`, summed out."""
    size = net.size[0]
    for own in range(len(rows.gaps) if rows.linear else unit, size):
        values = rows.values[own]
        if rows.linear:
            line = rows.matrix[own + 1]
            for n in range(len(values)):
                values[n] = (rng.standard_normal() * math.sqrt(line[own + 1]) - line[0]) / line[
                    own + 1
                ]
            for other in range(own):
                add_multiple(values, -line[other + 1] / line[own + 1], rows.values[other])
        else:
            for n in range(len(values)):
                rows.totals[n] *= rng.random()
                values[n] = rows.shifts[n]
            for node in range(NODES - 1):
                masses = rows.masses[node]
                for n in range(len(values)):
                    rows.totals[n] -= masses[n]
                    values[n] += SPACING if rows.totals[n] > 0 else 0.0
            sd = net.precision[own] ** -0.5
            for n in range(len(values)):
                values[n] = rows.means[n] + sd * values[n]
        tally(rows, size, own)


@routine
def nudge(rng: Generator, net: Net, rows: Rows, unit: int) -> None:
    """A Metropolis step for each of a unit's unknown values, which keeps their prior."""
    stiffness, sd, values = blanket(net, rows, unit), net.precision[unit] ** -0.5, rows.values[unit]
    fresh = rng.random() ** 2 if stiffness else 1.0
    kept, hidden = math.sqrt(1 - fresh**2), unit >= len(rows.gaps)
    for n in range(len(values)):
        if hidden or rows.gaps[unit, n]:
            new = (
                rows.means[n]
                + kept * (values[n] - rows.means[n])
                + fresh * sd * rng.standard_normal()
            )
            before, after = rows.outputs[unit, n], new if rows.linear else squash(new)
            gain = (after - before) * (rows.pulls[n] - 0.5 * stiffness * (after + before))
            values[n] = new if gain > -rng.standard_exponential() else values[n]
    tally(rows, net.size[0], unit)
