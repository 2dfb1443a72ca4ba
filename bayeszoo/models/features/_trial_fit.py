"""What can be asked of a fitted trial."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import first_row
from bayeszoo.errors import FitWarning, InputError, check_count, check_share, choose
from bayeszoo.inference.diagnostics import BAND
from bayeszoo.inference.result import stored
from bayeszoo.inference.sampling import generator
from bayeszoo.models.features import _biomarkers
from bayeszoo.models.features._biomarker_columns import Observed
from bayeszoo.models.features._fit import FeatureFit
from bayeszoo.models.features._laws import Law
from bayeszoo.models.features._mixed_fit import MixedFit, expected
from bayeszoo.models.features._posterior import Part
from bayeszoo.models.features._trial_table import arms, trial_inputs

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_RESAMPLES, _REFITS = 12, 11  # streams of random numbers
_MEMBERS = 2_000  # pairs of a draw and a member behind a subpopulation's law


class Subpopulation(NamedTuple):
    """The patients of one arm who have one pattern of features."""

    arm: int
    pattern: np.ndarray
    members: np.ndarray  # each row's probability of belonging
    means: np.ndarray  # the mean outcome, in each draw that gives it a member
    outcome: Law  # of one member


class TrialFit(MixedFit):
    """A fitted two-arm trial. Its first modelled column is the outcome."""

    parts = (*MixedFit.parts, Part("w", "treatment_", "drug", "treated"))
    large = ("z", "w")

    @cached_property
    def arms(self) -> list[Any]:
        """The labels of the control arm and of the treated one."""
        return arms(self.data, self.options["group"], self.options["control"])

    @cached_property
    def observed(self) -> Observed:
        """The fitted cells, as the biomarker tests take them."""
        return Observed.of(self.columns, self._values(None))

    def inputs(self, rows: pd.DataFrame, outcomes: bool) -> dict[str, np.ndarray]:
        """The rows' cells, arms and event flags."""
        group = self.options["group"]
        if (strange := labels.codes(rows, group, self.arms) < 0).any():
            raise InputError(
                f"In column {group!r}, {first_row(strange, rows[group])}, which is neither "
                f"{self.arms[0]!r} nor {self.arms[1]!r}."
            )
        return trial_inputs(rows, self.columns, self.options)

    def _cells(self, rows: Any) -> tuple[pd.DataFrame, np.ndarray]:
        """New patients need no column for the outcome that is to be predicted."""
        if rows is not None and self.options["outcome"] not in (rows := self.new_rows(rows)):
            rows = rows.copy(deep=False)
            rows[self.options["outcome"]] = np.nan
        return super()._cells(rows)

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """The graph does not say when follow-up ends, so every simulated event is seen."""
        table = super().simulated(table, options, drawn)
        if options["event"] is not None:
            table[options["event"]] = 1
        return table

    @stored
    def quantities(self) -> xr.Dataset:
        """Those of every feature model, and `drug_effect`.

        That is what the drug adds to the outcome's latent (for a time, its logarithm), on average
        over the treated patients' treatment features.
        """
        effect = self._variable("drug")[:, 0]
        if self.options["treatment_truncation"]:
            shares = self._variable("treatment_size") / self.observed.treated.sum()
            effect = effect + (shares * self._variable("treatment_weights")[..., 0]).sum(1)
        return super().quantities().assign(drug_effect=self._by_draw(effect))

    def groups(self, smallest: float) -> list[Subpopulation]:
        """The subpopulations of at least this expected size, arm by arm and largest first."""
        if not (isinstance(smallest, int | float) and smallest >= 0):
            raise InputError(f"Option 'smallest' must be a number of at least 0, not {smallest!r}.")
        on, link, draws = self.aligned.on, self.links[0], self.row_draws()
        # With all of each member's features: unlisted ones add to the outcome's spread.
        whole, blocks = Law.of(draws, 0, link), Law.blocks(draws, 0, link, np.arange(on.shape[1]))
        means = np.hstack([expected(law)[..., 0] for _, law in blocks])
        marks = np.dstack([np.broadcast_to(self.observed.treated, on.shape[:2]), on]).copy()
        kinds, which, counts = np.unique(
            marks.view(f"V{marks.shape[-1]}")[..., 0], return_inverse=True, return_counts=True
        )
        kinds, found = kinds.view(bool).reshape(len(kinds), -1), []
        for i in np.lexsort([-counts, kinds[:, 0]]):
            if counts[i] >= smallest * len(on):
                inside = which == i
                some = inside.any(1)
                draw, row = np.argwhere(inside)[:: -(-counts[i] // _MEMBERS)].T
                pairs = whole.means[draw, row][:, None], whole.sigma[draw], whole.thresholds[draw]
                own = inside.mean(0), means[some].mean(1, where=inside[some]), Law(link, *pairs)
                found.append(Subpopulation(int(kinds[i, 0]), kinds[i, 1:], *own))
        return found

    def subpopulations(self, smallest: float = 0) -> pd.DataFrame:
        """Each arm's patterns of features, with their expected `size` and their outcome.

        The outcome's `mean`, with its 89% interval, and its `median` are the model's, so they allow
        for censoring. Ordered levels count as 0, 1, and so on. Patterns expected in fewer than
        `smallest` patients are left out.
        """
        lines = []
        for arm, pattern, members, means, law in self.groups(smallest):
            means = np.quantile(means, [0.5, *BAND])
            median = law.quantiles(np.array([0.5])).item()
            lines.append((self.arms[arm], *pattern.astype(int), members.sum(), *means, median))
        headings = ["arm", *self.aligned.names, "size", "mean", "low", "high", "median"]
        return pd.DataFrame(lines, pd.RangeIndex(1, len(lines) + 1, name="subpopulation"), headings)

    def shares(self) -> pd.DataFrame:
        """As for glfm, with each `kind`. A treatment feature's share is of the treated."""
        return super().shares().assign(kind=np.array(["global", "treatment"])[self.aligned.buffet])

    def contrasts(self, *, fold_change: bool = False) -> pd.DataFrame:
        """By feature and column, how the observed cells differ between those with it and without.

        Global features are compared within arms, and treatment features among the treated. The
        `effect` is the median over draws and bootstrap samples, with its 89% interval. With
        `fold_change`, that of a positive or count column is a log2 ratio of means.

        The groups were learnt from these columns, so the effects are flattered and the p-values
        too small. They describe the features; `biomarkers` makes claims.
        """
        return _biomarkers.contrasts(self, fold_change, self._rng(_RESAMPLES))

    def biomarkers(
        self, mode: str = "calibrated", *, fdr: float = 0.1, folds: int = 5, random_seed: Any = None
    ) -> pd.DataFrame:
        """Label each marker "prognostic", "predictive", "both" or "no claim".

        A claim needs a `feature` that is tied to the marker and shifts the outcome. Beside it is
        the `interaction`: how much more the outcome (for a time, its logarithm) rises with one sd
        of the marker, or with its `level`, among the treated than among the controls.

        Parameters
        ----------
        mode
            "calibrated" refits without the outcome and the tested markers, and also asks of the
            marker itself a link with the outcome among the controls (prognostic), or one that
            differs by arm (predictive). `alone` is the label that those two tests give with no
            feature. "descriptive" reads the fit's own features, and controls no error rate.
        fdr
            The false discovery rate, among the prognostic claims and among the predictive ones.
        folds
            The number of refits, each of which hides an equal share of the markers.
        random_seed
            For the refits and permutations; by default they follow from the fit's seed.
        """
        calibrated = choose("mode", mode, {"calibrated": True, "descriptive": False})
        check_share("fdr", fdr)
        check_count("folds", folds, 2)
        if not calibrated:
            message = (
                "These labels are descriptive: their q-values are too small to support claims."
            )
            warnings.warn(message, FitWarning, stacklevel=2)
        rng = self._rng(_REFITS) if random_seed is None else generator(random_seed)
        return _biomarkers.biomarkers(self, calibrated, fdr, folds, rng)

    def _unmodelled(self) -> list[Any]:
        used = self.options["group"], self.options["event"]
        return [name for name in super()._unmodelled() if name not in used]

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """The arms, the drug's average effect, the features and the subpopulations."""
        observed, outcome = self.observed, self.options["outcome"]
        sizes = [int(arm.sum()) for arm in observed.arms]
        lines = [
            f"Controls ({self.arms[0]}): {sizes[0]:,}. Treated ({self.arms[1]}): {sizes[1]:,}."
        ]
        if self.options["event"] is not None:
            lines[0] += f" Censored: {observed.censored.sum():,}."
        if self.run["method"] == "cut":
            lines.append("Two stages: the global features' weights come from the controls alone.")
        effect = np.quantile(self.quantities()["drug_effect"], [0.5, *BAND])
        link = self.links[0]
        usual, low, high = (f"{value:.3g}" for value in (np.exp(effect) if link.log else effect))
        target = outcome if link.kind == "real" else f"the latent of {outcome}"
        if link.labelled:
            levels = self.columns.levels[outcome]
            target += f" (higher means {levels[-1]}, lower {levels[0]})"
        change = f"multiplies {outcome} by {usual}" if link.log else f"adds {usual} to {target}"
        lines += self._reading()
        lines.append(
            f"Given the global features, the drug {change} on average (89%: {low} to {high})."
        )
        for name, own in FeatureFit.findings(self)[1].iterrows():
            whose = "patients" if own["kind"] == "global" else "treated"
            lines.append(
                f"{name}, {own['kind']}, in {own['share']:.0%} of the {whose}: {own['strongest']}."
            )
        lines.append(
            f"Below, {outcome} in each subpopulation of a patient or more. biomarkers() says which "
            "markers are prognostic or predictive."
        )
        table, longest = self.subpopulations(1), np.nanmax(observed.outcome.contrast.values)
        if observed.censored.any() and (table["high"] > longest).any():
            lines.append(
                f"Follow-up ends at {longest:,g}. Values near or past that come from the model's "
                "tail, and not from the data."
            )
        return lines, table

    def plot(  # type: ignore[override]
        self, kind: str = "outcomes", *, columns: Any = None, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw each subpopulation's "outcomes" or "means", or each feature's "contrasts".

        "patterns" is glfm's picture, for the treated. The last two may be limited to `columns`.
        """
        from bayeszoo.models.features._trial_plots import PLOTS

        return choose("plot", kind, PLOTS)(self, columns, ax)
