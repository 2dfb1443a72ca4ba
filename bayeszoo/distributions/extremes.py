"""The laws of maxima and of excesses. A positive `xi` is a heavy tail, unlike SciPy's `c`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

LEAST_XI = 1e-8
_LEAST_SKEW = 1e-3  # below it, the gamma law's shape is too large for its own arithmetic
_NEWTON_STEPS = 8


def _by_inversion(name: str, count: int, icdf: Callable[..., Tensor]) -> Any:
    """The random variable that passes a uniform one through `icdf`, of `count` parameters."""

    def rv_op(cls: Any, *parameters: Tensor, size: Any = None, rng: Any = None) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*parameters, ndims_params=cls.ndims_params)
        state, uniform = pt.random.uniform(size=size, rng=rng, return_next_rng=True)
        inputs = [rng, size, *parameters]
        return cls(inputs=inputs, outputs=[state, icdf(uniform, *parameters)])(*inputs)

    fields = {
        "name": name,
        "extended_signature": f"[rng],[size]{',()' * count}->[rng],()",
        "_print_name": (name, f"\\operatorname{{{name}}}"),
        "rv_op": classmethod(rv_op),
        "__module__": __name__,
    }
    globals()[f"{name}RV"] = kind = type(f"{name}RV", (SymbolicRandomVariable,), fields)  # pickle
    return kind


def _off_zero(shape: Tensor, least: float) -> Tensor:
    """A shift, which unlike a clip keeps the gradient."""
    return shape + pt.where(abs(shape) < least, pt.where(shape < 0, -least, least), 0.0)


def _reduced(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> tuple[Tensor, Tensor]:
    """`log(1 + xi z) / xi`, or 0 outside the support; and whether the value is inside."""
    xi = _off_zero(xi, LEAST_XI)
    stretch = (value - mu) * (xi / sigma)
    inside = stretch > -1
    return pt.log1p(pt.where(inside, stretch, 0.0)) / xi, inside


def _restored(reduced: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
    xi = _off_zero(xi, LEAST_XI)
    return mu + sigma / xi * pt.expm1(xi * reduced)


def _softplus(x: Tensor) -> Tensor:
    """In operations that NumPy has, since these graphs are often run without compiling."""
    return (x + abs(x)) / 2 + pt.log1p(pt.exp(-abs(x)))


def _within(inside: Tensor, log: Tensor, otherwise: Any, sigma: Tensor) -> Tensor:
    return check_parameters(pt.where(inside, log, otherwise), sigma > 0, msg="sigma > 0")


def _beyond(xi: Tensor) -> Tensor:
    """The log CDF outside the support, which a heavy tail bounds below and a light one above."""
    return pt.where(xi < 0, 0.0, -np.inf)


def _floats(*parameters: Any) -> list[Tensor]:
    return [pt.as_tensor(value).astype("float64") for value in parameters]


def _at_mu(rv: Tensor, size: Any, mu: Tensor, *_: Tensor) -> Tensor:
    return pt.full_like(rv, mu)


class GenExtreme(Continuous):
    """The generalised extreme-value law, `F = exp(-(1 + xi z) ** (-1 / xi))`; Gumbel's at 0."""

    @classmethod
    def dist(cls, mu: Any = 0, sigma: Any = 1, xi: Any = 0, **kwargs: Any) -> Tensor:
        return super().dist(_floats(mu, sigma, xi), **kwargs)

    def logp(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        y, inside = _reduced(value, mu, sigma, xi)
        return _within(inside, -pt.log(sigma) - (1 + xi) * y - pt.exp(-y), -np.inf, sigma)

    def logcdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        y, inside = _reduced(value, mu, sigma, xi)
        return _within(inside, -pt.exp(-y), _beyond(xi), sigma)

    def icdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        return _restored(-pt.log(-pt.log(value)), mu, sigma, xi)

    support_point = _at_mu
    rv_type = _by_inversion("GenExtreme", 3, icdf)
    rv_op = rv_type.rv_op


class GenLogistic(Continuous):
    """Hosking's generalised logistic law, `F = 1 / (1 + (1 + xi z) ** (-1 / xi))`."""

    @classmethod
    def dist(cls, mu: Any = 0, sigma: Any = 1, xi: Any = 0, **kwargs: Any) -> Tensor:
        return super().dist(_floats(mu, sigma, xi), **kwargs)

    def logp(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        y, inside = _reduced(value, mu, sigma, xi)
        return _within(inside, -pt.log(sigma) - (1 + xi) * y - 2 * _softplus(-y), -np.inf, sigma)

    def logcdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        y, inside = _reduced(value, mu, sigma, xi)
        return _within(inside, -_softplus(-y), _beyond(xi), sigma)

    def icdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        return _restored(pt.log(value) - pt.log1p(-value), mu, sigma, xi)

    support_point = _at_mu
    rv_type = _by_inversion("GenLogistic", 3, icdf)
    rv_op = rv_type.rv_op


class GenPareto(Continuous):
    """The generalised Pareto law above the threshold `mu`, `1 - F = (1 + xi z) ** (-1 / xi)`."""

    @classmethod
    def dist(cls, mu: Any = 0, sigma: Any = 1, xi: Any = 0, **kwargs: Any) -> Tensor:
        return super().dist(_floats(mu, sigma, xi), **kwargs)

    def logp(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        y, inside = _reduced(value, mu, sigma, xi)
        return _within(inside & (value >= mu), -pt.log(sigma) - (1 + xi) * y, -np.inf, sigma)

    def logccdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        y, inside = _reduced(pt.maximum(value, mu), mu, sigma, xi)
        return _within(inside, -y, -np.inf, sigma)

    def logcdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        return pt.log(-pt.expm1(GenPareto.logccdf(value, mu, sigma, xi)))

    def icdf(value: Tensor, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        return _restored(-pt.log1p(-value), mu, sigma, xi)

    def support_point(rv: Tensor, size: Any, mu: Tensor, sigma: Tensor, xi: Tensor) -> Tensor:
        return pt.full_like(rv, _restored(pt.log(2.0), mu, sigma, xi))

    rv_type = _by_inversion("GenPareto", 3, icdf)
    rv_op = rv_type.rv_op


def _gamma_variate(value: Tensor, mu: Tensor, sigma: Tensor, skew: Tensor) -> tuple[Tensor, ...]:
    """The gamma law's shape, the value as its variate, and whether that is inside the support."""
    half = _off_zero(skew, _LEAST_SKEW) / 2
    stretch = 1 + (pt.log(value) - mu) * (half / sigma)
    inside = stretch > 0
    return half**-2, half**-2 * pt.where(inside, stretch, 1.0), inside


class LogPearsonIII(Continuous):
    """A value whose natural log is a shifted gamma variable, of this mean, sd and skew.

    A skew nearer to 0 than 0.001 is moved away by that much.
    """

    @classmethod
    def dist(cls, mu: Any = 0, sigma: Any = 1, skew: Any = 0, **kwargs: Any) -> Tensor:
        return super().dist(_floats(mu, sigma, skew), **kwargs)

    def logp(value: Tensor, mu: Tensor, sigma: Tensor, skew: Tensor) -> Tensor:
        shape, variate, inside = _gamma_variate(value, mu, sigma, skew)
        constant = pt.log(shape) / 2 - pt.gammaln(shape) - pt.log(sigma)
        log = constant + (shape - 1) * pt.log(variate) - variate - pt.log(value)
        return _within(inside & (value > 0), log, -np.inf, sigma)

    def logcdf(value: Tensor, mu: Tensor, sigma: Tensor, skew: Tensor) -> Tensor:
        shape, variate, inside = _gamma_variate(value, mu, sigma, skew)
        below = pt.gammainc(shape, variate)
        chance = pt.maximum(pt.where(skew < 0, 1 - below, below), 1e-300)
        log = _within(inside, pt.log(chance), _beyond(skew), sigma)
        return pt.where(value > 0, log, -np.inf)

    def icdf(value: Tensor, mu: Tensor, sigma: Tensor, skew: Tensor) -> Tensor:
        half = _off_zero(skew, _LEAST_SKEW) / 2
        variate = pt.gammaincinv(half**-2, pt.where(skew < 0, 1 - value, value))
        return pt.exp(mu + sigma * (variate * half - 1 / half))

    def support_point(rv: Tensor, size: Any, mu: Tensor, *_: Tensor) -> Tensor:
        return pt.full_like(rv, pt.exp(mu))

    rv_type = _by_inversion("LogPearsonIII", 3, icdf)
    rv_op = rv_type.rv_op


def _storms(z: Tensor, rare: Tensor, ratio: Tensor) -> tuple[Tensor, Tensor]:
    """The expected number of storms above `z`, and minus its slope."""
    ordinary, outlying = pt.exp(-z), rare * pt.exp(-z / ratio)
    return ordinary + outlying, ordinary + outlying / ratio


class TwoComponentGumbel(Continuous):
    """The larger of two Gumbel variables: `F = exp(-exp(-z) - rare * exp(-z / ratio))`."""

    @classmethod
    def dist(cls, mu: Any, sigma: Any, rare: Any, ratio: Any, **kwargs: Any) -> Tensor:
        return super().dist(_floats(mu, sigma, rare, ratio), **kwargs)

    def logp(value: Tensor, mu: Tensor, sigma: Tensor, rare: Tensor, ratio: Tensor) -> Tensor:
        above, slope = _storms((value - mu) / sigma, rare, ratio)
        return _within(above < np.inf, pt.log(slope / sigma) - above, -np.inf, sigma)

    def logcdf(value: Tensor, mu: Tensor, sigma: Tensor, rare: Tensor, ratio: Tensor) -> Tensor:
        above, _ = _storms((value - mu) / sigma, rare, ratio)
        return check_parameters(-above, sigma > 0, msg="sigma > 0")

    def icdf(value: Tensor, mu: Tensor, sigma: Tensor, rare: Tensor, ratio: Tensor) -> Tensor:
        wanted = pt.log(-pt.log(value))
        z = pt.maximum(-wanted, ratio * (pt.log(rare) - wanted))
        for _ in range(_NEWTON_STEPS):  # from below on a convex curve, so none overshoots
            above, slope = _storms(z, rare, ratio)
            z += (pt.log(above) - wanted) * above / slope
        return mu + sigma * z

    support_point = _at_mu
    rv_type = _by_inversion("TwoComponentGumbel", 4, icdf)
    rv_op = rv_type.rv_op
