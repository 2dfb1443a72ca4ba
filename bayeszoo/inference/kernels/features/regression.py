"""The ridge regression of the latents on the features, and the scales of its prior and noise."""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels import blas
from bayeszoo.inference.kernels.buffet import log_column, redraw_alpha
from bayeszoo.inference.kernels.features.state import (
    Cells,
    Prior,
    State,
    Work,
    add_scaled,
    block_of,
    list_used,
    share_shape,
)
from bayeszoo.inference.kernels.jit import Floats, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered, redraw_sd
from bayeszoo.inference.kernels.linalg import copy


@routine
def set_scales(cells: Cells, prior: Prior, state: State, work: Work) -> None:
    """Bring `sd`, `precision` and `spread` up to date."""
    for c in range(len(work.sd)):
        work.sd[c] = state.sigma[prior.noise[c]] if prior.noise[c] >= 0 else 1.0
        work.precision[c] = cells.weighted[c] / work.sd[c] ** 2
    for block in range(len(prior.factor)):
        # Weights that are not tied to sigma are claimed only if all columns share one.
        ratio = prior.factor[block] * state.scale[block] / (1 if prior.tied[block] else work.sd[0])
        work.spread[prior.edges[block] : prior.edges[block + 1]] = ratio**2


@routine
def tally(state: State, work: Work) -> None:
    """Bring `sizes`, `gram`, `sums` and `squares` up to date."""
    work.gram[:] = 0.0
    work.sums[:] = 0.0
    work.squares[:] = 0.0
    on, squares = work.used, work.squares
    for n in range(len(state.z)):
        y, count = work.y[n], 0
        for c in range(len(y)):
            squares[c] += y[c] * y[c]
        for slot in range(len(on)):
            on[count] = slot
            count += state.z[n, slot]
        for i in range(count):
            add_scaled(1.0, y, work.sums[on[i]])
            for j in range(count):
                work.gram[on[i], on[j]] += 1.0
    for slot in range(len(on)):
        work.sizes[slot] = work.gram[slot, slot]


@routine
def regress(prior: Prior, work: Work) -> float:
    """Bring `used`, `factor`, `white` and `errors` up to date; return half the log determinant."""
    count, half_log_det = list_used(prior, work), 0.0
    copy(work.squares, work.errors)
    if count == 0:
        return 0.0
    for i in range(count):
        slot = work.used[i]
        for j in range(i + 1):
            work.factor[j, i] = work.gram[slot, work.used[j]]
        work.factor[i, i] += 1 / work.spread[slot]
        half_log_det += 0.5 * math.log(work.spread[slot])
        copy(work.sums[slot], work.white[i])
    half_log_det += blas.factorise(work.factor, count)
    blas.whiten_columns(work.factor, count, work.white, len(work.sd))
    for i in range(count):
        for c in range(len(work.sd)):
            work.errors[c] -= work.white[i, c] ** 2
    return half_log_det


@routine
def unwhiten(prior: Prior, work: Work, out: Floats) -> None:
    """Set `out` to the weights that `white` stands for, and to 0 at unused slots."""
    out[:] = 0.0
    for i in range(list_used(prior, work) - 1, -1, -1):
        weights = out[work.used[i]]
        add_scaled(1 / work.factor[i, i], work.white[i], weights)
        for j in range(i):
            add_scaled(-work.factor[j, i], weights, work.white[j])


@routine
def draw_weights(rng: Generator, cells: Cells, prior: Prior, state: State, work: Work) -> None:
    """The used slots' weights given the latents."""
    regress(prior, work)
    for i in range(list_used(prior, work)):
        for c in range(len(work.sd)):
            noise = work.sd[c] * rng.standard_normal() if cells.weighted[c] else -work.white[i, c]
            work.white[i, c] += noise
    unwhiten(prior, work, state.weights)


@routine
def draw_unused(rng: Generator, cells: Cells, prior: Prior, state: State, work: Work) -> None:
    """The unused slots' weights, from their prior. All other moves integrate them out."""
    for slot in range(prior.edges[len(state.alpha)]):
        for c in range(len(work.sd) if work.sizes[slot] == 0 else 0):
            sd = math.sqrt(work.spread[slot]) * work.sd[c]
            state.weights[slot, c] = sd * rng.standard_normal() if cells.weighted[c] else 0.0


@routine
def _pool(prior: Prior, by_latent: Floats, out: Floats) -> None:
    """Sum over the latents that share each element of sigma."""
    out[:] = 0.0
    for c in range(len(by_latent)):
        if prior.noise[c] >= 0:
            out[prior.noise[c]] += by_latent[c]


@routine
def draw_scales(rng: Generator, cells: Cells, prior: Prior, state: State, work: Work) -> None:
    """Sigma and each block's scale, given the latents and the used slots' weights."""
    count, weights = list_used(prior, work), state.weights
    errors, terms, pull = work.by_latent[0], work.by_latent[1], work.by_latent[2]
    copy(work.squares, errors)
    terms[:] = len(state.z)
    for slot in work.used[:count]:
        pull[:] = 0.0
        add_scaled(-2.0, work.sums[slot], pull)
        for other in work.used[:count]:
            add_scaled(work.gram[slot, other], weights[other], pull)
        tied = prior.tied[block_of(prior, slot)] * prior.collapsed
        for c in range(len(errors)):
            errors[c] += weights[slot, c] * (pull[c] + tied * weights[slot, c] / work.spread[slot])
            terms[c] += tied
    totals, counts = work.by_latent[2], work.by_latent[3]
    _pool(prior, errors, totals)
    _pool(prior, terms, counts)
    for i in range(len(state.sigma)):
        state.sigma[i] = redraw_sd(rng, prior.sigma_laws[i], state.sigma[i], counts[i], totals[i])
    set_scales(cells, prior, state, work)
    for block in range(len(state.scale)):
        total = size = 0.0
        for slot in work.used[:count]:
            if prior.edges[block] <= slot < prior.edges[block + 1]:
                for c in range(len(errors)):
                    total += weights[slot, c] ** 2 * work.precision[c] / work.spread[slot]
                    size += cells.weighted[c]
        scale = state.scale[block]
        state.scale[block] = redraw_sd(rng, prior.scale_laws[block], scale, size, total * scale**2)
    set_scales(cells, prior, state, work)


@routine
def draw_alphas(rng: Generator, prior: Prior, state: State, work: Work) -> None:
    """Each buffet's alpha given its features' sizes."""
    for b in range(len(state.alpha)):
        if prior.alpha_laws[b, 0] != FIXED:
            sizes = work.sizes[prior.edges[b] : prior.edges[b + 1]]
            law, rows = prior.alpha_laws[b], prior.rows[b]
            state.alpha[b] = redraw_alpha(rng, law, state.alpha[b], sizes, rows)


@routine
def anchor_noise(prior: Prior, state: State, work: Work) -> None:
    """Make `log_joint` move sigma in step with the errors, if the weights' prior moves with it.

    Held still, sigma would count against any feature that explains much of a column.
    """
    regress(prior, work)
    _pool(prior, work.errors, work.anchors)
    for i in range(len(state.sigma)):
        free = prior.sigma_laws[i, 0] != FIXED and prior.tied.all() and work.anchors[i] > 0
        work.anchors[i] = state.sigma[i] / math.sqrt(work.anchors[i]) if free else 0.0


@routine
def log_joint(cells: Cells, prior: Prior, state: State, work: Work) -> float:
    """`log p(y, z, log sigma)` up to a constant. Calls `regress`; sets the anchored sigma."""
    half_log_det, value, totals = regress(prior, work), 0.0, work.by_latent[0]
    _pool(prior, work.errors, totals)
    for i in range(len(state.sigma)):
        if work.anchors[i]:
            state.sigma[i] = work.anchors[i] * math.sqrt(totals[i])
            value += log_powered(prior.sigma_laws[i], math.log(state.sigma[i]))
    set_scales(cells, prior, state, work)
    for c in range(len(work.sd)):
        value -= 0.5 * work.errors[c] * work.precision[c]
        value -= cells.weighted[c] * (half_log_det + len(state.z) * math.log(work.sd[c]))
    for b in range(len(state.alpha)):
        shape = share_shape(prior, state.alpha[b], b)
        for size in work.sizes[prior.edges[b] : prior.edges[b + 1]]:
            value += log_column(size, prior.rows[b], shape) if size else 0.0
    return value
