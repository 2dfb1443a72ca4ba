"""Rows as plain arrays, made before the table's labels are known."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api import types

from bayeszoo.datasets.columns import as_list, complete_numbers, refuse_gaps
from bayeszoo.datasets.labels import distinct, spelling
from bayeszoo.models.regression._design import role_columns
from bayeszoo.models.regression._outcome import Outcome, check_outcome_options
from bayeszoo.registry import Options

_CHUNK = 4096  # units, whose products of terms then fit in a cache


def mixed(words: Sequence[np.ndarray] | np.ndarray, size: int) -> np.ndarray:
    """A 64-bit hash of each row of these columns, by SplitMix64's finaliser."""
    state = np.zeros(size, np.uint64)
    for word in words:
        state ^= word
        state += np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state ^= state >> np.uint64(shift)
            state *= np.uint64(factor)
        state ^= state >> np.uint64(31)
    return state


def label_words(rows: pd.DataFrame, names: Sequence[Hashable]) -> np.ndarray:
    """A hash of each row's labels in these columns, the same in whatever file they are."""
    words = np.zeros(len(rows), np.uint64)
    for name in names:
        place, found = distinct(rows[name])
        refuse_gaps(place < 0, rows[name])
        own = pd.util.hash_array(np.array([*map(spelling, found)], object))[place]
        words = mixed([words, own], len(rows)) if names[1:] else own
    return words


class Units(NamedTuple):
    """A unit is those of a row's trials that had one outcome."""

    words: np.ndarray  # (covariate + 2, unit): floats' bits or labels' hashes; group; outcome
    counts: np.ndarray

    def at(self, places: Any) -> "Units":
        """Some of them."""
        return Units(self.words[:, places], self.counts[places])

    def chunks(self) -> Iterator["Units"]:
        """A few at a time."""
        return (self.at(slice(at, at + _CHUNK)) for at in range(0, len(self.counts), _CHUNK))

    def hashes(self) -> np.ndarray:
        """Equal for equal units, and otherwise as good as random."""
        return mixed([*self.words, self.counts.view(np.uint64)], len(self.counts))

    @staticmethod
    def joined(parts: Sequence["Units"]) -> "Units":
        """End to end."""
        return Units(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


@dataclass(frozen=True)
class Reader:
    """The columns by their roles. Their types tell numbers from labels."""

    names: list[Hashable]
    covariates: dict[Hashable, bool]  # whether each holds numbers
    group: list[Hashable]
    outcome: Outcome  # with no labels yet

    @classmethod
    def of(cls, empty: pd.DataFrame, options: Options) -> Self:
        """With the options checked as far as they can be without rows."""
        names = role_columns(empty, options)
        check_outcome_options(options)

        def numeric(name: Hashable) -> bool:
            dtype = empty[name].dtype
            plain = types.is_numeric_dtype(dtype) and not types.is_bool_dtype(dtype)
            return (plain or dtype.kind in "mM") and name not in as_list(options["categorical"])

        covariates = {name: numeric(name) for name in as_list(options["covariates"])}
        outcome = Outcome(as_list(options["outcome"]), options["trials"], [])
        return cls(names, covariates, as_list(options["group"]), outcome)

    @property
    def numeric(self) -> np.ndarray:
        """The places of the covariates that hold numbers."""
        return np.flatnonzero(list(self.covariates.values()))

    def units(self, block: pd.DataFrame) -> tuple[Units, np.ndarray]:
        """The units of some rows, which are checked; and the rows' words."""
        words = np.empty((len(self.covariates) + 2, len(block)), np.uint64)
        for word, (name, numeric) in zip(words, self.covariates.items(), strict=False):
            if numeric:
                np.add(complete_numbers(block, name), 0.0, word.view(float))  # -0.0 becomes 0.0
            else:
                word[:] = label_words(block, [name])
        words[-2] = label_words(block, self.group)
        if self.outcome.labelled:
            words[-1] = label_words(block, self.outcome.columns)
            return Units(words, np.ones(len(block))), words[:-1]
        counts = self.outcome.counts(block)
        rows, outcomes = np.nonzero(counts)
        units = Units(np.ascontiguousarray(words[:, rows]), counts[rows, outcomes].astype(float))
        units.words[-1] = outcomes
        return units, words[:-1]
