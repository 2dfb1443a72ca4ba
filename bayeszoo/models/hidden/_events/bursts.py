"""From clusters to events: a cluster that comes in separate bursts of days is several.

The likelihood cannot part two events that differ only in their day. One cluster with two days fits
them exactly as well as two clusters do, and learns their words once.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.stats import poisson

SMALLEST = 3
"""Fewer posts are not counted or shown as an event."""

_FALSE_ALARM = 0.01  # that an evenly spread cluster shows a burst
_TIMES_THE_MEAN, _ENOUGH = 5, 0.35  # a day is a peak at so many times the mean, or at this share
_FAR = 3  # days from any burst, beyond which a new post is not its cluster's event


def _least_peaks(sizes: np.ndarray, days: np.ndarray) -> np.ndarray:
    """For clusters of these sizes, the fewest posts that make a day stand out."""
    span = np.ptp(np.quantile(days, [0.01, 0.99])) + 1
    rare = np.maximum(
        poisson.isf(_FALSE_ALARM / span, sizes / span) + 1, _TIMES_THE_MEAN * sizes / span
    )
    return np.maximum(np.minimum(rare, _ENOUGH * sizes), SMALLEST)


def _gaps(days: np.ndarray, firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(firsts - days[:, None], days[:, None] - lasts), 0)


def _parts(days: np.ndarray, least: float) -> tuple[np.ndarray, list[tuple[float, float]]]:
    """One cluster's posts by part, and each part's first and last day, or NaN if it is standing."""
    seen, counts = np.unique(days, return_counts=True)
    peaks = seen[counts >= least]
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
        owners, spans = [], []
        for cluster, (own, least) in enumerate(
            zip(members, _least_peaks(sizes, days), strict=True)
        ):
            parts, found = _parts(days[own], least)
            labels[own] = len(spans) + parts
            owners += [cluster] * len(found)
            spans += found
        order = np.argsort(-np.bincount(labels), kind="stable")
        return cls(order.argsort()[labels], np.array(owners)[order], np.array(spans, float)[order])

    @property
    def count(self) -> int:
        """The events that are large enough to be shown, which come first."""
        return int((np.bincount(self.labels) >= SMALLEST).sum())

    def events_on(self, days: np.ndarray) -> np.ndarray:
        """By (day, cluster and then a new one): the event that a post would be in; -1 if new."""
        found = np.full((len(days), self.clusters.max() + 2), -1)
        for cluster in range(found.shape[1] - 1):
            own = np.flatnonzero(self.clusters == cluster)
            gaps = np.nan_to_num(_gaps(days, *self.spans[own].T), nan=1.5)
            found[:, cluster] = np.where(gaps.min(1) > _FAR, -1, own[gaps.argmin(1)])
        return found
