"""A regression with its weights integrated out, and coordinates for weights that cannot be."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable

from bayeszoo.inference.kernels.control.regression import log_density
from bayeszoo.inference.nodes import KernelNode

_log_density = KernelNode(log_density, "(n),(p),(n),(p,n)->(),(n),(p),(n),(p,n)")


class RegressionRV(RandomVariable):
    name = "regression"
    signature = "(n),(p),(n),(p,n)->(n)"
    dtype = "float64"
    _print_name = ("Regression", "\\operatorname{Regression}")

    @classmethod
    def rng_fn(cls, rng: Any, mu: Any, sd: Any, variance: Any, design: Any, size: Any) -> Any:
        batches = mu.shape[:-1], sd.shape[:-1], variance.shape[:-1], design.shape[:-2]
        size = np.broadcast_shapes(*batches) if size is None else size
        weights = rng.normal(0, sd, (*size, sd.shape[-1]))
        return rng.normal(mu + (weights[..., None, :] @ design)[..., 0, :], np.sqrt(variance))


class Regression(Continuous):
    """`Normal(mu + weights @ design, sqrt(variance))`, summed over `weights ~ Normal(0, sd)`.

    The density is joint. `mu` and `variance` are by row, and `design` by (function, row).
    """

    rv_op = RegressionRV()

    @classmethod
    def dist(cls, mu: Any, sd: Any, variance: Any, design: Any, **kwargs: Any) -> Tensor:
        given = (pt.as_tensor(value).astype("float64") for value in (mu, sd, variance, design))
        return super().dist(list(given), **kwargs)

    def support_point(rv: Tensor, size: Any, mu: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv) + mu

    def logp(value: Tensor, mu: Tensor, sd: Tensor, variance: Tensor, design: Tensor) -> Tensor:
        log = _log_density(value - mu, sd, variance, design)[0]
        return check_parameters(log, sd >= 0, variance > 0, msg="sd >= 0, variance > 0")


class SteeredNormalRV(RandomVariable):
    name = "steered_normal"
    signature = "(m,k),(k)->(m)"
    dtype = "float64"
    _print_name = ("SteeredNormal", "\\operatorname{SteeredNormal}")

    @classmethod
    def rng_fn(cls, rng: Any, design: Any, guess: Any, size: Any) -> Any:
        size = np.broadcast_shapes(design.shape[:-2], guess.shape[:-1]) if size is None else size
        return rng.standard_normal((*size, design.shape[-2]))


class SteeredNormal(Continuous):
    """Standard normal weights, of which the data say roughly `guess ~ Normal(weights @ design, 1)`.

    Neither parameter is a part of the law. They give NUTS coordinates in which the weights are
    near standard, whether the data are few or many.
    """

    rv_op = SteeredNormalRV()

    @classmethod
    def dist(cls, design: Any, guess: Any, **kwargs: Any) -> Tensor:
        return super().dist([pt.as_tensor(design), pt.as_tensor(guess)], **kwargs)

    def support_point(rv: Tensor, size: Any, design: Tensor, guess: Tensor) -> Tensor:
        return _Steered().backward(pt.zeros_like(rv), design, guess)

    def logp(value: Tensor, *_: Tensor) -> Tensor:
        return pm.logp(pm.Normal.dist(), value).sum(-1)


class _Steered(Transform):
    name = "steered"
    ndim_supp = 1

    def _frame(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The factor of the weights' rough precision, and where the guesses pull to."""
        design, guess = inputs[-2:]
        factor = pt.linalg.cholesky(pt.eye(design.shape[0]) + design @ design.T)
        return factor, pt.linalg.solve_triangular(factor, design @ guess, lower=True)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        factor, pull = self._frame(*inputs)
        return factor.T @ value - pull

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        factor, pull = self._frame(*inputs)
        return pt.linalg.solve_triangular(factor.T, value + pull, lower=False)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return -pt.log(pt.diagonal(self._frame(*inputs)[0])).sum()


@_default_transform.register(SteeredNormalRV)
def _steered(op: Any, rv: Tensor) -> Transform:
    return _Steered()
