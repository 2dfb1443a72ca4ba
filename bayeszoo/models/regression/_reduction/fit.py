"""The results of `rare_event_glm` on a reduced table: for the whole of it, or none."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.errors import InputError
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models._counted import CountedFit
from bayeszoo.models.regression._design import distinct_rows
from bayeszoo.models.regression._fit import RareEventFit
from bayeszoo.models.regression._outcome import WEIGHT, row_weights

_SCORE = "hold some rows out, and `score` those"


def _refuse(what: str, remedy: str) -> NoReturn:
    raise InputError(f"This fit did not keep the table's rows, which {what}; {remedy}.")


class ReducedFit(CountedFit, RareEventFit):
    """Each row of `data` stands for many, exactly or as a weighted sample."""

    @property
    def _exact(self) -> bool:
        return bool(self.reduction.get("exact"))

    def _totals(self) -> np.ndarray:
        return np.array(self.reduction.get("totals", super()._totals().round()), np.int64)

    def _extent(self) -> str:
        if "error" not in self.reduction:
            return super()._extent()
        return (
            f"{len(self.data):,} weighted rows stand for the table; over the posterior, their log "
            f"likelihood errs by an sd of {self.reduction['error']:.1g}."
        )

    def new_rows(self, rows: Any) -> pd.DataFrame:
        """See `Fit.new_rows`. An array has no weights."""
        names = self.data.columns.drop(WEIGHT)
        if isinstance(rows, np.ndarray | list) and np.shape(rows)[1:] == names.shape:
            rows = pd.DataFrame(rows, columns=names)
        return super().new_rows(rows)

    def rates(self, rows: Any = None, *, random_seed: Any = None) -> xr.DataArray:
        """See `RareEventFit.rates`. It needs `rows`."""
        if rows is None:
            _refuse("would each have a rate", "pass some as `rows`")
        return super().rates(rows, random_seed=random_seed)

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """See `RareEventFit.predict`. It needs `rows`."""
        if rows is None:
            _refuse("would each have a prediction", "pass some as `rows`")
        return super().predict(rows, random_seed=random_seed)

    def calibration(self, rows: Any = None, *, bins: int = 8) -> pd.DataFrame:
        """See `RareEventFit.calibration`. It needs `rows`, unless the reduction is exact."""
        if rows is None and not self._exact:
            _refuse("calibration counts", "call `calibration` with some as `rows`")
        return super().calibration(rows, bins=bins)

    def group_rates(self) -> pd.DataFrame:
        """See `RareEventFit.group_rates`. The reduction must be exact."""
        if self.design.groups and not self._exact:
            _refuse("a group's rate averages", "see the effects in `summary`, or use `rates(rows)`")
        return super().group_rates()

    def units(self) -> xr.DataArray:
        """There is no entry for each row."""
        _refuse("this has an entry for", _SCORE)

    def _counted(self) -> xr.DataArray:
        """Units that each stand for so many equal rows."""
        if not (self._exact and self.design.outcome.labelled):
            _refuse("LOO, WAIC and `compare` leave out", _SCORE)
        counts = {"count": (self.unit, row_weights(self.data))}
        return xr.DataArray(np.arange(len(self.data)), counts, self.unit)

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`. Fits can be paired only if they tell the same rows apart."""
        from bayeszoo.inference.comparison import fingerprints

        counts, kept = self._counted()["count"].values, self.data.drop(columns=WEIGHT)
        kinds = [distinct_rows([cells], len(kept))[0] for _, cells in kept.items()]
        columns = np.array([counts, *kinds, *self._counts.T], float)
        names = sorted(str(name).encode() for name in kept.columns)
        return "the counted rows of a reduced table", [*names, *fingerprints(columns)]

    def _criterion_inputs(self) -> tuple[Any, Any, xr.DataArray, int]:
        units, posterior = self._counted(), self.thinned(len(self.data))
        draws = posterior.sizes["chain"] * posterior.sizes["draw"]
        return *self.pointwise(posterior, None), units, draws


def fit_class(recipe: Recipe) -> type[RareEventFit]:
    """By whether the table was reduced."""
    return ReducedFit if WEIGHT in recipe.data else RareEventFit
