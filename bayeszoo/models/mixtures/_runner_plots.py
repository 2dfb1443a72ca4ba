"""Pictures of a fitted `addp`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, MultipleLocator

from bayeszoo.errors import InputError
from bayeszoo.inference.diagnostics import BAND
from bayeszoo.models.mixtures._runner_draws import AVERAGE, Strata
from bayeszoo.models.mixtures._runners import quantiles
from bayeszoo.style import PALETTE, canvas, figure_of

if TYPE_CHECKING:
    from bayeszoo.models.mixtures._runner_fit import RunnerFit

_DRAWS = ["chain", "draw"]
_CLOCK_STEPS = np.array([1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200])
_FASTEST = 4  # components shown
_VISIBLE = 0.01


def _time_axis(fit: "RunnerFit", axis: Axis, label: str) -> None:
    """Label an axis of times, once they are drawn."""
    if fit.options["clock"]:
        steps = _CLOCK_STEPS[np.ptp(axis.get_view_interval()) / 7 <= _CLOCK_STEPS]
        axis.set_major_locator(MultipleLocator(steps[0]) if len(steps) else MaxNLocator())
        axis.set_major_formatter(lambda value, _: fit.text(value))
    axis.set_label_text(
        f"{label} ({'h:mm:ss' if fit.options['clock'] else fit.options['outcome']})"
    )


def _by_gender(fit: "RunnerFit", ax: Axes, curves: xr.DataArray, label: str) -> None:
    """Posterior means over age, with their bands."""
    for colour, gender in zip(PALETTE, fit.levels("gender"), strict=False):
        if gender in curves["gender"]:
            curve = curves.sel(gender=gender)
            ax.fill_between(
                curve["age"], *curve.quantile(BAND, _DRAWS), color=colour, alpha=0.25, lw=0
            )
            ax.plot(curve["age"], curve.mean(_DRAWS), color=colour, label=f" {gender}")
    ax.set_xlabel(str(fit.options["age"]))
    _time_axis(fit, ax.yaxis, label)
    if fit.options["gender"] is not None:
        ax.legend(title=str(fit.options["gender"]))


def ages(fit: "RunnerFit", ax: Axes | None) -> Figure:
    """The median time against age, over the data's own medians."""
    draws, strata = fit.draws, fit.strata(fit.data)
    races = draws.races.mean(0)
    values = draws.modelled(fit.times(fit.data)) - races[strata.group] + races[AVERAGE]
    times, cells = (
        draws.as_times(values),
        pd.Series(fit.repeats).groupby([strata.gender, strata.age]),
    )
    medians = cells.apply(lambda own: quantiles(times[own.index], own.to_numpy(), 0.5))
    sizes = cells.sum()
    gender, age = (medians.index.get_level_values(i) for i in range(2))
    with canvas(ax) as axes:
        ax, area = axes[0, 0], 30 * np.sqrt(sizes / sizes.max())
        ax.scatter(
            fit.levels("age")[age], medians, area, np.array(PALETTE)[gender], lw=0, alpha=0.6
        )
        _by_gender(fit, ax, fit.age_curve(), "median time")
    return figure_of(axes)


def gap(fit: "RunnerFit", ax: Axes | None) -> Figure:
    """The gender gap against age."""
    gaps = fit.gender_gap()
    with canvas(ax) as axes:
        _by_gender(fit, axes[0, 0], gaps, f"time behind {fit.levels('gender')[0]}")
    return figure_of(axes)


def races(fit: "RunnerFit", ax: Axes | None) -> Figure:
    """What each race adds."""
    effects = fit.race_effects()
    with canvas(ax) as axes:
        ax, places = axes[0, 0], range(effects.sizes["group"])
        ax.axvline(0, color="0.8")
        ax.hlines(places, *effects.quantile(BAND, _DRAWS))
        ax.plot(effects.mean(_DRAWS), places, "o")
        ax.set_yticks(places, map(str, effects["group"].values))
        ax.invert_yaxis()
        ax.set_ylabel(str(fit.options["group"]))
        _time_axis(fit, ax.xaxis, "time added to the average race")
    return figure_of(axes)


def components(fit: "RunnerFit", ax: Axes | None) -> Figure:
    """The first gender's fastest components against age, ranked afresh in each draw."""
    draws, every_age = fit.draws.spaced(200), fit.levels("age")
    means = draws.as_times(draws.means(Strata(np.arange(len(every_age)))))
    visible = draws.weights > _VISIBLE
    ranked = np.argsort(np.where(visible, means.mean(1), np.inf), axis=1)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        for rank in range(min(_FASTEST, int(np.median(visible.sum(1))))):
            (having,) = np.nonzero(visible.sum(1) > rank)
            curves, weights = (
                means[having, :, ranked[having, rank]],
                draws.weights[having, ranked[having, rank]],
            )
            low, middle, high = np.quantile(curves, [BAND[0], 0.5, BAND[1]], axis=0)
            ax.fill_between(every_age, low, high, color=PALETTE[rank], alpha=0.2, lw=0)
            ax.plot(
                every_age,
                middle,
                color=PALETTE[rank],
                label=f"{rank + 1}: {np.median(weights):.0%} of runners",
            )
        ax.set_xlabel(str(fit.options["age"]))
        _time_axis(fit, ax.yaxis, "component's time")
        ax.legend(title="fastest components")
    return figure_of(axes)


def density(
    fit: "RunnerFit", ax: Axes | None, age: Any = None, gender: Any = None, group: Any = None
) -> Figure:
    """The histogram of the rows of one age, gender or race (or all), and their fitted density."""
    asked = {"age": age, "gender": gender, "group": group}
    asked = {role: label for role, label in asked.items() if label is not None}
    strata, target = fit.strata(fit.data), fit.stratum(age, gender, group)
    chosen = np.ones(len(fit.data), bool)
    for role in asked:
        chosen &= getattr(strata, role) == getattr(target, role)
    if not chosen.any():
        raise InputError(f"No fitted row has {asked}, so there is no histogram to draw.")
    values, repeats = fit.times(fit.data)[chosen], fit.repeats[chosen]
    distinct, places = np.unique(np.array(strata.take(chosen)), axis=1, return_inverse=True)
    counts = np.bincount(places, repeats)
    draws = fit.draws.spaced(int(np.clip(40_000 // len(counts), 40, 400)))
    ends = quantiles(draws.modelled(values), repeats, [0, 0.999])
    ends += draws.sigma.mean() * np.array([-1, 1])
    grid = draws.as_times(np.linspace(ends[0], ends[1], 200))
    present, shares = Strata(*distinct), counts / counts.sum()
    at = (draws.log_density(np.full(len(shares), x), present) for x in grid)
    curves = np.column_stack([np.exp(log_density) @ shares for log_density in at])
    edges = np.linspace(grid[0], grid[-1], 1 + int(np.clip(2 * counts.sum() ** 0.5, 10, 120)))
    if width := fit.reduction.get("width"):  # a bar that split cells would miscount them
        edges = draws.as_times(width * np.unique(np.rint(draws.modelled(edges) / width)))
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.hist(values, edges.tolist(), weights=repeats, density=True, color="0.87", label="data")
        ax.fill_between(
            grid, *np.quantile(curves, BAND, axis=0), color="0.3", alpha=0.3, lw=0, label="89% band"
        )
        ax.plot(grid, curves.mean(0), color="black", label="posterior mean")
        ax.set(
            ylabel="density",
            yticks=[],
            title=", ".join(f"{fit.options[r]} {v}" for r, v in asked.items()),
        )
        _time_axis(fit, ax.xaxis, "time")
        ax.legend()
    return figure_of(axes)


def standards(fit: "RunnerFit", ax: Axes | None, share: float = 0.1, own: Any = None) -> Figure:
    """Entry standards that admit one share of everyone, with the user's own as squares."""
    table = fit.entry_standards(share, own)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        for colour, gender in zip(PALETTE, fit.levels("gender"), strict=False):
            if own is not None and gender in table.index:
                ax.plot(table.loc[gender, "own"], "s", color=colour)
        _by_gender(fit, ax, fit.age_curve(share), f"time that admits {100 * share:g}%")
    return figure_of(axes)


PLOTS: dict[str, Callable[..., Figure]] = {
    plot.__name__: plot for plot in (ages, gap, races, components, density, standards)
}
