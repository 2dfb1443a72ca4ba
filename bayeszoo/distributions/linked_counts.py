"""Binomial and multinomial counts given a linear predictor, accurate for rates far below 1e-12.

Counts are floats, since `pm.Data` would hold whole numbers in 32 bits. They must be whole,
unless some of the trials are not: then all are weights, as of rows that stand for many others.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import normal_lcdf
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param


def _is_count(value: Tensor, trials: Tensor) -> Tensor:
    return (value >= 0) & (pt.eq(value, pt.floor(value)) | pt.neq(trials, pt.floor(trials)).any())


def _floats(*values: Any) -> list[Tensor]:
    return [pt.as_tensor(value).astype("float64") for value in values]


class _BinomialRV(SymbolicRandomVariable):
    extended_signature = "[rng],[size],(),()->[rng],()"

    @staticmethod
    def log_cdf(eta: Tensor) -> Tensor:
        raise NotImplementedError

    @classmethod
    def rv_op(cls, trials: Tensor, eta: Tensor, *, size: Any = None, rng: Any = None) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        state, counts = pt.random.binomial(
            trials.astype("int64"), pt.exp(cls.log_cdf(eta)), size, rng=rng, return_next_rng=True
        )
        inputs = [rng, size, trials, eta]
        return cls(inputs=inputs, outputs=[state, counts.astype("float64")])(*inputs)

    @classmethod
    def log_mass(cls, value: Tensor, trials: Tensor, eta: Tensor) -> Tensor:
        rest = trials - value
        ways = pt.gammaln(trials + 1) - pt.gammaln(rest + 1) - pt.gammaln(value + 1)
        # The switch also keeps the huge terms of `ways` from being added to the others one by one.
        ways = pt.switch(_is_count(value, trials) & _is_count(rest, trials), ways, -np.inf)
        return ways + value * cls.log_cdf(eta) + rest * cls.log_cdf(-eta)


class LogitBinomialRV(_BinomialRV):
    name = "logit_binomial"
    _print_name = ("LogitBinomial", "\\operatorname{LogitBinomial}")

    @staticmethod
    def log_cdf(eta: Tensor) -> Tensor:
        return -pt.softplus(-eta)


class ProbitBinomialRV(_BinomialRV):
    name = "probit_binomial"
    _print_name = ("ProbitBinomial", "\\operatorname{ProbitBinomial}")

    @staticmethod
    def log_cdf(eta: Tensor) -> Tensor:
        return normal_lcdf(0.0, 1.0, eta)


class _Binomial(Continuous):
    rv_type = _BinomialRV

    @classmethod
    def dist(cls, trials: Any, eta: Any, **kwargs: Any) -> Tensor:
        return super().dist(_floats(trials, eta), **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)


class LogitBinomial(_Binomial):
    """Successes in so many `trials`, each with the log odds `eta`."""

    rv_type = LogitBinomialRV
    rv_op = LogitBinomialRV.rv_op
    logp = LogitBinomialRV.log_mass


class ProbitBinomial(_Binomial):
    """Successes in so many `trials`, each with the chance that a standard normal is below `eta`."""

    rv_type = ProbitBinomialRV
    rv_op = ProbitBinomialRV.rv_op
    logp = ProbitBinomialRV.log_mass


def _log_chances(eta: Tensor) -> Tensor:
    top = pt.maximum(eta.max(-1, keepdims=True), 0)
    log_total = top + pt.log1p(pt.expm1(-top) + pt.exp(eta - top).sum(-1, keepdims=True))
    return pt.concatenate([eta - log_total, -log_total], axis=-1)


class LogitMultinomialRV(SymbolicRandomVariable):
    name = "logit_multinomial"
    extended_signature = "[rng],[size],(n),(n,k)->[rng],(n,m)"
    _print_name = ("LogitMultinomial", "\\operatorname{LogitMultinomial}")

    @classmethod
    def rv_op(cls, trials: Tensor, eta: Tensor, *, size: Any = None, rng: Any = None) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        state, counts = pt.random.multinomial(
            trials.astype("int64"), pt.exp(_log_chances(eta)), rng=rng, return_next_rng=True
        )
        inputs = [rng, size, trials, eta]
        return cls(inputs=inputs, outputs=[state, counts.astype("float64")])(*inputs)


class LogitMultinomial(Continuous):
    """A (row, outcome) table of counts, whose last column is the reference. The density is by row.

    Parameters
    ----------
    trials
        Each row's total.
    eta
        The log odds against the reference, with a column for each other outcome; or one such row.
    """

    rv_type = LogitMultinomialRV
    rv_op = LogitMultinomialRV.rv_op

    @classmethod
    def dist(cls, trials: Any, eta: Any, **kwargs: Any) -> Tensor:
        trials, eta = _floats(trials, eta)
        if trials.ndim != 1 or eta.ndim not in (1, 2):
            raise ValueError("LogitMultinomial needs trials by row, and log odds by outcome.")
        by_row = eta if eta.ndim == 2 else eta + pt.zeros_like(trials)[:, None]
        return super().dist([trials, by_row], **kwargs)

    def support_point(rv: Tensor, _size: Any, trials: Tensor, eta: Tensor) -> Tensor:
        return pt.concatenate([pt.zeros_like(eta), trials[:, None]], axis=-1)

    def logp(value: Tensor, trials: Tensor, eta: Tensor) -> Tensor:
        ways = pt.gammaln(trials + 1) - pt.gammaln(value + 1).sum(-1)
        valid = _is_count(value, trials).all(-1) & pt.eq(value.sum(-1), trials)
        return pt.switch(valid, ways, -np.inf) + (value * _log_chances(eta)).sum(-1)
