"""A network of haplotypes that are known to come in people, who are then the units."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.models.genetics._linkage.fit import LinkageFit
from bayeszoo.models.genetics._linkage.resolve import INDIVIDUAL

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData


def _people(table: pd.DataFrame) -> tuple[np.ndarray, pd.Index]:
    return (
        table.index.factorize()
        if table.index.name == INDIVIDUAL
        else (np.arange(len(table)), table.index)
    )


class PairedFit(LinkageFit):
    """A person's term is the sum over their haplotypes."""

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """See `Fit.pointwise`."""
        table = self.data if rows is None else rows
        person, codes = _people(table)[0], self.patterns.like(table)
        order = person.argsort(kind="stable")
        parts = np.split(
            order, np.searchsorted(person[order], np.arange(500, person.max() + 1, 500))
        )

        def summed(own: np.ndarray) -> np.ndarray:
            terms = np.concatenate(list(self._blocks(posterior, codes[own])), -1)
            return np.add.reduceat(terms, np.unique(person[own], return_index=True)[1], -1)

        return Pointwise(map(summed, parts))

    def units(self) -> xr.DataArray:
        """The people."""
        labels = plain_labels(_people(self.data)[1])
        return xr.DataArray(np.arange(len(labels)), {self.unit: labels}, self.unit)

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        from bayeszoo.inference.comparison import fingerprints

        columns = [_people(self.data)[0], *self.patterns.like(self.data).T]
        return "each person's haplotypes", fingerprints(np.array(columns, float))

    def score(self, rows: Any) -> pd.Series:
        """The log posterior predictive probability of each new person's haplotypes."""
        from bayeszoo.inference.criteria import log_predictive

        table = self.new_rows(rows)
        blocks = self.pointwise(self.thinned(len(table)), table).blocks
        return pd.Series(log_predictive(blocks), _people(table)[1], name="score")

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """A new haplotype for each of `rows`, or of the fitted ones."""
        return super().predict(self.data if rows is None else rows, random_seed=random_seed)

    def _criterion_inputs(self) -> tuple[Any, Any, xr.DataArray, int]:
        return Fit._criterion_inputs(self)

    def _expanded(self, grouped: "ELPDData") -> "ELPDData":
        return grouped

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """Refit without each of `folds` random shares of the people."""
        from bayeszoo.inference.comparison import kfold_by

        return kfold_by(
            self, self.units(), _people(self.data)[0], PairedFit.score, folds, random_seed, executor
        )


def result(recipe: Recipe) -> type[LinkageFit]:
    """The class of a recipe's fits."""
    return (
        PairedFit
        if recipe.options["phased"] and recipe.data.index.name == INDIVIDUAL
        else LinkageFit
    )
