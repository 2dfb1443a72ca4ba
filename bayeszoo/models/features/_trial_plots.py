"""Pictures of a fitted trial."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.datasets.columns import as_list
from bayeszoo.errors import InputError
from bayeszoo.inference.plotting import forest
from bayeszoo.models.features._mixed_plots import pattern_name, pattern_plot
from bayeszoo.style import PALETTE, canvas, figure_of

if TYPE_CHECKING:
    from bayeszoo.models.features._trial_fit import TrialFit

_SMALLEST = 5  # patients behind a curve
_POINTS = 120
_MOST_FEATURES, _MOST_COLUMNS = 6, 40


def kaplan_meier(
    times: np.ndarray, events: np.ndarray, weights: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    """The share still without an event after each time of `grid`; NaN once follow-up has ended."""
    when, place = np.unique(times, return_inverse=True)
    at_risk = np.bincount(place, weights)[::-1].cumsum()[::-1]
    shares = np.cumprod(1 - np.bincount(place, weights * events) / at_risk.clip(1e-12))
    passed = np.searchsorted(when, grid, "right")
    followed = np.append(at_risk, 0)[passed] >= 0.5
    # One point past the end shows the last drop.
    return np.where(np.append(True, followed[:-1]), np.append(1, shares)[passed], np.nan)


def _refuse(columns: Any) -> None:
    if columns is not None:
        raise InputError("Option 'columns' is for the plots 'contrasts' and 'patterns'.")


def means(fit: "TrialFit", columns: Any, ax: Axes | None) -> Figure:
    """Each subpopulation's mean outcome, with its interval."""
    _refuse(columns)
    table, names = fit.subpopulations(1), fit.aligned.names
    labels = [
        f"{own['arm']}, {pattern_name(names, own[names])} ({own['size']:.0f})"
        for _, own in table.iterrows()
    ]
    figure = forest(table[["mean", "size", "low", "high"]].set_axis(labels), ax)
    (ax or figure.axes[0]).set_xlabel(
        f"mean {fit.options['outcome']} and 89% interval", parse_math=False
    )
    return figure


def outcomes(fit: "TrialFit", columns: Any, ax: Axes | None) -> Figure:
    """The model's survival curve of each subpopulation, over the Kaplan-Meier curve of its rows."""
    _refuse(columns)
    if fit.links[0].labelled:
        return means(fit, None, ax)
    values, observed = fit.observed.outcome.contrast.values, fit.observed
    known = ~np.isnan(values)
    low = values[known].min() if fit.links[0].kind == "real" else 0
    grid = np.linspace(low, values[known].max(), _POINTS + 1)[1:]
    groups = sorted(fit.groups(min(_SMALLEST, len(values) / 20)), key=lambda g: -g.members.sum())
    patterns = list(dict.fromkeys(tuple(group.pattern) for group in groups))[: len(PALETTE)]
    with canvas(ax, 2, 1) as axes:
        if ax is None:
            figure_of(axes).set_size_inches(9, 4)
        for arm, pattern, members, _, law in groups:
            if tuple(pattern) not in patterns:
                continue
            panel, colour = axes.flat[arm % axes.size], PALETTE[patterns.index(tuple(pattern))]
            label = f"{pattern_name(fit.aligned.names, pattern)} ({members.sum():.0f})"
            style = "-" if ax is None or arm else "--"
            above = [1 - law.ranks(x)[0, 1] for x in grid[:, None].clip(law.link.limit or low)]
            label = label if ax is None else f" {fit.arms[arm]}, {label}"
            panel.plot(grid, above, style, color=colour, lw=2, label=label)
            seen = kaplan_meier(values[known], ~observed.censored[known], members[known], grid)
            panel.step(grid, seen, color=colour, lw=0.8, alpha=0.7, where="post")
        for panel, role, name in zip(axes.flat, ("control", "treated"), fit.arms, strict=False):
            panel.set(xlabel=str(fit.options["outcome"]), xlim=(low, grid[-1]), ylim=(0, 1.02))
            panel.set_title(f"{role}: {name}" if ax is None else "")
            if panel.lines:
                panel.legend(title="features (patients)", fontsize="small", loc="best")
        axes[0, 0].set_ylabel("share above: model, and data in steps")
    return figure_of(axes)


def contrasts(fit: "TrialFit", columns: Any, ax: Axes | None) -> Figure:
    """A forest plot for each feature, or for all of them side by side in a given `ax`."""
    table = fit.contrasts()
    if table.empty:
        raise InputError("No feature is found in enough draws and patients to have contrasts.")
    features = table.index.unique("feature")[:_MOST_FEATURES]
    measures = [fit.observed.outcome, *fit.observed.markers]
    effect, low, high, q = (
        table[name].to_numpy().reshape(-1, len(measures))
        for name in ("effect", "low", "high", "descriptive_q")
    )
    shown = np.sort(np.argsort(q.min(0) * (np.arange(len(measures)) > 0))[:_MOST_COLUMNS])
    if columns is not None:
        wanted = [fit.columns.position(name) for name in as_list(columns)]
        shown = np.flatnonzero(np.isin([measure.column for measure in measures], wanted))
    kinds, lines = fit.shares()["kind"], np.arange(len(shown))
    marks = {"log odds ratio": " (log odds)", "log time per event": " (log time per event)"}
    labels = [f"{measures[i].name}{marks.get(table['measure'].iloc[i], '')}" for i in shown]
    with canvas(ax, len(features), 1) as axes:
        if ax is None:
            figure_of(axes).set_size_inches(2.3 * len(features) + 2, 0.22 * len(shown) + 1.2)
        for k, name in enumerate(features):
            panel, title = axes.flat[k % axes.size], f"{name} ({kinds[name]})"
            at = lines + (0 if ax is None else 0.7 * ((k + 0.5) / len(features) - 0.5))
            panel.hlines(at, low[k, shown], high[k, shown], color=PALETTE[k])
            panel.plot(effect[k, shown], at, "o", ms=4, color=PALETTE[k], label=title)
            panel.axvline(0, color="0.6", lw=0.8, zorder=0)
            panel.set_yticks(lines, labels if panel is axes[0, 0] else [])
            panel.set(xlabel="on less off, in sds", ylim=(len(shown) - 0.5, -0.5))
            if ax is None:
                panel.set_title(title)
            else:
                panel.legend(fontsize="small")
    return figure_of(axes)


PLOTS: dict[str, Callable[["TrialFit", Any, Axes | None], Figure]] = {
    "outcomes": outcomes,
    "means": means,
    "contrasts": contrasts,
    "patterns": lambda fit, columns, ax: pattern_plot(fit, columns, 5, ax),
}
