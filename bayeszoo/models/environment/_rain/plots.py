"""Pictures of a radiometer and its retrievals."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from bayeszoo.datasets.columns import column, complete_numbers
from bayeszoo.errors import InputError
from bayeszoo.inference.diagnostics import band
from bayeszoo.models._partition import evenly
from bayeszoo.models.environment._rain.resolve import PLACES
from bayeszoo.style import PALETTE, canvas, figure_of, short

if TYPE_CHECKING:
    from bayeszoo.models.environment._rain.fit import RainFit

_SHOWN, _EDGES = 5, [0, 0.3, 1, 3, 10, 20, 40, 80]
_RATE = "rain rate, mm/h"


def posterior(fit: "RainFit", ax: Axes | None, rows: Any = None) -> Figure:
    """The densities of a few pixels, from light rain to the heaviest, with their radar rates."""
    table = fit.table(rows)
    means = fit.retrieve(table)["mean"].to_numpy()
    if not len(known := np.flatnonzero(means > 0)):
        raise InputError("None of the rows is ocean.")
    if len(known) > _SHOWN:
        wanted = np.geomspace(min(0.3, means[known].max()), means[known].max(), _SHOWN)
        known = known[np.unique(abs(np.log(means[known] / wanted[:, None])).argmin(1))]
    table = table.iloc[known[means[known].argsort()]]
    found, radar = fit.density(table), fit.pixels(table).rain
    with canvas(ax) as axes:
        ax = axes[0, 0]
        for k, colour in zip(range(len(table)), PALETTE, strict=False):
            own = found.isel(pixel=k, node=slice(1, -1))
            label = f"{short(table.index[k], 12)}: {1 - own['dry']:.0%}"
            ax.plot(own["rain"], own["density"], color=colour, label=label)
            if radar[k] > 0:
                ax.plot(radar[k], 0, "^", color=colour, clip_on=False, zorder=3)
        marks = "; triangles are the radar's" * bool((radar > 0).any())
        ax.set(xscale="log", xlabel=_RATE + marks, ylabel="density of the log rate", ylim=0)
        ax.legend(title="pixel: chance of rain")
    return figure_of(axes)


def curves(fit: "RainFit", ax: Axes | None) -> Figure:
    """Each channel's mean with its 89% interval, over the training pixels with rain."""
    pixels, laws = fit.pixels(fit.data), fit.some_laws(400)
    wet, rates = np.flatnonzero(pixels.rain > 0), np.exp(laws.logs)
    pixels, means = pixels.take(wet[evenly(len(wet), 2000)]), laws.curves.at(rates)[0]
    with canvas(ax) as axes:
        ax = axes[0, 0]
        for c, name in enumerate(fit.options["columns"]):
            (line,) = ax.plot(rates, means[..., c].mean(0), label=short(name, 20))
            tint: Any = {"color": line.get_color(), "alpha": 0.3, "lw": 0}
            ax.fill_between(rates, *band(means[..., c]).values(), **tint)
            ax.scatter(pixels.rain * pixels.depth, pixels.channels[:, c], 10, **tint)
        ax.set(xscale="log", xlabel=_RATE, ylabel="polarisation index")
        ax.legend()
    return figure_of(axes)


def rain_map(
    fit: "RainFit", ax: Axes | None, rows: Any = None, value: str = "mean", overpass: Any = None
) -> Figure:
    """A column of `retrieve` over one `overpass`, by default the first. Crosses are flagged."""
    table, group = fit.table(rows), fit.options["group"]
    if not (places := [pair for pair in PLACES if set(pair) <= set(table.columns)]):
        raise InputError("A map needs the columns 'x' and 'y', or 'lon' and 'lat'.")
    if group is not None and group in table:
        table = table[table[group] == (table[group].iloc[0] if overpass is None else overpass)]
        if not len(table):
            raise InputError(f"Column {group!r} has no overpass {overpass!r}.")
    found, (x, y) = fit.retrieve(table), (complete_numbers(table, name) for name in places[0])
    norm = PowerNorm(0.5, vmin=0) if value != "log_evidence" else None
    with canvas(ax) as axes:
        ax = axes[0, 0]
        size = min(45_000 / len(table), 400)
        dots = ax.scatter(
            x, y, size, column(found, value), marker="s", cmap="Blues", norm=norm, lw=0
        )
        flagged = (found["flag"] != "ok").to_numpy()
        ax.scatter(x[flagged], y[flagged], size / 4, PALETTE[5], marker="x", lw=1)
        ax.set(xlabel=places[0][0], ylabel=places[0][1], aspect="equal")
        figure_of(axes).colorbar(dots, ax=ax, label=f"mean {_RATE}" if value == "mean" else value)
    return figure_of(axes)


def pit(fit: "RainFit", ax: Axes | None, rows: Any = None) -> Figure:
    """A histogram of where the radar's rates fall in their retrievals."""
    ranks = fit.pit(rows).dropna()
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.hist(ranks, np.linspace(0, 1, 11), density=True, rwidth=0.95)
        ax.axhline(1, color="black", lw=1)
        ax.set(xlabel="share of the posterior below the radar's rate", ylabel="density")
    return figure_of(axes)


def bias(fit: "RainFit", ax: Axes | None, rows: Any = None) -> Figure:
    """The mean's error with two standard errors, in bins of the radar's rate and of its own."""
    table = fit.table(rows)
    radar, mean = fit.pixels(table).rain, fit.retrieve(table)["mean"].reset_index(drop=True)
    if (error := (mean - radar).dropna()).empty:
        raise InputError(f"The rows have no radar rates in a column {fit.options['outcome']!r}.")
    with canvas(ax) as axes:
        ax = axes[0, 0]
        for name, rate in {"radar's": radar, "retrieved": mean.to_numpy()}.items():
            bins = error.to_frame("error").assign(rate=rate[error.index])
            bins = bins.groupby(np.searchsorted(_EDGES, bins["rate"]))
            centre, errors = bins["rate"].mean(), bins["error"]
            ax.errorbar(
                centre, errors.mean(), 2 * errors.sem(), marker="o", label=f"by the {name} rate"
            )
        ax.axhline(0, color="black", lw=1)
        ax.set_xscale("symlog", linthresh=1)
        ax.set(xlabel=_RATE, ylabel="posterior mean less the radar's rate, mm/h", xlim=-0.1)
        ax.legend()
    return figure_of(axes)


PLOTS: dict[str, Any] = {
    "posterior": posterior,
    "curves": curves,
    "map": rain_map,
    "pit": pit,
    "bias": bias,
}
