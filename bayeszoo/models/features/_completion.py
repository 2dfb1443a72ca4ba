"""What a feature model says about single cells: missing ones, noisy ones and hidden ones."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.columns import first_row
from bayeszoo.distributions.links import Link
from bayeszoo.errors import FitWarning, InputError, check_count, check_share
from bayeszoo.inference import storage
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.psis import check_draws, leave_one_out, log_mean_exp
from bayeszoo.inference.record import ARRAY_BYTES
from bayeszoo.inference.sampling import generator
from bayeszoo.inference.units import BLOCK_CELLS, check_size
from bayeszoo.models.features._columns import Columns
from bayeszoo.models.features._draws import RowDraws
from bayeszoo.models.features._fit import FeatureFit
from bayeszoo.models.features._laws import Law

_GRID, _SPAN = 200, np.array([1e-4, 1 - 1e-4])


def _levels(interval: float | None) -> np.ndarray:
    """The median, and the ends of a central interval if there is one."""
    if interval is None:
        return np.array([0.5])
    check_share("interval", interval)
    return np.array([1, 1 - interval, 1 + interval]) / 2


def _grid(link: Link, ends: np.ndarray) -> np.ndarray:
    """Values from the least of `ends` to the greatest, evenly spaced on the column's scale."""
    low, high = ends.min(), ends.max()
    if link.kind == "count" and high - low < _GRID:
        return np.arange(low, high + 1)
    zero = [0.0] if low == 0 and link.kind != "real" else []
    if zero:
        low = 1.0 if link.kind == "count" else link.limit or 1e-9 * high
    values = (np.geomspace if link.log else np.linspace)(low, max(low, high), _GRID - len(zero))
    return np.unique([*zero, *(values.round() if link.kind == "count" else values)])


@dataclass(frozen=True)
class _Blocks:
    """Some cells, block by block: their rows, column and law."""

    draws: RowDraws
    where: np.ndarray  # (row of `draws`, column)
    rows: np.ndarray  # each one's place in the user's table

    def __iter__(self) -> Iterator[tuple[np.ndarray, int, Law]]:
        for column in np.flatnonzero(self.where.any(0)).tolist():
            rows, link = np.flatnonzero(self.where[:, column]), self.draws.shared.links[column]
            for some, law in Law.blocks(self.draws, column, link, rows):
                yield self.rows[some], column, law


class CompletingFit(FeatureFit):
    """A fitted feature model that fills in, denoises and scores cells.

    `rows` are by default the fitted ones. New rows' features are inferred from their known cells.
    Whether a cell is missing is taken to say nothing about its value, given the known cells.
    """

    @cached_property
    def columns(self) -> Columns:
        """The modelled columns, with their links and levels."""
        return Columns.of(self.data, self.options)

    def inputs(self, rows: pd.DataFrame, outcomes: bool) -> dict[str, np.ndarray]:
        """The rows' cells, which say what features they have."""
        return {"cells": self.columns.encode(rows)}

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """`table` with the drawn cells in place of its own."""
        columns = Columns.of(table, options)
        return columns.decode(drawn["x"], columns.widened(table))

    def _unmodelled(self) -> list[Any]:
        return [name for name in self.data.columns if name not in self.columns.names]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to one NetCDF file, without the columns that it does not use.

        Those are often names or identifiers, which should not travel with a shared fit.
        """
        unused = self._unmodelled()
        table = self.data.loc[:, [name not in unused for name in self.data.columns]]
        run = {"unsaved": list(map(str, unused))} | self.run
        storage.write(Path(path), replace(self.recipe, data=table), self.idata, run)

    def _cells(self, rows: Any) -> tuple[pd.DataFrame, np.ndarray]:
        """The rows as a table, and encoded."""
        table = self.data if rows is None else self.new_rows(rows)
        return table, self.columns.encode(table)

    def _laws(self, table: pd.DataFrame, where: np.ndarray, draws: Any = None) -> _Blocks:
        """The cells under `where`, for which new rows' features are drawn once."""
        if table is self.data:
            return _Blocks(self.row_draws(None, draws), where, np.arange(len(table)))
        # Only the rows that are asked about, but at least one.
        wanted = np.flatnonzero(where.any(1)) if where.any() else np.arange(1)
        return _Blocks(self.row_draws(table.iloc[wanted], draws), where[wanted], wanted)

    def _estimates(
        self,
        table: pd.DataFrame,
        where: np.ndarray,
        estimate: Callable[[Law, np.ndarray], np.ndarray],
        interval: float | None,
        into: pd.DataFrame,
    ) -> pd.DataFrame:
        """`into` with the medians of `table`'s cells under `where`, and any `interval`'s ends."""
        levels, columns = _levels(interval), self.columns
        values = np.full((len(levels), *where.shape), np.nan)
        for rows, column, law in self._laws(table, where):
            values[:, rows, column] = estimate(law, levels).T
        value, *ends = (columns.decode(part, into) for part in values)
        if not ends:
            return value
        links = zip(columns.names, columns.links, strict=True)
        ordered = [name for name, link in links if link.kind != "categorical"]
        return pd.concat(
            {"value": value, "low": ends[0][ordered], "high": ends[1][ordered]}, axis=1
        )

    def impute(
        self,
        rows: Any = None,
        *,
        interval: float | None = None,
        draws: int | None = None,
        random_seed: Any = None,
    ) -> Any:
        """The table with each missing cell's predictive median, or likeliest category, filled in.

        It keeps its index, dtypes and labels. Known cells and unmodelled columns are untouched.

        Parameters
        ----------
        interval
            A probability, such as 0.9. The result then holds three tables: `["value"]`, and the
            central interval's `["low"]` and `["high"]` of all but the categorical columns.
        draws
            Return a list of this many tables instead, each one joint draw of all the missing
            cells. Analyse these, since medians vary less than the values that they stand for.
        """
        table, cells = self._cells(rows)
        if draws is None:
            return self._estimates(table, np.isnan(cells), Law.quantiles, interval, table)
        if interval is not None:
            raise InputError("impute takes `interval` or `draws`, but not both.")
        check_count("draws", draws, 1, max(1, ARRAY_BYTES // (16 * table.size)))
        rng = generator(random_seed)
        values, start = np.full((draws, *cells.shape), np.nan), rng.random()
        for some, column, law in self._laws(table, np.isnan(cells)):
            # A table's cells share one posterior draw, which keeps their dependence.
            chosen = ((start + np.arange(draws)) * len(law) / draws).astype(int) % len(law)
            values[:, some, column] = law[chosen].draw(rng)
        return [self.columns.decode(part, table) for part in values]

    def denoise(self, rows: Any = None, *, interval: float | None = None) -> pd.DataFrame:
        """The table with every modelled cell as its row's features alone would make it.

        Values are posterior medians, or the likeliest category. `interval` is as in `impute`, but
        holds no noise: it says how sure the features and their effects are.
        """
        table, cells = self._cells(rows)
        everywhere, into = np.ones(cells.shape, bool), self.columns.widened(table)
        return self._estimates(table, everywhere, Law.noiseless, interval, into)

    def distribution(self, column: Any, rows: Any = None, *, values: Any = None) -> pd.DataFrame:
        """The predictive distribution of each missing cell of a column, by row and value.

        Entries are probabilities for levels, counts and a positive column's 0, and else densities.
        `values` are by default all the levels, or up to 200 that hold 99.98% of every cell's mass.
        """
        (table, cells), position = self._cells(rows), self.columns.position(column)
        link, levels = self.columns.links[position], self.columns.levels.get(column)
        grid = np.arange(float(link.levels))
        if values is not None:
            grid = self.columns.encode_one(pd.Series(values).to_frame(column), column)
            if np.isnan(grid).any() or not len(grid):
                raise InputError(f"Option 'values' must list values of column {column!r}.")
        where = np.isnan(cells) & (np.arange(cells.shape[1]) == position)
        if not where.any():
            raise InputError(
                f"Column {column!r} has no missing cell; pass rows in which it is left empty."
            )
        laws = self._laws(table, where)
        if not len(grid):
            grid = _grid(link, np.vstack([law.quantiles(_SPAN) for *_, law in laws]))
        found = np.vstack([law.predictive(grid) for *_, law in laws])
        header = [levels[int(code)] for code in grid] if levels else grid
        header = pd.Index(header, "int64" if link.kind == "count" else None, name=column)
        return pd.DataFrame(found, table.index[where[:, position]], header)

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Replicates of each row, with the features that its known cells suggest.

        With mixed types there is an array over (chain, draw, row) for each column, in its own
        labels. Else there is one array, `x`. A row with no known cells is a new row from scratch.
        """
        (table, cells), rng = self._cells(rows), generator(random_seed)
        posterior = self.idata["posterior"].to_dataset()
        check_size("The predictions", posterior, cells.size)
        values = np.empty((posterior.sizes["chain"] * posterior.sizes["draw"], *cells.shape))
        for some, column, law in self._laws(table, np.ones(cells.shape, bool), "all"):
            values[:, some, column] = law.draw(rng)
        names, index = self.columns.names, plain_labels(table.index)
        if "types" not in self.options:
            return xr.Dataset({"x": self._by_draw(values, row=index, column=plain_labels(names))})
        arrays = {}
        for name, drawn in zip(names, np.moveaxis(values, -1, 0), strict=True):
            if levels := self.columns.levels.get(name):
                drawn = plain_labels(levels)[drawn.astype(int)]
            taken = name in ("chain", "draw", "row")
            arrays[f"{name}_" if taken else name] = self._by_draw(drawn, row=index)
        return xr.Dataset(arrays)

    def _by_cell(
        self, table: pd.DataFrame, where: np.ndarray, results: np.ndarray, headings: list[str]
    ) -> pd.DataFrame:
        """The (row, column, result) `results` under `where`, as a line for each cell."""
        rows, at = np.nonzero(where)
        names = pd.Index(self.columns.names, tupleize_cols=False)
        index = pd.MultiIndex.from_arrays(
            [table.index.to_flat_index()[rows], names[at]], names=["row", "column"]
        )
        lines = pd.DataFrame(results[where], index, headings)
        lines.insert(0, "type", np.array([link.kind for link in self.columns.links])[at])
        return lines

    def _truth(self, truth: Any, table: pd.DataFrame, cells: np.ndarray) -> np.ndarray:
        """The encoded `truth`, which must be the rows of `table` with more of their cells."""
        whole = self.new_rows(truth)
        if len(whole) != len(table):
            raise InputError(
                f"The truth must have the {len(table):,} rows to be scored, not {len(whole):,}."
            )
        values = self.columns.encode(whole)
        differ = np.abs(values - cells) > 1e-6 * np.abs(cells)
        for name in (self.columns.names[i] for i in np.flatnonzero(differ.any(0))):
            found = first_row(differ[:, self.columns.position(name)], whole[name])
            raise InputError(
                f"The truth must be the same rows in the same order, but in column {name!r} its "
                f"{found}, unlike the known cell."
            )
        return values

    def score_cells(self, truth: Any, rows: Any = None) -> pd.DataFrame:
        """How well hidden cells were predicted: those missing in `rows`, and known in `truth`.

        A line for each cell, by row and column: its column's `type`; `score`, the log predictive
        probability or density; and the predictive distribution function just `below` the true
        value and `at` it. A uniform draw between those two is uniform if the model is calibrated.
        Categories are ranked from the likeliest down.
        """
        table, cells = self._cells(rows)
        values = self._truth(truth, table, cells)
        if not (hidden := np.isnan(cells) & ~np.isnan(values)).any():
            raise InputError("The truth knows no cell that is missing, so there is none to score.")
        results = np.empty((*cells.shape, 3))
        for some, column, law in self._laws(table, hidden):
            x = values[some, column]
            results[some, column, 0] = log_mean_exp(law.log_likelihood(x).T)
            results[some, column, 1:] = law.ranks(x)
        return self._by_cell(table, hidden, results, ["score", "below", "at"])

    def loo_cells(self, columns: Any = None) -> pd.DataFrame:
        """Each known cell's log predictive `score` given all the others, without refitting.

        Under a draw, a cell's likelihood is its row's over that of the rest of the row, both with
        the features summed out. Pareto-smoothed importance sampling does the rest. Each of the
        `columns`, by default all, costs one such sum for every row.
        """
        population = self._population.take(self._positions(self._kept_draws))
        check_draws(draws := len(population.size))
        values, chosen = self._values(None), self.columns.positions(columns)
        known = ~np.isnan(values["cells"]) & np.isin(np.arange(len(self.links)), chosen)
        results, size = np.empty((*known.shape, 2)), BLOCK_CELLS // 4 // draws

        def terms(rows: np.ndarray, without: Any) -> np.ndarray:
            own = {name: value[rows] for name, value in values.items()}
            own["cells"][:, without] = np.nan
            return self._sum_out(population, own)[0].T

        for rows in np.split(np.arange(len(known)), range(size, len(known), size)):
            whole = terms(rows, [])
            for column in np.flatnonzero(known[rows].any(0)):
                some = known[rows, column]
                ratios = whole[some] - terms(rows[some], column)
                results[rows[some], column] = np.column_stack(leave_one_out(ratios))
        lines = self._by_cell(self.data, known, results, ["score", "pareto_k"])
        if high := int((lines["pareto_k"] > 0.7).sum()):
            message = (
                f"LOO is unreliable for {high:,} of the {len(lines):,} cells (Pareto k above 0.7); "
                "hide some cells, refit, and use score_cells."
            )
            warnings.warn(message, FitWarning, stacklevel=2)
        return lines
