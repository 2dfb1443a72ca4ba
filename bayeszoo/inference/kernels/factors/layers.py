"""A second layer: z is a noisy OR of meta-features, which come from a buffet."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.buffet import redraw_alpha
from bayeszoo.inference.kernels.draws import log_gamma
from bayeszoo.inference.kernels.factors.layer_moves import (
    LEAST_LOG,
    Above,
    Layer,
    count_causes,
    gamma,
    redraw_u,
    redraw_weights,
)
from bayeszoo.inference.kernels.factors.prior import Odds, Prior
from bayeszoo.inference.kernels.factors.state import Flags
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel, routine
from bayeszoo.inference.kernels.laws import FIXED

_ROUNDS = 4  # of the second layer in an update; it is far cheaper than a sweep
_EM_ROUNDS = 12
_TRUST = 0.5  # the hits are not seen, so they say less about a weight than their number suggests


@kernel
def _log_odds(above: Above) -> Floats:
    """By (row, feature), log(exp(q) - 1)."""
    u, weights, log_scale = above
    odds, scale = np.empty((len(u), len(log_scale))), np.exp(log_scale)
    for n in range(len(u)):
        row = odds[n]
        for k in range(len(row)):
            row[k] = weights[0, k]
        for m in range(u.shape[1]):
            for k in range(len(row) * u[n, m]):
                row[k] += weights[m + 1, k]
        for k in range(len(row)):
            q = scale[k] * row[k]
            small = q < 1e-5
            shift = log_scale[k] + q / 2 if small else q
            row[k] = shift + special.log(row[k] if small else 1 - special.exp(-q))
    return odds


@inline
def _summed(u: Flags, weights: Floats) -> float:
    """Over one row's causes."""
    total = weights[0]
    for m in range(len(u)):
        total += u[m] * weights[m + 1]
    return total


@routine
def _log_column(u: Flags, column: Flags, weights: Floats, log_scale: float) -> float:
    floored, total = max(log_scale, LEAST_LOG), 0.0
    scale = math.exp(floored)
    for n in range(len(u)):
        q = scale * _summed(u[n], weights)
        total += math.log(-math.expm1(-q)) + log_scale - floored if column[n] else -q
    return total


@routine
def _expect_hits(u: Flags, column: Flags, sizes: Floats, rates: Floats, hits: Floats) -> None:
    """Set `hits` to each cause's expected number, by EM on the `rates` of this column alone."""
    for m in range(len(rates)):
        rates[m] = 0.1
    for _ in range(_EM_ROUNDS):
        for m in range(len(hits)):
            hits[m] = 0.0
        for n in range(len(u)):
            if column[n]:
                inverse = -1 / math.expm1(-_summed(u[n], rates))
                hits[0] += inverse * rates[0]
                for m in range(1, len(hits)):
                    hits[m] += inverse * rates[m] * u[n, m - 1]
        for m in range(len(hits)):
            rates[m] = hits[m] / (1 + sizes[m])


@inline
def _log_density(log_x: float, shape: float, rate: float) -> float:
    """Of the log of a Gamma variable."""
    return shape * (log_x + math.log(rate)) - rate * math.exp(log_x) - math.lgamma(shape)


@kernel
def _refit(
    rng: Generator,
    layer: Layer,
    above: Above,
    z: Flags,
    proposed: Flags,
    slots: Ints,
    alpha: float,
) -> float:
    """Propose the slots' scales and weights in place; return the log ratio of `Prior.refit`.

    The proposals are the Gamma conditionals given the expected hits, made wider.
    """
    u, weights, log_scale = above
    sizes = count_causes(u)
    rates, hits = np.empty(len(sizes)), np.empty(len(sizes))
    least, reach, ratio = alpha / len(log_scale), 1 + sizes.sum() * layer.shape / layer.rate, 0.0
    for k in slots:
        for sign, state in ((-1, z), (1, proposed)):
            _expect_hits(u, state[:, k], sizes, rates, hits)
            if layer.free_scale:
                # However many the hits, the weights could make up for another scale.
                shape, rate = least + hits.sum() ** 0.25, reach / max(hits.sum(), 1) ** 0.75
                if sign > 0:
                    log_scale[k] = log_gamma(rng, shape) - math.log(rate)
                at = log_scale[k]
                ratio += sign * (_log_density(at, least, 1.0) - _log_density(at, shape, rate))
            for m in range(len(sizes) * layer.free_weights):
                shape = layer.shape + _TRUST * hits[m]
                rate = layer.rate + _TRUST * math.exp(log_scale[k]) * sizes[m]
                if sign > 0:
                    weights[m, k] = gamma(rng, shape, rate)
                at = math.log(weights[m, k])
                prior = _log_density(at, layer.shape, layer.rate)
                ratio += sign * (prior - _log_density(at, shape, rate))
            ratio += sign * _log_column(u, state[:, k], weights[:, k], log_scale[k])
    return ratio


@kernel
def _update(
    rng: Generator, layer: Layer, above: Above, z: Flags, alpha: float, meta_alpha: float
) -> tuple[float, float]:
    for _ in range(_ROUNDS):
        if layer.free_u:
            redraw_u(rng, above, z, meta_alpha)
        if layer.meta_alpha_law[0] != FIXED:
            sizes, rows = count_causes(above.u)[1:], float(len(z))
            meta_alpha = redraw_alpha(rng, layer.meta_alpha_law, meta_alpha, sizes, rows)
        alpha = redraw_weights(rng, layer, above, z, alpha)
    return alpha, meta_alpha


@dataclass
class LayerPrior(Prior):
    """`NoisyOr` of `Buffet(meta_alpha)`, Gamma weights and log scales `LogGamma(alpha / K)`."""

    layer: Layer
    above: Above
    alpha: float
    meta_alpha: float

    def odds(self) -> Odds:
        """Each row is a context of its own."""
        unary = _log_odds(self.above)
        return Odds.of(*unary.shape, context=np.arange(len(unary)), unary=unary)

    def update(self, rng: Generator, z: Flags) -> None:
        """See `Prior.update`."""
        given = self.layer, self.above, z, self.alpha, self.meta_alpha
        self.alpha, self.meta_alpha = _update(rng, *given)

    def values(self) -> dict[str, np.ndarray]:
        """See `Prior.values`."""
        alphas = {"alpha": np.array(self.alpha), "meta alpha": np.array(self.meta_alpha)}
        return self.above._asdict() | alphas | {"u": self.above.u.view(np.int8)}

    def refit(self, rng: Generator, z: Flags, proposed: Flags, slots: Ints) -> tuple[Self, float]:
        """See `Prior.refit`."""
        u, weights, log_scale = self.above
        new = replace(self, above=Above(u, weights.copy(), log_scale.copy()))
        return new, _refit(rng, new.layer, new.above, z, proposed, slots, new.alpha)
