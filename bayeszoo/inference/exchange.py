"""NMR spectra under two-site exchange as a PyMC distribution, which needs a kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorVariable as Tensor
from scipy.signal import lfilter

from bayeszoo.datasets.spectra import line_shape
from bayeszoo.errors import InputError
from bayeszoo.inference.held import held
from bayeszoo.inference.kernels.exchange.spectra import RHO, SHARE, SPLITTING, log_densities
from bayeszoo.inference.nodes import KernelNode


def _pullback(inputs: Sequence[Any], outputs: Sequence[Any], cotangent: Any) -> list[Any]:
    return [cotangent[:, None] * outputs[1]]


_DENSITIES = KernelNode(
    log_densities, "(m,k),(n),(n),(m,s),(m,p)->(m),(m,k),(m,3),(m,3,3)", _pullback, integers=[3]
)


def curves(theta: np.ndarray, linear: np.ndarray, frequency: Any, ramp: Any) -> np.ndarray:
    """Noiseless spectra by (draw, point), from (draw, 8) parameters and (draw, 3) linear terms."""
    log_rate, centre, log_width, phase, _, splitting, share, _ = theta.T[..., None]
    shape = line_shape(frequency - centre, np.exp(log_rate), splitting, np.exp(log_width), share)
    amplitude, level, rise = linear.T[..., None]
    return amplitude * (np.exp(1j * np.radians(phase)) * shape).real + level + rise * ramp


def ramp_over(frequency: np.ndarray) -> np.ndarray:
    """From -1 to 1 along a spectrum."""
    return 2 * (frequency - frequency[0]) / (frequency[-1] - frequency[0]) - 1


def noise_of(theta: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Stationary AR(1) noise by (draw, point)."""
    *_, log_noise, _, _, rho = theta.T
    shocks = np.exp(log_noise)[:, None] * rng.standard_normal((len(theta), size))
    shocks[:, 0] /= np.sqrt(1 - rho**2)
    return np.array([lfilter([1], [1, -r], row) for r, row in zip(rho, shocks, strict=True)])


def exchange_spectra(
    name: str,
    parameters: Sequence[Any],
    frequency: np.ndarray,
    spans: np.ndarray,
    scales: np.ndarray,
    **kwargs: Any,
) -> Tensor:
    """Spectra laid end to end. The density is joint, with amplitudes and baselines integrated out.

    Parameters
    ----------
    parameters
        By spectrum or shared: the log rate from A to B, the mean frequency, the log natural width,
        the phase in degrees, the log sd of the noise's innovations, the splitting, B's share, and
        the noise's correlation between neighbours.
    frequency
        In Hz, rising within each spectrum.
    spans, scales
        By spectrum: its start and stop; and its amplitude's prior mean, followed by the prior sds
        of the amplitude and of the baseline's level and rise.
    """
    edges = np.append(0, spans[:, 1])
    if (spans[:, 0] != edges[:-1]).any() or edges[-1] != len(frequency) or min(np.diff(edges)) < 2:
        raise InputError("The spans must cut the frequencies into spectra of two points or more.")

    layout = held(spans, np.int64), held(scales)

    def logp(value: Tensor, theta: Tensor, v: Tensor) -> Tensor:
        value = pt.specify_shape(value, (*[None] * (value.ndim - 1), layout[0][-1, 1]))
        total = _DENSITIES(theta, v, value, *layout)[0].sum(-1)
        valid = (theta[..., SPLITTING] > 0) & (abs(theta[..., SHARE] - 0.5) < 0.5)
        return check_parameters(
            total, valid, abs(theta[..., RHO]) < 1, msg="splitting > 0, 0 < share < 1, |rho| < 1"
        )

    def random(theta: np.ndarray, _: np.ndarray, rng: Any = None, size: Any = None) -> np.ndarray:
        batch = np.broadcast_shapes(size or (), theta.shape[:-2])
        theta = np.broadcast_to(theta, (*batch, *theta.shape[-2:])).reshape(-1, *theta.shape[-2:])
        parts = []
        for i, (start, stop) in enumerate(spans):
            linear = rng.normal([scales[i, 0], 0, 0], scales[i, 1:], (len(theta), 3))
            v, own = frequency[start:stop], theta[:, i]
            parts.append(curves(own, linear, v, ramp_over(v)) + noise_of(own, len(v), rng))
        return np.hstack(parts).reshape(*batch, -1)

    theta = pt.stack([pt.broadcast_to(own, (len(spans),)) for own in parameters], axis=1)
    laws = {"logp": logp, "random": random, "signature": "(m,k),(n)->(n)"}
    return pm.CustomDist(name, theta, held(frequency), **laws, **kwargs)
