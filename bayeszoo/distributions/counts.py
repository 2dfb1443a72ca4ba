"""The parts of a Poisson factor model: sparse positive loadings, and counts with gaps."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters, logpow
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from bayeszoo.distributions.log_gamma import LogGamma, log_gamma_draw
from bayeszoo.errors import choose

LINKS = {"poisson": False, "bernoulli": True}
"""Whether a link shows only if a count is above zero."""


class LogLoadingsRV(SymbolicRandomVariable):
    name = "log_loadings"
    extended_signature = "[rng],[size],(),(v),(d),(k)->[rng],(k,d)"
    _print_name = ("LogLoadings", "\\operatorname{LogLoadings}")

    @classmethod
    def rv_op(
        cls, alpha: Any, mu: Any, view: Any, slots: Any, *, size: Any = None, rng: Any = None
    ) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        state, logs = log_gamma_draw(alpha, (slots.shape[0], view.shape[0]), rng)
        inputs = [rng, size, alpha, mu, view, slots]
        return cls(inputs=inputs, outputs=[state, logs + pt.log(mu / alpha)[view]])(*inputs)


class LogLoadings(Continuous):
    """The logs of a (feature, column) matrix of Gamma variables, which may themselves underflow.

    Give the features and columns by `dims` or `shape`.

    Parameters
    ----------
    alpha
        The Gamma's shape. The smaller, the fewer columns a feature loads on.
    mu
        Its mean: one number, or one for each view.
    view
        Shaped (column,): the position in `mu` of each column's view; by default 0.
    """

    rv_type = LogLoadingsRV
    rv_op = LogLoadingsRV.rv_op

    @classmethod
    def dist(
        cls, alpha: Any, mu: Any, view: Any = None, *, shape: Any = None, **kwargs: Any
    ) -> Tensor:
        if not isinstance(shape, tuple | list) or len(shape) != 2:
            raise ValueError("LogLoadings needs `dims` or `shape`: features and columns.")
        features, columns = (pt.as_tensor(size, dtype="int64") for size in shape)
        view = pt.zeros((columns,), "int64") if view is None else pt.as_tensor(view, ndim=1)
        alpha, mu = pt.as_tensor(alpha, ndim=0), pt.atleast_1d(pt.as_tensor(mu))
        given = [alpha.astype("float64"), mu.astype("float64"), view, pt.arange(features)]
        return super().dist(given, **kwargs)

    def support_point(rv: Tensor, _size: Any, _alpha: Any, mu: Any, view: Any, _: Any) -> Tensor:
        return pt.zeros_like(rv) + pt.log(mu)[view]

    def logp(value: Tensor, alpha: Tensor, mu: Tensor, view: Tensor, _: Tensor) -> Tensor:
        terms = LogGamma.logp(value - pt.log(mu / alpha)[view], alpha).sum((-2, -1))
        return check_parameters(terms, alpha > 0, mu > 0, msg="alpha > 0, mu > 0")


class CountsRV(SymbolicRandomVariable):
    name = "counts"
    extended_signature = "[rng],[size],(),()->[rng],()"
    _print_name = ("Counts", "\\operatorname{Counts}")

    @classmethod
    def rv_op(cls, mu: Tensor, binary: Tensor, *, size: Any = None, rng: Any = None) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        state, counts = pt.random.poisson(mu, size=size, rng=rng, return_next_rng=True)
        shown = pt.switch(binary, pt.minimum(counts, 1), counts).astype("float64")
        return cls(inputs=[rng, size, mu, binary], outputs=[state, shown])(rng, size, mu, binary)


class Counts(Continuous):
    """Poisson counts, held as floats so that a cell can be NaN, which is skipped.

    Parameters
    ----------
    mu
        The rates.
    link
        "poisson", or "bernoulli" for cells that are 1 where the count is above zero.
    """

    rv_type = CountsRV
    rv_op = CountsRV.rv_op

    @classmethod
    def dist(cls, mu: Any, link: str = "poisson", **kwargs: Any) -> Tensor:
        binary = pt.as_tensor(np.array(choose("link", link, LINKS)))
        return super().dist([pt.as_tensor(mu).astype("float64"), binary], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, mu: Tensor, binary: Tensor) -> Tensor:
        x = pt.switch(pt.isnan(value), 0.0, value)
        poisson = logpow(mu, x) - mu - pt.gammaln(x + 1)
        terms = pt.switch(binary & (x > 0), pt.log1mexp(-mu), poisson)
        valid = (x >= 0) & pt.eq(x, pt.floor(x)) & ~(binary & (x > 1))
        terms = pt.switch(pt.isnan(value), 0.0, pt.switch(valid, terms, -np.inf))
        return check_parameters(terms, mu >= 0, msg="mu >= 0")
