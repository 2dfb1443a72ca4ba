"""The posterior over a stream's change points."""

from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import logsumexp

import bayeszoo as bz
from bayeszoo.cli import main
from bayeszoo.distributions import ChangingRows
from bayeszoo.inference.kernels.drift.runs import mean_tables
from bayeszoo.models.networks._drift.detector import Nodes
from bayeszoo.models.networks._drift.runs import RunLengths
from tests.proof.harness import z_against

NAME, MAIL = "drift_classifier", {"outcome": "class", "time": "day"}
COUNTS = [(16, 4), (15, 5), (7, 13), (6, 14)]
CHANGES, EVIDENCE = [0.0366, 0.9752, 0.0351], -53.135689


@pytest.fixture
def mail():
    return bz.datasets.mail(6, 60)


def test_graph_step_and_filter_give_the_known_values():
    parts = [np.repeat([0, 1], counts)[:, None] for counts in COUNTS]
    with pm.Model() as model:
        given = pm.Bernoulli("change", 0.1, shape=(3, 1)), np.zeros(0, int), 0.5, [[0]], [2]
        ChangingRows("y", *given, np.repeat(range(4), 20), observed=np.vstack(parts))
    logp, states = model.compile_logp(mode="FAST_COMPILE"), np.array([*product((0, 1), repeat=3)])
    logs = np.array([logp({"change": state[:, None]}) for state in states])
    assert logsumexp(logs) == pytest.approx(EVIDENCE, abs=1e-6)
    assert np.exp(logs - EVIDENCE) @ states == pytest.approx(CHANGES, abs=5e-5)
    drawn = bz.sample(model, 2000, random_seed=1)["posterior"]["change"].values
    assert all(z_against(drawn[..., b, 0], p) < 4 for b, p in enumerate(CHANGES))
    nodes = Nodes(pd.Index(["y"]), np.array([2]), [0])
    online = RunLengths(nodes, parts[0], np.zeros((1, 1), bool), hazard=0.1)
    evidence = [online.learn(codes, batch).evidence for batch, codes in enumerate(parts[1:], 1)]
    assert online.log_evidence == pytest.approx(EVIDENCE, abs=1e-6)
    assert evidence[-1] == pytest.approx(1 - np.exp(logs[0] - EVIDENCE), abs=1e-6)
    ones = np.array([counts[1] for counts in COUNTS])
    firsts = [np.flatnonzero([1, *state])[-1] for state in states]
    means = [(ones[first:].sum() + 0.5) / (20 * (4 - first) + 1) for first in firsts]
    ahead = 0.9 * np.exp(logs - EVIDENCE) @ means + 0.1 * 0.5
    assert np.exp(mean_tables(online.runs))[1] == pytest.approx(ahead, abs=1e-6)


def test_finds_the_planted_changes_and_no_others(example_fit):
    fit = example_fit(NAME)
    found = fit.alarms()[["batch", "node"]].to_numpy().tolist()
    assert found == [[11, "length"], [21, "links"], [31, "capitals"]]
    assert fit.changes().shape == (39, 6)
    many = fit.table("links")["very high"].unstack()
    assert (many.loc[20, "spam"], many.loc[21, "spam"]) == pytest.approx((0.35, 0.02), abs=0.08)
    history = fit.prequential()
    assert history["time"][history["alarm"] != "none"].tolist() == [11, 21, 31]
    assert fit.plot("accuracy").axes[0].get_xlabel() == "time"


def test_a_row_is_classified_by_the_tables_of_its_time(example_fit):
    fit = example_fit(NAME)
    row = {"sender": "new", "links": 12, "capitals": 6.0, "length": 200, "hour": 3}
    rows = pd.DataFrame([row | {"day": day} for day in (41, 5, 25, 20.5)], [*"abcd"])
    assert fit.classify(rows)["class"].tolist() == ["ham", "spam", "ham", "spam"]
    chances = fit.probabilities(rows)["class", "spam"]
    assert chances["a"] == fit.probabilities(rows.drop(columns="day"))["class", "spam"]["b"]
    drawn = (fit.predict(rows, random_seed=1)["class"] == "spam").mean(("chain", "draw"))
    assert drawn.values == pytest.approx(chances.to_numpy(), abs=0.04)
    scores = [fit.score(rows.assign(**{"class": label})) for label in ("ham", "spam")]
    assert fit.score(rows).to_numpy() == pytest.approx(np.logaddexp(*scores).to_numpy())
    with pytest.raises(bz.InputError, match=r"'sender'.*'forged'"):
        fit.classify(rows.assign(sender="forged"))


def test_chains_agree_on_a_change_that_hides_in_unlabelled_batches():
    mail = bz.datasets.mail(8, 200, labelled=1)[["day", "links", "class"]]
    mail.loc[mail["day"].isin([4, 5]), "class"] = None
    fit = bz.fit(NAME, mail, random_seed=1, **MAIL)
    assert fit.diagnose().ok
    assert fit.changes().loc[4:6, "links"].sum() > 0.99
    by_chain = fit.idata["posterior"]["change"].sel(node="links", batch=[4, 5, 6]).mean("draw")
    assert (by_chain > 0).all()


@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
def test_several_classes_dates_gaps_and_global_changes_survive_saving(tmp_path):
    mail = bz.datasets.mail(8, 200).rename(columns={"hour": "$h/x$"})
    mail["day"] = pd.Timestamp("2024-02-28") + pd.to_timedelta(mail["day"], "D")
    mail.loc[::7, "links"], mail.loc[::5, "sender"] = np.nan, None
    options = {"outcome": ["class", "sender"], "time": "day", "scope": "global", "batch_size": 400}
    fit = bz.fit(NAME, mail, draws=40, random_seed=1, **options)
    assert ("class", "links") in fit.options["dag"]
    assert fit.changes()["all"].index.tolist() == mail["day"][400::400].tolist()
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.probabilities(mail[::99]), fit.probabilities(mail[::99]))
    assert fit.classify(mail[:3]).columns.tolist() == ["class", "sender"]
    assert np.isfinite(fit.score(mail)).all()
    fit.plot().draw_without_rendering()


@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning", "ignore:.* is unreliable")
def test_a_hazard_of_zero_is_the_stationary_classifier(mail):
    table, options = mail.drop(columns="day"), {"outcome": "class", "draws": 50, "random_seed": 1}
    fixed, free = (bz.fit(NAME, table, priors=p, **options) for p in ({"hazard": 0}, None))
    assert (fixed.options["time"], fixed.options["batch_size"]) == ("batch", 50)
    assert not fixed.changes().any(axis=None)
    assert (fixed.prequential()["alarm"] == "none").all()
    assert bz.compare({"fixed": fixed, "free": free}).index[0] == "free"
    assert free.kfold(2).elpd < free.loo().elpd + 10


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        (lambda t: t[::-1], {}, "'day' must be in time order, but row 299"),
        (lambda t: t.assign(day=t["day"].mask(t.index == 7)), {}, "'day' has no value in row 7"),
        (lambda t: t.assign(**{"class": t["class"].mask(t["day"] == 1)}), {}, "first batch"),
        (lambda t: t.assign(day=1), {}, "one batch"),
        (lambda t: t.assign(hour=3), {}, "constant.*'hour' out of 'covariates'"),
        (lambda t: t.assign(hour=np.nan), {}, "'hour' has no values"),
        (lambda t: t[["day", "class"]], {}, "at least one other column"),
        (lambda t: pd.concat([t] * 9).assign(day=range(3240)), {}, "3,240 batches"),
        (lambda t: t, {"outcome": "clas"}, "did you mean 'class'"),
        (lambda t: t, {"covariates": ["links", "class"]}, "'class' can be only one"),
        (lambda t: t, {"batch_size": 0}, "'batch_size'"),
        (lambda t: t, {"shape": 0}, "'shape'"),
        (lambda t: t, {"dag": ["links->class"]}, "'links' -> 'class'"),
        (lambda t: t, {"detector": "cpl_ds"}, "DriftClassifier"),
    ],
)
@pytest.mark.filterwarnings("ignore::bayeszoo.InputWarning")
def test_bad_input_is_named(mail, edit, options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.build(NAME, edit(mail), **MAIL | options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
def test_change_probabilities_are_calibrated():
    like, rng = (
        bz.datasets.mail(12, 15)[["day", "sender", "links", "class"]],
        np.random.default_rng(0),
    )
    chances, truths, priors = [], [], {"hazard": "Beta(alpha=2, beta=6)"}
    for seed in range(40):
        data, truth = bz.simulate(NAME, like, priors=priors, random_seed=seed, **MAIL)
        data.loc[(rng.random(len(data)) < 0.4) & (data.index > 0), "class"] = np.nan
        fit = bz.fit(NAME, data, priors=priors, draws=200, random_seed=seed, **MAIL)
        chances.append(fit.changes().to_numpy()), truths.append(truth["change"].values)
    chances, truths = np.ravel(chances), np.ravel(truths)
    for low, high in [(0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1)]:
        own = (low <= chances) & (chances <= high)
        error = np.sqrt((chances * (1 - chances))[own].sum())
        assert abs((truths - chances)[own].sum()) < 3.5 * error


@pytest.mark.filterwarnings("ignore::bayeszoo.FitWarning")
def test_forecasts_after_a_drift_favour_the_model_that_allows_one(tmp_path, capsys):
    mail, quick = bz.datasets.mail(), MAIL | {"draws": 100, "tune": 50, "random_seed": 1}
    mail = mail[mail["day"].between(7, 14)]
    for name, priors in {"drifting": {}, "steady": {"hazard": 0}}.items():
        bz.fit(NAME, mail, priors=priors, **quick).save(tmp_path / f"{name}.nc")
    assert main(["compare", *map(str, sorted(tmp_path.iterdir())[::-1]), "--ic", "lfo"]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("drifting")
    fits = {size: bz.fit(NAME, mail, batch_size=size, **quick) for size in (50, 100)}
    with pytest.raises(bz.InputError, match="different periods"):
        bz.compare(fits, ic="lfo")
