"""Sweeps over the posts, with the concentrations updated between them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayeszoo.inference.kernels.draws import shuffle, slice_sample
from bayeszoo.inference.kernels.events.blocks import move_block
from bayeszoo.inference.kernels.events.gibbs import reseat
from bayeszoo.inference.kernels.events.split_merge import Deal, split_or_merge
from bayeszoo.inference.kernels.events.state import Corpus, Events, close_gaps, tabulate
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine
from bayeszoo.inference.kernels.laws import FIXED, log_powered


class Plan(NamedTuple):
    """What a sweep does. The laws are those of each beta, and then of alpha."""

    laws: Floats
    reseats: bool
    deals: int
    blocks: int


@routine
def _given_urns(log_x: float, context: tuple[Floats, Ints, Ints, float, float]) -> float:
    """For urns in which each kind has the mass `x * each`, and all `x * whole`."""
    law, tallies, totals, each, whole = context
    own, mass, total = each * math.exp(log_x), whole * math.exp(log_x), log_powered(law, log_x)
    least, lowest = math.lgamma(own), math.lgamma(mass)
    for i in range(len(tallies)):
        total += tallies[i, 1] * (math.lgamma(own + tallies[i, 0]) - least)
    for count in totals:
        total -= math.lgamma(mass + count) - lowest
    return total


@routine
def _redraw(
    rng: Generator, law: Floats, x: float, times: Ints, pairs: Ints, urns: tuple[Ints, float, float]
) -> float:
    """`times[n]` counts the kinds that were drawn n times, and is cleared."""
    size = 0
    for count in range(len(times)):
        if times[count]:
            pairs[size, 0], pairs[size, 1], times[count] = count, times[count], 0
            size += 1
    if law[0] == FIXED:
        return x
    context = law, pairs[:size], urns[0], urns[1], urns[2]
    return math.exp(slice_sample(rng, _given_urns, math.log(x), context))


@routine
def _redraw_concentrations(
    rng: Generator, corpus: Corpus, events: Events, laws: Floats, times: Ints, pairs: Ints
) -> None:
    reach = events.reach[0]
    for word in range(len(events.listed)):
        for at in range(corpus.word_starts[word], corpus.word_starts[word] + events.listed[word]):
            times[corpus.fields[word], events.tallies[at]] += 1
    for field in range(len(events.beta)):
        urns = events.totals[field, :reach], 1.0, float(corpus.sizes[field])
        events.beta[field] = _redraw(
            rng, laws[field], events.beta[field], times[field], pairs, urns
        )
    for slot in range(reach):
        times[0, events.members[slot]] += 1
    pairs[-1, 0] = len(events.labels)
    urns = pairs[-1, :1], 1 / len(events.members), 1.0
    events.alpha[0] = _redraw(rng, laws[-1], events.alpha[0], times[0], pairs, urns)
    tabulate(corpus, events)


@routine
def _log_likelihood(corpus: Corpus, events: Events) -> float:
    total = 0.0
    for word in range(len(events.listed)):
        for at in range(corpus.word_starts[word], corpus.word_starts[word] + events.listed[word]):
            total += events.lifts[corpus.fields[word], events.tallies[at]]
    for field in range(len(events.beta)):
        for slot in range(events.reach[0]):
            total -= events.rises[field, events.totals[field, slot]]
    return total


@kernel
def advance(
    rng: Generator, corpus: Corpus, events: Events, deal: Deal, plan: Plan, draws: int, sweeps: int
) -> tuple[NDArray[np.int16], Floats]:
    """By draw: the labels; and each beta, alpha and the log likelihood.

    Posts that are not yet seated take their seats first, in random order.
    """
    posts, fields = corpus.shape_of.shape
    labels, numbers = np.empty((draws, posts), np.int16), np.empty((draws, fields + 2))
    most = max(posts, events.lifts.shape[1] // 2) + 1
    times, pairs = np.zeros((fields, most), np.int64), np.zeros((most + 1, 2), np.int64)
    places = np.empty(len(events.members), np.int64)
    if events.labels[0] < 0:
        order = np.arange(posts)
        shuffle(rng, order)
        for at in range(posts):
            reseat(rng, corpus, events, order[at])
    for draw in range(draws):
        for _ in range(sweeps):
            for post in range(posts * plan.reseats):
                reseat(rng, corpus, events, post)
            for _ in range(plan.deals):
                split_or_merge(rng, corpus, events, deal)
            for _ in range(plan.blocks):
                move_block(rng, corpus, events, deal)
            close_gaps(corpus, events, places)
            _redraw_concentrations(rng, corpus, events, plan.laws, times, pairs)
        for slot in range(len(places)):
            places[slot] = slot
        shuffle(rng, places)  # the graph's labels are exchangeable, and ours are the lowest
        for post in range(posts):
            labels[draw, post] = places[events.labels[post]]
        for field in range(fields):
            numbers[draw, field] = events.beta[field]
        numbers[draw, -2], numbers[draw, -1] = events.alpha[0], _log_likelihood(corpus, events)
    return labels, numbers
