"""Coordinates in which a normal vector is near standard, whether its data are few or many."""

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable as Tensor


class Guided(Transform):
    """For a `pm.MvNormal`: whitened as if each element were measured as `guess` with `precision`.

    With no precision this is the non-centred form, and with much the centred one. The guesses
    change the sampler's coordinates only, never the posterior.
    """

    name = "guided"
    ndim_supp = 1

    def __init__(self, guess: np.ndarray, precision: np.ndarray) -> None:
        self.guess, self.precision = guess, precision

    def _frame(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The prior's factor, that of the whitened precision, and where the guesses pull to."""
        mu, cov = inputs[-2:]
        prior = pt.linalg.cholesky(cov)
        weighted = prior.T * self.precision
        own = pt.linalg.cholesky(pt.eye(len(self.guess)) + weighted @ prior)
        return prior, own, pt.linalg.solve_triangular(own, weighted @ (self.guess - mu), lower=True)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        prior, own, pull = self._frame(*inputs)
        return own.T @ pt.linalg.solve_triangular(prior, value - inputs[-2], lower=True) - pull

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        prior, own, pull = self._frame(*inputs)
        return inputs[-2] + prior @ pt.linalg.solve_triangular(own.T, value + pull, lower=False)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        prior, own, _ = self._frame(*inputs)
        return pt.log(pt.diagonal(prior) / pt.diagonal(own)).sum()
