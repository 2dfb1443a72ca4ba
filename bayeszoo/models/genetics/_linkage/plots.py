"""Pictures of linkage disequilibrium."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from bayeszoo.errors import check_share, choose
from bayeszoo.models._partition import evenly
from bayeszoo.style import PALETTE, canvas, figure_of, short

if TYPE_CHECKING:
    from bayeszoo.models.genetics._linkage.fit import LinkageFit

_NAMES = {"r2": "r\u00b2", "D_prime": "|D'|"}


def _ticks(fit: "LinkageFit") -> tuple[np.ndarray, list[str]]:
    """Some markers, each with the number of others that repeat it."""
    shown, twins = evenly(len(fit.patterns.items), 40), Counter(fit.options["merged"].values())
    return shown, [
        short(n, 14) + f" (+{twins[n]})" * (n in twins) for n in fit.patterns.items[shown]
    ]


def blocks(
    fit: "LinkageFit", ax: Axes | None, measure: str = "r2", floor: float | None = None
) -> Figure:
    """The `measure` below the diagonal, the adjacencies above it, and a frame round each block."""
    label, square = choose("measure", measure, _NAMES), np.triu(fit._chances("skeleton"))
    square.T[np.triu_indices(len(square), 1)] = fit.ld()[measure]
    np.fill_diagonal(square, np.nan)
    own = fit.blocks(floor=floor)[fit.patterns.items].to_numpy()
    with canvas(ax) as axes:
        if ax is None:
            figure_of(axes).set_size_inches(7, 6)
        ax = axes[0, 0]
        image = ax.imshow(square, cmap="Blues", vmin=0, vmax=1)
        figure_of(axes).colorbar(image, ax.inset_axes((1.02, 0, 0.025, 1)))
        for first, size in zip(
            *np.unique(own, return_index=True, return_counts=True)[1:], strict=True
        ):
            frame = Rectangle((first - 0.5,) * 2, size, size, fill=False, ec=PALETTE[5], lw=1.5)
            ax.add_patch(frame).set(clip_on=False, zorder=3)
        ax.set_xticks(*_ticks(fit), rotation=90, size=8)
        ax.set_yticks(*_ticks(fit), size=8)
        ax.set_xlabel(f"below: {label}; above: the probability of an arc; framed: blocks")
    return figure_of(axes)


def arcs(fit: "LinkageFit", ax: Axes | None, least: float = 0.2) -> Figure:
    """Along the markers, as dark as they are probable."""
    check_share("least", least)
    chances, angle = np.triu(fit._chances("skeleton")), np.linspace(0, np.pi, 40)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.plot(np.zeros(len(chances)), "o", color="0.3", ms=3)
        for a, b in np.argwhere(chances >= least):
            radius = (b - a) / 2
            ax.plot(
                a + radius * (1 + np.cos(angle)),
                radius * np.sin(angle),
                color=PALETTE[0],
                alpha=chances[a, b],
            )
        ax.set_xticks(*_ticks(fit), rotation=90, size=8)
        ax.set(xlabel="markers in order; an arc is an association, not a cause", yticks=[])
        ax.spines["left"].set_visible(False)
    return figure_of(axes)


def decay(fit: "LinkageFit", ax: Axes | None, measure: str = "r2") -> Figure:
    """Each pair's `measure` against its distance."""
    label, table = choose("measure", measure, _NAMES), fit.ld()
    first, second = np.triu_indices(len(fit.patterns.items), 1)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        points = ax.scatter(
            table.get("distance", second - first),
            table[measure],
            14,
            table["adjacency"],
            vmin=0,
            vmax=1,
        )
        figure_of(axes).colorbar(points, ax=ax, label="probability of an arc")
        ax.set(xlabel="distance" if "distance" in table else "markers apart", ylabel=label)
    return figure_of(axes)


PLOTS: dict[str, Any] = {"blocks": blocks, "arcs": arcs, "decay": decay}
