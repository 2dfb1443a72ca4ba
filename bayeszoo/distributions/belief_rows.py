"""Rows from a nonlinear Gaussian belief network."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable

from bayeszoo.distributions.dag import reach


def active_units(edges: np.ndarray, visible: int) -> np.ndarray:
    """(..., unit): whether it is visible, or has a path to one that is."""
    return reach(edges)[..., :visible].any(-1) | (np.arange(edges.shape[-1]) < visible)


def unit_values(
    weights: np.ndarray, bias: np.ndarray, shocks: np.ndarray, known: np.ndarray, linear: bool
) -> np.ndarray:
    """(row, unit): each is its mean plus its shock, unless it is a visible one that is `known`."""
    values, outputs = np.zeros((2, *shocks.shape))
    for unit in reach(weights != 0).sum(0).argsort():  # parents first
        values[:, unit] = bias[unit] + outputs @ weights[:, unit] + shocks[:, unit]
        if unit < known.shape[1]:
            np.copyto(values[:, unit], known[:, unit], where=~np.isnan(known[:, unit]))
        outputs[:, unit] = values[:, unit] if linear else np.tanh(values[:, unit] / 2)
    return values


class BeliefRowsRV(RandomVariable):
    name = "belief_rows"
    signature = "(u,u),(u,u),(u),(d),(h),(n,u),(d),(d),()->(n,d)"
    dtype = "float64"
    _print_name = ("BeliefRows", "\\operatorname{BeliefRows}")

    @classmethod
    def rng_fn(cls, rng: Any, *arguments: Any) -> np.ndarray:
        edges, weights, bias, visible, hidden, noise, centre, scale, linear, _ = arguments
        fresh = np.hstack(
            [rng.standard_normal((len(noise), len(visible))), noise[:, len(visible) :]]
        )
        shocks = fresh / np.sqrt(np.append(visible, hidden))
        values = unit_values(edges * weights, bias, shocks, noise[:, :0], linear)
        return centre + scale * values[:, : len(visible)]


class BeliefRows(Continuous):
    """(row, column) values of a network's visible units, given the noise of its hidden ones.

    A unit's value h is normal about `bias + outputs @ (edges * weights)`, and its output is
    `tanh(h / 2)`, or h itself if `linear`. A cell is `centre + scale * h`. The density is by cell.
    A NaN is missing: its density is 0, and its value comes from its `noise`, like a hidden one.

    Parameters
    ----------
    edges, weights
        By (parent, child), with the visible units first. The edges must have no cycle.
    visible_precision, hidden_precision
        Of each unit about its mean.
    noise
        Standard normal, by (row, unit).
    """

    rv_op = BeliefRowsRV()

    @classmethod
    def dist(
        cls,
        edges: Any,
        weights: Any,
        bias: Any,
        visible_precision: Any,
        hidden_precision: Any,
        noise: Any,
        *,
        centre: Any = 0.0,
        scale: Any = 1.0,
        linear: bool = False,
        **kwargs: Any,
    ) -> Tensor:
        given = edges, weights, bias, visible_precision, hidden_precision, noise
        tensors = [pt.as_tensor(value) for value in given]
        if [value.ndim for value in tensors] != [2, 2, 1, 1, 1, 2]:
            raise ValueError("BeliefRows needs matrices of edges, weights and noise, and vectors.")
        units = [pt.zeros(tensors[3].shape) + value for value in (centre, scale)]
        return super().dist([*tensors, *units, np.array(bool(linear))], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, *parameters: Tensor) -> Tensor:
        edges, weights, bias, visible, hidden, noise, centre, scale, linear = parameters
        known, width = ~pt.isnan(value), visible.shape[0]
        cells = (pt.where(known, value, 0.0) - centre) / scale
        own = bias + noise / pt.sqrt(pt.concatenate([visible, hidden]))
        own = own[:, :width].set(pt.where(known, cells, own[:, :width]))
        free = pt.ones_like(noise)[:, :width].set(~known)

        def drive(before: Tensor, own: Tensor, free: Tensor, weights: Tensor) -> Tensor:
            values = own + free * before
            return (values if linear.data else pt.tanh(values / 2)) @ weights

        # Each round settles one more generation.
        fixed = [own, free, edges * weights]
        inputs = pytensor.scan(
            drive, None, [pt.zeros_like(own)], fixed, bias.shape[0], return_updates=False
        )[-1]
        law = pm.Normal.dist((bias + inputs)[:, :width], visible**-0.5)
        return pt.where(known, pm.logp(law, cells) - pt.log(scale), 0.0)
