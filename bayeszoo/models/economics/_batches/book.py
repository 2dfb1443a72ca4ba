"""A table of policies or periods as the regression sees it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import (
    MOST_CELLS,
    as_list,
    column,
    complete_numbers,
    first_row,
    numbers,
)
from bayeszoo.errors import InputError
from bayeszoo.models.mixtures._groups import Groups
from bayeszoo.models.regression._design import standards
from bayeszoo.models.regression._outcome import known_codes

MOST_COUNT = 100_000


class Rows(NamedTuple):
    """Fitted or new rows, in the user's units."""

    x: np.ndarray  # (row, term)
    exposure: np.ndarray
    members: np.ndarray  # each row's group; unseen ones are numbered on from the last
    counts: np.ndarray
    paid: np.ndarray  # 0 where there is no claim, or its size is unknown

    def at(self, which: Any) -> "Rows":
        """Some of them."""
        return Rows(*(part[which] for part in self))


def _refuse(bad: np.ndarray, table: pd.DataFrame, name: Hashable, wanted: str) -> None:
    if bad.any():
        raise InputError(f"Column {name!r} must {wanted}, but {first_row(bad, table[name])}.")


def _counts(table: pd.DataFrame, name: Hashable) -> np.ndarray:
    counts = complete_numbers(table, name)
    bad = (counts < 0) | (counts > MOST_COUNT) | (counts != counts.round())
    _refuse(bad, table, name, f"hold whole numbers from 0 to {MOST_COUNT:,}")
    return counts.astype(np.int64)


def _paid(table: pd.DataFrame, name: Hashable, counts: np.ndarray) -> np.ndarray:
    paid = numbers(table, name)
    _refuse((counts > 0) & (paid <= 0), table, name, "be positive or empty where there are claims")
    _refuse((counts == 0) & (abs(paid) > 0), table, name, "be 0 or empty where the count is 0")
    return np.nan_to_num(paid)


@dataclass(frozen=True)
class Book:
    """How columns are read. A covariate of labels has a term for each level but its first."""

    outcome: Hashable
    exposure: Hashable | None
    claims: Hashable | None
    levels: dict[Hashable, list[Any] | None]  # by covariate; None for numbers
    groups: Groups | None
    centre: Any = 0.0
    scale: Any = 1.0

    @classmethod
    def of(
        cls,
        data: pd.DataFrame,
        outcome: Any,
        exposure: Any,
        covariates: Any,
        group: Any,
        claims: Any,
    ) -> Self:
        """Of resolved data."""
        levels = {
            name: data[name].cat.categories.tolist() if data[name].dtype == "category" else None
            for name in as_list(covariates)
        }
        groups = Groups.of(data, group) if as_list(group) else None
        book = cls(outcome, exposure, claims, levels, groups)
        centre, scale = standards(book._x(data), np.ones(len(data)))
        return replace(book, centre=centre, scale=scale)

    @property
    def terms(self) -> list[str]:
        """The coefficients' labels."""
        return [
            term
            for name, known in self.levels.items()
            for term in ([f"{name}={level}" for level in known[1:]] if known else [str(name)])
        ]

    def _x(self, table: pd.DataFrame) -> np.ndarray:
        if len(table) * (len(self.terms) + 1) > MOST_CELLS:
            raise InputError(
                f"{len(table):,} rows of {len(self.terms) + 1:,} terms are more than the limit of "
                f"{MOST_CELLS:,} cells; add up like rows, with their exposures."
            )
        parts = [
            known_codes(table, name, known)[:, None] == np.arange(1, len(known))
            if known
            else complete_numbers(table, name)[:, None]
            for name, known in self.levels.items()
        ]
        return np.hstack([np.empty((len(table), 0)), *parts])

    def read(self, table: pd.DataFrame, outcomes: bool = True) -> Rows:
        """Checked rows, whose counts and amounts are 0 unless their `outcomes` are asked for."""
        exposure, paid = np.ones(len(table)), np.zeros(len(table))
        members = counts = np.zeros(len(table), np.int64)
        if self.exposure is not None:
            exposure = complete_numbers(table, self.exposure)
            _refuse(exposure <= 0, table, self.exposure, "be positive")
        if self.groups:
            for name in self.groups.levels:
                column(table, name)
            members = self.groups.find(table)
        if outcomes:
            counts = _counts(table, self.outcome)
            if self.claims is not None:
                paid = _paid(table, self.claims, counts)
        return Rows(self._x(table), exposure, members, counts, paid)


def rough_means(rows: Rows, book: Book) -> np.ndarray:
    """The means of a Poisson regression that ignores the groups, near its posterior mode."""
    x = np.column_stack([np.ones(len(rows.x)), (rows.x - book.centre) / book.scale])
    flat = rows.exposure * max(rows.counts.sum(), 0.5) / rows.exposure.sum()
    beta = np.zeros(x.shape[1])
    for _ in range(12):
        mean = flat * np.exp(x @ beta)
        step = np.linalg.solve(x.T * mean @ x + np.eye(len(beta)), (rows.counts - mean) @ x - beta)
        beta += step / max(np.abs(x @ step).max() / 2, 1)
    return flat * np.exp(x @ beta)


def centring(rows: Rows, book: Book) -> np.ndarray:
    """By group, roughly how far its own rows settle its effect, from 0 to 1.

    NUTS does best on the effect itself near 1, and on the effect over tau near 0. The posterior is
    the same whatever these are.
    """
    mean = rough_means(rows, book)
    seen, expected = np.bincount(rows.members, rows.counts), np.bincount(rows.members, mean)
    ratio, spare = (seen + 0.5) / (expected + 0.5), len(mean) - len(seen)
    if spare < 10:
        return np.zeros(len(seen))
    fitted = mean * ratio[rows.members]
    noise = max(((rows.counts - fitted) ** 2 / fitted).sum() / spare, 1) / (seen + 0.5)
    # A low guess of tau squared, since centring too much is what diverges.
    between = max(np.log(ratio).var() - noise.mean() * (1 + 3 / np.sqrt(len(seen))), 0)
    return between / (between + noise)
