"""The groups of a table: the combinations of its group columns' labels that occur."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import as_list


@dataclass(frozen=True)
class Groups:
    """Groups in the order of their labels."""

    levels: dict[Hashable, list[Any]]  # by column
    members: np.ndarray  # (group, column): the place of each label among its column's levels
    codes: np.ndarray  # each row's group

    @classmethod
    def of(cls, table: pd.DataFrame, group: Any) -> Self:
        """The groups that the column or columns named by `group` define."""
        levels = {name: labels.levels(table, name) for name in as_list(group)}
        members, codes = np.unique(_places(table, levels), axis=0, return_inverse=True)
        return cls(levels, members, codes.ravel())

    def __len__(self) -> int:
        return len(self.members)

    @property
    def index(self) -> pd.Index:
        """Each group's label; for several columns, their labels joined by commas."""
        known = self.levels.values()
        parts = [[own[i] for own, i in zip(known, row, strict=True)] for row in self.members]
        names = [row[0] if len(row) == 1 else ", ".join(map(str, row)) for row in parts]
        return pd.Index(names, name="group", tupleize_cols=False)

    def find(self, rows: pd.DataFrame) -> np.ndarray:
        """Each row's group. Groups that are not among these are numbered on from the last."""
        own = Groups.of(rows, list(self.levels))
        known = pd.MultiIndex.from_arrays(self.members.T)
        codes = known.get_indexer(pd.MultiIndex.from_arrays(_places(rows, self.levels).T))
        new = codes < 0
        codes[new] = len(self) + np.unique(own.codes[new], return_inverse=True)[1]
        return codes.astype(np.int64)


def _places(table: pd.DataFrame, levels: dict[Hashable, list[Any]]) -> np.ndarray:
    return np.column_stack([labels.codes(table, name, known) for name, known in levels.items()])
