"""Whether a fit can be trusted, and what to do if it cannot."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.inference import flags
from bayeszoo.inference.mixing import rhat_and_ess

BAND = (0.055, 0.945)
"""The quantiles of an 89% interval, which is ArviZ's default."""

MAX_RHAT = 1.01
MIN_ESS = 400
MAX_PRESSURE = 0.01
MAX_NO_DENSITY = 0.05

_BATCHES = 8  # of a chain


def band(draws: np.ndarray) -> dict[str, np.ndarray]:
    """The "low" and "high" ends of the 89% intervals of (draw, ...)."""
    return dict(zip(("low", "high"), np.quantile(draws, BAND, axis=0), strict=True))


class Truncation(NamedTuple):
    """A truncation, and the posterior probability that it changes the result."""

    size: int
    pressure: float
    option: str = "truncation"

    @classmethod
    def of_sticks(cls, weights: np.ndarray, rows: int) -> "Truncation":
        """From (draw, slot) weights. The last slot stands for many, so two rows in it matter."""
        last = weights[:, -1]
        at_most_one = (1 - last) ** (rows - 1) * (1 + (rows - 1) * last)
        return cls(weights.shape[1], float(1 - at_most_one.mean()))

    @classmethod
    def of_slots(cls, sizes: np.ndarray, option: str = "truncation") -> "Truncation":
        """From a buffet's (draw, slot) sizes. It binds where two slots or fewer are unused."""
        return cls(sizes.shape[1], float(((sizes == 0).sum(1) <= 2).mean()), option)

    @property
    def binds(self) -> bool:
        """Whether that probability is too high to ignore."""
        return self.pressure > MAX_PRESSURE


class Optimisation(NamedTuple):
    """How ADVI's search ended, which its independent draws cannot show. `posterior` has these."""

    steps: int
    unsettled: str  # the variable that was moving most, unless the search converged
    change: float  # the largest in the last round, in sds; infinite if it ended too soon to tell
    elbo: float
    pareto_k: float  # of the posterior's density over the approximation's
    no_density: float  # the share of the draws that had none, and were drawn again

    @classmethod
    def of(cls, attributes: Any) -> "Optimisation":
        """From those of a posterior."""
        return cls(*(attributes[name] for name in cls._fields))

    @property
    def problems(self) -> list[str]:
        """See `Diagnosis.problems`."""
        problems = []
        if self.unsettled:
            moving = f": {self.unsettled} was still moving, by {self.change:.2f} sds"
            problems.append(
                f"The optimisation had not converged after {self.steps:,} steps"
                f"{moving * bool(np.isfinite(self.change))}. Fit again with more 'steps'."
            )
        if self.no_density > MAX_NO_DENSITY:
            problems.append(
                f"{self.no_density:.0%} of the approximation lies where the model has no density, "
                "so a normal law does not suit this posterior. Use an exact method."
            )
        return problems

    @property
    def closeness(self) -> str:
        """What the Pareto k says."""
        if np.isnan(k := self.pareto_k):
            return "There are too few draws to judge how near it is to the posterior."
        if k <= 0.5:
            return (
                f"Pareto k is {k:.2f}, at most 0.5: it is close to the posterior around its peak."
            )
        if k <= 0.7:
            return f"Pareto k is {k:.2f}, between 0.5 and 0.7: it is a fair match, with thin tails."
        return (
            f"Pareto k is {k:.2f}, above 0.7: it misses part of the posterior, so its intervals "
            "are likely too narrow and its means may be off. Check what matters by an exact fit."
        )


class Searches(NamedTuple):
    """The coordinate ascents behind a fit's independent draws. `posterior` has these."""

    searches: int  # separate ones, from which the chains take turns to draw
    unfinished: int  # those whose bound was still rising at their last step


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """A verdict on a fit. `table` has each judged quantity's R-hat and bulk ESS.

    With an `approximation`, it judges the draws of that method, and cannot see its bias. For ADVI
    the `optimisation` is judged in place of R-hat. So is a variational fit's `ascent`, unless it
    has several searches for R-hat to compare.
    """

    table: pd.DataFrame
    divergences: int
    truncation: Truncation | None
    interrupted: bool
    approximation: str
    optimisation: Optimisation | None
    ascent: Searches | None

    @property
    def _one_law(self) -> bool:
        """Whether all the draws are independent ones of one law, so that R-hat says nothing."""
        return bool(self.optimisation or (self.ascent and self.ascent.searches == 1))

    @property
    def max_rhat(self) -> float:
        """The largest R-hat; NaN if one cannot be computed."""
        return float(self.table["r_hat"].max(skipna=False))

    @property
    def min_ess(self) -> float:
        """The smallest bulk effective sample size."""
        return float(self.table["ess_bulk"].min(skipna=False))

    @property
    def mixed(self) -> bool:
        """Whether the chains agree and are long enough."""
        return self.max_rhat <= MAX_RHAT and self.min_ess >= MIN_ESS

    @property
    def ok(self) -> bool:
        """R-hat <= 1.01, bulk ESS >= 400, no divergences and no binding truncation."""
        return not self.problems

    @property
    def problems(self) -> list[str]:
        """What is wrong, a sentence each, with its remedy."""
        problems = []
        if self.interrupted:
            problems.append("Sampling was interrupted; these are the draws so far.")
        if self.truncation and self.truncation.binds:
            size, pressure, option = self.truncation
            problems.append(
                f"The {option} at {size} is too small: it binds in {pressure:.0%} of the "
                f"posterior. Fit again with {option}={2 * size} or more."
            )
        if self.divergences:
            problems.append(
                f"{self.divergences} draws diverged, so part of the posterior may be missing. "
                "Tighter priors often help."
            )
        if self.optimisation:
            problems += self.optimisation.problems
        if self.ascent and self.ascent.unfinished:
            problems.append("The bound was still rising at the last step. Use an exact method.")
        if self._one_law:
            if np.isnan(self.min_ess):
                problems.append("The draws are too few to judge, or some are not finite.")
        elif np.isnan(self.max_rhat):
            problems.append(
                "Convergence cannot be judged without at least two chains of four draws."
            )
        elif self.ascent and self.max_rhat > MAX_RHAT:
            problems.append(
                f"The searches disagree on {self.table['r_hat'].idxmax()} (R-hat "
                f"{self.max_rhat:.3f}, above {MAX_RHAT}), so no one of them is the answer."
            )
            return problems  # more draws would not raise the ESS
        elif self.max_rhat > MAX_RHAT:
            modes = " If that does not help, the posterior has separate modes." * (
                self.max_rhat > 1.1
            )
            problems.append(
                f"The chains disagree on {self.table['r_hat'].idxmax()} (R-hat "
                f"{self.max_rhat:.3f}, above {MAX_RHAT}). Fit again with more draws.{modes}"
            )
        if self.min_ess < MIN_ESS:
            problems.append(
                f"{self.table['ess_bulk'].idxmin()} has only {self.min_ess:.0f} effective draws of "
                f"the {MIN_ESS} needed. Fit again with more draws."
            )
        return problems

    def __repr__(self) -> str:
        if not self.approximation:
            return self._verdict("OK")
        verdict = self._verdict("Converged, to the approximation")
        bias = "Convergence says nothing of its bias."
        bias = self.optimisation.closeness if self.optimisation else bias
        return f"{flags.notice(self.approximation)} {verdict} {bias}"

    def _verdict(self, passed: str) -> str:
        if not self.ok:
            return "NOT OK. " + " ".join(self.problems)
        verdict = f"{passed}: R-hat at most {self.max_rhat:.3f}, ESS at least {self.min_ess:.0f}"
        verdict += ", no divergences"
        if self.optimisation:
            verdict = f"{passed}, in {self.optimisation.steps:,} steps"
        elif self._one_law:
            verdict = f"{passed}, at a local optimum of one search"
        if self.truncation:
            size, pressure, option = self.truncation
            verdict += f"; the {option} at {size} binds in {pressure:.1%} of the posterior"
        return verdict + "."


def _judge(draws: np.ndarray) -> tuple[float, float]:
    """R-hat and bulk ESS of one quantity's (chain, draw) array."""
    if draws.shape[1] < 4 or not np.isfinite(draws).all():
        return np.nan, np.nan
    if np.ptp(draws) <= 1e-12 * np.abs(draws).max():
        return 1.0 if len(draws) > 1 else np.nan, draws.size
    if not np.ptp(draws, axis=1).any():  # each chain is stuck, at values that differ
        return np.inf, float(len(draws))
    return rhat_and_ess(draws)


def slowness(draws: np.ndarray) -> np.ndarray:
    """A cheap screen of (chain, draw, ...): the share of the variance that lies between batches.

    It is the larger of that of the draws and of their distances from the mean, as R-hat is.
    """
    shares = []
    for values in (draws, np.abs(draws - draws.mean((0, 1)))):
        batches = np.array_split(values, min(_BATCHES, values.shape[1]), axis=1)
        between = np.concatenate([batch.mean(1) for batch in batches]).var(0)
        shares.append(between / np.maximum(values.var((0, 1)), np.finfo(float).tiny))
    return np.maximum(*shares)


def elements(quantities: xr.Dataset) -> dict[str, np.ndarray]:
    """Each element's (chain, draw) array, under its label in a summary."""
    found = {}
    for name, array in quantities.items():
        array = array.transpose("chain", "draw", ...)
        coords, values = [array[dim].values for dim in array.dims[2:]], array.values
        for index in np.ndindex(array.shape[2:]):
            label = ", ".join(str(labels[i]) for labels, i in zip(coords, index, strict=True))
            key = f"{name}[{label}]" if index else str(name)
            found[key] = np.asarray(values[:, :, *index], float)
    return found


def diagnose(
    quantities: xr.Dataset, idata: xr.DataTree, truncation: Truncation | None
) -> Diagnosis:
    """Judge every element of `quantities`."""
    rows = {label: _judge(draws) for label, draws in elements(quantities).items()}
    stats: Any = idata["sample_stats"] if "sample_stats" in idata.children else {}
    notes = idata["posterior"].attrs
    return Diagnosis(
        table=pd.DataFrame.from_dict(rows, orient="index", columns=["r_hat", "ess_bulk"]),
        divergences=int(stats["diverging"].sum()) if "diverging" in stats else 0,
        truncation=truncation,
        interrupted=bool(idata["posterior"].attrs.get("interrupted")),
        approximation=idata.attrs.get(flags.ATTRIBUTE, ""),
        optimisation=Optimisation.of(notes) if notes.get("sampler") == "advi" else None,
        ascent=Searches(notes["searches"], notes["unfinished"]) if "searches" in notes else None,
    )
