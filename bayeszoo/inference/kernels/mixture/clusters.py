"""The rows that share a label: their statistics, predictive density, evidence and atom."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.draws import add_normal, inverse_wishart, slice_sample
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, routine
from bayeszoo.inference.kernels.laws import log_law
from bayeszoo.inference.kernels.linalg import (
    Layout,
    copy,
    copy_square,
    extent,
    squared_distance,
    whiten,
    whitened_trace,
)
from bayeszoo.inference.kernels.mixture.state import AtomPrior, Mixture

type Terms = tuple[float, float, float]
"""A density as (log height, base, power), so that the logs of many can be taken at once."""

SPARE = 2
"""Clusters after the slots' own, in which moves try things out."""


class Clusters(NamedTuple):
    """One entry a slot, then `SPARE` more."""

    layout: Layout
    size: Ints
    average: Floats
    scatter: Floats
    # The predictive density of one more row: Student's t if the prior is conjugate, else normal.
    location: Floats
    whitener: Floats
    log_height: Floats
    exponent: Floats
    gamma_ratio: Floats  # by cluster size, the gamma functions in the t density's height
    removal: Floats  # by cluster size, the change in log height when a row is left out
    work: Floats


def empty_clusters(prior: AtomPrior, rows: int) -> Clusters:
    """Room for clusters of up to `rows` rows."""
    slots, blocks, width = prior.centre.shape
    vectors = (slots + SPARE, blocks, width)
    sizes = np.arange(rows + 1 if prior.conjugate else 0)
    nu, kappa = prior.nu[0, 0] + sizes, prior.kappa[0, 0] + sizes
    gamma_ratio = gammaln((nu + 1) / 2) - gammaln((nu + 1 - width) / 2)
    removal = np.zeros(len(sizes))
    removal[1:] = blocks * (width / 2 * np.log1p(-(kappa[1:] ** -2)) - np.diff(gamma_ratio))
    return Clusters(
        layout=prior.layout,
        size=np.zeros(slots + SPARE, np.int64),
        average=np.zeros(vectors),
        scatter=np.zeros((*vectors, width)),
        location=np.zeros(vectors),
        whitener=np.zeros((*vectors, width)),
        log_height=np.zeros(slots + SPARE),
        exponent=np.zeros(slots + SPARE),
        gamma_ratio=gamma_ratio,
        removal=removal,
        work=np.zeros((3, width, width)),
    )


@inline
def clear(clusters: Clusters, c: int) -> None:
    """Empty cluster `c`."""
    clusters.size[c] = 0
    blocks, width = extent(clusters.layout)
    for block in range(blocks):
        for i in range(width):
            clusters.average[c, block, i] = 0.0
            for j in range(i + 1):
                clusters.scatter[c, block, i, j] = 0.0


@inline
def move_row(clusters: Clusters, c: int, row: Floats, change: int) -> None:
    """Add a row to cluster `c` (`change` 1) or take it out (-1), by Welford's update."""
    before = clusters.size[c]
    if before + change == 0:
        clear(clusters, c)
        return
    clusters.size[c] = before + change
    share = change / (before + change)
    blocks, width = extent(clusters.layout)
    for block in range(blocks):
        for i in range(width - 1, -1, -1):
            gap = share * (row[block, i] - clusters.average[c, block, i])
            for j in range(i + 1):
                other = row[block, j] - clusters.average[c, block, j]
                clusters.scatter[c, block, i, j] += before * gap * other
            clusters.average[c, block, i] += gap


@routine
def pool(clusters: Clusters, first: int, second: int, c: int) -> None:
    """Make cluster `c` the union of two others."""
    size, average, scatter = clusters.size, clusters.average, clusters.scatter
    size[c] = size[first] + size[second]
    share = size[second] / size[c]
    blocks, width = extent(clusters.layout)
    for block in range(blocks):
        for i in range(width):
            gap = share * (average[second, block, i] - average[first, block, i])
            average[c, block, i] = average[first, block, i] + gap
            for j in range(i + 1):
                between = size[first] * gap * (average[second, block, j] - average[first, block, j])
                within = scatter[first, block, i, j] + scatter[second, block, i, j]
                scatter[c, block, i, j] = within + between


@inline
def _conjugate_posterior(
    prior: AtomPrior, clusters: Clusters, c: int, slot: int, block: int, scale: float, out: Floats
) -> None:
    """Set the cluster's location to the mean's posterior centre, and `out` to `scale` psi."""
    kappa, n = prior.kappa[slot, block], clusters.size[c]
    share = n / (kappa + n)
    for i in range(extent(prior.layout)[1]):
        gap = share * (clusters.average[c, block, i] - prior.centre[slot, block, i])
        clusters.location[c, block, i] = prior.centre[slot, block, i] + gap
        for j in range(i + 1):
            other = clusters.average[c, block, j] - prior.centre[slot, block, j]
            psi = prior.psi[slot, block, i, j] + clusters.scatter[c, block, i, j]
            out[i, j] = scale * (psi + kappa * gap * other)


@routine
def _mean_posterior(
    prior: AtomPrior, cov: Floats, clusters: Clusters, c: int, slot: int, block: int, out: Floats
) -> float:
    """Given `cov`, set the cluster's location and `out` to the mean's posterior moments.

    Returns the log density of sqrt(n) times the cluster's average, less its constant.
    """
    n, width = clusters.size[c], extent(prior.layout)[1]
    spread = cov if prior.linked else prior.spread[slot, block]
    scale = 1 / prior.kappa[slot, block] if prior.linked else 1.0
    whitener, of_spread, of_cov = clusters.work[0], clusters.work[1], clusters.work[2]
    centre, average = prior.centre[slot, block], clusters.average[c, block]
    for i in range(width):
        clusters.location[c, block, i] = centre[i]
        for j in range(i + 1):
            whitener[i, j], out[i, j] = n * scale * spread[i, j] + cov[i, j], 0.0
    value = -whiten(whitener, width)
    for k in range(width):
        z = 0.0
        for j in range(k + 1):
            z += whitener[k, j] * (average[j] - centre[j])
        value -= 0.5 * n * z * z
        for i in range(width):
            of_spread[k, i], of_cov[k, i] = 0.0, 0.0
            for j in range(k + 1):
                of_spread[k, i] += whitener[k, j] * scale * spread[j, i]
                of_cov[k, i] += whitener[k, j] * cov[j, i]
            clusters.location[c, block, i] += n * of_spread[k, i] * z
            for j in range(i + 1):
                out[i, j] += of_spread[k, i] * of_cov[k, j]
    return value


@inline
def refresh(prior: AtomPrior, covs: Floats, clusters: Clusters, c: int, slot: int) -> None:
    """Bring cluster `c`'s predictive density up to date, as if it sat in `slot`."""
    n, log_height = clusters.size[c], 0.0
    blocks, width = extent(clusters.layout)
    for block in range(blocks):
        shape = clusters.whitener[c, block]
        if prior.conjugate:
            widening = 1 + 1 / (prior.kappa[slot, block] + n)
            _conjugate_posterior(prior, clusters, c, slot, block, widening, shape)
            log_height += clusters.gamma_ratio[n]
        else:
            _mean_posterior(prior, covs[slot, block], clusters, c, slot, block, shape)
            for i in range(width):
                for j in range(i + 1):
                    shape[i, j] += covs[slot, block, i, j]
        log_height -= whiten(shape, width)
    clusters.log_height[c] = log_height
    clusters.exponent[c] = (prior.nu[slot, 0] + n + 1) / 2 if prior.conjugate else 0.0


@inline
def predictive(clusters: Clusters, c: int, row: Floats) -> Terms:
    """The density of `row` given the rows of cluster `c`, up to a constant common to all."""
    product, total = 1.0, 0.0
    blocks, width = extent(clusters.layout)
    for block in range(blocks):
        whitener, location = clusters.whitener[c, block], clusters.location[c, block]
        distance = squared_distance(whitener, row[block], location, width)
        product *= 1 + distance
        total += distance
    exponent = clusters.exponent[c]
    return clusters.log_height[c] - (0.0 if exponent > 0 else 0.5 * total), product, -exponent


@inline
def predictive_without(prior: AtomPrior, clusters: Clusters, c: int, row: Floats) -> Terms:
    """`predictive` for one of the cluster's own rows, as if it had been taken out.

    The base is 0 where there is no such shortcut, or rounding would spoil it.
    """
    n, product = clusters.size[c], 1.0
    if n < 2 or not prior.conjugate:
        return 0.0, 0.0, 0.0
    leverage = 1 + 2 / (prior.kappa[0, 0] + n - 1)
    blocks, width = extent(clusters.layout)
    for block in range(blocks):
        whitener, location = clusters.whitener[c, block], clusters.location[c, block]
        product *= max(1 - leverage * squared_distance(whitener, row[block], location, width), 0.0)
    log_height = clusters.log_height[c] + clusters.removal[n]
    return log_height, product if product > 1e-4 else 0.0, clusters.exponent[c] - 1


@inline
def log_of(terms: Terms) -> float:
    """The log density."""
    return terms[0] + terms[2] * special.log(terms[1])


@routine
def log_evidence(prior: AtomPrior, covs: Floats, clusters: Clusters, c: int, slot: int) -> float:
    """The sum of log `predictive` over the cluster's rows as they join. Spoils its predictive."""
    n, value = clusters.size[c], 0.0
    blocks, width = extent(clusters.layout)
    for block in range(blocks):
        shape = clusters.whitener[c, block]
        if prior.conjugate:
            nu, kappa = prior.nu[slot, block], prior.kappa[slot, block]
            _conjugate_posterior(prior, clusters, c, slot, block, 1.0, shape)
            value += width / 2 * math.log(kappa / (kappa + n)) - (nu + n) * whiten(shape, width)
            copy_square(prior.psi[slot, block], shape, width)
            value += nu * whiten(shape, width)
            for i in range(width):
                value += math.lgamma((nu + n - i) / 2) - math.lgamma((nu - i) / 2)
        else:
            value += _mean_posterior(prior, covs[slot, block], clusters, c, slot, block, shape)
            copy_square(covs[slot, block], shape, width)
            value -= (n - 1) * whiten(shape, width)
            value -= 0.5 * whitened_trace(shape, clusters.scatter[c, block], width)
    return value


@routine
def _given_residuals(log_variance: float, context: tuple[Floats, float, float, float]) -> float:
    law, power, count, squares = context
    fit = count * log_variance + squares * math.exp(-log_variance)
    return log_law(law, power * log_variance) - 0.5 * fit


@routine
def draw_cov(
    rng: Generator, prior: AtomPrior, state: Mixture, clusters: Clusters, first: int, stop: int
) -> None:
    """Update the covariance that slots `first:stop` share, given their rows and means.

    The free mean of an empty slot is integrated out, so `draw_mean` must follow.
    """
    blocks, width = extent(prior.layout)
    squares = clusters.work[0]
    for block in range(blocks):
        count = 0.0
        copy_square(prior.psi[first, block], squares, width)
        for slot in range(first, stop):
            n, mean = clusters.size[slot], state.mean[slot, block]
            average, centre = clusters.average[slot, block], prior.centre[slot, block]
            informs = prior.linked and (n > 0 or not prior.free_mean)
            kappa = prior.kappa[slot, block] if informs else 0.0
            count += n + informs
            for i in range(width):
                for j in range(i + 1):
                    squares[i, j] += clusters.scatter[slot, block, i, j]
                    squares[i, j] += n * (average[i] - mean[i]) * (average[j] - mean[j])
                    squares[i, j] += kappa * (centre[i] - mean[i]) * (centre[j] - mean[j])
        cov = state.cov[first, block]
        if prior.wishart:
            inverse_wishart(rng, prior.nu[first, block] + count, squares, width, cov)
        else:
            context = (prior.laws[first, block], prior.power, count, squares[0, 0])
            cov[0, 0] = math.exp(slice_sample(rng, _given_residuals, math.log(cov[0, 0]), context))
    for slot in range(first + 1, stop):
        copy(state.cov[first], state.cov[slot])


@routine
def draw_mean(
    rng: Generator, prior: AtomPrior, state: Mixture, clusters: Clusters, slot: int
) -> None:
    """Draw a slot's mean given its rows: with its covariance if conjugate, else given it."""
    n = clusters.size[slot]
    blocks, width = extent(prior.layout)
    for block in range(blocks):
        shape, cov = clusters.whitener[slot, block], state.cov[slot, block]
        scale = 1.0
        if prior.conjugate:
            _conjugate_posterior(prior, clusters, slot, slot, block, 1.0, shape)
            inverse_wishart(rng, prior.nu[slot, block] + n, shape, width, cov)
            copy_square(cov, shape, width)
            scale = 1 / math.sqrt(prior.kappa[slot, block] + n)
        else:
            _mean_posterior(prior, cov, clusters, slot, slot, block, shape)
        for i in range(width):
            state.mean[slot, block, i] = clusters.location[slot, block, i]
        add_normal(rng, shape, width, scale, state.mean[slot, block])


@routine
def draw_atoms(rng: Generator, prior: AtomPrior, state: Mixture, clusters: Clusters) -> None:
    """Update every slot's free mean and covariance, given its rows."""
    slots = len(state.mean)
    if prior.free_mean:
        for slot in range(slots):
            draw_mean(rng, prior, state, clusters, slot)
    if prior.free_cov and not prior.conjugate:
        group = slots if prior.shared else 1
        for slot in range(0, slots, group):
            draw_cov(rng, prior, state, clusters, slot, slot + group)
        for slot in range(slots):
            if prior.free_mean and prior.linked and clusters.size[slot] == 0:
                draw_mean(rng, prior, state, clusters, slot)


@routine
def draw_empty_atom(
    rng: Generator, prior: AtomPrior, state: Mixture, clusters: Clusters, slot: int
) -> None:
    """Update the atom of a slot without rows, reversibly under the prior."""
    if prior.free_cov and not prior.conjugate and not prior.shared:
        draw_cov(rng, prior, state, clusters, slot, slot + 1)
    draw_mean(rng, prior, state, clusters, slot)
