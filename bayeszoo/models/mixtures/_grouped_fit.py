"""What can be asked of a fitted hierarchical mixture."""

import copy
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import as_list, as_table, column
from bayeszoo.distributions import LogGamma
from bayeszoo.errors import InputError, check_count, choose, unknown
from bayeszoo.inference import units
from bayeszoo.inference.diagnostics import BAND, Truncation
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import stored
from bayeszoo.inference.sampling import generator
from bayeszoo.models.mixtures import _races
from bayeszoo.models.mixtures._fit import QUANTILES, MixtureFit, probes
from bayeszoo.models.mixtures._grouped_draws import GroupedDraws
from bayeszoo.models.mixtures._grouped_table import median_pace, read_values
from bayeszoo.models.mixtures._groups import Groups
from bayeszoo.models.mixtures._simplex import totals

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Unit = Literal["row", "group"]

_JUDGED_GROUPS = 8
_DISTANCE_DRAWS = 200
_OUTLIER_DRAWS, _OUTLIER_PEERS = 100, 1000
_CROWDED = 0.75  # of the components, occupied


def _interval(draws: np.ndarray, index: pd.Index) -> pd.DataFrame:
    """The mean and 89% interval along the first axis."""
    draws = draws.reshape(len(draws), -1)
    lower, upper = np.quantile(draws, BAND, axis=0)
    return pd.DataFrame({"mean": draws.mean(0), "lower": lower, "upper": upper}, index)


class GroupedFit(MixtureFit):
    """A fitted hierarchical mixture. New rows name their groups, which may be new too."""

    @property
    def _most_patterns(self) -> int:
        return self.run.get("most_patterns", 8)

    @property
    def measured(self) -> pd.DataFrame:
        """The modelled columns of `data`."""
        return self.data[self.options["columns"]]

    @cached_property
    def _groups(self) -> Groups:
        return Groups.of(self.data, self.options["group"])

    @property
    def groups(self) -> pd.Series:
        """The number of rows in each group."""
        return pd.Series(np.bincount(self._groups.codes), self._groups.index, name="rows")

    def _draws_of(self, posterior: xr.Dataset) -> GroupedDraws:
        return GroupedDraws.of(self.model, posterior)

    @property
    def _some(self) -> GroupedDraws:
        """The draws that the clusters were matched in."""
        return cast(GroupedDraws, self._sample[0])

    @cached_property
    def _labels(self) -> np.ndarray:
        if self._pools:
            return _races.pooled(self, self._most_patterns)
        return super()._labels

    @property
    def _pools(self) -> bool:
        """Whether these are splits with more components than patterns are wanted."""
        crowded = self.quantities()["n_clusters"].median() > self._most_patterns
        return self.options["distances"] is not None and bool(crowded)

    def _codes(self, rows: pd.DataFrame) -> np.ndarray:
        codes = self._groups.find(rows)
        if codes.max() >= len(self._groups):
            self._need_population()
        return codes

    def _need_population(self) -> None:
        if "weights" not in self.model.named_vars:
            raise InputError(
                "With the groups' weights set by `priors`, the fit says nothing of other groups."
            )

    @cached_property
    def _pace(self) -> float | None:
        distances = self.options["distances"]
        return None if distances is None else median_pace(self.measured.to_numpy(), distances)

    def _read(self, rows: pd.DataFrame, given: list[Any] | None = None) -> np.ndarray:
        """The modelled columns of new rows. Any that are not among the `given` are left blank."""
        names = self.options["columns"]
        values = np.full((len(rows), len(names)), np.nan)
        if given := names if given is None else given:
            places = [names.index(name) for name in given]
            values[:, places] = read_values(rows, self.options, given, self._pace)
        return values

    def _values(self, rows: pd.DataFrame | None) -> np.ndarray:
        """The modelled columns, and last the group's code."""
        if rows is None:
            return np.column_stack([self.measured.to_numpy(float), self._groups.codes])
        return np.column_stack([self._read(rows), self._codes(rows)])

    @stored
    def quantities(self) -> xr.Dataset:
        """Cluster counts, `alpha`, `gamma`, the log likelihood, and how some rows and groups fit.

        `log_density` is a new group's, at seven rows along the data's main direction.
        `group_log_likelihood` follows up to eight groups, from the smallest to the largest.
        """
        found, values, sizes = self._overview(), self._values(None), self.groups.to_numpy()
        scores = values[:, :-1]
        if self.options["kernel"] != "gaussian":
            scores = scores / np.maximum(totals(scores, self.options["distances"]), 1e-300)[:, None]
        rows = probes(values, scores)
        if "weights" in self.model.named_vars:
            rows[:, -1] = len(sizes)
        logs = self._draws.log_density(rows)
        found["log_density"] = self._by_draw(logs, quantile=list(QUANTILES))
        ranks = np.unique(np.linspace(0, len(sizes) - 1, _JUDGED_GROUPS).astype(int))
        judged = np.sort(np.argsort(sizes, kind="stable")[ranks])
        sums = [
            sum(
                block.sum(1) for block in self._draws.log_density_blocks(values[values[:, -1] == j])
            )
            for j in judged
        ]
        names = plain_labels(self._groups.index)[judged]
        found["group_log_likelihood"] = self._by_draw(np.column_stack(sums), judged_group=names)
        return found

    def truncation(self) -> Truncation | None:
        """How often over three quarters of the components hold rows.

        With K components of which n are taken, new clusters open at 1 - n / K of the true rate.
        """
        if "log_masses" not in [rv.name for rv in self.model.free_RVs]:
            return None
        size = self.options["truncation"]
        return Truncation(size, float((self.quantities()["n_clusters"] > _CROWDED * size).mean()))

    def inputs(self, rows: pd.DataFrame, outcomes: bool) -> dict[str, np.ndarray]:
        """See `Fit.inputs`. A row's total comes from its columns, or else is 1."""
        names, kernel = self.options["columns"], self.options["kernel"]
        values = np.full((len(rows), len(names)), np.nan)
        if outcomes or kernel == "multinomial":
            values = self._read(rows)
        elif kernel == "dirichlet":
            values = self._read(rows, [name for name in names if name in rows])
        inputs = {"group_index": self._codes(rows), "columns": values}
        if kernel != "gaussian":
            inputs["total"] = totals(values, self.options["distances"])
        return {name: value.astype(self.model[name].dtype) for name, value in inputs.items()}

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Posterior predictive draws, for `rows` or the fitted ones.

        In each draw, the rows of a group that the fit has not seen share one fresh set of weights.
        """
        if rows is None:
            return super().predict(random_seed=random_seed)
        rows, rng = self.new_rows(rows), generator(random_seed)
        inputs, known = self.inputs(rows, outcomes=False), len(self._groups)
        posterior = self.idata["posterior"].to_dataset()[[rv.name for rv in self.model.free_RVs]]
        units.check_size("The predictions", posterior, inputs["columns"].size)
        if (new := inputs["group_index"].max() + 1 - known) > 0:
            shapes = self._variable("alpha")[:, None, None] * self._variable("weights")[:, None]
            units.check_size("The new groups' weights", posterior, new * shapes.shape[-1])
            fresh = LogGamma.dist(np.repeat(shapes, new, axis=1))
            masses = [self._variable("group_log_masses"), pm.draw(fresh, 1, rng, **units.FORWARD)]
            posterior = posterior.drop_dims("group").assign(
                group_log_masses=self._by_draw(
                    np.hstack(masses),
                    group=range(known + new),
                    component=posterior["component"].values,
                )
            )
        return units.predictive(units.with_units(self.model, inputs, rows.index), posterior, rng)

    def _points(self, points: Any) -> tuple[pd.DataFrame, np.ndarray]:
        """`points` as a table, and their labels. An array has the modelled columns alone."""
        names, points = self.options["columns"], [points] if isinstance(points, Real) else points
        bare = not isinstance(points, pd.DataFrame | Mapping)
        if bare and (table := as_table(points)).shape[1] == len(names) and len(table):
            if isinstance(points, pd.Series) or isinstance(table.columns, pd.RangeIndex):
                table = table.set_axis(names, axis=1)
        else:
            table = self.new_rows(points)
        by_value = bare and len(names) == 1 and not isinstance(points, pd.Series)
        return table, column(table, names[0]).to_numpy() if by_value else plain_labels(table.index)

    def density(self, points: Any) -> xr.DataArray:
        """The density at `points` under each draw, over (chain, draw, point).

        Points that have the group columns are each taken in their own group. Otherwise this is the
        density expected of a group that the fit has not seen.
        """
        rows, names = self._points(points)
        units.check_size("The densities", self.idata["posterior"].to_dataset(), len(rows))
        if any(name in rows for name in self.options["group"]):
            values = self._values(rows)
        else:
            self._need_population()
            unseen = np.full(len(rows), len(self._groups))
            values = np.column_stack([self._read(rows), unseen])
        return self._by_draw(np.exp(self._draws.log_density(values)), point=names).rename("density")

    def _places(self, groups: Any) -> np.ndarray:
        """The codes of the groups that a user named; by default of them all."""
        known = self._groups.index.tolist()
        if groups is None:
            return np.arange(len(known))
        if not (wanted := as_list(groups)):
            raise InputError("Option 'groups' must name at least one group.")
        if len(self.options["group"]) > 1:
            wanted = [", ".join(map(str, n)) if isinstance(n, tuple) else n for n in wanted]
        places = labels.places(wanted, known)
        for i in np.flatnonzero(places < 0):
            raise unknown("group", wanted[i], known)
        return places

    def group_densities(self, points: Any, groups: Any = None) -> xr.DataArray:
        """The density at `points` in each of `groups`, over (chain, draw, group, point)."""
        (rows, names), places = self._points(points), self._places(groups)
        posterior = self.idata["posterior"].to_dataset()
        units.check_size("The densities", posterior, len(rows) * len(places))
        values = np.tile(self._read(rows), (len(places), 1))
        logs = self._draws.log_density(np.column_stack([values, places.repeat(len(rows))]))
        shown = plain_labels(self._groups.index)[places]
        return self._by_draw(np.exp(logs), group=shown, point=names).rename("density")

    def _cluster_weights(self, merge: bool) -> np.ndarray:
        """(draw, group, cluster)."""
        return np.exp(self._some.log_pi[:, :-1]) @ self._aligned(merge)[1]

    def group_weights(self, merge: bool = True) -> pd.DataFrame:
        """Each cluster's weight in each group: `mean`, and the 89% interval `lower` to `upper`.

        The clusters are those of `components(merge)`. What a group's weights lack of 1 lies in
        components that no row holds yet or, without `merge`, that were left unmatched.
        """
        weights = self._cluster_weights(merge)
        clusters = pd.RangeIndex(weights.shape[-1], name="cluster" if merge else "component")
        return _interval(weights, pd.MultiIndex.from_product([self._groups.index, clusters]))

    def exclusive_clusters(self, least: float = 0.01) -> pd.DataFrame:
        """The clusters that only some groups use: by group, the chance of a weight over `least`.

        A cluster is listed if that chance is above a half in one group and below it in another.
        """
        if not (isinstance(least, Real) and 0 < least < 1):
            raise InputError(f"Option 'least' must be a weight between 0 and 1, not {least!r}.")
        chances = (self._cluster_weights(merge=True) > least).mean(0).T
        table = pd.DataFrame(chances, columns=self._groups.index).rename_axis("cluster")
        return table[(chances > 0.5).any(1) & (chances < 0.5).any(1)]

    def group_distances(self) -> pd.DataFrame:
        """Total variation between each two groups' distributions, with an 89% interval.

        0 is alike and 1 is disjoint. Overlapping clusters do not inflate it, as they would a
        distance between weights. The posterior never holds two groups exactly alike.
        """
        draws = cast(GroupedDraws, self._draws).spaced(_DISTANCE_DRAWS)
        pairs = [self._groups.index[i] for i in np.triu_indices(len(self._groups), 1)]
        index = pd.MultiIndex.from_arrays(pairs, names=["group", "other"])
        return _interval(draws.distances(self._rng(2)), index)

    def outlier_scores(self, rows: Any = None) -> pd.Series:
        """See `MixtureFit.outlier_scores`. A row of counts or amounts meets rows of its own total.

        The model takes totals as given, so a large one makes no outlier.
        """
        if self.options["kernel"] == "gaussian":
            return super().outlier_scores(rows)
        rows = self.data if rows is None else self.new_rows(rows)
        values, draws = self._values(rows), self._some.spaced(_OUTLIER_DRAWS)
        some = np.linspace(0, len(self.data) - 1, _OUTLIER_PEERS).astype(int)
        if self.options["kernel"] == "multinomial":
            each = np.arange(len(some)) % len(self._some)
            log_p = self._some.centre[each, self._sample[1][some, each]]
            typical = draws.typical_of_counts(values, log_p, self._groups.codes[some])
        else:
            typical = draws.typical_of_amounts(values, self._values(None)[some])
        return (typical - self.score(rows)).rename("outlier_score")

    def _by_group(self, unit: Unit) -> bool:
        return choose("unit", unit, {"row": False, "group": True})

    def score(self, rows: Any, unit: Unit = "row") -> pd.Series:
        """The log predictive density of each new row or, by "group", of each group's rows together.

        By group, every group in `rows` is scored as one that the fit has not seen.
        """
        if not self._by_group(unit):
            return super().score(rows)
        from bayeszoo.inference.criteria import log_predictive

        blocks, _, groups, _ = self._group_criterion_inputs(self.new_rows(rows))
        return pd.Series(log_predictive(blocks), groups.get_index("group"), name="score")

    def _group_criterion_inputs(self, rows: pd.DataFrame) -> tuple[Any, Any, xr.DataArray, int]:
        self._need_population()
        groups = Groups.of(rows, self.options["group"])
        every = max(1, len(self._draws) // 1000)
        draws, alpha = cast(GroupedDraws, self._draws)[::every], self._variable("alpha")[::every]
        values = np.column_stack([self._read(rows), groups.codes])
        logs = draws.group_log_likelihood(self._rng(3), values, alpha)
        names = xr.DataArray(np.arange(len(groups)), {"group": plain_labels(groups.index)}, "group")
        return [logs[None]], slice(None), names, len(draws)

    def loo(self, unit: Unit = "row") -> "ELPDData":
        """Leave out one row, or one whole "group" with its weights integrated out."""
        from bayeszoo.inference.criteria import loo

        return (
            loo(*self._group_criterion_inputs(self.data)) if self._by_group(unit) else super().loo()
        )

    def waic(self, unit: Unit = "row") -> "ELPDData":
        """The widely applicable information criterion, by row or by "group" as in `loo`."""
        from bayeszoo.inference.criteria import waic

        by_group = self._by_group(unit)
        return waic(*self._group_criterion_inputs(self.data)) if by_group else super().waic()

    def kfold(
        self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None, unit: Unit = "row"
    ) -> "ELPDData":
        """Cross-validation by refitting without each of `folds` shares of the rows, or "group"s."""
        if not self._by_group(unit):
            return super().kfold(folds, random_seed=random_seed, executor=executor)
        from bayeszoo.inference.comparison import kfold_by

        if len(self._groups) < 2:
            raise InputError("There is only one group, so unit='group' leaves none to fit to.")
        names = plain_labels(self._groups.index)
        groups = xr.DataArray(np.arange(len(names)), {"group": names}, "group")

        def score(fit: Any, rows: pd.DataFrame) -> pd.Series:
            return fit.score(rows, "group")

        return kfold_by(self, groups, self._groups.codes, score, folds, random_seed, executor)

    def components(self, merge: bool = True) -> pd.DataFrame:
        """See `MixtureFit.components`. `weight` is over all the groups, by their sizes.

        For the multinomial and Dirichlet kernels `mean` and `sd` are those of a row's shares.
        """
        table = super().components(merge)
        counted = self.options["kernel"] == "multinomial"
        return table.drop(columns=[c for c in table if counted and c.startswith("sd[")])

    def patterns(self) -> pd.DataFrame:
        """Each running pattern's `share`, mean `finish` time, and speed up to each distance.

        Speeds are in units of distance an hour, for a runner with that finish time.
        """
        return _races.patterns(self)

    def with_patterns(self, most: int) -> Self:
        """This fit, with its components pooled into at most `most` running patterns, not 8."""
        _races.distances_of(self)
        check_count("most", most, 1, 1000)
        other = copy.copy(self)
        other.run = self.run | {"most_patterns": int(most)}  # which is saved, pickled and extended
        vars(other).pop("_labels", None)
        return other

    def forecast(self, rows: Any, *, after: Any = None, prob: float = 0.89) -> pd.DataFrame:
        """Finish times from the splits so far: the median `finish`, and `lower` to `upper`.

        Later splits may be blank or absent; `after` names a split past which to ignore them.
        """
        return _races.forecast(self, self.new_rows(rows), after, prob)

    def forecast_errors(self, rows: Any, *, prob: float = 0.89) -> pd.DataFrame:
        """By split, how well `forecast` and constant pace foresee these held-out finishers' times.

        Columns: `runners`, mean absolute `error` and `constant_pace_error`, median `bias`, and the
        intervals' `coverage` and mean `width`.
        """
        return _races.forecast_errors(self, self.new_rows(rows), prob)

    def plot(
        self, kind: str | None = None, *, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Draw the "weights", "densities", "distances" or "patterns", or a plain mixture's plots.

        By default the patterns for splits, the densities for one column, and else the weights.
        "weights" takes `merge`, "densities" `column` and `groups`, and "patterns" `elevation`.
        """
        from bayeszoo.models.mixtures._grouped_plots import draw

        if kind is None and self.options["distances"] is not None:
            kind = "patterns"
        return draw(
            self, kind or ("weights" if self.measured.shape[1] > 1 else "densities"), ax, options
        )

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """The clusters, the groups, and the clusters that only some groups use."""
        lines, table = super().findings()
        sizes, names = self.groups, " and ".join(map(str, self.options["group"]))
        span = " to ".join(f"{size:,}" for size in sorted({sizes.min(), sizes.max()}))
        if self._pools:
            lines[0] = f"The most alike components are pooled into {len(table)} running patterns."
        lines.insert(0, f"Groups by {names}: {len(sizes)}, of {span} rows.")
        for cluster, chances in self.exclusive_clusters().head(3).iterrows():
            users = [str(name) for name in chances.index[chances > 0.5]]
            shown = "; ".join(users) if len(users) <= 4 else f"{len(users)} of the groups"
            lines.append(f"Cluster {cluster} has over 1% of the weight only in {shown}.")
        return lines, table if self.options["distances"] is None else _races.shown(self)
