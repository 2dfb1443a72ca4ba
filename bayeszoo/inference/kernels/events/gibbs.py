"""One post's probability of each event, given all the others."""

import math

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.draws import categorical
from bayeszoo.inference.kernels.events.state import Corpus, Events, free_slots, log_rise, move
from bayeszoo.inference.kernels.jit import Floats, Ints, inline_simd, kernel, routine


@inline_simd
def to_masses(scores: Floats, size: int) -> tuple[float, float]:
    """Exponentiate; return the sum, and the log of the factor that was taken out."""
    top, total = -math.inf, 0.0
    for slot in range(size):
        top = scores[slot] if scores[slot] > top else top
    for slot in range(size):
        scores[slot] = special.exp(scores[slot] - top)
        total += scores[slot]
    return total, top


@routine
def weigh(corpus: Corpus, events: Events, post: int) -> tuple[float, float]:
    """Fill `scores` with each slot's mass, and then that of all the empty ones together.

    Returns their sum, and the log of the factor that turns them into densities.
    """
    scores, own, reach, slots = (
        events.scores,
        events.labels[post],
        events.reach[0],
        len(events.members),
    )
    share, free = events.alpha[0] / slots, slots - reach
    for slot in range(reach):
        scores[slot] = events.weights[slot]
        free += events.members[slot] == 0
    alone = own >= 0 and events.members[own] == 1
    fresh, staying, common = math.log((free + alone) * share), 0.0, 0.0
    for field in range(len(corpus.sizes)):
        shape = corpus.shape_of[post, field]
        costs, length = events.costs[shape], corpus.shapes[shape, 1]
        if length:
            for slot in range(reach):
                scores[slot] += costs[slot]
            fresh -= events.rises[field, length]
            if own >= 0:
                staying -= log_rise(events.rises, field, events.totals[field, own] - length, length)
    for use in range(corpus.starts[post], corpus.starts[post + 1]):
        word, count = corpus.words[use], corpus.counts[use]
        field, first = corpus.fields[word], corpus.word_starts[word]
        unused, tally = events.lifts[field, count], count
        for at in range(np.uint64(first), np.uint64(first + events.listed[word])):
            slot = events.users[at]
            scores[slot] += log_rise(events.lifts, field, events.tallies[at], count) - unused
            tally = events.tallies[at] if slot == own else tally
        staying += log_rise(events.lifts, field, tally - count, count) - unused
        common += unused
    if own >= 0:
        scores[own] = -math.inf if alone else staying + math.log(events.members[own] - 1 + share)
    scores[reach] = fresh
    total, top = to_masses(scores, reach + 1)
    return total, top + common


@routine
def reseat(rng: Generator, corpus: Corpus, events: Events, post: int) -> None:
    """The Gibbs move."""
    own, reach, total = events.labels[post], events.reach[0], weigh(corpus, events, post)[0]
    if own >= 0:  # most posts stay, so their own slot is tried first
        if rng.random() * total < events.scores[own]:
            return
        total, events.scores[own] = total - events.scores[own], 0.0
    slot = categorical(rng, events.scores[: reach + 1], total)
    if slot == reach:
        slot = own if own >= 0 and events.members[own] == 1 else free_slots(events)[1]
    if own != slot < len(events.members):
        move(corpus, events, post, slot)


@kernel
def predict(corpus: Corpus, events: Events, posts: Ints, places: Ints, shares: Floats) -> Floats:
    """Each post's log density given the other seated ones.

    Its probability of each slot is added to `shares[i, places[slot]]`, and that of a new event to
    the last column, unless `shares` has no rows.
    """
    logs, seated = np.empty(len(posts)), events.members.sum()
    for i, post in enumerate(posts):
        total, scale = weigh(corpus, events, post)
        others = seated - (events.labels[post] >= 0)
        logs[i] = scale + math.log(total / (others + events.alpha[0]))
        if len(shares):
            for slot in range(events.reach[0]):
                shares[i, places[slot]] += events.scores[slot] / total
            shares[i, -1] += events.scores[events.reach[0]] / total
    return logs
