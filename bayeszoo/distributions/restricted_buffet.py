"""Buffets given their features' logits, with or without a law for a row's number of features."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from bayeszoo.distributions.categories import categorical

_LOG_ZERO = -1e300  # finite, so that no gradient is NaN


def log_symmetric(logits: Tensor) -> Tensor:
    """(k, J): log of the sum, over all sets of J among the first k features, of their joint odds.

    These are the elementary symmetric polynomials of the odds.
    """

    def extend(logit: Tensor, without: Tensor) -> Tensor:
        taken = pt.concatenate([[_LOG_ZERO], without[:-1] + logit])
        gap = taken - without
        return pt.where(gap > 0, taken + pt.softplus(-gap), without + pt.softplus(gap))

    none = pt.concatenate([[0.0], pt.full(logits.shape, _LOG_ZERO)])
    return pt.concatenate([none[None], pytensor.scan(extend, logits, none, return_updates=False)])


def _log_negative_binomial(logits: Tensor, mean: Tensor, dispersion: Tensor) -> Tensor:
    totals = pt.arange(logits.shape[0] + 1)
    logs = pt.gammaln(totals + dispersion) - pt.gammaln(totals + 1.0)
    return pt.special.log_softmax(logs - totals * pt.log1p(dispersion / mean), axis=-1)


def _draw(rng: Any, rows: Tensor, logits: Tensor, f: Tensor) -> list[Any]:
    """Draw each row's total, then decide its features from the last, given how many are left."""

    def decide(luck: Tensor, before: Tensor, upto: Tensor, left: Tensor) -> Any:
        on = luck < upto[left] - before[left]
        return left - on, on.astype("int8")

    rng, totals = categorical(f, size=rows.shape, rng=rng, return_next_rng=True)
    size = logits.shape[0], rows.shape[0]
    rng, luck = pt.random.exponential(size=size, rng=rng, return_next_rng=True)
    table = log_symmetric(logits)[::-1]
    steps = [luck, table[1:], table[:-1]]
    _, on = pytensor.scan(decide, steps, [totals, None], return_updates=False)
    return [rng, on[::-1].T]


def _logp(value: Tensor, logits: Tensor, by_total: Tensor) -> Tensor:
    logp = (value * logits).sum(-1) + by_total[pt.neq(value, 0).sum(-1)]
    return pt.switch((pt.eq(value, 0) | pt.eq(value, 1)).all(-1), logp, -np.inf).sum(-1)


class _GivenLogitsRV(SymbolicRandomVariable):
    @staticmethod
    def draw(rng: Any, rows: Tensor, logits: Tensor, *f: Tensor) -> list[Any]:
        raise NotImplementedError

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Any:
        inputs = [normalize_rng_param(rng), normalize_size_param(size), *parameters]
        return cls(inputs=inputs, outputs=cls.draw(inputs[0], *parameters))(*inputs)


def _rows_and_logits(name: str, logits: Any, shape: Any) -> list[Tensor]:
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise ValueError(f"{name} needs `dims` or `shape` of two entries: rows and features.")
    rows = pt.arange(pt.as_tensor(shape[0], dtype="int64"))
    return [rows, pt.as_tensor(logits, ndim=1).astype("float64")]


class ThreeParameterBuffetRV(_GivenLogitsRV):
    name = "three_parameter_buffet"
    extended_signature = "[rng],[size],(n),(k)->[rng],(n,k)"
    _print_name = ("ThreeParameterBuffet", "\\operatorname{ThreeParameterBuffet}")

    @staticmethod
    def draw(rng: Any, rows: Tensor, logits: Tensor, *f: Tensor) -> list[Any]:
        size = rows.shape[0], logits.shape[0]
        rng, luck = pt.random.logistic(size=size, rng=rng, return_next_rng=True)
        return [rng, (luck < logits).astype("int8")]


class ThreeParameterBuffet(Discrete):
    """A (row, feature) matrix of zeros and ones from Teh and Gorur's three-parameter buffet.

    Each row takes each feature with its own probability. Give the rows by `dims` or `shape`.

    Parameters
    ----------
    logits
        Shaped (feature,): a `StableBeta`, which holds the three parameters.
    """

    rv_type = ThreeParameterBuffetRV
    rv_op = ThreeParameterBuffetRV.rv_op

    @classmethod
    def dist(cls, logits: Any, *, shape: Any = None, **kwargs: Any) -> Tensor:
        return super().dist(_rows_and_logits(cls.__name__, logits, shape), **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, _rows: Tensor, logits: Tensor) -> Tensor:
        return _logp(value, logits, pt.full((logits.shape[0] + 1,), -pt.softplus(logits).sum()))


class RestrictedBuffetRV(_GivenLogitsRV):
    name = "restricted_buffet"
    extended_signature = "[rng],[size],(n),(k),(j)->[rng],(n,k)"
    _print_name = ("RestrictedBuffet", "\\operatorname{RestrictedBuffet}")

    @staticmethod
    def draw(rng: Any, rows: Tensor, logits: Tensor, *f: Tensor) -> list[Any]:
        return _draw(rng, rows, logits, f[0])


class RestrictedBuffet(Discrete):
    """A (row, feature) matrix of zeros and ones whose rows' totals follow any law f.

    A row draws its total J from f, and then a set of J features in proportion to the product of
    their odds (Doshi-Velez and Williamson's restricted buffet). Give the rows by `dims` or `shape`.

    Parameters
    ----------
    logits
        Shaped (feature,), such as a `StableBeta`. Adding one number to them all changes nothing.
    f
        The probabilities of 0, 1, 2, ... features, up to K at most.
    """

    rv_type = RestrictedBuffetRV
    rv_op = RestrictedBuffetRV.rv_op

    @classmethod
    def dist(cls, logits: Any, f: Any, *, shape: Any = None, **kwargs: Any) -> Tensor:
        rows, logits = _rows_and_logits(cls.__name__, logits, shape)
        f = pt.as_tensor(f, ndim=1).astype("float64")
        padded = pt.zeros((logits.shape[0] + 1,))[: f.shape[0]].set(f)
        return super().dist([rows, logits, padded], **kwargs)

    def support_point(rv: Tensor, _size: Any, _rows: Tensor, logits: Tensor, f: Tensor) -> Tensor:
        return pt.zeros_like(rv) + (pt.arange(logits.shape[0]) < (f > 0).argmax())

    def logp(value: Tensor, _rows: Tensor, logits: Tensor, f: Tensor) -> Tensor:
        logp = _logp(value, logits, pt.log(f) - log_symmetric(logits)[-1])
        return check_parameters(logp, f >= 0, pt.isclose(f.sum(), 1), msg="f >= 0, sum(f) = 1")


class NegativeBinomialBuffetRV(_GivenLogitsRV):
    name = "negative_binomial_buffet"
    extended_signature = "[rng],[size],(n),(k),(),()->[rng],(n,k)"
    _print_name = ("NegativeBinomialBuffet", "\\operatorname{NegativeBinomialBuffet}")

    @staticmethod
    def draw(rng: Any, rows: Tensor, logits: Tensor, *f: Tensor) -> list[Any]:
        return _draw(rng, rows, logits, pt.exp(_log_negative_binomial(logits, *f)))


class NegativeBinomialBuffet(Discrete):
    """A `RestrictedBuffet` whose f is a negative binomial, renormalised on 0..K.

    Parameters
    ----------
    logits
        Shaped (feature,), such as a `StableBeta`.
    mean, dispersion
        Positive numbers. Before renormalising, the variance is `mean + mean^2 / dispersion`.
    """

    rv_type = NegativeBinomialBuffetRV
    rv_op = NegativeBinomialBuffetRV.rv_op

    @classmethod
    def dist(
        cls, logits: Any, mean: Any, dispersion: Any, *, shape: Any = None, **kwargs: Any
    ) -> Tensor:
        f = [pt.as_tensor(value, ndim=0).astype("float64") for value in (mean, dispersion)]
        return super().dist([*_rows_and_logits(cls.__name__, logits, shape), *f], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, _rows: Tensor, logits: Tensor, mean: Tensor, spread: Tensor) -> Tensor:
        log_f = _log_negative_binomial(logits, mean, spread)
        logp = _logp(value, logits, log_f - log_symmetric(logits)[-1])
        return check_parameters(logp, mean > 0, spread > 0, msg="mean > 0, dispersion > 0")
