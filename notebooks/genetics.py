# %% [markdown]
# # A candidate-gene study
#
# Check the genotypes, see which markers travel together, and then ask what matters. All the data
# here are simulated. To use a file of your own with the same roles, give its path.

# %%
import bayeszoo as bz

PATH = None

people = bz.datasets.read(PATH) if PATH else bz.datasets.load("cohort")
snps = [name for name in people if name.startswith("rs")]
people.head()

# %% [markdown]
# ## Are the calls sound?
#
# Miscalled heterozygotes show as a departure from equilibrium. Cases may depart from it for good
# reasons, so look at the controls. A Bayes factor above 1 favours equilibrium.

# %%
check = bz.fit("hardy_weinberg", people[people["case"] == 0], columns=snps, random_seed=1)
check.loci()[["n", "lambda", "e_value", "bayes_factor", "exact_p"]].round(3)

# %% [markdown]
# ## Which markers travel together?
#
# The cohort's SNPs are unlinked, so here is a region that has blocks. Typing only the tags would
# lose little.

# %%
region = bz.fit("linkage_network", bz.datasets.load("haplotypes"), random_seed=1)
region.plot()

# %%
region.tags().round(2)

# %% [markdown]
# ## What matters?
#
# By default a pair may interact only if each of the two has an effect of its own. LOO says whether
# lifting that rule predicts any better.

# %%
roles = {"outcome": "case", "columns": snps, "exposures": "smokes", "covariates": "age"}
fits = {
    rule: bz.fit("gene_environment", people, heredity=rule, random_seed=1, **roles)
    for rule in ("strong", "weak", "independent")
}
bz.compare(fits)[["elpd", "elpd_diff", "dse", "ok"]]

# %%
fits["strong"].plot("terms")

# %% [markdown]
# Odds ratios say it plainly: rs1 matters far more in smokers.

# %%
fits["strong"].odds_ratios("rs1", by="smokes").round(2)

# %% [markdown]
# ## Selection within one body
#
# Antibodies mutate and are selected during an infection. The IgG here was simulated with selection
# for change in the binding loops and against it in the framework; the IgM with none.

# %%
sequences = bz.datasets.load("antibodies")
bz.fit("antigen_selection", sequences, group="isotype", random_seed=1).plot()
