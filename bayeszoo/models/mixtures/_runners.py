"""The table that `addp` is fitted to: its checks, and its ages, genders and groups."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import column, complete_numbers, first_row, measurements, refuse_gaps
from bayeszoo.datasets.durations import Durations, durations
from bayeszoo.datasets.labels import codes, levels, places
from bayeszoo.datasets.reader import folded
from bayeszoo.errors import InputError, check_count
from bayeszoo.models.mixtures._table import MAX_SLOTS, rounding_step
from bayeszoo.models.tables._counts import whole_counts
from bayeszoo.registry import Options

MAX_ROWS, MAX_RUNNERS = 5_000_000, 1_000_000_000
LIMITS = {"age": 150, "gender": 4, "group": 300}
"""The most levels of each. A move of the effects costs the cube of their total."""

_BASIS_TERMS = 4
_WILD = 4  # times the range of the middle 90%, from the median


def times(table: pd.DataFrame, name: Hashable, signed: bool) -> Durations:
    """The outcome as a vector, in seconds if it was typed like 3:41:07."""
    values, clock = durations(table, [name])
    refuse_gaps(np.isnan(values := values[:, 0]), cells := column(table, name))
    if not signed and (values <= 0).any():
        raise InputError(
            f"Column {name!r} must hold times above 0, but {first_row(values <= 0, cells)}; drop "
            "rows without a finish, or for an outcome of either sign pass signed=True."
        )
    return Durations(values, clock)


def repeats(table: pd.DataFrame, weights: Hashable | None) -> np.ndarray:
    """How many runners each row stands for."""
    return np.ones(len(table)) if weights is None else whole_counts(table, weights)


def counted(table: pd.DataFrame, weights: Hashable | None) -> pd.DataFrame:
    """Without the rows of count 0, which are no rows."""
    return table if weights is None else table[repeats(table, weights) > 0]


def quantiles(values: np.ndarray, counts: np.ndarray, shares: Any, nearest: bool = False) -> Any:
    """What `np.quantile` would give if each value were repeated `counts` times."""
    order = np.argsort(values)
    ends = np.cumsum(counts[order])
    at = (ends[-1] - 1) * np.asarray(shares)
    at = np.rint(at) if nearest else at
    below, above = values[order[np.searchsorted(ends, [np.floor(at), np.ceil(at)], "right")]]
    return below if nearest else below + (above - below) * (at % 1)


def places_in(table: pd.DataFrame, role: str, options: Options) -> np.ndarray:
    """Each row's place among the model's ages, genders or groups, as `role` says."""
    name, known = options[role], options[f"{role}s"]
    if role == "age":
        found = pd.Index(known, float).get_indexer(complete_numbers(table, name))
        modelled = f"ages ({len(known)} values from {known[0]:g} to {known[-1]:g})"
    else:
        found = codes(table, name, known)
        modelled = f"{role}s ({', '.join(map(repr, known[:8]))}{', ...' * (len(known) > 8)})"
    if (found < 0).any():
        raise InputError(
            f"In column {name!r}, {first_row(found < 0, column(table, name))}, which is not among "
            f"the model's {modelled}; to model it, fit with it in the option '{role}s'."
        )
    return found


def check_ages(table: pd.DataFrame, name: Hashable, youngest: float) -> None:
    """In a column of ages in years, a code for 'unknown' would pass for a runner.

    `youngest` is the whole table's least age above 0.
    """
    words = set(re.findall("[a-z]+", folded(name)))
    if "age" not in words or words & {"days", "weeks", "months"}:
        return
    cells = pd.Series(complete_numbers(table, name), table.index, name=name)
    lone_zero = (cells == 0) & (youngest > 5)
    if (odd := ~cells.between(0, 120) | lone_zero).any():
        raise InputError(
            f"Column {cells.name!r} must hold ages, but {first_row(odd, cells)}, which looks like "
            "a code for 'unknown'; drop such rows, or list every value in the option 'ages'."
        )


def tame_range(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The bounds for `check_outliers`."""
    low, middle, high = quantiles(values, counts, [0.05, 0.5, 0.95])
    reach = _WILD * (high - low) or np.inf
    return middle - reach, middle + reach


def check_outliers(values: np.ndarray, cells: pd.Series, low: float, high: float) -> None:
    """A code such as 99:59:59 would widen every component, since they share one width."""
    if (wild := (values < low) | (values > high)).any():
        raise InputError(
            f"In column {cells.name!r}, {first_row(wild, cells)}, so far from the other times that "
            "it would distort the fit; correct or drop it, pass scale='log' for a long tail, or "
            "pass signed=True to accept any number."
        )


def _fastest_first(genders: pd.Series, values: np.ndarray, counts: np.ndarray) -> list[Any]:
    """The first is the reference, so it must be common; being the fastest makes gaps positive."""
    masks = {gender: (genders == gender).to_numpy() for gender in genders.cat.categories}
    sizes = [
        (counts[own].sum(), quantiles(values[own], counts[own], 0.5)) for own in masks.values()
    ]
    found = pd.DataFrame(sizes, list(masks), ["size", "median"])
    found["rare"] = found["size"] < found["size"].max() / 10
    return found.sort_values(["rare", "median"]).index.tolist()


def _ages(values: np.ndarray, given: Any) -> list[Any]:
    """Whole ages are modelled through their gaps."""
    try:
        ages = np.unique(values if given is None else np.asarray(given, float))
    except (TypeError, ValueError):
        ages = np.array([np.nan])
    if not np.isfinite(ages).all():
        raise InputError(f"Option 'ages' must be a list of numbers, not {given!r}.")
    if (ages % 1).any():
        return ages.tolist()
    filled = given is None and np.ptp(ages) < LIMITS["age"]
    return [int(age) for age in (np.arange(ages[0], ages[-1] + 1) if filled else ages)]


def _labels(table: pd.DataFrame, role: str, options: Options) -> list[Any]:
    """The column's own spellings, in the order that the option gives."""
    found, given = levels(table, options[role]), options[f"{role}s"]
    if given is None:
        return found
    given = list(given) if pd.api.types.is_list_like(given) else [given]
    if len(set(places(given, given))) < len(given):
        raise InputError(f"Option '{role}s' must name each label once, not {given}.")
    return [
        found[i] if i >= 0 else label for label, i in zip(given, places(given, found), strict=True)
    ]


def _default_truncation(rows: float) -> int:
    """Equally wide components grow in number with the rows."""
    return 10 * round(min(max(3, rows**0.22), 18))


def checked_roles(options: Options) -> list[str]:
    """Which of age, gender and group are modelled, once the options are found to agree."""
    roles = [role for role in LIMITS if options[role] is not None or role == "age"]
    names = [options[key] for key in ("outcome", *roles)]
    names += [] if options["weights"] is None else [options["weights"]]
    if any(map(pd.api.types.is_list_like, names)) or len(set(names)) < len(names):
        raise InputError(
            "Options outcome, age, gender, group and weights each need a column of their own, not "
            f"{names}."
        )
    for role in LIMITS:
        if role not in roles and options[f"{role}s"] is not None:
            raise InputError(f"Option '{role}s' needs the option {role!r}, which names its column.")
    if options["signed"] and options["scale"] == "log":
        raise InputError("Option scale='log' needs positive values, so it rules out signed=True.")
    if options["truncation"] is not None:
        check_count("truncation", options["truncation"], 1, MAX_SLOTS)
    return roles


def check_total(runners: float) -> None:
    """Refuse more runners than the sampler is made for."""
    if runners > MAX_RUNNERS:
        raise InputError(
            f"The data stand for {runners:,.0f} rows, past addp's limit of {MAX_RUNNERS:,}."
        )


def _check_rounding(name: Hashable, values: np.ndarray, counts: np.ndarray) -> None:
    if (step := rounding_step(values, counts)) and np.ptp(values) < 100 * step:
        raise InputError(
            f"Column {name!r} is rounded to steps of {step:g}, too coarsely for a continuous "
            "model: its components would become spikes on the recorded values."
        )


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The modelled columns alone, and options that list their levels."""
    options, outcome, roles = dict(options), options["outcome"], checked_roles(options)
    if len(data) > MAX_ROWS:
        raise InputError(
            f"The data have {len(data):,} rows, past addp's limit of {MAX_ROWS:,} in memory; pass "
            "them as a Dask DataFrame or a folder of Parquet files."
        )
    data = counted(data, options["weights"])
    check_total((counts := repeats(data, options["weights"])).sum())
    if options["truncation"] is None:
        options["truncation"] = _default_truncation(float(counts.sum()))

    values, clock = times(data, outcome, options["signed"]) if len(data) else (np.zeros(0), False)
    table = measurements(pd.DataFrame({outcome: values}, data.index), [outcome])
    _check_rounding(outcome, values, counts)
    if not options["signed"]:
        modelled = np.log(values) if options["scale"] == "log" else values
        check_outliers(modelled, data[outcome], *tame_range(modelled, counts))
    if options["clock"] is None:
        options["clock"] = clock or folded(outcome) in ("seconds", "secs", "sec")
    table[options["age"]] = ages = complete_numbers(data, options["age"])
    if options["ages"] is None:
        check_ages(table, options["age"], ages.min(where=ages > 0, initial=np.inf))
    for role in roles:
        name, given = options[role], options[f"{role}s"]
        options[f"{role}s"] = known = known_levels(data, role, options)
        found = places_in(data, role, options)
        if role != "age":
            table[name] = pd.Categorical.from_codes(found, known)
        if role == "gender" and given is None:
            options["genders"] = _fastest_first(table[name], values, counts)
            table[name] = table[name].cat.reorder_categories(options["genders"])
    if options["weights"] is not None:
        table[options["weights"]] = counts
    return table, options


def known_levels(table: pd.DataFrame, role: str, options: Options) -> list[Any]:
    """The ages, genders or groups to model."""
    name = options[role]
    if role == "age":
        known = _ages(complete_numbers(table, name), options["ages"])
    else:
        known = _labels(table, role, options)
    check_limit(name, role, len(known))
    if role == "age" and len(known) < 2:
        raise InputError(f"Column {name!r} has only one age, so there is no curve to fit.")
    return known


def check_limit(name: Hashable, role: str, count: int) -> None:
    """Refuse too many ages, genders or groups."""
    if count > LIMITS[role]:
        advice = "round it, for instance to whole years" if role == "age" else "merge some"
        raise InputError(
            f"Column {name!r} has {count:,} different values, past the limit of "
            f"{LIMITS[role]} for {role!r}; {advice}."
        )


def drift_basis(ages: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(age, term): the leading terms of a smooth random curve whose mean over the rows is 0.

    The process has variance 1 and a third of the ages' range as its length scale. Its terms are
    uncorrelated over the rows, which suits the sampler.
    """
    shares = (counts + 1) / (counts + 1).sum()
    centring = np.eye(len(ages)) - shares
    cov = centring @ np.exp(-4.5 * (np.subtract.outer(ages, ages) / np.ptp(ages)) ** 2) @ centring.T
    variances, vectors = np.linalg.eigh(np.sqrt(np.outer(shares, shares)) * cov)
    leading = slice(-1, -1 - min(_BASIS_TERMS, len(ages) - 1), -1)
    basis = vectors[:, leading] * np.sqrt(np.abs(variances[leading]) / shares[:, None])
    return basis * np.where(basis[-1] < 0, -1, 1)
