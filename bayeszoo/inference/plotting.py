"""The plot that any fit has."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.style import canvas, figure_of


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
