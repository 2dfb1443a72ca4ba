"""Once the labels are known: units as a regression's arrays, and as a table again."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_list, check_varies
from bayeszoo.errors import InputError
from bayeszoo.inference.kernels.glm.rows import Rows
from bayeszoo.models._tally import numbered
from bayeszoo.models.regression._design import (
    Design,
    as_covariate,
    checked_scaling,
    scales,
    standards,
)
from bayeszoo.models.regression._outcome import WEIGHT, resolve_outcome
from bayeszoo.models.regression._reduction.census import Census
from bayeszoo.models.regression._reduction.units import Reader, Units, label_words
from bayeszoo.registry import Options

_GRAIN = 2.0**-16  # of weights, whose sums are then exact


class Lookup(NamedTuple):
    """From words to what they stand for. It holds no index, which threads could not share."""

    words: np.ndarray  # sorted
    values: np.ndarray

    @classmethod
    def of(cls, words: np.ndarray, values: np.ndarray) -> "Lookup":
        """Of a word that recurs, the first value counts."""
        found, first = np.unique(words, return_index=True)
        return cls(found, values[first])

    def __call__(self, words: np.ndarray) -> np.ndarray:
        places = self.words.searchsorted(words).clip(max=len(self.words) - 1)
        if (self.words[places] != words).any():
            raise InputError("The table changed while it was read: it has new labels.")
        return self.values[places]

    def word_of(self, values: np.ndarray) -> np.ndarray:
        """One word for each."""
        found, first = np.unique(self.values, return_index=True)
        return self.words[first[found.searchsorted(values)]]


@dataclass(frozen=True)
class Coding:
    """What the workers need of a census."""

    reader: Reader
    design: Design
    options: Options
    labels: dict[Hashable, Lookup]  # to a covariate's codes, or to the numbers that it spells
    members: Lookup
    outcomes: Lookup
    groups: pd.DataFrame  # a row for each
    totals: np.ndarray  # (group, outcome)

    @classmethod
    def of(cls, census: Census, options: Options) -> Self:
        """With the choices, and the `scaling`, that the whole table would give in memory."""
        reader, moments, raw = census.reader, census.moments, census.cells
        assert raw is not None
        cells, options = resolve_outcome(numbered(raw), options)
        design = Design.of(cells, options | {"covariates": None})
        outcome, labels = design.outcome, {}
        scale = scales(moments.values, np.sqrt(moments.squares / moments.trials))
        numbers = zip(moments.mean, scale, moments.values.T, strict=True)
        pairs: list[Any] = []
        for name, numeric in reader.covariates.items():
            if numeric:
                *pair, values = next(numbers)
                check_varies(name, values)
                design.levels[name] = None
                pairs.append(pair)
                continue
            tally = census.levels[name]
            assert tally is not None
            values = as_covariate(numbered(tally), name, name in as_list(options["categorical"]))
            known = values.categories.tolist() if isinstance(values, pd.Categorical) else None
            design.levels[name], values = known, values.codes if known else values
            labels[name] = Lookup.of(label_words(tally, [name]), values)
            pairs += zip(*standards(_terms(values, known).T, tally[WEIGHT].to_numpy()), strict=True)
        scaling = {term: [*map(float, p)] for term, p in zip(design.terms, pairs, strict=True)}
        scaling |= checked_scaling(options["scaling"], design.terms)
        members = design.groups.codes if design.groups else np.zeros(len(cells), np.intp)
        totals = np.zeros((members.max() + 1, len(outcome.labels)))
        np.add.at(totals, members, outcome.fitted(cells))
        if outcome.labelled:
            outcomes = Lookup.of(label_words(raw, outcome.columns), outcome.counts(cells).argmax(1))
        else:
            places = [outcome.labels.index(name) for name in reader.outcome.columns]
            places += [len(places)] * (outcome.trials is not None)
            outcomes = Lookup(np.arange(len(places), dtype=np.uint64), np.array(places))
        return cls(
            reader,
            replace(design, scaling=scaling),
            options | {"scaling": scaling},
            labels,
            Lookup.of(label_words(raw, reader.group), members.astype(np.int64)),
            outcomes,
            cells[reader.group].take(np.unique(members, return_index=True)[1]),
            totals,
        )

    def _columns(self, units: Units) -> dict[Hashable, np.ndarray]:
        return {
            name: self.labels[name](words) if name in self.labels else words.view(float)
            for name, words in zip(self.reader.covariates, units.words, strict=False)
        }

    @property
    def standards(self) -> np.ndarray:
        """The terms' centres, and their scales."""
        return np.reshape(list(self.design.scaling.values()), (-1, 2)).T

    def rows(self, units: Units) -> Rows:
        """With a design of ones and the standardised terms, and a group for every unit."""
        size, width = len(units.counts), self.totals.shape[1]
        terms = [_terms(own, self.design.levels[n]) for n, own in self._columns(units).items()]
        design = np.ascontiguousarray(np.vstack([np.ones(size), *terms]))
        centre, scale = self.standards
        design[1:] -= centre[:, None]
        design[1:] /= scale[:, None]
        counts = (self.outcomes(units.words[-1]) == np.arange(width)[:, None]) * units.counts
        offset, members = np.zeros((width - 1, size)), self.members(units.words[-2])
        probit = self.options["link"] == "probit"
        return Rows(design, offset, counts, np.zeros(size), members, probit)

    def table(self, units: Units) -> pd.DataFrame:
        """A weighted trial for each unit, and one of no weight for each group that has none."""
        absent = np.setdiff1d(np.arange(len(self.totals)), self.members(units.words[-2]))
        fillers = units.at(np.zeros(len(absent), int))
        fillers.words[-2], fillers.counts[:] = self.members.word_of(absent), 0
        units = Units.joined([units, fillers])
        table = self.groups.take(self.members(units.words[-2])).reset_index(drop=True)
        for name, values in self._columns(units).items():
            known = self.design.levels[name]
            table[name] = pd.Categorical.from_codes(values, known) if known else values
        counts = np.eye(self.totals.shape[1], dtype=np.int64)[self.outcomes(units.words[-1])]
        table = self.design.outcome.written(table, counts)
        table[WEIGHT] = np.round(units.counts / _GRAIN) * _GRAIN
        return numbered(table)


def _terms(values: np.ndarray, known: list | None) -> np.ndarray:
    """(term, row), from one covariate's numbers or codes."""
    return 1.0 * (values == np.arange(1, len(known))[:, None]) if known else values[None]
