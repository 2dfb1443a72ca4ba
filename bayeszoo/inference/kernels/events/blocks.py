"""A Gibbs move for the posts of one event that share a word, such as a date, all together.

As in Swendsen and Wang's method, each such post joins the block with a fixed probability, and a
destination is discounted for those of its own that would then have had to stay out.
"""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import categorical, index_below
from bayeszoo.inference.kernels.events.gibbs import to_masses
from bayeszoo.inference.kernels.events.split_merge import Deal, add
from bayeszoo.inference.kernels.events.state import Corpus, Events, free_slots, log_rise, move
from bayeszoo.inference.kernels.jit import routine

_STAYS_OUT = 0.25


@routine
def _weigh_block(corpus: Corpus, events: Events, deal: Deal, own: int) -> None:
    """Add to `scores` the log mass of the block, which is still in `own`; and clear the `deal`."""
    scores, reach, size = events.scores, events.reach[0], deal.members[0]
    share, free = events.alpha[0] / len(events.members), len(events.members) - reach
    for slot in range(reach + 1):
        inside = slot == own
        members = events.members[slot] - size * inside if slot < reach else 0
        free += slot < reach and not members
        scores[slot] += math.lgamma(members + size + share) - math.lgamma(members + share)
        for field in range(len(corpus.sizes)):
            length = deal.totals[field, 0]
            total = events.totals[field, slot] - length * inside if slot < reach else 0
            scores[slot] -= log_rise(events.rises, field, total, length)
        if not members:
            scores[slot] += -math.inf if slot < reach else math.log(free)
    for post in deal.posts[:size]:
        for use in range(corpus.starts[post], corpus.starts[post + 1]):
            word = corpus.words[use]
            field, first, count = (
                corpus.fields[word],
                corpus.word_starts[word],
                deal.tallies[word, 0],
            )
            for at in range(first, first + events.listed[word] * (count > 0)):
                tally = events.tallies[at] - count * (events.users[at] == own)
                gain = log_rise(events.lifts, field, tally, count) - events.lifts[field, count]
                scores[events.users[at]] += gain
            deal.tallies[word, 0] = deal.tallies[word, 2] = 0
    for side in (0, 2):
        deal.members[side] = 0
        for field in range(len(corpus.sizes)):
            deal.totals[field, side] = 0


@routine
def move_block(rng: Generator, corpus: Corpus, events: Events, deal: Deal) -> None:
    """About a random use of a word."""
    anchor, reach = index_below(rng, len(corpus.words)), events.reach[0]
    word, own = corpus.words[anchor], events.labels[corpus.posts[anchor]]
    for slot in range(reach + 1):
        events.scores[slot] = 0.0
    for use in corpus.by_word[corpus.word_starts[word] : corpus.word_starts[word + 1]]:
        post = corpus.posts[use]
        if use == anchor or (events.labels[post] == own and rng.random() > _STAYS_OUT):
            deal.posts[deal.members[0]] = post
            add(corpus, deal, post, 0, 1)
        else:
            events.scores[events.labels[post]] += math.log(_STAYS_OUT)
    size = deal.members[0]
    _weigh_block(corpus, events, deal, own)
    slot = categorical(rng, events.scores[: reach + 1], to_masses(events.scores, reach + 1)[0])
    if slot == reach:
        slot = own if events.members[own] == size else free_slots(events)[1]
    if own != slot < len(events.members):
        for post in deal.posts[:size]:
            move(corpus, events, post, slot)
