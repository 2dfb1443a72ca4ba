"""The factors of the components' means and covariances."""

import math
from typing import NamedTuple

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import inverse_wishart
from bayeszoo.inference.kernels.jit import Floats, kernel, routine
from bayeszoo.inference.kernels.linalg import cholesky, invert_lower
from bayeszoo.inference.kernels.variational_mixture.weights import digamma

_ALTERNATIONS = 50


class Base(NamedTuple):
    """The prior of every atom, by block."""

    centre: Floats
    kappa: Floats  # if `linked`, the mean's covariance is the atom's over this,
    tightness: Floats  # and otherwise the inverse of this
    nu: Floats
    psi: Floats  # of an inverse Wishart; the covariance itself unless it is `free`
    linked: bool
    shared: bool
    free: bool


class Atoms(NamedTuple):
    """By component and block, a normal mean and an InverseWishart(nu, nu cov) covariance."""

    mean: Floats
    spread: Floats  # the mean's covariance; if linked, given that the atom's is `cov`
    cov: Floats
    nu: Floats
    offsets: Floats  # by component, a row's expected log density less its log Normal(mean, cov)
    fits: Floats  # and the expected log density of the rows behind the moments


@routine
def _square_inverse(factor: Floats, out: Floats) -> None:
    """Set `out` to the inverse of `factor factor'`. Spoils `factor`."""
    size = len(factor)
    invert_lower(factor, size)
    for i in range(size):
        for j in range(i + 1):
            total = 0.0
            for k in range(i, size):
                total += factor[k, i] * factor[k, j]
            out[i, j] = out[j, i] = total


@routine
def _invert(matrix: Floats, work: Floats, out: Floats) -> float:
    """Set `out` to the inverse; return the log determinant, or NaN unless positive definite."""
    size, log_det = len(matrix), 0.0
    for i in range(size):
        for j in range(i + 1):
            work[i, j] = matrix[i, j]
    cholesky(work, size)
    for i in range(size):
        log_det += 2 * math.log(work[i, i])
    _square_inverse(work, out)
    return log_det


@routine
def _trace(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        for j in range(len(first)):
            total += first[i, j] * second[i, j]
    return total


@routine
def _scatter(moments: Floats, mean: Floats, i: int, j: int) -> float:
    """One element of the rows' scatter about `mean`."""
    last = len(mean)
    about_one = moments[max(i, j), min(i, j)] - moments[last, i] * mean[j]
    return about_one - mean[i] * (moments[last, j] - moments[last, last] * mean[j])


@routine
def _update_mean(
    base: Base,
    block: int,
    moments: Floats,
    precision: Floats,
    work: Floats,
    mean: Floats,
    spread: Floats,
) -> float:
    """An unlinked mean given the expected `precision`; returns the log determinant of `spread`."""
    width, centre = len(mean), base.centre[block]
    count = moments[width, width]
    for i in range(width):
        mean[i] = centre[i]
        for j in range(width):
            spread[i, j] = base.tightness[block, i, j] + count * precision[i, j]
    log_det = -_invert(spread, work, spread)
    for i in range(width):
        pull = 0.0
        for j in range(width):
            pull += precision[i, j] * (moments[width, j] - count * centre[j])
        for j in range(width):
            mean[j] += spread[j, i] * pull
    return log_det


@routine
def _update_cov(
    base: Base, moments: Floats, atoms: Atoms, first: int, stop: int, block: int
) -> None:
    """The covariance that components `first:stop` share, given their means."""
    cov, centre, nu = atoms.cov[first, block], base.centre[block], base.nu[block]
    width = len(centre)
    for k in range(first, stop):
        nu += moments[k, block, width, width]
    for i in range(width):
        for j in range(i + 1):
            total = base.psi[block, i, j]
            for k in range(first, stop if base.free else first):
                own, mean = moments[k, block], atoms.mean[k, block]
                total += _scatter(own, mean, i, j)
                if base.linked:
                    total += base.kappa[block] * (mean[i] - centre[i]) * (mean[j] - centre[j])
                else:
                    total += own[width, width] * atoms.spread[k, block, i, j]
            cov[i, j] = cov[j, i] = total / nu if base.free else total
    atoms.nu[first, block] = nu


@routine
def _update_group(
    base: Base, moments: Floats, atoms: Atoms, first: int, stop: int, block: int, work: Floats
) -> float:
    """Update the components that share one covariance; return their divergence from the prior."""
    cov, centre, kappa = atoms.cov[first, block], base.centre[block], base.kappa[block]
    width, precision, scratch, spare = len(centre), work[0], work[1], work[2]
    pull = kappa if base.linked else 1e-12
    for k in range(first, stop):
        for i in range(width):
            total = moments[k, block, width, i] + pull * centre[i]
            atoms.mean[k, block, i] = total / (moments[k, block, width, width] + pull)
    log_det, log_spreads = math.inf, 0.0
    for _ in range(_ALTERNATIONS):
        _update_cov(base, moments, atoms, first, stop, block)
        before, log_det, log_spreads = log_det, _invert(cov, scratch, precision), 0.0
        for k in range(first, first if base.linked else stop):
            mean, spread = atoms.mean[k, block], atoms.spread[k, block]
            log_spreads += _update_mean(
                base, block, moments[k, block], precision, scratch, mean, spread
            )
        if base.linked or not abs(log_det - before) > 1e-9:
            break

    nu, prior_nu, divergence, shortfall = atoms.nu[first, block], base.nu[block], 0.0, 0.0
    if base.free:
        # The expected log determinant of the precision falls short of that of its expectation.
        for i in range(width):
            shortfall += digamma((nu - i) / 2) - math.log(nu / 2)
            divergence += math.lgamma((prior_nu - i) / 2) - math.lgamma((nu - i) / 2)
        log_ratio = log_det + width * math.log(nu) - _invert(base.psi[block], scratch, spare)
        divergence += 0.5 * (prior_nu * log_ratio + _trace(base.psi[block], precision) - nu * width)
        divergence += 0.5 * (nu - prior_nu) * (shortfall + width * math.log(nu / 2))
    if not base.linked:
        log_tightness = _invert(base.tightness[block], scratch, spare)
        divergence -= 0.5 * ((stop - first) * log_tightness + log_spreads)
    for k in range(first, stop):
        own, mean, spread = moments[k, block], atoms.mean[k, block], atoms.spread[k, block]
        count, squares = own[width, width], 0.0
        atoms.nu[k, block] = nu
        for i in range(width):
            for j in range(width):
                atoms.cov[k, block, i, j] = cov[i, j]
                if base.linked:
                    spread[i, j] = cov[i, j] / (kappa + count)
                tight = kappa * precision[i, j] if base.linked else base.tightness[block, i, j]
                gaps = (mean[i] - centre[i]) * (mean[j] - centre[j])
                divergence += 0.5 * tight * (spread[i, j] + gaps)
                squares += precision[i, j] * _scatter(own, mean, i, j)
        divergence += 0.5 * width * ((math.log1p(count / kappa) if base.linked else 0.0) - 1)
        offset = 0.5 * (shortfall - _trace(precision, spread))
        atoms.offsets[k] += offset
        atoms.fits[k] += count * (offset - 0.5 * (log_det + width * math.log(2 * math.pi)))
        atoms.fits[k] -= 0.5 * squares
    return divergence


@kernel
def update_atoms(base: Base, moments: Floats, atoms: Atoms, work: Floats) -> float:
    """Turn `atoms` of zeros into the best given `moments`; return their divergence from the prior.

    That is NaN for moments that no rows could have. `work` is (3, width, width).
    """
    group, divergence = len(moments) if base.shared else 1, 0.0
    for first in range(0, len(moments), group):
        for block in range(moments.shape[1]):
            divergence += _update_group(base, moments, atoms, first, first + group, block, work)
    return divergence


@kernel
def draw_atoms(
    rng: Generator,
    base: Base,
    atoms: Atoms,
    work: Floats,
    mean: Floats,
    cov: Floats,
    precision: Floats,
) -> None:
    """Fill draws along a first axis. If shared, `cov` and `precision` have one slot."""
    slots, blocks, width = atoms.mean.shape
    factor = work[0]
    for draw in range(len(mean)):
        for k in range(slots):
            for block in range(blocks):
                own = cov[draw, min(k, cov.shape[1] - 1), block]
                nu, out = atoms.nu[k, block], mean[draw, k, block]
                fresh = base.free and k < cov.shape[1]
                if fresh:
                    for i in range(width):
                        for j in range(i + 1):
                            factor[i, j] = nu * atoms.cov[k, block, i, j]
                    inverse_wishart(rng, nu, factor, width, own)
                scale = 1.0
                if base.linked:  # `factor` is now that of the drawn covariance
                    scale = math.sqrt(atoms.spread[k, block, 0, 0] / atoms.cov[k, block, 0, 0])
                else:
                    for i in range(width):
                        for j in range(i + 1):
                            work[1, i, j] = atoms.spread[k, block, i, j]
                    cholesky(work[1], width)
                root = factor if base.linked else work[1]
                for j in range(width - 1, -1, -1):
                    z, out[j] = scale * rng.standard_normal(), atoms.mean[k, block, j]
                    for i in range(j, width):
                        out[i] += root[i, j] * z
                if fresh:
                    _square_inverse(factor, precision[draw, k, block])
