"""Predictions, scores and simulation, by row or by group."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayeszoo.distributions.log_draws import draw_states
from bayeszoo.errors import InputError
from bayeszoo.inference import units
from bayeszoo.inference.batches import order_rates
from bayeszoo.inference.graph import named_draws, over_draws, plain_labels
from bayeszoo.inference.kernels.batches.panjer import some_order
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.economics._batches.book import Book, Rows
from bayeszoo.models.economics._batches.draws import Draws
from bayeszoo.models.economics._batches.resolve import ROLES
from bayeszoo.models.mixtures._groups import Groups
from bayeszoo.models.regression._design import distinct_rows

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_PASSES = 30  # over the rows, to integrate a group's effect


def _parameters(
    model: pm.Model, posterior: xr.Dataset, book: Book, order: int | None
) -> tuple[Draws, np.ndarray | None]:
    """The draws, and the log prior of k if that has yet to be drawn."""
    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    given = named_draws(model, posterior)

    def value(name: str, absent: float, size: int = 1) -> np.ndarray:
        if name not in model.named_vars:
            return np.full((count, size), absent)
        return over_draws([model[name]], given, count)[0].reshape(count, -1)

    slopes, weights = value("coefficients", 0.0, 0), value("weights", 1.0, order or 1)
    draws = Draws(
        intercept=value("baseline", 0.0) - (slopes @ book.centre)[:, None],
        coefficients=slopes,
        effects=value("effects", 0.0),
        tau=value("tau", 0.0),
        rates=weights / (weights @ np.arange(1, weights.shape[1] + 1))[:, None],
        heterogeneity=value("heterogeneity", 0.0),
        mean_claim=value("mean_claim", 1.0),
        claim_shape=value("claim_shape", 1.0),
    )
    with np.errstate(divide="ignore"):
        return draws, np.log(value("order_prior", 1.0)) if "order" in model.coords else None


class RowsFit(Fit):
    """A unit is a row, or if there are groups a whole group, with its effect integrated out."""

    @cached_property
    def book(self) -> Book:
        """How the columns were read."""
        return Book.of(self.data, *(self.options[role] for role in ROLES))

    @cached_property
    def _rows(self) -> Rows:
        return self.book.read(self.data)

    @cached_property
    def _sampled(self) -> tuple[Draws, np.ndarray | None]:
        posterior = self.idata["posterior"].to_dataset()
        return _parameters(self.model, posterior, self.book, self.options["order"])

    @cached_property
    def _order_chances(self) -> np.ndarray | None:
        """By (draw, order), given the draw and all the counts; None unless k is unknown."""
        (draws, prior), rows = self._sampled, self._rows
        if prior is None:
            return None
        means = (own for part in draws.split(len(self.data)) for own in part.means(rows))
        pairs = zip(means, prior, strict=True)
        return np.array([some_order(mean, own.copy(), rows.counts)[2] for mean, own in pairs])

    @cached_property
    def _draws(self) -> Draws:
        if self._order_chances is None:
            return self._sampled[0]
        with np.errstate(divide="ignore"):
            k = 1 + draw_states(self._rng(0), np.log(self._order_chances))
        return self._sampled[0]._replace(rates=order_rates(k))

    @property
    def unit(self) -> str:
        """See `Fit.unit`."""
        return "group" if self.book.groups else "row"

    def units(self) -> xr.DataArray:
        """See `Fit.units`."""
        labels = plain_labels((self.book.groups or self.data).index)
        return xr.DataArray(np.arange(len(labels)), {self.unit: labels}, self.unit)

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        from bayeszoo.inference.comparison import fingerprints

        rows, measure = self._rows, f"each {self.unit}"
        columns = [rows.counts, *[rows.members] * bool(self.book.groups)]
        if self.book.claims is not None:
            columns, measure = [*columns, rows.paid], f"{measure} with its amounts"
        return measure, fingerprints(np.array(columns, float))

    def thinned(self, cells: int) -> xr.Dataset:
        """See `Fit.thinned`."""
        return super().thinned(max(cells, _PASSES * len(self.data)) if self.book.groups else cells)

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """A group's is given each draw's own k. Among new rows, a fitted group keeps its effect."""
        draws = self._draws.at(at_draws := self._positions(posterior))
        read = self._rows if rows is None else self.book.read(rows)
        shape = posterior.sizes["chain"], posterior.sizes["draw"], -1
        size = max(1, units.BLOCK_CELLS // len(draws.tau))
        if not self.book.groups:
            alike = [*read.x.T, read.exposure, read.counts, read.paid]
            place, first = distinct_rows(alike, len(read.counts))
            parts = (read.at(first[at : at + size]) for at in range(0, len(first), size))
            chances = None if self._order_chances is None else self._order_chances[at_draws]
            terms = (draws.by_row(part, chances, fitted=rows is None) for part in parts)
            return Pointwise((block.reshape(shape) for block in terms), place)
        if "tau" not in self.model.named_vars and (
            rows is None or read.members.max() >= draws.known
        ):
            raise InputError("With tau replaced through `priors`, a new group has no likelihood.")
        if rows is None:
            read = read._replace(members=read.members + draws.known)
        order = np.argsort(read.members, kind="stable")
        found, starts = np.unique(read.members[order], return_index=True)
        edges = [*starts[np.unique(starts // size, return_index=True)[1]], len(order)]

        def blocks() -> Iterator[np.ndarray]:
            for start, stop in pairwise(edges):
                part = read.at(order[start:stop])
                terms = [some.by_group(part) for some in draws.split(stop - start)]
                yield np.concatenate(terms).reshape(shape)

        own = self.book.groups if rows is None else Groups.of(rows, self.options["group"])
        first = np.unique(own.codes, return_index=True)[1]
        return Pointwise(blocks(), np.searchsorted(found, read.members[first]))

    def score(self, rows: Any) -> pd.Series:
        """The log posterior predictive density of each new row, or of each group's new rows."""
        from bayeszoo.inference.criteria import log_predictive

        rows = self.new_rows(rows)
        blocks, place = self.pointwise(self.thinned(len(rows)), rows)
        labels = Groups.of(rows, self.options["group"]) if self.book.groups else rows
        return pd.Series(log_predictive(blocks)[place], labels.index, name="score")

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """See `Fit.kfold`. Groups are left out whole."""
        from bayeszoo.inference.comparison import kfold_by

        unit_of = self._rows.members if self.book.groups else np.arange(len(self.data))
        return kfold_by(self, self.units(), unit_of, type(self).score, folds, random_seed, executor)

    def one_step(self, later: pd.DataFrame) -> np.ndarray:
        """Given each draw's own k: with it summed out, the rows would not be independent."""
        posterior, read = self.thinned(len(later)), self.book.read(later)
        units.check_size("The pointwise log likelihood", posterior, len(later))
        parts = self._draws.at(self._positions(posterior)).split(len(later))
        return np.concatenate([own.by_row(read, None, fitted=False) for own in parts])

    def lfo(
        self, start: Any = None, *, time: Any = None, random_seed: Any = 0, executor: Any = None
    ) -> "ELPDData":
        """See `Fit.lfo`."""
        if self.book.groups:
            raise InputError("Leave-future-out scores rows, but this fit's unit is the group.")
        return super().lfo(start, time=time, random_seed=random_seed, executor=executor)

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of each row's "count" and, if amounts were fitted, of the total "paid".

        Within a draw, the rows of a new group share one effect from the groups' population.
        """
        table, rng = self.data if rows is None else self.new_rows(rows), generator(random_seed)
        units.check_size("The predictions", self.idata["posterior"].to_dataset(), 2 * len(table))
        read, draws = self.book.read(table, outcomes=False), self._draws
        parts = draws.split(len(table))
        counts = [own.counts(rng, own.mixed(rng, own.means(read, rng))) for own in parts]
        drawn = {"count": np.concatenate(counts)}
        if self.book.claims is not None:
            drawn["paid"] = draws.paid(rng, drawn["count"])
        labels = plain_labels(table.index)
        return xr.Dataset({name: self._by_draw(x, row=labels) for name, x in drawn.items()})

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """The table's rows in a random order, again and again."""
        order = rng.permutation(len(table))
        if options["claims"] is not None:  # an amount is needed to scale its prior
            first = np.argmax(pd.to_numeric(table[options["claims"]]).to_numpy()[order] > 0)
            order = np.roll(order, -first)
        return table.iloc[np.resize(order, rows)].reset_index(drop=True)

    @classmethod
    def generated(
        cls, recipe: Recipe, model: pm.Model, truth: xr.Dataset, rng: np.random.Generator
    ) -> pd.DataFrame:
        """New counts, and amounts to match them. An unknown k is drawn from its prior."""
        table, options = recipe.data.copy(), recipe.options
        book = Book.of(table, *(options[role] for role in ROLES))
        one = truth.expand_dims(("chain", "draw"))
        draws, prior = _parameters(model, one, book, options["order"])
        if prior is not None:
            draws = draws._replace(rates=order_rates(1 + draw_states(rng, prior)))
        counts = draws.counts(rng, draws.mixed(rng, draws.means(book.read(table, outcomes=False))))
        table[book.outcome] = counts[0]
        if book.claims is not None:
            table[book.claims] = draws.paid(rng, counts)[0]
        return table
