"""Bad input gets one sentence, before anything is compiled."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.inference.sampling import Sampler

GOOD = pd.DataFrame({"time": [1.0, 2.5, 4.0], "site": list("abc")}, index=[10, 20, 30])


def refused(call, message):
    with pytest.raises(bz.InputError, match=message) as caught:
        call()
    assert "\n" not in str(caught.value)
    assert str(caught.value).endswith((".", "?"))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (GOOD.assign(time=[1, "slow", 3]), {}, "'time' must hold numbers, but row 20 has 'slow'"),
        (GOOD, {"columns": "site"}, "'site' must hold numbers, but row 10 has 'a'"),
        (GOOD.assign(time=[1, 2, -np.inf]), {}, "'time' must be finite, but row 30 has -inf"),
        (GOOD.assign(time=[1, 2, 1e200]), {}, "'time' must be smaller than"),
        (GOOD.assign(time=[2, np.nan, 2]), {}, "'time' is constant"),
        (GOOD.assign(time=np.nan), {}, "'time' has no values"),
        (
            GOOD.assign(time=pd.Timestamp("2020")),
            {"columns": "time"},
            "'time' must hold real numbers",
        ),
        (GOOD.head(1), {}, "only one row"),
        (GOOD.head(0), {}, "no rows"),
        (np.zeros((2, 2, 2)), {}, "must be a table"),
        (None, {}, "no rows"),
        ("nowhere.csv", {}, "no file 'nowhere.csv'"),
        (GOOD[["time", "time"]], {}, "two columns named 'time'"),
        (np.eye(101), {}, "limit of 100 columns"),
        (np.eye(90), {}, "GB, mostly for"),
        (GOOD, {"columns": "tiem"}, "did you mean 'time'"),
        (GOOD, {"columns": ["time", "time"]}, "each once"),
        (GOOD, {"colums": "time"}, "did you mean 'columns'"),
        (GOOD, {"seed": 1}, "did you mean 'random_seed'"),
        (GOOD, {"covariance": "diag"}, "did you mean 'diagonal'"),
        (GOOD, {"truncation": 1}, "'truncation' must be a whole number from 2"),
        (GOOD, {"truncation": 10**6}, "'truncation' must be a whole number from 2"),
        (GOOD, {"resolution": -1}, "'resolution' must be"),
        (GOOD, {"draws": 0}, "'draws' must be"),
        (GOOD, {"chains": 1.5}, "'chains' must be"),
        (GOOD, {"random_seed": -1}, "'random_seed' must be"),
        (GOOD, {"method": "nut"}, "did you mean 'nuts'"),
        (GOOD, {"priors": {"alhpa": 1}}, "did you mean 'alpha'"),
        (GOOD, {"priors": {"alpha": "Gama(1, 1)"}}, "did you mean 'Gamma'"),
        (GOOD, {"priors": {"alpha": "Normal(0, 1)"}}, "must lie between 0 and inf"),
        (GOOD, {"priors": {"sigma": "Normal(0, 1)"}}, "must lie between 0 and inf"),
        (GOOD, {"priors": {"alpha": "Poisson(1)"}}, "must be continuous"),
        (GOOD, {"priors": {"alpha": "Gamma(1, -1)"}}, "no valid density"),
        (GOOD, {"priors": {"alpha": "Gamma(shape=1)"}}, "cannot be the prior"),
        (GOOD, {"priors": {"alpha": "Gamma(print(1), 1)"}}, "only numbers"),
        (GOOD, {"priors": {"alpha": "__import__('os').getcwd()"}}, "no distribution"),
        (GOOD, {"priors": {"alpha": "1 +"}}, "must be a number or text"),
        (GOOD, {"priors": {"alpha": -1}}, "between 0 and inf"),
        (GOOD, {"priors": {"alpha": 0}}, "no valid density"),
        (GOOD, {"priors": {"kappa": -1}}, "no valid density"),
        (GOOD, {"priors": {"sigma": 0}, "covariance": "shared"}, "no valid density"),
        (GOOD, {"priors": {"weights": 0.5}}, "no valid density"),
        (GOOD, {"priors": {"mu": [1, 2]}}, r"has shape \(30,\)"),
        (GOOD, {"priors": {"sigma": 1, "variance": 2}}, "'variance' has no effect"),
    ],
)
def test_fit(data, options, message, monkeypatch):
    monkeypatch.setattr(Sampler, "run", lambda *_: pytest.fail("sampling began"))
    refused(lambda: bz.fit("dp_mixture", data, **options), message)


def test_unknown_names():
    refused(lambda: bz.fit("dp_mixtrue", GOOD), "did you mean 'dp_mixture'")
    refused(lambda: bz.datasets.load("faithfull"), "did you mean 'faithful'")


def test_verbs(example_fit):
    fit = example_fit("gaussian_mixture")
    refused(lambda: fit.score({"waiting": [1]}), "no column 'eruptions'")
    refused(lambda: fit.density([1, 2, 3]), "need the 2 columns")
    refused(lambda: fit.density(np.ones((100_000, 2))), "limit is 2 GB")
    refused(lambda: fit.plot("cluster"), "did you mean 'clusters'")
    refused(lambda: fit.save("nowhere/fit.nc"), "folder does not exist")
    refused(lambda: bz.compare({"a": fit}), "two fits")
    refused(lambda: bz.compare({"a": fit, "b": fit}, ic="wiac"), "did you mean 'waic'")


def test_saved_files(example_fit, tmp_path):
    path = tmp_path / "fit.nc"
    example_fit("gaussian_mixture").save(path)
    whole, tree = path.read_bytes(), xr.load_datatree(path, engine="h5netcdf")
    for content in (whole[: len(whole) // 2], b"", b"a,b\n1,2\n"):
        path.write_bytes(content)
        refused(lambda: bz.load(path), "not a saved fit, or it is truncated")
    example_fit("gaussian_mixture").idata.to_netcdf(path, engine="h5netcdf")
    refused(lambda: bz.load(path), "not a whole fit saved by bayeszoo")
    tree.attrs["bayeszoo"] = json.dumps({"format_version": 99})
    tree.to_netcdf(path, engine="h5netcdf")
    refused(lambda: bz.load(path), "needs a newer bayeszoo")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit dp_mixtrue data.csv", "did you mean 'dp_mixture'"),
        ("fit dp_mixture data.csv", "line 3 of data.csv has 'slow'"),
        ("fit dp_mixture data.csv --colums time", "--columns"),
        ("fit dp_mixture data.csv --truncation many", "truncation"),
        ("fit dp_mixture data.csv --out data.csv", "different files"),
        ("fit dp_mixture faithful --out nowhere/fit.nc", "folder does not exist"),
        ("fit dp_mixture faithful --plot picture.doc", "picture.png"),
        ("fit dp_mixture faithful --prior alpha", "must be a number or text"),
        ("compare data.csv data.csv", "not a saved fit"),
        ("shw", "shw"),
    ],
)
def test_command_line(command, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("time\n1\nslow\n3\n")
    assert main(command.split()) == 1
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1


def test_the_process_exits_without_a_traceback():
    command = [
        sys.executable,
        "-m",
        "bayeszoo",
        "fit",
        "dp_mixture",
        "faithful",
        "--columns",
        "wating",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr == "Error: There is no column 'wating'; did you mean 'waiting'?\n"
