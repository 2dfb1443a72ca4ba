"""The components' parameters, and their prior."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeszoo.inference.kernels.jit import Floats, inline, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered

SIGMA, SPREAD = 0, 1


class Components(NamedTuple):
    """One draw."""

    log_weights: Floats  # (slot,)
    coefs: Floats  # (slot, feature)
    scales: Floats  # sigma, and the prior sd of every coefficient but the first
    process: Floats  # alpha and the discount


class CoefPrior(NamedTuple):
    """Independent normals on the coefficients, and laws on the scales."""

    centre: Floats  # (slot, feature)
    sd: Floats
    free: NDArray[np.bool_]  # by feature: whether the kernel samples its coefficients
    laws: Floats
    exchangeable: bool  # all are free, and every slot has the same prior


@inline
def coef_sd(prior: CoefPrior, state: Components, slot: int, feature: int) -> float:
    """A coefficient's prior sd."""
    sampled = feature > 0 and prior.laws[SPREAD, 0] != FIXED
    return state.scales[SPREAD] if sampled else prior.sd[slot, feature]


@routine
def log_coef_prior(prior: CoefPrior, state: Components) -> float:
    """Log prior density of the free coefficients and log sigma, given the spread."""
    value = 0.0
    if prior.laws[SIGMA, 0] != FIXED:
        value = log_powered(prior.laws[SIGMA], math.log(state.scales[SIGMA]))
    for slot in range(len(state.coefs)):
        for feature in range(len(prior.free)):
            if prior.free[feature]:
                gap = state.coefs[slot, feature] - prior.centre[slot, feature]
                value -= 0.5 * (gap / coef_sd(prior, state, slot, feature)) ** 2
    return value
