"""Several multinomials of different lengths, laid end to end."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import factln, logpow
from pymc.distributions.distribution import Discrete
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable


class TalliesRV(RandomVariable):
    name = "tallies"
    signature = "(l),(j),(j)->(l)"
    dtype = "int32"  # as in pm.Data
    _print_name = ("Tallies", "\\operatorname{Tallies}")

    @classmethod
    def rng_fn(cls, rng: Any, chances: Any, sizes: Any, totals: Any, size: Any) -> np.ndarray:
        counts, firsts = np.zeros(len(chances), np.int64), sizes.cumsum() - sizes
        for length in np.unique(sizes):
            cells = firsts[sizes == length, None] + np.arange(length)
            own = chances[cells].clip(0)
            counts[cells] = rng.multinomial(totals[sizes == length], own / own.sum(1)[:, None])
        return counts


class Tallies(Discrete):
    """The counts of each item's levels, end to end. The density is by item.

    Parameters
    ----------
    chances
        Of the levels, as from `Profiles`.
    sizes, totals
        Each item's number of levels, and its trials.
    """

    rv_op = TalliesRV()

    @classmethod
    def dist(cls, chances: Any, sizes: Any, totals: Any, **kwargs: Any) -> Tensor:
        return super().dist([pt.as_tensor(chances, ndim=1), np.asarray(sizes), totals], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, chances: Tensor, sizes: Tensor, totals: Tensor) -> Tensor:
        item, zeros = np.repeat(np.arange(len(sizes.data)), sizes.data), pt.zeros(sizes.shape)
        logp = factln(totals) + zeros[item].inc(logpow(chances, value) - factln(value))
        return pt.where(pt.eq(zeros[item].inc(value), totals), logp, -np.inf)
