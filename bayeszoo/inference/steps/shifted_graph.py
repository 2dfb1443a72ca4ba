"""Which variables of a shifted mixture the kernels may sample, and the problem that they pose."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayeszoo.distributions import Smooth
from bayeszoo.inference.graph import Point, parents, point_function
from bayeszoo.inference.kernels.shifted.strata import number_alike
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.claims import ARITHMETIC, computed_by
from bayeszoo.inference.steps.likelihood_step import whole_repeats
from bayeszoo.inference.steps.reading import Offer, Part, close, parts
from bayeszoo.inference.steps.stick_reading import StickReading

_INDEXING = ARITHMETIC | {"AdvancedSubtensor", "AdvancedSubtensor1"}


class ShiftedGraph(StickReading):
    """Its roles are mu, sigma, drift, spread, and for each effect NAME: 'effect NAME',
    'amplitude NAME' and 'length NAME'.

    An effect is a Normal or Smooth variable of which each row's shift takes one element.
    """

    def describe(self) -> None:
        """See `Reading.describe`."""
        weights, mu, sigma, shift, drift, basis, log, repeats = parts(self.rv)
        self.log = bool(log.value.data)
        self.weights(weights)
        self.positive("sigma", sigma)
        self.normal("mu", mu)
        if (rv := self.normal("drift", drift)) is not None:
            self._scale("spread", parts(rv)[1], under="drift")
        # Terms by row are kept apart, since judging a claim evaluates all the others many times.
        self._by_row = {"shift": shift.value, "basis": basis.value, "repeats": repeats.value}
        self._shift, self._basis, self._repeats = (
            point_function(self.model, {n: v}) for n, v in self._by_row.items()
        )
        for rv in filter(parents(self.model, shift.value).__contains__, self.model.free_RVs):
            role, known = f"effect {rv.name}", self._describe_prior(rv)
            judge = partial(self._effect_role, role, rv if known else None)
            self.offers.insert(0, Offer(rv, shift.edges, judge, None))

    def _scale(self, role: str, part: Part, under: str) -> None:
        """A hyperparameter, if it is one number for all the elements."""
        if all(part.value.type.broadcastable):
            self.positive(role, part, under)

    def _describe_prior(self, rv: Variable) -> bool:
        name, terms, given = rv.name, self.terms, parts(rv)
        if forms.follows(rv, Smooth):
            terms[f"points {name}"], terms[f"nugget {name}"] = given[0].value, given[3].value
            self._scale(f"amplitude {name}", given[1], f"effect {name}")
            self._scale(f"length {name}", given[2], f"effect {name}")
        elif forms.follows(rv, pm.Normal):
            for what, part in zip(("centre", "sd"), given, strict=True):
                terms[f"{what} {name}"] = pt.full(rv.shape, part.value)
            self._scale(f"amplitude {name}", given[1], f"effect {name}")
        return forms.follows(rv, Smooth) or forms.follows(rv, pm.Normal)

    def _with(self, point: Point, rv: Variable, values: np.ndarray | float) -> np.ndarray:
        """Each row's shift at `point`, but with `rv`'s elements set to `values`."""
        shape = self.value_of(rv, self.origin).shape
        value = np.broadcast_to(values, int(np.prod(shape))).reshape(shape).astype(float)
        return self._shift(point | {self.model.rvs_to_values[rv].name: value})["shift"]

    def _term(self, rv: Variable) -> tuple[np.ndarray, np.ndarray]:
        """By row, the element of `rv` that the shift takes and its factor, if `rv` is an effect."""
        point, size = self.origin, self.value_of(rv, self.origin).size
        base = self._with(point, rv, 0.0)
        factor, numbered = (self._with(point, rv, values) - base for values in (1, np.arange(size)))
        with np.errstate(all="ignore"):
            index = np.nan_to_num(np.rint(numbered / factor))
        return index.clip(0, size - 1).astype(np.int64), factor

    def _effect_role(self, role: str, rv: Variable | None) -> tuple[str, forms.Form | None]:
        if rv is None or not computed_by(self.model, self._by_row["shift"], _INDEXING):
            return role, None
        # The term found at the origin must hold wherever the other variables are.
        (index, factor), rng = self._term(rv), np.random.default_rng(0)
        point = self.random_point(rng)
        values = rng.standard_normal(self.value_of(rv, point).size)
        base = self._with(point, rv, 0.0)
        linear = close(self._with(point, rv, values), base + factor * values[index])
        return role, forms.Plain() if linear else None

    @property
    def effects(self) -> dict[str, Variable]:
        """The claimed effects by name, in the model's order."""
        return {rv.name: rv for rv in self.model.free_RVs if f"effect {rv.name}" in self.claims}

    @property
    def self_contained(self) -> bool:
        """See `Reading.self_contained`."""
        claimed = {rv for rv, _ in self.claims.values()}
        return super().self_contained and parents(self.model, *self._by_row.values()) <= claimed

    def given(self, point: Point) -> Point:
        """Also each row's stratum and repeats, and by stratum the basis, the shift with the claimed
        effects at 0, and each effect's element and factor.
        """
        held, rows = self.held(point), self.observed().size
        by_row = self._shift(held)
        for name, rv in self.effects.items():
            by_row[f"element {name}"], by_row[f"factor {name}"] = self._term(rv)
        basis = self._basis(held)["basis"]
        basis = np.broadcast_to(basis, (rows, basis.shape[-1]))
        stratum, examples = number_alike([*basis.T, *by_row.values()], rows)
        by_stratum = {name: np.broadcast_to(v, rows)[examples] for name, v in by_row.items()}
        own = {"stratum": stratum, "repeats": whole_repeats(self._repeats(held)["repeats"], rows)}
        return super().given(point) | by_stratum | {"basis": basis[examples]} | own
