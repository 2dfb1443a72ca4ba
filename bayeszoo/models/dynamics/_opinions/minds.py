"""The parameters by draw, in the terms that the kernels of all the rules share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.kernels.opinions import answers, listeners, rules
from bayeszoo.inference.units import BLOCK_CELLS
from bayeszoo.models.dynamics._opinions.talks import Talks

TERMS = {
    "bayesian": ("logit_p", "log_s", "ratio"),
    "degroot": ("logit_weight", "", ""),
    "bounded_confidence": ("logit_weight", "log_radius", "softness"),
}
"""Each rule's names for the logit, the log width and the shape."""


def rule_code(rule: str, moments: int) -> int:
    """The kernels' name for a rule."""
    rivals = {"degroot": rules.DEGROOT, "bounded_confidence": rules.BOUNDED}
    return rivals.get(rule, rules.VARIANCES if moments == 2 else rules.MEANS)


class Minds(NamedTuple):
    """The first three have the draws on their first axis."""

    shared: np.ndarray  # the logit's mean and sd, the log width's, the shape, tau and stay
    logit: np.ndarray  # by listener
    log_width: np.ndarray
    rule: int
    scale: np.ndarray  # lowest, highest, step

    def at(self, which: slice | np.ndarray) -> "Minds":
        """Some of the draws."""
        shared, logit, log_width = (np.array(part[which], order="C") for part in self[:3])
        return self._replace(shared=shared, logit=logit, log_width=log_width)

    def split(self, rows: int) -> Iterator["Minds"]:
        """In runs short enough to be paired with so many rows."""
        size = max(1, BLOCK_CELLS // rows)
        return (self.at(slice(at, at + size)) for at in range(0, len(self.shared), size))

    def typical(self) -> "Minds":
        """With one listener, at the population's median."""
        return self._replace(logit=self.shared[:, [0]], log_width=self.shared[:, [2]])

    def newcomers(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """By (2, draw, listener), both terms of listeners drawn from the population."""
        means, sds = self.shared.T[[0, 2], :, None], self.shared.T[[1, 3], :, None]
        return means + sds * rng.standard_normal((2, len(self.shared), count))

    def courses(self, talks: Talks, rng: np.random.Generator | None = None) -> np.ndarray:
        """By (2, draw, row), the pull and the state before it. New listeners need an `rng`."""
        terms = np.array([self.logit, self.log_width])
        if (new := talks.who.max() + 1 - terms.shape[2]) > 0:
            assert rng is not None
            terms = np.concatenate([terms, self.newcomers(new, rng)], axis=2)
        logit, log_width = np.ascontiguousarray(terms)
        by_row = talks.gap, talks.stated, talks.who, talks.fresh
        span = self.scale[1] - self.scale[0]
        return rules.courses(logit, log_width, self.shared[:, 4].copy(), *by_row, span, self.rule)

    def targets(self, talks: Talks, rng: np.random.Generator | None = None) -> np.ndarray:
        """By (draw, row), where the rule would take the listener."""
        return talks.before + self.courses(talks, rng)[0] * talks.gap

    def by_row(self, talks: Talks, rng: np.random.Generator | None = None) -> np.ndarray:
        """The log likelihood by (draw, row), given the listeners' own terms."""
        given = self.targets(talks, rng), *self.shared.T[5:, :, None], talks.after, talks.before
        flat = [np.broadcast_to(own, given[0].shape).flatten() for own in given]
        return answers.log_chances(*flat, self.scale)[0].reshape(given[0].shape)  # type: ignore[call-arg]

    def by_listener(self, talks: Talks) -> np.ndarray:
        """The log likelihood by (draw, listener), with each one's own terms integrated out."""
        edges = np.append(np.unique(talks.who, return_index=True)[1], len(talks.who))
        rows = np.column_stack([talks.before, talks.gap, talks.stated, talks.after, talks.fresh])
        parts = [
            listeners.log_marginals(
                self.rule, own.shared, rows, edges, self.scale, *listeners.LATTICES
            )
            for own in self.split(20 * len(rows))
        ]
        return np.concatenate(parts)
