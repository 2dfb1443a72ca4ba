"""PyMC distributions that PyMC lacks."""

from bayeszoo.distributions.gaussian_mixture import GaussianMixture
from bayeszoo.distributions.sticks import Sticks, stick_weights

__all__ = ["GaussianMixture", "Sticks", "stick_weights"]
