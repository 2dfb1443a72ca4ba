"""Metropolis moves on whole features, with the weights integrated out."""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept, categorical, index_below, shuffle
from bayeszoo.inference.kernels.features.collapsed import misfit
from bayeszoo.inference.kernels.features.regression import log_joint, unwhiten
from bayeszoo.inference.kernels.features.state import Cells, Flags, Prior, State, Work, add_scaled
from bayeszoo.inference.kernels.jit import Floats, inline, routine
from bayeszoo.inference.kernels.linalg import copy

_NOISE_ROWS = 8  # how many rows the merged state's noise is worth to a deal


@routine
def _count_used(prior: Prior, work: Work, buffet: int) -> tuple[int, int]:
    """How many of a buffet's slots are used, and how many are not."""
    count = 0
    for slot in range(prior.edges[buffet], prior.edges[buffet + 1]):
        count += work.sizes[slot] > 0
    return count, prior.edges[buffet + 1] - prior.edges[buffet] - count


@routine
def _pick(rng: Generator, work: Work, start: int, among: int, used: bool) -> int:
    """One of the first `among` used, or unused, slots from `start`."""
    position, slot = index_below(rng, among), start - 1
    while position >= 0:
        slot += 1
        position -= (work.sizes[slot] > 0) == used
    return slot


@routine
def set_entry(state: State, work: Work, n: int, slot: int, on: bool) -> None:
    """Set one entry of z, and keep the tallies up to date."""
    z = state.z[n]
    if z[slot] != on:
        sign, z[slot], gram = 1.0 if on else -1.0, 0, work.gram[slot]
        for other in range(len(z)):
            gram[other] += sign * z[other]
        z[slot] = on
        gram[slot] += sign
        work.sizes[slot] += sign
        add_scaled(sign, work.y[n], work.sums[slot])


@routine
def mirror(work: Work, slot: int) -> None:
    """`set_entry` keeps only the slot's row of `gram`; call this before changing another slot."""
    for other in range(len(work.gram)):
        work.gram[other, slot] = work.gram[slot, other]


@routine
def _keep(state: State, work: Work, first: int, second: int) -> None:
    copy(work.gram, work.kept_gram)
    copy(work.sums, work.kept_sums)
    for n in range(len(state.z)):
        work.kept_z[0, n], work.kept_z[1, n] = state.z[n, first], state.z[n, second]


@routine
def _restore(state: State, work: Work, first: int, second: int) -> None:
    copy(work.kept_gram, work.gram)
    copy(work.kept_sums, work.sums)
    for n in range(len(state.z)):
        state.z[n, first], state.z[n, second] = work.kept_z[0, n], work.kept_z[1, n]
    work.sizes[first], work.sizes[second] = work.gram[first, first], work.gram[second, second]


@routine
def _fold(state: State, work: Work, source: int, target: int, among: Flags) -> None:
    """Empty `source`, and give `target` those of its rows that are `among` these, if any."""
    for n in range(len(state.z) if target != source else 0):
        if state.z[n, source] and among[n]:
            set_entry(state, work, n, target, True)
    mirror(work, target)
    state.z[:, source] = 0
    work.gram[source], work.sums[source], work.sizes[source] = 0.0, 0.0, 0.0
    mirror(work, source)


@inline
def _residual(state: State, work: Work, n: int, without: int, out: Floats) -> None:
    """A row's latents less what the features in `estimate`, but for one, explain."""
    copy(work.y[n], out)
    for slot in range(state.z.shape[1]):
        if state.z[n, slot] and slot != without:
            add_scaled(-1.0, work.estimate[slot], out)


@routine
def recode(
    rng: Generator, cells: Cells, prior: Prior, state: State, work: Work, buffet: int, xor: bool
) -> None:
    """Complement a feature, or replace it by its XOR with another or the complement of that.

    Each is its own inverse. They undo an inverted feature, and one that is the sum or the
    difference of two.
    """
    used = _count_used(prior, work, buffet)[0]
    if not used:
        return
    slot = other = _pick(rng, work, prior.edges[buffet], used, True)
    if xor:
        everywhere = 0
        for b in range(len(state.alpha)):
            everywhere += _count_used(prior, work, b)[0]
        other = _pick(rng, work, 0, everywhere, True)
        if other == slot:
            return
    inverted = not xor or rng.random() < 0.25
    before = log_joint(cells, prior, state, work)
    _keep(state, work, slot, slot)
    for n in range(len(state.z)):
        if prior.eligible[buffet, n] and inverted != (xor and state.z[n, other] > 0):
            set_entry(state, work, n, slot, not state.z[n, slot])
    mirror(work, slot)
    if not (work.sizes[slot] and accept(rng, log_joint(cells, prior, state, work) - before)):
        _restore(state, work, slot, slot)


@routine
def _allocate(
    rng: Generator, cells: Cells, prior: Prior, state: State, work: Work, plan: tuple[int, ...]
) -> float:
    """Deal a parent's rows to it, its child or both; return the log probability of the deal.

    Rows come in random order, and each follows a regression on those before it. With no parent
    (the child's own slot is given) every eligible row is dealt to a level, or to it and the child.
    The state must be the merged one, just evaluated. If `known`, the deal is the one in `kept_z`;
    else it is left in `by_row`, as 4 * row + its bits.
    """
    buffet, parent, child, known = plan
    unwhiten(prior, work, work.estimate)
    count = 0
    for n in range(len(state.z)):
        if prior.eligible[buffet, n] and (parent == child or state.z[n, parent]):
            work.by_row[count] = n
            count += 1
    rows, scratch = work.by_row[:count], work.by_latent
    shuffle(rng, rows)
    scratch[:] = 0.0
    target, first, second = scratch[0], scratch[1], scratch[2]
    takers, logs, masses = scratch[3, :3], scratch[4, :3], scratch[5, :3]
    precision, errors, columns = scratch[6], scratch[7], 0.0
    for c in range(len(target)):
        columns += cells.weighted[c]
        precision[c], errors[c] = work.precision[c], _NOISE_ROWS * work.sd[c] ** 2
    ridge, log_deal = 1 / work.spread[child], 0.0
    takers[0], takers[1], takers[2] = 0.5, 0.5 * (parent != child), 0.5
    # The inverse of the two features' ridged Gram matrix.
    a, b, d = 1 / ridge, 0.0, 1 / ridge
    for i in range(count):
        n = rows[i]
        _residual(state, work, n, parent, target)
        logs[0] = misfit(target, 1.0, first, precision)
        logs[1] = misfit(target, 1.0, second, precision)
        add_scaled(-1.0, first, target)
        logs[2] = misfit(target, 1.0, second, precision)
        top, total = -math.inf, 0.0
        for k, variance in enumerate((1 + a, 1 + d, 1 + a + 2 * b + d)):
            logs[k] = -0.5 * (columns * math.log(variance) + logs[k] / variance)
            top = max(top, logs[k]) if takers[k] else top
        for k in range(3):
            # The floor keeps every deal possible, so that its merge is too.
            masses[k] = takers[k] * math.exp(min(max(logs[k] - top, -200.0), 0.0))
            total += masses[k]
        if known:
            k = (1 if parent == child else work.kept_z[0, n]) + 2 * work.kept_z[1, n] - 1
        else:
            k = categorical(rng, masses, total)
        log_deal += math.log(masses[k] / total)
        takers[k] += 1
        rows[i] = 4 * n + k + 1
        in_first, in_second = 1.0 * (k != 1), 1.0 * (k != 0)
        add_scaled(1 - in_first, first, target)
        add_scaled(-in_second, second, target)
        u, v = a * in_first + b * in_second, b * in_first + d * in_second
        gain = 1 / (1 + u * in_first + v * in_second)
        for c in range(len(target)):
            errors[c] += gain * target[c] ** 2
            precision[c] = (
                (_NOISE_ROWS + i + 1) / errors[c] if prior.noise[c] >= 0 else precision[c]
            )
        add_scaled(u * gain, target, first)
        add_scaled(v * gain, target, second)
        a, b, d = a - gain * u * u, b - gain * u * v, d - gain * v * v
    if not known:
        for bit, slot in ((1, parent), (2, child)):
            for entry in rows if bit == 2 or parent != child else rows[:0]:
                set_entry(state, work, entry // 4, slot, entry & bit > 0)
            mirror(work, slot)
    return log_deal


@routine
def split_or_merge(
    rng: Generator, cells: Cells, prior: Prior, state: State, work: Work, buffet: int, whole: bool
) -> None:
    """Split a feature in two that may overlap, or merge two. If `whole`, create or delete one."""
    used, unused = _count_used(prior, work, buffet)
    start, splitting = prior.edges[buffet], rng.random() < 0.5
    if not (unused and (used or whole) if splitting else used):
        return
    child = _pick(rng, work, start, unused if splitting else used, not splitting)
    parent = child
    if not whole and (used > 1 or splitting):
        while parent == child:
            parent = _pick(rng, work, start, used, True)
    elif not whole:
        return
    before = log_joint(cells, prior, state, work)
    _keep(state, work, parent, child)
    plan = buffet, parent, child, int(not splitting)
    if splitting:
        ratio = math.log(unused / (used + 1)) - _allocate(rng, cells, prior, state, work, plan)
        kept = work.sizes[parent] > 0 and work.sizes[child] > 0
        kept = kept and accept(rng, ratio + log_joint(cells, prior, state, work) - before)
    else:
        _fold(state, work, child, parent, prior.eligible[buffet])
        margin = log_joint(cells, prior, state, work) - before + math.log(used / (unused + 1))
        margin += rng.standard_exponential()
        kept = margin > 0 and margin + _allocate(rng, cells, prior, state, work, plan) > 0
    if not kept:
        _restore(state, work, parent, child)


@routine
def switch(
    rng: Generator, cells: Cells, prior: Prior, state: State, work: Work, buffet: int
) -> None:
    """Send a feature from a nested buffet to the first one, proposing its other rows, or back."""
    widening = rng.random() < 0.5
    source, target = (buffet, 0) if widening else (0, buffet)
    used, unused = _count_used(prior, work, source)
    taken, vacant = _count_used(prior, work, target)
    if not (used and vacant):
        return
    old = _pick(rng, work, prior.edges[source], used, True)
    new = _pick(rng, work, prior.edges[target], vacant, False)
    ratio = math.log(used * vacant / ((taken + 1) * (unused + 1)))
    ratio -= log_joint(cells, prior, state, work)
    _keep(state, work, old, new)
    if not widening:
        _fold(state, work, old, new, prior.eligible[buffet])
        ratio += log_joint(cells, prior, state, work)
    # Either way the proposal is made from the state in which the feature is the nested buffet's.
    narrow, target_row = old if widening else new, work.by_latent[0]
    size, weights = work.sizes[narrow], work.estimate[narrow]
    unwhiten(prior, work, work.estimate)
    for n in range(len(state.z)):
        if prior.eligible[0, n] and not prior.eligible[buffet, n]:
            _residual(state, work, n, narrow, target_row)
            gain = misfit(target_row, 0.0, weights, work.precision)
            gain -= misfit(target_row, 1.0, weights, work.precision)
            odds = math.log((size + 0.5) / (prior.rows[buffet] - size + 0.5))
            odds += 0.5 * gain / (1 + 1 / (size + 1))
            chance = 1 / (1 + math.exp(-min(max(odds, -10.0), 10.0)))
            on = rng.random() < chance if widening else work.kept_z[0, n] > 0
            ratio -= (1 if widening else -1) * math.log(chance if on else 1 - chance)
            if widening:
                set_entry(state, work, n, new, on)
    if widening:
        mirror(work, new)
        _fold(state, work, old, new, prior.eligible[buffet])
        ratio += log_joint(cells, prior, state, work)
    if not (size and accept(rng, ratio)):
        _restore(state, work, old, new)
