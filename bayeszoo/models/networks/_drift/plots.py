"""The pictures of a stream."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeszoo.datasets.labels import spelling
from bayeszoo.errors import InputError, check_count
from bayeszoo.models._drawing import Arc, draw_graph
from bayeszoo.models.networks._drift.monitor import Monitor
from bayeszoo.style import PALETTE, canvas, figure_of, short

_MOST_NODES = 40  # in a heat map
_KINDS = {"feature": PALETTE[1], "conditional": PALETTE[2], "dual": PALETTE[3]}


def _label_batches(ax: Axes, batches: pd.Index) -> None:
    """On an axis that counts them from 0. Whole numbers get round ticks."""
    first = batches[0] if batches.dtype.kind == "i" and (np.diff(batches) == 1).all() else 0
    ticks = np.subtract(
        MaxNLocator(6, integer=True).tick_values(first, first + len(batches)), first
    )
    ticks = ticks[(ticks >= 0) & (ticks < len(batches))].astype(int)
    ax.set_xticks(ticks, [short(spelling(label), 16) for label in batches[ticks]])
    ax.set_xlabel(str(batches.name))


def heat_map(changes: pd.DataFrame, measure: str, ax: Axes | None) -> Figure:
    """Node by batch, and grey where there was no test. Of many nodes, those that changed most."""
    if changes.empty:
        raise InputError("There is nothing to draw before the second batch.")
    values = changes.to_numpy(float, na_value=np.nan).T
    shown = np.sort(np.argsort(-np.nansum(values, 1), stable=True)[:_MOST_NODES])
    with canvas(ax) as axes:
        if ax is None:
            figure_of(axes).set_figheight(max(3, 1 + 0.2 * len(shown)))
        ax, colours = axes[0, 0], colormaps["Blues"].with_extremes(bad="0.8")
        image = ax.imshow(
            values[shown], colours, vmin=0, vmax=1, aspect="auto", interpolation="none"
        )
        ax.set_yticks(range(len(shown)), [short(name, 24) for name in changes.columns[shown]])
        _label_batches(ax, changes.index)
        ax.set_title(measure, loc="left", size="medium")
        figure_of(axes).colorbar(image, cax=ax.inset_axes((1.02, 0, 0.025, 1)))
    return figure_of(axes)


def accuracy(history: pd.DataFrame, ax: Axes | None) -> Figure:
    """Of each batch before it was learnt from, with the alarms."""
    scores = history["accuracy"].astype(float).reset_index(drop=True).dropna()
    with canvas(ax) as axes:
        ax, width = axes[0, 0], len(scores) // 40
        ax.plot(scores, ".-", alpha=0.25 if width > 2 else 1, linewidth=1, markersize=3)
        if width > 2:
            smooth = scores.rolling(width, min_periods=1).mean()
            ax.plot(smooth, color=PALETTE[0], label=f"mean of {width} batches")
        for kind in history["alarm"][history["alarm"] != "none"].unique():
            at = np.flatnonzero(history["alarm"] == kind)
            style = {"color": _KINDS.get(kind, PALETTE[5]), "transform": ax.get_xaxis_transform()}
            ax.vlines(at, 0, 1 if len(at) < 20 else 0.05, label=f"{kind} alarm", zorder=1, **style)
        _label_batches(ax, pd.Index(history.get("time", history.index)))
        ax.set_ylabel("prequential accuracy")
        if ax.get_legend_handles_labels()[0]:
            ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4)
    return figure_of(axes)


def graph(monitor: Monitor, alarm: int, ax: Axes | None) -> Figure:
    """The arcs that an alarm kept, added and removed; the present ones if there has been none."""
    detector, alarms = monitor.detector, monitor.alarms()
    after = before = set(detector.arcs(detector.dag))
    caption = "the present graph"
    if len(alarms):
        check_count("alarm", alarm, -len(alarms), len(alarms) - 1)
        for added, removed in alarms[["added", "removed"]].to_numpy()[alarm:][::-1]:
            after, before = before, before - set(added) | set(removed)
        caption = f"the alarm at batch {alarms['batch'].iloc[alarm]}: green is new, dashed is gone"
    arcs = [Arc(a, b, width=0.5, colour="0.3") for a, b in sorted(before & after)]
    arcs += [Arc(a, b, colour=PALETTE[2]) for a, b in sorted(after - before)]
    arcs += [Arc(a, b, colour=PALETTE[5], dashed=True) for a, b in sorted(before - after)]
    names, _, classes = detector.nodes
    bands = {"classes": names[classes].tolist(), "features": names.delete(classes).tolist()}
    return draw_graph(ax, names, arcs, caption=caption, bands=bands)
