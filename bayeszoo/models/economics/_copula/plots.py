"""Pictures of moving dependence and of risk."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from bayeszoo.errors import InputError
from bayeszoo.inference.plotting import draw_band
from bayeszoo.models.economics._copula.fit import CopulaFit
from bayeszoo.style import PALETTE, canvas, figure_of

_BINS = 20


def _time_axis(fit: CopulaFit, ax: Axes, days: Any) -> None:
    ax.set_xlabel(fit.options["time"] or "row")
    if days.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=8))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def _unit(fit: CopulaFit) -> str:
    return "%" if fit.options["values"] == "prices" else "units of the returns"


def _paths(
    names: tuple[str, ...], title: str, fit: CopulaFit, ax: Axes | None, rows: Any = None
) -> Figure:
    found = fit.paths(rows).sortby("day") if fit.options["time"] else fit.paths(rows)
    lines = {name.replace("_", " "): found[name] for name in names}
    if names == ("volatility",):
        lines = {str(name): found["volatility"].sel(series=name) for name in fit.options["columns"]}
        title += f" ({_unit(fit)})"
    with canvas(ax) as axes:
        ax, days = axes[0, 0], found["day"].values
        for (label, values), colour in zip(lines.items(), PALETTE, strict=False):
            draw_band(ax, days, values.values.reshape(-1, len(days)), label, colour)
        ax.set_ylabel(f"{title}, with 89% band")
        _time_axis(fit, ax, days)
        if len(lines) > 1:
            ax.legend()
    return figure_of(axes)


def _backtest(fit: CopulaFit, ax: Axes | None, **options: Any) -> Figure:
    days, level, _ = fit.backtest(**options)
    with canvas(ax) as axes:
        ax, breaches = axes[0, 0], days["loss"][days["breach"]]
        ax.plot(days["loss"], ".", color="0.6", markersize=3, label="loss")
        ax.plot(days["value_at_risk"], linewidth=1, label=f"{100 * level:g}% value at risk")
        ax.plot(breaches, "x", color=PALETTE[5], label=f"{len(breaches)} breaches")
        ax.set_ylabel(f"portfolio loss ({_unit(fit)})")
        _time_axis(fit, ax, days.index)
        ax.legend(ncols=3)
    return figure_of(axes)


def _pit(fit: CopulaFit, ax: Axes | None, rows: Any = None) -> Figure:
    ranks = fit.pit(rows)
    with canvas(ax) as axes:
        ax, spread = axes[0, 0], 1.6 * np.sqrt((_BINS - 1) / len(ranks))
        ax.axhspan(max(1 - spread, 0), 1 + spread, color="0.9", label="89% of bins, if uniform")
        for (name, values), colour in zip(ranks.items(), PALETTE, strict=False):
            heights, edges = np.histogram(values, _BINS, (0, 1), density=True)
            ax.stairs(heights, edges, baseline=None, color=colour, label=str(name))
        ax.set(xlabel="rank of the return under its forecast", ylabel="density", ylim=0)
        ax.legend(loc="lower center", ncols=3)
    return figure_of(axes)


def _scores(fit: CopulaFit, ax: Axes | None, rival: Any = None, rows: Any = None) -> Figure:
    if not isinstance(rival, CopulaFit) or rival.scored() != fit.scored():
        raise InputError("The plot of scores needs a `rival` fit of the same returns.")
    ours, theirs = (own.log_scores(rows).iloc[:, -2:] for own in (fit, rival))
    gain = pd.DataFrame(ours.to_numpy() - theirs.to_numpy(), ours.index, ours.columns)
    gain = (gain.sort_index() if fit.options["time"] else gain).cumsum()
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.axhline(0, color="0.6", linewidth=0.8)
        ax.plot(gain["total"], label="in all")
        ax.plot(gain["copula"], label="from the copula")
        ax.set_ylabel("cumulative log score, less the rival's")
        _time_axis(fit, ax, gain.index)
        ax.legend()
    return figure_of(axes)


PLOTS: dict[str, Any] = {
    "correlation": partial(_paths, ("correlation",), "correlation"),
    "tau": partial(_paths, ("tau",), "Kendall's tau"),
    "tails": partial(_paths, ("lower_tail", "upper_tail"), "tail dependence"),
    "volatility": partial(_paths, ("volatility",), "volatility"),
    "backtest": _backtest,
    "pit": _pit,
    "scores": _scores,
}
