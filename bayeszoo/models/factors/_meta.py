"""Meta-features: groups of features that go together, matched from draw to draw."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayeszoo.models._buffets import share_table, summarised
from bayeszoo.models.factors._align import Aligned, Profiles
from bayeszoo.models.factors._fit import FactorFit
from bayeszoo.models.factors._matrix_fit import Names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class MetaFeatures:
    """Draws of a layer above a fit's listed features.

    The meta-features listed are those that most draws and at least three rows have.
    """

    fit: FactorFit
    u: np.ndarray  # (draw, row, slot)
    rates: np.ndarray  # (draw, baseline and slots, feature), NaN where a draw lacks the feature
    caveat: str = ""  # what makes these less than a posterior

    @cached_property
    def _chances(self) -> np.ndarray:
        return -np.expm1(-self.rates)

    @cached_property
    def _aligned(self) -> Aligned:
        chances = self._chances[:, 1:]
        if not chances.shape[2]:  # with no features to switch on, none is like another
            chances = np.zeros((*chances.shape[:2], 1))
        return Aligned.of(Profiles(self.u, np.log(np.fmax(chances, 1e-30))))

    @property
    def names(self) -> pd.Index:
        """M1, M2, ..., those that switch on most first."""
        return self._aligned.names.str.replace("F", "M").rename("meta_feature")

    def weights(self, quantile: float | None = None) -> pd.DataFrame:
        """The chance that the baseline, or a meta-feature alone, switches each feature on.

        It is the mean, or a `quantile`.
        """
        own = self._aligned.gather(self._chances[:, 1:].mT).mT
        draws = np.hstack([self._chances[:, :1], own])
        flat = draws.reshape(len(draws), -1).T
        values = [summarised(d[~np.isnan(d)], quantile) for d in flat]
        index = self.names.insert(0, "baseline")
        return pd.DataFrame(np.reshape(values, draws.shape[1:]), index, self.fit.aligned.names)

    def shares(self) -> pd.DataFrame:
        """Each one's share of the rows with an 89% interval, and of the draws that have it."""
        return share_table(self._aligned.on.mean(1), self._aligned.found, self.names)

    def activations(self) -> pd.DataFrame:
        """The probability that each row has each meta-feature."""
        return pd.DataFrame(self._aligned.mean(self.u), self.fit.matrix.rows, self.names)

    def groups(self) -> pd.DataFrame:
        """The rows by the meta-features that they more likely than not have, largest group first.

        `probability` is the share of the draws that agree on all that they have.
        """
        aligned, has = self._aligned, self.activations().to_numpy() > 0.5
        agreed = ((aligned.on == has) | ~aligned.found[:, None]).all(2).mean(0)
        group = ["+".join(self.names[own]) or "none" for own in has]
        table = pd.DataFrame({"group": group, "probability": agreed}, self.fit.matrix.rows)
        sizes = table.groupby("group")["group"].transform("size")
        return table.iloc[np.lexsort((-agreed, group, -sizes))]

    def plot(self, n: int = 3, *, names: Names = None, ax: "Axes | None" = None) -> "Figure":
        """The graph from meta-features to features, and on to each one's `n` heaviest columns."""
        from bayeszoo.models.factors._layer_plots import layers

        return layers(self, self.fit.top(n, names=names), ax)

    def __repr__(self) -> str:
        table = self.weights().join(self.shares()[["share", "found"]])
        title = "The chance that each meta-feature alone switches each feature on:"
        text = table.to_string(float_format="{:.2f}".format, na_rep="")
        return "\n".join(filter(None, (self.caveat, title, text)))
