"""Series from a stack of hidden Markov chains, with their states summed out."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable

from bayeszoo.distributions.latent_classes import log_cells


def joint_moves(chains: Sequence[Any]) -> tuple[Any, Any]:
    """The start and moves of the joint state, which counts the bottom layer fastest.

    `chains` are the layers' starts and then their moves, as arrays or as tensors.
    """
    starts, moves = chains[: len(chains) // 2], chains[len(chains) // 2 :]
    start = reduce(lambda above, own: (above[:, None] * own).ravel(), starts[::-1])
    joint = moves[-1]
    for at in range(len(starts) - 2, -1, -1):
        # The layer above moves first, so its next state picks the table.
        size, above = starts[at].shape[0], joint.shape[0]
        own = moves[at][None] + 0 * joint[0].reshape((-1, moves[at].shape[0]))[..., None, None]
        own = own.reshape((above, size, size)).swapaxes(0, 1)
        joint = (joint[:, None, :, None] * own).reshape((above * size, above * size))
    return start, joint


def _pick(rng: np.random.Generator, chances: np.ndarray) -> np.ndarray:
    return (chances.cumsum(-1)[..., :-1] < rng.random((*chances.shape[:-1], 1))).sum(-1)


def draw_series(rng: np.random.Generator, *parameters: np.ndarray) -> np.ndarray:
    """(visit, column) under the parameters of a `HiddenLayersRV`."""
    mu, sigma, profiles, sizes, rounding, slices, follows, *chains = parameters
    (start, moves), states = joint_moves(chains), np.zeros(len(follows), np.int64)
    now, goes_on = np.flatnonzero(np.r_[True, follows[1:] == 0]), np.append(follows, 0) != 0
    states[now] = _pick(rng, np.tile(start, (len(now), 1)))
    while len(now := now[goes_on[now + 1]] + 1):
        states[now] = _pick(rng, moves[states[now - 1]])
    own = states[slices] % len(mu)
    items = np.split(profiles, np.cumsum(sizes), axis=1)[:-1]
    values = rng.normal(mu[own], np.hypot(sigma, rounding)[own])
    return np.column_stack([values, *(_pick(rng, item[own]) for item in items)])


class HiddenLayersRV(RandomVariable):
    name = "hidden_layers"
    dtype = "float64"
    _print_name = ("HiddenLayers", "\\operatorname{HiddenLayers}")

    @classmethod
    def of(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Tensor:
        """Its signature depends on the number of layers."""
        cores = (",".join(f"d{i}x{j}" for j in range(p.ndim)) for i, p in enumerate(parameters))
        op = cls(signature=f"({'),('.join(cores)})->(n,c)")
        return op(*parameters, size=size, rng=normalize_rng_param(rng), return_next_rng=True)[1]

    def _supp_shape_from_params(self, dist_params: Any, param_shapes: Any = None) -> Any:
        mu, _, _, sizes, _, slices, *_ = dist_params
        return slices.shape[0], mu.shape[1] + sizes.shape[0]

    @classmethod
    def rng_fn(cls, rng: Any, *arguments: Any) -> np.ndarray:
        return draw_series(rng, *arguments[:-1])


class HiddenLayers(Continuous):
    """(visit, column) values from stacked hidden Markov chains. NaN is a missing cell.

    In each slice of time the top layer moves first, and each other layer given the new state of
    the one above. A visit depends on the bottom state alone. Its normal columns come first, and
    then its categorical ones, as levels counted from 0.

    Parameters
    ----------
    starts
        Each layer's probabilities in a series' first slice, from the bottom up.
    moves
        Each layer's (state above, state, next state) probabilities; the top's lack the first axis.
    mu, sigma
        Shaped (bottom state, normal column).
    profiles, sizes
        Shaped (bottom state, level), as from `Profiles`, and each categorical column's levels.
    slices
        Each visit's slice. A slice may have no visit, or several.
    follows
        By slice: whether it continues the series of the slice before.
    rounding
        By normal column, an sd that is added to `sigma` in quadrature.
    """

    rv_type = HiddenLayersRV
    rv_op = HiddenLayersRV.of

    @classmethod
    def dist(
        cls,
        starts: Sequence[Any],
        moves: Sequence[Any],
        *,
        mu: Any,
        sigma: Any,
        profiles: Any,
        sizes: Any,
        slices: Any,
        follows: Any,
        rounding: Any = 0.0,
        shape: Any = None,
        **kwargs: Any,
    ) -> Tensor:
        given = [pt.as_tensor(v).astype("float64") for v in (mu, sigma, profiles, *starts, *moves)]
        depth = len(starts)
        if [value.ndim for value in given] != [2, 2, 2, *[1] * depth, *[3] * (depth - 1), 2]:
            raise ValueError(
                "HiddenLayers needs a start and moves for each layer, and matrices of mu, sigma "
                "and profiles by bottom state."
            )
        layout = pt.as_tensor(np.asarray(sizes, "int64")), pt.zeros(given[0].shape[1:]) + rounding
        series = pt.as_tensor(slices), pt.as_tensor(follows)
        return super().dist([*given[:3], *layout, *series, *given[3:]], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, *parameters: Tensor) -> Tensor:
        mu, sigma, profiles, sizes, rounding, slices, follows, *chains = parameters
        values, codes = value[:, : mu.shape[1]], value[:, mu.shape[1] :]
        known, variance = ~pt.isnan(values), (sigma**2 + rounding**2)[:, None]
        squares = (pt.where(known, values, 0.0) - mu[:, None]) ** 2 / variance
        by_visit = -0.5 * (known * (squares + pt.log(2 * np.pi * variance))).sum(-1)
        if sizes.type.shape[0]:
            codes = pt.where(pt.isnan(codes), -1, codes).astype("int64")
            by_visit += log_cells(codes, profiles, sizes).sum(-1)
        start, moves = joint_moves(chains)
        logs = pt.zeros((follows.shape[0], mu.shape[0]))[slices].inc(by_visit.T)
        top = logs.max(1, keepdims=True)
        likelihoods = pt.exp(logs - top)[:, pt.arange(start.shape[0]) % mu.shape[0]]

        def forward(own: Tensor, goes_on: Tensor, before: Tensor, *chain: Tensor) -> Tensor:
            return pt.where(goes_on, before @ chain[1] / before.sum(), chain[0]) * own

        masses = pytensor.scan(
            forward, [likelihoods, follows[0].set(0)], [start], [start, moves], return_updates=False
        )
        return check_parameters(
            top.sum() + pt.log(masses.sum(1)).sum(),
            sigma > 0,
            *(pt.isclose(chances.sum(-1), 1) for chances in chains),
            msg="sigma > 0, and starts and moves that sum to 1",
        )
