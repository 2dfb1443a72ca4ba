"""The step for stacked hidden Markov layers."""

from copy import deepcopy
from typing import ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayeszoo.distributions import HiddenLayers, Profiles
from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.layers.chain import Prior, advance
from bayeszoo.inference.kernels.layers.stack import Series, Stack, factors
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep
from bayeszoo.inference.steps.reading import Offer, Part, Reading, parts
from bayeszoo.inference.steps.sums import bare

_TRIALS, _TRIAL_SWEEPS = 12, 60


class LayerGraph(Reading):
    """Roles: 'mu', 'sigma' and the `chances`, which are 'chain N' and then 'profiles'."""

    def describe(self) -> None:
        """See `Reading.describe`."""
        mu, sigma, profiles, sizes, rounding, slices, follows, *chains = parts(self.rv)
        self.sizes = sizes.value.data
        self.terms |= {"rounding": rounding.value, "slices": slices.value, "follows": follows.value}
        self.chances = [f"chain {i}" for i in range(len(chains))] + ["profiles"]
        for role, part in zip(self.chances, (*chains, profiles), strict=True):
            self._chances(role, part)
        self.normal("mu", mu)
        self.positive("sigma", sigma)

    def _chances(self, role: str, part: Part) -> None:
        rv, self.terms[role] = self.source(part.value), part.value
        form: forms.Form | None = None
        if rv is not None and rv is bare(part.value):
            shapes, *sizes = forms.parameters(rv) or (None,)
            if role != "profiles" and forms.follows(rv, pm.Dirichlet):
                form = forms.Simplex()
            elif role == "profiles" and forms.follows(rv, Profiles):
                form = (
                    forms.Logits(self.sizes) if np.array_equal(sizes[0].data, self.sizes) else None
                )
            if form:
                self.terms[f"{role} shapes"] = pt.zeros(rv.shape) + shapes
        if rv is not None:
            self.offers.append(Offer(rv, part.edges, lambda: (role, form), None))


class LayerStep(LikelihoodStep[LayerGraph]):
    """Samples the parameters of `HiddenLayers`, drawing its states inside.

    Attributes
    ----------
    sweeps
        From one draw to the next.
    """

    name = "hidden_layers"
    stats_dtypes_shapes: ClassVar[dict] = {"log_likelihood": (np.float64, [])}
    default_tune_steps = 200
    sweeps = 5

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> LayerGraph | None:
        """Series from `HiddenLayers`."""
        return LayerGraph(model, rv, point) if forms.follows(rv, HiddenLayers) else None

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """Bottom states about random visits, and random chances."""
        graph = self.graph
        drawn = {
            role: form.decode(rng.standard_normal(graph.value_of(rv, graph.origin).shape))
            for role, (rv, form) in graph.claims.items()
            if role in graph.chances
        }
        if "mu" in decoded:
            states, width = self.terms["mu"].shape
            visits = self.observed[rng.integers(len(self.observed), size=states), :width]
            centre = self.terms["mu centre"].reshape(visits.shape)
            drawn["mu"] = np.where(np.isnan(visits), centre, visits).reshape(decoded["mu"].shape)
        return drawn

    def _state(self, decoded: Point) -> tuple[Stack, np.ndarray]:
        terms, chances = self.terms, self.graph.chances
        with np.errstate(divide="ignore"):
            logs = [decoded[r] if r in decoded else np.log(terms[r]) for r in chances]
        mu, sigma = (
            np.array(np.reshape((terms | decoded)[role], terms[role].shape), float, order="C")
            for role in ("mu", "sigma")
        )
        if mu.shape != sigma.shape or {len(mu), len(logs[-1])} != {len(logs[0])}:
            raise ValueError("HiddenLayers needs mu, sigma and profiles for each bottom state.")
        flat = np.concatenate([np.ravel(part) for part in logs])
        places = factors([len(start) for start in logs[: len(logs) // 2]])
        if places.max() + 1 + len(mu) * self.graph.sizes.sum() != len(flat):
            raise ValueError("The moves and profiles of HiddenLayers do not match its states.")
        sd = np.hypot(sigma, terms["rounding"])
        return Stack(flat, mu, sd, places, len(flat) - logs[-1].size), sigma

    def _read_prior(self) -> Prior:
        graph, terms, shapes, rows = self.graph, self.terms, np.zeros(0), [np.zeros((0, 2), int)]
        for role in graph.chances:
            *leading, width = terms[role].shape
            if role in graph.claims:
                sizes = np.tile(graph.sizes if role == "profiles" else width, np.prod(leading or 1))
                rows.append(len(shapes) + sizes.cumsum()[:, None] - sizes[:, None] * [1, 0])
            shapes = np.append(shapes, terms.get(f"{role} shapes", terms[role]))
        centre, spread = np.zeros((2, *terms["mu"].shape))
        if "mu" in graph.claims:
            centre.flat, spread.flat = terms["mu centre"], terms["mu sd"]
        laws = graph.laws("sigma", terms).reshape(*centre.shape, 4)
        return Prior(shapes, np.vstack(rows), centre, spread, laws, np.array(terms["rounding"]))

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`."""
        terms = self.terms
        self._series = Series.of(self.observed, self.graph.sizes, terms["slices"], terms["follows"])
        self._now, self._prior = self._state(decoded), self._read_prior()
        if self._series.values.shape[1] != self._now[0].mu.shape[1]:
            raise ValueError("The columns of HiddenLayers do not match its mu and sizes.")
        if first and self.searching:
            # A chain seldom leaves a poor division of the visits among the bottom states.
            others = (decoded | self.dispersed(decoded, 0, self.rng) for _ in range(_TRIALS))
            self._now = max([self._now, *map(self._state, others)], key=self._tried)
            if len(self.graph.chances) > 3:
                # Nor does it leave poor regimes above a good division.
                others = (decoded | self.dispersed(decoded, 0, self.rng) for _ in range(_TRIALS))
                self._now = max([self._now, *map(self._with_chains, others)], key=self._tried)

    def _with_chains(self, decoded: Point) -> tuple[Stack, np.ndarray]:
        """The present bottom states, under these starts and moves."""
        stack, sigma = deepcopy(self._now)
        stack.logs[: stack.first_profile] = self._state(decoded)[0].logs[: stack.first_profile]
        return stack, sigma

    def _tried(self, state: tuple[Stack, np.ndarray]) -> float:
        fits = advance(self.rng, self._series, self._prior, *state, _TRIAL_SWEEPS, 1)[-1]
        return fits[-_TRIAL_SWEEPS // 4 :].mean()

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        logs, mu, sigma, fits = advance(
            self.rng, self._series, self._prior, *self._now, draws, thin * self.sweeps
        )
        self.report, values = {"log_likelihood": fits}, {"mu": mu, "sigma": sigma}
        for role in self.graph.chances:
            own, logs = np.hsplit(logs, [self.terms[role].size])
            values[role] = own.reshape(draws, *self.terms[role].shape)
        return values
