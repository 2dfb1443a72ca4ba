# %% [markdown]
# # Hidden structure
#
# Three things that are never seen: the causes behind some columns, the events behind a feed of
# posts, and the course behind a patient's visits.
#
# ## Hidden causes
#
# Four measurements of 68 chinstrap penguins rise and fall together. How many causes does it take?

# %%
import pandas as pd

import bayeszoo as bz

penguins, _ = bz.example("cascading_ibp")
cascade = bz.fit("cascading_ibp", penguins, random_seed=1)
cascade.plot()

# %% [markdown]
# That is one draw. One unit, which we might call size, reaches every column. The others come and
# go, since a weak unit costs little:

# %%
cascade.plot("count")

# %% [markdown]
# The Indian chefs also let the columns be each other's parents. They then need hardly any hidden
# unit, and predict about as well. So the data do not say which story is true.

# %%
chefs = bz.fit("indian_chefs", penguins, random_seed=1)
bz.compare({"cascade": cascade, "chefs": chefs})[["elpd", "elpd_diff", "dse", "ok"]]

# %%
chefs.edges().round(2)

# %% [markdown]
# ## Events in text
#
# The posts here are simulated. To use a file of your own, with the columns `text` and `posted`,
# give its path.

# %%
PATH = None

posts = bz.datasets.read(PATH) if PATH else bz.datasets.posts()
feed = bz.fit("latent_event", posts, text="text", time="posted", random_seed=1)
feed.events()

# %%
feed.plot()

# %% [markdown]
# Two of the simulated events have the same people, place and words. They are one `cluster`, and
# are told apart by their days. A new post joins an event, or is likelier to be a new one:

# %%
first = posts.iloc[0]
texts = [first["text"], "A zebra has escaped from the zoo in Paris"]
feed.assign(pd.DataFrame({"text": texts, "posted": first["posted"]}))

# %% [markdown]
# ## Layers of states
#
# Simulated patients have a severity, which two blood tests reflect, and a course that is calm or
# active, which shows only in how the severity moves.

# %%
visits = bz.datasets.load("clinic")
keys = {"subject": "patient", "time": "year", "outcome": "flare"}
layers = bz.fit("deep_dynamic_network", visits, random_seed=1, **keys)
layers.plot("transitions")

# %%
layers.plot("subject", subject=3)

# %% [markdown]
# The ribbons use all of the patient's visits. A risk may use only the past. This is the chance of
# a flare within two years, as it could have been told at each visit:

# %%
patient = visits[visits["patient"] == 3]
patient.join(layers.risk(patient, steps=2, within=True)).round(2)

# %% [markdown]
# Does the upper layer earn its place? LOO leaves out whole patients:

# %%
layers.compare_depths()[["elpd", "elpd_diff", "dse", "ok", "verdict"]]

# %% [markdown]
# To judge forecasts instead, leave the future out:

# %%
shallow = bz.fit("deep_dynamic_network", visits, layers=[3], random_seed=1, **keys)
bz.compare({"two layers": layers, "one": shallow}, ic="lfo")[["elpd", "elpd_diff", "dse"]]
