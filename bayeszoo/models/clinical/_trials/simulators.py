"""Simulated two-arm trials, monitored as `TwoArmFit.interim` monitors a real one."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit, logit

from bayeszoo.datasets.columns import as_list
from bayeszoo.errors import InputError, check_count, check_positive, check_share
from bayeszoo.models.clinical._trials import counts
from bayeszoo.models.clinical._trials.arms import Direction, benefit_sign
from bayeszoo.models.clinical._trials.beliefs import (
    check_benefit,
    check_unknown,
    log_prior,
    opinions,
)
from bayeszoo.models.clinical._trials.design import Characteristics, Courses, characterise
from bayeszoo.models.clinical._trials.fit import quiet_recipe, with_effect_prior
from bayeszoo.models.clinical._trials.futures import check_simulated, dropouts
from bayeszoo.models.clinical._trials.hazards import Calendar
from bayeszoo.models.clinical._trials.patient_fit import blocks_of
from bayeszoo.models.clinical._trials.rules import Nodes, Rule, normal_forecast

MOST_LOOKS = 50
MOST_TRIALS = 1_000_000


def _checked_looks(looks: Any, trials: int) -> list[int]:
    sizes: list[Any] = as_list(looks)
    for size in sizes:
        check_count("looks", size, 1)
    if not 0 < len(sizes) <= MOST_LOOKS or any(a >= b for a, b in pairwise(sizes)):
        raise InputError(
            f"Option 'looks' must list from 1 to {MOST_LOOKS} rising sizes, the last of them the "
            f"final one, unlike {looks!r}."
        )
    check_count("trials", trials, 100, MOST_TRIALS)
    return sizes


def _treated(patients: Any, allocation: float) -> np.ndarray:
    """How many of the first so many `patients` get the treatment. Both arms must get some."""
    treated = np.floor(np.asarray(patients) * allocation + 0.5).astype(int)
    if not 0 < treated[-1] < patients[-1]:
        raise InputError(f"An 'allocation' of {allocation:g} leaves one arm with no patients.")
    return treated


def binary_design(
    looks: int | Sequence[int],
    *,
    control_rate: float,
    planned_rate: float,
    outcome_is: Direction,
    rates: Sequence[float] = (),
    single_arm: bool = False,
    allocation: float = 0.5,
    priors: Mapping[str, Any] | None = None,
    threshold: float = Rule.threshold,
    efficacy: float = Rule.efficacy,
    futility: float = Rule.futility,
    type_1_error: float | None = None,
    trials: int = 100_000,
    random_seed: Any = None,
    executor: Any = None,
) -> Characteristics:
    """Simulate a trial of a binary outcome, which is known for every patient at each look.

    Parameters
    ----------
    looks
        The number of patients in all at each look; the last is the final analysis.
    control_rate, planned_rate
        The control's true chance of an event, and the one that the treatment is hoped to have.
        Their odds ratio is the planned ratio.
    outcome_is, allocation, priors
        As for `two_arm_trial`.
    rates
        Further true chances of an event on the treatment.
    single_arm
        Whether all are treated, and compared with the `control_rate` as a fixed rate.
    threshold, efficacy, futility
        As for the fit's `interim`.
    type_1_error
        If given, the threshold is the lowest that keeps the one-sided error at this or below.
    executor
        As in `fit`. It gets one job for each true ratio.
    """
    looks, sign = _checked_looks(looks, trials), benefit_sign(outcome_is)
    named = {"control_rate": control_rate, "planned_rate": planned_rate, "allocation": allocation}
    for name, share in (*named.items(), *(("rates", rate) for rate in as_list(rates))):
        check_share(name, share)
    planned, *ratios = np.exp(logit([planned_rate, *as_list(rates)]) - logit(control_rate)).tolist()
    if sign * np.log(planned) <= 0.001:
        side = "above" if sign > 0 else "below"
        raise InputError(
            f"An event is {outcome_is}, so 'planned_rate' must be {side} the control's."
        )
    treated = np.array(looks) if single_arm else _treated(looks, allocation)
    sizes = np.column_stack([looks - treated, treated])
    if sizes.max() > counts.MOST_IN_ARM:
        raise InputError(f"A binary design may have at most {counts.MOST_IN_ARM:,} in an arm.")
    blank = {"arm": [1, 0][: 2 - single_arm], "events": 0, "n": 1}
    against = {"fixed_rate": control_rate} if single_arm else {"control": 0}
    recipe = quiet_recipe(blank, priors, against | {"outcome_is": outcome_is})
    possible = [np.arange(size + 1) for size in sizes[-1]]
    ends = counts.Tables(recipe.build(), sign).outcomes(sizes[-1], possible)
    sceptical = counts.Tables(
        with_effect_prior(recipe, opinions(planned)["sceptical"]).build(), sign
    )

    def simulate(ratio: float, rng: np.random.Generator) -> Courses:
        chances = expit(logit(control_rate) + np.log([1, ratio]))
        added = np.diff(sizes, axis=0, prepend=0)[..., None]
        events = rng.binomial(added, chances[:, None], (*sizes.shape, trials)).cumsum(0)
        sceptic, forecasts = np.empty((len(looks) - 1, trials)), []
        for look, now in enumerate(sizes[:-1]):
            seen = [np.arange(own.min(), own.max() + 1) for own in events[look]]
            cells = tuple(own - own.min() for own in events[look])
            sceptic[look] = sceptical.outcomes(now, seen)[1][cells]
            forecasts.append((counts.forecaster(ends, possible, sizes[-1], now, seen), cells))
        return Courses(
            sceptic,
            lambda threshold: np.array([table(threshold)[cells] for table, cells in forecasts]),
            ends[1][tuple(events[-1])],
            {"patients": np.array(looks)[:, None]},
        )

    rule = Rule(threshold, efficacy, futility)
    found = characterise(
        simulate, looks, planned, ratios, rule, type_1_error, random_seed, executor
    )
    found.summary.insert(0, "rate", expit(logit(control_rate) + np.log(found.summary.index)))
    return found


def survival_design(
    looks: int | Sequence[int],
    *,
    patients: int,
    accrual: float,
    control_median: float,
    planned_ratio: float,
    outcome_is: Direction,
    ratios: Sequence[float] = (),
    dropout: float = 0.0,
    allocation: float = 0.5,
    priors: Mapping[str, Any] | None = None,
    threshold: float = Rule.threshold,
    efficacy: float = Rule.efficacy,
    futility: float = Rule.futility,
    type_1_error: float | None = None,
    trials: int = 10_000,
    random_seed: Any = None,
    executor: Any = None,
) -> Characteristics:
    """Simulate a trial of exponential times, analysed as such at set numbers of events.

    The predictive probability at each look is by a normal approximation.

    Parameters
    ----------
    looks
        The number of events at each look; the last is the final analysis.
    patients, accrual
        How many may enter in all, and how many do in a unit of time, at random.
    control_median, dropout
        The control's true median time, and the hazard of loss to follow-up, in that unit.
    planned_ratio, outcome_is, allocation
        As for `two_arm_trial`.
    ratios
        Further true hazard ratios.
    priors
        May replace the prior on "delta" alone; that on the log hazard is flat.
    threshold, efficacy, futility, type_1_error, executor
        As for `binary_design`.
    """
    looks, sign = _checked_looks(looks, trials), benefit_sign(outcome_is)
    check_count("patients", patients, max(looks[-1], 2))
    check_simulated("trials", trials, patients * len(looks))
    check_positive("accrual", accrual)
    check_positive("control_median", control_median)
    check_benefit("planned_ratio", planned_ratio, sign)
    check_share("allocation", allocation)
    for name in (name for name in priors or {} if name != "delta"):
        raise InputError(f"A survival design takes a prior on 'delta' alone, not on {name!r}.")
    graph = quiet_recipe([{"ratio": 1, "se": 1}], priors, {"outcome_is": outcome_is}).build()
    check_unknown(graph)
    nodes = Nodes.about_zero(min(2 / np.sqrt(looks[-1]), abs(np.log(planned_ratio))))
    own = log_prior(graph)(nodes.delta)
    sceptical = opinions(planned_ratio)["sceptical"].log_density(nodes.delta)
    arm = np.diff(_treated(np.arange(patients + 1), allocation))
    member = np.eye(2)[arm]

    def analysed(calendar: Calendar, events: int) -> list[np.ndarray]:
        date = calendar.date_of(events)
        times, seen = (part @ member for part in calendar.at(date))
        likelihood = nodes.log_likelihood(seen[..., None], times[..., None])
        sceptic = nodes.summaries(likelihood + sceptical, sign)[0]
        sizes = (calendar.enters <= date).sum(1), seen.sum(1), date[:, 0]
        return [sceptic, *nodes.summaries(likelihood + own, sign), *sizes]

    def simulate(ratio: float, rng: np.random.Generator) -> Courses:
        means, parts = control_median / np.log(2) / ratio**arm, []
        for block in blocks_of(trials, max(patients, len(nodes.delta))):
            shape = (block.stop - block.start, patients)
            gaps, times = rng.exponential(size=(2, *shape))
            lost = dropouts(dropout, shape, rng)
            calendar = Calendar(gaps.cumsum(1) / accrual, times * means, lost)
            parts.append([analysed(calendar, events) for events in looks])
        sceptic, benefit, gain, sd, *sizes = np.concatenate(parts, -1).swapaxes(0, 1)
        to_come = (looks[-1] - np.array(looks[:-1]))[:, None] * allocation * (1 - allocation)
        return Courses(
            sceptic[:-1],
            lambda threshold: normal_forecast(gain[:-1], sd[:-1], to_come, threshold),
            benefit[-1],
            dict(zip(("patients", "events", "duration"), sizes, strict=True)),
        )

    rule = Rule(threshold, efficacy, futility)
    return characterise(
        simulate, looks, planned_ratio, ratios, rule, type_1_error, random_seed, executor
    )
