"""`Fit`: a sampled model, and the verbs that every model has."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayeszoo.datasets.columns import as_table, named_columns
from bayeszoo.errors import InputError
from bayeszoo.inference import diagnostics, flags, large, storage, units
from bayeszoo.inference.display import Report
from bayeszoo.inference.graph import Point, named_draws, over_draws, plain_labels
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.sampling import METHODS, Settings, generator

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

POINTWISE_CELLS = 50_000_000
"""Past this many draws times units, pointwise results use every n-th draw, but at least 1,000."""


class Pointwise(NamedTuple):
    """Log likelihoods in blocks of (chain, draw, unit). Equal units may share an entry."""

    blocks: Iterator[np.ndarray]
    place: np.ndarray | slice = slice(None)  # each unit's entry in the blocks laid end to end


def stored[F: "Fit"](derive: Callable[[F], xr.Dataset]) -> Callable[[F], xr.Dataset]:
    """Make a `quantities` method compute once, into a group of `idata` that is saved with it."""

    @wraps(derive)
    def quantities(fit: F) -> xr.Dataset:
        if "quantities" not in fit.idata.children:
            fit.idata["quantities"] = derive(fit)
        return fit.idata["quantities"].to_dataset()

    return quantities


class Fit:
    """A model with its posterior. `bayeszoo.fit` and `bayeszoo.load` make one.

    A family's subclass adds its own verbs, and may override the hooks `quantities`, `pointwise`,
    `inputs`, `plot`, `truncation`, `findings`, `periods`, `starting_rows` and `one_step`.

    Attributes
    ----------
    model
        The PyMC model.
    idata
        The draws and data as a DataTree, for ArviZ.
    """

    refuses: ClassVar[Mapping[str, str]] = {}
    """Why "predict", "simulate" or "pointwise" (LOO, WAIC, scores) makes no sense for it."""

    large: ClassVar[tuple[str, ...]] = ()
    """Variables as large as the data. Some of their draws are kept, in a group of this name."""

    multimodal: ClassVar[bool] = False
    """Whether chains are prone to separate modes, so that a poor run is soon given up."""

    correlated: ClassVar[bool] = False
    """Whether the posterior has few dimensions and narrow ridges, which NUTS should then learn."""

    first_run: ClassVar[Mapping[str, int]] = {}
    """The default "tune" and "draws", where a gradient is dear and few draws are enough."""

    def __init__(
        self, recipe: Recipe, model: pm.Model, idata: xr.DataTree, run: Mapping[str, Any]
    ) -> None:
        self.recipe, self.model, self.idata, self.run = recipe, model, idata, dict(run)

    def __reduce__(self) -> tuple[Any, ...]:
        from bayeszoo.inference.fitting import restored

        return restored, (self.recipe, self.idata, self.run)  # a graph is built, not pickled

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def name(self) -> str:
        """The model's name in the registry."""
        return self.recipe.entry.name

    @property
    def data(self) -> pd.DataFrame:
        """The table that was fitted."""
        return self.recipe.data

    @property
    def options(self) -> dict[str, Any]:
        """The model's options, automatic choices included."""
        return dict(self.recipe.options)

    @property
    def reduction(self) -> dict[str, Any]:
        """If `data` stand for a table that outgrew memory: its "rows", and how it was reduced."""
        return dict(self.recipe.reduction)

    @property
    def unit(self) -> str:
        """What LOO leaves out."""
        return units.unit_dim(self.model) or "observation"

    @property
    def approximation(self) -> str:
        """The approximate method behind the draws, with its settings; empty if they are exact."""
        return self.idata.attrs.get(flags.ATTRIBUTE, "")

    @property
    def cells(self) -> int:
        """The size of the data as the sampler sees them, which sets the `longest_run`."""
        return self.data.size

    @classmethod
    def large_in(cls, model: pm.Model) -> tuple[str, ...]:
        """The `large` variables, for a family in which that depends on the model's size."""
        return cls.large

    @classmethod
    def least_acceptance(cls, model: pm.Model) -> float:
        """A floor under NUTS's target, for a posterior with a neck that only short steps pass."""
        return 0.0

    @classmethod
    def observe(
        cls, recipe: Recipe, model: pm.Model, rng: np.random.Generator
    ) -> dict[str, xr.DataTree]:
        """Give `model` the observations that a search makes; return its other results as groups."""
        return {}

    @classmethod
    def starts(
        cls, model: pm.Model, method: str, chains: int, rng: np.random.Generator
    ) -> tuple[list[Point] | None, dict[str, Any]]:
        """Each chain's start, or None for the usual ones; and notes on them for the fit's `run`."""
        return None, {}

    @classmethod
    def counter(cls, model: pm.Model) -> Callable[[], Mapping[str, int]] | None:
        """Any function that counts what has happened since this call, for the fit's `run`."""
        return None

    def _rng(self, purpose: int) -> np.random.Generator:
        """For what a fit draws after sampling: the same each time, also once saved and loaded."""
        return np.random.default_rng([self.run["seed"], purpose])

    def _by_draw(self, values: np.ndarray, **coords: Any) -> xr.DataArray:
        """Label an array whose first axis is the chains laid end to end."""
        posterior = self.idata["posterior"]
        coords = {"chain": posterior["chain"].values, "draw": posterior["draw"].values} | coords
        return xr.DataArray(values.reshape([len(c) for c in coords.values()]), coords, list(coords))

    def _variable(self, name: str) -> np.ndarray:
        """A variable's draws with the chains laid end to end, whether it was sampled or fixed."""
        posterior = self.idata["posterior"].to_dataset()
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        if name in posterior:
            return named_draws(self.model, posterior)[self.model[name]]
        return over_draws([self.model[name]], named_draws(self.model, posterior), count)[0]

    @cached_property
    def _kept_draws(self) -> xr.Dataset:
        """The posterior at the draws for which the large variables were kept."""
        posterior, kept = self.idata["posterior"].to_dataset(), self.idata.children.get(large.GROUP)
        return posterior if kept is None else posterior.sel(draw=kept["draw"].values)

    def _positions(self, draws: xr.Dataset) -> np.ndarray:
        """Of some of the posterior's draws, with the chains laid end to end."""
        length = self.idata["posterior"].sizes["draw"]
        return (draws["chain"].values[:, None] * length + draws["draw"].values).ravel()

    def _kept(self, name: str) -> np.ndarray:
        """`_variable` at the `_kept_draws`, large variables included."""
        positions, kept = self._positions(self._kept_draws), self.idata.children.get(large.GROUP)
        if kept is not None and name in kept:
            values = np.asarray(kept[name]).reshape(len(positions), *kept[name].shape[2:])
            width = len(self.model.coords[self.model.named_vars_to_dims[name][-1]])
            return large.unpacked(values, width) if values.dtype == np.uint8 else values
        values = self._variable(name)
        return values[positions] if values.strides[0] else values[: len(positions)]  # fixed

    def quantities(self) -> xr.Dataset:
        """What `summary` and `diagnose` judge, by chain and draw; all free of labels."""
        return self.idata["posterior"].to_dataset()

    def truncation(self) -> diagnostics.Truncation | None:
        """The truncation of an infinite prior, and how hard the posterior presses on it."""
        return None

    def longest_run(self) -> int:
        """The budget: how many times as long as the first run the last may be."""
        if not self.run.get("compiled") or self.cells > 100_000:
            return 4
        return 64 if self.cells <= 5_000 else 16

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """The sentences and the table that the fit's display shows."""
        return [], self.summary().iloc[:, :4]

    def inputs(self, rows: pd.DataFrame, outcomes: bool) -> dict[str, np.ndarray]:
        """The `pm.Data` values for new rows, which need the observed columns if `outcomes`."""
        observed = {self.model.rvs_to_values[rv] for rv in self.model.observed_RVs}
        values = {}
        for data in units.unit_data(self.model):
            if data in observed and not outcomes:
                values[data.name] = np.zeros(
                    (len(rows), *data.get_value(borrow=True).shape[1:]), data.dtype
                )
            else:
                names = units.source_columns(data, self.data, self.options)
                values[data.name] = units.as_values(data, rows, names)
        return values

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame | None:
        """A table like this one with so many `rows`, to simulate on; None to resample its rows."""
        return None

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame | None:
        """`table` with the observed variables as `drawn`; None if they are plain columns."""
        return None

    @classmethod
    def generated(
        cls, recipe: Recipe, model: pm.Model, truth: xr.Dataset, rng: np.random.Generator
    ) -> pd.DataFrame | None:
        """For a graph that holds its data compressed, a table drawn given the parameters."""
        return None

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """The log likelihood of the fitted units, or of new `rows`, under `posterior`."""
        model = self.model
        if rows is not None:
            model = units.with_units(model, self.inputs(rows, outcomes=True), rows.index)
        return Pointwise(units.graph_log_likelihood(model, posterior))

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """The model's natural picture."""
        from bayeszoo.inference.plotting import forest

        return forest(self.summary(), ax)

    def summary(self, **options: Any) -> pd.DataFrame:
        """ArviZ's summary of `quantities`; `options` go to `az.summary`."""
        from arviz_stats import summary

        wide = options.get("fmt", "wide") == "wide"
        options = {"round_to": "none"} | options | ({"fmt": "xarray"} if wide else {})
        with np.errstate(all="ignore"):
            table = summary(self.quantities().astype(float), **options)
        if wide:
            # ArviZ's own table mislabels a variable whose dims are not in the Dataset's order.
            rows = diagnostics.elements(table.rename(summary="draw").expand_dims("chain"))
            table = pd.DataFrame(np.vstack([*rows.values()]), list(rows), table["summary"].values)
        if self.approximation and isinstance(table, pd.DataFrame):
            table.columns.name = flags.WORD  # printed in the corner, as `attrs` are not
        return table

    def diagnose(self) -> diagnostics.Diagnosis:
        """Whether to trust the fit (`.ok`), and in plain words what to do if not."""
        return self._diagnosis

    @cached_property
    def _diagnosis(self) -> diagnostics.Diagnosis:
        return diagnostics.diagnose(self.quantities(), self.idata, self.truncation())

    def _allow(self, verb: str) -> None:
        if verb in self.refuses:
            raise InputError(f"{self.name} cannot do this: {self.refuses[verb]}.")

    def new_rows(self, rows: Any) -> pd.DataFrame:
        """`rows` as a table. An array's columns are taken to be the fitted ones, in order."""
        table = as_table(rows, named_columns(self.options))
        unlabelled = not isinstance(rows, pd.DataFrame | Mapping) and isinstance(
            table.columns, pd.RangeIndex
        )
        if unlabelled and len(table):
            if table.shape[1] != self.data.shape[1]:
                raise InputError(
                    f"The new rows need the {self.data.shape[1]} columns "
                    f"{list(self.data.columns)}, but have {table.shape[1]}."
                )
            table.columns = self.data.columns
        if not len(table):
            raise InputError("There are no new rows.")
        return table

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Posterior predictive draws of the observed variables, for `rows` or the fitted ones."""
        self._allow("predict")
        model, posterior = self.model, self.idata["posterior"].to_dataset()
        if rows is not None:
            rows = self.new_rows(rows)
            model = units.with_units(model, self.inputs(rows, outcomes=False), rows.index)
        units.check_size("The predictions", posterior, (self.data if rows is None else rows).size)
        return units.predictive(model, posterior, generator(random_seed))

    def thinned(self, cells: int) -> xr.Dataset:
        """The posterior, thinned if each draw is to be paired with very many `cells`."""
        posterior = self.idata["posterior"].to_dataset()
        draws = posterior.sizes["chain"] * posterior.sizes["draw"]
        every = max(1, draws // max(1000, POINTWISE_CELLS // cells))
        return posterior.isel(draw=slice(None, None, every))

    def score(self, rows: Any) -> pd.Series:
        """The log posterior predictive density of each new row."""
        from bayeszoo.inference.criteria import log_predictive

        self._allow("pointwise")
        rows = self.new_rows(rows)
        blocks, place = self.pointwise(self.thinned(len(rows)), rows)
        return pd.Series(log_predictive(blocks)[place], rows.index, name="score")

    def units(self) -> xr.DataArray:
        """The fitted units' labels."""
        self._allow("pointwise")
        observed = self.idata["observed_data"] if "observed_data" in self.idata.children else None
        if observed is None or not (first := next(iter(observed.data_vars.values()))).ndim:
            raise InputError(
                f"{self.name} has no observed units, so it has no pointwise likelihood."
            )
        labels = plain_labels(first[first.dims[0]].values)
        return xr.DataArray(np.arange(len(labels)), {self.unit: labels}, self.unit)

    def scored(self) -> tuple[str, list[bytes]]:
        """What the criteria score, in words and as a digest of the data; for `compare` to match."""
        from bayeszoo.inference.comparison import fingerprints

        count, observed = self.units().size, self.idata["observed_data"].data_vars.values()
        columns = np.hstack([a.values.reshape(count, -1) for a in observed], dtype=float).T
        return "each row", fingerprints(columns)

    def _criterion_inputs(self) -> tuple[Any, Any, xr.DataArray, int]:
        labels = self.units()
        posterior = self.thinned(labels.size)
        return (
            *self.pointwise(posterior, None),
            labels,
            posterior.sizes["chain"] * posterior.sizes["draw"],
        )

    def loo(self) -> "ELPDData":
        """Leave-one-out cross-validation by Pareto-smoothed importance sampling."""
        from bayeszoo.inference.criteria import loo

        return loo(*self._criterion_inputs())

    def waic(self) -> "ELPDData":
        """The widely applicable information criterion, on the log scale like `loo`."""
        from bayeszoo.inference.criteria import waic

        return waic(*self._criterion_inputs())

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """Cross-validation by refitting without each of `folds` random shares of the rows.

        An `executor`, as in `fit`, gets one job a fold.
        """
        from bayeszoo.inference.comparison import kfold

        return kfold(self, folds, random_seed, executor)

    def periods(self) -> pd.Series | None:
        """Each row's time (missing if it is not fitted), if the model forecasts in time."""
        return None

    def starting_rows(self) -> np.ndarray:
        """A mask of the rows that only start a series, so that no forecast of them is scored."""
        return np.zeros(len(self.data), bool)

    def one_step(self, later: pd.DataFrame) -> np.ndarray | None:
        """By (draw, row), the log density of rows after the fitted ones, given earlier periods.

        A period's rows must be independent given a draw and those periods. None if only the next
        period can be scored, by `score`: leave-future-out then refits for each.
        """
        posterior = self.thinned(len(later))
        units.check_size("The pointwise log likelihood", posterior, len(later))
        blocks, place = self.pointwise(posterior, later)
        return np.concatenate(list(blocks), axis=-1)[..., place].reshape(-1, len(later))

    def lfo(
        self, start: Any = None, *, time: Any = None, random_seed: Any = 0, executor: Any = None
    ) -> "ELPDData":
        """Leave-future-out: each row is forecast from the periods before its own.

        The posterior moves on by importance weights, and is refitted whenever they fail.

        Parameters
        ----------
        start
            The first time to be scored; by default the first after half of the rows.
        time
            For a model of independent rows, which has no time axis: each row's time, or its column.
        executor
            As in `fit`, for the refits.
        """
        from bayeszoo.inference.future import Schedule, lfo

        self._allow("pointwise")
        return lfo(self, Schedule.of(self, start, time), random_seed, executor)

    def _pointwise_draws(self) -> xr.Dataset:
        """All the draws at which `pointwise` can be had."""
        return self.idata["posterior"].to_dataset()

    def add_log_likelihood(self) -> xr.DataTree:
        """Attach the `log_likelihood` group to `idata` for ArviZ's functions, and return it."""
        labels, posterior = self.units(), self._pointwise_draws()
        units.check_size("The pointwise log likelihood", posterior, labels.size)
        blocks, place = self.pointwise(posterior, None)
        values = np.concatenate(list(blocks), axis=-1)[..., place]
        name = "_".join(rv.name for rv in self.model.observed_RVs)
        coords = {
            "chain": posterior["chain"],
            "draw": posterior["draw"],
            self.unit: labels[self.unit],
        }
        self.idata["log_likelihood"] = xr.Dataset({name: (list(coords), values)}, coords)
        return self.idata

    def extend(
        self,
        draws: int,
        *,
        tune: int | None = None,
        cores: int | None = None,
        random_seed: Any = None,
        executor: Any = None,
        progressbar: bool = True,
    ) -> Self:
        """A new fit in which every chain goes on for `draws` more, thinned as before.

        The samplers first tune again, by default for as long as in the first run. Without a
        `random_seed`, the fit's own seed fixes the result.
        """
        from bayeszoo.inference.extension import extend

        settings = Settings(draws, tune, cores=cores, progressbar=progressbar, executor=executor)
        return extend(self, settings, random_seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to one NetCDF file, which `bayeszoo.load` and ArviZ open."""
        storage.write(Path(path), self.recipe, self.idata, self.run)

    def _report(self) -> Report:
        sizes, diagnosis = self.idata["posterior"].sizes, self.diagnose()
        title = f"{self.name} on {self.reduction.get('rows', len(self.data)):,} rows: "
        title += f"{sizes['chain']} chains of {sizes['draw']:,} draws"
        if self.run["method"] not in METHODS:
            title += f" by {self.run['method']} ({flags.WORD if self.approximation else 'exact'})"
        trusted = diagnosis.ok and not self.approximation
        return Report(title, *self.findings(), repr(diagnosis), trusted)

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()


def result_class(recipe: Recipe) -> type[Fit]:
    """The class of the recipe's fits."""
    result = recipe.entry.result or Fit
    return result if isinstance(result, type) else result(recipe)
