"""Predictions and criteria, by study or by the current trial's patient."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import as_table, first_row
from bayeszoo.errors import InputError, unknown
from bayeszoo.inference import criteria
from bayeszoo.inference.comparison import fingerprints, kfold_with
from bayeszoo.inference.graph import named_draws, over_draws, plain_labels
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.inference.units import check_size
from bayeszoo.models.clinical._borrowing.families import Arm, Binary
from bayeszoo.models.clinical._borrowing.hierarchy import Effects
from bayeszoo.models.clinical._borrowing.posterior import own_prior, weighed
from bayeszoo.models.clinical._borrowing.table import Studies, is_control, read_arms, read_sizes

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData


class ArmFit(Fit):
    """The draws of each arm's value, and what they predict."""

    @cached_property
    def studies(self) -> Studies:
        """The arms that were fitted."""
        return Studies.of(self.data, self.options)

    @property
    def _hierarchical(self) -> bool:
        return "mu" in self.model.named_vars

    def _at(self, posterior: xr.Dataset, *names: str) -> list[np.ndarray]:
        """Variables at some of the draws, sampled or fixed, with the chains laid end to end."""
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        return over_draws([self.model[n] for n in names], named_draws(self.model, posterior), count)

    def _control_draws(self, posterior: xr.Dataset) -> np.ndarray:
        """The current control's value. The graph has summed out which of two it is."""
        if "own" not in self.model.named_vars:
            return self._at(posterior, "control")[0]
        family, arm = self.studies.family, self.studies.control
        shared, own, chance = self._at(posterior, "shared", "own", "weight")
        if arm:
            terms = (family.log_mass(family.sampling(x, arm.size), arm.y) for x in (shared, own))
            chance = weighed(chance, *terms)[0]
        uniform = self._rng(0).random([self.idata["posterior"].sizes[d] for d in ("chain", "draw")])
        return np.where(uniform.ravel()[self._positions(posterior)] < chance, shared, own)

    def quantities(self) -> xr.Dataset:
        """The current arms' values and their difference, and `mu` and `tau` or `a0`."""
        posterior, family = self.idata["posterior"].to_dataset(), self.studies.family
        drawn = {"control": self._control_draws(posterior)}
        if self.studies.treated:
            control, treated = drawn["control"], self._variable("treated")
            drawn |= {"treated": treated, "effect": treated - control}
            if family.counts:
                ratio = "log_odds_ratio" if isinstance(family, Binary) else "log_rate_ratio"
                drawn[ratio] = family.link(treated) - family.link(control)
        others = {name: posterior[name] for name in ("mu", "tau", "a0") if name in posterior}
        return xr.Dataset({name: self._by_draw(x) for name, x in drawn.items()} | others)

    def _values(self, posterior: xr.Dataset, rows: pd.DataFrame) -> np.ndarray:
        """The (draw, row) values of the arms that were fitted, and NaN for a new study's."""
        options, studies = self.options, self.studies
        known = [options["current"] if studies.control else ""]
        known += studies.names if self._hierarchical else []
        places, control = labels.codes(rows, options["study"], known), is_control(rows, options)
        treated = np.zeros(len(rows), bool)
        if studies.treated:
            treated = (places == 0) & (
                labels.codes(rows, options["group"], [options["treatment"]]) == 0
            )
        if (other := ~control & ~treated).any():
            raise InputError(
                "Only control arms and the current study's treatment can be predicted, but "
                f"{first_row(other, rows[options['group']])}."
            )
        drawn = [self._control_draws(posterior), *self._at(posterior, "treated")]
        if self._hierarchical:
            drawn += [*self._at(posterior, "history")[0].T, np.full(len(drawn[0]), np.nan)]
        elif not studies.control:
            places[:] = 0  # the trial that is being planned
        elif (places < 0).any():
            raise InputError(
                f"{options['borrowing']!r} describes only the current study, unlike 'map' and "
                f"'robust_map', but {first_row(places < 0, rows[options['study']])}."
            )
        return np.column_stack(drawn)[:, np.where(places > 0, places + 1, places + treated)]

    def new_rows(self, rows: Any) -> pd.DataFrame:
        """`rows` as a table, with the fitted columns in any letter case."""
        return as_table(super().new_rows(rows), list(self.data.columns))

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """The outcomes of further arms. The rows of a new study share one fresh effect."""
        posterior, rng = self.idata["posterior"].to_dataset(), generator(random_seed)
        if rows is None:
            rows = self.data if self._hierarchical else self.data[~self.studies.rows["history"]]
        rows, family = self.new_rows(rows), self.studies.family
        check_size("The predictions", posterior, len(rows))
        values = self._values(posterior, rows)
        if (new := np.isnan(values[0])).any():
            study = self.options["study"]
            places = labels.codes(rows, study, names := labels.levels(rows, study))[new]
            mu, tau = (x[:, None] for x in self._at(posterior, "mu", "tau"))
            z = rng.standard_normal((len(mu), len(names)))
            values[:, new] = family.inverse(mu + tau * z[:, places])
        sizes = read_sizes(rows, self.options, family.sigma)
        drawn = family.sampling(values, sizes).rvs(values.shape, random_state=rng)
        return self._by_draw(drawn, study=plain_labels(rows.index)).to_dataset(name="y")

    def _integrated(self, posterior: xr.Dataset, arms: Arm) -> np.ndarray:
        """The (draw, arm) log likelihood of new studies' controls."""
        return Effects(
            self.studies.family, arms, *self._at(posterior, "mu", "tau")
        ).log_likelihood()

    def _by_row(self, posterior: xr.Dataset, rows: pd.DataFrame) -> np.ndarray:
        family, values = self.studies.family, self._values(posterior, rows)
        y, size = read_arms(rows, self.options, family)
        terms = family.log_mass(family.sampling(values, size), y)
        if (new := np.isnan(values[0])).any():
            terms[:, new] = self._integrated(posterior, Arm(y[new], size[new]))
        return terms

    def _by_study(self, posterior: xr.Dataset) -> np.ndarray:
        terms = self._integrated(posterior, self.studies.history)
        if not (control := self.studies.control):
            return terms
        current, (own, weight) = self._integrated(posterior, control), own_prior(self.model)
        if own:
            current = weighed(weight, current, own.given(control)[1])[1]
        return np.hstack([terms, current])

    def _patients(self) -> np.ndarray:
        """Each one's kind: a control with and without the event, and the same if treated."""
        arms = [arm for arm in (self.studies.control, self.studies.treated) if arm]
        counts = np.array([(y, size - y) for y, size in arms], int).ravel()
        return np.repeat(np.arange(len(counts)), counts)

    def _chosen(self, unit: str | None) -> str:
        if (unit := unit or self.unit) not in ("study", "patient"):
            raise unknown("unit", unit, ("study", "patient"))
        if unit == "study" and not self._hierarchical:
            raise InputError("Only 'map' and 'robust_map' predict a study; use unit='patient'.")
        if unit == "study" and len(self.data) < 2:
            raise InputError("A single study cannot be left out.")
        if unit == "patient" and not (
            isinstance(self.studies.family, Binary) and self.studies.control
        ):
            raise InputError(
                "Only a current trial with a binary outcome has patients to leave out; compare "
                "methods by the `log_evidence` in `priors()`."
            )
        return unit

    @property
    def unit(self) -> str:
        """What LOO leaves out by default."""
        return "study" if self._hierarchical else "patient"

    def units(self, unit: str | None = None) -> xr.DataArray:
        """The studies, with the current one last; or the current trial's patients."""
        studies, unit = self.studies, self._chosen(unit)
        names: Any = studies.names + [self.options["current"]] * bool(studies.control)
        names = plain_labels(names if unit == "study" else np.arange(len(self._patients())))
        return xr.DataArray(np.arange(len(names)), {unit: names}, unit)

    def pointwise(
        self, posterior: xr.Dataset, rows: pd.DataFrame | None, unit: str | None = None
    ) -> Pointwise:
        """A study's term has its own effect integrated out."""
        place: Any = slice(None)
        if rows is not None:
            terms = self._by_row(posterior, rows)
        elif self._chosen(unit) == "study":
            terms = self._by_study(posterior)
        else:
            control, (treated,) = self._control_draws(posterior), self._at(posterior, "treated")
            terms = np.log(np.column_stack([control, 1 - control, treated, 1 - treated]))
            kinds, place = np.unique(self._patients(), return_inverse=True)
            terms = terms[:, kinds]
        return Pointwise(iter([terms.reshape(posterior.sizes["chain"], -1, terms.shape[1])]), place)

    def scored(self, unit: str | None = None) -> tuple[str, list[bytes]]:
        """What the criteria score, for `compare` to match."""
        if self._chosen(unit) == "patient":
            return "each current patient", fingerprints(self._patients()[None] * 1.0)
        arms = map(np.append, self.studies.history, self.studies.control or ([], []))
        return "each study (try unit='patient')", fingerprints(np.array(list(arms)))

    def _inputs_by(self, unit: str | None) -> tuple[Any, ...]:
        posterior = self.idata["posterior"].to_dataset()
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        return *self.pointwise(posterior, None, unit), self.units(unit), count

    def loo(self, unit: str | None = None) -> "ELPDData":
        """By "study", the default of the two MAP methods, or by the current trial's "patient"."""
        return criteria.loo(*self._inputs_by(unit))

    def waic(self, unit: str | None = None) -> "ELPDData":
        """With the units of `loo`."""
        return criteria.waic(*self._inputs_by(unit))

    def kfold(
        self,
        folds: int = 10,
        *,
        random_seed: Any = 0,
        executor: Any = None,
        unit: str | None = None,
    ) -> "ELPDData":
        """By refitting without some studies. With few, each is a fold."""
        if self._chosen(unit) != "study":
            raise InputError("k-fold leaves out studies; for patients use `loo`.")
        units, old = self.units("study"), self.studies.rows["history"]
        unit_of = np.where(old, old.cumsum() - 1, units.size - 1)

        def scores(refit: Fit, chosen: np.ndarray) -> np.ndarray:
            terms = self._by_study(refit.idata["posterior"].to_dataset())
            return criteria.log_predictive(iter([terms[None, :, chosen]]))

        def without(chosen: np.ndarray) -> pd.DataFrame:
            return self.data[~chosen[unit_of]]

        folds = min(folds, units.size) if folds == 10 else folds
        return kfold_with(self, units, without, scores, folds, random_seed, executor)

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Any, rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """The current study, after as many historical ones as make up the `rows`."""
        old, study = Studies.of(table, options).rows["history"], options["study"]
        if (count := rows - (~old).sum()) < 1:
            raise InputError(f"Option 'rows' must be at least {(~old).sum() + 1}, not {rows}.")
        history = table[old].iloc[rng.integers(old.sum(), size=count)]
        history = history.assign(**{study: [f"simulated {i + 1}" for i in range(count)]})
        return pd.concat([history, table[~old]], ignore_index=True)

    @classmethod
    def simulated(cls, table: pd.DataFrame, options: Any, drawn: Any) -> pd.DataFrame:
        """Methods that take history as given keep it."""
        studies = Studies.of(table, options)
        outcomes = read_arms(table, options, studies.family).y.copy()
        for name, values in drawn.items():
            outcomes[studies.rows[name.removeprefix("y_")]] = values
        whole = outcomes.astype(np.int64) if studies.family.counts else outcomes
        return table.assign(**{options["outcome"]: whole})
