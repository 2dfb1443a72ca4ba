"""Series for differential equations: the Hudson's Bay pelts, and two simulators."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

PREDATION = {"hare": "(a - b*lynx)*hare", "lynx": "(d*hare - c)*lynx"}
"""Lotka and Volterra's equations."""

REACTION = {
    "A": "-arrhenius(k1, E1, T, 330)*A",
    "B": "arrhenius(k1, E1, T, 330)*A - arrhenius(k2, E2, T, 330)*B",
}
"""A -> B -> C, at a temperature T in kelvins."""


def lynx_hare() -> pd.DataFrame:
    """Thousands of pelts traded by the Hudson's Bay Company from 1900 to 1920.

    The figures are the company's, as tabulated in Stan's example models.
    """
    return pd.read_csv(Path(__file__).with_name("lynx_hare.csv"))


def reactor(random_seed: Any = 0) -> pd.DataFrame:
    """Two simulated batches of `REACTION` from A = 1, each read six times with an sd of 0.02.

    At 330 K the rates are 0.5 and 0.2 an hour, and their activation energies are 50 and 80 kJ/mol.
    """
    rng, time = np.random.default_rng(random_seed), np.tile([0.5, 1, 1.5, 2, 3, 4], 2)
    kelvins = np.repeat([320.0, 330.0], 6)
    first, second = (
        rate * np.exp(-energy / 8.314462618 * (1 / kelvins - 1 / 330))
        for rate, energy in ((0.5, 5e4), (0.2, 8e4))
    )
    left = np.exp(-first * time)
    made = first / (second - first) * (left - np.exp(-second * time))
    table = pd.DataFrame({"batch": np.repeat(["cool", "warm"], 6), "T": kelvins, "time": time})
    return table.assign(A=rng.normal(left, 0.02).round(3), B=rng.normal(made, 0.02).round(3))


def lorenz96_rates(t: float, state: Any, params: Any, inputs: Any = None) -> Any:
    """Lorenz's ring of any number of states. The one parameter is the forcing."""
    return (np.roll(state, -1) - np.roll(state, 2)) * np.roll(state, 1) - state + params[0]


def lorenz96(steps: int = 200, states: int = 40, random_seed: Any = 0) -> pd.DataFrame:
    """The simulated true states x0, x1 ... at a forcing of 8, indexed by times 0.05 apart."""
    from scipy.integrate import solve_ivp

    start, times = (
        np.random.default_rng(random_seed).normal(2, 3, states),
        np.arange(steps + 1) / 20,
    )
    path = solve_ivp(lorenz96_rates, (-5, times[-1]), start, t_eval=times, args=([8],), rtol=1e-8)
    return pd.DataFrame(path.y.T, pd.Index(times, name="time"), [f"x{i}" for i in range(states)])
