"""The events behind short dated texts: who, when, where and what."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayeszoo import datasets
from bayeszoo.distributions import EventTokens, Seating
from bayeszoo.distributions.event_tokens import slot_sizes
from bayeszoo.errors import check_count
from bayeszoo.inference.graph import plain_labels
from bayeszoo.models.hidden._events.bursts import SMALLEST
from bayeszoo.models.hidden._events.fit import EventFit
from bayeszoo.models.hidden._events.posts import FIELDS, Posts
from bayeszoo.models.hidden._events.tagging import MOST_SLOTS, resolve
from bayeszoo.registry import register


@register(
    result=EventFit,
    resolve=resolve,
    example=lambda: (datasets.load("posts"), {"text": "text", "time": "posted"}),
)
def latent_event(
    data: pd.DataFrame,
    *,
    time: str,
    text: str | None = None,
    entities: str | None = None,
    places: str | None = None,
    keywords: str | None = None,
    zone: str | None = None,
    gazetteer: Sequence[str] | None = None,
    tagger: Callable[[str], Any] | None = None,
    collapse: bool = True,
    events: int | None = None,
    truncation: int = 200,
) -> pm.Model:
    """Each post is about one event, which has its own entities, dates, places and keywords.

    The source gives no equations, so the priors and the extraction of tokens are ours::

        alpha ~ Gamma(1, 0.1),  weights ~ Dirichlet(alpha / K),  event[m] ~ Categorical(weights)
        beta[f] ~ LogNormal(log 0.1, 1),  words[e, f] ~ Dirichlet(beta[f])
        each token of field f in post m ~ Categorical(words[event[m], f])

    The weights and the words' probabilities are integrated out. The results cut a cluster that
    recurs into an event for each burst of days.

    Parameters
    ----------
    time
        The column that says when each post was made.
    text
        The column of raw text, in English unless there is a `tagger`.
    entities
        A column of lists of tokens, in place of those found in the text.
    places
        Likewise.
    keywords
        Likewise.
    zone
        The time zone whose days count, such as "Europe/Oslo"; by default that of the times.
    gazetteer
        The names of places, instead of the built-in countries, American states and large cities.
    tagger
        A function from a text to a dict of its "entities", "places" and "keywords".
    collapse
        Whether retweets and copies count once, as they would otherwise fake events.
    events
        A fixed number of slots, with every concentration held at 0.5.
    truncation
        K, if `events` is not given. It should be over twice the number of clusters.
    """
    slots = truncation if events is None else events
    check_count("truncation" if events is None else "events", slots, 1, MOST_SLOTS)
    posts = Posts.of(data, {"time": time, "text": text, "collapse": collapse})
    coords = {"post": plain_labels(data.index[posts.rows]), "field": FIELDS}
    with pm.Model(coords=coords | {"token": range(len(posts.tokens))}) as model:
        if events is None:
            alpha = pm.Gamma("alpha", 1, 0.1)
            beta = pm.LogNormal("beta", np.log(0.1), 1, dims="field")
        else:
            alpha = pm.Data("alpha", 0.5 * events)
            beta = pm.Data("beta", np.full(len(FIELDS), 0.5), dims="field")
        event = Seating("event", alpha, slots, dims="post")
        pm.Deterministic("n_clusters", (slot_sizes(event, slots) > 0).sum())
        pm.Deterministic("n_large", (slot_sizes(event, slots) >= SMALLEST).sum())
        tokens = pm.Data("codes", posts.tokens, dims="token")
        layout = (pm.Data(f"{n}_of", getattr(posts, n), dims="token") for n in ("post", "field"))
        EventTokens("tokens", event, beta, posts.sizes, *layout, observed=tokens, dims="token")
    return model
