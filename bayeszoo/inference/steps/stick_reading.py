"""Weights that come from sticks, with their concentration and discount, as a step reads them."""

from functools import partial

import numpy as np
from pytensor.graph.basic import Variable

from bayeszoo.inference.graph import Point, parents
from bayeszoo.inference.kernels.sticks import StickPrior
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.claims import ARITHMETIC, computed_by
from bayeszoo.inference.steps.reading import Offer, Part, Reading, close

PROCESS = ("alpha", "discount")


def _process(a: np.ndarray, b: np.ndarray) -> np.ndarray | None:
    """`(alpha, discount)` if these are the stick shapes of a Pitman-Yor process."""
    if not len(a) or not 0 < a[0] <= 1 or (alpha := b[0] - (1 - a[0])) <= 0:
        return None
    matches = close(a, a[0]) and close(b, alpha + (1 - a[0]) * np.arange(1, len(b) + 1))
    return np.array([alpha, 1 - a[0]]) if matches else None


def stick_roles(log_weights: np.ndarray, process: np.ndarray) -> Point:
    """A kernel's draws by role, for `Reading.encode`."""
    return {"weights": log_weights} | {role: process[..., i] for i, role in enumerate(PROCESS)}


class StickReading(Reading):
    """A reading with the roles weights, alpha and discount."""

    def weights(self, part: Part, leftover: bool = False) -> None:
        """Read the weights. With `leftover`, renormalised ones count too: the kernel then holds
        one weight more than there are slots.
        """
        self.terms["weights"] = part.value
        if (rv := self.source(part.value)) is None:
            return
        law = forms.stick_law(rv)
        judge = partial(self._weights_role, rv, law[2] if law else None, leftover)
        self.offers.append(Offer(rv, part.edges, judge, None))
        if law:
            self._sticks, self.terms["a"], self.terms["b"] = rv, *law[:2]
            shaping, edges = parents(self.model, *law[:2]), range(len(rv.owner.inputs))
            for parent in filter(shaping.__contains__, self.model.free_RVs):
                form = None
                if (own := forms.scalar_law(parent)) and self.value_of(
                    parent, self.origin
                ).size == 1:
                    self.terms[f"law of {parent.name}"], form = own
                judge = partial(self._process_role, parent, form)
                self.offers.append(Offer(parent, [(rv.owner, i) for i in edges], judge, "weights"))

    def _shapes(self, terms: Point) -> tuple[np.ndarray, np.ndarray]:
        shape = self.value_of(self._sticks, self.origin).shape
        a, b = (np.array(np.broadcast_to(terms[name], shape), float) for name in "ab")
        return a, b

    def _weights_role(
        self, rv: Variable, form: forms.Form | None, leftover: bool
    ) -> tuple[str, forms.Form | None]:
        if form is None or not computed_by(self.model, self.terms["weights"], ARITHMETIC):
            return "weights", None

        def gives_weights(value: np.ndarray, terms: Point, _: Point) -> bool:
            slots, weights = terms["weights"].size, np.exp(form.decode(value))
            kept = weights[:slots] / weights[:slots].sum()
            return len(weights) - slots in (0, leftover) and bool(
                np.allclose(terms["weights"].ravel(), kept, rtol=1e-9, atol=0)
            )

        return "weights", form if self.holds(rv, gives_weights) else None

    def _process_role(self, rv: Variable, form: forms.Form | None) -> tuple[str, forms.Form | None]:
        """Whether `rv` is the sticks' alpha or their discount."""
        if form is None or not all(
            computed_by(self.model, self.terms[n], ARITHMETIC) for n in "ab"
        ):
            return "", None

        def plays(which: int, value: np.ndarray, terms: Point, first: Point) -> bool:
            now, before = (_process(*self._shapes(t)) for t in (terms, first))
            if now is None or before is None:
                return False
            held = close(1 + now[1 - which], 1 + before[1 - which])
            return held and close(now[which], form.decode(value))

        for which, role in enumerate(PROCESS):
            if self.holds(rv, partial(plays, which)):
                return role, form
        return "", None

    def sticks(self, terms: Point) -> StickPrior:
        """The weights' prior, under the `given` terms."""
        free, laws = "weights" in self.claims, np.zeros((2, 3))
        a, b = self._shapes(terms) if free else np.zeros((2, 0))
        for which, role in enumerate(PROCESS):
            if role in self.claims:
                laws[which] = terms[f"law of {self.claims[role].rv.name}"].ravel()
        return StickPrior(a, b, laws, _process(a, b) is not None, free)

    def stick_state(self, terms: Point, decoded: Point) -> tuple[np.ndarray, np.ndarray]:
        """The log weights and `(alpha, discount)`: `decoded` where claimed, else from `terms`."""
        if "weights" not in self.claims:
            with np.errstate(divide="ignore"):
                return np.log(np.ravel(terms["weights"]).astype(float)), np.zeros(2)
        process = _process(*self._shapes(terms))
        process = np.zeros(2) if process is None else process
        for which, role in enumerate(PROCESS):
            if role in decoded:
                process[which] = decoded[role].item()
        return decoded["weights"], process
