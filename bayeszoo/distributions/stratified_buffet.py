"""Features whose shares vary by stratum: the hierarchical beta process, truncated."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from bayeszoo.distributions.log_gamma import LEAST_SHAPE, log_gamma_draw


def _log_shapes(rarity: Tensor, kappa: Tensor) -> tuple[Tensor, Tensor]:
    """The logs of the Beta shapes of a stratum's shares."""
    return pt.log(kappa) - rarity, pt.log(kappa) + pt.log1mexp(-rarity)


def _log_rising(log_x: Tensor, count: Tensor) -> Tensor:
    """log[x (x + 1) ... (x + count - 1)], finite even where x underflows."""
    x = pt.exp(log_x)
    return pt.switch(count > 0, log_x + pt.gammaln(x + pt.maximum(count, 1)) - pt.gammaln(x + 1), 0)


class StratifiedBuffetRV(SymbolicRandomVariable):
    name = "stratified_buffet"
    extended_signature = "[rng],[size],(k),(),(n)->[rng],(n,k)"
    _print_name = ("StratifiedBuffet", "\\operatorname{StratifiedBuffet}")

    @classmethod
    def rv_op(
        cls, rarity: Tensor, kappa: Tensor, group: Tensor, *, size: Any = None, rng: Any = None
    ) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        shapes = pt.exp(pt.stack(_log_shapes(rarity, kappa))) + LEAST_SHAPE
        state, logs = log_gamma_draw(shapes, (group.max() + 1, 2, rarity.shape[0]), rng)
        shares = pt.sigmoid(logs[:, 0] - logs[:, 1])
        state, on = pt.random.bernoulli(shares[group], rng=state, return_next_rng=True)
        inputs = [rng, size, rarity, kappa, group]
        return cls(inputs=inputs, outputs=[state, on.astype("int8")])(*inputs)


class StratifiedBuffet(Discrete):
    """A (row, feature) matrix of zeros and ones whose rows come in strata.

    Feature k has an overall share `p = exp(-rarity[k])`. Its share of each stratum is
    `Beta(kappa p, kappa (1 - p))`, which is integrated out, so two rows of one stratum have
    correlation `1 / (1 + kappa)`. With `rarity ~ Exponential(alpha / K)`, p is the
    `Beta(alpha / K, 1)` share of a `Buffet`, held so that it cannot underflow.

    Parameters
    ----------
    rarity
        Shaped (feature,), and positive.
    kappa
        A positive number: how closely the strata follow the overall shares.
    group
        Shaped (row,): each row's stratum, counted from 0.
    """

    rv_type = StratifiedBuffetRV
    rv_op = StratifiedBuffetRV.rv_op

    @classmethod
    def dist(cls, rarity: Any, kappa: Any, group: Any, **kwargs: Any) -> Tensor:
        rarity, kappa = pt.as_tensor(rarity, ndim=1), pt.as_tensor(kappa, ndim=0)
        if not (group := pt.as_tensor(group, ndim=1)).dtype.startswith(("int", "uint")):
            raise ValueError("StratifiedBuffet needs the strata as whole numbers from 0.")
        return super().dist([rarity.astype("float64"), kappa.astype("float64"), group], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, rarity: Tensor, kappa: Tensor, group: Tensor) -> Tensor:
        members = pt.eq(pt.arange(group.max() + 1)[:, None], group).astype("float64")
        sizes, rows = members @ value, members.sum(1, keepdims=True)
        on, off = _log_shapes(rarity, kappa)
        terms = _log_rising(on, sizes) + _log_rising(off, rows - sizes)
        logp = (terms - _log_rising(pt.log(kappa), rows)).sum((-2, -1))
        valid = (pt.eq(value, 0) | pt.eq(value, 1)).all(axis=(-2, -1))
        conditions = rarity > 0, kappa > 0, group >= 0
        return check_parameters(
            pt.switch(valid, logp, -np.inf), *conditions, msg="rarity > 0, kappa > 0, group >= 0"
        )
