"""A linear regression whose normal weights are integrated out, at rows times functions squared.

In every kernel `residual ~ Normal(weights @ design, sqrt(variance))` and `weights ~ Normal(0, sd)`,
and `design` is shaped (function, row).
"""

import math

import numpy as np

from bayeszoo.inference.kernels import blas, special
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine
from bayeszoo.inference.kernels.linalg import dot

_LOG_ROOT = math.log(2 * math.pi) / 2


@kernel
def _whitened(
    residual: Floats, sd: Floats, variance: Floats, design: Floats
) -> tuple[Floats, Floats]:
    """The design with the residual under it, for weights and noise of sd 1; and 1 / noise sd."""
    size, count = design.shape
    table, root = np.empty((size + 1, count)), np.empty(count)
    for i in range(count):
        root[i] = 1 / math.sqrt(variance[i])
        table[size, i] = residual[i] * root[i]
    for j in range(size):
        own, given, scale = table[j], design[j], sd[j]
        for i in range(count):
            own[i] = scale * given[i] * root[i]
    return table, root


@routine
def _condition(table: Floats, root: Floats, factor: Floats, mean: Floats, error: Floats) -> float:
    """Set the weights' precision's factor, their mean and what that leaves; return the density."""
    size, count = len(mean), len(root)
    blas.row_products(table, size, count, 0.0, factor)
    for j in range(size):
        factor[j, j] += 1.0
    value = -blas.factorise(factor, size)
    blas.dot_rows(table, size, count, table[size], mean)
    blas.whiten_vector(factor, size, mean)
    blas.solve(factor, size, mean)
    blas.combine_rows(mean, table, size, count, error)
    for i in range(count):
        error[i] = table[size, i] - error[i]
        value += special.log(root[i]) - error[i] * error[i] / 2 - _LOG_ROOT
    for j in range(size):
        value -= mean[j] * mean[j] / 2
    return value


@kernel
def log_density(
    residual: Floats, sd: Floats, variance: Floats, design: Floats
) -> tuple[float, Floats, Floats, Floats, Floats]:
    """The joint log density of the rows, and its derivatives in the four arguments."""
    size, count = design.shape
    table, root = _whitened(residual, sd, variance, design)
    cov, mean, error = np.empty((size, size)), np.empty(size), np.empty(count)
    value = _condition(table, root, cov, mean, error)
    blas.invert(cov, size)
    by_design, by_sd, by_variance = np.dot(cov, table[:size]), np.zeros(size), np.zeros(count)
    for j in range(size):
        own, given, scale, centre = by_design[j], table[j], sd[j], mean[j]
        for i in range(count):
            by_variance[i] += own[i] * given[i]  # the rows' leverages, so far
        for i in range(count):
            own[i] = (centre * error[i] - own[i]) * scale * root[i]
        if scale != 0:
            by_sd[j] = (centre * centre + cov[j, j] - 1) / scale
    for i in range(count):
        by_variance[i] = (by_variance[i] + error[i] * error[i] - 1) * root[i] * root[i] / 2
        error[i] *= -root[i]
    return (-math.inf if math.isnan(value) else value), error, by_sd, by_variance, by_design


@kernel
def drawn_weights(
    residual: Floats, sd: Floats, variance: Floats, design: Floats, normals: Floats
) -> tuple[float, Floats]:
    """The joint log density, and the weights' conditional draw that standard `normals` give."""
    size, count = design.shape
    table, root = _whitened(residual, sd, variance, design)
    factor, mean, weights = np.empty((size, size)), np.empty(size), normals.copy()
    value = _condition(table, root, factor, mean, np.empty(count))
    blas.solve(factor, size, weights)
    for j in range(size):
        weights[j] = sd[j] * (mean[j] + weights[j])
    return value, weights


@kernel
def forecasts(residual: Floats, sd: Floats, variance: Floats, design: Floats) -> Floats:
    """Each row's log density given those before it, by rotating it into their factor."""
    size, count = design.shape
    table, root = _whitened(residual, sd, variance, design)
    factor, row, terms = np.zeros((size, size + 1)), np.empty(size + 1), np.empty(count)
    for j in range(size):
        factor[j, j] = 1.0
    for i in range(count):
        for j in range(size + 1):
            row[j] = table[j, i]
        height = root[i]
        for j in range(size):
            upper, lower = factor[j, j:], row[j:]
            inverse = 1 / math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
            cos, sin = upper[0] * inverse, lower[0] * inverse
            for k in range(len(upper)):
                a, b = upper[k], lower[k]
                upper[k], lower[k] = cos * a + sin * b, cos * b - sin * a
            height *= cos
        terms[i] = math.log(height) - row[size] * row[size] / 2 - _LOG_ROOT
    return terms


@kernel
def left_out(residual: Floats, sd: Floats, variance: Floats, design: Floats, edges: Ints) -> Floats:
    """The joint log density of the rows between each two `edges`, given all the other rows."""
    size, count = design.shape
    table, root = _whitened(residual, sd, variance, design)
    whole, rest = np.zeros((size + 1, size + 1)), np.empty((size + 1, size + 1))
    blas.row_products(table, size + 1, count, 0.0, whole)
    terms = np.empty(len(edges))
    for group in range(len(edges)):  # the last leaves out nothing
        first, last = edges[group], edges[min(group + 1, len(edges) - 1)]
        for j in range(size + 1):
            for k in range(j, size + 1):
                rest[j, k] = whole[j, k] - dot(table[j, first:last], table[k, first:last])
            rest[j, j] += 1.0
        terms[group] = blas.factorise(rest, size + 1)
        # The factor's corner holds the quadratic form, and is no part of the determinant.
        terms[group] += rest[size, size] ** 2 / 2 - math.log(rest[size, size])
        for i in range(first, last):
            terms[group] += math.log(root[i]) - _LOG_ROOT
    for group in range(len(edges) - 1):
        terms[group] -= terms[-1]
    return terms[:-1]
