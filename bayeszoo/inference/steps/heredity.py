"""The step for a regression with switched main effects and interactions."""

from typing import ClassVar

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from bayeszoo.distributions import Interactions
from bayeszoo.distributions.interactions import Terms
from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.heredity.chain import Outcome, Plan, advance
from bayeszoo.inference.kernels.heredity.columns import Design, empty_columns
from bayeszoo.inference.kernels.heredity.moves import Choice
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep
from bayeszoo.inference.steps.reading import parts
from bayeszoo.inference.steps.sums import bare
from bayeszoo.inference.steps.whole_reading import WholeReading

_SWITCHES = ("factors", "gene pairs", "exposure pairs")
_COEFFICIENTS = ("intercept", "slopes", "effects", "interactions")


def _shared_chance(rv: Variable) -> tuple[Variable, ...] | None:
    given = forms.parameters(rv) if forms.follows(rv, pm.Bernoulli) else None
    return given if given and all(given[0].type.broadcastable) else None


class HeredityGraph(WholeReading):
    """Roles: the `_SWITCHES` and `_COEFFICIENTS`, each switch's 'ROLE chance', and 'sigma'."""

    def describe(self) -> None:
        """See `Reading.describe`."""
        given = parts(self.rv)
        for role, part in zip(_SWITCHES, given, strict=False):
            self.required(role, part, _shared_chance, forms.Plain())
            if f"{role} prior" in self.terms:
                self.positive(f"{role} chance", parts(bare(part.value))[0], under=role)
        for role, part in zip(_COEFFICIENTS, given[3:], strict=False):
            self.required(role, part, forms.centred_normal, forms.Plain())
        self.positive("sigma", given[7], under="factors")
        self.terms |= {
            n: p.value for n, p in zip(("covariates", "x", "offset"), given[8:], strict=False)
        }
        *layout, self.heredity, self.binary = (part.value.data for part in given[11:])
        self.layout = Terms(*layout)


class HeredityStep(LikelihoodStep[HeredityGraph]):
    """Samples the switches and coefficients of `Interactions`, by Pólya-Gamma weights if binary.

    Attributes
    ----------
    plan
        The moves of a sweep, which is one draw.
    """

    name = "heredity"
    stats_dtypes_shapes: ClassVar[dict] = {"log_likelihood": (np.float64, [])}
    default_tune_steps = 200
    plan = Plan(flips=True, families=10, swaps=10, pairs=150)

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> HeredityGraph | None:
        """Outcomes from `Interactions`."""
        return HeredityGraph(model, rv, point) if forms.follows(rv, Interactions) else None

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """Nothing, or half the factors and a few pairs; with no effect yet."""
        start = {role: np.zeros_like(decoded[role]) for role in self.graph.core}
        for role in (role for role in _SWITCHES if role in start and chain % 2):
            chance = 0.5 if role == "factors" else min(0.5, 5 / start[role].size)
            start[role] += rng.random(start[role].shape) < chance
        for role in (role for role in _SWITCHES if role in start):
            # No move could leave a start that a chance held at 0 or 1 rules out.
            if (held := np.ravel((self.terms | decoded)[f"{role} chance"])[0]) in (0, 1):
                start[role][:] = held
        return start

    def _read_design(self, sizes: list[int]) -> Design:
        terms, (owners, pairs, products) = self.terms, self.graph.layout
        covariates, x = terms["covariates"], terms["x"]
        base = np.array(np.vstack([x.T, covariates.T, np.ones(len(x))]), order="C")
        alone = np.r_[len(base) - 1, len(owners) : len(base) - 1, : len(owners)]
        widths = 1, covariates.shape[1], len(owners), len(products)
        sds = [terms.get(f"{role} prior", [1.0])[0] for role in _COEFFICIENTS]
        of = np.r_[np.full(1 + widths[1], sum(sizes)), owners, sizes[0] + products[:, 2]]
        if (
            sizes[0] != owners.max() + 1
            or sum(sizes[1:]) != len(pairs)
            or (np.diff(owners) < 0).any()
        ):
            raise ValueError("The switches of Interactions do not match its terms.")
        firsts = np.unique(of, return_index=True)[1]
        return Design(
            base,
            np.array(
                np.vstack([np.c_[alone, np.full(len(alone), len(base) - 1)], products[:, :2]]),
                order="C",
            ),
            np.repeat(np.array(sds, float), widths),
            firsts,
            firsts + np.bincount(of),
            of,
            np.array(pairs, order="C"),
            np.repeat(np.arange(3), sizes),
            int(self.graph.heredity),
        )

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`."""
        graph, values, y = self.graph, self.terms | decoded, np.array(self.observed, float)
        if not (np.isin(y, (0, 1)) if graph.binary else np.isfinite(y)).all():
            raise ValueError("The outcomes must be finite, and 0 or 1 if there is no sigma.")
        main, *wanted = switches = [decoded.get(role, np.zeros(0, int)) for role in _SWITCHES]
        self._design = design = self._read_design([len(own) for own in switches])
        on = np.r_[main, graph.layout.included(main, np.concatenate(wanted), graph.heredity), 1] > 0
        chances = np.array(
            [np.ravel(values.get(f"{role} chance", 0))[0] for role in _SWITCHES], float
        )
        scratch = np.zeros(1), np.zeros((3, 2), np.int64), np.zeros(len(on), np.int64)
        self._choice, self._columns = (
            Choice(on, on.copy(), chances, *scratch),
            empty_columns(design),
        )
        beta = np.concatenate([np.ravel(decoded.get(role, [])) for role in _COEFFICIENTS])
        used = on[design.terms]
        eta = beta[used] @ design.base[design.products[used]].prod(1)
        roles = [f"{role} chance" for role in _SWITCHES] + ["sigma"]
        laws = np.vstack(
            [graph.laws(r, self.terms) if r in self.terms else np.zeros(4) for r in roles]
        )
        sigma = np.array(values["sigma"], float).ravel()
        self._outcome = Outcome(y, float(values["offset"]), bool(graph.binary), eta, sigma, laws)

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        state = self._design, self._columns, self._choice, self._outcome
        switches, betas, numbers = advance(self.rng, *state, self.plan, draws, thin)
        self.report = {"log_likelihood": numbers[:, 4]}
        found = {"sigma": numbers[:, 3]}
        for kind, role in enumerate(_SWITCHES):
            found[role] = switches[:, self._design.kinds == kind].astype(np.int64)
            found[f"{role} chance"] = numbers[:, kind]
        stops = np.cumsum([1, self.terms["covariates"].shape[1], self.terms["x"].shape[1]])
        return found | dict(zip(_COEFFICIENTS, np.hsplit(betas, stops), strict=True))
