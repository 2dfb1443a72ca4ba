"""How toxicity moves from visit to visit. The graph and the simulator share this arithmetic."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pytensor.tensor as pt
from scipy import special

PARAMETERS = ["cut_dlt", "gaps", "increments", "b", "g"]


def _cell_by_cell(shift: np.ndarray, cuts: np.ndarray, sure: np.ndarray) -> np.ndarray:
    """Transitions with the points adjacent in memory: NumPy is slow along short axes."""
    shift, states = np.asfortranarray(shift), len(sure)
    sure = np.broadcast_to(sure, (states, states - 1))
    cuts = np.broadcast_to(cuts, (*cuts.shape[:-2], *sure.shape))
    moves = np.zeros((*shift.shape, states, states), order="F")
    for r in range(states):
        left: Any = 1.0
        for s in np.flatnonzero(sure[r] == 0):
            above = special.expit(np.add(shift, cuts[..., r, s], order="F"))
            moves[..., r, s], left = left - above, above
        moves[..., r, -1] = left
    return moves


def _product(first: Any, second: Any) -> Any:
    """`first @ second`, which NumPy would take one small matrix at a time."""
    if isinstance(second, np.ndarray):
        return np.einsum("...ij,...jk->...ik", first, second)
    return first @ second


class Chain(NamedTuple):
    """States from 0 up to a DLT, which is never left. Without `recovery` none is left downwards.

    The methods take tensors or arrays, with any leading axes.
    """

    states: int
    visits: int
    recovery: bool

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """The comparator's is one step, from entry to the worst state."""
        visits = 1 if options["fully_evaluated"] else options["visits"]
        return cls(len(options["states"]), visits, options["recovery"])

    def transitions(self, values: Mapping[str, Any], log_ratios: np.ndarray) -> Any:
        """(level, visit, from, to) probabilities. A parameter that `values` lacks has no effect."""
        symbolic = isinstance(values["b"], pt.TensorVariable)
        exp = pt.exp if symbolic else np.exp
        every, lower = np.arange(self.states), np.arange(self.states - 2)[:, None]
        cuts = values["cut_dlt"][..., None, None]
        if "gaps" in values:
            cuts = cuts + (values["gaps"] @ (lower >= every[:-1]).astype(float))[..., None, :]
        if "increments" in values:
            cuts = cuts + (values["increments"] @ (lower < every).astype(float))[..., :, None]
        drift = np.zeros(self.visits)
        if "g" in values:
            drift = values["g"][..., None, None] * np.arange(self.visits) / self.visits
        shift = exp(values["b"])[..., None, None] * log_ratios[:, None] + drift
        # [r, s] is about X >= s + 1 after state r.
        sure = (every[:, None] > (every[-2] if self.recovery else every[:-1])).astype(float)
        cuts = cuts[..., None, None, :, :]
        if not symbolic:
            return _cell_by_cell(shift, cuts, sure)
        at_least = sure + (1 - sure) * pt.expit(shift[..., None, None] + cuts)
        identity = np.eye(self.states)
        return identity[0] + at_least @ np.diff(identity, axis=0)

    def worst(self, transitions: Any) -> Any:
        """The (level, state) law of the worst state over the window."""
        identity, within = np.eye(self.states), np.tri(self.states)
        if not self.recovery:
            law = transitions[..., 0, :1, :]
            for t in range(1, self.visits):
                law = _product(law, transitions[..., t, :, :])
            return law[..., 0, :]
        joint = transitions[..., 0, :1, :] * identity  # of the worst state and the current one
        for t in range(1, self.visits):
            moved = _product(joint, transitions[..., t, :, :])
            joint = moved * within + identity * (moved * (1 - within)).sum(-2)[..., None, :]
        return joint.sum(-1)


def occupancy(transitions: np.ndarray) -> np.ndarray:
    """From (..., visit, from, to), the (..., visit, state) law at visits 0, 1, ..."""
    laws = [np.zeros(transitions[..., 0, 0, :].shape)]
    laws[0][..., 0] = 1
    for step in np.moveaxis(transitions, -3, 0):
        laws.append(np.vecmat(laws[-1], step))
    return np.stack(laws, -2)


def risk_to_come(transitions: np.ndarray) -> np.ndarray:
    """The (..., visit, state) risk of a DLT by the last visit, from each state at 0, 1, ..."""
    risks = [np.zeros(transitions[..., 0, 0, :].shape)]
    risks[0][..., -1] = 1
    for step in np.moveaxis(transitions, -3, 0)[::-1]:
        risks.append(np.matvec(step, risks[-1]))
    return np.stack(risks[::-1], -2)
