"""Weighted rows that stand for a table of times too large to hold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import check_varies, complete_numbers
from bayeszoo.datasets.durations import precedents
from bayeszoo.datasets.labels import levels, spelling
from bayeszoo.errors import InputError
from bayeszoo.inference.partitions import Merge, Partitions
from bayeszoo.inference.strata_sketch import StrataSketch
from bayeszoo.models.mixtures import _runners as runners
from bayeszoo.models.tables._counts import count_name
from bayeszoo.registry import Options

CELLS, CELLS_A_STRATUM = 200_000, 250
"""The larger allowance holds. A cell gives one weighted row or two."""

_MOST_CELLS = runners.MAX_ROWS // 2


class Survey(NamedTuple):
    """What a first pass finds."""

    rows: int  # of a count above 0
    individuals: float
    strata: pd.DataFrame  # those that occur
    precedents: pd.Series  # of the times


@dataclass(frozen=True)
class Source:
    """The modelled columns of a large table."""

    partitions: Partitions
    options: Options
    roles: list[str]

    @classmethod
    def of(cls, partitions: Partitions, options: Options) -> Self:
        """Refuses bad options before any row is read."""
        return cls(partitions, options, runners.checked_roles(options))

    def fold[T](self, summarise: Callable[[pd.DataFrame], T], merge: Merge[T]) -> T:
        """See `Partitions.fold`. Rows of count 0 are left out."""
        names = [self.options[key] for key in ("outcome", *self.roles, "weights")]
        weights = self.options["weights"]

        def read(block: pd.DataFrame) -> Any:
            return summarise(own) if len(own := runners.counted(block, weights)) else None

        return self.partitions.fold([name for name in names if name is not None], read, merge)

    def survey(self) -> Survey:
        """One pass."""
        given: Options = {"roles": self.roles, "options": self.options}
        return self.fold(partial(_surveyed, **given), partial(_joined, **given))


def _distinct(table: pd.DataFrame, roles: list[str], options: Options) -> pd.DataFrame:
    """Checked as they come, or a column of identifiers would fill the memory."""
    ages = complete_numbers(table, options["age"])
    for role in roles:
        found = np.unique(ages) if role == "age" else levels(table, options[role])
        runners.check_limit(options[role], role, len(found))
    strata = table[[options[role] for role in roles]]
    strata[options["age"]] = ages
    return strata.drop_duplicates()


def _surveyed(block: pd.DataFrame, roles: list[str], options: Options) -> Survey:
    strata, typed = _distinct(block, roles, options), precedents(block[options["outcome"]])
    return Survey(len(block), runners.repeats(block, options["weights"]).sum(), strata, typed)


def _joined(first: Survey, second: Survey, roles: list[str], options: Options) -> Survey:
    return Survey(
        first.rows + second.rows,
        first.individuals + second.individuals,
        _distinct(pd.concat([first.strata, second.strata]), roles, options),
        precedents(pd.concat([first.precedents, second.precedents])),
    )


def block_times(block: pd.DataFrame, typed: pd.Series, options: Options) -> np.ndarray:
    """A block's times, read as they would be in a whole table with the precedents `typed`."""
    cells = block[name := options["outcome"]]
    table = (pd.concat([cells, typed]) if len(typed) else cells).to_frame(name)
    return runners.times(table, name, options["signed"]).values[: len(block)]


def _stratum_numbers(table: pd.DataFrame, roles: list[str], options: Options) -> np.ndarray:
    places = [runners.places_in(table, role, options) for role in roles]
    return np.asarray(np.ravel_multi_index(places, [len(options[f"{r}s"]) for r in roles]))


def _allowance(survey: Survey, strata: int) -> int:
    if min(survey.rows, CELLS_A_STRATUM * strata) > _MOST_CELLS:
        raise InputError(
            f"The {survey.rows:,} rows fall in {strata:,} combinations of age, gender and group, "
            f"past addp's limit of {_MOST_CELLS // CELLS_A_STRATUM:,} for a table that is reduced; "
            "merge some groups, or put the ages in bands."
        )
    return min(max(CELLS, CELLS_A_STRATUM * strata), _MOST_CELLS)


def _sketch(source: Source, survey: Survey) -> StrataSketch:
    """The second pass, which also checks every row."""
    roles, options, typed = source.roles, source.options, survey.precedents
    most = _allowance(survey, len(np.unique(_stratum_numbers(survey.strata, roles, options))))

    def summarise(block: pd.DataFrame) -> StrataSketch:
        times = block_times(block, typed, options)
        values = np.log(times) if options["scale"] == "log" else times
        counts = runners.repeats(block, options["weights"])
        stratum = _stratum_numbers(block, roles, options)
        return StrataSketch.of(values, counts, stratum, times).within(most)

    return source.fold(summarise, lambda first, second: first.merged(second, most))


def _check(source: Source, suspects: pd.DataFrame, check: Callable[[pd.DataFrame], Any]) -> None:
    """If a summary of the whole table fails a `check`, make a further pass to name the row."""
    try:
        check(suspects)
    except InputError:
        source.fold(check, lambda first, second: None)
        raise


def _known_levels(source: Source, strata: pd.DataFrame) -> Options:
    options, roles, ages = source.options, source.roles, strata[source.options["age"]]
    if options["ages"] is None:
        youngest = ages[ages > 0].min()
        _check(source, strata, partial(runners.check_ages, name=ages.name, youngest=youngest))
    known = {f"{role}s": runners.known_levels(strata, role, options) for role in roles}
    _check(source, strata, partial(_stratum_numbers, roles=roles, options=options | known))
    return known


def _check_times(source: Source, typed: pd.Series, sketch: StrataSketch) -> None:
    options, cells = source.options, sketch.cells
    name, ends = options["outcome"], np.array([cells.low.min(), cells.high.max()])
    if cells.size.sum() > 1:
        check_varies(name, ends)
    low, high = runners.tame_range(cells.low + cells.lift, cells.size)

    def check(block: pd.DataFrame) -> None:
        times = block_times(block, typed, options)
        values = np.log(times) if options["scale"] == "log" else times
        runners.check_outliers(values, block[name], low, high)

    if not options["signed"] and (ends[0] < low or ends[1] > high):
        source.fold(check, lambda first, second: None)


def reduce(partitions: Partitions, options: Options) -> tuple[pd.DataFrame, Options, Options]:
    """In two passes, each stratum's distinct times if they are few, and else nodes for its cells.

    The cells lie on the modelled scale, so the priors' mean and sd are those of the whole table.
    """
    source = Source.of(partitions, options)
    survey, roles = source.survey(), source.roles
    runners.check_total(survey.individuals)
    known = _known_levels(source, survey.strata)
    # The rows come in one order whatever the options' is, so that `compare` can pair them.
    numbered = known | {f"{r}s": sorted(known[f"{r}s"], key=spelling) for r in roles[1:]}
    sketch = _sketch(replace(source, options=options | numbered), survey)
    _check_times(source, survey.precedents, sketch)

    values, counts, cell = sketch.nodes()
    times = np.exp(values) if options["scale"] == "log" else values
    # A whole count may push a node just past its cell, and so below 0.
    plain = (sketch.cells.low == sketch.cells.high)[cell] | ((times <= 0) & (not options["signed"]))
    table = pd.DataFrame({options["outcome"]: np.where(plain, sketch.shown[cell], times)})
    places = np.unravel_index(sketch.stratum[cell], [len(known[f"{role}s"]) for role in roles])
    for role, place in zip(roles, places, strict=True):
        labels = pd.Categorical.from_codes(place, numbered[f"{role}s"])
        labels = labels.reorder_categories(known[f"{role}s"])
        table[options[role]] = labels.astype(float) if role == "age" else labels
    table[name := count_name(table.columns)] = counts
    notes = {"exact": not sketch.width, "width": sketch.width, "weights": options["weights"]}
    clock = True if options["clock"] is None and len(survey.precedents) else options["clock"]
    return table, options | {"weights": name, "clock": clock}, notes
