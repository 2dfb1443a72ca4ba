"""The evidence lower bound on some rows, and its ascent for a given set of components."""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.kernels.jit import Floats
from bayeszoo.inference.kernels.mixture.density import CHUNK, lay_out
from bayeszoo.inference.kernels.variational_mixture.atoms import Atoms, Base, update_atoms
from bayeszoo.inference.kernels.variational_mixture.rows import update_rows
from bayeszoo.inference.variational_mixture.weights import Weights

MAX_CYCLES = 1000
_PATIENCE = 25  # cycles, at the last one's gain, within which a trial must be due to win


def counts_of(moments: Floats) -> Floats:
    """The components' expected numbers of rows."""
    return moments[:, 0, -1, -1]


class Priors(NamedTuple):
    """What a graph says beside its rows. The rows and `base` are measured from `origin`."""

    base: Base
    weights: Weights
    resolution: Floats
    origin: Floats
    scale: Floats  # of the columns, by block; it steers the search and is no part of the model

    def atoms(self, moments: Floats) -> tuple[Atoms, float]:
        """The best factors given `moments`, and their divergence from the prior."""
        size, (blocks, width) = len(moments), self.scale.shape
        spread, cov = np.zeros((2, size, blocks, width, width))
        mean, nu = np.zeros((size, blocks, width)), np.zeros((size, blocks))
        atoms = Atoms(mean, spread, cov, nu, np.zeros(size), np.zeros(size))
        return atoms, update_atoms(self.base, moments, atoms, np.empty((3, width, width)))


class State(NamedTuple):
    """One q: the parameters' best factors given `moments`, then the rows' best given those."""

    moments: Floats
    bound: float
    updated: Floats  # the moments under the rows' new factors
    atoms: Atoms  # with the expected log weights added to their offsets
    converged: bool = False


class Ascent:
    """Coordinate ascent on weighted rows. Components with `held` moments take none of them."""

    def __init__(
        self, priors: Priors, rows: Floats, weights: Floats, slots: int, held: Floats | None = None
    ) -> None:
        self.priors, self._held = priors, held
        blocks, width = priors.scale.shape
        points, order = lay_out(rows, priors.resolution, blocks, slots, weights)  # type: ignore[arg-type]
        self._points = points._replace(layout=(blocks, width))  # one compilation for all shapes
        self.rows, self.weights = rows[order], points.weight
        self.tolerance = max(1e-3, 4e-7 * len(rows), 1e-10 * self.weights.sum())  # nats
        # The more rows a point stands for, the longer the ridges and the cheaper a sweep.
        self._patience = _PATIENCE * max(1, 0.1 * math.sqrt(self.weights.mean()))
        self._work, self.log_totals = np.empty((2, width, CHUNK)), np.empty(len(rows))
        units = np.column_stack([priors.scale, np.ones(blocks)])
        self._metric = 1 / (units[:, :, None] * units[:, None, :]) ** 2

    def share(self, offsets: Floats, mean: Floats, cov: Floats) -> tuple[Floats, float]:
        """The moments that weighted normals take of the rows, and the sum of `log_totals`."""
        moments = np.zeros((len(mean), *self._metric.shape))
        arrays = (offsets, mean, cov, self._work, self.log_totals, moments)
        return moments, update_rows(self._points, *arrays)

    def sweep(self, moments: Floats) -> State:
        """Update every factor once. The bound is -inf if no rows could have these `moments`."""
        size = len(moments)
        every = moments if self._held is None else np.concatenate([moments, self._held])
        atoms, divergence = self.priors.atoms(every)
        if not math.isfinite(divergence):
            return State(moments, -math.inf, moments, atoms)
        # Larger components take earlier slots, which under a stick prior is the best order.
        counts, expected = counts_of(every), np.empty(len(every))
        order = (-counts).argsort()
        expected[order], of_weights = self.priors.weights.update(counts[order])
        atoms.offsets[:] += expected
        updated, bound = self.share(atoms.offsets[:size], atoms.mean[:size], atoms.cov[:size])
        if self._held is not None:
            bound += (atoms.fits + counts * expected)[size:].sum()
        return State(moments, bound - divergence - of_weights, updated, atoms)

    def _cycle(self, state: State, reach: float) -> tuple[State, float]:
        """A sweep, and a leap of at most `reach` along the sweeps' path if that gains (SQUAREM)."""
        plain = self.sweep(state.updated)
        step = state.updated - state.moments
        bend = plain.updated - state.updated - step
        lengths = np.vdot(step * self._metric, step), np.vdot(bend * self._metric, bend)
        leap = min(math.sqrt(lengths[0] / lengths[1]) if lengths[1] else 0.0, reach)
        while leap > 1.5:
            moments = state.moments + 2 * leap * step + leap**2 * bend
            if counts_of(moments).min() >= 0:
                if (far := self.sweep(moments)).bound > -math.inf:
                    far = self.sweep(far.updated)
                if far.bound >= plain.bound:
                    return far, 4 * reach if leap == reach else reach
                return plain, max(2.0, leap / 4)
            leap /= 2
        return plain, reach

    def ascend(self, state: State, slack: float = 1.0, rival: float = -math.inf) -> State:
        """Climb until two cycles gain under `slack` tolerances, or `rival` is out of reach."""
        reach, earlier = 4.0, math.inf
        for _ in range(MAX_CYCLES):
            new, reach = self._cycle(state, reach)
            gain = new.bound - state.bound
            state = new if gain > 0 else state
            if not gain > 0 or gain + earlier < slack * self.tolerance:
                return state._replace(converged=math.isfinite(state.bound))
            if state.bound + self._patience * gain < rival:
                break
            earlier = gain
        return state
