"""Pictures of events."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from bayeszoo.errors import check_count
from bayeszoo.models._cluster_plots import count_bars
from bayeszoo.models.hidden._events.posts import TOKENS
from bayeszoo.style import PALETTE, canvas, figure_of, short

if TYPE_CHECKING:
    from bayeszoo.models.hidden._events.fit import EventFit


def timeline(fit: "EventFit", ax: Axes | None, most: int = 20) -> Figure:
    """A line for each event, with a disc on each day whose area is its posts. Dated ones first."""
    check_count("most", most, 1, 100)
    shown = fit.events(0).sort_values("standing", kind="stable").head(most).sort_values("when")
    days = pd.to_datetime(fit.data[TOKENS["when"]].iloc[fit._posts.rows]).to_numpy()
    posts = pd.DataFrame({"line": shown.index.get_indexer(fit._point), "day": days})
    counts = posts[posts["line"] >= 0].value_counts().reset_index()
    labels = [
        short(" \u00b7 ".join(filter(None, (e.who.partition(",")[0], e.where, e.what))), 48)
        for e in shown.itertuples()
    ]
    with canvas(ax) as axes:
        if ax is None:
            figure_of(axes).set_size_inches(9, 1.5 + 0.26 * max(len(shown), 6))
        ax = axes[0, 0]
        colours = np.where(shown["standing"].to_numpy()[counts["line"]], PALETTE[1], PALETTE[0])
        areas = 250 * counts["count"] / counts["count"].max()
        ax.scatter(counts["day"], counts["line"], areas, colours, alpha=0.7, linewidths=0)
        ax.set_yticks(range(len(shown)), labels, size=8)
        ax.set(xlabel="day (a disc's area is its posts)", ylim=(len(shown), -1))
        ax.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=8))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        ax.grid(axis="y", color="0.92")
        ax.set_axisbelow(True)
    return figure_of(axes)


def count(fit: "EventFit", ax: Axes | None) -> Figure:
    """The posterior of the number of events."""
    return count_bars(fit.counts(), "events and standing topics", ax)


PLOTS: dict[str, Any] = {"timeline": timeline, "count": count}
