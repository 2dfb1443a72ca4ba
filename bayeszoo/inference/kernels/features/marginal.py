"""Moves given the weights, with the latents integrated out. `mean` must be up to date."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayeszoo.inference.kernels.draws import accept, index_below
from bayeszoo.inference.kernels.features.collapsed import misfit
from bayeszoo.inference.kernels.features.latents import level_bounds, log_mass, set_thresholds
from bayeszoo.inference.kernels.features.state import (
    FIRST,
    FIRST_GAP,
    LEVELS,
    ORDERED,
    Cells,
    Flags,
    Prior,
    State,
    Work,
    add_scaled,
    list_used,
    share_shape,
)
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, routine, simd
from bayeszoo.inference.kernels.laws import FIXED, log_powered
from bayeszoo.inference.kernels.special import log

_RATIO, _STRETCH = 6, 7


@routine
def _read_row(cells: Cells, work: Work, n: int) -> None:
    """Put in `by_latent` a row's exact cells, as errors (0) and precisions (1), and the bounds of
    the others (3 and 4), in sds from their means.
    """
    mean, partner, scratch = work.mean[n], cells.partner[n], work.by_latent
    error, precision, low, high = scratch[0], scratch[1], scratch[3], scratch[4]
    for c in range(len(mean)):
        point = cells.low[n, c] == cells.high[n, c]
        error[c] = cells.low[n, c] - mean[c] if point else 0.0
        precision[c] = work.precision[c] if point else 0.0
    for c in range(cells.exact, len(mean)):
        lead, point = mean[c] - mean[partner[c]], cells.low[n, c] == cells.high[n, c]
        low[c] = -math.inf if point else (cells.low[n, c] - lead) / work.sd[c]
        high[c] = math.inf if point else (cells.high[n, c] - lead) / work.sd[c]


@simd
def log_masses(low: Floats, high: Floats, shift: Floats) -> float:
    """The sum of `log_mass` over intervals, each moved down by its `shift`."""
    total = 0.0
    for c in range(len(low)):
        total += log_mass(low[c] - shift[c], high[c] - shift[c])
    return total


@simd
def _log_ceiling(low: Floats, high: Floats, shift: Floats, widths: Floats) -> float:
    """A cheap upper bound on `log_masses`, given the log `widths` times the density's peak."""
    total = 0.0
    for c in range(len(low)):
        inside = min(min(high[c] - shift[c], shift[c] - low[c]), 1.0)
        beyond = min(inside, 0.0)
        # log Phi is concave, and below 0 it bends at least as much as it does at 0.
        tail = min(-math.log(2) + math.sqrt(2 / math.pi) * inside - beyond**2 / math.pi, 0.0)
        total += min(tail, widths[c] - 0.5 * beyond**2)
    return total


@routine
def _set_shift(sign: float, weights: Floats, partner: NDArray[np.uint32], out: Floats) -> None:
    """What a flip adds to the last latents, measured against their partners."""
    own = weights[len(weights) - len(out) :]
    for c in range(len(out)):
        out[c] = sign * (own[c] - weights[partner[c]])


@routine
def flip_rows(
    rng: Generator, cells: Cells, prior: Prior, state: State, work: Work, first: int
) -> None:
    """Update the features of each row from `first`. `sizes` and `mean` stay up to date."""
    scratch, exact, sizes = work.by_latent, cells.exact, work.sizes
    error, precision, shift = scratch[0], scratch[1], scratch[2]
    low, high, widths, scaled = scratch[3], scratch[4], scratch[5], work.white
    for slot in range(len(scaled)):
        for c in range(len(shift)):
            scaled[slot, c] = state.weights[slot, c] / work.sd[c]
    for n in range(first, len(state.z)):
        z, mean, partner = state.z[n], work.mean[n], cells.partner[n]
        _read_row(cells, work, n)
        for c in range(exact, len(mean)):
            shift[c], widths[c] = 0.0, log(min((high[c] - low[c]) / math.sqrt(2 * math.pi), 1.0))
        fit = log_masses(low[exact:], high[exact:], shift[exact:])
        fit -= 0.5 * misfit(error, 0.0, error, precision)
        for b in range(len(state.alpha)):
            shape = share_shape(prior, state.alpha[b], b)
            for slot in range(prior.edges[b], prior.edges[b + 1] if prior.eligible[b, n] else 0):
                others = sizes[slot] - z[slot]
                # Collapsed, an unused slot has no weights; the sweep sees to births and deaths.
                if others == 0 and prior.collapsed:
                    continue
                sign, weights = 1.0 - 2.0 * z[slot], state.weights[slot]
                trial = -0.5 * misfit(error, sign, weights, precision)
                needed = fit - sign * log((others + shape) / (prior.rows[b] - others))
                needed -= rng.standard_exponential()
                if trial <= needed:  # the intervals can only lower it
                    continue
                _set_shift(sign, scaled[slot], partner[exact:], shift[exact:])
                if (
                    trial + _log_ceiling(low[exact:], high[exact:], shift[exact:], widths[exact:])
                    < needed
                ):
                    continue
                trial += log_masses(low[exact:], high[exact:], shift[exact:])
                if trial > needed:
                    z[slot], fit = 1 - z[slot], trial
                    sizes[slot] += sign
                    add_scaled(sign, weights, mean)
                    add_scaled(-sign, weights, error)
                    add_scaled(-1.0, shift[exact:], low[exact:])
                    add_scaled(-1.0, shift[exact:], high[exact:])


@inline
def _step(rng: Generator, rows: float) -> float:
    """A step of any size from 1 to 1 / sqrt(rows). Cells far from their bounds say little."""
    return 2 * rng.standard_normal() * (rows + 1) ** (-0.5 * rng.random())


@simd
def _add_change(low: Floats, high: Floats, stretch: Floats, shift: Floats, out: Floats) -> None:
    for c in range(len(low)):
        after = log_mass(stretch[c] * low[c] - shift[c], stretch[c] * high[c] - shift[c])
        out[c] += after - log_mass(low[c], high[c])


@inline
def _row_change(z: Flags, used: Ints, change: Floats, moving: Floats, out: Floats) -> bool:
    """Sum a row's `change`s into `out`; return whether its mean moves."""
    out[:] = 0.0
    net = 0.0
    for slot in used:
        if z[slot] and moving[slot]:
            add_scaled(1.0, change[slot], out)
            net += moving[slot]
    return net != 0


@routine
def _try_weights(rng: Generator, cells: Cells, prior: Prior, state: State, work: Work) -> None:
    """Accept or refuse, column by column, a change of the weights and a stretch of the thresholds.

    The change is in `white`, and the rows that it moves are those whose entries of `by_slot` do
    not sum to 0. `by_latent` has the stretch, and the rest of each log ratio.
    """
    used, change, exact = work.used[: list_used(prior, work)], work.white, cells.exact
    scratch = work.by_latent
    error, precision, shift, low, high = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    moved, ratio, stretch = scratch[5], scratch[_RATIO], scratch[_STRETCH]
    for n in range(len(state.z)):
        if not _row_change(state.z[n], used, change, work.by_slot, moved):
            continue
        _read_row(cells, work, n)
        mean, partner = work.mean[n], cells.partner[n]
        for c in range(exact, len(mean)):
            shift[c] = (moved[c] - moved[partner[c]] - (stretch[c] - 1) * mean[c]) / work.sd[c]
            ratio[c] += precision[c] * moved[c] * (error[c] - moved[c] / 2)
        _add_change(low[exact:], high[exact:], stretch[exact:], shift[exact:], ratio[exact:])
    for c in range(len(ratio) - 1, exact - 1, -1):
        for slot in used:
            step = change[slot, c] * (state.weights[slot, c] + change[slot, c] / 2)
            ratio[c] -= step * work.precision[c] / work.spread[slot]
        if cells.owner[c] != c:
            ratio[cells.owner[c]] += ratio[c]
    for c in range(exact, len(ratio)):
        ratio[c] = accept(rng, ratio[c]) if cells.owner[c] == c else ratio[cells.owner[c]]
        for slot in used:
            change[slot, c] *= ratio[c]
            state.weights[slot, c] += change[slot, c]
    for n in range(len(state.z)):
        if _row_change(state.z[n], used, change, work.by_slot, moved):
            add_scaled(1.0, moved, work.mean[n])


@routine
def _clear_change(work: Work) -> None:
    work.white[:], work.by_slot[:] = 0.0, 0.0
    work.by_latent[_RATIO], work.by_latent[_STRETCH] = 0.0, 1.0


@routine
def nudge_weights(rng: Generator, cells: Cells, prior: Prior, state: State, work: Work) -> None:
    """Move the means of the rows that have one feature, or of those that lack it."""
    count = list_used(prior, work)
    if not count:
        return
    _clear_change(work)
    slot = work.used[index_below(rng, count)]
    lacking = prior.bias >= 0 and slot != prior.bias and rng.random() < 0.5
    rows = len(state.z) - work.sizes[slot] if lacking else work.sizes[slot]
    work.by_slot[slot] = 1.0
    for c in range(cells.exact, len(work.sd)):
        if cells.owner[c] == c:
            width = 1
            while c + width < len(work.sd) and cells.owner[c + width] == c:
                width += 1
            level = c + index_below(rng, width)
            work.white[slot, level] = _step(rng, rows) * work.sd[level] * cells.weighted[level]
    if lacking:
        work.by_slot[prior.bias] = -1.0
        add_scaled(-1.0, work.white[slot], work.white[prior.bias])
    _try_weights(rng, cells, prior, state, work)


@inline
def _gaps_free(prior: Prior) -> bool:
    """Whether the thresholds are the step's to sample."""
    return len(prior.gap_laws) > 0 and prior.gap_laws[0, 0] != FIXED


@routine
def stretch_columns(rng: Generator, cells: Cells, prior: Prior, state: State, work: Work) -> None:
    """Scale each labelled column's weights and thresholds, which sharpens or blurs it."""
    _clear_change(work)
    used = work.used[: list_used(prior, work)]
    ratio, stretch = work.by_latent[_RATIO], work.by_latent[_STRETCH]
    work.by_slot[:] = 1.0
    for column in cells.labelled:
        first, step = column[FIRST], 0.5 * _step(rng, len(state.z))
        for c in range(first, first + (1 if column[ORDERED] else column[LEVELS])):
            ratio[c] = step * len(used) * cells.weighted[c]
            for slot in used:
                work.white[slot, c] = math.expm1(step) * state.weights[slot, c]
        # Without a bias, a row with no features would not be visited.
        if column[ORDERED] and _gaps_free(prior) and prior.bias >= 0:
            stretch[first] = math.exp(step)
            for i in range(column[FIRST_GAP], column[FIRST_GAP] + column[LEVELS] - 2):
                law, at = prior.gap_laws[i], math.log(state.gaps[i])
                ratio[first] += log_powered(law, at + step) - log_powered(law, at)
    _try_weights(rng, cells, prior, state, work)
    for column in cells.labelled:
        if column[ORDERED] and ratio[column[FIRST]]:
            for i in range(column[FIRST_GAP], column[FIRST_GAP] + column[LEVELS] - 2):
                state.gaps[i] *= stretch[column[FIRST]]
    set_thresholds(cells, state.gaps)


@inline
def _log_gap_change(prior: Prior, gaps: Floats, i: int, change: float) -> float:
    if gaps[i] + change <= 0:
        return -math.inf
    before, after = math.log(gaps[i]), math.log(gaps[i] + change)
    law = prior.gap_laws[i]
    return log_powered(law, after) - after - log_powered(law, before) + before


@routine
def move_thresholds(
    rng: Generator, cells: Cells, prior: Prior, state: State, work: Work, room: Floats
) -> None:
    """Move every other threshold of each ordinal column. Moving the first one moves the bias."""
    steps, ratios, gaps = room[0], room[1], state.gaps
    for d in range(len(cells.labelled) if _gaps_free(prior) else 0):
        column = cells.labelled[d]
        c, count, first_gap = column[FIRST], column[LEVELS] - 1, column[FIRST_GAP]
        if not column[ORDERED] or count < 2:
            continue
        parity = index_below(rng, 2)
        room[:] = 0.0
        for r in range(parity, count, 2):
            step = steps[r] = 0.7 * _step(rng, len(state.z))
            if r + 1 < count:
                ratios[r] += _log_gap_change(prior, gaps, first_gap + r, -step)
            if r:
                ratios[r] += _log_gap_change(prior, gaps, first_gap + r - 1, step)
            elif prior.collapsed and prior.bias >= 0:
                ratios[r] += (
                    step * (state.weights[prior.bias, c] - step / 2) / work.spread[prior.bias]
                )
            else:
                ratios[r] = -math.inf
        for n in range(len(state.z)):
            level = cells.code[n, d]
            r = level if level % 2 == parity else level - 1
            if level >= 0 and 0 <= r < count and ratios[r] > -math.inf:
                low, high = level_bounds(column, gaps, level)
                low, high = low - work.mean[n, c], high - work.mean[n, c]
                ratios[r] -= log_mass(low, high)
                ratios[r] += log_mass(low + steps[r] * (r < level), high + steps[r] * (r == level))
        for r in range(parity, count, 2):
            if not accept(rng, ratios[r]):
                continue
            if r + 1 < count:
                gaps[first_gap + r] -= steps[r]
            if r:
                gaps[first_gap + r - 1] += steps[r]
            else:
                state.weights[prior.bias, c] -= steps[r]
                for n in range(len(state.z)):
                    work.mean[n, c] -= steps[r]
    set_thresholds(cells, gaps)
