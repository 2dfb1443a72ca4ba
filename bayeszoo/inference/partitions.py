"""A table too large to hold: a Dask DataFrame, or a folder of Parquet files."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import batched
from pathlib import Path
from typing import Any

import pandas as pd

from bayeszoo.errors import InputError
from bayeszoo.inference import workers

type Summarise[T] = Callable[[pd.DataFrame], T]
type Merge[T] = Callable[[T, T], T]

BLOCK_ROWS = 1_000_000
"""The most rows that are summarised at once."""

_JOB_ROWS = 4_000_000
_BRANCHES = 8


class Partitions(ABC):
    """What a model's `reduce` gets in place of the table.

    Attributes
    ----------
    empty
        The table with no rows, for its columns and their types.
    """

    empty: pd.DataFrame

    @staticmethod
    def of(data: Any, executor: Any = None) -> "Partitions | None":
        """None for data that are neither. The `executor` will read them."""
        if isinstance(data, str | os.PathLike):
            return _Folder(Path(data), executor) if data and os.path.isdir(data) else None  # noqa: PTH112
        return _Frame(data, executor) if hasattr(data, "map_partitions") else None

    def fold[T](self, columns: Sequence[Any], summarise: Summarise[T], merge: Merge[T]) -> T:
        """One pass: the workers `summarise` blocks of these columns, and `merge` the summaries.

        Blocks are never empty, and are merged in their order. Summaries must be of bounded size.
        """
        either = partial(_merged, merge)
        if (summary := self._fold(list(columns), summarise, either)) is None:
            raise InputError("The data have no rows.")
        return summary

    @abstractmethod
    def _fold(self, columns: list[Any], summarise: Summarise[Any], merge: Merge[Any]) -> Any:
        """With a `merge` for which None stands for no rows."""


def _merged(merge: Merge[Any], first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else merge(first, second)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Errors about rows say where those are."""
    from pyarrow import ArrowException

    try:
        yield
    except InputError as error:
        raise InputError(f"In {name}: {error}") from None
    except ArrowException as error:
        raise InputError(f"{name} cannot be read as Parquet: {error}") from None


def _fold_partition(
    table: pd.DataFrame, number: int, summarise: Summarise[Any], merge: Merge[Any]
) -> Any:
    blocks = (table.iloc[at : at + BLOCK_ROWS] for at in range(0, len(table), BLOCK_ROWS))
    with _reading(f"partition {number}"):
        return reduce(merge, map(summarise, blocks), None)


class _Frame(Partitions):
    def __init__(self, frame: Any, executor: Any) -> None:
        self._frame = frame.to_frame() if frame.ndim == 1 else frame
        self._executor, self.empty = executor, self._frame._meta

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
    summary, ahead = None, {"batch_readahead": 0, "use_threads": False}
    with _reading(Path(groups.path).name):
        for batch in groups.to_batches(schema, schema.names, batch_size=BLOCK_ROWS, **ahead):
            if batch.num_rows:
                rows = pd.RangeIndex(first, first := first + batch.num_rows)
                summary = merge(summary, summarise(batch.to_pandas().set_axis(rows)))
    return summary


class _Folder(Partitions):
    """Subfolders named as in `year=2020` give columns too."""

    def __init__(self, folder: Path, executor: Any) -> None:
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
        self.empty = schema.empty_table().to_pandas()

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
        summary, early, due = None, {}, 0

        def absorb(place: int, own: Any) -> None:
            nonlocal summary, due
            early[place] = own
            while due in early:
                summary, due = merge(summary, early.pop(due)), due + 1

        workers.spread(self._jobs(columns, summarise, merge), self._executor, absorb)
        return summary


def _path(file: Any) -> str:
    return file.path
