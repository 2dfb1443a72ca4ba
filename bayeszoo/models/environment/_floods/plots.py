"""Pictures of annual maxima."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.inference.plotting import draw_band
from bayeszoo.models.environment._floods.laws import Laws
from bayeszoo.models.environment._floods.moments import kappa_moments
from bayeszoo.models.environment._floods.record import LOWER, UPPER
from bayeszoo.style import PALETTE, canvas, figure_of

PERIODS = np.geomspace(1.02, 1000, 50)


def plotting_positions(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The peaks from the largest down, and their return periods: (n + 1) / rank if none is hidden.

    A year known only to be below a threshold counts for the peaks above that. An uncertain peak
    stands at the middle of its bounds.
    """
    hidden = (lower == 0) & (upper > 0)
    peaks = -np.sort(-np.where(np.isinf(upper), lower, (lower + upper) / 2)[~hidden])
    rivals = (
        len(peaks) - np.arange(len(peaks)) + np.searchsorted(np.sort(upper[hidden]), peaks, "right")
    )
    return peaks, 1 / (1 - np.cumprod(rivals / (rivals + 1)))


def by_period(ax: Axes, label: Any) -> None:
    """Label the axes of a frequency curve."""
    ax.set(xscale="log", xlabel="return period, years", ylabel=str(label))
    ax.legend(loc="upper left")


def return_curve(laws: Laws, years: pd.DataFrame, name: Any, title: str, ax: Axes | None) -> Figure:
    """See `FloodFit.plot`."""
    peaks, periods = plotting_positions(*years[[LOWER, UPPER]].to_numpy().T)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        levels = laws.quantile(1 - 1 / PERIODS)
        draw_band(ax, PERIODS, levels, "median and 89% interval", PALETTE[0])
        ax.plot(periods, peaks, "o", color="black", markersize=3, label="recorded peaks")
        by_period(ax, name)
        ax.set_title(title)
    return figure_of(axes)


def moment_diagram(sites: pd.DataFrame, ax: Axes | None) -> Figure:
    """See `FloodFit.plot_moments`."""
    curves = {"generalised logistic": -1.0, "extreme-value": 0.0, "Pareto": 1.0}
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.plot(sites["l_skew"], sites["l_kurt"], ".", color="0.6", label="sites")
        for label, h in curves.items():
            ratios = np.array([kappa_moments(k, h)[2:] for k in np.linspace(-0.65, 0.9, 40)])
            ax.plot(*ratios[ratios[:, 0] > -0.2].T, label=label)
        mean = np.average(sites[["l_skew", "l_kurt"]], 0, sites["n"])
        ax.plot(*mean, "+", color="black", markersize=12, label="their weighted mean")
        ax.set(xlabel="L-skewness", ylabel="L-kurtosis")
        ax.legend(loc="upper left")
    return figure_of(axes)
