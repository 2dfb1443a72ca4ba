"""Laws of counts that arrive in batches. They need kernels, which `distributions` may not use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable

from bayeszoo.distributions.log_draws import draw_states
from bayeszoo.inference.kernels.batches.panjer import log_masses, some_order
from bayeszoo.inference.nodes import KernelNode


def _pulled(inputs: Sequence[Any], outputs: Sequence[Any], cotangent: Any) -> list[Any]:
    return [cotangent * outputs[1], cotangent @ outputs[2]]


_masses = KernelNode(log_masses, "(n),(j),(n),(n),()->(n),(n),(n,j)", _pulled, integers=[2, 3, 4])
_some_order = KernelNode(some_order, "(n),(k),(n)->(),(n),(k)", integers=[2])


def _logs(value: Any, scale: Any, rates: Any, width: Any, summed: bool) -> Tensor:
    if summed:  # the cdf is 1 long before this, and `value` may be huge
        batches = scale * rates.sum()
        value = pt.floor(pt.clip(value, -1, width * (batches + 40 * pt.sqrt(batches) + 200)))
    value, scale, width = pt.broadcast_arrays(value, scale, width)
    logs = _masses(scale.ravel(), rates, width.ravel(), value.ravel(), int(summed))[0]
    return pt.specify_shape(logs.reshape(value.shape, ndim=value.ndim), value.type.shape)


def draw_counts(rng: np.random.Generator, scale: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Counts shaped as `scale`. Batches of size j arrive at `scale * rates[..., j - 1]`."""
    counts = np.zeros(np.shape(scale), np.int64)
    for j in range(rates.shape[-1]):
        counts += (j + 1) * rng.poisson(scale * rates[..., j])
    return counts


def order_rates(k: np.ndarray) -> np.ndarray:
    """By (..., size), the rates of batches that give counts of order `k` a mean of 1."""
    k = np.asarray(k, float)[..., None]
    return (np.arange(k.max(initial=1)) < k) * 2 / (k * (k + 1))


class PoissonOrderKRV(RandomVariable):
    name = "poisson_order_k"
    signature = "(),()->()"
    dtype = "int64"
    _print_name = ("PoissonOrderK", "\\operatorname{PoissonOrderK}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, k: Any, mu: Any, size: Any) -> np.ndarray:
        shape = np.broadcast_shapes(size or (), np.shape(k), np.shape(mu))
        return draw_counts(rng, np.broadcast_to(mu, shape), order_rates(k))


def _of_order(value: Any, k: Tensor, mu: Tensor, summed: bool) -> Tensor:
    size = pt.maximum(k, 1).astype("float64")
    logs = _logs(value, 2 * mu / (size * (size + 1)), pt.ones((pt.maximum(k.max(), 1),)), k, summed)
    return check_parameters(logs, k >= 1, mu >= 0, msg="k >= 1, mu >= 0")


class PoissonOrderK(Discrete):
    """The sum over j = 1, ..., `k` of j times a Poisson(`lam`) count.

    Give `lam`, or the mean `mu = lam k (k + 1) / 2`. The variance is `mu (2 k + 1) / 3`. A mass
    takes time in proportion to the count times `k`.
    """

    rv_op = PoissonOrderKRV()

    @classmethod
    def dist(cls, k: Any, mu: Any = None, lam: Any = None, **kwargs: Any) -> Tensor:
        if (mu is None) == (lam is None):
            raise ValueError("PoissonOrderK takes either mu or lam.")
        if (k := pt.as_tensor(k)).dtype.startswith("float"):
            raise ValueError("The order k must be of an integer type.")
        k = k.astype("int64")
        mu = pt.cast(mu, "float64") if lam is None else pt.cast(lam, "float64") * k * (k + 1) / 2
        return super().dist([k, mu], **kwargs)

    def support_point(rv: Tensor, size: Any, k: Tensor, mu: Tensor) -> Tensor:
        return pt.zeros_like(rv) + pt.floor(mu).astype("int64")

    def logp(value: Tensor, k: Tensor, mu: Tensor) -> Tensor:
        return _of_order(value, k, mu, summed=False)

    def logcdf(value: Tensor, k: Tensor, mu: Tensor) -> Tensor:
        return _of_order(value, k, mu, summed=True)


class CompoundPoissonRV(RandomVariable):
    name = "compound_poisson"
    signature = "(),(j)->()"
    dtype = "int64"
    _print_name = ("CompoundPoisson", "\\operatorname{CompoundPoisson}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, mu: Any, w: Any, size: Any) -> np.ndarray:
        shape = np.broadcast_shapes(size or (), np.shape(mu), w.shape[:-1])
        rates = w / (w @ np.arange(1, w.shape[-1] + 1))[..., None]
        return draw_counts(rng, np.broadcast_to(mu, shape), rates)


def _of_weights(value: Any, mu: Tensor, w: Tensor, summed: bool) -> Tensor:
    width = w.shape[-1]
    rates = w.ravel() / (w.ravel() @ pt.arange(1, width + 1))
    logs = _logs(value, mu, rates, width, summed)
    return check_parameters(logs, mu >= 0, w >= 0, msg="mu >= 0, w >= 0")


class CompoundPoisson(Discrete):
    """A count of mean `mu`, whose batches have size j with chance in proportion to `w[j - 1]`."""

    rv_op = CompoundPoissonRV()

    @classmethod
    def dist(cls, mu: Any, w: Any, **kwargs: Any) -> Tensor:
        if (w := pt.cast(w, "float64")).ndim != 1:
            raise ValueError("The weights w must be one vector.")
        return super().dist([pt.cast(mu, "float64"), w], **kwargs)

    def support_point(rv: Tensor, size: Any, mu: Tensor, w: Tensor) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, mu: Tensor, w: Tensor) -> Tensor:
        return _of_weights(value, mu, w, summed=False)

    def logcdf(value: Tensor, mu: Tensor, w: Tensor) -> Tensor:
        return _of_weights(value, mu, w, summed=True)


class PoissonSomeOrderRV(RandomVariable):
    name = "poisson_some_order"
    signature = "(n),(k)->(n)"
    dtype = "int64"
    _print_name = ("PoissonSomeOrder", "\\operatorname{PoissonSomeOrder}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, mu: Any, p: Any, size: Any) -> np.ndarray:
        batch = np.broadcast_shapes(size or (), mu.shape[:-1], p.shape[:-1])
        with np.errstate(divide="ignore"):
            k = 1 + draw_states(rng, np.broadcast_to(np.log(p), (*batch, p.shape[-1])))
        means = np.broadcast_to(mu, (*batch, mu.shape[-1]))
        return draw_counts(rng, means, order_rates(k)[..., None, :])


class PoissonSomeOrder(Discrete):
    """`PoissonOrderK` counts of means `mu` that share one k, of chance in proportion to `p[k - 1]`.

    The density is joint, with k summed out.
    """

    rv_op = PoissonSomeOrderRV()

    @classmethod
    def dist(cls, mu: Any, p: Any, **kwargs: Any) -> Tensor:
        return super().dist([pt.cast(mu, "float64"), pt.cast(p, "float64")], **kwargs)

    def support_point(rv: Tensor, size: Any, mu: Tensor, p: Tensor) -> Tensor:
        return pt.zeros_like(rv) + pt.floor(mu).astype("int64")

    def logp(value: Tensor, mu: Tensor, p: Tensor) -> Tensor:
        mu, value = pt.broadcast_arrays(mu, value)
        logp = _some_order(mu, pt.log(p / p.sum(-1, keepdims=True)), value)[0]
        return check_parameters(logp, mu >= 0, p >= 0, msg="mu >= 0, p >= 0")
