"""A panel fit's groups: their likelihood, and forecasts that go on from their fitted rows."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.clock import timed_like
from bayeszoo.datasets.columns import first_row, numbers
from bayeszoo.datasets.labels import spelling
from bayeszoo.errors import InputError
from bayeszoo.inference import units
from bayeszoo.inference.criteria import log_predictive
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.kernels.panel.spells import drawn_effects, spell_densities
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.inference.spells import run_forward
from bayeszoo.models.economics._panels.layout import Panel, Spells, calendar
from bayeszoo.models.economics._panels.resolve import MOST_PERIODS, keyed

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData


class Cases(NamedTuple):
    """Spells in which the rows in question may follow fitted ones, which are `known`."""

    spells: Spells
    known: np.ndarray  # this and the next three are by row of the spells
    x: np.ndarray
    steps: np.ndarray
    places: np.ndarray  # in the rows that were given
    y: np.ndarray  # by the places that `spells` holds
    owner: np.ndarray  # each spell's place among the groups
    groups: pd.Index


class Draw(NamedTuple):
    """The parameters of `DynamicSpells`, in its order."""

    mu: np.ndarray
    effect: np.ndarray
    rho: float
    sigma: float
    spread: float
    nu: float

    def at(self, rows: np.ndarray) -> "Draw":
        """For only some of the rows."""
        return self._replace(mu=self.mu[rows])


class GroupsFit(Fit):
    """New rows that all come after a firm's fitted ones go on from those. Others stand alone."""

    correlated = True
    first_run: ClassVar[Mapping[str, int]] = {"tune": 500}

    @property
    def unit(self) -> str:
        """See `Fit.unit`."""
        return "group"

    @cached_property
    def panel(self) -> Panel:
        """The fitted rows as spells and terms."""
        return Panel(self.data, self.options)

    def _term(self, name: str, absent: Any = 0.0) -> np.ndarray:
        """A variable's draws, or those of a constant if the model has none such."""
        if name in self.model.named_vars:
            return self._variable(name)
        return np.broadcast_to(absent, (len(self._variable("rho")), *np.shape(absent)))

    def _joined(self, new: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray, pd.Index]:
        """The fitted rows that `new` ones follow; both sets' groups and steps; the groups."""
        group, time, fitted = self.options["group"], self.options["time"], self.panel.clock.steps
        steps = calendar(pd.concat([self.data[time], timed_like(self.data[time], new[time])])).steps
        old, steps = np.split(steps - steps[0] + fitted[0], [len(fitted)])
        if (old != fitted).any() or abs(steps - np.clip(steps, 0, old.max())).max() > MOST_PERIODS:
            raise InputError(
                f"Column {time!r} must keep to the fitted steps of {self.panel.clock}, and stay "
                f"within {MOST_PERIODS} of those that were fitted."
            )
        codes, groups = pd.factorize(new[group])
        theirs, names = pd.factorize(self.data[group])
        theirs = groups.map(spelling).get_indexer(names.map(spelling))[theirs]
        theirs[np.isnan(self.panel.y)] = -1  # a row that awaits its outcome may be given again
        last = pd.Series(old).groupby(theirs).transform("max").to_numpy()
        earliest = pd.Series(steps).groupby(codes).min().to_numpy()
        history = np.flatnonzero((theirs >= 0) & (last < earliest[theirs]))
        return history, np.r_[theirs[history], codes], np.r_[old[history], steps], groups

    def _cases(self, rows: Any, outcomes: bool = True) -> Cases:
        rows = self.data if rows is None else self.new_rows(rows)
        panel, name = self.panel, self.options["outcome"]
        history, codes, steps, groups = self._joined(keyed(rows, self.options)[0])
        given = numbers(rows, name) if outcomes or name in rows else np.full(len(rows), np.nan)
        x = np.vstack(
            [panel.columns(own).to_numpy(float) for own in (self.data.iloc[history], rows)]
        )
        y, new = np.r_[panel.y[history], given], np.arange(len(codes)) >= len(history)
        if outcomes:
            spells = Spells.of(codes, steps, y, x)
        else:
            stranded = np.isnan(y)
            stranded[Spells.of(codes, steps, np.zeros(len(y)), x).after(~stranded)] = False
            if rows is not self.data and stranded.any():
                which = first_row(stranded[new], rows[self.options["group"]])
                raise InputError(
                    f"A row needs its covariates and the period before it, or else its own "
                    f"{name!r} to start from; {which}."
                )
            spells = Spells.of(codes, steps, np.where(stranded, np.nan, 0), x)
        at = spells.rows
        by_row = ~new[at], panel.standard(x[at]), steps[at], at - len(history)
        return Cases(spells, *by_row, y, codes[spells.first], groups)

    def _period_effects(self, steps: np.ndarray) -> np.ndarray:
        """By (draw, step). Unseen periods walk on from seen ones, by jumps like theirs."""
        seen = self.panel.periods[1]
        fitted = self._term("period_effect", np.zeros(len(seen)))
        count, scale = len(fitted), self.options["period_effects"] * self.panel.y_moments[1] / 2
        if len(seen) > 1:
            squares = (np.diff(fitted) ** 2 / np.diff(seen)).sum(1)
            scale = np.sqrt(squares / self._rng(1).chisquare(len(seen) - 1, count))
        nearest = (np.searchsorted(seen, steps, "right") - 1).clip(0)
        found = fitted[:, nearest]
        for i, (step, origin) in enumerate(zip(steps, seen[nearest], strict=True)):
            for between in range(min(step, origin), max(step, origin)):
                found[:, i] += scale * self._rng(MOST_PERIODS + 10 + between).standard_normal(count)
        return found

    def _parameters(self, cases: Cases, positions: np.ndarray) -> Iterator[Draw]:
        """At these places in the posterior."""
        panel, spells, (centre, scale) = self.panel, cases.spells, self.panel.y_moments
        # A fitted spell keeps its means, so that its effect is not moved by later covariates.
        counted = (cases.known | spells.spread(spells.sums(1 * cases.known) == 0))[:, None]
        means = spells.sums(cases.x[:, panel.varying] * counted) / spells.sums(1 * counted)
        steps, period = np.unique(cases.steps, return_inverse=True)
        shifts, start = self._period_effects(steps), cases.y[spells.first] - centre
        beta = self._term("beta", np.zeros(0)) * panel.x_moments[1]
        slopes = self._term("effect_slopes", np.zeros(means.shape[1]))
        intercept, kappa = self._term("effect_intercept"), self._term("kappa")
        scalars = np.stack([self._term(n, np.inf) for n in ("rho", "sigma", "effect_sd", "nu")], 1)
        for i in positions:
            effect = (1 - scalars[i, 0]) * centre + kappa[i] * start
            effect += scale * (intercept[i] + means @ slopes[i])
            yield Draw(cases.x @ beta[i] + shifts[i, period], effect, *scalars[i])

    @staticmethod
    def _rows(cases: Cases, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of some first rows of each spell: the values, initial values and ends."""
        spells = cases.spells
        return cases.y[spells.rows[kept]], cases.y[spells.first], spells.sums(1 * kept).cumsum()

    def _log_likelihood(self, posterior: xr.Dataset, cases: Cases) -> np.ndarray:
        known, found = cases.known, []
        every, earlier = self._rows(cases, np.ones(len(known), bool)), self._rows(cases, known)
        for draw in self._parameters(cases, self._positions(posterior)):
            terms = spell_densities(*draw, *every)[-1]
            if known.any():
                terms -= spell_densities(*draw.at(known), *earlier)[-1]
            found.append(np.bincount(cases.owner, terms, len(cases.groups)))
        return np.array(found, float).reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """Each firm's density given its initial values, with its effect integrated out."""
        return Pointwise(iter([self._log_likelihood(posterior, self._cases(rows))]))

    def score(self, rows: Any) -> pd.Series:
        """By firm, the log predictive density of its rows; NaN if none follows a known one."""
        cases = self._cases(rows)
        terms = self._log_likelihood(self.thinned(len(cases.groups)), cases)
        scored = np.isin(
            np.arange(len(cases.groups)), cases.spells.spread(cases.owner)[~cases.known]
        )
        scores = np.where(scored, log_predictive([terms]), np.nan)
        return pd.Series(scores, cases.groups.rename(self.options["group"]), name="score")

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of `y` along each firm's rows, from its last fitted or first given value."""
        rows = self.data if rows is None else self.new_rows(rows)
        cases, posterior = self._cases(rows, outcomes=False), self.idata["posterior"].to_dataset()
        spells, known, rng = cases.spells, cases.known, generator(random_seed)
        units.check_size("The predictions", posterior, 3 * len(rows))
        if known.all():
            raise InputError("No row follows another period's, so there is nothing to predict.")
        earlier, seen, level = self._rows(cases, known), spells.sums(1 * known), []
        owner = spells.spread(np.arange(len(seen)))[~known]
        for draw in self._parameters(cases, self._positions(posterior)):
            own = drawn_effects(*draw.at(known), *earlier, rng.standard_normal(len(seen)))
            level.append(draw.mu[~known] + (draw.effect + own)[owner])
        latest = np.where(seen, spells.rows[spells.ends - spells.lengths + seen - 1], spells.first)
        rho, sigma, nu = (self._term(name, np.inf)[:, None] for name in ("rho", "sigma", "nu"))
        ends = (spells.lengths - seen).cumsum()
        values = run_forward(np.array(level), rho, sigma, nu, cases.y[latest], ends, rng)
        order = np.argsort(places := cases.places[~known])
        keys = keyed(rows, self.options)[0].iloc[places[order]]
        group, time = (("row", plain_labels(keys[self.options[n]])) for n in ("group", "time"))
        found = self._by_draw(values[:, order], row=plain_labels(keys.index))
        return found.assign_coords(group=group, time=time).to_dataset(name="y")

    def units(self) -> xr.DataArray:
        """See `Fit.units`."""
        labels = plain_labels(self.data[self.options["group"]].unique())
        return xr.DataArray(np.arange(len(labels)), {self.unit: labels}, self.unit)

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        from bayeszoo.inference.comparison import fingerprints

        rows, groups = self.panel.spells.rows, self.panel.groups
        return "each group's later rows", fingerprints(np.array([self.panel.y[rows], groups[rows]]))

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """Cross-validation by refitting without each of `folds` random shares of the firms."""
        from bayeszoo.inference.comparison import kfold_by

        return kfold_by(
            self, self.units(), self.panel.groups, GroupsFit.score, folds, random_seed, executor
        )

    def periods(self) -> pd.Series:
        """See `Fit.periods`."""
        return self.data[self.options["time"]]

    def starting_rows(self) -> np.ndarray:
        """See `Fit.starting_rows`."""
        return ~np.isin(np.arange(len(self.data)), self.panel.spells.rows)

    def one_step(self, later: pd.DataFrame) -> None:
        """A period's rows share its new effect, so leave-future-out refits for each."""

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """The table's firms over and over, numbered afresh."""
        copies, places = np.divmod(np.arange(rows), len(table))
        groups = pd.factorize(table[options["group"]])[0]
        resized = table.iloc[places].reset_index(drop=True)
        resized[options["group"]] = 1 + groups[places] + copies * (groups.max() + 1)
        return resized

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """See `Fit.simulated`."""
        panel, table = Panel(table, options), table.copy()
        y = panel.y.copy()
        y[panel.spells.first], y[panel.spells.rows] = drawn["initial"], drawn["y"]
        table[options["outcome"]] = y
        return table
