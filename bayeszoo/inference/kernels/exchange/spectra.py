"""A spectrum's density and gradient, with its amplitude and baseline integrated out.

With z = pi W + 2 pi i (v - centre) about the populations' mean frequency, and d = 2 pi splitting,
the Bloch-McConnell line shape is G = 1 / (z + q / N), where N = z + k_ex + i d (pA - pB) and
q = pA pB d^2. No sum may be reordered, since the last bits of a gradient reach the draws.
"""

import math

import numpy as np

from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel, routine
from bayeszoo.inference.kernels.linalg import whiten

LOG_RATE, CENTRE, LOG_WIDTH, PHASE, LOG_NOISE, SPLITTING, SHARE, RHO = range(8)
"""A spectrum's parameters. The rate is from A to B, the share is B's, and the phase in degrees."""

_DEGREE = math.pi / 180


@inline
def _inverse(z: complex) -> complex:
    scale = 1.0 / (z.real * z.real + z.imag * z.imag)
    return complex(z.real * scale, -z.imag * scale)


@inline
def _constants(theta: Floats) -> tuple[float, complex, float, complex]:
    """pi W, N - z, q and the turn by the phase."""
    share, d, phase = theta[SHARE], 2 * math.pi * theta[SPLITTING], theta[PHASE] * _DEGREE
    return (
        math.pi * math.exp(theta[LOG_WIDTH]),
        complex(math.exp(theta[LOG_RATE]) / share, d * (1 - 2 * share)),
        share * (1 - share) * d * d,
        complex(math.cos(phase), math.sin(phase)),
    )


@routine
def _shape(theta: Floats, frequency: Floats, out: Floats) -> None:
    (decay, mixing, q, turn), centre = _constants(theta), theta[CENTRE]
    for j in range(len(frequency)):
        z = complex(decay, 2 * math.pi * (frequency[j] - centre))
        out[j] = (turn * _inverse(z + q * _inverse(z + mixing))).real


@routine
def _pull_back(theta: Floats, frequency: Floats, by_shape: Floats, gradient: Floats) -> None:
    (decay, mixing, q, turn), centre = _constants(theta), theta[CENTRE]
    plain = squared = once = twice = 0j  # the sums of G, G^2, G^2 / N and G^2 / N^2
    for j in range(len(frequency)):
        z = complex(decay, 2 * math.pi * (frequency[j] - centre))
        over = _inverse(z + mixing)
        shape = _inverse(z + q * over)
        term = by_shape[j] * shape
        plain += term
        squared += (term := term * shape)
        once += (term := term * over)
        twice += term * over
    by_mixing, by_q = turn * q * twice, -(turn * once).real
    by_z = by_mixing - turn * squared
    share, d = theta[SHARE], 2 * math.pi * theta[SPLITTING]
    gradient[LOG_RATE] = by_mixing.real * mixing.real
    gradient[CENTRE] = 2 * math.pi * by_z.imag
    gradient[LOG_WIDTH] = decay * by_z.real
    gradient[PHASE] = -_DEGREE * (turn * plain).imag
    gradient[SPLITTING] = (2 * q * by_q - mixing.imag * by_mixing.imag) / theta[SPLITTING]
    gradient[SHARE] = (
        2 * d * by_mixing.imag - gradient[LOG_RATE] / share + (1 - 2 * share) * d * d * by_q
    )


@routine
def _products(columns: Floats, size: int, rho: float, gram: Floats, by_rho: Floats) -> None:
    """The columns' products under the AR(1) precision, and their derivatives."""
    for a in range(4):
        for b in range(a + 1):
            x, y = columns[a, :size], columns[b, :size]
            inner, lagged = 0.0, x[0] * y[1] + x[size - 1] * y[size - 2]
            for j in range(size - 2):
                inner += x[j + 1] * y[j + 1]
                lagged += x[j + 1] * (y[j] + y[j + 2])
            whole = inner + x[0] * y[0] + x[size - 1] * y[size - 1]
            gram[a, b] = gram[b, a] = whole - rho * lagged + rho * rho * inner
            by_rho[a, b] = by_rho[b, a] = 2 * rho * inner - lagged


@routine
def _linear_terms(
    gram: Floats, variance: float, scales: Floats, root: Floats, mean: Floats, cov: Floats
) -> float:
    """Fill their posterior; return the log of their prior at its mean, times its volume."""
    for a in range(3):
        for b in range(a + 1):
            root[a, b] = gram[a, b] / variance
        root[a, a] += scales[a + 1] ** -2
    total = -whiten(root, 3)
    for a in range(3):
        for b in range(3):
            cov[a, b] = 0.0
            for k in range(max(a, b), 3):
                cov[a, b] += root[k, a] * root[k, b]
    for a in range(3):
        mean[a] = 0.0
        for b in range(3):
            mean[a] += cov[a, b] * (gram[b, 3] - scales[0] * gram[b, 0]) / variance
        total -= 0.5 * (mean[a] / scales[a + 1]) ** 2 + math.log(scales[a + 1])
    mean[0] += scales[0]
    return total


@routine
def _by_shape(columns: Floats, size: int, weights: Floats, rho: float, out: Floats) -> None:
    """The AR(1) precision times a weighted sum of the columns, which replaces the first."""
    w0, w1, w2, w3, x = weights[0], weights[1], weights[2], weights[3], columns[0]
    for j in range(size):
        x[j] = w0 * x[j] + w1 * columns[1, j] + w2 * columns[2, j] + w3 * columns[3, j]
    for j in range(size - 2):
        out[j + 1] = (1 + rho * rho) * x[j + 1] - rho * (x[j] + x[j + 2])
    out[0], out[size - 1] = x[0] - rho * x[1], x[size - 1] - rho * x[size - 2]


@kernel
def log_densities(
    theta: Floats, frequency: Floats, intensity: Floats, spans: Ints, scales: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """By spectrum: the log density, its gradient, and the linear terms' mean and covariance.

    Those are the amplitude, the baseline's level, and its rise over half the span. `theta` is
    (spectrum, 8), `spans` holds each one's start and stop, and `scales` the amplitude's prior mean
    and the three prior sds.
    """
    count, longest = len(theta), 0
    for i in range(count):
        longest = max(longest, spans[i, 1] - spans[i, 0])
    values, gradient = np.empty(count), np.empty((count, 8))
    mean, cov = np.empty((count, 3)), np.empty((count, 3, 3))
    columns, by_shape, weights = np.empty((4, longest)), np.empty(longest), np.empty(4)
    gram, by_rho, root = np.empty((4, 4)), np.empty((4, 4)), np.empty((4, 4))
    for i in range(count):
        v, y = frequency[spans[i, 0] : spans[i, 1]], intensity[spans[i, 0] : spans[i, 1]]
        size, rho, variance = len(v), theta[i, RHO], math.exp(2 * theta[i, LOG_NOISE])
        first, steepness = v[0], 2 / (v[size - 1] - v[0])
        _shape(theta[i], v, columns[0])
        for j in range(size):
            columns[1, j], columns[2, j], columns[3, j] = 1.0, (v[j] - first) * steepness - 1, y[j]
        _products(columns, size, rho, gram, by_rho)
        total = _linear_terms(gram, variance, scales[i], root, mean[i], cov[i])
        # Each derivative is the expectation, over the linear terms, of the one given them.
        expected = slope = 0.0
        for a in range(4):
            for b in range(4):
                product = (mean[i, a] if a < 3 else -1.0) * (mean[i, b] if b < 3 else -1.0)
                total -= 0.5 * product * gram[a, b] / variance
                product += cov[i, a, b] if max(a, b) < 3 else 0.0
                expected += product * gram[a, b]
                slope += product * by_rho[a, b]
                if a == 0:
                    weights[b] = -product / variance
        values[i] = total + 0.5 * (math.log1p(-rho * rho) - size * math.log(2 * math.pi * variance))
        gradient[i, LOG_NOISE] = expected / variance - size
        gradient[i, RHO] = -0.5 * slope / variance - rho / (1 - rho * rho)
        _by_shape(columns, size, weights, rho, by_shape)
        _pull_back(theta[i], v, by_shape, gradient[i])
    return values, gradient, mean, cov
