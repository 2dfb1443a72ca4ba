"""Moves on the rows' labels with the groups' weights integrated out, and the cycle of them all."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import index_below
from bayeszoo.inference.kernels.grouped import kinds
from bayeszoo.inference.kernels.grouped.density import exponentiate, mix
from bayeszoo.inference.kernels.grouped.franchise import (
    ALPHA,
    GAMMA,
    Franchise,
    WeightPrior,
    Weights,
    draw_pi,
    shape_of,
    to_masses,
    update_top,
    weigh_pair,
)
from bayeszoo.inference.kernels.grouped.kinds import Atoms, Rows
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine
from bayeszoo.inference.kernels.labels import Labelling, pick_pair, relabel
from bayeszoo.inference.kernels.linalg import copy
from bayeszoo.inference.kernels.special import log_add


class Plan(NamedTuple):
    """The work behind one draw."""

    cycles: int
    splits: float  # split-merge proposals a cycle, on average
    sweep: bool = True


class Ties(NamedTuple):
    """The distinct rows, whose densities a sweep computes once, and its scratch space."""

    rows: Rows
    first: Ints  # each one's first row, then the number of rows
    seated: Floats  # (group, active slot)


class State(NamedTuple):
    """One draw, or many along a further leading axis. Recorded weights are left unnormalised."""

    weights: Weights
    centre: Floats
    spread: Floats


@routine
def sweep(
    rng: Generator,
    weights: Weights,
    atoms: Atoms,
    ties: Ties,
    franchise: Franchise,
    labelling: Labelling,
) -> None:
    """Redraw each row's label given the atoms and the other labels of its group.

    Rows move only among the slots whose `beta` passes a random bar. That is exact, since the bar
    ignores the labels, and it spares the densities of the many slots with next to no weight.
    """
    labels, groups, points = labelling.labels, franchise.groups, ties.rows.points
    active, place, seated = labelling.order, labelling.place, ties.seated
    shapes, sums = labelling.terms[0], labelling.masses
    bar, count = -math.log(len(labels)) - 2 * rng.standard_exponential(), 0
    for slot in range(len(active)):
        place[slot] = count if weights.log_beta[slot] > bar else -1
        if place[slot] >= 0:
            active[count], shapes[count] = slot, shape_of(weights, weights.log_beta[slot])
            for j in range(len(seated)):
                seated[j, count] = franchise.counts[slot, j]
            count += 1
    for chunk in range(len(points.starts) - 1):
        for k in range(count):
            slot = active[k]
            kinds.log_slot(
                ties.rows, chunk, atoms.centre[slot], atoms.spread[slot], points.table[k]
            )
        first = ties.first[points.starts[chunk] :]
        for r in range(exponentiate(points, chunk, count)):
            for i in range(first[r], first[r + 1]):
                old = place[labels[i]]
                if old < 0:
                    continue
                own, total = seated[np.uint64(groups[i])], 0.0
                own[old] -= 1
                for k in range(count):
                    total += (own[k] + shapes[k]) * points.table[k, r]
                    sums[k] = total
                # Counting, unlike searching, has no branch to mispredict.
                target, new = rng.random() * total, 0
                for k in range(count - 1):
                    new += sums[k] <= target
                own[new] += 1
                labels[i] = active[new]


@routine
def gather(atoms: Atoms, franchise: Franchise, labelling: Labelling) -> None:
    """Recompute every slot's statistics and counts from the labels."""
    for slot in range(len(labelling.counts)):
        _empty(atoms, franchise, slot)
        labelling.counts[slot] = 0
    for i in range(len(labelling.labels)):
        label = np.uint64(labelling.labels[i])  # unsigned, so no index is checked for wrapping
        kinds.add(atoms, label, labelling.rows[i])
        franchise.counts[label, np.uint64(franchise.groups[i])] += 1
        labelling.counts[label] += 1


@routine
def _empty(atoms: Atoms, franchise: Franchise, c: int) -> None:
    kinds.clear(atoms, c)
    for j in range(franchise.counts.shape[1]):
        franchise.counts[c, j] = 0


@routine
def _deal(
    rng: Generator,
    atoms: Atoms,
    franchise: Franchise,
    labelling: Labelling,
    members: Ints,
    homes: tuple[int, int],
    shape: float,
    redraw: bool,
) -> float:
    """Deal `members` in turn to the two spares, afresh or as `sides` says: its log chance."""
    spare, counts = len(labelling.counts), franchise.counts
    _empty(atoms, franchise, spare)
    _empty(atoms, franchise, spare + 1)
    value, chance, seconds = 0.0, 1.0, 0
    for m in range(len(members)):
        row, group, side = labelling.rows[members[m]], franchise.groups[members[m]], m
        if m >= 2:
            gap = kinds.predictive(atoms, spare + 1, row) - kinds.predictive(atoms, spare, row)
            share = shape * seconds / m
            first = counts[spare, group] + (shape - share)
            second = (counts[spare + 1, group] + share) * math.exp(min(max(gap, -200.0), 200.0))
            side = int(rng.random() * (first + second) < second) if redraw else labelling.sides[m]
            chance *= (second if side else first) / (first + second)
            if chance < 1e-100:
                value, chance = value + math.log(chance), 1.0
        labelling.sides[m] = side
        seconds += side
        counts[spare + side, group] += 1
        kinds.add(atoms, spare + side, row)
        # One more row hardly changes a large cluster's predictive.
        size = seconds if side else m + 1 - seconds
        if size < 32 or size & 15 == 0:
            kinds.refresh(atoms, spare + side, homes[side])
    return value + math.log(chance)


@routine
def _weigh(
    rng: Generator,
    prior: WeightPrior,
    weights: Weights,
    atoms: Atoms,
    franchise: Franchise,
    clusters: tuple[int, int],
    homes: tuple[int, int],
) -> tuple[float, float, float]:
    """`weigh_pair` and `kinds.weigh` together, for two slots' own clusters or the two spares."""
    counts = franchise.counts[clusters[0]], franchise.counts[clusters[1]]
    first, second, value = weigh_pair(rng, prior, weights, counts, homes, clusters[0] != homes[0])
    for side in range(2):
        value += kinds.weigh(atoms, rng, clusters[side], homes[side])
    return first, second, value


@routine
def split_or_merge(
    rng: Generator,
    prior: WeightPrior,
    weights: Weights,
    atoms: Atoms,
    franchise: Franchise,
    labelling: Labelling,
) -> None:
    """Split a cluster into an empty slot or merge two, in all the groups at once."""
    members = labelling.members[: pick_pair(rng, labelling)]
    kept, other = labelling.labels[members[0]], labelling.labels[members[1]]
    spare, splitting, empties = len(labelling.counts), kept == other, 0
    for slot in range(spare):
        labelling.order[empties] = slot
        empties += labelling.counts[slot] == 0
    if splitting:
        if not empties:
            return
        other = labelling.order[index_below(rng, empties)]
    homes, spares = (kept, other), (spare, spare + 1)
    shape = shape_of(weights, log_add(weights.log_beta[kept], weights.log_beta[other]))
    ratio = -_weigh(rng, prior, weights, atoms, franchise, homes, homes)[2]
    if splitting:
        ratio += math.log(empties)
        ratio -= _deal(rng, atoms, franchise, labelling, members, homes, shape, True)
    else:
        ratio -= math.log(empties + 1)
        _empty(atoms, franchise, spare + 1)
        kinds.pool(atoms, kept, other, spare)
        for j in range(franchise.counts.shape[1]):
            franchise.counts[spare, j] = franchise.counts[kept, j] + franchise.counts[other, j]
    first, second, value = _weigh(rng, prior, weights, atoms, franchise, spares, homes)
    ratio += value - math.log(rng.random())
    # The deal's probability is at most 1, so many merges fail before it is computed.
    if ratio > 0 and not splitting:
        ratio += _deal(rng, atoms, franchise, labelling, members, homes, shape, False)
    if ratio > 0:
        weights.log_beta[kept], weights.log_beta[other] = first, second
        kinds.adopt(atoms, spare, kept)
        kinds.adopt(atoms, spare + 1, other)
        relabel(labelling, members, (kept, other if splitting else kept))
        gather(atoms, franchise, labelling)


@kernel
def run_cycles(
    rng: Generator,
    prior: WeightPrior,
    weights: Weights,
    atoms: Atoms,
    ties: Ties,
    franchise: Franchise,
    labelling: Labelling,
    plan: Plan,
    labelled: bool,
    draws: State,
) -> None:
    """Fill `draws`. If `labelled`, the labels are those that the state was drawn from."""
    rows, labels, out = atoms.rows, labelling.labels, draws.weights
    can_split = prior.free_pi and atoms.movable and len(labels) > 1
    for draw in range(len(draws.centre)):
        for _ in range(plan.cycles):
            if not (labelled and prior.free_pi):
                parameters = weights.log_pi, atoms.centre, atoms.spread
                unwanted = labelling.masses[:0]
                mix(rng, rows, franchise.groups, *parameters, labelling.order, labels, unwanted)
                labelled = True
            elif plan.sweep:
                sweep(rng, weights, atoms, ties, franchise, labelling)
            kinds.complete(atoms, rng, labelling)
            gather(atoms, franchise, labelling)
            for _ in range(int(plan.splits + rng.random()) if can_split else 0):
                split_or_merge(rng, prior, weights, atoms, franchise, labelling)
            if prior.free_pi:
                update_top(rng, prior, weights, franchise)
            kinds.draw(atoms, rng)
        if prior.free_pi:
            draw_pi(rng, weights, franchise)
            for j in range(len(weights.log_pi)):
                to_masses(
                    rng, weights.log_pi[j], weights.concentrations[ALPHA], out.log_pi[draw, j]
                )
        if prior.free_beta:
            to_masses(rng, weights.log_beta, weights.concentrations[GAMMA], out.log_beta[draw])
        copy(weights.concentrations, out.concentrations[draw])
        copy(atoms.centre, draws.centre[draw])
        copy(atoms.spread, draws.spread[draw])
