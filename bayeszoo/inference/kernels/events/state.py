"""The posts, and the counts of the events that they are in.

A word lists only the events that use it, so a post costs its words' lists and one short pass over
the events, and the memory is that of the tokens.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, kernel, routine

type Small = NDArray[np.uint32]  # unsigned, so that an index needs no test for wrapping round


class Corpus(NamedTuple):
    """A use is a word in a post, with its count. A shape is a field with a length."""

    starts: Ints  # of each post's uses
    words: Ints  # by use
    counts: Ints
    posts: Ints
    by_word: Ints  # the uses, in order of their words
    word_starts: Ints  # of each word's places in `by_word`, and in its list of events
    fields: Ints  # by word
    sizes: Ints  # by field, the words that the prior spreads over
    shape_of: Ints  # (post, field)
    shapes: Ints  # (shape, 2)

    @classmethod
    def of(cls, tokens: Ints, post: Ints, field: Ints, sizes: Ints, posts: int) -> Self:
        """A token past its field's size is a word that no event has yet."""
        tokens, post, field = (np.asarray(part, np.int64) for part in (tokens, post, field))
        if (
            not len(tokens) == len(post) == len(field)
            or min(tokens.min(), post.min(), field.min()) < 0
        ):
            raise ValueError("Each token needs a code, a post and a field, all counted from 0.")
        if post.max() >= posts or field.max() >= len(sizes):
            raise ValueError("A token has a post or a field that does not exist.")
        known, words = np.unique(tokens * len(sizes) + field, return_inverse=True)
        uses, counts = np.unique(post * len(known) + words, return_counts=True)
        (owners, words), fields = np.divmod(uses, len(known)), np.arange(len(sizes))
        lengths = np.bincount(post * len(sizes) + field, minlength=posts * len(sizes))
        shapes, shape_of = np.unique(
            lengths.reshape(posts, -1) * len(sizes) + fields, return_inverse=True
        )
        return cls(
            np.searchsorted(owners, np.arange(posts + 1)),
            words,
            counts,
            owners,
            words.argsort(kind="stable"),
            np.append(0, np.bincount(words).cumsum()),
            known % len(sizes),
            np.array(sizes, np.int64),
            shape_of,
            np.column_stack([shapes % len(sizes), shapes // len(sizes)]),
        )


class Events(NamedTuple):
    """All that a chain holds. Slots from `reach[0]` on are empty."""

    labels: Ints  # by post; -1 if it is not seated
    alpha: Floats  # one number
    beta: Floats
    reach: Ints
    members: Ints  # by slot
    totals: Ints  # (field, slot)
    listed: Ints  # by word, the length of its list
    users: Small  # the lists' events
    tallies: Small  # and how often each has the word
    lifts: Floats  # (field, n): the log of beta (beta + 1) ... (beta + n - 1)
    rises: Floats  # likewise from beta times the field's size
    costs: Floats  # (shape, slot): the log of the normaliser, negated
    weights: Floats  # by slot, in logs
    scores: Floats


def empty_events(corpus: Corpus, slots: int) -> Events:
    """Room for so many slots, to be filled by `seat_all`."""
    fields, uses = len(corpus.sizes), len(corpus.words)
    commonest = int(np.bincount(corpus.words, corpus.counts).max())
    longest = int(np.bincount(corpus.fields[corpus.words], corpus.counts).max())
    return Events(
        np.full(len(corpus.shape_of), -1),
        np.ones(1),
        np.ones(fields),
        np.zeros(1, np.int64),
        np.zeros(slots, np.int64),
        np.zeros((fields, slots), np.int64),
        np.zeros(len(corpus.fields), np.int64),
        np.zeros(uses, np.uint32),
        np.zeros(uses, np.uint32),
        np.zeros((fields, 2 * commonest + 1)),
        np.zeros((fields, longest + corpus.shapes[:, 1].max() + 1)),
        np.zeros((len(corpus.shapes), slots)),
        np.zeros(slots),
        np.zeros(slots + 1),
    )


@routine
def _log_products(start: float, out: Floats) -> None:
    for n in range(1, len(out)):
        out[n] = special.log(start + (n - 1))
    for n in range(1, len(out)):
        out[n] += out[n - 1]


@inline
def log_rise(logs: Floats, field: int, start: int, count: int) -> float:
    """The log of `count` factors from the `start`-th on, in `lifts` or `rises`."""
    return logs[field, np.uint64(start + count)] - logs[field, np.uint64(start)]


@routine
def _price(corpus: Corpus, events: Events, slot: int) -> None:
    members = events.members[slot]
    share = events.alpha[0] / len(events.members)
    events.weights[slot] = math.log(members + share) if members else -math.inf
    for shape in range(len(corpus.shapes)):
        field, length = corpus.shapes[shape, 0], corpus.shapes[shape, 1]
        events.costs[shape, slot] = -log_rise(
            events.rises, field, events.totals[field, slot], length
        )


@routine
def tabulate(corpus: Corpus, events: Events) -> None:
    """Follow a change in alpha or beta."""
    for field in range(len(corpus.sizes)):
        _log_products(events.beta[field], events.lifts[field])
        _log_products(events.beta[field] * corpus.sizes[field], events.rises[field])
    for slot in range(events.reach[0]):
        _price(corpus, events, slot)


@routine
def _count(corpus: Corpus, events: Events, post: int, slot: int, sign: int) -> None:
    events.members[slot] += sign
    for use in range(corpus.starts[post], corpus.starts[post + 1]):
        word, change = corpus.words[use], sign * corpus.counts[use]
        events.totals[corpus.fields[word], slot] += change
        at = corpus.word_starts[word]
        end = at + events.listed[word]
        while at < end and events.users[np.uint64(at)] != slot:
            at += 1
        if at == end:
            events.users[at], events.tallies[at] = slot, 0
            events.listed[word] += 1
        events.tallies[at] += change
        if not events.tallies[at]:
            events.users[at], events.tallies[at] = events.users[end - 1], events.tallies[end - 1]
            events.listed[word] -= 1


@routine
def move(corpus: Corpus, events: Events, post: int, slot: int) -> None:
    """Seat a post in this slot."""
    old = events.labels[post]
    if old >= 0:
        _count(corpus, events, post, old, -1)
        _price(corpus, events, old)
    _count(corpus, events, post, slot, 1)
    _price(corpus, events, slot)
    events.labels[post], events.reach[0] = slot, max(events.reach[0], slot + 1)


@routine
def free_slots(events: Events) -> tuple[int, int]:
    """How many there are, and the first."""
    free, first = len(events.members) - events.reach[0], events.reach[0]
    for slot in range(events.reach[0] - 1, -1, -1):
        if not events.members[slot]:
            free, first = free + 1, slot
    return free, first


@routine
def close_gaps(corpus: Corpus, events: Events, places: Ints) -> None:
    """Renumber the events from 0, and leave each slot's new number in `places`."""
    reach = 0
    for slot in range(events.reach[0]):
        places[slot], members = reach, events.members[slot]
        if members and slot > reach:
            events.members[reach], events.members[slot] = members, 0
            for field in range(len(events.totals)):
                events.totals[field, reach], events.totals[field, slot] = (
                    events.totals[field, slot],
                    0,
                )
            _price(corpus, events, reach)
        reach += members > 0
    events.reach[0] = reach
    for post in range(len(events.labels)):
        events.labels[post] = places[events.labels[post]]
    for word in range(len(events.listed)):
        for at in range(corpus.word_starts[word], corpus.word_starts[word] + events.listed[word]):
            events.users[at] = places[events.users[at]]


@kernel
def seat_all(corpus: Corpus, events: Events, labels: Ints) -> None:
    """Start afresh from these labels, under the present alpha and beta."""
    events.members.fill(0)
    events.totals.fill(0)
    events.listed.fill(0)
    events.reach[0] = labels.max() + 1
    for post, slot in enumerate(labels):
        events.labels[post] = slot
        if slot >= 0:
            _count(corpus, events, post, slot, 1)
    tabulate(corpus, events)
