# %% [markdown]
# # A design flood
#
# From a river's annual peaks to the level of a reservoir, and to what each season must allow for.

# %%
import bayeszoo as bz

peaks = bz.datasets.load("big_sandy")
gauged = bz.fit("flood_frequency", peaks[peaks["year"] >= 1930], outcome="peak", random_seed=1)
gauged

# %% [markdown]
# ## Old floods
#
# The Big Sandy River has a gauge from 1930. In the 40 years before, three floods passed 18,000
# cubic feet a second. That the other 37 years had none is data too.

# %%
record = {"outcome": "peak", "history": [1890, 1929, 18000], "random_seed": 1}
fit = bz.fit("flood_frequency", peaks, **record)
fit.plot()

# %% [markdown]
# The chance that the gauge's own 100-year flood is exceeded in a design life of 50 years would be
# 39% if that estimate were right. With the history it is:

# %%
fit.risk(gauged.design_floods(100)["median"].item(), years=50).mean().item()

# %% [markdown]
# ## Which law?
#
# The data can hardly tell the laws apart, and they differ most where there are no data.

# %%
fits = {law: bz.fit("flood_frequency", peaks, family=law, **record) for law in ("glo", "lp3")}
fits["gev"] = fit
table = bz.compare(fits)[["elpd", "elpd_diff", "dse"]]
table.assign(
    flood_10000={law: own.design_floods(10_000)["median"].item() for law, own in fits.items()}
)

# %% [markdown]
# ## A reservoir
#
# From here on the data are simulated. Every flood on a curve raises the reservoir to the same
# level, and the diamond marks the likeliest.

# %%
floods = bz.datasets.load("dam_inflows")
volumes = bz.fit("flood_volume", floods, outcome="peak", volume_unit="hm3", random_seed=1)
dam = volumes.reservoir(levels=[90, 130], storage=[0, 80], crest=100, length=30)
dam.plot_floods()

# %%
dam.spillways([30, 45, 60], periods=[100, 1000])

# %% [markdown]
# ## Seasons
#
# If each of three seasons allowed for its own 100-year flood, one would be exceeded every 34 years.

# %%
flows = bz.datasets.load("river")
seasons = bz.fit("seasonal_floods", flows, outcome="flow", time="date", random_seed=1)
seasons.design_floods(100, seasons=[2, 8, 11])
