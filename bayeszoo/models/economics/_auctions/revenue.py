"""What an auction earns under a reserve. It is the same in every format."""

import numpy as np

from bayeszoo.inference.bidding import Rules

_LEVELS = np.linspace(-5, 5, 121)


def payments(mass: np.ndarray, rules: Rules, mix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By (draw, reserve at each edge), the expected payment and the chance of no sale.

    The winner pays the reserve or the runner-up's value. `mix[n]` is the share of n bidders.
    """
    size = mass.shape[1]
    below = np.minimum(np.pad(np.cumsum(mass, 1), ((0, 0), (1, 0))), 1)
    unsold, alone = np.zeros(below.shape), np.zeros(below.shape)
    for n in np.flatnonzero(mix):
        rivals_out = mix[n] * below ** (n - 1)
        unsold += rivals_out * below
        alone += n * rivals_out * (1 - below)
    contested = np.cumsum((rules.values(size) * np.diff(unsold + alone))[:, ::-1], 1)[:, ::-1]
    reserves = np.exp(rules.sign * rules.edges(size))
    return reserves * alone + np.pad(contested, ((0, 0), (0, 1))), unsold


def over_levels(
    mass: np.ndarray, su: np.ndarray, rules: Rules, mix: np.ndarray, reserves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same by (draw, reserve), for `reserves` that are set without seeing the level."""
    edges, weights = rules.edges(mass.shape[1]), np.exp(-(_LEVELS**2) / 2)
    paid, unsold = np.empty((2, len(mass), len(reserves)))
    for i, (payment, chance) in enumerate(zip(*payments(mass, rules, mix), strict=True)):
        with np.errstate(divide="ignore"):
            relative = np.log(reserves)[:, None] - su[i] * _LEVELS
        own = np.interp(rules.sign * relative, edges, payment) * np.exp(su[i] * _LEVELS)
        if len(mix) > 1 and mix[1]:  # a lone bidder pays the reserve, even one off the grid
            limit = np.exp(rules.sign * edges[0] + su[i] * _LEVELS)
            own += mix[1] * np.where(rules.sign * relative < edges[0], reserves[:, None] - limit, 0)
        paid[i], unsold[i] = (
            own @ weights,
            np.interp(rules.sign * relative, edges, chance) @ weights,
        )
    return paid / weights.sum(), unsold / weights.sum()
