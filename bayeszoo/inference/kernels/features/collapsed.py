"""The accelerated collapsed sweep: each row's features given the other rows' latents.

The weights' posterior is kept up to date by rank-one changes as a row leaves and returns, so a
flip costs one pass over the columns (Doshi-Velez and Ghahramani, 2009).
"""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels import blas
from bayeszoo.inference.kernels.draws import index_below
from bayeszoo.inference.kernels.features.regression import regress, unwhiten
from bayeszoo.inference.kernels.features.state import (
    Cells,
    Prior,
    State,
    Work,
    add_scaled,
    list_used,
    share_shape,
)
from bayeszoo.inference.kernels.jit import Floats, inline, inline_simd, routine
from bayeszoo.inference.kernels.special import log


@routine
def _refactorise(prior: Prior, work: Work) -> int:
    """Compute `inverse` and `estimate` afresh, which stops drift; return the count of `used`."""
    regress(prior, work)
    unwhiten(prior, work, work.estimate)
    count = list_used(prior, work)
    if count:
        blas.invert(work.factor, count)
    work.inverse[:] = 0.0
    for slot in range(len(work.spread)):
        work.inverse[slot, slot] = work.spread[slot]
    for i in range(count):
        for j in range(count):
            work.inverse[work.used[i], work.used[j]] = work.factor[i, j]
    return count


@inline_simd
def misfit(error: Floats, sign: float, change: Floats, precision: Floats) -> float:
    """The weighted sum of squares of `error - sign * change`."""
    total = 0.0
    for c in range(len(error)):
        total += precision[c] * (error[c] - sign * change[c]) ** 2
    return total


@inline
def _log_ratio(known: float, squares: float, variance: float, before: float, was: float) -> float:
    """Of a row's predictive densities, from their sums of squares and variance factors."""
    return -0.5 * (known * log(variance / was) + squares / variance - before / was)


@routine
def sweep(rng: Generator, cells: Cells, prior: Prior, state: State, work: Work) -> None:
    """Update every row's features, and draw its missing latents anew. `sizes` stays up to date."""
    count = _refactorise(prior, work)
    inverse, estimate, sizes, used = work.inverse, work.estimate, work.sizes, work.used
    error, precision, lever = work.by_latent[0], work.by_latent[1], work.by_slot
    weighted, columns = cells.weighted, 0
    for c in range(len(error)):
        columns += weighted[c] > 0
    for n in range(len(state.z)):
        z, y, seen = state.z[n], work.y[n], cells.known[n]
        known = 0
        for c in range(len(error)):
            error[c] = y[c]
            precision[c] = work.precision[c] * seen[c]
            known += seen[c] & (weighted[c] > 0)
        lever[:] = 0.0
        for i in range(count):
            if z[used[i]]:
                add_scaled(1.0, inverse[used[i]], lever)
                add_scaled(-1.0, estimate[used[i]], error)
        leverage = 0.0
        for i in range(count):
            leverage += lever[used[i]] * z[used[i]]
            sizes[used[i]] -= z[used[i]]
        # Without the row, its predictive variance is `variance` times the noise's.
        variance = 1 / (1 - leverage)
        for i in range(count):
            slot = used[i]
            add_scaled(-variance * lever[slot], error, estimate[slot])
            add_scaled(variance * lever[slot], lever, inverse[slot])
        for c in range(len(error)):
            error[c] *= variance
        for slot in range(len(lever)):
            lever[slot] *= variance
        squares = misfit(error, 0.0, error, precision)

        for b in range(len(state.alpha)):
            if not prior.eligible[b, n]:
                continue
            start, stop, rows = prior.edges[b], prior.edges[b + 1], prior.rows[b]
            shape, alone, vacant = share_shape(prior, state.alpha[b], b), 0, stop - start
            for i in range(count):
                slot = used[i]
                if not start <= slot < stop:
                    continue
                if sizes[slot] == 0:
                    alone += z[slot]
                    continue
                vacant -= 1
                sign = 1.0 - 2.0 * z[slot]
                wider = variance + 2 * sign * lever[slot] + inverse[slot, slot]
                trial = misfit(error, sign, estimate[slot], precision)
                ratio = sign * log((sizes[slot] + shape) / (rows - sizes[slot]))
                ratio += _log_ratio(known, trial, wider, squares, variance)
                if ratio > -rng.standard_exponential():
                    z[slot], variance, squares = 1 - z[slot], wider, trial
                    add_scaled(-sign, estimate[slot], error)
                    add_scaled(sign, inverse[slot], lever)

            # The slots that no other row has are alike, so one birth or death stands for them all.
            born = rng.random() < 0.5
            if alone == (vacant if born else 0):
                continue
            sign, fewer = (1.0, alone) if born else (-1.0, alone - 1)
            wider = variance + sign * work.spread[start]
            ratio = sign * log(shape / rows * (vacant - fewer) / (fewer + 1))
            ratio += _log_ratio(known, squares, wider, squares, variance)
            if ratio > -rng.standard_exponential():
                position, slot = index_below(rng, vacant - alone if born else alone), start - 1
                while position >= 0:
                    slot += 1
                    position -= sizes[slot] == 0 and z[slot] != born
                z[slot], variance = born, wider
                add_scaled(sign, inverse[slot], lever)
                count = _with_slot(work, count, slot)

        for c in range(len(error) if known < columns else 0):
            if weighted[c] and not seen[c]:
                drawn = work.sd[c] * math.sqrt(variance) * rng.standard_normal()
                y[c], error[c] = y[c] + drawn - error[c], drawn
        for i in range(count):
            slot = used[i]
            add_scaled(lever[slot] / variance, error, estimate[slot])
            add_scaled(-lever[slot] / variance, lever, inverse[slot])
            sizes[slot] += z[slot]


@routine
def _with_slot(work: Work, count: int, slot: int) -> int:
    """Add `slot` to `used`. An order that followed the births would bias the sweep."""
    used = work.used
    for i in range(count):
        if used[i] == slot:
            return count
    place = count
    while place > 0 and used[place - 1] > slot:
        used[place] = used[place - 1]
        place -= 1
    used[place] = slot
    return count + 1
