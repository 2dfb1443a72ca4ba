"""Rows' labels, and the bookkeeping that split-merge moves need whatever the atoms are."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import index_below, shuffle
from bayeszoo.inference.kernels.jit import LANES, Floats, Ints, inline, routine
from bayeszoo.inference.kernels.linalg import exchange
from bayeszoo.inference.kernels.sticks import (
    StickPrior,
    log_label_prior,
    log_swap_ratio,
    reach,
    total,
)


class Labelling(NamedTuple):
    """Complete rows, their labels, and scratch space."""

    rows: Floats  # with missing and rounded cells drawn
    labels: Ints
    counts: Ints  # one a weight, so a slot without an atom counts too
    members: Ints
    sides: Ints
    trial: Ints
    order: Ints
    place: Ints
    masses: Floats
    terms: Floats
    log_tails: Floats


def empty_labelling(rows: Floats, weights: int, atoms: int) -> Labelling:
    """Room for labelling `rows`. There are as many `weights` as `atoms`, or one more."""
    return Labelling(
        rows=np.array(rows, order="C"),
        labels=np.zeros(len(rows), np.int64),
        counts=np.zeros(weights, np.int64),
        members=np.zeros(len(rows), np.int64),
        sides=np.zeros(len(rows), np.int64),
        trial=np.zeros(weights, np.int64),
        order=np.zeros(atoms, np.int64),
        place=np.zeros(atoms, np.int64),
        masses=np.zeros(atoms + LANES),
        terms=np.ones((3, atoms + LANES)),
        log_tails=np.zeros(weights),
    )


@routine
def pick_pair(rng: Generator, labelling: Labelling) -> int:
    """List two rows, then the rest of their clusters at random, in `members`; return how many."""
    labels, members = labelling.labels, labelling.members
    first = index_below(rng, len(labels))
    second = (first + 1 + index_below(rng, len(labels) - 1)) % len(labels)
    members[0], members[1], size = first, second, 2
    for i in range(len(labels)):
        if (labels[i] == labels[first] or labels[i] == labels[second]) and first != i != second:
            members[size] = i
            size += 1
    shuffle(rng, members[2:size])
    for m in range(size):
        labelling.sides[m] = labels[members[m]] != labels[first]
    return size


@routine
def log_placements(
    sticks: StickPrior, process: Floats, labelling: Labelling, size: int
) -> tuple[float, int]:
    """Weigh each slot at which a cluster of `size` rows could be inserted among `trial`.

    Returns the log of the summed label priors and the number of places, whose shares are left in
    `masses`. The last atom's slot in `trial` must be empty.
    """
    trial, masses = labelling.trial, labelling.masses
    places = reach(trial[: len(labelling.order)]) + 1
    trial[places - 1] = size
    masses[places - 1] = top = log_label_prior(sticks, process, trial)
    trial[places - 1] = 0
    beyond = total(trial[places:])
    for k in range(places - 2, -1, -1):
        masses[k] = masses[k + 1] + log_swap_ratio(sticks, k, trial[k], size, beyond)
        top = max(top, masses[k])
        beyond += trial[k]
    mass = 0.0
    for k in range(places):
        masses[k] = math.exp(masses[k] - top)
        mass += masses[k]
    for k in range(places):
        masses[k] /= mass
    return top + math.log(mass), places


@routine
def rotate(order: Ints, source: int, target: int) -> None:
    """Set `order` to move slot `source` to `target`, shifting those between."""
    for slot in range(len(order)):
        order[slot] = slot + (source <= slot < target) - (target < slot <= source)
    order[target] = source


@routine
def relabel(labelling: Labelling, members: Ints, homes: tuple[int, int]) -> None:
    """Send each of `members` to the home that its entry in `sides` names."""
    for m in range(len(members)):
        labelling.labels[members[m]] = homes[labelling.sides[m]]


@routine
def list_rows(labelling: Labelling, slot: int) -> int:
    """List the rows of `slot` in `members`; return how many."""
    size = 0
    for i in range(len(labelling.labels) if labelling.counts[slot] else 0):
        if labelling.labels[i] == slot:
            labelling.members[size] = i
            size += 1
    return size


@routine
def follow_order(labelling: Labelling, atoms: Floats, notes: Floats) -> None:
    """Move the rows of slot `order[k]` to slot `k`, with its entries in `atoms` and `notes`."""
    order, place, labels = labelling.order, labelling.place, labelling.labels
    for slot in range(len(order)):
        place[order[slot]], labelling.counts[slot] = slot, 0
    for i in range(len(labels)):
        labels[i] = place[labels[i]]
        labelling.counts[labels[i]] += 1
    for slot in range(len(order)):
        while place[slot] != slot:
            target = place[slot]
            exchange(atoms[slot], atoms[target])
            notes[slot], notes[target] = notes[target], notes[slot]
            place[slot], place[target] = place[target], target


@inline
def next_label_masses(sticks: StickPrior, counts: Ints, rows: int, out: Floats) -> None:
    """The probability of each slot for one more row, given the `counts` of `rows` others."""
    left = 1.0
    for k in range(len(sticks.a)):
        rows -= counts[k]
        taken, passed = sticks.a[k] + counts[k], sticks.b[k] + rows
        share = 1 / (taken + passed)
        out[k], left = left * (taken * share), left * (passed * share)
    out[len(sticks.a)] = left
