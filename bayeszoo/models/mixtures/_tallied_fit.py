"""A mixture fitted to a tally, each row of which stands for many."""

import operator
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NoReturn, cast

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.columns import as_table, named_columns, numbers
from bayeszoo.errors import InputError
from bayeszoo.inference.kernels.mixture.summary import distinct_rows
from bayeszoo.inference.kernels.tallied.cells import Cells
from bayeszoo.inference.kernels.tallied.chain import typical_rows
from bayeszoo.inference.partitions import Partitions
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models import _partition
from bayeszoo.models._counted import SketchedFit, refuse
from bayeszoo.models.mixtures._draws import Draws
from bayeszoo.models.mixtures._fit import MixtureFit, ProcessMixtureFit
from bayeszoo.models.mixtures._reduction import Source
from bayeszoo.registry import Options

MAX_ERROR = 0.05
"""In nats. No posterior mean moves by more sds than this: the Monte Carlo error of 400 draws."""

_LOTS = 2000
_TYPICAL_ROWS = 100_000
_VOTES = 200_000  # the rows are scaled to so many, for the search for one clustering
_JUDGED_DRAWS = 200


def typical(rows: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """Plain rows that are spread as those of a tally are."""
    distinct, place, _ = distinct_rows(rows)
    counts = np.bincount(place, repeats).astype(np.int64)
    return typical_rows(distinct, counts, min(_TYPICAL_ROWS, 10**6 // distinct.shape[1]))


class TalliedFit(SketchedFit, MixtureFit):
    """A fitted mixture of rows with counts. Every result is for all that they stand for."""

    @property
    def measured(self) -> pd.DataFrame:
        """The modelled columns of `data`."""
        return self.data.iloc[:, :-1]

    @property
    def repeats(self) -> np.ndarray:
        """How many rows each row of `data` stands for."""
        return self.data.iloc[:, -1].to_numpy(np.int64)

    @property
    def cells(self) -> int:
        """A draw costs about as much as on a table this large, whatever the counts."""
        return max(self.measured.size, min(self._size, 100_000))

    @property
    def reduction(self) -> dict[str, Any]:
        """The "rows" and "passes", whether the tally is "exact", and its "error" in nats.

        That is the sd over draws of the change in log likelihood if the cells are made twice as
        wide, which overstates the tally's own; `reduction_error` measures it.
        """
        notes = super().reduction
        return notes | {"error": self._error} if notes else {}

    @cached_property
    def _error(self) -> float:
        if self.recipe.reduction.get("exact", True):
            return 0.0
        known = self.measured.iloc[:, 0].notna().to_numpy()
        values, counts = self._values(None)[known], self.repeats[known]
        nodes, shares = Cells.of(values[:, 0], counts).coarsened(2.0).nodes()
        draws = cast(Draws, self._draws.spaced(_JUDGED_DRAWS))
        coarser = draws.log_likelihood(nodes[:, None], shares)
        return float(np.std(coarser - draws.log_likelihood(values, counts)))

    def _errors(self, partitions: Partitions, options: Options, draws: int) -> np.ndarray:
        some = cast(Draws, self._draws.spaced(draws))
        source = Source(partitions, options["columns"], options["weights"])
        own = some.log_likelihood(self._values(None), self.repeats)
        return source.fold(some.log_likelihood, operator.add) - own

    def _coarseness(self) -> str:
        return (self._error > MAX_ERROR) * (
            f"The nodes that stand for the rows may be too few for components so narrow (the log "
            f"likelihood's error varies by up to {self._error:.2g} nats). Measure it with "
            "fit.reduction_error(data), or give the column a 'resolution'."
        )

    def _values(self, rows: pd.DataFrame | None) -> np.ndarray:
        table = self.data if rows is None else rows
        return np.column_stack([numbers(table, name) for name in self.measured.columns])

    def _typical(self) -> np.ndarray:
        return typical(self._values(None), self.repeats)

    def _asked(self, rows: Any) -> pd.DataFrame:
        self._check_rows(rows)
        return super()._asked(rows)

    def _counts(self) -> tuple[np.ndarray, np.ndarray]:
        draws, tally = cast(Draws, self._draws), (self._values(None), self.repeats)
        return draws.counts(self._rng(0), *tally)[0], draws.log_likelihood(*tally)

    @cached_property
    def _lots(self) -> tuple[np.ndarray, np.ndarray]:
        """Common rows come in several lots, so that the components can share them."""
        lots = -(-self.repeats // -(-self._size // _LOTS))
        row = np.repeat(np.arange(len(lots)), lots)
        rank = np.arange(len(row)) - (np.cumsum(lots) - lots)[row]
        return row, (self.repeats[row] + rank) // lots[row]

    def _overlaps(self, labels: np.ndarray) -> np.ndarray:
        """Each row has a label of its own here, or a small component would mostly have none."""
        draws, rng = cast(Draws, self._sample[0]), self._rng(2)
        values, sizes = self._values(None)[self._lots[0]], self._lots[1]
        own = (labels == cluster for cluster in range(labels.max() + 1))
        return np.stack([draws.counts(rng, values[o], sizes[o])[0] for o in own], axis=-1)

    @cached_property
    def _labels(self) -> np.ndarray:
        (row, sizes), ties = self._lots, distinct_rows(self._values(None))[1]
        votes = np.ceil(sizes * min(1, _VOTES / self._size)).astype(np.int64)
        labels = _partition.point_partition(self._sample[1], ties[row], votes)
        return _partition.by_size(labels, sizes)

    def fitted_labels(self) -> np.ndarray:
        """The cluster of each row of `data`."""
        return self._labels[np.searchsorted(self._lots[0], np.arange(len(self.data)))]

    def components(self, merge: bool = True) -> pd.DataFrame:
        """See `MixtureFit.components`. Unmerged, `size` is the expected number of rows."""
        table = super().components(merge)
        if not merge:
            table["size"] = (self._size * table["weight"]).fillna(0).round().astype(np.int64)
        return table

    def new_rows(self, rows: Any) -> pd.DataFrame:
        """See `Fit.new_rows`. They need no counts."""
        table, names = as_table(rows, named_columns(self.options)), self.measured.columns
        if not isinstance(rows, pd.DataFrame | Mapping) and isinstance(
            table.columns, pd.RangeIndex
        ):
            if len(table) and table.shape[1] != len(names):
                raise InputError(
                    f"The new rows need the {len(names)} columns {list(names)}, but have "
                    f"{table.shape[1]}."
                )
            table = table.set_axis(names[: table.shape[1]], axis=1)
        return super().new_rows(table)

    def inputs(self, rows: pd.DataFrame, outcomes: bool) -> dict[str, np.ndarray]:
        """See `Fit.inputs`. Each new row counts once."""
        values = self._values(rows) if outcomes else np.zeros((len(rows), self.measured.shape[1]))
        return {"columns": values, "repeats": np.ones(len(rows))}

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Posterior predictive draws for `rows`."""
        if rows is None:
            refuse("predict each of those", "pass as many rows as you want predictions")
        return super().predict(rows, random_seed=random_seed)

    def units(self) -> xr.DataArray:
        """The rows of `data`, with their counts."""
        return super().units().assign_coords(count=(self.unit, self.repeats))

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`. The counts must agree too."""
        from bayeszoo.inference.comparison import fingerprints

        measure, digests = super().scored()
        return measure, [*digests, b"counts", *fingerprints(self.repeats[None])]

    def coclustering(self, rows: int = 1000) -> NoReturn:
        """Not for a tally."""
        refuse("pair those", "use memberships(rows)")

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `MixtureFit.findings`."""
        lines, table = super().findings()
        line = f"The {self._size:,} rows are held exactly, as {len(self.data):,} with counts."
        if not self.recipe.reduction.get("exact", True):
            line = (
                f"{len(self.data):,} weighted nodes stand for the rows; the log likelihood's error "
                f"varies over the posterior by an estimated {self._error:.1g} nats or less."
            )
        return [*lines, line], table


class TalliedProcessFit(TalliedFit, ProcessMixtureFit):
    """A Dirichlet or Pitman-Yor process mixture of rows with counts."""


def finite_fit(recipe: Recipe) -> type[MixtureFit]:
    """The class of a finite mixture's fits."""
    return MixtureFit if recipe.options["weights"] is None else TalliedFit


def process_fit(recipe: Recipe) -> type[ProcessMixtureFit]:
    """The class of a process mixture's fits."""
    return ProcessMixtureFit if recipe.options["weights"] is None else TalliedProcessFit
