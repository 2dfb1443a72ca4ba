"""A fit to posts: their likelihood given one another, and their simulation."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.inference import large, units
from bayeszoo.inference.diagnostics import Truncation
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.kernels.events.gibbs import predict
from bayeszoo.inference.kernels.events.state import Corpus, Events, empty_events, seat_all
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.models.hidden._events.dates import posting_days
from bayeszoo.models.hidden._events.posts import TOKENS, Posts, coded
from bayeszoo.models.hidden._events.tagging import tagged

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_DRAWS = 1000  # behind pointwise results, each of which costs a sweep


class SeatedFit(Fit):
    """The hooks of `latent_event`. A unit is a fitted post, scored given the others' events."""

    large = ("event",)

    @property
    def unit(self) -> str:
        """What LOO leaves out."""
        return "post"

    @cached_property
    def _posts(self) -> Posts:
        return Posts.of(self.data, self.options)

    @property
    def cells(self) -> int:
        """See `Fit.cells`."""
        return len(self._posts.tokens)

    def quantities(self) -> xr.Dataset:
        """The numbers of clusters, the concentrations and the log likelihood."""
        found, stats = super().quantities(), self.idata["sample_stats"].to_dataset()
        return found.assign(stats[[name for name in stats if name == "log_likelihood"]])

    def truncation(self) -> Truncation | None:
        """It binds once over half the slots are in use."""
        if self.options["events"] is not None:
            return None
        slots = self.options["truncation"]
        return Truncation(slots, float((self._variable("n_clusters") > slots / 2).mean()))

    def _pointwise_draws(self) -> xr.Dataset:
        kept = self._kept_draws
        every = -(-kept.sizes["chain"] * kept.sizes["draw"] // _DRAWS)
        return kept.isel(draw=slice(None, None, every))

    def thinned(self, cells: int) -> xr.Dataset:
        """The draws whose events were kept, or every few of those."""
        return self._pointwise_draws()

    def _labels(self, posterior: xr.Dataset) -> np.ndarray:
        """(draw, post), with each draw's events numbered from 0."""
        kept = self.idata[large.GROUP]["event"].sel(
            chain=posterior["chain"], draw=posterior["draw"]
        )
        draws = np.asarray(kept).reshape(-1, kept.shape[-1])
        return np.array([((np.bincount(d) > 0).cumsum() - 1).astype(d.dtype)[d] for d in draws])

    def _tagged(self, rows: Any) -> pd.DataFrame:
        table = self.new_rows(rows)
        done = set(TOKENS.values()) <= set(table.columns)
        return table if done else tagged(table, self.options, self._posts)

    def _seatings(
        self, posterior: xr.Dataset, table: pd.DataFrame | None
    ) -> Iterator[tuple[Corpus, Events, np.ndarray]]:
        """By draw, the first arguments of the kernel `predict`, for fitted posts or new ones."""
        posts, count = self._posts, len(self._posts.rows)
        layout, wanted = np.array(posts[:3]), np.arange(count)
        if table is not None:
            layout = np.hstack([layout, coded(table, posts.vocabularies)[0] + [[0], [count], [0]]])
            wanted = count + np.arange(len(table))
        corpus = Corpus.of(layout[0], layout[1], layout[2], posts.sizes, int(wanted[-1]) + 1)
        events = empty_events(corpus, self.options["events"] or self.options["truncation"])
        labels, at = np.full(wanted[-1] + 1, -1), self._positions(posterior)
        draws = self._labels(posterior), self._variable("alpha")[at], self._variable("beta")[at]
        for labels[:count], events.alpha[:], events.beta[:] in zip(*draws, strict=True):
            seat_all(corpus, events, labels)
            yield corpus, events, wanted

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """See `Fit.pointwise`."""
        table = None if rows is None else self._tagged(rows)
        count = len(self._posts.rows if table is None else table)
        units.check_size("The pointwise log likelihood", posterior, count)
        logs = np.empty((posterior.sizes["chain"], posterior.sizes["draw"], count))
        for own, seating in zip(
            logs.reshape(-1, count), self._seatings(posterior, table), strict=True
        ):
            own[:] = predict(*seating, np.zeros(0, np.int64), np.zeros((0, 0)))
        return Pointwise(iter(np.array_split(logs, -(-logs.size // units.BLOCK_CELLS), axis=-1)))

    def perplexity(self, rows: Any) -> float:
        """Of held-out posts: `exp` of minus their mean log `score` per token."""
        table = self._tagged(rows)
        return float(np.exp(-self.score(table).sum() / coded(table, {})[0].shape[1]))

    def units(self) -> xr.DataArray:
        """The fitted posts' labels."""
        labels = plain_labels(self.data.index[self._posts.rows])
        return xr.DataArray(np.arange(len(labels)), {self.unit: labels}, self.unit)

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        from bayeszoo.inference.comparison import fingerprints

        return "each post's tokens", fingerprints(np.array(self._posts[:3], float))

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """Cross-validation by refitting without each of `folds` random shares of the posts."""
        from bayeszoo.inference.comparison import kfold_with

        table = self.data.iloc[self._posts.rows]

        def score(fit: Fit, chosen: np.ndarray) -> np.ndarray:
            return fit.score(table[chosen]).to_numpy()

        return kfold_with(
            self, self.units(), lambda out: table[~out], score, folds, random_seed, executor
        )

    def periods(self) -> pd.Series:
        """The day on which each fitted post was made."""
        days = posting_days(self.data, self.options["time"], self.options["zone"])
        return days.where(np.isin(np.arange(len(days)), self._posts.rows))

    def one_step(self, later: pd.DataFrame) -> None:
        """None, since a day's posts change the events' words, which no draw holds."""

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """Posts as long as random ones of the table, with words and days dealt at random."""
        posts = Posts.of(table, options)
        new = table.iloc[rng.choice(posts.rows, rows)].reset_index(drop=True)
        layout = coded(new, {})[0]
        new[options["time"]] = posting_days(new, options["time"], options["zone"])
        return _written(new, options, rng.integers(posts.sizes[layout[2]]), layout, posts)

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """See `Fit.simulated`."""
        posts = Posts.of(table, options)
        new = _written(table.iloc[posts.rows], options, drawn["tokens"], np.array(posts[:3]), posts)
        return new.drop(columns=list(TOKENS.values()))


def _written(
    table: pd.DataFrame,
    options: Mapping[str, Any],
    codes: np.ndarray,
    layout: np.ndarray,
    posts: Posts,
) -> pd.DataFrame:
    """`table` with these tokens, also as lists or as a text that the extractor reads back."""
    new, lists = table.copy(), {}
    for place, (field, words) in enumerate(posts.vocabularies.items()):
        own = layout[2] == place
        ends = np.searchsorted(layout[1, own], np.arange(1, len(new)))
        lists[field] = [part.tolist() for part in np.split(words.to_numpy()[codes[own]], ends)]
        new[TOKENS[field]] = ["|".join(own) for own in lists[field]]
    new[options["time"]] = pd.to_datetime(new[TOKENS["when"]])
    for key, field in {"entities": "who", "places": "where", "keywords": "what"}.items():
        if options[key] is not None:
            new[options[key]] = pd.Series(lists[field], new.index, object)
    if options["text"] is not None:
        parts = enumerate(zip(lists["who"], lists["where"], lists["what"], strict=True))
        new[options["text"]] = [
            ", ".join([f"{i}", *who, *where, *what]) for i, (who, where, what) in parts
        ]
    return new
