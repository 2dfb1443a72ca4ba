"""A prior over directed acyclic graphs, in which each node weighs its parents."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Discrete
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable
from scipy.special import gammaln

FORBIDDEN, OUTSIDER, FREE, REQUIRED = range(4)
"""The rules for an arc. A child has at most one parent that is an OUTSIDER to it."""

MOST_NODES = 512
_SQUARINGS = 9  # which reach along a path through that many
_SWEEPS = 12


def reach(dag: np.ndarray) -> np.ndarray:
    """(..., ancestor, descendant): whether a path of one arc or more leads there."""
    paths = np.asarray(dag, np.float32)
    for _ in range((dag.shape[-1] - 1).bit_length()):
        paths = np.minimum(paths + paths @ paths, 1)
    return paths > 0


def allowing_only(dag: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log weights and rules of a `DAG` that can be no other graph."""
    return np.zeros((dag != 0).sum(0).max() + 1), np.where(dag, REQUIRED, FORBIDDEN).astype(np.int8)


def is_lawful(dag: np.ndarray, log_weights: np.ndarray, rules: np.ndarray) -> bool:
    """Whether a `DAG` with these parameters can be this graph."""
    sizes = dag.sum(0)
    return bool(
        (((rules == REQUIRED) <= dag) & (dag <= (rules != FORBIDDEN))).all()
        and (dag * (rules == OUTSIDER)).sum(0).max() <= 1
        and sizes.max() < len(log_weights)
        and np.isfinite(log_weights[sizes]).all()
        and not reach(dag).diagonal().any()
    )


def _descendants(dag: np.ndarray, node: int) -> np.ndarray:
    found = np.arange(len(dag)) == node
    front = found
    while front.any():
        front = dag[front].any(0) & ~found
        found = found | front
    return found


def _draw_parents(rng: np.random.Generator, log_weights: np.ndarray, rules: np.ndarray) -> Any:
    """One child's parents, given the rule for each."""
    required, free, outsiders = (np.flatnonzero(rules == r) for r in (REQUIRED, FREE, OUTSIDER))
    logs = log_weights[len(required) :]
    inside = np.arange(len(logs)) - np.array([[0], [1]])  # with no outsider, and with one
    ways = -gammaln(inside + 1) - gammaln(len(free) - inside + 1)
    with np.errstate(divide="ignore"):
        logs = logs + ways + np.log([[1], [len(outsiders)]])
    outside, size = divmod(np.argmax(logs + rng.gumbel(size=logs.shape)), logs.shape[1])
    chosen = rng.permutation(free)[: size - outside], rng.permutation(outsiders)[:outside]
    return np.concatenate([required, *chosen])


def _draw_weighted(
    rng: np.random.Generator, log_weights: np.ndarray, rules: np.ndarray, log_arcs: np.ndarray
) -> Any:
    """`_draw_parents`, where each has a weight of its own."""
    required, free, outsiders = (np.flatnonzero(rules == r) for r in (REQUIRED, FREE, OUTSIDER))
    logs = log_weights[len(required) :]
    # By size and place, the summed weight of the sets among the free parents before that place.
    sums = np.full((len(logs) + 1, len(free) + 1), -np.inf)
    sums[0] = 0
    for size in range(1, len(logs)):
        sums[size, 1:] = np.logaddexp.accumulate(log_arcs[free] + sums[size - 1, :-1])
    one = np.logaddexp.reduce(log_arcs[outsiders], initial=-np.inf)
    logs = logs + np.array([sums[:-1, -1], one + np.roll(sums[:, -1], 1)[:-1]])
    outside, size = divmod(np.argmax(logs + rng.gumbel(size=logs.shape)), logs.shape[1])
    chosen, stop = [*required], len(free)
    for left in range(size - outside - 1, -1, -1):
        stop = int(np.argmax(log_arcs[free[:stop]] + sums[left, :stop] + rng.gumbel(size=stop)))
        chosen.append(free[stop])
    if outside:
        chosen.append(outsiders[np.argmax(log_arcs[outsiders] + rng.gumbel(size=len(outsiders)))])
    return np.array(chosen, int)


def random_dag(
    rng: np.random.Generator,
    log_weights: np.ndarray,
    rules: np.ndarray,
    sweeps: int = _SWEEPS,
    log_arcs: Any = 0.0,
) -> np.ndarray:
    """The end of a Gibbs chain on the prior, which redraws the nodes' parents in random order."""
    dag, weighted = rules == REQUIRED, np.any(log_arcs)
    for _ in range(sweeps):
        for child in rng.permutation(len(dag)):
            own = np.where(_descendants(dag, child), FORBIDDEN, rules[:, child])
            dag[:, child] = False
            given = rng, log_weights, own
            parents = (
                _draw_weighted(*given, log_arcs[:, child]) if weighted else _draw_parents(*given)
            )
            dag[parents, child] = True
    return dag.astype(np.int8)


class DAGRV(RandomVariable):
    name = "dag"
    signature = "(k),(d,d),(d,d)->(d,d)"
    dtype = "int8"
    _print_name = ("DAG", "\\operatorname{DAG}")

    @classmethod
    def rng_fn(cls, rng: Any, log_weights: Any, rules: Any, log_arcs: Any, size: Any) -> np.ndarray:
        rules, log_arcs = (own.reshape(own.shape[-2:]) for own in (rules, log_arcs))
        prior = log_weights.ravel(), rules, _SWEEPS, log_arcs
        drawn = [random_dag(rng, *prior) for _ in np.ndindex(*(size or ()))]
        return np.reshape(drawn, (*(size or ()), *rules.shape))


class DAG(Discrete):
    """A (parent, child) matrix of zeros and ones with no cycle.

    The log density is the sum of the children's `log_weights` and the arcs' `log_arcs`, up to a
    constant that has no closed form; so no parameter may be random. A forward draw is the end of a
    short Gibbs chain.

    Parameters
    ----------
    log_weights
        Of a child with no parents, with one, and so on to the most that it may have.
    rules
        By (parent, child): FORBIDDEN, FREE, REQUIRED or OUTSIDER.
    log_arcs
        By (parent, child), or one finite number for all.
    """

    rv_op = DAGRV()

    @classmethod
    def dist(cls, log_weights: Any, rules: Any, log_arcs: Any = 0.0, **kwargs: Any) -> Tensor:
        given = [pt.as_tensor(log_weights, ndim=1), pt.as_tensor(rules, ndim=2)]
        given.append(pt.zeros(given[1].shape) + log_arcs)
        if any(v.owner and isinstance(v.owner.op, MeasurableOp) for v in ancestors(given)):
            raise ValueError(
                "A DAG's parameters cannot be random: its density lacks a constant that depends on "
                "them, so their posterior would be wrong."
            )
        return super().dist([given[0].astype("float64"), *given[1:]], **kwargs)

    def support_point(
        rv: Tensor, size: Any, log_weights: Tensor, rules: Tensor, _: Tensor
    ) -> Tensor:
        return pt.zeros_like(rv) + pt.eq(rules, REQUIRED)

    def logp(value: Tensor, log_weights: Tensor, rules: Tensor, log_arcs: Tensor) -> Tensor:
        paths = value.astype("float64")
        for _ in range(_SQUARINGS):
            paths = pt.minimum(paths + paths @ paths, 1)
        sizes, most = value.sum(-2), log_weights.shape[-1] - 1
        lawful = (value >= pt.eq(rules, REQUIRED)) & (value <= pt.neq(rules, FORBIDDEN))
        valid = lawful.all(-2) & (sizes <= most) & ((value * pt.eq(rules, OUTSIDER)).sum(-2) <= 1)
        valid &= pt.eq(pt.diagonal(paths, axis1=-2, axis2=-1), 0)
        logs = log_weights.ravel()[pt.clip(sizes, 0, most)] + (value * log_arcs).sum(-2)
        return pt.where(valid, logs, -np.inf).sum(-1)
