"""What every model's fit does, for differential equations: predictions and criteria."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayeszoo.datasets.columns import as_table
from bayeszoo.errors import InputError, some
from bayeszoo.inference import units
from bayeszoo.inference.comparison import fingerprints, kfold_with
from bayeszoo.inference.graph import Point, plain_labels
from bayeszoo.inference.kernels.odes.course import SET
from bayeszoo.inference.odes.node import no_gradient, solve_of
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.dynamics._ode import effects
from bayeszoo.models.dynamics._ode.draws import Draws, reporting
from bayeszoo.models.dynamics._ode.equations import Equations, differ, probes
from bayeszoo.models.dynamics._ode.likelihood import drawn, log_density
from bayeszoo.models.dynamics._ode.problem import Problem
from bayeszoo.models.dynamics._ode.record import Record
from bayeszoo.models.dynamics._ode.runs import controls
from bayeszoo.models.dynamics._ode.search import search

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

FEW_DRAWS = 1000
"""For results that solve many times a draw."""


def _summed(terms: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """(draw, reading) by group."""
    totals = np.zeros((count, len(terms)))
    np.add.at(totals, group, terms.T)
    return totals.T


class ReadingsFit(Fit):
    """New rows go on from the fitted doses and covariates of their experiment, if it is known."""

    correlated = True

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        # A function is traced now, before any global that it reads can change.
        self._check_function(self.problem.equations)

    def _check_function(self, equations: Equations) -> None:
        """Refuse rates that are not the fitted ones, of which the run keeps a few."""
        if not callable(self.options["rhs"]):
            return
        named = equations.states, equations.parameters, equations.conditions
        found = probes(equations.rates, *named)
        if differ(np.array(self.run.setdefault("rates", found.tolist())), found):
            raise InputError(
                "'rhs' does not give the rates that it gave in the fit: it is another function, or "
                "a global that it reads has changed."
            )

    @classmethod
    def starts(
        cls, model: pm.Model, method: str, chains: int, rng: np.random.Generator
    ) -> tuple[list[Point] | None, dict[str, Any]]:
        """Near the highest of many climbs."""
        if not model.free_RVs:
            return None, {}
        system, stops = solve_of(model)
        if system.black_box and method != "dram":
            raise no_gradient(system.black_box)
        switching = [rv.name for rv in model.free_RVs if rv.name in system.switching]
        if switching and method != "dram":
            raise InputError(
                f"NUTS has no gradient in {some(switching)}, since the equations only jump there; "
                "use method='dram', or a ramp such as expit((t - lag)/0.1)."
            )
        counts = cls.counter(model)
        starts, notes = search(model, stops, bool(system.black_box or switching), chains, rng)
        return starts, {"search": notes | dict(counts())}

    @classmethod
    def counter(cls, model: pm.Model) -> Callable[[], Mapping[str, int]]:
        """Of the solves, and of those that failed."""
        before = (system := solve_of(model)[0]).counts()
        return lambda: {name: count - before[name] for name, count in system.counts().items()}

    @cached_property
    def problem(self) -> Problem:
        """The equations, data and priors, as the graph has them."""
        return Problem(self.data, self.options)

    @property
    def unit(self) -> str:
        """The experiment if parameters vary between them; else one's readings at one time."""
        return "experiment" if self.problem.varying else "time_point"

    def longest_run(self) -> int:
        """DRAM is given longer than NUTS, unless every rate is a call to Python."""
        return 16 if self.run.get("compiled") and not self.problem.equations.black_box else 4

    def quantities(self) -> xr.Dataset:
        """The parameters, initial values and sds, in the user's units."""
        return super().quantities().drop_vars(["run_value", "initial_z"], errors="ignore")

    @cached_property
    def _all_draws(self) -> Draws:
        problem, sizes = self.problem, self.idata["posterior"].sizes
        count, runs = sizes["chain"] * sizes["draw"], len(problem.record.labels)

        def drawn_as(name: str, *shape: int) -> np.ndarray:
            if name not in self.model.named_vars:  # not in this model, or replaced through `priors`
                return np.full((count, *shape), np.nan)
            return self._variable(name).reshape(count, *shape)

        shared = [drawn_as(name, 1) for name in problem.equations.parameters]
        return Draws(
            np.hstack([np.zeros((count, 0)), *shared]),
            drawn_as("by_experiment", runs, len(problem.varying)),
            drawn_as("initial", runs, len(problem.equations.unknown)),
            drawn_as("run_sd", len(problem.varying)),
            drawn_as("process_sd", len(problem.noisy)),
            drawn_as("noise_sd", len(problem.variables)),
        )

    def _posterior(self, most: int = 0) -> xr.Dataset:
        """All the draws, or evenly spaced ones of each chain that come to about `most`."""
        posterior = self.idata["posterior"].to_dataset()
        chains, length = posterior.sizes["chain"], posterior.sizes["draw"]
        kept = min(-(-most // chains), length) or length
        return posterior.isel(draw=np.arange(kept) * length // kept)

    def _draws(self, posterior: xr.Dataset, runs: int = 0, typical: bool = False) -> Draws:
        """For so many `runs`. Those past the fitted ones are random, or else `typical` ones."""
        problem, draws = self.problem, self._all_draws.take(self._positions(posterior))
        count, fitted, states = draws.initial.shape
        if runs <= fitted:
            return draws
        shape, rng = (count, runs - fitted), self._rng(1)
        z = rng.standard_normal((*shape, len(problem.varying))) * (not typical)
        initial = np.broadcast_to(draws.initial.mean(1, keepdims=True), (*shape, states))
        if states and problem.grouped and not typical:
            prior = pm.draw(self.model["initial"], FEW_DRAWS, random_seed=rng, **units.FORWARD)
            initial = rng.choice(prior.reshape(-1, states), shape)
        return draws.and_runs(draws.with_runs(problem, z, initial))

    def new_rows(self, rows: Any) -> pd.DataFrame:
        """`rows` as a table, with the fitted columns' spelling."""
        return as_table(super().new_rows(rows), [n for n in self.data if isinstance(n, str)])

    def _record(self, rows: pd.DataFrame, blank: bool) -> Record:
        problem = self.problem
        record = Record.of(rows, self.options, problem.equations, problem.record.labels, blank)
        if not len(record.row):
            raise InputError(f"The new rows have no reading of {self.options['outcome']}.")
        return problem.with_sds(record)

    def _after_the_fitted(self, record: Record, readings: bool) -> Record:
        """With the fitted events and, if asked, those `readings` of the same experiments."""
        fitted = self.problem.record
        return record.then(fitted.only(np.isin(fitted.run, record.run) & readings))

    def _forecasts(self, posterior: xr.Dataset, record: Record | None) -> list[np.ndarray]:
        """The levels and sds by (draw, reading) of new readings, or of the fitted ones."""
        problem = self.problem
        whole = self._after_the_fitted(record, bool(problem.noisy)) if record else problem.record
        units.check_size("The readings' levels", posterior, 2 * len(whole.row))
        with reporting(problem.system, "their levels are NaN and their densities 0"):
            found = self._draws(posterior, len(whole.labels)).forecasts(problem, whole)
        return [own[:, : len((record or whole).row)] for own in found]

    def _unit_labels(self, record: Record) -> tuple[np.ndarray, pd.Index]:
        """Each reading's unit, and their labels in the order of the rows."""
        names: Any = np.array(record.labels, object)[record.run]
        if not self.problem.varying:
            times = record.time.astype(np.int64) if not (record.time % 1).any() else record.time
            pairs = zip(names, record.time, strict=True)
            names = (
                [f"{name}, {time:.15g}" for name, time in pairs] if self.problem.grouped else times
            )
        return pd.factorize(pd.Index(list(names), name=self.unit))

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of each outcome in the fitted or other `rows`, noise included.

        Under process noise each is a forecast of its own, from the fitted readings before its time.
        """
        table = self.data if rows is None else self.new_rows(rows)
        record, posterior = self._record(table, blank=True), self._posterior()
        level, sd = self._forecasts(posterior, record)
        values = drawn(self.problem.family, level, sd, record.limit, generator(random_seed))
        first, (unit, labels) = record.outcome == 0, self._unit_labels(record)
        index = plain_labels(table.index[record.row[first]])
        found = {
            name: self._by_draw(values[:, record.outcome == i], row=index)
            for i, name in enumerate(self.options["outcome"])
        }
        return xr.Dataset(found, {self.unit: ("row", plain_labels(labels[unit[first]]))})

    def _check_later(self, record: Record) -> None:
        fitted = self.problem.record
        for run in np.unique(record.run):
            last = fitted.time[fitted.run == run].max(initial=-np.inf)
            if record.time[record.run == run].min() <= last:
                raise InputError(
                    f"A filter takes in only readings after the fitted ones, which end at {last:g}."
                )

    def _terms(self, posterior: xr.Dataset, record: Record | None) -> np.ndarray:
        """By (draw, reading)."""
        if record and self.problem.noisy:
            self._check_later(record)
        own = record or self.problem.record
        level, sd = self._forecasts(posterior, record)
        return log_density(self.problem.family, level, sd, own.value, own.limit)

    def _by_experiment(self, posterior: xr.Dataset, record: Record) -> np.ndarray:
        problem, draws = self.problem, self._draws(posterior)
        for name in {"run_value", "by_experiment", "initial", "initial_z"} & set(
            self.recipe.priors
        ):
            raise InputError(
                f"An experiment's own values cannot be integrated out under a new prior for "
                f"{name!r}; give ranges in 'parameters' instead."
            )
        whole, found = self._after_the_fitted(record, False), []
        z = draws.effects(problem)
        with reporting(problem.system, "the integrals take their densities as 0"):
            for run in pd.unique(record.run):
                guess = z[:, run] if run < z.shape[1] else np.zeros_like(z[:, 0])
                found.append(
                    effects.log_marginal(problem, draws, whole.only(whole.run == run), guess)
                )
        return np.column_stack(found)

    def thinned(self, cells: int) -> xr.Dataset:
        """See `Fit.thinned`."""
        if self.problem.varying:
            return self._posterior(FEW_DRAWS)
        return super().thinned(max(cells, len(self.problem.record.row)))

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """By time point; or by experiment, with its own values integrated out."""
        problem, record = self.problem, None if rows is None else self._record(rows, blank=False)
        if problem.noisy and (rows is None or problem.varying):
            raise InputError(
                "Under process noise each reading depends on those before it, so none can be left "
                "out; use lfo(), or ic='lfo' in compare."
            )
        if problem.varying:
            terms = self._by_experiment(posterior, record or problem.record)
        else:
            unit, labels = self._unit_labels(record or problem.record)
            terms = _summed(self._terms(posterior, record), unit, len(labels))
        return Pointwise(iter([terms.reshape(posterior.sizes["chain"], -1, terms.shape[1])]))

    def score(self, rows: Any) -> pd.Series:
        """The log posterior predictive density of each new unit."""
        from bayeszoo.inference.criteria import log_predictive

        labels = self._unit_labels(record := self._record(rows := self.new_rows(rows), False))[1]
        blocks, _ = self.pointwise(self.thinned(len(record.row)), rows)
        return pd.Series(log_predictive(blocks), labels, name="score")

    def units(self) -> xr.DataArray:
        """See `Fit.units`."""
        labels = plain_labels(self._unit_labels(self.problem.record)[1])
        return xr.DataArray(np.arange(len(labels)), {self.unit: labels}, self.unit)

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        record = self.problem.record
        columns = np.array([record.value, record.time, record.value <= record.limit], float)
        return f"each {self.unit.replace('_', ' ')}", fingerprints(columns)

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """Cross-validation by refitting without the readings of each of `folds` shares of units."""
        record, outcomes = self.problem.record, self.options["outcome"]
        unit = self._unit_labels(record)[0]

        def rows_of(chosen: np.ndarray) -> np.ndarray:
            return np.isin(np.arange(len(self.data)), record.row[chosen[unit]])

        def without(chosen: np.ndarray) -> pd.DataFrame:
            return self.data.assign(**{n: self.data[n].mask(rows_of(chosen)) for n in outcomes})

        def score(refit: Fit, chosen: np.ndarray) -> np.ndarray:
            return refit.score(self.data[rows_of(chosen)]).to_numpy()

        self.pointwise(self._posterior(1), None)  # which refuses process noise
        self._check_function(Equations.of(self.options))  # which each refit traces again
        return kfold_with(self, self.units(), without, score, folds, random_seed, executor)

    def lfo(
        self, start: Any = None, *, time: Any = None, random_seed: Any = 0, executor: Any = None
    ) -> "ELPDData":
        """See `Fit.lfo`."""
        self._check_function(Equations.of(self.options))
        return super().lfo(start, time=time, random_seed=random_seed, executor=executor)

    def periods(self) -> pd.Series:
        """See `Fit.periods`."""
        return pd.to_numeric(self.data[self.options["time"]])

    def one_step(self, later: pd.DataFrame) -> np.ndarray:
        """See `Fit.one_step`. A filter takes in the rows of one time in their order."""
        record = self._record(later, blank=False)
        terms = self._terms(Fit.thinned(self, len(record.row)), record)
        return _summed(terms, record.row, len(later))

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """The rows that act and each experiment's first, with others at random times."""
        problem, time = Problem(table, options), options["time"]
        order = [name for name in (options["experiment"], time) if name is not None]
        record, acting = problem.record, [name for name, *_ in controls(problem)]
        ordered = table.sort_values(order, kind="stable")
        groups = ordered[order[0]] if problem.grouped else np.zeros(len(ordered))
        kept = ~pd.Series(groups).duplicated().to_numpy()
        for name, kind, _ in controls(problem):
            before = ordered[name].groupby(groups).ffill().shift() if kind == SET else 0
            kept |= (ordered[name].notna() & ordered[name].ne(before)).to_numpy()
        if rows < kept.sum():
            raise InputError(f"These experiments' doses and covariates need {kept.sum()} rows.")
        others = table.iloc[rng.choice(record.row, rows - kept.sum())].copy()
        others[time] = rng.uniform(options["start"], record.time.max(), len(others))
        others[acting] = np.nan
        return pd.concat([ordered[kept], others]).sort_values(order, ignore_index=True)

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """See `Fit.simulated`. A failed solve leaves infinities, so that it is drawn again."""
        record, values = Problem(table, options).record, drawn["reading"]
        cells = np.full((len(table), len(options["outcome"])), np.nan)
        cells[record.row, record.outcome] = np.where(np.isnan(values), np.inf, values)
        return table.assign(**dict(zip(options["outcome"], cells.T, strict=True)))
