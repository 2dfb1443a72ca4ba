"""Stick-breaking priors on weights."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.continuous import PositiveContinuous
from pymc.distributions.dist_math import betaln, check_parameters
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param


def stick_shapes(alpha: Tensor, discount: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
    """The Beta shapes of the fraction broken off at each `position`, from 1."""
    return 1 - discount, alpha + discount * position


class SticksRV(SymbolicRandomVariable):
    name = "sticks"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("Sticks", "\\operatorname{Sticks}")

    @classmethod
    def rv_op(
        cls, alpha: Any, discount: Any, position: Any, *, size: Any = None, rng: Any = None
    ) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        shape = size if isinstance(size, Tensor) else position.shape
        logs, state = [], rng
        # The logs of two gamma draws, which stay finite for the smallest shapes.
        for beta_shape in stick_shapes(alpha, discount, position):
            state, gamma = pt.random.gamma(
                beta_shape + 1, scale=1.0, size=shape, rng=state, return_next_rng=True
            )
            state, wait = pt.random.exponential(size=shape, rng=state, return_next_rng=True)
            logs.append(pt.log(gamma) - wait / beta_shape)
        inputs = [rng, size, alpha, discount, position]
        return cls(inputs=inputs, outputs=[state, pt.softplus(logs[0] - logs[1])])(*inputs)


class Sticks(PositiveContinuous):
    """The sticks of a Pitman-Yor process, or with no discount of a Dirichlet process.

    Stick k is `-log(1 - v_k)` with `v_k ~ Beta(1 - discount, alpha + k discount)`, k = 1, 2, ...
    Held this way it stays finite at small `alpha`, where `v_k` rounds to 1. `stick_weights` turns
    n sticks into n + 1 weights. Give their number by `dims` or `shape`.

    Parameters
    ----------
    alpha
        The concentration, a positive number.
    discount
        A number in [0, 1).
    """

    rv_type = SticksRV
    rv_op = SticksRV.rv_op

    @classmethod
    def dist(cls, alpha: Any, discount: Any = 0.0, *, shape: Any, **kwargs: Any) -> Tensor:
        count = pt.as_tensor(shape[-1] if isinstance(shape, tuple | list) else shape, dtype="int64")
        scalars = [pt.as_tensor(value, ndim=0).astype("float64") for value in (alpha, discount)]
        return super().dist([*scalars, pt.arange(1, count + 1)], shape=shape, **kwargs)

    def support_point(
        rv: Tensor, _size: Any, alpha: Tensor, discount: Tensor, position: Tensor
    ) -> Tensor:
        a, b = stick_shapes(alpha, discount, position)
        return pt.zeros_like(rv) + pt.log1p(a / b)

    def logp(value: Tensor, alpha: Tensor, discount: Tensor, position: Tensor) -> Tensor:
        a, b = stick_shapes(alpha, discount, position)
        terms = (a - 1) * pt.log(-pt.expm1(-value)) - b * value - betaln(a, b)
        return check_parameters(
            pt.switch(value > 0, terms, -float("inf")),
            alpha > 0,
            discount >= 0,
            discount < 1,
            msg="alpha > 0, 0 <= discount < 1",
        )


def stick_weights(sticks: Tensor) -> Tensor:
    """The weights that a vector of `Sticks` breaks off, and last what they leave. They sum to 1."""
    log_taken = pt.concatenate([pt.log(-pt.expm1(-sticks)), [0.0]])
    return pt.exp(log_taken - pt.concatenate([[0.0], pt.cumsum(sticks)]))
