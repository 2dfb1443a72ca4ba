"""An outcome given as labels or as counts, read as a (row, outcome) table of counts."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import as_list, column, complete_numbers, first_row, refuse_gaps
from bayeszoo.errors import InputError, some, unknown
from bayeszoo.models.features._columns_cells import plain
from bayeszoo.registry import Options

MOST_TRIALS = 10**15
"""In all. Past this, floats soon stop holding whole numbers."""

MOST_OUTCOMES = 50

WEIGHT = "(stands for)"
"""The column of a reduced table that says how many times each of its rows counts."""

FLAGS = (  # odd places are successes
    *(*labels.YES_NO, "-", "+"),
    *("failure", "success", "negative", "positive", "absent", "present"),
)


def row_weights(data: pd.DataFrame) -> np.ndarray:
    """How many times each fitted row counts."""
    return data[WEIGHT].to_numpy() if WEIGHT in data else np.ones(len(data), np.int64)


def declared_levels(table: pd.DataFrame, name: Hashable) -> list[Any]:
    """A column's labels, with the categories that it declares but never uses."""
    found, dtype = labels.levels(table, name), column(table, name).dtype
    if not isinstance(dtype, pd.CategoricalDtype):
        return [plain(label) for label in found]
    declared = pd.DataFrame({name: dtype.categories[~labels.blanks(dtype.categories.tolist())]})
    return [plain(label) for label in labels.levels(declared.astype(dtype), name)]


def known_codes(table: pd.DataFrame, name: Hashable, known: list[Any]) -> np.ndarray:
    """Each row's place among the `known` labels; any other is refused."""
    codes = labels.codes(table, name, known)
    if (codes < 0).any():
        raise InputError(
            f"Column {name!r} was fitted with the labels {some(known)}, but "
            f"{first_row(codes < 0, table[name])}."
        )
    return codes


def _counts(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    values = complete_numbers(table, name)
    if (bad := (values < 0) | (values % 1 > 0)).any():
        raise InputError(
            f"Column {name!r} must hold counts, which are whole and not negative, but "
            f"{first_row(bad, table[name])}."
        )
    if values.sum() > MOST_TRIALS:
        raise InputError(f"Column {name!r} adds up to more than the limit of {MOST_TRIALS:.0e}.")
    return values.astype(np.int64)


def _sides(found: list[Any]) -> np.ndarray | None:
    """1 for each word for a success and 0 for a failure; None if any label is neither."""
    places = labels.places(found, FLAGS)
    return places % 2 if (places >= 0).all() else None


@dataclass(frozen=True)
class Outcome:
    """The outcomes' `labels`, with the reference or the failures last, and their columns."""

    columns: list[Hashable]
    trials: Hashable | None
    labels: list[Any]

    @classmethod
    def of(cls, data: pd.DataFrame, options: Mapping[str, Any]) -> Self:
        """Of resolved data."""
        names, trials = as_list(options["outcome"]), options["trials"]
        if trials is not None:
            return cls(names, trials, [*names, "the rest"])
        if len(names) == 1:
            return cls(names, None, data[names[0]].cat.categories.tolist())
        names.sort(key=lambda name: name == options["reference"])
        return cls(names, None, names)

    @property
    def labelled(self) -> bool:
        """Whether each row is one trial, with a label."""
        return self.trials is None and len(self.columns) == 1

    def totals(self, rows: pd.DataFrame) -> np.ndarray:
        """Each row's trials."""
        if self.labelled:
            return np.ones(len(rows), np.int64)
        return self.counts(rows).sum(1) if self.trials is None else _counts(rows, self.trials)

    def counts(self, rows: pd.DataFrame) -> np.ndarray:
        """By (row, outcome)."""
        if self.labelled:
            return np.eye(len(self.labels), dtype=np.int64)[self._codes(rows)]
        counts = np.column_stack([_counts(rows, name) for name in self.columns])
        if self.trials is None:
            return counts
        rest = _counts(rows, self.trials) - counts.sum(1)
        if (rest < 0).any():
            successes = first_row(rest < 0, pd.Series(counts.sum(1), rows.index))
            raise InputError(
                f"There are more successes than trials: {successes} in {some(self.columns)}, and "
                f"only {(rest + counts.sum(1))[rest < 0][0]} in {self.trials!r}."
            )
        return np.column_stack([counts, rest])

    def fitted(self, data: pd.DataFrame) -> np.ndarray:
        """The `counts` that the rows of resolved data stand for."""
        return self.counts(data) * row_weights(data)[:, None]

    def _codes(self, rows: pd.DataFrame) -> np.ndarray:
        cells = column(rows, self.columns[0])
        refuse_gaps(labels.gaps(cells), cells)
        places, found = labels.distinct(cells)
        own, theirs = _sides(self.labels), _sides(found)
        if own is None or theirs is None or sorted(own) != [0, 1]:
            return known_codes(rows, cells.name, self.labels)
        return (theirs != own[0]).astype(np.int64)[places]

    def written(self, rows: pd.DataFrame, counts: np.ndarray) -> pd.DataFrame:
        """`rows` with these `counts`, in the resolved form."""
        rows = rows.copy(deep=False)
        if self.labelled:
            rows[self.columns[0]] = pd.Categorical.from_codes(counts.argmax(1), self.labels)
            return rows
        rows[self.columns] = counts[:, : len(self.columns)]
        if self.trials is not None:
            rows[self.trials] = counts.sum(1)
        return rows


def _flags(found: list[Any], sides: np.ndarray) -> list[Any]:
    """The column's words for success and failure. One that it lacks is spelt to match."""
    own = dict(zip(sides[::-1].tolist(), map(plain, found[::-1]), strict=True))
    partner = FLAGS[labels.places(found[:1], FLAGS)[0] ^ 1]
    return [own.get(1, partner), own.get(0, partner)]


def _candidates(table: pd.DataFrame, name: Hashable, asked: list[Any]) -> tuple[list[Any], int]:
    """A column's labels, and the place of the default reference."""
    cells = column(table, name)
    refuse_gaps(labels.gaps(cells), cells)
    found = labels.distinct(cells)[1]
    words = [*getattr(cells.dtype, "categories", found), *asked]
    if (sides := _sides(words)) is not None:
        return _flags(words, sides), 1
    numeric = pd.api.types.is_numeric_dtype(cells)
    if numeric and (odd := complete_numbers(table, name) % 1 > 0).any():
        raise InputError(
            f"Column {name!r} must hold labels or whole counts, but {first_row(odd, cells)}."
        )
    if numeric and not asked and sorted(found) not in ([1, 2], [-1, 1]):
        raise InputError(
            f"Column {name!r} holds {some(sorted(found))}. If they are counts, name the column of "
            "`trials`; if they are labels, name one as the `reference`."
        )
    if len(found) > MOST_OUTCOMES:
        raise InputError(
            f"Column {name!r} has {len(found):,} labels; the limit is {MOST_OUTCOMES}."
        )
    known = declared_levels(table, name)
    if len(known) == 1:
        known += [label for label in asked if labels.places([label], known)[0] < 0][:1]
    if len(known) == 1:
        raise InputError(
            f"Every row of column {name!r} has {known[0]!r}; name the other label as the `success` "
            "or as the `reference`."
        )
    if numeric:
        return known, 0
    return known, int(np.bincount(labels.codes(table, name, known), row_weights(table)).argmax())


def _ordered(known: list[Any], last: int, options: Options) -> list[Any]:
    """`known`, with the reference moved to the end: the user's, or else the one at `last`."""
    places = {}
    for option in ("success", "reference"):
        if (label := options[option]) is not None:
            sides = _sides([label, *known]) if len(known) == 2 else None
            places[option] = labels.places([label], known)[0]
            if places[option] < 0 and sides is not None:
                places[option] = int(sides[0] != sides[1])
            if places[option] < 0:
                raise unknown("outcome", label, known)
    if "success" in places and len(known) > 2:
        raise InputError(f"Option 'success' needs two outcomes, and there are {some(known)}.")
    if len(set(places.values())) < len(places):
        raise InputError(f"{options['success']!r} cannot be both the success and the reference.")
    last = places.get("reference", 1 - places["success"] if "success" in places else last)
    return [*known[:last], *known[last + 1 :], known[last]]


def check_outcome_options(options: Options) -> list[Any]:
    """Refuse what no table could make right; return the labels that the options name."""
    asked = [options[key] for key in ("success", "reference") if options[key] is not None]
    if not 0 < len(as_list(options["outcome"])) <= MOST_OUTCOMES:
        raise InputError(f"Option 'outcome' must name from 1 to {MOST_OUTCOMES} columns.")
    if options["trials"] is not None and asked:
        raise InputError("With `trials`, the outcome counts successes; it has no labels to name.")
    return asked


def resolve_outcome(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The table with a checked outcome, and options that say what a success is."""
    names, trials = as_list(options["outcome"]), options["trials"]
    asked = check_outcome_options(options)
    if trials is not None:
        outcome = Outcome.of(table, options)
    else:
        if len(names) == 1:
            known, last = _candidates(table, names[0], asked)
        else:
            totals = [_counts(table, name) @ row_weights(table) for name in names]
            known, last = names, 1 if len(names) == 2 else int(np.argmax(totals))
        known = _ordered(known, last, options)
        options = options | {
            "success": known[0] if known[2:] == [] else None,
            "reference": known[-1],
        }
        outcome = Outcome(names if len(names) == 1 else known, None, known)
    if not (counts := outcome.counts(table)).any():
        raise InputError(f"There are no trials: {some(as_list(trials) or names)} is 0 throughout.")
    if len(outcome.labels) > 2 and options["link"] != "logit":
        raise InputError(f"The probit link takes two outcomes, not {some(outcome.labels)}.")
    return outcome.written(table, counts), options | {"outcome": names if names[1:] else names[0]}
