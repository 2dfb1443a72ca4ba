"""Moves on one row's features.

The row is a list of tokens. The log probability of a pattern is the sum over tokens of
`times * log(sum of the weights of the slots that are on)`, plus their `worth`, plus `by_count`.
A token that is a binary cell has `log(exp(sum) - 1)` instead.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayeszoo.inference.kernels import special
from bayeszoo.inference.kernels.draws import accept, categorical, index_below, shuffle
from bayeszoo.inference.kernels.factors.state import Flags
from bayeszoo.inference.kernels.jit import Floats, Ints, inline, inline_simd, routine, simd
from bayeszoo.inference.kernels.linalg import copy

_BLOCK, _STRIDE = 256, 32
_VAST = 2.0**900  # the rate of the tokens that pad a row to whole strides, which no weight changes


class Menu(NamedTuple):
    """A row's tokens, and its choice among the slots."""

    binary: bool
    extent: Ints  # how many tokens there are, and how many of them stand for several
    weights: Floats  # (slot + 1, token); the last line is zero
    source: Ints  # (slot,): its line of `weights`. Unused features share one.
    times: Floats  # (token,)
    worth: Floats  # (feature,)
    on: Flags  # (slot,)
    rates: Floats  # (token,): the weights of the slots that are on
    inverse: Floats  # (token,): 1 / rates as the row was found, which keeps products near 1
    rest: Floats  # (token,)
    order: Ints  # (feature,)
    masses: Floats  # (slot + 1,)
    kept: Flags  # (3, slot)


@inline
def _padded(tokens: int) -> int:
    return (tokens + _STRIDE - 1) // _STRIDE * _STRIDE


def make_menu(tokens: int, features: int, slots: int, binary: bool) -> Menu:
    """Room for a row of this many tokens."""
    tokens = _padded(tokens)
    return Menu(
        binary=binary,
        extent=np.zeros(2, np.int64),
        weights=np.zeros((slots + 1, tokens)),
        source=np.zeros(slots, np.int64),
        **{name: np.zeros(tokens) for name in ("times", "rates", "inverse", "rest")},
        worth=np.zeros(features),
        on=np.zeros(slots, np.uint8),
        order=np.zeros(features, np.int64),
        masses=np.zeros(slots + 1),
        kept=np.zeros((3, slots), np.uint8),
    )


@routine
def add_up(menu: Menu, out: Floats) -> None:
    """Sum the weights that are on. Subtracting one would lose what it dwarfs."""
    end = _padded(menu.extent[0])
    out[: menu.extent[0]] = 0.0
    out[menu.extent[0] : end] = _VAST
    for k in range(len(menu.on)):
        if menu.on[k]:
            weights = menu.weights[menu.source[k]]
            for t in range(end):
                out[t] += weights[t]


@routine
def begin(menu: Menu) -> None:
    """Make the present pattern the one that others are compared with."""
    add_up(menu, menu.rates)
    for t in range(_padded(menu.extent[0])):
        menu.inverse[t] = 1 / menu.rates[t]


@inline_simd
def _product(base: Floats, added: Floats, inverse: Floats) -> float:
    product = 1.0
    for t in range(len(base)):
        product *= (base[t] + added[t]) * inverse[t]
    return product


@simd
def _sum_of_logs(base: Floats, added: Floats, inverse: Floats, times: Floats) -> float:
    total, impossible = 0.0, 0
    for t in range(len(base)):
        ratio = (base[t] + added[t]) * inverse[t]
        total += times[t] * special.log(ratio)
        impossible += ratio == 0
    return -math.inf if impossible else total


@simd
def _sum_over_ones(base: Floats, added: Floats) -> float:
    total, impossible = 0.0, 0
    for t in range(len(base)):
        rate = base[t] + added[t]
        total += rate + special.log(special.chance_of_any(rate))
        impossible += rate == 0
    return -math.inf if impossible else total


@inline
def _fit(menu: Menu, base: Floats, line: int) -> float:
    """The tokens' term when this line of weights is added to `base`. A product saves the logs."""
    total, added, end = 0.0, menu.weights[line], _padded(menu.extent[0])
    if menu.binary:
        return _sum_over_ones(base[: menu.extent[0]], added)
    for start in range(0, end, _BLOCK):
        at = slice(start, min(start + _BLOCK, end))
        product = 0.0 if menu.extent[1] else _product(base[at], added[at], menu.inverse[at])
        if 1e-250 < product < 1e250:
            total += math.log(product)
        else:
            total += _sum_of_logs(base[at], added[at], menu.inverse[at], menu.times[at])
    return total


@inline
def _taken(menu: Menu) -> int:
    count = 0
    for k in range(len(menu.worth)):
        count += menu.on[k]
    return count


@routine
def scan(rng: Generator, menu: Menu, by_count: Floats, order: Ints, target: Flags) -> float:
    """Gibbs updates of these features in turn; return the log probability of their outcome.

    Unless `target` is empty, it is the outcome.
    """
    none, count = len(menu.on), _taken(menu)
    level, log_chance, chance = _fit(menu, menu.rates, none), 0.0, 1.0
    shared, shared_fit = -1, 0.0
    for k in order:
        was = menu.on[k]
        count -= was
        if was:
            menu.on[k] = 0
            add_up(menu, menu.rest)
            other = _fit(menu, menu.rest, none)
        elif menu.source[k] == shared:
            other = shared_fit
        else:
            other = _fit(menu, menu.rates, menu.source[k])
            if menu.source[k] != k:
                shared, shared_fit = menu.source[k], other
        gain = 0.0 if other == level else level - other if was else other - level
        against = special.exp(-gain - menu.worth[k] - (by_count[count + 1] - by_count[count]))
        now = target[k] != 0 if len(target) else rng.random() * (1 + against) < 1
        chance *= (1.0 if now else against) / (1 + against)
        if chance < 1e-100:
            log_chance, chance = log_chance + math.log(chance), 1.0
        menu.on[k] = now
        count += now
        if now != (was != 0):
            add_up(menu, menu.rates)
            level, shared = other, -1
    return log_chance + math.log(chance)


@routine
def exchange(rng: Generator, menu: Menu, by_count: Floats) -> None:
    """Give up one of the row's features, or none; then choose among taking any one, or none."""
    features, count = len(menu.worth), _taken(menu)
    skip = index_below(rng, count + 1)
    for k in range(features):
        skip -= menu.on[k]
        if skip < 0:
            menu.on[k] = 0
            count -= 1
            break
    add_up(menu, menu.rest)
    masses, shared, shared_fit = menu.masses[: features + 1], -1, 0.0
    masses[features] = top = _fit(menu, menu.rest, len(menu.on))
    if count < features:
        # A longer pattern is less likely to give up any one of its features.
        longer = by_count[count + 1] - by_count[count] + math.log((count + 1) / (count + 2))
    else:
        longer = 0.0
    for k in range(features):
        masses[k] = -math.inf
        if not menu.on[k]:
            fit = shared_fit if menu.source[k] == shared else _fit(menu, menu.rest, menu.source[k])
            if menu.source[k] != k:
                shared, shared_fit = menu.source[k], fit
            # Put on the side where it is not so large as to swamp the rest.
            masses[k] = fit + menu.worth[k] + min(longer, 0.0)
    masses[features] = top = top - max(longer, 0.0)
    for k in range(features):
        top = max(top, masses[k])
    total = 0.0
    for k in range(features + 1):
        masses[k] = special.exp(masses[k] - top)
        total += masses[k]
    chosen = categorical(rng, masses, total)
    if chosen < features:
        menu.on[chosen] = 1
    add_up(menu, menu.rates)


@routine
def _adopt(menu: Menu, pattern: Flags) -> float:
    """Take up a pattern; return its log probability but for `by_count`."""
    copy(pattern, menu.on)
    add_up(menu, menu.rates)
    value = _fit(menu, menu.rates, len(menu.on))
    for k in range(len(menu.worth)):
        value += menu.worth[k] if menu.on[k] else 0.0
    return value


@routine
def restart(rng: Generator, menu: Menu, by_count: Floats, sizes: Ints) -> None:
    """Propose a pattern of the other rows' features that is built up from none.

    It can trade one feature for two, which no single change can without a loss on the way.
    """
    old, launch, new, used = menu.kept[0], menu.kept[1], menu.kept[2], 0
    copy(menu.on, old)
    count, log_ratio = _taken(menu), -_adopt(menu, old)
    for k in range(len(menu.worth)):
        if sizes[k]:
            menu.order[used], menu.on[k] = k, 0
            used += 1
    order = menu.order[:used]
    shuffle(rng, order)
    add_up(menu, menu.rates)
    scan(rng, menu, by_count, order, old[:0])
    copy(menu.on, launch)
    log_ratio -= scan(rng, menu, by_count, order, old[:0])
    copy(menu.on, new)
    same = True
    for k in order:
        same &= new[k] == old[k]
    if not same:
        log_ratio += _adopt(menu, new) + (by_count[_taken(menu)] - by_count[count])
        _adopt(menu, launch)
        log_ratio += scan(rng, menu, by_count, order, old)
        if accept(rng, log_ratio):
            _adopt(menu, new)
