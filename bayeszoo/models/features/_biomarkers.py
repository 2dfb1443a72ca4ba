"""From a trial's features to claims about its markers."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from bayeszoo.inference.diagnostics import BAND
from bayeszoo.inference.sampling import Sampler, Settings
from bayeszoo.models.features import _biomarker_tests as tests
from bayeszoo.models.features._align import Aligned
from bayeszoo.models.features._biomarker_columns import Measure, Observed
from bayeszoo.models.features._biomarker_slopes import FEWEST

if TYPE_CHECKING:
    from bayeszoo.models.features._trial_fit import TrialFit

_DRAWS, _RESAMPLES = 200, 100
_FOUND = 0.8
_REFIT = Settings(draws=100, tune=100, chains=1, progressbar=False)
_PERMUTATIONS = 2_000, 100_000  # the fewest and the most
_LABELS = np.array(["no claim", "prognostic", "predictive", "both"])


class Feature(NamedTuple):
    """Who has a feature, (draw, row); which draws have it; and the arms that it can be on in."""

    name: str
    on: np.ndarray
    found: np.ndarray
    strata: tests.Strata

    @property
    def is_global(self) -> bool:
        """Whether controls can have it too."""
        return len(self.strata) == 2

    def p_value(self, measure: Measure, strata: tests.Strata = ()) -> float:
        """Of no difference between those with it and without, within its arms or `strata`."""
        return tests.p_value(self.on, self.found, measure.contrast, strata or self.strata)


def testable(aligned: Aligned, observed: Observed) -> list[Feature]:
    """The features that 80% of the draws have, with enough patients on each side."""
    draws = np.unique(np.linspace(0, len(aligned.on) - 1, _DRAWS).astype(int))
    features = []
    for k, (name, buffet) in enumerate(zip(aligned.names, aligned.buffet, strict=True)):
        on, found, strata = aligned.on[draws, :, k], aligned.found[draws, k], observed.arms[buffet:]
        if found.mean() >= _FOUND and FEWEST <= on.sum() / found.sum() <= np.sum(strata) - FEWEST:
            features.append(Feature(name, on, found, strata))
    return features


def _ties(features: list[Feature], observed: Observed) -> tuple[np.ndarray, np.ndarray]:
    """By (feature, the outcome and then each marker): p-values, and their q-values."""
    measures = [observed.outcome, *observed.markers]
    p = np.reshape([f.p_value(m) for f in features for m in measures], (-1, len(measures)))
    return p, false_discovery_control(p, axis=None).reshape(p.shape)


def contrasts(fit: "TrialFit", fold_change: bool, rng: np.random.Generator) -> pd.DataFrame:
    """See `TrialFit.contrasts`."""
    observed, lines = fit.observed, []
    features = testable(fit.aligned, observed)
    weights = tests.resamples(observed.arms, _RESAMPLES, rng)
    for name, on, found, strata in features:
        for measure in (observed.outcome, *observed.markers):
            kind, values = "unmeasured", np.empty(0)
            if measure.contrast.known(strata):
                kind, values = measure.effect(on[found], weights, strata, fold_change)
            values = values[np.isfinite(values)]
            ends = np.quantile(values, [0.5, *BAND]) if len(values) else [np.nan] * 3
            lines.append((name, measure.name, kind, *ends))
    table = pd.DataFrame(lines, columns=["feature", "column", "measure", "effect", "low", "high"])
    table["descriptive_p"], table["descriptive_q"] = map(np.ravel, _ties(features, observed))
    return table.set_index(["feature", "column"])


def _refits(
    fit: "TrialFit", folds: list[np.ndarray], rng: np.random.Generator
) -> Iterator[list[Feature]]:
    """The features of short chains that see neither the outcome nor one fold of the markers.

    Each starts from nothing: a start at the fit's features would carry the hidden columns over.
    """
    model = fit.recipe.build()
    cells = model["cells"].get_value()
    if "censored" in model.named_vars:
        model["censored"].set_value(np.zeros(cells.shape, np.int8))
    sampler = Sampler(model, _REFIT, checked=True, large=fit.large)
    for fold in folds:
        hidden = np.isin(np.arange(cells.shape[1]), [fit.observed.outcome.column, *fold])
        model["cells"].set_value(np.where(hidden, np.nan, cells))
        sampler.restart()
        tree = sampler.run(rng)
        if tree["posterior"].attrs["interrupted"]:
            raise KeyboardInterrupt
        yield testable(type(fit)(fit.recipe, model, tree, fit.run).aligned, fit.observed)


def _namesake(feature: Feature, fit: "TrialFit") -> str:
    """The fit's feature whose patients are most like those of a refit's."""
    own, theirs = feature.on.mean(0), fit.aligned.on.mean(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        alike = np.nan_to_num(np.atleast_2d(np.corrcoef(own, theirs.T))[0, 1:]) ** 2
    return fit.aligned.names[alike.argmax()] if alike.max(initial=0) > 0.25 else ""


class Routes(NamedTuple):
    """By (measure, claim), the best feature between marker and outcome: its evidence and name."""

    p: np.ndarray
    names: np.ndarray

    @classmethod
    def best(cls, ties: np.ndarray, shifts: np.ndarray, names: list[str]) -> "Routes":
        """From (feature, measure) and (feature, claim). A route is as weak as its weaker half."""
        weaker = np.maximum(ties[..., None], shifts[:, None])
        weaker = np.pad(weaker, [(1, 0), (0, 0), (0, 0)], constant_values=1)
        return cls(weaker.min(0), np.array(["", *names], object)[weaker.argmin(0)])


def _described(fit: "TrialFit") -> Routes:
    """q-values from the fit's own features: global ones are prognostic, the others predictive."""
    features = testable(fit.aligned, fit.observed)
    q = _ties(features, fit.observed)[1]
    serves = np.reshape([(f.is_global, not f.is_global) for f in features], (-1, 2))
    return Routes.best(q[:, 1:], np.where(serves, q[:, :1], 1), [f.name for f in features])


def _shifts(feature: Feature, outcome: Measure) -> tuple[float, float]:
    """p-values for a shift in the outcome that the arms share, and for one in either arm.

    The responders of a baseline marker exist in both arms, so their feature is a global one.
    """
    by_arm = [feature.p_value(outcome, [arm]) for arm in feature.strata]
    return feature.p_value(outcome) if feature.is_global else 1.0, len(by_arm) * min(by_arm)


def _held_out(fit: "TrialFit", folds: int, rng: np.random.Generator) -> Routes:
    """p-values from features that were learnt without the marker and without the outcome."""
    observed = fit.observed
    columns = np.array([marker.column for marker in observed.markers])
    routes = Routes(np.ones((len(columns), 2)), np.full((len(columns), 2), "", object))
    # Dealt in turn: related markers tend to be neighbours, and the deal must not read the data.
    dealt = [np.unique(columns)[i::folds] for i in range(min(folds, len(np.unique(columns))))]
    for fold, features in zip(dealt, _refits(fit, dealt, rng), strict=True):
        at = np.flatnonzero(np.isin(columns, fold))
        ties = np.reshape(
            [f.p_value(observed.markers[i]) for f in features for i in at], (-1, len(at))
        )
        shifts = np.reshape([_shifts(f, observed.outcome) for f in features], (-1, 2))
        best = Routes.best(ties, shifts, [_namesake(f, fit) for f in features])
        routes.p[at], routes.names[at] = (best.p * max(len(features), 1)).clip(max=1), best.names
    return routes


def _q_values(p: np.ndarray, owned: list[np.ndarray]) -> np.ndarray:
    """By (marker, claim), each claim a family. A category's levels are joined by Bonferroni."""
    joined = np.array([len(at) * p[at].min(0) for at in owned]).clip(max=1)
    return false_discovery_control(joined, axis=0).reshape(joined.shape)


def _labelled(q: np.ndarray, fdr: float) -> np.ndarray:
    return _LABELS[(q <= fdr) @ [1, 2]]


def biomarkers(
    fit: "TrialFit", calibrated: bool, fdr: float, folds: int, rng: np.random.Generator
) -> pd.DataFrame:
    """See `TrialFit.biomarkers`."""
    observed, names = fit.observed, fit.columns.names[1:]
    columns = np.array([marker.column for marker in observed.markers])
    owned = [np.flatnonzero(columns == d + 1) for d in range(len(names))]
    samples, extra = [observed.sample(marker) for marker in observed.markers], {}
    if calibrated:
        routes = _held_out(fit, folds, rng)
        # Enough that a lone claim can pass the correction twenty times over.
        count = int(np.clip(20 * len(samples) / fdr, *_PERMUTATIONS))
        own = np.array([(s.control_p(count, rng), s.difference_p(count, rng)) for s in samples])
        # The largest of several p-values is valid as soon as one of their nulls is true.
        p = np.maximum(routes.p, own)
        q, extra = _q_values(p, owned), {"alone": _labelled(_q_values(own, owned), fdr)}
    else:
        p = (routes := _described(fit)).p
        q = np.array([p[at].min(0) for at in owned])
    lines = []
    for at, claimed in zip(owned, q <= fdr, strict=True):
        best = at[p[at].argmin(0)]
        found = dict.fromkeys(name for name in routes.names[best, [0, 1]][claimed] if name)
        shown = best[int(claimed[1] or not claimed[0])]
        level = observed.markers[shown].level
        lines.append((", ".join(found), *samples[shown].interaction(), level))
    index = pd.Index(names, name="marker", tupleize_cols=False)
    claims = {"label": _labelled(q, fdr), "q_prognostic": q[:, 0], "q_predictive": q[:, 1]}
    details = pd.DataFrame(lines, index, ["feature", "interaction", "low", "high", "level"])
    table = pd.concat([pd.DataFrame(claims, index), details], axis=1).assign(**extra)
    return table.rename_axis(columns="calibrated" if calibrated else "descriptive")
