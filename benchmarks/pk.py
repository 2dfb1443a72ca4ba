"""`population_pk`: beside Stan and JAGS, on other drugs, and at size."""

import os
import time
from functools import partial

import numpy as np
import pandas as pd

import bayeszoo as bz
from bayeszoo.datasets import neonates
from benchmarks import stan
from benchmarks.peers import race
from benchmarks.samplers import Run, r_script, timed
from tests.pk_studies import STUDIES

NAME = "population_pk"
TIMES_THE_BEST_PEER, MOST_SECONDS = 2, 600
_COMMON = {"cores": 1, "random_seed": 1, "progressbar": False}


def _stan(rows, centred):
    own, measured = rows.groupby("id").first(), rows["y"].notna()
    data = {"events": len(rows), "subjects": len(own), "levels": int(measured.sum())}
    data |= {"subject": rows["id"], "measured": measured.cumsum() * measured, "dose": rows["dose"]}
    data |= {"gap": rows.groupby("id")["time"].diff().fillna(0), "y": rows["y"][measured]}
    data |= {"weight": own["weight"], "low": own["low"], "centred": centred}
    start = {"log_cl": np.log(0.005), "log_v": 0.0, "omega": [0.3, 0.3], "sigma": 0.3}
    start |= {"a": [centred * start["log_cl"]] * len(own), "b": [0.0] * len(own), "shift": 0.0}
    with stan.compiled("pk.stan") as sample:
        return sample(data, 2000, start)


def compare():
    """Our whole default call on the phenobarbital study, against the peers' sampling alone."""
    table, options = STUDIES["phenobarbital"]()
    call = partial(bz.fit, NAME, table, guesses={"CL": 0.005, "V": 1}, **options, **_COMMON)
    _, compiling = timed(partial(call, draws=4, tune=1, chains=1))
    fit, seconds = timed(call)
    posterior = fit.idata["posterior"]
    judged = np.dstack([posterior[name] for name in ("CL", "V", "V_Apgar", "omega")])
    rows = pd.DataFrame({"id": pd.factorize(table["Subject"])[0] + 1, "time": table["time"]})
    rows = rows.assign(dose=table["dose"].fillna(0), y=table["conc"], weight=table["Wt"])
    rows["low"] = (table["Apgar"].astype(int) < 5).astype(float)
    peers = {"JAGS": ("rjags", partial(r_script, "pk.R", rows.to_numpy(float), 4000, at=[0]))}
    if "CMDSTAN" in os.environ:
        peers["Stan, centred"] = None, partial(_stan, rows, 1)
        peers["Stan, non-centred"] = None, partial(_stan, rows, 0)
    else:
        print("Stan is skipped: CMDSTAN is not set.\n")
    race(Run(judged, posterior["sigma_prop"], seconds, compiling), peers, TIMES_THE_BEST_PEER)


def _thousand():
    return neonates(1000), bz.example(NAME)[1]


def _mixture():
    table, options = STUDIES["phenobarbital"]()
    return table, options | {"random_effects": "dp"}


CASES = STUDIES | {"mixture": _mixture, "1000": _thousand}


def defaults(cases):
    """Default fits, and their LOO."""
    bz.fit(NAME, neonates(), draws=4, tune=1, chains=1, **_COMMON)
    print("\n| study | subjects | levels | wall s | CPU s | least ESS | R-hat | ok | LOO s |")
    print("|---" * 9 + "|")
    for case in cases:
        (table, options), began = CASES[case](), time.perf_counter()
        fit, seconds = timed(partial(bz.fit, NAME, table, **options, **_COMMON | {"cores": 2}))
        wall, diagnosis = time.perf_counter() - began, fit.diagnose()
        shown = f"{wall:.1f}" + " MISSED" * (wall > MOST_SECONDS)
        print(
            f"| {case} | {fit.study.subjects} | {len(fit.study.assays.values)} | {shown} | "
            f"{seconds:.1f} | {diagnosis.min_ess:.0f} | {diagnosis.max_rhat:.3f} | "
            f"{diagnosis.ok} | {timed(fit.loo)[1]:.0f} |",
            flush=True,
        )
