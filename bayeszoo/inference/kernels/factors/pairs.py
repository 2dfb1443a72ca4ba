"""Split-merge. Three moves on a host slot and a guest feature are all made of `deals`."""

import math

from numpy.random import Generator

from bayeszoo.inference.kernels.draws import accept, categorical, index_below, shuffle
from bayeszoo.inference.kernels.factors.deals import BOTH, NEW, OLD, Pair, deal_out, pool
from bayeszoo.inference.kernels.factors.prior import Odds
from bayeszoo.inference.kernels.factors.state import Cells, Flags, Shares, State, Tally, enter
from bayeszoo.inference.kernels.jit import routine

SPLIT, MERGE, REDEAL = range(3)

_DOUBT = 20.0  # how far, in log ratio, the prior on z is expected to stray from its rough stand-in


@routine
def _pick(
    rng: Generator, state: State, tally: Tally, used: bool, stop: int, but: int
) -> tuple[int, int]:
    """One of the first `stop` slots that is `used`, or is not; and how many there are."""
    chosen, count = -1, 0
    for k in range(stop):
        if (tally.sizes[k] > 0) == used and state.shape[k] and k != but:
            count += 1
            chosen = k if index_below(rng, count) == 0 else chosen
    return chosen, count


@routine
def _liken(state: State, tally: Tally, pair: Pair, rows: Flags, dealt: bool) -> float:
    """Weigh the hosts by the rows that they share with a used guest; return the total weight.

    `rows` says which have the guest or, if `dealt`, what each takes.
    """
    host, guest, weights, shared = pair.slots[0], pair.slots[1], pair.likeness[0], pair.likeness[1]
    shared[:] = 0.0
    size = both = either = 0
    for n in range(len(rows)):
        both, either = both + (rows[n] == BOTH), either + (rows[n] > 0)
        if rows[n] > dealt:
            size += 1
            for k in range(len(shared)):
                shared[k] += state.z[n, k]
    total = 0.0
    for k in range(len(weights)):
        overlap = shared[k] / (size + tally.sizes[k] - shared[k])
        overlap = both / either if dealt and k == host else overlap
        allowed = tally.sizes[k] > 0 and state.shape[k] > 0 and k != guest
        weights[k] = 0.02 + overlap**4 if allowed else 0.0
        total += weights[k]
    return total


@routine
def propose(
    rng: Generator, cells: Cells, state: State, odds: Odds, shares: Shares, tally: Tally, pair: Pair
) -> float:
    """Propose a move. Return its log ratio but for the prior on z, or -inf if it is refused.

    Moves that are hopeless under a rough prior are refused here, in a first stage of delayed
    acceptance that the ratio makes up for.
    """
    kind, features, rows = index_below(rng, 3), state.features, len(state.z)
    guest, guests = _pick(rng, state, tally, kind != SPLIT, features, -1)
    host, hosts = _pick(rng, state, tally, kind >= 0, len(state.shape), guest)
    if guest < 0 or host < 0:
        return -math.inf
    pair.slots[1], log_ratio = guest, math.log(hosts)
    if kind != SPLIT:
        for n in range(rows):
            pair.on[n] = state.z[n, guest]
        total = _liken(state, tally, pair, pair.on, kind < 0)
        host = categorical(rng, pair.likeness[0], total)
        log_ratio = -math.log(pair.likeness[0, host] / total)
    pair.slots[0], series = host, 0
    for n in range(rows):
        if host >= features and state.z[n, guest] > state.z[n, host]:
            return -math.inf
        pair.order[n] = -1
        if not odds.follows[n]:
            pair.order[series] = n
            series += 1
    shuffle(rng, pair.order[:series])
    pool(state, shares, pair)
    rough = 0.0
    for deal, sign, merged in ((OLD, -1, kind == SPLIT), (NEW, 1, kind == MERGE)):
        value, prior = deal_out(rng, cells, state, odds, pair, deal, merged)
        log_ratio, rough = log_ratio + sign * value, rough + sign * prior
    if not log_ratio > -math.inf:
        return -math.inf
    if kind == MERGE:
        log_ratio -= math.log(hosts)
    else:
        total = _liken(state, tally, pair, pair.takes[NEW], kind >= 0)
        log_ratio += math.log(pair.likeness[0, host] / total)
    log_ratio += 0.0 if kind == REDEAL else math.log(guests / (features - guests + 1))
    guess = log_ratio + rough
    first_stage = guess - max(min(guess, _DOUBT), -_DOUBT)
    return log_ratio - first_stage if accept(rng, first_stage) else -math.inf


@routine
def carry_out(state: State, shares: Shares, pair: Pair, room: Shares) -> None:
    """Make the proposed move. `room` can hold any one row's entries."""
    host, guest = pair.slots[0], pair.slots[1]
    for n in range(len(state.z)):
        state.z[n, host], state.z[n, guest] = pair.takes[NEW, n] & 1, pair.takes[NEW, n] >> 1
        c, count = pair.starts[n], 0
        for i in range(shares.starts[n], shares.ends[n]):
            d, k = shares.column[i], shares.slot[i]
            if k != host and k != guest:
                count = enter(room, count, d, k, shares.amount[i])
            elif c < pair.starts[n + 1] and pair.column[c] == d:
                amount = pair.guests[NEW, c]
                count = enter(room, count, d, guest, amount) if amount else count
                amount = pair.pooled[c] - amount
                count = enter(room, count, d, host, amount) if amount else count
                c += 1
        shares.ends[n] = shares.starts[n]
        for i in range(count):
            shares.ends[n] = enter(
                shares, shares.ends[n], room.column[i], room.slot[i], room.amount[i]
            )
