"""Pictures of a belief network."""

from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.datasets.columns import as_list
from bayeszoo.errors import InputError, unknown
from bayeszoo.models._cluster_plots import count_bars
from bayeszoo.models._drawing import Arc, draw_graph
from bayeszoo.models._partition import evenly
from bayeszoo.style import PALETTE, canvas, figure_of, short

if TYPE_CHECKING:
    from bayeszoo.models.hidden._belief.fit import BeliefFit

_MOST_COLUMNS, _POINTS = 5, 2000


def graph(fit: "BeliefFit", ax: Axes | None) -> Figure:
    """One draw, with its hidden units in grey."""
    drawn = fit.graph()
    arcs = [
        Arc(
            parent,
            child,
            min(abs(weight) / 3, 1.2),
            colour=PALETTE[0 if weight > 0 else 5],
            dashed=weight < 0,
        )
        for parent, child, weight in drawn.edges(data="weight")
    ]
    colours = {node: "0.85" for node, hidden in drawn.nodes(data="hidden") if hidden}
    caption = "a representative draw: hidden units are grey, and negative weights dashed"
    return draw_graph(ax, drawn, arcs, caption=caption, colours=colours, bands=fit._bands())


def data(fit: "BeliefFit", ax: Axes | None, columns: Any = None) -> Figure:
    """Generated rows behind the real ones, for each pair of columns; in an `ax`, the first."""
    names = as_list(columns) or list(fit.data.columns[:_MOST_COLUMNS])
    for name in (name for name in names if name not in fit.data.columns):
        raise unknown("fitted column", name, fit.data.columns)
    if len(names) > _MOST_COLUMNS:
        raise InputError(f"There is room for {_MOST_COLUMNS} columns, not {len(names)}.")
    places = fit.data.columns.get_indexer(names)
    rows = fit._generated(fit._rng(2), 1 + _POINTS // len(fit._beliefs))
    generated, real = rows.reshape(-1, rows.shape[-1]), fit.data.to_numpy()
    pairs = [(a, b) for k, b in enumerate(places) for a in places[:k]][: 1 if ax else None]
    lines = 1 + (len(pairs) > 3)
    with canvas(ax, -(-max(len(pairs), 1) // lines), lines) as axes:
        for panel, pair in zip(axes.flat, pairs, strict=False):
            panel.scatter(*generated[:, pair].T, 8, PALETTE[1], alpha=0.3, lw=0, label="generated")
            panel.scatter(
                *real[evenly(len(real), _POINTS)][:, pair].T, 8, PALETTE[0], lw=0, label="data"
            )
            panel.set(
                xlabel=short(fit.data.columns[pair[0]], 30),
                ylabel=short(fit.data.columns[pair[1]], 30),
            )
        if not pairs:
            both = [generated[:, places[0]], fit.data[names[0]].dropna()]
            axes[0, 0].hist(
                both, 30, density=True, color=PALETTE[1::-1], label=["generated", "data"]
            )
            axes[0, 0].set(xlabel=str(names[0]), ylabel="density")
        axes[0, 0].legend()
    return figure_of(axes)


def count(fit: "BeliefFit", ax: Axes | None) -> Figure:
    """The posterior of the number of hidden units."""
    return count_bars(fit.counts(), "hidden units", ax)


PLOTS: dict[str, Any] = {"graph": graph, "data": data, "count": count}
