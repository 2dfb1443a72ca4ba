"""Multinomial and Dirichlet atoms, under the operations that `kinds` describes.

Both log densities are linear in a row's statistics: its counts, or the logs of its shares.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln, softmax

from bayeszoo.inference.kernels.draws import log_dirichlet, log_gamma, log_normalise
from bayeszoo.inference.kernels.grouped import dirichlet
from bayeszoo.inference.kernels.jit import LANES, Floats, Ints, inline, routine, simd
from bayeszoo.inference.kernels.labels import Labelling
from bayeszoo.inference.kernels.laws import FIXED, log_powered
from bayeszoo.inference.kernels.linalg import copy
from bayeszoo.inference.kernels.mixture.clusters import SPARE
from bayeszoo.inference.kernels.mixture.density import Points, lay_out


class Rows(NamedTuple):
    """Rows' statistics laid out for their densities. A merged share stands in its last column."""

    points: Points
    offset: Floats  # the part of each log density that no atom changes
    counted: bool
    cumulative: bool


class SimplexPrior(NamedTuple):
    """The atoms' prior, slot by slot."""

    shapes: Floats  # of the shares' Dirichlet
    laws: Floats  # of the precisions; FIXED unless the kernel samples them
    free_shares: bool


class Atoms(NamedTuple):
    """A chain's atoms, their prior, and the statistics of their rows."""

    rows: Rows
    centre: Floats  # (slot, column): log shares
    spread: Floats  # (slot,): precisions, which counts ignore
    movable: bool  # a split or merge may replace them
    prior: SimplexPrior
    typical: float  # a likely precision
    size: Ints
    sums: Floats
    slope: Floats  # a cluster's `predictive` is this times the row,
    height: Floats  # plus this
    proposed_centre: Floats
    proposed_spread: Floats
    work: Floats


class Simplex(NamedTuple):
    """How rows are read: as counts, or as amounts, which may be running totals."""

    counted: bool
    cumulative: bool = False

    def lay_out(self, values: Floats, slots: int) -> tuple[Rows, Ints]:
        """`Rows` for a (row, column) table, and the row that each point came from."""
        if self.counted:
            offset = gammaln(values.sum(1) + 1) - gammaln(values + 1).sum(1)
        else:
            if self.cumulative:
                reached = np.fmax.accumulate(np.pad(values[:, :-1], ((0, 0), (1, 0))), axis=1)
                values = values - reached
            total = np.nansum(values, axis=1)
            log_total, values = np.log(np.where(total > 0, total, 1.0)), np.log(values)
            offset, values = log_total - np.nansum(values, axis=1), values - log_total[:, None]
        points, order = lay_out(values, np.zeros(values.shape[1]), values.shape[1], slots)
        return Rows(points, np.pad(offset[order], (0, LANES)), *self), order

    def completed(self, rows: Rows) -> Floats:
        """The points as `Labelling.rows`."""
        return rows.points.values[:, 0, : len(rows.points.weight)].T

    def atoms(self, rows: Rows, prior: SimplexPrior, log_p: Floats, tau: Floats) -> Atoms:
        """A chain's working state."""
        if prior.laws[0, 0] == FIXED:
            typical = float(tau.mean())
        else:
            law = prior.laws[0]
            typical = math.exp(max(np.arange(-3, 16, 0.5), key=lambda t: log_powered(law, t)))
        clusters = len(tau) + SPARE
        sums, slope, proposed, work = np.zeros((4, clusters + 2, log_p.shape[1]))
        statistics = np.zeros(clusters, np.int64), sums, slope, np.zeros(clusters)
        scratch = proposed, np.zeros(clusters), work
        return Atoms(rows, log_p, tau, prior.free_shares, prior, typical, *statistics, *scratch)

    def exact(self) -> Self:
        """The same for the rows that `sample` gives."""
        return self._replace(cumulative=False)

    def sample(self, rng: Generator, log_p: Floats, tau: Floats) -> Floats:
        """One row from each atom: its shares, or `tau` counts."""
        if self.counted:
            return rng.multinomial(tau.astype(int), softmax(log_p, axis=1)).astype(float)
        return np.maximum(rng.standard_gamma(tau[:, None] * np.exp(log_p)), 1e-300)


@simd
def log_slot(rows: Rows, chunk: int, centre: Floats, spread: float, out: Floats) -> None:
    start = rows.points.starts[chunk]
    size = (rows.points.starts[chunk + 1] - start + LANES - 1) & -LANES
    offset = rows.offset[start : start + size]
    for r in range(size):
        out[r] = offset[r]
    constant, whole, merged = 0.0, 0.0, 0.0
    for d in range(len(centre)):
        x, slope = rows.points.values[d, 0, start : start + size], centre[d]
        if not rows.counted:
            slope = merged + spread * math.exp(centre[d])
            merged = slope if rows.cumulative and math.isnan(x[0]) else 0.0
            if math.isnan(x[0]):
                continue
            constant, whole = constant - math.lgamma(slope), whole + slope
        for r in range(size):
            out[r] += slope * x[r]
    if whole > 0:
        constant += math.lgamma(whole)
        for r in range(size):
            out[r] += constant


@routine
def _complete_row(atoms: Atoms, rng: Generator, point: int, slot: int, row: Floats) -> None:
    """Draw a gamma for each cell, then rescale the recorded ones to their recorded shares."""
    recorded, cumulative = atoms.rows.points.values[:, 0, point], atoms.rows.cumulative
    totals, parts, first = atoms.work[0], 0, 0
    for d in range(len(row)):
        row[d] = log_gamma(rng, atoms.spread[slot] * math.exp(atoms.centre[slot, d]))
        if not math.isnan(recorded[d]):
            totals[parts] = log_normalise(row[first if cumulative else d : d + 1])
            parts, first = parts + 1, d + 1
    log_total, first = log_normalise(totals[:parts]) if parts else 0.0, 0
    for d in range(len(row)):
        if not math.isnan(recorded[d]):
            for merged in range(first if cumulative else d, d + 1):
                row[merged] += recorded[d] + log_total
            first = d + 1
    log_normalise(row)


@routine
def complete(atoms: Atoms, rng: Generator, labelling: Labelling) -> None:
    points = atoms.rows.points
    for chunk in range(len(points.starts) - 1):
        total = 0.0
        for value in points.values[:, 0, points.starts[chunk]]:
            total += value
        if math.isnan(total):
            for point in range(points.starts[chunk], points.starts[chunk + 1]):
                _complete_row(atoms, rng, point, labelling.labels[point], labelling.rows[point])


@inline
def clear(atoms: Atoms, c: int) -> None:
    atoms.size[c] = 0
    for d in range(atoms.sums.shape[1]):
        atoms.sums[c, d] = 0.0


@inline
def add(atoms: Atoms, c: int, row: Floats) -> None:
    atoms.size[c] += 1
    for d in range(len(row)):
        atoms.sums[c, d] += row[d]


@inline
def pool(atoms: Atoms, first: int, second: int, c: int) -> None:
    atoms.size[c] = atoms.size[first] + atoms.size[second]
    for d in range(atoms.sums.shape[1]):
        atoms.sums[c, d] = atoms.sums[first, d] + atoms.sums[second, d]


@inline
def _evidence(atoms: Atoms, c: int, slot: int) -> dirichlet.Evidence:
    shapes, law, work = atoms.prior.shapes[slot], atoms.prior.laws[slot], atoms.work
    return dirichlet.Evidence(
        atoms.size[c], atoms.sums[c], shapes, law, atoms.typical, work[0], work[1], work[2]
    )


@inline
def _conjugate_shapes(atoms: Atoms, c: int, slot: int, out: Floats) -> Floats:
    for d in range(len(out)):
        out[d] = atoms.prior.shapes[slot, d] + atoms.sums[c, d]
    return out


@routine
def refresh(atoms: Atoms, c: int, slot: int) -> None:
    slope, rows = atoms.slope[c], atoms.size[c]
    if atoms.rows.counted:
        for d in range(len(slope)):
            slope[d] = math.log(atoms.prior.shapes[slot, d] + atoms.sums[c, d])
        log_normalise(slope)
        return
    tau = atoms.spread[slot]
    if atoms.prior.laws[slot, 0] != FIXED:
        tau = dirichlet.rough_tau(_evidence(atoms, c, slot))
    for d in range(len(slope)):
        slope[d] = 0.5 + tau * rows / (rows + 1) * math.exp(atoms.sums[c, d] / rows)
    atoms.height[c] = -dirichlet.log_multivariate_beta(slope)


@inline
def predictive(atoms: Atoms, c: int, row: Floats) -> float:
    value = atoms.height[c]
    for d in range(len(row)):
        value += atoms.slope[c, d] * row[d]
    return value


@routine
def weigh(atoms: Atoms, rng: Generator, c: int, slot: int) -> float:
    shapes = atoms.prior.shapes[slot]
    if atoms.rows.counted:
        value = dirichlet.log_multivariate_beta(_conjugate_shapes(atoms, c, slot, atoms.work[0]))
        return value - dirichlet.log_multivariate_beta(shapes)
    evidence, redraw = _evidence(atoms, c, slot), c != slot
    log_p = atoms.proposed_centre[c] if redraw else atoms.centre[slot]
    tau, value = atoms.spread[slot], 0.0
    if evidence.law[0] != FIXED:
        tau, value = dirichlet.weigh_precision(rng, evidence, tau, redraw)
    atoms.proposed_spread[c] = tau
    if evidence.rows:
        value += dirichlet.weigh_shares(rng, evidence, log_p, tau, redraw)
    elif redraw:
        log_dirichlet(rng, shapes, log_p)
    return value


@routine
def adopt(atoms: Atoms, c: int, slot: int) -> None:
    if not atoms.rows.counted:
        copy(atoms.proposed_centre[c], atoms.centre[slot])
        atoms.spread[slot] = atoms.proposed_spread[c]


@routine
def draw(atoms: Atoms, rng: Generator) -> None:
    for slot in range(len(atoms.centre)):
        evidence, log_p, tau = _evidence(atoms, slot, slot), atoms.centre[slot], atoms.spread[slot]
        if atoms.prior.free_shares:
            if atoms.rows.counted or not evidence.rows:
                log_dirichlet(rng, _conjugate_shapes(atoms, slot, slot, log_p), log_p)
            else:
                dirichlet.update_shares(rng, evidence, log_p, tau, atoms.work[3])
        if evidence.law[0] != FIXED:
            atoms.spread[slot] = dirichlet.update_precision(rng, evidence, log_p, tau)
