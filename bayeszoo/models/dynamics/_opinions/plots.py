"""Pictures of influence, and of societies."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeszoo.errors import check_count
from bayeszoo.style import PALETTE, canvas, figure_of

if TYPE_CHECKING:
    from bayeszoo.models.dynamics._opinions.fit import OpinionFit

_POINTS, _LINES = 3000, 300


def influence(fit: "OpinionFit", ax: Axes | None) -> Figure:
    """The rows' shifts against their gaps, under a typical listener's first response."""
    talks, curve, names = fit._talks, fit.influence(), fit._layout
    with canvas(ax) as axes:
        panel = axes[0, 0]
        for fresh, label, color in [
            (0, "later exchanges", "0.75"),
            (1, "first exchanges", PALETTE[1]),
        ]:
            if len(rows := np.flatnonzero(talks.fresh == fresh)):
                rows = rows[:: -(-len(rows) // _POINTS)]
                shift = (talks.after - talks.before)[rows]
                panel.scatter(talks.gap[rows], shift, 9, color, lw=0, label=label)
        panel.fill_between(
            curve.index, curve["low"], curve["high"], color=PALETTE[0], alpha=0.3, lw=0
        )
        panel.plot(curve.index, curve["mean"], color=PALETTE[0], label="a typical first response")
        panel.set(
            xlabel=f"{names.heard} - {names.before}", ylabel=f"{names.after} - {names.before}"
        )
        panel.legend()
    return figure_of(axes)


def stubbornness(fit: "OpinionFit", ax: Axes | None) -> Figure:
    """By turn, the mean uncertainty; or the mean pull, under a rule that has none."""
    table = fit.stubbornness()
    name = "uncertainty" if "uncertainty" in table else "pull"
    label = "share of the gap closed" if name == "pull" else f"uncertainty of {fit._layout.before}"
    with canvas(ax) as axes:
        panel = axes[0, 0]
        panel.fill_between(table.index, table[f"{name}_low"], table[f"{name}_high"], alpha=0.3)
        panel.plot(table.index, table[name], "o-", ms=4)
        panel.set(xlabel="turn in the conversation", ylabel=label, ylim=(0, None))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure_of(axes)


def plot_society(found: xr.Dataset, run: int = 0, *, ax: Axes | None = None) -> Figure:
    """The opinions in one run of a `society`, of up to 300 agents."""
    check_count("run", run, 0, found.sizes["run"] - 1)
    opinions = found["opinion"].values[run, :, :: -(-found.sizes["agent"] // _LINES)]
    with canvas(ax) as axes:
        panel = axes[0, 0]
        panel.plot(found["sweep"], opinions, color=PALETTE[0], lw=0.6, alpha=0.5)
        panel.set_xscale("symlog", linthresh=1, linscale=0.3)
        panel.xaxis.set_major_formatter("{x:,g}")
        panel.set(xlabel="exchanges for each agent", ylabel="opinion", xlim=(0, found["sweep"][-1]))
    return figure_of(axes)


def plot_phases(found: xr.Dataset, *, ax: Axes | None = None) -> Figure:
    """The mean number of clusters in a `phase_diagram`, with a dot where most runs agreed."""
    found = found.sortby(["p", "s0"]).transpose("s0", "p")
    with canvas(ax) as axes:
        panel = axes[0, 0]
        image = panel.imshow(found["clusters"], origin="lower", aspect="auto", vmin=1)
        panel.scatter(*np.nonzero(found["consensus"].values.T > 0.5), 12, "white")
        for axis, name in [(panel.xaxis, "p"), (panel.yaxis, "s0")]:
            ticks = range(0, found.sizes[name], -(-found.sizes[name] // 8))
            axis.set_ticks(ticks, [f"{found[name].values[at]:.2g}" for at in ticks])
        panel.set(xlabel="p, the chance that a speaker knows", ylabel="s0, the first uncertainty")
        figure_of(axes).colorbar(image, ax=panel, label="clusters (dots: consensus)")
    return figure_of(axes)


PLOTS: dict[str, Any] = {
    "influence": influence,
    "stubbornness": stubbornness,
    "society": lambda fit, ax: plot_society(fit.society(runs=1, random_seed=0), ax=ax),
}
