"""Weights that groups draw around shared ones, with both concentrations, as a step reads them."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from scipy.special import log_softmax, softmax

from bayeszoo.distributions import LogGamma
from bayeszoo.inference.graph import Point, parents
from bayeszoo.inference.kernels.grouped.chain import Family
from bayeszoo.inference.kernels.grouped.franchise import WeightPrior, Weights
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.claims import ARITHMETIC, computed_by
from bayeszoo.inference.steps.reading import Offer, Reading, close, parts

_CONCENTRATIONS = {"alpha": "pi", "gamma": "beta"}  # and the weights that each one governs
_OPERATIONS = ARITHMETIC | {"Softmax"}


def by_group(weights: Variable) -> tuple[Variable, Variable] | None:
    """`(table, groups)` if these weights are `table[groups]`, one row of a matrix for each row."""
    node = weights.owner
    if node is None or not type(node.op).__name__.startswith("AdvancedSubtensor"):
        return None
    table, *indices = node.inputs
    if table.ndim != 2 or len(indices) != 1 or tuple(getattr(node.op, "idx_list", [0])) != (0,):
        return None
    (groups,) = indices
    return (table, groups) if groups.ndim == 1 and "int" in groups.dtype else None


def weight_roles(weights: Weights) -> Point:
    """A kernel's draws by role, for `Reading.encode`."""
    scalars = dict(zip(_CONCENTRATIONS, weights.concentrations.T, strict=True))
    return {"pi": weights.log_pi, "beta": weights.log_beta} | scalars


class GroupReading(Reading):
    """A reading with the roles pi, beta, alpha and gamma. A subclass adds those of its atoms."""

    @abstractmethod
    def family(self, terms: Point) -> Family:
        """How the kernels read the rows."""

    @abstractmethod
    def atoms(self, terms: Point, decoded: Point) -> tuple[np.ndarray, np.ndarray]:
        """The centres and spreads: `decoded` where claimed, else from `terms`."""

    @abstractmethod
    def atom_prior(self, terms: Point) -> Any:
        """The atoms' prior, under the `given` terms."""

    @abstractmethod
    def atom_roles(self, centre: np.ndarray, spread: np.ndarray, /) -> Point:
        """A kernel's draws by role, for `encode`."""

    @abstractmethod
    def scattered(
        self, rng: np.random.Generator, rows: np.ndarray, atoms: tuple[Any, Any], many: bool
    ) -> Point:
        """Starting atoms by role: a broad one first, or `many` narrow ones at random rows."""

    def describe_weights(self) -> None:
        """Read the likelihood's first parameter, which `by_group` must recognise."""
        weights = parts(self.rv)[0]
        found = by_group(weights.value)
        assert found is not None
        self.terms["pi"], self.terms["groups"] = found
        if (rv := self.source(self.terms["pi"])) is None:
            return

        def gives_pi(value: np.ndarray, terms: Point, _: Point) -> bool:
            return value.shape == terms["pi"].shape and close(terms["pi"], softmax(value, axis=-1))

        self._offer_masses("pi", rv, weights.edges, "pi", gives_pi, None)

    def _offer_masses(
        self,
        role: str,
        rv: Variable,
        edges: Any,
        term: str,
        test: Callable[[np.ndarray, Point, Point], bool],
        under: str | None,
    ) -> None:
        """Offer log gamma variables as weights, and then the variables behind their shapes."""
        shapes = f"{role} shapes"
        known = forms.follows(rv, LogGamma) and shapes not in self.terms
        if known:
            given = forms.parameters(rv)[0]
            known = all(given.type.broadcastable[:-1])  # every group has the same prior

        def judge() -> tuple[str, forms.Form | None]:
            plain = known and computed_by(self.model, self.terms[term], _OPERATIONS)
            return role, forms.Plain() if plain and self.holds(rv, test) else None

        self.offers.append(Offer(rv, edges, judge, under))
        if not known:
            return
        self.terms[shapes] = pt.full(rv.shape[-1:], given.ravel())
        uses = [(rv.owner, i) for i in range(len(rv.owner.inputs))]

        def gives_beta(value: np.ndarray, terms: Point, first: Point) -> bool:
            alike = value.shape == terms[shapes].shape
            return alike and close(terms[shapes], first[shapes].sum() * softmax(value))

        for parent in filter(parents(self.model, given).__contains__, self.model.free_RVs):
            if role == "pi" and self.value_of(parent, self.origin).size > 1:
                self._offer_masses("beta", parent, uses, shapes, gives_beta, role)
            else:
                if law := forms.scalar_law(parent):
                    self.terms[f"law of {parent.name}"] = law[0]
                judge_scale = partial(self._concentration, parent, law and law[1], role)
                self.offers.append(Offer(parent, uses, judge_scale, role))

    def _concentration(
        self, rv: Variable, form: forms.Form | None, governed: str
    ) -> tuple[str, forms.Form | None]:
        """Whether `rv` is the sum of the `governed` weights' shapes, and changes nothing else."""
        shapes, role = f"{governed} shapes", "alpha" if governed == "pi" else "gamma"
        if form is None or not computed_by(self.model, self.terms[shapes], _OPERATIONS):
            return role, None

        def scales(value: np.ndarray, terms: Point, first: Point) -> bool:
            base = first[shapes] / first[shapes].sum()
            return value.size == 1 and close(terms[shapes], form.decode(value).item() * base)

        return role, form if self.holds(rv, scales) else None

    def groups(self, terms: Point, rows: int) -> np.ndarray:
        """Each row's group, checked, since a kernel would read out of bounds without a word."""
        groups, count = terms["groups"], len(terms["pi"])
        if len(groups) != rows or not ((-count <= groups) & (groups < count)).all():
            raise ValueError(f"Each row of {self.rv.name} needs a group index below {count}.")
        return groups.astype(np.int64) % count

    def weight_prior(self, terms: Point) -> WeightPrior:
        """The weights' prior, under the `given` terms."""
        laws, free_beta = np.zeros((2, 3)), "beta" in self.claims
        for which, role in enumerate(_CONCENTRATIONS):
            if role in self.claims:
                laws[which] = terms[f"law of {self.claims[role].rv.name}"].ravel()
        shapes = terms["beta shapes"] if free_beta else np.ones(terms["pi"].shape[1])
        return WeightPrior(shapes / shapes.sum(), laws, free_beta, "pi" in self.claims)

    def weight_state(self, terms: Point, decoded: Point) -> Weights:
        """The weights and concentrations: `decoded` where claimed, else from `terms`."""
        concentrations, unread = np.ones(2), np.ones(terms["pi"].shape[1])
        for which, (role, governed) in enumerate(_CONCENTRATIONS.items()):
            held = terms.get(f"{governed} shapes", unread).sum()
            concentrations[which] = decoded[role].item() if role in decoded else held
        with np.errstate(divide="ignore"):
            logs = {"beta": np.log(terms.get("pi shapes", unread)), "pi": np.log(terms["pi"])}
        log_beta, log_pi = (
            np.array(log_softmax(decoded.get(role, held), axis=-1), float, order="C")
            for role, held in logs.items()
        )
        return Weights(log_beta, log_pi, concentrations)
