"""The largest atoms of the stable-beta process, which is behind the three-parameter buffet."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.dist_math import betaln, check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.scan import until
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

# Takahasi and Mori's double exponential rule, before it is mapped to an interval.
_GRID = np.arange(-56, 57) / 16
_NODES, _LOG_WEIGHTS = 2 * np.sinh(_GRID), np.log(np.cosh(_GRID) / 8)


def log_intensity(logit: Tensor, c: Tensor, sigma: Tensor) -> Tensor:
    """Log of the number of atoms per unit of logit, at alpha = 1."""
    return -sigma * logit - c * pt.softplus(logit) - betaln(1 - sigma, c + sigma)


def log_tail(logit: Tensor, c: Tensor, sigma: Tensor) -> Tensor:
    """Log of the expected number of atoms above each `logit`, at alpha = 1.

    The closed form divides by sigma, so this integrates, on each side of the intensity's bend.
    """
    low = pt.as_tensor(logit)[..., None]
    width = pt.maximum(-pt.log1p(c + sigma) - low, 1.0)
    near = log_intensity(low + width * pt.sigmoid(_NODES), c, sigma)
    near += pt.log(width) - 2 * np.logaddexp(0, _NODES)
    far = log_intensity(low + width + np.exp(_NODES), c, sigma)
    terms = pt.concatenate([near, far], axis=-1) + np.tile(_NODES + _LOG_WEIGHTS, 2)
    top = terms.max(-1)
    return top + pt.log(pt.exp(terms - top[..., None]).sum(-1))


def _logits_at(log_tails: Tensor, c: Tensor, sigma: Tensor) -> Tensor:
    """The inverse of `log_tail`. Newton's method cannot fail, since it curves one way only."""

    def improve(logits: Tensor, target: Tensor, c: Tensor, sigma: Tensor) -> tuple[Tensor, Any]:
        tail = log_tail(logits, c, sigma)
        step = (tail - target) * pt.exp(tail - log_intensity(logits, c, sigma))
        return logits + step, until(abs(tail - target).max() < 1e-7)

    start = pt.zeros_like(log_tails) - pt.log1p(c + sigma)
    given = [log_tails, c, sigma]
    return pytensor.scan(improve, None, start, given, n_steps=100, return_updates=False)[-1]


class StableBetaRV(SymbolicRandomVariable):
    name = "stable_beta"
    extended_signature = "[rng],[size],(),(),(),(k)->[rng],(k)"
    _print_name = ("StableBeta", "\\operatorname{StableBeta}")

    @classmethod
    def rv_op(
        cls, alpha: Any, c: Any, sigma: Any, slots: Any, *, size: Any = None, rng: Any = None
    ) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        state, waits = pt.random.exponential(size=slots.shape, rng=rng, return_next_rng=True)
        state, order = pt.random.uniform(size=slots.shape, rng=state, return_next_rng=True)
        logits = _logits_at(pt.log(waits.cumsum() / alpha), c, sigma)[order.argsort()]
        inputs = [rng, size, alpha, c, sigma, slots]
        return cls(inputs=inputs, outputs=[state, logits])(*inputs)


class StableBeta(Continuous):
    """The logits of the K largest atoms of a stable-beta process, in random order.

    The atoms are a Poisson process on (0, 1) with intensity
    `alpha p^(-1 - sigma) (1 - p)^(c + sigma - 1) / B(1 - sigma, c + sigma)`. Give K by `dims` or
    `shape`. With c = 1 and sigma = 0 they are the shares of the Indian buffet process.

    Parameters
    ----------
    alpha
        The expected sum of all the atoms, a positive number.
    c
        The concentration, above `-sigma`. The larger it is, the more atoms share that sum.
    sigma
        The stability, in [0, 1). The atom of rank k falls off as `k^(-1 / sigma)`.
    """

    rv_type = StableBetaRV
    rv_op = StableBetaRV.rv_op

    @classmethod
    def dist(
        cls, alpha: Any, c: Any = 1.0, sigma: Any = 0.0, *, shape: Any = None, **kwargs: Any
    ) -> Tensor:
        sizes = shape if isinstance(shape, tuple | list) else [shape]
        if shape is None or len(sizes) != 1:
            raise ValueError("StableBeta needs `dims` or `shape` of one entry: the atoms.")
        scalars = [pt.as_tensor(value, ndim=0).astype("float64") for value in (alpha, c, sigma)]
        return super().dist([*scalars, pt.arange(pt.as_tensor(sizes[0], dtype="int64"))], **kwargs)

    def support_point(
        rv: Tensor, _size: Any, alpha: Tensor, c: Tensor, sigma: Tensor, slots: Tensor
    ) -> Tensor:
        return _logits_at(pt.log((slots + 1) / alpha), c, sigma)

    def logp(value: Tensor, alpha: Tensor, c: Tensor, sigma: Tensor, slots: Tensor) -> Tensor:
        atoms = (pt.log(alpha / (slots + 1)) + log_intensity(value, c, sigma)).sum(-1)
        return check_parameters(
            atoms - alpha * pt.exp(log_tail(value.min(-1), c, sigma)),
            alpha > 0,
            sigma >= 0,
            sigma < 1,
            c > -sigma,
            msg="alpha > 0, 0 <= sigma < 1, c > -sigma",
        )
