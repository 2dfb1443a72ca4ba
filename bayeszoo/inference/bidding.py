"""Equilibrium bids as a PyMC distribution. It needs kernels, which `distributions` may not use."""

from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable

from bayeszoo.inference.kernels.bidding.equilibrium import ERRORS, STEP, schedules
from bayeszoo.inference.kernels.bidding.separate import separate_density
from bayeszoo.inference.kernels.bidding.shared import LEAST_SHARED, shared_density
from bayeszoo.inference.nodes import KernelNode

NO_DRAWS = np.zeros(0)

_CORES = (1, 1, 0, 1, 1, 1, 1, 1, 1)
_WILDEST = 30.0  # of a drawn error's log

_shared = KernelNode(
    shared_density, "(g),(a),(),(b),(a),(s),(a),(r),(c)->(),(g),(a),(),(a),(c)", integers=[5, 6]
)
_separate = KernelNode(
    separate_density, "(g),(a),(b),(a),(a),(s),(a),(r),(c)->(),(g),(a),(a),(c)", integers=[5, 6]
)


class Rules(NamedTuple):
    """How values become bids, and the grid of log values, times `sign`, that carries them."""

    low: float  # the grid's first edge
    noise: float  # the sd of a log bid about its equilibrium
    sign: float  # -1 if the lowest bid wins
    shaded: float  # 1 if the winner pays its own bid
    rank: float  # 0 if any bidder's bid is seen, else the rank of the one value behind the price
    wide: float  # the scale of recording errors

    def edges(self, cells: int) -> np.ndarray:
        """From the weakest bidder's to the strongest's."""
        return self.low + STEP * self.noise * np.arange(cells + 1)

    def values(self, cells: int) -> np.ndarray:
        """In the middle of each cell."""
        return np.exp(self.sign * (self.edges(cells)[1:] - STEP * self.noise / 2))

    def level_sd(self, su: Any) -> Any:
        """That of an auction's level, which has some noise of its own."""
        return (su**2 + (LEAST_SHARED * self.noise) ** 2) ** 0.5


def _errors(rng: np.random.Generator, logs: np.ndarray, rules: Rules) -> np.ndarray:
    wild = np.clip(rules.wide * rng.standard_t(3, len(logs)), -_WILDEST, _WILDEST)
    return np.where(rng.random(len(logs)) < ERRORS, wild, logs)


def draw_bids(
    rng: np.random.Generator,
    mass: np.ndarray,
    mean: np.ndarray,
    sd: float,
    offset: np.ndarray,
    reserve: np.ndarray,
    starts: np.ndarray,
    bidders: np.ndarray,
    rules: Any,
) -> np.ndarray:
    """One draw of `Bids`."""
    rules, size = Rules(*rules), len(mass)
    at = np.repeat(np.arange(len(mean)), np.diff(starts))
    n, below, edges = bidders[at], np.append(0, np.cumsum(mass)), rules.edges(size)
    level = _errors(rng, rng.normal(mean, sd), rules) if sd else mean
    rank = rules.rank
    chance = rng.beta(n + 1 - rank, rank) if rank else rng.random(len(at))
    cell = np.minimum(np.searchsorted(below[1:], chance), size - 1)
    with np.errstate(divide="ignore"):
        cut = np.where(reserve > 0, rules.sign * (np.log(reserve) - offset - mean), -np.inf)[at]
    excluded, bids = np.interp(cut, edges, below), rules.values(size)[cell]
    if rules.shaded:
        edge = schedules(np.array(mass), np.array(rules), int(n.max()))
        place = np.interp(cut, edges, np.arange(size + 1))
        c = np.minimum(place.astype(int), size - 1)
        gap = np.exp(rules.sign * np.clip(cut, edges[0], edges[-1])) - edge[n, c]
        gap -= (place - c) * (edge[n, c + 1] - edge[n, c])
        alone = np.minimum(2 * excluded / (below[cell] + below[cell + 1]), 1) ** (n - 1)
        bids = (edge[n, cell] + edge[n, cell + 1]) / 2 + gap * alone
    logs = np.log(np.where(chance < excluded, 1, bids)) + rng.normal(level[at], rules.noise)
    return np.exp(offset[at] + _errors(rng, np.where(chance < excluded, -np.inf, logs), rules))


class BidsRV(RandomVariable):
    name = "bids"
    signature = "(g),(a),(),(a),(a),(s),(a),(r),(b)->(b)"
    dtype = "float64"
    _print_name = ("Bids", "\\operatorname{Bids}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        *given, size = parameters
        cores = list(zip(given, _CORES, strict=True))
        batch = np.broadcast_shapes(size or (), *(p.shape[: p.ndim - n] for p, n in cores))
        *given, slots = (np.broadcast_to(p, (*batch, *p.shape[p.ndim - n :])) for p, n in cores)
        bids = np.empty(slots.shape)
        for index in np.ndindex(batch):
            parts: list[Any] = [own[index] for own in given]
            bids[index] = draw_bids(rng, *parts)
        return bids


class SharedBidsRV(BidsRV):
    name = "shared_bids"


class Bids(Continuous):
    """The bids of symmetric bidders with private values. The density is joint; 0 is no bid.

    Parameters
    ----------
    mass
        The positive chance of each cell of the grid of values.
    mean, sd
        Of an auction's level, which is added to the logs of all its values. `sd` is 0 here.
    offset, reserve, bidders
        By auction: the log of the unit of values, the reserve or 0, and the potential bidders.
    starts
        Where each auction's bids start, and where the last one's end.
    rules
        A `Rules`, as a vector.
    slots
        Any vector as long as the bids.
    """

    rv_op = BidsRV()

    @classmethod
    def dist(cls, mass: Any, mean: Any, sd: Any, *design: Any, **kwargs: Any) -> Tensor:
        return super().dist([mass, mean, pt.cast(sd, "float64"), *design], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.ones_like(rv)

    def logp(value: Tensor, mass: Tensor, mean: Tensor, sd: Tensor, *design: Tensor) -> Tensor:
        return _separate(mass, mean, value, *design[:-1], NO_DRAWS)[0]


class SharedBids(Bids):
    """`Bids` with a positive `sd`, every bid seen and no reserve. The levels are integrated out."""

    rv_op = SharedBidsRV()

    def logp(value: Tensor, mass: Tensor, mean: Tensor, sd: Tensor, *design: Tensor) -> Tensor:
        offset, _, starts, bidders, rules, _ = design
        total = _shared(mass, mean, sd, value, offset, starts, bidders, rules, NO_DRAWS)[0]
        return check_parameters(total, sd > 0, msg="sd > 0")
