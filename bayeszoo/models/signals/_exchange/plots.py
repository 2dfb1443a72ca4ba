"""Pictures of an exchange fit."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.inference.diagnostics import band
from bayeszoo.style import PALETTE, canvas, figure_of


def _stack(fit: Any, ax: Axes, residuals: bool) -> None:
    """Each spectrum on a level of its own, scaled to its own height or noise."""
    options, table = fit.options, fit.fitted()
    groups = table.sort_values(options["shift"]).groupby(options["temperature"])
    for level, (_, rows) in enumerate(groups):
        shift, floor = rows[options["shift"]], rows["curve"].min()
        if residuals:
            ax.plot(shift, level + rows["residual"] / (8 * rows["residual"].std()), "0.4", lw=0.6)
            continue
        height = np.ptp(rows["curve"]) / 0.85
        ax.plot(shift, level + (rows[options["outcome"]] - floor) / height, "0.6", lw=0.8)
        ax.plot(shift, level + (rows["curve"] - floor) / height, color=PALETTE[0], lw=1)
    ax.set_yticks(range(len(groups)), [f"{kelvin:g} K" for kelvin in fit.temperatures])
    unit = options["axis"]
    label = f"shift ({unit})" if options["shift"] == unit else f"{options['shift']} ({unit})"
    ax.set(
        xlabel=label, ylabel="residual, scaled" if residuals else f"{options['outcome']}, scaled"
    )
    ax.xaxis.set_inverted(True)


def spectra(fit: Any, ax: Axes | None) -> Figure:
    """The spectra and their fits; beside them the residuals, unless `ax` is given."""
    with canvas(ax, 2, 1) as axes:
        if ax is None:
            figure_of(axes).set_size_inches(8, 5)
            axes[0, 1].sharey(axes[0, 0])
        for panel, residuals in zip(axes.flat, (False, True), strict=False):
            _stack(fit, panel, residuals)
    return figure_of(axes)


def residuals(fit: Any, ax: Axes | None) -> Figure:
    """What the line shapes leave unexplained."""
    with canvas(ax) as axes:
        _stack(fit, axes[0, 0], True)
    return figure_of(axes)


def eyring(fit: Any, ax: Axes | None) -> Figure:
    """The measured rates and the law, whose band includes the thermometer's error."""
    rates = fit.measured_rates()
    stated = rates.index.to_numpy()
    kelvin = np.linspace(0.98 * stated.min(), 1.02 * stated.max(), 60)
    law = np.log(fit.kinetics(kelvin)["rate"].to_numpy().reshape(-1, len(kelvin)) / kelvin)
    own = np.log(rates.div(stated, axis=0))
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.fill_between(1000 / kelvin, *band(law).values(), alpha=0.25, lw=0, label="89% interval")
        ax.plot(1000 / kelvin, law.mean(0), label=f"{fit.options['law'].capitalize()} law")
        ax.vlines(1000 / stated, own["low"], own["high"], "k")
        ax.plot(1000 / stated, own["rate"], "ko", ms=4, label="at the stated temperature")
        ax.set(xlabel="1000 / temperature (1/K)", ylabel="log(rate / temperature), in 1/(s K)")
        ax.legend()
    return figure_of(axes)


PLOTS = {"spectra": spectra, "residuals": residuals, "eyring": eyring}
