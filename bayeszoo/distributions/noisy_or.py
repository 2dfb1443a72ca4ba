"""Features that a layer of meta-features switches on."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

_TINY = -36.0
"""Below this log q, 1 - exp(-q) is q to the last bit."""


def _log_rates(u: Tensor, weights: Tensor, log_scale: Tensor) -> Tensor:
    return log_scale + pt.log(weights[0] + u @ weights[1:])


class NoisyOrRV(SymbolicRandomVariable):
    name = "noisy_or"
    extended_signature = "[rng],[size],(n,m),(c,k),(k)->[rng],(n,k)"
    _print_name = ("NoisyOr", "\\operatorname{NoisyOr}")

    @classmethod
    def rv_op(
        cls, u: Tensor, weights: Tensor, log_scale: Tensor, *, size: Any = None, rng: Any = None
    ) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        rates = pt.exp(_log_rates(u, weights, log_scale))
        state, wait = pt.random.exponential(size=rates.shape, rng=rng, return_next_rng=True)
        inputs = [rng, size, u, weights, log_scale]
        return cls(inputs=inputs, outputs=[state, (wait < rates).astype("int8")])(*inputs)


class NoisyOr(Discrete):
    """A (row, feature) matrix of zeros and ones, each on with probability `1 - exp(-q)`.

    `q = exp(log_scale) * (weights[0] + u @ weights[1:])`: a baseline, and each meta-feature that
    the row has, get a try at switching the feature on.

    Parameters
    ----------
    u
        Shaped (row, meta-feature), of zeros and ones. It may have no columns.
    weights
        Shaped (1 + meta-feature, feature): the baseline's are positive, and the rest at least 0.
    log_scale
        Shaped (feature,). Under `LogGamma(alpha / K)` the features in use stay few as K grows.
    """

    rv_type = NoisyOrRV
    rv_op = NoisyOrRV.rv_op

    @classmethod
    def dist(cls, u: Any, weights: Any, log_scale: Any, **kwargs: Any) -> Tensor:
        weights = pt.as_tensor(weights, ndim=2).astype("float64")
        log_scale = pt.as_tensor(log_scale, ndim=1).astype("float64")
        return super().dist([pt.as_tensor(u, ndim=2), weights, log_scale], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, u: Tensor, weights: Tensor, log_scale: Tensor) -> Tensor:
        log_q = _log_rates(u, weights, log_scale)
        on = pt.log1mexp(-pt.exp(pt.maximum(log_q, _TINY))) + pt.minimum(log_q - _TINY, 0)
        terms = pt.switch(pt.eq(value, 1), on, pt.switch(pt.eq(value, 0), -pt.exp(log_q), -np.inf))
        conditions = weights[0] > 0, weights >= 0, pt.eq(u, 0) | pt.eq(u, 1)
        return check_parameters(
            terms.sum((-2, -1)), *conditions, msg="weights[0] > 0, weights >= 0, u is 0 or 1"
        )
