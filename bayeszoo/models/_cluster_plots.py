"""What the pictures of all models that cluster their rows share."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeszoo.style import PALETTE, canvas, figure_of


def colour(cluster: int) -> str:
    return PALETTE[cluster % len(PALETTE)]


def count_bars(law: pd.Series, label: str, ax: Axes | None) -> Figure:
    """The posterior of a number of things."""
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.bar(law.index, law)
        ax.set(xlabel=label, ylabel="posterior probability")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure_of(axes)


def coclustering(fit: Any, ax: Axes | None) -> Figure:
    """How often each two rows share a component."""
    with canvas(ax) as axes:
        ax = axes[0, 0]
        image = ax.imshow(
            fit.coclustering(500), cmap="Blues", vmin=0, vmax=1, interpolation="nearest"
        )
        figure_of(axes).colorbar(image, ax=ax, label="probability of sharing a component")
        ax.set(xlabel="rows, by cluster", ylabel="rows, by cluster", xticks=[], yticks=[])
    return figure_of(axes)
