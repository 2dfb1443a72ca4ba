"""Births and deaths of hidden units, with their values summed out.

A new unit takes over part of its children's noise, so that they stay as wide as they were. One
that is `replacing` takes over the edge between its two visible children instead.
"""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.belief.loadings import convert, draw_correlation, log_correlation
from bayeszoo.inference.kernels.belief.prior import Prior, draw_rank, draw_unit, log_unit
from bayeszoo.inference.kernels.belief.reshaping import log_target
from bayeszoo.inference.kernels.belief.state import Net, Rows, children, copy_net, put_last
from bayeszoo.inference.kernels.belief.values import frame, restore
from bayeszoo.inference.kernels.draws import accept, index_below
from bayeszoo.inference.kernels.jit import routine

_MOST_CHILDREN = 3


@routine
def _neighbourhood(net: Net, unit: int) -> tuple[int, float]:
    """How many units rank below it, and the chance that each of those above is made a parent."""
    below = above = 0
    for other in range(unit):
        below += net.rank[other] < net.rank[unit]
        above += net.rank[other] > net.rank[unit]
    return below, 1 / (above + 2)


@routine
def _twins(prior: Prior, net: Net, unit: int) -> tuple[int, int]:
    """The unit's children, the higher first, if they are two visible ones; else -1."""
    first = second = -1
    for child in range(prior.visible * (children(net, unit) == 2)):
        if net.weights[unit, child]:
            first, second = child, first
    if second < 0:
        return -1, -1
    return (first, second) if net.rank[first] > net.rank[second] else (second, first)


@routine
def _log_proposal(prior: Prior, net: Net, unit: int, replacing: bool) -> float:
    """Of bearing this last unit, on loose edges, over that of choosing it to die."""
    (below, chance), count = _neighbourhood(net, unit), children(net, unit)
    if not 0 < count <= _MOST_CHILDREN:
        return math.nan
    total = log_unit(prior, net, unit) + math.log((unit + 1 - prior.visible) / prior.layers)
    total += math.lgamma(count + 1) + math.lgamma(below - count + 1) - math.lgamma(below + 1)
    for other in range(unit):
        if net.rank[other] > net.rank[unit]:
            total += math.log(chance if net.weights[other, unit] else 1 - chance)
        elif net.weights[unit, other] and not replacing:
            total += log_correlation(net.weights[unit, other])
    if not replacing:
        return total - math.log(2) * min(count, _MOST_CHILDREN - 1)
    higher = net.weights[unit, _twins(prior, net, unit)[0]]
    return total + log_correlation(higher) + math.log(abs(higher))


@routine
def _bear(rng: Generator, prior: Prior, net: Net, rows: Rows, replacing: bool) -> float:
    """Add a unit; return its part of the log Metropolis ratio."""
    unit, log_ratio, wanted = net.size[0], 0.0, 1 + replacing
    net.size[0], net.rank[unit], net.weights[unit, unit] = unit + 1, draw_rank(rng, prior), 0.0
    net.bias[unit], net.precision[unit] = draw_unit(rng, prior, unit)
    while wanted < _MOST_CHILDREN and not replacing and rng.random() < 0.5:
        wanted += 1
    below, chance = _neighbourhood(net, unit)
    if wanted > below:
        return math.nan
    for other in range(unit):
        net.weights[unit, other] = net.weights[other, unit] = 0.0
        if net.rank[other] < net.rank[unit]:
            if rng.random() * below < wanted:
                net.weights[unit, other], wanted = draw_correlation(rng), wanted - 1
            below -= 1
        elif net.rank[other] > net.rank[unit] and rng.random() < chance:
            net.weights[other, unit] = prior.weight_sd * rng.standard_normal()
    if replacing:
        higher, lower = _twins(prior, net, unit)
        if higher < 0 or not net.weights[higher, lower]:
            return math.nan
        log_ratio = convert(net, rows, higher, lower, lower + 1, True)
        net.weights[unit, lower] = net.weights[higher, lower] / net.weights[unit, higher]
        net.weights[higher, lower] = 0.0
    log_ratio -= _log_proposal(prior, net, unit, replacing)
    return log_ratio + convert(net, rows, unit, 0, unit, False)


@routine
def _bury(prior: Prior, net: Net, rows: Rows, replacing: bool) -> float:
    """The reverse of `_bear`."""
    unit = net.size[0] - 1
    higher, lower = _twins(prior, net, unit)
    if replacing and (higher < 0 or net.weights[higher, lower]):
        return math.nan
    for parent in range(prior.visible, unit):
        if net.weights[parent, unit] and children(net, parent) == 1:
            return math.nan
    log_ratio = convert(net, rows, unit, 0, unit, True)
    log_ratio += _log_proposal(prior, net, unit, replacing)
    net.size[0] = unit
    if replacing:
        net.weights[higher, lower] = net.weights[unit, higher] * net.weights[unit, lower]
        log_ratio += convert(net, rows, higher, lower, lower + 1, False)
    return log_ratio


@routine
def bear_or_bury(
    rng: Generator, prior: Prior, net: Net, trial: Net, rows: Rows, replacing: bool
) -> None:
    """Propose one or the other."""
    dying, hidden = rng.random() < 0.5, net.size[0] - prior.visible
    if hidden == (0 if dying else prior.layers * prior.slots):
        return
    if dying:
        put_last(net, rows, prior.visible + index_below(rng, hidden))
    unit = net.size[0] - dying
    copy_net(net, trial)
    log_ratio = (
        _bury(prior, trial, rows, replacing) if dying else _bear(rng, prior, trial, rows, replacing)
    )
    if log_ratio > -math.inf and frame(rng, net, rows, unit):
        log_ratio -= log_target(prior, net, rows, unit)
        if accept(rng, log_ratio + log_target(prior, trial, rows, unit)):
            copy_net(trial, net)
            restore(rng, net, rows, unit)
