# %% [markdown]
# # Control, opinions, spectra and images
#
# Four models that each hold a small physical or behavioural law. All the data here are simulated.

# %%
import numpy as np

import bayeszoo as bz
from bayeszoo.datasets.plants import wavy_plant
from bayeszoo.datasets.scenes import dead_leaves, distorted
from bayeszoo.models.dynamics.opinion_dynamics import plot_society, society


def example_fit(name):
    data, options = bz.example(name)
    return bz.fit(name, data, random_seed=1, **options)


# %% [markdown]
# ## Steering a plant that is known only from its log
#
# `neurocontrol` learns how the next output depends on the last one and on the input.

# %%
plant = example_fit("neurocontrol")
plant.plot()

# %% [markdown]
# An action minimises the expected cost over the noise and over the posterior. With this long a log
# it is close to the one that takes the fit as exact; after a short log it is more cautious.

# %%
plant.act(0.3, reference=1.0)

# %%
loop = plant.closed_loop(np.repeat([1, -1, 2], 10), plant=wavy_plant, random_seed=1)
loop.plot()

# %% [markdown]
# ## Will a society agree?
#
# Listeners allow that a speaker may know nothing, so they ignore distant opinions. If they update
# only their opinions, they come to agree.

# %%
plot_society(society(100, p=0.7, s0=0.1, moments=1, random_seed=1))

# %% [markdown]
# If they also grow surer, they stop listening, and several opinions survive.

# %%
plot_society(society(100, p=0.7, s0=0.1, moments=2, random_seed=1))

# %% [markdown]
# `opinion_dynamics` fits that rule to recorded revisions.

# %%
opinions = example_fit("opinion_dynamics")
opinions.plot()

# %% [markdown]
# ## A barrier from line shapes
#
# Two NMR lines merge as a ring flips faster. `nmr_exchange` fits all the temperatures at once. The
# true barrier is 37 kJ/mol, and the thermometer, not the noise, sets the interval.

# %%
nmr = example_fit("nmr_exchange")
nmr

# %%
nmr.plot()

# %%
nmr.plot("eyring")

# %% [markdown]
# ## How spoilt is an image?
#
# `image_quality` needs no original to compare with. These scores are a formula of each distortion's
# severity, and not people's opinions. The scene below is new to the fit.

# %%
quality = example_fit("image_quality")
clean = dead_leaves(random_seed=500)
spoilt = [distorted(clean, kind, 0.7) for kind in ("blur", "noise", "jpeg")]
quality.assess([clean, *spoilt])

# %%
quality.plot("map", np.hstack([clean, *spoilt]))
