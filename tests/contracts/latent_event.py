"""A post is scored given the others' events, so its term is a ratio of the graph's densities."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy.special import logsumexp

from bayeszoo.distributions import EventTokens, Seating
from bayeszoo.inference.graph import INTERPRETED


def check_pointwise(fit):
    some, posts = fit._pointwise_draws().isel(chain=[0], draw=[0]), fit._posts
    alpha, beta, labels = some["alpha"].item(), some["beta"].values[0, 0], fit._labels(some)[0]

    def densities(events, kept):
        event = Seating.dist(alpha, 200, shape=events.shape[1])
        words = EventTokens.dist(event, beta, posts.sizes, posts.post[kept], posts.field[kept])
        terms = pm.logp(event, event) + pm.logp(words, posts.tokens[kept])
        density = pytensor.function([event], terms, mode=INTERPRETED)
        return [density(own) for own in events]

    seatings = np.tile(labels, (200, 1))
    seatings[:, -1] = range(200)
    without = densities(labels[None, :-1], posts.post < len(labels) - 1)[0]
    expected = logsumexp(densities(seatings, slice(None))) - without
    assert list(fit.pointwise(some, None).blocks)[-1][0, 0, -1] == pytest.approx(expected, rel=1e-8)
