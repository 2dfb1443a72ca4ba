"""Mixtures over rows that divide a total among the columns, with each row's label summed out."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters, factln, logpow
from pymc.distributions.distribution import Continuous, Discrete, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from bayeszoo.distributions.categories import categorical
from bayeszoo.distributions.log_gamma import log_gamma_draw


def _mixed(weights: Tensor, p: Tensor, log_components: Tensor, *conditions: Tensor) -> Tensor:
    return check_parameters(
        pt.logsumexp(pt.log(weights) + log_components, axis=-1),
        *(check for v in (weights, p) for check in (v >= 0, pt.isclose(v.sum(-1), 1))),
        *conditions,
        msg="weights and p that are at least 0 and sum to 1, and any tau > 0",
    )


class MultinomialMixtureRV(SymbolicRandomVariable):
    name = "multinomial_mixture"
    extended_signature = "[rng],[size],(k),(k,d),()->[rng],(d)"
    _print_name = ("MultinomialMixture", "\\operatorname{MultinomialMixture}")

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Any:
        weights, p, total = parameters
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        state, label = categorical(weights, size=size, rng=rng, return_next_rng=True)
        state, counts = pt.random.multinomial(total, p[label], rng=state, return_next_rng=True)
        inputs = [rng, size, *parameters]
        return cls(inputs=inputs, outputs=[state, counts.astype("int32")])(*inputs)  # as in pm.Data


class MultinomialMixture(Discrete):
    """Rows of counts from a mixture of multinomials, given each row's total.

    Parameters
    ----------
    weights
        Shaped (component,) or (row, component).
    p
        Each component's shares, (component, column).
    total
        Each row's total. Only drawing uses it.
    """

    rv_type = MultinomialMixtureRV
    rv_op = MultinomialMixtureRV.rv_op

    @classmethod
    def dist(cls, weights: Any, p: Any, total: Any, **kwargs: Any) -> Tensor:
        return super().dist([pt.as_tensor(value) for value in (weights, p, total)], **kwargs)

    def support_point(rv: Tensor, _size: Any, _weights: Tensor, _p: Tensor, total: Any) -> Tensor:
        return pt.zeros_like(rv)[..., 0].set(total)

    def logp(value: Tensor, weights: Tensor, p: Tensor, _: Tensor) -> Tensor:
        orderings = factln(value.sum(-1)) - factln(value).sum(-1)
        return orderings + _mixed(weights, p, logpow(p, value[..., None, :]).sum(-1))


class DirichletMixtureRV(SymbolicRandomVariable):
    name = "dirichlet_mixture"
    extended_signature = "[rng],[size],(k),(k,d),(k),(),()->[rng],(d)"
    _print_name = ("DirichletMixture", "\\operatorname{DirichletMixture}")

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Any:
        weights, p, tau, total, cumulative = parameters
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        state, label = categorical(weights, size=size, rng=rng, return_next_rng=True)
        state, logs = log_gamma_draw((tau[:, None] * p)[label], None, state)
        # A share that underflowed would have no density.
        shares = pt.maximum(pt.special.softmax(logs, axis=-1), 1e-300)
        if cumulative.data:
            shares = pt.cumsum(shares, axis=-1)[..., -1].set(1.0)
        inputs = [rng, size, *parameters]
        return cls(inputs=inputs, outputs=[state, total[..., None] * shares])(*inputs)


class DirichletMixture(Continuous):
    """Rows of positive amounts, given their total: the shares are Dirichlet(tau[k] p[k]).

    A NaN cell is missing, and the density is that of the other cells given their own total.

    Parameters
    ----------
    weights
        Shaped (component,) or (row, component).
    p
        Each component's mean shares, (component, column).
    tau
        Each component's precision.
    total
        Each row's total. Only drawing uses it.
    cumulative
        Whether a row holds running totals, like split times. A NaN between two values then merges
        two amounts, whose shapes add.
    """

    rv_type = DirichletMixtureRV
    rv_op = DirichletMixtureRV.rv_op

    @classmethod
    def dist(
        cls,
        weights: Any,
        p: Any,
        tau: Any,
        total: Any = 1.0,
        cumulative: bool = False,
        **kwargs: Any,
    ) -> Tensor:
        weights, p, tau, total = (pt.as_tensor(value) for value in (weights, p, tau, total))
        tau = tau if tau.ndim else pt.full(p.shape[:1], tau)
        return super().dist([weights, p, tau, total, pt.constant(np.int8(cumulative))], **kwargs)

    def support_point(rv: Tensor, _size: Any, weights: Tensor, p: Tensor, *rest: Tensor) -> Tensor:
        _, total, cumulative = rest
        mean = pt.zeros_like(rv) + total[..., None] * (weights @ p)
        return pt.cumsum(mean, axis=-1) if cumulative.data else mean

    def logp(
        value: Tensor, weights: Tensor, p: Tensor, tau: Tensor, _: Tensor, cumulative: Tensor
    ) -> Tensor:
        seen, shapes = ~pt.isnan(value), tau[:, None] * p
        amounts = pt.switch(seen, value, 0.0)
        if cumulative.data:
            # earlier[..., d, e]: cell e is recorded, and comes before cell d.
            earlier = seen[..., None, :] * pt.tri(p.shape[1], k=-1)
            amounts -= (earlier * amounts[..., None, :]).max(-1)
            shapes = pt.cumsum(shapes, axis=-1)
            shapes -= (earlier[..., None, :, :] * shapes[:, None]).max(-1)
        possible, any_seen = (~seen | (amounts > 0)).all(-1), seen.any(-1)
        total = pt.switch(any_seen, pt.switch(seen, amounts, 0.0).sum(-1), 1.0)
        log_amounts = pt.log(pt.switch(seen, amounts, 1.0))
        log_shares = (log_amounts - pt.log(total)[..., None])[..., None, :]
        seen = seen[..., None, :]
        shapes = pt.switch(seen, shapes, 1.0)
        cells = pt.switch(seen, shapes * log_shares - pt.gammaln(shapes), 0.0).sum(-1)
        whole = pt.gammaln(pt.switch(any_seen[..., None], (seen * shapes).sum(-1), 1.0))
        logp = _mixed(weights, p, whole + cells, tau > 0) + pt.log(total) - log_amounts.sum(-1)
        return pt.switch(possible, logp, -np.inf)
