"""The downscaler's pictures."""

from typing import TYPE_CHECKING, Any

import matplotlib.dates as mdates
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure

from bayeszoo.datasets import labels
from bayeszoo.errors import InputError, unknown
from bayeszoo.inference.diagnostics import band
from bayeszoo.models.environment._downscaling.nowcast import Nowcast
from bayeszoo.style import PALETTE, canvas, figure_of, short

if TYPE_CHECKING:
    from bayeszoo.models.environment._downscaling.fit import FusionFit
    from bayeszoo.models.environment._downscaling.uncertainty import UncertaintyFit

_SHOWN = 96  # rows of a series
_SIDE = 40  # cells of the default map


def series(fit: "FusionFit", site: Any, ax: Axes | None) -> Figure:
    """See `FusionFit.plot`."""
    design, data = fit.design, fit.data
    if site is None:
        site = data.dropna()[design.site].mode().iloc[0]
    if (place := labels.places([site], fit.sites.tolist())[0]) < 0:
        raise unknown("site", site, fit.sites.tolist())
    here = data[design.site] == fit.sites[place]
    own, others = data[here].sort_values(design.time), data[~here]
    if design.differenced:  # a level is kriged from the readings of its time
        own = own[own[design.time].isin(others.dropna()[design.time])]
    if not len(own := own.tail(_SHOWN)):
        raise InputError(f"No other site has a reading at any time of site {site!r}.")
    blind = Nowcast(design, others, fit.thinned(), fit.terms(fit.thinned()))
    draws = blind.predict(own, random_seed=fit._rng(1))["y"].values.reshape(-1, len(own))
    times = own[design.time]
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.fill_between(times, *band(draws).values(), color=PALETTE[0], alpha=0.2, linewidth=0)
        ax.plot(times, draws.mean(0), color=PALETTE[0], label="from the other sites, with 89%")
        if design.forecast is not None:
            ax.plot(times, own[design.forecast], color=PALETTE[1], label=short(design.forecast, 20))
        ax.plot(times, own[design.outcome], "k.", label=f"site {short(site, 20)}")
        if times.dtype.kind == "M":
            zone = times.dt.tz
            ax.xaxis.set_major_formatter(
                mdates.ConciseDateFormatter(ax.xaxis.get_major_locator(), zone)
            )
        ax.set(xlabel=design.time, ylabel=design.outcome)
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
    return figure_of(axes)


def _surface(
    ax: Axes, table: pd.DataFrame, name: str, title: str, sites: pd.DataFrame, **style: Any
) -> None:
    """A column of a map, whose first two are the coordinates; and the monitors."""
    x, y = table.columns[:2]
    if len(table) < 4 or np.linalg.matrix_rank(table[[x, y]] - table[[x, y]].mean()) < 2:
        raise InputError("A picture needs a grid of at least 4 cells that are not in one line.")
    shown = ax.tripcolor(table[x], table[y], table[name], shading="gouraud", **style)
    ax.scatter(sites[x], sites[y], s=14, c="white", edgecolors="black", linewidths=0.7)
    ax.set(xlabel=x, ylabel=y, title=title, xlim=table[x].agg(["min", "max"]))
    ax.set(ylim=table[y].agg(["min", "max"]))
    ax.figure.colorbar(shown, cax=ax.inset_axes((1.03, 0, 0.04, 1)))


def _aspect(options: dict[str, Any], sites: pd.DataFrame) -> float:
    degrees = options["coordinates"] == "degrees"
    return 1 / np.cos(np.radians(sites[options["y"]].mean())) if degrees else 1.0


def fused(nowcast: Nowcast, table: pd.DataFrame, threshold: float) -> Figure:
    """See `FusionFit.plot_map`."""
    design, sites = nowcast.design, nowcast.data.drop_duplicates(nowcast.design.site)
    levels = table[[name for name in (design.forecast, "mean") if name is not None]].to_numpy()
    shared = {"norm": Normalize(levels.min(), levels.max())}
    panels: list[tuple[Any, str, dict[str, Any]]] = [
        (design.forecast, "numerical model", shared),
        ("mean", "fused mean", shared),
        ("bias", "mean less model", {"cmap": "RdBu_r", "norm": CenteredNorm()}),
        ("sd", "sd", {"cmap": "magma"}),
        ("exceedance", f"P(above {threshold:g})", {"cmap": "Reds", "norm": Normalize(0, 1)}),
    ]
    panels = [panel for panel in panels if panel[0] in table]
    with canvas(None, 3, 2 if len(panels) > 3 else 1) as axes:
        for ax, (name, title, style) in zip(axes.flat, panels, strict=False):
            _surface(ax, table, name, title, sites, **style)
            ax.set_aspect(_aspect(dict(design.options), sites))
        for ax in axes.flat[len(panels) :]:
            ax.remove()
        figure = figure_of(axes)
        figure.set_figwidth(11)
        figure.suptitle(f"{design.outcome} at {table[design.time].iloc[0]}")
    return figure


def uncertainty(fit: "UncertaintyFit", grid: Any, ax: Axes | None) -> Figure:
    """See `UncertaintyFit.plot`."""
    sites, names = fit.data.drop_duplicates(fit.design.site), [fit.options["x"], fit.options["y"]]
    if grid is None:
        low, high = sites[names].min().to_numpy(), sites[names].max().to_numpy()
        margin = 0.05 * (high - low).max()
        sides = np.linspace(low - margin, high + margin, _SIDE).T
        grid = pd.MultiIndex.from_product(list(sides), names=names).to_frame(index=False)
    table = fit.map(grid, random_seed=fit._rng(2))
    with canvas(ax) as axes:
        title = f"sd of the error of {short(fit.design.forecast, 20)}"
        _surface(axes[0, 0], table, "uncertainty", title, sites, cmap="magma")
        axes[0, 0].set_aspect(_aspect(fit.options, sites))
    return figure_of(axes)
