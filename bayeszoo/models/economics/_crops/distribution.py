"""A harvest's law given its mean. `pm.Censored` would not let a crop be wiped out at random."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import normal_lcdf
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.models.economics._crops.laws import LOG_ROOT


def _logp(value: Tensor, weights: Tensor, mu: Tensor, sigma: Tensor, wipeout: Tensor) -> Tensor:
    z = (value[..., None] - mu) / sigma
    terms = pt.switch(
        value[..., None] > 0, -(z**2) / 2 - pt.log(sigma) - LOG_ROOT, normal_lcdf(0, 1, z)
    )
    spared = pt.log1p(-wipeout) + pt.logsumexp(pt.log(weights) + terms, -1)
    lost = pt.logaddexp(pt.log(pt.maximum(wipeout, 1e-300)), spared)
    return pt.switch(value > 0, spared, pt.switch(value < 0, -np.inf, lost))


def _random(*parameters: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
    weights, mu, sigma, wipeout = parameters
    size = np.broadcast_shapes(size or (), mu.shape[:-1])
    label = (weights.cumsum(-1)[..., :-1] < rng.random((*size, 1))).sum(-1, keepdims=True)
    drawn = np.take_along_axis(rng.normal(mu, sigma, (*size, mu.shape[-1])), label, -1)[..., 0]
    return drawn.clip(0) * (rng.random(size) >= wipeout)


def harvest(name: str, weights: Any, mu: Any, sigma: Any, wipeout: Any, **options: Any) -> Tensor:
    """0 with chance `wipeout`, and otherwise max(0, a mixture of normals along the last axis)."""
    parameters = (pt.cast(own, "float64") for own in (weights, mu, sigma, wipeout))
    return pm.CustomDist(
        name, *parameters, logp=_logp, random=_random, signature="(k),(k),(k),()->()", **options
    )
