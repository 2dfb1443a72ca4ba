"""A table of bids, checked and gathered by auction."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_list, column, complete_numbers, first_row, numbers
from bayeszoo.datasets.labels import identifiers
from bayeszoo.errors import InputError

MOST_BIDDERS = 30
SHADED = ("first_price", "procurement")


def _refuse(mask: np.ndarray, table: pd.DataFrame, name: Hashable, must: str) -> None:
    if mask.any():
        raise InputError(
            f"Column {name!r} must {must}, but {first_row(mask, column(table, name))}."
        )


def _by_auction(table: pd.DataFrame, name: Hashable, at: np.ndarray, positive: bool) -> np.ndarray:
    values = complete_numbers(table, name)
    _refuse(positive & (values <= 0), table, name, "be positive")
    own = values[np.unique(at, return_index=True)[1]]
    _refuse(values != own[at], table, name, "be the same throughout an auction")
    return own


def auctions_of(table: pd.DataFrame, group: str) -> tuple[np.ndarray, pd.Index]:
    """Each row's auction, and their labels in order of appearance."""
    place, labels = identifiers(column(table, group))
    at, order = pd.factorize(place)
    return at, labels[order]


def rank_of(table: pd.DataFrame, options: Mapping[str, Any]) -> int:
    """0 if the rows are any bidders' bids, else the rank of the value behind an auction's price."""
    if options["format"] == "ascending":
        return 2
    if column(table, options["group"]).duplicated().any():
        return 0
    return 1 if options["format"] in SHADED else 2


class Book(NamedTuple):
    """Auctions, each with a run of slots: one a bid, and under a reserve one an absent bidder."""

    labels: pd.Index
    bidders: np.ndarray
    appraisal: np.ndarray
    reserve: np.ndarray
    covariates: np.ndarray
    starts: np.ndarray
    bids: np.ndarray  # 0 for none
    rows: np.ndarray  # each slot's position in the table, or -1
    first: np.ndarray  # that of each auction's first row

    @classmethod
    def of(cls, table: pd.DataFrame, options: Mapping[str, Any], rank: int) -> Self:
        """From one row a bid. With a `rank`, only each auction's winning bid is kept."""
        (at, labels), outcome = auctions_of(table, options["group"]), options["outcome"]
        limited, count = options["reserve"] is not None, len(labels)
        bids = (numbers if limited else complete_numbers)(table, outcome)
        _refuse(bids <= 0, table, outcome, "be positive")
        bids, sign = np.nan_to_num(bids), -1 if options["format"] == "procurement" else 1
        bidders = made = np.bincount(at, bids > 0).astype(np.int64)
        if (name := options["bidders"]) is not None:
            stated = _by_auction(table, name, at, True)
            _refuse((stated % 1 > 0)[at], table, name, "hold whole numbers")
            _refuse((stated < made)[at], table, name, "be at least the auction's number of bids")
            bidders = np.minimum(stated, MOST_BIDDERS + 1).astype(np.int64)
        if bidders.max() > MOST_BIDDERS:
            raise InputError(
                f"Auction {labels.tolist()[bidders.argmax()]!r} has more than {MOST_BIDDERS} "
                "bidders, which is the limit."
            )
        appraisal, reserve = (
            np.full(count, default) if name is None else _by_auction(table, name, at, True)
            for name, default in ((options["appraisal"], 1.0), (options["reserve"], 0.0))
        )
        covariates = [_by_auction(table, x, at, False) for x in as_list(options["covariates"])]

        slots = np.ones(count, np.int64) if rank else bidders if limited else made
        starts = np.append(0, np.cumsum(slots))
        order = np.lexsort((-sign * bids * bool(rank), bids == 0, at))
        place = np.arange(len(at)) - np.searchsorted(at[order], at[order])
        taken = (place < slots[at[order]]) & (bids[order] > 0)
        rows = np.full(starts[-1], -1)
        rows[(starts[at[order]] + place)[taken]] = order[taken]
        return cls(
            labels,
            bidders,
            appraisal,
            reserve,
            np.reshape(covariates, (len(covariates), count)).T,
            starts,
            np.where(rows < 0, 0.0, bids[rows]),
            rows,
            np.unique(at, return_index=True)[1],
        )

    @property
    def at(self) -> np.ndarray:
        """Each slot's auction."""
        return np.repeat(np.arange(len(self.labels)), np.diff(self.starts))

    def ratios(self) -> tuple[np.ndarray, np.ndarray]:
        """The logs of the bids over their appraisals, and their auctions."""
        at = self.at[self.bids > 0]
        return np.log(self.bids[self.bids > 0] / self.appraisal[at]), at

    def uncontested(self, options: Mapping[str, Any]) -> np.ndarray:
        """The auctions whose price says nothing of a value: one bidder, and no reserve to meet."""
        truthful = options["format"] == "second_price" and np.diff(self.starts).max() > 1
        return (self.bidders < 2) & (self.reserve == 0) & (not truthful)
