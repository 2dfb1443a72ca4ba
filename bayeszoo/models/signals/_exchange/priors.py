"""Normal priors in coordinates that suit the sampler, and leave the posterior as it is.

Chains start near a guess, since away from its lines a spectrum shows no way to them.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.inference.held import held


class _Steps(Transform):
    """Counts a value, or its log, in steps; a start is jittered by up to one."""

    name = "steps"
    ndim_supp = 0

    def __init__(self, step: float, log: bool) -> None:
        self.step, self.log = np.float64(step), log

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return ((pt.log(value) if self.log else value) + inputs[-1]) / self.step

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        value = value * self.step - inputs[-1]
        return pt.exp(value) if self.log else value

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        stretch = value * self.step - inputs[-1] if self.log else pt.zeros_like(value)
        return np.log(self.step) + stretch


class _Breadth(Transform):
    """From the logs of a rate and a natural width to those of two widths' sum and ratio.

    Away from coalescence a line shows only that sum, which bends the posterior of the first pair
    too sharply for NUTS. The width from exchange is exp(level + sign * log rate). The map is a
    shear, so it keeps volumes however poor that formula may be.
    """

    name = "breadth"
    ndim_supp = 0
    step = np.float64(0.2)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        exchange, natural = inputs[-1][0] + inputs[-1][1] * value[0], value[1]
        return pt.stack([pt.logaddexp(exchange, natural), natural - exchange]) / self.step

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        level, sign, ratio = inputs[-1][0], inputs[-1][1], self.step * value[1]
        exchange = self.step * value[0] - pt.softplus(ratio)
        return pt.stack([sign * (exchange - level), exchange + ratio])

    def log_jac_det(self, value: Tensor, *_: Tensor) -> Tensor:
        return pt.zeros_like(value) + np.log(self.step)


def _normal(name: str, *parameters: Any, start: Any, log: bool = False, **kwargs: Any) -> Tensor:
    """The parameters are the mean, the sd, and one that only the transform reads."""
    law = pm.LogNormal if log else pm.Normal

    def random(mu: Any, sd: Any, _: Any, rng: Any = None, size: Any = None) -> Any:
        return (rng.lognormal if log else rng.normal)(mu, sd, size)

    return pm.CustomDist(
        name,
        *parameters,
        logp=lambda value, mu, sd, _: pm.logp(law.dist(mu, sd), value),
        random=random,
        support_point=lambda rv, *_: pt.zeros_like(rv) + start,
        **kwargs,
    )


def started(name: str, mu: Any, sd: Any, start: float, step: float, log: bool = False) -> Tensor:
    """A normal variable, or a `log`-normal one, whose chains start within `step` of `start`."""
    return _normal(name, mu, sd, 0.0, start=start, log=log, default_transform=_Steps(step, log))


def own_terms(
    rate: tuple[Any, Any],
    centre: tuple[Any, Any],
    width: tuple[Any, Any],
    sites: tuple[Tensor, Tensor],
    start: np.ndarray,
    fast: np.ndarray,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each spectrum's log rate, centre and log width: independent normals, given as (mean, sd).

    `sites` are the splitting and B's share, and `fast` marks the spectra whose lines have merged.
    """
    (splitting, share), merged = sites, held(fast)
    quick = pt.log(2 * np.pi**2 * (share * splitting) ** 2)
    pair = _normal(
        "rate_and_width",
        *(pt.stack(pt.broadcast_arrays(*both)) for both in zip(rate, width, strict=True)),
        pt.stack([pt.log(2 * (1 - share) / np.pi) + merged * quick, 1 - 2 * merged]),
        start=start[[0, 2]],
        default_transform=_Breadth(),
        dims=("term", "spectrum"),
    )
    log_rate = pm.Deterministic("log_rate", pair[0], dims="spectrum")
    # A merged line lies off the centre, towards the fuller site. The sampler moves the line.
    speed, excess = pt.exp(log_rate) / (2 * np.pi * share * splitting), 1 - 2 * share
    lean = merged * splitting * share * (1 - share) * excess / (speed**2 + excess**2 + 0.1)
    steps: dict[str, Any] = {"default_transform": _Steps(0.3, False), "dims": "spectrum"}
    middle = _normal("own_centre", *centre, lean, start=start[1], **steps)
    return log_rate, middle, pm.Deterministic("log_width", pair[1], dims="spectrum")
