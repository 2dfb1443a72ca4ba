"""Pictures of floods through the year."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from bayeszoo.distributions.extremes import GenPareto
from bayeszoo.inference.plotting import draw_band
from bayeszoo.models._partition import evenly
from bayeszoo.models.environment._floods.laws import evaluated
from bayeszoo.models.environment._seasons.calendar import DAYS
from bayeszoo.models.environment._seasons.events import separate_peaks
from bayeszoo.models.environment._seasons.fit import SeasonFit
from bayeszoo.style import PALETTE, canvas, figure_of

_FIRSTS = np.flatnonzero(DAYS.day == 1)
_MONTHS = DAYS[_FIRSTS].strftime("%b")
_BAND = "median and 89% interval"
_Z = stats.norm.ppf(0.945)
_FEWEST = 12  # floods above a threshold that is tried


def _through_the_year(fit: SeasonFit, ax: Axes) -> np.ndarray:
    """Label the months; return the days in the water year's order."""
    first = _FIRSTS[fit.options["year_start"] - 1]
    ax.set_xticks((_FIRSTS - first) % 365, _MONTHS)
    ax.set(xlim=(0, 364), xlabel="time of year")
    return np.roll(np.arange(365), -first)


def floods(fit: SeasonFit, ax: Axes | None) -> Figure:
    """The peaks by their day, under what a whole year like that day would bring once in 100."""
    process, at = fit.process, evenly(len(fit.process.xi), 1000)
    share = np.minimum(process.allowed(100)[at, None] / (365.25 * process.rate[at]), 1)
    levels = evaluated(
        GenPareto.icdf, 1 - share, process.threshold, process.sigma[at], process.xi[at]
    )
    with canvas(ax) as axes:
        ax = axes[0, 0]
        days, own = _through_the_year(fit, ax), fit.events.floods
        label = "the 100-year flood, were all the year like this day"
        draw_band(ax, np.arange(365), levels[:, days], label, PALETTE[0])
        places = np.argsort(days)[own["day"]]
        ax.plot(places, own["peak"], "o", color="black", markersize=3, label="floods")
        ax.set_ylabel(str(fit.options["outcome"]))
        ax.legend(loc="upper left")
    return figure_of(axes)


def _monthly(fit: SeasonFit) -> np.ndarray:
    """Floods for each year's worth of a month's observed days."""
    counts = np.bincount(DAYS.month[fit.events.floods["day"]] - 1, minlength=12)
    seen = np.add.reduceat(fit.events.exposure.sum(0), _FIRSTS)
    return 365.25 * counts / np.where(seen, seen, np.nan)


def rate(fit: SeasonFit, ax: Axes | None) -> Figure:
    """Beside each month's own."""
    with canvas(ax) as axes:
        ax = axes[0, 0]
        days = _through_the_year(fit, ax)
        draw_band(ax, np.arange(365), 365.25 * fit.process.rate[:, days], _BAND, PALETTE[0])
        ax.plot(np.argsort(days)[_FIRSTS + 15], _monthly(fit), "o", color="black", label="by month")
        ax.set_ylabel("floods a year")
        ax.legend()
    return figure_of(axes)


def timing(fit: SeasonFit, ax: Axes | None) -> Figure:
    """The peaks round a clock of the year, the larger ones farther out."""

    def place(days: np.ndarray, radius: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        return radius * np.sin(2 * np.pi * days / 365), radius * np.cos(2 * np.pi * days / 365)

    own, threshold = fit.events.floods, fit.options["threshold"]
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.plot(*place(np.arange(366), threshold), color="0.7")
        ax.plot(*place(own["day"].to_numpy(), own["peak"].to_numpy()), "o", markersize=3)
        ax.plot(*place(np.arange(366), edge := 1.05 * own["peak"].max()), color="0.7")
        for month, x, y in zip(_MONTHS, *place(_FIRSTS + 15, 1.12 * edge), strict=True):
            ax.text(x, y, month, ha="center", va="center")
        caption = (
            f"{fit.options['outcome']}, from {threshold:,.4g} at the inner ring to {edge:,.4g}"
        )
        ax.set(aspect=1, xticks=[], yticks=[], frame_on=False, xlabel=caption)
        ax.margins(0.1)
    return figure_of(axes)


def counts(fit: SeasonFit, ax: Axes | None) -> Figure:
    """Each water year's floods, in their predictive interval."""
    drawn, years = fit.predict(random_seed=fit._rng(2))["count"].to_numpy(), fit.events.years
    with canvas(ax) as axes:
        ax = axes[0, 0]
        draw_band(ax, years, drawn.reshape(-1, len(years)), _BAND, PALETTE[0])
        ax.plot(years, fit.events.counts, "o", color="black", label="counted")
        ax.set(xlabel="water year", ylabel="floods")
        ax.legend()
    return figure_of(axes)


def _by_threshold(
    fit: SeasonFit,
    ax: Axes | None,
    label: str,
    measure: Callable[[np.ndarray], tuple[float, float]],
) -> Figure:
    """An estimate from the excesses, with its standard error, as the threshold moves."""
    options = fit.options
    flows = fit.data.set_index(options["time"])[options["outcome"]]
    peaks = separate_peaks(flows, options["separation"])
    peaks = peaks[peaks > 0].nlargest(3 * len(fit.events.floods)).to_numpy()
    tried = np.linspace(
        peaks.min(),
        peaks[peaks < peaks[min(_FEWEST, len(peaks) // 2)]].max(initial=peaks.min()),
        25,
    )
    estimates, errors = np.array([measure(peaks[peaks > own] - own) for own in tried]).T
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.errorbar(tried, estimates, _Z * errors, fmt="o", markersize=3, label="with 89% interval")
        ax.axvline(options["threshold"], color="0.5", linestyle="--", label="the fit's threshold")
        ax.set(xlabel=f"threshold of {options['outcome']}", ylabel=label)
        ax.legend()
    return figure_of(axes)


def excess(fit: SeasonFit, ax: Axes | None) -> Figure:
    """A straight line above a threshold that is high enough."""
    return _by_threshold(fit, ax, "mean excess", lambda own: (own.mean(), stats.sem(own)))


def stability(fit: SeasonFit, ax: Axes | None) -> Figure:
    """Level above a threshold that is high enough."""

    def tail(own: np.ndarray) -> tuple[float, float]:
        xi = stats.genpareto.fit(own / own.mean(), 0.1, floc=0)[0]
        return xi, (1 + max(xi, -0.5)) / np.sqrt(len(own))

    return _by_threshold(fit, ax, "xi, by maximum likelihood", tail)


KINDS = {plot.__name__: plot for plot in (floods, rate, timing, counts, excess, stability)}
