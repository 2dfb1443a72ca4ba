"""Draws from a fitted family, with the graph's own slots and rows."""

import numpy as np

from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.factor_bound.rows import draw_rows
from bayeszoo.models.factors._variational.family import GRAINS, Family

_TINY = np.finfo("f4").tiny


def _log_gammas(rng: np.random.Generator, shapes: np.ndarray | float, out: np.ndarray) -> None:
    """Fill single-precision `out` with the logs of Gamma(shapes, 1) draws, which may underflow."""
    small = bool(np.min(shapes, initial=1) < 1)
    if np.isscalar(shapes) and shapes == 1:  # most slots, which this draws faster
        rng.standard_exponential(dtype=np.float32, out=out)
    else:
        rng.standard_gamma(np.float32(shapes) + small, dtype=np.float32, out=out)
    np.log(np.maximum(out, _TINY, out=out), out=out)
    if small:
        out -= rng.standard_exponential(out.shape, np.float32) / np.float32(shapes)


def _features(
    rng: np.random.Generator, q: Family, seen: np.ndarray, alpha: np.ndarray, every: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's sizes, and the z of every so many."""
    (rows, held), draws, slots = q.z.shape, len(alpha), q.problem.slots
    grains = np.rint(GRAINS * q.flips).astype(int).ravel()
    options = np.tile(np.arange(held), rows).repeat(grains).reshape(rows, GRAINS)
    own, some = (
        np.tile(q.z.sum(0, dtype=int), (draws, 1)),
        np.tile(q.z, (len(alpha[::every]), 1, 1)),
    )
    draw_rows(rng, q.z, options, own, every, some)
    sizes, z = np.zeros((draws, slots), int), np.zeros((len(some), len(seen), slots), np.uint8)
    sizes[:, : q.features], z[:, seen, : q.features] = own[:, 1:], some[..., 1:]
    if blank := len(seen) - rows:
        # A row with no known cell follows the shares, those of unused slots too.
        having, lacking = np.tile(alpha[:, None] / slots, slots), np.full(slots, rows + 1.0)
        having[:, : q.features], lacking[: q.features] = q.shares
        shares = rng.beta(having, lacking)
        added = rng.binomial(blank, shares)
        z[:, ~seen] = rng.random((len(z), blank, slots)) < shares[::every, None]
        added[::every] = z[:, ~seen].sum(1)
        sizes += added
    return sizes, z


def draw(
    rng: np.random.Generator, q: Family, seen: np.ndarray, draws: int, every: int, logs: np.ndarray
) -> tuple[Point, Point]:
    """By role, the small variables of all `draws`, and the large ones of every so many.

    The (kept draw, slot, column) log loadings are too many to copy, so go into `logs`.
    """
    alpha, mean = q.alpha.draw(rng, draws), q.mean.draw(rng, draws)
    sizes, z = _features(rng, q, seen, alpha, every)
    shapes, log_rates = (
        q.loadings.shapes.T.astype("f4", "C"),
        np.log(q.loadings.rates.T, dtype="f4"),
    )
    bias, shape = np.empty_like(logs[:, 0]), q.problem.shape
    _log_gammas(rng, shapes[0], bias)
    for own, scale in zip(logs, mean[::every] / shape, strict=True):
        used, unused = own[: q.features], own[q.features :]
        _log_gammas(rng, shapes[1:], used)
        _log_gammas(rng, shape, unused)
        used -= log_rates[1:]
        unused += np.float32(np.log(scale))
    bias = np.maximum(np.exp(bias - log_rates[0]), _TINY)
    return {"alpha": alpha, "mean 0": mean, "size": sizes}, {"z": z, "table 1": bias}
