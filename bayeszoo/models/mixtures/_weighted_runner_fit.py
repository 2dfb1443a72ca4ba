"""A fitted `addp` whose rows each stand for many runners."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.errors import InputError, check_count
from bayeszoo.inference.diagnostics import Diagnosis
from bayeszoo.inference.partitions import Partitions
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models.mixtures._runner_draws import Strata
from bayeszoo.models.mixtures._runner_fit import RunnerFit
from bayeszoo.models.mixtures._runner_reduction import Source, block_times
from bayeszoo.models.mixtures._runners import places_in, repeats

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_WIDEST = 1 / 3  # sigmas; the error grows as the fourth power of a cell's width


@dataclass(frozen=True, repr=False)
class ReducedDiagnosis(Diagnosis):
    """Also whether the cells are narrow beside the components."""

    width: float = 0.0  # in sigmas

    @property
    def problems(self) -> list[str]:
        """See `Diagnosis.problems`."""
        coarse = (
            f"The table was reduced to cells {self.width:.2g} sigmas wide, too coarse for these "
            "components; see `reduction_error`, and fit a sample of the rows in memory."
        )
        return super().problems + [coarse] * (self.width > _WIDEST)


class WeightedRunnerFit(RunnerFit):
    """Sums are over the runners. Nothing is given by row of a table that was reduced."""

    refuses: ClassVar[Mapping[str, str]] = {
        "simulate": "a row with a count stands for many runners, so simulate from plain rows"
    }

    def _check_rows(self, rows: Any) -> None:
        if rows is None and self.reduction:
            raise InputError(
                f"This fit keeps only weighted stand-ins for its {self.reduction['rows']:,} rows; "
                "for results by row, pass the `rows` that you want."
            )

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

    def loo(self) -> "ELPDData":
        """Leave out each runner. The terms are by weighted row."""
        return _grouped(super().loo())

    def waic(self) -> "ELPDData":
        """By runner. The terms are by weighted row."""
        return _grouped(super().waic())

    def kfold(self, *_: Any, **__: Any) -> NoReturn:
        """Refused, as are leave-future-out and the pointwise log likelihood for ArviZ."""
        raise InputError(
            "This would take each weighted row for one runner; use `loo`, `waic`, or `score` on "
            "rows that were held out."
        )

    lfo = periods = add_log_likelihood = kfold

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        width = self.reduction.get("width", 0) / np.median(self.draws.sigma)
        return ReducedDiagnosis(**vars(super()._diagnosis), width=float(width))

    def reduction_error(self, data: Any, draws: int = 20, executor: Any = None) -> pd.Series:
        """Under some draws, the log likelihood of the fitted `data` less that of their stand-ins.

        A constant changes no posterior, so the spread is what matters: a mean is off by at most
        about that many posterior sds. This reads the Dask DataFrame or the folder twice.
        """
        check_count("draws", draws, 2)
        if not self.reduction or not (partitions := Partitions.of(data, executor)):
            raise InputError("This needs a fit to a Dask DataFrame or a folder, and that again.")
        options = self.options | {"weights": self.reduction["weights"]}
        source, some = Source.of(partitions, options), self.draws.spaced(draws)
        rows, _, _, typed = source.survey()
        if rows != self.reduction["rows"]:
            raise InputError(
                f"These data have {rows:,} rows, but the fitted ones had "
                f"{self.reduction['rows']:,}."
            )
        roles = source.roles

        def summarise(block: pd.DataFrame) -> np.ndarray:
            strata = Strata(**{role: places_in(block, role, options) for role in roles})
            counts = repeats(block, options["weights"])
            return some.log_likelihoods(block_times(block, typed, options), strata, counts)

        ours = some.log_likelihoods(self.times(self.data), self.strata(self.data), self.repeats)
        return pd.Series(source.fold(summarise, operator.add) - ours, name="reduction_error")


def _grouped(estimate: "ELPDData") -> "ELPDData":
    """Marked so that `compare` counts each term as often as its row."""
    estimate.grouped = replace(estimate)
    return estimate


def result_for(recipe: Recipe) -> type[RunnerFit]:
    """The class of a recipe's fits."""
    return RunnerFit if recipe.options["weights"] is None else WeightedRunnerFit
