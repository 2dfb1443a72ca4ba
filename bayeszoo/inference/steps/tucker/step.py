"""The step for collapsed Tucker tables."""

import math
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable
from scipy.special import log_softmax

from bayeszoo.distributions import CollapsedTucker
from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.tucker.state import Parts, Table
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep, whole_repeats
from bayeszoo.inference.steps.tucker.chain import Chain
from bayeszoo.inference.steps.tucker.graph import TuckerGraph
from bayeszoo.inference.steps.tucker.start import clustered, dependence, settled

_DRAW_WORK = 3000  # patterns times sweeps
_STAGE_SWEEPS = 40


class TuckerStep(LikelihoodStep[TuckerGraph]):
    """Samples the weights, profiles and groups of `CollapsedTucker`.

    Attributes
    ----------
    sweeps
        From one draw to the next.
    plan
        Fields of the kernels' `Plan` to set, in place of those chosen from the table.
    """

    name = "tucker"
    stats_dtypes_shapes: ClassVar[dict] = {"log_likelihood": (np.float64, [])}
    default_tune_steps = 100
    default_draws = 500

    def __init__(self, vars: list[Any], *, graph: TuckerGraph, model: pm.Model) -> None:
        super().__init__(vars, graph=graph, model=model)
        self.sweeps = math.ceil(_DRAW_WORK / (len(self.observed) + 200))
        self.plan: dict[str, Any] = {}

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> TuckerGraph | None:
        """Rows from `CollapsedTucker`."""
        is_ours = forms.follows(rv, CollapsedTucker) and rv.ndim == 2
        return TuckerGraph(model, rv, point) if is_ours else None

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """See `LikelihoodStep.setup_chain`."""
        super().setup_chain(rng, tune, draws)
        repeats = whole_repeats(self.terms["repeats"], len(self.observed))
        self._table, self._tune = Table.of(self.observed, self.graph.sizes, repeats), tune

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """Random groups or, in odd chains, a clustering of Cramér's V; the rest at random."""
        cores, count, classes = self.terms["classes"].shape
        sizes = self.graph.sizes
        groups = rng.integers(count, size=len(sizes))
        if chain % 2 and "groups" in decoded:
            groups = clustered(dependence(self._table), rng.integers(min(2, count), count + 1))
        profiles = forms.Logits(sizes).scattered(rng, classes)
        return {
            "core": rng.standard_normal((cores,)),
            "classes": rng.standard_normal((cores, count, classes)),
            "profiles": profiles,
            "groups": groups,
            "shares": np.full(count, -np.log(count)),
        }

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`."""
        terms, sizes = self.terms, self.graph.sizes
        cores, count, classes = terms["classes"].shape
        with np.errstate(divide="ignore"):
            values = {"shares": np.zeros(count)} | terms | {"profiles": np.log(terms["profiles"])}
        values |= decoded
        groups = np.array(values["groups"], np.int64)
        found = [values[role].shape for role in ("core", "profiles", "groups")]
        expected = [(cores,), (classes, sizes.sum()), sizes.shape]
        if found != expected or values["shares"].size != count or set(groups) - {*range(count)}:
            raise ValueError("The logits, profiles and groups of CollapsedTucker do not match.")
        values |= {role: log_softmax(values[role], axis=-1) for role in ("core", "classes")}
        rows = dict(zip(Parts._fields, (1, cores, classes, 1), strict=True))

        def laid_out(role: str, value: np.ndarray) -> np.ndarray:
            return np.array(value, float, order="C").reshape(rows[role], -1)

        logs = Parts(*(laid_out(role, values[role]) for role in rows))
        shapes = Parts(
            *(
                laid_out(role, terms[f"{role} shapes"]) if role in decoded else np.empty((0, 0))
                for role in rows
            )
        )
        self._chain = Chain(self.rng, self._table, logs, shapes, groups, "groups" in decoded)
        if first and self.searching:
            self._chain = settled(self._chain, min(self._tune, _STAGE_SWEEPS))
        self._chain.plan = self._chain.plan._replace(**self.plan)

    def stop_tuning(self) -> None:
        """From now on, try most often to move the items that have proved mobile."""
        if self.tuning and self._last:
            self._chain.focus()
        super().stop_tuning()

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        values = self._chain.advance(draws, thin * self.sweeps)
        self.report = {"log_likelihood": values["log_likelihood"]}
        return values
