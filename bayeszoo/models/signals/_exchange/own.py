"""A spectrum's own rate, centre, width, phase and noise, integrated out by Laplace's method."""

from collections.abc import Callable

import numpy as np

from bayeszoo.inference.kernels.exchange.spectra import log_densities

OWN = 5
"""The first few of the kernel's parameters."""

_NUDGE, _STEPS, _HALVINGS = 1e-5, 100, 20

type Density = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def evaluated(
    theta: np.ndarray, v: np.ndarray, y: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The kernel's results for one spectrum under each row of `theta`."""
    spans, scales = np.tile([0, len(v)], (len(theta), 1)), np.tile(scales, (len(theta), 1))
    return log_densities(np.array(theta, order="C"), v.copy(), y.copy(), spans, scales)


def _climb(density: Density, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method from each row of `z`: the modes, and the logs of the integrals."""
    z, found, todo = z.copy(), np.empty(len(z)), np.arange(len(z))
    for _ in range(_STEPS):
        value, slope = density(z[todo], todo)
        nudged = [density(z[todo] + _NUDGE * axis, todo)[1] for axis in np.eye(OWN)]
        precision = (slope[:, None] - np.stack(nudged, 1)) / _NUDGE
        roots, axes = np.linalg.eigh((precision + precision.mT) / 2)
        roots = np.maximum(np.abs(roots), 0.1)  # far from a mode it need not be concave
        step = np.matvec(axes, np.vecmat(slope, axes) / roots)
        gain = np.vecdot(step, slope) / 2
        found[todo] = value + gain - np.log(roots).sum(1) / 2
        far = gain > 1e-3
        todo, step, value = todo[far], step[far], value[far]
        if not len(todo):
            break
        worse = np.arange(len(todo))
        for _ in range(_HALVINGS):
            reached = density(z[todo[worse]] + step[worse], todo[worse])[0]
            if not len(worse := worse[~(reached > value[worse])]):
                break
            step[worse] /= 2
        z[todo] += step
    return z, found


def log_marginal(
    v: np.ndarray,
    y: np.ndarray,
    scales: np.ndarray,
    mean: np.ndarray,
    sd: np.ndarray,
    guess: np.ndarray,
) -> np.ndarray:
    """By draw. `mean` holds all of the kernel's parameters, and `sd` and `guess` the own ones."""

    def given(mean: np.ndarray, sd: np.ndarray) -> Density:
        def density(z: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            theta = mean[draws]
            theta[:, :OWN] += sd[draws] * z
            value, gradient, *_ = evaluated(theta, v, y, scales)
            return value - (z**2).sum(1) / 2, sd[draws] * gradient[:, :OWN] - z

        return density

    # One search under the average draw leaves each draw a step or two.
    centre, spread = mean.mean(0, keepdims=True), sd.mean(0, keepdims=True)
    offset = np.divide(guess - centre[:, :OWN], spread, np.zeros((1, OWN)), where=spread > 0)
    mode = centre[:, :OWN] + spread * _climb(given(centre, spread), offset)[0]
    start = np.divide(mode - mean[:, :OWN], sd, np.zeros(sd.shape), where=sd > 0)
    return _climb(given(mean, sd), start)[1]
