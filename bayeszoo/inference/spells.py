"""A dynamic panel as a PyMC distribution. It needs a kernel, which `distributions` may not use."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable

from bayeszoo.inference.kernels.panel.spells import spell_densities
from bayeszoo.inference.nodes import KernelNode, by_gradients


def _pullback(inputs: Any, outputs: Any, cotangent: Any) -> list[Any]:
    return by_gradients(inputs, outputs[:-1], cotangent)


_densities = KernelNode(
    spell_densities,
    "(n),(m),(),(),(),(),(n),(m),(m)->(),(n),(m),(),(),(),(),(m)",
    _pullback,
    integers=[8],
)


def run_forward(
    level: np.ndarray,
    rho: Any,
    sigma: Any,
    nu: Any,
    start: np.ndarray,
    ends: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw (..., row) values, each `level` plus `rho` times the one before plus an error."""
    normal, lengths = np.isinf(nu).all(), np.diff(ends, prepend=0)
    errors = rng.standard_normal(level.shape) if normal else rng.standard_t(nu, level.shape)
    values = level + sigma * errors
    for age in range(lengths.max(initial=0)):
        rows = (ends - lengths + age)[going := lengths > age]
        values[..., rows] += rho * (values[..., rows - 1] if age else start[..., going])
    return values


class DynamicSpellsRV(RandomVariable):
    name = "dynamic_spells"
    signature = "(n),(m),(),(),(),(),(m),(m)->(n)"
    dtype = "float64"
    _print_name = ("DynamicSpells", "\\operatorname{DynamicSpells}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, mu: Any, effect: Any, *others: Any) -> np.ndarray:
        *scalars, start, ends, size = others
        rho, sigma, spread, nu = (np.asarray(own)[..., None] for own in scalars)
        given = mu, effect, rho, sigma, spread, nu, start
        batch = np.broadcast_shapes(size or (), *(own.shape[:-1] for own in given))
        ends = ends.reshape(-1, ends.shape[-1])[0]
        effects = effect + spread * rng.standard_normal((*batch, len(ends)))
        level = mu + np.repeat(effects, np.diff(ends, prepend=0), -1)
        return run_forward(level, rho, sigma, nu, start, ends, rng)


class DynamicSpells(Continuous):
    """Rows `mu + rho * (the row before) + Normal(effect, spread) + error`, spell after spell.

    A spell's rows share that normal draw. The density is joint, with those integrated out.

    Parameters
    ----------
    mu
        By row.
    effect, start, ends
        By spell: its mean effect, the value before its first row, and the rows up to its end.
    sigma, nu
        The errors are Student's t with this scale, or normal if `nu` is infinite.
    """

    rv_op = DynamicSpellsRV()

    @classmethod
    def dist(
        cls,
        mu: Any,
        effect: Any,
        rho: Any,
        sigma: Any,
        spread: Any,
        nu: Any,
        start: Any,
        ends: Any,
        **kwargs: Any,
    ) -> Tensor:
        given = (pt.cast(own, "float64") for own in (mu, effect, rho, sigma, spread, nu, start))
        return super().dist([*given, ends], **kwargs)

    def support_point(rv: Tensor, size: Any, mu: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv) + mu

    def logp(value: Tensor, *parameters: Tensor) -> Tensor:
        *given, start, ends = parameters
        _, _, _, sigma, spread, nu = given
        # The kernel would read past the rows.
        inside = pt.all(pt.eq(ends[..., -1], value.shape[-1])) & pt.all(
            ends[..., 1:] >= ends[..., :-1]
        )
        ends = pt.clip(ends, 0, value.shape[-1])
        return check_parameters(
            _densities(*given, value, start, ends)[0],
            sigma > 0,
            spread >= 0,
            nu > 0,
            inside,
            msg="sigma > 0, spread >= 0, nu > 0, and ends that rise to the number of rows",
        )
