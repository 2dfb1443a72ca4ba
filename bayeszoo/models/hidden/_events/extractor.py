"""From English text to who, where and what, by rules that need no trained model."""

import html
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from unicodedata import category, normalize

from bayeszoo.models.hidden._events.dates import EXPRESSION

RETWEET = re.compile(r"\A\s*(?:RT\s+@\w+:?\s*)+")

_LINK = re.compile(r"https?://\S+|\bwww\.\S+|[\w.+-]{1,64}@\w[\w-]*\.[\w.]+")
_MARKS = "".join(c for c in map(chr, range(0x300, 0x2000)) if category(c) in ("Mn", "Mc"))
_PIECE = re.compile(
    rf"[@#][\w{_MARKS}]+|[^\W\d_](?:[\w{_MARKS}]|['&](?=\w)|-(?=[A-Z]))*|[^\w\s]|\d\w*|\n"
)
_ABBREVIATION = re.compile(
    r"\b(?:(?:[A-Z]\.){2,}|(?:[A-Z]|Mr|Mrs|Ms|Dr|St|Gov|Sen|Rep|Gen)\.(?= [A-Z]))"
)
_STOPS = frozenset(Path(__file__).with_name("stop_words.txt").read_text("utf-8").split())
_OPENERS = frozenset('.!?:"\u201c\n-\u2013\u2014')
_ACRONYM = 4  # letters; a longer word in capitals is shouted


class Tags(NamedTuple):
    """Capitalised words that open a sentence may or may not be names, and are `doubtful`."""

    entities: list[str]
    places: list[str]
    keywords: list[str]
    doubtful: list[str]


def cleaned(text: str) -> str:
    """Without links, escapes and a retweet's prefix."""
    text = normalize("NFKC", html.unescape(text)).replace("\u2019", "'")
    return _LINK.sub(" ", RETWEET.sub("", text))


@cache
def built_in_places() -> list[str]:
    """Countries, the states of the USA and large cities."""
    return re.split(r", |\n", Path(__file__).with_name("places.txt").read_text("utf-8").strip())


class Extractor:
    """Mentions and capitalised runs are entities; hashtags and content words are keywords."""

    def __init__(self, gazetteer: Iterable[str] | None) -> None:
        names = built_in_places() if gazetteer is None else gazetteer
        self._places = {tuple(self._pieces(name.casefold())): name for name in map(cleaned, names)}
        self._longest: dict[str, int] = {}
        for words in filter(None, self._places):
            self._longest[words[0]] = max(len(words), self._longest.get(words[0], 0))

    @staticmethod
    def _pieces(text: str) -> list[str]:
        text = _ABBREVIATION.sub(lambda found: found[0].replace(".", ""), text)
        return [piece.removesuffix("'s").removesuffix("'S") for piece in _PIECE.findall(text)]

    def _without_places(self, pieces: list[str], places: list[str]) -> Iterator[str]:
        """A place counts if it is capitalised, or a hashtag. It leaves a comma behind."""
        folded, at = [piece.casefold().lstrip("#") for piece in pieces], 0
        while at < len(pieces):
            most = 0 if pieces[at][0].islower() else self._longest.get(folded[at], 0)
            for stop in range(min(at + most, len(pieces)), at, -1):
                if name := self._places.get(tuple(folded[at:stop])):
                    places.append(name)
                    yield ","
                    at = stop
                    break
            else:
                yield pieces[at]
                at += 1

    def __call__(self, text: str) -> Tags:
        """Of a `cleaned` text."""
        tags, opening = Tags([], [], [], []), True
        pieces = self._without_places(self._pieces(EXPRESSION.sub(",", text)), tags.places)
        for kind, group in groupby(pieces, _kind):
            run = list(group)
            if len(run) == len(run[0]) == 1 and kind == "name":
                pass  # a lone initial
            elif kind == "name" and opening and len(run) == 1:
                tags.doubtful.append(run[0])
            elif kind == "name" or (
                kind == "capitals" and len(run) == 1 and len(run[0]) <= _ACRONYM
            ):
                tags.entities.append(" ".join(run))
            elif kind == "mention":
                tags.entities.extend(mention.casefold() for mention in run)
            elif kind:
                tags.keywords.extend(word.casefold().lstrip("#") for word in run)
            opening = run[-1] in _OPENERS or (opening and kind == "mention")
        return tags


@lru_cache(2**16)
def _kind(piece: str) -> str:
    if piece[0] in "@#":
        return {"@": "mention", "#": "word"}[piece[0]] * (len(piece) > 1)
    bare = piece.casefold().partition("'")[0]
    stop = (
        bare in _STOPS
        or piece.casefold().endswith("n't")
        or (len(piece) < 2 and not piece.isupper())
    )
    if stop or not piece[0].isalpha():
        return ""
    return "capitals" if piece[1:].isupper() else "name" if piece[0].isupper() else "word"


def settled(tags: Tags, names: Collection[str]) -> Tags:
    """A doubtful word is an entity if it is among the `names` met elsewhere, else a keyword."""
    entities = tags.entities + [word for word in tags.doubtful if word in names]
    keywords = tags.keywords + [word.casefold() for word in tags.doubtful if word not in names]
    return Tags(entities, tags.places, keywords, [])
