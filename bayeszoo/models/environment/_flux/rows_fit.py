"""A fit of a site, as a law of one row with its own two conductances integrated out."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.energy import Air, Site
from bayeszoo.errors import InputError
from bayeszoo.inference import comparison, units
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.kernels.surface import conductances
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.environment._flux.grid import Terms, integrated
from bayeszoo.models.environment._flux.resolve import TERMS, TOWER_TERMS
from bayeszoo.models.environment._flux.weather import (
    DIM,
    TOWER,
    WEATHER,
    days_of,
    informative,
    standard,
)
from bayeszoo.models.tables._individuals import spaced

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_DIM_SHADE = Air.of(dict.fromkeys(WEATHER, DIM)).shade


class RowsFit(Fit):
    """The hooks of `heat_flux`. New rows may be other days, or other pixels at the same times."""

    large = ("e", "f")

    @property
    def unit(self) -> str:
        """A dry daytime row."""
        return "row"

    @cached_property
    def _site(self) -> Site:
        return Site.of(*(self.options[name] for name in ("height", "canopy", "cover", "lai")))

    def _used(self, table: pd.DataFrame) -> np.ndarray:
        return informative(table, self.options["outcome"], self.options["tower"])

    def _observations(self, table: pd.DataFrame) -> np.ndarray:
        """Ts, H and LE by row."""
        names = [self.options["outcome"], *TOWER]
        return np.ascontiguousarray(table.reindex(columns=names).to_numpy(float).T)

    @cached_property
    def _all_terms(self) -> Terms:
        names, zeros = (*TERMS, *TOWER_TERMS), np.zeros(comparison.draw_count(self))
        return {n: self._variable(n) if n in self.model.named_vars else zeros for n in names}

    def _terms(self, draws: np.ndarray) -> Terms:
        """The site's terms, each as a column. Those that the graph lacks are 0."""
        return {name: values[draws, None] for name, values in self._all_terms.items()}

    def _daily(self, draws: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        """(draw, row). Outside the record the series goes on, the same way in every call."""
        if "daily" not in self.model.named_vars:
            return np.zeros((len(draws), len(table)))
        fitted, first = self._variable("daily"), self.model.coords["day"][0]
        steps, place = np.unique(
            (days_of(table[self.options["time"]]) - first).days, return_inverse=True
        )
        last, phi, sd = fitted.shape[1] - 1, self._all_terms["phi"], self._all_terms["daily_sd"]
        found = fitted[:, steps.clip(0, last)]
        for side, (edge, away) in enumerate([(0, -steps), (last, steps - last)]):
            rng, value = self._rng(side), fitted[:, edge]
            for step in range(1, away.max() + 1):
                value = phi * value + sd * np.sqrt(1 - phi**2) * rng.standard_normal(len(phi))
                found[:, away == step] = value[:, None]
        return found[draws][:, place]

    def _medians(self, air: Air, terms: Terms, daily: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """ga and gs by (draw, row), before each row's own departures."""
        ga = self._site.aerodynamic(air, self.options["stability"]) * np.exp(terms["ca"])
        # Fixed terms have no response to light, but stomata still close at night.
        night = (air.available <= DIM) | (air.shade <= _DIM_SHADE)
        light = terms["light"] if self.options["terms"] == "learnt" else night
        opening = light * air.shade + terms["dryness"] * air.thirst + daily
        return ga, self._site.conductance * np.exp(terms["cs"] + opening)

    def _unseen(
        self, air: Air, terms: Terms, daily: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draws of ga and gs that know nothing of the rows' own observations."""
        (ga, gs), (e, f) = self._medians(air, terms, daily), rng.standard_normal((2, *daily.shape))
        return ga * np.exp(terms["sa"] * e), gs * np.exp(terms["ss"] * f)

    def _integrated(
        self, draws: np.ndarray, table: pd.DataFrame, rng: np.random.Generator | None = None
    ) -> Iterator[np.ndarray]:
        air, terms = Air.of(table), self._terms(draws)
        medians = self._medians(air, terms, self._daily(draws, table))
        seen = self._observations(table)
        return integrated(air, seen, medians, terms, self.options["sensor_error"], rng)

    def new_rows(self, rows: Any, surface: bool = True) -> pd.DataFrame:
        """`rows` in the model's names and units. Without `surface`, they need only the weather."""
        return standard(super().new_rows(rows), self.options, surface)

    def _pointwise_draws(self) -> xr.Dataset:
        return spaced(self.idata["posterior"].to_dataset(), 1000)

    def thinned(self, cells: int) -> xr.Dataset:
        """A thousand draws or so, since each takes a grid."""
        return self._pointwise_draws()

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """See `Fit.pointwise`."""
        table = self.data[self._used(self.data)] if rows is None else rows
        if not self._used(table).all():
            raise InputError("Only dry daytime rows with an observation have a likelihood.")
        units.check_size("The pointwise log likelihood", posterior, 4 * len(table))
        blocks = self._integrated(self._positions(posterior), table)
        return Pointwise(b[0].reshape(posterior.sizes["chain"], -1, b.shape[-1]) for b in blocks)

    def score(self, rows: Any) -> pd.Series:
        """The log predictive density of each row's observations; NaN where they are not used."""
        table = self.new_rows(rows)
        scores, used = pd.Series(np.nan, table.index, name="score"), self._used(table)
        if used.any():
            scores[used] = super().score(table[used]).to_numpy()
        return scores

    def units(self) -> xr.DataArray:
        """See `Fit.units`."""
        labels = plain_labels(self.data.index[self._used(self.data)])
        return xr.DataArray(np.arange(len(labels)), {"row": labels}, "row")

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        words = "surface temperatures" + " and tower fluxes" * self.options["tower"]
        return words, comparison.fingerprints(self._observations(self.data[self._used(self.data)]))

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """See `Fit.kfold`."""
        table = self.data[self._used(self.data)]
        return comparison.kfold_with(
            self,
            self.units(),
            lambda held: table[~held],
            lambda refit, held: refit.score(table[held]).to_numpy(),
            folds,
            random_seed,
            executor,
        )

    def periods(self) -> pd.Series:
        """Leave-future-out forecasts a day at a time."""
        days = pd.Series(days_of(self.data[self.options["time"]]), self.data.index)
        return days.where(self._used(self.data))

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of Ts, and of what a fitted tower would measure, from the weather alone."""
        table = self.data if rows is None else self.new_rows(rows, surface=False)
        posterior, rng = self.idata["posterior"].to_dataset(), generator(random_seed)
        units.check_size("The predictions", posterior, 8 * len(table))
        air, terms = Air.of(table), self._terms(draws := self._positions(posterior))
        ga, gs = self._unseen(air, terms, self._daily(draws, table), rng)
        sensible = air.available - (latent := air.latent(ga, gs))
        surface = air.surface(sensible, ga) + terms["bias"]
        drawn = {"Ts": surface + rng.normal(0, self.options["sensor_error"], ga.shape)}
        for name, flux in zip(TOWER, (sensible, latent), strict=True):
            if self.options["tower"]:
                noise = terms["tower_sd"] * rng.standard_t(conductances.TOWER_NU, ga.shape)
                drawn[name] = terms["closure"] * flux + noise
        labels = plain_labels(table.index)
        return xr.Dataset({name: self._by_draw(x, row=labels) for name, x in drawn.items()})

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """The weather of dry daytime rows, at half-hours from 08:00 to 18:00."""
        table = table[informative(table, options["outcome"], options["tower"])]
        day, step = divmod(np.arange(rows), 20)
        start = days_of(table[options["time"]]).min()
        moments = start + pd.to_timedelta(24 * day + 8 + step / 2, "h")
        table = table.iloc[rng.integers(len(table), size=rows)].reset_index(drop=True)
        return table.assign(**{options["time"]: moments})

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """The rows that the graph leaves out lose their observations."""
        used, table = informative(table, options["outcome"], options["tower"]), table.copy()
        for name, values in drawn.items():
            name = options["outcome"] if name == "Ts" else name
            cells = np.full(len(table), np.nan)
            cells[used & table[name].notna()] = values
            table[name] = cells
        return table
