"""How a planned trial would behave: its error rates, its size, and where it stops."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeszoo.errors import InputError, check_positive, check_share
from bayeszoo.inference import workers
from bayeszoo.inference.sampling import generator
from bayeszoo.models.clinical._notice import RESEARCH_ONLY
from bayeszoo.models.clinical._trials.rules import CONTINUE, EFFICACY, FUTILITY, SUCCESS, Rule


class Courses(NamedTuple):
    """Simulated trials, each run to its end whatever a rule would say."""

    sceptic: np.ndarray  # (interim look, trial): P(benefit)
    predictive: Callable[[float], np.ndarray]  # the same shape, given the threshold
    final: np.ndarray  # (trial,): P(benefit)
    sizes: Mapping[str, np.ndarray]  # by what is counted: (look, trial)

    def under(self, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
        """Each trial's last look, and the verdict there."""
        predictive = np.reshape(self.predictive(rule.threshold), self.sceptic.shape)
        verdicts = np.vstack([rule.at_look(self.sceptic, predictive), rule.at_end(self.final)])
        last = (verdicts != CONTINUE).argmax(0)
        return last, verdicts[last, np.arange(len(last))]

    def success(self, rule: Rule) -> float:
        """The share that claim a benefit, early or at the end."""
        return float(np.isin(self.under(rule)[1], (EFFICACY, SUCCESS)).mean())


type Simulator = Callable[[float, np.random.Generator], Courses]


@dataclass(frozen=True, repr=False)
class Characteristics:
    """A design's operating characteristics, by the true ratio.

    Attributes
    ----------
    rule
        Its `threshold`, as calibrated, and its bounds for `efficacy` and `futility`.
    summary
        The chance of `success`; the same were futility never to stop the trial; the chances of
        stopping early; and the expected sizes. Each `error` is the Monte Carlo one.
    by_look
        The chances of ending at each look, with and without a claim of benefit.
    """

    rule: Rule
    planned_ratio: float
    trials: int
    summary: pd.DataFrame
    by_look: pd.DataFrame

    @property
    def type_1_error(self) -> float:
        """The chance of claiming a benefit when there is no effect."""
        return float(self.summary["success"].loc[1.0])

    @property
    def power(self) -> float:
        """The chance of claiming one at the planned ratio."""
        return float(self.summary["success"].loc[self.planned_ratio])

    def __repr__(self) -> str:
        rule, table = self.rule, self.summary.T.to_string(float_format="{:.4g}".format)
        return (
            f"One-sided type I error {self.type_1_error:.4f}, power {self.power:.3f}, from "
            f"{self.trials:,} trials at each ratio.\nFinal threshold {rule.threshold:.5g}, "
            f"efficacy above {rule.efficacy:g}, futility below {rule.futility:g}.\n\n{table}\n\n"
            + RESEARCH_ONLY
        )


def _calibrated(null: Courses, rule: Rule, type_1_error: float) -> Rule:
    """With the lowest threshold at which at most that share of the `null` trials succeed."""
    check_share("type_1_error", type_1_error)
    if type_1_error * len(null.final) < 50:
        raise InputError(f"Calibration needs at least {50 / type_1_error:,.0f} `trials`.")
    early = (null.sceptic > rule.efficacy).any(0).mean()
    if early >= type_1_error:
        raise InputError(
            f"The stops for efficacy alone have a type I error of {early:.3g}; raise `efficacy`, "
            "or look less often."
        )
    low, high = 50_000, 99_999  # in five decimals, so that the threshold is what is printed
    while low < high:
        middle = (low + high) // 2
        holds = null.success(replace(rule, threshold=middle / 1e5)) <= type_1_error
        low, high = (low, middle) if holds else (middle + 1, high)
    if null.success(rule := replace(rule, threshold=high / 1e5)) > type_1_error:
        raise InputError(f"No threshold below 1 gives a type I error of {type_1_error:g}.")
    return rule


def _row(courses: Courses, rule: Rule, looks: Sequence[int]) -> tuple[dict[str, Any], pd.DataFrame]:
    last, verdict = courses.under(rule)
    claims, root = np.isin(verdict, (EFFICACY, SUCCESS)), np.sqrt(len(last))
    row = {
        "success": claims.mean(),
        "error": claims.std() / root,
        "ignoring futility": courses.success(replace(rule, futility=0)),
        "early efficacy": (verdict == EFFICACY).mean(),
        "early futility": (verdict == FUTILITY).mean(),
    }
    for name, sizes in courses.sizes.items():
        reached = np.broadcast_to(sizes, (len(looks), len(last)))[last, np.arange(len(last))]
        row |= {name: reached.mean(), f"{name} error": reached.std() / root}
    ends = {"success": claims, "no success": ~claims}
    shares = {name: np.bincount(last, own, len(looks)) / len(last) for name, own in ends.items()}
    return row, pd.DataFrame(shares, pd.Index(looks, name="look"))


def characterise(
    simulate: Simulator,
    looks: Sequence[int],
    planned_ratio: float,
    ratios: Sequence[float],
    rule: Rule,
    type_1_error: float | None,
    random_seed: Any,
    executor: Any,
) -> Characteristics:
    """Run a design at no effect, the planned one and other `ratios`, on the same random numbers."""
    ratios = np.ravel(ratios).tolist()
    for ratio in ratios:
        check_positive("ratios", ratio)
    calibration, seed = generator(random_seed).integers(2**62, size=2)
    if type_1_error is not None:
        # On other trials than those reported, whose error rate would flatter the threshold.
        rule = _calibrated(simulate(1.0, np.random.default_rng(calibration)), rule, type_1_error)
    ratios = list(dict.fromkeys(map(float, [1, planned_ratio, *ratios])))

    def at(ratio: float) -> tuple[dict[str, Any], pd.DataFrame, int]:
        courses = simulate(ratio, np.random.default_rng(seed))
        return *_row(courses, rule, looks), len(courses.final)

    found = workers.spread((partial(at, ratio) for ratio in ratios), executor)
    rows, by_look, trials = zip(*found, strict=True)
    summary = pd.DataFrame(rows, pd.Index(ratios, name="ratio"))
    by_ratio = pd.concat(by_look, keys=ratios, names=["ratio"])
    return Characteristics(rule, planned_ratio, trials[0], summary, by_ratio)
