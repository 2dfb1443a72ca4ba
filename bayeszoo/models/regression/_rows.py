"""The hooks by which a fit of a graph on patterns answers for the table's rows."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.inference.graph import named_draws, over_draws, plain_labels
from bayeszoo.inference.quadrature import MOST_EFFECTS
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.inference.units import check_size
from bayeszoo.models.regression._design import Design, Patterns, distinct_rows
from bayeszoo.models.regression._outcome import row_weights
from bayeszoo.models.regression._predictor import Predictor, share_out


class RowFit(Fit):
    """Prediction, scores and simulation, by row."""

    @cached_property
    def design(self) -> Design:
        """How the columns were read."""
        return Design.of(self.data, self.options)

    @cached_property
    def _patterns(self) -> Patterns:
        return self.design.patterns(self.data)

    @cached_property
    def _counts(self) -> np.ndarray:
        return self.design.outcome.fitted(self.data)

    @property
    def cells(self) -> int:
        """See `Fit.cells`."""
        return len(self._patterns.x) * (len(self.design.terms) + 1)

    @property
    def unit(self) -> str:
        """A row of the table, whatever rows it was added to."""
        return "row"

    def units(self) -> xr.DataArray:
        """See `Fit.units`."""
        return xr.DataArray(
            np.arange(len(self.data)), {"row": plain_labels(self.data.index)}, "row"
        )

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        from bayeszoo.inference.comparison import fingerprints

        return "each row's counts", fingerprints(self._counts.T.astype(float))

    def _predictor(self, posterior: xr.Dataset) -> Predictor:
        model, width = self.model, len(self.design.outcome.labels) - 1
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        names = [n for n in ("baseline", "coefficients", "effects", "tau") if n in model.named_vars]
        given = named_draws(model, posterior)
        values = dict(zip(names, over_draws([model[n] for n in names], given, count), strict=True))

        def shaped(name: str, size: int) -> np.ndarray:
            return values.get(name, np.zeros(count * size * width)).reshape(count, size, width)

        trials = self._patterns.total(self._counts).sum(1)
        return Predictor(
            baseline=shaped("baseline", 1)[:, 0],
            coefficients=shaped("coefficients", len(self.design.terms)),
            effects=shaped("effects", len(self.design.groups or [0])),
            tau=None if "z" in self.recipe.priors else values.get("tau"),
            centre=self.design.standards(self._patterns.x, trials)[0],
            probit=self.options["link"] == "probit",
        )

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """A row alone in its group, or in a new one, has the group's effect integrated out."""
        predictor = self._predictor(posterior)
        x, members, place = self._patterns if rows is None else self.design.patterns(rows)
        counts = self.design.outcome.counts(self.data if rows is None else rows)
        if rows is None and predictor.tau is not None and counts.shape[1] - 1 <= MOST_EFFECTS:
            sizes = np.bincount(members[place], row_weights(self.data))
            members = np.where(sizes[members] == 1, -1, members)
        alike, first = distinct_rows([place, *counts.T], len(place))
        blocks = (
            predictor.log_likelihood(x[place[at]], members[place[at]], counts[at].astype(float))
            for at in (first[block] for block in predictor.blocks(len(first)))
        )
        shape = posterior.sizes["chain"], posterior.sizes["draw"], -1
        return Pointwise((block.reshape(shape) for block in blocks), alike)

    def _chances(self, rows: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        posterior, labels = self.idata["posterior"].to_dataset(), self.design.outcome.labels
        check_size("The predictions", posterior, len(rows) * len(labels))
        patterns = self.design.patterns(rows)
        blocks = list(self._predictor(posterior).chances(patterns, rng))
        return np.concatenate(blocks, axis=1)[:, patterns.place]

    def _by_row(self, values: np.ndarray, rows: pd.DataFrame) -> xr.DataArray:
        """Label (draw, row, outcome) values. Of two outcomes only the successes are kept."""
        row, labels = plain_labels(rows.index), self.design.outcome.labels
        if len(labels) == 2:
            return self._by_draw(values[..., 0], row=row)
        return self._by_draw(values, row=row, outcome=plain_labels(labels))

    def rates(self, rows: Any = None, *, random_seed: Any = None) -> xr.DataArray:
        """Draws of the chance of a success, or of each outcome, for `rows` or the fitted ones.

        Within a draw, the rows of a new group share one effect from the groups' population.
        """
        rows = self.data if rows is None else self.new_rows(rows)
        return self._by_row(self._chances(rows, generator(random_seed)), rows).rename("rate")

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of the successes "y" in each row's trials, or of each outcome's count."""
        rows, rng = self.data if rows is None else self.new_rows(rows), generator(random_seed)
        trials = self.design.outcome.totals(rows)
        return xr.Dataset(
            {"y": self._by_row(rng.multinomial(trials, self._chances(rows, rng)), rows)}
        )

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """The table's rows in a random order, again and again."""
        return table.iloc[np.resize(rng.permutation(len(table)), rows)].reset_index(drop=True)

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """Each pattern's counts, shared out among its rows."""
        design = Design.of(table, options)
        place, left = design.patterns(table).place, design.outcome.totals(table)
        wanted = drawn["y"].reshape(len(drawn["y"]), -1).astype(np.int64)
        rng, counts = np.random.default_rng(wanted.sum(0)), []  # seeded, then, by the user's seed
        for column in wanted.T[: len(design.outcome.labels) - 1]:
            counts.append(share_out(rng, column, left, place))
            left = left - counts[-1]
        return design.outcome.written(table, np.column_stack([*counts, left]))
