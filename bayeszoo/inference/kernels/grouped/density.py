"""Rows' densities under their own groups' weights, and labels drawn from them."""

import math

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.draws import categorical
from bayeszoo.inference.kernels.grouped import kinds
from bayeszoo.inference.kernels.grouped.kinds import Rows
from bayeszoo.inference.kernels.jit import LANES, Floats, Ints, kernel, routine, simd
from bayeszoo.inference.kernels.mixture.density import Points

_NO_WEIGHT = -750.0  # as a weight, this underflows


@simd
def exponentiate(points: Points, chunk: int, slots: int) -> int:
    """Turn the `table`'s logs into densities relative to `top`; return the chunk's size."""
    size, top, total = points.starts[chunk + 1] - points.starts[chunk], points.top, points.total
    padded = (size + LANES - 1) & -LANES
    for r in range(padded):
        top[r], total[r] = -1e300, 0.0
    for slot in range(slots):
        row = points.table[slot]
        for r in range(padded):
            top[r] = max(top[r], row[r])
    for slot in range(slots):
        row = points.table[slot]
        for r in range(padded):
            row[r] = special.exp(row[r] - top[r])
            total[r] += row[r]
    return size


@routine
def mix(
    rng: Generator,
    rows: Rows,
    groups: Ints,
    log_pi: Floats,
    centre: Floats,
    spread: Floats,
    live: Ints,
    labels: Ints,
    log_densities: Floats,
) -> None:
    """Fill each point's `labels` and `log_densities`, or just one if the other has no room."""
    points, count = rows.points, 0
    for slot in range(len(centre)):
        live[count] = slot
        for weight in log_pi[:, slot]:
            if weight > _NO_WEIGHT:
                count += 1
                break
    for chunk in range(len(points.starts) - 1):
        start = points.starts[chunk]
        own = groups[start : points.starts[chunk + 1]]
        for place in range(count):
            slot, row = live[place], points.table[place]
            kinds.log_slot(rows, chunk, centre[slot], spread[slot], row)
            for r in range(len(own)):
                row[r] += log_pi[np.uint64(own[r]), slot]
        size = exponentiate(points, chunk, count)
        for r in range(size if len(labels) else 0):
            labels[start + r] = live[categorical(rng, points.table[:count, r], points.total[r])]
        for r in range(size if len(log_densities) else 0):
            log_densities[start + r] = points.top[r] + special.log(points.total[r])


@kernel
def mix_draws(
    rng: Generator,
    rows: Rows,
    groups: Ints,
    log_pi: Floats,
    centre: Floats,
    spread: Floats,
    labels: Ints,
    log_densities: Floats,
) -> None:
    """`mix` under each of many draws."""
    live = np.empty(log_pi.shape[2], np.int64)
    for d in range(len(centre)):
        mix(rng, rows, groups, log_pi[d], centre[d], spread[d], live, labels[d], log_densities[d])


@kernel
def slot_log_densities(rows: Rows, centre: Floats, spread: Floats, out: Floats) -> None:
    """`out[slot, point]`: each atom's own log density. `out` needs `LANES` columns to spare."""
    starts = rows.points.starts
    for slot in range(len(centre)):
        for chunk in range(len(starts) - 1):
            kinds.log_slot(rows, chunk, centre[slot], spread[slot], out[slot, starts[chunk] :])


@kernel
def filter_groups(
    rng: Generator, densities: Floats, starts: Ints, shapes: Floats, particles: int, out: Floats
) -> None:
    """`out[group]`: the log of an unbiased estimate of its rows' density, `pi` integrated out.

    A particle filter over the labels. `densities` is (row, slot), with the groups end to end.
    """
    alpha, slots = shapes.sum(), len(shapes)
    urns, grown, masses = np.empty((3, particles, slots))
    totals = np.empty(particles)
    for group in range(len(out)):
        urns[:], out[group] = shapes, 0.0
        for seated in range(starts[group + 1] - starts[group]):
            row = densities[starts[group] + seated]
            for p in range(particles):
                total = 0.0
                for k in range(slots):
                    masses[p, k] = urns[p, k] * row[k]
                    total += masses[p, k]
                totals[p] = total
            mean = totals.mean()
            out[group] += math.log(mean / (alpha + seated))
            parent, passed, offset = 0, totals[0], rng.random()
            for p in range(particles):  # systematic resampling
                while passed < (p + offset) * mean and parent < particles - 1:
                    parent += 1
                    passed += totals[parent]
                for k in range(slots):
                    grown[p, k] = urns[parent, k]
                grown[p, categorical(rng, masses[parent], totals[parent])] += 1
            urns, grown = grown, urns
