"""The plot that any fit has, and the band that many draw."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.inference.diagnostics import band
from bayeszoo.style import canvas, figure_of


def draw_band(ax: Axes, x: np.ndarray, draws: np.ndarray, label: str, colour: Any) -> None:
    """The median of (draw, x), in its 89% interval."""
    with np.errstate(invalid="ignore"):  # some draws may be off the scale
        low, high = band(draws).values()
    ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    ax.plot(x, np.median(draws, 0), color=colour, label=label)


def forest(summary: pd.DataFrame, ax: Axes | None) -> Figure:
    """The means and intervals of an ArviZ summary."""
    shown = summary.head(40)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.hlines(range(len(shown)), shown.iloc[:, 2], shown.iloc[:, 3])
        ax.plot(shown["mean"], range(len(shown)), "o")
        ax.set_yticks(range(len(shown)), map(str, shown.index))
        ax.invert_yaxis()
        ax.set_xlabel("posterior mean and 89% interval")
    return figure_of(axes)
