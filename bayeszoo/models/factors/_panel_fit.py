"""When the series of a panel gained and lost their features."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeszoo.errors import check_count
from bayeszoo.inference.diagnostics import BAND
from bayeszoo.models.factors._matrix_fit import Names, place
from bayeszoo.models.factors._panel import MarkovFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _dated(paths: np.ndarray) -> Iterator[tuple[bool, np.ndarray, float]]:
    """Each switch of the majority of (draw, year) paths: whether it is a gain, its year with an
    interval, and the share of draws that have it nearer to it than to the majority's other ones.
    """
    majority, years = paths.mean(0) > 0.5, paths.shape[1]
    dates = np.flatnonzero(majority[1:] != majority[:-1]) + 1
    edges = [1, *(dates[1:] + dates[:-1] + 1) // 2, years]
    for date, (start, stop) in zip(dates, pairwise(edges), strict=False):
        near = np.arange(start, stop)
        near = near[np.argsort(abs(near - date), kind="stable")]
        alike = (paths[:, near] == majority[date]) & (paths[:, near - 1] != majority[date])
        own = near[alike.argmax(1)[alike.any(1)]]
        band = np.quantile(own, BAND, method="nearest")
        yield majority[date], np.append(date, band), len(own) / len(paths)


class PanelFit(MarkovFit):
    """A posterior over the years in which each series had each feature."""

    def _wide(self, values: pd.Series) -> pd.DataFrame:
        return pd.DataFrame(self._by_series(values.to_numpy()[None])[0], self._labels, self._years)

    def trajectory(self, row: Any) -> pd.DataFrame:
        """By year and feature, the probability that one series had it."""
        return self.activations().loc[self._labels[place("row", row, self._labels)]]

    def history(self, feature: str) -> pd.DataFrame:
        """By series and year, the probability of having one feature."""
        return self._wide(self.activations().iloc[:, place("feature", feature, self.aligned.names)])

    def switches(self) -> pd.DataFrame:
        """The gains and losses: each year in which a feature's probability crosses a half.

        `year` is the first in the new state, and `low` to `high` its 89% interval. `probability`
        is that of such a switch at about that time.
        """
        aligned, on = self.aligned, self._by_series(self.aligned.on)
        found = [
            (label, name, "gain" if gain else "loss", *self._years[dates], probability)
            for n, label in enumerate(self._labels)
            for k, name in enumerate(aligned.names)
            for gain, dates, probability in _dated(on[aligned.found[:, k], n, :, k])
        ]
        columns = ["row", "feature", "change", "year", "low", "high", "probability"]
        table = pd.DataFrame(found, columns=columns)
        return table.sort_values("year", kind="stable", ignore_index=True)

    def spells(self) -> pd.DataFrame:
        """By feature, the chances of a `gain` and a `loss` in a step, and the mean `spell`.

        The spell is step / loss, in the units of `time`. It is given by its median and 89%
        interval, since for a feature that is never lost it may have no posterior mean.
        """
        gain, loss = (self.aligned.gather(chance[:, 0]) for chance in self._switching)
        spells = np.nanquantile(self._step / loss, [0.5, *BAND], axis=0).reshape(3, -1)
        columns = dict(zip(["spell", "low", "high"], spells, strict=True))
        means = {"gain": np.nanmean(gain, 0), "loss": np.nanmean(loss, 0)}
        return pd.DataFrame(means | columns, self.aligned.names)

    def transitions(self, most: int | None = 15) -> pd.DataFrame:
        """The `most` common changes from one pattern of features to another in the next year.

        `count` is how many are expected in the whole panel.
        """
        if most is not None:
            check_count("most", most, 1)
        on, names = self._by_series(self.aligned.on), self.aligned.names
        changes = []
        for paths in on:
            changed = (paths[:, :-1] != paths[:, 1:]).any(-1)
            changes.append(np.stack([paths[:, :-1][changed], paths[:, 1:][changed]], axis=1))
        pairs, counts = np.unique(np.concatenate(changes), axis=0, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:most]
        patterns = [["+".join(names[has]) or "none" for has in pair] for pair in pairs[top]]
        return pd.DataFrame(patterns, columns=["from", "to"]).assign(count=counts[top] / len(on))

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """Those of any factor model, and how often features were gained and lost."""
        (lines, table), switches = super().findings(), self.switches()
        # A feature whose probability hovers about a half crosses it with hardly any switch.
        changes = switches["change"][switches["probability"] > 0.5]
        lines.append(
            f"From {self._years[0]} to {self._years[-1]}, the {len(self._labels):,} series show "
            f"{(changes == 'gain').sum():,} gains and {(changes == 'loss').sum():,} losses that "
            "are more likely than not."
        )
        return lines, table

    def plot_trajectory(
        self, row: Any, *, names: Names = None, ax: "Axes | None" = None
    ) -> "Figure":
        """One series' probability of each feature, against the year."""
        from bayeszoo.models.factors._panel_plots import trajectory

        return trajectory(self, row, names, ax)

    def plot_history(
        self, feature: str | None = None, *, names: Names = None, ax: "Axes | None" = None
    ) -> "Figure":
        """The map of series by years for a `feature`; by default for each, or on `ax` the first."""
        from bayeszoo.models.factors._panel_plots import history

        return history(self, feature, names, ax)

    def plot_transitions(self, most: int | None = 15, *, ax: "Axes | None" = None) -> "Figure":
        """The graph of `transitions`, with the patterns of fewest features on the left."""
        from bayeszoo.models.factors._panel_plots import transitions

        return transitions(self.transitions(most), ax)

    def plot(self, *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """See `plot_history`."""
        return self.plot_history(ax=ax, **options)
