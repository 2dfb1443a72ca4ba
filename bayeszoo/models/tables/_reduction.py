"""A table that outgrows memory, as its distinct patterns with their counts. Nothing is lost."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayeszoo.errors import InputError
from bayeszoo.inference.partitions import Partitions
from bayeszoo.models._tally import merged, numbered, tallied
from bayeszoo.models.tables._counts import count_name, refuse_forgotten_counts, whole_counts
from bayeszoo.models.tables._levels import coded
from bayeszoo.models.tables._table import MOST_ENTRIES, TALLIED, declared_levels, item_names
from bayeszoo.registry import Options

MOST_PATTERNS = 1_000_000


@dataclass(frozen=True)
class _Counter:
    count: Hashable
    levels: dict[Hashable, list[Any]]

    def summarise(self, block: pd.DataFrame) -> pd.DataFrame:
        block[self.count] = whole_counts(block, self.count) if self.count in block else 1.0
        tally = self._bounded(tallied(block, [self.count]))
        for name, known in self.levels.items():
            coded(tally[name], known)  # while an error can still name the file and its row
        return tally

    def merge(self, first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
        return self._bounded(merged(first, second, [self.count]))

    def _bounded(self, tally: pd.DataFrame) -> pd.DataFrame:
        items = tally.shape[1] - 1
        if len(tally) > (most := min(MOST_PATTERNS, MOST_ENTRIES // items)):
            sizes = tally.drop(columns=self.count).nunique()
            raise InputError(
                f"The table has more than {most:,} different rows, the limit for {items:,} items; "
                f"choose fewer 'columns', or merge levels. Column {sizes.idxmax()!r} has the "
                f"most values, {sizes.max():,} so far."
            )
        return tally


def reduce_table(
    partitions: Partitions, options: Options
) -> tuple[pd.DataFrame, Options, dict[str, Any]]:
    """One pass."""
    empty, weights = partitions.empty, options["weights"]
    if weights is not None:
        whole_counts(empty, weights)
    names = item_names(empty, options)
    levels = declared_levels(options["levels"], names)
    if weights is None:
        refuse_forgotten_counts(empty, levels)
    count = count_name(names) if weights is None else weights
    counter = _Counter(count, {} if options.get("genotypes") else levels)
    read = names if weights is None else [*names, weights]
    tally = partitions.fold(read, counter.summarise, counter.merge)
    if weights is None and partitions.rows == len(tally):  # no two are alike, so they may be cells
        refuse_forgotten_counts(tally[names], levels)
    table = numbered(tally)
    table.attrs = {TALLIED: weights is None}
    return table, options | {"weights": count}, {"exact": True}
