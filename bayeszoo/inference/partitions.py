"""A table too large to hold: a Dask DataFrame, or a folder of Parquet files."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import batched
from pathlib import Path
from typing import Any

import pandas as pd

from bayeszoo.datasets.columns import as_table, column
from bayeszoo.errors import InputError
from bayeszoo.inference import workers

type Summarise[T] = Callable[[pd.DataFrame], T]
type Merge[T] = Callable[[T, T], T]
type _Part = tuple[int, Any]  # some rows' number, and their summary

BLOCK_ROWS = 1_000_000
"""The most rows that are summarised at once."""

_JOB_ROWS = 4_000_000
_BRANCHES = 8
_NOTHING = 0, None


class Partitions(ABC):
    """What a model's `reduce` gets in place of the table.

    Attributes
    ----------
    empty
        The table with no rows, for its columns and their types.
    rows, passes
        How many rows the last pass met, and how many passes were made.
    """

    def __init__(
        self, empty: pd.DataFrame, stored: Sequence[Any], wanted: Collection[Hashable]
    ) -> None:
        self.empty, self.rows, self.passes = as_table(empty, wanted), 0, 0
        self._stored = dict(zip(self.empty.columns, stored, strict=True))

    @staticmethod
    def of(
        data: Any, executor: Any = None, wanted: Collection[Hashable] = ()
    ) -> "Partitions | None":
        """None for data that are neither. The `executor` reads them; `wanted` is `as_table`'s."""
        if isinstance(data, str | os.PathLike):
            found = data and os.path.isdir(data)  # noqa: PTH112
            return _Folder(Path(data), executor, wanted) if found else None
        return _Frame(data, executor, wanted) if hasattr(data, "map_partitions") else None

    def fold[T](self, columns: Sequence[Any], summarise: Summarise[T], merge: Merge[T]) -> T:
        """One pass: the workers `summarise` blocks of these columns, and `merge` the summaries.

        Blocks are never empty, and are merged in their order. Summaries must be of bounded size;
        None stands for a block in which no row counts.
        """
        for name in columns:
            column(self.empty, name)
        stored, read = [self._stored[name] for name in columns], partial(_read, columns, summarise)
        rows, summary = self._fold(stored, read, partial(_merged, merge))
        if self.passes and rows != self.rows:
            raise InputError(
                f"The table changed while it was read, from {self.rows:,} rows to {rows:,}."
            )
        self.rows, self.passes = rows, self.passes + 1
        if summary is None:
            raise InputError(f"The data have no rows{' that count' * bool(rows)}.")
        return summary

    @abstractmethod
    def _fold(self, columns: list[Any], summarise: Summarise[_Part], merge: Merge[_Part]) -> _Part:
        """Of the columns as they are stored."""


def _read(names: Sequence[Any], summarise: Summarise[Any], block: pd.DataFrame) -> _Part:
    return len(block), summarise(block.set_axis(list(names), axis=1))


def _merged(merge: Merge[Any], first: _Part, second: _Part) -> _Part:
    (rows, one), (more, other) = first, second
    return rows + more, other if one is None else one if other is None else merge(one, other)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Errors about rows say where those are."""
    from pyarrow import ArrowException

    try:
        yield
    except InputError as error:
        raise InputError(f"In {name}: {error}") from None
    except (ArrowException, OSError) as error:
        raise InputError(f"{name} cannot be read as Parquet: {error}") from None


def _fold_partition(
    table: pd.DataFrame, number: int, summarise: Summarise[Any], merge: Merge[Any]
) -> Any:
    blocks = (table.iloc[at : at + BLOCK_ROWS] for at in range(0, len(table), BLOCK_ROWS))
    with _reading(f"partition {number}"):
        return reduce(merge, map(summarise, blocks), _NOTHING)


class _Frame(Partitions):
    def __init__(self, frame: Any, executor: Any, wanted: Collection[Hashable]) -> None:
        workers.checked(executor)
        self._frame, self._executor = frame.to_frame() if frame.ndim == 1 else frame, executor
        super().__init__(self._frame._meta, self._frame._meta.columns, wanted)

    def _fold(self, columns: list[Any], summarise: Summarise[Any], merge: Merge[Any]) -> Any:
        from dask import delayed

        fold = delayed(partial(_fold_partition, summarise=summarise, merge=merge))
        parts = [fold(part, i) for i, part in enumerate(self._frame[columns].to_delayed())]
        while len(parts) > 1:
            parts = [delayed(partial(reduce, merge))([*some]) for some in batched(parts, _BRANCHES)]
        return parts[0].compute(scheduler=self._executor)


def _fold_groups(
    groups: Any, schema: Any, first: int, summarise: Summarise[Any], merge: Merge[Any]
) -> Any:
    """Of some row groups of one file, whose rows are numbered from `first`."""
    summary, ahead = _NOTHING, {"batch_readahead": 0, "use_threads": False}
    with _reading(Path(groups.path).name):
        for batch in groups.to_batches(schema, schema.names, batch_size=BLOCK_ROWS, **ahead):
            if batch.num_rows:
                rows = pd.RangeIndex(first, first := first + batch.num_rows)
                summary = merge(summary, summarise(batch.to_pandas().set_axis(rows)))
    return summary


class _Folder(Partitions):
    """Subfolders named as in `year=2020` give columns too."""

    def __init__(self, folder: Path, executor: Any, wanted: Collection[Hashable]) -> None:
        import pyarrow as pa
        from pyarrow.dataset import dataset

        with _reading(f"A file in {str(folder)!r}"):
            found = dataset(folder.resolve(), format="parquet", partitioning="hive")
            self._files, self._executor = sorted(found.get_fragments(), key=_path), executor
            schemas = [file.physical_schema for file in self._files]
        if not self._files:
            raise InputError(f"The folder {str(folder)!r} has no Parquet files.")
        # The first file's types would cut another's decimals, and its columns hide theirs.
        try:
            schema = pa.unify_schemas([found.schema, *schemas], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"The files in {str(folder)!r} do not agree: {error}") from None
        self._schema, self._folders = schema.remove_metadata(), found.schema.names
        self._folders = [name for name in self._folders if name not in schemas[0].names]
        labels = _labels(schema.names, [own.pandas_metadata or {} for own in schemas])
        empty = self._schema.empty_table().select(list(labels)).to_pandas()
        super().__init__(empty.rename(columns=labels), list(labels), wanted)

    def _jobs(self, columns: list[Any], *verbs: Any) -> Iterator[Callable[[], Any]]:
        import pyarrow as pa

        schema = pa.schema([self._schema.field(name) for name in columns])
        for file in self._files:
            for name in set(columns) - {*file.physical_schema.names, *self._folders}:
                raise InputError(f"{Path(file.path).name} has no column {name!r}.")
            first, size = 0, file.metadata.num_rows // max(file.num_row_groups, 1)
            for groups in batched(file.row_groups, max(1, _JOB_ROWS // max(size, 1))):
                part = file.subset(row_group_ids=[group.id for group in groups])
                yield partial(_fold_groups, part, schema, first, *verbs)
                first += sum(group.num_rows for group in groups)

    def _fold(self, columns: list[Any], summarise: Summarise[Any], merge: Merge[Any]) -> Any:
        summary, early, due = _NOTHING, {}, 0

        def absorb(place: int, own: Any) -> None:
            nonlocal summary, due
            early[place] = own
            while due in early:
                summary, due = merge(summary, early.pop(due)), due + 1

        workers.spread(self._jobs(columns, summarise, merge), self._executor, absorb)
        return summary


def _labels(names: list[str], notes: list[dict[str, Any]]) -> dict[str, Hashable]:
    """The columns as pandas, which may have left `notes` in the files, would give them back."""
    index = {name for own in notes for name in own.get("index_columns", ()) if name in names}
    numbered = [own["pandas_type"] for own in notes[0].get("column_indexes", ())] == ["int64"]
    return {n: int(n) if numbered and n.isdecimal() else n for n in names if n not in index}


def _path(file: Any) -> str:
    return file.path
