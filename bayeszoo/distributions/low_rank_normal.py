"""A normal table whose mean is a product of two thin matrices."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param


class LowRankNormalRV(SymbolicRandomVariable):
    name = "low_rank_normal"
    extended_signature = "[rng],[size],(n,k),(k,d),()->[rng],(n,d)"
    _print_name = ("LowRankNormal", "\\operatorname{LowRankNormal}")

    @classmethod
    def rv_op(
        cls, scores: Tensor, loadings: Tensor, sigma: Tensor, *, size: Any = None, rng: Any = None
    ) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        state, x = pt.random.normal(scores @ loadings, sigma, rng=rng, return_next_rng=True)
        inputs = [rng, size, scores, loadings, sigma]
        return cls(inputs=inputs, outputs=[state, x])(*inputs)


class LowRankNormal(Continuous):
    """A (row, column) table `Normal(scores @ loadings, sigma)`. The density is by cell, 0 at NaN.

    Parameters
    ----------
    scores
        Shaped (row, feature).
    loadings
        Shaped (feature, column).
    sigma
        One sd for all cells.
    """

    rv_type = LowRankNormalRV
    rv_op = LowRankNormalRV.rv_op

    @classmethod
    def dist(cls, scores: Any, loadings: Any, sigma: Any, **kwargs: Any) -> Tensor:
        given = [pt.as_tensor(value).astype("float64") for value in (scores, loadings, sigma)]
        if [value.ndim for value in given] != [2, 2, 0]:
            raise ValueError("LowRankNormal needs two matrices, and one sigma for all cells.")
        return super().dist(given, **kwargs)

    def support_point(rv: Tensor, size: Any, scores: Tensor, loadings: Tensor, _: Tensor) -> Tensor:
        return scores @ loadings

    def logp(value: Tensor, scores: Tensor, loadings: Tensor, sigma: Tensor) -> Tensor:
        known = ~pt.isnan(value)
        cells = pm.logp(pm.Normal.dist(scores @ loadings, sigma), pt.where(known, value, 0.0))
        return pt.where(known, cells, 0.0)
