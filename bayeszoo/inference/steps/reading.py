"""A likelihood as a step reads it: the terms it needs, and the variables that it may sample."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayeszoo.inference.graph import Edge, Point, parents, point_function
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.claims import POWERS, REARRANGING, computed_by, objection

_UNKNOWN = "the step does not know its prior, or how the likelihood uses it"


class Part(NamedTuple):
    """An expression, and the inputs of the graph's nodes at which it is used."""

    value: Variable
    edges: list[Edge]


def parts(rv: Variable) -> list[Part]:
    """The parameters of `rv`'s distribution, in the order of `forms.parameters`."""
    first = len(rv.owner.inputs) - len(given := forms.parameters(rv))
    return [Part(value, [(rv.owner, first + i)]) for i, value in enumerate(given)]


class Claim(NamedTuple):
    """A variable that the step samples."""

    rv: Variable
    form: forms.Form


class Offer(NamedTuple):
    """A variable that the step could sample, if its uses at `edges` are its only ones."""

    rv: Variable
    edges: Collection[Edge]
    judge: Callable[[], tuple[str, forms.Form | None]]  # its role, and its form if it has one
    under: str | None  # the role that must be claimed first, if this is a parameter of its prior


def close(first: np.ndarray | float, second: np.ndarray | float) -> bool:
    """Whether two terms agree up to rounding."""
    return bool(np.allclose(first, second, rtol=1e-9, atol=1e-12 * np.max(np.abs(second))))


class Reading(ABC):
    """A subclass's `describe` names each part of the likelihood as a role, and offers its variable.

    Attributes
    ----------
    terms
        The expressions that the step reads, by name.
    claims
        The variables that the step may sample, by role. Every other role is held where it is.
    declined
        Why not, for the others.
    """

    def __init__(self, model: pm.Model, rv: Variable, point: Point) -> None:
        self.model, self.rv = model, rv
        self.origin = {name: np.zeros_like(value) for name, value in point.items()}
        self.terms: dict[str, Variable] = {}
        self.offers: list[Offer] = []
        self.describe()
        self._evaluate = point_function(model, self.terms)
        self._observed = point_function(model, {"observed": model.rvs_to_values[rv]})
        self.claims, self.declined = self.decide()

    @abstractmethod
    def describe(self) -> None:
        """Fill `terms` and `offers`."""

    def observed(self) -> np.ndarray:
        """The data as they now stand."""
        return self._observed({})["observed"]

    def read(self, point: Point) -> Point | None:
        """The terms at `point`; None if the step cannot work with their shapes."""
        return self._evaluate(point)

    def source(self, expression: Variable) -> Variable | None:
        """The free variable that `expression` reads, if there is just one."""
        found = parents(self.model, expression)
        return found.pop() if len(found) == 1 else None

    def value_of(self, rv: Variable, point: Point) -> np.ndarray:
        """`rv`'s unconstrained value."""
        return point[self.model.rvs_to_values[rv].name]

    def random_point(self, rng: np.random.Generator) -> Point:
        """Unconstrained values near the origin."""
        return {
            name: np.asarray(0.5 * rng.standard_normal(value.shape), value.dtype)
            for name, value in self.origin.items()
        }

    def holds(self, rv: Variable, test: Callable[[np.ndarray, Point, Point], bool]) -> bool:
        """Whether `test(value, terms, first terms)` passes as `rv` alone takes random values."""
        rng = np.random.default_rng(0)
        point = self.random_point(rng)
        name, first = self.model.rvs_to_values[rv].name, None
        for _ in range(2):
            point[name] = np.asarray(0.5 * rng.standard_normal(point[name].shape))
            terms = self.read(point)
            if terms is None or not test(point[name], terms, first := first or terms):
                return False
        return True

    def offer(
        self,
        role: str,
        part: Part,
        candidates: Sequence[forms.Form],
        operations: Collection[str] = REARRANGING,
        under: str | None = None,
    ) -> None:
        """Read `part` as `role`, and offer its variable under the first form that decodes to it."""
        self.terms[role] = part.value
        if (rv := self.source(part.value)) is None:
            return

        def fits(form: forms.Form) -> bool:
            def decodes(value: np.ndarray, terms: Point, _: Point) -> bool:
                decoded = np.ravel(form.decode(value))
                return decoded.size == terms[role].size and close(terms[role].ravel(), decoded)

            return computed_by(self.model, part.value, operations) and self.holds(rv, decodes)

        self.offers.append(
            Offer(rv, part.edges, lambda: (role, next(filter(fits, candidates), None)), under)
        )

    def positive(self, role: str, part: Part, under: str | None = None) -> None:
        """A positive part, such as a scale, whose variable may also be its square or precision."""
        rv, candidates = self.source(part.value), []
        if rv is not None and (law := forms.scalar_law(rv)):
            self.terms[f"{role} law"] = law[0]
            candidates = [replace(law[1], power=power) for power in (1.0, 2.0, -2.0)]
        self.offer(role, part, candidates, POWERS, under)

    def laws(self, role: str, terms: Point) -> np.ndarray:
        """A `positive` role's priors for `laws.log_powered`, (element, 4); FIXED if unclaimed."""
        laws = np.zeros((terms[role].size, 4))
        if role in self.claims and isinstance(form := self.claims[role].form, forms.Positive):
            laws[:, :3], laws[:, 3] = terms[f"{role} law"].reshape(-1, 3), form.power
        return laws

    def normal(self, role: str, part: Part) -> Variable | None:
        """A real part. If its variable is Normal, return it and read 'ROLE centre', 'ROLE sd'."""
        rv = self.source(part.value)
        if is_normal := rv is not None and forms.follows(rv, pm.Normal):
            for name, value in zip(("centre", "sd"), forms.parameters(rv), strict=True):
                self.terms[f"{role} {name}"] = pt.full(rv.shape, value)
        self.offer(role, part, [forms.Plain()] * is_normal)
        return rv if is_normal else None

    def decide(self) -> tuple[dict[str, Claim], dict[str, str]]:
        """`claims` and `declined`, for the graph as it now stands."""
        claims: dict[str, Claim] = {}
        declined: dict[str, str] = {}
        for rv, edges, judge, under in self.offers if self.read(self.origin) else ():
            if under is None or under in claims:
                role, form = judge()
                if (reason := objection(self.model, rv, edges)) or form is None:
                    declined[rv.name] = reason or _UNKNOWN
                else:
                    claims[role] = Claim(rv, form)
        return claims, declined

    def recheck(self) -> None:
        """Refuse to go on if the model was edited in a way that voids a claim."""
        claims, declined = self.decide()
        for role, (rv, _) in self.claims.items():
            if role not in claims:
                reason = declined.get(rv.name, "its prior is no longer the same")
                raise ValueError(
                    f"The model changed after its steps were found, and {rv.name} can no longer be "
                    f"sampled by them ({reason}); call steps_for again."
                )

    @property
    def self_contained(self) -> bool:
        """Whether no other step's variable affects this one."""
        return parents(self.model, *self.terms.values()) <= {rv for rv, _ in self.claims.values()}

    def held(self, point: Point) -> Point:
        """`point` with the step's own variables at the origin, so that no rounding follows them."""
        own = [self.model.rvs_to_values[rv].name for rv, _ in self.claims.values()]
        return self.origin | {name: value for name, value in point.items() if name not in own}

    def given(self, point: Point) -> Point:
        """The terms with the other steps' variables at `point`."""
        terms = self.read(self.held(point))
        assert terms is not None
        return terms

    def decode(self, point: Point) -> Point:
        """The claimed roles' values, as kernels hold them."""
        return {
            role: form.decode(self.value_of(rv, point)) for role, (rv, form) in self.claims.items()
        }

    def encode(self, draws: Point) -> Point:
        """From roles to the claimed variables' unconstrained values; draws along the first axis."""
        values = {}
        for role, (rv, form) in self.claims.items():
            shape = len(draws[role]), *self.value_of(rv, self.origin).shape
            values[self.model.rvs_to_values[rv].name] = form.encode(draws[role]).reshape(shape)
        return values
