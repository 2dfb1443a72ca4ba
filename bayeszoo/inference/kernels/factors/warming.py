"""From no features to a chain near the posterior."""

from itertools import product

import numpy as np
from numpy.random import Generator
from scipy.optimize import nnls

from bayeszoo.inference.kernels.factors.chain import Chain, Schedule
from bayeszoo.inference.kernels.factors.prior import NEVER, Prior
from bayeszoo.inference.kernels.factors.state import Cells, Flags, State
from bayeszoo.inference.kernels.jit import Floats

_SHARES = (0.15, 0.25, 0.35, 0.5, 0.65, 0.8, 1.0, 1.0)
_MOST_SEEDS, _MOST_SPLITS = 5, 10
_MISFIT, _FAINT = 0.3, 1.0


def _forced(rng: Generator, state: State, prior: Prior, slots: list, rows: Flags) -> Prior | None:
    """Give one or two slots these (row, slot) rows, unless the prior rules that out."""
    z = state.z[:, : state.features].copy()
    proposed = z.copy()
    proposed[:, slots] = rows
    refitted, log_ratio = prior.refit(rng, z, proposed, np.array(slots))
    if not log_ratio > NEVER / 2:
        return None
    state.z[:, slots] = rows
    return refitted


def _unused(state: State) -> list[int]:
    return np.flatnonzero(~state.z[:, : state.features].any(0)).tolist()


def _excess(cells: Cells, state: State) -> tuple[np.ndarray, np.ndarray]:
    """By cell, the count less what is expected, or 0 if it is hidden; and about its sd."""
    rows = np.arange(len(state.z))
    means = (state.z * cells.exposure[:, None]).astype("f4") @ state.loadings.clip(1e-20).astype(
        "f4"
    )
    means = -np.expm1(-means) if cells.binary else means
    excess = -means
    excess[rows.repeat(np.diff(cells.starts)), cells.columns] += cells.counts
    excess[rows.repeat(np.diff(cells.gap_starts)), cells.gaps] = 0
    means += 0.5
    return excess, np.sqrt(means, out=means)


def _sow(rng: Generator, cells: Cells, state: State, prior: Prior) -> Prior:
    """Start a feature on the rows that stand out in each leading direction of the residuals."""
    excess, sds = _excess(cells, state)
    residuals = np.divide(excess, sds, out=sds)
    directions = rng.standard_normal((len(excess), _MOST_SEEDS))
    for _ in range(8):
        directions = np.linalg.qr(residuals @ (residuals.T @ directions.astype("f4")))[0]
    # Noise alone has singular values up to this edge.
    edge = residuals.std() * (len(residuals) ** 0.5 + len(cells.view_of) ** 0.5)
    for direction, slot in zip(directions.T, _unused(state), strict=False):
        columns = (direction.astype("f4") @ residuals).astype(float)
        if np.linalg.norm(columns) < 1.2 * edge:
            break
        # A feature raises a few columns, whether it has few of the rows or most.
        direction *= np.sign((columns**3).sum())
        rows = direction > np.quantile(direction, [0.1, 0.9]).mean()
        sides = [(side @ excess, side @ cells.exposure) for side in (rows, ~rows)]
        if all(exposure for _, exposure in sides) and (
            refitted := _forced(rng, state, prior, [slot], rows[:, None])
        ):
            on, off = (total / exposure for total, exposure in sides)
            prior, state.loadings[slot] = refitted, (on - off).clip(0)
    return prior


def _split_some(rng: Generator, state: State, prior: Prior) -> Prior:
    """Split features by columns into unused slots, whatever the posterior says."""
    hosts = rng.permutation(np.flatnonzero(state.z[:, : state.features].sum(0) > 1))
    for host, guest in zip(hosts[:_MOST_SPLITS], _unused(state), strict=False):
        if refitted := _forced(rng, state, prior, [host, guest], state.z[:, [host, host]]):
            prior, share = refitted, rng.beta(0.5, 0.5, state.loadings.shape[1])
            state.loadings[[host, guest]] = state.loadings[host] * [1 - share, share]
    return prior


def _drop_sums(rng: Generator, state: State, prior: Prior) -> Prior:
    """Give the rows of a feature that is all but a sum of others those others instead.

    With much data such a feature fits as well as its parts, and no move on two slots removes it.
    """
    sizes = state.z[:, : state.features].sum(0)
    used = [k for k in np.argsort(sizes, kind="stable").tolist() if sizes[k]]
    for guest in used.copy():
        others, target = [k for k in used if k != guest], state.loadings[guest]
        if not others:
            break
        weights, misfit = nnls(state.loadings[others].T, target)
        if misfit < _MISFIT * np.linalg.norm(target) and weights.max() > 0.5:
            used.remove(guest)
            rows, hosts = state.z[:, guest].copy(), np.compress(weights > 0.5, others)
            for host in hosts:
                pair = np.column_stack([state.z[:, host] | rows, rows * (host != hosts[-1])])
                prior = _forced(rng, state, prior, [host, guest], pair) or prior
    return prior


def _drop_faint(rng: Generator, exposure: Floats, state: State, prior: Prior) -> Prior:
    """Drop the features that add too little to show in any one row.

    On many rows they would take very long to drift away.
    """
    rates = (state.z.mean(0) @ state.loadings).clip(1e-100)
    signal = exposure.mean() * (state.loadings**2 / rates).sum(1)
    for slot in np.flatnonzero((state.z.any(0) & (signal < _FAINT))[: state.features]):
        prior = _forced(rng, state, prior, [slot], 0 * state.z[:, [slot]]) or prior
    return prior


def warmed(rng: Generator, cells: Cells, state: State, prior: Prior, effort: int) -> Chain:
    """A chain that has met its counts a few at a time, with `effort` cycles on each share.

    Thinning tempers the posterior: with few counts a row changes its features freely. A needless
    feature dies far more readily than a needed one is born, so each stage starts with too many.
    """
    z = state.z[:, : state.features].copy()
    prior.begin(rng, z)
    state.z[:, : state.features], free = z, state.shape > 0
    for share, adding in product(_SHARES, (True, False)):
        thinned = cells.thinned(rng, share)
        if state.shape[0] and adding:
            prior = _split_some(rng, state, _sow(rng, thinned, state, prior))
        elif state.shape[0]:
            prior = _drop_sums(rng, state, _drop_faint(rng, cells.exposure, state, prior))
        # A loading may have underflowed in a column where the last share had no count.
        state.loadings[free] = np.maximum(state.loadings[free], 1e-100)
        chain = Chain(rng, thinned, state, prior)
        for _ in range(-(-effort // 8)):
            chain.draw(4, Schedule(pairs=8))
        prior = chain.prior
    return Chain(rng, cells, state, prior)
