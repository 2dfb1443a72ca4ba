"""The checks of a table of bids."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_list, check_varies, column, first_row, numbers
from bayeszoo.errors import InputError, check_count, check_positive, notify, some
from bayeszoo.models.economics._auctions.book import Book, auctions_of, rank_of
from bayeszoo.registry import Options

COMPONENTS = 16
LEAST_AUCTIONS, MOST_ROWS = 10, 200_000
_EXTREME = 20.0  # times the typical ratio of a bid to its appraisal


def check_noise(noise: Any) -> None:
    """Less would need too fine a grid, and more would swamp the values."""
    check_positive("noise", noise)
    if not 0.02 <= noise <= 0.5:
        raise InputError(f"Option 'noise' must be from 0.02 to 0.5, not {noise}.")


def _check_options(options: Options) -> list[Any]:
    check_count("truncation", options["truncation"], 8, 60)
    check_noise(options["noise"])
    for key in ("group", "outcome", "bidders", "appraisal", "reserve"):
        if pd.api.types.is_list_like(options[key]):
            raise InputError(f"Option {key!r} must name one column, not {options[key]!r}.")
    if options["reserve"] is not None and options["bidders"] is None:
        raise InputError(
            "A reserve keeps some bidders out, so option 'bidders' must name the column of "
            "potential bidders."
        )
    own = [options["group"], options["outcome"], *as_list(options["covariates"])]
    if len(set(own)) < len(own):
        raise InputError(f"Options 'group', 'outcome' and 'covariates' repeat a column: {own}.")
    others = [options[key] for key in ("bidders", "appraisal", "reserve")]
    return list(dict.fromkeys(own + [name for name in others if name is not None]))


def _remark(table: pd.DataFrame, book: Book, options: Mapping[str, Any], rank: int) -> None:
    outcome, (logs, at) = options["outcome"], book.ratios()

    def flag(mask: np.ndarray, what: str) -> None:
        if mask.any():
            rows = np.isin(np.arange(len(table)), book.rows[book.bids > 0][mask])
            notify(
                f"In column {outcome!r}, {first_row(rows, table[outcome])}, which is {what} "
                f"({mask.sum():,} in all). Such bids count mostly as recording errors."
            )

    if options["appraisal"] is None:
        logs = logs - pd.Series(logs).groupby(at).transform("median").to_numpy()
    peers = "its auction's" if options["appraisal"] is None else "the usual share of its appraisal"
    flag(
        np.abs(logs - np.median(logs)) > np.log(_EXTREME), f"{_EXTREME:g} times or more off {peers}"
    )
    if options["reserve"] is not None:
        sign = -1 if options["format"] == "procurement" else 1
        flag(sign * (book.bids[book.bids > 0] - book.reserve[at]) < 0, "past its reserve")
    elif not rank and (short := np.diff(book.starts) < book.bidders).any():
        notify(
            f"{short.sum():,} auctions have fewer bids than bidders ({some(book.labels[short])}). "
            "The others are taken to be missing at random; if a reserve kept them out, name it."
        )
    if rank and len(table) > len(book.labels):
        notify("In an ascending auction only the price counts, which is taken as its highest bid.")
    elif rank and options["format"] != "ascending":
        notify("Every auction has one row, so that is taken to be the price that the winner paid.")


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The named columns, less the auctions without a contest."""
    if options["truncation"] is None:
        options = options | {"truncation": COMPONENTS}
    names, group = _check_options(options), options["group"]
    if not 0 < len(data) <= MOST_ROWS:
        raise InputError(f"The data must have from 1 to {MOST_ROWS:,} rows, not {len(data):,}.")
    columns = {name: column(data, name) if name == group else numbers(data, name) for name in names}
    table = pd.DataFrame({name: np.asarray(cells) for name, cells in columns.items()}, data.index)
    rank = rank_of(table, options)
    if options["bidders"] is None and not table[group].duplicated().any():
        raise InputError(
            "Every auction has one row. A winning price says little without the number of "
            "bidders, so option 'bidders' must name that column."
        )
    if rank == 2 and options["reserve"] is not None:
        raise InputError("Option 'reserve' needs sealed bids, not the prices set by runners-up.")
    book = Book.of(table, options, rank)
    if (alone := book.uncontested(options)).any():
        notify(
            f"{alone.sum():,} auctions with a single bidder are left out, since such a bid does "
            f"not depend on a value: {some(book.labels[alone])}."
        )
        table = table[~alone[auctions_of(table, group)[0]]]
    if (sold := len(np.unique(book.at[(book.bids > 0) & ~alone[book.at]]))) < LEAST_AUCTIONS:
        raise InputError(f"At least {LEAST_AUCTIONS} contested auctions are needed, not {sold}.")
    rank = rank_of(table, options)
    book = Book.of(table, options, rank)
    for name, values in zip(as_list(options["covariates"]), book.covariates.T, strict=True):
        check_varies(name, values)
    _remark(table, book, options, rank)
    return table, options
