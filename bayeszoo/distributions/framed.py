"""Coordinates for NUTS that leave a prior as it is."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable


class FramedNormalRV(RandomVariable):
    name = "framed_normal"
    signature = "(),(),(),()->()"
    dtype = "float64"
    _print_name = ("FramedNormal", "\\operatorname{FramedNormal}")

    @classmethod
    def rng_fn(cls, rng: Any, mu: Any, sigma: Any, origin: Any, unit: Any, size: Any) -> Any:
        return rng.normal(np.broadcast_arrays(mu, origin, unit)[0], sigma, size)


class FramedNormal(Continuous):
    """`Normal(mu, sigma)`, which NUTS samples as `(value - origin) / unit`.

    Those two are no part of the law. They may follow other variables, and serve best as a guess at
    this one's posterior mean and sd given those.
    """

    rv_op = FramedNormalRV()

    @classmethod
    def dist(cls, mu: Any, sigma: Any, origin: Any, unit: Any = 1.0, **kwargs: Any) -> Tensor:
        given = (pt.as_tensor(value).astype("float64") for value in (mu, sigma, origin, unit))
        return super().dist(list(given), **kwargs)

    def support_point(rv: Tensor, size: Any, *parameters: Tensor) -> Tensor:
        return pt.zeros_like(rv) + parameters[2]

    def logp(value: Tensor, mu: Tensor, sigma: Tensor, *_: Tensor) -> Tensor:
        return pm.logp(pm.Normal.dist(mu, sigma), value)


class _Framed(Transform):
    name = "framed"
    ndim_supp = 0

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return (value - inputs[-2]) / inputs[-1]

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return inputs[-2] + inputs[-1] * value

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log(inputs[-1]) + pt.zeros_like(value)


@_default_transform.register(FramedNormalRV)
def _framed(op: Any, rv: Tensor) -> Transform:
    return _Framed()


class Softened(Transform):
    """For a positive variable that may be near 0: its log below the `knee`, and linear above.

    The log alone turns a normal tail into a wall, which a step fit for the rest cannot follow.
    """

    name = "softened"
    ndim_supp = 0

    def __init__(self, knee: float) -> None:
        self.knee = knee

    def forward(self, value: Tensor, *_: Tensor) -> Tensor:
        return value / self.knee + pt.log1mexp(-value / self.knee)

    def backward(self, value: Tensor, *_: Tensor) -> Tensor:
        return self.knee * pt.softplus(value)

    def log_jac_det(self, value: Tensor, *_: Tensor) -> Tensor:
        return np.log(self.knee) - pt.softplus(-value)
