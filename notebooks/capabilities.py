# %% [markdown]
# # From export values to capabilities
#
# What a country can export depends on what it can do, and nobody records that. A Poisson factor
# model explains who exports what by a few capabilities, which each country has or lacks.
#
# The exports here are simulated: invented countries, real products, and five planted capabilities
# (farming, sewing, mining, machining and electronics). To use real ones, set `PATH` to a table
# with the columns `year`, `country`, `product` and the value, and perhaps the product's `name`.

# %%
import numpy as np
from scipy.stats import poisson

import bayeszoo as bz

PATH = None
MIN_EXPORTS = 0  # in dollars, 3e9 leaves about 125 real countries

if PATH:
    exports = bz.datasets.read(PATH, text=["country", "product"])
else:
    exports = bz.datasets.exports(countries=36, years=6)
names = exports.groupby("product")["name"].first() if "name" in exports else None
exports.head()

# %% [markdown]
# ## Who is good at what
#
# Values mostly tell a large country from a small one. Revealed comparative advantage takes size
# out: a cell is 1 if the product's share of the country's exports is at least its share of the
# world's. We start with the last year.

# %%
matrix = bz.datasets.rca(exports, year=exports["year"].max(), min_exports=MIN_EXPORTS)
bz.datasets.plot_triangle(matrix)

# %% [markdown]
# ## Capabilities
#
# `restricted_pfa` learns how many capabilities there are, and lets countries be as unequal as they
# turn out to be. We hide a twentieth of the cells, to check the model on some that it has not seen.

# %%
hidden = np.random.default_rng(1).random(matrix.shape) < 0.05
fit = bz.fit("restricted_pfa", matrix.mask(hidden), random_seed=1)
fit

# %% [markdown]
# A capability has no name, only the products that it makes likely.

# %%
fit.plot_features(names=names)

# %% [markdown]
# Who has which, the most capable countries first:

# %%
fit.plot(names=names)

# %% [markdown]
# ## Does it fit?
#
# On the hidden cells, the model should have a lower log perplexity than one constant rate has.

# %%
rate, unseen = matrix.to_numpy()[~hidden].mean(), matrix.to_numpy()[hidden]
constant = -poisson.logpmf(unseen, rate).mean()
print(f"model {fit.perplexity(matrix)['log_perplexity']:.3f}, constant rate {constant:.3f}")

# %% [markdown]
# Countries that the model makes up should be as unequal in diversity as the given ones, with the
# dots on the line. The simulated ones fail this check, since they are far more alike than the model
# expects countries to be. It is the check on which `restricted_pfa` beats `bep_pfa` on real trade.

# %%
fit.plot_row_sums()

# %% [markdown]
# ## What next?
#
# The products that a country does not yet export much of, though it seems to have what they need.
# This says what similar countries export; it does not say that a policy would work.

# %%
country = fit.expected().where(fit.data == 0).max(axis=1).idxmax()  # the one with the best lead
fit.suggest(country, 5, names=names)

# %% [markdown]
# ## When were they gained?
#
# With all the years, `rca` gives a row for each country and year, and `dynamic_pfa` lets a
# capability switch on and off. It needs a run of years; a real panel takes many minutes.

# %%
panel = bz.datasets.rca(exports, min_exports=MIN_EXPORTS)
history = bz.fit("dynamic_pfa", panel, random_seed=1)
history

# %%
switches = history.switches()
switches.head()

# %% [markdown]
# The country whose capabilities changed most often:

# %%
changes = switches["row"].value_counts()
history.plot_trajectory(changes.idxmax() if len(changes) else country, names=names)
