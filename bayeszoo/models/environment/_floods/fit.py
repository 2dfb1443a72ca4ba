"""The results of `flood_frequency`."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.optimize import brentq

from bayeszoo.datasets.columns import as_list, first_row
from bayeszoo.errors import InputError, check_count, check_positive
from bayeszoo.inference import criteria, psis, units
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.result import Fit, Pointwise, stored
from bayeszoo.inference.sampling import generator
from bayeszoo.models.environment._floods.families import DRY_PRIOR, FAMILIES, Family
from bayeszoo.models.environment._floods.laws import Laws, return_periods
from bayeszoo.models.environment._floods.record import (
    BOUNDS,
    LOWER,
    THRESHOLD,
    UPPER,
    Record,
    by_site,
    regions_of,
    site_codes,
    years_of,
)
from bayeszoo.models.environment._floods.resolve import site_years, unrecorded

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PERIODS = (2, 10, 100, 1000, 10_000)

type Draws = Callable[[str], np.ndarray]


def site_laws(model: pm.Model, table: pd.DataFrame, options: Mapping[str, Any], get: Draws) -> Laws:
    """By (draw, site), from each named variable's draws."""
    family, record = FAMILIES[options["family"]], Record.of(table, options)

    def by_place(name: str) -> np.ndarray:
        if f"{name}_site" in model.named_vars:
            return get(f"{name}_site")
        if f"{name}_region" in model.named_vars:
            return get(f"{name}_region")[:, regions_of(by_site(table, record), options)[0]]
        return (values := get(name)).reshape(len(values), -1)

    own = [by_place(name) for name in ("mu", "sigma", *(shape.name for shape in family.shapes))]
    dry = np.zeros((len(own[0]), len(record.sites)))
    if len(record.dry_sites):
        dry[:, record.dry_sites] = get("dry_share")
    return Laws.of(family, *own, dry=dry)


def year_laws(laws: Laws, years: pd.DataFrame, options: Mapping[str, Any], get: Draws) -> Laws:
    """By (draw, year), or with one place for all the years that share their law."""
    if options["group"] is not None:
        laws = laws[:, years["site"].to_numpy()]
    if options["trend"]:
        laws = laws.times(np.outer(get("trend"), years["centuries"]))
    if options["rating_sd"]:
        laws = laws.times(np.outer(get("rating"), years["historical"]))
    return laws


class FloodFit(Fit):
    """Return levels and risks. A unit is a site-year, whether its peak is known or bounded."""

    unit = "site_year"

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return self.settings_of(self.options)

    @classmethod
    def settings_of(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """The options of `flood_frequency`, from those of a model that extends it."""
        return dict(options)

    @cached_property
    def record(self) -> Record:
        """The fitted site-years."""
        return Record.of(self.data, self._settings)

    @property
    def family(self) -> Family:
        """The peaks' law."""
        return FAMILIES[self.options["family"]]

    @cached_property
    def _laws(self) -> Laws:
        return site_laws(self.model, self.data, self._settings, self._variable)

    def laws(self, year: float | None = None) -> Laws:
        """By (draw, site). Under a trend, those of this `year`, by default the record's last."""
        if year is None:
            return self._laws
        if not self._settings["trend"]:
            raise InputError("Only a fit with trend=True differs from one year to another.")
        return self._laws.times(
            self._variable("trend")[:, None] * (year - self.record.latest) / 100
        )

    def _by_site(self, values: np.ndarray, **coords: Any) -> xr.DataArray:
        """Label (draw, site, ...); one site needs no axis."""
        if self.options["group"] is None:
            return self._by_draw(values, **coords)
        return self._by_draw(values, site=plain_labels(self.record.sites), **coords)

    def _along(self, laws: Laws, count: int) -> Laws:
        """With a last axis to be filled by so many values."""
        units.check_size("The result", self._kept_draws, count * len(self.record.sites))
        return laws[..., None]

    def return_levels(self, periods: Any = PERIODS, *, year: float | None = None) -> xr.DataArray:
        """The flow that a year's peak exceeds with chance 1 / period, by chain, draw and period."""
        periods = return_periods(periods)
        laws = self._along(self.laws(year), len(periods))
        levels = np.stack([laws.quantile(1 - 1 / period) for period in periods], -1)
        return self._by_site(levels, period=periods).rename("return_level")

    def design_floods(self, periods: Any = PERIODS, *, year: float | None = None) -> pd.DataFrame:
        """Return levels with 89% intervals, and the `predictive` level.

        That is the one whose chance of being exceeded, averaged over the posterior, is 1 / period.
        """
        periods, laws = return_periods(periods), self.laws(year)
        tables = [design_table(laws[:, [site]], periods) for site in range(len(self.record.sites))]
        if self.options["group"] is None:
            return tables[0]
        return pd.concat(tables, keys=self.record.sites)

    def risk(self, flows: Any, years: int = 1) -> xr.DataArray:
        """The chance of a peak above each flow in so many years, which follow the record's last."""
        flows = as_list(flows)
        for value, name in [(years, "years"), *((flow, "flows") for flow in flows)]:
            check_positive(name, value)
        if self._settings["trend"]:
            later = self.record.latest + 1 + np.arange(years)
            safe = np.ones(())
            for year in later:
                safe = safe * self._along(self.laws(year), len(flows)).below(flows)
        else:
            safe = self._along(self._laws, len(flows)).below(flows) ** years
        return self._by_site(1 - safe, flow=flows).rename("risk")

    def _judged_names(self) -> list[str]:
        return ["mu", "sigma", *(shape.name for shape in self.family.shapes)]

    @stored
    def quantities(self) -> xr.Dataset:
        """The law's parameters, and the 100-year flood."""
        posterior = self.idata["posterior"].to_dataset()
        names = [*self._judged_names(), "trend", "rating", "dry_share"]
        found = posterior[[name for name in names if name in posterior]]
        return found.assign(level_100=self.return_levels(100).squeeze("period", drop=True))

    def _record_in_words(self) -> str:
        known, count = int(self.record.known.sum()), len(self.data)
        dry = int((self.record.years[UPPER] == 0).sum())
        words = f"A {self.family.title} law for {known:,} known peaks"
        words += f", {dry:,} years of no flow" * bool(dry)
        words += f" and {count - known - dry:,} bounded years" * (count > known + dry)
        return words + f", as of {self.record.latest}" * self._settings["trend"]

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """The design floods."""
        advice = "Design for the predictive level, which allows for the doubt in the parameters."
        return [f"{self._record_in_words()}.", advice], self.design_floods()

    def _site_years(self, rows: pd.DataFrame) -> pd.DataFrame:
        """New rows need no year without a trend, and nothing that describes their site."""
        unused = dict.fromkeys(
            ["region", "area", "covariates"] + ["time"] * (not self._settings["trend"])
        )
        return site_years(rows, self._settings | unused)

    def _years(self, rows: pd.DataFrame) -> pd.DataFrame:
        site = site_codes(rows, self.options["group"], self.record.sites)
        return years_of(rows, self._settings, self.record.latest).assign(site=site)

    def _year_laws(self, years: pd.DataFrame, at: Any) -> Laws:
        return year_laws(self._laws[at], years, self._settings, lambda n: self._variable(n)[at])

    def _terms(self, rows: pd.DataFrame, years: pd.DataFrame, at: np.ndarray) -> np.ndarray:
        """By (draw, year)."""
        terms = self._year_laws(years, at).log_likelihood(*years[[LOWER, UPPER]].to_numpy().T)
        if (dry := years[UPPER].to_numpy() == 0).any():
            # A site's first dry year has the chance that the point mass would have kept so far.
            site, record = years["site"].to_numpy(), self.record
            first = dry & ~np.isin(site, record.dry_sites)
            flowing = np.bincount(record.peaks["site"], minlength=len(record.sites))
            terms[:, first] = np.log(DRY_PRIOR[0] / (sum(DRY_PRIOR) + flowing[site[first]]))
        return terms

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """A known peak's log density, and a bounded one's log chance."""
        if rows is None:
            rows, years = self.data, self.record.years
        else:
            if (missing := unrecorded(rows := self._site_years(rows), self._settings)).any():
                peak = self.options["outcome"]
                raise InputError(f"Column {peak!r} has no value: {first_row(missing, rows[peak])}.")
            years = self._years(rows)
        at, shape = self._positions(posterior), (posterior.sizes["chain"], posterior.sizes["draw"])
        size = max(1, units.BLOCK_CELLS // len(at))

        def blocks() -> Iterator[np.ndarray]:
            for start in range(0, len(years), size):
                part = slice(start, start + size)
                yield self._terms(rows.iloc[part], years.iloc[part], at).reshape(*shape, -1)

        return Pointwise(blocks())

    def units(self) -> xr.DataArray:
        """The fitted rows."""
        return xr.DataArray(
            np.arange(len(self.data)), {self.unit: plain_labels(self.data.index)}, self.unit
        )

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        from bayeszoo.inference.comparison import fingerprints

        return "each year's peak", fingerprints(self.record.years[[LOWER, UPPER]].to_numpy().T)

    def loo(self) -> "ELPDData":
        """PSIS-LOO, but for a lone site's largest flood, which is left out by an exact refit.

        That flood rules out the light tails that would make it a surprise, so no weights do.
        """
        from bayeszoo.inference.comparison import refitted

        blocks, place, labels, draws = self._criterion_inputs()
        psis.check_draws(draws)
        terms = map(criteria.by_unit, blocks)
        parts = np.hstack([(*psis.leave_one_out(own), psis.log_mean_exp(own)) for own in terms])
        if self.options["group"] is None and self.record.known.sum() > 3:
            largest = np.arange(len(self.data)) == self.record.years[LOWER].argmax()
            refit = refitted(self, self.data[~largest], self._rng(1))
            parts[:2, largest] = refit.score(self.data[largest]).to_numpy(), [0.0]
        return criteria.loo_of([parts], place, labels, draws)

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """See `Fit.kfold`. Each site's years are dealt evenly among the folds."""
        from bayeszoo.inference.comparison import kfold_with

        check_count("folds", folds, 2, len(self.data))
        data, shuffled = self.data, generator(random_seed).permutation(len(self.data))
        dealt = np.argsort(np.lexsort([shuffled, self.record.known, self.record.years["site"]]))
        return kfold_with(
            self,
            self.units(),
            lambda chosen: data[~chosen],
            lambda refit, chosen: refit.score(data[chosen]).to_numpy(),
            folds,
            random_seed,
            executor,
            dealt % folds,
        )

    def periods(self) -> pd.Series | None:
        """Each row's year."""
        return None if self.options["time"] is None else self.data[self.options["time"]]

    def _ready(self, period: np.ndarray) -> int:
        """The first of the rows' periods by which there is enough to fit."""
        known = period[self.record.known]
        if self.options["group"] is None:
            return int(np.sort(known)[2])
        return int(pd.Series(known).groupby(self.record.peaks["site"].to_numpy()).min().max())

    def lfo(
        self, start: Any = None, *, time: Any = None, random_seed: Any = 0, executor: Any = None
    ) -> "ELPDData":
        """See `Fit.lfo`. The default start waits until every site can be fitted."""
        from bayeszoo.inference.future import Schedule, lfo

        labels, period, first = Schedule.of(self, start, time)
        ready = self._ready(period)
        if ready + 1 == len(labels) or (start is not None and first <= ready):
            raise InputError(
                f"Leave-future-out can only start after {labels[ready]}: a refit needs three known "
                "floods, or with several sites one at each."
            )
        return lfo(self, Schedule(labels, period, max(first, ready + 1)), random_seed, executor)

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """A year's peak under each draw. Rows need only their site, and their year for a trend."""
        years = self.record.years
        if rows is not None:
            rows = self.new_rows(rows).drop(columns=list(BOUNDS), errors="ignore")
            years = self._years(self._site_years(rows.assign(**self._unknowns())))
        units.check_size("The predictions", self._kept_draws, len(years))
        laws = self._year_laws(years, slice(None))
        drawn = self._drawn(laws, years, generator(random_seed))
        coords = {self.unit: plain_labels(years.index)}
        return xr.Dataset({name: self._by_draw(own, **coords) for name, own in drawn.items()})

    def _unknowns(self) -> dict[Any, float]:
        return {self.options["outcome"]: np.nan}

    def _drawn(
        self, laws: Laws, years: pd.DataFrame, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        return {"peak": laws.quantile(rng.random((len(laws.arrays[0]), len(years))))}

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """Gauged years, taken in turn by the sites, from the first gauged year on."""
        gauged = table[table[options["outcome"]].notna() & table[THRESHOLD].isna()]
        site = Record.of(gauged, cls.settings_of(options)).years["site"].to_numpy()
        turn, place = np.divmod(np.arange(rows), site.max() + 1)
        chosen = [rng.choice(np.flatnonzero(site == own)) for own in place]
        resized = gauged.iloc[chosen].reset_index(drop=True)
        if options["time"] is not None:
            resized[options["time"]] = gauged[options["time"]].min() + turn
        return resized

    @classmethod
    def generated(
        cls, recipe: Recipe, model: pm.Model, truth: xr.Dataset, rng: np.random.Generator
    ) -> pd.DataFrame:
        """Each row's peak, which a historical year hides if it is below the threshold."""
        table, options = recipe.data.copy(), cls.settings_of(recipe.options)

        def get(name: str) -> np.ndarray:
            return truth[name].to_numpy()[None]

        years = Record.of(table, options).years
        laws = year_laws(site_laws(model, table, options, get), years, options, get)
        chances, dry = rng.random(len(table)), laws.arrays[0][0]
        (peaks,) = laws.quantile(chances)
        # A law may reach below 0. Such a table is refused, and so drawn again.
        peaks = np.where((peaks == 0) & (chances > dry), -1.0, peaks)
        hidden = peaks < table[THRESHOLD]
        table[options["outcome"]] = np.where(hidden, np.nan, peaks)
        table[LOWER], table[UPPER] = np.where(hidden, 0.0, np.nan), table[THRESHOLD].where(hidden)
        return table

    def _place(self, site: Any) -> int:
        """Of a site that the user names; by default the first."""
        group = self.options["group"]
        if site is None:
            return 0
        if group is None:
            raise InputError("This fit has one site, which has no name.")
        return int(site_codes(pd.DataFrame({group: [site]}), group, self.record.sites)[0])

    def plot(self, site: Any = None, *, ax: "Axes | None" = None) -> "Figure":
        """A site's return levels, with its peaks at positions that respect the thresholds."""
        from bayeszoo.models.environment._floods.plots import return_curve

        place = self._place(site)
        title = "" if self.options["group"] is None else str(self.record.sites[place])
        years = self.record.years[self.record.years["site"] == place].copy()
        if self._settings["trend"]:
            growth = np.exp(self._variable("trend").mean() * years["centuries"])
            years[[LOWER, UPPER]] = years[[LOWER, UPPER]].div(growth, axis=0)
        return return_curve(self._laws[:, [place]], years, self.options["outcome"], title, ax)

    def l_moments(self) -> pd.DataFrame:
        """Each site's number of gauged years, their mean, and their L-moment ratios."""
        from bayeszoo.models.environment._floods.moments import l_moments

        years = self.record.years.query("gauged")
        table = l_moments(years[years[LOWER] == years[UPPER]].groupby("site")[UPPER])
        return table.set_axis(self.record.sites[table.index])

    def plot_moments(self, *, ax: "Axes | None" = None) -> "Figure":
        """The L-moment diagram: the sites beside the families' curves."""
        from bayeszoo.models.environment._floods.plots import moment_diagram

        return moment_diagram(self.l_moments(), ax)


def design_table(laws: Laws, periods: np.ndarray) -> pd.DataFrame:
    """See `FloodFit.design_floods`; for the laws of one place."""
    levels = laws.quantile(1 - 1 / periods)

    def predictive(period: float, own: np.ndarray) -> float:
        def surplus(flow: float) -> float:
            return float(laws.below(flow).mean() - 1 + 1 / period)

        low, high = own.min(), own.max()
        return brentq(surplus, low, high, rtol=1e-6) if surplus(low) * surplus(high) < 0 else low

    table = {"median": np.median(levels, 0)} | band(levels)
    table["predictive"] = np.array(list(map(predictive, periods, levels.T)))
    return pd.DataFrame(table, pd.Index(periods, name="period"))
