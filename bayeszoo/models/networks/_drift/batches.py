"""A table as batches of rows in time order, and the graph that they share."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets.clock import times
from bayeszoo.datasets.columns import as_list, check_rows, column, first_row
from bayeszoo.distributions.changing_rows import latent_cells
from bayeszoo.distributions.dag import REQUIRED
from bayeszoo.errors import InputError, check_count, notify, some, unknown
from bayeszoo.inference.kernels.drift.layout import Layout
from bayeszoo.models.networks._bins import Cuts, fit_cuts
from bayeszoo.models.networks._blankets import blanket_graph
from bayeszoo.models.networks._resolve import check_records, other_columns, resolve_nodes
from bayeszoo.models.networks._rules import arc_list, arc_matrix, arc_rules
from bayeszoo.models.networks._stack import table_sizes
from bayeszoo.models.tables._table import Patterns
from bayeszoo.registry import Options

type Scope = Literal["node", "global"]
type Structure = Literal["auto", "naive", "mb"]

DETECTORS = ("changepoint", "cpl_ds", "la_mb_mbc", "ga_mb_mbc")
MOST_CELLS = 50_000
"""In a network's tables, which are kept for each batch or run length."""

_MOST_WORK = 500_000_000  # segments times cells, which a sweep may have to score
_MOST_SCORES = 20_000_000


def rising_times(table: pd.DataFrame, name: Hashable) -> pd.Series:
    """A column of numbers or dates that never fall."""
    cells = column(table, name)
    found = times(table, name)
    if (falls := found < found.shift()).any():
        raise InputError(
            f"Column {name!r} must be in time order, but {first_row(falls, cells)}, which is "
            "earlier than the row before; sort the rows."
        )
    return cells if cells.dtype.kind in "iu" else found


def layout_of(names: pd.Index, sizes: np.ndarray, dag: np.ndarray) -> Layout:
    """Of a graph's tables, unless they are too large."""
    if (cells := table_sizes(dag, sizes)).sum() > MOST_CELLS:
        raise InputError(
            f"The tables would have {cells.sum():.3g} cells, most of them for "
            f"{names[cells.argmax()]!r}, and the limit is {MOST_CELLS:,}; merge rare states, or "
            "use fewer features, bins or parents."
        )
    return Layout.of(dag, sizes)


def first_graph(
    codes: np.ndarray, sizes: np.ndarray, classes: Sequence[int], structure: str, **options: Any
) -> np.ndarray:
    """(parent, child): naive Bayes, or MB-MBC's graph for the first batch's `codes`."""
    is_class = np.isin(np.arange(len(sizes)), classes)
    if structure == "naive" or (structure == "auto" and len(classes) == 1):
        return np.outer(is_class, ~is_class)
    dag = blanket_graph(codes, sizes, classes, **options)
    if not dag[np.ix_(is_class, ~is_class)].any():
        notify(
            f"The first batch's {len(codes):,} rows link no feature to a class, so predictions "
            "ignore the features; begin with a larger batch."
        )
    return dag


def refuse_unlabelled(name: Hashable, labelled: Any) -> None:
    """A class must have a label in the first batch."""
    if not np.any(labelled):
        raise InputError(
            f"The first batch has no labels of {name!r}; begin with one that has some."
        )


def feature_cuts(table: pd.DataFrame, free: list[Hashable], discretize: Any, bins: int) -> Cuts:
    """Those asked for, and quantiles for any other measured column among the `free`."""
    asked = fit_cuts(table, discretize, bins, among=free)
    others = [name for name in free if name not in asked and discretize is not False]
    return fit_cuts(table, True, bins, among=others) | asked


def _batch_times(table: pd.DataFrame, time: Any, size: int | None) -> pd.Series:
    """Each row's batch, by the time at which that begins, or by its number."""
    rows = np.arange(len(table))
    if time is None:
        name = "batch"
        while name in table.columns:
            name += "_"
        return pd.Series(rows // (size or 1), table.index, name=name)
    found = rising_times(table, time)
    return found.iloc[rows - rows % (size or 1)].set_axis(table.index)


def resolve_stream(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The features and classes as Categoricals, and then the batches; options with the graph."""
    if (detector := options["detector"]) not in DETECTORS:
        raise unknown("detector", detector, DETECTORS)
    if detector != "changepoint":
        raise InputError(
            f"Detector {detector!r} is a procedure with no posterior; use "
            f"bayeszoo.models.networks.DriftClassifier(detector={detector!r})."
        )
    check_rows(table)
    check_records(table)
    time, size, outcomes = options["time"], options["batch_size"], as_list(options["outcome"])
    if size is None and time is None:
        size = max(50, -(-len(table) // 100))
    elif size is not None:
        check_count("batch_size", size, 1)
    when = _batch_times(table, time, size)
    features = as_list(options["covariates"])
    features = features or other_columns(table, [*outcomes, time])
    names = pd.Index([*features, *outcomes], tupleize_cols=False)
    if twice := [n for n in names[names.duplicated() | names.isin([time])] if n is not None]:
        raise InputError(f"{some(twice)} can be only one of a covariate, an outcome and the time.")
    if not (features and outcomes):
        raise InputError("A classifier needs an 'outcome', and at least one other column.")
    first = (when == when.iloc[0]).to_numpy()
    for name in outcomes:
        refuse_unlabelled(name, column(table, name)[first].notna())
    free = [name for name in features if name not in as_list(options["levels"])]
    cuts = feature_cuts(table, free, options["discretize"], options["bins"])
    asked = {"columns": names.tolist(), "levels": options["levels"], "discretize": cuts}
    try:
        table, resolved = resolve_nodes(table, asked)
    except InputError as error:  # its advice names an option that this model lacks
        raise InputError(str(error).replace("'columns'", "'covariates'")) from None
    if empty := [name for name in names if name not in table.columns]:
        raise InputError(f"Column {empty[0]!r} has no values.")
    patterns, is_class = Patterns.of(table, {}), names.isin(outcomes)
    codes, classes = patterns.codes[patterns.place[first]], np.flatnonzero(is_class).tolist()
    for node in classes:  # a word may have stood for a missing label
        refuse_unlabelled(names[node], codes[:, node] >= 0)
    if options["dag"] is None:
        dag = first_graph(codes, patterns.sizes, classes, options["structure"])
    else:
        dag = arc_rules(names, {"dag": options["dag"]}, np.outer(~is_class, is_class)) == REQUIRED
    chosen = {"covariates": features, "time": when.name, "batch_size": size}
    chosen |= {key: resolved[key] for key in ("levels", "discretize")}
    table = table.copy(deep=False)
    table[when.name] = when.array
    return table, options | chosen | {"dag": arc_list(names, dag)}


@dataclass(frozen=True, eq=False)
class Batches:
    """A table that `resolve_stream` gave."""

    patterns: Patterns
    classes: list[int]
    dag: np.ndarray
    layout: Layout
    times: pd.Index  # (batch,)
    batch: np.ndarray  # (row,)
    groups: pd.Index  # of the nodes that change together

    @classmethod
    def of(cls, data: pd.DataFrame, options: Mapping[str, Any]) -> Self:
        """Refuses what is too large to sample."""
        time = options["time"]
        patterns, (batch, found) = Patterns.of(data.drop(columns=time), {}), data[time].factorize()
        names, dag = patterns.items, arc_matrix(patterns.items, "dag", options["dag"])
        layout = layout_of(names, patterns.sizes, dag)
        groups = names if options["scope"] == "node" else pd.Index(["all"])
        if len(found) < 2:
            raise InputError("The rows form one batch, so nothing can change; lower 'batch_size'.")
        most = int(min(2 * _MOST_WORK / layout.starts[-1], _MOST_SCORES / len(groups)) ** 0.5)
        if len(found) > most:
            raise InputError(
                f"The rows form {len(found):,} batches, and this network's limit is {most:,}; "
                "set a larger 'batch_size', or use DriftClassifier, which has no limit."
            )
        classes = np.flatnonzero(names.isin(as_list(options["outcome"]))).tolist()
        return cls(patterns, classes, dag, layout, found.rename(time), batch, groups)

    @cached_property
    def codes(self) -> np.ndarray:
        """(row, node), -1 where missing."""
        return self.patterns.codes[self.patterns.place]

    @cached_property
    def latent(self) -> np.ndarray:
        """(row, node): the cells that are the variable 'gaps'."""
        return latent_cells(self.codes, self.dag)

    @property
    def gap_nodes(self) -> np.ndarray:
        """Each gap's."""
        return np.nonzero(self.latent)[1]

    def place(self, rows: pd.DataFrame) -> np.ndarray:
        """New rows' batches: the one in progress at their time, or else the one after the last."""
        name, count = self.times.name, len(self.times)
        if name not in rows.columns:
            return np.full(len(rows), count)
        when = pd.Index(times(rows, name))
        try:
            later = when > self.times[-1]
        except TypeError:
            raise InputError(f"Column {name!r} must hold times like {self.times[-1]}.") from None
        return np.where(later, count, np.maximum(self.times.searchsorted(when, "right") - 1, 0))
