"""A station's columns in the model's units, and the rows to which its equations do not apply."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import energy
from bayeszoo.datasets.clock import times
from bayeszoo.datasets.columns import as_table, column, first_row
from bayeszoo.datasets.fills import measured
from bayeszoo.errors import InputError, notify, unknown

WEATHER = ["Rn", "G", "Ta", "VPD", "wind", "pressure"]
TOWER = ["H", "LE"]
DIM = 20.0
"""At or below this many W/m2 of net radiation or available energy, it is night."""

_FLUX, _CELSIUS = "W/m2", "degrees Celsius, not kelvins or Fahrenheit"
_RANGES = {
    "Rn": (-300, 1300, _FLUX),
    "G": (-300, 600, _FLUX),
    "Ta": (-60, 60, _CELSIUS),
    "VPD": (-0.05, 200, "kPa"),
    "RH": (0, 105, "percent"),
    "wind": (0, 75, "m/s"),
    "pressure": (40, 110, "kPa, not hPa or Pa"),
    "precip": (0, 500, "mm"),
    "LW_up": (100, 1000, _FLUX),
    "LW_down": (40, 700, _FLUX),
    "H": (-700, 1300, _FLUX),
    "LE": (-700, 1300, _FLUX),
}
_SURFACE = (-70, 90, _CELSIUS)
_STANDARD = ["Rn", "Ta", "wind", "pressure", "VPD", "G", "precip"]
_STAMP = "%Y%m%d%H%M"  # FLUXNET's


def _within(table: pd.DataFrame, name: Hashable, low: float, high: float, unit: str) -> np.ndarray:
    values = measured(table, name)
    if (wrong := (values < low) | (values > high)).any():
        raise InputError(
            f"Column {name!r} must be in {unit}, from {low:g} to {high:g}, but "
            f"{first_row(wrong, column(table, name))}."
        )
    return values


class Station:
    """A user's table, read by the model's names for its columns."""

    def __init__(self, data: pd.DataFrame, names: Mapping[str, str] | None) -> None:
        if not isinstance(names := names or {}, Mapping):
            raise InputError("Option 'names' must map our names to yours, as in {'Ta': 'Tair'}.")
        for role in set(names) - set(_RANGES):
            raise unknown("column to rename", role, _RANGES)
        self.names = {role: role for role in _RANGES} | dict(names)
        self.table = as_table(data, list(self.names.values()))
        if list(data.columns[1 : len(_STANDARD) + 1]) == _STANDARD:  # a fit's own table
            self.names = {
                role: name if name in self.table else role for role, name in self.names.items()
            }

    def __contains__(self, role: str) -> bool:
        name = self.names[role]
        return (name in self.table or name != role) and column(self.table, name).notna().any()

    def get(self, role: str, default: float) -> np.ndarray | float:
        """An optional column."""
        return self[role] if role in self else default  # noqa: SIM401

    def __getitem__(self, role: str) -> np.ndarray:
        return _within(self.table, self.names[role], *_RANGES[role])

    def deficit(self) -> np.ndarray:
        """VPD, given or from the relative humidity."""
        most = energy.saturation(self["Ta"])
        if "VPD" not in self and "RH" in self:
            if np.nanmax(humidity := self["RH"]) <= 1.05:
                raise InputError(f"Column {self.names['RH']!r} must be in percent, not a fraction.")
            return most * np.maximum(1 - humidity / 100, 0)
        if (wrong := (deficit := self["VPD"]) > 1.01 * most).any():
            raise InputError(
                f"Column {self.names['VPD']!r} must be in kPa, not hPa, and cannot exceed the "
                f"saturation pressure ({most[wrong][0]:.2f}), but "
                f"{first_row(wrong, self.table[self.names['VPD']])}."
            )
        return np.maximum(deficit, 0)

    def surface(self, outcome: str, emissivity: float) -> np.ndarray | None:
        """The surface temperature, given or from the longwave fluxes; None if there is neither."""
        if outcome in self.table:
            return _within(self.table, outcome, *_SURFACE)
        if "LW_up" not in self:
            return None
        # Only 1 - emissivity of the sky's flux is reflected, so a rough one serves.
        sky = energy.clear_sky(self["Ta"], self.deficit())
        if "LW_down" in self:
            sky = np.where(np.isnan(down := self["LW_down"]), sky, down)
        return energy.radiometric(self["LW_up"], sky, emissivity)

    def moments(self, time: str) -> pd.Series:
        """The rows' dates and times."""
        found = times(self.table, time)
        if found.dtype.kind == "f" and found.between(1e11, 1e12).all():
            found = pd.to_datetime(
                found.astype("int64").astype(str), format=_STAMP, errors="coerce"
            )
        if found.dtype.kind != "M" or found.isna().any():
            raise InputError(
                f"Column {time!r} must hold dates and times, as in 2024-07-01 13:30 or "
                f"202407011330, but {first_row(found.isna(), self.table[time])}."
            )
        return found


def standard(data: pd.DataFrame, options: Mapping[str, Any], surface: bool = True) -> pd.DataFrame:
    """The checked columns under the model's names. Without `surface`, Ts may be absent."""
    station, time, outcome = Station(data, options["names"]), options["time"], options["outcome"]
    table = pd.DataFrame({time: station.moments(time)})
    for role in _STANDARD[:4]:
        table[role] = station[role]
    table["VPD"] = station.deficit()
    if "G" not in station:
        notify("There are no values of 'G', so the heat that enters the ground is taken as 0.")
    for role in ("G", "precip"):
        table[role] = station.get(role, 0.0)
    if (found := station.surface(outcome, options["emissivity"])) is None and surface:
        raise unknown("column", outcome, data.columns)
    table[outcome] = np.nan if found is None else found
    for role in TOWER if options["tower"] else ():
        table[role] = station.get(role, np.nan)
    return table


def days_of(moments: pd.Series) -> pd.DatetimeIndex:
    """The local dates."""
    return pd.DatetimeIndex(moments).tz_localize(None).normalize()


def flags(table: pd.DataFrame, outcome: str) -> np.ndarray:
    """By row, "ok" or why its surface temperature is not used."""
    vapour = energy.saturation(table["Ta"]) - table["VPD"]
    reasons = {
        "no weather": table[WEATHER].isna().any(axis=1),
        "night": np.minimum(table["Rn"], table["Rn"] - table["G"]) <= DIM,
        "rain": table["precip"] > 0,
        "dew": energy.saturation(table[outcome]) <= vapour,
        "no Ts": table[outcome].isna(),
    }
    return np.select(list(reasons.values()), list(reasons), "ok").astype(object)


def informative(table: pd.DataFrame, outcome: str, tower: bool) -> np.ndarray:
    """The dry daytime rows that have an observation."""
    flag = flags(table, outcome)
    towered = table[TOWER].notna().any(axis=1).to_numpy() if tower else False
    return (flag == "ok") | ((flag == "no Ts") & towered)
