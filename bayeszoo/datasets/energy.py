"""The energy balance of a vegetated surface, in W/m2, degrees C, kPa and m/s."""

from typing import Any, NamedTuple, Self

import numpy as np

KELVIN, KARMAN, GRAVITY, STEFAN = 273.15, 0.41, 9.81, 5.670374e-8
SPECIFIC_HEAT, LATENT_HEAT = 1005.0, 2.45e6  # J/kg/K of air, and J/kg of water
CALM = 0.5
"""Slower wind counts as this: eddies still carry heat when the mean wind drops."""

COVERS = {"crop": (2.3, 0.012), "grass": (2.3, 0.012), "forest": (0.0, 0.005)}
"""The excess resistance to heat, kB, and the typical surface conductance."""

DISPLACEMENT, ROUGHNESS = 0.67, 0.123  # as shares of the canopy's height

_ITERATIONS = 12
_FULL_COVER = 3.0  # the leaf area index past which more leaves only shade each other
_STABILITY = (-5.0, 1.0)  # the range of z / L in which the profiles have been measured


def saturation(temperature: Any) -> Any:
    """The vapour pressure of saturated air."""
    return 0.6108 * np.exp(17.27 * temperature / (temperature + 237.3))


class Air(NamedTuple):
    """The weather, as Penman and Monteith's equation takes it: arrays, or a graph's data."""

    available: Any  # net radiation less the heat that enters the ground
    temperature: Any
    deficit: Any
    wind: Any
    slope: Any  # of `saturation`
    psychrometric: Any
    capacity: Any  # rho cp
    shade: Any  # the log of the stomata's response to light, 0 at 450 W/m2
    thirst: Any  # and to dry air, 0 at 1.5 kPa

    @classmethod
    def of(cls, weather: Any) -> Self:
        """From columns Rn, G, Ta, VPD, wind and pressure."""
        net, ground, air, deficit, wind, pressure = (
            np.asarray(weather[name], float)
            for name in ("Rn", "G", "Ta", "VPD", "wind", "pressure")
        )
        light = np.maximum(net, 5.0)  # leaves leak a little in the dark
        return cls(
            net - ground,
            air,
            deficit,
            np.maximum(wind, CALM),
            4098 * saturation(air) / (air + 237.3) ** 2,
            SPECIFIC_HEAT * pressure / (0.622 * LATENT_HEAT),
            SPECIFIC_HEAT * 1000 * pressure / (287.05 * (air + KELVIN)),
            np.log(light / (light + 100) * 550 / 450),
            -np.log((1 + deficit / 1.5) / 2),
        )

    def latent(self, ga: Any, gs: Any) -> Any:
        """LE, given the aerodynamic and the surface conductance."""
        demand = self.slope * self.available + self.capacity * self.deficit * ga
        return demand / (self.slope + self.psychrometric * (1 + ga / gs))

    def surface(self, sensible: Any, ga: Any) -> Any:
        """The surface temperature that drives this H."""
        return self.temperature + sensible / (self.capacity * ga)


def _profiles(zeta: np.ndarray) -> np.ndarray:
    """Businger and Dyer's corrections for momentum and heat, at z / L."""
    x, stable = (1 - 16 * np.minimum(zeta, 0)) ** 0.25, 5 * np.maximum(zeta, 0)
    half = np.log((1 + x**2) / 2)
    return (
        np.array([2 * np.log((1 + x) / 2) + half - 2 * np.arctan(x) + np.pi / 2, 2 * half]) - stable
    )


class Site(NamedTuple):
    """The instruments' height above the displacement plane, and what lies under them."""

    height: float
    roughness: float
    excess: float
    conductance: float

    @classmethod
    def of(cls, height: float, canopy: float, cover: str, lai: float | None = None) -> Self:
        """From the heights of the instruments and the canopy above the ground, in metres."""
        excess, conductance = COVERS[cover]
        leaves = 1.0 if lai is None else min(lai / _FULL_COVER, 1.0)
        return cls(height - DISPLACEMENT * canopy, ROUGHNESS * canopy, excess, conductance * leaves)

    def aerodynamic(self, air: Air, stability: bool = False) -> np.ndarray:
        """The typical ga: neutral, or under the Monin-Obukhov length of the H that it gives."""
        depth, zeta = np.log(self.height / self.roughness), np.zeros(len(air.wind))
        lift = KARMAN * GRAVITY * self.height / (air.capacity * (air.temperature + KELVIN))
        for _ in range(1 + _ITERATIONS * stability):
            # With the profiles' lower ends, neither resistance can fall to 0 over a rough surface.
            momentum, heat = (
                depth - _profiles(zeta) + _profiles(zeta * self.roughness / self.height)
            )
            friction = KARMAN * air.wind / momentum
            ga = KARMAN * friction / (heat + self.excess)
            sensible = air.available - air.latent(ga, self.conductance)
            # Half steps, since whole ones swing about in light wind.
            zeta = (zeta + np.clip(-lift * sensible / friction**3, *_STABILITY)) / 2
        return ga


def radiometric(up: Any, down: Any, emissivity: float) -> Any:
    """The surface temperature behind the upward longwave flux, less what is reflected."""
    return ((up - (1 - emissivity) * down) / (emissivity * STEFAN)) ** 0.25 - KELVIN


def clear_sky(temperature: Any, deficit: Any) -> Any:
    """Brutsaert's downward longwave flux."""
    kelvins, vapour = temperature + KELVIN, np.maximum(saturation(temperature) - deficit, 0)
    return 1.24 * (10 * vapour / kelvins) ** (1 / 7) * STEFAN * kelvins**4
