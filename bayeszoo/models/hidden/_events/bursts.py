"""From clusters to events: a cluster that comes in separate bursts of days is several.

The likelihood cannot part two events that differ only in their day. One cluster with two days fits
them exactly as well as two clusters do, and learns their words once.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import pdtrc

SMALLEST = 3
"""Fewer posts are not counted or shown as an event."""

_FALSE_ALARM = 0.01  # that an evenly spread cluster shows a burst
_TIMES_THE_MEAN, _ENOUGH = 5, 0.35  # a day is a peak at so many times the mean, or at this share
_STRAYS = 0.2
_FAR = 3  # days from any burst, beyond which a new post is not its cluster's event


def _peaks(seen: np.ndarray, counts: np.ndarray, span: float) -> np.ndarray:
    """The days that stand out from those of a cluster's posts that are not near a peak."""
    peaks, left = seen[:0], counts.sum()
    while counts.max() >= SMALLEST:
        chance = pdtrc(counts - 1, left / span)
        rare = (chance < _FALSE_ALARM / span) & (counts >= _TIMES_THE_MEAN * left / span)
        found = seen[(rare | (counts >= _ENOUGH * counts.sum())) & (counts >= SMALLEST)]
        if len(found) == len(peaks):
            break
        peaks = found
        # Some background is assumed, lest a large event's strays should stand out.
        left = max(counts[_gaps(seen, peaks, peaks).min(1) > 1].sum(), _STRAYS * counts.sum())
    return peaks


def _gaps(days: np.ndarray, firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(firsts - days[:, None], days[:, None] - lasts), 0)


def _parts(days: np.ndarray, span: float) -> tuple[np.ndarray, list[tuple[float, float]]]:
    """One cluster's posts by part, and each part's first and last day, or NaN if it is standing."""
    seen, counts = np.unique(days, return_counts=True)
    peaks = _peaks(seen, counts, span)
    if not len(peaks):
        centre = float(seen[counts.argmax()])
        dated = np.mean(abs(days - centre) <= 1) > 0.5
        return np.zeros(len(days), np.int64), [(centre, centre) if dated else (np.nan, np.nan)]
    breaks = np.diff(peaks) > 1
    firsts, lasts = peaks[np.r_[True, breaks]], peaks[np.r_[breaks, True]]
    gaps, spans = _gaps(days, firsts, lasts), list(zip(firsts, lasts, strict=True))
    if np.mean(between := gaps.min(1) > 1) < 1 / 3:
        return gaps.argmin(1), spans
    return np.where(between, len(spans), gaps.argmin(1)), [*spans, (np.nan, np.nan)]


class Bursts(NamedTuple):
    """Each post's event, numbered by size; and by event, its cluster and its span of days."""

    labels: np.ndarray
    clusters: np.ndarray
    spans: np.ndarray

    @classmethod
    def of(cls, clusters: np.ndarray, days: np.ndarray) -> Self:
        """From each post's cluster, counted from 0 without gaps, and its day as a number."""
        sizes, labels = np.bincount(clusters), np.empty(len(days), np.int64)
        members = np.split(clusters.argsort(kind="stable"), sizes.cumsum()[:-1])
        owners: list[int] = []
        spans: list[tuple[float, float]] = []
        span = np.ptp(np.quantile(days, [0.01, 0.99])) + 1
        for cluster, own in enumerate(members):
            parts, found = _parts(days[own], span)
            labels[own] = len(spans) + parts
            owners += [cluster] * len(found)
            spans += found
        order = np.argsort(-np.bincount(labels), kind="stable")
        return cls(order.argsort()[labels], np.array(owners)[order], np.array(spans, float)[order])

    @property
    def shown(self) -> int:
        """How many events are large enough to be shown; they come first."""
        return int((np.bincount(self.labels) >= SMALLEST).sum())

    def events_on(self, days: np.ndarray) -> np.ndarray:
        """By (day, cluster and then a new one): the event that a post would be in; -1 if new."""
        found = np.full((len(days), self.clusters.max() + 2), -1)
        for cluster in range(found.shape[1] - 1):
            own = np.flatnonzero(self.clusters == cluster)
            gaps = np.nan_to_num(_gaps(days, *self.spans[own].T), nan=1.5)
            found[:, cluster] = np.where(gaps.min(1) > _FAR, -1, own[gaps.argmin(1)])
        return found
