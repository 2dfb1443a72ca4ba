"""Pictures of selection."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import gaussian_kde

from bayeszoo.datasets.codons import CODONS
from bayeszoo.errors import InputError
from bayeszoo.models._cluster_plots import colour
from bayeszoo.models.genetics._selection.sequences import regions
from bayeszoo.style import canvas, figure_of, short

if TYPE_CHECKING:
    from bayeszoo.models.genetics._selection.fit import SelectionFit


def selection(fit: "SelectionFit", ax: Axes | None) -> Figure:
    """The density of each group's mean strength: solid in the CDRs, dashed in the framework."""
    mu = fit._variable("mu")
    x = np.linspace(min(mu.min(), 0), max(mu.max(), 0), 300)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.axvline(0, color="0.6", lw=1)
        for group, region in np.argwhere(np.ptp(mu, axis=0)):
            label = f"{short(fit._groups[group], 20)}, {('CDR', 'FWR')[region]}"
            ax.plot(
                x,
                gaussian_kde(mu[:, group, region])(x),
                ("-", "--")[region],
                color=colour(group),
                label=label,
            )
        ax.set(
            xlabel="strength of selection (log odds of a replacement)", ylabel="posterior density"
        )
        ax.legend(**({"loc": "upper left", "bbox_to_anchor": (1, 1)} if mu.shape[1] > 2 else {}))
    return figure_of(axes)


def mutations(fit: "SelectionFit", ax: Axes | None) -> Figure:
    """Replacements above the axis and silent changes below, by codon, with the CDRs shaded."""
    if "replaced" not in fit.data:
        raise InputError("The places of the mutations are known only from sequences.")
    with canvas(ax) as axes:
        ax = axes[0, 0]
        for first, last in regions(fit.options["cdr"]):
            ax.axvspan(first - 0.5, last + 0.5, color="0.9")
        for name, sign in {"replaced": 1, "silent": -1}.items():
            places = np.array(" ".join(fit.data[name]).split(), int)
            ax.bar(
                range(CODONS + 1),
                sign * np.bincount(places, minlength=CODONS + 1) / len(fit.data),
                label=name,
            )
        ax.yaxis.set_major_formatter(lambda value, _: f"{abs(value):.2g}")
        ax.set(xlabel="codon; the CDRs are shaded", ylabel="mutations a clone")
        ax.legend()
    return figure_of(axes)


def usage(fit: "SelectionFit", ax: Axes | None) -> Figure:
    """Each group's shares of the V families, with 89% intervals."""
    groups = list(fit.usage().groupby("group"))
    with canvas(ax) as axes:
        ax = axes[0, 0]
        for k, (name, own) in enumerate(groups):
            x = np.arange(len(own)) + 0.8 * (k + 0.5) / len(groups) - 0.4
            ax.bar(x, own["mean"], 0.8 / len(groups), label=short(name, 20))
            ax.vlines(x, own["low"], own["high"], "black", lw=1)
        ax.set_xticks(range(len(own)), own.index.get_level_values("family"))
        ax.set(xlabel="V family", ylabel="share of clones")
        ax.legend()
    return figure_of(axes)


PLOTS: dict[str, Any] = {"selection": selection, "mutations": mutations, "usage": usage}
