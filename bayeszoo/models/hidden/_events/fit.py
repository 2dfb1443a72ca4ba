"""What can be asked of a fit of events."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.errors import InputError, check_count, choose, notify
from bayeszoo.inference import units
from bayeszoo.inference.diagnostics import BAND
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.kernels.events.gibbs import predict
from bayeszoo.inference.record import ARRAY_BYTES
from bayeszoo.inference.sampling import generator
from bayeszoo.models._partition import evenly
from bayeszoo.models.hidden._events import table as tables
from bayeszoo.models.hidden._events.bursts import SMALLEST, Bursts
from bayeszoo.models.hidden._events.posts import SEPARATOR, TOKENS, coded, is_usable
from bayeszoo.models.hidden._events.seated_fit import SeatedFit
from bayeszoo.style import short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

OTHER, NEW = -1, -2
"""In place of an event: a cluster that is not in the table, and one of the post's own."""

_JUDGES = 200  # draws behind the counts and the stability


def _days(table: pd.DataFrame) -> np.ndarray:
    return table[TOKENS["when"]].to_numpy(object).astype("datetime64[D]").astype(np.int64)


class EventFit(SeatedFit):
    """Fitted events: the clusters of the draw with the least Binder loss, cut into their bursts.

    They are numbered from 0 by size.
    """

    @cached_property
    def _draws(self) -> np.ndarray:
        return self._labels(self._pointwise_draws())

    @cached_property
    def _bursts(self) -> tuple[Bursts, list[Bursts]]:
        """Those of the chosen draw, and of some others."""
        days, draws = _days(self.data)[self._posts.rows], self._draws
        others = [Bursts.of(labels, days) for labels in draws[evenly(len(draws), _JUDGES)]]
        return Bursts.of(tables.least_binder_loss(draws), days), others

    @property
    def _point(self) -> np.ndarray:
        return self._bursts[0].labels

    @cached_property
    def _table(self) -> tuple[pd.DataFrame, np.ndarray]:
        table, typical = tables.described(self._posts, self._bursts[0])
        stability = tables.stability(self._point, self._bursts[1])[: len(table)]
        return table.assign(stability=stability), typical

    def events(self, samples: int = 1) -> pd.DataFrame:
        """Who, when, where and what, for each event of three posts or more.

        A token is shown if a fifth of the event's posts have it. A `standing` topic has no day
        that stands out. Events of one `cluster` have the same words. `stability` is the mean
        overlap (Jaccard's) with the best match in other draws. Last come `samples` of its texts.
        """
        check_count("samples", samples, 0, SMALLEST)
        table, typical = self._table[0].copy(), self._table[1]
        if self.options["text"] is not None:
            order = np.lexsort((-typical, self._point))
            firsts = np.searchsorted(self._point[order], table.index)
            for k in range(samples):
                texts = self.data[self.options["text"]].iloc[self._posts.rows[order[firsts + k]]]
                table["sample" + f"_{k + 1}" * (k > 0)] = texts.to_numpy()
        return table

    def posts(self) -> pd.DataFrame:
        """Every row's `event`, its `use` ("fitted", "copy" or "unusable") and its tokens.

        A copy has the event of its original. Unusable posts and tiny clusters have none.
        """
        place, count = self._posts.place, len(self._table[0])
        event = pd.Series(self._point[place], self.data.index, "Int64")
        use = np.where(place < 0, "unusable", "copy").astype(object)
        use[self._posts.rows] = "fitted"
        table = {"event": event.mask((place < 0) | (event >= count)), "use": use}
        for field, name in TOKENS.items():
            table[field] = self.data[name].map(lambda own: own.split(SEPARATOR) if own else [])
        return pd.DataFrame(table, self.data.index)

    def counts(self) -> pd.Series:
        """The posterior probability of each number of events, standing topics included."""
        counts = pd.Series([draw.shown for draw in self._bursts[1]], name="events")
        return counts.value_counts(normalize=True).sort_index().rename("probability")

    def _shares(self, table: pd.DataFrame) -> Iterator[np.ndarray]:
        """By draw, the posts' probabilities of each of the chosen draw's clusters, or a new one."""
        events = self._bursts[0]
        if 32 * len(table) * len(events.clusters) > ARRAY_BYTES:
            raise InputError(f"{len(table):,} posts are too many at once for so many events.")
        seatings = self._seatings(self._pointwise_draws(), table)
        for labels, seating in zip(self._draws, seatings, strict=True):
            shares = np.zeros((len(table), events.clusters.max() + 2))
            predict(*seating, self._matches(labels), shares)
            yield shares

    def _matches(self, labels: np.ndarray) -> np.ndarray:
        """For each cluster of a draw, the chosen draw's that holds most of it."""
        return tables.overlaps(labels, self._bursts[0].clusters[self._point]).argmax(1)

    def assign(self, rows: Any) -> pd.DataFrame:
        """Each new post's likeliest `event`, its `probability`, and that of a `new` one.

        What is left is the chance of the other events and of tiny clusters. `unseen` counts the
        post's tokens that no fitted post has, which speak for a new event. So does a day
        that is over three from all the bursts of its cluster.
        """
        table = self._tagged(rows)
        by_cluster = sum(self._shares(table), np.zeros(1)) / len(self._draws)
        bursts = self._bursts[0]
        shares = np.zeros((len(table), len(bursts.clusters) + 1))
        np.add.at(shares, (np.c_[: len(table)], bursts.events_on(_days(table))), by_cluster)
        best = np.where(np.arange(shares.shape[1]) < len(self._table[0]), shares, 0)
        (codes, post, field), _ = coded(table, known := self._posts.vocabularies)
        unseen = codes >= np.array([len(words) for words in known.values()])[field]
        found = {
            "event": pd.Series(best.argmax(1), table.index, "Int64").mask(best.max(1) == 0),
            "probability": best.max(1),
            "new": shares[:, -1],
            "unseen": np.bincount(post[unseen], minlength=len(table)),
        }
        if not (usable := is_usable(table)).all():
            notify(f"{(~usable).sum():,} posts have no entity, place or keyword, and get no event.")
        return pd.DataFrame(found, table.index).where(np.c_[usable] | (np.arange(4) == 3))

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of each post's `event`: -1 for one too small for the table, -2 for a new one."""
        posterior, rng = self._pointwise_draws(), generator(random_seed)
        table = self.data.iloc[self._posts.rows] if rows is None else self._tagged(rows)
        units.check_size("The predictions", posterior, len(table))
        bursts, days = self._bursts[0], _days(table)
        if rows is None:
            drawn = np.array([self._matches(labels)[labels] for labels in self._draws])
        else:
            shares = (own / own.sum(1, keepdims=True) for own in self._shares(table))
            drawn = np.array([rng.multinomial(1, own).argmax(1) for own in shares])
        events = np.take_along_axis(bursts.events_on(days).T, drawn, 0)
        events = np.where(events < 0, NEW, np.where(events < len(self._table[0]), events, OTHER))
        coords = {name: posterior[name] for name in ("chain", "draw")}
        values = events.reshape(posterior.sizes["chain"], -1, len(table))
        return xr.Dataset(
            {"event": ((*coords, "post"), values)}, coords | {"post": plain_labels(table.index)}
        )

    def plot(self, kind: str = "timeline", *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw the "timeline" of the `most` largest dated events, or the posterior "count"."""
        from bayeszoo.models.hidden._events.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        table, counts = self.events(0).drop(columns="cluster"), self._variable("n_large")
        low, middle, high = np.quantile(counts, [BAND[0], 0.5, BAND[1]], method="nearest")
        standing = int(table.pop("standing").sum())
        lines = [
            f"{middle} clusters of {SMALLEST} posts or more (89% interval {low} to {high}). Cut "
            f"into bursts of days, they make {len(table) - standing} dated events and "
            f"{standing} standing topics.",
            self._posts.left_out(),
        ]
        shown = table.head(15)
        shown["when"] = shown["when"].dt.strftime("%Y-%m-%d").fillna("standing")
        for field, width in {"who": 22, "where": 12, "what": 26}.items():
            shown[field] = [short(text, width) for text in shown[field]]
        return [line for line in lines if line], shown
