"""For each model, a simulated table ten times the size of its example."""

import numpy as np
import pandas as pd

import bayeszoo as bz
from bayeszoo.inference.graph import parents
from bayeszoo.models.factors._matrix_fit import MatrixFit
from bayeszoo.models.signals import image_quality
from bayeszoo.models.tables._table_fit import TableFit

_PELTS = {"a": 0.55, "b": 0.028, "c": 0.8, "d": 0.024, "initial": [34, 6], "noise_sd": 0.25}
_LARGER = {
    "flood_frequency": lambda: bz.datasets.catchments(1, 800)[["peak"]].assign(
        year=range(1930, 2730)
    ),
    "flood_volume": lambda: bz.datasets.catchments(2, 450)[450:][["year", "peak", "volume"]],
    "seasonal_floods": lambda: bz.datasets.river(250),
    "downscaler": lambda: bz.datasets.air_quality(periods=300).monitors,
    "heat_flux": lambda: bz.datasets.meadow(40),
    "rain_retrieval": lambda: bz.datasets.overpasses(30),
    "auction": lambda: bz.datasets.timber_sales(2000),
    "crop_insurance": lambda: bz.datasets.harvests(600),
    "dynamic_copula": lambda: bz.datasets.currencies(7500),
    "panel_ridge": lambda: bz.datasets.firms(1500),
    "poisson_order_k": lambda: bz.datasets.accidents(3000),
    "image_quality": lambda: image_quality._example(120)[0],
    "neurocontrol": lambda: bz.datasets.plant_log(40, 40),
    "nmr_exchange": lambda: bz.datasets.ring_flip(points=2560),
    "ode_calibration": lambda: (
        bz.simulate("ode_calibration", rows=210, priors=_PELTS, random_seed=0).data
    ),
    "opinion_dynamics": lambda: bz.datasets.debates(50),
}


def _ten_matrices(fit):
    """Replicates of the fitted rows under ten draws. A panel's series are renamed in each."""
    drawn = fit.predict(random_seed=1)["x"].values[0, -10:]
    tables = [fit.matrix.table(values) for values in drawn]
    if row := fit.options["row"]:
        tables = [table.reset_index() for table in tables]
        tables = [t.assign(**{row: t[row].astype(str) + f"-{i}"}) for i, t in enumerate(tables)]
    return pd.concat(tables, ignore_index=True)


def ten_times(fit):
    """Simulated rows under one posterior draw."""
    if fit.name in _LARGER:
        return _LARGER[fit.name]()
    if isinstance(fit, MatrixFit):
        return _ten_matrices(fit)
    if fit.name == "rule_classifier":
        return bz.datasets.maize_field(round((10 * len(fit.data)) ** 0.5))
    if fit.name == "drift_classifier":
        return pd.concat(bz.datasets.mail(random_seed=seed) for seed in range(10)).sort_values(
            "day"
        )
    if isinstance(fit, TableFit):
        last, rng = fit.idata["posterior"].isel(chain=[0], draw=[-1]), np.random.default_rng(1)
        table = fit.patterns.table(fit._draw(rng, last.to_dataset(), 10 * fit.individuals)[0])
        return table.assign(**{name: 1 for name in [fit.options["weights"]] if name})
    if fit.name == "hardy_weinberg":
        return bz.datasets.loci(10 * len(fit.loci()))
    if fit.name == "gene_environment":
        return bz.datasets.cohort(10 * len(fit.data))
    if fit.name == "linkage_network":
        return bz.datasets.haplotypes(10 * len(fit.data))
    if fit.name == "antigen_selection":
        return bz.datasets.antibodies(5 * len(fit.data))
    if fit.name == "latent_event":
        return bz.datasets.posts(10 * len(fit.data), 30)
    if fit.name == "deep_dynamic_network":
        return bz.datasets.clinic(10 * len(fit.visits.subjects))
    if fit.name in ("cascading_ibp", "indian_chefs"):
        rows = fit.predict(random_seed=1)["x"].values[0, :10]
        return pd.DataFrame(np.vstack(rows), columns=fit.data.columns)
    if fit.name == "dropout_shrinkage":
        return bz.datasets.relapses(10 * len(fit.study.y))
    if fit.name == "nurse_scheduling":
        return bz.simulate(fit.name, rows=10 * len(fit.data), random_seed=1).data
    if fit.name == "population_pk":
        return bz.datasets.neonates(10 * len(fit.events.subjects))
    if fit.name == "historical_borrowing":
        truth = {name: fit.quantities()[name].mean().item() for name in ("mu", "tau")}
        return bz.simulate(fit.name, rows=10 * len(fit.data), priors=truth, random_seed=1).data
    if fit.name == "tail_waiting_times":
        return bz.datasets.storms(10 * len(fit.data))
    if fit.name == "two_arm_trial":
        last = fit.idata["posterior"].isel(chain=0, draw=-1)
        truth = {name: last[name].values for name in ("log_hazard", "delta")}
        return bz.simulate(fit.name, rows=10 * len(fit.data), priors=truth, random_seed=1).data
    if fit.large:
        rows = pd.concat([fit.data] * 10, ignore_index=True)
        rows[fit.columns.names] = rows[fit.columns.names].where(lambda t: t.isna())
        seen = {fit.options["event"]: 1} if fit.options.get("event") else {}
        return fit.impute(rows.assign(**seen), draws=1, random_seed=1)[0]
    truth = fit.idata["posterior"].isel(chain=0, draw=-1)
    read = parents(fit.model, *fit.model.observed_RVs[0].owner.inputs)
    priors = {rv.name: truth[rv.name].values for rv in read if rv.ndim}
    return bz.simulate(fit.name, rows=10 * len(fit.data), priors=priors, random_seed=1).data
