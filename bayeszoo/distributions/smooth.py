"""A Gaussian process prior on a curve's values at fixed points."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param


def _factor(points: Tensor, amplitude: Tensor, length: Tensor, nugget: Tensor) -> Tensor:
    amplitude, length, nugget = (value.reshape(()) for value in (amplitude, length, nugget))
    distance = (points.reshape((-1, 1)) - points.ravel()) / length
    cov = amplitude**2 * pt.exp(-0.5 * distance**2) + nugget * pt.eye(points.size)
    return pt.linalg.cholesky(cov)


class SmoothRV(SymbolicRandomVariable):
    name = "smooth"
    extended_signature = "[rng],[size],(n),(),(),()->[rng],(n)"
    _print_name = ("Smooth", "\\operatorname{Smooth}")

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        shape = (*(size if isinstance(size, Tensor) else ()), parameters[0].shape[-1])
        state, noise = pt.random.normal(size=shape, rng=rng, return_next_rng=True)
        inputs = [rng, size, *parameters]
        return cls(inputs=inputs, outputs=[state, noise @ _factor(*parameters).T])(*inputs)


class Smooth(Continuous):
    """A curve at `points`, with mean 0 and a squared-exponential covariance.

    Leading dimensions hold independent curves.

    Parameters
    ----------
    points
        A vector, which need not be evenly spaced.
    amplitude, length
        Positive numbers: the covariance is `amplitude^2 exp(-(distance / length)^2 / 2)`.
    nugget
        A positive variance that is added at each point.
    """

    rv_type = SmoothRV
    rv_op = SmoothRV.rv_op

    @classmethod
    def dist(cls, points: Any, amplitude: Any, length: Any, nugget: Any, **kwargs: Any) -> Tensor:
        scalars = [pt.as_tensor(value, ndim=0) for value in (amplitude, length, nugget)]
        given = [pt.as_tensor(points, ndim=1), *scalars]
        return super().dist([value.astype("float64") for value in given], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(
        value: Tensor, points: Tensor, amplitude: Tensor, length: Tensor, nugget: Tensor
    ) -> Tensor:
        factor = _factor(points, amplitude, length, nugget)
        return check_parameters(
            pm.logp(pm.MvNormal.dist(pt.zeros(points.size), chol=factor), value),
            amplitude >= 0,
            length > 0,
            nugget > 0,
            msg="amplitude >= 0, length > 0, nugget > 0",
        )
