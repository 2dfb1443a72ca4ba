"""Metropolis moves on all that touches one hidden unit, with its values summed out."""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.belief.loadings import (
    convert,
    draw_correlation,
    log_correlation,
    moments,
)
from bayeszoo.inference.kernels.belief.prior import Prior, log_graph, log_unit
from bayeszoo.inference.kernels.belief.state import Net, Rows, children, copy_net
from bayeszoo.inference.kernels.belief.values import frame, log_evidence, restore
from bayeszoo.inference.kernels.draws import accept, index_below
from bayeszoo.inference.kernels.jit import routine

_SLOPE = 0.42  # of tanh(h / 2) on a standard normal h


@routine
def log_target(prior: Prior, net: Net, rows: Rows, unit: int) -> float:
    """The posterior density, with the `unit` as for `log_evidence`."""
    total = log_graph(prior, net)
    for other in range(net.size[0]):
        total += log_unit(prior, net, other)
    return total + log_evidence(net, rows, unit) if total > -math.inf else -math.inf


@routine
def _neighbour(rng: Generator, net: Net, unit: int, below: bool) -> int:
    """A random child or parent; -1 if there is none."""
    found, count = -1, 0
    for other in range(unit):
        if net.weights[unit, other] if below else net.weights[other, unit]:
            count += 1
            found = other if rng.random() * count < 1 else found
    return found


@routine
def _toggle(rng: Generator, prior: Prior, net: Net, unit: int) -> float:
    """Add or remove the edge between the unit and any other."""
    other = index_below(rng, unit)
    below = net.rank[other] < net.rank[unit]
    parent, child, scale = (unit, other, 1.0) if below else (other, unit, 2 * prior.weight_sd)
    old = net.weights[parent, child]
    if not old:
        new = draw_correlation(rng)
        net.weights[parent, child] = scale * new
        return math.log(scale) - log_correlation(new)
    net.weights[parent, child] = 0.0
    orphaned = parent >= prior.visible and not children(net, parent)
    return -math.inf if orphaned else log_correlation(old / scale) - math.log(scale)


@routine
def _reload(rng: Generator, net: Net, unit: int, step: float) -> float:
    """Change one child's correlation; half the time the others' make up for it."""
    child, log_ratio = _neighbour(rng, net, unit, True), 0.0
    old = net.weights[unit, child]
    new = net.weights[unit, child] = math.tanh(math.atanh(old) + step)
    for other in range(unit * (rng.random() < 0.5)):
        if other != child and net.weights[unit, other]:
            net.weights[unit, other] *= old / new
            log_ratio += math.log(abs(old / new))
    return log_ratio + math.log((1 - new**2) / (1 - old**2))


@routine
def _tweak(rng: Generator, prior: Prior, net: Net, unit: int, toggles: bool) -> float:
    """One random change on loose edges; returns its part of the log Metropolis ratio."""
    kind, step = rng.random(), rng.standard_normal() * 0.1 ** rng.random()
    if kind < 0.3:
        return _toggle(rng, prior, net, unit) if toggles else -math.inf
    if kind < 0.55:
        return _reload(rng, net, unit, step)
    if kind < 0.65:
        net.bias[unit] += 2 * step * prior.bias_sd
    elif kind < 0.75:
        net.precision[unit] *= math.exp(3 * step)
    elif kind < 0.85:
        parent = _neighbour(rng, net, unit, False)
        if parent < 0:
            return -math.inf
        net.weights[parent, unit] += step * prior.weight_sd
    else:  # stretch its values
        net.precision[unit] *= math.exp(-2 * step)
        net.bias[unit] *= math.exp(step)
        log_ratio = step
        for parent in range(unit):
            log_ratio += step * (net.weights[parent, unit] != 0)
            net.weights[parent, unit] *= math.exp(step)
        return log_ratio
    return 0.0


@routine
def _rewire(rng: Generator, prior: Prior, net: Net, rows: Rows, unit: int, toggles: bool) -> float:
    """Change an edge from a visible unit to a sibling, who then takes the less from this parent."""
    child, parent = _neighbour(rng, net, unit, True), index_below(rng, prior.visible)
    old, log_ratio = net.weights[parent, child], 0.0
    if not net.rank[parent] > net.rank[child]:
        return -math.inf
    if rng.random() < 0.5:
        new = old + rng.standard_normal() * 0.1 ** rng.random() * (old != 0)
    elif old:
        new, log_ratio = 0.0, log_correlation(old / prior.weight_sd) - math.log(prior.weight_sd)
    else:
        new = prior.weight_sd * draw_correlation(rng)
        log_ratio = math.log(prior.weight_sd) - log_correlation(new / prior.weight_sd)
    if new == old or not (toggles or (new and old)):
        return -math.inf
    passed = (new - old) * net.weights[unit, parent] * (1.0 if rows.linear else _SLOPE)
    net.weights[parent, child] = new
    net.weights[unit, child] -= passed
    net.bias[child] += passed * moments(net, rows, unit)[0]
    net.bias[child] -= (new - old) * moments(net, rows, parent)[0]
    return log_ratio


@routine
def reshape(
    rng: Generator, prior: Prior, net: Net, trial: Net, rows: Rows, moves: int, toggles: bool
) -> None:
    """So many `moves` on the last unit, and then new values for it."""
    unit = net.size[0] - 1
    if not frame(rng, net, rows, unit):
        return
    level, current = log_target(prior, net, rows, unit), True
    for _ in range(moves * (1 + prior.chefs)):
        copy_net(net, trial)
        if prior.chefs and rng.random() < 0.5:
            log_ratio = _rewire(rng, prior, trial, rows, unit, toggles)
        else:
            log_ratio = convert(trial, rows, unit, 0, unit, True)
            log_ratio += _tweak(rng, prior, trial, unit, toggles)
            log_ratio += convert(trial, rows, unit, 0, unit, False)
        if log_ratio > -math.inf:
            proposed = log_target(prior, trial, rows, unit)
            current = accept(rng, log_ratio + proposed - level)
            if current:
                level = proposed
                copy_net(trial, net)
    if not current:
        log_evidence(net, rows, unit)
    restore(rng, net, rows, unit)
