"""Pictures of features over time."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeszoo.inference.plotting import PALETTE, canvas, figure_of
from bayeszoo.models.factors._matrix_fit import Names, place
from bayeszoo.models.factors._plots import short

if TYPE_CHECKING:
    from bayeszoo.models.factors._panel_fit import PanelFit

_MOST_LABELS = 24


def _year_axis(ax: Axes, years: pd.Index) -> None:
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter("{x:.0f}")
    ax.set_xlabel(str(years.name))


def trajectory(fit: "PanelFit", row: Any, names: Names, ax: Axes | None) -> Figure:
    """See `PanelFit.plot_trajectory`. Each feature has a strip, which is full where it is sure."""
    table, tops = fit.trajectory(row), fit._heaviest(names=names)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        for k, name in enumerate(table):
            for height, colour in ((1, "0.93"), (table[name], PALETTE[0])):
                ax.fill_between(table.index, -k, 0.8 * height - k, color=colour, linewidth=0)
        labels = [short(f"{name}: {top}", 44) for name, top in tops.items()]
        ax.set_yticks(0.4 - np.arange(len(labels)), labels, fontsize="x-small")
        ax.set(title=str(row), ylabel="probability of each feature", xlim=table.index[[0, -1]])
        _year_axis(ax, table.index)
    return figure_of(axes)


def _map(ax: Axes, table: pd.DataFrame, title: str) -> None:
    extent = table.columns[0] - 0.5, table.columns[-1] + 0.5, len(table) - 0.5, -0.5
    style: dict[str, Any] = {"cmap": "Blues", "vmin": 0, "vmax": 1, "interpolation": "nearest"}
    ax.imshow(table.to_numpy(), aspect="auto", extent=extent, **style)
    ticks = range(0, len(table), math.ceil(len(table) / _MOST_LABELS))
    ax.set_yticks(ticks, [short(table.index[t], 16) for t in ticks], fontsize="xx-small")
    ax.set_title(title, fontsize="small")
    _year_axis(ax, table.columns)


def history(fit: "PanelFit", feature: str | None, names: Names, ax: Axes | None) -> Figure:
    """See `PanelFit.plot_history`. The series that had the most features come first."""
    table, tops = fit.activations(), fit._heaviest(names=names)
    totals = fit._wide(table.sum(axis=1))
    order = np.argsort(-totals.to_numpy().sum(1), kind="stable")
    shown = table.columns if ax is None else table.columns[:1]
    if feature is not None:
        shown = table.columns[[place("feature", feature, table.columns)]]
    maps = {short(f"{k}: {tops[k]}", 40): fit._wide(table[k]).iloc[order] for k in shown}
    maps = maps or {"No feature is found in most draws": totals}
    across = min(len(maps), max(3, math.ceil(math.sqrt(len(maps)))))
    with canvas(ax, across, math.ceil(len(maps) / across)) as axes:
        for own, (title, values) in zip(axes.flat, maps.items(), strict=False):
            _map(own, values, title)
        for own in axes[:, 0]:
            own.set_ylabel(str(totals.index.name))
        for spare in axes.flat[len(maps) :]:
            spare.remove()
        last = axes[0, -1]
        bar = last.figure.colorbar(last.images[-1], last.inset_axes((1.03, 0, 0.04, 1)))
        bar.set_label("probability")
    return figure_of(axes)


def transitions(table: pd.DataFrame, ax: Axes | None) -> Figure:
    """See `PanelFit.plot_transitions`. An arrow's width follows its count."""
    patterns = pd.Index(table[["from", "to"]].to_numpy().ravel(), dtype=str).unique().sort_values()
    x = pd.Series(patterns.str.count("F"), patterns)
    y = (x.groupby(x).cumcount() + 0.5) / x.map(x.value_counts())
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.plot(x, y, linestyle="none")
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": "0.6"}
        nodes = {
            name: ax.text(x[name], y[name], name, ha="center", va="center", size="small", bbox=box)
            for name in patterns
        }
        for first, second, count in table.itertuples(index=False):
            arrow = {
                "arrowstyle": "-|>",
                "connectionstyle": "arc3,rad=0.12",
                "linewidth": 0.3 + 3 * count / table["count"].max(),
                "color": PALETTE[int(x[second] < x[first])],
                "patchA": nodes[first].get_bbox_patch(),
                "patchB": nodes[second].get_bbox_patch(),
            }
            ax.annotate(
                "", (x[second], y[second]), (x[first], y[first]), arrowprops=arrow, zorder=4
            )
        ax.set(xlabel="features in the pattern", xticks=x.unique(), yticks=[], ylim=(1, 0))
        ax.margins(x=0.12)
        ax.spines["left"].set_visible(False)
        if table.empty:
            ax.set_title("No series changes its features")
    return figure_of(axes)
