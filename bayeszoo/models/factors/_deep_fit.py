"""The results of a factor model with a second layer."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.inference.diagnostics import Truncation
from bayeszoo.models._buffets import COMMON, log_shares
from bayeszoo.models.factors._fit import FactorFit
from bayeszoo.models.factors._matrix import Matrix
from bayeszoo.models.factors._meta import MetaFeatures
from bayeszoo.models.factors._rows import RowPrior

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PATTERNS = 10
_ENUMERATED = 8


class DeepFit(FactorFit):
    """A factor model whose features are switched on by meta-features."""

    large: ClassVar[tuple[str, ...]] = (*FactorFit.large, "u")

    @property
    def _slots(self) -> int:
        return self.options["meta_truncation"]

    @cached_property
    def meta(self) -> MetaFeatures:
        """The second layer: its `weights`, `shares`, `activations`, `groups` and `plot`."""
        u = self._kept("u") if self._slots else self._z[..., :0]
        rates = self._kept("weights") * np.exp(self._kept("log_scale"))[:, None]
        return MetaFeatures(self, u, self.aligned.gather(rates))

    @cached_property
    def _mixture(self) -> RowPrior:
        """A component for each pattern of the most uncertain meta-features; any more are drawn."""
        rng, listed = self._rng(_PATTERNS), min(self._slots, _ENUMERATED)
        shares = np.zeros((self._draws, 0))
        if self._slots:
            size, alpha = self._kept("meta_size"), self._kept("meta_alpha")
            shares = np.exp(log_shares(rng, size, alpha, len(self.data)))
        patterns = (np.arange(2**listed)[:, None] >> np.arange(listed)) & 1
        rates, masses = [], []
        parts = zip(shares, self._kept("weights"), self._kept("log_scale"), strict=True)
        for share, weights, log_scale in parts:
            first = np.argsort(abs(share - 0.5), kind="stable")[:listed]
            u = rng.random((len(patterns), len(share))) < share
            u[:, first] = patterns
            rates.append(np.exp(log_scale) * (weights[0] + u @ weights[1:]))
            masses.append(np.where(patterns, share[first], 1 - share[first]).prod(1))
        with np.errstate(divide="ignore"):
            q = np.array(rates)[:, None]
            return RowPrior(q + np.log(-np.expm1(-q)), log_weights=np.log(masses))

    def _row_prior(self, matrix: Matrix) -> RowPrior:
        return self._mixture

    @cached_property
    def _common(self) -> np.ndarray:
        """By draw, how many meta-features are neither rare nor a second baseline."""
        share = self._variable("meta_size") / len(self.data)
        return (np.minimum(share, 1 - share) >= COMMON).sum(1)

    def _judged(self) -> dict[str, xr.DataArray]:
        found = super()._judged()
        if self._slots:
            found["n_meta_common"] = self._by_draw(self._common)
            per_row = self._variable("meta_size").sum(1) / len(self.data)
            found["meta_per_row"] = self._by_draw(per_row)
        return found

    def truncation(self) -> Truncation:
        """That of the layer which presses harder. The second binds where all its slots are common.

        The data seldom rule out a rare meta-feature, so those fill any spare slots, and give way.
        """
        layers = [super().truncation()]
        if self._slots:
            pressure = float(np.mean(self._common == self._slots))
            layers.append(Truncation(self._slots, pressure, "meta_truncation"))
        return max(layers, key=lambda layer: layer.pressure)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """Adds the chance that the baseline and each meta-feature switch each feature on."""
        lines, table = super().findings()
        shares = self.meta.shares()["share"]
        listed = "".join(f" {name} is in {own:.0%} of the rows." for name, own in shares.items())
        lines.append(
            f"Meta-features that most draws agree on: {len(shares)}.{listed} The last columns are "
            "the chances that each alone switches a feature on."
        )
        return lines, table.join(self.meta.weights().T)

    def plot(self, *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """See `MetaFeatures.plot`."""
        return self.meta.plot(ax=ax, **options)
