"""Pictures of which terms are in."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.errors import check_count
from bayeszoo.style import PALETTE, canvas, figure_of, short

if TYPE_CHECKING:
    from bayeszoo.models.genetics._interactions.fit import InteractionFit


def pairs(fit: "InteractionFit", ax: Axes | None) -> Figure:
    """A triangle of pairs, with the main effects on its diagonal."""
    names, chances = [short(n, 16) for n in fit.design.labels["factor"]], fit._included.mean(0)
    square = np.full((len(names), len(names)), np.nan)
    square[*fit.design.terms.pairs.T[::-1]] = chances[len(names) :]
    np.fill_diagonal(square, chances[: len(names)])
    with canvas(ax) as axes:
        if ax is None:
            figure_of(axes).set_size_inches(np.clip(len(names) / 6, 4.5, 14) + np.array([1.5, 0.5]))
        ax = axes[0, 0]
        image = ax.imshow(square, cmap="Blues", vmin=0, vmax=1)
        figure_of(axes).colorbar(
            image, ax.inset_axes((1.02, 0, 0.025, 1)), label="probability of inclusion"
        )
        ax.set_xticks(range(len(names)), names, rotation=90, size=8)
        ax.set_yticks(range(len(names)), names, size=8)
        ax.set_xlabel("main effects on the diagonal, and pairs below it")
    return figure_of(axes)


def terms(fit: "InteractionFit", ax: Axes | None, most: int = 15) -> Figure:
    """The likeliest terms, with their prior probabilities."""
    check_count("most", most, 1, 100)
    table = fit.inclusion().head(most)[::-1]
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.barh(range(len(table)), table["probability"], label="posterior")
        ax.plot(table["prior"], range(len(table)), "D", color=PALETTE[1], label="prior")
        ax.set_yticks(range(len(table)), [short(term, 36) for term in table.index])
        ax.set(xlabel="probability of inclusion", xlim=(0, 1))
        ax.legend(loc="lower right")
    return figure_of(axes)


PLOTS: dict[str, Any] = {"pairs": pairs, "terms": terms}
