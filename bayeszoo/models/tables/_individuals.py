"""LOO, WAIC and k-fold for a table. The unit is an individual, and the work is by pattern."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.errors import InputError, check_count
from bayeszoo.inference import large
from bayeszoo.inference.graph import named_draws, over_draws, plain_labels
from bayeszoo.inference.kernels.mixture.summary import distinct_rows
from bayeszoo.inference.result import POINTWISE_CELLS, Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.inference.units import BLOCK_CELLS
from bayeszoo.models.tables._counts import count_name
from bayeszoo.models.tables._table import Patterns

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

MOST_INDIVIDUALS = 5_000_000
"""Past this many, no result has an entry for each individual."""


def count_draws(posterior: xr.Dataset) -> int:
    """Of all the chains together."""
    return posterior.sizes["chain"] * posterior.sizes["draw"]


def spaced(posterior: xr.Dataset, draws: int) -> xr.Dataset:
    """Every n-th draw of each chain, leaving at least so many `draws` if there are."""
    return posterior.isel(draw=slice(None, None, max(1, count_draws(posterior) // draws)))


def subsample(rng: np.random.Generator, counts: np.ndarray, size: int) -> np.ndarray:
    """The counts of `size` individuals drawn without replacement."""
    if counts.sum() < 10**9:  # NumPy's limit; past it the size is right to four digits
        return rng.multivariate_hypergeometric(counts, size)
    return rng.binomial(counts, size / counts.sum())


class IndividualFit(Fit):
    """A fit of a table, in which a cell with count n is n individuals."""

    _block_cells = BLOCK_CELLS  # draws times patterns in one call of `_log_probabilities`

    @cached_property
    def patterns(self) -> Patterns:
        """The distinct rows, with their counts and labels."""
        return Patterns.of(self.data, self.options)

    @property
    def individuals(self) -> int:
        """How many were fitted."""
        return int(self.patterns.counts.sum())

    @property
    def unit(self) -> str:
        """What LOO leaves out."""
        return "individual"

    @property
    def cells(self) -> int:
        """The size that sets a run's budget."""
        return self.patterns.codes.size

    def new_rows(self, rows: Any) -> pd.DataFrame:
        """See `Fit.new_rows`. An array need not have the counts."""
        if isinstance(rows, np.ndarray | list) and np.shape(rows)[1:] == self.patterns.items.shape:
            rows = pd.DataFrame(rows, columns=self.patterns.items)
        return super().new_rows(rows)

    def _log_probabilities(self, posterior: xr.Dataset, codes: np.ndarray) -> np.ndarray:
        """(draw, pattern), with the items at -1 summed out and the chains laid end to end."""
        raise NotImplementedError

    def _at(self, posterior: xr.Dataset, name: str) -> np.ndarray:
        """A variable under each draw of `posterior`, whether it was sampled or fixed."""
        draws = count_draws(posterior)
        if name in posterior:
            return posterior[name].values.reshape(draws, *posterior[name].shape[2:])
        return over_draws([self.model[name]], named_draws(self.model, posterior), draws)[0]

    def _pointwise_draws(self) -> xr.Dataset:
        """The draws that have every variable, the large ones included."""
        kept = self.idata.children.get(large.GROUP)
        return self._kept_draws if kept is None else self._kept_draws.assign(kept.to_dataset())

    def thinned(self, cells: int) -> xr.Dataset:
        """See `Fit.thinned`. No more patterns than the table can hold count as `cells`."""
        possible = np.prod([len(o) + 1.0 for o in self.patterns.outcomes[:64]])
        return spaced(
            self._pointwise_draws(), max(1000, POINTWISE_CELLS // int(min(cells, possible)))
        )

    @property
    def _forecaster(self) -> Self:
        """What scores new individuals: a model may integrate part of each draw out for this."""
        return self

    def score(self, rows: Any) -> pd.Series:
        """The log posterior predictive probability of one individual in each new row."""
        return Fit.score(self._forecaster, rows)

    def _blocks(self, posterior: xr.Dataset, codes: np.ndarray) -> Iterator[np.ndarray]:
        """`_log_probabilities` in blocks of (chain, draw, pattern)."""
        size = max(1, self._block_cells // count_draws(posterior))
        for start in range(0, len(codes), size):
            block = self._log_probabilities(posterior, codes[start : start + size])
            yield block.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """The log probability of each fitted individual, or of one individual in each of `rows`."""
        if rows is None:
            codes, place = self.patterns.codes, self.patterns.place[self._rows_of_individuals()]
        else:
            codes, place, _ = distinct_rows(self.patterns.like(rows))
        return Pointwise(self._blocks(posterior, codes), place)

    def _rows_of_individuals(self) -> np.ndarray:
        if self.individuals > MOST_INDIVIDUALS:
            raise InputError(
                f"This result has an entry for each of the {self.individuals:,} individuals, and "
                f"the limit is {MOST_INDIVIDUALS:,}."
            )
        return np.repeat(np.arange(len(self.data)), self.patterns.repeats)

    def units(self) -> xr.DataArray:
        """The individuals: labelled by their rows, or if those are cells, numbered beside them."""
        labels = plain_labels(self.data.index)[self._rows_of_individuals()]
        numbers = np.arange(len(labels))
        if self.options["weights"] is None:
            return xr.DataArray(numbers, {self.unit: labels}, self.unit)
        return xr.DataArray(numbers, {self.unit: numbers, "row": (self.unit, labels)}, self.unit)

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`. Rows or cells, items and levels may come in any order."""
        from bayeszoo.inference.comparison import fingerprints

        codes, places = self.patterns.alphabetical
        counts = self.patterns.counts[places.argsort()]
        return "each individual", fingerprints(np.column_stack([codes, counts]).reshape(1, -1))

    def _groups(self, patterns: np.ndarray, counts: np.ndarray) -> xr.DataArray:
        """Units that each stand for `counts` individuals of one of `patterns`, in rising order."""
        coords = {"pattern": (self.unit, patterns), "count": (self.unit, counts)}
        return xr.DataArray(np.arange(len(counts)), coords, self.unit)

    def _criterion_inputs(self) -> tuple[Any, Any, xr.DataArray, int]:
        codes, counts = self.patterns.codes, self.patterns.counts
        posterior, groups = self.thinned(len(codes)), self._groups(np.arange(len(codes)), counts)
        return self._blocks(posterior, codes), slice(None), groups, count_draws(posterior)

    def _expanded(self, grouped: "ELPDData") -> "ELPDData":
        """With terms for each individual, if they are not too many.

        `compare` reads `grouped`, which is in an order that all fits of these data share.
        """
        names = [name for name in ("elpd_i", "pareto_k") if getattr(grouped, name) is not None]
        fields = {}
        if self.individuals <= MOST_INDIVIDUALS:
            units, counts = self.units(), grouped.elpd_i["count"].values
            by_pattern = np.argsort(self.patterns.place[self._rows_of_individuals()], kind="stable")
            group = np.empty(units.size, int)
            group[by_pattern] = np.repeat(np.arange(len(counts)), counts)
            for name in names:
                fields[name] = units.copy(data=getattr(grouped, name).values[group]).rename(name)
        result = replace(grouped, **fields)
        order = self.patterns.alphabetical[1][grouped.elpd_i["pattern"]].argsort(kind="stable")
        result.grouped = replace(grouped, **{name: getattr(grouped, name)[order] for name in names})
        return result

    def loo(self) -> "ELPDData":
        """Leave out each individual, by Pareto-smoothed importance sampling."""
        return self._expanded(super().loo())

    def waic(self) -> "ELPDData":
        """The widely applicable information criterion, by individual."""
        return self._expanded(super().waic())

    @cached_property
    def _by_cell(self) -> Self:
        """This fit, as if its data had come as one counted row for each pattern."""
        patterns, name = self.patterns, count_name(self.patterns.items)
        data = patterns.table(patterns.codes, pd.RangeIndex(len(patterns.codes)))
        data = pd.concat([data, pd.Series(patterns.counts, name=name)], axis=1)
        recipe = replace(self.recipe, data=data, options=self.options | {"weights": name})
        return type(self)(recipe, self.model, self.idata, self.run)

    def _recounted(self, counts: np.ndarray) -> pd.DataFrame:
        """The data of `_by_cell` with other counts."""
        return self._by_cell.data.assign(**{self._by_cell.options["weights"]: counts})

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """Refit without each of `folds` random shares of the individuals."""
        from bayeszoo.inference.comparison import kfold_with
        from bayeszoo.inference.criteria import log_predictive

        check_count("folds", folds, 2, self.individuals)
        rng, codes = generator(random_seed), self.patterns.codes
        order = self.patterns.alphabetical[1].argsort()  # so that all fits share their folds
        left, dealt = self.patterns.counts[order], []
        for fold in range(folds):
            held = subsample(rng, left, left.sum() // (folds - fold))
            dealt += [(order[i], fold, held[i]) for i in np.flatnonzero(held)]
            left -= held
        pattern_of, fold_of, counts = np.array(sorted(dealt)).T

        def without(chosen: np.ndarray) -> pd.DataFrame:
            kept = self.patterns.counts.copy()
            kept[pattern_of[chosen]] -= counts[chosen]
            return self._recounted(kept)

        def score(fit: IndividualFit, chosen: np.ndarray) -> np.ndarray:
            scored, place = np.unique(pattern_of[chosen], return_inverse=True)
            blocks = fit._forecaster._blocks(fit.thinned(len(codes)), codes[scored])
            return log_predictive(blocks)[place]

        groups = self._groups(pattern_of, counts)
        return self._expanded(
            kfold_with(self._by_cell, groups, without, score, folds, rng, executor, fold_of)
        )
