"""Posts that each belong to one event, with the events' weights and words integrated out."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable


def _urn(rng: np.random.Generator, mass: float, kinds: int, count: int) -> np.ndarray:
    """Draws from weights that are Dirichlet(mass / kinds): each is fresh, or copies an earlier."""
    places = np.arange(count)
    source = np.floor(rng.random(count) * (places + mass))
    source = np.where(source < places, source, places).astype(np.int64)
    while (source != (further := source[source])).any():
        source = further
    return rng.integers(kinds, size=count)[source]


def _log_rising(start: Tensor, counts: Tensor) -> Tensor:
    return (pt.gammaln(start + counts.astype("float64")) - pt.gammaln(start)).sum()


def slot_sizes(labels: Tensor, slots: Any) -> Tensor:
    """How many of the `labels` are in each slot."""
    return pt.zeros((slots,), "int64")[labels].inc(1)


class SeatingRV(RandomVariable):
    name = "seating"
    signature = "(),(k),(n)->(n)"
    dtype = "int16"
    _print_name = ("Seating", "\\operatorname{Seating}")

    @classmethod
    def rng_fn(cls, rng: Any, alpha: Any, slots: Any, rows: Any, size: Any) -> np.ndarray:
        return _urn(rng, float(alpha), len(slots), len(rows))


class Seating(Discrete):
    """A vector of labels from `Dirichlet(alpha / slots)` weights, which are integrated out.

    Give its length by `dims` or `shape`. As `slots` grows, it is the Chinese restaurant process.
    """

    rv_op = SeatingRV()

    @classmethod
    def dist(cls, alpha: Any, slots: int, *, shape: Any = None, **kwargs: Any) -> Tensor:
        if (
            len(shape := shape if isinstance(shape, tuple | list) else [shape]) != 1
            or shape[0] is None
        ):
            raise ValueError("Seating needs `dims` or `shape` of one entry.")
        if not 0 < slots < 2**15:
            raise ValueError("Seating needs from 1 to 32,767 slots.")
        alpha = pt.as_tensor(alpha, ndim=0).astype("float64")
        return super().dist([alpha, np.arange(slots), pt.arange(shape[0])], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, alpha: Tensor, slots: Tensor, _: Tensor) -> Tensor:
        inside = pt.clip(value, 0, slots.shape[0] - 1)
        sizes = slot_sizes(inside, slots.shape[0])
        logp = _log_rising(alpha / slots.shape[0], sizes) - _log_rising(alpha, value.shape[0])
        return check_parameters(pt.where(pt.eq(value, inside).all(), logp, -np.inf), alpha > 0)


class EventTokensRV(RandomVariable):
    name = "event_tokens"
    signature = "(n),(f),(f),(t),(t)->(t)"
    dtype = "int32"  # as in pm.Data
    _print_name = ("EventTokens", "\\operatorname{EventTokens}")

    @classmethod
    def rng_fn(cls, rng: Any, *arguments: Any) -> np.ndarray:
        event, beta, sizes, post, field, _ = arguments
        keys, tokens = event[post].astype(np.int64) * len(sizes) + field, np.zeros(len(post), int)
        order = keys.argsort()
        for own in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            kinds = sizes[field[own[0]]]
            tokens[own] = _urn(rng, beta[field[own[0]]] * kinds, kinds, len(own))
        return tokens


class EventTokens(Discrete):
    """Tokens, counted from 0 in their field's vocabulary, and drawn from their event's words.

    Each event's probabilities for the words of field f are `Dirichlet(beta[f])`, and are
    integrated out. The density is of all the tokens together.

    Parameters
    ----------
    event
        Each post's label, as from `Seating`.
    beta, sizes
        By field: the concentration on each word, and the number of words.
    post, field
        By token.
    """

    rv_op = EventTokensRV()

    @classmethod
    def dist(
        cls, event: Any, beta: Any, sizes: Any, post: Any, field: Any, **kwargs: Any
    ) -> Tensor:
        beta = pt.as_tensor(beta, ndim=1).astype("float64")
        return super().dist([event, beta, np.asarray(sizes, "int64"), post, field], **kwargs)

    def support_point(rv: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, *parameters: Tensor) -> Tensor:
        event, beta, sizes, post, field = parameters
        fields = sizes.shape[0]
        urn = event[post].astype("int64") * fields + field
        urns, totals = pt.unique(urn, return_counts=True)
        words, counts = pt.unique(urn * sizes.max() + value, return_counts=True)
        logp = _log_rising(beta[words // sizes.max() % fields], counts)
        logp -= _log_rising((beta * sizes)[urns % fields], totals)
        known = ((value >= 0) & (value < sizes[field])).all()
        return check_parameters(pt.where(known, logp, -np.inf), beta > 0, msg="beta > 0")
