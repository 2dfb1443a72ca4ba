"""Coordinates in which each experiment's own values are near standard, whatever their spread."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable as Tensor


class Steered(Transform):
    """As `Guided`, but element by element, and with measurements that a search sets later.

    It begins as the non-centred form, which diverges if the experiments are precise and differ.
    The centred form would diverge if they did not differ. The posterior is the same in any.
    """

    name = "steered"
    ndim_supp = 0

    def _frame(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        mu, sd, precision, weighted = inputs[-4:]
        variance = sd**2 / (1 + sd**2 * precision)
        return mu + variance * (weighted - precision * mu), pt.sqrt(variance)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        mean, sd = self._frame(*inputs)
        return (value - mean) / sd

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        mean, sd = self._frame(*inputs)
        return mean + sd * value

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.log(self._frame(*inputs)[1])


def _logp(value: Tensor, mu: Tensor, sd: Tensor, *_: Tensor) -> Tensor:
    return pm.logp(pm.Normal.dist(mu, sd), value)


def _random(mu: np.ndarray, sd: np.ndarray, *_: np.ndarray, rng: Any, size: Any) -> np.ndarray:
    return rng.normal(mu, sd, size)


def _centre(rv: Tensor, size: Any, mu: Tensor, sd: Tensor, precision: Tensor, _: Tensor) -> Tensor:
    return mu + pt.zeros_like(precision)


def steered_normal(name: str, mu: Tensor, sd: Tensor, dims: Sequence[str]) -> Tensor:
    """A normal variable. It carries the measurements, since a transform can have no inputs."""
    shape = [len(pm.modelcontext(None).coords[dim]) for dim in dims]
    measured = (pytensor.shared(np.zeros(shape)) for _ in range(2))
    laws = {"logp": _logp, "random": _random, "support_point": _centre}
    return pm.CustomDist(name, mu, sd, *measured, **laws, dims=dims, default_transform=Steered())


def steer(rv: Tensor, precision: np.ndarray, weighted: np.ndarray) -> None:
    """As if each element were measured with this `precision`, as `weighted` over that."""
    for held, values in zip(rv.owner.inputs[-2:], (precision, weighted), strict=True):
        held.set_value(values)
