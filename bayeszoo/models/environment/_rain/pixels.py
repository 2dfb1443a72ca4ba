"""A table of pixels as checked arrays, and the nodes of their rain rates."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import column, first_row, refuse_gaps
from bayeszoo.datasets.fills import measured
from bayeszoo.datasets.overpasses import ATTENUATIONS, FREEZING_HEIGHT, FREQUENCIES
from bayeszoo.errors import InputError

LIGHTEST, HEAVIEST = 0.01, 300.0  # mm/h

_OCEAN, _MASKED = ("ocean", "sea", "water"), ("land", "coast", "ice", "sea ice", "sea_ice", "snow")
_INDEX = (-2.0, 3.0)  # noise takes an index a little outside 0 to 1, but never this far


def log_rates(nodes: int) -> np.ndarray:
    """Of the nodes at which it rains."""
    return np.linspace(np.log(LIGHTEST), np.log(HEAVIEST), nodes)


def typical_attenuation(frequencies: Any) -> np.ndarray:
    """The prior median of b: a power law between the usual channels, and the square beyond them."""
    within = np.clip(frequencies, FREQUENCIES[0], FREQUENCIES[-1])
    typical = np.interp(np.log(within), np.log(FREQUENCIES), np.log(ATTENUATIONS))
    return np.exp(typical) * (np.asarray(frequencies) / within) ** 2


def _ocean(table: pd.DataFrame, surface: str | None) -> np.ndarray:
    if surface is None:
        return np.ones(len(table), bool)
    if ((kind := labels.codes(table, surface, _OCEAN + _MASKED)) < 0).any():
        raise InputError(
            f"Column {surface!r} must say ocean, land, coast or ice, but "
            f"{first_row(kind < 0, column(table, surface))}."
        )
    return kind < len(_OCEAN)


class Pixels(NamedTuple):
    """Off the ocean, the channels and the rain are NaN."""

    labels: pd.Index
    ocean: np.ndarray
    channels: np.ndarray
    rain: np.ndarray
    depth: np.ndarray  # the freezing height, over the standard one

    @classmethod
    def of(
        cls, table: pd.DataFrame, outcome: str, columns: Any, surface: Any, freezing_height: Any
    ) -> Self:
        """Check the ocean's rows. The `outcome` may be absent."""
        ocean = _ocean(table, surface)
        sea = table if ocean.all() else table[ocean]

        def read(name: str, low: float, high: float, what: str) -> np.ndarray:
            found, values = np.full(len(table), np.nan), measured(sea, name)
            if (wrong := (values < low) | (values > high)).any():
                raise InputError(
                    f"Column {name!r} must hold {what}, but {first_row(wrong, sea[name])}."
                )
            found[ocean] = values
            return found

        what = "the index (Tv - Th) / (clear-sky Tv - Th), about 0 to 1, and not kelvins"
        channels = np.column_stack([read(name, *_INDEX, what) for name in columns])
        rain, depth = np.full(len(table), np.nan), np.ones(len(table))
        if outcome in table:
            rain = read(outcome, 0, HEAVIEST, f"rates from 0 to {HEAVIEST:g} mm/h")
        if freezing_height is not None:
            heights = read(freezing_height, 0.2, 8, "heights from 0.2 to 8 km")
            refuse_gaps(np.isnan(heights) & ocean, table[freezing_height])
            depth[ocean] = heights[ocean] / FREEZING_HEIGHT
        return cls(table.index, ocean, channels, rain, depth)

    @classmethod
    def under(cls, table: pd.DataFrame, options: Mapping[str, Any]) -> Self:
        """`of`, given the model's options."""
        return cls.of(
            table, *(options[n] for n in ("outcome", "columns", "surface", "freezing_height"))
        )

    def take(self, chosen: Any) -> Self:
        """Those under a mask or slice, or at some positions."""
        return type(self)(*(field[chosen] for field in self))

    @property
    def labelled(self) -> np.ndarray:
        """Which have a radar rate."""
        return ~np.isnan(self.rain)

    @property
    def unlabelled(self) -> np.ndarray:
        """Which have none, but have some channel."""
        return np.isnan(self.rain) & ~np.isnan(self.channels).all(1)

    def fitted(self, options: Mapping[str, Any]) -> np.ndarray:
        """Which are in the likelihood."""
        return self.labelled | (self.unlabelled & (options["unlabelled"] == "fit"))

    def patterns(self) -> tuple[np.ndarray, np.ndarray]:
        """The sets of channels that pixels have, and each pixel's place among them."""
        seen = ~np.isnan(self.channels)
        _, first, place = np.unique(seen @ 2 ** np.arange(seen.shape[1]), True, True)
        return seen[first], place
