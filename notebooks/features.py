# %% [markdown]
# # Latent features: completing a table, and subgroups in a trial
#
# A mixture puts each row in one cluster. A feature model gives each row any number of features,
# which are on or off, and each of which moves several columns at once.

# %%
import numpy as np

import bayeszoo as bz

# %% [markdown]
# ## Explore a table of mixed types
#
# The penguins have measurements, labels and a few gaps. We hide a tenth of the cells besides, to
# check later how well they are filled in.

# %%
penguins = bz.datasets.load("penguins").drop(columns="year")
hidden = np.random.default_rng(1).random(penguins.shape) < 0.1
gappy = penguins.mask(hidden)
gappy.head()

# %% [markdown]
# `glfm` takes the table as it comes. Check how it read each column; `types=` overrides a guess.

# %%
fit = bz.fit("glfm", gappy, random_seed=1)
fit

# %% [markdown]
# Each colour is one of the commonest patterns of features, drawn over the column's own histogram.

# %%
fit.plot()

# %% [markdown]
# ## Complete it
#
# `impute` keeps the table's dtypes and labels. For an analysis, ask it for several `draws` instead.

# %%
filled = fit.impute(interval=0.9)
filled["value"].head()

# %% [markdown]
# On the hidden measurements, compare the error with that of the column's mean, and the intervals'
# coverage with the nominal 90%.

# %%
truth = penguins.where(hidden).select_dtypes("number")
value, low, high = (filled[part][truth.columns] for part in ("value", "low", "high"))
report = (value - truth).abs().mean().to_frame("error")
report["error of the mean"] = (truth - gappy[truth.columns].mean()).abs().mean()
report["coverage"] = ((low <= truth) & (truth <= high)).sum() / truth.count()
report.round(2)

# %% [markdown]
# ## Subgroups in a trial
#
# These patients are simulated: 60 on placebo and 120 on a drug, with months free of progression
# (`pfs`), some of them censored, and 14 markers. To use a real trial, set `PATH` and `roles`.

# %%
PATH = None
roles = {"group": "arm", "outcome": "pfs", "event": "progressed"}

patients = bz.datasets.read(PATH) if PATH else bz.datasets.load("trial")
patients.head()

# %% [markdown]
# `case_control_ibp` adds features that only the treated can have.

# %%
trial = bz.fit("case_control_ibp", patients, **roles, random_seed=1)
trial

# %% [markdown]
# The drug's benefit sits in those with F3. The steps are each subpopulation's Kaplan-Meier curve.

# %%
trial.plot()

# %% [markdown]
# What sets each feature's patients apart? F1 and F3 move the outcome. F2 moves only markers.

# %%
trial.plot("contrasts")

# %% [markdown]
# ## Which markers matter?
#
# That picture describes, but proves nothing: the groups were learnt from the very columns that it
# compares. `biomarkers` refits without the outcome and the tested markers, and holds false
# discoveries to 10%. The simulator planted `afp` to `stage` as prognostic, and `nk_cells` to `rash`
# as predictive. It made `bmi`, `glucose` and `triglycerides` follow `crp`, but not the outcome.

# %%
trial.biomarkers().round(3)
