"""The step for Gaussian matrix factorisations."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from bayeszoo.distributions import LowRankNormal
from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.low_rank.chain import Noise, advance
from bayeszoo.inference.kernels.low_rank.sides import EXPONENTIAL, HELD, NORMAL, Lines, Side
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep
from bayeszoo.inference.steps.reading import Part, Reading, parts

SIDES = ("scores", "loadings")


def _power(rv: Variable) -> int:
    """Which prior a side has, if all its elements have the same and the kernels know it."""
    if forms.follows(rv, pm.Exponential):
        return EXPONENTIAL if forms.shared_gamma(rv) else HELD
    return NORMAL if forms.centred_normal(rv) else HELD


class LowRankGraph(Reading):
    """Roles: 'scores', 'loadings', 'scores scale', 'loadings scale' and 'sigma'."""

    def describe(self) -> None:
        """See `Reading.describe`."""
        *sides, sigma = parts(self.rv)
        for role, part in zip(SIDES, sides, strict=True):
            self._side(role, part)
        self.positive("sigma", sigma)

    def _side(self, role: str, part: Part) -> None:
        rv = self.source(part.value)
        power = HELD if rv is None else _power(rv)
        known: dict[int, Any] = {NORMAL: [forms.Plain()], EXPONENTIAL: [forms.Positive()]}
        self.offer(role, part, known.get(power, []))
        if power:
            self.positive(f"{role} scale", parts(rv)[-1], under=role)

    def power(self, role: str) -> int:
        """A side's prior, for the kernels."""
        return _power(self.claims[role].rv) if role in self.claims else HELD


class LowRankStep(LikelihoodStep[LowRankGraph]):
    """Samples the scores, loadings and scales of a `LowRankNormal` table.

    Attributes
    ----------
    sweeps
        From one draw to the next.
    """

    name = "low_rank"
    stats_dtypes_shapes: ClassVar[dict] = {"log_likelihood": (np.float64, [])}
    default_tune_steps = 250
    default_draws = 500

    def __init__(self, vars: list[Any], *, graph: LowRankGraph, model: pm.Model) -> None:
        super().__init__(vars, graph=graph, model=model)
        self._positive = EXPONENTIAL in map(graph.power, SIDES)
        self.sweeps = 4 if self._positive else 2

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> LowRankGraph | None:
        """A `LowRankNormal` table."""
        return LowRankGraph(model, rv, point) if forms.follows(rv, LowRankNormal) else None

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """See `LikelihoodStep.setup_chain`."""
        super().setup_chain(rng, tune, draws)
        self._tune = tune

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """Each side from its prior."""
        values = self.terms | decoded
        draw: Any = {NORMAL: rng.standard_normal, EXPONENTIAL: rng.standard_exponential}
        return {
            role: values[f"{role} scale"].item() * draw[power](values[role].shape)
            for role in SIDES
            if (power := self.graph.power(role))
        }

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`."""
        graph, terms, x = self.graph, self.terms, self.observed
        values = terms | {role: v.reshape(terms[role].shape) for role, v in decoded.items()}

        def scale(role: str) -> tuple[np.ndarray, np.ndarray]:
            law = graph.laws(role, terms)[0] if role in terms else np.zeros(4)
            return np.array(values.get(role, 1.0), float).ravel(), law

        self._sides: Any = tuple(
            Side(np.array(side, float, order="C"), graph.power(role), *scale(f"{role} scale"))
            for role, side in zip(SIDES, (values["scores"], values["loadings"].T), strict=True)
        )
        if x.shape != (shape := tuple(len(side.values) for side in self._sides)):
            raise ValueError(f"The table has shape {x.shape}, but its factors give {shape}.")
        if first:
            self._lines = Lines.of(x), Lines.of(x.T)
            self._data = float(np.sum(~np.isnan(x))), float(np.nansum(np.square(x, dtype=float)))
        self._noise = Noise(*scale("sigma"), *self._data)
        if first and self.searching and self._positive:
            self._anneal(values["scores"] @ values["loadings"])

    def _anneal(self, means: np.ndarray) -> None:
        """Unless the start already fits, let the parts emerge one by one as the noise falls.

        All at once, some would settle on two true parts each, and others share one.
        """
        x = self.observed
        if not 0 < np.nanvar(x) <= np.nanmean((x - means) ** 2):
            return
        drowning = np.sqrt(x.size) / np.sqrt(x.shape).sum()  # sds of noise that hide any part
        for sigma in np.nanstd(x) * np.geomspace(drowning, 2 / 3, min(self._tune, 250)):
            noise = Noise(np.array([sigma]), np.zeros(4), *self._data)
            advance(self.rng, self._sides, self._lines, noise, 1, 2)

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        scores, loadings, numbers = advance(
            self.rng, self._sides, self._lines, self._noise, draws, thin * self.sweeps
        )
        self.report = {"log_likelihood": numbers[:, 3]}
        scales = zip(("scores scale", "loadings scale", "sigma"), numbers.T, strict=False)
        return {"scores": scores, "loadings": loadings.mT, **dict(scales)}
