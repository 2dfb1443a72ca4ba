"""The results of `rare_event_glm`."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse, stats

from bayeszoo.errors import InputError, check_count, choose, some
from bayeszoo.inference.diagnostics import BAND, Diagnosis, band, diagnose, slowness
from bayeszoo.inference.graph import plain_labels
from bayeszoo.models.regression._design import sums
from bayeszoo.models.regression._methods import AUGMENTED
from bayeszoo.models.regression._rows import RowFit
from bayeszoo.models.regression._separation import cautions

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LISTED_GROUPS, _SLOWEST_GROUPS = 100, 50
_FEW_TRIALS = 10_000  # for which data augmentation is cheap enough to go on


class RareEventFit(RowFit):
    """Coefficients, odds ratios, group rates and calibration. Intervals hold 89%."""

    def quantities(self) -> xr.Dataset:
        """The intercept at covariates of 0, and the rest in the user's units.

        Of many groups 100 are listed, evenly spread from the fewest successes to the most.
        `diagnose` also screens all the others, and judges the slowest.
        """
        return self._quantities(self._listed_groups())

    def _listed_groups(self) -> np.ndarray:
        if not self.design.groups:
            return np.empty(0, int)
        order = np.argsort(self._by_group()[:, :-1].sum(1), kind="stable")
        return np.unique(order[np.linspace(0, len(order) - 1, _LISTED_GROUPS).round().astype(int)])

    def _quantities(self, groups: np.ndarray) -> xr.Dataset:
        judged, labels = self.idata["posterior"].to_dataset(), self.design.outcome.labels[:-1]
        each = {"outcome": plain_labels(labels)} if labels[1:] else {}
        intercept = self._by_draw(self._coefficient_draws()[1][:, 0], **each)
        names = ["baseline", "coefficients"] * bool(self.design.terms) + ["tau", "effects"]
        judged = judged[[name for name in names if name in judged]]
        judged = judged.isel(group=groups, missing_dims="ignore")
        return xr.Dataset({"intercept": intercept, **judged.data_vars})

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        groups, effects = self._listed_groups(), self.idata["posterior"].to_dataset().get("effects")
        if effects is not None and effects.sizes.get("group", 0) > len(groups):
            blocks = np.array_split(effects.values, 1 + effects.sizes["group"] // 100, axis=2)
            scores = np.concatenate([slowness(block) for block in blocks])
            order = np.argsort(-scores.reshape(len(scores), -1).max(1), kind="stable")
            groups = np.union1d(groups, order[:_SLOWEST_GROUPS])
        return diagnose(self._quantities(groups), self.idata, None)

    def longest_run(self) -> int:
        """Data augmentation on many trials is too slow to be tried for longer."""
        if self.run["method"].startswith(tuple(AUGMENTED)):
            return 8 if self._counts.sum() <= _FEW_TRIALS else 1
        return super().longest_run()

    def _table(self, index: pd.Index, **columns: np.ndarray) -> pd.DataFrame:
        """From (entry, outcome) columns. With several outcomes, those are the outer index."""
        if (labels := self.design.outcome.labels[:-1])[1:]:
            index = pd.MultiIndex.from_product([labels, index], names=["outcome", index.name])
        shape = len(index) // len(labels), len(labels)
        return pd.DataFrame(
            {name: np.broadcast_to(v, shape).T.ravel() for name, v in columns.items()}, index
        )

    def _coefficient_draws(self) -> tuple[pd.Index, np.ndarray]:
        draws = self._predictor(self.idata["posterior"].to_dataset())
        intercept = draws.baseline - draws.centre @ draws.coefficients
        index = pd.Index(["intercept", *self.design.terms], name="term")
        return index, np.concatenate([intercept[:, None], draws.coefficients], axis=1)

    def coefficients(self) -> pd.DataFrame:
        """On the link's scale, per unit of each covariate; the intercept is where all are 0."""
        index, draws = self._coefficient_draws()
        return self._table(index, mean=draws.mean(0), sd=draws.std(0), **band(draws))

    def odds_ratios(self) -> pd.DataFrame:
        """Per unit of a number, or against a label's first level; and P(ratio > 1)."""
        if self.options["link"] != "logit":
            raise InputError("Under the probit link odds ratios vary by row; use `coefficients`.")
        index, draws = self._coefficient_draws()
        logs = {"median": np.median(draws[:, 1:], 0)} | band(draws[:, 1:])
        with np.errstate(over="ignore"):  # per unit of a covariate whose whole range is tiny
            ratios = {name: np.exp(value) for name, value in logs.items()}
        return self._table(index[1:], **ratios, above_1=(draws[:, 1:] > 0).mean(0))

    def _by_group(self) -> np.ndarray:
        assert self.design.groups
        return sums(self.design.groups.codes, self._counts, len(self.design.groups))

    def group_rates(self) -> pd.DataFrame:
        """Each group's raw rate, and its shrunken one over the same trials."""
        if not self.design.groups:
            raise InputError("This fit has no groups; name a column as the `group`.")
        patterns, counts = self._patterns, self._by_group()
        trials = counts.sum(1, keepdims=True)
        # The tiny weight gives a group with no trials the plain mean over its rows.
        weights = patterns.total(self._counts).sum(1) + 1e-30
        weights /= np.bincount(patterns.members, weights)[patterns.members]
        shares = sparse.csc_array((weights, (patterns.members, np.arange(len(weights)))))
        draws = self._predictor(self.thinned(len(weights)))
        rates = np.zeros(draws.effects.shape)
        blocks = zip(draws.blocks(len(weights)), draws.chances(patterns, self._rng(0)), strict=True)
        for block, chances in blocks:
            touched = np.unique(patterns.members[block])
            for k in range(rates.shape[2]):
                rates[:, touched, k] += chances[..., k] @ shares[:, block][touched].T
        return self._table(
            self.design.groups.index,
            successes=counts[:, :-1].astype(np.int64),
            trials=trials.astype(np.int64),
            raw=counts[:, :-1] / np.where(trials > 0, trials, np.nan),
            mean=rates.mean(0),
            **band(rates),
        )

    def calibration(self, rows: Any = None, *, bins: int = 8) -> pd.DataFrame:
        """Observed against predicted rates, in bins that expect equally many successes.

        The fitted rows flatter the model; held-out `rows` do not. The intervals are Jeffreys's.
        """
        check_count("bins", bins, 1, 1000)
        rows = None if rows is None else self.new_rows(rows)
        patterns = self._patterns if rows is None else self.design.patterns(rows)
        counts = patterns.total(self._counts if rows is None else self.design.outcome.counts(rows))
        blocks = self._predictor(self.thinned(len(counts))).chances(patterns, self._rng(1))
        predicted, trials = np.concatenate([block.mean(0) for block in blocks]), counts.sum(1)
        tables = {
            label: _calibration(predicted[:, k], counts[:, k], trials, bins)
            for k, label in enumerate(self.design.outcome.labels[:-1])
        }
        return pd.concat(tables, names=["outcome"]) if len(tables) > 1 else tables.popitem()[1]

    def plot(self, kind: str | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the "coefficients", "groups" or "calibration"; by default the first there is."""
        from bayeszoo.models.regression._plots import PLOTS

        design = self.design
        default = "coefficients" if design.terms else "groups" if design.groups else "calibration"
        return choose("plot", kind or default, PLOTS)(self, ax)

    @cached_property
    def cautions(self) -> list[str]:
        """Where the data set no bound on an estimate: no successes, separation, collinearity."""
        return cautions(self.design, self.data)

    def _totals(self) -> np.ndarray:
        """Of each outcome."""
        return self._counts.sum(0)

    def _extent(self) -> str:
        return f"Distinct rows of covariates: {len(self._patterns.x):,}."

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """What counts as a success, how rare it is, and the odds ratios."""
        design, totals = self.design, self._totals()
        *events, reference = design.outcome.labels
        where = f" in column {design.outcome.columns[0]!r}" * design.outcome.labelled
        counted = ", ".join(f"{e!r}: {n:,}" for e, n in zip(events, totals, strict=False))
        against = f", against {reference!r}" * (design.outcome.trials is None)
        lines = [
            f"Successes{where} are {counted} of {totals.sum():,} trials "
            f"({totals[:-1].sum() / totals.sum():.3g}){against}. {self._extent()}"
        ]
        if firsts := [f"{name}={known[0]}" for name, known in design.levels.items() if known]:
            lines.append(f"Levels are compared with {some(firsts)}.")
        if design.groups and "tau" in self.model.named_vars:
            tau = self._variable("tau")
            lines.append(
                "The effects of the {:,} groups have an sd (tau) of {:.2g}, 89% interval {:.2g} to "
                "{:.2g}.".format(len(design.groups), tau.mean(), *np.quantile(tau, BAND))
            )
        if design.terms and self.options["link"] == "logit":
            return [*lines, *self.cautions, "Odds ratios, with 89% intervals:"], self.odds_ratios()
        return [*lines, *self.cautions, "Coefficients, with 89% intervals:"], self.coefficients()


def _calibration(
    predicted: np.ndarray, successes: np.ndarray, trials: np.ndarray, bins: int
) -> pd.DataFrame:
    columns = {"trials": trials, "successes": successes, "expected": predicted * trials}
    table = pd.DataFrame(columns)[trials > 0].groupby(predicted[trials > 0]).sum()  # sorts them
    middle = (table["expected"].cumsum() - table["expected"] / 2) / table["expected"].sum()
    table = table.groupby(np.minimum(middle * bins // 1, bins - 1)).sum().reset_index(drop=True)
    trials, successes = table["trials"], table["successes"]
    low, high = (stats.beta.ppf(q, successes + 0.5, trials - successes + 0.5) for q in BAND)
    rates = {"predicted": table["expected"] / trials, "observed": successes / trials}
    ends = {"low": np.where(successes > 0, low, 0.0), "high": high}
    return (
        table[["trials", "successes"]].astype(np.int64).assign(**rates, **ends).rename_axis("bin")
    )
