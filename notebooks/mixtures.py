# %% [markdown]
# # Three mixtures for one geyser
#
# Old Faithful's eruptions are short or long. Are two Gaussians enough to describe how long they
# last? We fit a finite mixture and two nonparametric ones, check each, and compare them.

# %%
import numpy as np

import bayeszoo as bz

faithful = bz.datasets.load("faithful")
bz.list_models()

# %% [markdown]
# ## Fit
#
# One call builds the graph, samples it, and goes on until the chains agree. The display ends with
# the verdict.

# %%
dp = bz.fit("dp_mixture", faithful, columns="eruptions", random_seed=1)
dp

# %%
dp.plot()

# %% [markdown]
# ## How many clusters?
#
# That is two questions. The best single clustering is the table above. The number of components
# that hold a row is larger and uncertain, because the model may spend several Gaussians on one
# skewed group, and always has a few small ones on trial.

# %%
dp.plot("count")

# %%
dp.plot("coclustering")

# %% [markdown]
# Rows between the two groups could belong to either, and a very long eruption would be a surprise:

# %%
new = {"eruptions": [2.0, 2.9, 4.4, 7.0]}
dp.memberships(new).assign(**new, outlier_score=dp.outlier_scores(new)).round(2)

# %% [markdown]
# ## Check
#
# Components swap labels as the chains run, so convergence is judged on quantities that have none.

# %%
dp.summary(round_to=3)

# %% [markdown]
# A truncation that we set ourselves is kept, and reported when it is too small:

# %%
bz.fit("dp_mixture", faithful, columns="eruptions", truncation=3, random_seed=1).diagnose()

# %% [markdown]
# Does the model reproduce the gap between the groups? Compare the share of eruptions between 2.5
# and 3.5 minutes with the same share in data sets that the posterior predicts.

# %%
replicated = dp.predict(random_seed=1)["x"]
shares = ((replicated >= 2.5) & (replicated <= 3.5)).mean(("row", "column"))
print(f"observed: {faithful['eruptions'].between(2.5, 3.5).mean():.3f}")
print(f"predicted, 89% interval: {np.quantile(shares, [0.055, 0.945]).round(3)}")

# %% [markdown]
# ## Compare
#
# LOO estimates how well each model would predict a row that it had not seen. A difference counts
# when it is several times its standard error, `dse`.

# %%
fits = {
    "dirichlet process": dp,
    "pitman-yor": bz.fit("pitman_yor_mixture", faithful, columns="eruptions", random_seed=1),
    "two gaussians": bz.fit("gaussian_mixture", faithful, columns="eruptions", random_seed=1),
    "one gaussian": bz.fit(
        "gaussian_mixture", faithful, columns="eruptions", components=1, random_seed=1
    ),
}
bz.compare(fits)[["elpd", "elpd_diff", "dse", "p", "ok"]].round(1)

# %%
bz.compare(fits, ic="waic")[["elpd", "elpd_diff", "dse"]].round(1)

# %% [markdown]
# One Gaussian is far behind, and the other three are close. The Pitman-Yor discount would lengthen
# the tail of small clusters, and these data ask for little of it:

# %%
fits["pitman-yor"].summary(round_to=2).loc[["alpha", "discount", "n_clusters"]]
