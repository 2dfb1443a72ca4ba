"""Revised opinions in a PyMC graph. They need kernels, which `distributions` may not use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable

from bayeszoo.inference.kernels.opinions import answers, rules
from bayeszoo.inference.nodes import KernelNode


def _to_listeners(inputs: Sequence[Any], outputs: Sequence[Any], cotangent: Any) -> list[Any]:
    own = [pt.zeros_like(inputs[k])[inputs[5]].inc(cotangent * outputs[k + 1]) for k in (0, 1)]
    return [*own, cotangent @ outputs[3]]


_pulls = KernelNode(
    rules.bayesian_pulls,
    "(m),(m),(),(n),(n),(n),(n),(),()->(n),(n),(n),(n)",
    _to_listeners,
    integers=[5, 6, 8],
)
_log_chances = KernelNode(answers.log_chances, "(n),(n),(n),(n),(n),(3)->(n),(n),(n),(n)")


def bayesian_pull(
    logit_p: Any,
    log_s: Any,
    ratio: Any,
    gap: Any,
    stated: Any,
    who: Any,
    fresh: Any,
    span: Any,
    moments: int,
) -> Tensor:
    """Each row's w K. The first two are by listener, whom `who` must index."""
    rule = rules.VARIANCES if moments == 2 else rules.MEANS
    return _pulls(logit_p, log_s, ratio, gap, stated, who, fresh, span, rule)[0]


def draw_answers(
    rng: np.random.Generator, target: Any, tau: Any, stay: Any, before: Any, scale: np.ndarray
) -> np.ndarray:
    """Draws from `Revised`, shaped as `target`."""
    (low, high, step), shape = scale, np.shape(target)
    steps = np.round((target + tau * rng.standard_t(4, shape) - before) / step)
    ends = np.ceil((low - before) / step - 1e-3), np.floor((high - before) / step + 1e-3)
    return np.clip(before + step * steps.clip(*ends) * (rng.random(shape) >= stay), low, high)


class RevisedRV(RandomVariable):
    name = "revised"
    signature = "(),(),(),(),(s)->()"
    dtype = "float64"
    _print_name = ("Revised", "\\operatorname{Revised}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        target, tau, stay, before, scale, size = parameters
        shape = np.broadcast_shapes(size or (), *map(np.shape, parameters[:4]))
        return draw_answers(rng, np.broadcast_to(target, shape), tau, stay, before, scale.ravel())


class Revised(Continuous):
    """`before` with chance `stay`; or else StudentT(4, `target`, `tau`), as the scale records it.

    The `scale` is (lowest, highest, step). Answers lie whole steps from `before`, and the outermost
    take the tails. `logp` is a log probability, and not a density.
    """

    rv_op = RevisedRV()

    @classmethod
    def dist(
        cls, target: Any, tau: Any, stay: Any, before: Any, scale: Any, **kwargs: Any
    ) -> Tensor:
        given = [pt.cast(own, "float64") for own in (target, tau, stay, before)]
        scale = pt.specify_shape(pt.as_tensor(scale).astype("float64"), 3)
        return super().dist([*given, scale], **kwargs)

    def support_point(rv: Tensor, size: Any, *parameters: Tensor) -> Tensor:
        return pt.zeros_like(rv) + parameters[3]

    def logp(
        value: Tensor, target: Tensor, tau: Tensor, stay: Tensor, before: Tensor, scale: Tensor
    ) -> Tensor:
        scale, given = scale.ravel(), pt.broadcast_arrays(target, tau, stay, value, before)
        logs = _log_chances(*(own.ravel() for own in given), scale)[0]
        logs = logs.reshape(given[0].shape, ndim=given[0].ndim)
        logs = pt.where((value < scale[0]) | (value > scale[1]), -np.inf, logs)
        return check_parameters(logs, tau > 0, stay >= 0, stay <= 1, msg="tau > 0, 0 <= stay <= 1")
