"""The NMR line shape of two exchanging sites, and simulated spectra of a hindered ring flip."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import constants

from bayeszoo.errors import check_count

GAS = constants.R / 1000
"""In kJ/mol/K."""

ATTEMPTS = constants.k / constants.h
"""Eyring's frequency, per second and kelvin."""

FREQUENCY = 600.0
"""Of the simulated spectrometer, in MHz."""


def line_shape(offset: Any, rate: Any, splitting: Any, width: Any, share: Any = 0.5) -> Any:
    """The complex Bloch-McConnell line shape, whose real part has an area of 1/2.

    Parameters
    ----------
    offset
        In Hz from the sites' mean frequency, weighted by their populations.
    rate
        Per second, from site A to site B.
    splitting, width
        In Hz: how far A lies above B, and the full width at half height without exchange.
    share
        The population of B.
    """
    z, d = np.pi * (width + 2j * offset), 2 * np.pi * splitting
    return 1 / (z + share * (1 - share) * d**2 / (z + rate / share + 1j * d * (1 - 2 * share)))


def ring_flip(
    temperatures: Sequence[float] = (165, 175, 180, 185, 190, 195, 215),
    points: int = 256,
    *,
    barrier: float = 37.0,
    entropy: float = 0.0,
    imbalance: float = 0.0,
    noise: float = 0.03,
    thermometer: float = 0.0,
    random_seed: Any = 0,
) -> pd.DataFrame:
    """Simulated spectra at 600 MHz of two protons 62 Hz apart, which coalesce near 185 K.

    The `barrier` (kJ/mol) holds at 185 K, the `entropy` is in J/mol/K, and B lies `imbalance`
    kJ/mol above A. The `noise` is a share of the height at coalescence, and the `thermometer` reads
    that many kelvins too low. Each spectrum has its own small errors of temperature, shimming,
    referencing, phase and baseline.
    """
    check_count("points", points, 2)
    rng, stated = np.random.default_rng(random_seed), np.array(temperatures, float)[:, None]
    error, shim, wander, phase, level, rise = rng.standard_normal((6, *stated.shape))
    kelvin, ppm = stated + thermometer + 0.3 * error, np.linspace(7.3, 6.9, points).round(6)
    free_energy = barrier - (kelvin - 185) * entropy / 1000
    shape = line_shape(
        (ppm - 7.1) * FREQUENCY + 0.1 * (stated - 185) + 0.3 * wander,
        ATTEMPTS * kelvin * np.exp(-free_energy / (GAS * kelvin)),
        62.0,
        2.5 * np.exp(300 * (1 / stated - 1 / 185) + 0.1 * shim),
        1 / (1 + np.exp(imbalance / (GAS * stated))),
    )
    signal = 300 * (np.exp(0.03j * phase) * shape).real + 0.02 * (level + rise * (ppm - 7.1) / 0.2)
    columns = np.broadcast_arrays(stated, ppm, rng.normal(signal, noise).round(5))
    return pd.DataFrame(np.reshape(columns, (3, -1)).T, columns=["temperature", "ppm", "intensity"])
