"""The step for latent classes."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable
from scipy.special import log_softmax

from bayeszoo.distributions import LatentClasses
from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.classes.blocks import Blocks
from bayeszoo.inference.kernels.classes.chain import Chain, advance, begin
from bayeszoo.inference.kernels.classes.deals import Pool
from bayeszoo.inference.kernels.classes.glide import Glider
from bayeszoo.inference.kernels.classes.plan import Plan, halvings
from bayeszoo.inference.kernels.classes.prior import Weights
from bayeszoo.inference.kernels.classes.state import Classes, Table
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.class_graph import ClassGraph
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep, whole_repeats
from bayeszoo.inference.steps.stick_reading import stick_roles

_FEWEST_PEOPLE, _MOST_PEOPLE = 400, 4000  # at the first stage of warm-up
_MANY_CLASSES = 20
_MANY_LEVELS = 2000  # so many make each draw costly, and nearly independent of the last


class ClassStep(LikelihoodStep[ClassGraph]):
    """Samples the profiles and weights of `LatentClasses`, and how many classes there are.

    Attributes
    ----------
    plan
        The moves in each sweep; None to choose by the table's shape.
    sweeps
        From one draw to the next, as of the chain's start.
    rounded_above
        Counts past this are divided by a rounded normal draw, which is APPROXIMATE.
    """

    name = "classes"
    stats_dtypes_shapes: ClassVar[dict] = {
        "log_likelihood": (np.float64, []),
        "n_clusters": (np.int64, []),
        "n_large_clusters": (np.int64, []),
    }
    default_tune_steps = 200
    plan: Plan | None = None
    sweeps = 1
    rounded_above = np.inf

    def __init__(self, vars: list[Any], *, graph: ClassGraph, model: pm.Model) -> None:
        super().__init__(vars, graph=graph, model=model)
        if graph.sizes.sum() > _MANY_LEVELS:
            self.default_draws, self.default_tune_steps = 300, 50

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> ClassGraph | None:
        """Rows from `LatentClasses`."""
        is_ours = forms.follows(rv, LatentClasses) and rv.ndim == 2
        return ClassGraph(model, rv, point) if is_ours else None

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """See `LikelihoodStep.setup_chain`."""
        super().setup_chain(rng, tune, draws)
        self._blocks = Blocks.of(self.observed, self.graph.sizes, self.graph.paired)

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """Random profiles, with nearly everyone in one class or, in odd chains, in many."""
        slots = len(decoded["profiles"])
        logs = log_softmax(np.where(np.arange(slots) <= chain % 2 * _MANY_CLASSES, 0.0, -9.0))
        values = {"profiles": forms.Logits(self.graph.sizes).scattered(rng, slots), "shares": logs}
        allowed = np.flatnonzero(np.isfinite(self.graph.log_chances(self.terms)))
        return values | {"weights": logs, "count": allowed[:_MANY_CLASSES][-(chain % 2)]}

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`."""
        graph, terms = self.graph, self.terms
        counts = whole_repeats(terms["repeats"], len(self.observed))
        log_weights, process = graph.stick_state(terms, decoded)
        chances = graph.log_chances(terms)
        active = int(decoded.get("count", chances.argmax()))
        if not 0 < active < len(chances) or len(log_weights) != len(decoded["profiles"]):
            raise ValueError("The count of classes, their weights and their profiles do not match.")
        if "shares" in decoded:
            log_weights[:active] = log_softmax(decoded["shares"][:active])
        gamma = float(terms["gamma"]) if "shares" in decoded else 0.0
        self._law = gamma, chances, graph.sticks(terms), process
        self._classes = Classes.of(self._blocks, log_weights, decoded["profiles"], active)
        self._pool = Pool.of(self._blocks, len(log_weights))
        self._glider = Glider.of(len(counts), graph.sizes.sum(), graph.dirichlet(terms))
        self._idle = np.zeros(decoded["profiles"].shape)
        if first and self.searching:
            self._grow(counts)
        self._admit(counts, self._idle if gamma else self._idle[:0])

    def _admit(self, counts: np.ndarray, idle: np.ndarray) -> None:
        """Make these the individuals that the chain sees."""
        shapes, people = np.array(self.terms["shapes"], float), int(counts.sum())
        self._data = Table(self._blocks, counts, shapes, float(self.rounded_above))
        self._prior = Weights.of(*self._law, people)
        begin(self.rng, self._data, self._classes, idle)
        varies = np.isfinite(self._prior.log_chances).sum() > 1
        self._plan = self.plan or Plan.of(self._blocks, people, varies)
        self.sweeps = self._plan.sweeps(self._blocks)

    def _grow(self, counts: np.ndarray) -> None:
        """Warm up on ever more of the individuals: among few, classes form and dissolve easily.

        A chain that starts with many classes starts on more people, so that it keeps those that
        only a crowd supports. Such classes are hard to find from below.
        """
        logs = self._classes.log_weights[: self._classes.active[0]]
        many = (logs > logs.max() - 1).sum() > 1
        first = int(np.clip(4 * len(counts) * many, _FEWEST_PEOPLE, _MOST_PEOPLE))
        for stage in halvings(self.rng, counts, first):
            self._admit(stage, self._idle[:0])
            self._plan = self._plan._replace(blind=2.0, guided=0.5)
            self._advance(1, 40 * self.sweeps)

    def _advance(self, draws: int, sweeps: int) -> tuple[np.ndarray, ...]:
        chain = Chain(self._data, self._prior, self._plan, self._classes, self._pool, self._glider)
        return advance(self.rng, chain, self._idle, draws, sweeps, self.tuning)

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        weights, profiles, numbers = self._advance(draws, thin * self.sweeps)
        stats = zip(self.stats_dtypes_shapes.items(), numbers[:, 3:].T, strict=True)
        self.report = {name: values.astype(dtype) for (name, (dtype, _)), values in stats}
        roles = {"profiles": profiles, "shares": weights, "count": numbers[:, 2].astype(np.int64)}
        return stick_roles(weights, numbers) | roles
