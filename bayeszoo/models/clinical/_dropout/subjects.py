"""The subject as the unit of a `dropout_shrinkage` fit: scores, predictions and simulation."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayeszoo.errors import check_count
from bayeszoo.inference import units
from bayeszoo.inference.comparison import fingerprints, kfold_by
from bayeszoo.inference.criteria import log_predictive
from bayeszoo.inference.graph import named_draws, over_draws, plain_labels
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.clinical._dropout.cells import tilted
from bayeszoo.models.clinical._dropout.paths import MISSED, Paths
from bayeszoo.models.clinical._dropout.study import Layout, Study

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_RATES = ("baseline", "a", "g")


class SubjectFit(Fit):
    """A subject's likelihood is that of their observed outcomes, and of staying or leaving."""

    @cached_property
    def layout(self) -> Layout:
        """The arms, the visits, and how a table is read."""
        return Layout.of(self.data, self.options)

    @cached_property
    def study(self) -> Study:
        """The fitted subjects' records."""
        return self.layout.read(self.data)

    @property
    def unit(self) -> str:
        """What LOO leaves out."""
        return "subject"

    def units(self) -> xr.DataArray:
        """The fitted subjects' labels."""
        names = plain_labels(self.study.subjects)
        return xr.DataArray(np.arange(len(names)), {self.unit: names}, self.unit)

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        records = np.column_stack([self.study.arm, self.study.y]).reshape(1, -1)
        return "each subject's outcomes and dropout", fingerprints(records.astype(float))

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """Subjects with the same arm and record share an entry."""
        study, layout = self.study if rows is None else self.layout.read(rows), self.layout
        records, place = np.unique(
            np.column_stack([study.arm, study.y]), axis=0, return_inverse=True
        )
        shape = posterior.sizes["chain"], posterior.sizes["draw"]
        count, draws = shape[0] * shape[1], named_draws(self.model, posterior)
        baseline, a, g = over_draws([self.model[name] for name in _RATES], draws, count)

        def block(part: np.ndarray) -> np.ndarray:
            arm, y = part[:, 0], part[:, 1:]
            first = np.where(y[:, 0], baseline[:, arm], 1 - baseline[:, arm]).clip(1e-300)
            later = Paths.of(layout.cells, len(layout.arms), arm, y).log_likelihood(a, g)
            return (np.log(first) + later).reshape(*shape, -1)

        parts = np.array_split(records, 1 + len(records) * count // units.BLOCK_CELLS)
        return Pointwise(map(block, parts), place)

    def score(self, rows: Any) -> pd.Series:
        """The log posterior predictive probability of each new subject's record."""
        rows = self.new_rows(rows)
        blocks, place = self.pointwise(self.idata["posterior"].to_dataset(), rows)
        return pd.Series(log_predictive(blocks)[place], self.layout.subjects(rows)[1], name="score")

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """Cross-validation by refitting without each of `folds` random shares of the subjects."""
        who = self.layout.subjects(self.data)[0]
        return kfold_by(self, self.units(), who, SubjectFit.score, folds, random_seed, executor)

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """New records in these subjects' arms: every outcome `y` under tau, and which are `seen`.

        Outcomes in `rows` are not used.
        """
        _, names, arm = self.layout.subjects(self.data if rows is None else self.new_rows(rows))
        visits = plain_labels(self.layout.visits)
        posterior = self.idata["posterior"].to_dataset()
        units.check_size("The predictions", posterior, len(arm) * (3 + len(visits) // 4))
        baseline, a, g = map(self._variable, _RATES)
        b = tilted(a, np.atleast_3d(self._variable("tau")))
        y, seen = self.layout.cells.draw(baseline, (a, b, g), arm, generator(random_seed))
        coords = {"subject": plain_labels(names), "visit": visits}
        return xr.Dataset({"y": self._by_draw(y, **coords), "seen": self._by_draw(seen, **coords)})

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """So many subjects, however many rows each takes, shared equally among the arms."""
        layout = Layout.of(table, options)
        check_count("rows", rows, max(len(layout.arms), 2))
        y = np.tile(np.arange(len(layout.visits)) % 2, (rows, 1))
        return layout.written(np.arange(rows) % len(layout.arms), y)

    @classmethod
    def generated(
        cls, recipe: Recipe, model: pm.Model, truth: xr.Dataset, rng: np.random.Generator
    ) -> pd.DataFrame:
        """What is seen of new subjects in the table's arms. It has dropout, but no gaps."""
        layout = Layout.of(recipe.data, recipe.options)
        arm, (baseline, a, g) = (
            layout.subjects(recipe.data)[2],
            (truth[n].values[None] for n in _RATES),
        )
        y, seen = layout.cells.draw(baseline, (a, a, g), arm, rng)
        return layout.written(arm, np.where(seen, y, MISSED)[0])
