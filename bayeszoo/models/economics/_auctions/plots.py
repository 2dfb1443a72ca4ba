"""Pictures of values, bids and revenue."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.style import PALETTE, canvas, figure_of

if TYPE_CHECKING:
    from bayeszoo.models.economics._auctions.fit import AuctionFit


def _amount(fit: "AuctionFit", what: str) -> str:
    appraisal = fit.options["appraisal"]
    what = "cost" if what == "value" and fit.options["format"] == "procurement" else what
    return (
        f"{what}, in units of {fit.options['outcome']}"
        if appraisal is None
        else f"{what} / {appraisal}"
    )


def _curve(ax: Axes, table: pd.DataFrame, name: str, label: str) -> None:
    (line,) = ax.plot(table.index, table[name], label=label)
    ends = table[f"{name}_low"], table[f"{name}_high"]
    ax.fill_between(table.index, *ends, color=line.get_color(), alpha=0.2, lw=0)


def values(fit: "AuctionFit", ax: Axes | None) -> Figure:
    """The density of private values, with an 89% band."""
    ends = fit._span()[[0, -1]]
    with canvas(ax) as axes:
        ax = axes[0, 0]
        _curve(ax, fit.density().loc[ends[0] : ends[1]], "density", "")
        ax.set(xlabel=_amount(fit, "value"), ylabel="density", ylim=(0, None))
    return figure_of(axes)


def bids(fit: "AuctionFit", ax: Axes | None, bidders: int | None = None) -> Figure:
    """The bid against the value, for up to five numbers of bidders."""
    table = fit.bid_function(bidders)
    counts = table.index.unique("bidders")
    with canvas(ax) as axes:
        ax = axes[0, 0]
        for n in counts[np.unique(np.linspace(0, len(counts) - 1, 5).round().astype(int))]:
            _curve(ax, table.loc[n], "bid", f"{n} bidders")
        ax.plot(*[table.index.unique("value")] * 2, ":", color="black", lw=1, label="no margin")
        ax.set(xlabel=_amount(fit, "value"), ylabel=_amount(fit, "bid"))
        ax.legend()
    return figure_of(axes)


def revenue(fit: "AuctionFit", ax: Axes | None, **options: Any) -> Figure:
    """The expected revenue, or cost, against the reserve, and the best reserve."""
    table, best = fit.revenue(**options), fit.best_reserve(**options)
    name = table.columns[0]
    with canvas(ax) as axes:
        ax = axes[0, 0]
        _curve(ax, table[table["no_sale"] < 0.9], name, f"expected {name}")
        ax.axvline(best["reserve"], color=PALETTE[5], lw=1, label="best reserve")
        ax.set(xlabel=_amount(fit, "reserve"), ylabel=_amount(fit, name))
        ax.legend()
    return figure_of(axes)


def check(fit: "AuctionFit", ax: Axes | None) -> Figure:
    """The median bid by the number of bidders, and the model's 89% intervals for it."""
    table = fit.by_bidders()
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.vlines(
            table.index, table["model_low"], table["model_high"], lw=6, alpha=0.4, label="model"
        )
        ax.plot(table.index, table["bid"], "o", color="black", label="data")
        ax.set(xlabel="bidders", ylabel=_amount(fit, "median bid"), xticks=table.index)
        ax.legend()
    return figure_of(axes)


PLOTS: dict[str, Any] = {"values": values, "bids": bids, "revenue": revenue, "check": check}
