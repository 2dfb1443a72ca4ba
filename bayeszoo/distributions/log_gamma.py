"""Dirichlet weights with shapes of any size, as the softmax of log gamma variables."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

LEAST_SHAPE = 1e-100
"""Added to every shape. A draw is about -1 / shape, so without it even the log would overflow."""


def log_gamma_draw(shape: Tensor, size: Any, rng: Any) -> tuple[Any, Tensor]:
    """The next generator, and the log of a Gamma(shape, 1) draw that would itself underflow."""
    rng, gamma = pt.random.gamma(shape + 1, scale=1.0, size=size, rng=rng, return_next_rng=True)
    rng, wait = pt.random.exponential(size=gamma.shape, rng=rng, return_next_rng=True)
    return rng, pt.log(gamma) - wait / shape


class LogGammaRV(SymbolicRandomVariable):
    name = "log_gamma"
    extended_signature = "[rng],[size],()->[rng],()"
    _print_name = ("LogGamma", "\\operatorname{LogGamma}")

    @classmethod
    def rv_op(cls, alpha: Any, *, size: Any = None, rng: Any = None) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        outputs = log_gamma_draw(alpha + LEAST_SHAPE, size, rng)
        return cls(inputs=[rng, size, alpha], outputs=list(outputs))(rng, size, alpha)


class LogGamma(Continuous):
    """The log of a Gamma(alpha, 1) variable. The softmax of a vector of them is Dirichlet(alpha).

    `pm.Dirichlet` has no finite density at its own draws once a shape is below about 0.01.

    Parameters
    ----------
    alpha
        The shape, at least 0.
    """

    rv_type = LogGammaRV
    rv_op = LogGammaRV.rv_op

    @classmethod
    def dist(cls, alpha: Any, **kwargs: Any) -> Tensor:
        return super().dist([pt.as_tensor(alpha).astype("float64")], **kwargs)

    def support_point(rv: Tensor, _size: Any, alpha: Tensor) -> Tensor:
        return pt.zeros_like(rv) + pt.log(alpha + LEAST_SHAPE)

    def logp(value: Tensor, alpha: Tensor) -> Tensor:
        shape = alpha + LEAST_SHAPE
        terms = shape * value - pt.exp(value) - pt.gammaln(shape)
        return check_parameters(terms, alpha >= 0, msg="alpha >= 0")
