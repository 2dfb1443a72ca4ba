"""A graph's approximation: which graphs have one, its priors as read from them, and its draws."""

import numpy as np
import pymc as pm
from numpy.random import Generator
from pytensor.graph.basic import Variable
from scipy.special import expit

from bayeszoo.errors import InputError
from bayeszoo.inference.graph import Point, operation, over_draws
from bayeszoo.inference.kernels.jit import Floats
from bayeszoo.inference.kernels.mixture.chain import labels_suffice
from bayeszoo.inference.kernels.mixture.state import AtomPrior
from bayeszoo.inference.kernels.variational_mixture.atoms import Base, draw_atoms
from bayeszoo.inference.record import ARRAY_BYTES
from bayeszoo.inference.starts import zero_point
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.likelihood_step import whole_repeats
from bayeszoo.inference.steps.mixture_graph import MixtureGraph
from bayeszoo.inference.steps.mixture_likelihood import mixture_likelihood
from bayeszoo.inference.variational_mixture.ascent import Priors, State, counts_of
from bayeszoo.inference.variational_mixture.search import search
from bayeszoo.inference.variational_mixture.weights import Weights


class _Graph(MixtureGraph):
    """With the term "repeats", if the rows have counts."""

    def describe(self) -> None:
        """See `Reading.describe`."""
        super().describe()
        if self.likelihood.repeats is not None:
            self.terms["repeats"] = self.likelihood.repeats

    def against_labels(self, terms: Point) -> None:
        """No labels are drawn."""


def _refusal(what: str, reason: str) -> InputError:
    return InputError(f"Method 'variational' cannot fit {what}: {reason}. The default method can.")


def _reading(model: pm.Model) -> MixtureGraph:
    """The graph as the mixture's step reads it, if that covers every variable."""
    likelihood = mixture_likelihood(observed := model.observed_RVs[0], repeated=True)
    assert likelihood is not None
    graph = _Graph(model, observed, likelihood, zero_point(model))
    claimed = {claim.rv for claim in graph.claims.values()}
    for rv in sorted(set(model.free_RVs) - claimed, key=lambda rv: rv.name not in graph.declined):
        reason = graph.declined.get(rv.name, "it has no update for that variable")
        raise _refusal(repr(rv.name), reason.replace("the step", "the method"))
    if "mean" not in graph.claims:
        raise _refusal("fixed means", "it needs 'mu' to have a normal prior")
    return graph


def _base(graph: MixtureGraph, prior: AtomPrior, cov: Floats, origin: Floats) -> Base:
    """The one prior that all the atoms must have."""
    names = {role: repr(claim.rv.name) for role, claim in graph.claims.items()}
    if prior.free_cov and not prior.wishart:
        raise _refusal(names["cov"], "it needs an InverseGamma variance or a Wishart precision")
    if prior.linked and prior.shared and len(cov) > 1:
        raise _refusal(names["mean"], "its prior must not depend on a shared covariance")
    spreads = [prior.nu, prior.psi] if prior.free_cov else [cov]
    for name, arrays in (
        (names.get("cov", "the fixed covariances"), spreads),
        (names["mean"], [prior.centre, prior.kappa, prior.spread]),
    ):
        if not all(np.allclose(array, array[0], rtol=1e-9, atol=0) for array in arrays):
            raise _refusal(name, "every component must have the same prior")
    tightness = prior.spread[0] if prior.linked else np.linalg.inv(prior.spread[0])
    arrays = [prior.centre[0] - origin, prior.kappa[0], tightness, prior.nu[0], spreads[-1][0]]
    centre, kappa, tightness, nu, psi = (np.array(array, float, order="C") for array in arrays)
    flags = bool(prior.linked), bool(prior.shared), bool(prior.free_cov)
    return Base(centre, kappa, tightness, nu, psi, *flags)


class Approximation:
    """The variational approximation of a mixture's graph.

    Attributes
    ----------
    rows, repeats
        The observed table, and how many rows each of its rows stands for.
    """

    def __init__(self, model: pm.Model) -> None:
        self.model, self.graph = model, (graph := _reading(model))
        self.rows, terms = graph.observed(), graph.given({})
        self.repeats = whole_repeats(terms.get("repeats", np.ones(1)), len(self.rows))
        shape = terms["mean"].shape[1:]
        self.resolution = np.array(
            np.broadcast_to(graph.likelihood.resolution, int(np.prod(shape)))
        )
        if not labels_suffice(self.resolution.reshape(shape)):
            raise InputError(
                "Method 'variational' can treat only one column as rounded, unless covariance="
                "'diagonal'. Choose that, give the others a 'resolution' of 0, or use the default "
                "method."
            )
        # A row with no values has a likelihood of 1, whatever the parameters.
        self._telling = (self.repeats > 0) & ~np.isnan(self.rows).all(1)
        # Moments about a median keep their digits, however wild a few values are.
        recorded = [column[~np.isnan(column)] for column in self.rows.T]
        origin = np.reshape([np.median(x[:: 1 + len(x) // 1000]) for x in recorded], shape)
        scale = np.reshape([x.std() for x in recorded], shape)
        base = _base(graph, graph.atom_prior(terms), terms["cov"], origin)
        self._cov, scale = terms["cov"], np.where(scale > 0, scale, 1.0)
        self.priors = Priors(base, Weights(graph, terms), self.resolution, origin, scale)

    def check_room(self, draws: int) -> None:
        """Refuse more draws than may be stored."""
        slots = 1 if self.priors.base.shared else len(self._cov)
        size = 8 * draws * (2 * slots * self._cov[0].size + self._cov[..., 0].size)
        if size > ARRAY_BYTES:
            raise InputError(
                f"The draws would take {size / 1e9:.1f} GB, and the limit is "
                f"{ARRAY_BYTES / 1e9:g} GB; ask for fewer draws or a smaller model."
            )

    def optimise(self, rng: Generator) -> State:
        """The q with the highest bound that the search finds."""
        rows = self.rows[self._telling] - self.priors.origin.ravel()
        return search(rng, self.priors, rows, self.repeats[self._telling])

    def draw(self, rng: Generator, state: State, draws: int) -> Point:
        """Independent draws by role, in the kernels' shapes, and of the "precision"."""
        base, weights = self.priors.base, self.priors.weights
        moments = state.moments[(-counts_of(state.moments)).argsort()]
        by_slot = np.zeros((weights.size, *moments.shape[1:]))
        by_slot[weights.slots[: len(moments)]] = moments
        atoms = self.priors.atoms(by_slot)[0]
        mean, slots = np.empty((draws, *atoms.mean.shape)), 1 if base.shared else weights.size
        cov, precision = (np.empty((draws, slots, *base.psi.shape)) for _ in range(2))
        draw_atoms(rng, base, atoms, np.empty((2, *base.psi.shape[1:])), mean, cov, precision)
        if not base.free:
            cov[:] = base.psi
        mean += self.priors.origin
        roles = {"mean": mean, "cov": cov, "precision": precision}
        return roles | weights.draw(rng, counts_of(moments), draws)

    def variables(self, roles: Point) -> dict[str, Floats]:
        """The graph's free and derived variables under such draws."""
        model, draws = self.model, len(roles["mean"])
        known: dict[Variable, Floats] = {}
        for role, (rv, form) in self.graph.claims.items():
            values, shape = roles[role], self.graph.value_of(rv, self.graph.origin).shape
            if isinstance(form, forms.Precision):
                shape = (*shape[:-1], form.width, form.width)
                # The kernel has both, and inverting every draw again would cost more than it did.
                for named in model.deterministics:
                    inverse = named.owner.inputs[0]
                    if operation(inverse) == "MatrixInverse" and inverse.owner.inputs[0] is rv:
                        known[named] = values.reshape(draws, *shape)
                values = roles["precision"]
            elif isinstance(form, forms.Positive):
                values = values**form.power
            elif isinstance(form, forms.Broken):
                values = (np.exp if form.lengths else expit)(form.encode(values))
            elif isinstance(form, forms.Simplex):
                values, shape = np.exp(values), values.shape[1:]
            known[rv] = values.reshape(draws, *shape)
        if "weights" in roles:
            known[self.graph.likelihood.weights.value] = np.exp(roles["weights"])
        if derived := [named for named in model.deterministics if named not in known]:
            known |= zip(derived, over_draws(derived, known, draws), strict=True)
        recorded = [*model.free_RVs, *model.deterministics]
        return {v.name: np.require(known[v], None, ["C", "W"]) for v in recorded}
