# %% [markdown]
# # A marathon, from the histogram to a fair ranking
#
# The first across the line are young men. Who ran the best race for their age and gender?
#
# The runners here are simulated. To use a real race, set `PATH` to a file with the columns `year`,
# `gender`, `age` and `seconds`; times may be typed like 3:41:07.

# %%
import pandas as pd

import bayeszoo as bz

PATH = None

runners = bz.datasets.read(PATH) if PATH else bz.datasets.load("marathon")
columns = {"outcome": "seconds", "age": "age", "gender": "gender", "group": "year"}
runners[list(columns.values())].head()

# %% [markdown]
# ## The histogram
#
# Finish times are skewed and lumpy, so a mean and a standard deviation would misplace those in
# the tails, who are the ones we want to rank. `addp` learns the shape as a mixture, and lets age,
# gender and year move it.

# %%
fit = bz.fit("addp", runners, **columns, random_seed=1)
fit

# %%
fit.plot("density")

# %% [markdown]
# One age and gender holds few runners. Its curve borrows the shape from everyone else.

# %%
fit.plot("density", age=45, gender="F")

# %% [markdown]
# ## Age, gender and the day
#
# The dots are the data's own medians. The bands widen where runners are few.

# %%
fit.plot()

# %%
fit.plot("gap")

# %%
fit.plot("races")

# %% [markdown]
# ## Is the shape worth it?
#
# With one component the model is Gaussian process regression. LOO says how much the mixture adds.

# %%
normal = bz.fit("addp", runners, **columns, truncation=1, random_seed=1)
bz.compare({"mixture": fit, "one normal": normal})[["elpd", "elpd_diff", "dse", "ok"]]

# %% [markdown]
# ## A fair ranking
#
# A runner's grade is the share of peers beaten: those of the same age and gender, in the same race.
# Fair grades are uniform in every stratum, so a tenth of each should reach 0.9. Check this first.

# %%
field = fit.data.join(fit.grade())
decade = field["age"] // 10 * 10
(field["grade"] > 0.9).groupby([decade, field["gender"]]).agg(["mean", "size"]).unstack().round(2)

# %% [markdown]
# Here are the ten best grades, beside each runner's place on the clock and the time that the same
# grade would take at the peak age of the faster gender. Where intervals overlap, the order is open.

# %%
field["place"] = field.groupby("year")["seconds"].rank(method="min").astype(int)
best = field.nsmallest(10, "rank")
best.assign(
    seconds=best["seconds"].map(fit.text), at_peak=fit.equivalent_times(best)["time"].map(fit.text)
)

# %% [markdown]
# ## Entry standards
#
# Fair standards admit one share of every age and gender. These invented ones, the squares, do not.

# %%
own = pd.DataFrame(
    {
        "gender": ["M", "M", "M", "F", "F", "F"],
        "age": [30, 45, 60, 30, 45, 60],
        "seconds": ["3:00:00", "3:20:00", "3:55:00", "3:30:00", "3:50:00", "4:25:00"],
    }
)
fit.plot("standards", share=0.1, own=own)

# %%
fit.entry_standards(0.1, own).round(3)

# %% [markdown]
# ## How the race was run
#
# Split times show how runners spend their effort. `hdp_mixture` finds patterns that women and
# men share in different proportions. This part always uses the simulated race, which has three.

# %%
race = bz.datasets.load("marathon")
known, held_out = race.head(1500), race.tail(500)
pacing = bz.fit(
    "hdp_mixture",
    known,
    columns=[*race.filter(like="t_"), "seconds"],
    group="gender",
    kernel="dirichlet",
    distances=[5, 10, 15, 20, 25, 30, 35, 40, 42.195],
    random_seed=1,
)
pacing.plot()

# %%
pacing.group_weights()

# %% [markdown]
# The patterns forecast a finish from a part-run race. On runners that the fit has not seen, compare
# the forecast's error with that of assuming a constant pace, and its coverage with the nominal 89%.

# %%
pacing.forecast_errors(held_out).round(2)
