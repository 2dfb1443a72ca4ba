"""PyMC distributions that PyMC lacks."""

from bayeszoo.distributions.gaussian_mixture import GaussianMixture
from bayeszoo.distributions.log_gamma import LogGamma
from bayeszoo.distributions.simplex_mixtures import DirichletMixture, MultinomialMixture
from bayeszoo.distributions.sticks import Sticks, stick_weights

__all__ = [
    "DirichletMixture",
    "GaussianMixture",
    "LogGamma",
    "MultinomialMixture",
    "Sticks",
    "stick_weights",
]
