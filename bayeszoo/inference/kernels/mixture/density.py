"""A mixture's density over many rows, with missing and rounded cells, and labels drawn from it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.draws import add_multinomial, categorical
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
from bayeszoo.inference.kernels.linalg import Layout, extent, make_layout, whiten

CHUNK = 256
"""Rows evaluated at once: their table of components stays in the processor's cache."""

_INVISIBLE = -37.0  # adding exp(this) to 1 changes nothing
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class Points(NamedTuple):
    """Rows laid out for vector arithmetic, with scratch space. Not to be shared by threads."""

    layout: Layout
    values: Floats  # (block, width, point); NaN is missing
    weight: Floats  # how many rows each point stands for
    starts: Ints  # of the chunks; within one, the same cells are missing
    resolution: Floats  # (block, width): the rounding step, or 0
    seen: Ints
    factor: Floats
    z: Floats
    table: Floats  # (slot, CHUNK): the weighted densities of one chunk, relative to `top`
    top: Floats
    total: Floats


def lay_out(
    rows: Floats, resolution: Floats, blocks: int, slots: int, weight: Ints | None = None
) -> tuple[Points, Ints]:
    """`Points` for a (row, column) table, and the row that each point came from."""
    missing = np.isnan(rows)
    order = np.lexsort(missing.T)
    changes = np.flatnonzero((missing[order[1:]] != missing[order[:-1]]).any(axis=1)) + 1
    width = rows.shape[1] // blocks
    points = Points(
        layout=make_layout(blocks, width),
        values=np.pad(rows[order].T.copy(), ((0, 0), (0, LANES))).reshape(blocks, width, -1),
        weight=np.ones(len(rows)) if weight is None else weight[order].astype(float),
        starts=np.union1d(np.arange(0, len(rows), CHUNK), np.append(changes, len(rows))),
        resolution=np.array(resolution, dtype=float).reshape(blocks, width),
        seen=np.empty(width, np.int64),
        factor=np.empty((width, width)),
        z=np.empty(CHUNK),
        table=np.empty((slots, CHUNK + LANES)),  # rows a power of two apart collide in the cache
        top=np.empty(CHUNK),
        total=np.empty(CHUNK),
    )
    return points, order


@inline
def list_seen(points: Points, block: int, point: int) -> int:
    """List a point's recorded cells in `points.seen`, exact before rounded; return how many."""
    count = 0
    for rounded in (False, True):
        for i in range(extent(points.layout)[1]):
            recorded = not math.isnan(points.values[block, i, point])
            if recorded and (points.resolution[block, i] > 0) == rounded:
                points.seen[count] = i
                count += 1
    return count


@inline
def _padded(points: Points, chunk: int) -> int:
    return (points.starts[chunk + 1] - points.starts[chunk] + LANES - 1) & -LANES


@inline_simd
def log_component(
    points: Points, chunk: int, mean: Floats, cov: Floats, offset: float, out: Floats
) -> None:
    """Set `out` to `offset` plus one component's log density over one chunk and its padding."""
    start, size = points.starts[chunk], _padded(points, chunk)
    stop, seen, factor, z = start + size, points.seen, points.factor, points.z
    for r in range(size):
        out[r] = offset
    blocks, width = extent(points.layout)
    for block in range(blocks):
        count = min(list_seen(points, block, start), width)
        for i in range(count):
            for j in range(i + 1):
                factor[i, j] = cov[block, seen[i], seen[j]]
        whiten(factor, count)
        for i in range(count):
            # z holds the terms of the cells before this one; its own is added on the fly.
            for j in range(i):
                x = points.values[block, seen[j], start:stop]
                slope, centre = factor[i, j], mean[block, seen[j]]
                for r in range(size):
                    z[r] = slope * (x[r] - centre) + (z[r] if j else 0.0)
            x, step = points.values[block, seen[i], start:stop], points.resolution[block, seen[i]]
            slope, centre = factor[i, i], mean[block, seen[i]]
            if step > 0:
                half_width, log_step = 0.5 * step * slope, math.log(step)
                for r in range(size):
                    gap = slope * (x[r] - centre) + (z[r] if i else 0.0)
                    out[r] += special.log_normal_interval(gap, half_width) - log_step
            else:
                constant = math.log(slope) - _HALF_LOG_2PI
                for r in range(size):
                    gap = slope * (x[r] - centre) + (z[r] if i else 0.0)
                    out[r] += constant - 0.5 * gap * gap


@simd
def tabulate(points: Points, chunk: int, log_weights: Floats, mean: Floats, cov: Floats) -> int:
    """Fill `points.table`, `top` and `total` for one chunk; return its size."""
    size, top, total = _padded(points, chunk), points.top, points.total
    for r in range(size):
        top[r], total[r] = -1e300, 0.0
    for slot in range(len(mean)):
        row = points.table[slot]
        log_component(points, chunk, mean[slot], cov[slot], log_weights[slot], row)
        for r in range(size):
            top[r] = row[r] if row[r] > top[r] else top[r]
    for slot in range(len(mean)):
        row, visible = points.table[slot], 0
        for r in range(size):
            visible += row[r] - top[r] > _INVISIBLE
        if visible:
            for r in range(size):
                row[r] = special.exp(row[r] - top[r])
                total[r] += row[r]
        else:
            for r in range(size):
                row[r] = 0.0
    return points.starts[chunk + 1] - points.starts[chunk]


@simd
def _chunk_log_likelihood(points: Points, chunk: int) -> float:
    weight = points.weight[points.starts[chunk] : points.starts[chunk + 1]]
    value = 0.0
    for r in range(len(weight)):
        value += weight[r] * (points.top[r] + special.log(points.total[r]))
    return value


@kernel
def log_likelihood(points: Points, log_weights: Floats, mean: Floats, cov: Floats) -> float:
    """The mixture's log likelihood of all the points."""
    value = 0.0
    for chunk in range(len(points.starts) - 1):
        tabulate(points, chunk, log_weights, mean, cov)
        value += _chunk_log_likelihood(points, chunk)
    return value


@routine
def draw_labels(
    rng: Generator, points: Points, log_weights: Floats, mean: Floats, cov: Floats, out: Ints
) -> None:
    """Draw each point's component."""
    for chunk in range(len(points.starts) - 1):
        for r in range(tabulate(points, chunk, log_weights, mean, cov)):
            out[points.starts[chunk] + r] = categorical(rng, points.table[:, r], points.total[r])


@kernel
def log_densities(
    points: Points, log_weights: Floats, mean: Floats, cov: Floats, out: Floats
) -> None:
    """`out[draw, point]`: the log density under each of many draws."""
    for chunk in range(len(points.starts) - 1):
        for draw in range(len(mean)):
            row = out[draw, points.starts[chunk] :]
            for r in range(tabulate(points, chunk, log_weights[draw], mean[draw], cov[draw])):
                row[r] = points.top[r] + special.log(points.total[r])


@kernel
def label_draws(
    rng: Generator, points: Points, log_weights: Floats, mean: Floats, cov: Floats, out: Ints
) -> None:
    """`out[draw, point]`: a label drawn under each of many draws."""
    for draw in range(len(mean)):
        draw_labels(rng, points, log_weights[draw], mean[draw], cov[draw], out[draw])


@kernel
def count_draws(
    rng: Generator,
    points: Points,
    log_weights: Floats,
    mean: Floats,
    cov: Floats,
    counts: Ints,
    log_likelihoods: Floats,
) -> None:
    """Under each of many draws, add up the rows that each slot takes, and the log likelihood."""
    for draw in range(len(mean)):
        for chunk in range(len(points.starts) - 1):
            for r in range(tabulate(points, chunk, log_weights[draw], mean[draw], cov[draw])):
                rows = int(points.weight[points.starts[chunk] + r])
                if rows == 1:
                    counts[draw, categorical(rng, points.table[:, r], points.total[r])] += 1
                else:
                    add_multinomial(rng, rows, points.table[:, r], points.total[r], counts[draw])
            log_likelihoods[draw] += _chunk_log_likelihood(points, chunk)
