"""Pictures of a fitted mixture of curves, along one covariate."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from bayeszoo.errors import unknown
from bayeszoo.inference.diagnostics import BAND
from bayeszoo.style import PALETTE, canvas, figure_of

if TYPE_CHECKING:
    from bayeszoo.models.mixtures._curve_fit import CurveMixtureFit

type Layer = Callable[["CurveMixtureFit", pd.DataFrame, Axes], None]
"""Draws on a path of rows, whose index is the covariate that varies."""

_GRID = 150
_DOTS = 2000


def _lines(fit: "CurveMixtureFit", path: pd.DataFrame, ax: Axes, bands: bool) -> None:
    drawn = fit.curves(path).values
    for curve, weight in enumerate(fit.components()["weight"]):
        low, middle, high = np.nanquantile(drawn[:, curve], [BAND[0], 0.5, BAND[1]], axis=0)
        colour, label = PALETTE[curve % len(PALETTE)], f"curve {curve}: weight {weight:.2f}"
        ax.plot(path.index, middle, color=colour, lw=0.5 + 4 * weight, label=label)
        if bands:
            ax.fill_between(path.index, low, high, color=colour, alpha=0.2, lw=0)


def curves(fit: "CurveMixtureFit", path: pd.DataFrame, ax: Axes) -> None:
    """Each curve, as wide as its weight, with its 89% band."""
    _lines(fit, path, ax, bands=True)


def density(fit: "CurveMixtureFit", path: pd.DataFrame, ax: Axes) -> None:
    """The predictive density as a heat map, under the curves."""
    y = fit.data.iloc[:, -1]
    values = np.linspace(y.min() - 0.1 * np.ptp(y), y.max() + 0.1 * np.ptp(y), _GRID)
    heat = fit.density(path, values=values).to_numpy().T
    # On a square-root scale a light curve still shows beside a heavy one.
    style: dict[str, Any] = {"cmap": "Greys", "shading": "gouraud", "rasterized": True, "zorder": 0}
    mesh = ax.pcolormesh(
        path.index, values, heat, norm=PowerNorm(0.5, 0, 1.5 * heat.max()), **style
    )
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.02, 0, 0.025, 1)))
    bar.set_label("predictive density")
    bar.ax.set_ylim(0, heat.max())
    _lines(fit, path, ax, bands=False)
    ax.set_ylim(values[0], values[-1])


def quantiles(fit: "CurveMixtureFit", path: pd.DataFrame, ax: Axes) -> None:
    """The predictive median, and the central 50% and 89% of the outcome."""
    table = fit.quantiles(path, probabilities=(BAND[0], 0.25, 0.5, 0.75, BAND[1])).to_numpy().T
    for i, (share, alpha) in enumerate((("89%", 0.2), ("50%", 0.35))):
        style: dict[str, Any] = {"color": PALETTE[0], "alpha": alpha, "lw": 0}
        ax.fill_between(path.index, table[i], table[-1 - i], label=f"central {share}", **style)
    ax.plot(path.index, table[2], color=PALETTE[0], label="median")


PLOTS: dict[str, Layer] = {layer.__name__: layer for layer in (density, curves, quantiles)}


def draw(
    fit: "CurveMixtureFit", layer: Layer, along: Any, at: Mapping[Any, float], ax: Axes | None
) -> Figure:
    """A `layer` with the rows; for several covariates, the quarter that lie nearest the path."""
    x, y = fit.data.iloc[:, :-1], fit.data.iloc[:, -1]
    along = x.columns[0] if along is None else along
    if along not in x:
        raise unknown("covariate", along, x)
    others = x.drop(columns=along)
    for name in at:
        if name not in others:
            raise unknown("other covariate", name, others)
    held, grid = (
        dict(others.median()) | dict(at),
        np.linspace(x[along].min(), x[along].max(), _GRID),
    )
    path = fit.new_rows(pd.DataFrame({along: grid} | held, grid))
    with canvas(ax) as axes:
        ax, label = axes[0, 0], str(along)
        layer(fit, path, ax)
        distance = (((others - path[others.columns].iloc[0]) / others.std()) ** 2).sum(axis=1)
        near = np.flatnonzero(distance <= distance.quantile(0.25))
        near = near[:: 1 + len(near) // _DOTS]
        dots: dict[str, Any] = {
            "facecolor": "white",
            "edgecolor": "black",
            "lw": 0.5,
            "zorder": 1.5,
        }
        ax.scatter(
            x[along].iloc[near], y.iloc[near], 9, label="nearest rows" if held else "rows", **dots
        )
        if held:
            label += "\nat " + ", ".join(f"{name} = {value:.3g}" for name, value in held.items())
        ax.set(xlabel=label, ylabel=str(y.name))
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, fontsize="small")
    return figure_of(axes)
