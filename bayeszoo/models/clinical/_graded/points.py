"""`multistate_dlt` at many values of its parameters, for simulated trials."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg.blas import daxpy

from bayeszoo.distributions.markov_visits import UNSEEN
from bayeszoo.inference.points import Values
from bayeszoo.models.clinical._dose_finding.calendar import Seen
from bayeszoo.models.clinical._dose_finding.ladder import Ladder
from bayeszoo.models.clinical._dose_finding.rules import Beliefs
from bayeszoo.models.clinical._graded.chain import PARAMETERS, Chain


def sure_of(worst: np.ndarray, options: Mapping[str, Any]) -> Beliefs:
    """The beliefs at each point, given its (level, state) law of the worst state."""
    aim = options["burden_target"]
    burden = None if aim is None else worst @ options["severities"]
    return Beliefs.at(worst[..., -1], options["target"], burden, aim)


class GradedPoints:
    """The `Points` of a simulated trial, in which no visit is missed."""

    def __init__(self, options: Mapping[str, Any], values: Values) -> None:
        self.options, self.chain = options, Chain.of(options)
        self.ratios = Ladder.of(options).log_ratios(options["reference_dose"])
        self.values = {name: values[name] for name in PARAMETERS if name in values}
        transitions = self.chain.transitions(self.values, self.ratios)
        beliefs = sure_of(self.chain.worst(transitions), options)
        self.beliefs, self.aim = beliefs.joined(), beliefs.aim
        self.transitions = np.moveaxis(transitions, 0, -1)
        self.logs: dict[tuple[int, ...], np.ndarray] = {}

    def _log(self, move: tuple[int, ...]) -> np.ndarray:
        """Of a (level, visit, from, to) move. Most are never made."""
        if move not in self.logs:
            self.logs[move] = np.log(self.transitions[move])
        return self.logs[move]

    def log_likelihood(self, seen: Seen) -> np.ndarray:
        """From the counts of the moves."""
        states = seen.states
        assert states is not None
        if self.options["fully_evaluated"]:
            states = np.where(seen.completed, states.max(1), UNSEEN)[:, None]
        patient, visit = np.nonzero(states != UNSEEN)
        path = np.pad(states, ((0, 0), (1, 0)))
        path = path if self.chain.recovery else np.maximum.accumulate(path, axis=1)
        moves = seen.levels[patient], visit, path[patient, visit], path[patient, visit + 1]
        total = np.zeros(len(self.beliefs))
        for move, count in Counter(zip(*(part.tolist() for part in moves), strict=True)).items():
            total = daxpy(self._log(move), total, a=count)
        return total

    def averaged(self, weights: np.ndarray) -> Beliefs:
        """Under weights that sum to 1."""
        plug_in = None
        if self.options["rule"] == "plug_in":
            means = {name: weights[None] @ own for name, own in self.values.items()}
            worst = self.chain.worst(self.chain.transitions(means, self.ratios))
            plug_in = sure_of(worst, self.options).score[0]
        return Beliefs.parted(weights @ self.beliefs, self.aim, plug_in)
