"""A fit whose units are subjects: their predictions, scores and criteria, and simulated ones."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.labels import spelling
from bayeszoo.errors import InputError, notify, unknown
from bayeszoo.inference import comparison, criteria, units
from bayeszoo.inference.graph import named_draws, over_draws, plain_labels
from bayeszoo.inference.kinetics import Population, Study, log_marginal
from bayeszoo.inference.kinetics.pieces import pieces
from bayeszoo.inference.psis import log_mean_exp
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.clinical._kinetics import simulation
from bayeszoo.models.clinical._kinetics.covariates import Effect, read_effects, study_of
from bayeszoo.models.clinical._kinetics.draws import assayed, fresh_effects
from bayeszoo.models.clinical._kinetics.events import Events, read_events
from bayeszoo.models.clinical._kinetics.items import tidy
from bayeszoo.models.clinical._kinetics.resolve import check_error

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

type Unit = Literal["subject", "sample"]

_DRAWS = 1000
_SCORED = {
    "subject": "each subject's levels, with their effects integrated out",
    "sample": "each level, given its subject's effects",
}


class SubjectFit(Fit):
    """Rows that are passed to it are event tables, with each subject's whole dosing history."""

    @property
    def unit(self) -> str:
        """What LOO leaves out."""
        return "subject"

    @cached_property
    def events(self) -> Events:
        """The fitted events, with a level wanted wherever one was measured."""
        return read_events(self.data, self.options).measured()

    @cached_property
    def effects(self) -> list[Effect]:
        """The covariates' effects."""
        return read_effects(self.options["effects"])

    @cached_property
    def _pieces(self) -> dict[str, Any]:
        found = pieces(self.model, self.model["y"])
        assert found
        return found

    @property
    def study(self) -> Study:
        """The fitted events, as the graph holds them."""
        return self._pieces["node"].op.study

    @property
    def parameters(self) -> list[str]:
        """The names of the kinetic parameters."""
        return list(self.study.parameters)

    @property
    def varying(self) -> list[str]:
        """Those of the `parameters` that differ between subjects."""
        return list(self.study.varying)

    def _study(self, events: Events) -> Study:
        settings = {"carry": self.options["carry"], "logarithmic": self.study.assays.logarithmic}
        return study_of(events, self.effects, self.parameters, self.varying, **settings)

    @property
    def _posterior(self) -> xr.Dataset:
        return self.idata["posterior"].to_dataset()

    @cached_property
    def _thinned(self) -> xr.Dataset:
        """For what takes an integral for each subject, or a pass over all rows, in each draw."""
        every = self._posterior.sizes["chain"] * self._posterior.sizes["draw"] // _DRAWS
        return self._posterior.isel(draw=slice(None, None, max(every, 1)))

    def _pointwise_draws(self) -> xr.Dataset:
        return self._thinned

    def thinned(self, cells: int) -> xr.Dataset:
        """About a thousand draws, however few the `cells`."""
        return self._thinned

    def population(self, posterior: xr.Dataset | None = None) -> Population:
        """The draws of the population's parameters, as arrays."""
        return Population.of(self.model, posterior or self._posterior)

    def _eta(self, posterior: xr.Dataset) -> np.ndarray:
        """The fitted subjects' effects, (draw, subject, effect)."""
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        return over_draws([self._pieces["eta"]], named_draws(self.model, posterior), count)[0]

    def _read(self, rows: Any) -> Events:
        return read_events(rows, self.options, self.events.units.level)

    def _known(self, events: Events, new: bool = False) -> np.ndarray:
        """Each subject's place among the fitted ones; -1 for any other."""
        if new or "ID" not in events.names:
            return np.full(len(events.subjects), -1)
        fitted = pd.Index(map(spelling, self.events.subjects))
        return fitted.get_indexer([spelling(label) for label in events.subjects])

    def new_rows(self, rows: Any) -> pd.DataFrame:
        """`rows` as an event table."""
        return tidy(rows, self.options)

    def predict(
        self, rows: Any = None, *, new: bool = False, random_seed: Any = None
    ) -> xr.Dataset:
        """Draws of the true `level` and of its measurement `y`, at each row with EVID 0 or 2.

        A fitted subject keeps their effects. Any other, and all if `new`, gets fresh ones, which
        no level in `rows` informs. Levels are in the fitted unit, and `time` is in hours.
        """
        events, rng = self._read(self.data if rows is None else rows), generator(random_seed)
        if not len(samples := events.samples):
            raise InputError("There is nothing to predict; add a row with no dose for each time.")
        posterior = self._posterior
        units.check_size("The predictions", posterior, 2 * len(samples))
        population, known = self.population(), self._known(events, new)
        eta = fresh_effects(population, len(known), rng)
        eta[:, known >= 0] = self._eta(posterior)[:, known[known >= 0]]
        order = np.argsort(events.places[samples.index])
        levels, samples = self._study(events).levels(population, eta)[:, order], samples.iloc[order]
        draws = {
            "level": levels,
            "y": assayed(levels, population, self.study.assays.logarithmic, rng),
        }
        labels = plain_labels(events.table.index[samples.index])
        return xr.Dataset(
            {name: self._by_draw(values, row=labels) for name, values in draws.items()},
            {
                "subject": ("row", plain_labels(events.subjects)[samples["subject"]]),
                "time": ("row", samples["time"].to_numpy()),
            },
            {"units": events.units.level},
        )

    def score(self, rows: Any, *, new: bool = False) -> pd.Series:
        """The log predictive density of each subject's levels in `rows`.

        A fitted subject keeps their effects, so give their earlier levels MDV = 1. Any other's,
        and all if `new`, are integrated out.
        """
        events = self._read(rows).measured()
        if not len(events.samples):
            raise InputError("There is no measured level to score.")
        check_error(events, self.options["error"])
        for note in events.notes:
            notify(note)
        posterior, known = self._thinned, self._known(events, new)
        study, population = self._study(events), self.population(posterior)
        terms = np.zeros((len(population.typical), len(known)))
        if (known < 0).any():
            terms = log_marginal(study, population)
        if (known >= 0).any():
            given = study.log_likelihood(population, self._eta(posterior)[:, known])
            terms = np.where(known >= 0, given, terms)
        scores = pd.Series(log_mean_exp(terms.T), events.subjects, name="score")
        return scores.iloc[pd.unique(events.frame["subject"].to_numpy()[events.places.argsort()])]

    @cached_property
    def _measured(self) -> np.ndarray:
        """The subjects who have a level."""
        return self.events.samples["subject"].unique()

    def units(self) -> xr.DataArray:
        """The subjects who have a level."""
        labels = plain_labels(self.events.subjects[self._measured])
        return xr.DataArray(np.arange(len(labels)), {"subject": labels}, "subject")

    @cached_property
    def _marginal(self) -> np.ndarray:
        return log_marginal(self.study, self.population(self._thinned))[:, self._measured]

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """Each subject's log likelihood, with their effects integrated out."""
        if rows is not None:
            study = self._study(self._read(rows).measured())
            terms = log_marginal(study, self.population(posterior))
        elif posterior is self._thinned:
            terms = self._marginal
        else:
            terms = log_marginal(self.study, self.population(posterior))[:, self._measured]
        return Pointwise(iter([terms.reshape(posterior.sizes["chain"], -1, terms.shape[1])]))

    def scored(self, unit: Unit = "subject") -> tuple[str, list[bytes]]:
        """What the criteria score, in words and as a digest of the data."""
        if unit not in _SCORED:
            raise unknown("unit", unit, _SCORED)
        samples = self.events.samples
        below = samples["value"] <= samples["limit"]
        columns = [*samples[["subject", "time", "value"]].to_numpy(float).T.round(9), below]
        return _SCORED[unit], comparison.fingerprints(np.array(columns))

    def _criterion(self, criterion: Any, unit: Unit) -> "ELPDData":
        self.scored(unit)
        if unit == "subject":
            return criterion(*self._criterion_inputs())
        notify(
            "By sample, the criterion says how well a level is predicted from its subject's other "
            "levels, and not how well a new subject is; for that, use unit='subject'."
        )
        labels = plain_labels(self.events.table.index[self.events.samples.index])
        samples = xr.DataArray(np.arange(len(labels)), {"sample": labels}, "sample")
        posterior = super().thinned(len(labels))
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        return criterion(*super().pointwise(posterior, None), samples, count)

    def loo(self, unit: Unit = "subject") -> "ELPDData":
        """Leave out a subject, whose effects are integrated out; or a "sample", given those."""
        return self._criterion(criteria.loo, unit)

    def waic(self, unit: Unit = "subject") -> "ELPDData":
        """The widely applicable information criterion, for the units of `loo`."""
        return self._criterion(criteria.waic, unit)

    def kfold(
        self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None, unit: Unit = "subject"
    ) -> "ELPDData":
        """Cross-validation by refitting without each of `folds` random shares of the subjects."""
        if unit != "subject":
            raise InputError("k-fold leaves out whole subjects.")
        subject = self.events.frame["subject"].to_numpy()[self.events.places.argsort()]

        def among(chosen: np.ndarray) -> np.ndarray:
            return np.isin(subject, self._measured[chosen])

        def scores(refit: "SubjectFit", chosen: np.ndarray) -> np.ndarray:
            found = refit.score(self.data[among(chosen)], new=True)
            return found.set_axis(pd.unique(subject[among(chosen)])).sort_index().to_numpy()

        def without(chosen: np.ndarray) -> pd.DataFrame:
            return self.data[~among(chosen)]

        return comparison.kfold_with(
            self, self.units(), without, scores, folds, random_seed, executor
        )

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """So many subjects, each with the doses, times and covariates of one of the table's."""
        return simulation.resampled(read_events(table, options), table, rows, rng)

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """`table` with the levels that were drawn."""
        return simulation.with_levels(read_events(table, options).measured(), table, drawn["y"])
