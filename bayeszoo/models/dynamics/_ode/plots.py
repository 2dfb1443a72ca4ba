"""Pictures of calibrated equations."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.errors import InputError
from bayeszoo.inference.diagnostics import band, elements
from bayeszoo.models.dynamics._ode.problem import chosen
from bayeszoo.models.dynamics._ode.record import Record
from bayeszoo.models.dynamics._ode.runs import place_of
from bayeszoo.style import PALETTE, canvas, figure_of, short

if TYPE_CHECKING:
    from bayeszoo.models.dynamics._ode.fit import OdeFit

_MOST_PANELS, _MOST_SERIES, _MOST_PAIRED, _POINTS = 9, 6, 6, 1000


def _series(
    ax: Axes, times: Any, curves: Sequence[Any], record: Record, colour: str, name: str
) -> None:
    """A middle, low and high curve, under one quantity's readings. Triangles are at a limit."""
    ax.fill_between(times, *curves[1:], color=colour, alpha=0.2, lw=0)
    ax.plot(times, curves[0], color=colour, label=short(name, 20))
    below = record.value <= record.limit
    for marker, kept in {"o": ~below, "v": below}.items():
        ax.plot(record.time[kept], record.value[kept], marker, color=colour, ms=3.5)


def _labelled(fit: "OdeFit", ax: Axes, names: Sequence[str]) -> None:
    ax.set(xlabel=str(fit.options["time"]), ylabel=short(", ".join(names), 40))
    ax.locator_params("x", steps=[1, 2, 5, 10])  # no half years
    if len(names) > 1:
        ax.legend()


def _draw_track(
    fit: "OdeFit", ax: Axes, variables: Any, rows: Any, experiment: Any, **options: Any
) -> None:
    problem, (record, _) = fit.problem, fit._tracked(rows, experiment)
    states = list(problem.equations.states)
    names = (
        chosen("state", variables, states) or states[: 3 if len(states) > _MOST_SERIES else None]
    )
    found = fit.track(rows, experiment=experiment, **options)
    for name, colour in zip(names, cycle(PALETTE)):
        own, seen = found.sel(state=name), record.only(record.quantity == states.index(name))
        _series(ax, own["time"], [own[end] for end in ("mean", "low", "high")], seen, colour, name)
    _labelled(fit, ax, names)


def track(
    fit: "OdeFit",
    ax: Axes | None,
    variables: Any = None,
    rows: Any = None,
    experiment: Any = None,
    **options: Any,
) -> Figure:
    """The tracked states with 89% intervals. The `options` are those of `OdeFit.track`."""
    with canvas(ax) as axes:
        _draw_track(fit, axes[0, 0], variables, rows, experiment, **options)
    return figure_of(axes)


def _draw_fit(fit: "OdeFit", ax: Axes, run: int, variables: Any) -> None:
    problem, record = fit.problem, fit.problem.record
    record, label = record.only(record.run == run), record.labels[run]
    times = np.linspace(problem.start, record.time.max(), 201)
    if problem.noisy:
        _draw_track(fit, ax, variables, None, label, times=times)
        return
    names = chosen("variable", variables, problem.names) or problem.measured[:_MOST_SERIES]
    found = fit.trajectories(times, experiment=label, draws=400)
    for name, colour in zip(names, cycle(PALETTE)):
        draws = np.concatenate(found.sel(variable=name).values)
        seen = record.only(record.quantity == problem.names.index(name))
        _series(ax, times, [np.median(draws, 0), *band(draws).values()], seen, colour, name)
    _labelled(fit, ax, names)


def fitted(fit: "OdeFit", ax: Axes | None, variables: Any = None, experiment: Any = None) -> Figure:
    """The readings over their levels' 89% intervals, in up to nine experiments."""
    record = fit.problem.record
    runs = np.unique(record.run)[: _MOST_PANELS if ax is None else 1]
    if experiment is not None:
        runs = np.array([place_of(experiment, record.labels)])
    columns = len(runs) if len(runs) <= 3 else 2 if len(runs) == 4 else 3
    with canvas(ax, columns, -(-len(runs) // columns)) as axes:
        for panel, run in zip(axes.flat, runs, strict=False):
            _draw_fit(fit, panel, run, variables)
            panel.set_title(short(record.labels[run], 30) if fit.problem.grouped else "")
        for panel in axes.flat[len(runs) :]:
            panel.remove()
    return figure_of(axes)


def pairs(fit: "OdeFit", ax: Axes | None, variables: Any = None) -> Figure:
    """The draws of up to six rows of the summary, by default the first; of two if given an `ax`."""
    draws = {name: values.ravel() for name, values in elements(fit.quantities()).items()}
    usual = [name for name in fit.problem.equations.parameters if name in draws]
    names = chosen("quantity", variables, list(draws)) or (usual if usual[1:] else list(draws))
    names, every = (
        names[: _MOST_PAIRED if ax is None else 2],
        max(1, len(draws[names[0]]) // _POINTS),
    )
    if len(names) < 2:
        raise InputError("A picture of pairs needs at least two quantities.")
    with canvas(ax, len(names) - 1) as axes:
        for (i, j), panel in np.ndenumerate(axes):
            if j > i:
                panel.remove()
                continue
            panel.plot(draws[names[j]][::every], draws[names[i + 1]][::every], ".", ms=2, alpha=0.4)
            panel.set(xlabel=names[j], ylabel=names[i + 1])
            panel.locator_params(nbins=4)
    return figure_of(axes)


PLOTS: dict[str, Any] = {"fit": fitted, "pairs": pairs, "track": track}
