"""The pair of series as a PyMC distribution. It needs kernels, unlike `distributions`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable

from bayeszoo.inference.copula.draws import Laws, State
from bayeszoo.inference.graph import over_draws
from bayeszoo.inference.kernels.copula import families, series
from bayeszoo.inference.kernels.copula.margins import ARCH, FIRST, GARCH, LEVERAGE, MEAN, NU, OMEGA
from bayeszoo.inference.nodes import KernelNode, by_gradients

FAMILIES = {"normal": families.NORMAL, "t": families.STUDENT, "gumbel_mix": families.GUMBEL}


class Margins(NamedTuple):
    """Each is one number or one a series. `first` is the first day's variance.

    The next is omega + (arch + leverage [shock < 0]) shock^2 + garch variance. Shocks are Student's
    t scaled to that variance, or normal if `nu` is infinite.
    """

    mean: Any
    omega: Any
    arch: Any
    leverage: Any
    garch: Any
    first: Any
    nu: Any


class Dependence(NamedTuple):
    """The link is level + drift + loading implied, and the drift starts at 0.

    The next is memory drift + reaction (the product of the normal scores - centre). The `shape` is
    the t's degrees of freedom, or the Gumbel mixture's share of upper tail dependence.
    """

    level: Any
    reaction: Any
    memory: Any
    centre: Any
    loading: Any
    shape: Any


def _pullback(inputs: Any, outputs: Any, cotangent: Any) -> list[Any]:
    return by_gradients(inputs, outputs[:3], cotangent)


_filtered = KernelNode(
    series.filtered, "(k,m),(d),(n,k),(n),()->(),(k,m),(d),(k,8,n),(k,n)", _pullback, integers=[4]
)


class MovingCopulaRV(RandomVariable):
    name = "moving_copula"
    signature = "(k,m),(d),(n),()->(n,k)"
    dtype = "float64"
    _print_name = ("MovingCopula", "\\operatorname{MovingCopula}")

    @classmethod
    def rng_fn(cls, rng: Any, both: Any, terms: Any, implied: Any, family: Any, size: Any) -> Any:
        shapes = both.shape[:-2], terms.shape[:-1], implied.shape[:-1], size or ()
        batch = np.broadcast_shapes(*shapes)
        both, terms, implied = (
            np.broadcast_to(own, (*batch, *own.shape[-core:])).reshape(-1, *own.shape[-core:])
            for own, core in ((both, 2), (terms, 1), (implied, 1))
        )
        laws = Laws(both, terms, int(np.ravel(family)[0]))
        start = State(laws.by_margin[FIRST], np.zeros((len(both), 1)))
        values = laws.paths(start, implied.T[..., None], rng)[..., 0]
        return np.moveaxis(values, -1, 0).reshape(*batch, -1, 2)


class MovingCopula(Continuous):
    """Returns by (day, series), from two GARCH margins and a copula. The density is joint.

    Parameters
    ----------
    margins, dependence
        See `Margins` and `Dependence`.
    implied
        By day, a regressor of the link that is known the day before.
    copula
        "normal" and "t" have the correlation tanh(link). "gumbel_mix" mixes Gumbel's copula and its
        mirror image, with theta = 1 + exp(link).
    """

    rv_op = MovingCopulaRV()

    @classmethod
    def dist(
        cls, margins: Margins, dependence: Dependence, implied: Any, copula: str, **kwargs: Any
    ) -> Tensor:
        both = pt.stack([pt.zeros(2) + own for own in margins], 1)
        terms = pt.stack([pt.cast(own, "float64") for own in dependence])
        return super().dist([both, terms, implied, FAMILIES[copula]], **kwargs)

    def support_point(rv: Tensor, size: Any, both: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv) + both[..., None, :, MEAN]

    def logp(value: Tensor, both: Tensor, terms: Tensor, implied: Tensor, family: Tensor) -> Tensor:
        shape = terms[..., series.SHAPE]
        return check_parameters(
            _filtered(both, terms, value, implied, family)[0],
            (both[..., OMEGA] > 0) & (both[..., FIRST] > 0) & (both[..., GARCH] >= 0),
            (both[..., ARCH] >= 0) & (both[..., ARCH] + both[..., LEVERAGE] >= 0),
            both[..., NU] > 2,
            pt.where(pt.eq(family, families.STUDENT), shape >= 2, (shape >= 0) & (shape <= 1)),
            msg="positive variances, nu > 2, and a shape of at least 2 for a t or else from 0 to 1",
        )


def laws_of(model: pm.Model, draws: Mapping[Variable, np.ndarray], count: int) -> Laws:
    """The parameters of a graph's `MovingCopula`, under so many draws of its free variables."""
    node = model.observed_RVs[0].owner
    both, terms, _, family = node.op.dist_params(node)
    both, terms, family = over_draws([both, terms, family], draws, count)
    return Laws(np.array(both, order="C"), np.array(terms, order="C"), int(family[0]))
