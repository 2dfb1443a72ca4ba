"""From a user's table to one with a column of tokens for each field."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import snowballstemmer

from bayeszoo.datasets.columns import as_list, check_rows, column, first_row
from bayeszoo.errors import InputError, check_count, notify, unknown
from bayeszoo.models.hidden._events import extractor
from bayeszoo.models.hidden._events.dates import meant, posting_days, settled_zone
from bayeszoo.models.hidden._events.posts import FIELDS, SEPARATOR, TOKENS, Posts
from bayeszoo.registry import Options

MOST_POSTS, MOST_SLOTS = 1_000_000, 5000

_LISTS = {"entities": "who", "places": "where", "keywords": "what"}

type Tokens = dict[str, list[list[str]]]


def _encodable(cell: Any) -> str:
    """Without the half of an emoji at which a post was cut."""
    return str(cell).encode(errors="ignore").decode()


def _listed(value: Any, source: str, row: Any) -> list[str]:
    if isinstance(value, str | bytes | Mapping) or not (
        isinstance(value, Iterable) or pd.isna(value)
    ):
        raise InputError(
            f"In {source}, row {row!r} has {value!r}, where a list of tokens is due; split it, or "
            "give raw text as the option 'text'."
        )
    tokens = [] if not isinstance(value, Iterable) else value
    tokens = sorted(tokens, key=str) if isinstance(tokens, set | frozenset) else tokens
    return [
        word
        for token in tokens
        if token == token and token is not None and (word := _encodable(token).strip())
    ]


def _texts(table: pd.DataFrame, name: Any) -> list[str]:
    cells = column(table, name)
    if (lists := cells.map(pd.api.types.is_list_like).to_numpy(bool)).any():
        raise InputError(
            f"Column {name!r} must hold text, but {first_row(lists, cells)}; lists of tokens go in "
            "the options 'entities', 'places' and 'keywords'."
        )
    return [
        extractor.cleaned(_encodable(text))
        for text in cells.astype(object).where(cells.notna(), "")
    ]


def _by_tagger(texts: list[str], tagger: Callable[[str], Any], index: pd.Index) -> Tokens:
    found: Tokens = {field: [] for field in _LISTS.values()}
    for row, text in zip(index, texts, strict=True):
        if not isinstance(tags := tagger(text), Mapping):
            raise InputError(f"The tagger must return a dict with some of the keys {[*_LISTS]}.")
        for key in tags.keys() - _LISTS.keys():
            raise unknown("key of a tagger", key, _LISTS)
        for key, field in _LISTS.items():
            found[field].append(_listed(tags.get(key), f"the tagger's {key}", row))
    return found


def _spellings(words: Counter[str], known: Iterable[str]) -> dict[str, str]:
    """Words of one stem are all spelt as the `known` one, or else as the commonest."""
    stem = snowballstemmer.stemmer("english").stemWord
    forms: dict[str, str] = {}
    ranked = [*known, *sorted(words, key=lambda word: (-words[word], word))]
    stems = {word: stem(word) for word in ranked}
    for word in ranked:
        forms.setdefault(stems[word], word)
    return {word: forms[stems[word]] for word in words}


def _by_rules(texts: list[str], gazetteer: Any, fitted: Posts | None) -> Tokens:
    tags = list(map(extractor.Extractor(gazetteer), texts))
    if fitted:
        names = set(fitted.vocabularies["who"])
    else:  # a word that is oftener met in lower case is no name
        counts = Counter(name for own in tags for name in own.entities)
        lower = Counter(word for own in tags for word in own.keywords)
        names = {name for name, count in counts.items() if count > lower[name.casefold()]}
    tags = [extractor.settled(own, names) for own in tags]
    words = Counter(word for own in tags for word in own.keywords)
    spelt = _spellings(words, fitted.vocabularies["what"] if fitted else ())
    return {
        "who": [own.entities for own in tags],
        "where": [own.places for own in tags],
        "what": [[spelt[word] for word in own.keywords] for own in tags],
    }


def tagged(table: pd.DataFrame, options: Options, fitted: Posts | None = None) -> pd.DataFrame:
    """The columns that the options name, and `TOKENS`. New posts are spelt as the `fitted` were."""
    days = posting_days(table, options["time"], options["zone"]).dt.date.tolist()
    found: Tokens = {field: [[]] * len(table) for field in FIELDS}
    if options["text"] is not None:
        texts, tagger = _texts(table, options["text"]), options["tagger"]
        days = list(map(meant, texts, days))
        found |= (
            _by_tagger(texts, tagger, table.index)
            if tagger
            else _by_rules(texts, options["gazetteer"], fitted)
        )
    found["when"], lists = [[day.isoformat()] for day in days], {}
    for key, field in _LISTS.items():
        if (name := options[key]) is not None:
            found[field] = lists[name] = [
                _listed(cell, f"column {name!r}", row) for row, cell in column(table, name).items()
            ]
    kept = table[as_list(options["time"]) + as_list(options["text"])].copy()
    if options["text"] is not None and kept[options["text"]].dtype == object:
        kept[options["text"]] = kept[options["text"]].map(_encodable, na_action="ignore")
    for name, own in lists.items():
        kept[name] = pd.Series(own, table.index, object)
    for field, name in TOKENS.items():
        joined = [SEPARATOR.join(t.replace(SEPARATOR, "/") for t in own) for own in found[field]]
        kept[name] = pd.array(joined, "str")
    return kept


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """Every row with its tokens. Those that will not be fitted are counted in a warning."""
    check_rows(data)
    check_count("truncation", options["truncation"], 2, MOST_SLOTS)
    if len(data) > MOST_POSTS:
        raise InputError(f"There are {len(data):,} posts, and the limit is {MOST_POSTS:,}.")
    names = [options[key] for key in ("text", *_LISTS) if options[key] is not None]
    if not names:
        raise InputError(
            "Name the column of raw text as the option 'text', or columns of token lists as "
            "'entities', 'places' or 'keywords'."
        )
    if len({options["time"], *names, *TOKENS.values()}) < 1 + len(names) + len(TOKENS):
        raise InputError(f"Each option needs a column of its own, none named {[*TOKENS.values()]}.")
    if options["tagger"] is not None and not (
        callable(options["tagger"]) and options["text"] is not None
    ):
        raise InputError("Option 'tagger' must be a function of one text, and needs 'text'.")
    if options["gazetteer"] is not None:
        options = options | {"gazetteer": [*map(str, as_list(options["gazetteer"]))]}
    options = options | {"zone": settled_zone(data, options["time"], options["zone"])}
    table = tagged(data, options)
    posts = Posts.of(table, options)
    if len(posts.rows) < 2:
        raise InputError(
            f"Of {len(table):,} posts only {len(posts.rows)} can be used; the others are copies, "
            "or have no entity, place or keyword."
        )
    if left_out := posts.left_out():
        (row,) = table.index[[np.setdiff1d(np.arange(len(table)), posts.rows)[0]]].tolist()
        notify(f"{left_out} The first is row {row!r}; fit.posts() marks them all.")
    return table, options
