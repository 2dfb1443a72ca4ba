"""Pictures of counts in batches, and of ruin."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeszoo.models.economics._batches.ruin import SMALLEST
from bayeszoo.style import PALETTE, canvas, figure_of

if TYPE_CHECKING:
    from bayeszoo.models.economics._batches.fit import BatchFit

_BARS = 50


def rootogram(fit: "BatchFit", ax: Axes | None) -> Figure:
    """Observed and expected numbers of rows, on a square-root scale."""
    table = fit.frequencies()
    width = -(-len(table) // _BARS)
    table = table.groupby(table.index // width * width + (width - 1) / 2).sum()
    with canvas(ax) as axes:
        panel, x = axes[0, 0], table.index
        panel.bar(x, table["observed"], 0.85 * width, color="0.85", label="observed")
        if width == 1:  # intervals do not add up
            panel.vlines(x, table["low"], table["high"], color=PALETTE[0])
        panel.plot(x, table["expected"], "o-", ms=4, color=PALETTE[0], label="this fit")
        panel.plot(x, table["poisson"], "--", color=PALETTE[1], label="Poisson")
        panel.plot(x, table["negative_binomial"], ":", color=PALETTE[2], label="negative binomial")
        panel.set_yscale("function", functions=(lambda y: np.sign(y) * np.sqrt(abs(y)), np.square))
        panel.set(xlabel=str(fit.book.outcome), ylabel="rows (square-root scale)", ylim=(0, None))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.legend()
    return figure_of(axes)


def batches(fit: "BatchFit", ax: Axes | None) -> Figure:
    """The chance of each batch size."""
    table = fit.batch_sizes()
    with canvas(ax) as axes:
        panel = axes[0, 0]
        panel.bar(table.index, table["mean"], color=PALETTE[4])
        panel.vlines(table.index, table["low"], table["high"], color="black")
        panel.set(xlabel="claims in a batch", ylabel="probability")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure_of(axes)


def ruin(fit: "BatchFit", ax: Axes | None, capital: Any = None, **terms: Any) -> Figure:
    """Against the capital; by default as far as it takes most draws to a chance of 0.1%."""
    if capital is None:
        needed = fit.capital(0.001, **terms)[["low", "high"]]
        top = needed[np.isfinite(needed)].max()
        capital = np.linspace(0, top if top > 0 else 100 * fit._draws.mean_claim.mean(), 30)
    table = fit.ruin(capital, **terms).sort_index().clip(lower=SMALLEST)
    when = "ever" if terms.get("horizon") is None else f"by time {terms['horizon']:g}"
    with canvas(ax) as axes:
        panel, x = axes[0, 0], table.index
        panel.fill_between(x, table["low"], table["high"], alpha=0.25, lw=0, label="89% interval")
        panel.plot(x, table["mean"], label="given the data")
        if terms.get("horizon") is None and (share := table["unprofitable"].iloc[0]) > SMALLEST:
            panel.axhline(
                share, color=PALETTE[5], ls=":", label="chance that the premium is too low"
            )
        money = "mean claims" if fit.book.claims is None else f"units of {fit.book.claims}"
        panel.set(xlabel=f"capital ({money})", ylabel=f"chance of ruin {when}", yscale="log")
        panel.set_ylim(max(panel.get_ylim()[0], table["mean"].min() / 100), 1)
        panel.legend()
    return figure_of(axes)


PLOTS: dict[str, Any] = {"rootogram": rootogram, "batches": batches, "ruin": ruin}
