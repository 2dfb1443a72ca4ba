# %% [markdown]
# # Fusing monitors with a numerical model
#
# Monitors are accurate and few. A numerical model of the air covers every cell, and is biased. The
# downscaler regresses the one on the other, and lets the coefficients vary in space and time.
#
# The ozone here is simulated. To use real data, set `PATH` to a table of readings and `GRID` to the
# model's cells by time, and name their columns in `COLUMNS`.

# %%
import pandas as pd

import bayeszoo as bz
from bayeszoo.datasets.monitors import air_quality

PATH = GRID = None
COLUMNS = {"outcome": "value", "forecast": "model_value", "time": "time"}
THRESHOLD = 70  # ppb
NOISE = 2.0  # the sd of instrument and sub-grid error

if PATH:
    monitors, grid = bz.datasets.read(PATH), bz.datasets.read(GRID)
else:
    monitors, grid = air_quality(sites=16, periods=30)
monitors.head()

# %%
fit = bz.fit("downscaler", monitors, random_seed=1, **COLUMNS)
fit

# %% [markdown]
# The line below is drawn without the site's own readings. It is what a place with no monitor gets.

# %%
fit.plot()

# %% [markdown]
# ## A map
#
# The sd is least near the monitors. The exceedance is the chance that a monitor in the cell would
# read above the threshold.

# %%
fit.plot_map(grid, grid[COLUMNS["time"]].max(), threshold=THRESHOLD)

# %% [markdown]
# ## Is it better than the parts?
#
# Each fold refits without some of the sites, and predicts them. Coverage should be near 89%.

# %%
fit.validate(folds=3)

# %% [markdown]
# ## Where is the numerical model itself unreliable?
#
# This is the sd of the model's own error, which more monitors would not lower. The simulated model
# errs most in the north-east.

# %%
errors = bz.fit("downscaler", monitors, mode="uncertainty", noise=NOISE, random_seed=1, **COLUMNS)
errors.plot(grid)

# %% [markdown]
# ## The current 8-hour mean
#
# It covers four past hours, this one and three to come. Hourly data, always simulated here, are
# fitted as changes. A new hour is only filtered, with no refit.

# %%
hourly, cells = air_quality(sites=12, periods=68, hourly=True, gaps=0.02)
now = pd.Timestamp("2024-06-03 16:00")
recent = bz.fit("downscaler", hourly[hourly["time"] < now], random_seed=1)

live = recent.update(hourly[hourly["time"] == now])
means = live.eight_hour_mean(hourly[hourly["time"] > now].drop(columns="value"))
draws = ("chain", "draw")
pd.DataFrame(
    {
        "mean": means.mean(draws).to_series(),
        "sd": means.std(draws).to_series(),
        "above 70": (means > 70).mean(draws).to_series(),
    }
)

# %% [markdown]
# Forecasts of the second half of the record, from a refit to the first:

# %%
recent.backtest()
