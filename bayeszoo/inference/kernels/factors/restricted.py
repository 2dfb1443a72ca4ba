"""The three-parameter buffet, restricted or not, as a prior of the factor sweep."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.factors.leaps import leap
from bayeszoo.inference.kernels.factors.logits import Atoms, redraw, refit
from bayeszoo.inference.kernels.factors.prior import NEVER, Odds, Prior
from bayeszoo.inference.kernels.factors.state import Cells, Flags, State
from bayeszoo.inference.kernels.factors.totals import symmetric
from bayeszoo.inference.kernels.jit import Ints

ROLES = ("alpha", "c", "sigma", "f mean", "f dispersion")
"""Those of `Atoms.values`."""


@dataclass
class RestrictedPrior(Prior):
    """Each feature has a logit. A restriction reweighs the rows by their numbers of features."""

    atoms: Atoms
    tables: Odds  # room for `odds`

    def odds(self) -> Odds:
        """See `Prior.odds`."""
        logits, log_f = self.atoms.logits, self.atoms.log_f
        self.tables.unary[0] = logits
        if len(log_f):
            np.maximum(log_f - symmetric(logits, len(log_f)), NEVER, out=self.tables.by_count)
        return self.tables

    def update(self, rng: Generator, z: Flags) -> None:
        """See `Prior.update`."""
        redraw(rng, self.atoms, z)

    def values(self) -> dict[str, np.ndarray]:
        """See `Prior.values`."""
        return dict(zip(ROLES, self.atoms.values, strict=True)) | {"logits": self.atoms.logits}

    def refit(self, rng: Generator, z: Flags, proposed: Flags, slots: Ints) -> tuple[Self, float]:
        """See `Prior.refit`."""
        atoms = self.atoms._replace(logits=self.atoms.logits.copy())
        return replace(self, atoms=atoms), refit(rng, atoms, z, proposed, slots)

    def redraw_rows(self, rng: Generator, cells: Cells, state: State) -> bool:
        """If f skips some numbers of features, let the rows leap over them."""
        allowed = np.flatnonzero(self.atoms.log_f > -np.inf)
        if len(allowed) == len(self.atoms.log_f):
            return False
        self.begin(rng, state.z[:, : state.features])  # nothing, unless there was no warm-up
        if (np.diff(allowed) > 1).any():
            leap(rng, cells, state, self.odds(), allowed)
        return True

    def begin(self, rng: Generator, z: Flags) -> None:
        """Give each row the nearest number of features that f allows."""
        if len(allowed := np.flatnonzero(self.atoms.log_f > -np.inf)):
            totals = allowed[np.abs(z.sum(1, dtype=int)[:, None] - allowed).argmin(1)]
            ranks = np.argsort(-(z + rng.random(z.shape))).argsort()
            z[:] = ranks < totals[:, None]
