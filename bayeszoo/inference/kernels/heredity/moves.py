"""Metropolis moves on the terms that are in. A pair that its factors do not allow is summed out."""

import math
from typing import NamedTuple

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept, index_below
from bayeszoo.inference.kernels.heredity.columns import (
    Columns,
    Design,
    Flags,
    append,
    discard,
    log_evidence,
)
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, routine
from bayeszoo.inference.kernels.linalg import copy


class Choice(NamedTuple):
    """The terms that are on, the same as proposed, and each kind's prior chance."""

    on: Flags
    trial: Flags
    chances: Floats
    level: Floats  # one number: the log posterior
    tallies: Ints  # (kind, off or on), of the terms that are allowed
    listed: Ints  # scratch


@inline
def allowed(design: Design, on: Flags, term: int) -> bool:
    """By the heredity of a pair; a factor always is."""
    pair = term - (len(design.kinds) - len(design.pairs))
    return pair < 0 or on[design.pairs[pair, 0]] + on[design.pairs[pair, 1]] >= design.heredity


@routine
def log_prior(design: Design, choice: Choice, on: Flags) -> float:
    """Fills the `tallies`."""
    for at in range(6):
        choice.tallies.flat[at] = 0
    for term in range(len(design.kinds)):
        if allowed(design, on, term):
            choice.tallies[design.kinds[term], 1 if on[term] else 0] += 1
        elif on[term]:
            return -math.inf
    total = 0.0
    for kind in range(3):
        off, included = choice.tallies[kind, 0], choice.tallies[kind, 1]
        total += included * math.log(choice.chances[kind]) if included else 0.0
        total += off * math.log1p(-choice.chances[kind]) if off else 0.0
    return total


@routine
def _decide(
    rng: Generator, design: Design, columns: Columns, choice: Choice, log_ratio: float
) -> bool:
    """On the `trial`, which then equals what is on."""
    level, accepted = log_prior(design, choice, choice.trial), False
    if level > -math.inf:
        for term in range(len(design.kinds)):
            if choice.trial[term] and not choice.on[term]:
                append(design, columns, term)
        level += log_evidence(design, columns, choice.trial)
        accepted = accept(rng, level - choice.level[0] + log_ratio)
    if accepted:
        choice.level[0] = level
        copy(choice.trial, choice.on)
    else:
        copy(choice.on, choice.trial)
    discard(design, columns, choice.on)
    return accepted


@routine
def flip_factor(
    rng: Generator, design: Design, columns: Columns, choice: Choice, factor: int
) -> None:
    """A factor leaves with the pairs that need it, and enters with a few of those."""
    trial, entering, needy = choice.trial, not choice.on[factor], 0
    trial[factor] = entering
    for term in range(len(design.kinds) - len(design.pairs), len(design.kinds)):
        if allowed(design, trial, term) != allowed(design, choice.on, term):
            choice.listed[needy] = term
            needy += 1
    chance, log_proposal = min(0.5 / max(needy, 1), choice.chances[1] + choice.chances[2]), 0.0
    for term in choice.listed[:needy]:
        trial[term] = entering and rng.random() < chance
        log_proposal += math.log(chance if trial[term] or choice.on[term] else 1 - chance)
    _decide(rng, design, columns, choice, -log_proposal if entering else log_proposal)


@routine
def flip_family(rng: Generator, design: Design, columns: Columns, choice: Choice) -> None:
    """A random pair enters with both its factors, or leaves with them."""
    pair, on = index_below(rng, len(design.pairs)), choice.on
    family = (
        design.pairs[pair, 0],
        design.pairs[pair, 1],
        len(design.kinds) - len(design.pairs) + pair,
    )
    if on[family[0]] == on[family[1]] == on[family[2]]:
        for term in family:
            choice.trial[term] = not on[term]
        _decide(rng, design, columns, choice, 0.0)


@routine
def exchange(
    rng: Generator, design: Design, columns: Columns, choice: Choice, pairs: bool, most: int
) -> None:
    """Add, drop and swap allowed `pairs`, or else swap factors; once for each, or `most` times."""
    listed, factors, size, inside = choice.listed, len(design.kinds) - len(design.pairs), 0, 0
    for term in range(factors if pairs else 0, len(design.kinds) if pairs else factors):
        if allowed(design, choice.on, term):
            listed[size] = term
            if choice.on[term]:
                listed[size], listed[inside] = listed[inside], term
                inside += 1
            size += 1
    for _ in range(min(size, most)):
        luck = rng.random() if pairs else 0.5
        adds, drops = luck < 0.6, luck > 0.4
        if (adds and inside == size) or (drops and not inside):
            continue
        new, old = inside + index_below(rng, size - inside), index_below(rng, inside)
        if adds:
            choice.trial[listed[new]] = True
        if drops:
            choice.trial[listed[old]] = False
        ways = (
            1.0
            if adds == drops
            else (size - inside) / (inside + 1)
            if adds
            else inside / (size - inside + 1)
        )
        if _decide(rng, design, columns, choice, math.log(ways)):
            first, second = new if adds else inside - 1, old if drops else inside
            listed[first], listed[second] = listed[second], listed[first]
            inside += (1 if adds else 0) - (1 if drops else 0)
