"""Pictures of a fitted hierarchical mixture."""

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from bayeszoo.errors import InputError, choose, unknown
from bayeszoo.inference.diagnostics import BAND
from bayeszoo.models.mixtures import _plots, _races
from bayeszoo.style import PALETTE, canvas, figure_of

if TYPE_CHECKING:
    from bayeszoo.models.mixtures._grouped_fit import GroupedFit

_CLUSTERS = 16  # the largest, which are shown
_PANELS = 9
_TICKS = 70


def _heat_map(ax: Axes, table: pd.DataFrame, label: str) -> None:
    image = ax.imshow(table, cmap="Blues", vmin=0, aspect="auto", interpolation="nearest")
    for axis, names in ((ax.yaxis, table.index), (ax.xaxis, table.columns)):
        every = 1 + (len(names) - 1) // _TICKS
        size = "medium" if len(names) <= 12 else "xx-small"
        axis.set_ticks(range(0, len(names), every), list(map(str, names[::every])), fontsize=size)
    if max(table.shape) <= 12:
        for (y, x), value in np.ndenumerate(table.to_numpy()):
            ink = "white" if value > 0.6 * table.max(axis=None) else "black"
            ax.text(x, y, f"{value:.2f}", color=ink, ha="center", va="center", fontsize="small")
    ax.figure.colorbar(image, ax=ax, label=label, location="bottom", aspect=50)


def _title(fit: "GroupedFit") -> str:
    return ", ".join(map(str, fit.options["group"]))


def weights(fit: "GroupedFit", ax: Axes | None, merge: bool = True) -> Figure:
    """Each cluster's weight in each group. Many groups are ordered so that like ones adjoin."""
    means = fit.group_weights(merge)["mean"].to_numpy().reshape(len(fit.groups), -1)
    table = pd.DataFrame(means[:, :_CLUSTERS], fit.groups.index)
    if len(table) > 20:
        table = table.iloc[leaves_list(linkage(table, "average"))]
    with canvas(ax) as axes:
        if ax is None and len(table) > 20:
            figure_of(axes).set_figheight(9)
        _heat_map(axes[0, 0], table, "posterior mean weight")
        axes[0, 0].set(xlabel="cluster" if merge else "component", ylabel=_title(fit))
    return figure_of(axes)


def distances(fit: "GroupedFit", ax: Axes | None) -> Figure:
    """The distance between each two groups, ordered so that like ones adjoin."""
    if len(fit.groups) < 2:
        raise InputError("There is only one group, so there are no distances to draw.")
    pairs = fit.group_distances()["mean"].to_numpy()
    order = leaves_list(linkage(pairs, "average", optimal_ordering=len(fit.groups) < 200))
    table = pd.DataFrame(squareform(pairs), fit.groups.index, fit.groups.index).iloc[order, order]
    with canvas(ax) as axes:
        if ax is None and len(table) > 20:
            figure_of(axes).set_size_inches(8.5, 9)
        _heat_map(axes[0, 0], table, "total variation distance")
        axes[0, 0].set(xlabel=_title(fit), ylabel=_title(fit))
        axes[0, 0].tick_params("x", rotation=90 * (len(table) > 6))
    return figure_of(axes)


def densities(fit: "GroupedFit", ax: Axes | None, column: Any = None, groups: Any = None) -> Figure:
    """One column's density in each group, beside a new group's. A given `ax` gets them all.

    By default the first column, and up to nine groups that span the range of its means.
    """
    if fit.options["kernel"] != "gaussian":
        raise InputError("The plot 'densities' is for the Gaussian kernel; try 'weights'.")
    names, codes = fit.options["columns"], fit._groups.codes
    if (column := names[0] if column is None else column) not in names:
        raise unknown("fitted column", column, names)
    cells, places = fit.measured[column], fit._places(groups)
    if groups is None and len(places) > _PANELS:
        ranked = np.argsort(cells.groupby(codes).mean().to_numpy())
        places = ranked[np.linspace(0, len(ranked) - 1, _PANELS).astype(int)]
    edges = _plots.bin_edges(fit, names.index(column), len(cells) / len(fit.groups))
    pad = 0.08 * np.ptp(edges)
    grid = np.linspace(edges[0] - pad, edges[-1] + pad, 200)
    points = np.full((len(grid), len(names) + 1), np.nan)
    points[:, names.index(column)] = grid

    def curves(code: int) -> np.ndarray:
        points[:, -1] = code
        return np.exp(fit._some.log_density(points))

    new = curves(len(fit.groups)).mean(0) if "weights" in fit.model.named_vars else None
    with canvas(ax, int(np.ceil(len(places) ** 0.5))) as axes:
        for i, code in enumerate(places):
            panel, drawn, name = axes.flat[i % axes.size], curves(code), fit.groups.index[code]
            colour = _plots.colour(i if ax else 0)
            if not ax:
                if len(own := cells[codes == code].dropna()):
                    panel.hist(own, edges, density=True, color="0.87", label="data")
                panel.set_title(f"{_title(fit)} {name} (n = {len(own):,})", fontsize="medium")
            band = np.quantile(drawn, BAND, axis=0)
            panel.fill_between(grid, *band, color=colour, alpha=0.25, lw=0)
            label = str(name) if ax else "posterior mean and 89% band"
            panel.plot(grid, drawn.mean(0), color=colour, label=label)
            if new is not None and (not ax or i == len(places) - 1):
                panel.plot(grid, new, "k--", lw=1, label="a new group")
            panel.set(xlabel=str(column), ylabel="density")
        for panel in axes.flat[len(places) :]:
            panel.remove()
        if ax:
            ax.legend(fontsize="small")
        else:
            entries = axes[0, 0].get_legend_handles_labels()
            figure_of(axes).legend(*entries, fontsize="small", loc="outside upper center", ncols=3)
    return figure_of(axes)


def _profile(elevation: Any) -> np.ndarray:
    """(2, point): distances and heights."""
    try:
        mapped = isinstance(elevation, Mapping | pd.Series)
        pairs = np.array(list(elevation.items()) if mapped else elevation, float)
    except (TypeError, ValueError):
        pairs = np.zeros(0)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or len(pairs) < 2 or not np.isfinite(pairs).all():
        raise InputError("Option 'elevation' must map distances to heights, or list such pairs.")
    return pairs[pairs[:, 0].argsort()].T


def patterns(fit: "GroupedFit", ax: Axes | None, elevation: Any = None) -> Figure:
    """Speed along the course for the largest patterns, over `elevation` by distance if given."""
    marks, table = _races.distances_of(fit), fit.patterns().head(12)
    profile = None if elevation is None else _profile(elevation)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        for i, (_, share, finish, *speeds) in enumerate(table.to_numpy()):
            label = f"{i}: {share:.1%}, {_races.clock(fit, finish)}"
            style = {"color": _plots.colour(i), "lw": 1 + 5 * share, "ms": 3, "label": label}
            ax.plot(marks, speeds, "o-" if i < len(PALETTE) else "s--", **style)
        ax.set(xlabel="distance", ylabel="speed since the last split (distance an hour)")
        ax.set_xlim(0, 1.02 * marks[-1])
        title = "pattern: share, finish"
        ax.legend(title=title, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
        if profile is not None:
            hills, (low, high) = ax.twinx(), (profile[1].min(), profile[1].max())
            hills.fill_between(*profile, low, color="0.9", lw=0)
            hills.set(
                xlabel="distance", ylabel="elevation", ylim=(low, low + 3 * (high - low or 1))
            )
            hills.set_yticks([tick for tick in hills.get_yticks() if low <= tick <= high])
            hills.yaxis.set_label_coords(1.08, 1 / 6)
            ax.set_zorder(hills.get_zorder() + 1)
            ax.patch.set_visible(False)
    return figure_of(axes)


_PLOTS: dict[str, Callable[..., Figure]] = {
    plot.__name__: plot for plot in (weights, densities, distances, patterns)
} | {name: plot for name, plot in _plots.PLOTS.items() if name != "density"}


def draw(fit: "GroupedFit", kind: str, ax: Axes | None, options: Mapping[str, Any]) -> Figure:
    """The named plot."""
    plot = choose("plot", kind, _PLOTS)
    known = list(inspect.signature(plot).parameters)[2:]
    for name in options.keys() - known:
        raise unknown(f"{kind} option", name, known)
    return plot(fit, ax, **options)
