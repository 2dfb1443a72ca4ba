"""A fit of a radiometer, as a law of one pixel with any unknown rain summed out."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import as_table
from bayeszoo.errors import InputError, check_count
from bayeszoo.inference import comparison, criteria, units
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.environment._rain.laws import Laws
from bayeszoo.models.environment._rain.masses import rate_at
from bayeszoo.models.environment._rain.pixels import Pixels, log_rates
from bayeszoo.models.tables._individuals import spaced

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_BLOCK = 500_000  # draws times pixels


class PixelsFit(Fit):
    """The hooks of `rain_retrieval`. New rows need the channels, and may have a radar's rate."""

    @property
    def unit(self) -> str:
        """Whether or not it is labelled."""
        return "pixel"

    def laws(self, draws: np.ndarray) -> Laws:
        """The parameters at these draws, with the chains laid end to end."""
        return Laws.of(
            lambda name: self._variable(name)[draws] if name in self.model.named_vars else None,
            log_rates(self.options["nodes"]),
            self.options["radar_error"],
        )

    def new_rows(self, rows: Any) -> pd.DataFrame:
        """An array's columns are the channels. A column named "surface" always masks."""
        if isinstance(rows, np.ndarray) and rows.shape[1:] == (len(self.options["columns"]),):
            rows = pd.DataFrame(rows, columns=self.options["columns"])
        names = [self.options["surface"] or "surface", self.options["freezing_height"]]
        return as_table(super().new_rows(rows), [name for name in names if name])

    def table(self, rows: Any = None) -> pd.DataFrame:
        """`new_rows`, or the fitted ones."""
        return self.data if rows is None else self.new_rows(rows)

    def pixels(self, table: pd.DataFrame) -> Pixels:
        """A `table` as checked arrays."""
        surface = self.options["surface"] or ("surface" if "surface" in table else None)
        return Pixels.under(table, self.options | {"surface": surface})

    def _fitted(self) -> np.ndarray:
        return self.pixels(self.data).fitted(self.options)

    def _pointwise_draws(self) -> xr.Dataset:
        return spaced(self.idata["posterior"].to_dataset(), 1000)

    def thinned(self, cells: int) -> xr.Dataset:
        """A thousand draws or so, since each may take a sum over the nodes."""
        return self._pointwise_draws()

    def _by_block(
        self, posterior: xr.Dataset, pixels: Pixels, terms: Callable[[Laws, Pixels], np.ndarray]
    ) -> Any:
        laws = self.laws(draws := self._positions(posterior))
        for first in range(0, len(pixels.rain), size := max(1, _BLOCK // len(draws))):
            own = pixels.take(slice(first, first + size))
            yield terms(laws, own).reshape(posterior.sizes["chain"], -1, len(own.rain))

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """log p(channels, rain) of a labelled pixel, and log p(channels) of any other."""
        pixels = self.pixels(self.data[self._fitted()] if rows is None else rows)
        only_rain = rows is None and bool(pixels.rain[pixels.labelled].all())

        def terms(laws: Laws, own: Pixels) -> np.ndarray:
            found = np.empty((len(laws.nu), len(own.rain)))
            found[:, own.labelled] = laws.log_joint(own.take(own.labelled), only_rain)
            found[:, ~own.labelled] = laws.log_evidence(own.take(~own.labelled))
            return found

        return Pointwise(self._by_block(posterior, pixels, terms))

    def score(self, rows: Any) -> pd.Series:
        """See `Fit.score` and `pointwise`. It is NaN off the ocean."""
        return super().score(rows).where(self.pixels(self.new_rows(rows)).ocean)

    def skill(self, rows: Any = None) -> pd.Series:
        """log p(radar | channels): of a chance if dry, else of a density per mm/h; NaN if unknown.

        It is optimistic for the fitted rows, unlike `kfold(skill=True)`.
        """
        pixels = self.pixels(self.table(rows))
        found = pd.Series(np.nan, pixels.labels, name="skill")
        if pixels.labelled.any():
            found[pixels.labelled] = criteria.log_predictive(self._skills(pixels))
        return found

    def _skills(self, pixels: Pixels) -> Any:
        return self._by_block(
            self._pointwise_draws(),
            pixels.take(pixels.labelled),
            lambda laws, own: laws.log_joint(own) - laws.log_evidence(own),
        )

    def add_log_likelihood(self) -> xr.DataTree:
        """See `Fit.add_log_likelihood`. The labelled pixels' draws of `skill` get a group too."""
        group, pixels = super().add_log_likelihood()["log_likelihood"], self.pixels(self.data)
        coords = {dim: group[dim].values for dim in ("chain", "draw")}
        coords["pixel"] = plain_labels(pixels.labels[pixels.labelled])
        values = np.concatenate(list(self._skills(pixels)), -1)
        self.idata["skill"] = xr.Dataset({"rain": (list(coords), values)}, coords)
        return self.idata

    def units(self) -> xr.DataArray:
        """See `Fit.units`."""
        names = plain_labels(self.data.index[self._fitted()])
        return xr.DataArray(np.arange(len(names)), {"pixel": names}, "pixel")

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        pixels = self.pixels(self.data[self._fitted()])
        return "each pixel", comparison.fingerprints(np.vstack([pixels.rain, pixels.channels.T]))

    def kfold(
        self,
        folds: int | None = None,
        *,
        skill: bool = False,
        random_seed: Any = 0,
        executor: Any = None,
    ) -> "ELPDData":
        """Refit without whole overpasses, in up to ten `folds`; score pixels or their `skill`."""
        table, group = self.data[self._fitted()], self.options["group"]
        scored = self.pixels(table).labelled | (not skill)
        member = np.arange(len(table)) if group is None else labels.identifiers(table[group])[0]
        passes, member_of = np.unique(member[scored], return_inverse=True)
        if len(passes) < 2:
            raise InputError(f"k-fold leaves out overpasses, but column {group!r} has only one.")
        check_count(
            "folds", folds := min(10, len(passes)) if folds is None else folds, 2, len(passes)
        )
        score = type(self).skill if skill else type(self).score
        return comparison.kfold_with(
            self,
            self.units()[scored],
            lambda held: table[~np.isin(member, member[scored][held])],
            lambda refit, held: score(refit, table[scored][held]).to_numpy(),
            folds,
            random_seed,
            executor,
            (generator(random_seed).permutation(len(passes)) % folds)[member_of],
        )

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of each pixel's true `rain` given its channels; NaN off the ocean."""
        pixels, posterior = self.pixels(self.table(rows)), self.idata["posterior"].to_dataset()
        units.check_size("The predictions, unlike `retrieve`,", posterior, len(pixels.rain))
        laws = self.laws(self._positions(posterior))
        rain = np.empty((len(laws.nu), len(pixels.rain)))
        for block in laws.blocks(pixels, rng=generator(random_seed)):
            rain[:, block.at] = rate_at(block.position, laws.logs) / pixels.depth[block.at]
        rain[:, ~pixels.ocean] = np.nan
        return xr.Dataset({"rain": self._by_draw(rain, pixel=plain_labels(pixels.labels))})

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """Some of the labelled pixels, which lend their gaps and freezing heights."""
        labelled = np.flatnonzero(Pixels.under(table, options).labelled)
        return table.iloc[rng.choice(labelled, rows)].reset_index(drop=True)

    @classmethod
    def generated(
        cls, recipe: Recipe, model: pm.Model, truth: xr.Dataset, rng: np.random.Generator
    ) -> pd.DataFrame:
        """The graph may sort its pixels by their rain, so they are drawn afresh."""
        options, table = recipe.options, recipe.data.copy()
        pixels, error = Pixels.under(table, options), options["radar_error"]
        laws = Laws.of(
            lambda name: truth[name].values[None] if name in truth else None,
            log_rates(options["nodes"]),
            error,
        )
        (rain,), (channels,) = laws.drawn(pixels.depth, rng)
        radar = rain * rng.lognormal(0, error, len(rain))
        table[options["outcome"]] = np.where(pixels.labelled, radar, np.nan)
        table[options["columns"]] = np.where(np.isnan(pixels.channels), np.nan, channels)
        return table
