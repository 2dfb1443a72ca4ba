"""A trial's observed cells, as the tests and the effect sizes take them."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayeszoo.distributions.links import Link
from bayeszoo.models.features import _biomarker_tests as tests
from bayeszoo.models.features._biomarker_slopes import Sample
from bayeszoo.models.features._columns import Columns


class Measure(NamedTuple):
    """A column, or one level of a categorical column against its others."""

    name: Hashable
    column: int
    link: Link
    contrast: tests.Contrast
    level: str = ""

    @property
    def scaled(self) -> np.ndarray:
        """The values, or their logarithm where the model takes it."""
        values, link = self.contrast.values, self.link
        if not link.log:
            return values
        return np.log(values + 0.5 if link.kind == "count" else np.maximum(values, link.limit / 2))

    def effect(
        self, on: np.ndarray, weights: np.ndarray, strata: tests.Strata, fold_change: bool
    ) -> tuple[str, np.ndarray]:
        """The name of the effect size, and its (draw, resample) values."""
        (values, binary, events), strata = self.contrast, self.contrast.known(strata)
        if events is not None and self.link.kind != "real":
            name, other, padding, unit = "log time per event", events, (0.0, 0.5), 1.0
        elif binary:
            name, other, padding, unit = "log odds ratio", 1 - values, (0.5, 0.5), 1.0
        elif fold_change and self.link.kind in ("positive", "count"):
            name, other, padding, unit = "log2 fold change", values**0, (0, 0), np.log(2)
        else:
            return "standardised difference", tests.mean_difference(
                on, weights, self.scaled, strata
            )
        return name, tests.log_ratio(on, weights, np.array([values, other]), strata, padding) / unit


def _measures(columns: Columns, cells: np.ndarray) -> Iterator[Measure]:
    for d, (name, link, x) in enumerate(zip(columns.names, columns.links, cells.T, strict=True)):
        if link.kind != "categorical":
            yield Measure(name, d, link, tests.Contrast(x, link.levels == 2))
            continue
        for code, level in list(enumerate(columns.levels[name]))[int(link.levels == 2) :]:
            has = np.where(np.isnan(x), np.nan, x == code)
            yield Measure(f"{name}: {level}", d, link, tests.Contrast(has, True), str(level))


@dataclass(frozen=True)
class Observed:
    """What was measured. Nothing in it is imputed."""

    outcome: Measure
    markers: list[Measure]
    treated: np.ndarray

    @classmethod
    def of(cls, columns: Columns, inputs: dict[str, np.ndarray]) -> Self:
        """From a trial's `pm.Data` values, whose first column is the outcome."""
        outcome, *markers = _measures(columns, inputs["cells"])
        if "censored" in inputs:
            times = outcome.contrast._replace(events=inputs["censored"][:, 0] == 0)
            outcome = outcome._replace(contrast=times)
        return cls(outcome, markers, inputs["treated"] != 0)

    @property
    def arms(self) -> list[np.ndarray]:
        """Masks of the controls and of the treated."""
        return [~self.treated, self.treated]

    @property
    def censored(self) -> np.ndarray:
        """Whose outcome is only a lower bound."""
        events = self.outcome.contrast.events
        return np.zeros_like(self.treated) if events is None else ~events

    def sample(self, marker: Measure) -> Sample:
        """For a regression of the outcome on a marker, in sds unless it is binary."""
        x, y = marker.scaled, self.outcome.scaled
        x = x if marker.contrast.binary else x / (np.nanstd(x) or 1.0)
        known = ~np.isnan(x + y)
        return Sample(*(values[known] for values in (x, y, self.censored, self.treated)))
