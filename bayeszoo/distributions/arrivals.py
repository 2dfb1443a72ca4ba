"""When the events of a Poisson process fall, given their number."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Discrete
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable


class ArrivalsRV(RandomVariable):
    name = "arrivals"
    signature = "(b),(p,b),(n)->(n)"
    dtype = "int64"
    _print_name = ("Arrivals", "\\operatorname{Arrivals}")

    @classmethod
    def rng_fn(cls, rng: Any, rate: Any, exposure: Any, period: Any, size: Any) -> Any:
        running = (rate[..., None, :] * exposure).cumsum(-1)
        period = np.broadcast_to(period, (*running.shape[:-2], period.shape[-1]))
        own = np.take_along_axis(running, period[..., None], -2)
        chances = rng.random(period.shape if size is None else (*size, period.shape[-1]))
        return (own < chances[..., None] * own[..., -1:]).sum(-1)


class Arrivals(Discrete):
    """Each event's bin, in proportion to `rate[bin] * exposure[period, bin]`.

    A `pm.Categorical` would sum over the bins for every event, and this does for every period.
    """

    rv_op = ArrivalsRV()

    @classmethod
    def dist(cls, rate: Any, exposure: Any, period: Any, **kwargs: Any) -> Tensor:
        return super().dist([pt.as_tensor(value) for value in (rate, exposure, period)], **kwargs)

    def support_point(rv: Tensor, size: Any, _: Tensor, exposure: Tensor, period: Tensor) -> Tensor:
        return pt.full_like(rv, exposure.argmax(-1)[period])

    def logp(value: Tensor, rate: Tensor, exposure: Tensor, period: Tensor) -> Tensor:
        shares = rate[value] * exposure[period, value] / (exposure @ rate)[period]
        return pt.log(shares).sum(-1)
