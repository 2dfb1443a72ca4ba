"""A table of revisions as conversations: one listener's rows on one topic, in order."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeszoo.datasets.clock import times
from bayeszoo.datasets.columns import complete_numbers, numbers
from bayeszoo.errors import InputError
from bayeszoo.models.mixtures._groups import Groups


class Talks(NamedTuple):
    """Rows, sorted by listener, topic and step."""

    place: np.ndarray  # in their table; negative for a fitted row that only leads up to new ones
    who: np.ndarray  # listeners who were not fitted are numbered on from the last
    before: np.ndarray
    gap: np.ndarray
    stated: np.ndarray  # 0 where the speaker gave no uncertainty
    after: np.ndarray
    fresh: np.ndarray  # 1 where a conversation starts

    def at(self, which: Any) -> "Talks":
        """Some of them, which must be whole conversations."""
        return Talks(*(part[which] for part in self))

    @property
    def turn(self) -> np.ndarray:
        """Each row's number in its conversation, from 1."""
        at = np.arange(len(self.fresh))
        return 1 + at - np.maximum.accumulate(at * self.fresh)

    def unsorted(self, values: np.ndarray) -> np.ndarray:
        """(..., row) values in the table's order."""
        return values[..., np.argsort(self.place)[(self.place < 0).sum() :]]


class Layout(NamedTuple):
    """The columns' names."""

    listener: Hashable
    time: Hashable
    before: Hashable
    heard: Hashable
    after: Hashable
    group: Hashable | None
    topic: Hashable | None
    sd: Hashable | None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Layout":
        """Of a fit's options."""
        return cls(*(options[role] for role in cls._fields))

    @property
    def person(self) -> list[Hashable]:
        """The columns that tell listeners apart."""
        return [name for name in (self.group, self.listener) if name is not None]

    def people(self, table: pd.DataFrame) -> Groups:
        """The table's listeners."""
        return Groups.of(table, self.person)

    def _order(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's conversation, and the rank of its step."""
        names = self.person + [self.topic] * (self.topic is not None)
        return Groups.of(table, names).codes, pd.factorize(times(table, self.time), sort=True)[0]

    def read(self, table: pd.DataFrame, people: Groups) -> Talks:
        """The table's conversations."""
        (talk, step), who = self._order(table), people.find(table)
        order = np.lexsort((step, talk, who))
        fresh = np.diff(talk[order], prepend=-1) != 0
        for at in np.flatnonzero(~fresh & (np.diff(step[order], prepend=-1) == 0))[:1]:
            first, second = table.index[order[at - 1 : at + 1]].tolist()
            hint = "; if they differ in `topic` or `group`, name that column"
            raise InputError(f"Rows {first!r} and {second!r} have one listener and one step{hint}.")
        before, heard, after = (
            complete_numbers(table, name) for name in (self.before, self.heard, self.after)
        )
        stated = np.zeros(len(table)) if self.sd is None else np.nan_to_num(numbers(table, self.sd))
        by_row = (part[order] for part in (who, before, heard - before, stated, after))
        return Talks(order, *by_row, fresh.astype(np.int64))  # type: ignore[call-arg]

    def continued(self, fitted: pd.DataFrame, table: pd.DataFrame, people: Groups) -> Talks:
        """New rows, each conversation led by those of its `fitted` rows that came earlier."""
        self.read(table, people)  # so that a fault is named in the user's own rows
        both = pd.concat([own[[n for n in self if n is not None]] for own in (fitted, table)])
        both[self.time] = pd.concat([times(own, self.time) for own in (fitted, table)]).array
        (talk, step), old = self._order(both), len(fitted)
        first = np.full(talk.max() + 1, np.inf)
        np.minimum.at(first, talk[old:], step[old:])
        earlier = np.isfinite(first[talk[:old]]) & (step[:old] < first[talk[:old]])
        talks = self.read(both[np.r_[earlier, np.ones(len(table), bool)]], people)
        return talks._replace(place=talks.place - earlier.sum())
