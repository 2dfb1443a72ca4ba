"""How the rate and the lines depend on temperature. The terms may be tensors or arrays of draws."""

from typing import Any, NamedTuple

import numpy as np

from bayeszoo.datasets.spectra import ATTEMPTS, GAS


def barrier_for(rate: Any, kelvin: Any) -> Any:
    """The free energy of activation, in kJ/mol, that gives this rate."""
    return GAS * kelvin * np.log(ATTEMPTS * kelvin / rate)


def coalescing_rate(splitting: Any, share: Any = 0.5) -> Any:
    """The rate from A to B at which the dip between two lines of no natural width vanishes."""
    x = np.sqrt(2)  # 2 pi splitting / k_ex, which solves (x^2 - 2)^3 = 27 (x (pA - pB))^2
    for _ in range(25):
        x = np.sqrt(2 + 3 * (x * np.abs(1 - 2 * share)) ** (2 / 3))
    return 2 * np.pi * splitting * share / x


class RateLaw(NamedTuple):
    """Either law, by its free energy (kJ/mol) and entropy (J/mol/K) at the `reference`."""

    law: str
    reference: Any
    barrier: Any
    entropy: Any

    @property
    def enthalpy(self) -> Any:
        """Of activation, in kJ/mol."""
        return self.barrier + self.reference * self.entropy / 1000

    def log_rate(self, kelvin: Any) -> Any:
        """From A to B, per second."""
        ratio = kelvin / self.reference
        prefactor = np.log(ratio) if self.law == "eyring" else 1 - 1 / ratio
        activation = (self.entropy / 1000 - self.enthalpy / kelvin) / GAS
        return np.log(ATTEMPTS * self.reference) + prefactor + activation

    def steepness(self, kelvin: Any) -> Any:
        """How much a kelvin changes the log rate."""
        prefactor = kelvin if self.law == "eyring" else self.reference
        return abs(self.enthalpy / GAS + prefactor) / kelvin**2


class Lines(NamedTuple):
    """The lines without exchange, by the stated temperature. Frequencies are in Hz."""

    reference: Any
    coldest: Any
    splitting: Any  # in the coldest spectrum
    splitting_slope: Any  # per cent in 10 K
    centre: Any
    drift: Any  # in 10 K
    width: Any
    viscosity: Any  # the width's activation energy, in kJ/mol
    imbalance: Any  # the free energy of B over A, in kJ/mol

    def apart(self, kelvin: Any) -> Any:
        """How far A lies above B."""
        return self.splitting * np.exp(self.splitting_slope * ((kelvin - self.coldest) / 1000))

    def middle(self, kelvin: Any) -> Any:
        """The sites' mean frequency, weighted by their populations."""
        return self.centre + self.drift * ((kelvin - self.reference) / 10)

    def log_width(self, kelvin: Any) -> Any:
        """Of the natural width, or of its ratio to a reference line's."""
        return np.log(self.width) + self.viscosity * ((1 / kelvin - 1 / self.reference) / GAS)

    def share(self, kelvin: Any) -> Any:
        """The population of B."""
        return 1 / (1 + np.exp(self.imbalance / (GAS * kelvin)))
