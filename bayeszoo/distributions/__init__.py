"""PyMC distributions that PyMC lacks."""

from bayeszoo.distributions.curve_mixture import Basis, CurveMixture
from bayeszoo.distributions.gaussian_mixture import GaussianMixture
from bayeszoo.distributions.shifted_mixture import ShiftedMixture
from bayeszoo.distributions.smooth import Smooth
from bayeszoo.distributions.sticks import Sticks, stick_weights

__all__ = [
    "Basis",
    "CurveMixture",
    "GaussianMixture",
    "ShiftedMixture",
    "Smooth",
    "Sticks",
    "stick_weights",
]
