"""LOO, WAIC and k-fold for a matrix, by cell or by row."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.errors import choose
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import Pointwise
from bayeszoo.models.factors._cells import CellFit

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

type Unit = Literal["cell", "row"]


def _by_row(unit: Unit) -> bool:
    return choose("unit", unit, {"cell": False, "row": True})


class ComparedFit(CellFit):
    """The unit is a known cell. With many columns, one row moves the loadings too far for LOO."""

    def _series(self) -> pd.Index:
        """For each fitted row, the label of what `unit="row"` leaves out: by default its own."""
        return self.matrix.rows

    def _series_log_likelihood(self, rows: pd.DataFrame) -> np.ndarray:
        """By (draw, series), of whole series from `self.data`, their latents integrated out."""
        return self._row_log_likelihood(self.matrix.like(rows))

    @property
    def unit(self) -> str:
        """What LOO leaves out, unless it is told otherwise."""
        return "cell"

    def units(self) -> xr.DataArray:
        """The known cells, row by row, each with its `row` and `column`."""
        rows, columns = np.nonzero(self._known)
        labels = {
            "row": ("cell", plain_labels(self.matrix.rows)[rows]),
            "column": ("cell", plain_labels(self.matrix.columns)[columns]),
        }
        cells = np.arange(len(rows))
        return xr.DataArray(cells, {"cell": cells} | labels, "cell")

    def _row_units(self) -> xr.DataArray:
        labels = plain_labels(self._series().unique())
        return xr.DataArray(np.arange(len(labels)), {"row": labels}, "row")

    def scored(self, unit: Unit = "cell") -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        from bayeszoo.inference.comparison import fingerprints

        by_row, values = _by_row(unit), self.matrix.values
        mass = self.whole and not (by_row and self._row_density)
        what = "series" if by_row and not self._series().is_unique else unit
        cells = np.append(values.ravel(), values.shape)
        return f"the {'mass' if mass else 'density'} of each {what}", fingerprints(cells[None])

    def _pointwise_draws(self) -> xr.Dataset:
        return self._kept_draws

    def thinned(self, cells: int) -> xr.Dataset:
        """The kept draws, since only they have the cells' means."""
        return self._kept_draws

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """At the kept draws: each known cell's log likelihood, or that of each of new `rows`.

        A cell's is given its row's features. They are then among the parameters that importance
        sampling reweighs, so LOO still predicts the cell from the other cells alone.
        """
        if rows is None:
            blocks = self._cell_terms(self.matrix.values, self._known)
        else:
            blocks = iter([self._row_log_likelihood(self.matrix.like(rows))])
        sizes = self._kept_draws.sizes
        return Pointwise(terms.reshape(sizes["chain"], sizes["draw"], -1) for terms in blocks)

    def _rows_criterion(self, criterion: Callable[..., "ELPDData"]) -> "ELPDData":
        from bayeszoo.inference.criteria import flag_noise

        terms = self._series_log_likelihood(self.data)
        result = criterion([terms], slice(None), self._row_units(), self._draws)
        return flag_noise(result, self.likelihood_error(), "leave out cells")

    def loo(self, unit: Unit = "cell") -> "ELPDData":
        """Leave out each known cell, or each row with its features summed out."""
        from bayeszoo.inference.criteria import loo

        return self._rows_criterion(loo) if _by_row(unit) else super().loo()

    def waic(self, unit: Unit = "cell") -> "ELPDData":
        """WAIC by known cell, or by row with its features summed out."""
        from bayeszoo.inference.criteria import waic

        return self._rows_criterion(waic) if _by_row(unit) else super().waic()

    def kfold(
        self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None, unit: Unit = "cell"
    ) -> "ELPDData":
        """Refit with each of `folds` random shares of the known cells hidden, or of rows gone."""
        from bayeszoo.inference.comparison import kfold_by, kfold_with
        from bayeszoo.inference.psis import log_mean_exp

        def score_rows(fit: ComparedFit, rows: pd.DataFrame) -> pd.Series:
            return pd.Series(log_mean_exp(fit._series_log_likelihood(rows).T))

        if _by_row(unit):
            series = self._series().factorize()[0]
            return kfold_by(
                self, self._row_units(), series, score_rows, folds, random_seed, executor
            )

        def cells(chosen: np.ndarray) -> np.ndarray:
            where = self._known.copy()
            where[self._known] = chosen
            return where

        def without(chosen: np.ndarray) -> pd.DataFrame:
            return self.matrix.table(np.where(cells(chosen), np.nan, self.matrix.values))

        def score(fit: ComparedFit, chosen: np.ndarray) -> np.ndarray:
            return fit._cell_scores(self.matrix.values, cells(chosen))

        return kfold_with(self, self.units(), without, score, folds, random_seed, executor)
