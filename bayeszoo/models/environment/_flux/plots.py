"""Pictures of heat fluxes."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from bayeszoo.inference.diagnostics import band
from bayeszoo.style import PALETTE, canvas, figure_of

if TYPE_CHECKING:
    from bayeszoo.models.environment._flux.fit import FluxFit

_COLOURS = {"H": PALETTE[5], "LE": PALETTE[0]}
_SIMPLER = {
    "H_temperature_only": ("H from Ts alone", "--"),
    "H_prior_only": ("H from the priors", ":"),
}


def _dated(ax: Axes) -> None:
    ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def cycle(fit: "FluxFit", ax: Axes | None, rows: Any = None) -> Figure:
    """The mean of the "ok" rows by hour, with 89% intervals, beside the simpler estimates of H."""
    fluxes, found = fit.fluxes(rows), fit.estimates(rows)
    ok, hour = (found["flag"] == "ok").to_numpy(), fluxes["time"].dt.hour.values
    hours = np.unique(hour[ok])
    member = (hour[ok, None] == hours) / np.bincount(hour[ok])[hours]
    x = (hour + fluxes["time"].dt.minute.values / 60)[ok] @ member
    with canvas(ax) as axes:
        ax = axes[0, 0]
        for name, colour in _COLOURS.items():
            means = np.concatenate(fluxes[name].values[..., ok] @ member)
            ax.fill_between(x, *band(means).values(), color=colour, alpha=0.2, lw=0)
            ax.plot(x, means.mean(0), color=colour, marker=".", label=name)
        for name, (label, line) in _SIMPLER.items():
            ax.plot(x, found[name].to_numpy()[ok] @ member, line, color="black", lw=1, label=label)
        ax.set(xlabel="hour of the day", ylabel="mean flux, W/m²")
        ax.legend(ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure_of(axes)


def series(fit: "FluxFit", ax: Axes | None, rows: Any = None) -> Figure:
    """Every row's fluxes with 89% intervals. Dots mark those that use their surface temperature."""
    found = fit.estimates(rows).reset_index(drop=True).sort_values("time")
    x, ok = pd.DatetimeIndex(found["time"]).tz_localize(None), (found["flag"] == "ok").to_numpy()
    with canvas(ax) as axes:
        ax = axes[0, 0]
        for name, colour in _COLOURS.items():
            ends = found[f"{name}_low"], found[f"{name}_high"]
            ax.fill_between(x, *ends, color=colour, alpha=0.2, lw=0)
            ax.plot(
                x, found[name], color=colour, lw=0.8, marker=".", ms=3, markevery=ok, label=name
            )
        ax.set(xlabel="time", ylabel="flux, W/m²")
        _dated(ax)
        ax.legend()
    return figure_of(axes)


def daily(fit: "FluxFit", ax: Axes | None, **options: Any) -> Figure:
    """Each day's evapotranspiration, with its 89% interval."""
    totals = fit.evapotranspiration(**options)
    draws = np.concatenate(totals.values)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.bar(totals["day"], draws.mean(0), color=_COLOURS["LE"])
        ax.vlines(totals["day"], *band(draws).values(), "black", lw=1)
        ax.set(xlabel="day", ylabel="evapotranspiration, mm")
        _dated(ax)
    return figure_of(axes)


PLOTS: dict[str, Any] = {"cycle": cycle, "series": series, "daily": daily}
