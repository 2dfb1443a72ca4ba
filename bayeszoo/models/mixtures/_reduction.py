"""From a table that outgrows memory to a tally: its distinct rows, or nodes that stand for them."""

import operator
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api import types

from bayeszoo.datasets.columns import as_list, check_names, column, looks_numeric, numbers
from bayeszoo.errors import InputError
from bayeszoo.inference.kernels.tallied.cells import Cells, Sketch, run_starts
from bayeszoo.inference.partitions import Partitions
from bayeszoo.models.mixtures._table import (
    MAX_CELLS,
    MAX_COLUMNS,
    check_slots,
    check_weights,
    given_steps,
    grid_step,
)
from bayeszoo.models.tables._counts import count_name, whole_counts
from bayeszoo.models.tables._counts import counts as counts_in
from bayeszoo.registry import Options

MOST_VALUES = 2**16
"""Of one column, for an exact tally; also the cells of a sketch."""

MOST_ROWS = 10_000
"""Distinct rows of several columns."""

_PASSES = 3


class Source(NamedTuple):
    """The modelled columns of a large table, and that of its counts."""

    partitions: Partitions
    columns: list[Hashable]
    weights: Hashable | None

    @classmethod
    def of(cls, partitions: Partitions, columns: Any, weights: Any) -> Self:
        """Check the options that name them."""
        check_weights(columns, weights)
        for name in as_list(weights):
            column(partitions.empty, name)
        names = _numeric_columns(partitions, weights) if columns is None else as_list(columns)
        check_names(names)
        if len(names) > MAX_COLUMNS:
            raise InputError(f"A mixture takes up to {MAX_COLUMNS} columns, not {len(names):,}.")
        return cls(partitions, names, weights)

    def fold[T](self, summarise: Callable[..., T], merge: Callable[[T, T], T]) -> T:
        """One pass, in which `summarise` gets a block's (row, column) values and counts."""
        read = partial(_read, names=self.columns, weights=self.weights, then=summarise)
        return self.partitions.fold([*self.columns, *as_list(self.weights)], read, merge)


def _spelt_numbers(block: pd.DataFrame) -> set[Hashable]:
    """The columns of text in which there are some. Objects may not be hashable."""
    fewer = {n: own if own.dtype == object else own.drop_duplicates() for n, own in block.items()}
    return {name for name, cells in fewer.items() if looks_numeric(cells.to_frame(), name)}


def _numeric_columns(partitions: Partitions, weights: Hashable | None) -> list[Hashable]:
    """As `measurements` chooses them. Only a pass can tell whether text spells numbers."""
    empty = partitions.empty
    others = [name for name in empty.columns if name != weights]
    if len(others) == 1:
        return others
    text = [name for name in others if types.is_string_dtype(column(empty, name).dtype)]
    spelt = partitions.fold(text, _spelt_numbers, operator.or_) if text else set()
    if not (names := [name for name in others if name in spelt or looks_numeric(empty, name)]):
        raise InputError(f"None of the columns {others} holds numbers.")
    return names


def _read(block: pd.DataFrame, names: list[Any], weights: Any, then: Callable[..., Any]) -> Any:
    counts = np.ones(len(block), np.int64)
    if weights is not None:
        if not (found := whole_counts(block, weights)).any():
            return None
        block, counts = block[found > 0], counts_in(block, weights)[found > 0]
    values = np.column_stack([numbers(block, name) for name in names]) + 0.0  # no negative zero
    return then(values, counts)


def _ties(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    tally = pd.Series(counts).groupby(list(values.T), dropna=False).sum()
    if len(tally) > MOST_ROWS:
        raise InputError(
            f"Several columns can be reduced only with at most {MOST_ROWS:,} distinct rows, "
            "since nodes that stood for more would be too many to sample. Fit one column, round "
            f"the columns, or read up to {MAX_CELLS:,} cells into memory."
        )
    return tally.index.to_frame().to_numpy(float), tally.to_numpy()


def _more_ties(*tallies: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return _ties(*(np.concatenate(parts) for parts in zip(*tallies, strict=True)))


def _sorted(values: np.ndarray, counts: np.ndarray) -> Cells:
    """The known values of one column."""
    known = np.count_nonzero(~np.isnan(values))
    if (counts == 1).all():
        return Cells.of(np.sort(values[:, 0])[:known], counts[:known])
    order = np.argsort(values[:, 0])[:known]
    return Cells.of(values[order, 0], counts[order])


type _Sketched = tuple[Sketch | None, int]  # with the number of rows, blank ones included


def _sketch(values: np.ndarray, counts: np.ndarray, most: int) -> _Sketched:
    cells = _sorted(values, counts)
    return Sketch.of(cells, most) if len(cells.low) else None, int(counts.sum())


def _more_sketch(first: _Sketched, second: _Sketched, most: int) -> _Sketched:
    (one, rows), (other, more) = first, second
    return one.merged(other, most) if one and other else one or other, rows + more


def _binned(cells: Cells, edges: np.ndarray) -> Cells:
    if not len(cells.low):
        return cells
    return cells.pooled(run_starts(np.searchsorted(edges, cells.low, "right")))


def _refined(source: Source, cells: Cells, crowded: np.ndarray) -> Cells:
    """A pass that cuts each crowded cell evenly."""
    parts = max(4, MOST_VALUES // crowded.sum())
    edges = np.union1d(cells.low, np.linspace(cells.low[crowded], cells.high[crowded], parts + 1))
    return source.fold(
        lambda values, counts: _binned(_sorted(values, counts), edges),
        lambda first, second: _binned(first.joined(second), edges),
    )


def _one_column(source: Source) -> tuple[np.ndarray, np.ndarray, float, bool]:
    """Its tally, the rounding step that it shows, and whether the tally is exact."""
    most = MOST_VALUES
    sketch, rows = source.fold(partial(_sketch, most=most), partial(_more_sketch, most=most))
    if sketch is None:
        raise InputError(f"Column {source.columns[0]!r} has no values.")
    cells, passes = sketch.cells, 1
    while sketch.bits and passes < _PASSES and (crowded := cells.crowded()).any():
        cells, passes = _refined(source, cells, crowded), passes + 1
    ties = np.where(cells.low == cells.high, cells.size, 1)
    step = grid_step(cells.low, cells.size, ties, cells.variance)
    values, counts = cells.coarsened().nodes() if sketch.bits else (cells.low, cells.size)
    if blank := rows - counts.sum():
        values, counts = np.append(values, np.nan), np.append(counts, blank)
    return values[:, None], counts, step, not sketch.bits


def reduce(
    partitions: Partitions, options: Options
) -> tuple[pd.DataFrame, Options, dict[str, Any]]:
    """See `register`."""
    check_slots(options)
    source = Source.of(partitions, options["columns"], options["weights"])
    names = source.columns
    steps = given_steps(pd.DataFrame(columns=names), options["resolution"])
    if len(names) == 1:
        values, counts, step, exact = _one_column(source)
        steps = {names[0]: step} | steps
    else:
        (values, counts), exact = source.fold(_ties, _more_ties), True
    table, weights = pd.DataFrame(values, columns=names), options["weights"]
    weights = count_name(names) if weights is None else weights
    if len(table) == 1:  # in two rows, so that it is refused as constant and not as one row
        table, counts = table.iloc[[0, 0][: counts[0]]], np.ones(min(counts[0], 2), np.int64)
    table[weights] = counts
    notes = {"exact": exact, "weights": options["weights"]}
    return table, options | {"columns": names, "weights": weights, "resolution": steps}, notes
