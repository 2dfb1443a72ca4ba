"""Basis functions whose products approximate a squared-exponential kernel of variance 1."""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.kernels import blas, special
from bayeszoo.inference.kernels.jit import LANES, Floats, Ints, kernel, routine

CHUNK = 256
"""Rows tabulated at once, so that no table grows with the data."""

_NEGLIGIBLE = -30.0  # a sine's log weight; smaller ones would only breed subnormal numbers


class Design(NamedTuple):
    """Covariates and a basis, with scratch space. Not to be shared by threads."""

    x: Floats  # (covariate, row)
    knots: Floats  # (covariate, function): the sines' orders, or the inducing points
    half_width: Floats  # of the box, on whose middle `x` is centred; empty for inducing points
    reach: float  # lengths by which the sines' domain exceeds the box
    jitter: float
    everyone: Ints
    gathered: Floats
    waves: Floats


def lay_out(x: Floats, knots: Floats, box: Floats, reach: float, jitter: float) -> Design:
    """The `Design` of (row, covariate) `x`. `box` is (low, high), or empty for inducing points."""
    hilbert, width = bool(len(box)), x.shape[1]
    return Design(
        x=np.array((x - box.mean(0) if hilbert else x).T, float, order="C"),
        knots=np.array(knots.T, float, order="C"),
        half_width=(box[1] - box[0]) / 2 if hilbert else np.empty(0),
        reach=reach,
        jitter=jitter,
        everyone=np.arange(len(x)),
        gathered=np.empty((width, CHUNK)),
        waves=np.zeros((width, int(knots.max()) + 1 if hilbert else 0, CHUNK + LANES)),
    )


@routine
def _similarities(
    points: Floats, count: int, knots: Floats, knot: int, length: Floats, out: Floats
) -> None:
    """The kernel between one knot and the first `count` of the (covariate, point) `points`."""
    for r in range(count):
        out[r] = 0.0
    for d in range(len(length)):
        centre, rate, x = knots[d, knot], 0.5 / length[d] ** 2, points[d]
        for r in range(count):
            out[r] -= rate * (x[r] - centre) * (x[r] - centre)
    for r in range(count):
        out[r] = special.exp(out[r])


@routine
def prepare(design: Design, length: Floats, whitener: Floats) -> None:
    """Set what depends on `length` alone: the sines' weights, or the inducing points' factor."""
    knots, size = design.knots, design.knots.shape[1]
    if not len(design.half_width):
        for m in range(size):
            _similarities(knots, size, knots, m, length, whitener[m])
            whitener[m, m] += design.jitter
        blas.factorise(whitener, size)
        return
    weights, height = whitener[0], 1.0
    for m in range(size):
        weights[m] = 0.0
    for d in range(len(length)):
        share = length[d] / (design.half_width[d] + design.reach * length[d])
        height *= math.sqrt(math.sqrt(2 * math.pi) * share)
        for m in range(size):
            weights[m] -= (math.pi / 4 * share * knots[d, m]) ** 2
    for m in range(size):
        weights[m] = height * special.exp(weights[m]) if weights[m] > _NEGLIGIBLE else 0.0


@routine
def _sines(design: Design, length: Floats, weights: Floats, count: int, out: Floats) -> None:
    for d in range(len(length)):
        waves, doubled = design.waves[d], design.gathered[d]
        rate = math.pi / 2 / (design.half_width[d] + design.reach * length[d])
        for r in range(count):
            angle = rate * doubled[r]
            waves[1, r], doubled[r] = math.cos(angle), -2 * math.sin(angle)
        for order in range(2, len(waves)):
            wave, last, before = waves[order], waves[order - 1], waves[order - 2]
            for r in range(count):
                wave[r] = doubled[r] * last[r] - before[r]
    for m in range(design.knots.shape[1]):
        row, weight, wave = out[m], weights[m], design.waves[0, int(design.knots[0, m])]
        for r in range(count):
            row[r] = weight * wave[r]
        for d in range(1, len(length)):
            wave = design.waves[d, int(design.knots[d, m])]
            for r in range(count):
                row[r] *= wave[r]


@routine
def _unwhitened(design: Design, length: Floats, whitener: Floats, rows: Ints, out: Floats) -> None:
    for d in range(len(length)):
        for r in range(len(rows)):
            design.gathered[d, r] = design.x[d, rows[r]]
    if len(design.half_width):
        _sines(design, length, whitener[0], len(rows), out)
    else:
        for m in range(design.knots.shape[1]):
            _similarities(design.gathered, len(rows), design.knots, m, length, out[m])


@routine
def tabulate(design: Design, length: Floats, whitener: Floats, rows: Ints, out: Floats) -> None:
    """`out[function, r]`: the basis at up to `CHUNK` rows, after `prepare`."""
    _unwhitened(design, length, whitener, rows, out)
    if not len(design.half_width):
        blas.whiten_columns(whitener, design.knots.shape[1], out, len(rows))


@routine
def trace_curve(
    design: Design, length: Floats, weights: Floats, whitener: Floats, table: Floats, out: Floats
) -> None:
    """The sum of the basis functions times `weights`, at every row. Overwrites `weights`."""
    size = design.knots.shape[1]
    prepare(design, length, whitener)
    if not len(design.half_width):
        blas.solve(whitener, size, weights)
    for start in range(0, len(out), CHUNK):
        rows = design.everyone[start : start + CHUNK]
        _unwhitened(design, length, whitener, rows, table)
        blas.combine_rows(weights, table, size, len(rows), out[start:])


@kernel
def trace_curves(design: Design, lengths: Floats, weights: Floats, out: Floats) -> None:
    """`trace_curve` for many curves, one a row of each array."""
    size = design.knots.shape[1]
    whitener, table = np.empty((size, size)), np.empty((size, CHUNK + LANES))
    for curve in range(len(out)):
        trace_curve(design, lengths[curve], weights[curve], whitener, table, out[curve])


@kernel
def captured_variances(design: Design, lengths: Floats, out: Floats) -> None:
    """`out[curve, row]`: the approximate kernel's diagonal, for up to `CHUNK` rows."""
    size = design.knots.shape[1]
    whitener, table = np.empty((size, size)), np.empty((size, CHUNK + LANES))
    for curve in range(len(out)):
        prepare(design, lengths[curve], whitener)
        tabulate(design, lengths[curve], whitener, design.everyone, table)
        for m in range(size):
            for r in range(out.shape[1]):
                out[curve, r] += table[m, r] ** 2
