"""Pictures of departure from equilibrium."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.inference.plotting import forest as forest_of
from bayeszoo.models._partition import evenly
from bayeszoo.models.genetics._equilibrium.loci import expected, lambdas, layout
from bayeszoo.style import PALETTE, canvas, figure_of, short

if TYPE_CHECKING:
    from bayeszoo.models.genetics._equilibrium.fit import EquilibriumFit

_CLOUDS, _POINTS = 30, 3000


def _projected(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first allele's frequency, and the share of people with one copy of it."""
    copies = layout(theta.shape[-1])[2][:, 0]
    return theta @ copies / 2, theta @ (copies == 1)


def triangle(fit: "EquilibriumFit", ax: Axes | None, locus: Any = None) -> Figure:
    """The loci's posterior clouds, or for many just their means, beside the parabola."""
    loci, p = fit._loci, np.linspace(0, 1, 101)
    cells = [
        slice(first, first + size) for first, size in zip(loci.firsts, loci.sizes, strict=True)
    ]
    cells = cells if locus is None else [fit._cells(locus)]
    draws, means = (
        fit._theta[evenly(len(fit._theta), _POINTS // min(len(cells), _CLOUDS))],
        fit._theta.mean(0),
    )
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.plot([0, 0.5, 1, 0], [0, 1, 0, 0], color="0.6", lw=1)
        ax.plot(p, 2 * p * (1 - p), color=PALETTE[1], label="equilibrium")
        for own in cells if len(cells) <= _CLOUDS else ():
            ax.scatter(*_projected(draws[:, own]), 4, PALETTE[4], alpha=0.4, lw=0)
        ax.scatter(
            *np.transpose([_projected(means[own]) for own in cells]),
            12,
            PALETTE[0],
            lw=0,
            label="a locus",
        )
        ax.set(xlabel="frequency of the first allele", ylabel="share of its heterozygotes")
        ax.legend()
    return figure_of(axes)


def forest(fit: "EquilibriumFit", ax: Axes | None) -> Figure:
    """Lambda at the 40 loci that are least in equilibrium."""
    table = fit.loci().dropna(subset="lambda").nsmallest(40, "bayes_factor").sort_values("lambda")
    table = table[["lambda", "n", "lambda_low", "lambda_high"]].rename(columns={"lambda": "mean"})
    figure = forest_of(table, ax)
    if ax is None:
        figure.set_figheight(max(figure.get_figheight(), 1 + len(table) / 5))
    (ax or figure.axes[0]).axvline(0, color=PALETTE[1])
    (ax or figure.axes[0]).set_xlabel("lambda, with its 89% interval")
    return figure


def density(fit: "EquilibriumFit", ax: Axes | None, locus: Any = None) -> Figure:
    """Of one locus's lambda."""
    cells = fit._cells(locus)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.hist(lambdas(fit._theta[:, cells]).round(12), 40, density=True)
        ax.axvline(0, color=PALETTE[1])
        ax.set(
            xlabel=f"lambda at {short(fit.data['locus'].iloc[cells.start], 40)}",
            ylabel="posterior density",
        )
    return figure_of(axes)


def counts(fit: "EquilibriumFit", ax: Axes | None, locus: Any = None) -> Figure:
    """One locus's commonest genotypes, beside their numbers in equilibrium."""
    table = fit.data.iloc[fit._cells(locus)]
    seen = table["count"].to_numpy()
    shown = table.assign(expected=seen.sum() * expected(seen)).nlargest(30, "expected").sort_index()
    with canvas(ax) as axes:
        ax, places = axes[0, 0], np.arange(len(shown))
        ax.bar(places - 0.2, shown["count"], 0.4, label="observed")
        ax.bar(places + 0.2, shown["expected"], 0.4, label="in equilibrium")
        ax.set_xticks(places, shown["genotype"], rotation=90 * (len(shown) > 10))
        ax.set(xlabel=f"genotype at {short(table['locus'].iloc[0], 40)}", ylabel="people")
        ax.legend()
    return figure_of(axes)


PLOTS: dict[str, Any] = {
    "triangle": triangle,
    "forest": forest,
    "lambda": density,
    "counts": counts,
}
