"""The first pass: all that can be known of a table before anything is fitted."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeszoo.errors import InputError
from bayeszoo.models._tally import merged, tallied
from bayeszoo.models.regression._outcome import MOST_OUTCOMES, WEIGHT
from bayeszoo.models.regression._reduction.sample import Sample
from bayeszoo.models.regression._reduction.units import Reader, Units, mixed

MOST_PATTERNS = 200_000
"""Of a table that is tallied exactly."""

PILOT_ROWS = 20_000
"""Of each outcome."""

_BUCKETS = 2**18


class Moments(NamedTuple):
    """Of the numeric covariates, over the trials."""

    trials: float
    mean: np.ndarray
    squares: np.ndarray  # about the mean
    values: np.ndarray  # (3, covariate): the least, the greatest, and one between if there is one

    @classmethod
    def of(cls, x: np.ndarray, counts: np.ndarray, by_row: np.ndarray) -> "Moments":
        """From (covariate, unit) values, and those of the rows, which may have no trials."""
        mean = x @ counts / max(counts.sum(), 1)
        squares = np.array([(own - m) ** 2 @ counts for own, m in zip(x, mean, strict=True)])
        return cls(counts.sum(), mean, squares, _extremes(by_row))

    def merged(self, other: "Moments") -> "Moments":
        """By Chan's update, which loses no digits to a large mean."""
        trials, gap = self.trials + other.trials, other.mean - self.mean
        share = other.trials / max(trials, 1)
        squares = self.squares + other.squares + self.trials * share * gap**2
        values = _extremes(np.vstack([self.values, other.values]).T)
        return Moments(trials, self.mean + share * gap, squares, values)


def _extremes(x: np.ndarray) -> np.ndarray:
    low, high = x.min(1), x.max(1)
    between = ((x > low[:, None]) & (x < high[:, None])).argmax(1)
    return np.array([low, high, x[np.arange(len(x)), between]])


class Census(NamedTuple):
    """A tally is None once it has more than `MOST_PATTERNS` rows."""

    reader: Reader
    patterns: pd.DataFrame | None
    cells: pd.DataFrame | None  # by group and outcome
    levels: dict[Hashable, pd.DataFrame | None]  # the trials, for each covariate of labels
    moments: Moments
    pilots: dict[int, Sample]  # by the outcome's word
    buckets: np.ndarray  # how many units' hashes end in each

    @classmethod
    def of(cls, reader: Reader, block: pd.DataFrame) -> "Census":
        """Of some rows."""
        (units, words), outcome, summed = reader.units(block), reader.outcome, _summed(reader)
        hashes, pilots = units.hashes(), {}
        for word in _few_outcomes(reader, pd.unique(units.words[-1]).tolist()):
            own = np.flatnonzero(units.words[-1] == word)
            # Only the places are sampled, so that the common outcome's words are not copied.
            places = Units(own[None], units.counts[own])
            found = Sample.of(places, hashes[own], places.counts, PILOT_ROWS)
            chosen = Units(units.words[:, found.units.words[0]], found.units.counts)
            pilots[word] = found._replace(units=chosen)
        trials = outcome.totals(block)
        if outcome.labelled:
            block[WEIGHT] = 1.0
        else:
            block = outcome.written(block, outcome.counts(block))
        head = words[:, : 2 * MOST_PATTERNS]
        many = len(pd.unique(mixed(head, head.shape[1]))) > MOST_PATTERNS
        cells = [name for name in block.columns if name not in reader.covariates]
        levels = {
            name: _bounded(tallied(pd.DataFrame({name: block[name], WEIGHT: trials}), [WEIGHT]))
            for name, numeric in reader.covariates.items()
            if not numeric
        }
        x = units.words[reader.numeric].view(float)
        by_row = x if outcome.labelled else words[reader.numeric].view(float)
        return cls(
            reader,
            None if many else _bounded(tallied(block, summed)),
            _bounded(tallied(block[cells], summed)),
            levels,
            Moments.of(x, units.counts, by_row),
            pilots,
            np.bincount(bucket_of(hashes), minlength=_BUCKETS),
        )

    def merged(self, other: "Census") -> "Census":
        """Of the rows behind both."""
        summed, pilots = _summed(self.reader), self.pilots | other.pilots
        for word in self.pilots.keys() & other.pilots.keys():
            pilots[word] = self.pilots[word].merged(other.pilots[word])
        _few_outcomes(self.reader, list(pilots))
        census = Census(
            self.reader,
            _merged(self.patterns, other.patterns, summed),
            _merged(self.cells, other.cells, summed),
            {n: _merged(own, other.levels[n], [WEIGHT]) for n, own in self.levels.items()},
            self.moments.merged(other.moments),
            pilots,
            self.buckets + other.buckets,
        )
        return census.checked()

    def checked(self) -> "Census":
        """Refuse labels too many to be listed."""
        for name in (name for name, tally in self.levels.items() if tally is None):
            raise InputError(
                f"Column {name!r} has more than {MOST_PATTERNS:,} labels; if it holds numbers, "
                "store them as floats."
            )
        if self.cells is None:
            raise InputError(
                f"There are more than {MOST_PATTERNS:,} combinations of the 'group' and the "
                "outcome, which is the limit for a table that is not in memory."
            )
        return self

    def copies(self) -> np.ndarray:
        """By bucket, roughly how often a unit of it is repeated, if that stands out; or else 1."""
        return np.maximum(self.buckets - 2 * np.median(self.buckets) - 4, 1).astype(np.float32)


def bucket_of(hashes: np.ndarray) -> np.ndarray:
    """By the low bits, which do not decide whether a unit is sampled."""
    return hashes.view(np.int64) & (_BUCKETS - 1)


def _summed(reader: Reader) -> list[Hashable]:
    outcome = reader.outcome
    if outcome.labelled:
        return [WEIGHT]
    return outcome.columns + [outcome.trials] * (outcome.trials is not None)


def _few_outcomes(reader: Reader, words: list[int]) -> list[int]:
    if len(words) > MOST_OUTCOMES + 1:
        raise InputError(
            f"Column {reader.outcome.columns[0]!r} has more than {MOST_OUTCOMES} labels, which is "
            "the limit; if they are counts, name the column of `trials`."
        )
    return words


def _bounded(tally: pd.DataFrame) -> pd.DataFrame | None:
    return tally if len(tally) <= MOST_PATTERNS else None


def _merged(
    first: pd.DataFrame | None, second: pd.DataFrame | None, summed: list[Hashable]
) -> pd.DataFrame | None:
    return None if first is None or second is None else _bounded(merged(first, second, summed))
