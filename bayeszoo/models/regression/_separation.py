"""Where the data leave an estimate unbounded, so that only the prior keeps it finite."""

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from bayeszoo.errors import some
from bayeszoo.models.regression._design import Design, sums

_ROUNDS, _SLACK = 30, 1e-6
_PRIOR = "so no finite maximum likelihood exists; the answer is finite because of the prior."


def separating(x: np.ndarray, wins: np.ndarray, losses: np.ndarray) -> np.ndarray | None:
    """A direction along which no win falls and no loss rises, and some move; None if none.

    The linear programme takes on only the rows that its last answer got most wrong.
    """
    signed = np.vstack([x[wins > 0], -x[losses > 0]])
    total, held = signed.sum(0), signed[:0]
    for _ in range(_ROUNDS):
        direction = linprog(-total, -held, np.zeros(len(held)), bounds=(-1, 1)).x
        if direction is None:
            break
        margins = signed @ direction
        if margins.min() > -_SLACK:
            return direction if margins.max() > 1e3 * _SLACK else None
        worst = np.argsort(margins)[: 100 + 2 * x.shape[1]]
        held = np.vstack([held, signed[worst]])
    return None


def _one_sided_levels(design: Design, data: pd.DataFrame, both: np.ndarray) -> list[str]:
    found = []
    for name, known in design.levels.items():
        if known:
            totals = sums(data[name].cat.codes.to_numpy(), both, len(known))
            found += [f"{name}={known[i]}" for i in np.flatnonzero((totals > 0).sum(1) == 1)]
    return found


def cautions(design: Design, data: pd.DataFrame) -> list[str]:
    """A sentence for each outcome that is absent or separated, and for collinear terms."""
    patterns, by_row, terms = design.patterns(data), design.outcome.fitted(data), design.terms
    counts, labels = patterns.total(by_row), design.outcome.labels
    trials = counts.sum(1)
    centre, scale = design.standards(patterns.x, trials)
    x = np.column_stack([np.ones(len(trials)), (patterns.x - centre) / scale])
    lines = []
    for k, label in enumerate(labels if labels[2:] else labels[:1]):
        wins, losses = counts[:, k], trials - counts[:, k]
        both = np.column_stack([by_row[:, k], by_row.sum(1) - by_row[:, k]])
        if not (wins.any() and losses.any()):
            how = "every trial" if wins.any() else "no trial"
            lines.append(f"The outcome is {label!r} in {how}, {_PRIOR}")
        elif levels := _one_sided_levels(design, data, both):
            lines.append(
                f"Separation: {label!r} occurs never, or always, at {some(levels)}, {_PRIOR}"
            )
        elif terms and (direction := separating(x, wins, losses)) is not None:
            sizes = np.abs(direction[1:])
            along = [terms[j] for j in np.argsort(-sizes, kind="stable") if sizes[j] > _SLACK]
            lines.append(
                f"Separation: {label!r} is cut off from the rest by {some(along)}, {_PRIOR}"
            )
    values, vectors = np.linalg.eigh(x[trials > 0].T @ x[trials > 0])
    unknown = np.abs(vectors[1:, values < 1e-12 * values[-1]]).sum(1) > _SLACK
    if tied := [term for term, flat in zip(terms, unknown, strict=True) if flat]:
        lines.append(f"The terms {some(tied)} are collinear or unused, so the prior settles them.")
    return lines
