"""Moves given every unit's values, under which each unit is a regression on its parents."""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.belief.prior import (
    Prior,
    draw_rank,
    gamma_of,
    log_gamma_density,
    log_graph,
    urn,
)
from bayeszoo.inference.kernels.belief.state import (
    OUTPUT,
    SQUARE,
    VALUE,
    Net,
    Rows,
    children,
    copy_net,
    squared_errors,
)
from bayeszoo.inference.kernels.draws import accept, index_below
from bayeszoo.inference.kernels.jit import routine
from bayeszoo.inference.kernels.linalg import cholesky

_TYPICAL = 4.0  # precision, at which a regression is fitted to propose its own


@routine
def _factorise(
    prior: Prior, net: Net, rows: Rows, unit: int, precision: float
) -> tuple[float, float, int]:
    """The unit's log density with its bias and weights integrated out, its errors and its terms.

    Leaves their posterior precision's Cholesky factor in `matrix`, the whitened mean in `vector`,
    and the parents in `members`; the bias comes first.
    """
    matrix, vector, members, size = rows.matrix, rows.vector, rows.members, 1
    matrix[0, 0] = precision * len(rows.means) + prior.bias_sd**-2
    vector[0] = precision * rows.sums[unit, VALUE]
    for parent in range(net.size[0]):
        if net.weights[parent, unit]:
            members[size], vector[size] = parent, precision * rows.cross[unit, parent]
            matrix[size, 0] = precision * rows.sums[parent, OUTPUT]
            for j in range(1, size + 1):
                matrix[size, j] = precision * rows.gram[parent, members[j]]
            matrix[size, size] += prior.weight_sd**-2
            size += 1
    cholesky(matrix, size)
    errors, logs = precision * rows.sums[unit, SQUARE], len(rows.means) / 2 * math.log(precision)
    for i in range(size):
        for j in range(i):
            vector[i] -= matrix[i, j] * vector[j]
        vector[i] /= matrix[i, i]
        errors -= vector[i] ** 2
        logs -= math.log(matrix[i, i] * (prior.weight_sd if i else prior.bias_sd))
    return logs - errors / 2, errors / precision, size


@routine
def _draw_coefficients(rng: Generator, prior: Prior, net: Net, rows: Rows, unit: int) -> None:
    size, vector = _factorise(prior, net, rows, unit, net.precision[unit])[2], rows.vector
    for i in range(size - 1, -1, -1):
        vector[i] += rng.standard_normal()
        for j in range(i + 1, size):
            vector[i] -= rows.matrix[j, i] * vector[j]
        vector[i] /= rows.matrix[i, i]
        if i:
            net.weights[rows.members[i], unit] = vector[i]
    net.bias[unit] = vector[0]


@routine
def regress(rng: Generator, prior: Prior, net: Net, rows: Rows, unit: int, flips: bool) -> None:
    """Draw a unit's edges from its parents if it `flips`, and then all its parameters."""
    precision = net.precision[unit]
    fit = _factorise(prior, net, rows, unit, precision)[0]
    for parent in range(net.size[0] * flips):
        old, rank = net.weights[parent, unit], net.rank[parent]
        only = old != 0 and parent >= prior.visible and children(net, parent) == 1
        if rank > net.rank[unit] and not only:
            before = urn(prior, net, parent, rank)[0]
            net.weights[parent, unit] = 0.0 if old else 1.0
            odds = urn(prior, net, parent, rank)[0] / before
            flipped = _factorise(prior, net, rows, unit, precision)[0] if odds else fit
            if rng.random() * (1 + math.exp(fit - flipped) / odds) < 1:
                fit = flipped
            else:
                net.weights[parent, unit] = old
    _draw_coefficients(rng, prior, net, rows, unit)
    shape, rate = gamma_of(prior, unit)
    rate += max(squared_errors(net, rows, unit, net.size[0]), 0.0) / 2
    net.precision[unit] = rng.standard_gamma(shape + len(rows.means) / 2) / rate


@routine
def _is_free(prior: Prior, unit: int) -> bool:
    return unit >= prior.visible or math.isnan(prior.pins[unit])


@routine
def rerank(rng: Generator, prior: Prior, net: Net, unit: int) -> None:
    """Propose another layer, or another reputation between its children's and its parents'."""
    if not _is_free(prior, unit):
        return
    old, low, high = net.rank[unit], 0.0, 1.0 if prior.chefs else math.inf
    for other in range(net.size[0]):
        low = max(low, net.rank[other]) if net.weights[unit, other] else low
        high = min(high, net.rank[other]) if net.weights[other, unit] else high
    new = low + (high - low) * rng.random() if prior.chefs else draw_rank(rng, prior)
    if low < new < high and new != old:
        before = log_graph(prior, net)
        net.rank[unit] = new
        if not accept(rng, log_graph(prior, net) - before):
            net.rank[unit] = old


@routine
def _log_refitted(
    rng: Generator, prior: Prior, net: Net, rows: Rows, unit: int, redraw: bool
) -> float:
    """A regression's posterior density over that of proposing its precision, as `redraw` does."""
    shape, rate = gamma_of(prior, unit)
    errors = max(_factorise(prior, net, rows, unit, _TYPICAL)[1], 0.0)
    own_shape, own_rate = shape + len(rows.means) / 2, rate + errors / 2
    if redraw:
        net.precision[unit] = rng.standard_gamma(own_shape) / own_rate
    precision = net.precision[unit]
    weight = log_gamma_density(precision, shape, rate) - log_gamma_density(
        precision, own_shape, own_rate
    )
    return weight + _factorise(prior, net, rows, unit, precision)[0]


@routine
def reverse(rng: Generator, prior: Prior, net: Net, trial: Net, rows: Rows) -> None:
    """Propose to turn an edge round and exchange its ends' reputations; both are refitted."""
    parent, child = index_below(rng, net.size[0]), index_below(rng, net.size[0])
    parent, child = (parent, child) if net.rank[parent] > net.rank[child] else (child, parent)
    if not (net.weights[parent, child] and _is_free(prior, parent) and _is_free(prior, child)):
        return
    if parent >= prior.visible and children(net, parent) == 1:
        return
    copy_net(net, trial)
    trial.rank[parent], trial.rank[child] = net.rank[child], net.rank[parent]
    trial.weights[parent, child], trial.weights[child, parent] = 0.0, 1.0
    log_ratio = log_graph(prior, trial) - log_graph(prior, net)
    for unit in (parent, child):
        log_ratio += _log_refitted(rng, prior, trial, rows, unit, True)
        log_ratio -= _log_refitted(rng, prior, net, rows, unit, False)
    if accept(rng, log_ratio):
        copy_net(trial, net)
        for unit in (parent, child):
            _draw_coefficients(rng, prior, net, rows, unit)
