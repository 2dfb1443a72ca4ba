"""A fitted plant as a model of its log: predictions, criteria and simulated logs."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import stats

from bayeszoo.datasets.columns import as_table, named_columns
from bayeszoo.errors import InputError, choose
from bayeszoo.inference import criteria, units
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.kernels.control.regression import forecasts, left_out, log_density
from bayeszoo.inference.psis import log_mean_exp
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.dynamics._control.frame import LONG, Frame
from bayeszoo.models.dynamics._control.log import Transitions, in_order
from bayeszoo.models.dynamics._control.plant import VARIABLES, Plant, Rows, at

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_RUNAWAY = 20.0  # sds of the lent log, past which a simulated one is drawn again
_COST = 50  # of a transition under one draw, in plain log densities


def _left_out(rows: Rows) -> np.ndarray:
    """Each row's log density given the others, which the joint density's derivatives hold."""
    _, slope, _, by_variance, _ = log_density(*rows)
    precision = slope**2 - 2 * by_variance
    return (np.log(precision / (2 * np.pi)) - slope**2 / precision) / 2


def run_free(plant: Plant, seen: Transitions, rng: np.random.Generator) -> np.ndarray:
    """Outputs by (draw, transition), from each episode's first state and the logged inputs."""
    paths, starts = np.empty((len(plant), len(seen.rows))), set(seen.edges)
    for i, point in enumerate(seen.points.T):
        if i in starts:
            states = point[None, :-1, None]
        states = plant.stepped(at(states, point[-1]), rng.standard_normal((len(plant), 1)))
        paths[:, i] = states[:, 0, 0]
    return paths


class PlantFit(Fit):
    """New rows are a log of their own, whose episodes each start with `lead` rows for the state."""

    @classmethod
    def least_acceptance(cls, model: pm.Model) -> float:
        """The density falls off a cliff where a length grows too great for the noise.

        A short log leaves room on both sides of that cliff, and a long one makes it high.
        """
        count, functions = (len(model.coords.get(dim, ())) for dim in ("transition", "f_function"))
        return 0.98 if count < functions else 0.9 if functions and count >= LONG else 0.0

    @cached_property
    def transitions(self) -> Transitions:
        """Of the fitted log."""
        return Transitions.of(self.data, self.options)

    @cached_property
    def plant(self) -> Plant:
        """Every draw, with the weights of f and g drawn exactly given the graph's variables."""
        seen = self.transitions
        found = {name: self._variable(name) for name in VARIABLES if name in self.model.named_vars}
        plant = Plant.of(Frame.of(seen, self.options), found, seen)
        if "plant" not in self.idata.children:
            weights = plant.conditioned(seen, self._rng(1))[1]
            labelled = self._by_draw(weights, weight=np.arange(weights.shape[1]))
            self.idata["plant"] = labelled.to_dataset(name="weights")
        return plant.weighted(np.asarray(self.idata["plant"]["weights"]).reshape(len(plant), -1))

    def _log(self, rows: Any, outcomes: bool = True) -> tuple[pd.DataFrame, Transitions]:
        """New `rows` in order, or the fitted ones; and their transitions."""
        if rows is None:
            return self.data, self.transitions
        options, table = self.options, as_table(rows, named_columns(self.options))
        if not len(table):
            raise InputError("There are no new rows.")
        if options["episode"] is not None and options["episode"] not in table.columns:
            table = table.assign(**{options["episode"]: 0})
        table = in_order(table, options, self.data, outcomes)
        return table, Transitions.of(table, options)

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of each output, given the logged state and input before it.

        An episode's last output may be missing. `free_run` feeds the predictions back instead.
        """
        (table, seen), rng = self._log(rows, outcomes=False), generator(random_seed)
        units.check_size("The predictions", self.idata["posterior"].to_dataset(), len(seen.rows))
        points = seen.points[None]
        drawn = [
            rng.normal(own.mean(points), own.variance(points) ** 0.5) for own in self.plant.blocks()
        ]
        labels = plain_labels(table.index[seen.rows])
        return self._by_draw(np.vstack(drawn), transition=labels).to_dataset(name="y")

    def thinned(self, cells: int) -> xr.Dataset:
        """See `Fit.thinned`."""
        return super().thinned(cells * _COST)

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """For a fitted transition, the weights of f and g are integrated out given the others."""
        plant, seen = self.plant.take(self._positions(posterior)), self._log(rows)[1]
        if rows is None:
            terms = np.array([_left_out(own) for own in plant.regressions(seen)])
        else:
            mean, variance = plant.mean(seen.points[None]), plant.variance(seen.points[None])
            terms = stats.norm.logpdf(seen.outputs, mean, np.sqrt(variance))
        return Pointwise(iter([terms.reshape(posterior.sizes["chain"], -1, len(seen.rows))]))

    def score(self, rows: Any) -> pd.Series:
        """The log predictive density of each transition of a new log."""
        table, seen = self._log(rows)
        blocks, _ = self.pointwise(self.thinned(len(table)), table)
        return pd.Series(criteria.log_predictive(blocks), table.index[seen.rows], name="score")

    def _some(self, count: int) -> Plant:
        return self.plant.take(self._positions(self.thinned(count)))

    def _episodes(self) -> xr.DataArray:
        name, seen = self.options["episode"], self.transitions
        if len(seen.edges) < 3:
            raise InputError("To leave out episodes, the log needs two or more; else use `lfo`.")
        labels = plain_labels(self.data[name].iloc[seen.rows[seen.edges[:-1]]])
        return xr.DataArray(np.arange(len(labels)), {"episode": labels}, "episode")

    def _by_episode(self) -> tuple[Any, Any, xr.DataArray, int]:
        labels, seen = self._episodes(), self.transitions
        plant, edges = self._some(len(seen.rows)), seen.edges
        terms = np.array([left_out(*rows, edges) for rows in plant.regressions(seen)])
        return [terms[None]], slice(None), labels, len(plant)

    def _inputs_by(self, unit: str) -> tuple[Any, Any, xr.DataArray, int]:
        ways = {"transition": self._criterion_inputs, "episode": self._by_episode}
        return choose("unit", unit, ways)()

    def scored(self, unit: str = "transition") -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        return f"each {unit} after lead={self.options['lead']} rows", super().scored()[1]

    def loo(self, unit: str = "transition") -> "ELPDData":
        """Leave out a "transition", whose output is still the next one's state, or an "episode"."""
        return criteria.loo(*self._inputs_by(unit))

    def waic(self, unit: str = "transition") -> "ELPDData":
        """WAIC, by the units of `loo`."""
        return criteria.waic(*self._inputs_by(unit))

    def _joint_scores(self, rows: pd.DataFrame) -> pd.Series:
        """Of each episode in `rows`, given the fitted log alone."""
        seen, new = self.transitions, self._log(rows)[1]
        plant, scores = self.plant.thinned(1000), []
        for first, last in zip(new.edges[:-1], new.edges[1:], strict=True):
            both = seen.then(new.take(slice(first, last)))
            edges = np.array([len(seen.rows), len(both.rows)])
            scores.append([left_out(*own, edges)[0] for own in plant.regressions(both)])
        return pd.Series(log_mean_exp(np.array(scores)))

    def kfold(
        self, folds: int | None = None, *, random_seed: Any = 0, executor: Any = None
    ) -> "ELPDData":
        """Refit without each of `folds` shares of the episodes; by default up to ten."""
        from bayeszoo.inference.comparison import kfold_by

        labels, seen = self._episodes(), self.transitions
        episode = np.repeat(labels.values, np.diff(seen.edges) + self.options["lead"])
        folds = min(labels.size, 10) if folds is None else folds
        return kfold_by(self, labels, episode, PlantFit._joint_scores, folds, random_seed, executor)

    def periods(self) -> pd.Series:
        """The times; or where episodes overlap or there are none, the rows' count from 0.

        An episode's `lead` rows go with its first transition, since no log can end among them.
        """
        name, rows, count = self.options["time"], self.transitions.rows, np.arange(len(self.data))
        own = pd.Series(count) if name is None else self.data[name]
        own = own if own.is_monotonic_increasing and own.is_unique else pd.Series(count)
        return own.iloc[rows[np.searchsorted(rows, count)]].set_axis(self.data.index)

    def one_step(self, later: pd.DataFrame) -> np.ndarray:
        """The weights of f and g learn exactly from each row. An episode's `lead` rows score 0."""
        seen = Transitions.of(pd.concat([self.data, later]), self.options)
        plant, new = self._some(len(seen.rows)), seen.rows >= len(self.data)
        terms = np.zeros((len(plant), len(later)))
        for own, rows in zip(terms, plant.regressions(seen), strict=True):
            own[seen.rows[new] - len(self.data)] = forecasts(*rows)[new]
        return terms

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """One episode, whose inputs are drawn from the table's."""
        known = table.dropna()
        found = known.iloc[rng.integers(len(known), size=rows)].reset_index(drop=True)
        for key, values in {"time": np.arange(rows), "episode": 1}.items():
            if options[key] is not None:
                found[options[key]] = values
        return found

    @classmethod
    def generated(
        cls, recipe: Recipe, model: pm.Model, truth: xr.Dataset, rng: np.random.Generator
    ) -> pd.DataFrame:
        """The log of a plant with these variables, whose `weights` are drawn and join the truth."""
        seen = Transitions.of(recipe.data, recipe.options)
        found = {d.name: d.get_value() for d in model.data_vars} | {
            n: truth[n].values for n in truth
        }
        frame = Frame.of(seen, recipe.options)
        plant = Plant.of(frame, {n: found[n][None] for n in VARIABLES if n in found}, seen)
        truth["weights"] = "weight", (weights := rng.normal(0, plant.draws["sd"]))[0]
        table, (path,) = recipe.data.copy(), run_free(plant.weighted(weights), seen, rng)
        path[abs(path - frame.output_mean) > _RUNAWAY * frame.output_sd] = np.nan
        table.iloc[seen.rows, table.columns.get_loc(recipe.options["outcome"])] = path
        return table
