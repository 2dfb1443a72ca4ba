"""Moves that give many rows of two curves new labels at once. They need `work.evidence`."""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.curves.basis import CHUNK
from bayeszoo.inference.kernels.curves.regression import (
    AMPLITUDE,
    SIGMA,
    Curves,
    Problem,
    Work,
    absorb,
    load_rows,
    log_evidence,
    reset,
    residual,
    set_posterior,
    variance,
)
from bayeszoo.inference.kernels.curves.scales import draw_scales, draw_twin, log_twin_weight, nudge
from bayeszoo.inference.kernels.draws import accept, categorical, index_below, shuffle
from bayeszoo.inference.kernels.jit import Floats, Ints, routine
from bayeszoo.inference.kernels.labels import (
    Labelling,
    follow_order,
    list_rows,
    log_placements,
    pick_pair,
    relabel,
    rotate,
)
from bayeszoo.inference.kernels.linalg import copy
from bayeszoo.inference.kernels.special import log_add
from bayeszoo.inference.kernels.sticks import StickPrior, log_label_prior

_SEAM = 0.2  # its half width, in distances between two random rows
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
    """Add `members` in turn to two regressions, afresh or as `sides` says, counting in `trial`.

    Returns the gain in log evidence less the log probability of that deal.
    """
    gaps, totals, fits = labelling.terms[0], labelling.terms[1], labelling.terms[2]
    trial, value = labelling.trial, 0.0
    for m in range(len(members)):
        for side in range(2):
            home = homes[side]
            if m % CHUNK == 0:
                load_rows(problem, work, home, scales[home], members[m : m + CHUNK])
            amplitude, target = scales[home, AMPLITUDE], problem.targets[home, members[m]]
            gaps[side] = residual(work, home, m % CHUNK, amplitude, problem.spread[home], target)
            totals[side] = variance(work, home) + scales[home, SIGMA] ** 2
            fits[side] = -0.5 * (gaps[side] ** 2 / totals[side] + math.log(totals[side]))
        side = int(trial[homes[0]] > 0)  # an empty curve gets the next row
        if side and trial[homes[1]]:
            log_odds = fits[1] - fits[0] + math.log(trial[homes[1]] / trial[homes[0]])
            log_total = log_add(0.0, log_odds)
            side = int(accept(rng, log_odds - log_total)) if redraw else labelling.sides[m]
            value -= side * log_odds - log_total
        labelling.sides[m] = side
        trial[homes[side]] += 1
        value += fits[side]
        absorb(work, homes[side], gaps[side], totals[side])
    return value


@routine
def _clear(
    problem: Problem, scales: Floats, labelling: Labelling, work: Work, homes: tuple[int, int]
) -> None:
    """Empty two regressions for a deal."""
    copy(labelling.counts, labelling.trial)
    for home in homes:
        reset(problem, work, home, scales[home])
        labelling.trial[home] = 0


@routine
def _settle(
    problem: Problem,
    scales: Floats,
    labelling: Labelling,
    work: Work,
    members: Ints,
    homes: tuple[int, int],
) -> None:
    """Carry out the last deal."""
    relabel(labelling, members, homes)
    copy(labelling.trial, labelling.counts)
    for slot in homes:
        rows = labelling.members[: list_rows(labelling, slot)]
        work.evidence[slot] = log_evidence(problem, work, slot, scales[slot], rows)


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
    """Deal one curve's rows between it and the last slot, which then moves among the rest."""
    counts, scales, evidence = labelling.counts, state.scales, work.evidence
    kept, last = labelling.labels[members[0]], len(counts) - 1
    _clear(problem, scales, labelling, work, (kept, last))
    log_ratio += _deal(rng, problem, scales, labelling, work, members, (kept, last), True)
    log_ratio -= evidence[kept] + log_label_prior(sticks, state.process, counts)
    moved, labelling.trial[last] = labelling.trial[last], 0
    placed, places = log_placements(sticks, state.process, labelling, moved)
    if not accept(rng, log_ratio + placed):
        return False
    labelling.trial[last] = moved
    _settle(problem, scales, labelling, work, members, (kept, last))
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
    _clear(problem, scales, labelling, work, (kept, other))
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
def _log_prior(sticks: StickPrior, state: Curves, counts: Ints, homes: tuple[int, int]) -> float:
    """The labels' log prior, as far as it depends on the counts of `homes`."""
    if sticks.free:
        return log_label_prior(sticks, state.process, counts)
    first, second = homes
    return counts[first] * state.log_weights[first] + counts[second] * state.log_weights[second]


@routine
def redeal(
    rng: Generator,
    sticks: StickPrior,
    problem: Problem,
    state: Curves,
    labelling: Labelling,
    work: Work,
) -> None:
    """Deal two curves' rows afresh. This mends wrong joins that no straight cut follows."""
    members, log_ratio = labelling.members[: pick_pair(rng, labelling)], 0.0
    homes = labelling.labels[members[0]], labelling.labels[members[1]]
    if homes[0] == homes[1]:
        return
    for proposed in (False, True):
        _clear(problem, state.scales, labelling, work, homes)
        value = _deal(rng, problem, state.scales, labelling, work, members, homes, proposed)
        log_ratio = value + _log_prior(sticks, state, labelling.trial, homes) - log_ratio
    if accept(rng, log_ratio):
        _settle(problem, state.scales, labelling, work, members, homes)


@routine
def cross_over(
    rng: Generator,
    sticks: StickPrior,
    problem: Problem,
    state: Curves,
    labelling: Labelling,
    work: Work,
) -> None:
    """Let two curves exchange their rows on one side of a seam in one covariate.

    Curves that cross can be joined in two ways, and no sequence of single rows leads between them.
    The rows at the crossing suit only the present join, so those within the seam are dealt afresh.
    """
    labels, trial, listed = labelling.labels, labelling.trial, work.listed
    homes = labels[index_below(rng, len(labels))], labels[index_below(rng, len(labels))]
    if homes[0] == homes[1]:
        return
    x = problem.design.x[index_below(rng, len(problem.design.x))]
    cut = x[index_below(rng, len(x))]
    half_width = _SEAM * abs(x[index_below(rng, len(x))] - x[index_below(rng, len(x))])
    direction, size = 1.0 if rng.random() < 0.5 else -1.0, 0
    for i in range(len(x)):
        if (labels[i] == homes[0] or labels[i] == homes[1]) and abs(x[i] - cut) < half_width:
            labelling.members[size], size = i, size + 1
    seam, log_ratio = labelling.members[:size], 0.0
    shuffle(rng, seam)
    for m in range(size):
        labelling.sides[m] = labels[seam[m]] == homes[1]
    copy(labelling.counts, trial)
    for proposed in (False, True):
        value = 0.0
        for side in range(2):
            home, count = homes[side], 0
            for i in range(len(x)):
                exchanged = proposed and direction * (x[i] - cut) > 0
                if labels[i] == homes[side ^ exchanged] and abs(x[i] - cut) >= half_width:
                    listed[count], count = i, count + 1
            if not count:
                return
            trial[home] = count
            value += set_posterior(problem, work, home, state.scales[home], listed[:count])
        value += _deal(rng, problem, state.scales, labelling, work, seam, homes, proposed)
        # The pair is chosen in proportion to its sizes.
        value += math.log(trial[homes[0]] * trial[homes[1]])
        log_ratio = value + _log_prior(sticks, state, trial, homes) - log_ratio
    if accept(rng, log_ratio):
        for i in range(len(x)):
            if (labels[i] == homes[0] or labels[i] == homes[1]) and direction * (x[i] - cut) > 0:
                labels[i] = homes[0] + homes[1] - labels[i]
        _settle(problem, state.scales, labelling, work, seam, homes)
