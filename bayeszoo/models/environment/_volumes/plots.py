"""Pictures of floods' volumes, and of a reservoir."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.inference.plotting import draw_band
from bayeszoo.models._partition import evenly
from bayeszoo.models.environment._floods.plots import by_period
from bayeszoo.models.environment._volumes.hazard import Pairs
from bayeszoo.models.environment._volumes.resolve import CUBIC_METRES
from bayeszoo.style import PALETTE, canvas, figure_of

PERIODS = np.geomspace(1.5, 10_000, 50)


def level_curve(draws: np.ndarray, label: str, ax: Axes | None) -> Figure:
    """Of draws at the `PERIODS`."""
    with canvas(ax) as axes:
        draw_band(axes[0, 0], PERIODS, draws, "median and 89% interval", PALETTE[0])
        by_period(axes[0, 0], label)
    return figure_of(axes)


def pair_plane(
    pairs: Pairs, floods: pd.DataFrame, unit: str, curves: Mapping[Any, Any], ax: Axes | None
) -> Figure:
    """The recorded floods in their density, with any `design_floods` by period."""
    size, wide = CUBIC_METRES[unit], 5 if curves else 2
    sides = [np.geomspace(own.min() / 2, own.max() * wide, 60) for _, own in floods.items()]
    at = evenly(len(pairs.sd), 200)
    density = Pairs._make(own[at] for own in pairs).density(
        *(x.ravel() for x in np.meshgrid(*sides))
    )
    peaks, volumes = sides[0], sides[1] / size
    with canvas(ax) as axes:
        ax = axes[0, 0]
        shares = density.reshape(len(volumes), -1) / density.max()
        ax.contour(peaks, volumes, shares, [0.001, 0.01, 0.1, 0.5], colors="0.7", linewidths=0.8)
        recorded = floods["peak"], floods["volume"] / size
        ax.plot(*recorded, "o", color="black", markersize=3, label="recorded floods")
        for period, own in curves.items():
            along = own.sort_values("peak")
            label = f"{period:,g} years: {own['level'][0]:.2f} m"
            (line,) = ax.plot(along["peak"], along["volume"], label=label)
            ax.plot(own["peak"][0], own["volume"][0], "D", color=line.get_color())
        ax.set(xscale="log", xlim=peaks[[0, -1]], xlabel="peak, m3/s")
        ax.set(yscale="log", ylim=volumes[[0, -1]], ylabel=f"volume, {unit}")
        ax.legend(loc="upper left")
    return figure_of(axes)


def hydrograph(routed: pd.DataFrame, ax: Axes | None) -> Figure:
    """Of `Reservoir.route`."""
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.plot(routed[["inflow", "outflow"]], label=["inflow", "outflow"])
        ax.set(xlabel="hours", ylabel="flow, m3/s")
        ax.legend()
    return figure_of(axes)
