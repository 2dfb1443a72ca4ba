"""A fit to series: its likelihood by subject and by step, and its simulations."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.clock import times
from bayeszoo.distributions.hidden_layers import draw_series
from bayeszoo.errors import InputError
from bayeszoo.inference import units
from bayeszoo.inference.graph import named_draws, over_draws, plain_labels
from bayeszoo.inference.kernels.layers.stack import filtered, infer
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.inference.steps.forms import parameters
from bayeszoo.models.hidden._layers.draws import Stacks
from bayeszoo.models.hidden._layers.visits import Visits, in_order, normal_columns

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_DIMS = ("chain", "draw", "subject", "row")


def labelled_cells(options: Mapping[str, Any], cells: np.ndarray) -> dict[Any, np.ndarray]:
    """From (..., column) to each column's values, or labels."""
    names = [*normal_columns(options), *options["levels"]]
    found = dict(zip(names, np.moveaxis(cells, -1, 0), strict=True))
    for name, levels in options["levels"].items():
        found[name] = plain_labels(levels)[found[name].astype(int)]
    return found


class SeriesFit(Fit):
    """The hooks of `deep_dynamic_network`. A unit is a subject, with all its states summed out."""

    @property
    def unit(self) -> str:
        """What LOO leaves out."""
        return "subject"

    @cached_property
    def visits(self) -> Visits:
        """The fitted rows on their grid."""
        return Visits.of(self.data, self.options)

    def _table(self, rows: Any) -> pd.DataFrame:
        """The fitted rows, or new ones, which need not have an outcome."""
        if rows is None:
            return self.data
        table, outcome = self.new_rows(rows), self.options["outcome"]
        if (time := self.options["time"]) is not None:
            dated = [times(own, time).dtype.kind in "Mm" for own in (self.data, table)]
            if dated[0] != dated[1]:
                kind = "dates" if dated[0] else "numbers"
                raise InputError(f"Column {time!r} must hold {kind}, as it did in the fit.")
        absent = outcome not in (None, *table.columns)
        return table.reindex(columns=[*table.columns, outcome]) if absent else table

    def _place(self, name: Any) -> int:
        """Of a column among the cells."""
        return [*normal_columns(self.options), *self.options["levels"]].index(name)

    def _stacks(self, posterior: xr.Dataset) -> Stacks:
        mu, sigma, profiles, sizes, rounding, _, _, *chains = parameters(self.model["y"])
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        mu, sigma, profiles, rounding, *chains = over_draws(
            [mu, sigma, profiles, rounding, *chains], named_draws(self.model, posterior), count
        )
        depth, sd = len(chains) // 2, np.hypot(sigma, rounding[:, None])
        stacks = Stacks(chains[:depth], chains[depth:], mu, sd, profiles, sizes.data)
        return stacks.ordered(self._place(self.options["marker"]))

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """See `Fit.pointwise`."""
        series = (self.visits if rows is None else Visits.of(rows, self.options)).series()
        stacks, shape = list(self._stacks(posterior)), (posterior.sizes["chain"], -1)

        def blocks() -> Iterator[np.ndarray]:
            size = max(1, units.BLOCK_CELLS // len(stacks))
            for first in range(0, len(series.edges) - 1, size):
                part = series.part(first, first + size)
                terms = [np.add.reduceat(infer(part, s, False)[1], part.edges[:-1]) for s in stacks]
                yield np.reshape(terms, (*shape, len(terms[0])))

        return Pointwise(blocks())

    def units(self) -> xr.DataArray:
        """The subjects."""
        if len(subjects := self.visits.subjects) < 2:
            raise InputError(
                "One series has no subject to leave out, and its steps are not independent; judge "
                "its forecasts by fit.lfo(), or ic='lfo' in compare."
            )
        return xr.DataArray(
            np.arange(len(subjects)), {self.unit: plain_labels(subjects)}, self.unit
        )

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        from bayeszoo.inference.comparison import fingerprints

        columns = np.vstack([self.visits.subject, *self.visits.cells.T])
        return "each subject's series", fingerprints(columns)

    def score(self, rows: Any) -> pd.Series:
        """The log posterior predictive density of each subject's whole series in `rows`."""
        from bayeszoo.inference.criteria import log_predictive

        table = self._table(rows)
        subjects, labels, _ = in_order(table, self.options)
        terms = log_predictive(self.pointwise(self.thinned(len(self.data)), table).blocks)
        met = pd.unique(subjects)
        return pd.Series(terms[met], labels[met], name="score")

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """Cross-validation by refitting without each of `folds` random shares of the subjects."""
        from bayeszoo.inference.comparison import kfold_by

        def score(fit: SeriesFit, rows: pd.DataFrame) -> pd.Series:
            return fit.score(rows).loc[in_order(rows, self.options)[1]]

        own = self.visits.by_row(self.visits.subject)
        return kfold_by(self, self.units(), own, score, folds, random_seed, executor)

    def periods(self) -> pd.Series:
        """For each row, the earliest time in its step of the grid."""
        steps = self.visits.by_row(self.visits.periods)
        earliest = in_order(self.data, self.options)[2].groupby(steps).min()
        # Subjects' own grids are offset, so a later step could begin before an earlier one.
        if not (earliest.is_monotonic_increasing and earliest.is_unique):
            return pd.Series(steps, self.data.index)
        return earliest[steps].set_axis(self.data.index)

    def one_step(self, later: pd.DataFrame) -> np.ndarray:
        """See `Fit.one_step`. A second visit in one step is scored given the first too."""
        visits = Visits.of(pd.concat([self.data, later]), self.options)
        series, posterior = visits.series(), self.thinned(len(visits.rows))
        wanted = visits.rows.argsort()[len(self.data) :]
        units.check_size("The pointwise log likelihood", posterior, len(later))
        return np.array([filtered(series, stack)[1][wanted] for stack in self._stacks(posterior)])

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of new subjects' series, at the visits in `rows`, whose values are not used.

        To go on from what a subject has shown so far, use `forecast`.
        """
        table = self._table(rows)
        keys = table.drop(columns=self.options["columns"], errors="ignore")
        visits = Visits.of(keys.reindex(columns=self.data.columns), self.options)
        posterior, rng = self.idata["posterior"].to_dataset(), generator(random_seed)
        units.check_size("The predictions", posterior, visits.cells.size)
        stacks = self._stacks(posterior)
        layout = visits.sizes, np.zeros(1), visits.by_row(visits.slices), visits.follows
        draws = (stacks[i] for i in range(len(stacks)))
        cells = [
            draw_series(rng, d.mu, d.sd, d.profiles, *layout, *d.starts, *d.moves) for d in draws
        ]
        subjects = plain_labels(visits.subjects)[visits.by_row(visits.subject)]
        columns = labelled_cells(self.options, np.array(cells))
        drawn = xr.Dataset(
            {
                f"{n}_" if n in _DIMS else n: self._by_draw(v, subject=subjects)
                for n, v in columns.items()
            }
        )
        return drawn.assign_coords(row=("subject", plain_labels(table.index)))

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """So many visits, on the schedules of random subjects; of one series, its first."""
        visits = Visits.of(table, options)
        if options["subject"] is None:
            if rows > len(table):
                raise InputError(
                    f"One series can be simulated at its {len(table):,} times at most."
                )
            return table.iloc[visits.rows[:rows]]
        schedules = np.split(visits.rows, np.flatnonzero(np.diff(visits.subject)) + 1)
        chosen = [schedules[i] for i in rng.integers(len(schedules), size=rows)]
        new = table.iloc[np.concatenate(chosen)[:rows]].reset_index(drop=True)
        subjects = np.repeat(np.arange(rows), [len(own) for own in chosen])
        new[options["subject"]] = subjects[:rows] + 1
        return new

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """See `Fit.simulated`."""
        columns = labelled_cells(options, Visits.of(table, options).by_row(drawn["y"]))
        table = table.copy()
        for name, values in columns.items():
            table[name] = values
        return table
