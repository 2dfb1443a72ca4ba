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
def split_or_merge(
    rng: Generator,
    sticks: StickPrior,
    problem: Problem,
    state: Curves,
    labelling: Labelling,
    work: Work,
) -> None:
    """Split one curve's rows or merge two curves', by sequential allocation.

    A split takes its new scales from the last slot, which while empty holds a draw of the prior,
    and a merge leaves them there. Needs exchangeable slots.
    """
    counts, trial, scales, evidence = labelling.counts, labelling.trial, state.scales, work.evidence
    members, last = labelling.members[: pick_pair(rng, labelling)], len(counts) - 1
    kept, other = labelling.labels[members[0]], labelling.labels[members[1]]
    level = log_label_prior(sticks, state.process, counts) + math.log(rng.random())
    copy(counts, trial)
    if kept == other:
        if counts[last]:
            return
        apart = _deal(rng, problem, scales, labelling, work, members, (kept, last), True)
        moved = total(labelling.sides[: len(members)])
        trial[kept] -= moved
        placed, places = log_placements(sticks, state.process, labelling, moved)
        if not apart + placed - evidence[kept] > level:
            return
        relabel(labelling, members, (kept, last))
        counts[last] = moved
        for slot in (kept, last):
            rows = labelling.members[: list_rows(labelling, slot)]
            evidence[slot] = log_evidence(problem, work, slot, scales[slot], rows)
        rotate(labelling.order, last, categorical(rng, labelling.masses[:places], 1.0))
    else:
        copy(counts[other + 1 :], trial[other:])
        trial[last] = 0
        placed, places = log_placements(sticks, state.process, labelling, counts[other])
        if other >= places:
            return
        trial[kept - (kept > other)] += counts[other]
        together = log_evidence(problem, work, kept, scales[kept], members)
        # `level` held the present labels' prior, which `placed` replaces.
        level += placed - log_label_prior(sticks, state.process, counts)
        room = together + log_label_prior(sticks, state.process, trial) - level
        # The deal's probability is at most 1, so most merges fail before it is computed.
        if not room > evidence[kept] + evidence[other]:
            return
        if not room > _deal(rng, problem, scales, labelling, work, members, (kept, other), False):
            return
        relabel(labelling, members, (kept, kept))
        evidence[kept], evidence[other] = together, 0.0
        rotate(labelling.order, other, last)
    follow_order(labelling, scales, evidence)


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
