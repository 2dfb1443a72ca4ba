"""The step for mixtures of Gaussian process regressions."""

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from bayeszoo.distributions.curve_mixture import JITTER, REACH, Basis, CurveMixture
from bayeszoo.errors import InputError
from bayeszoo.inference.graph import Point, parents
from bayeszoo.inference.kernels.curves.basis import Design, lay_out, trace_curves
from bayeszoo.inference.kernels.curves.chain import Chain
from bayeszoo.inference.kernels.curves.lengths import pilot_lengths
from bayeszoo.inference.kernels.curves.regression import AMPLITUDE, LENGTH, SIGMA, Curves, Problem
from bayeszoo.inference.kernels.laws import FIXED
from bayeszoo.inference.steps.forms import follows, parameters
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep
from bayeszoo.inference.steps.reading import Claim, Part, parts
from bayeszoo.inference.steps.stick_reading import StickReading, stick_roles

ROLES = ("weights", "sigma", "intercept", "amplitude", "length", "coefficients", "x")
"""The leading parameters of a `CurveMixture`."""

_SCALES = ("sigma", "amplitude", "length")
_SHORT = 0.3  # of a covariate's sd


def curve_parts(rv: Variable) -> dict[str, Part]:
    """A `CurveMixture`'s parameters by role."""
    return dict(zip(ROLES, parts(rv), strict=False))


def basis_of(rv: Variable) -> Basis:
    """A `CurveMixture`'s basis."""
    return Basis(*(constant.data for constant in parameters(rv)[len(ROLES) :]))


def design_of(basis: Basis, x: np.ndarray) -> Design:
    """The (row, covariate) `x` as the kernels take it."""
    if len(basis.box) and not ((basis.box[0] <= x) & (x <= basis.box[1])).all():
        raise InputError("Some covariates lie outside the box in which the basis is valid.")
    return lay_out(x, *basis, REACH, JITTER)


def heights(
    design: Design, amplitude: np.ndarray, length: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """(..., row): any array of curves, without their intercepts."""
    lengths = np.array(length.reshape(amplitude.size, -1), float, order="C")
    weights = np.ascontiguousarray(amplitude[..., None] * coefficients).reshape(amplitude.size, -1)
    out = np.empty((amplitude.size, design.x.shape[1]))
    trace_curves(design, lengths, weights, out)
    return out.reshape(*amplitude.shape, -1)


class CurveGraph(StickReading):
    """A `CurveMixture` likelihood, whose roles are its parameters."""

    def describe(self) -> None:
        """See `Reading.describe`."""
        given = curve_parts(self.rv)
        self.weights(given["weights"])
        for role in ("intercept", "coefficients"):
            self.normal(role, given[role])
        for role in _SCALES:
            self.positive(role, given[role])
        self.terms["x"] = given["x"].value

    def read(self, point: Point) -> Point | None:
        """The terms; None unless there is one outcome for each row of covariates."""
        terms = super().read(point)
        assert terms is not None
        return terms if self.observed().shape == terms["x"].shape[:1] else None

    def decide(self) -> tuple[dict[str, Claim], dict[str, str]]:
        """See `Reading.decide`. The kernels integrate a curve out, or else hold all of it."""
        claims, declined = super().decide()

        def decline(role: str, reason: str) -> None:
            if role in claims:
                declined[claims.pop(role).rv.name] = reason

        if "coefficients" in claims:
            terms, rv = self._evaluate(self.origin), claims["coefficients"].rv
            constant = not any(parents(self.model, given) for given in parameters(rv))
            standard = not (
                terms["coefficients centre"].any() or (terms["coefficients sd"] != 1).any()
            )
            if not (constant and standard):
                decline("coefficients", "the step needs its prior to be standard normal")
        if "coefficients" not in claims:
            for role in ("amplitude", "length"):
                decline(role, "the step moves it only together with the coefficients")
        return claims, declined


class CurveStep(LikelihoodStep[CurveGraph]):
    """Samples the weights, concentration, curves and scales of one `CurveMixture`, or some of them.

    Labels are drawn inside the step and dropped again, so the graph stays continuous.
    """

    name = "curve_mixture"
    default_tune_steps = 100

    functions: int | None = None
    """If set, only so many of the basis functions are used, which is not exact."""

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> CurveGraph | None:
        """Our `CurveMixture`."""
        return CurveGraph(model, rv, point) if follows(rv, CurveMixture) else None

    def _values(self, decoded: Point) -> Point:
        """The components' roles: `decoded` where claimed, else as the graph has them."""
        return {
            role: np.array(decoded.get(role, self.terms[role]), float).reshape(
                self.terms[role].shape
            )
            for role in ROLES[1:]
        }

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """Flat curves. Even chains start with one, and odd chains with many at random heights.

        A fast wave would stay sliced into flat curves. So if the rows ask for short lengths, the
        chains start at those, and the odd ones with two curves that share the rows at random.
        """
        values, many = self._values(decoded), chain % 2 == 1
        slots, spread = len(values["sigma"]), self.observed.std() or 1.0
        x, rank = values["x"], np.arange(slots)
        if (
            x.std(0).all()
            and ((length := pilot_lengths(x, self.observed)) < _SHORT * x.std(0)).any()
        ):
            log_weights = np.where(rank < (2 if many else 1), 0.0, -12.0)
            return {
                "weights": log_weights - np.logaddexp.reduce(log_weights),
                "intercept": np.full(slots, self.observed.mean()),
                "sigma": np.full(slots, 0.5 * spread),
                "length": np.tile(length, (slots, 1)),
                "coefficients": 0 * values["coefficients"],
            }
        log_weights = np.where(rank < (8 if many else 1), 0.0, -12.0)
        return {
            "weights": log_weights - np.logaddexp.reduce(log_weights),
            "intercept": rng.choice(self.observed, slots),
            "sigma": np.where(log_weights < 0, values["sigma"], spread * (0.3 if many else 1)),
            "coefficients": 0 * values["coefficients"],
        }

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`."""
        graph, terms, values = self.graph, self.terms, self._values(decoded)
        basis, slots = basis_of(graph.rv).leading(self.functions), len(values["sigma"])
        design = design_of(basis, values["x"])
        values["coefficients"] = values["coefficients"][:, : self.functions].copy()
        self._centre, spread = values["intercept"], np.zeros(slots)
        if "intercept" in graph.claims:
            self._centre, spread = (
                np.array(terms[f"intercept {name}"], float).ravel() for name in ("centre", "sd")
            )
        targets = self.observed - self._centre[:, None]
        scales = np.column_stack([values[role] for role in _SCALES])
        if "coefficients" not in graph.claims:
            targets -= heights(
                design, *(values[r] for r in ("amplitude", "length", "coefficients"))
            )
            scales[:, AMPLITUDE] = 0.0
        laws = np.hstack([graph.laws(role, terms).reshape(slots, -1, 4) for role in _SCALES])
        held = np.where(laws[..., 0] == FIXED, scales, 0.0)
        alike = all((array == array[0]).all() for array in (targets, spread, laws, held))
        log_weights, process = graph.stick_state(terms, decoded)
        level = values["intercept"] - self._centre
        state = Curves(log_weights, scales, level, values["coefficients"], process)
        problem = Problem(design, targets, spread, laws, alike)
        self._chain = Chain(self.rng, graph.sticks(terms), problem, state)
        if first and self.searching:
            self._chain.scout()

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        states = self._chain.advance(draws, thin, self.tuning)
        coefficients = np.zeros((draws, *self.terms["coefficients"].shape))
        coefficients[..., : self.functions] = states.coefficients
        return stick_roles(states.log_weights, states.process) | {
            "sigma": states.scales[..., SIGMA],
            "amplitude": states.scales[..., AMPLITUDE],
            "length": states.scales[..., LENGTH:],
            "intercept": self._centre + states.level,
            "coefficients": coefficients,
        }
