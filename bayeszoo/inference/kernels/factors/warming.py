"""From no features to a chain near the posterior."""

import numpy as np
from numpy.random import Generator
from scipy.optimize import nnls

from bayeszoo.inference.kernels.factors.chain import Chain, Schedule
from bayeszoo.inference.kernels.factors.prior import NEVER, Prior
from bayeszoo.inference.kernels.factors.state import Cells, Flags, State

_SHARES = (0.15, 0.25, 0.35, 0.5, 0.65, 0.8, 1.0, 1.0)
_MOST_SPLITS = 10
_MISFIT = 0.3


def _forced(
    rng: Generator, state: State, prior: Prior, host: int, guest: int, rows: Flags
) -> Prior | None:
    """Give these two slots these (row, 2) rows, unless the prior rules that out."""
    z, slots = state.z[:, : state.features].copy(), np.array([host, guest])
    proposed = z.copy()
    proposed[:, slots] = rows
    refitted, log_ratio = prior.refit(rng, z, proposed, slots)
    if not log_ratio > NEVER / 2:
        return None
    state.z[:, slots] = rows
    return refitted


def _split_some(rng: Generator, state: State, prior: Prior) -> Prior:
    """Split features by columns into unused slots, whatever the posterior says."""
    sizes = state.z[:, : state.features].sum(0)
    hosts = rng.permutation(np.flatnonzero(sizes > 1))[:_MOST_SPLITS]
    for host, guest in zip(hosts, np.flatnonzero(sizes == 0).tolist(), strict=False):
        if refitted := _forced(rng, state, prior, host, guest, state.z[:, [host, host]]):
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
                prior = _forced(rng, state, prior, host, guest, pair) or prior
    return prior


def warmed(rng: Generator, cells: Cells, state: State, prior: Prior, effort: int) -> Chain:
    """A chain that has met its counts a few at a time, with `effort` cycles on each share.

    Thinning tempers the posterior: with few counts a row changes its features freely. A needless
    feature dies far more readily than a needed one is born, so each stage starts with too many.
    """
    z = state.z[:, : state.features].copy()
    prior.begin(rng, z)
    state.z[:, : state.features] = z
    for share in _SHARES:
        thinned, free = cells.thinned(rng, share), state.shape > 0
        # A loading may have underflowed in a column where the last share had no count.
        state.loadings[free] = np.maximum(state.loadings[free], 1e-100)
        for edit in (_split_some, _drop_sums):
            prior = edit(rng, state, prior) if state.shape[0] else prior
            chain = Chain(rng, thinned, state, prior)
            for _ in range(-(-effort // 8)):
                chain.draw(4, Schedule(pairs=8))
            prior = chain.prior
    return Chain(rng, cells, state, prior)
