# %% [markdown]
# # Pricing crop cover
#
# From a dozen harvests a farm to a fair premium, and to the capital that a bad year calls for. The
# yields are simulated, in kg/ha; to price your own, give `bz.fit` the path of their file.

# %%
import pandas as pd

import bayeszoo as bz

yields, options = bz.example("crop_insurance")
fit = bz.fit("crop_insurance", yields, **options, random_seed=1)
fit

# %% [markdown]
# ## One farm
#
# Cover at 70% pays for each kilogram by which the harvest falls short of 70% of the expected yield.
# This farm has never fallen so far, so its own record, the burn rate, would price that at nothing.

# %%
fit.plot("fan", farm="F01")

# %%
fit.rates().loc["F01"]

# %% [markdown]
# ## Every farm
#
# The band is wide because twelve years are only twelve draws of the weather, however many farms
# there are. The price is the mean, which takes that doubt in.

# %%
fit.plot()

# %% [markdown]
# A farm with no record is priced from its region, here on a yield agreed in the contract.

# %%
applicant = {"farm": ["new"], "region": ["R4"], "area": [80], "agreed": [3200]}
fit.rates([0.7, 0.85], applicant, contract="agreed")

# %% [markdown]
# ## The portfolio
#
# A drought is one event, and not sixty. Were the farms independent the premium would be the same,
# but the payout of one year in a hundred would look far smaller. The price is 0.40 a kilogram.

# %%
fit.portfolio(0.7, price=0.4).round(3)

# %%
fit.plot("portfolio")

# %% [markdown]
# ## Do the regions help?
#
# Each of the last three years is forecast from those before it, under new weather. A year's farms
# share their luck, so `dse` is too small; see whether the years agree.

# %%
plain = bz.fit("crop_insurance", yields, area="area", random_seed=1)
fits = {"regions": fit, "no regions": plain}
pd.DataFrame(
    {name: own.lfo(2022).elpd_i.groupby("time").sum().to_series() for name, own in fits.items()}
)

# %% [markdown]
# `bz.compare(fits, ic="lfo", start=2022)` ranks the fits by these columns' sums.
#
# ## Total losses
#
# Suppose that hail had wiped out one harvest in a hundred. The zeros are kept, and they set a floor
# under the rate at any coverage.

# %%
struck = yields.copy()
struck.loc[struck.sample(frac=0.01, random_state=1).index, "yield"] = 0
fits["with hail"] = bz.fit("crop_insurance", struck, **options, random_seed=1)
pd.DataFrame(
    {name: own.rates()["rate"].groupby("coverage").mean() for name, own in fits.items()}
).round(4)
