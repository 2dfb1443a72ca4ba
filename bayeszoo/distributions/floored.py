"""A normal prior whose sampler keeps above the values that the data rule out."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable

from bayeszoo.distributions.log_draws import draw_states
from bayeszoo.distributions.profiles import log_sum


class FlooredNormalRV(RandomVariable):
    name = "floored_normal"
    signature = "(k),(k),(),()->()"
    dtype = "float64"
    _print_name = ("FlooredNormal", "\\operatorname{FlooredNormal}")

    @classmethod
    def rng_fn(cls, rng: Any, log_weights: Any, mu: Any, sigma: Any, floor: Any, size: Any) -> Any:
        batches = log_weights.shape[:-1], mu.shape[:-1], np.shape(sigma), np.shape(floor)
        size = np.broadcast_shapes(*batches) if size is None else size
        means = np.broadcast_to(mu, (*size, mu.shape[-1]))
        chosen = draw_states(rng, np.broadcast_to(log_weights, means.shape))[..., None]
        return rng.normal(np.take_along_axis(means, chosen, -1)[..., 0], sigma, size)


class FlooredNormal(Continuous):
    """`Normal(mu, sigma)`, or with `log_weights` a mixture of such along the last axis of `mu`.

    The `floor` is no part of the law, which is neither cut nor renormalised. It says that the
    likelihood is 0 below, so that NUTS can work on a scale with no wall to diverge at.
    """

    rv_op = FlooredNormalRV()

    @classmethod
    def dist(cls, mu: Any, sigma: Any, floor: Any, log_weights: Any = None, **kwargs: Any) -> Any:
        if log_weights is None:
            log_weights, mu = np.zeros(1), pt.as_tensor(mu)[..., None]
        given = (pt.as_tensor(value).astype("float64") for value in (log_weights, mu, sigma, floor))
        return super().dist(list(given), **kwargs)

    def support_point(
        rv: Tensor, size: Any, log_weights: Tensor, mu: Tensor, sigma: Tensor, floor: Tensor
    ) -> Tensor:
        return pt.full_like(rv, pt.maximum(mu.mean(-1), floor + sigma))

    def logp(value: Tensor, log_weights: Tensor, mu: Tensor, sigma: Tensor, _: Tensor) -> Tensor:
        terms = log_weights - ((value[..., None] - mu) / sigma[..., None]) ** 2 / 2
        total = terms[..., 0] if terms.type.shape[-1] == 1 else log_sum(terms, -1)
        log = total - pt.log(sigma) - np.log(2 * np.pi) / 2
        return check_parameters(log, sigma > 0, msg="sigma > 0")


class AboveFloor(Transform):
    """`log(exp(2 v) + exp(2 floor)) / 2`, which far above the floor is `v` itself."""

    name = "floored"
    ndim_supp = 0

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        gap = abs(value - inputs[-1])
        return pt.maximum(value, inputs[-1]) + pt.log1p(pt.exp(-2 * gap)) / 2

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return value + pt.log(-pt.expm1(2 * (inputs[-1] - value))) / 2

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return 2 * (value - self.backward(value, *inputs))


@_default_transform.register(FlooredNormalRV)
def _above_floor(op: Any, rv: Tensor) -> Transform:
    return AboveFloor()


def least_log_scale(xi: Any, above: Any, below: Any) -> Tensor:
    """The log scale at which `1 + xi z` reaches 0, for data this far above and below `mu`."""
    return pt.log(pt.maximum(pt.maximum(-xi * above, xi * below), 1e-100))
