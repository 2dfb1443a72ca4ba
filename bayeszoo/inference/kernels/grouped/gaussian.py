"""The plain mixtures' Gaussian atoms, under the operations that `kinds` describes."""

from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.jit import Floats, Ints, inline
from bayeszoo.inference.kernels.labels import Labelling
from bayeszoo.inference.kernels.mixture import clusters as stats
from bayeszoo.inference.kernels.mixture.density import Points, lay_out, log_component
from bayeszoo.inference.kernels.mixture.gibbs import complete_rows
from bayeszoo.inference.kernels.mixture.state import AtomPrior, Mixture


class Rows(NamedTuple):
    """Rows laid out for their densities."""

    points: Points


class Atoms(NamedTuple):
    """A chain's atoms, their prior, and the statistics of their rows."""

    rows: Rows
    centre: Floats
    spread: Floats
    movable: bool  # a split or merge may replace them
    prior: AtomPrior
    state: Mixture  # the centre and spread again
    clusters: stats.Clusters


class Gaussian(NamedTuple):
    """How rows are read: each column's rounding step, and the covariance's blocks."""

    resolution: Floats
    blocks: int

    def lay_out(self, values: Floats, slots: int) -> tuple[Rows, Ints]:
        """`Rows` for a (row, column) table, and the row that each point came from."""
        points, order = lay_out(values, self.resolution, self.blocks, slots)
        return Rows(points), order

    def completed(self, rows: Rows) -> Floats:
        """The points as `Labelling.rows`."""
        return np.moveaxis(rows.points.values[..., : len(rows.points.weight)], -1, 0)

    def atoms(self, rows: Rows, prior: AtomPrior, mean: Floats, cov: Floats) -> Atoms:
        """A chain's working state."""
        state = Mixture(np.zeros(len(mean)), mean, cov, np.zeros(2))
        clusters = stats.empty_clusters(prior, len(rows.points.weight))
        return Atoms(rows, mean, cov, prior.free_mean, prior, state, clusters)

    def exact(self) -> Self:
        """The same without rounding."""
        return self._replace(resolution=0 * self.resolution)

    def sample(self, rng: Generator, mean: Floats, cov: Floats) -> Floats:
        """One unrounded row from each atom."""
        noise = np.linalg.cholesky(cov) @ rng.standard_normal((*mean.shape, 1))
        return (mean + noise[..., 0]).reshape(len(mean), -1)


@inline
def log_slot(rows: Rows, chunk: int, centre: Floats, spread: Floats, out: Floats) -> None:
    log_component(rows.points, chunk, centre, spread, 0.0, out)


@inline
def complete(atoms: Atoms, rng: Generator, labelling: Labelling) -> None:
    complete_rows(rng, atoms.rows.points, atoms.state, labelling)


@inline
def clear(atoms: Atoms, c: int) -> None:
    stats.clear(atoms.clusters, c)


@inline
def add(atoms: Atoms, c: int, row: Floats) -> None:
    stats.move_row(atoms.clusters, c, row, 1)


@inline
def pool(atoms: Atoms, first: int, second: int, c: int) -> None:
    stats.pool(atoms.clusters, first, second, c)


@inline
def refresh(atoms: Atoms, c: int, slot: int) -> None:
    stats.refresh(atoms.prior, atoms.spread, atoms.clusters, c, slot)


@inline
def predictive(atoms: Atoms, c: int, row: Floats) -> float:
    return stats.log_of(stats.predictive(atoms.clusters, c, row))


@inline
def weigh(atoms: Atoms, rng: Generator, c: int, slot: int) -> float:
    return stats.log_evidence(atoms.prior, atoms.spread, atoms.clusters, c, slot)


@inline
def adopt(atoms: Atoms, c: int, slot: int) -> None:
    pass


@inline
def draw(atoms: Atoms, rng: Generator) -> None:
    stats.draw_atoms(rng, atoms.prior, atoms.state, atoms.clusters)
