# %% [markdown]
# # Calibrate equations, and design the next experiment
#
# A reactor turns A into the product B, which then spoils. Two simulated batches have been run, at
# 320 K and 330 K. How fast are the reactions, what should be measured next, and how should the
# reactor be run?

# %%
import numpy as np
import pandas as pd

import bayeszoo as bz
from bayeszoo.datasets.dynamical import reactor

batches = reactor()
batches.head(3)

# %% [markdown]
# ## The equations
#
# They are text, in the states, the parameters and the column `T`. Each parameter gets a guess, or a
# range that should hold it. The columns `A` and `B`, named after states, are the readings.

# %%
equations = {
    "rhs": {"A": "-making", "B": "making - spoiling"},
    "observe": {
        "making": "arrhenius(k1, E1, T, 330)*A",
        "spoiling": "arrhenius(k2, E2, T, 330)*B",
    },
    "parameters": {"k1": 1.0, "k2": 0.1, "E1": (30e3, 120e3), "E2": (30e3, 120e3)},
    "initial": {"A": 1, "B": 0},
    "start": 0,
    "experiment": "batch",
    "covariates": "T",
}
fit = bz.fit("ode_calibration", batches, random_seed=1, **equations)
fit

# %%
fit.plot()

# %% [markdown]
# The true values are k1 = 0.5 and k2 = 0.2 an hour, E1 = 50,000 and E2 = 80,000 J/mol. The data
# say least about how the spoiling depends on the temperature:

# %%
fit.combinations()

# %% [markdown]
# ## The next experiment
#
# Each candidate is a sample from a new batch, at some temperature and time. The best few taken one
# by one would be neighbours that all teach the same thing, so a batch is chosen pick by pick.

# %%
grid = [range(300, 351, 10), [0.25, 0.5, 1, 2, 4, 8, 16]]
candidates = pd.MultiIndex.from_product(grid, names=["T", "time"]).to_frame(index=False)
chosen = fit.design(candidates, 4)
chosen

# %% [markdown]
# Expected information, in nats, is slower but does not take the posterior to be normal.

# %%
fit.design(candidates, criterion="information").head(4)

# %% [markdown]
# Take those four samples, here by simulation at the true values, and fit again.

# %%
truth = {"k1": 0.5, "k2": 0.2, "E1": 50e3, "E2": 80e3, "noise_sd": 0.02}
plan = chosen.assign(batch=[f"{kelvins} K" for kelvins in chosen["T"]], A=0.5, B=0.5)
samples = bz.simulate("ode_calibration", plan, priors=truth, random_seed=1, **equations).data
more = pd.concat([batches, samples], ignore_index=True)
better = bz.fit("ode_calibration", more, random_seed=1, **equations)
pd.DataFrame({"sd before": fit.summary()["sd"], "sd after": better.summary()["sd"]})

# %% [markdown]
# ## Running the reactor
#
# The most product, less a charge for each hour, with a chance of 95% that under 15% is spoilt.
# `plug_in` is the choice that the posterior mean alone would suggest. It keeps that promise far
# less often. `low` and `high` bound the choices that one would make if the truth were known.

# %%
better.optimize("B - 0.01*t", {"T": (300, 350), "time": (0, 16)}, constraint="1 - A - B < 0.15")

# %% [markdown]
# ## Real data, and equations as a function
#
# Thousands of pelts, traded by the Hudson's Bay Company. A function is traced once and compiled
# with its derivatives. The initial states are not given, so they are estimated.


# %%
def predation(t, state, params, inputs):
    hare, lynx = state
    return np.array([params.a - params.b * lynx, params.d * hare - params.c]) * state


pelts, options = bz.example("ode_calibration")
options |= {"rhs": predation, "state_names": ["hare", "lynx"]}
cycle = bz.fit("ode_calibration", pelts, random_seed=1, **options)
cycle.plot()
