"""A reading whose step can only move its main variables all together."""

from collections.abc import Callable
from functools import cached_property

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.reading import Claim, Offer, Part, Reading
from bayeszoo.inference.steps.sums import bare


class WholeReading(Reading):
    """It claims nothing unless it can claim every role of its `core`."""

    @cached_property
    def core(self) -> set[str]:
        """The roles that were `required`."""
        return set()

    def required(
        self,
        role: str,
        part: Part,
        prior: Callable[[Variable], tuple[Variable, ...] | None],
        form: forms.Form,
    ) -> None:
        """Offer a part that is not empty, if `prior` gives its scalars; they are 'ROLE prior'."""
        if part.value.type.shape == (0,):
            return
        self.core.add(role)
        if (rv := bare(part.value)) in self.model.free_RVs:
            if (given := prior(rv)) is not None:
                self.terms[f"{role} prior"] = pt.stack([term.sum() for term in given])
            known = None if given is None else form
            self.offers.append(Offer(rv, part.edges, lambda: (role, known), None))

    def decide(self) -> tuple[dict[str, Claim], dict[str, str]]:
        """See `Reading.decide`."""
        claims, declined = super().decide()
        if self.core <= claims.keys():
            return claims, declined
        reason = f"it moves only together with the {min(self.core - claims.keys())}"
        return {}, {rv.name: reason for rv, _ in claims.values()} | declined
