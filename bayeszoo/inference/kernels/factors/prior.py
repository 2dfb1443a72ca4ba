"""What the sweep needs of a prior on which rows have which features."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.factors.state import Cells, Flags, State
from bayeszoo.inference.kernels.jit import Floats, Ints

NEVER = -1e100
"""The log of a zero probability. Unlike -inf, it can be subtracted from itself."""


class Odds(NamedTuple):
    """`log p(z | parameters)`, up to a constant, as the sum of these terms."""

    context: Ints  # (row,): the row's line of `unary`, and its pool
    unary: Floats  # (context, feature): added where z is 1
    pair: Floats  # (feature,): added where z is 1 in a row that `follows` and in the one before
    follows: Flags  # (row,)
    by_count: Floats  # (feature + 1,): added by each row's number of features
    pooled: Floats  # (2, feature), or (0, feature): Beta shapes of shares that are integrated out

    @classmethod
    def of(cls, rows: int, features: int, **given: np.ndarray) -> "Odds":
        """With zeros for the terms that are not `given`."""
        blank = {
            "context": np.zeros(rows, np.int64),
            "unary": np.zeros((given["context"].max() + 1 if "context" in given else 1, features)),
            "pair": np.zeros(features),
            "follows": np.zeros(rows, np.uint8),
            "by_count": np.zeros(features + 1),
            "pooled": np.zeros((0, features)),
        }
        return cls(**blank | {n: np.array(v, blank[n].dtype, order="C") for n, v in given.items()})


class Prior(ABC):
    """A prior with its current parameters. `z` is always (row, feature), without fixed slots."""

    @abstractmethod
    def odds(self) -> Odds:
        """The prior as the sweep sees it."""

    @abstractmethod
    def update(self, rng: Generator, z: Flags) -> None:
        """Move the parameters given `z`."""

    @abstractmethod
    def values(self) -> dict[str, np.ndarray]:
        """The parameters, by role."""

    @abstractmethod
    def refit(
        self, rng: Generator, z: Flags, proposed: Flags, slots: Ints
    ) -> tuple["Prior", float]:
        """Go with a move from `z` to `proposed`, which differ in one or two `slots`.

        Returns the prior with these slots' own parameters proposed afresh, and the log of
        `p(proposed, new) q(old | z) / (p(z, old) q(new | proposed))`. They must move too, since
        an unused slot's parameters make it all but unusable.
        """

    def redraw_rows(self, rng: Generator, cells: Cells, state: State) -> bool:
        """Make any moves of its own on `state.z` given `state.loadings`; say if there are any."""
        return False

    def begin(self, rng: Generator, z: Flags) -> None:  # noqa: B027
        """Change a fresh chain's `z`, if it is no place to start."""
