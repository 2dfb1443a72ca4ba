"""What can be asked of a dynamic panel."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.errors import InputError, check_count, choose
from bayeszoo.inference.diagnostics import BAND, band
from bayeszoo.models.economics._panels.groups_fit import GroupsFit
from bayeszoo.models.economics._panels.ridge import DEGREES, Directions

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_INNER = ["alpha_scaled", "alpha", "period_z", "nu_excess"]
_SHOWN = ("rho", "beta", "sigma", "nu", "effect_sd", "kappa")
_COLLINEAR = 10.0  # a variance inflation factor


def _described(draws: np.ndarray, index: Any) -> pd.DataFrame:
    table = {"mean": draws.mean(0), "sd": draws.std(0)} | band(draws)
    return pd.DataFrame(table | {"p_positive": (draws > 0).mean(0)}, index)


class PanelFit(GroupsFit):
    """Effects are in units of the outcome for one unit of a covariate."""

    def quantities(self) -> xr.Dataset:
        """The coefficients, the scales and the periods' effects."""
        return super().quantities().drop_vars(_INNER, errors="ignore")

    def _slopes(self) -> np.ndarray:
        if not self.panel.terms:
            raise InputError("This fit has no 'covariates'.")
        return self._variable("beta")

    @property
    def unit_root(self) -> float:
        """The probability that rho is 1 or more, so that a shock never fades."""
        return float((self._variable("rho") >= 1).mean())

    def effects(self) -> pd.DataFrame:
        """Each term's effect at once, and the median and 89% interval of that in the long run.

        That is beta / (1 - rho), or infinite for a draw with rho >= 1. It has no mean.
        """
        beta, rho = self._slopes(), self._variable("rho")[:, None]
        lasting = np.where(rho < 1, beta / np.where(rho < 1, 1 - rho, 1), np.copysign(np.inf, beta))
        ends = np.quantile(lasting, [0.5, *BAND], axis=0, method="inverted_cdf")
        names = "long_run", "long_run_low", "long_run_high"
        table = _described(beta, pd.Index(self.panel.terms, name="term"))
        return table.assign(**dict(zip(names, ends, strict=True)))

    def contrasts(self) -> pd.DataFrame:
        """The differences between the classes' slopes."""
        slopes, classes = self.panel.slopes, self.panel.classes
        if not classes:
            raise InputError("Contrasts need a fit with the option 'slopes_by'.")
        beta = self._slopes()[:, : len(slopes) * len(classes)].reshape(
            -1, len(slopes), len(classes)
        )
        first, second = np.array(list(combinations(range(len(classes)), 2))).T
        pairs = [f"{classes[i]} - {classes[j]}" for i, j in zip(first, second, strict=True)]
        index = pd.MultiIndex.from_product([slopes, pairs], names=["term", "contrast"])
        return _described((beta[..., first] - beta[..., second]).reshape(len(beta), -1), index)

    def response(self, periods: int = 10, *, lasting: bool = False) -> xr.DataArray:
        """Draws of the outcome's change after one more unit of each term, once or `lasting`."""
        check_count("periods", periods, 1, 200)
        fading = self._variable("rho")[:, None, None] ** np.arange(periods + 1)
        values = self._slopes()[..., None] * (fading.cumsum(-1) if lasting else fading)
        return self._by_draw(values, term=self.panel.terms, after=np.arange(periods + 1))

    @cached_property
    def _directions(self) -> Directions:
        self._slopes()
        return Directions.of(self.panel)

    @property
    def condition_number(self) -> float:
        """Of the standardised terms: their largest singular value over their smallest."""
        singular = self._directions.singular
        return float(singular[0] / singular[-1]) if singular[-1] > 1e-7 * singular[0] else np.inf

    def vif(self) -> pd.Series:
        """Each term's variance inflation factor, from its correlation with the others."""
        rotation, singular = self._directions[:2]
        factors = rotation**2 @ (len(self.panel.x) / np.maximum(singular, 1e-7 * singular[0]) ** 2)
        return pd.Series(np.where(factors > 1e9, np.inf, factors), self.panel.terms, name="vif")

    def directions(self) -> pd.DataFrame:
        """By principal direction: singular value, median penalty, share `kept`, and loadings.

        The share is information / (information + penalty), with the information that is left after
        the lag and the effects.
        """
        found, penalty = self._directions, np.zeros((1, len(self.panel.terms)))
        if "ridge_scale" in self.model.named_vars:
            squared = self._variable("ridge_scale")[:, None] ** 2
            penalty = penalty + 1 / squared
            if self.options["ridge"] == "generalised":
                ratio = self._variable("alpha") / self._variable("sigma")[:, None]
                penalty = self._rng(2).gamma((DEGREES + 1) / 2, 2 / (DEGREES * squared + ratio**2))
        information = found.information
        kept = (information / np.maximum(information + penalty, 1e-9)).mean(0)
        table = {"singular_value": found.singular, "penalty": np.median(penalty, 0), "kept": kept}
        index = pd.RangeIndex(1, len(kept) + 1, name="direction")
        loadings = pd.DataFrame(found.rotation.T, index, self.panel.terms)
        return pd.concat([pd.DataFrame(table, index), loadings], axis=1)

    @cached_property
    def unridged(self) -> "PanelFit":
        """The same model refitted with ridge="none"."""
        from bayeszoo.inference.comparison import doubtful_refits, refitted

        self._slopes()
        priors = {
            k: v for k, v in self.recipe.priors.items() if k not in ("ridge_scale", "alpha", "beta")
        }
        recipe = replace(self.recipe, options=self.options | {"ridge": "none"}, priors=priors)
        refit = refitted(
            PanelFit(recipe, self.model, self.idata, self.run), self.data, self._rng(3)
        )
        doubtful_refits(self, [refit.diagnose().ok])
        return refit

    def plot(self, kind: str = "response", *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw the impulse "response", or the "coefficients" beside an unridged refit's."""
        from bayeszoo.models.economics._panels.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        panel, group = self.panel, self.options["group"]
        lines = [
            f"{len(panel.spells.rows):,} rows of {self.units().size:,} units of {group!r} follow "
            f"{len(panel.spells.ends):,} initial values. P(rho >= 1) is {self.unit_root:.3f}."
        ]
        if panel.terms:
            lines.append("The covariates are taken to be strictly exogenous.")
        if panel.terms and (vif := self.vif()).max() > _COLLINEAR:
            lines.append(
                f"They are collinear: the condition number is {self.condition_number:.3g}, and "
                f"{vif.idxmax()!r} has a variance inflation of {vif.max():.3g}."
            )
        shown = [name for name in _SHOWN if name in self.quantities()] or None
        return lines, self.summary(var_names=shown).iloc[:, :4]
