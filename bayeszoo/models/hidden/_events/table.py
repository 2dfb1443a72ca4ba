"""From draws of the posts' events to one table of events."""

import numpy as np
import pandas as pd
from scipy import sparse

from bayeszoo.models._partition import by_size, evenly
from bayeszoo.models.hidden._events.bursts import Bursts
from bayeszoo.models.hidden._events.posts import FIELDS, Posts

FILLED = 0.2
"""A token is shown only if this share of its event's posts have it."""

_CANDIDATES, _JUDGES = 24, 100
_LEADING = {"who": 3, "when": 1, "where": 2, "what": 5}


def overlaps(labels: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The posts that each event of one partition has in common with each of another."""
    width = int(other.max()) + 1
    cells = labels.astype(np.int64) * width + other
    return np.bincount(cells, minlength=(int(labels.max()) + 1) * width).reshape(-1, width)


def least_binder_loss(draws: np.ndarray) -> np.ndarray:
    """The one of some (draw, post) labels that disagrees least with others, over pairs of posts."""
    judges = draws[evenly(len(draws), _JUDGES)]

    def loss(labels: np.ndarray) -> float:
        shared = np.mean([np.square(overlaps(labels, other)).sum() for other in judges])
        return np.square(np.bincount(labels)).sum() - 2 * shared

    return by_size(min(draws[evenly(len(draws), _CANDIDATES)], key=loss))


def stability(labels: np.ndarray, draws: list[Bursts]) -> np.ndarray:
    """Each event's Jaccard index with its best match, averaged over draws."""
    best = []
    for other in draws:
        shared = overlaps(labels, other.labels)
        best.append((shared / (shared.sum(1, keepdims=True) + shared.sum(0) - shared)).max(1))
    return np.mean(best, axis=0)


def described(posts: Posts, events: Bursts) -> tuple[pd.DataFrame, np.ndarray]:
    """The events' leading tokens and sizes, and how typical each post is of its own."""
    labels, count = events.labels, events.shown
    sizes, table, typical = np.bincount(labels), {}, np.zeros(len(labels))
    members = sparse.csr_array((1 / sizes[labels], (labels, np.arange(len(labels)))))
    for place, field in enumerate(FIELDS):
        post, tokens = (part[posts.field == place] for part in (posts.post, posts.tokens))
        has = sparse.csr_array((post >= 0, (post, tokens)), (len(labels), posts.sizes[place]))
        shares, leading = members @ has, []
        if len(post):
            typical += np.bincount(post, shares[labels[post], tokens] - FILLED, len(labels))
        for event in range(count):
            span = slice(*shares.indptr[event : event + 2])
            codes, values = shares.indices[span], shares.data[span].round(9)
            order = np.lexsort((codes, -values))[: _LEADING[field]]
            order = order[values[order] >= FILLED * (field != "when")]
            leading.append(", ".join(posts.vocabularies[field][codes[order]]))
        table[field] = pd.array(leading, "str")
    standing = np.isnan(events.spans[:count, 0])
    frame = pd.DataFrame(table).assign(size=sizes[:count], standing=standing)
    frame["when"] = pd.to_datetime(frame["when"]).mask(standing)
    return frame.assign(cluster=events.clusters[:count]).rename_axis("event"), typical
