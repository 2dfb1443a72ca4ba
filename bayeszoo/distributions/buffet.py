"""The Indian buffet process, truncated."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import betaln, check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param


class BuffetRV(SymbolicRandomVariable):
    name = "buffet"
    extended_signature = "[rng],[size],(),(n),(k)->[rng],(n,k)"
    _print_name = ("Buffet", "\\operatorname{Buffet}")

    @classmethod
    def rv_op(
        cls, alpha: Tensor, eligible: Tensor, slots: Tensor, *, size: Any = None, rng: Any = None
    ) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        rows, width = eligible.shape[0], slots.shape[0]
        # A Beta(a, 1) share is exp(-wait / a).
        state, wait = pt.random.exponential(size=(width,), rng=rng, return_next_rng=True)
        state, luck = pt.random.exponential(size=(rows, width), rng=state, return_next_rng=True)
        on = (luck > wait * width / alpha) & pt.neq(eligible, 0)[:, None]
        inputs = [rng, size, alpha, eligible, slots]
        return cls(inputs=inputs, outputs=[state, on.astype("int8")])(*inputs)


class Buffet(Discrete):
    """A (row, feature) matrix of zeros and ones from the Indian buffet process with K slots.

    Feature k has a share `Beta(alpha / K, 1)`, which is integrated out, and each row takes it with
    that probability. Give the rows and K by `dims` or `shape`. As K grows, a row has
    Poisson(alpha) features, and n rows use Poisson(alpha (1 + 1/2 + ... + 1/n)) in all.

    Parameters
    ----------
    alpha
        A positive number.
    eligible
        Shaped (row,): true for the rows that may take features; by default all.
    """

    rv_type = BuffetRV
    rv_op = BuffetRV.rv_op

    @classmethod
    def dist(cls, alpha: Any, eligible: Any = None, *, shape: Any = None, **kwargs: Any) -> Tensor:
        if not isinstance(shape, tuple | list) or len(shape) != 2:
            raise ValueError("Buffet needs `dims` or `shape` of two entries: rows and features.")
        rows, width = (pt.as_tensor(size, dtype="int64") for size in shape)
        eligible = pt.ones((rows,), "int8") if eligible is None else pt.as_tensor(eligible, ndim=1)
        alpha = pt.as_tensor(alpha, ndim=0).astype("float64")
        return super().dist([alpha, eligible, pt.arange(width)], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, alpha: Tensor, eligible: Tensor, slots: Tensor) -> Tensor:
        allowed, shape = pt.neq(eligible, 0), alpha / slots.shape[0]
        sizes, rows = value.sum(-2).astype("float64"), allowed.sum()
        logp = (betaln(sizes + shape, rows - sizes + 1) + pt.log(shape)).sum(-1)
        valid = (pt.eq(value, 0) | (pt.eq(value, 1) & allowed[:, None])).all(axis=(-2, -1))
        return check_parameters(pt.switch(valid, logp, -np.inf), alpha > 0, msg="alpha > 0")
