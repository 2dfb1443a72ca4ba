"""A row's likelihood summed over its patterns of features.

The features are decided one at a time, and each partial pattern is weighed as if the undecided ones
were normal. While the patterns are few, all are kept and the sum is exact. Otherwise light ones
survive at random and are weighted up (Fearnhead and Clifford, 2003), so the sum stays unbiased
whatever the approximations, which only choose where to look.
"""

import math
from typing import NamedTuple

import numpy as np

from bayeszoo.inference.kernels import blas
from bayeszoo.inference.kernels.beam import survival_level
from bayeszoo.inference.kernels.features.latents import log_mass, set_thresholds
from bayeszoo.inference.kernels.features.marginal import log_masses
from bayeszoo.inference.kernels.features.state import (
    FIRST,
    LEVELS,
    ORDERED,
    Cells,
    Flags,
    add_scaled,
    dot,
)
from bayeszoo.inference.kernels.jit import Floats, Ints, kernel, routine, simd
from bayeszoo.inference.kernels.linalg import copy
from bayeszoo.inference.kernels.special import exp, normal_tail

_ROUNDS = 3


class Globals(NamedTuple):
    """One draw of all that rows share; or, with one more leading axis, many."""

    weights: Floats  # (slot, latent)
    sd: Floats
    gaps: Floats
    order: Ints  # the slots to sum over, the first to be decided last; then -1
    log_on: Floats  # (slot,): its prior weight when on, over that when off
    log_off: Floats
    luck: Floats  # (slot,): uniform draws


class _Room(NamedTuple):
    loads: Floats  # (place in the order, latent)
    scaled: Floats
    factor: Floats
    by_place: Floats
    by_latent: Floats
    patterns: Floats  # (2, pattern, place): decided features, after the others' whitened errors
    logs: Floats  # (2, 2, pattern): its weight in the search, and in the sum
    children: Floats
    wins: Floats


@routine
def _set_factor(room: _Room, count: int) -> None:
    precision, variance, root = room.by_latent[1], room.by_place[1], room.by_latent[3]
    for c in range(len(root)):
        root[c] = math.sqrt(precision[c])
    for i in range(count):
        for c in range(len(root)):
            room.scaled[i, c] = room.loads[i, c] * root[c]
    blas.row_products(room.scaled, count, len(root), 0.0, room.factor)
    for i in range(count):
        room.factor[i, i] += 1 / variance[i]
    blas.factorise(room.factor, count)
    for i in range(count):  # the search reads the factor's columns, as rows
        for j in range(i):
            room.factor[i, j] = room.factor[j, i]


@routine
def _set_target(room: _Room, count: int) -> None:
    share, variance, target = room.by_place[0], room.by_place[1], room.by_place[2]
    for i in range(count):
        total = dot(room.loads[i], room.by_latent[2]) + share[i] / variance[i]
        target[i] = (total - dot(room.factor[i, :i], target[:i])) / room.factor[i, i]


@routine
def _match_intervals(cells: Cells, n: int, sd: Floats, room: _Room, count: int) -> None:
    """One round of expectation propagation: replace each interval by a normal observation."""
    base, precision, pull = room.by_latent[0], room.by_latent[1], room.by_latent[2]
    means, variances = room.by_latent[3], room.by_latent[4]
    copy(room.loads[:count], room.scaled[:count])
    blas.whiten_columns(room.factor, count, room.scaled, len(base))
    means[:], variances[:] = 0.0, 1e-12
    for i in range(count):
        for c in range(len(base)):
            means[c] += room.scaled[i, c] * room.by_place[2, i]
            variances[c] += room.scaled[i, c] ** 2
    for c in range(cells.exact, len(base)):
        low, high, partner = cells.low[n, c], cells.high[n, c], cells.partner[n, c]
        if low == high or not cells.known[n, c] or partner == c:
            continue
        rival = partner != len(base) - 1
        variance = 1 / max(1 / variances[c] - precision[c], 1e-3 / variances[c])
        mean = variance * (means[c] / variances[c] - pull[c])
        total = variance + sd[c] ** 2 * (1 + rival)
        spread, lead = math.sqrt(total), mean + base[c] - base[partner]
        low, high = (low - lead) / spread, ((0.0 if rival else high) - lead) / spread
        up, down = log_mass(low - 0.2, high - 0.2), log_mass(low + 0.2, high + 0.2)
        slope = (up - down) / (0.4 * spread)
        bend = min(max((2 * log_mass(low, high) - up - down) / 0.04, 0.0), 1.0) / total
        precision[c] += 0.7 * (bend / (1 - variance * bend) - precision[c])
        pull[c] += 0.7 * ((slope + mean * bend) / (1 - variance * bend) - pull[c])


@routine
def _search(draw: Globals, gate: Flags, room: _Room, count: int, tolerance: float) -> int:
    """Leave the surviving patterns in `patterns[count % 2]`; return how many there are."""
    beam, alive, children = len(room.logs[0, 0]) - 1, 1, room.children
    room.patterns[0, 0], room.logs[0, :, 0] = 0.0, 0.0
    add_scaled(-1.0, room.by_place[2, :count], room.patterns[0, 0, :count])
    for turn in range(count):
        i, old, new = count - 1 - turn, turn % 2, 1 - turn % 2
        slot, row, masses = draw.order[i], room.factor[i], children[1, : 2 * alive]
        log_on = draw.log_on[slot] if gate[slot] else -math.inf
        tilt, top = log_on + (0.5 - room.by_place[0, i]) / room.by_place[1, i], -math.inf
        for p in range(alive):
            error, log = room.patterns[old, p, i], room.logs[old, 0, p]
            children[0, p] = log - 0.5 * error**2
            children[0, alive + p] = log + tilt - 0.5 * (error + row[i]) ** 2
            top = max(top, children[0, p], children[0, alive + p])
        total = 0.0
        for child in range(len(masses)):
            masses[child] = exp(children[0, child] - top)
            total += masses[child]
        level, luck, kept = survival_level(masses, total, beam, tolerance), draw.luck[slot], 0
        for child in range(len(masses)):
            boost = 0.0
            if masses[child] < level:
                luck -= masses[child] / level
                if luck >= 0:
                    continue
                luck, boost = luck + 1, math.log(level / masses[child])
            on = child >= alive
            pattern = room.patterns[new, kept]
            copy(room.patterns[old, child - on * alive], pattern)
            if on:
                add_scaled(1.0, row[:i], pattern[:i])
            pattern[i] = on
            room.logs[new, 0, kept] = children[0, child] - top + boost
            room.logs[new, 1, kept] = room.logs[old, 1, child - on * alive] + boost
            room.logs[new, 1, kept] += log_on if on else 0.0
            kept += 1
        alive = kept
    return alive


@simd
def _log_level(means: Floats, winner: int, nodes: Floats, masses: Floats, wins: Floats) -> float:
    if len(means) == 2:
        return log_mass((means[1 - winner] - means[winner]) / math.sqrt(2), math.inf)
    copy(masses, wins)
    for level in range(len(means)):
        lead = means[winner] - means[level]
        for i in range(len(nodes) if level != winner else 0):
            wins[i] *= normal_tail(-nodes[i] - lead)
    total = 1e-300
    for win in wins:
        total += win
    return math.log(total)


@routine
def _log_cells(cells: Cells, n: int, sd: Floats, mean: Floats, room: _Room, rule: Floats) -> float:
    """Of a row under these means, but for the constant of its exact cells."""
    low, high, shift, exact = room.by_latent[4], room.by_latent[5], room.by_latent[6], cells.exact
    value = 0.0
    for c in range(len(mean)):
        low[c], high[c] = (cells.low[n, c] - mean[c]) / sd[c], (cells.high[n, c] - mean[c]) / sd[c]
    for c in range(len(mean)):
        if cells.low[n, c] == cells.high[n, c]:
            value -= 0.5 * low[c] ** 2
            low[c], high[c] = -math.inf, math.inf
    value += log_masses(low[exact:], high[exact:], shift[exact:])
    for d in range(len(cells.labelled)):
        column = cells.labelled[d]
        if not column[ORDERED] and cells.code[n, d] >= 0:
            means = mean[column[FIRST] : column[FIRST] + column[LEVELS]]
            value += _log_level(means, cells.code[n, d], rule[0], rule[1], room.wins)
    return value


@kernel
def sum_patterns(
    cells: Cells,
    gates: Flags,
    fixed: int,
    draws: Globals,
    rule: Floats,
    effort: tuple[int, float],
    picks: Floats,
    out: Floats,
    chosen: Flags,
) -> None:
    """Set `out` to the (draw, row) log likelihoods, without the links' Jacobians.

    Parameters
    ----------
    gates
        (row, slot): whether the row may have the feature or, from slot `fixed` on, has it.
    rule
        The nodes and masses of the quadrature for categorical cells.
    effort
        The most patterns to keep, and the share of the weight below which one may be dropped.
    picks, chosen
        Empty; or uniform draws by (draw, row), and the (draw, row, slot) patterns that they pick.
    """
    (slots, latents), (beam, tolerance) = draws.weights.shape[1:], effort
    room = _Room(
        np.zeros((slots, latents)),
        np.zeros((slots, latents)),
        np.zeros((slots, slots)),
        np.zeros((3, slots)),
        np.zeros((7, latents)),
        np.zeros((2, beam + 1, slots)),
        np.zeros((2, 2, beam + 1)),
        np.zeros((2, 2 * beam + 2)),
        np.zeros(rule.shape[1]),
    )
    base, precision, pull = room.by_latent[0], room.by_latent[1], room.by_latent[2]
    mean = room.by_latent[3]
    for s in range(len(out)):
        draw = Globals(
            draws.weights[s],
            draws.sd[s],
            draws.gaps[s],
            draws.order[s],
            draws.log_on[s],
            draws.log_off[s],
            draws.luck[s],
        )
        set_thresholds(cells, draw.gaps)
        count, constant = 0, 0.0
        while count < slots and draw.order[count] >= 0:
            share = 1 / (1 + math.exp(-draw.log_on[draw.order[count]]))
            room.by_place[0, count], room.by_place[1, count] = share, share * (1 - share) + 0.01
            count += 1
        for n in range(len(gates)):
            gate, partner = gates[n], cells.partner[n]
            copy(cells.offset[n % len(cells.offset)], base)
            alike = n > 0 and cells.exact == latents
            for slot in range(slots):
                alike &= gate[slot] == gates[n - 1, slot]
                if slot >= fixed and gate[slot]:
                    add_scaled(1.0, draw.weights[slot], base)
            for c in range(latents):
                alike &= cells.known[n, c] == cells.known[n - 1, c]
                point = cells.low[n, c] == cells.high[n, c]
                precision[c] = cells.weighted[c] / draw.sd[c] ** 2 if point else 0.0
                pull[c] = precision[c] * (cells.low[n, c] - base[c]) if point else 0.0
            if not alike:
                constant = 0.0
                for c in range(latents):
                    constant += 0.5 * math.log(precision[c] / (2 * math.pi)) if precision[c] else 0
                for slot in range(fixed):
                    constant += gate[slot] * draw.log_off[slot]
                for i in range(count):
                    weights = draw.weights[draw.order[i]]
                    for c in range(latents):
                        room.loads[i, c] = gate[draw.order[i]] * (weights[c] - weights[partner[c]])
            # With so few features that every pattern fits, a rough weighing is enough.
            rounds = 0 if cells.exact == latents else _ROUNDS if count > 4 else 1
            for turn in range(1 + rounds if count else 0):
                if turn:
                    _match_intervals(cells, n, draw.sd, room, count)
                if not alike:
                    _set_factor(room, count)
                _set_target(room, count)
            alive = _search(draw, gate, room, count, tolerance)
            patterns, logs, top = room.patterns[count % 2], room.logs[count % 2, 1], -math.inf
            for p in range(alive):
                copy(base, mean)
                for i in range(count):
                    if patterns[p, i]:
                        add_scaled(1.0, draw.weights[draw.order[i]], mean)
                logs[p] += _log_cells(cells, n, draw.sd, mean, room, rule)
                top = max(top, logs[p])
            total = 0.0
            for p in range(alive):
                total += exp(logs[p] - top)
                logs[p] = total
            out[s, n] = constant + top + math.log(total)
            if len(picks):
                p = 0
                while p < alive - 1 and logs[p] <= picks[s, n] * total:
                    p += 1
                for i in range(count):
                    chosen[s, n, draw.order[i]] = patterns[p, i] > 0
