"""Rows of mixed-type cells, each made from normal latent variables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters, normal_lcdf
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from bayeszoo.distributions.links import Link, packed, spans, unpacked

NODES, _MASSES = np.polynomial.hermite_e.hermegauss(32)
MASSES = _MASSES / _MASSES.sum()
"""Gauss and Hermite's rule for the noise of a categorical cell's winning level."""

_FAR = 50.0  # sds beyond the nearer bound, which stand for infinity and keep gradients finite


class _Numeric:
    """The numeric columns, which the graph treats together however many there are."""

    def __init__(self, links: Sequence[Link]) -> None:
        self.at = [d for d, link in enumerate(links) if not link.labelled]
        latents = spans([link.width for link in links])
        self.latents = [latents[d].start for d in self.at]
        self.real, self.count = (
            np.array([links[d].kind == kind for d in self.at]) for kind in ("real", "count")
        )
        self.unit, self.log, self.limit = (
            np.array([getattr(links[d], name) for d in self.at])
            for name in ("unit", "log", "limit")
        )

    def value(self, y: Tensor) -> Tensor:
        x = pt.where(self.log, pt.exp(y), self.unit * pt.softplus(y / self.unit))
        x = pt.where(self.count, pt.floor(x), pt.where(x < self.limit, 0.0, x))
        return pt.where(self.real, y, x)

    def latent(self, x: Tensor) -> Tensor:
        y = pt.where(self.log, pt.log(x), x + self.unit * pt.log1mexp(-x / self.unit))
        return pt.where(self.real, x, y)

    def logp(self, x: Tensor, mu: Tensor, sigma: Tensor, censored: Tensor) -> Tensor:
        floored = ~self.real & pt.eq(x, 0)
        low = self.latent(pt.where(floored, self.unit, x))
        high = self.latent(pt.where(self.count, x + 1, pt.where(floored, self.limit, x)))
        slope = pt.where(self.log, pt.log(x), pt.log1mexp(-x / self.unit))
        exact = -0.5 * ((low - mu) / sigma) ** 2 - pt.log(sigma) - 0.5 * np.log(2 * np.pi)
        exact -= pt.where(self.real | floored, 0.0, slope)
        vague = self.count | floored | censored
        low = pt.where(censored, high, low)
        high = pt.where(vague, high, low + sigma)
        mass = _log_mass((low - mu) / sigma, (high - mu) / sigma, floored & ~censored, censored)
        allowed = pt.where(self.count, pt.eq(x, pt.floor(x)), (x >= self.limit) | floored)
        allowed &= (x > 0) | (floored & (self.count | (self.limit > 0)))
        return pt.where(self.real | allowed, pt.where(vague, mass, exact), -np.inf)


def _log_mass(low: Tensor, high: Tensor, open_low: Tensor, open_high: Tensor) -> Tensor:
    low = pt.where(open_low, pt.minimum(high, 0) - _FAR, low)
    high = pt.where(open_high, pt.maximum(low, 0) + _FAR, high)
    mirrored = low + high > 0
    near = normal_lcdf(0.0, 1.0, pt.where(mirrored, -low, high))
    far = normal_lcdf(0.0, 1.0, pt.where(mirrored, -high, low))
    return near + pt.log1mexp(far - near)


def _thresholds(gaps: Tensor) -> Tensor:
    return pt.concatenate([pt.zeros_like(gaps.sum(-1, keepdims=True)), gaps.cumsum(-1)], -1)


def _all_levels(link: Link, mu: Tensor) -> Tensor:
    zero = pt.zeros_like(mu[..., 0, None])
    return pt.concatenate([mu[..., : link.reference], zero, mu[..., link.reference :]], -1)


def _labelled(links: Sequence[Link], mu: Tensor, gaps: Tensor) -> list[tuple[int, Link, Any, Any]]:
    """Each labelled column's place, link, latent means and gaps."""
    places = spans([link.width for link in links]), spans([link.gaps for link in links])
    return [
        (d, link, mu[..., means], gaps[..., own])
        for d, (link, means, own) in enumerate(zip(links, *places, strict=True))
        if link.labelled
    ]


def _level_logp(link: Link, code: Tensor, mu: Tensor, gaps: Tensor) -> Tensor:
    chosen = pt.eq(code[..., None], np.arange(link.levels))
    if link.kind == "ordinal":
        edges = _thresholds(gaps) - mu[..., 0, None]
        low, high = (edges * chosen[..., 1:]).sum(-1), (edges * chosen[..., :-1]).sum(-1)
        logp = _log_mass(low, high, chosen[..., 0], chosen[..., -1])
    else:
        means = _all_levels(link, mu)
        leads = (means * chosen).sum(-1, keepdims=True) - means
        if link.levels == 2:
            logp = normal_lcdf(0.0, np.sqrt(2), leads.sum(-1))
        else:
            beaten = normal_lcdf(0.0, 1.0, leads[..., None] + NODES) * ~chosen[..., None]
            logp = pt.logsumexp(beaten.sum(-2) + np.log(MASSES), axis=-1)
    return pt.where(chosen.any(-1), logp, -np.inf)


def links_of(table: Tensor) -> list[Link]:
    """The links in the last parameter of a `LinkedNormal`."""
    while table.owner:  # PyMC gives it leading axes
        table = table.owner.inputs[0]
    return unpacked(table.data.reshape(table.data.shape[-2:]))


class LinkedNormalRV(SymbolicRandomVariable):
    name = "linked_normal"
    extended_signature = "[rng],[size],(s),(j),(g),(d),(d,f)->[rng],(d)"
    _print_name = ("LinkedNormal", "\\operatorname{LinkedNormal}")

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Any:
        mu, sigma, gaps, _, table = parameters
        rng, size, links = normalize_rng_param(rng), normalize_size_param(size), links_of(table)
        rows = tuple(size) if isinstance(size, Tensor) else tuple(mu.shape)[:-1]
        state, numeric, x = rng, _Numeric(links), pt.zeros((*rows, len(links)))

        def normal(mean: Tensor, sd: Any, width: int) -> Tensor:
            nonlocal state
            state, y = pt.random.normal(size=(*rows, width), rng=state, return_next_rng=True)
            return mean + sd * y

        if numeric.at:
            y = normal(mu[..., numeric.latents], sigma, len(numeric.at))
            x = x[..., numeric.at].set(y if numeric.real.all() else numeric.value(y))
        for d, link, means, own in _labelled(links, mu, gaps):
            if link.kind == "ordinal":
                x = x[..., d].set((normal(means, 1.0, 1)[..., 0, None] > _thresholds(own)).sum(-1))
            else:
                x = x[..., d].set(normal(_all_levels(link, means), 1.0, link.levels).argmax(-1))
        inputs = [rng, size, *parameters]
        return cls(inputs=inputs, outputs=[state, x])(*inputs)


class LinkedNormal(Continuous):
    """A row of cells, each a `Link` of normal latents, which are integrated out.

    A level is given by its code, from 0. A NaN cell is left out of the density.

    Parameters
    ----------
    mu
        The latents' means, shaped (row, latent), in the order of the columns.
    sigma
        The noise sd of the numeric columns: one for each, or one for all. The others have 1.
    links
        One for each column.
    gaps
        Between the thresholds of the ordinal columns, end to end. Each first threshold is 0.
    censored
        Shaped (row, column): true where a numeric cell is only known to exceed its value. Draws
        are not censored.
    """

    rv_type = LinkedNormalRV
    rv_op = LinkedNormalRV.rv_op

    @classmethod
    def dist(
        cls,
        mu: Any,
        sigma: Any,
        links: Sequence[Link],
        *,
        gaps: Any = (),
        censored: Any = None,
        **kwargs: Any,
    ) -> Tensor:
        censored = np.zeros(len(links), "int8") if censored is None else censored
        gaps = gaps if isinstance(gaps, Tensor) else np.asarray(gaps, float)
        given = (mu, pt.atleast_1d(sigma).astype("float64"), gaps, censored, packed(links))
        return super().dist([pt.as_tensor(value) for value in given], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.ones_like(rv)

    def logp(value: Tensor, *parameters: Tensor) -> Tensor:
        mu, sigma, gaps, censored, table = parameters
        links, known = links_of(table), ~pt.isnan(value)
        numeric, x = _Numeric(links), pt.where(known, value, 1.0)
        terms = [
            pt.where(known[..., d], _level_logp(link, x[..., d], means, own), 0.0)
            for d, link, means, own in _labelled(links, mu, gaps)
        ]
        if at := numeric.at:
            means = mu[..., numeric.latents]
            cells = numeric.logp(x[..., at], means, sigma, pt.neq(censored[..., at], 0))
            terms.append(pt.where(known[..., at], cells, 0.0).sum(-1))
        return check_parameters(pt.add(0.0, *terms), sigma > 0, gaps > 0, msg="sigma > 0, gaps > 0")
