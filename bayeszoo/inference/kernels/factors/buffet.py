"""The Indian buffet process as a prior of the factor sweep."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.buffet import log_column, redraw_alpha
from bayeszoo.inference.kernels.factors.prior import Odds, Prior
from bayeszoo.inference.kernels.factors.state import Flags
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel
from bayeszoo.inference.kernels.laws import FIXED


@kernel
def _alpha_given(rng: Generator, law: Floats, alpha: float, z: Flags) -> float:
    sizes = np.zeros(z.shape[1])
    for n in range(len(z)):
        for k in range(len(sizes)):
            sizes[k] += z[n, k]
    return redraw_alpha(rng, law, alpha, sizes, float(len(z)))


@dataclass
class BuffetPrior(Prior):
    """Each feature's share of the rows is integrated out, so a slot has no parameters."""

    rows: int
    features: int
    alpha: float
    law: Floats

    def __post_init__(self) -> None:
        self._odds = Odds.of(self.rows, self.features, pooled=np.ones((2, self.features)))

    def odds(self) -> Odds:
        """See `Prior.odds`."""
        self._odds.pooled[0] = self.alpha / self.features
        return self._odds

    def update(self, rng: Generator, z: Flags) -> None:
        """See `Prior.update`."""
        if self.law[0] != FIXED:
            self.alpha = _alpha_given(rng, self.law, self.alpha, z)

    def values(self) -> dict[str, np.ndarray]:
        """See `Prior.values`."""
        return {"alpha": np.array(self.alpha)}

    def refit(self, rng: Generator, z: Flags, proposed: Flags, slots: Ints) -> tuple[Self, float]:
        """See `Prior.refit`."""
        shape = self.alpha / self.features
        new, old = (
            sum(log_column(int(own[:, k].sum()), self.rows, shape) for k in slots)
            for own in (proposed, z)
        )
        return self, new - old
