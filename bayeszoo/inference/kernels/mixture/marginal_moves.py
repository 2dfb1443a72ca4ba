"""Metropolis moves on the parameters with the labels summed out.

Labels pin overlapping components, so that Gibbs steps shrink as rows grow; these moves do not.
Each is reversible, and so is a run of them in random order. A run on a summary of the data is
therefore a valid proposal for the exact posterior.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.draws import accept, categorical, index_below
from bayeszoo.inference.kernels.jit import (
    LANES,
    Floats,
    Ints,
    inline,
    inline_simd,
    kernel,
    routine,
    simd,
)
from bayeszoo.inference.kernels.linalg import Layout, cholesky, copy, copy_square, extent
from bayeszoo.inference.kernels.mixture.clusters import Clusters, draw_empty_atom
from bayeszoo.inference.kernels.mixture.density import Points, log_component, tabulate
from bayeszoo.inference.kernels.mixture.state import (
    AtomPrior,
    Mixture,
    copy_atom,
    log_atom_prior,
    swap_slots,
)
from bayeszoo.inference.kernels.special import log_add
from bayeszoo.inference.kernels.sticks import (
    StickPrior,
    break_sticks,
    log_weight_prior,
    set_process,
    sum_tails,
    update_process_given_sticks,
)

TRADE, REDRAW_ATOM, REDRAW_TAIL, SWAP, RESCALE = range(5)

_FAVOUR = 0.25  # a slot is picked in proportion to this power of its weight


class Ledger(NamedTuple):
    """The likelihood of the current state, kept so that a move pays only for what it changes."""

    layout: Layout
    rows: float
    weight: Floats  # (point,)
    reference: Floats  # (point,): densities are held relative to exp(reference)
    density: Floats  # (slot, point), unweighted
    trial_density: Floats
    total: Floats  # (point,)
    trial_total: Floats
    log_likelihood: Floats  # one number
    log_tails: Floats
    favour: Floats  # each slot's chance of being picked, then their sum
    changed: Ints
    no_rows: Ints
    direction: Floats
    work: Floats


def empty_ledger(points: Points) -> Ledger:
    """Room for the likelihood of `points`."""
    slots, width = len(points.table), len(points.seen)
    # Weightless points fill the last vector, wherever the last chunk starts.
    size = (len(points.weight) + (LANES - 1) * min(len(points.starts) - 1, 2)) & -LANES
    return Ledger(
        layout=points.layout,
        rows=max(float(points.weight.sum()), 1.0),
        weight=np.pad(points.weight, (0, size - len(points.weight))),
        reference=np.zeros(size),
        density=np.zeros((slots, size)),
        trial_density=np.zeros((slots, size)),
        total=np.zeros(size),
        trial_total=np.zeros(size),
        log_likelihood=np.zeros(1),
        log_tails=np.zeros(slots),
        favour=np.zeros(slots + 1),
        changed=np.zeros(slots, np.int64),
        no_rows=np.zeros(slots, np.int64),
        direction=np.zeros(width),
        work=np.zeros((width, width)),
    )


@simd
def _evaluate(points: Points, mean: Floats, cov: Floats, reference: Floats, out: Floats) -> None:
    for chunk in range(len(points.starts) - 1):
        log_component(points, chunk, mean, cov, 0.0, out[points.starts[chunk] :])
    for r in range(len(out)):
        out[r] = special.exp(out[r] - reference[r])


@inline_simd
def _add(log_weight: float, sign: float, density: Floats, total: Floats) -> None:
    weight = sign * special.exp(log_weight)
    for r in range(len(total)):
        value = total[r] + weight * density[r]
        total[r] = value if value > 0 else 0.0


@inline_simd
def _log_likelihood(weight: Floats, total: Floats) -> float:
    value = 0.0
    for r in range(len(total)):
        value += weight[r] * special.log(total[r])
    return value


@routine
def _reweigh(ledger: Ledger, log_weights: Floats, total: Floats) -> float:
    for r in range(len(total)):
        total[r] = 0.0
    for slot in range(len(log_weights)):
        _add(log_weights[slot], 1.0, ledger.density[slot], total)
    return _log_likelihood(ledger.weight, total)


@simd
def _set_favour(log_weights: Floats, favour: Floats) -> None:
    total = 0.0
    for slot in range(len(log_weights)):
        favour[slot] = special.exp(_FAVOUR * log_weights[slot])
        total += favour[slot]
    favour[len(log_weights)] = total


@routine
def _settle(
    rng: Generator,
    prior: AtomPrior,
    state: Mixture,
    trial: Mixture,
    points: Points,
    ledger: Ledger,
    changed: Ints,
    log_ratio: float,
    from_prior: bool,
) -> bool:
    """Accept or refuse `trial`, which differs in the `changed` slots; the two then agree again."""
    if not from_prior:
        for slot in changed:
            log_ratio += log_atom_prior(prior, trial, slot, ledger.work)
            log_ratio -= log_atom_prior(prior, state, slot, ledger.work)
    accepted = False
    if log_ratio > -math.inf:
        copy(ledger.total, ledger.trial_total)
        for slot in changed:
            _add(state.log_weights[slot], -1.0, ledger.density[slot], ledger.trial_total)
        for slot in changed:
            density = ledger.trial_density[slot]
            _evaluate(points, trial.mean[slot], trial.cov[slot], ledger.reference, density)
            _add(trial.log_weights[slot], 1.0, density, ledger.trial_total)
        log_likelihood = _log_likelihood(ledger.weight, ledger.trial_total)
        accepted = accept(rng, log_ratio + log_likelihood - ledger.log_likelihood[0])
        if accepted:
            ledger.log_likelihood[0] = log_likelihood
            copy(ledger.trial_total, ledger.total)
    for slot in changed:
        if accepted:
            state.log_weights[slot] = trial.log_weights[slot]
            copy_atom(prior.layout, trial, state, slot)
            copy(ledger.trial_density[slot], ledger.density[slot])
        else:
            trial.log_weights[slot] = state.log_weights[slot]
            copy_atom(prior.layout, state, trial, slot)
    return accepted


@inline
def _stride(rows: float, boldness: float) -> float:
    """A step size, from what `rows` rows would allow if labelled (boldness 0) up to about 1."""
    return 1.5 * math.exp(-0.5 * (1 - boldness) * math.log1p(rows))


@inline
def _nudge(
    rng: Generator, trial: Mixture, slot: int, ledger: Ledger, shift: float, stretch: float
) -> float:
    """Shift and stretch an atom along a random direction; return the log proposal ratio."""
    blocks, width = extent(ledger.layout)
    block = index_below(rng, blocks) if blocks > 1 else 0
    mean, cov = trial.mean[slot, block], trial.cov[slot, block]
    direction, factor = ledger.direction, ledger.work
    length = 0.0
    for i in range(width):
        direction[i] = rng.standard_normal() if width > 1 else 1.0
        length += direction[i] ** 2
    copy_square(cov, factor, width)
    cholesky(factor, width)
    for i in range(width - 1, -1, -1):
        direction[i] *= factor[i, i]
        for j in range(i):
            direction[i] += factor[i, j] * direction[j]
    shift, stretch = shift * rng.standard_normal(), stretch * rng.standard_normal()
    # The shift is measured halfway through the stretch, so that the way back is as likely.
    growth = math.exp(0.5 * stretch)
    for i in range(width):
        mean[i] += shift * growth * direction[i] / math.sqrt(length)
        for j in range(width):
            cov[i, j] += (growth**4 - 1) / length * (direction[i] * direction[j])
    return (width + 1) * stretch


@inline
def _compensate(
    layout: Layout, state: Mixture, trial: Mixture, mover: int, other: int, spread: int
) -> float:
    """Move `other` so that the pair keeps its mean, and its variance too if `spread` is not 0.

    With `spread` 1 `other`'s covariance absorbs the change, and with 2 the shared one does.
    Returns the log Jacobian.
    """
    blocks, width = extent(layout)
    log_other = trial.log_weights[other]
    before = math.exp(state.log_weights[mover] - log_other)
    after = math.exp(trial.log_weights[mover] - log_other)
    kept = math.exp(state.log_weights[other] - log_other)
    for block in range(blocks):
        origin, moved = state.mean[other, block], trial.mean[other, block]
        old, new = state.mean[mover, block], trial.mean[mover, block]
        for i in range(width):
            moved[i] += before * (old[i] - origin[i]) - after * (new[i] - origin[i])
            for j in range(i + 1 if spread else 0):
                value = before * (old[i] - origin[i]) * (old[j] - origin[j])
                value -= after * (new[i] - origin[i]) * (new[j] - origin[j])
                value -= (moved[i] - origin[i]) * (moved[j] - origin[j])
                if spread == 1:
                    value += kept * state.cov[other, block, i, j]
                    value += before * state.cov[mover, block, i, j]
                    value -= after * trial.cov[mover, block, i, j]
                else:
                    value = state.cov[other, block, i, j] + math.exp(log_other) * value
                trial.cov[other, block, i, j] = trial.cov[other, block, j, i] = value
    coordinates = blocks * (width + (width * (width + 1) // 2 if spread == 1 else 0))
    return coordinates * (state.log_weights[other] - log_other)


@routine
def _share_cov(trial: Mixture, source: int, changed: Ints) -> None:
    for slot in range(len(changed)):
        copy(trial.cov[source], trial.cov[slot])
        changed[slot] = slot


@inline
def _overlap(layout: Layout, state: Mixture, first: int, second: int) -> float:
    """The chance of trying a trade between two slots; distant ones can seldom make it up."""
    blocks, width = extent(layout)
    distance = 0.0
    for block in range(blocks):
        for i in range(width):
            gap = state.mean[first, block, i] - state.mean[second, block, i]
            distance += gap * gap / (state.cov[first, block, i, i] + state.cov[second, block, i, i])
    return 1 / (1 + 0.7 * abs(distance) / (blocks * width))


@routine
def trade(
    rng: Generator,
    sticks: StickPrior,
    prior: AtomPrior,
    state: Mixture,
    trial: Mixture,
    points: Points,
    ledger: Ledger,
) -> None:
    """Trade weight between two components and nudge one, the other mostly making up for it."""
    slots, favour, changed = len(state.mean), ledger.favour, ledger.changed
    old, new, log_tails = state.log_weights, trial.log_weights, ledger.log_tails
    own_cov = prior.free_cov and not prior.shared
    first = categorical(rng, favour[:slots], favour[slots])
    last = categorical(rng, favour[:slots], favour[slots])
    first, last, boldness = min(first, last), max(first, last), rng.random() ** 0.4
    # Later slots tend to be midway, and a heavy component makes up for a light one more easily.
    mover, other = (last, first) if rng.random() < 0.85 else (first, last)
    overlap = _overlap(prior.layout, state, mover, other) if mover != other else 0.25
    if rng.random() > overlap:
        return
    changed[0], changed[1 % slots], count = mover, other, 1
    if mover == other:
        stride = _stride(ledger.rows * math.exp(old[mover]), rng.random() ** 3)
        log_ratio = _nudge(rng, trial, mover, ledger, stride, 0.7 * stride * own_cov)
    else:
        log_pair = log_add(old[mover], old[other])
        there = _stride(ledger.rows * math.exp(old[mover] + old[other] - log_pair), boldness)
        step = 1.5 * rng.standard_normal()
        logit = old[mover] - old[other] + there * step
        new[other] = log_pair - log_add(0.0, logit)
        new[mover] = new[other] + logit
        back = _stride(ledger.rows * math.exp(new[mover] + new[other] - log_pair), boldness)
        picked, partner = math.exp(_FAVOUR * new[mover]), math.exp(_FAVOUR * new[other])
        growth = 1 + (picked + partner - favour[mover] - favour[other]) / favour[slots]
        log_ratio = math.log(there / back / growth**2) + step**2 / 4.5 * (1 - (there / back) ** 2)
        log_ratio += _FAVOUR * (new[mover] + new[other] - old[mover] - old[other])

        log_ratio -= log_weight_prior(sticks, old, log_tails, first, last)
        sum_tails(new, first + 1, last, log_tails)
        log_ratio += log_weight_prior(sticks, new, log_tails, first, last)

        midway = 0.5 * (old[mover] + old[other] + new[mover] + new[other]) - log_pair
        stride = 0.35 * _stride(ledger.rows * math.exp(midway), rng.random())
        log_ratio += _nudge(rng, trial, mover, ledger, stride, 0.7 * stride * own_cov)
        count, kind = 2, rng.random()
        if kind < 0.9:
            spread = 2 if prior.free_cov and prior.shared and kind < 0.1 else int(own_cov)
            log_ratio += _compensate(prior.layout, state, trial, mover, other, spread)
            if spread == 2:
                _share_cov(trial, other, changed)
                count = slots
        log_ratio += math.log(_overlap(prior.layout, trial, mover, other) / overlap)
    if _settle(rng, prior, state, trial, points, ledger, changed[:count], log_ratio, False):
        _set_favour(old, favour)
    else:
        sum_tails(old, first + 1, last, log_tails)


@routine
def _head(rng: Generator, ledger: Ledger) -> int:
    """How many slots precede a tail that is worth from a tenth of a row to a few hundred."""
    log_tail = 8 * rng.random() - 2.3 - math.log(ledger.rows)
    head = 0
    while head < len(ledger.log_tails) - 1 and ledger.log_tails[head] > log_tail:
        head += 1
    return head


@routine
def redraw_tail(
    rng: Generator, sticks: StickPrior, state: Mixture, trial: Mixture, ledger: Ledger
) -> None:
    """Propose alpha or the discount given the leading sticks, and the other sticks from the prior.

    Where the tail starts depends on the leading sticks alone, so the move leaves it in place.
    """
    head, log_tails = _head(rng, ledger), ledger.log_tails
    update_process_given_sticks(rng, sticks, trial.process, state.log_weights[:head], log_tails)
    break_sticks(rng, sticks, ledger.no_rows, head, log_tails[head], trial.log_weights)
    log_likelihood = _reweigh(ledger, trial.log_weights, ledger.trial_total)
    if accept(rng, log_likelihood - ledger.log_likelihood[0]):
        ledger.log_likelihood[0] = log_likelihood
        copy(ledger.trial_total, ledger.total)
        copy(trial.log_weights, state.log_weights)
        copy(trial.process, state.process)
        sum_tails(state.log_weights, head, len(log_tails) - 1, log_tails)
        _set_favour(state.log_weights, ledger.favour)
    else:
        copy(state.log_weights, trial.log_weights)
        copy(state.process, trial.process)
        set_process(sticks, state.process)


@kernel
def run_marginal(
    rng: Generator,
    sticks: StickPrior,
    prior: AtomPrior,
    state: Mixture,
    trial: Mixture,
    points: Points,
    ledger: Ledger,
    clusters: Clusters,
    shares: Floats,
    moves: int,
) -> None:
    """Make `moves` moves, their kinds drawn in proportion to `shares`, which sum to 1."""
    slots, changed = len(state.mean), ledger.changed
    set_process(sticks, state.process)
    copy(state.process, trial.process)
    for chunk in range(len(points.starts) - 1):
        for r in range(tabulate(points, chunk, state.log_weights, state.mean, state.cov)):
            ledger.reference[points.starts[chunk] + r] = points.top[r]
    for slot in range(slots):
        _evaluate(points, state.mean[slot], state.cov[slot], ledger.reference, ledger.density[slot])
    sum_tails(state.log_weights, 0, slots - 1, ledger.log_tails)
    ledger.log_likelihood[0] = _reweigh(ledger, state.log_weights, ledger.total)
    stale = True
    for _ in range(moves):
        if stale:
            copy(state.log_weights, trial.log_weights)
            copy(state.mean, trial.mean)
            copy(state.cov, trial.cov)
            _set_favour(state.log_weights, ledger.favour)
        kind, stale = categorical(rng, shares, 1.0), False
        if kind == TRADE:
            trade(rng, sticks, prior, state, trial, points, ledger)
        elif kind == REDRAW_TAIL:
            redraw_tail(rng, sticks, state, trial, ledger)
        elif kind == SWAP:
            swap_slots(rng, sticks, prior, state, ledger.log_tails, ledger.work, ledger.density)
            stale = True
        else:
            count, log_ratio = 1, 0.0
            if kind == REDRAW_ATOM:
                stop = min(_head(rng, ledger) + 3, slots) if rng.random() < 0.75 else slots
                changed[0] = index_below(rng, stop)
                draw_empty_atom(rng, prior, trial, clusters, changed[0])
            else:
                stride = _stride(ledger.rows, rng.random() ** 3)
                count, log_ratio = slots, _nudge(rng, trial, 0, ledger, 0.0, 0.7 * stride)
                _share_cov(trial, 0, changed)
            from_prior = kind == REDRAW_ATOM
            _settle(
                rng, prior, state, trial, points, ledger, changed[:count], log_ratio, from_prior
            )
