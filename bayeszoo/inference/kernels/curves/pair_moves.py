"""Moves that give many rows of two curves new labels at once. They need `work.evidence`."""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.curves.basis import CHUNK, tabulate
from bayeszoo.inference.kernels.curves.regression import (
    AMPLITUDE,
    LENGTH,
    SIGMA,
    Curves,
    Problem,
    Work,
    absorb,
    log_evidence,
    reset,
    residual,
    variance,
)
from bayeszoo.inference.kernels.curves.scales import draw_scales, draw_twin, log_twin_weight, nudge
from bayeszoo.inference.kernels.draws import accept, categorical, index_below
from bayeszoo.inference.kernels.jit import Floats, Ints, routine
from bayeszoo.inference.kernels.labels import (
    Labelling,
    follow_order,
    log_placements,
    pick_pair,
    relabel,
    rotate,
    list_rows,
)
from bayeszoo.inference.kernels.linalg import copy
from bayeszoo.inference.kernels.special import log_add
from bayeszoo.inference.kernels.sticks import StickPrior, log_label_prior, total

_THINNING = 0.4, 0.2  # the mean and sd of the log of a parent's noise over its twins'


@routine
def _deal(
    rng: Generator,
    problem: Problem,
    scales: Floats,
    labelling: Labelling,
    work: Work,
    members: Ints,
    homes: tuple[int, int],
    redraw: bool,
) -> float:
    """Deal `members` in turn to the two spare regressions, afresh or as `sides` says.

    Returns the two curves' log evidence less the log probability of that deal.
    """
    spare, value, seconds = len(scales), 0.0, 0
    gaps, totals, fits = labelling.terms[0], labelling.terms[1], labelling.terms[2]
    for side in range(2):
        reset(problem, work, spare + side, scales[homes[side]])
    for m in range(len(members)):
        for side in range(2):
            home, which = homes[side], spare + side
            if m % CHUNK == 0:
                some, length = members[m : m + CHUNK], scales[home, LENGTH:]
                tabulate(problem.design, length, work.whiteners[which], some, work.tables[which])
            priors = scales[home, AMPLITUDE], problem.spread[home]
            gaps[side] = residual(work, which, m % CHUNK, *priors, problem.targets[home, members[m]])
            totals[side] = variance(work, which) + scales[home, SIGMA] ** 2
            fits[side] = -0.5 * (gaps[side] ** 2 / totals[side] + math.log(totals[side]))
        side = m
        if m >= 2:
            log_odds = fits[1] - fits[0] + math.log(seconds / (m - seconds))
            log_total = log_add(0.0, log_odds)
            side = int(accept(rng, log_odds - log_total)) if redraw else labelling.sides[m]
            value -= side * log_odds - log_total
        labelling.sides[m] = side
        value, seconds = value + fits[side], seconds + side
        absorb(work, spare + side, gaps[side], totals[side])
    return value


@routine
def _split(
    rng: Generator,
    sticks: StickPrior,
    problem: Problem,
    state: Curves,
    labelling: Labelling,
    work: Work,
    members: Ints,
    log_ratio: float,
) -> bool:
    """Deal one curve's rows between it and the last slot, which then takes a place among the rest."""
    counts, scales, evidence = labelling.counts, state.scales, work.evidence
    kept, last = labelling.labels[members[0]], len(counts) - 1
    log_ratio += _deal(rng, problem, scales, labelling, work, members, (kept, last), True)
    log_ratio -= evidence[kept] + log_label_prior(sticks, state.process, counts)
    moved = total(labelling.sides[: len(members)])
    copy(counts, labelling.trial)
    labelling.trial[kept] -= moved
    placed, places = log_placements(sticks, state.process, labelling, moved)
    if not accept(rng, log_ratio + placed):
        return False
    relabel(labelling, members, (kept, last))
    counts[last] = moved
    for slot in (kept, last):
        rows = labelling.members[: list_rows(labelling, slot)]
        evidence[slot] = log_evidence(problem, work, slot, scales[slot], rows)
    rotate(labelling.order, last, categorical(rng, labelling.masses[:places], 1.0))
    return True


@routine
def _merge(
    rng: Generator,
    sticks: StickPrior,
    problem: Problem,
    state: Curves,
    labelling: Labelling,
    work: Work,
    members: Ints,
    log_ratio: float,
) -> bool:
    """Put two curves' rows on one with the scales `work.proposal`, and close the gap."""
    counts, trial, scales, evidence = labelling.counts, labelling.trial, state.scales, work.evidence
    kept, other, last = labelling.labels[members[0]], labelling.labels[members[1]], len(counts) - 1
    for k in range(last):
        trial[k] = counts[k + (k >= other)]
    trial[last] = 0
    placed, places = log_placements(sticks, state.process, labelling, counts[other])
    if other >= places:
        return False
    trial[kept - (kept > other)] += counts[other]
    together = log_evidence(problem, work, kept, work.proposal, members)
    log_ratio += together + log_label_prior(sticks, state.process, trial) - placed
    room = log_ratio - math.log(rng.random())
    # The deal's probability is at most 1, so many merges fail before it is computed.
    if not room > evidence[kept] + evidence[other]:
        return False
    if not room > _deal(rng, problem, scales, labelling, work, members, (kept, other), False):
        return False
    relabel(labelling, members, (kept, kept))
    copy(work.proposal, scales[kept])
    evidence[kept], evidence[other] = together, 0.0
    draw_scales(rng, problem.laws[other], scales[other])
    rotate(labelling.order, other, last)
    return True


@routine
def split_or_merge(
    rng: Generator,
    sticks: StickPrior,
    problem: Problem,
    state: Curves,
    labelling: Labelling,
    work: Work,
    twin_share: float,
) -> None:
    """Split one curve or merge two, by sequential allocation. Needs exchangeable slots.

    A split makes a stranger, with scales from the prior, or else twins: two curves with scales like
    their parent's, but less noise. Strangers take a few odd rows, and twins share a thick band.
    """
    scales, priors, proposal = state.scales, problem.laws[0], work.proposal
    members, last = labelling.members[: pick_pair(rng, labelling)], len(scales) - 1
    kept, other = labelling.labels[members[0]], labelling.labels[members[1]]
    twins = rng.random() < twin_share
    thinning = _THINNING[0] + _THINNING[1] * rng.standard_normal() if twins else 0.0
    copy(scales[kept], proposal)
    if kept != other:
        log_ratio = nudge(priors, proposal, SIGMA, thinning)
        log_ratio -= log_twin_weight(priors, scales[kept], scales[other]) if twins else 0.0
        if _merge(rng, sticks, problem, state, labelling, work, members, log_ratio):
            follow_order(labelling, scales, work.evidence)
    elif not labelling.counts[last]:
        log_ratio = nudge(priors, scales[kept], SIGMA, -thinning)
        if twins:
            draw_twin(rng, priors, scales[kept], scales[last])
            log_ratio += log_twin_weight(priors, scales[kept], scales[last])
        if _split(rng, sticks, problem, state, labelling, work, members, log_ratio):
            follow_order(labelling, scales, work.evidence)
        else:
            copy(proposal, scales[kept])
            draw_scales(rng, priors, scales[last])


@routine
def cross_over(
    rng: Generator,
    sticks: StickPrior,
    problem: Problem,
    state: Curves,
    labelling: Labelling,
    work: Work,
) -> None:
    """Let two curves exchange their rows on one side of a cut in one covariate.

    Curves that cross can be joined in two ways, and no sequence of single rows leads between them.
    """
    labels, counts, trial = labelling.labels, labelling.counts, labelling.trial
    first, second = labels[index_below(rng, len(labels))], labels[index_below(rng, len(labels))]
    if first == second:
        return
    x = problem.design.x[index_below(rng, len(problem.design.x))]
    cut, upper = x[index_below(rng, len(labels))], rng.random() < 0.5
    # The first curve's new rows fill `members`, and the second's `sides`.
    firsts = seconds = 0
    for i in range(len(labels)):
        if labels[i] == first or labels[i] == second:
            if (labels[i] == first) != ((x[i] > cut) == upper):
                labelling.members[firsts], firsts = i, firsts + 1
            else:
                labelling.sides[seconds], seconds = i, seconds + 1
    if not (firsts and seconds):
        return
    # The pair was chosen in proportion to its sizes.
    log_ratio = math.log(firsts * seconds / (counts[first] * counts[second]))
    copy(counts, trial)
    trial[first], trial[second] = firsts, seconds
    if sticks.free:
        log_ratio += log_label_prior(sticks, state.process, trial)
        log_ratio -= log_label_prior(sticks, state.process, counts)
    else:
        log_ratio += (firsts - counts[first]) * (state.log_weights[first] - state.log_weights[second])
    one = log_evidence(problem, work, first, state.scales[first], labelling.members[:firsts])
    two = log_evidence(problem, work, second, state.scales[second], labelling.sides[:seconds])
    if accept(rng, log_ratio + one + two - work.evidence[first] - work.evidence[second]):
        for i in labelling.members[:firsts]:
            labels[i] = first
        for i in labelling.sides[:seconds]:
            labels[i] = second
        copy(trial, counts)
        work.evidence[first], work.evidence[second] = one, two
