"""The search for which rows have which features.

Plain coordinate ascent keeps z at its start, since a row's own counts have shaped the loadings that
it is judged by. So each round frees the features to be had by degrees, beside some new ones; rounds
those to zeros and ones; lets each row choose by the other rows' loadings; and drops or merges
features while `Family.evidence` rises. These moves need not raise the bound.
"""

from collections.abc import Iterator

import numpy as np

from bayeszoo.inference.kernels.factor_bound.degrees import relax
from bayeszoo.inference.kernels.jit import LANES
from bayeszoo.models.factors._variational.family import Family, Problem

_FIRST, _FRESH, _RELAXATIONS = 15, 8, 40
_CUT = 0.4  # of a feature's usual degree, from which a row has it
_SWEEPS, _PATIENCE, _OVERLAP = 4, 3, 0.6
_MODEST = 4.0  # the mean of the counts above zero, past which the search starts on a share of them
_WORTHWHILE, _ROUGH, _FINE = 1e-3, 3e-4, 1e-5  # gains, for each cell that is not zero


def _suggested(rng: np.random.Generator, problem: Problem, last: Family | None) -> Family:
    """The rounded degrees of a gamma-Poisson fit that starts from `last`, with more features."""
    cells, old = problem.cells, last.features if last else 0
    rows, columns, unit = len(cells.exposure), len(cells.view_of), cells.exposure.mean()
    wanted = ((old + max(_FRESH, old // 2)) // LANES + 1) * LANES - 1 if last else _FIRST
    count = min(wanted, problem.slots, old + min(rows // 2, columns) + 1)
    typical = (cells.counts.sum() + 1) / (rows * columns - len(cells.gaps))
    degrees = rng.exponential(size=(rows, count + 1))
    loadings = rng.exponential(typical / count, (columns, count + 1))
    degrees[:, 0] = 1
    if last:
        degrees[:, 1 : old + 1], loadings[:, : old + 1] = last.on + 0.05, last.means * unit
    exposure = np.maximum(cells.exposure / unit, 1e-9)[:, None]  # in single precision
    exposed = (degrees * exposure).astype("f4")
    relax(cells, exposed, loadings.astype("f4"), _RELAXATIONS)
    degrees = exposed / exposure
    z = degrees >= np.minimum(degrees.mean(0), degrees.max(0))
    for _ in range(4):
        z = degrees >= _CUT * (degrees * z).sum(0) / z.sum(0)
    z[:, 0] = True
    # Only z is kept, so that no draw depends on the order of the vector sums above.
    even = np.full((columns, count + 1), typical / unit / z.sum(1).mean())
    return Family(problem, z.view(np.uint8), even).ascend(4)


def _settled(q: Family) -> Family:
    for _ in range(_SWEEPS):
        changed, _ = q.choose()
        q.ascend(2)
        if changed <= len(q.z) // 50:
            break
    return q


def _moves(q: Family, losses: np.ndarray) -> Iterator[tuple[int, int | None]]:
    """Slots with a host that has much the same rows; then, with None, the least needed first."""
    both = q.z.T.astype(float) @ q.z
    overlap = np.tril(both / (both.diagonal() + both.diagonal()[:, None] - both), -1)
    pairs = sorted(np.argwhere(overlap > _OVERLAP).tolist(), key=lambda at: -overlap[*at])
    yield from ((slot, host) for slot, host in pairs[: q.features])
    yield from ((slot + 1, None) for slot in np.argsort(losses[1:], kind="stable").tolist())


def _pruned(q: Family) -> Family:
    """Merge and drop features, until a pass over the likeliest such moves finds none that gains."""
    before = q.features + 1
    while 0 < q.features < before:
        _, losses = q.choose(swap=True)
        q.converge(_ROUGH)  # or a trial would gain merely by its extra steps
        before, evidence, failures = q.features, q.evidence(), 0
        left: list[int | None] = list(range(before + 1))
        for slot, host in _moves(q, losses):
            if slot not in left or (host is not None and host not in left):
                continue
            at = left.index(slot)
            trial = q.without(at) if host is None else q.folded(at, left.index(host))
            if (gained := trial.ascend(2).evidence()) > evidence:
                q, evidence, failures = trial, gained, 0
                left.remove(slot)
            else:
                failures += host is None
            if failures == _PATIENCE or len(left) != q.features + 1:  # as when others died too
                break
    return q


def _improved(rng: np.random.Generator, problem: Problem, q: Family | None, rounds: int) -> Family:
    for _ in range(rounds):
        new = _pruned(_settled(_suggested(rng, problem, q)))
        gain = new.evidence() - q.evidence() if q else np.inf
        q = new if gain > 0 else q
        if gain < _WORTHWHILE * len(problem.cells.counts) + 1:
            break
    assert q is not None
    return q


def search(rng: np.random.Generator, problem: Problem, rounds: int) -> tuple[Family, list[float]]:
    """A fitted family, and its bound at each step of the closing ascent, which holds q(z) still.

    Large counts would pin every row at once, so they are met a share at a time.
    """
    cells, q = problem.cells, None
    stages = max(int(np.ceil(np.log(cells.counts.mean() / _MODEST) / np.log(4))), 0)
    for stage in range(stages, -1, -1):
        seen = problem._replace(cells=cells.thinned(rng, 4.0**-stage)) if stage else problem
        if q:
            q = q.on_cells(seen)
            q.converge(_ROUGH)
            q = _pruned(_settled(q))
        q = _improved(rng, seen, q, rounds)
    assert q is not None
    q.soften()
    return q, q.converge(_FINE)
