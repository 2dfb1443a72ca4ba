"""Pictures of a dynamic panel."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeszoo.datasets.columns import as_list
from bayeszoo.errors import choose
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.plotting import draw_band
from bayeszoo.models.economics._panels.fit import PanelFit
from bayeszoo.style import PALETTE, canvas, figure_of, short

_MOST_LINES = 6


def _response(
    fit: PanelFit, ax: Axes | None, terms: Any = None, periods: int = 10, lasting: bool = False
) -> Figure:
    after, known, cause = np.arange(periods + 1), fit.panel.terms, "one sd more"
    if known:
        values = fit.response(periods, lasting=lasting).values.reshape(-1, len(known), periods + 1)
        lines = dict(
            zip(known, (values * fit.panel.x_moments[1][:, None]).swapaxes(0, 1), strict=True)
        )
    else:
        fading = fit._variable("rho")[:, None] ** after
        lines, cause = {"a shock": fading.cumsum(1) if lasting else fading}, "one unit more"
    largest = sorted(lines, key=lambda term: -abs(lines[term][:, 0].mean()))[:_MOST_LINES]
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.axhline(0, color="0.6", linewidth=0.8)
        for term, colour in zip(as_list(terms) or largest, cycle(PALETTE)):
            draw_band(ax, after, choose("term", term, lines), short(term, 40), colour)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_xlabel(
            f"{fit.options['time']}: periods after {cause}, {'for good' if lasting else 'once'}"
        )
        ax.set_ylabel(f"change in {fit.options['outcome']}, with 89% band")
        ax.legend()
    return figure_of(axes)


def _coefficients(fit: PanelFit, ax: Axes | None) -> Figure:
    fits, terms = {f"ridge: {fit.options['ridge']}": fit, "no ridge": fit.unridged}, fit.panel.terms
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.axvline(0, color="0.6", linewidth=0.8)
        for i, (label, own) in enumerate(fits.items()):
            draws = own._slopes() * fit.panel.x_moments[1]
            rows = np.arange(len(terms)) + 0.2 * i - 0.1
            ax.hlines(rows, *band(draws).values(), color=PALETTE[i])
            ax.plot(draws.mean(0), rows, "os"[i], color=PALETTE[i], label=label)
        ax.set_yticks(range(len(terms)), [short(term, 40) for term in terms])
        ax.invert_yaxis()
        ax.set_xlabel(f"change in {fit.options['outcome']} for one sd, with 89% interval")
        ax.legend()
    return figure_of(axes)


PLOTS: dict[str, Any] = {"response": _response, "coefficients": _coefficients}
