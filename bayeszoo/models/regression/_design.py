"""A table as a regression sees it: its distinct rows of covariates, and their counts."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api import types

from bayeszoo.datasets.columns import MOST_CELLS, as_list, check_varies, complete_numbers, in_roles
from bayeszoo.errors import InputError, unknown
from bayeszoo.inference.steps.glm.graph import MOST_COEFFICIENTS
from bayeszoo.models.features._columns_guess import holds_numbers
from bayeszoo.models.mixtures._groups import Groups
from bayeszoo.models.regression._outcome import (
    WEIGHT,
    Outcome,
    declared_levels,
    known_codes,
    resolve_outcome,
)
from bayeszoo.registry import Options


def distinct_rows(columns: list[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct ones, in order of appearance; and the first of each."""
    place = np.zeros(rows, np.int64)
    for values in columns:
        codes, found = pd.factorize(values)
        place = pd.factorize(place * len(found) + codes)[0]
    return place, np.unique(place, return_index=True)[1]


def sums(place: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """The rows of `values`, added up by `place`."""
    return np.column_stack([np.bincount(place, part, size) for part in values.T])


class Patterns(NamedTuple):
    """The distinct combinations of covariates and group among some rows."""

    x: np.ndarray  # (pattern, term), in the user's units
    members: np.ndarray  # each pattern's group; unseen ones are numbered on from the last
    place: np.ndarray  # each row's pattern

    def total(self, by_row: np.ndarray) -> np.ndarray:
        """(row, outcome) counts by pattern."""
        return sums(self.place, by_row, len(self.x))


@dataclass(frozen=True)
class Design:
    """How columns become terms. A categorical covariate has one for each level but its first."""

    outcome: Outcome
    levels: dict[Hashable, list[Any] | None]  # by covariate; None for numbers
    groups: Groups | None
    scaling: Any = None

    @classmethod
    def of(cls, data: pd.DataFrame, options: Mapping[str, Any]) -> Self:
        """Of resolved data."""
        levels = {
            name: data[name].cat.categories.tolist() if data[name].dtype == "category" else None
            for name in as_list(options["covariates"])
        }
        groups = Groups.of(data, options["group"]) if as_list(options["group"]) else None
        return cls(Outcome.of(data, options), levels, groups, options.get("scaling"))

    @property
    def terms(self) -> list[str]:
        """The coefficients' labels."""
        return [
            term
            for name, known in self.levels.items()
            for term in ([f"{name}={level}" for level in known[1:]] if known else [str(name)])
        ]

    def standards(self, x: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The terms' centres and scales: as in the option `scaling`, or else from the data."""
        found, terms = np.array(standards(x, trials)), self.terms
        for term, pair in checked_scaling(self.scaling, terms).items():
            found[:, terms.index(term)] = pair
        return found[0], found[1]

    def patterns(self, rows: pd.DataFrame) -> Patterns:
        """Of the fitted rows, or of new ones."""
        values = [
            known_codes(rows, name, known) if known else complete_numbers(rows, name)
            for name, known in self.levels.items()
        ]
        members = self.groups.find(rows) if self.groups else np.zeros(len(rows), np.int64)
        place, first = distinct_rows([*values, members], len(rows))
        if len(first) * len(self.terms) > MOST_CELLS:
            raise InputError(
                f"{len(first):,} distinct rows of {len(self.terms):,} terms are more than the "
                f"limit of {MOST_CELLS:,} cells; round some covariates, to make more rows alike."
            )
        parts = [
            cells[first, None] == np.arange(1, len(known)) if known else cells[first, None]
            for cells, known in zip(values, self.levels.values(), strict=True)
        ]
        return Patterns(np.hstack([np.empty((len(first), 0)), *parts]), members[first], place)


def checked_scaling(scaling: Any, terms: list[str]) -> dict[str, list[float]]:
    """The option `scaling`, as numbers."""
    try:
        pairs = {term: [float(a), float(b)] for term, (a, b) in (scaling or {}).items()}
    except (AttributeError, TypeError, ValueError):
        pairs = None
    if pairs is None or not all(np.isfinite(p).all() and p[1] > 0 for p in pairs.values()):
        raise InputError(
            f"Option 'scaling' must map terms to a centre and a positive scale, not {scaling!r}."
        )
    for term in (term for term in pairs if term not in terms):
        raise unknown("term", term, terms)
    return pairs


def standards(x: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each term's mean and sd over the trials. One with two values is scaled as if balanced.

    By its own sd, a rare level would be left with almost no prior.
    """
    centre = trials @ x / trials.sum()
    return centre, scales(x, np.sqrt(trials @ (x - centre) ** 2 / trials.sum()))


def scales(x: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """See `standards`. Of each term, `x` needs only the ends and any one value between."""
    low, high = x.min(0), x.max(0)
    half = np.where(high > low, high - low, 1.0) / 2
    return np.where(((x == low) | (x == high)).all(0) | (sd < 1e-9 * half), half, sd)


def role_columns(table: pd.DataFrame, options: Options) -> list[Hashable]:
    """The columns in use, each of which may have one role."""
    if types.is_list_like(options["trials"]):
        raise InputError(f"Option 'trials' must name one column, not {options['trials']!r}.")
    names = in_roles(table, options, ("outcome", "trials", "covariates", "group"))
    for name in as_list(options["categorical"]):
        if name not in as_list(options["covariates"]):
            raise InputError(f"Column {name!r} is in 'categorical', but not in 'covariates'.")
    return names


def as_covariate(table: pd.DataFrame, name: Hashable, categorical: bool) -> Any:
    """A column that varies and has no gaps, as floats or as a Categorical."""
    dated = table[name].dtype.kind in "mM"  # `complete_numbers` has the words for it
    if not categorical and (dated or holds_numbers(table, name)):
        check_varies(name, values := complete_numbers(table, name))
        return values
    known = declared_levels(table, name)
    if len(known) < 2:
        raise InputError(f"Column {name!r} is constant ({known[0]!r}), so it can explain nothing.")
    return pd.Categorical.from_codes(known_codes(table, name, known), known)


def resolve_design(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The columns in use, as counts, floats and Categoricals."""
    if not len(table):
        raise InputError("The data have no rows.")
    names = role_columns(table, options) + [WEIGHT] * (WEIGHT in table)
    data, options = resolve_outcome(table[names], options)
    for name in as_list(options["covariates"]):
        data[name] = as_covariate(table, name, name in as_list(options["categorical"]))
    design = Design.of(data, options)
    if (size := (len(design.terms) + 1) * (len(design.outcome.labels) - 1)) > MOST_COEFFICIENTS:
        name, known = max(design.levels.items(), key=lambda item: len(item[1] or ()))
        raise InputError(
            f"The model would have {size:,} coefficients, and the limit is {MOST_COEFFICIENTS}"
            + (
                f"; column {name!r} has {len(known):,} levels, and could be the `group`."
                if known
                else "."
            )
        )
    return data, options
