"""The checks of a table and of the options."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayeszoo.datasets.columns import as_list, check_length, check_rows, column
from bayeszoo.errors import InputError, check_count, notify
from bayeszoo.models.economics._batches.book import Book, Rows, rough_means
from bayeszoo.models.regression._design import as_covariate
from bayeszoo.registry import Options

ROLES = ("outcome", "exposure", "covariates", "group", "claims")
MOST_ROWS, MOST_ORDER, MOST_TERMS = 1_000_000, 50, 200
MOST_WORK = 10_000_000
"""Terms of the recursion in one evaluation of the likelihood."""

_LARGE_MEAN = 20


def check_work(counts: np.ndarray, law: str, order: int | None, largest: int) -> None:
    """Refuse what would take too long."""
    check_count("truncation", largest, 2, MOST_ORDER)
    if law not in ("order_k", "free"):
        return
    values, times = np.unique(counts, return_counts=True)
    widths = [order] if order else [largest] if law == "free" else range(1, largest + 1)
    if (work := sum(times @ (values * np.minimum(values, k)) for k in widths)) > MOST_WORK:
        raise InputError(
            f"These {counts.sum():,} claims need {work:,} terms of the recursion, and the limit is "
            f"{MOST_WORK:,}; give the `order`, a lower `truncation`, or law='negative_binomial'."
        )


def _used(table: pd.DataFrame, options: Options) -> list[Hashable]:
    roles: dict[Hashable, str] = {}
    for role in ROLES:
        if role not in ("covariates", "group") and types.is_list_like(options[role]):
            raise InputError(f"Option {role!r} must name one column, not {options[role]!r}.")
        for name in [options[role]] if role == "outcome" else as_list(options[role]):
            column(table, name)
            if name in roles:
                raise InputError(f"Column {name!r} is named in {roles[name]!r} and in {role!r}.")
            roles[name] = role
    return list(roles)


def _check_options(options: Options) -> None:
    law, order, truncation = options["law"], options["order"], options["truncation"]
    if order is not None:
        check_count("order", order, 1, MOST_ORDER)
        if law != "order_k":
            raise InputError(f"Option 'order' has no meaning with law={law!r}.")
    if truncation is not None:
        check_count("truncation", truncation, 2, MOST_ORDER)
        if order or law not in ("order_k", "free"):
            raise InputError("Option 'truncation' needs an unknown order, or law='free'.")
    if options["severity"] != "exponential" and options["claims"] is None:
        raise InputError("Option 'severity' needs the column of amounts; name it as `claims`.")


def _caution(rows: Rows, book: Book) -> None:
    """Of counts that can say little about batches."""
    mean, spare = rough_means(rows, book), len(rows.counts) - len(book.terms) - 1
    if not rows.counts.any():
        notify(f"Column {book.outcome!r} is all 0, so the batch sizes come from the prior alone.")
    elif spare > 0:
        ratio = ((rows.counts - mean) ** 2 / mean).sum() / spare
        if ratio < 1 - 2 * np.sqrt((2 + (1 / mean).mean()) / spare):
            notify(
                f"The counts are underdispersed (their variance is {ratio:.2g} times their mean), "
                "which no batch size can explain."
            )
    if rows.counts.mean() > _LARGE_MEAN:
        notify(
            f"With a mean count of {rows.counts.mean():.3g}, batches show only in the variance, "
            "and any unmodelled difference between rows will pass for them."
        )


def resolve(
    table: pd.DataFrame, options: Options, priors: Any = None
) -> tuple[pd.DataFrame, Options]:
    """The columns in use, with covariates as floats or Categoricals."""
    check_length(table, MOST_ROWS, "add up like rows, with their exposures")
    _check_options(options)
    if isinstance(priors, Mapping) and "z" in priors:
        raise InputError(
            "The scale of 'z' is set from the data to suit the sampler; give a prior to 'tau' or "
            "'effects' instead."
        )
    check_rows(table)
    data = table[_used(table, options)].copy()
    for name in as_list(options["covariates"]):
        data[name] = as_covariate(table, name, categorical=False)
        if data[name].dtype == "category" and (size := data[name].nunique()) > MOST_TERMS:
            raise InputError(f"Column {name!r} has {size:,} levels, and could be the `group`.")
    book = Book.of(data, *(options[role] for role in ROLES))
    if len(book.terms) > MOST_TERMS:
        raise InputError(f"There are {len(book.terms):,} terms, and the limit is {MOST_TERMS}.")
    if book.groups and len(book.groups) < 2:
        raise InputError(f"Option 'group' finds one group only, {book.groups.index[0]!r}.")
    rows = book.read(data)
    check_work(rows.counts, options["law"], options["order"], options["truncation"] or 10)
    if book.claims is not None:
        if not rows.paid.any():
            raise InputError(f"Column {book.claims!r} has no amount for any claim.")
        if unknown := ((rows.counts > 0) & (rows.paid == 0)).sum():
            notify(
                f"Column {book.claims!r} is empty in {unknown:,} rows with claims; they are "
                "counted, and their sizes are taken to be like the others'."
            )
    if options["law"] in ("order_k", "free"):
        _caution(rows, book)
    return data, options
