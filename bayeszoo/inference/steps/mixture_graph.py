"""Which variables of a Gaussian mixture the kernels may sample, and the priors that they need."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayeszoo.inference.graph import Edge, Point, parents, point_function
from bayeszoo.inference.kernels import laws
from bayeszoo.inference.kernels.linalg import make_layout
from bayeszoo.inference.kernels.mixture.chain import labels_suffice
from bayeszoo.inference.kernels.mixture.state import AtomPrior, Mixture
from bayeszoo.inference.kernels.sticks import StickPrior
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.claims import (
    ARITHMETIC,
    POWERS,
    REARRANGING,
    computed_by,
    objection,
)
from bayeszoo.inference.steps.mixture_likelihood import Likelihood

PROCESS = ("alpha", "discount")
_UNKNOWN = "the step does not know its prior, or how the likelihood uses it"


class Claim(NamedTuple):
    """A variable that the step samples."""

    rv: Variable
    form: forms.Form


def _close(first: np.ndarray | float, second: np.ndarray | float) -> bool:
    return bool(np.allclose(first, second, rtol=1e-9, atol=1e-12 * np.max(np.abs(second))))


def _process(a: np.ndarray, b: np.ndarray) -> np.ndarray | None:
    """`(alpha, discount)` if these are the stick shapes of a Pitman-Yor process."""
    if not len(a) or not 0 < a[0] <= 1 or (alpha := b[0] - (1 - a[0])) <= 0:
        return None
    matches = _close(a, a[0]) and _close(b, alpha + (1 - a[0]) * np.arange(1, len(b) + 1))
    return np.array([alpha, 1 - a[0]]) if matches else None


class MixtureGraph:
    """One mixture likelihood and the variables behind it.

    `claims` maps the roles weights, alpha, discount, mean and cov to the variables that the step
    may sample; `declined` says why not, for others.
    """

    def __init__(self, model: pm.Model, rv: Variable, likelihood: Likelihood, point: Point) -> None:
        self.model, self.likelihood = model, likelihood
        self._origin = {name: np.zeros_like(value) for name, value in point.items()}
        self._terms = {role: getattr(likelihood, role).value for role in ("weights", "mean", "cov")}
        self._sources = {
            role: found.pop()
            for role, term in self._terms.items()
            if len(found := parents(model, term)) == 1
        }
        self._forms: dict[str, forms.Form] = {}
        self._collect_priors()
        self._evaluate = point_function(model, self._terms)
        self._observed = point_function(model, {"rows": model.rvs_to_values[rv]})
        self._columns = slice(-1, None) if rv.owner.op.ndim_supp else slice(0)
        self.claims, self.declined, self._linked = self._decide()

    def _collect_priors(self) -> None:
        """Add the parameters of each prior that the kernels know to the terms read."""
        terms, sources = self._terms, self._sources
        if "weights" in sources and (sticks := forms.stick_law(sources["weights"])):
            terms["a"], terms["b"], self._forms["weights"] = sticks
            for rv in parents(self.model, terms["a"], terms["b"]):
                if (law := forms.scalar_law(rv)) and self._value(rv, self._origin).size == 1:
                    terms[f"law of {rv.name}"], self._forms[f"of {rv.name}"] = law
        if (rv := sources.get("mean")) is not None:
            if forms.follows(rv, pm.Normal):
                centre, sd = forms.parameters(rv)
                terms["variances"] = pt.full(rv.shape, sd**2)
            elif forms.follows(rv, pm.MvNormal):
                centre, terms["spread"] = forms.parameters(rv)
            if {"variances", "spread"} & terms.keys():
                terms["centre"], terms["mean variable"] = pt.full(rv.shape, centre), rv
        if (rv := sources.get("cov")) is not None:
            if forms.follows(rv, pm.Wishart):
                terms["nu"], terms["wishart factor"] = forms.parameters(rv)
            elif law := forms.scalar_law(rv):
                terms["cov law"], self._forms["cov"] = law

    def _value(self, rv: Variable, point: Point) -> np.ndarray:
        return point[self.model.rvs_to_values[rv].name]

    def rows(self) -> np.ndarray:
        """The observed table, (row, column)."""
        rows = self._observed({})["rows"]
        return rows.reshape(-1, *(rows.shape[self._columns] or (1,))).astype(float)

    def _read(self, point: Point) -> Point | None:
        """The terms in the kernels' shapes; None if the parameters vary from row to row."""
        terms = self._evaluate(point)
        slots, columns = terms["weights"].shape[-1], terms["mean"].shape[-1]
        width = terms["cov"].shape[-1]
        shapes = {
            "weights": (slots,),
            "mean": (slots, columns),
            "cov": (slots, columns // width, width, width),
        }
        for role, shape in shapes.items():
            core = terms[role].shape[-len(shape) :]
            if terms[role].size != np.prod(core):
                return None
            terms[role] = np.broadcast_to(terms[role].reshape(core), shape)
        vectors, matrices = shapes["cov"][:3], shapes["cov"]
        terms["mean"] = terms["mean"].reshape(vectors)
        if "centre" in terms and terms["centre"].size == slots * columns:
            terms["centre"] = terms["centre"].reshape(vectors)
            if "variances" in terms:
                terms["spread"] = terms["variances"].reshape(*vectors, 1) * np.eye(width)
            elif terms["spread"].shape[-1] == width == columns:
                terms["spread"] = np.broadcast_to(
                    terms["spread"].reshape(-1, *matrices[1:]), matrices
                )
            else:
                del terms["centre"]
        else:
            terms.pop("centre", None)
        if "a" in terms:
            sticks = self._value(self._sources["weights"], point).shape
            terms["a"], terms["b"] = (np.broadcast_to(terms[name], sticks) for name in "ab")
        return terms

    def _holds(self, rv: Variable, test: Callable[[np.ndarray, Point, Point], bool]) -> bool:
        """Whether `test(value, terms, first terms)` passes as `rv` alone takes random values."""
        rng = np.random.default_rng(0)
        point = {
            name: (0.5 * rng.standard_normal(value.shape)).astype(value.dtype)
            for name, value in self._origin.items()
        }
        name, first = self.model.rvs_to_values[rv].name, None
        for _ in range(2):
            point[name] = np.asarray(0.5 * rng.standard_normal(point[name].shape))
            terms = self._read(point)
            if terms is None or not test(point[name], terms, first := first or terms):
                return False
        return True

    def _decide(self) -> tuple[dict[str, Claim], dict[str, str], bool]:
        model, likelihood, sources = self.model, self.likelihood, self._sources
        claims: dict[str, Claim] = {}
        declined: dict[str, str] = {}

        def claim(
            role: str, rv: Variable, form: forms.Form | None, edges: Collection[Edge]
        ) -> None:
            if reason := objection(model, rv, edges) or (_UNKNOWN if form is None else None):
                declined[rv.name] = reason
            elif form is not None:
                claims[role] = Claim(rv, form)

        if (terms := self._read(self._origin)) is None:
            return claims, declined, False
        if (rv := sources.get("weights")) is not None:
            claim("weights", rv, self._weights_form(rv), likelihood.weights.edges)
        if "weights" in claims:
            prior = sources["weights"].owner
            for rv in parents(model, self._terms["a"], self._terms["b"]):
                role = self._process_role(rv)
                form = self._forms[f"of {rv.name}"] if role else None
                claim(role, rv, form, [(prior, i) for i in range(len(prior.inputs))])
        normal_mean = "centre" in terms and self._is_mean(sources["mean"])
        if (rv := sources.get("mean")) is not None:
            claim("mean", rv, forms.Plain() if normal_mean else None, likelihood.mean.edges)
        linked = False
        if (rv := sources.get("cov")) is not None:
            linked = normal_mean and self._scales_mean(rv)
            spread = [(sources["mean"].owner, 3)] if linked else []
            claim("cov", rv, self._cov_form(rv, terms["cov"].shape), likelihood.cov.edges + spread)
        resolution = np.broadcast_to(likelihood.resolution, terms["mean"][0].size)
        if not labels_suffice(resolution.reshape(terms["mean"].shape[1:])) and not (
            "mean" in claims and "weights" in claims and len(terms["a"]) < len(terms["weights"])
        ):
            reason = "with several rounded columns the step needs both the weights and the means"
            return {}, {item.rv.name: reason for item in claims.values()} | declined, False
        return claims, declined, linked and "cov" in claims

    def _weights_form(self, rv: Variable) -> forms.Form | None:
        form = self._forms.get("weights")
        if form is None or not computed_by(self.model, self._terms["weights"], ARITHMETIC):
            return None

        def gives_weights(value: np.ndarray, terms: Point, _: Point) -> bool:
            # One stick too many is fine if the weights are renormalised.
            slots, weights = len(terms["weights"]), np.exp(form.decode(value))
            kept = weights[:slots] / weights[:slots].sum()
            return len(weights) - slots in (0, 1) and bool(
                np.allclose(terms["weights"], kept, rtol=1e-9, atol=0)
            )

        return form if self._holds(rv, gives_weights) else None

    def _process_role(self, rv: Variable) -> str:
        """Whether `rv` is the sticks' alpha, their discount, or neither ('')."""
        form = self._forms.get(f"of {rv.name}")
        if form is None or not all(
            computed_by(self.model, self._terms[n], ARITHMETIC) for n in "ab"
        ):
            return ""
        for which, role in enumerate(PROCESS):

            def plays(value: np.ndarray, terms: Point, first: Point, which: int = which) -> bool:
                now, before = (_process(t["a"], t["b"]) for t in (terms, first))
                if now is None or before is None:
                    return False
                return _close(now[which], form.decode(value)) and _close(
                    1 + now[1 - which], 1 + before[1 - which]
                )

            if self._holds(rv, plays):
                return role
        return ""

    def _is_mean(self, rv: Variable) -> bool:
        return computed_by(self.model, self._terms["mean"], REARRANGING) and self._holds(
            rv, lambda _, terms, __: _close(terms["mean"].ravel(), terms["mean variable"].ravel())
        )

    def _scales_mean(self, rv: Variable) -> bool:
        """Whether the means' prior covariance is the components' own over some kappa."""
        spread = self._sources["mean"].owner.inputs[3]
        if rv not in parents(self.model, spread) or not computed_by(self.model, spread, POWERS):
            return False

        def proportional(_: np.ndarray, terms: Point, first: Point) -> bool:
            kappa = first["cov"][..., :1, :1] / first["spread"][..., :1, :1]
            return _close(terms["spread"] * kappa, terms["cov"])

        return self._holds(rv, proportional)

    def _cov_form(self, rv: Variable, shape: tuple[int, ...]) -> forms.Form | None:
        candidates: list[forms.Form] = []
        if forms.follows(rv, pm.Wishart):
            candidates = [forms.Precision(shape[-1])] * (
                self._value(rv, self._origin).shape[-1] == shape[-1] * (shape[-1] + 1) // 2
            )
        elif isinstance(law := self._forms.get("cov"), forms.Positive) and shape[-1] == 1:
            candidates = [replace(law, power=power) for power in (0.5, 1.0, -1.0)]
        for form in candidates:

            def gives_cov(
                value: np.ndarray, terms: Point, _: Point, form: forms.Form = form
            ) -> bool:
                cov = form.decode(value)
                sized = cov.size in (terms["cov"].size, terms["cov"][0].size)
                return sized and _close(terms["cov"], cov.reshape(-1, *shape[1:]))

            if computed_by(self.model, self._terms["cov"], POWERS) and self._holds(rv, gives_cov):
                return form
        return None

    def recheck(self) -> None:
        """Refuse to go on if the model was edited in a way that voids a claim."""
        claims, declined, linked = self._decide()
        for role, (rv, _) in self.claims.items():
            if role not in claims or linked != self._linked:
                reason = declined.get(rv.name, "its prior is no longer the same")
                raise ValueError(
                    f"The model changed after its steps were found, and {rv.name} can no longer be "
                    f"sampled by them ({reason}); call steps_for again."
                )

    @property
    def self_contained(self) -> bool:
        """Whether no other step's variable affects this one."""
        return parents(self.model, *self._terms.values()) <= {rv for rv, _ in self.claims.values()}

    def priors(self, point: Point) -> tuple[StickPrior, AtomPrior, Mixture]:
        """The priors at `point`, and the parameters that the step does not sample."""
        claims = self.claims
        own = [self.model.rvs_to_values[rv].name for rv, _ in claims.values()]
        # The step's own variables stay at the origin, so that no rounding error depends on them.
        terms = self._read(self._origin | {n: v for n, v in point.items() if n not in own})
        assert terms is not None
        a, b = (np.array(terms[n] if "weights" in claims else [], dtype=float) for n in "ab")
        process, process_laws = _process(a, b), np.zeros((2, 3))
        for which, role in enumerate(PROCESS):
            if role in claims:
                process_laws[which] = terms[f"law of {claims[role].rv.name}"].ravel()
        sticks = StickPrior(a, b, process_laws, process is not None, "weights" in claims)
        with np.errstate(divide="ignore"):
            log_weights = np.log(terms["weights"]) if not sticks.free else np.zeros(len(a) + 1)
        mean, cov = (np.array(terms[role], dtype=float, order="C") for role in ("mean", "cov"))
        state = Mixture(log_weights, mean, cov, np.zeros(2) if process is None else process)
        return sticks, self._atom_prior(terms, state), state

    def _atom_prior(self, terms: Point, state: Mixture) -> AtomPrior:
        slots, blocks, width = state.mean.shape
        free_mean, free_cov, linked = "mean" in self.claims, "cov" in self.claims, self._linked
        centre, spread, psi = np.zeros_like(state.mean), *np.zeros((2, *state.cov.shape))
        kappa, nu = np.zeros((2, slots, blocks))
        cov_laws, power, wishart = np.zeros((slots, blocks, 3)), 1.0, False
        if free_mean or linked:
            centre[:] = terms["centre"]
            if linked:
                kappa[:] = terms["cov"][..., 0, 0] / terms["spread"][..., 0, 0]
            else:
                spread[:] = terms["spread"]
        shared = bool((state.cov == state.cov[0]).all())
        if free_cov:
            rv, form = self.claims["cov"]
            shared = form.decode(self._value(rv, self._origin)).size < state.cov.size
            if isinstance(form, forms.Positive):
                cov_laws[:], power = terms["cov law"].reshape(-1, blocks, 3), form.power
                family, first, second = np.moveaxis(cov_laws, -1, 0)
                if wishart := (family[0, 0], power) in ((laws.INVERSE_GAMMA, 1), (laws.GAMMA, -1)):
                    nu[:], psi[..., 0, 0] = 2 * first, 2 * second**power
            else:
                factor, wishart = terms["wishart factor"], True
                nu[:] = terms["nu"].reshape(-1, 1)
                psi[:] = np.linalg.inv(factor @ factor.mT).reshape(-1, 1, width, width)
        arrays = (centre, kappa, spread, nu, psi, cov_laws)
        movable = free_mean and (free_cov or shared)
        return AtomPrior(
            make_layout(blocks, width),
            *arrays,
            power=power,
            linked=linked,
            wishart=wishart,
            shared=shared,
            free_mean=free_mean,
            free_cov=free_cov,
            conjugate=bool(
                free_mean and linked and wishart and not shared and np.ptp(nu) == np.ptp(kappa) == 0
            ),
            movable=movable,
            exchangeable=movable and all((array == array[0]).all() for array in arrays),
        )
