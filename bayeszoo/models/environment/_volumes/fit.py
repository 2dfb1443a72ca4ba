"""The results of `flood_volume`."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import stats

from bayeszoo.errors import InputError
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models.environment._floods.fit import Draws, FloodFit
from bayeszoo.models.environment._floods.laws import Laws
from bayeszoo.models.environment._floods.record import UPPER, Record
from bayeszoo.models.environment._floods.regional_fit import RegionalFloodFit
from bayeszoo.models.environment._floods.resolve import flows
from bayeszoo.models.environment._volumes.hazard import Hazard, Pairs
from bayeszoo.models.environment._volumes.reservoir import Reservoir
from bayeszoo.models.environment._volumes.resolve import CUBIC_METRES, check_pairs, peak_options

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def typical_volumes(record: Record, volumes: pd.Series) -> np.ndarray:
    """Each site's median peak times its median duration, or that of all where it has no volume."""
    durations = volumes / record.years[UPPER]
    own = durations.groupby(record.years["site"].to_numpy()).median().fillna(durations.median())
    return record.medians * own.to_numpy()


def _lines(record: Record, volumes: pd.Series, get: Draws) -> list[np.ndarray]:
    """By (draw, site): the intercept, slope and sd of a log volume on its log peak."""
    level, slope, sd = (
        (own := get(name)).reshape(len(own), -1)
        for name in ("volume_level", "volume_slope", "volume_sd")
    )
    intercept = np.log(typical_volumes(record, volumes)) + level - slope * np.log(record.medians)
    return list(np.broadcast_arrays(intercept, slope, sd))


def _volumes(lines: list[np.ndarray], site: Any, peaks: np.ndarray, rng: Any) -> np.ndarray:
    intercept, slope, sd = (own[:, site] for own in lines)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(peaks > 0, np.exp(rng.normal(intercept + slope * np.log(peaks), sd)), 0)


class VolumeFit(FloodFit):
    """Also volumes, and the levels of a reservoir. A unit is a site-year with both its values."""

    @classmethod
    def settings_of(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """See `FloodFit.settings_of`."""
        return peak_options(options)

    @cached_property
    def _volume_lines(self) -> list[np.ndarray]:
        return _lines(self.record, self.data[self.options["volume"]], self._variable)

    def _judged_names(self) -> list[str]:
        return [*super()._judged_names(), "volume_level", "volume_slope", "volume_sd"]

    def _pairs(self, site: Any) -> tuple[Pairs, pd.DataFrame]:
        """A site's law and its recorded floods, in m3/s and m3."""
        place, size = self._place(site), CUBIC_METRES[self.options["volume_unit"]]
        intercept, slope, sd = (own[:, [place]] for own in self._volume_lines)
        years, volumes = self.record.years, self.data[self.options["volume"]].to_numpy()
        floods = pd.DataFrame({"peak": years[UPPER].to_numpy(), "volume": volumes * size})
        floods = floods[self.record.known & (years["site"] == place).to_numpy()]
        return Pairs(self._laws[:, [place]], intercept + np.log(size), slope, sd), floods

    def reservoir(self, levels: Any, storage: Any, *, site: Any = None, **dam: Any) -> Hazard:
        """How often the floods raise a reservoir to each level.

        The keywords are those of `Reservoir`: `crest` and `length`, and perhaps `coefficient`,
        `start` and `shapes`. The storage is in the volumes' unit.
        """
        if site is None and self.options["group"] is not None:
            raise InputError("Name the reservoir's `site`.")
        pairs, floods = self._pairs(site)
        reservoir = Reservoir(levels, storage, self.options["volume_unit"], **dam)
        hazard = Hazard(reservoir, pairs, self._by_draw(pairs.sd), floods)
        hazard.check_size()
        return hazard

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """Those of the peaks, and how volumes follow them."""
        sentences, table = super().findings()
        _, slope, sd = (own.mean() for own in self._volume_lines)
        volumes = f"Twice the peak brings {2**slope:.2f} times the volume, give or take {sd:.0%}."
        return [sentences[0], volumes, *sentences[1:]], table

    def _site_years(self, rows: pd.DataFrame) -> pd.DataFrame:
        name = self.options["volume"]
        years = super()._site_years(rows)
        years[name] = flows(rows, name)
        check_pairs(years, self.options)
        return years

    def _terms(self, rows: pd.DataFrame, years: pd.DataFrame, at: np.ndarray) -> np.ndarray:
        terms, volumes = super()._terms(rows, years, at), rows[self.options["volume"]].to_numpy()
        own = years[known := ~np.isnan(volumes)]
        intercept, slope, sd = (x[np.ix_(at, own["site"])] for x in self._volume_lines)
        mean, logs = intercept + slope * np.log(own[UPPER].to_numpy()), np.log(volumes[known])
        terms[:, known] += stats.norm.logpdf(logs, mean, sd) - logs
        return terms

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        from bayeszoo.inference.comparison import fingerprints

        volumes = self.data[[self.options["volume"]]].to_numpy().T
        return "each year's peak and volume", super().scored()[1] + fingerprints(volumes)

    def _ready(self, period: np.ndarray) -> int:
        measured = period[self.data[self.options["volume"]].notna()]
        return max(super()._ready(period), int(np.sort(measured)[2]))

    def _unknowns(self) -> dict[Any, float]:
        return super()._unknowns() | {self.options["volume"]: np.nan}

    def _drawn(
        self, laws: Laws, years: pd.DataFrame, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        drawn = super()._drawn(laws, years, rng)
        return drawn | {"volume": _volumes(self._volume_lines, years["site"], drawn["peak"], rng)}

    @classmethod
    def generated(
        cls, recipe: Recipe, model: pm.Model, truth: xr.Dataset, rng: np.random.Generator
    ) -> pd.DataFrame:
        """With a volume wherever the table had one."""
        table, options = super().generated(recipe, model, truth, rng), recipe.options
        record, old = Record.of(recipe.data, peak_options(options)), recipe.data[options["volume"]]
        lines = _lines(record, old, lambda name: truth[name].to_numpy()[None])
        peaks = table[options["outcome"]].to_numpy()
        (volumes,) = _volumes(lines, record.years["site"], peaks, rng)
        table[options["volume"]] = np.where(old.notna() & (peaks > 0), volumes, np.nan)
        return table

    def plot(self, site: Any = None, *, ax: "Axes | None" = None) -> "Figure":
        """A site's floods in the joint density of peak and volume."""
        from bayeszoo.models.environment._volumes.plots import pair_plane

        pairs, floods = self._pairs(site)
        if floods["volume"].isna().all():
            raise InputError(f"No volume is recorded at {site!r}; `plot_peaks` shows its peaks.")
        return pair_plane(pairs, floods, self.options["volume_unit"], {}, ax)

    plot_peaks = FloodFit.plot


class RegionalVolumeFit(VolumeFit, RegionalFloodFit):  # type: ignore[misc]
    """The same across sites."""

    def _by_whole_sites(self, criterion: Any) -> Any:
        raise InputError(f"{self.name} leaves out years, not sites.")
