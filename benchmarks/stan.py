"""Stan as a peer. The variable CMDSTAN names its folder."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.samplers import Run


def _by_children(call):
    before = sum(os.times()[2:4])
    return call(), sum(os.times()[2:4]) - before


@contextmanager
def compiled(name):
    """A function from data, draws a chain and any start to a `Run` of the program's `judged`."""
    from cmdstanpy import CmdStanModel

    with tempfile.TemporaryDirectory() as folder:
        file = shutil.copy(Path(__file__).with_name(name), folder)
        fast = {"stanc_options": {"O1": True}, "cpp_options": {"STAN_NO_RANGE_CHECKS": True}}
        model, compiling = _by_children(lambda: CmdStanModel(stan_file=file, **fast))

        def sample(data, draws, start=None, **others):
            settings = {"iter_warmup": 500, "iter_sampling": draws, "seed": 1, "inits": start}
            settings |= {"chains": 4, "parallel_chains": 1, "show_progress": False} | others
            run, seconds = _by_children(lambda: model.sample(data, output_dir=folder, **settings))
            judged = run.stan_variable("judged").reshape(4, draws, -1)
            return Run(judged[..., :-1], judged[..., -1], seconds, compiling)

        yield sample
