"""A regression's log posterior in NumPy, and the Gaussians that approximate it.

A position is the coefficients, outcome by outcome, and then the effects, group by group.
"""

from typing import Self

import numpy as np
from scipy import sparse

from bayeszoo.errors import InputError
from bayeszoo.inference import chances
from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.glm.frame import Frame, Quadratic, locate
from bayeszoo.inference.kernels.glm.moves import Prior
from bayeszoo.inference.kernels.glm.rows import Rows
from bayeszoo.inference.steps.glm.graph import GlmGraph

_NEWTON_STEPS, _HALVINGS = 100, 60
_FLAT = 1e-100  # the least curvature, so that a group with no trials has a mean too


class Surface:
    """The data and priors, as the kernels take them."""

    def __init__(self, rows: Rows, prior: Prior, groups: int) -> None:
        self.rows, self.prior, self.groups = rows, prior, groups
        self.outcomes, self.coefficients = len(rows.offset), len(prior.centre)
        self.size = self.coefficients + groups * self.outcomes
        cells = np.ones(len(rows.members)), (rows.members, np.arange(len(rows.members)))
        self._by_group = sparse.csr_array(cells, shape=(groups, len(rows.log_ways)))

    @classmethod
    def of(cls, graph: GlmGraph, terms: Point, observed: np.ndarray) -> Self:
        """What the graph now holds."""
        counts = observed
        if observed.ndim == 1:
            counts = np.column_stack([observed, terms["trials"] - observed])
        split = (counts % 1).any() and not (terms["trials"] % 1).any()  # or else they are weights
        if (counts < 0).any() or split or (counts.sum(1) != terms["trials"]).any():
            raise InputError(f"{graph.rv.name} must hold whole counts that fit their trials.")
        counts, outcomes = counts.astype(float), counts.shape[1] - 1
        centre, sd = (graph.joined(terms, outcomes, part) for part in (" centre", " sd"))
        if (design := graph.design(outcomes, len(counts))) is None:
            raise ValueError("The predictor is no longer linear; call steps_for again.")
        offset = graph.fixed(np.zeros(centre.shape), len(counts))
        rows = Rows(
            design,
            np.array(offset.T, float, order="C"),
            np.array(counts.T, order="C"),
            chances.log_ways(counts),
            np.array(terms.get("members", []), np.int64),
            graph.probit,
        )
        law = graph.laws("tau", terms)[0] if "tau" in terms else np.zeros(4)
        prior = Prior(centre.astype(float).ravel(), sd.astype(float).ravel() ** -2, law)
        return cls(rows, prior, len(terms.get("effects", [])))

    def eta(self, x: np.ndarray) -> np.ndarray:
        """The (row, outcome) predictor."""
        coefficients, effects = x[: self.coefficients], x[self.coefficients :]
        eta = (coefficients.reshape(self.outcomes, -1) @ self.rows.design + self.rows.offset).T
        return eta + effects.reshape(self.groups, -1)[self.rows.members] if self.groups else eta

    def log_density(self, x: np.ndarray, tau: float) -> float:
        """Up to terms in `tau`."""
        rows, (centre, precision, _), size = self.rows, self.prior, self.coefficients
        terms = chances.log_sequence(self.eta(x), rows.counts.T, rows.probit) + rows.log_ways
        return (
            terms.sum() - (precision @ (x[:size] - centre) ** 2 + sum(x[size:] ** 2) / tau**2) / 2
        )

    def quadratic(self, pulls: np.ndarray, weights: np.ndarray) -> Quadratic:
        """For the log likelihood `pulls' eta - eta' weights eta / 2`, given both by row."""
        design, width, size = self.rows.design, self.outcomes, self.coefficients
        pulls = pulls - np.einsum("ikl,li->ik", weights, self.rows.offset)
        gram = np.empty((width, len(design), width, len(design)))
        cross = np.empty((self.groups, width, width, len(design)))
        for j, k in zip(*np.triu_indices(width), strict=True):
            weighted = (design * weights[:, j, k]).T
            gram[j, :, k] = gram[k, :, j] = design @ weighted
            if self.groups:
                cross[:, j, k] = cross[:, k, j] = self._by_group @ weighted
        precision, pull = gram.reshape(size, size), (design @ pulls).T.ravel()
        means, own, own_pulls, axes = np.empty((0, size)), np.empty(0), np.empty(0), cross[..., 0]
        if self.groups:
            sums = self._by_group @ weights.reshape(len(weights), -1)
            own, axes = np.linalg.eigh(sums.reshape(-1, width, width))
            own = np.maximum(own, 1e-14 * own[:, -1:] + _FLAT).ravel()
            means = (axes.mT @ cross.reshape(-1, width, size)).reshape(-1, size) / own[:, None]
            own_pulls = np.einsum("gka,gk->ga", axes, self._by_group @ pulls).ravel()
            precision, pull = precision - means.T * own @ means, pull - own_pulls @ means
        # With 1e15 trials, rounding could outweigh the prior along a ridge and turn it upwards.
        floor = 4e-16 * np.einsum("kpkp->kp", gram).ravel()
        precision = precision + np.diag(self.prior.precision + floor)
        arrays = precision, pull + self.prior.precision * self.prior.centre, means, own, own_pulls
        return Quadratic(*map(np.ascontiguousarray, (*arrays, axes)))

    def expansion(self, positions: np.ndarray) -> Quadratic:
        """The quadratic with the likelihood's mean gradient and curvature over these positions.

        Over posterior draws, its Gaussian has the posterior's mean, however skewed that is.
        """
        gradient = weights = np.zeros(())
        for x in positions:
            slope, bend = chances.derivatives(self.eta(x), self.rows.counts.T, self.rows.probit)
            gradient, weights = gradient + slope / len(positions), weights + bend / len(positions)
        centre = self.eta(positions.mean(0))
        return self.quadratic(gradient + np.einsum("ikl,il->ik", weights, centre), weights)

    def at(self, guess: Quadratic, tau: float, z: np.ndarray) -> np.ndarray:
        """The position with the standard normal coordinates `z` under a guess."""
        return locate(Frame.like(guess), guess, tau, z)

    def mode(self, tau: float) -> tuple[np.ndarray, Quadratic]:
        """By Newton's method; and the expansion there."""
        x = np.zeros(self.size)
        height = self.log_density(x, tau)
        for _ in range(_NEWTON_STEPS):
            guess = self.expansion(x[None])
            step = self.at(guess, tau, np.zeros(self.size)) - x
            x, new = self.towards(x, step, tau, height)
            if not new > height + 1e-3:
                break
            height = new
        return x, guess

    def towards(
        self, x: np.ndarray, step: np.ndarray, tau: float, least: float
    ) -> tuple[np.ndarray, float]:
        """`x + step`, the step halved until the log density is at least `least`; and that."""
        for halvings in range(_HALVINGS):
            if (height := self.log_density(new := x + step / 2**halvings, tau)) >= least:
                return new, height
        return x, least
