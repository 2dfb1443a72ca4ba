"""The posts that are fitted, with their tokens as codes."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayeszoo.errors import InputError
from bayeszoo.models.hidden._events import extractor

FIELDS = ("who", "when", "where", "what")
TOKENS = {field: f"{field}_tokens" for field in FIELDS}
"""The columns that hold each post's tokens, joined by the `SEPARATOR`."""

SEPARATOR = "|"
MOST_TOKENS = 20_000_000


def is_usable(table: pd.DataFrame) -> np.ndarray:
    """Whether each row has an entity, a place or a keyword."""
    return (table[[TOKENS[f] for f in FIELDS if f != "when"]] != "").any(axis=1).to_numpy()


def _originals(table: pd.DataFrame, options: Mapping[str, Any]) -> np.ndarray:
    """The position of the row that each is a copy of, which is its own if it is none."""
    if not options["collapse"]:
        return np.arange(len(table))
    keys = table[list(TOKENS.values())].reset_index(drop=True)
    if options["text"] is None:  # a few tokens are often the same by chance
        keys["time"] = table[options["time"]].to_numpy()
    else:
        texts = table[options["text"]].astype(str).fillna("").tolist()
        keys["text"] = [" ".join(extractor.cleaned(text).casefold().split()) for text in texts]
        # A retweet may come days later. It takes the date of an original, or else the earliest.
        keys["retweet"] = [extractor.RETWEET.match(text) is not None for text in texts]
        keys = keys.sort_values(["retweet", TOKENS["when"]], kind="stable")
        earliest = keys.groupby("text")[TOKENS["when"]].transform("first")
        keys[TOKENS["when"]] = keys[TOKENS["when"]].mask(keys.pop("retweet"), earliest)
    positions = keys.index.to_series().groupby([keys[name] for name in keys]).transform("first")
    return positions.sort_index().to_numpy()


def coded(table: pd.DataFrame, known: Mapping[str, pd.Index]) -> tuple[np.ndarray, dict[str, Any]]:
    """(3, token): codes, posts and fields; and the `known` vocabularies, with any new words."""
    parts, vocabularies = [], {}
    for place, (field, name) in enumerate(TOKENS.items()):
        lists = pc.split_pattern(pa.array(table[name]), SEPARATOR)
        words, post = pc.list_flatten(lists).to_pandas(), np.array(pc.list_parent_indices(lists))
        real = (words != "").to_numpy()
        codes, found = words[real].factorize(sort=True)
        own = known.get(field, found)
        vocabularies[field] = own = own.append(found[own.get_indexer(found) < 0])
        parts.append([own.get_indexer(found)[codes], post[real], np.full(len(codes), place)])
    return np.hstack(parts, dtype=np.int64), vocabularies


class Posts(NamedTuple):
    """Those with a usable token, and of copies the first.

    Attributes
    ----------
    rows
        Each post's position in the table.
    place
        For each row of the table: its post, or that of its original; -1 if it is unusable.
    """

    tokens: np.ndarray
    post: np.ndarray
    field: np.ndarray
    vocabularies: dict[str, pd.Index]
    rows: np.ndarray
    place: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, options: Mapping[str, Any]) -> Self:
        """From a table with the columns `TOKENS`."""
        usable, originals = is_usable(table), _originals(table, options)
        rows = np.flatnonzero(usable & (originals == np.arange(len(table))))
        (tokens, post, field), vocabularies = coded(table.iloc[rows], {})
        if len(tokens) > MOST_TOKENS:
            raise InputError(f"There are {len(tokens):,} tokens, and the limit is {MOST_TOKENS:,}.")
        place = np.where(usable, np.searchsorted(rows, originals), -1)
        return cls(tokens, post, field, vocabularies, rows, place)

    @property
    def sizes(self) -> np.ndarray:
        """Of the vocabularies. An empty one has room for the words of new posts."""
        return np.array([max(len(words), 1) for words in self.vocabularies.values()])

    def left_out(self) -> str:
        """A sentence that counts the rows that are not fitted, if there are any."""
        unusable = int((self.place < 0).sum())
        copies = len(self.place) - len(self.rows) - unusable
        if not unusable + copies:
            return ""
        return (
            f"{unusable + copies:,} of {len(self.place):,} posts are not fitted: {unusable:,} with "
            f"no entity, place or keyword, and {copies:,} that are retweets or copies of another."
        )
