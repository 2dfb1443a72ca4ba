# %% [markdown]
# # Currency risk
#
# A Japanese fund holds dollars and euros. How much can it lose tomorrow, and does it matter that
# the two currencies move together more at some times than at others? The rates here are simulated.
# To use your own, set `PATH` to a file with the columns date, dollar and euro.

# %%
import bayeszoo as bz

PATH = None
rates = bz.datasets.read(PATH) if PATH else bz.datasets.currencies(1250)
past, later = rates[:-250], rates[-250:]
options = {"columns": ["dollar", "euro"], "values": "prices", "time": "date", "random_seed": 1}
rates.tail(3)

# %% [markdown]
# ## Volatility and dependence, in one fit
#
# The last 250 days are held back, to test the forecasts on.

# %%
moving = bz.fit("dynamic_copula", past, **options)
moving

# %%
moving.plot()

# %% [markdown]
# ## Tomorrow's risk
#
# Losses are in percent of a portfolio that is 70% dollars. The hedge ratio says how much of the
# other currency to sell against one unit of each.

# %%
holdings = {"dollar": 0.7, "euro": 0.3}
moving.risk(holdings, levels=[0.95, 0.99])

# %%
moving.hedge_ratio()

# %% [markdown]
# ## Would it have held?
#
# Each held-back day is forecast from the days before it. A small p-value says that breaches are too
# many or too few (Kupiec), or come in bunches (Christoffersen).

# %%
moving.backtest(holdings, 0.95, rows=later)

# %%
moving.plot("backtest", weights=holdings, level=0.95, rows=later)

# %% [markdown]
# ## Is moving dependence worth it?
#
# Leave-future-out scores each day of the second half from the days before it. LOO would let a day
# inform its own forecast, through the later variances.

# %%
static = bz.fit("dynamic_copula", past, static=True, **options)
bz.compare({"moving": moving, "static": static}, ic="lfo")

# %%
moving.plot("scores", rival=static, rows=later)

# %% [markdown]
# ## What do options add?
#
# A column of option-implied correlations enters with a day's lag. Its `loading` is 0 if it says
# nothing that past returns do not.

# %%
if "implied" in rates:
    informed = bz.fit("dynamic_copula", past, implied="implied", **options)
    print(informed.summary().loc[["loading", "reaction"]].iloc[:, :4])
    print(
        "Gain in log score on the later days:", (informed.score(later) - moving.score(later)).sum()
    )
