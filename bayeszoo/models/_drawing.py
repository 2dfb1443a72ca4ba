"""The picture of a graph."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from matplotlib.text import Text

from bayeszoo.errors import InputError
from bayeszoo.style import PALETTE, canvas, figure_of, short

_BENDS = (0, 0.12, -0.12, 0.22, -0.22, 0.35, -0.35, 0.5, -0.5)
_LETTERS = 18  # of a node's name, unless that would make two alike
_WIDEST = 12  # nodes in a row
_MOST_NODES, _MOST_ARCS = 1000, 2000


class Arc(NamedTuple):
    """Between two nodes, by name. A width of 1 is the fullest."""

    parent: Hashable
    child: Hashable
    width: float = 1.0
    directed: bool = True
    label: str = ""
    colour: Any = None
    dashed: bool = False


class _Arrow(FancyArrowPatch):
    """Drawn beneath the boxes that it ends on, which know their outlines only once updated."""

    ends: Sequence[Text] = ()

    def draw(self, renderer: Any) -> None:
        for text in self.ends:
            text.update_bbox_position_size(renderer)
        super().draw(renderer)


def _layers(nodes: Sequence[Hashable], arcs: Sequence[Arc]) -> list[list[Hashable]]:
    """Parents above their children, as far as the widest arcs allow."""
    graph: nx.DiGraph = nx.empty_graph(nodes, nx.DiGraph)
    for arc in sorted(arcs, key=lambda arc: -arc.width):
        if not nx.has_path(graph, arc.child, arc.parent):
            graph.add_edge(arc.parent, arc.child)
    depth = {n: k for k, layer in enumerate(nx.topological_generations(graph)) for n in layer}
    for node in reversed(list(nx.topological_sort(graph))):
        if graph.out_degree(node) > graph.in_degree(node):  # shorten more arcs than it stretches
            depth[node] = min(depth[child] for child in graph[node]) - 1
    return [[n for n in nodes if depth[n] == k] for k in sorted(set(depth.values()))]


def _wrapped(layer: Sequence[Hashable]) -> list[list[Hashable]]:
    rows = -(-len(layer) // _WIDEST)
    return [list(layer[k::rows]) for k in range(rows)]


def _placed(rows: list[list[Hashable]], arcs: Sequence[Arc]) -> dict[Hashable, tuple[float, float]]:
    """Each row sorted by where its nodes' neighbours are, which undoes most crossings."""
    graph: nx.Graph = nx.empty_graph([node for row in rows for node in row])
    graph.add_edges_from(arc[:2] for arc in arcs)
    x = {node: k - (len(row) - 1) / 2 for row in rows for k, node in enumerate(row)}
    widest = max(map(len, rows))
    for row in (rows + rows[::-1]) * 4:
        pull = {node: np.mean([x[other] for other in graph[node]] or [x[node]]) for node in row}
        step = (widest / len(row)) ** 0.7
        ranked = enumerate(sorted(row, key=lambda node: (pull[node], x[node])))
        x |= {node: (k - (len(row) - 1) / 2) * step for k, node in ranked}
    # Staggered, a chain of lone nodes leaves room for the arcs that skip along it.
    shift = [0.3 * (-1) ** depth * (len(row) == 1) for depth, row in enumerate(rows)]
    return {node: (x[node] + shift[k], -k) for k, row in enumerate(rows) for node in row}


def _route(
    ends: np.ndarray, others: np.ndarray, frame: np.ndarray, least: int
) -> tuple[float, np.ndarray]:
    """The slightest bend in the frame that clears the others, and the arc's middle; in inches."""
    along, bends = np.linspace(0, 1, 41)[:, None], np.array(_BENDS[least:])
    span = ends[1] - ends[0]
    bulge = 2 * along * (1 - along) * span[::-1] * (1, -1)
    curves = ends[0] + along * span + bends[:, None, None] * bulge
    distances = np.linalg.norm((curves[:, :, None] - others) / (0.5, 0.25), axis=-1)
    inside = ((frame[0] <= curves) & (curves <= frame[1])).all((1, 2))
    best = (distances.min((1, 2), initial=1) + inside).argmax()
    return float(bends[best]), curves[best, 20]


def _draw_arcs(ax: Axes, arcs: Sequence[Arc], boxes: Mapping[Hashable, Any]) -> None:
    to_inches = ax.transData + ax.figure.dpi_scale_trans.inverted()
    place = {node: k for k, node in enumerate(boxes)}
    inches = to_inches.transform([box.get_position() for box in boxes.values()])
    frame = ax.figure.dpi_scale_trans.inverted().transform(ax.bbox.get_points())
    pairs = {arc[:2] for arc in arcs}
    for arc in arcs:
        ends, (start, end) = [place[node] for node in arc[:2]], (boxes[node] for node in arc[:2])
        opposed = (arc.child, arc.parent) in pairs
        bend, middle = _route(inches[ends], np.delete(inches, ends, 0), frame, opposed)
        arrow = _Arrow(
            start.get_position(),
            end.get_position(),
            patchA=start.get_bbox_patch(),
            patchB=end.get_bbox_patch(),
            arrowstyle="-|>" if arc.directed else "-",
            connectionstyle=f"arc3,rad={bend}",
            mutation_scale=11,
            linewidth=0.3 + 2.2 * arc.width,
            linestyle="--" if arc.dashed else "-",
            color=arc.colour or PALETTE[0],
            alpha=0.25 + 0.75 * min(arc.width, 1),
        )
        arrow.ends = start, end
        ax.add_artist(arrow).set_in_layout(False)
        if arc.label:
            plate = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}
            x, y = to_inches.inverted().transform(middle)
            ax.text(x, y, arc.label, ha="center", va="center", size=7, bbox=plate)


def draw_graph(
    ax: Axes | None,
    nodes: Iterable[Hashable],
    arcs: Iterable[Arc],
    *,
    caption: str = "arcs lead from parents to children",
    positions: Mapping[Any, tuple[float, float]] | None = None,
    bands: Mapping[str, Sequence[Hashable]] | None = None,
    colours: Mapping[Any, Any] | None = None,
) -> Figure:
    """The nodes at their `positions`, or in named `bands` from the top down, or else in layers."""
    nodes, arcs = list(nodes), list(arcs)
    if len(nodes) > _MOST_NODES or len(arcs) > _MOST_ARCS:
        raise InputError(
            f"A picture has room for {_MOST_NODES:,} nodes and {_MOST_ARCS:,} arcs, not "
            f"{len(nodes):,} and {len(arcs):,}; draw a part of `to_networkx()`."
        )
    layers = list(bands.values()) if bands else _layers(nodes, arcs)
    layers.append([node for node in nodes if not any(node in layer for layer in layers)])
    wrapped = [_wrapped(layer) for layer in layers]
    rows = [row for layer in wrapped for row in layer]
    positions = _placed(rows, arcs) | dict(positions or {})
    names = [short(node, _LETTERS) for node in nodes]
    names = names if len(set(names)) == len(nodes) else [str(node) for node in nodes]
    points = np.array([positions[node] for node in nodes], float)
    across, letters = max(map(len, rows)), 3 + min(max(map(len, names)), 40)
    with canvas(ax) as axes:
        figure = figure_of(axes)
        if ax is None:
            figure.set_size_inches(
                *np.clip([across * letters / 13, 0.65 * len(rows)], (7, 4.2), 24)
            )
        ax = axes[0, 0]
        low, high = points.min(0), points.max(0)
        margin = np.where(high > low, high - low, 1) / (1.5 * across + 1, 2 * len(rows) + 1)
        ax.plot(*points.T, linestyle="none")
        ax.set(xlim=(low[0] - margin[0], high[0] + margin[0]), xticks=[], xlabel=caption)
        ax.set(ylim=(low[1] - margin[1], high[1] + margin[1]), yticks=[], frame_on=False)
        if bands:
            heights = {name: [positions[n][1] for n in own] for name, own in bands.items() if own}
            ax.set_yticks([np.mean(own) for own in heights.values()], list(heights))
            ax.tick_params(length=0)
        room = ax.get_position().width * figure.get_figwidth() / (across * letters)
        size, boxes = np.clip(125 * room, 5, 10), {}
        for node, name, (x, y) in zip(nodes, names, points, strict=True):
            face = (colours or {}).get(node, "white")
            box = {"boxstyle": "round", "facecolor": face, "edgecolor": "0.4"}
            boxes[node] = ax.text(x, y, name, ha="center", va="center", size=size, bbox=box)
        _draw_arcs(ax, arcs, boxes)
    return figure
