"""The step for mixtures that are shifted by effects."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from bayeszoo.distributions import ShiftedMixture
from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.shifted.chain import Problem, State, draws_needed, mean_and_sd
from bayeszoo.inference.kernels.shifted.effects import EffectPrior
from bayeszoo.inference.kernels.shifted.state import SIGMA, SPREAD, CoefPrior, Components
from bayeszoo.inference.kernels.shifted.strata import lay_out
from bayeszoo.inference.steps.forms import follows
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep
from bayeszoo.inference.steps.shifted_graph import ShiftedGraph
from bayeszoo.inference.steps.shifted_screen import ScreenedChain
from bayeszoo.inference.steps.stick_reading import stick_roles

_HYPERS = ("amplitude", "length")


class ShiftedStep(LikelihoodStep[ShiftedGraph]):
    """Samples a `ShiftedMixture`'s components, and the Normal and Smooth effects that shift it."""

    name = "shifted_mixture"

    def __init__(self, vars: list[Any], *, graph: ShiftedGraph, model: pm.Model) -> None:
        super().__init__(vars, graph=graph, model=model)
        self.default_draws, self.default_tune_steps = draws_needed(self.terms["repeats"].sum())

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> ShiftedGraph | None:
        """A `ShiftedMixture` of a vector of rows."""
        ours = follows(rv, ShiftedMixture) and rv.ndim == 1
        return ShiftedGraph(model, rv, point) if ours else None

    @property
    def _values(self) -> np.ndarray:
        return np.log(self.observed) if self.graph.log else self.observed.astype(float)

    @property
    def _drifts(self) -> bool:
        return "drift" in self.graph.claims or bool(self.terms["drift"].any())

    def _coefs(self, mu: np.ndarray, drift: np.ndarray) -> np.ndarray:
        drift = np.reshape(drift, self.terms["drift"].shape)
        return np.column_stack([np.ravel(mu), drift[:, : None if self._drifts else 0]]).astype(
            float
        )

    def _coef_prior(self) -> CoefPrior:
        graph, terms = self.graph, self.terms
        centre, sd = (
            self._coefs(
                *(terms.get(f"{r} {what}", np.ones(terms[r].shape)) for r in ("mu", "drift"))
            )
            for what in ("centre", "sd")
        )
        free = np.array([("drift" if m else "mu") in graph.claims for m in range(sd.shape[1])])
        laws = np.zeros((2, 4))
        laws[SIGMA] = graph.laws("sigma", terms)
        if "spread" in graph.claims:
            laws[SPREAD] = graph.laws("spread", terms)
        alike = free.all() and (centre == centre[0]).all() and (sd == sd[0]).all()
        return CoefPrior(centre, sd, free, laws, bool(alike))

    def _centre(self, name: str, rv: Variable) -> np.ndarray:
        shape = self.graph.value_of(rv, self.graph.origin).shape
        return self.terms.get(f"centre {name}", np.zeros(shape)).ravel()

    def _effect_prior(self, levels: int) -> EffectPrior:
        """The last block is for the `levels` that move all the components."""
        graph, terms = self.graph, self.terms
        blocks, position, nugget, start = [], np.zeros(0), np.zeros(0), 0
        laws = np.zeros((len(graph.effects) + 1, 2, 4))
        for block, (name, rv) in enumerate(graph.effects.items()):
            size = self._centre(name, rv).size
            points = terms.get(f"points {name}", np.zeros(size)).ravel()
            blocks.append((start, len(points), size // len(points)))
            position, start = np.append(position, np.resize(points, size)), start + size
            own = 0.0 if f"amplitude {name}" in terms else terms[f"sd {name}"] ** 2
            nugget = np.append(nugget, np.resize(terms.get(f"nugget {name}", own), size))
            for which, role in enumerate(f"{hyper} {name}" for hyper in _HYPERS):
                if role in graph.claims:
                    laws[block, which] = graph.laws(role, terms)
        blocks.append((start, levels, 1))
        room = (0, levels)
        return EffectPrior(np.array(blocks), np.pad(position, room), np.pad(nugget, room), laws)

    def _problem(self) -> Problem:
        graph, terms, coef_prior = self.graph, self.terms, self._coef_prior()
        offset, effects = terms["shift"].astype(float), []
        for name, rv in graph.effects.items():
            element, factor = terms[f"element {name}"], terms[f"factor {name}"]
            centre = self._centre(name, rv)
            offset = offset + factor * centre[element]
            effects.append((element, factor, len(centre)))
        basis = terms["basis"][..., : None if self._drifts else 0]
        rows = self._values, terms["repeats"], terms["stratum"]
        return Problem(
            *lay_out(*rows, offset, basis, coef_prior.free, effects),
            graph.sticks(terms),
            coef_prior,
            self._effect_prior(int(coef_prior.free.sum())),
        )

    def _state(self, decoded: Point) -> State:
        values, effects = self.terms | decoded, self.graph.effects
        log_weights, process = self.graph.stick_state(self.terms, decoded)

        def numbers(*roles: str) -> list[float]:
            return [float(np.ravel(values.get(role, 0.0))[0]) for role in roles]

        coefs, scales = self._coefs(values["mu"], values["drift"]), numbers("sigma", "spread")
        centred = [
            np.ravel(values[f"effect {n}"]) - self._centre(n, rv) for n, rv in effects.items()
        ]
        hypers = [numbers(*(f"{hyper} {name}" for hyper in _HYPERS)) for name in effects]
        return State(
            Components(log_weights, coefs, np.array(scales), process),
            np.concatenate([*centred, []]),
            np.array([*hypers, [0.0, 0.0]]),
        )

    def _roles(self, state: State) -> Point:
        (log_weights, coefs, scales, process), start = state.components, 0
        roles = stick_roles(log_weights, process) | {"mu": coefs[:, 0], "drift": coefs[:, 1:]}
        roles |= {"sigma": scales[SIGMA], "spread": scales[SPREAD]}
        for (name, rv), hypers in zip(self.graph.effects.items(), state.hypers, strict=False):
            centre = self._centre(name, rv)
            roles[f"effect {name}"] = centre + state.effects[start : (start := start + len(centre))]
            roles |= {
                f"{hyper} {name}": value for hyper, value in zip(_HYPERS, hypers, strict=True)
            }
        return {role: np.array(roles[role]) for role in self.graph.claims}

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """Even chains start with one wide component, and odd chains with many narrow ones."""
        values, slots, many = self._values, self.terms["mu"].size, chain % 2 == 1
        ends = self.terms["repeats"].cumsum()
        mean, sd = mean_and_sd(values, self.terms["repeats"])
        mu = values[np.searchsorted(ends, rng.integers(int(ends[-1]), size=slots), "right")]
        mu[0] = mu[0] if many else mean
        log_weights = -np.arange(slots) * (0.3 if many else 3.0)
        return {
            "weights": log_weights - np.logaddexp.reduce(log_weights),
            "mu": mu,
            "drift": np.zeros(self.terms["drift"].shape),
            "sigma": sd * (0.25 if many else 1.0),
        } | {role: 0 * value for role, value in decoded.items() if role.startswith("effect ")}

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`."""
        if first:
            self._chain = ScreenedChain(self.rng, self._problem(), self._state(decoded))
        else:
            self._chain.move_to(self._problem(), self._state(decoded))

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        states = [self._roles(self._chain.advance(thin, self.tuning)) for _ in range(draws)]
        return {role: np.stack([state[role] for state in states]) for role in states[0]}
