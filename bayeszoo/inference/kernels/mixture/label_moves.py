"""Moves on the rows' labels, with the weights and the means (or whole atoms) integrated out."""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.draws import accept, categorical
from bayeszoo.inference.kernels.jit import LANES, Floats, Ints, inline, routine
from bayeszoo.inference.kernels.labels import Labelling, log_placements, pick_pair, relabel, rotate
from bayeszoo.inference.kernels.mixture.clusters import (
    Clusters,
    clear,
    log_evidence,
    log_of,
    move_row,
    pool,
    predictive,
    predictive_without,
    refresh,
)
from bayeszoo.inference.kernels.mixture.state import AtomPrior, Mixture, swap_atoms
from bayeszoo.inference.kernels.sticks import (
    StickPrior,
    log_label_prior,
    reach,
    swap_counts,
    total,
)


@routine
def gather(labelling: Labelling, clusters: Clusters) -> None:
    """Recompute every slot's statistics from the labels."""
    slots = len(labelling.order)
    for slot in range(slots):
        clear(clusters, slot)
    for i in range(len(labelling.labels)):
        move_row(clusters, labelling.labels[i], labelling.rows[i], 1)
    for slot in range(slots):
        labelling.counts[slot] = clusters.size[slot]


@inline
def _shift(
    prior: AtomPrior, covs: Floats, clusters: Clusters, slot: int, row: Floats, change: int
) -> None:
    move_row(clusters, slot, row, change)
    refresh(prior, covs, clusters, slot, slot)


@inline
def _weigh(terms: Floats, log_reference: float, size: int) -> None:
    """Replace the log heights by the densities, relative to that of the row's own cluster."""
    heights, bases, powers = terms[0], terms[1], terms[2]
    for k in range(size):
        heights[k] = special.exp(log_of((heights[k], bases[k], powers[k])) - log_reference)


@routine
def sweep(
    rng: Generator,
    sticks: StickPrior,
    prior: AtomPrior,
    state: Mixture,
    labelling: Labelling,
    clusters: Clusters,
) -> None:
    """Redraw each row's label given all the others."""
    labels, counts = labelling.labels, labelling.counts
    masses, terms = labelling.masses, labelling.terms
    slots, rows = len(labelling.order), total(counts)
    # Where all empty slots predict alike, one spare cluster and one stick stand for them.
    pooled = prior.exchangeable and (prior.conjugate or prior.shared) and len(counts) == slots
    clear(clusters, slots)
    for c in range(slots + 1):
        if clusters.size[c] or c == slots or not pooled:
            refresh(prior, state.cov, clusters, c, c % slots)
    stop = min(reach(counts) + 1, slots) if pooled else slots
    for i in range(len(labels)):
        row, old = labelling.rows[i], labels[i]
        counts[old] -= 1
        # Most rows stay, and then their cluster need not be touched.
        own = predictive_without(prior, clusters, old, row)
        taken_out = own[1] == 0
        if taken_out:
            _shift(prior, state.cov, clusters, old, row, -1)
            own = predictive(clusters, old, row)

        empty, left, beyond = predictive(clusters, slots, row), 1.0, rows - 1
        for k in range(stop):
            beyond -= counts[k]
            masses[k] = left
            if k < (stop - 1 if pooled else len(sticks.a)):
                taken, passed = sticks.a[k] + counts[k], sticks.b[k] + beyond
                share = 1 / (taken + passed)
                masses[k], left = left * (taken * share), left * (passed * share)
            fit = predictive(clusters, k, row) if counts[k] or not pooled else empty
            terms[0, k], terms[1, k], terms[2, k] = fit
        terms[0, old], terms[1, old], terms[2, old] = own
        _weigh(terms, log_of(own), (stop + LANES - 1) & -LANES)
        mass = 0.0
        for k in range(stop):
            masses[k] *= terms[0, k]
            mass += masses[k]
        slot = categorical(rng, masses[:stop], mass)
        if slot == stop - 1:
            while (
                slot < slots - 1
                and rng.random() * (sticks.a[slot] + sticks.b[slot]) > sticks.a[slot]
            ):
                slot += 1
            stop = min(slot + 2, slots)

        labels[i] = slot
        counts[slot] += 1
        if slot != old or taken_out:
            for side in range(taken_out, 2):
                _shift(prior, state.cov, clusters, slot if side else old, row, 2 * side - 1)


@routine
def _reorder(state: Mixture, labelling: Labelling, clusters: Clusters) -> None:
    """Move the rows and atom of slot `order[k]` to slot `k`."""
    order, place = labelling.order, labelling.place
    for slot in range(len(order)):
        place[order[slot]] = slot
    for i in range(len(labelling.labels)):
        labelling.labels[i] = place[labelling.labels[i]]
    for slot in range(len(order)):
        while place[slot] != slot:
            target = place[slot]
            swap_atoms(state, slot, target)
            place[slot], place[target] = place[target], target
    gather(labelling, clusters)


@routine
def swap_labels(
    rng: Generator, sticks: StickPrior, state: Mixture, labelling: Labelling, clusters: Clusters
) -> None:
    """Swap adjacent labels. Needs exchangeable atoms."""
    for slot in range(len(labelling.order)):
        labelling.order[slot] = slot
    swap_counts(rng, sticks, labelling.counts, labelling.order)
    _reorder(state, labelling, clusters)


@routine
def _allocate(
    rng: Generator,
    prior: AtomPrior,
    covs: Floats,
    labelling: Labelling,
    clusters: Clusters,
    members: Ints,
    homes: tuple[int, int],
    redraw: bool,
) -> float:
    """Deal `members` in turn to two spare clusters, afresh or as `sides` says.

    Returns the two clusters' log evidence less the log probability of that deal.
    """
    spare, value = len(labelling.order), 0.0
    clear(clusters, spare)
    clear(clusters, spare + 1)
    for m in range(len(members)):
        row, side = labelling.rows[members[m]], m
        if m >= 2:
            gap = log_of(predictive(clusters, spare + 1, row))
            gap -= log_of(predictive(clusters, spare, row))
            odds = math.exp(min(max(gap, -300.0), 300.0))
            odds *= clusters.size[spare + 1] / clusters.size[spare]
            side = int(rng.random() * (1 + odds) < odds) if redraw else labelling.sides[m]
            value -= math.log((odds if side else 1.0) / (1 + odds))
        labelling.sides[m] = side
        move_row(clusters, spare + side, row, 1)
        refresh(prior, covs, clusters, spare + side, homes[side])
    for side in range(2):
        value += log_evidence(prior, covs, clusters, spare + side, homes[side])
    return value


@routine
def split_or_merge(
    rng: Generator,
    sticks: StickPrior,
    prior: AtomPrior,
    state: Mixture,
    labelling: Labelling,
    clusters: Clusters,
) -> None:
    """Split one cluster or merge two, by sequential allocation. Needs exchangeable atoms.

    The stick prior punishes a large cluster in a late slot and a gap in an early one. So a split
    inserts its new cluster among the others, taking the last slot's atom, and a merge closes up.
    """
    counts, trial, covs = labelling.counts, labelling.trial, state.cov
    last, spare = len(labelling.order) - 1, len(labelling.order)
    members = labelling.members[: pick_pair(rng, labelling)]
    kept, other = labelling.labels[members[0]], labelling.labels[members[1]]
    for k in range(len(counts)):
        trial[k] = counts[k]
    if kept == other:
        if counts[last]:
            return
        ratio = _allocate(rng, prior, covs, labelling, clusters, members, (kept, last), True)
        ratio -= log_evidence(prior, covs, clusters, kept, kept)
        trial[kept] = clusters.size[spare]
        placed, places = log_placements(sticks, state.process, labelling, clusters.size[spare + 1])
        if not accept(rng, ratio + placed - log_label_prior(sticks, state.process, counts)):
            return
        relabel(labelling, members, (kept, last))
        rotate(labelling.order, last, categorical(rng, labelling.masses[:places], 1.0))
    else:
        for k in range(other, last):
            trial[k] = counts[k + 1]
        trial[last] = 0
        placed, places = log_placements(sticks, state.process, labelling, counts[other])
        if other >= places:
            return
        trial[kept - (kept > other)] += counts[other]
        pool(clusters, kept, other, spare)
        ratio = log_evidence(prior, covs, clusters, spare, kept)
        ratio += log_label_prior(sticks, state.process, trial) - placed - math.log(rng.random())
        # The deal's probability is at most 1, so most merges fail before it is computed.
        apart = log_evidence(prior, covs, clusters, kept, kept)
        if not ratio > apart + log_evidence(prior, covs, clusters, other, other):
            return
        homes = (kept, other)
        if not ratio > _allocate(rng, prior, covs, labelling, clusters, members, homes, False):
            return
        relabel(labelling, members, (kept, kept))
        rotate(labelling.order, other, last)
    _reorder(state, labelling, clusters)


@routine
def redeal(
    rng: Generator,
    sticks: StickPrior,
    prior: AtomPrior,
    state: Mixture,
    labelling: Labelling,
    clusters: Clusters,
) -> None:
    """Deal two clusters' rows afresh: this crosses the modes of a mixture with no slot to spare."""
    counts, trial, spare = labelling.counts, labelling.trial, len(labelling.order)
    members = labelling.members[: pick_pair(rng, labelling)]
    homes = (labelling.labels[members[0]], labelling.labels[members[1]])
    if homes[0] == homes[1]:
        return
    ratio = -_allocate(rng, prior, state.cov, labelling, clusters, members, homes, False)
    ratio += _allocate(rng, prior, state.cov, labelling, clusters, members, homes, True)
    for k in range(len(counts)):
        trial[k] = counts[k]
    trial[homes[0]], trial[homes[1]] = clusters.size[spare], clusters.size[spare + 1]
    ratio += log_label_prior(sticks, state.process, trial)
    if accept(rng, ratio - log_label_prior(sticks, state.process, counts)):
        relabel(labelling, members, homes)
        gather(labelling, clusters)
