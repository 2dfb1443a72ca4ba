"""A rate that may be zero, and Student-t channels of which any may be missing.

They are custom distributions, whose parameters come with a leading axis to broadcast over rows.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.distributions.log_draws import draw_states


def lkj_root(name: str, size: int, eta: float, **kwargs: Any) -> Tensor:
    """The Cholesky factor of an LKJ correlation matrix, from its vine of partial correlations.

    The variable `name` holds them, mapped to (0, 1). It compiles far sooner than `pm.LKJCorr`.
    """
    column, row = np.triu_indices(size, 1)
    shape = eta + (size - 2 - column) / 2
    partials = 2 * pm.Beta(name, shape, shape, **kwargs) - 1
    i, j = np.indices((size, size))[..., None]
    lower = np.eye(size) + (((i == row) & (j == column)) * partials).sum(-1)
    return lower * pt.exp((((i == row) & (j > column)) * pt.log1p(-(partials**2))).sum(-1) / 2)


def _picks(rng: np.random.Generator, log_weights: np.ndarray, size: Any) -> np.ndarray:
    return draw_states(rng, np.broadcast_to(log_weights, (*size, log_weights.shape[-1])))


def _rate_random(p: Any, weights: Any, m: Any, s: Any, rng: Any, size: Any) -> np.ndarray:
    with np.errstate(divide="ignore"):
        own = _picks(rng, np.log(weights), size)
    return (rng.random(size) < p) * rng.lognormal(m.ravel()[own], s.ravel()[own])


def _rate_logp(value: Tensor, p: Tensor, weights: Tensor, m: Tensor, s: Tensor) -> Tensor:
    logs = pt.log(pt.where(value > 0, value, 1.0))
    terms = pt.log(weights / s) - ((logs[..., None] - m) / s) ** 2 / 2
    mixed = terms[..., 0] if terms.type.shape[-1] == 1 else pt.logsumexp(terms, axis=-1)
    wet = pt.log(p) + mixed - logs - np.log(2 * np.pi) / 2
    return pt.where(value > 0, wet, pt.where(value < 0, -np.inf, pt.log1p(-p)))


def intermittent(name: str, p: Any, weights: Any, m: Any, s: Any, **kwargs: Any) -> Tensor:
    """0 with probability `1 - p`, and otherwise from a mixture of `LogNormal(m, s)`."""
    laws = {"logp": _rate_logp, "random": _rate_random, "signature": "(),(j),(j),(j)->()"}
    return pm.CustomDist(name, p, weights, m, s, **laws, **kwargs)


def _student_random(nu: Any, mean: Any, sd: Any, root: Any, rng: Any, size: Any) -> np.ndarray:
    root = root.reshape(root.shape[-2:])
    normal = rng.standard_normal((*size, len(root))) @ root.T
    return mean + sd * normal * np.sqrt(nu / rng.chisquare(nu, size))[..., None]


def _inverse(lower: Tensor, size: int) -> Tensor:
    """Of a small triangle, by a series that ends. LAPACK's threads would cost more than this."""
    diagonal = (lower * np.eye(size)).sum(0)
    rest, total = np.eye(size) - lower / diagonal[:, None], pt.constant(np.eye(size))
    for _ in range(size - 1):
        total = np.eye(size) + rest @ total
    return total / diagonal


def _marginals(
    patterns: np.ndarray, value: Tensor, nu: Tensor, root: Tensor
) -> Iterator[tuple[np.ndarray, Tensor, Tensor, Tensor]]:
    """For each pattern: its channels, its rows, their whitener, and the density's log constant."""
    root, eye = root[(0,) * (root.ndim - 2)], np.eye(patterns.shape[1])
    for pattern in patterns[patterns.any(1)]:
        seen, count = np.flatnonzero(pattern), int(pattern.sum())
        own = root if pattern.all() else pt.linalg.cholesky(root[seen] @ root[seen].T)
        constant = pt.gammaln((nu + count) / 2) - pt.gammaln(nu / 2)
        constant -= count / 2 * pt.log(nu * np.pi) + pt.log((own * np.eye(count)).sum(0)).sum()
        whitener = _inverse(own, count)
        whitener = whitener if pattern.all() else whitener @ eye[seen]
        yield seen, pt.neq(pt.isnan(value), pattern).all(-1), whitener, constant


def _student_logp(
    patterns: np.ndarray, value: Tensor, nu: Tensor, mean: Tensor, sd: Tensor, root: Tensor
) -> Tensor:
    nu, gaps = nu[(0,) * nu.ndim], pt.isnan(value)
    scaled = (pt.where(gaps, 0.0, value) - mean) / sd
    total = -(~gaps * pt.log(sd)).sum(-1)
    for seen, rows, whitener, constant in _marginals(patterns, value, nu, root):
        distance = pt.square(scaled @ whitener.T).sum(-1)
        total += rows * (constant - (nu + len(seen)) / 2 * pt.log1p(distance / nu))
    return total


def gapped_student_t(
    name: str, nu: Any, mean: Any, sd: Any, root: Any, *, patterns: np.ndarray, **kwargs: Any
) -> Tensor:
    """Rows of a multivariate t with their own `mean` and `sd`, and correlation `root @ root.T`.

    NaN cells are integrated out. `patterns` must list each set of channels that some row has.
    """
    laws = {"logp": partial(_student_logp, patterns), "random": _student_random}
    return pm.CustomDist(
        name, nu, mean, sd, root, **laws, signature="(),(c),(c),(c,c)->(c)", **kwargs
    )


def _mixture_random(
    log_weights: Any, nu: Any, mean: Any, sd: Any, root: Any, rng: Any, size: Any
) -> np.ndarray:
    own = _picks(rng, log_weights, size)
    mean, sd = (x.reshape(x.shape[-2:])[own] for x in (mean, sd))
    return _student_random(nu, mean, sd, root, rng, size)


def _mixture_logp(patterns: np.ndarray, value: Tensor, log_weights: Tensor, *law: Tensor) -> Tensor:
    width, nu = patterns.shape[1], law[0].ravel()[0]
    mean, sd = (x.reshape((-1, width)) for x in law[1:3])
    x, distance, peak = pt.where(pt.isnan(value), 0.0, value), 0.0, 0.0
    products = (x[:, :, None] * x[:, None]).reshape((-1, width**2))
    for seen, rows, whitener, constant in _marginals(patterns, value, nu, law[3]):
        # Multiplied out, the distances of all rows from all components are matrix products.
        precision = (whitener.T @ whitener) / (sd[:, :, None] * sd[:, None])
        pull = (precision * mean[:, None]).sum(-1)
        own = (
            products @ precision.reshape((-1, width**2)).T - 2 * x @ pull.T + (pull * mean).sum(-1)
        )
        distance += rows[:, None] * own
        peak += rows[:, None] * (constant - pt.log(sd[:, seen]).sum(-1))
    power = (nu + width - pt.isnan(value).sum(-1, keepdims=True)) / 2
    return pt.logsumexp(log_weights + peak - power * pt.log1p(distance / nu), axis=-1)


def gapped_student_mixture(
    name: str, log_weights: Any, *law: Any, patterns: np.ndarray, **kwargs: Any
) -> Tensor:
    """Rows that each mix `gapped_student_t(*law)`, whose `mean` and `sd` are by component."""
    laws = {"logp": partial(_mixture_logp, patterns), "random": _mixture_random}
    signature = "(k),(),(k,c),(k,c),(c,c)->(c)"
    return pm.CustomDist(name, log_weights, *law, **laws, signature=signature, **kwargs)
