"""Priors on acyclic graphs with hidden units, in which each unit has a share of possible children.

The visible units come first, and then the slots for hidden ones. A unit's share is Beta, and is
integrated out. It takes a child with that probability, times a thinning that is 0 unless the child
ranks below it.
"""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable


def _log_urns(edges: Tensor, a: Tensor, b: Tensor, thinning: Tensor) -> Tensor:
    """Child by child, each parent's probability of its edges and of each count before thinning."""
    taken = pt.arange(edges.shape[0] + 1)

    def offer(
        n: Tensor, edge: Tensor, kept: Tensor, masses: Tensor, a: Tensor, b: Tensor
    ) -> Tensor:
        rising = masses * (a + pt.arange(masses.shape[1])) / (a + b + n)
        risen = pt.roll(rising * pt.where(edge, kept, 1 - kept), 1, axis=1)
        return pt.where(edge, 0.0, masses - rising) + risen

    start = pt.zeros(edges.shape[:1])[:, None] + pt.eq(taken, 0)
    by_child = [taken[:-1], edges.T[..., None], thinning.T[..., None]]
    shapes = [(a + pt.zeros(edges.shape[:1]))[:, None], b]
    masses = pytensor.scan(offer, by_child, [start], shapes, return_updates=False)[-1]
    binary = (pt.eq(edges, 0) | pt.eq(edges, 1)).all()
    return pt.where(binary, pt.log(masses.sum(1)).sum(), -np.inf)


class _HiddenGraphRV(RandomVariable):
    dtype = "int8"

    @staticmethod
    def urns(library: Any, *parameters: Any) -> tuple[Any, Any, Any]:
        """The shares' two shapes and the thinning, in NumPy or in PyTensor."""
        raise NotImplementedError

    @classmethod
    def rng_fn(cls, rng: Any, *arguments: Any) -> np.ndarray:
        a, b, thinning = cls.urns(np, *arguments[:-1])
        shares = rng.beta(a, b, len(thinning))
        return rng.random(thinning.shape) < shares[:, None] * thinning


class CascadingIBPRV(_HiddenGraphRV):
    name = "cascading_ibp"
    signature = "(),(),(),(u)->(u,u)"
    _print_name = ("CascadingIBP", "\\operatorname{CascadingIBP}")

    @staticmethod
    def urns(library: Any, *parameters: Any) -> tuple[Any, Any, Any]:
        alpha, beta, skip, layer = parameters
        skipped, slots = layer[:, None] - layer - 1, ((layer > 0) & (layer < 2)).sum()
        thinning = library.where(skipped > 0, skip ** library.maximum(skipped, 1), skipped >= 0)
        return alpha * beta / slots, beta, thinning


class CascadingIBP(Discrete):
    """A (parent, child) matrix of zeros and ones, from the extended cascading Indian buffet.

    Above the `visible` units are `layers` of so many `slots`. A hidden unit's share is
    `Beta(alpha beta / slots, beta)`, and is thinned by `skip` for each layer that an edge passes.
    With a `skip` of 0 it is the plain cascade. The finite form and the thinning are ours.
    """

    rv_op = CascadingIBPRV()

    @classmethod
    def dist(
        cls,
        alpha: Any,
        beta: Any,
        skip: Any,
        *,
        visible: int,
        layers: int,
        slots: int,
        **kwargs: Any,
    ) -> Tensor:
        if min(visible, layers, slots) < 1:
            raise ValueError("CascadingIBP needs at least one visible unit, layer and slot.")
        given = [pt.as_tensor(value, ndim=0).astype("float64") for value in (alpha, beta, skip)]
        layer = np.repeat(range(layers + 1), [visible, *[slots] * layers])
        return super().dist([*given, layer], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, alpha: Tensor, beta: Tensor, skip: Tensor, layer: Tensor) -> Tensor:
        logp = _log_urns(value, *CascadingIBPRV.urns(pt, alpha, beta, skip, layer))
        valid = alpha > 0, beta > 0, skip >= 0, skip <= 1
        return check_parameters(logp, *valid, msg="alpha > 0, beta > 0, 0 <= skip <= 1")


class IndianChefsRV(_HiddenGraphRV):
    name = "indian_chefs"
    signature = "(),(),(),(u),(v)->(u,u)"
    _print_name = ("IndianChefs", "\\operatorname{IndianChefs}")

    @staticmethod
    def urns(library: Any, *parameters: Any) -> tuple[Any, Any, Any]:
        gamma, alpha, phi, reputation, pins = parameters
        visible, units = pins.shape[0], reputation.shape[0]
        pinned = library.where(library.isnan(pins), reputation[:visible], pins)
        rank = library.concatenate([pinned, reputation[visible:]])
        hidden = alpha * gamma / library.maximum(units - visible, 1)
        a = library.where(library.arange(units) < visible, phi, hidden)
        return a, alpha, (rank[:, None] > rank).astype("float64")


class IndianChefs(Discrete):
    """A (parent, child) matrix of zeros and ones, from the Indian chefs process with K slots.

    Edges run from higher to lower `reputation`. A visible unit's share is `Beta(phi, alpha)`, and a
    hidden one's `Beta(alpha gamma / K, alpha)`. This finite form is ours.

    Parameters
    ----------
    reputation
        Of the visible units, and then of the K slots.
    pins
        For each visible unit, a number that stands in for its reputation, or NaN.
    """

    rv_op = IndianChefsRV()

    @classmethod
    def dist(
        cls, gamma: Any, alpha: Any, phi: Any, reputation: Any, pins: Any, **kwargs: Any
    ) -> Tensor:
        given = [pt.as_tensor(value, ndim=0).astype("float64") for value in (gamma, alpha, phi)]
        ranks = pt.as_tensor(reputation, ndim=1), pt.as_tensor(np.asarray(pins, float), ndim=1)
        return super().dist([*given, *ranks], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, *parameters: Tensor) -> Tensor:
        logp = _log_urns(value, *IndianChefsRV.urns(pt, *parameters))
        return check_parameters(logp, *(p > 0 for p in parameters[:3]), msg="gamma, alpha, phi > 0")
