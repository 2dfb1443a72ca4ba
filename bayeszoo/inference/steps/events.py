"""The step for posts that are seated at events."""

from typing import ClassVar

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from bayeszoo.distributions import EventTokens, Seating
from bayeszoo.inference.graph import Point
from bayeszoo.inference.kernels.events.chain import Plan, advance
from bayeszoo.inference.kernels.events.split_merge import empty_deal
from bayeszoo.inference.kernels.events.state import Corpus, empty_events, seat_all
from bayeszoo.inference.steps import forms
from bayeszoo.inference.steps.likelihood_step import LikelihoodStep
from bayeszoo.inference.steps.reading import Offer, Reading, parts
from bayeszoo.inference.steps.sums import bare


class EventGraph(Reading):
    """Roles: 'event', and under it 'alpha' and 'beta'."""

    def describe(self) -> None:
        """See `Reading.describe`."""
        event, beta, sizes, post, field = parts(self.rv)
        self.sizes, rv = sizes.value.data, bare(event.value)
        self.terms |= {"post": post.value, "field": field.value}
        if rv in self.model.free_RVs and forms.follows(rv, Seating):
            alpha, slots, _ = parts(rv)
            self.slots = len(slots.value.data)
            self.offers.append(Offer(rv, event.edges, lambda: ("event", forms.Plain()), None))
            self.positive("alpha", alpha, under="event")
            self.positive("beta", beta, under="event")


class EventStep(LikelihoodStep[EventGraph]):
    """Samples the `Seating` behind `EventTokens`, and the concentrations of both.

    Attributes
    ----------
    reseats, deals, blocks
        Whether a sweep draws every post's event, and how many splits or merges and moves of
        blocks it proposes.
    """

    name = "events"
    stats_dtypes_shapes: ClassVar[dict] = {"log_likelihood": (np.float64, [])}
    default_tune_steps = 500
    reseats, deals, blocks = True, 2, 20
    _layout: tuple[np.ndarray, ...]

    @classmethod
    def reading(cls, model: pm.Model, rv: Variable, point: Point) -> EventGraph | None:
        """Tokens from `EventTokens`."""
        return EventGraph(model, rv, point) if forms.follows(rv, EventTokens) else None

    def dispersed(self, decoded: Point, chain: int, rng: np.random.Generator) -> Point:
        """Scattered over half the slots, or all in one, from which warm-up seats them in turn."""
        slots = 1 + self.graph.slots // 2 * (chain % 2)
        return {"event": rng.integers(slots, size=len(decoded["event"]), dtype=np.int16)}

    def start(self, decoded: Point, first: bool) -> None:
        """See `LikelihoodStep.start`."""
        graph, terms, labels = self.graph, self.terms, decoded["event"].astype(np.int64)
        if labels.min() < 0 or labels.max() >= graph.slots:
            raise ValueError(f"An event must be a slot from 0 to {graph.slots - 1}.")
        layout = terms["post"], terms["field"], graph.sizes, len(labels)
        if first or not np.array_equal(self._layout, layout[:2]):
            self._layout, self._corpus = layout[:2], Corpus.of(self.observed, *layout)
            if (self.observed >= graph.sizes[terms["field"]]).any():
                raise ValueError("A token is past the size of its field.")
            self._events = empty_events(self._corpus, graph.slots)
            self._deal = empty_deal(self._corpus)
        values = terms | decoded
        self._events.alpha[:], self._events.beta[:] = values["alpha"], values["beta"]
        self._laws = np.vstack([graph.laws(role, terms) for role in ("beta", "alpha")])
        if len(self._laws) != len(graph.sizes) + 1:
            raise ValueError("EventTokens needs one beta for each field.")
        unseated = first and self.searching and not labels.any()
        seat_all(self._corpus, self._events, labels - unseated)

    def advance(self, draws: int, thin: int) -> Point:
        """See `LikelihoodStep.advance`."""
        plan = Plan(self._laws, self.reseats, self.deals, self.blocks)
        labels, numbers = advance(
            self.rng, self._corpus, self._events, self._deal, plan, draws, thin
        )
        self.report = {"log_likelihood": numbers[:, -1]}
        return {"event": labels, "beta": numbers[:, :-2], "alpha": numbers[:, -2]}
