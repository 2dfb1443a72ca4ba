"""Splits and merges of events, with the posts dealt one by one (Dahl, 2003)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept, index_below, shuffle
from bayeszoo.inference.kernels.events.state import Corpus, Events, free_slots, log_rise, move
from bayeszoo.inference.kernels.jit import Ints, inline, routine
from bayeszoo.inference.kernels.special import log_add


class Deal(NamedTuple):
    """Two halves, and their union as a third. The counts are zero between proposals."""

    posts: Ints
    sides: Ints
    members: Ints
    totals: Ints  # (field, 3)
    tallies: Ints  # (word, 3)


def empty_deal(corpus: Corpus) -> Deal:
    """Room for a proposal."""
    posts, fields = corpus.shape_of.shape
    shapes = posts, posts, 3, (fields, 3), (len(corpus.fields), 3)
    return Deal(*(np.zeros(shape, np.int64) for shape in shapes))


@routine
def _anchors(rng: Generator, corpus: Corpus) -> tuple[int, int]:
    """Any two posts or, as often, two with a word in common."""
    if rng.random() < 0.5:
        return index_below(rng, len(corpus.shape_of)), index_below(rng, len(corpus.shape_of))
    use = index_below(rng, len(corpus.words))
    first, stop = corpus.word_starts[corpus.words[use]], corpus.word_starts[corpus.words[use] + 1]
    return corpus.posts[use], corpus.posts[corpus.by_word[first + index_below(rng, stop - first)]]


@inline
def _log_joining(corpus: Corpus, events: Events, deal: Deal, post: int, side: int) -> float:
    total = math.log(deal.members[side] + events.alpha[0] / len(events.members))
    for field in range(len(corpus.sizes)):
        length = corpus.shapes[corpus.shape_of[post, field], 1]
        total -= log_rise(events.rises, field, deal.totals[field, side], length)
    for use in range(corpus.starts[post], corpus.starts[post + 1]):
        word = corpus.words[use]
        total += log_rise(
            events.lifts, corpus.fields[word], deal.tallies[word, side], corpus.counts[use]
        )
    return total


@inline
def add(corpus: Corpus, deal: Deal, post: int, side: int, sign: int) -> None:
    """Count a post into a half and the union, or with `sign` -1 out of them."""
    deal.members[side] += sign
    deal.members[2] += sign
    for use in range(corpus.starts[post], corpus.starts[post + 1]):
        word, change = corpus.words[use], sign * corpus.counts[use]
        for own in (side, 2):
            deal.totals[corpus.fields[word], own] += change
            deal.tallies[word, own] += change


@routine
def split_or_merge(rng: Generator, corpus: Corpus, events: Events, deal: Deal) -> None:
    """Propose to part two posts of one event, or to join their two events."""
    first, second = _anchors(rng, corpus)
    labels, posts, size = events.labels, deal.posts, 2
    kept, other, (free, spare) = labels[first], labels[second], free_slots(events)
    splitting = kept == other
    if first == second or (splitting and not free):
        return
    posts[0], posts[1] = first, second
    for post in range(len(labels)):
        if (labels[post] == kept or labels[post] == other) and first != post != second:
            posts[size] = post
            size += 1
    shuffle(rng, posts[2:size])
    # The odds of the split, over the chance of dealing it.
    log_odds = math.log(free + (not splitting))
    for m in range(size):
        post = posts[m]
        logs = (
            _log_joining(corpus, events, deal, post, 0),
            _log_joining(corpus, events, deal, post, 1),
        )
        side, either = m, logs[min(m, 1)]
        if m > 1:
            either = log_add(logs[0], logs[1])
            side = int(accept(rng, logs[1] - either) if splitting else labels[post] == other)
        log_odds += either - _log_joining(corpus, events, deal, post, 2)
        deal.sides[m] = side
        add(corpus, deal, post, side, 1)
    accepted = accept(rng, log_odds if splitting else -log_odds)
    for m in range(size):
        add(corpus, deal, posts[m], deal.sides[m], -1)
        if accepted and deal.sides[m]:
            move(corpus, events, posts[m], spare if splitting else kept)
