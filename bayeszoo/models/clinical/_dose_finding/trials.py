"""What passes between the trial simulator and a design."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from bayeszoo.models.clinical._dose_finding.rules import NONE, Progress


def _some(values: np.ndarray | None, trials: slice) -> Any:
    return None if values is None else values[trials]


class Histories(NamedTuple):
    """What would become of each patient at each level. Time is in cycles since entry."""

    onset: np.ndarray  # (trial, patient, level) of the DLT; infinite if there is never one
    states: np.ndarray | None = None  # (trial, patient, level, visit), spread over the first cycle


class Patients(NamedTuple):
    """Those who would enter each of many trials, in order. Every design meets the same ones."""

    p: np.ndarray  # the true risk of a DLT at each level
    tolerance: np.ndarray  # (trial, patient) uniforms: a DLT occurs wherever `p` is larger
    size: int  # of a full trial; there are enough patients for any 3+3 trial too
    cohort_size: int
    restrict: bool = True  # whether the final choice obeys the safety rules
    enough: int | None = None  # known outcomes at one level that end a trial
    gaps: np.ndarray | None = None  # (trial, patient) waits in cycles, in calendar time
    histories: Histories | None = None  # in calendar time

    def take(self, trials: slice) -> Self:
        """Those of some of the trials."""
        histories = self.histories and Histories(*(_some(own, trials) for own in self.histories))
        tolerance, gaps = self.tolerance[trials], _some(self.gaps, trials)
        return self._replace(tolerance=tolerance, gaps=gaps, histories=histories)

    def settled(self, progress: Progress, level: np.ndarray | int) -> np.ndarray:
        """Whether the latest level is picked again, and has `enough` patients with outcomes."""
        known = np.take_along_axis(progress.completed, progress.current[..., None], -1)[..., 0]
        return (level == progress.current) & (known >= (self.enough or np.inf))

    def durations(self, levels: np.ndarray) -> np.ndarray | None:
        """Of trials that gave these levels, and paused until each cohort's outcomes were known."""
        if self.gaps is None or self.histories is None:
            return None
        onset = np.take_along_axis(self.histories.onset[:, : self.size], levels[..., None], -1)
        enrolled, now = levels != NONE, -self.gaps[:, 0]  # the first patient enters at 0
        for start in range(0, self.size, self.cohort_size):
            cohort = np.s_[:, start : min(start + self.cohort_size, self.size)]
            ends = self.gaps[cohort].cumsum(1) + np.minimum(onset[..., 0][cohort], 1)
            now = now + (ends * enrolled[cohort]).max(1)
        return now.clip(0)


class Outcomes(NamedTuple):
    """What became of the trials under one design."""

    selected: np.ndarray  # (trial,) the MTD named, or NONE
    levels: np.ndarray  # (trial, patient), NONE for those who were never enrolled
    dlts: np.ndarray  # (trial, patient) flags
    duration: np.ndarray | None = None  # (trial,), if they ran in calendar time

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> Self:
        """All their trials, in order."""
        fields: Any = zip(*parts, strict=True)
        return cls(*(None if own[0] is None else np.concatenate(own) for own in fields))  # type: ignore[arg-type]


class Design(Protocol):
    """A way to run a trial."""

    def run_trials(self, patients: Patients) -> Outcomes:
        """Run it on each row of patients."""
