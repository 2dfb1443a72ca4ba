"""A mixture of Gaussian process regressions, each curve held as weights on a finite basis."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from bayeszoo.distributions.categories import categorical

REACH = 1.75
"""Length scales by which the sines' domain exceeds the box. Its edge then errs by 0.2%."""

JITTER = 1e-6
"""Added to the diagonal of the inducing points' kernel matrix."""


class Basis(NamedTuple):
    """Functions whose products sum to about a squared-exponential kernel of variance 1."""

    knots: np.ndarray  # (function, covariate): the sines' orders, or the inducing points
    box: np.ndarray  # the covariates' lows and highs; no rows for inducing points

    @classmethod
    def hilbert(cls, box: Any, size: int) -> "Basis":
        """The `size` slowest products of sines, valid between `box = (lows, highs)`.

        Their domain grows with the length scale, so a long one costs no accuracy.
        """
        box = np.array(box, float).reshape(2, -1)
        most = min(size, int(2 * size ** (1 / box.shape[1])) + 1)
        orders = np.array(list(product(range(1, most + 1), repeat=box.shape[1])), float)
        return cls(orders[np.argsort((orders**2).sum(1), kind="stable")[:size]], box)

    @classmethod
    def inducing(cls, points: Any) -> "Basis":
        """The process as far as its values at the (point, covariate) `points` determine it."""
        knots = np.array(points, float).reshape(len(points), -1)
        return cls(knots, np.empty((0, knots.shape[1])))

    def leading(self, size: int | None) -> "Basis":
        """The first `size` functions, none of which depends on those after it."""
        return self._replace(knots=self.knots[:size])


def _kernel(first: Any, second: Any, length: Tensor) -> Tensor:
    """(component, first, second)."""
    squares = (first[:, None] - second[None]) ** 2
    return pt.exp(-0.5 * pt.tensordot(length**-2, squares, axes=[[1], [2]]))


def unit_curves(x: Tensor, length: Tensor, coefficients: Tensor, basis: Basis) -> Tensor:
    """(row, component): curves of amplitude 1. Outside a Hilbert basis's box they are NaN."""
    knots, box = basis
    if not len(box):
        factor = pt.linalg.cholesky(_kernel(knots, knots, length) + JITTER * np.eye(len(knots)))
        weights = pt.linalg.solve_triangular(factor.mT, coefficients, lower=False, b_ndim=1)
        return (_kernel(x, knots, length) * weights[:, None]).sum(-1).T
    half, terms = (box[1] - box[0]) / 2 + REACH * length, coefficients
    for d, orders in enumerate(knots.T):
        share = (length / half)[:, d, None]
        terms *= pt.sqrt(np.sqrt(2 * np.pi) * share) * pt.exp(-((np.pi / 4 * share * orders) ** 2))
    for d, orders in enumerate(knots.T.astype(int)):
        angle = np.pi / 2 * (1 + (x[:, d, None] - box[:, d].mean()) / half[:, d])
        terms *= pt.sin(angle[..., None] * np.arange(1, orders.max() + 1))[..., orders - 1]
    inside = ((box[0] <= x) & (x <= box[1])).all(-1, keepdims=True)
    return terms.sum(-1) + pt.switch(inside, 0.0, np.nan)


def _means(intercept: Tensor, amplitude: Tensor, *curve: Tensor) -> Tensor:
    length, coefficients, x, knots, box = curve
    return intercept + amplitude * unit_curves(x, length, coefficients, Basis(knots.data, box.data))


class CurveMixtureRV(SymbolicRandomVariable):
    name = "curve_mixture"
    extended_signature = "[rng],[size],(k),(k),(k),(k),(k,d),(k,m),(d),(m,d),(b,d)->[rng],()"
    _print_name = ("CurveMixture", "\\operatorname{CurveMixture}")

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Any:
        weights, sigma, *curve = parameters
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        means = _means(*curve)
        shape = size if isinstance(size, Tensor) else means.shape[:1]
        state, label = categorical(weights, size=shape, rng=rng, return_next_rng=True)
        centre = means[pt.arange(means.shape[0]), label]
        state, drawn = pt.random.normal(centre, sigma[label], rng=state, return_next_rng=True)
        inputs = [rng, size, *parameters]
        return cls(inputs=inputs, outputs=[state, drawn])(*inputs)


class CurveMixture(Continuous):
    """Outcomes that each lie about one of several curves, with the row's label summed out.

    Curve k is `intercept[k] + amplitude[k] basis(x, length[k]) @ coefficients[k]`. With standard
    normal coefficients it is close to a Gaussian process with a squared-exponential kernel.

    Parameters
    ----------
    weights
        Shaped (component,).
    x
        The covariates, (row, covariate).
    basis
        A `Basis`.
    coefficients
        Shaped (component, function).
    intercept, amplitude, sigma
        Each curve's level, its height and its noise's sd; (component,), or one for all.
    length
        The length scales; anything that broadcasts to (component, covariate).
    """

    rv_type = CurveMixtureRV
    rv_op = CurveMixtureRV.rv_op

    @classmethod
    def dist(
        cls,
        weights: Any,
        x: Any,
        basis: Basis,
        *,
        coefficients: Any,
        intercept: Any,
        amplitude: Any,
        length: Any,
        sigma: Any,
        **kwargs: Any,
    ) -> Tensor:
        weights, x = pt.as_tensor(weights, ndim=1), pt.as_tensor(x, ndim=2)
        slots, (functions, covariates) = weights.shape[0], basis.knots.shape

        def full(value: Any, *core: int) -> Tensor:
            return pt.full((slots, *core), pt.as_tensor(value).astype("float64"))

        vectors = map(full, (sigma, intercept, amplitude))
        matrices = full(length, covariates), full(coefficients, functions)
        return super().dist([weights, *vectors, *matrices, x, *map(pt.constant, basis)], **kwargs)

    def support_point(rv: Tensor, _size: Any, weights: Tensor, _: Tensor, *curve: Tensor) -> Tensor:
        return pt.zeros_like(rv) + weights @ curve[0]

    def logp(value: Tensor, weights: Tensor, sigma: Tensor, *curve: Tensor) -> Tensor:
        z = (value[..., None] - _means(*curve)) / sigma
        joint = pt.log(weights) - pt.log(sigma) - 0.5 * z**2 - 0.5 * np.log(2 * np.pi)
        return check_parameters(
            pt.logsumexp(joint, axis=-1),
            weights >= 0,
            pt.isclose(weights.sum(), 1),
            sigma > 0,
            curve[2] > 0,
            msg="weights >= 0, sum(weights) == 1, sigma > 0, length > 0",
        )
