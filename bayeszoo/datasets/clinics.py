"""A simulated chronic disease, whose course governs how its severity changes."""

import numpy as np
import pandas as pd

from bayeszoo.errors import check_count

_COURSE = np.array([[0.94, 0.06], [0.08, 0.92]])
_SEVERITY = np.array(
    [
        [[0.95, 0.04, 0.01], [0.60, 0.38, 0.02], [0.25, 0.55, 0.20]],
        [[0.15, 0.70, 0.15], [0.03, 0.47, 0.50], [0.02, 0.18, 0.80]],
    ]
)


def clinic(
    patients: int = 120, years: int = 12, *, truth: bool = False, random_seed: int = 0
) -> pd.DataFrame:
    """Yearly visits, a tenth of them missed, with two blood tests and whether a flare followed.

    Severity has three states. It tends to fall while the course is calm, and to rise while that is
    active. With `truth`, both are columns too.
    """
    check_count("patients", patients, 1)
    check_count("years", years, 2)
    rng = np.random.default_rng(random_seed)
    course, severity = np.zeros((2, patients, years), int)
    course[:, 0], severity[:, 0] = rng.integers(2, size=patients), rng.integers(3, size=patients)
    for year in range(1, years):
        course[:, year] = rng.multinomial(1, _COURSE[course[:, year - 1]]).argmax(1)
        chances = _SEVERITY[course[:, year], severity[:, year - 1]]
        severity[:, year] = rng.multinomial(1, chances).argmax(1)
    patient, year = np.nonzero((rng.random(course.shape) > 0.1) | (np.arange(years) == 0))
    state = severity[patient, year]
    table = {
        "patient": patient + 1,
        "year": year,
        "marker": rng.normal(np.array([1.0, 2.2, 3.6])[state], 0.35).round(2),
        "albumin": rng.normal(np.array([4.1, 3.7, 3.1])[state], 0.25).round(2),
        "flare": np.where(rng.random(len(state)) < np.array([0.03, 0.15, 0.6])[state], "yes", "no"),
    }
    return pd.DataFrame(
        table | ({"severity": state, "course": course[patient, year]} if truth else {})
    )
