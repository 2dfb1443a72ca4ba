"""A mixture of equally wide normals whose means move from row to row."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from bayeszoo.distributions.categories import categorical


class ShiftedMixtureRV(SymbolicRandomVariable):
    name = "shifted_mixture"
    extended_signature = "[rng],[size],(k),(k),(),(),(k,m),(m),(),()->[rng],()"
    _print_name = ("ShiftedMixture", "\\operatorname{ShiftedMixture}")

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Any:
        weights, mu, sigma, shift, drift, basis, log, _ = parameters
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        shape = size if isinstance(size, Tensor) else shift.shape
        state, label = categorical(weights, size=shape, rng=rng, return_next_rng=True)
        mean = mu[label] + shift + (drift[label] * basis).sum(-1)
        state, value = pt.random.normal(mean, sigma, size=shape, rng=state, return_next_rng=True)
        inputs = [rng, size, *parameters]
        return cls(inputs=inputs, outputs=[state, pt.exp(value) if log.data else value])(*inputs)


class ShiftedMixture(Continuous):
    """Row i follows `sum(weights[k] Normal(mu[k] + shift[i] + drift[k] @ basis[i], sigma))`.

    Parameters
    ----------
    weights, mu
        Shaped (component,).
    sigma
        One number.
    shift
        Shaped (row,).
    drift, basis
        Shaped (component, term) and (row, term), or left out.
    log
        Whether it is the row's logarithm that follows the mixture.
    repeats
        How many individuals each row stands for; its log density counts so often. A draw is of
        one individual for each row.
    """

    rv_type = ShiftedMixtureRV
    rv_op = ShiftedMixtureRV.rv_op

    @classmethod
    def dist(
        cls,
        weights: Any,
        mu: Any,
        sigma: Any,
        shift: Any,
        *,
        drift: Any = None,
        basis: Any = None,
        log: bool = False,
        repeats: Any = 1,
        **kwargs: Any,
    ) -> Tensor:
        if (drift is None) != (basis is None):
            raise ValueError("ShiftedMixture takes `drift` and `basis` together.")
        if drift is None:
            drift, basis = pt.zeros((pt.shape(mu)[0], 1)), np.zeros(1)
        ranks = {"weights": 1, "mu": 1, "sigma": 0, "drift": 2}
        for (name, rank), value in zip(ranks.items(), (weights, mu, sigma, drift), strict=True):
            if pt.as_tensor(value).ndim != rank:
                raise ValueError(f"ShiftedMixture's `{name}` must have {rank} dimensions.")
        given = [pt.as_tensor(value) for value in (weights, mu, sigma, shift, drift, basis)]
        repeats = pt.as_tensor(repeats).astype("float64")
        return super().dist([*given, pt.constant(np.int8(log)), repeats], **kwargs)

    def support_point(rv: Tensor, _size: Any, *parameters: Tensor) -> Tensor:
        weights, mu, _, shift, _, _, log, _ = parameters
        centre = pt.zeros_like(rv) + shift + weights @ mu
        return pt.exp(centre) if log.data else centre

    def logp(value: Tensor, *parameters: Tensor) -> Tensor:
        weights, mu, sigma, shift, drift, basis, log, repeats = parameters
        x = pt.log(value) if log.data else value
        z = ((x - shift)[..., None] - mu - basis @ drift.T) / sigma
        logp = pt.logsumexp(pt.log(weights) - 0.5 * z**2, axis=-1)
        logp -= pt.log(sigma) + 0.5 * np.log(2 * np.pi)
        return check_parameters(
            repeats * (pt.switch(value > 0, logp - x, -np.inf) if log.data else logp),
            sigma > 0,
            weights >= 0,
            pt.isclose(weights.sum(), 1),
            msg="sigma > 0, weights >= 0, sum(weights) == 1",
        )
