"""Pictures of a classifier."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.errors import InputError, check_count, check_share, unknown
from bayeszoo.models._drawing import draw_graph
from bayeszoo.models.networks._decision import Decision
from bayeszoo.style import PALETTE, canvas, figure_of, short

if TYPE_CHECKING:
    from bayeszoo.models.networks._multidim.fit import MultiDimFit

_ACROSS, _MOST_NUMBERED, _MOST_NAMED = 4, 12, len(PALETTE)


def graph(fit: "MultiDimFit", ax: Axes | None, least: float = 0.3, most: int = 12) -> Figure:
    """Three bands: the classes, their children, and those children's other parents."""
    check_share("least", least)
    check_count("most", most, 0)
    names, classes, chances = fit.patterns.items, list(fit.classes), fit._chances()
    is_feature = ~names.isin(classes)
    bridges = chances[fit.targets] * (chances[fit.targets] >= least) * is_feature
    is_child = bridges.any(0)
    children = np.argsort(-bridges.sum(0), stable=True)[: min(most, is_child.sum())]
    support = chances[:, children].max(1, initial=0) * (is_feature & ~is_child)
    others = np.argsort(-support, stable=True)[: min(most // 2, (support >= least).sum())]
    bands = {"classes": classes, "children": list(names[children]), "spouses": list(names[others])}
    nodes = [node for band in bands.values() for node in band]
    arcs = [
        arc._replace(colour=PALETTE[(arc.parent in classes) * (1 + (arc.child in classes))])
        for arc in fit._drawn_arcs(least)
        if arc.parent in nodes and arc.child in nodes
    ]
    caption = f"width is probability; {len(nodes) - len(classes)} of {is_feature.sum()} features"
    colours = dict.fromkeys(classes, "#d9f0e8")
    figure = draw_graph(ax, nodes, arcs, caption=caption, bands=bands, colours=colours)
    ax = ax or figure.axes[0]
    low, high = ax.get_ylim()
    ax.set_ylim(low - 0.2, high + 0.3)  # arcs within a band bulge out of it
    return figure


def confusion(
    fit: "MultiDimFit",
    ax: Axes | None,
    rows: Any = None,
    decision: Decision = "joint",
    outcome: Any = None,
) -> Figure:
    """A panel for each class, or for the one `outcome`, shaded by each true label's shares."""
    if outcome is not None and outcome not in fit.classes:
        raise unknown("class", outcome, fit.classes)
    names = list(fit.classes) if outcome is None else [outcome]
    if ax is not None and len(names) > 1:
        raise InputError("One panel holds one class; name it with outcome=.")
    tables = fit.confusion(rows, decision)
    with canvas(ax, min(len(names), _ACROSS), -(-len(names) // _ACROSS)) as axes:
        for name, panel in zip(names, axes.flat, strict=False):
            cells, labels = tables[name].to_numpy(), [short(x, 12) for x in tables[name].index]
            shares = cells / np.maximum(cells.sum(1, keepdims=True), 1)
            panel.imshow(shares, cmap="Blues", vmin=0, vmax=1)
            if len(cells) <= _MOST_NUMBERED:
                for (i, j), count in np.ndenumerate(cells):
                    colour = "white" if shares[i, j] > 0.6 else "black"
                    panel.text(j, i, f"{count:,}", ha="center", va="center", color=colour)
                panel.set_xticks(range(len(cells)), labels, rotation=45 * (len(cells) > 3))
                panel.set_yticks(range(len(cells)), labels)
            xlabel = "decided" + ", on the fitted rows" * (rows is None)
            panel.set(title=short(name, 24), xlabel=xlabel, ylabel="true")
        for spare in axes.flat[len(names) :]:
            spare.remove()
    return figure_of(axes)


def calibration(fit: "MultiDimFit", ax: Axes | None, rows: Any = None, bins: int = 10) -> Figure:
    """For each class, how often the labels come true against the probability that they got."""
    check_count("bins", bins, 2, 100)
    table, truth, repeats = fit._judged(rows)
    probabilities = fit.probabilities(table)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.plot([0, 1], [0, 1], color="0.8")
        for name, own in zip(fit.classes, truth.T, strict=True):
            chances = probabilities[name].to_numpy()
            true = own[:, None] == np.arange(chances.shape[1])
            weights = np.broadcast_to((repeats * (own >= 0))[:, None], chances.shape)
            size, said, found = (
                np.histogram(chances.clip(0, 1), bins, (0, 1), weights=weights * values)[0]
                for values in (1.0, chances, true)
            )
            x, y, size = said[size > 0], found[size > 0], size[size > 0]
            (line,) = ax.plot(x / size, y / size, linewidth=1)
            area = 8 + 120 * size / size.max()
            ax.scatter(x / size, y / size, area, color=line.get_color())
        if len(fit.classes) <= _MOST_NAMED:
            ax.legend(ax.lines[1:], [short(name, 24) for name in fit.classes])
        xlabel = "probability" + ", on the fitted rows" * (rows is None)
        ax.set(xlabel=xlabel, ylabel="share that came true")
    return figure_of(axes)


PLOTS: dict[str, Callable[..., Figure]] = {
    "graph": graph,
    "confusion": confusion,
    "calibration": calibration,
}
