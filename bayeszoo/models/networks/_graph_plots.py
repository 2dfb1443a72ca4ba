"""Pictures of a posterior over graphs."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.errors import InputError, check_share
from bayeszoo.models._drawing import draw_graph
from bayeszoo.models.networks._graph_fit import MAX_RANGE
from bayeszoo.models.tables._table_plots import association, item_matrix
from bayeszoo.style import canvas, figure_of, short

if TYPE_CHECKING:
    from bayeszoo.models.networks._graph_fit import GraphFit

_MOST_LABELLED, _MOST_ROWS = 25, 15


def graph(
    fit: "GraphFit",
    ax: Axes | None,
    least: float = 0.2,
    positions: Mapping[Any, tuple[float, float]] | None = None,
) -> Figure:
    """The pairs that are joined with at least that probability."""
    check_share("least", least)
    if positions:
        fit._items(list(positions))
    arcs = fit._drawn_arcs(least)
    if len(arcs) <= _MOST_LABELLED:
        arcs = [arc._replace(label=f"{arc.width:.2f}" * (arc.width < 0.95)) for arc in arcs]
    caption = "width is probability; arrows are settled"
    return draw_graph(ax, fit.patterns.items, arcs, caption=caption, positions=positions)


def heat_map(fit: "GraphFit", ax: Axes | None, edges: str = "directed") -> Figure:
    """The `edge_probabilities`."""
    figure = item_matrix(fit._chances(edges), fit.patterns.items, "probability", ax, 1)
    (ax or figure.axes[0]).set(xlabel="child", ylabel="parent")
    return figure


def chains(fit: "GraphFit", ax: Axes | None, edges: str = "directed") -> Figure:
    """Each arc's probability in one chain against another, for all pairs of chains."""
    shares = fit._shares(edges)[:, 0]
    if len(shares) < 2:
        raise InputError("Comparing chains takes two or more.")
    pairs = np.array(list(combinations(shares[:, shares.any(0)], 2)))
    with canvas(ax) as axes:
        ax, ends = axes[0, 0], np.array([0, 1])
        ax.fill_between(ends, ends - MAX_RANGE, ends + MAX_RANGE, color="0.92")
        ax.plot(pairs[:, 0].ravel(), pairs[:, 1].ravel(), ".", alpha=0.6)
        ax.set(xlabel="probability in one chain", ylabel="in another", ylim=(-0.03, 1.03))
    return figure_of(axes)


def sensitivity(
    fit: "GraphFit", ax: Axes | None, ess: Sequence[float] = (0.1, 1, 10), edges: str = "directed"
) -> Figure:
    """The arcs whose probabilities depend most on the equivalent sample size."""
    table = fit.sensitivity(ess, edges).head(_MOST_ROWS)
    join, rows = "->" if "parent" in table.index.names else "--", range(len(table))
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.hlines(rows, table.min(axis=1), table.max(axis=1), color="0.8")
        for (value, chances), marker in zip(table.items(), cycle("vo^sD"), strict=False):
            ax.plot(chances.to_numpy(), rows, marker, label=f"ess = {value:g}")
        ax.set_yticks(rows, [f"{short(a, 16)} {join} {short(b, 16)}" for a, b in table.index])
        ax.set(xlabel="probability", xlim=(-0.03, 1.03))
        ax.invert_yaxis()
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=0.5)
    return figure_of(axes)


PLOTS: dict[str, Callable[..., Figure]] = {
    "graph": graph,
    "arcs": heat_map,
    "chains": chains,
    "ess": sensitivity,
    "association": association,
}
