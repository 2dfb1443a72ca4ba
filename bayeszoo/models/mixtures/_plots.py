"""Pictures of a fitted mixture."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeszoo.inference.diagnostics import BAND
from bayeszoo.models._cluster_plots import coclustering, colour
from bayeszoo.style import PALETTE, canvas, figure_of

if TYPE_CHECKING:
    from bayeszoo.models.mixtures._fit import MixtureFit

_PANELS = 5  # columns shown
_DOTS = 5000


def bin_edges(fit: "MixtureFit", column: int, rows: float | None = None) -> list[float]:
    """Histogram bins, each a whole number of recorded steps wide so that none is favoured."""
    cells = fit.measured.iloc[:, column]
    values = cells.dropna().to_numpy()
    step = np.diff(np.unique(values)).min()
    bins = np.clip(2 * (rows or fit.repeats[cells.notna()].sum()) ** 0.5, 20, 120)
    width = step * max(1, round(np.ptp(values) / bins / step))
    return np.arange(values.min() - step / 2, values.max() + width, width).tolist()


def _legend(axes: np.ndarray) -> None:
    if axes.size == 1:
        axes[0, 0].legend(fontsize="small")
    else:
        entries = axes[0, 0].get_legend_handles_labels()
        figure_of(axes).legend(*entries, fontsize="small", loc="outside right upper")


def _margin(fit: "MixtureFit", column: int, ax: Axes) -> None:
    cells = fit.measured.iloc[:, column]
    pad = 0.08 * (cells.max() - cells.min()) + fit.options["resolution"][cells.name]
    grid = np.linspace(cells.min() - pad, cells.max() + pad, 256)
    points = np.full((len(grid), fit.measured.shape[1]), np.nan)
    points[:, column] = grid
    draws = fit.density(points).values.reshape(-1, len(grid))
    bars = {"weights": fit.repeats[cells.notna()], "color": "0.87", "label": "data"}
    ax.hist(cells.dropna(), bin_edges(fit, column), density=True, **bars)
    ax.fill_between(
        grid, *np.quantile(draws, BAND, axis=0), color="0.3", alpha=0.3, lw=0, label="89% band"
    )
    ax.plot(grid, draws.mean(0), color="black", label="posterior mean")
    for cluster, share in enumerate(np.exp(fit.cluster_log_densities(points)).T[: len(PALETTE)]):
        ax.plot(grid, share, "--", lw=1.3, color=colour(cluster), label=f"cluster {cluster}")
    ax.set(xlabel=str(cells.name), ylabel="density")


def density(fit: "MixtureFit", ax: Axes | None) -> Figure:
    """Each column's density and its band, over its histogram. A given `ax` gets the first."""
    columns = min(fit.measured.shape[1], _PANELS**2)
    with canvas(ax, int(np.ceil(columns**0.5))) as axes:
        for column, panel in enumerate(axes.flat):
            if column < columns:
                _margin(fit, column, panel)
            else:
                panel.remove()
        _legend(axes)
    return figure_of(axes)


def clusters(fit: "MixtureFit", ax: Axes | None) -> Figure:
    """The rows coloured by cluster, for pairs of the first columns. A given `ax` gets one."""
    table, labels = fit.measured, fit.fitted_labels()
    names = [str(name) for name in table.columns]
    with canvas(ax, max(1, min(len(names), _PANELS) - 1)) as axes:
        if len(names) == 1:
            kinds = range(labels.max() + 1)
            own = [(labels == c) & table.iloc[:, 0].notna().to_numpy() for c in kinds]
            parts, repeats = [table.iloc[o, 0] for o in own], [fit.repeats[o] for o in own]
            style = {"color": [colour(c) for c in kinds], "label": [f"cluster {c}" for c in kinds]}
            axes[0, 0].hist(parts, bin_edges(fit, 0), weights=repeats, stacked=True, **style)
            axes[0, 0].set(xlabel=names[0], ylabel="rows")
        else:
            for (y, x), panel in np.ndenumerate(axes):
                if x > y:
                    panel.remove()
                    continue
                for c in range(labels.max() + 1):
                    shown = table.iloc[np.flatnonzero(labels == c)[:: 1 + len(table) // _DOTS]]
                    marker = "os^D"[c // len(PALETTE) % 4]
                    panel.scatter(
                        *shown.iloc[:, [x, y + 1]].to_numpy().T,
                        12,
                        colour(c),
                        marker=marker,
                        lw=0,
                        label=f"cluster {c}",
                    )
                panel.set(xlabel=names[x], ylabel=names[y + 1])
        _legend(axes)
    return figure_of(axes)


def count(fit: "MixtureFit", ax: Axes | None) -> Figure:
    """The posterior of the number of occupied components, and of large ones."""
    kinds = {
        "n_clusters": (-0.2, "with any row"),
        "n_large_clusters": (0.2, "with over 1% of the rows"),
    }
    with canvas(ax) as axes:
        ax = axes[0, 0]
        for shade, (name, (shift, label)) in zip(PALETTE, kinds.items(), strict=False):
            numbers, draws = np.unique(fit.quantities()[name], return_counts=True)
            ax.bar(numbers + shift, draws / draws.sum(), 0.4, color=shade, label=label)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.set(xlabel="components", ylabel="posterior probability")
        ax.legend()
    return figure_of(axes)


def sizes(fit: "MixtureFit", ax: Axes | None) -> Figure:
    """Size against rank on log scales, where a power law is a straight line."""
    ranked = fit.cluster_sizes()
    low, median, high = np.quantile(ranked, [BAND[0], 0.5, BAND[1]], axis=0, method="nearest")
    ranks = np.arange(1, np.count_nonzero(high) + 1)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.fill_between(
            ranks, np.maximum(low[ranks - 1], 1), high[ranks - 1], alpha=0.3, lw=0, label="89% band"
        )
        ax.plot(
            ranks[: np.count_nonzero(median)], median[median > 0], "o-", label="posterior median"
        )
        ax.set(xscale="log", yscale="log", xlabel="component's rank", ylabel="rows")
        ax.legend()
    return figure_of(axes)


PLOTS: dict[str, Callable[["MixtureFit", Axes | None], Figure]] = {
    plot.__name__: plot for plot in (density, clusters, count, coclustering, sizes)
}
