"""`python -m benchmarks.verbs MODEL FILE [LARGER]`: the CPU seconds of each verb, as JSON.

It fits the table in FILE with the example's options, and writes ten times the example to LARGER.
"""

import json
import sys
import time
import warnings
from collections import Counter
from contextlib import contextmanager
from functools import wraps

import bayeszoo as bz
from bayeszoo.inference import methods, recipe, sampling
from benchmarks.larger import ten_times

_SECONDS = Counter()
_OPEN = []


@contextmanager
def timed(verb):
    """Each second counts for the innermost verb alone."""
    _OPEN.append(verb)
    began = time.process_time()
    try:
        yield
    finally:
        spent = time.process_time() - began
        _SECONDS[_OPEN.pop()] += spent
        if _OPEN:
            _SECONDS[_OPEN[-1]] -= spent


def watch(owner, name, verb):
    """Time a method that `bz.fit` calls."""
    method = getattr(owner, name)

    @wraps(method)
    def watched(*arguments, **options):
        with timed(verb):
            return method(*arguments, **options)

    setattr(owner, name, watched)


def main(name, path, larger=None):
    options = bz.example(name)[1]
    _SECONDS["import"] = time.process_time()
    watch(recipe.Recipe, "of", "build")
    watch(recipe.Recipe, "build", "build")
    watch(sampling.Sampler, "__init__", "prepare")
    watch(sampling.Sampler, "compile", "prepare")
    watch(methods.Direct, "run", "sample")
    watch(sampling.Sampler, "run", "sample")
    watch(sampling.Sampler, "double", "sample")
    with timed("diagnose"):  # all the rest of the call
        fit = bz.fit(name, path, random_seed=1, **options)
    verbs = {
        "show": lambda: repr(fit),
        "loo": fit.loo,
        "predict": lambda: fit.predict(random_seed=1),
        "plot": lambda: fit.plot().savefig("fit.png"),
        "save": lambda: fit.save("fit.nc"),
    }
    found, refused = dict(_SECONDS), []
    for verb, call in verbs.items():
        began = time.process_time()
        try:
            call()
            found[verb] = time.process_time() - began
        except bz.InputError:
            refused.append(verb)
    sampler = fit.idata["posterior"].attrs.get("sampler", fit.run["method"])
    notes = {"rows": len(fit.data), "ok": fit.diagnose().ok, "sampler": sampler, "refused": refused}
    print(json.dumps(found | notes | {"thin": int(fit.idata["posterior"].attrs.get("thin", 1))}))
    if larger:
        ten_times(fit).to_csv(larger, index=False)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
