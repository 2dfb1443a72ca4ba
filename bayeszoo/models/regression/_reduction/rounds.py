"""The passes over the table, and the short fits between them."""

import operator
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import MOST_CELLS
from bayeszoo.errors import FitWarning, InputError
from bayeszoo.inference.kernels.glm_totals.likelihood import log_likelihoods
from bayeszoo.inference.partitions import Partitions
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.sampling import sample
from bayeszoo.models._tally import numbered
from bayeszoo.models.regression._outcome import MOST_TRIALS, WEIGHT, row_weights
from bayeszoo.models.regression._reduction.calibration import calibrated
from bayeszoo.models.regression._reduction.census import (
    MOST_PATTERNS,
    PILOT_ROWS,
    Census,
    bucket_of,
)
from bayeszoo.models.regression._reduction.coding import Coding
from bayeszoo.models.regression._reduction.expansion import Expansion, Points, own_terms
from bayeszoo.models.regression._reduction.sample import Sample
from bayeszoo.models.regression._reduction.units import Reader, Units
from bayeszoo.models.regression._rows import RowFit
from bayeszoo.registry import Options, lookup

TOLERANCE = 0.005
"""For the sd over the posterior of the error in the log likelihood.

To first order no posterior mean moves by more than so many of its sds, which is a tenth of the
Monte Carlo error of a fit that is just ok.
"""

FIRST_ROWS, MOST_ROWS = 40_000, 320_000
"""Of the stand-in."""

MOST_COEFFICIENTS = 100

_GROWTH = 1, 2, 8  # of the stand-in, round by round
_ROWS_A_TERM = 4
_DRAWS, _POINTS = 256, 32

type _Survey = tuple[np.ndarray, Sample]


def _first_room(coding: Coding) -> int:
    """The stand-in's rows in the first round. A model past the limits is refused."""
    (groups, width), columns = coding.totals.shape, len(coding.design.terms) + 1
    when = f"for a table with over {MOST_PATTERNS:,} distinct rows that is not in memory"
    remedy = "or round the covariates to make more rows alike"
    if coding.totals.sum() > MOST_TRIALS:
        raise InputError(f"The trials add up to more than the limit of {MOST_TRIALS:.0e}.")
    if (size := columns * (width - 1)) > MOST_COEFFICIENTS:
        raise InputError(
            f"The model would have {size:,} coefficients, and the limit is {MOST_COEFFICIENTS} "
            f"{when}; make a column of many labels the `group`, {remedy}."
        )
    each = _ROWS_A_TERM * own_terms(columns, width - 1, 2)
    if groups > (most := _most_room(coding) // each):
        raise InputError(
            f"There are {groups:,} groups, and with these terms the limit is {most:,} {when}; "
            f"merge some, {remedy}."
        )
    return max(FIRST_ROWS, groups * each)


def _most_room(coding: Coding) -> int:
    return min(MOST_ROWS, MOST_CELLS // (len(coding.design.terms) + 2))


def _pilot(census: Census, coding: Coding) -> Units:
    """A plain sample of each outcome, weighted to the totals of each group."""
    room = min(PILOT_ROWS, 3 * PILOT_ROWS // len(census.pilots))
    units = Units.joined([census.pilots[word].weighted(room)[0] for word in sorted(census.pilots)])
    members, outcomes = coding.members(units.words[-2]), coding.outcomes(units.words[-1])
    seen = np.zeros(coding.totals.shape)
    np.add.at(seen, (members, outcomes), units.counts)
    parts = [Units(units.words, units.counts * (coding.totals / seen.clip(1))[members, outcomes])]
    for outcome in np.unique(outcomes):  # a group that it missed borrows another's covariates
        missed = np.flatnonzero((seen == 0)[:, outcome] & (coding.totals[:, outcome] > 0))
        words = units.words[:, np.resize(np.flatnonzero(outcomes == outcome), len(missed))]
        words[-2] = coding.members.word_of(missed)
        parts.append(Units(words, coding.totals[missed, outcome]))
    return Units.joined(parts)


def _draws(table: pd.DataFrame, coding: Coding, priors: Mapping[str, Any]) -> Points:
    """A short chain on the stand-in, under the user's priors."""
    recipe = Recipe(lookup("rare_event_glm"), table, coding.options, priors)
    model = recipe.build()
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        tree = sample(model, _DRAWS, chains=1, cores=1, random_seed=0, progressbar=False)
    if tree["posterior"].attrs["interrupted"]:
        raise KeyboardInterrupt
    drawn = RowFit(recipe, model, tree, {})._predictor(tree["posterior"].to_dataset())
    slopes = drawn.coefficients * coding.standards[1][:, None]
    return Points(np.concatenate([drawn.baseline[:, None], slopes], axis=1).mT, drawn.effects)


def _survey(
    coding: Coding, expansion: Expansion, copies: np.ndarray, room: int, block: pd.DataFrame
) -> _Survey | None:
    """The sums of the expansion's terms, and a sample."""
    units, totals, by_trial = coding.reader.units(block)[0], np.zeros(()), []
    if not len(units.counts):
        return None
    for chunk in units.chunks():
        local = expansion.at(coding.rows(chunk))
        totals = totals + expansion.terms(local).sums(chunk.counts)
        by_trial.append(expansion.sizes(local))
    hashes = units.hashes()
    sizes = np.concatenate(by_trial) * units.counts * copies[bucket_of(hashes)]
    return totals, Sample.of(units, hashes, sizes, room)


def _merged(first: _Survey, second: _Survey) -> _Survey:
    return first[0] + second[0], first[1].merged(second[1])


def _heights(coding: Coding, points: Points, units: Units) -> np.ndarray:
    """The log likelihood at each point."""
    coefficients = np.array(points.coefficients.reshape(len(points.effects), -1), order="C")
    effects, total = np.array(points.effects, order="C"), np.zeros(len(points.effects))
    for chunk in units.chunks():
        total += log_likelihoods(coding.rows(chunk), coefficients, effects)
    return total


def _block_heights(coding: Coding, points: Points, block: pd.DataFrame) -> np.ndarray:
    return _heights(coding, points, coding.reader.units(block)[0])


def _errors(
    partitions: Partitions, coding: Coding, units: Units, draws: Points, centre: Points
) -> tuple[float, float, bool]:
    """The log likelihood's error over the draws: its sd and its largest deviation.

    Also whether the whole table finds the draws much less likely than the last `centre`.
    The draws are cut into strata by their likelihood, ever finer towards the least likely.
    """
    heights = _heights(coding, draws, units)
    edges = np.unique(np.ceil(np.linspace(0, 1, _POINTS + 1) ** 2 * len(heights)).astype(int))
    chosen = heights.argsort()[(edges[:-1] + edges[1:]) // 2]
    points = Points(*(np.vstack([a[chosen], b]) for a, b in zip(draws, centre, strict=True)))
    full = partitions.fold(
        coding.reader.names, partial(_block_heights, coding, points), operator.add
    )
    errors = heights[chosen] - full[:-1]
    errors -= np.average(errors, weights=np.diff(edges))
    sd = np.average(errors**2, weights=np.diff(edges)) ** 0.5
    astray = not full[:-1].max() > full[-1] - sum(values.size for values in centre) - 10
    return float(sd), float(abs(errors).max()), astray


def _approximated(
    partitions: Partitions, census: Census, options: Options, priors: Mapping[str, Any]
) -> tuple[pd.DataFrame, Options, dict[str, Any]]:
    coding = Coding.of(census, options)
    first, pilot = _first_room(coding), _pilot(census, coding)
    guess, grouped = _draws(coding.table(pilot), coding, priors), bool(coding.reader.group)
    for done, growth in enumerate(_GROWTH):
        room = min(growth * first, _most_room(coding))
        expansion = Expansion.about(guess, coding.rows(pilot), grouped, room, again=done > 0)
        survey: Any = partial(_survey, coding, expansion, census.copies(), room)
        found = partitions.fold(coding.reader.names, survey, _merged)
        units, chances = found[1].weighted(room)
        terms = expansion.terms(expansion.at(coding.rows(units)))
        units = units._replace(counts=calibrated(terms, units.counts, chances, found[0]))
        del terms
        table = coding.table(units)
        units = units._replace(counts=table[WEIGHT].to_numpy()[: len(chances)])  # as rounded
        draws = _draws(table, coding, priors)
        error, largest, astray = _errors(partitions, coding, units, draws, expansion.centre)
        if error <= TOLERANCE:
            notes = {
                "exact": False,
                "order": len(expansion.masks),
                "totals": [int(total) for total in coding.totals.sum(0)],
                "error": error,
                "largest_error": largest,
            }
            return table, coding.options, notes
        if not astray:
            pilot, guess = units, draws
    raise InputError(
        f"{room:,} weighted rows cannot stand for this table: over the posterior their log "
        f"likelihood errs by an sd of {error:.2g}, and the limit is {TOLERANCE}. This happens "
        "with very few events for each parameter; use fewer covariates or tighter `priors`, or "
        f"round the covariates until there are at most {MOST_PATTERNS:,} distinct rows."
    )


def reduce_rows(
    partitions: Partitions, options: Options, priors: Mapping[str, Any] | None
) -> tuple[pd.DataFrame, Options, dict[str, Any]]:
    """One pass if the patterns are few. Else three, and two more each time the error is large."""
    reader = Reader.of(partitions.empty, options)
    census = partitions.fold(reader.names, partial(Census.of, reader), Census.merged).checked()
    if census.patterns is None:
        table, options, notes = _approximated(partitions, census, options, priors or {})
    else:
        table, notes = numbered(census.patterns), {"exact": True}
        table[WEIGHT] = row_weights(table).astype(np.int64)
    return table, options, notes
