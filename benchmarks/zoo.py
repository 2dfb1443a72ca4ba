"""Every model through each interface, in processes of their own."""

import json
from pathlib import Path

import numpy as np

import bayeszoo as bz
from benchmarks.whole import run

_PYMC = (
    "import bayeszoo as bz, pymc as pm; model = bz.build({name!r}, 'data.csv', **{options!r}); "
    "pm.sample({draws}, tune={draws}, model=model, step=bz.steps_for(model), chains=4, cores=2, "
    "random_seed=1, quiet=True, compute_convergence_checks=False)"
)
_VERBS = ("build", "prepare", "sample", "diagnose", "show", "loo", "predict", "plot", "save")


def _words(value):
    if isinstance(value, dict):
        return [f"{key}={','.join(_words(item))}" for key, item in value.items()]
    return map(str, np.atleast_1d(value))


def _job(name, job, folder):
    data, options = bz.example(name)
    data.to_csv(folder / "data.csv", index=False)
    verbs = ["-m", "benchmarks.verbs", name]
    if job == "example":
        return run([*verbs, "data.csv", "larger.csv"], folder)
    if job == "larger":
        return run([*verbs, "larger.csv"], folder)
    if job == "pymc":
        run(["-c", _PYMC.format(name=name, options=options, draws=1)], folder)  # fills the cache
        return run(["-c", _PYMC.format(name=name, options=options, draws=1000)], folder)
    flags = [word for key, value in options.items() for word in (f"--{key}", *_words(value))]
    command = ["-m", "bayeszoo", "fit", name, "data.csv", "--seed", "1", "--plot", "fit.png"]
    return run([*command, *flags], folder, cold=job == "cold")


def measure(models, jobs, record: Path):
    """Add a line to `record` for each job. "larger" needs "example" first, for its table."""
    for name in models or bz.list_models().index:
        folder = record.resolve().with_suffix("") / name
        folder.mkdir(parents=True, exist_ok=True)
        for job in jobs:
            output, wall, cpu, megabytes, status = _job(name, job, folder)
            line = {"model": name, "job": job, "wall": wall, "cpu": cpu, "MB": megabytes}
            if status:
                line["failed"] = True
            elif job in ("example", "larger"):
                line |= json.loads(output.splitlines()[-1])
            with record.open("a") as file:
                print(json.dumps(line), file=file)


def _seconds(value):
    return "" if value is None else f"{value:.1f}" if value < 9.95 else f"{value:.0f}"


def report(record: Path):
    """The last line of each job, as tables of CPU seconds."""
    lines = [json.loads(line) for line in record.read_text().splitlines()]
    latest = {(line["model"], line["job"]): line for line in lines if "failed" not in line}
    print(f"| model | rows | {' | '.join(_VERBS)} | MB | shell | cold | `pm.sample` |")
    print("|---" * (len(_VERBS) + 6) + "|")
    for name in bz.list_models().index:
        small, large, *wholes = (
            latest.get((name, job), {}) for job in ("example", "larger", "shell", "cold", "pymc")
        )
        sizes = [line for line in (small, large) if line]
        rows = [f"{line['rows']:,}{'' if line['ok'] else '†'}" for line in sizes]
        cells = [rows, *([_seconds(line.get(verb)) or "-" for line in sizes] for verb in _VERBS)]
        cells += [[f"{line['MB']:.0f}" for line in sizes[-1:]]]
        cells += [[_seconds(line.get("cpu"))] for line in wholes]
        if sizes or any(wholes):
            print(f"| {name} | {' | '.join(' / '.join(cell) for cell in cells)} |")
