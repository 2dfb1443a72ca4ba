"""A fit of yields: predictions, scores and criteria, whose unit is the farm."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.columns import first_row
from bayeszoo.datasets.labels import identifiers
from bayeszoo.errors import InputError
from bayeszoo.inference import units
from bayeszoo.inference.comparison import fingerprints, kfold_by
from bayeszoo.inference.criteria import log_predictive
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.economics._crops.design import Design, Rows
from bayeszoo.models.economics._crops.likelihood import Harvests
from bayeszoo.models.economics._crops.outlook import Outlook
from bayeszoo.models.economics._crops.reading import STANDARD
from bayeszoo.models.economics._crops.resolve import check_units, checked
from bayeszoo.models.economics._crops.sampler import judged
from bayeszoo.models.economics._crops.years import check_span

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData


class YieldsFit(Fit):
    """New rows may be of fitted farms, regions and years, or of new ones."""

    @property
    def unit(self) -> str:
        """See `Fit.unit`."""
        return "farm"

    @cached_property
    def design(self) -> Design:
        """The fitted farms, regions and years."""
        return Design(self.data, self.options)

    @cached_property
    def _rows(self) -> Rows:
        return self.design.rows(self.data)

    @cached_property
    def _draws(self) -> dict[str, np.ndarray]:
        held = [v.name for v in self.model.data_vars if v.name in self.recipe.priors]
        return {name: self._variable(name) for name in [*self.idata["posterior"].data_vars, *held]}

    def quantities(self) -> xr.Dataset:
        """The coefficients and sds, each year's weather, and each region's effect and noise."""
        return judged(super().quantities())

    def thinned(self, cells: int) -> xr.Dataset:
        """See `Fit.thinned`. A farm takes more work than a row, most of all under a mixture."""
        regions = len(self.design.regions)
        cells = cells * (1000 if self.options["noise"] == "dp" else 50)
        return super().thinned(cells + 10 * regions**2 * self.design.spatial)

    def _table(self, rows: Any, outcomes: bool) -> pd.DataFrame:
        if rows is None:
            return self.data
        design, table = self.design, checked(self.new_rows(rows), self.options, outcomes)
        years = pd.concat([self.data[design.time], table[design.time]])
        check_span(years.to_numpy(), years)
        if outcomes:
            check_units(table[design.outcome], design.scale)
        home = pd.Series(self._rows.region).groupby(self._rows.farm).first()
        own = design.rows(table)
        if (moved := home.reindex(own.farm).sub(own.region).abs() > 0).any():
            raise InputError(
                f"A farm must keep its fitted region, but {first_row(moved, table[design.group])}"
                " in another."
            )
        return table

    def _outlook(self, table: pd.DataFrame, posterior: xr.Dataset, rng: Any = None) -> Outlook:
        for name in (name for name in STANDARD if name in self.recipe.priors):
            raise InputError(
                f"This takes {name!r} to be standard normal; set its sd's prior instead."
            )

        def variable(name: str) -> np.ndarray:
            if name not in self._draws:
                raise InputError(f"This needs {name!r}, which the given priors left out.")
            return self._draws[name]

        return Outlook(
            self.design, table, variable, self._positions(posterior), rng or self._rng(1)
        )

    def _log_densities(self, outlook: Outlook, yields: np.ndarray, known: bool) -> Iterator[Any]:
        """Blocks of (draw, farm), in the order of the farms' numbers."""
        shocks = outlook.shocks(self._rng(2))
        for block in outlook.blocks(cost=4):
            rows = outlook.rows.take(block)
            if known and len(np.unique(rows.farm)) == len(block):
                yield outlook.law(rows).log_density(yields[block])
                continue
            mean, loadings = outlook.means(rows, known)
            own = Harvests(
                rows.farm, yields[block], mean + shocks[:, rows.region, rows.year], loadings
            )
            terms = own.log_density(
                outlook.noise_sd[:, rows.region], outlook.mixture, outlook.wipeout
            )
            if known and (lone := np.bincount(own.farm) == 1).any():
                at = own.starts[lone]
                terms[:, lone] = outlook.law(rows.take(at)).log_density(yields[block][at])
            yield terms

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """Each farm's yields given the shared effects, as if nothing else were known of it."""
        return self._by_farm(posterior, self._table(rows, True), known=False)

    def _by_farm(self, posterior: xr.Dataset, table: pd.DataFrame, known: bool) -> Pointwise:
        """Farms that are `known` keep their fitted effects, and come in the order of their rows."""
        outlook, shape = self._outlook(table, posterior), (posterior.sizes["chain"], -1)
        blocks = self._log_densities(outlook, table[self.design.outcome].to_numpy(), known)
        own = np.arange(len(table)) if known else identifiers(table[self.design.group])[0]
        farms = pd.unique(outlook.rows.farm[np.argsort(own)])
        return Pointwise(
            (block.reshape(*shape, block.shape[-1]) for block in blocks),
            np.searchsorted(np.sort(farms), farms),
        )

    def score(self, rows: Any) -> pd.Series:
        """The joint log predictive density of each farm's `rows`, given all the fitted ones."""
        table = self._table(self.new_rows(rows), True)
        farm, labels = identifiers(table[self.design.group])
        blocks, place = self._by_farm(self.thinned(len(labels)), table, known=True)
        return pd.Series(log_predictive(blocks)[place], labels[pd.unique(farm)], name="score")

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Joint draws of the yields of `rows`, or replicates of the fitted ones.

        Within a draw, all the rows of a new year share its weather.
        """
        table, rng = self._table(rows, False), generator(random_seed)
        posterior = self.thinned(len(table) // 10 + 1)
        units.check_size("The predictions", posterior, len(table))
        outlook = self._outlook(table, posterior, rng)
        shocks, values = outlook.shocks(rng), np.empty((len(outlook.draws), len(table)))
        for block in outlook.blocks():
            values[:, block] = outlook.drawn(outlook.rows.take(block), shocks, rng)
        coords = {"chain": posterior["chain"], "draw": posterior["draw"]}
        drawn = ("chain", "draw", "row"), values.reshape(posterior.sizes["chain"], -1, len(table))
        return xr.Dataset({"yield": drawn}, coords).assign_coords(
            row=plain_labels(table.index),
            farm=("row", plain_labels(table[self.design.group])),
            year=("row", table[self.design.time].to_numpy()),
        )

    def units(self) -> xr.DataArray:
        """The farms."""
        farms = plain_labels(self.design.farms)
        return xr.DataArray(np.arange(len(farms)), {"farm": farms}, "farm")

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        columns = [self._rows.farm, self.data[self.design.outcome]]
        return "each farm's yields", fingerprints(np.array(columns, float))

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """Cross-validation by refitting without each of `folds` random shares of the farms."""

        def score(fit: "YieldsFit", rows: pd.DataFrame) -> pd.Series:
            blocks, place = fit.pointwise(fit.thinned(len(self.design.farms)), rows)
            return pd.Series(log_predictive(blocks)[place])

        return kfold_by(self, self.units(), self._rows.farm, score, folds, random_seed, executor)

    def periods(self) -> pd.Series:
        """See `Fit.periods`."""
        return self.data[self.design.time]

    def one_step(self, later: pd.DataFrame) -> None:
        """A new year's farms share its weather, so weights cannot carry the posterior past it."""

    def gelfand_ghosh(self) -> pd.Series:
        """The squared-error loss of replicates of the fitted yields: their misfit plus variance.

        Lower is better. It judges years whose weather is known; `lfo` judges forecasts.
        """
        outlook, rng = self._outlook(self.data, self.thinned(len(self.data))), self._rng(2)
        shocks, yields = outlook.shocks(rng), self.data[self.design.outcome].to_numpy()
        misfit = penalty = 0.0
        for block in outlook.blocks():
            drawn = outlook.drawn(outlook.rows.take(block), shocks, rng)
            misfit += ((drawn.mean(0) - yields[block]) ** 2).sum()
            penalty += drawn.var(0).sum()
        return pd.Series({"misfit": misfit, "penalty": penalty, "loss": misfit + penalty})

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """The first farms, and then copies of them under new names."""
        copy, place = np.divmod(np.arange(rows), len(table))
        order = np.argsort(identifiers(table[options["group"]])[0], kind="stable")
        found = table.iloc[order[place]].reset_index(drop=True)
        if copy.any():
            found[options["group"]] = found[options["group"]].astype(str) + [f"-{k}" for k in copy]
        return found

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """See `Fit.simulated`."""
        found = table.copy()
        found[options["outcome"]] = drawn["yield"]
        return found
