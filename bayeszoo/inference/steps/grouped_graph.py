"""The atoms of a grouped mixture as a step reads them: Gaussian, multinomial or Dirichlet."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.distributions import DirichletMixture
from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.grouped.gaussian import Gaussian
from bayeszoo.inference.kernels.grouped.simplex import Simplex, SimplexPrior
from bayeszoo.inference.kernels.mixture.chain import dispersed
from bayeszoo.inference.kernels.mixture.state import Mixture
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.claims import REARRANGING
from bayeszoo.inference.steps.group_reading import GroupReading
from bayeszoo.inference.steps.mixture_graph import MixtureGraph
from bayeszoo.inference.steps.reading import Part, parts


def simplex_family(rv: Any) -> Simplex:
    """How the kernels read the rows of a multinomial or Dirichlet mixture."""
    counted = not forms.follows(rv, DirichletMixture)
    return Simplex(counted, not counted and bool(forms.parameters(rv)[-1].data))


class GaussianGroups(MixtureGraph, GroupReading):
    """The plain mixture's roles mean and cov, under weights by group."""

    def describe(self) -> None:
        """See `Reading.describe`."""
        self.describe_weights()
        self.terms["weights"] = self.terms["pi"][0]  # tells `read` the number of slots
        self.describe_atoms()

    def family(self, terms: Point) -> Gaussian:
        """See `GroupReading.family`."""
        return Gaussian(np.asarray(self.likelihood.resolution), terms["mean"].shape[1])

    def scattered(
        self, rng: np.random.Generator, rows: np.ndarray, atoms: tuple[Any, Any], many: bool
    ) -> Point:
        """See `GroupReading.scattered`."""
        start = dispersed(rng, rows, Mixture(np.zeros(1), *atoms, np.zeros(2)), many)
        return self.atom_roles(start.mean, start.cov)


class SimplexGroups(GroupReading):
    """The roles p and, for Dirichlet atoms, tau."""

    def describe(self) -> None:
        """See `Reading.describe`."""
        self.describe_weights()
        self._family, (_, p, tau, *_) = simplex_family(self.rv), parts(self.rv)
        rv = self.source(p.value)
        if known := rv is not None and forms.follows(rv, pm.Dirichlet) and rv.ndim == 2:
            self.terms["p shapes"] = pt.full(rv.shape, forms.parameters(rv)[0])
        log_p = Part(pt.log(p.value), p.edges)
        self.offer("p", log_p, [forms.Simplex()] * known, REARRANGING | {"Log"})
        if self._family.counted:
            self.terms["tau"] = pt.ones(p.value.shape[-2:-1])
        else:
            self.positive("tau", tau)

    def observed(self) -> np.ndarray:
        """The observed table, (row, column)."""
        return super().observed().astype(float)

    def read(self, point: Point) -> Point | None:
        """The terms; None if the atoms vary from row to row."""
        terms = super().read(point)
        assert terms is not None
        slots = terms["pi"].shape[1:]
        alike = terms["p"].shape[:-1] == terms["tau"].shape == slots
        return terms if alike and terms.get("p shapes", terms["p"]).shape[:-1] == slots else None

    def family(self, terms: Point) -> Simplex:
        """See `GroupReading.family`."""
        return self._family

    def atoms(self, terms: Point, decoded: Point) -> tuple[np.ndarray, np.ndarray]:
        """See `GroupReading.atoms`."""
        log_p, tau = (np.array((terms | decoded)[r], float, order="C") for r in ("p", "tau"))
        return np.maximum(log_p, -1e200), tau  # no counts times an impossible share is 0

    def atom_prior(self, terms: Point) -> SimplexPrior:
        """See `GroupReading.atom_prior`."""
        free = "p" in self.claims
        shapes = terms["p shapes"] if free else np.ones(terms["p"].shape)
        return SimplexPrior(np.array(shapes, float, order="C"), self.laws("tau", terms), free)

    def atom_roles(self, log_p: np.ndarray, tau: np.ndarray, /) -> Point:
        """See `GroupReading.atom_roles`."""
        return {"p": log_p, "tau": tau}

    def scattered(
        self, rng: np.random.Generator, rows: np.ndarray, atoms: tuple[Any, Any], many: bool
    ) -> Point:
        """See `GroupReading.scattered`."""
        amounts = np.diff(rows, prepend=0) if self._family.cumulative else rows
        amounts = amounts[~np.isnan(amounts).any(1)] + 0.5 * self._family.counted
        if not len(amounts):
            return {}
        shares = amounts / amounts.sum(1, keepdims=True)
        p = shares[rng.integers(len(shares), size=len(atoms[0]))]
        if not many:
            p[0] = shares.mean(0)
        return {"p": np.log(0.8 * p + 0.2 * shares.mean(0))}
