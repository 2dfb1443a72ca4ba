"""The Markov Indian buffet process: features that switch on and off along each series."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

INITIALS = ("off", "on", "stationary")
"""A distribution holds its `initial` as a place in this tuple."""


def _odds(log_gain: Tensor, stay: Tensor, initial: Tensor) -> Tensor:
    """Log odds of being on, in the order of `INITIALS`: after off, after on, and at a start."""
    log_loss = pt.log1p(-stay)
    odds = pt.stack(
        [log_gain - pt.log1mexp(log_gain), pt.log(stay) - log_loss, log_gain - log_loss]
    )
    return pt.stack([odds[0], odds[1], odds[initial]])


def _continues(follows: Tensor) -> Tensor:
    return (pt.neq(follows, 0) & (pt.arange(follows.shape[0]) > 0))[:, None]


class MarkovBuffetRV(SymbolicRandomVariable):
    name = "markov_buffet"
    extended_signature = "[rng],[size],(k),(k),(n),()->[rng],(n,k)"
    _print_name = ("MarkovBuffet", "\\operatorname{MarkovBuffet}")

    @classmethod
    def rv_op(
        cls,
        log_gain: Tensor,
        stay: Tensor,
        follows: Tensor,
        initial: Tensor,
        *,
        size: Any = None,
        rng: Any = None,
    ) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        shape = follows.shape[0], stay.shape[0]
        state, luck = pt.random.logistic(size=shape, rng=rng, return_next_rng=True)
        odds = _odds(log_gain, stay, initial)
        if_off, if_on = (
            (luck < pt.where(_continues(follows), odds[before], odds[2])).T.ravel()
            for before in (0, 1)
        )
        # No loop is needed: where the two agree the past is forgotten, and from there each step
        # either copies the state or flips it.
        forgets, flips = pt.eq(if_off, if_on), pt.cumsum(if_off.astype("int64"))
        earlier = (flips - if_off)[pt.flatnonzero(forgets)][pt.cumsum(forgets.astype("int64")) - 1]
        on = ((flips - earlier) % 2).reshape(shape[::-1]).T
        inputs = [rng, size, log_gain, stay, follows, initial]
        return cls(inputs=inputs, outputs=[state, on.astype("int8")])(*inputs)


class MarkovBuffet(Discrete):
    """A (row, feature) matrix of zeros and ones whose columns are Markov chains down the rows.

    With K features and `-log_gain ~ Exponential(alpha / K)`, which makes the probability of a gain
    Beta(alpha / K, 1), this is the truncated Markov Indian buffet process. That probability is
    given as a log because an unused feature's underflows.

    Parameters
    ----------
    log_gain
        Shaped (feature,): the log probability that a feature that is off switches on.
    stay
        The probability that a feature that is on stays on: one number, or one by feature.
    follows
        Shaped (row,): true where a row continues the series of the row before it.
    initial
        The state just before each series: "off", "on", or drawn from the "stationary" law.
    """

    rv_type = MarkovBuffetRV
    rv_op = MarkovBuffetRV.rv_op

    @classmethod
    def dist(
        cls, log_gain: Any, stay: Any, follows: Any, initial: str = "stationary", **kwargs: Any
    ) -> Tensor:
        if initial not in INITIALS:
            raise ValueError(
                f"MarkovBuffet's `initial` must be one of {INITIALS}, not {initial!r}."
            )
        log_gain = pt.as_tensor(log_gain, ndim=1).astype("float64")
        stay = pt.as_tensor(stay).astype("float64")
        stay = stay if stay.ndim else pt.full(log_gain.shape, stay)
        given = [
            log_gain,
            stay,
            pt.as_tensor(follows, ndim=1),
            pt.as_tensor(INITIALS.index(initial)),
        ]
        return super().dist(given, **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(
        value: Tensor, log_gain: Tensor, stay: Tensor, follows: Tensor, initial: Tensor
    ) -> Tensor:
        odds, before = _odds(log_gain, stay, initial), pt.roll(value, 1, axis=-2)
        odds = pt.where(_continues(follows), pt.where(before, odds[1], odds[0]), odds[2])
        logp = -pt.softplus(pt.where(value, -odds, odds)).sum((-2, -1))
        valid = (pt.eq(value, 0) | pt.eq(value, 1)).all(axis=(-2, -1))
        return check_parameters(
            pt.switch(valid, logp, -np.inf),
            log_gain < 0,
            (stay > 0) & (stay < 1),
            msg="log_gain < 0, 0 < stay < 1",
        )
