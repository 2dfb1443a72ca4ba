"""A trial's table: which form it has, which columns play which part, and whether they are sound."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd
from pandas.api import types

from bayeszoo.datasets import clock, labels
from bayeszoo.datasets.columns import as_list, check_length, column
from bayeszoo.datasets.reader import folded
from bayeszoo.errors import InputError, check_share, choose, notify, some, unknown
from bayeszoo.models.clinical._trials.arms import benefit_sign, two_arms
from bayeszoo.models.clinical._trials.beliefs import check_benefit
from bayeszoo.models.clinical._trials.hazards import checked_cuts, default_cuts
from bayeszoo.models.clinical._trials.patients import DAYS, MOST_PATIENTS, Trial, follow_up
from bayeszoo.models.clinical._trials.published import RATIOS, resolve_published
from bayeszoo.models.regression._design import resolve_design
from bayeszoo.registry import Options

_COUNTS = ("events", "responders", "responses")
_USUAL = {
    "group": ("arm", "group", "treatment"),
    "outcome": ("response", "outcome", *_COUNTS),
    "trials": ("n", "patients", "total"),
    "time": ("time",),
    "event": ("event", "status"),
    "ratio": RATIOS,
}
_PATIENTS = ("group", "control", "treatment", "covariates", "categorical", "strata", "entry")
_OWN = {
    "binary": (*_PATIENTS, "event_label", "outcome", "trials", "fixed_rate", "logistic"),
    "survival": (*_PATIENTS, "event_label", "time", "event", "hazard", "cuts", "time_unit"),
    "summary": ("ratio", "confidence"),
}
_HAZARDS = ("piecewise", "exponential", "weibull", "varying")


def form_of(options: Mapping[str, Any]) -> str:
    """Whether resolved options are of "binary", "survival" or "summary" data."""
    if options["ratio"] is not None:
        return "summary"
    return "binary" if options["time"] is None else "survival"


def _usual(table: pd.DataFrame, role: str) -> Hashable | None:
    by_name = {folded(name): name for name in table.columns}
    return next((by_name[name] for name in _USUAL[role] if name in by_name), None)


def _find(table: pd.DataFrame, options: Options, role: str) -> Hashable:
    """The column that an option names, or else the one with its usual name."""
    name = _usual(table, role) if options[role] is None else options[role]
    if name is None:
        raise InputError(
            f"Name a column in the option {role!r}: none of {some(table.columns, 12)} is called "
            f"{' or '.join(map(repr, _USUAL[role]))}."
        )
    if types.is_list_like(name):
        raise InputError(f"Option {role!r} must name one column, not {name!r}.")
    column(table, name)
    return name


def _form(table: pd.DataFrame, options: Options) -> str:
    signs = {"binary": ["outcome", "trials"], "survival": ["time", "event"], "summary": ["ratio"]}
    named = [form for form, roles in signs.items() if any(options[r] is not None for r in roles)]
    found = [form for form, roles in signs.items() if _usual(table, roles[0]) is not None]
    if "summary" in found and len(table) == 1:  # whose `events` are not a binary outcome
        found = ["summary"]
    if len(forms := named or found) != 1:
        raise InputError(
            "Name either the column of a binary `outcome`, or those of a `time` and its `event`, "
            f"or that of a published `ratio`; the data have {some(table.columns, 12)}."
        )
    for option in (o for own in _OWN.values() for o in own if o not in _OWN[forms[0]]):
        if options[option] is not None:
            raise InputError(f"Option {option!r} does not apply to {forms[0]} data.")
    return forms[0]


def _of_the_arms(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The rows of the arms compared, with the control as their column's first category."""
    if options["fixed_rate"] is not None:
        check_share("fixed_rate", options["fixed_rate"])
        for option in ("control", "strata", "covariates"):
            if options[option] is not None:
                raise InputError(f"A single arm against a `fixed_rate` has no {option!r}.")
        if all(v is None for v in (options["group"], options["treatment"], _usual(table, "group"))):
            return table, options
    group = _find(table, options, "group")
    if options["fixed_rate"] is None:
        arms = list(two_arms(table, group, options["control"], options["treatment"]))
        if arms[1] is None:
            raise InputError(
                f"Every row of column {group!r} has {arms[0]!r}; a single arm needs a binary "
                "outcome and a `fixed_rate` to be compared with."
            )
    else:
        arms = as_list(options["treatment"]) or labels.levels(table, group)
        if len(arms) > 1 or (labels.codes(table, group, arms) < 0).all():
            raise InputError(
                f"With a `fixed_rate`, option 'treatment' must name one of the arms in column "
                f"{group!r}: {some(labels.levels(table, group))}."
            )
    codes = labels.codes(table, group, arms)
    if left := (codes < 0).sum():
        notify(f"{left:,} rows of other arms than {some(arms)} are left out.")
    table = table[codes >= 0]
    table[group] = pd.Categorical.from_codes(codes[codes >= 0], arms)
    if len(arms) == 1:
        return table, options | {"group": None, "treatment": None}
    return table, options | {"group": group, "control": arms[0], "treatment": arms[1]}


def _binary_columns(table: pd.DataFrame, options: Options) -> Options:
    outcome, group = _find(table, options, "outcome"), options["group"]
    by_arm = len(table) == (1 if group is None else 2)
    # Beside a `response`, a column `n` is as likely to number the patients.
    counted = folded(outcome) in _COUNTS and _usual(table, "trials") is not None
    if options["trials"] is not None or counted or by_arm:
        if options["event_label"] is not None:
            raise InputError("Counts of events have no `event_label`.")
        return options | {"outcome": outcome, "trials": _find(table, options, "trials")}
    return options | {"outcome": outcome}


def _event_labels(table: pd.DataFrame, name: Hashable, label: Any) -> Options:
    """Which label is the event, in a regression's words. It is never guessed."""
    found = labels.levels(table, name)
    if len(found) > 2:
        raise InputError(
            f"Column {name!r} must say whether each patient had the event, but holds {some(found)}"
            "; recode it, or, if these are counts, name the column of `trials`."
        )
    if label is None and any(word in folded(name) for word in ("cens", "cnsr")):
        raise InputError(
            f"Column {name!r} is named like a censoring flag; say in the option 'event_label' "
            f"which of {some(found)} marks an event."
        )
    flags = (labels.places([*found, *as_list(label)], labels.YES_NO) >= 0).all()
    if label is None and not flags:
        raise InputError(
            f"Column {name!r} holds {some(found)}, not 0 and 1; say in the option 'event_label' "
            "which marks an event."
        )
    declared = getattr(table[name].dtype, "categories", found)
    everyone = not flags and len(declared) == 1 and labels.places(found, [label])[0] == 0
    return {"success": label, "reference": "no event" if everyone else None}


def _check_roles(options: Options) -> None:
    roles: dict[Hashable, str] = {}
    for role in ("group", "outcome", "trials", "time", "event", "entry", "strata", "covariates"):
        for name in as_list(options[role]):
            if name in roles:
                raise InputError(f"Column {name!r} is named in {roles[name]!r} and in {role!r}.")
            roles[name] = role


def _checked_columns(table: pd.DataFrame, options: Options) -> pd.DataFrame:
    """The columns in use, as counts, floats, dates and Categoricals."""
    _check_roles(options)
    roles = Trial.roles(options) | {"link": "logit", "success": None}
    roles["categorical"] = as_list(options["group"]) + as_list(options["categorical"])
    if options["trials"] is None:
        roles |= _event_labels(table, roles["outcome"], options["event_label"])
    data = resolve_design(table, roles)[0]
    if options["time"] is not None:
        data[options["time"]] = follow_up(table, options["time"])
    if options["entry"] is not None:
        entry = data[options["entry"]] = clock.times(table, _find(table, options, "entry"))
        if options["time"] is not None and entry.dtype.kind in "mM" and not options["time_unit"]:
            raise InputError(
                f"Column {entry.name!r} holds dates, so option 'time_unit' must say whether "
                f"{options['time']!r} is in days, weeks, months or years."
            )
    return data


def _notice_frequencies(table: pd.DataFrame, data: pd.DataFrame) -> None:
    for name in table.columns.difference(data.columns, sort=False):
        counts = folded(name) in (*_USUAL["trials"], "count", "freq", "frequency")
        # In a long table, a column without repeats numbers the rows.
        if counts and (len(table) < 10 or table[name].duplicated().any()):
            notify(
                f"Each row is taken as one patient. If column {name!r} counts them, repeat the "
                "rows, or give each arm's events and its `trials`."
            )


def _with_cuts(trial: Trial, options: Options) -> Options:
    hazard, rows = options["hazard"] or "piecewise", trial.rows
    if hazard not in _HAZARDS:
        raise unknown("hazard", hazard, _HAZARDS)
    choose("time_unit", options["time_unit"] or "days", DAYS)
    for arm, label in enumerate(trial.arms):
        if not rows.times[rows.traits.arm == arm].any():
            raise InputError(f"Column {options['time']!r} is 0 throughout the arm {label!r}.")
    if hazard == "weibull" and (rows.events[rows.times == 0]).any():
        raise InputError(
            f"A Weibull hazard allows no event at time 0, which column {options['time']!r} has; "
            "use the piecewise one."
        )
    if hazard in ("exponential", "weibull"):
        if options["cuts"] is not None:
            raise InputError(f"Option 'cuts' does not apply to the {hazard} hazard.")
        return options
    given, arms = options["cuts"], rows.traits.arm
    cuts = default_cuts(rows.times, rows.events, arms) if given is None else checked_cuts(given)
    if hazard == "varying" and not cuts:
        raise InputError("There are too few events for an effect that varies; or give `cuts`.")
    return options | {"hazard": hazard, "cuts": cuts}


def resolve(table: pd.DataFrame, options: Options, priors: Any) -> tuple[pd.DataFrame, Options]:
    """The checked columns, and options that name them all."""
    check_length(table, MOST_PATIENTS)
    if not len(table):
        raise InputError("The data have no rows.")
    form, sign = _form(table, options), benefit_sign(options["outcome_is"])
    if options["planned_ratio"] is not None:
        check_benefit("planned_ratio", options["planned_ratio"], sign)
    if options["allocation"] is not None:
        check_share("allocation", options["allocation"])
    if form == "summary":
        return resolve_published(table, options | {"ratio": _find(table, options, "ratio")})
    table, options = _of_the_arms(table, options)
    if form == "survival":
        options = options | {role: _find(table, options, role) for role in ("time", "event")}
    else:
        options = _binary_columns(table, options)
        adjusted = bool(as_list(options["covariates"]) or as_list(options["strata"]))
        if options["logistic"] not in (None, True, False):
            raise InputError(
                f"Option 'logistic' must be true or false, not {options['logistic']!r}."
            )
        if adjusted and options["logistic"] is False:
            raise InputError("Covariates and strata need the logistic model.")
        if options["logistic"] is None:
            named = set(priors) if isinstance(priors, Mapping) else set()
            on_logits = named & {"delta", "baseline"} and not named & {"p_control", "p_treatment"}
            options["logistic"] = adjusted or bool(on_logits)
    data = _checked_columns(table, options)
    if options["trials"] is None:
        _notice_frequencies(table, data)
    trial = Trial(data, options)
    trial.check_size()
    if form == "survival":
        options = _with_cuts(trial, options)
    for caution in Trial(data, options).cautions():
        notify(caution)
    return data, options
