"""Pictures of a fit of crop yields."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeszoo.datasets.labels import spelling
from bayeszoo.errors import InputError, unknown
from bayeszoo.inference.diagnostics import band
from bayeszoo.style import PALETTE, canvas, figure_of, short

if TYPE_CHECKING:
    from bayeszoo.models.economics._crops.fit import CropFit


def _policy(fit: "CropFit", farm: Any) -> pd.DataFrame:
    rows = fit.next_year()
    names = rows[fit.design.group].map(spelling)
    if not (chosen := names == spelling(farm)).any():
        raise unknown("farm", farm, names)
    return rows[chosen]


def rates(fit: "CropFit", ax: Axes | None, farm: Any = None) -> Figure:
    """Rate against coverage: of one `farm`, or averaged over up to 200."""
    rows, coverages = fit._some_farms(), np.linspace(0.5, 0.9, 9)
    book = fit._book(rows if farm is None else _policy(fit, farm), None)
    drawn = 100 * sum(rate.sum(1) for _, rate, _ in fit._priced(book, coverages)) / len(book.table)
    burnt = 100 * fit._burn_rates(book, coverages).mean(0)
    with canvas(ax) as axes:
        panel, percent = axes[0, 0], 100 * coverages
        panel.plot(percent, np.mean(drawn, 0), label="fair rate")
        panel.fill_between(
            percent, *band(np.asarray(drawn)).values(), alpha=0.2, label="89% interval"
        )
        panel.plot(percent, burnt, "o", color=PALETTE[1], label="burn rate")
        whose = f"Mean of {len(rows)} farms" if farm is None else short(farm, 40)
        panel.set(xlabel="coverage (% of the expected yield)", ylabel="rate (% of the guarantee)")
        panel.set(title=f"{whose}, {fit.design.years[-1] + 1}")
        panel.legend()
    return figure_of(axes)


def rate_map(fit: "CropFit", ax: Axes | None, coverage: float = 0.7) -> Figure:
    """Each farm's rate at its place or, for a fit without places, in its region's row."""
    rows, (x, y, region) = fit.next_year(), (fit.options[key] for key in ("x", "y", "region"))
    if region is None or np.ndim(coverage):
        raise InputError("A map takes one coverage, and a fit with the option 'region'.")
    percent = 100 * fit.rates(coverage, rows)["rate"].to_numpy()
    label = f"rate at {coverage:.0%} coverage (%)"
    with canvas(ax) as axes:
        panel = axes[0, 0]
        if x is None:
            panel.plot(percent, fit.design.rows(rows).region, "o", alpha=0.5)
            names = [short(name, 24) for name in fit.design.regions]
            every = len(names) // 30 + 1
            panel.set_yticks(range(len(names))[::every], names[::every])
            panel.set(xlabel=label, ylabel=str(region))
        else:
            figure_of(axes).colorbar(panel.scatter(rows[x], rows[y], c=percent), label=label)
            panel.set(xlabel=str(x), ylabel=str(y))
    return figure_of(axes)


def fan(fit: "CropFit", ax: Axes | None, farm: Any = None, coverage: float = 0.7) -> Figure:
    """A farm's record, its forecast for five years, and next year's guarantee."""
    design = fit.design
    policy = _policy(fit, farm := design.farms[0] if farm is None else farm)
    guarantees, rows = fit.rates(coverage, policy)["guarantee"], policy.iloc[[0] * 5].copy()
    rows[design.time] = years = design.years[-1] + np.arange(1, 6)
    drawn = fit.predict(rows, random_seed=0)["yield"].values.reshape(-1, len(years))
    past = fit.data[fit.data[design.group].map(spelling) == spelling(farm)]
    with canvas(ax) as axes:
        panel = axes[0, 0]
        panel.plot(past[design.time], past[design.outcome], "o", color="black", label="harvests")
        panel.plot(years, np.median(drawn, 0), color=PALETTE[0], label="median, 50%, 89%, 98%")
        for tail in (0.01, 0.055, 0.25):
            ends = np.quantile(drawn, [tail, 1 - tail], 0)
            panel.fill_between(years, *ends, color=PALETTE[0], alpha=0.15, linewidth=0)
        panel.hlines(guarantees, past[design.time].min(), years[0], PALETTE[5], label="guarantee")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.set(xlabel=str(design.time), ylabel=str(design.outcome), title=short(farm, 40))
        panel.legend()
    return figure_of(axes)


def portfolio(fit: "CropFit", ax: Axes | None, **options: Any) -> Figure:
    """The payout that is exceeded once in so many years, with and without the shared weather."""
    losses, periods = fit.losses(**options), np.geomspace(2, 500)
    shares = 100 * losses.quantile(1 - 1 / periods) / losses.attrs["liability"]
    with canvas(ax) as axes:
        panel = axes[0, 0]
        panel.plot(periods, shares["shared"], label="farms share their weather")
        panel.plot(periods, shares["independent"], label="if they were independent")
        panel.set(
            xscale="log", xlabel="return period (years)", ylabel="payout (% of the liability)"
        )
        panel.legend()
    return figure_of(axes)


PLOTS: dict[str, Callable[..., Figure]] = {
    "rates": rates,
    "map": rate_map,
    "fan": fan,
    "portfolio": portfolio,
}
