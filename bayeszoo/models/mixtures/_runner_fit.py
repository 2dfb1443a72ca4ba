"""What can be asked of a fitted `addp`."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.columns import column, first_row
from bayeszoo.datasets.durations import clock_text
from bayeszoo.errors import InputError, check_share, choose, unknown
from bayeszoo.inference.diagnostics import BAND, Truncation
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import Fit, Pointwise, stored
from bayeszoo.inference.units import BLOCK_CELLS, check_size
from bayeszoo.models.mixtures._runner_draws import AVERAGE, RunnerDraws, Strata
from bayeszoo.models.mixtures._runners import places_in, quantiles, repeats, times

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_QUANTILES = (0.025, 0.1, 0.3, 0.5, 0.7, 0.9, 0.975)
_JUDGED_AGES = (0, 0.1, 0.5, 0.9, 1)  # quantiles of the fitted ones
_TABLE_DRAWS = 400
_PLAUSIBLE = 3  # a time this many times beyond the fitted ones is in other units


class RunnerFit(Fit):
    """A fitted `addp`. Results are for the average race unless they name one."""

    @cached_property
    def draws(self) -> RunnerDraws:
        """The posterior as arrays."""
        return RunnerDraws.of(self.model, self.idata["posterior"].to_dataset())

    @cached_property
    def repeats(self) -> np.ndarray:
        """How many runners each row of `data` stands for."""
        return repeats(self.data, self.options["weights"])

    @cached_property
    def _median_age(self) -> int:
        return int(quantiles(self.strata(self.data).age, self.repeats, 0.5))

    def levels(self, role: str) -> np.ndarray:
        """The modelled values of "age", "gender" or "group"."""
        if self.options[role] is None and role == "group":
            raise InputError("This model was fitted without the option 'group'.")
        return plain_labels(self.model.coords[role])

    def _roles(self) -> list[str]:
        return [role for role in Strata._fields if self.options[role] is not None]

    def strata(self, rows: pd.DataFrame, race: bool = False) -> Strata:
        """Each row's stratum. Unless the `race` is needed, rows may leave out the group column."""
        options = self.options
        roles = [role for role in self._roles() if role != "group" or race or options[role] in rows]
        return Strata(**{role: places_in(rows, role, options) for role in roles}).full()

    def stratum(self, age: Any, gender: Any, group: Any) -> Strata:
        """One stratum by its labels; by default the peak age, first gender and average race."""
        options, places = self.options, {}
        for role, label in {"age": age, "gender": gender, "group": group}.items():
            if label is not None:
                if options[role] is None:
                    raise InputError(f"This model was fitted without the option {role!r}.")
                asked = pd.DataFrame({options[role]: [label]}, ["given"])
                places[role] = places_in(asked, role, options)[0]
        if age is None:
            peak = np.median(self.quantities()["peak_age"][..., places.get("gender", 0)])
            places["age"] = np.abs(self.levels("age") - peak).argmin()
        return Strata(**places)

    def times(self, rows: pd.DataFrame, plausible: bool = False) -> np.ndarray:
        """The rows' outcomes. If they must be `plausible`, refuse those in other units."""
        options, name = self.options, self.options["outcome"]
        values, typed = times(rows, name, options["signed"])
        if not options["signed"] and (plausible or (typed and not options["clock"])):
            low, high = self.data[name].min(), self.data[name].max()
            if (far := (values < low / _PLAUSIBLE) | (values > high * _PLAUSIBLE)).any():
                raise InputError(
                    f"In column {name!r}, {first_row(far, column(rows, name))}, far outside the "
                    f"fitted {low:g} to {high:g}; it must be in the same units."
                )
        return values

    def text(self, time: float) -> str:
        """A time, or a difference of times, for display."""
        return clock_text(time) if self.options["clock"] else f"{time:.4g}"

    def inputs(self, rows: pd.DataFrame, outcomes: bool) -> dict[str, np.ndarray]:
        """See `Fit.inputs`. A prediction is for one race, so the group column is needed."""
        places = self.strata(rows, race=True)._asdict()
        values = {f"{role}_index": place.astype(np.int32) for role, place in places.items()}
        values["outcome"] = self.times(rows) if outcomes else np.ones(len(rows))
        values["repeats"] = np.ones(len(rows))
        return {name: value for name, value in values.items() if name in self.model.named_vars}

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """Each row's density with its component summed out."""
        rows, draws = self.data if rows is None else rows, RunnerDraws.of(self.model, posterior)
        values, strata = self.times(rows), self.strata(rows, race=True)
        order, shape = (
            draws.order(values, strata),
            (posterior.sizes["chain"], posterior.sizes["draw"]),
        )
        parts = np.array_split(order, -(-len(order) * len(draws) // BLOCK_CELLS))
        blocks = (draws.log_density(values[p], strata.take(p)).reshape(*shape, -1) for p in parts)
        return Pointwise(blocks, np.argsort(order))

    def truncation(self) -> Truncation | None:
        """See `Truncation.of_sticks`. One component is a model of its own, not a truncation."""
        weights, runners = self.draws.weights, int(self.repeats.sum())
        return Truncation.of_sticks(weights, runners) if weights.shape[1] > 1 else None

    @stored
    def quantities(self) -> xr.Dataset:
        """Component counts, scales, the log likelihood, and what the verbs below report.

        Curves are judged at five ages, and the density at seven quantiles of a typical stratum.
        """
        draws, posterior = self.draws, self.idata["posterior"]
        values, strata = self.times(self.data), self.strata(self.data)
        tallies = draws.counts(self._rng(0), values, strata, self.repeats)
        counts, fits = map(np.array, zip(*tallies, strict=True))
        judged = {"age": np.unique(quantiles(strata.age, self.repeats, _JUDGED_AGES, nearest=True))}
        typical = Strata(self._median_age)
        probes = np.array([draws.spaced(20).quantile(q, typical).mean() for q in _QUANTILES])
        densities = np.exp(draws.log_density(probes, typical))
        found = {
            "n_clusters": self._by_draw((counts > 0).sum(1)),
            **{name: v for name, v in posterior.items() if v.ndim == 2 and name != "variance"},
            "log_likelihood": self._by_draw(fits),
            "density": self._by_draw(densities, quantile=list(_QUANTILES)),
            "median_time": self.age_curve().isel(judged),
            "peak_age": self.peak_age(),
        }
        if len(self.levels("gender")) > 1:
            found["gender_gap"] = self.gender_gap().isel(judged).rename(gender="other_gender")
        if len(self.options["groups"] or ()) > 1:
            found["race_effect"] = self.race_effects()
        return xr.Dataset(found)

    @cached_property
    def _medians(self) -> np.ndarray:
        return self._curves(0.5)

    def _curves(self, quantile: float) -> np.ndarray:
        return self.draws.quantile(quantile, Strata(*np.indices(self.draws.curves.shape[1:])[::-1]))

    def age_curve(self, quantile: float = 0.5, relative_to: float | None = None) -> xr.DataArray:
        """The time within which this share of runners finish, over (chain, draw, gender, age).

        With `relative_to`, less the same gender's time at that age.
        """
        check_share("quantile", quantile)
        values = self._medians.copy() if quantile == 0.5 else self._curves(quantile)
        curve = self._by_draw(values, gender=self.levels("gender"), age=self.levels("age"))
        if relative_to is not None:
            curve = curve - curve.isel(age=self.stratum(relative_to, None, None).age, drop=True)
        return curve.rename("time")

    def peak_age(self, quantile: float = 0.5) -> xr.DataArray:
        """The age, among those fitted, at which `age_curve` is least: (chain, draw, gender)."""
        ages = self.data[self.options["age"]]
        fitted = self.age_curve(quantile).sel(age=slice(ages.min(), ages.max()))
        return fitted.idxmin("age").rename("peak_age")

    def gender_gap(self, quantile: float = 0.5) -> xr.DataArray:
        """Each other gender's `age_curve` less the first's, over (chain, draw, gender, age)."""
        if len(self.levels("gender")) < 2:
            raise InputError("There is no gap without the option 'gender' and two genders.")
        curve = self.age_curve(quantile)
        return (curve.isel(gender=slice(1, None)) - curve.isel(gender=0, drop=True)).rename("gap")

    def race_effects(self) -> xr.DataArray:
        """The time that each race adds to the average one, over (chain, draw, group).

        On the log scale this is for the median runner of the first gender and the median age.
        """
        groups, age = self.levels("group"), self._median_age
        medians = self.draws.quantile(0.5, Strata(age, 0, np.r_[: len(groups), AVERAGE]))
        return self._by_draw(medians[:, :-1] - medians[:, -1:], group=groups).rename("race_effect")

    def density(self, rows: Any) -> xr.DataArray:
        """The density at each row's time in its stratum, over (chain, draw, point)."""
        rows = self.new_rows(rows)
        check_size("The densities", self.idata["posterior"].to_dataset(), len(rows))
        values = np.exp(self.draws.log_density(self.times(rows), self.strata(rows)))
        return self._by_draw(values, point=plain_labels(rows.index)).rename("density")

    def _by_row(self, name: str, rows: Any, compute: Callable[..., np.ndarray]) -> pd.DataFrame:
        """The mean and interval of `compute(draws, times, strata)`, a block of rows at a time."""
        table = self.data if rows is None else self.new_rows(rows)
        values, strata = self.times(table, plausible=True), self.strata(table)
        draws, size = self.draws.spaced(_TABLE_DRAWS), BLOCK_CELLS // _TABLE_DRAWS
        found, order = np.empty((len(table), 3)), draws.order(values, strata)
        for some in np.split(order, range(size, len(order), size)):
            found[some] = _interval(compute(draws, values[some], strata.take(some)))
        return pd.DataFrame(found, table.index, [name, "low", "high"])

    def grade(self, rows: Any = None) -> pd.DataFrame:
        """The share of peers that each row's time beats: those of its age, gender and race.

        Columns: `grade`, the `low` and `high` ends of its 89% interval, and its `rank` among
        `rows`, which are by default the fitted ones.
        """
        table = self._by_row("grade", rows, RunnerDraws.share_slower)
        return table.assign(rank=table["grade"].rank(method="min", ascending=False).astype(int))

    def equivalent_times(
        self, rows: Any = None, *, age: Any = None, gender: Any = None, group: Any = None
    ) -> pd.DataFrame:
        """The time that would earn each row's grade at another age, gender and race.

        By default these are the peak age, the first gender and the average race. Columns: `time`,
        and the `low` and `high` ends of its 89% interval.
        """
        target = self.stratum(age, gender, group)
        return self._by_row("time", rows, lambda draws, *given: draws.equivalent(*given, target))

    def entry_standards(self, share: float = 0.1, own: Any = None) -> pd.DataFrame:
        """The `time` that admits the same `share` of every gender and age, with its interval.

        `own` is a table of your standards, with the fitted names for age, gender and time. The
        result is then for its rows, and adds their `own` time and the share that each `admits`.
        """
        check_share("share", share)
        standards = self.age_curve(share).stack(stratum=["gender", "age"])
        values = _interval(standards.values.reshape(len(self.draws), -1))
        table = pd.DataFrame(values, standards.indexes["stratum"], ["time", "low", "high"])
        if own is None:
            return table
        rows = self.new_rows(own).drop(columns=[self.options["group"]], errors="ignore")
        strata, admits = self.strata(rows), 1 - self.grade(rows)["grade"].to_numpy()
        chosen = table.iloc[strata.gender * len(self.levels("age")) + strata.age]
        return chosen.assign(own=self.times(rows), admits=admits)

    def plot(self, kind: str = "ages", *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw the "ages", "gap", "races", "components", "density" or "standards".

        "density" takes an `age`, `gender` and `group`; "standards" a `share` and `own`.
        """
        from bayeszoo.models.mixtures._runner_plots import PLOTS

        draw = choose("plot", kind, PLOTS)
        known = list(inspect.signature(draw).parameters)[2:]
        for option in options:
            if option not in known:
                raise unknown(f"{kind} plot option", option, known)
        return draw(self, ax, **options)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """Peak ages, gaps and race effects, and the median times at some ages."""
        found, options = self.quantities(), self.options
        lines = []
        for gender in self.levels("gender"):
            peak = found["peak_age"].sel(gender=gender)
            low, usual, high = np.quantile(peak, [BAND[0], 0.5, BAND[1]], method="nearest")
            whose = "" if options["gender"] is None else f" for {gender}"
            where = f"{options['age']} {usual:g} (89%: {low:g} to {high:g})"
            lines.append(f"Median times are least{whose} at {where}.")
        if "gender_gap" in found:
            reference, middle = self.levels("gender")[0], found.sizes["age"] // 2
            for gender in found["other_gender"].values:
                gap = found["gender_gap"].sel(other_gender=gender).isel(age=middle)
                mean, low, high = map(self.text, _interval(gap.values.reshape(-1, 1))[0])
                lines.append(
                    f"At {options['age']} {gap['age'].item():g}, {gender} takes {mean} more than "
                    f"{reference} (89%: {low} to {high})."
                )
        if "race_effect" in found:
            effects = found["race_effect"].mean(["chain", "draw"]).to_series()
            least, most = self.text(effects.min()), self.text(effects.max())
            lines.append(
                f"Against the average {options['group']}, {effects.idxmin()} adds the least "
                f"({least}) and {effects.idxmax()} the most ({most})."
            )
        lines.append(f"Median {options['outcome']}:")
        medians = found["median_time"].mean(["chain", "draw"]).to_pandas().T
        return lines, medians.map(self.text)


def _interval(draws: np.ndarray) -> np.ndarray:
    """From (draw, row) to each row's mean and 89% interval."""
    return np.column_stack([draws.mean(0), *np.quantile(draws, BAND, axis=0)])
