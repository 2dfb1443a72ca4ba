"""The one trial simulator: any designs, on the same simulated patients."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from itertools import batched, product
from numbers import Real
from typing import Any

from bayeszoo.errors import InputError, check_count, check_share, choose
from bayeszoo.inference import workers
from bayeszoo.inference.sampling import generator
from bayeszoo.models.clinical._dose_finding.fit import DoseFit
from bayeszoo.models.clinical._dose_finding.rules import Rules
from bayeszoo.models.clinical._dose_finding.study import Study
from bayeszoo.models.clinical._dose_finding.three_plus_three import ThreePlusThree
from bayeszoo.models.clinical._dose_finding.trials import Design, Outcomes, Patients
from bayeszoo.models.clinical._dose_finding.truths import as_truth

MOST_PATIENTS = 30_000_000
"""In all the trials of one design and curve."""

_JOB_TRIALS = {False: 100_000, True: 125}  # about a second's work, by whether in calendar time
_MOST_JOBS = 64
_RULE_BASED = {"3+3": ThreePlusThree(), "3+3 confirmed": ThreePlusThree(confirm=True)}


def _designs(given: Any) -> dict[Hashable, Design]:
    if isinstance(given, DoseFit):
        given = {given.name: given, "3+3": "3+3"}
    if isinstance(given, str):
        given = {given: given}
    if not isinstance(given, Mapping) or not given:
        raise InputError("The designs must be a fit, or named as in {'CRM': fit, '3+3': '3+3'}.")
    for name, design in given.items():
        if not isinstance(design, DoseFit | str):
            raise InputError(f"Design {name!r} must be the fit of a dose-finding model, or '3+3'.")
    return {
        name: choose("design", design, _RULE_BASED) if isinstance(design, str) else design
        for name, design in given.items()
    }


def _target(target: float | None, fits: list[DoseFit]) -> float:
    targets = sorted({fit.rules.target for fit in fits}) or [Rules.target]
    if target is None and len(targets) > 1:
        raise InputError(f"The designs aim at {targets}; say in 'target' which to judge them by.")
    target = targets[0] if target is None else target
    check_share("target", target)
    return target


def check_calendar(accrual: Any, hazard: Any) -> None:
    """Refuse an impossible rate, or a hazard without one."""
    if accrual is None and hazard != "constant":
        raise InputError(
            "Option 'hazard' needs calendar time: give 'accrual', in patients a cycle."
        )
    if accrual is not None and not (isinstance(accrual, Real) and 0.05 <= float(accrual) <= 1000):
        raise InputError(
            f"Option 'accrual' must be from 0.05 to 1,000 patients a cycle, not {accrual!r}."
        )


def simulate_trials(
    designs: Any,
    truth: Any,
    *,
    patients: int = 24,
    cohort_size: int | None = None,
    enough: int | None = None,
    accrual: float | None = None,
    hazard: str | float = "constant",
    trials: int | None = None,
    target: float | None = None,
    restrict: bool = True,
    random_seed: Any = None,
    executor: Any = None,
) -> Study:
    """Run phase I designs on the same simulated patients, under each true dose-toxicity curve.

    Parameters
    ----------
    designs
        By name: the fit of a dose-finding model, "3+3", or "3+3 confirmed", which needs six
        patients at the MTD. A fit lends its options and priors; its patients are not used. A fit
        given alone is compared with 3+3.
    truth
        Each level's true risk of a DLT; or several such curves by name.
    patients
        The size of a model's trial, unless it stops early. 3+3 sets its own.
    cohort_size
        By default each model's own option.
    enough
        End a model's trial once it picks the latest level again, with so many outcomes known there.
    accrual
        Patients a cycle, who arrive at random. With it trials run in calendar time, and their
        duration is reported in cycles. A cycle is the window within which `truth` gives the risks.
    hazard
        When DLTs come, in calendar time: "early", "constant" or "late", which are Weibull shapes
        of 0.5, 1 and 2; another shape; or "acute", which is constant and ends with the first cycle.
    trials
        How many to simulate of each design under each curve: 10,000, or 1,000 in calendar time.
    target
        The risk that defines the true MTD; by default the models' own, or else 0.25.
    restrict
        If False, the final choice is the model's, even if it is untried or a safety rule bars it.
    executor
        As in `fit`. Its workers share the trials, and the result is the same.
    """
    designs = _designs(designs)
    named = truth if isinstance(truth, Mapping) else {"truth": truth}
    truths = {name: as_truth(name, values, hazard) for name, values in named.items()}
    curves = {name: own.p for name, own in truths.items()}
    fits = [design for design in designs.values() if isinstance(design, DoseFit)]
    sizes = {len(p) for p in curves.values()} | {fit.ladder.size for fit in fits}
    if len(sizes) != 1 or not curves:
        raise InputError(
            f"The designs and at least one curve must share their levels, but have {sorted(sizes)}."
        )
    target = _target(target, fits)
    check_count("patients", patients, 1, 1000)
    if cohort_size is not None:
        check_count("cohort_size", cohort_size, 1, 100)
    if enough is not None:
        check_count("enough", enough, 1, 1000)
    check_calendar(accrual, hazard)
    width = max(patients, 6 * (levels := sizes.pop()))
    trials = (1000 if accrual else 10_000) if trials is None else trials
    check_count("trials", trials, 2, MOST_PATIENTS // width // (levels if accrual else 1))
    rng = generator(random_seed)
    tolerance = rng.random((width, trials)).T
    gaps = rng.exponential(1 / accrual, (width, trials)).T if accrual else None
    share = max(_JOB_TRIALS[bool(accrual)], trials // _MOST_JOBS) if executor else trials
    parts = [slice(first, first + share) for first in range(0, trials, share)]

    def jobs() -> Iterator[Callable[[], Outcomes]]:
        for own in truths.values():
            timing = (gaps, own.histories(tolerance, rng)) if accrual else (None, None)
            for design in designs.values():
                rules = design.rules if isinstance(design, DoseFit) else Rules
                protocol = patients, cohort_size or rules.cohort_size, restrict, enough
                everyone = Patients(own.p, tolerance, *protocol, *timing)
                yield from (partial(design.run_trials, everyone.take(part)) for part in parts)

    outcomes = map(Outcomes.joined, batched(workers.spread(jobs(), executor), len(parts)))
    return Study(
        curves, target, dict(zip(product(truths, designs), outcomes, strict=True)), accrual
    )
