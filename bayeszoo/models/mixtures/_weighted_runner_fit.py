"""A fitted `addp` whose rows each stand for many runners."""

import operator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.inference.partitions import Partitions
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models._counted import SketchedFit
from bayeszoo.models.mixtures._runner_draws import Strata
from bayeszoo.models.mixtures._runner_fit import RunnerFit
from bayeszoo.models.mixtures._runner_reduction import Source, block_times
from bayeszoo.models.mixtures._runners import places_in, repeats
from bayeszoo.registry import Options

_WIDEST = 1 / 3  # sigmas; the error grows as the fourth power of a cell's width


class WeightedRunnerFit(SketchedFit, RunnerFit):
    """Sums are over the runners. Nothing is given by row of a table that was reduced."""

    def _by_row(self, name: str, rows: Any, compute: Any) -> pd.DataFrame:
        self._check_rows(rows)
        return super()._by_row(name, rows, compute)

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Posterior predictive draws of one runner's time for each of `rows`."""
        self._check_rows(rows)
        return super().predict(rows, random_seed=random_seed)

    def units(self) -> xr.DataArray:
        """The weighted rows, each with its "count"."""
        return super().units().assign_coords(count=(self.unit, self.repeats.astype(np.int64)))

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        from bayeszoo.inference.comparison import fingerprints

        what = f"{self.repeats.sum():,.0f} runners through {len(self.data):,} weighted rows"
        if self.reduction.get("width"):
            what += f" made on the {self.options['scale']} scale"
        return what, fingerprints(np.append(self.times(self.data), self.repeats)[None])

    def _coarseness(self) -> str:
        width = float(self.reduction.get("width", 0) / np.median(self.draws.sigma))
        return (width > _WIDEST) * (
            f"The table was reduced to cells {width:.2g} sigmas wide, too coarse for these "
            "components; see `reduction_error`, and fit a sample of the rows in memory."
        )

    def _errors(self, partitions: Partitions, options: Options, draws: int) -> np.ndarray:
        source, some = Source.of(partitions, options), self.draws.spaced(draws)
        roles, typed = source.roles, source.survey().precedents

        def summarise(block: pd.DataFrame) -> np.ndarray:
            strata = Strata(**{role: places_in(block, role, options) for role in roles})
            counts = repeats(block, options["weights"])
            return some.log_likelihoods(block_times(block, typed, options), strata, counts)

        ours = some.log_likelihoods(self.times(self.data), self.strata(self.data), self.repeats)
        return source.fold(summarise, operator.add) - ours


def result_for(recipe: Recipe) -> type[RunnerFit]:
    """The class of a recipe's fits."""
    return RunnerFit if recipe.options["weights"] is None else WeightedRunnerFit
