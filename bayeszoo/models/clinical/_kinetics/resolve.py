"""What a population's fit asks of an event table, and the choices that are made from it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import linregress

from bayeszoo.datasets.columns import as_list, refuse_gaps
from bayeszoo.errors import InputError, check_count, notify, some, unknown
from bayeszoo.models.clinical._kinetics.covariates import Effect, read_effects
from bayeszoo.models.clinical._kinetics.events import Events, read_events
from bayeszoo.models.clinical._kinetics.guesses import guess
from bayeszoo.models.clinical._kinetics.items import Items, require, tidy
from bayeszoo.models.clinical._kinetics.units import declared
from bayeszoo.registry import Options

MOST_SUBJECTS = 20_000

_DISPOSITION = (["CL", "V"], ["CL", "V1", "Q2", "V2"], ["CL", "V1", "Q2", "V2", "Q3", "V3"])
_ALLOMETRY = {"C": 0.75, "Q": 0.75, "V": 1.0}  # by a parameter's first letter
_PLASMA = 0.025  # L/kg, well under the volume of any drug


def parameters_of(options: Mapping[str, Any]) -> list[str]:
    """The kinetic parameters. With one route, F is there only to vary about 1."""
    compartments, route = options.get("compartments", 1), options.get("route")
    check_count("compartments", compartments, 1, 3)
    names = list(_DISPOSITION[compartments - 1])
    if route not in ("oral", "mixed"):
        if options.get("lag"):
            raise InputError("A lag is for oral doses, and there are none; see the option `route`.")
        return names
    named = [*as_list(options.get("varying")), *(e.parameter for e in _written(options))]
    return (
        names
        + ["ka"]
        + ["lag"] * bool(options.get("lag"))
        + ["F"] * (route == "mixed" or "F" in named)
    )


def _written(options: Mapping[str, Any]) -> list[Effect]:
    return read_effects(options.get("effects"))


def check_error(events: Events, error: str) -> None:
    """Refuse levels to which an error without an additive part gives no density."""
    if error in ("proportional", "lognormal"):
        value = events.frame["value"]
        for faulty, where in (
            (~events.dosed & value.notna(), "before any dose has reached the blood"),
            (value == 0, "of 0"),
        ):
            if faulty.any():
                raise InputError(
                    f"With error={error!r} there can be no level {where}, but "
                    f"{events.row(faulty, 'DV')}; use error='combined', or set MDV to 1."
                )


def _route(events: Events, options: Options) -> str:
    frame = events.frame
    oral = frame["oral"][frame["amount"] > 0]
    if not len(oral):
        raise InputError(f"Column {events.names['AMT']!r} has no dose.")
    # A CMT of 1 throughout does not tell a depot from the blood.
    if not (options.get("route") or oral.any() or "ROUTE" in events.names):
        kept = frame[(frame["amount"] > 0) | frame["value"].notna()]
        following = kept.groupby("subject")["value"]
        rise = following.shift(-2) / following.shift(-1)
        rise = rise[(kept["amount"] > 0) & (kept[["duration", "additional"]] == 0).all(axis=1)]
        if 2 * (rise > 1).sum() > max(rise.count(), 4):
            raise InputError(
                "Most levels go on rising after a dose, which is read as an intravenous bolus; "
                "say route='oral', give an infusion's RATE, or confirm with route='iv'."
            )
    return "oral" if oral.all() else "mixed" if oral.any() else "iv"


def _effects(events: Events, options: Options, parameters: list[str]) -> list[Effect]:
    effects = []
    for effect in _written(options):
        if effect.parameter not in parameters:
            raise unknown("parameter", effect.parameter, parameters)
        column = require(events.table, effect.column)
        is_weight = "WT" in events.names and column in ("WT", events.names["WT"])
        effects += replace(effect, column="WT" if is_weight else effect.column).settled(events)
    if options.get("allometry", True) and "WT" in events.names:
        own = {effect.parameter for effect in effects if effect.column == "WT"}
        sized = [name for name in parameters if name[0] in _ALLOMETRY and name not in own]
        if sized:
            refuse_gaps(events.table["WT"].isna(), events.table[events.names["WT"]])
        shared = [e.settings for e in effects if (e.kind, e.column) == ("power", "WT")]
        settings = {"reference": shared[0]["reference"]} if shared else {}
        for name in reversed(sized):
            power = Effect(name, "power", "WT", settings | {"exponent": _ALLOMETRY[name[0]]})
            effects[:0] = power.settled(events)
    names = Counter(c.name for effect in effects for c in effect.coefficients)
    for name in (name for name, count in names.items() if count > 1):
        raise InputError(f"Two effects would both be named {name!r}; give each its own column.")
    for effect in effects:
        values = effect.term(events).values
        if np.ptp(values) == 0 and any(c.value is None for c in effect.coefficients):
            raise InputError(f"The effect {str(effect)!r} is the same in every row; leave it out.")
    return effects


def _given(options: Options, parameters: list[str]) -> dict[str, float]:
    given = options.get("guesses") or {}
    if not isinstance(given, Mapping):
        raise InputError("Option 'guesses' must be like {'CL': 5, 'V': 40}.")
    for name, value in given.items():
        if name not in parameters:
            raise unknown("parameter", name, parameters)
        if not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise InputError(f"The guess of {name} must be a positive number, not {value!r}.")
    one_route = {"F": 1.0} if options["route"] == "oral" else {}
    return {name: float(value) for name, value in given.items()} | one_route


def _check_dose_unit(events: Events, guesses: Mapping[str, float]) -> None:
    """Doses in mg/kg that are read as mg give every clearance and volume wrongly."""
    frame = events.frame.assign(weight=events.table["WT"].to_numpy())
    first = frame[frame["amount"] > 0].groupby("subject").first().dropna(subset="weight")
    weight, sign = first["weight"].median(), ""
    if (volume := sum(v for name, v in guesses.items() if name[0] == "V")) < _PLASMA * weight:
        sign = f"the doses and levels imply a volume of only {volume / weight:.2g} L/kg"
    elif weight < 40 and len(first) > 4 and first["weight"].max() > 1.5 * first["weight"].min():
        line = linregress(np.log(first["weight"]), np.log(first["amount"]))
        sign = "the doses do not rise with weight" * bool(line.slope + 2 * line.stderr < 0.5)
    if sign:
        raise InputError(
            f"Column {events.names['AMT']!r} is read as mg and the levels as {events.units.level}, "
            f"but {sign}; declare units={{'AMT': 'mg/kg'}} or the unit of DV, or confirm 'mg'."
        )


def _without_blanks(table: pd.DataFrame, events: Events) -> pd.DataFrame:
    """If every level before a dose is 0, the likelihood grows without bound as the error falls."""
    value = events.frame["value"]
    before = value[~events.dosed & (value > events.frame["limit"])]
    if not len(before) or before.any():
        return table
    notify(
        f"Levels of 0 before any dose say nothing of the kinetics, and are left out "
        f"({len(before):,} in all)."
    )
    blank, name = np.isin(np.arange(len(table)), events.places[before.index]), events.names["DV"]
    table = table.copy(deep=False)
    table[name] = table[name].mask(blank)
    return table


def _check_zeros(events: Events, options: Options) -> Iterator[str]:
    """A level of 0 after a dose is usually one below a limit that was not given."""
    if not (zero := events.dosed & (events.frame["value"] == 0)).any():
        return
    advice = f"{events.row(zero, 'DV')}. Give the assay's limit as `lloq`, or set MDV to 1."
    if options.get("lag") and options.get("error", "combined") == "combined":
        # Within the lag they fit exactly, and the likelihood grows without bound.
        raise InputError(f"With a lag, levels of 0 would drive the additive error to 0: {advice}")
    yield f"Levels of 0 after a dose are taken as measured ({zero.sum():,} in all): {advice}"


def _cautions(items: Items, events: Events, effects: list[Effect]) -> Iterator[str]:
    """What is allowed, but is often a slip."""
    if len(idle := events.subjects.delete(events.samples["subject"].unique())):
        yield f"These subjects have no levels, so they follow the population: {some(idle)}."
    blank = items.cells("DV").isna().to_numpy()
    for item in ("AMT", "EVID", "MDV", "BLQ"):
        blank = blank & (items.numbers(item) == 0)
    if blank.any():
        yield (
            f"These rows have neither a dose nor a level: {some(items.table.index[blank])}. If "
            "that is meant, give them EVID = 2."
        )
    for effect in (effect for effect in effects if effect.kind == "category"):
        if events.frame["subject"][effect.term(events).values > 0].nunique() == 1:
            yield f"Only one subject has {effect.settings['level']!r} in column {effect.column!r}."


def resolve(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The tidy table, and the options with the route, units, effects and guesses spelt out."""
    table = tidy(table, options)
    items = Items.of(table, options)
    for item in ("ID", "TIME", "AMT", "DV"):
        items.need(item)
    events = read_events(table, options)
    if (subjects := events.frame["subject"].nunique()) > MOST_SUBJECTS:
        raise InputError(f"There are {subjects:,} subjects, and the limit is {MOST_SUBJECTS:,}.")
    check_error(events, options.get("error", "combined"))
    table = _without_blanks(table, events)
    events = read_events(table, options).measured()
    options = options | {"route": _route(events, options), "units": declared(items, options)}
    frame = events.frame
    informative = events.dosed & (frame["value"] > frame["limit"].clip(lower=0))
    if frame["subject"][informative].nunique() < 2:
        raise InputError(
            "A population needs at least two subjects with a level measured after a dose; for one "
            "patient, give the option `population`."
        )
    parameters = parameters_of(options)
    effects = _effects(events, options, parameters)
    guesses = guess(events, effects, parameters, _given(options, parameters))
    if "WT" in items and "AMT" not in options["units"]:
        _check_dose_unit(events, guesses)
    for note in (*events.notes, *_check_zeros(events, options), *_cautions(items, events, effects)):
        notify(note)
    return table, options | {"effects": [*map(str, effects)], "guesses": guesses}
