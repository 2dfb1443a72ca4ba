"""The sampler that draws labels, moves them, and draws the mixture's parameters given them."""

import math
from typing import NamedTuple

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import truncated_normal
from bayeszoo.inference.kernels.jit import Floats, inline, kernel, routine
from bayeszoo.inference.kernels.labels import Labelling
from bayeszoo.inference.kernels.linalg import copy, copy_square, extent
from bayeszoo.inference.kernels.mixture.clusters import Clusters, draw_atoms
from bayeszoo.inference.kernels.mixture.density import Points, draw_labels, list_seen
from bayeszoo.inference.kernels.mixture.label_moves import (
    gather,
    redeal,
    split_or_merge,
    swap_labels,
    sweep,
)
from bayeszoo.inference.kernels.mixture.state import AtomPrior, Mixture, record, swap_slots
from bayeszoo.inference.kernels.sticks import StickPrior, break_sticks, set_process, update_process


class Plan(NamedTuple):
    """The work behind one draw. A cycle draws labels, runs rounds on them, and draws parameters."""

    cycles: int
    rounds: int
    splits: int  # split-merge proposals a round
    relabel: bool = True  # needless if nothing but the labels is conditioned on
    sweep: bool = True
    redeal: bool = True
    swap: bool = True


@inline
def _condition(mean: Floats, cov: Floats, size: int, i: int, value: float) -> None:
    """Condition a normal on its coordinate `i`, which then has no variance left."""
    gap, variance = value - mean[i], cov[i, i]
    for j in range(size):
        if j != i:
            gain = cov[j, i] / variance
            mean[j] += gain * gap
            for k in range(size):
                if k != i:
                    cov[j, k] -= gain * cov[i, k]
    for j in range(size):
        cov[i, j] = cov[j, i] = 0.0
    mean[i] = value


@routine
def complete_rows(rng: Generator, points: Points, state: Mixture, labelling: Labelling) -> None:
    """Draw the values behind missing and rounded cells, given the labels.

    Exact while no block has more than one rounded column.
    """
    blocks, width = extent(points.layout)
    cov = points.factor
    for chunk in range(len(points.starts) - 1):
        for block in range(blocks):
            seen = list_seen(points, block, points.starts[chunk])
            if seen == width and points.resolution[block, points.seen[seen - 1]] == 0:
                continue
            for point in range(points.starts[chunk], points.starts[chunk + 1]):
                row, slot = labelling.rows[point, block], labelling.labels[point]
                copy(state.mean[slot, block], row)
                copy_square(state.cov[slot, block], cov, width)
                for i in points.seen[:seen]:
                    value, step = points.values[block, i, point], points.resolution[block, i]
                    if step > 0:
                        sd = math.sqrt(cov[i, i])
                        z = truncated_normal(rng, (value - row[i]) / sd, 0.5 * step / sd)
                        value = row[i] + sd * z
                    _condition(row, cov, width, i, value)
                for i in range(width):
                    if math.isnan(points.values[block, i, point]):
                        _condition(
                            row,
                            cov,
                            width,
                            i,
                            row[i] + math.sqrt(cov[i, i]) * rng.standard_normal(),
                        )


@kernel
def run_gibbs(
    rng: Generator,
    sticks: StickPrior,
    prior: AtomPrior,
    state: Mixture,
    points: Points,
    labelling: Labelling,
    clusters: Clusters,
    plan: Plan,
    labelled: bool,
    draws: Mixture,
) -> None:
    """Fill `draws`. If `labelled`, the labels are those that `state` was drawn from."""
    rows, slots = len(labelling.labels), len(state.mean)
    collapsed = sticks.free and prior.free_mean
    set_process(sticks, state.process)
    for draw in range(len(draws.mean)):
        for _ in range(plan.cycles):
            if plan.relabel or not labelled:
                draw_labels(rng, points, state.log_weights, state.mean, state.cov, labelling.labels)
                complete_rows(rng, points, state, labelling)
                labelled = True
            gather(labelling, clusters)
            if len(state.log_weights) > slots:
                # Renormalised weights: count the tries that fell on the mass left over.
                odds = 1 / math.expm1(-state.log_weights[slots])
                labelling.counts[slots] = rng.poisson(rng.standard_gamma(float(rows)) * odds)
            for _ in range(plan.rounds):
                if collapsed and plan.sweep:
                    sweep(rng, sticks, prior, state, labelling, clusters)
                if collapsed and rows > 1:
                    for _ in range(plan.splits if prior.exchangeable else 0):
                        split_or_merge(rng, sticks, prior, state, labelling, clusters)
                    if plan.redeal and labelling.counts[slots - 1]:
                        redeal(rng, sticks, prior, state, labelling, clusters)
                if plan.swap and sticks.free and prior.exchangeable:
                    swap_labels(rng, sticks, state, labelling, clusters)
                if sticks.free:
                    update_process(rng, sticks, state.process, labelling.counts)
            if sticks.free:
                break_sticks(rng, sticks, labelling.counts, 0, 0.0, state.log_weights)
            draw_atoms(rng, prior, state, clusters)
            if sticks.free and prior.movable and not prior.exchangeable:
                swap_slots(
                    rng, sticks, prior, state, labelling.log_tails, points.factor, points.table
                )
        record(state, draws, draw)
