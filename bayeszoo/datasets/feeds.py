"""Simulated posts about invented events."""

import numpy as np
import pandas as pd

from bayeszoo.errors import check_count

_TOPICS = (
    "fire smoke warehouse evacuated blaze crews",
    "final goal stadium penalty fans trophy",
    "strike union wages picket talks workers",
    "concert tickets encore album stage tour",
    "flood river rain bridge rescue sandbags",
    "election ballot turnout mayor recount polls",
    "launch rocket orbit satellite countdown crowd",
    "trial verdict jury fraud appeal witness",
)
_CHATTER = "news wow watch live people big great update look story photo amazing city morning week"
_CITIES = (
    "Oslo",
    "Rome",
    "Lagos",
    "Lima",
    "Seoul",
    "Cairo",
    "Dublin",
    "Sydney",
    "Denver",
    "Mumbai",
)
_SYLLABLES = ("ka", "lo", "mi", "ru", "ten", "vo", "zi", "bar", "nu", "sel", "do", "fen")


def _invented(rng: np.random.Generator, shape: tuple[int, ...], syllables: int) -> np.ndarray:
    return np.vectorize("".join, signature="(n)->()", otypes=[object])(
        rng.choice(_SYLLABLES, (*shape, syllables))
    )


def posts(
    rows: int = 400, events: int = 8, *, truth: bool = False, random_seed: int = 0
) -> pd.DataFrame:
    """The `text` of each and when it was `posted`; with `truth`, its `event` too.

    An event has a day, a city, three invented people and the words of a topic, which other events
    may share. The first two differ in nothing but their day. Posts leave things out, name the wrong
    person, add chatter and rare words, and come a day early or late, mostly saying so.
    """
    check_count("rows", rows, 2)
    check_count("events", events, 2)
    rng = np.random.default_rng(random_seed)
    people = np.char.title(
        (_invented(rng, (events, 3), 2) + " " + _invented(rng, (events, 3), 3)).astype(str)
    )
    like = np.maximum(np.arange(events), 1)
    cities, day = rng.choice(_CITIES, events), 4 * rng.permutation(events)
    event = rng.choice(events, rows, p=rng.dirichlet(np.full(events, 6)))
    shift = rng.choice([-1, 0, 1], rows, p=[0.1, 0.7, 0.2])
    rare, chatter, texts = _invented(rng, (5 * rows,), 4), _CHATTER.split(), []
    for own, late in zip(like[event], shift, strict=True):
        luck, topic = rng.random(5), _TOPICS[own % len(_TOPICS)].split()
        words = [topic[k] for k in rng.integers(6, size=rng.integers(2, 5))]
        words += [chatter[k] for k in rng.integers(len(chatter), size=rng.integers(3))]
        words += [rare[int(len(rare) ** luck[0]) - 1]] * int(luck[1] < 0.3)
        person = people[own if luck[2] > 0.03 else rng.integers(events), rng.integers(3)]
        text = " ".join(rng.permutation(words)) + f" with {person}" * int(luck[2] < 0.8)
        text += f" in {cities[own]}" * int(luck[3] < 0.6)
        texts.append(text + ("", " yesterday", " tomorrow")[late] * int(luck[4] < 0.8))
    seconds = 86400 * (day[event] + shift + 1) + rng.integers(86400, size=rows)
    table = pd.DataFrame({"posted": pd.Timestamp("2024-03-01") + pd.to_timedelta(seconds, "s")})
    table = table.assign(text=texts, **{"event": event} if truth else {})
    return table.sort_values("posted", ignore_index=True)
