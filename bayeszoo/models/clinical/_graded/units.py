"""A patient's visits as the unit of prediction, scoring and simulation."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats.utils import ELPDData

from bayeszoo.distributions.markov_visits import UNSEEN
from bayeszoo.errors import InputError, notify
from bayeszoo.inference import criteria, units
from bayeszoo.inference.comparison import kfold_with
from bayeszoo.inference.result import Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.clinical._dose_finding.fit import DoseFit
from bayeszoo.models.clinical._graded.visits import Visits, as_rows


class VisitsFit(DoseFit):
    """The verbs of any fit, for a table with several rows a patient."""

    @cached_property
    def trial(self) -> Visits:
        """The patients and their states."""
        return Visits.of(self.data, self.options)

    def _on(self, trial: Visits) -> pm.Model:
        """The graph on other patients."""
        inputs = {"given": trial.levels, "seen": trial.modelled(self.options["fully_evaluated"])}
        inputs = {name: values.astype(np.int32) for name, values in inputs.items()}
        return units.with_units(self.model, inputs, trial.names)

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """The `states`, from 0, of new patients at these doses; grades so far are not used."""
        trial = self.trial if rows is None else Visits.of(self.new_rows(rows), self.options, False)
        posterior = self.idata["posterior"].to_dataset()
        units.check_size("The predictions", posterior, trial.states.size)
        return units.predictive(self._on(trial), posterior, generator(random_seed))

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """By patient."""
        model = self.model if rows is None else self._on(Visits.of(rows, self.options))
        return Pointwise(units.graph_log_likelihood(model, posterior))

    def score(self, rows: Any) -> pd.Series:
        """The log predictive probability of each new patient's states; 0 if none is known."""
        trial = Visits.of(rows := self.new_rows(rows), self.options)
        for note in trial.notes:
            notify(note)
        blocks = self.pointwise(self.thinned(len(rows)), rows).blocks
        return pd.Series(criteria.log_predictive(blocks), trial.names, name="score")

    def units(self) -> xr.DataArray:
        """The labels of the patients whom the model counts."""
        if len(self.model.coords["patient"]) < 2:
            raise InputError("LOO and WAIC need the outcomes of at least two patients.")
        return super().units()

    def scored(self) -> tuple[str, list[bytes]]:
        """The comparator models other data, and so does `recovery`."""
        measure = "the current state" if self.options["recovery"] else "the worst state so far"
        measure += " at each visit"
        if self.options["fully_evaluated"]:
            measure = "the worst state of each completed patient"
        return measure, super().scored()[1]

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> ELPDData:
        """Cross-validation by refitting without each of `folds` random shares of the patients."""
        patients = np.flatnonzero(self.trial.counted(self.options["fully_evaluated"]))

        def rows_of(chosen: np.ndarray) -> np.ndarray:
            return np.isin(self.trial.owners, patients[chosen])

        def scores(refit: VisitsFit, chosen: np.ndarray) -> np.ndarray:
            own = refit.pointwise(refit.thinned(len(chosen)), self.data[rows_of(chosen)])
            return criteria.log_predictive(own.blocks)

        return kfold_with(
            self,
            self.units(),
            lambda out: self.data[~rows_of(out)],
            scores,
            folds,
            random_seed,
            executor,
        )

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """So many patients, all followed to the end, along the table's path through the levels."""
        trial = Visits.of(table, options)
        path = pd.DataFrame({"level": trial.levels}).iloc[trial.order]
        levels = super().resized(path, options, rows, rng)["level"].to_numpy()
        states = np.zeros((rows, options["visits"]), int)
        cohorts = 1 + np.diff(levels, prepend=levels[0]).astype(bool).cumsum()
        return as_rows(pd.RangeIndex(1, rows + 1), levels, states, cohorts, options)

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """The table's patients with other grades, at the visits that they did not miss or await."""
        trial = Visits.of(table, options)
        states = np.full(trial.states.shape, UNSEEN)
        states[trial.counted(options["fully_evaluated"]), -drawn["states"].shape[1] :] = drawn[
            "states"
        ]
        toxic = trial.states == len(options["states"]) - 1
        states[(trial.states == UNSEEN) & (toxic.cumsum(1) == 0)] = UNSEEN
        return as_rows(trial.names, trial.levels, states, trial.cohorts, options)
