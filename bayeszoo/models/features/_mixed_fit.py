"""What can be asked of a feature model of mixed types."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeszoo.distributions.links import KINDS
from bayeszoo.errors import check_share
from bayeszoo.models.features._completion import CompletingFit
from bayeszoo.models.features._draws import RowDraws
from bayeszoo.models.features._laws import Law

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_EFFECT_DRAWS, _EFFECT_ROWS = 200, 48
_EFFECT_STARTS = 10  # a stream of random numbers
_NAMED = 12  # columns in one sentence of the display


def _listed(names: list[Any]) -> str:
    more = len(names) - _NAMED
    return ", ".join(map(str, names[:_NAMED])) + f" and {more:,} more" * (more > 0)


def expected(law: Law) -> np.ndarray:
    """(draw, row, heading): the mean of a number or a level's rank, or each category's chance."""
    if law.link.kind == "categorical":
        return law.probabilities()[..., int(law.link.levels == 2) :]
    if law.link.kind == "ordinal":
        return law.probabilities() @ np.arange(law.link.levels)[:, None]
    return law.expected()[..., None]


class MixedFit(CompletingFit):
    """A fitted general latent feature model."""

    def types(self) -> pd.DataFrame:
        """How each column was read: its type, levels, missing cells, log scale and limit."""
        return self.columns.describe(self._values(None)["cells"])

    def _headings(self) -> pd.Index:
        headings: list[Any] = []
        for name, link in zip(self.columns.names, self.links, strict=True):
            if link.kind == "categorical":
                levels = self.columns.levels[name][int(link.levels == 2) :]
                headings += [f"{name}: {level}" for level in levels]
            else:
                headings.append(name)
        return pd.Index(headings, tupleize_cols=False)

    @cached_property
    def _effects(self) -> list[np.ndarray]:
        """For each feature, its (draw, heading) effects in some of the draws that have it."""
        aligned, fitted, effects = self.aligned, self.row_draws(), []
        # Rows at even steps through a draw's sorted patterns stand for them all.
        starts, rows = self._rng(_EFFECT_STARTS).random((len(aligned.on), 1)), len(self.data)
        steps = ((np.arange(_EFFECT_ROWS) + starts) * rows / _EFFECT_ROWS).astype(int)
        orders = (np.lexsort([np.arange(rows), *on.T[::-1]]) for on in aligned.on)
        typical = np.array([order[own] for order, own in zip(orders, steps, strict=True)])
        for k, found in enumerate(aligned.found.T):
            draws = np.flatnonzero(found)[:: -(-found.sum() // _EFFECT_DRAWS)]
            at = draws[:, None], np.tile(typical[draws], 2)
            # The rows keep all their other features, and one more slot switches this one.
            switch = (np.arange(2 * _EFFECT_ROWS) < _EFFECT_ROWS) * 1 - aligned.on[*at, k]
            shared = fitted.shared.take(draws)
            weights = np.hstack([shared.weights, aligned.weights[draws, k, None]])
            both = RowDraws(
                replace(shared, weights=weights), np.dstack([fitted.design[at], switch])
            )
            means = [expected(Law.of(both, d, link)) for d, link in enumerate(self.links)]
            on, off = np.split(np.concatenate(means, axis=-1), 2, axis=1)
            effects.append((on - off).mean(1))
        return effects

    def effects(self, quantile: float | None = None) -> pd.DataFrame:
        """What turning each feature on does to each column, on average over the rows.

        A number's mean changes in its own units, an ordinal's in levels, and each category's
        probability by a share. Values are posterior medians, or another `quantile`.
        """
        if quantile is not None:
            check_share("quantile", quantile)
        values, headings = (
            [np.quantile(e, quantile or 0.5, 0) for e in self._effects],
            self._headings(),
        )
        return pd.DataFrame(np.reshape(values, (-1, len(headings))), self._names(), headings)

    def _reading(self) -> list[str]:
        """Sentences on what was chosen for the columns."""
        columns, parts = self.columns, []
        links = dict(zip(columns.names, columns.links, strict=True))
        for kind in KINDS:
            if names := [name for name, link in links.items() if link.kind == kind]:
                parts.append(f"{kind.capitalize()}: {_listed(names)}.")
        notes: dict[str, list[Any]] = {
            "On a log scale": [name for name, link in links.items() if link.log],
            "Zero means below a limit": [f"{n} ({k.limit:g})" for n, k in links.items() if k.limit],
            "Not modelled": self.run.get("unsaved", self._unmodelled()),
        }
        parts += [f"{note}: {_listed(names)}." for note, names in notes.items() if names]
        lines = [" ".join(parts) + " See types(); the option `types` overrides."]
        missing = np.isnan(self._values(None)["cells"])
        if missing.any():
            lines.append(
                f"Missing cells, which impute() fills: {missing.sum():,} of {missing.size:,}."
            )
        return lines

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """How the columns were read, how many features there are, and what each one does."""
        lines, shares = super().findings()
        if not len(shares):
            return [*self._reading(), *lines], self.types()
        lines.append(
            "Below, the change in each column's mean, or a category's probability, when a feature "
            "is on (effects())."
        )
        table = pd.concat([shares["share"].rename("share of rows"), self.effects()], axis=1).T
        # To two digits of the row's largest, which keeps negligible effects out of the way.
        digits = 2 - np.ceil(np.log10(table.abs().max(axis=1).clip(1e-12))).astype(int)
        rounded = [row.round(n) + 0.0 for (_, row), n in zip(table.iterrows(), digits, strict=True)]
        return [*self._reading(), *lines], pd.DataFrame(rounded).rename_axis(columns=None)

    def plot(  # type: ignore[override]
        self, columns: Any = None, *, patterns: int = 5, ax: "Axes | None" = None
    ) -> "Figure":
        """Each column's distribution under the commonest `patterns` of features, over the data's.

        `columns` are by default all, or the 16 that the features explain best. A given `ax` gets
        the first.
        """
        from bayeszoo.models.features._mixed_plots import pattern_plot

        return pattern_plot(self, columns, patterns, ax)
