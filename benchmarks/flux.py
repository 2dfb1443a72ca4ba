"""heat_flux, fitted without the towers, against three of them; and on long simulated records."""

from functools import partial
from itertools import product

import pandas as pd

import bayeszoo as bz
from bayeszoo.datasets.meadow import SITE, meadow
from benchmarks.samplers import timed

SITES = {
    "AT-Neu": {"height": 3, "canopy": 0.3, "cover": "grass"},
    "DE-Tha": {"height": 42, "canopy": 26.5, "cover": "forest"},
    "FR-Pue": {"height": 12, "canopy": 5.5, "cover": "forest"},
}
"""The heights at AT-Neu and FR-Pue are assumed."""

VARIANTS = {
    "default": {},
    "stability": {"stability": True},
    "learnt": {"terms": "learnt"},
}
QUIET = {"random_seed": 1, "progressbar": False}


def records(path):
    """Each site's month, with its time. A tower's gap-filled values are left empty."""
    table = bz.datasets.read(path).rename(columns={"Tair": "Ta"})
    elapsed = pd.to_timedelta(24 * (table["doy"] - 1) + table["hour"], "h")
    table["time"] = pd.to_datetime(table["year"].astype(str)) + elapsed
    for name in ("H", "LE"):
        table[name] = table[name].where(table[f"{name}_qc"] == 0)
    return table.groupby("site")


def towers(path, variants=()):
    """The error of H in W/m2, on measured rows with over 100 W/m2 of net radiation."""
    print(
        "| site | variant | rows | Ts alone | priors alone | posterior | bias | coverage | ", end=""
    )
    print("ca | cs | ok | CPU s |\n" + "|---" * 12 + "|")
    for site, rows in records(path):
        for variant in variants or VARIANTS:
            options = SITES[site] | VARIANTS[variant] | QUIET
            fit, seconds = timed(partial(bz.fit, "heat_flux", rows, **options))
            scores, means = fit.against_tower(rows[rows["Rn"] > 100]), fit.summary()["mean"]
            own = scores.loc["posterior"]
            cells = [site, variant, *(f"{x:.0f}" for x in (own["rows"], *scores["rmse"]))]
            cells += [f"{own['bias']:.0f}", f"{own['coverage']:.0%}"]
            cells += [f"{means.get(name, 0):.1f}" for name in ("ca", "cs")]
            print(
                "|", " | ".join([*cells, str(fit.diagnose().ok), f"{seconds:.0f}"]), "|", flush=True
            )


def sizes():
    """The example, and ten times as many days."""
    bz.fit("heat_flux", meadow(), terms="learnt", draws=10, tune=10, **SITE, **QUIET)
    for days, terms in product((4, 40), ("fixed", "learnt")):
        rows = meadow(days)
        fit, seconds = timed(partial(bz.fit, "heat_flux", rows, terms=terms, **SITE, **QUIET))
        found, later = timed(fit.estimates)
        errors = found.filter(regex="^H($|.*only)").sub(rows["true_H"], axis=0)
        rmse = (errors[found["flag"] == "ok"] ** 2).mean() ** 0.5
        print(
            f"{days} simulated days, {terms}: fit {seconds:.1f} CPU s, estimates {later:.1f} CPU s"
        )
        print(f"  {fit.diagnose()} RMSE {rmse.round().to_dict()}", flush=True)
