"""Pictures of hidden layers."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bayeszoo.datasets.labels import places
from bayeszoo.errors import unknown
from bayeszoo.models._drawing import Arc, draw_graph
from bayeszoo.models._partition import evenly
from bayeszoo.models.hidden._layers.visits import in_order
from bayeszoo.style import PALETTE, canvas, figure_of, short

if TYPE_CHECKING:
    from bayeszoo.models.hidden._layers.fit import LayerFit

_MOST_SUBJECTS, _MOST_STEPS = 300, 2000
_FAINT = 0.03  # a rarer move is not drawn


def _colours(states: int) -> np.ndarray:
    return colormaps["viridis"](np.linspace(0.1, 0.95, states))[:, :3]


def _key(ax: Axes, layer: int, states: int) -> None:
    shown = evenly(states, 8)
    handles = [Patch(color=_colours(states)[k], label=str(k)) for k in shown]
    ax.legend(handles=handles, title=f"layer {layer}", loc="upper left", bbox_to_anchor=(1, 1))


def states(fit: "LayerFit", ax: Axes | None, layer: int | None = None) -> Figure:
    """A ribbon for each subject, coloured by the smoothed probabilities."""
    visits, depth = fit.visits, len(fit.options["layers"])
    layers = [layer or 1] if ax is not None or layer else range(1, depth + 1)
    fit._check_layer(layers[0])
    smoothed, edges = fit.states(), visits.series().edges
    steps = visits.slices - edges[visits.subject]
    per_pixel = steps.max() // _MOST_STEPS + 1
    bottom = smoothed[1].to_numpy()[visits.rows] @ np.arange(fit.options["layers"][0])
    order = np.argsort(np.bincount(visits.subject, bottom) / np.bincount(visits.subject))
    with canvas(ax, len(layers), 1) as axes:
        if ax is None:
            figure_of(axes).set_size_inches(4.2 * len(layers) + 1, 4.2)
        for panel, at in zip(axes.flat, layers, strict=True):
            chances, line = smoothed[at].to_numpy()[visits.rows], np.full(len(order), -1)
            shown = order[evenly(len(order), _MOST_SUBJECTS)]
            line[shown] = range(len(shown))
            image = np.ones((len(shown) + 1, steps.max() // per_pixel + 1, 3))
            image[line[visits.subject], steps // per_pixel] = chances @ _colours(chances.shape[1])
            extent = -0.5, steps.max() + 0.5, len(shown), 0
            panel.imshow(
                image[:-1].clip(0, 1), aspect="auto", interpolation="nearest", extent=extent
            )
            panel.set(xlabel="steps since the first visit", ylabel="subjects", yticks=[])
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
            _key(panel, at, chances.shape[1])
    return figure_of(axes)


def subject(fit: "LayerFit", ax: Axes | None, subject: Any = None) -> Figure:
    """One subject's marker, above each layer's smoothed probabilities."""
    visits, marker = fit.visits, fit.options["marker"]
    if (place := 0 if subject is None else places([subject], visits.subjects)[0]) < 0:
        raise unknown("subject", subject, visits.subjects)
    rows = fit.data.iloc[visits.rows[visits.subject == place]]
    smoothed, when = fit.states(rows), in_order(rows, fit.options)[2].to_numpy()
    values = visits.cells[visits.subject == place, fit._place(marker)]
    depth = len(fit.options["layers"])
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.plot(when, values, "o-", color=PALETTE[-1])
        if levels := fit.options["levels"].get(marker):
            ax.set_yticks(range(len(levels)), [short(level, 20) for level in levels])
        ticks, (low, high) = ax.get_yticks(), ax.get_ylim()
        height = (high - low) / 4
        for layer in range(1, depth + 1):
            floor, chances = low - 1.1 * height * layer, smoothed[layer].to_numpy()
            edges = floor + height * np.pad(chances.cumsum(1), ((0, 0), (1, 0)))
            for k, colour in enumerate(_colours(chances.shape[1])):
                ax.fill_between(when, edges[:, k], edges[:, k + 1], color=colour, step="mid", lw=0)
            place_of = ax.get_yaxis_transform()
            ax.text(1.01, floor + height / 2, f"layer {layer}", transform=place_of, va="center")
        if not levels:
            ax.set_yticks(ticks[(ticks >= low) & (ticks <= high)])
        ax.set(xlabel=str(fit.options["time"] or "step"), ylabel=str(marker))
        ax.set_title(f"{visits.subjects.name} {short(visits.subjects[place], 40)}: dark is state 0")
    return figure_of(axes)


def transitions(fit: "LayerFit", ax: Axes | None, layer: int = 1) -> Figure:
    """The layer's states with their chance of staying, in a band for each state above."""
    fit._check_layer(layer)
    moves = fit._all.moves[layer - 1].mean(0)
    bands, arcs = {}, []
    positions: dict[str, tuple[float, float]] = {}
    for above, table in enumerate(moves.reshape(-1, *moves.shape[-2:])):
        names = [f"{k}: stays {table[k, k]:.0%}" + " " * above for k in range(len(table))]
        bands[f"layer {layer + 1} in {above}" * (moves.ndim == 3)] = names
        positions |= {name: (k, -1.5 * above - 0.6 * (k % 2)) for k, name in enumerate(names)}
        arcs += [
            Arc(names[i], names[j], table[i, j], label=f"{table[i, j]:.0%}")
            for i, j in np.argwhere(table * (1 - np.eye(len(table))) > _FAINT)
        ]
    caption = f"moves of layer {layer} in one step"
    return draw_graph(ax, positions, arcs, caption=caption, positions=positions, bands=bands)


PLOTS: dict[str, Any] = {"states": states, "subject": subject, "transitions": transitions}
