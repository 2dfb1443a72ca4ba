"""The search for the components: starts, then splits, merges and deletions that raise the bound.

It begins on a summary or a sample of the rows, so that few sweeps need them all.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.jit import Floats
from bayeszoo.inference.kernels.mixture.summary import distinct_rows, quadrature
from bayeszoo.inference.variational_mixture.ascent import Ascent, Priors, State, counts_of

_FEW_POINTS = 2000  # on which any move may be tried in full
_GROWTH = 8  # from one sample to the next
_SEEDS = 10
_TRIES = 3  # of a move's candidates, where all would be too dear
_SLACK = 50.0  # tolerances: the search needs only to rank its states
_FINENESS = 8
_PIECES = 12  # the most that one split makes
_FAINT = 0.01  # a share of a row that a split leaves where it is

type _Split = tuple[float, int, Floats]


def _stages(rng: Generator, rows: Floats, weights: Floats) -> Iterator[tuple[Floats, Floats, bool]]:
    """Weighted rows, ending with all; and whether they may show more than the last ones did."""
    if rows.shape[1] == 1:
        rows, place, _ = distinct_rows(rows)
        weights = np.bincount(place, weights)
        if summed := len(rows) > _FEW_POINTS / 2 and (weights == weights.round()).all():
            nodes, counts = quadrature(rows[:, 0], weights.astype(np.int64), _FINENESS)
            yield nodes[:, None], counts.astype(float), True
        yield rows, weights, not summed
        return
    sizes = [len(rows)]
    while sizes[-1] > 2 * _FEW_POINTS:
        sizes.append(max(sizes[-1] // _GROWTH, _FEW_POINTS // 2))
    for size in sizes[:0:-1]:
        order = rng.permutation(len(rows))
        marks = np.floor(weights[order].cumsum() * (size / weights.sum()) + rng.random())
        taken = np.diff(marks, prepend=0.0)
        yield rows[order[taken > 0]], taken[taken > 0], True
    yield rows, weights, True


def _gaps(ascent: Ascent, centre: Floats | float) -> Floats:
    """The rows' distances from `centre` in the columns' scales, and 0 where they are missing."""
    gaps = (ascent.rows - np.ravel(centre)) / ascent.priors.scale.ravel()
    gaps[np.isnan(gaps)] = 0.0
    return gaps


def _around(ascent: Ascent, seeds: list[Floats], variance: float) -> State:
    """Components near `seeds`, which like the `variance` are in the columns' scales."""
    scale = ascent.priors.scale
    mean = np.reshape(seeds, (-1, *scale.shape)) * scale
    cov = np.tile(variance * scale[..., None] ** 2 * np.eye(scale.shape[1]), (len(mean), 1, 1, 1))
    return ascent.sweep(ascent.share(np.zeros(len(mean)), mean, cov)[0])


def _seeded(rng: Generator, ascent: Ascent, count: int) -> State:
    """Components around rows that lie far apart, chosen as in k-means++."""
    gaps = _gaps(ascent, 0.0)
    seeds, distances = list[Floats](), np.full(len(gaps), 1e100)
    while len(seeds) < count and (masses := distances * ascent.weights).any():
        seeds.append(gaps[rng.choice(len(gaps), p=masses / masses.sum())])
        distances = np.minimum(distances, ((gaps - seeds[-1]) ** 2).sum(1))
    return _around(ascent, seeds, 0.1)


def _without(ascent: Ascent, state: State, k: int) -> State:
    """The better of deleting a component, and merging it with the heir to most of its rows."""
    kept = np.arange(len(state.moments)) != k
    atoms, moments = state.atoms, state.updated[kept]
    shared_out = ascent.share(atoms.offsets[kept], atoms.mean[kept], atoms.cov[kept])[0]
    moments[counts_of(shared_out - moments).argmax()] += state.updated[k]
    return max(ascent.sweep(shared_out), ascent.sweep(moments), key=lambda own: own.bound)


def _shares(ascent: Ascent, state: State) -> Iterator[Floats]:
    """Each component's share of every row, one component at a time."""
    atoms = state.atoms
    ascent.share(atoms.offsets, atoms.mean, atoms.cov)
    log_totals = ascent.log_totals.copy()
    for k in range(len(state.moments)):
        ascent.share(atoms.offsets[k : k + 1], atoms.mean[k : k + 1], atoms.cov[k : k + 1])
        yield np.exp(ascent.log_totals - log_totals)


def _dispensable(ascent: Ascent, state: State) -> list[int]:
    """The components, from the one that the rows would miss least; on many rows, only a few."""
    kept = [ascent.weights @ np.log(np.maximum(1 - own, 1e-12)) for own in _shares(ascent, state)]
    return np.argsort(kept)[::-1][: None if len(ascent.rows) <= _FEW_POINTS else _TRIES].tolist()


def _prune(ascent: Ascent, state: State) -> State:
    """Remove components while that pays."""
    while len(state.moments) > 1:
        for k in _dispensable(ascent, state):
            trial = ascent.ascend(_without(ascent, state, k), _SLACK, state.bound)
            # One that holds next to nothing may add a little to the bound, but is no cluster.
            if trial.bound > state.bound - _SLACK * ascent.tolerance:
                state = trial
                break
        else:
            break
    return state


def _flat_topped(offsets: Floats, weights: Floats) -> bool:
    """Whether their kurtosis is well under a normal's 3, and by more than chance."""
    second, fourth = (np.average(offsets**power, weights=weights) for power in (2, 4))
    return bool(fourth < second**2 * (3 - max(0.6, 2 * np.sqrt(24 / weights.sum()))))


def _pieces(part: Ascent, most: int) -> Floats:
    """The moments of the best cut into three to `most`, around rows that lie farthest apart."""
    gaps = _gaps(part, 0.0)
    seeds, distances = list[Floats](), ((gaps - gaps.mean(0)) ** 2).sum(1)
    for _ in range(most):
        seeds.append(gaps[distances.argmax()])
        own = ((gaps - seeds[-1]) ** 2).sum(1)
        distances = np.minimum(distances, own) if len(seeds) > 1 else own
    cuts = (_around(part, seeds[:count], 1e-4 * gaps.var(0).max()) for count in range(3, most + 1))
    return max(cuts, key=lambda cut: cut.bound).updated


def _parts(part: Ascent, mean: Floats, cov: Floats, most: int) -> Iterator[Floats]:
    """The moments of what may replace one component: halves, core and halo, an outpost, or many."""
    part.share(np.zeros(1), mean[None], cov[None])
    worst = part.rows[part.log_totals.argmin()].reshape(mean.shape)
    gaps, both = _gaps(part, mean), np.stack([cov, cov])
    variances, axes = np.linalg.eigh((gaps.T * part.weights) @ gaps / part.weights.sum())
    shift = np.sqrt(abs(variances[-1])) * axes[:, -1].reshape(mean.shape) * part.priors.scale
    yield part.share(np.zeros(2), np.stack([mean - shift, mean + shift]), both / 2)[0]
    if part.priors.base.free and not part.priors.base.shared:
        yield part.share(np.zeros(2), np.stack([mean, mean]), np.stack([cov / 2, cov * 2]))[0]
    outpost = np.where(np.isnan(worst), mean, worst)
    yield part.share(np.array([0.0, -3.0]), np.stack([mean, outpost]), both)[0]
    # Halving a row of even groups loses, though parting them all would gain.
    if most > 2 and _flat_topped(gaps @ axes[:, -1], part.weights) and np.ptp(gaps, axis=0).any():
        yield _pieces(part, most)


def _splits(ascent: Ascent, state: State, room: int) -> list[_Split]:
    """Each component's best split of its own rows, as (gain, component, moments); best first."""
    atoms, found, most = state.atoms, [], min(room + 1, _PIECES)
    for k, shares in enumerate(_shares(ascent, state)):
        if (own := np.flatnonzero(shares > _FAINT)).size < 2:
            continue
        weights, held = shares[own] * ascent.weights[own], np.delete(state.updated, k, axis=0)
        part = Ascent(ascent.priors, ascent.rows[own], weights, most, held)
        whole = part.share(np.zeros(1), atoms.mean[k : k + 1], atoms.cov[k : k + 1])[0]
        rival = part.ascend(part.sweep(whole), _SLACK).bound
        starts = _parts(part, atoms.mean[k], atoms.cov[k], most)
        trials = [part.ascend(part.sweep(start), _SLACK, rival) for start in starts]
        # What has fallen back to one component is no split, however near its bound.
        if trials := [trial for trial in trials if (counts_of(trial.updated) > 0.5).sum() > 1]:
            best = max(trials, key=lambda trial: trial.bound)
            found.append((best.bound - rival, k, best.updated[counts_of(best.updated) > 0.5]))
    return sorted(found, key=lambda split: -split[0])


def _within(room: int, splits: list[_Split]) -> list[_Split]:
    """The first of them, as far as there are free slots."""
    return splits[: (np.cumsum([len(parts) - 1 for *_, parts in splits]) <= room).sum()]


def _grown(ascent: Ascent, state: State, rival: float) -> State | None:
    """`state` with more components, if some split beats `rival`."""
    room = len(ascent.priors.weights.slots) - len(state.moments)
    splits = _splits(ascent, state, room) if room else []
    sure = _within(room, [split for split in splits if split[0] > 0])
    # Cuts into many may lose alone and win together, as each makes new components likelier.
    many = _within(room, [split for split in splits if len(split[2]) > 2])
    # A split that loses on its own rows may still win once the neighbours give way.
    doubtful = splits[len(sure) :][:_TRIES] if len(ascent.rows) <= _FEW_POINTS else []
    for chosen in filter(None, [sure, many, *([split] for split in doubtful)]):
        others = np.delete(state.updated, [k for _, k, _ in chosen], axis=0)
        trial = ascent.sweep(np.concatenate([others, *(parts for *_, parts in chosen)]))
        if (trial := ascent.ascend(trial, _SLACK, rival)).bound > rival:
            return trial
    return None


def _exchanged(ascent: Ascent, state: State, rival: float) -> State | None:
    """With every slot taken, the cheapest removal makes room for a split."""
    if not 1 < len(state.moments) == len(ascent.priors.weights.slots):
        return None
    fewer = (_without(ascent, state, k) for k in _dispensable(ascent, state))
    return _grown(ascent, ascent.ascend(max(fewer, key=lambda own: own.bound), _SLACK), rival)


def _improve(ascent: Ascent, state: State) -> State:
    """Split and prune in turn until neither pays."""
    while True:
        start = state
        for move in (_grown, _exchanged):
            # A smaller gain might be no more than a longer ascent would have made.
            while better := move(ascent, state, state.bound + 2 * _SLACK * ascent.tolerance):
                state = better
        if state is start:
            return state
        size, state = len(state.moments), _prune(ascent, state)
        if len(state.moments) == size or state.bound <= start.bound:
            return max(state, start, key=lambda own: own.bound)


def search(rng: Generator, priors: Priors, rows: Floats, weights: Floats) -> State:
    """The best q found for these rows, which are measured from the priors' origin."""
    state, slots = None, len(priors.weights.slots)
    for some, own_weights, telling in _stages(rng, rows, weights):
        ascent = Ascent(priors, some, own_weights, slots)
        if state is None:
            state = _prune(ascent, ascent.ascend(_seeded(rng, ascent, min(_SEEDS, slots)), _SLACK))
        else:
            growth = own_weights.sum() / counts_of(state.updated).sum()
            state = ascent.ascend(ascent.sweep(growth * state.updated), _SLACK)
        if telling:
            state = _improve(ascent, state)
        priors.weights.follow(-np.sort(-counts_of(state.updated)))
        if rows.shape[1] == 1 and len(some) <= _FEW_POINTS:
            # A summary has the same slow ridges, and is cheaper to climb.
            state = ascent.ascend(ascent.sweep(state.updated), 0.1)
    assert state is not None
    return ascent.ascend(ascent.sweep(state.updated))
