import warnings
from pathlib import Path
from typing import Annotated, Literal, get_args

from cyclopts import App, Parameter

from bayeszoo import FitWarning

Method = Literal["means", "IterativeImputer", "miceforest", "glfm"]
Job = Literal["example", "larger", "shell", "cold", "pymc"]
Size = Literal["small", "large", "panel"]
_SEVERAL = Parameter(consume_multiple=True, negative=())

app = App("benchmarks")


@app.command
def peers(*cases: str):
    """Beside BNPmix, NIMBLE and plain PyMC, on galaxies, faithful, penguins and 10000 rows."""
    from benchmarks.peers import TARGETS, compare

    for case in cases or TARGETS:
        compare(case)


@app.command
def zoo(*models: str, jobs: Annotated[tuple[Job, ...], _SEVERAL] = get_args(Job), record: Path):
    """Time these models, or all, into the file `record`; then print all that it holds.

    Parameters
    ----------
    jobs
        The example in Python, verb by verb; the same on a larger table; the command line, warm
        and cold; and `pm.sample`. With none, the record is only printed.
    """
    from benchmarks import zoo

    zoo.measure(models, jobs, record)
    zoo.report(record)


@app.command
def cluster(*jobs: str):
    """Long jobs on one Dask worker's core and on two: chains, folds, groups and trials."""
    from benchmarks import cluster

    cluster.speed_up(jobs)


@app.command
def outgrown(*jobs: Literal["mixture", "errors", "races", "tables"]):
    """Simulated tables that outgrow memory: dp_mixture, its errors, addp, and the counted ones."""
    from benchmarks import outgrown, outgrown_races, outgrown_tables

    every = {"mixture": outgrown.headline, "errors": outgrown.errors}
    every |= {"races": outgrown_races.outgrown, "tables": outgrown_tables.everything}
    for job in jobs or every:
        if (table := every[job]()) is not None:
            print(table.to_string())


@app.command
def variational_mixtures():
    """Coordinate ascent beside scikit-learn, and its error against MCMC."""
    from benchmarks import variational_mixtures

    print(variational_mixtures.against_sklearn().to_string())
    print(variational_mixtures.against_mcmc().to_string())


@app.command
def variational_factors(folder: Path | None = None):
    """bep_pfa by coordinate ascent beside hpfrec, and against MCMC. `folder` is as for `trade`."""
    from benchmarks.variational_factors import cases, error, speed

    speed(cases(folder))
    error(cases(folder, large=False), draws=100, chains=2, tune=250)


@app.command
def advi(*models: str):
    """ADVI's time and error against the exact fit."""
    from benchmarks import advi

    advi.against_exact(models or advi.MODELS)


@app.command
def large(rows: int = 250_000):
    """One long column: the fit, then LOO and WAIC."""
    from benchmarks import whole

    whole.large(rows)


@app.command
def marathon(path: Path, *, speed_dependent: bool = False):
    """addp on the years up to 2011 of a file with the columns year, gender, age and seconds."""
    from benchmarks import runners

    runners.marathon(path, speed_dependent=speed_dependent)


@app.command
def marathon_scaling(*rows: int):
    """addp on simulated races; by default of 250,000 and 2,500,000 rows."""
    from benchmarks import runners

    runners.scaling(*rows or (250_000, 2_500_000))


@app.command
def marathon_peer(path: Path):
    """addp beside NIMBLE, on 10,000 rows of the file that `marathon` takes."""
    from benchmarks import runners

    runners.peer(path)


@app.command
def exam():
    """hdp_mixture beside NIMBLE and JAGS, on exam scores by school."""
    from benchmarks import grouped

    grouped.exam()


@app.command
def splits(path: Path, rows: int | None = None):
    """hdp_mixture's finish-time forecasts for held-out runners, from a file of split times."""
    from benchmarks import grouped

    grouped.splits(path, rows)


@app.command
def classes_sweep():
    """latent_class's sweep beside an iteration of stepmix's EM, and its default fit."""
    from benchmarks import classes

    classes.sweep()


@app.command
def classes_mixing(*peers: Literal["JAGS", "NIMBLE"], rows: int = 400, draws: int = 1500):
    """latent_class beside JAGS and NIMBLE, which make so many draws a chain."""
    from benchmarks import classes

    classes.mixing(rows, draws, peers or ["JAGS", "NIMBLE"])


@app.command
def classes_scaling(*, rows: int = 1_000_000, distinct: int = 100_000):
    """latent_class on one table as rows and as cells, and on many distinct rows of 20 items."""
    from benchmarks import classes

    classes.scaling(rows, distinct)


@app.command
def classes_known(folder: Path):
    """latent_class against known maximum likelihoods, and on HapMap's genotypes.

    The folder holds poLCA's tables as categorical/NAME.csv.gz (carcinoma, values, gss82 and
    election), and genetics/hapmap_ceu_yri.csv.gz with a population and allele counts in each row.
    """
    from benchmarks import classes

    classes.known(folder)


@app.command
def context(*parts: Literal["dag", "markov", "held-out"], seeds: int = 20):
    """context_specific_network: fits of ten binary columns, and its gain over bayes_network."""
    from benchmarks import context

    context.run(parts or ("dag", "held-out"), seeds)


@app.command
def queries(cases: int = 1000):
    """Exact queries to fixed networks beside pyagrum, which gets a tenth of the cases."""
    from benchmarks import queries

    queries.fixed(cases)


@app.command
def queries_posterior(rows: int = 5000, *, saved: Path | None = None):
    """Queries, scores and imputation under a posterior for ALARM, which is kept in `saved`."""
    from benchmarks import queries

    queries.posterior(rows, saved)


@app.command
def curves():
    """gp_mixture beside NUTS."""
    from benchmarks import curves

    curves.speed()


@app.command
def approximate(*cases: str, pictures: Path | None = None):
    """Approximate kernels against exact ones: sines, exact-gp, large-cells, small-cells, subset."""
    from benchmarks import approximate

    approximate.multinomials()
    approximate.races(cases or approximate.CASES, pictures)


@app.command
def tucker(*cases: str, election: Path | None = None):
    """collapsed_tucker beside JAGS, then default fits: example, 4000, autoworkers and 10000.

    `election` is a file whose first 12 columns are the items of poLCA's table of that name.
    """
    from benchmarks import tucker

    tucker.run(cases, election)


@app.command
def curves_held_out():
    """gp_mixture's predictions beside a single Gaussian process's."""
    from benchmarks import curves

    curves.held_out()


@app.command
def features_sweep(*rows: int, ours: bool = True):
    """ibp's sweep beside the GLFM authors' C++; by default on 100, 1,000 and 10,000 images."""
    from benchmarks import features

    features.sweep(rows or (100, 1000, 10_000), ours)


@app.command
def features_scaling(*rows: int):
    """ibp's time to a trusted fit, and its memory; by default on 1,000 and 10,000 images."""
    from benchmarks import features

    features.scaling(rows or (1000, 10_000))


@app.command
def features_held_out(
    folder: Path, *tables: str, seconds: float = 30, truncation: int = 30, ours: bool = True
):
    """glfm's held-out score against time, beside the C++, on the tables that `imputation` takes."""
    from benchmarks import features, mixed

    features.held_out(folder, tables or mixed.TABLES, seconds, truncation, ours)


@app.command
def imputation(
    folder: Path,
    *tables: str,
    shares: Annotated[tuple[float, ...], _SEVERAL] = (0.1, 0.3, 0.5),
    methods: Annotated[tuple[Method, ...], _SEVERAL] = get_args(Method),
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    truncation: int | None = None,
):
    """glfm beside column means, scikit-learn and miceforest, with these shares of cells hidden.

    The folder holds TABLE.csv.gz, and column_types.csv.gz with the columns table, column and type.
    """
    from benchmarks import imputation, mixed

    options = {"draws": draws, "tune": tune, "chains": chains}
    options |= {"truncation": truncation} if truncation else {}
    imputation.compare(folder, tables or mixed.TABLES, shares, methods, **options)


@app.command
def biomarkers(*scenarios: str, share: float = 1.0):
    """case_control_ibp's error rates and power, on this share of 190 simulated trials."""
    from benchmarks import trials

    trials.error_rates(scenarios, share)


@app.command
def biomarkers_level(count: int = 1500):
    """The level of the test behind predictive claims, under a constant drug effect."""
    from benchmarks import trials

    trials.level(count)


@app.command
def trade(
    folder: Path,
    *,
    splits: int = 10,
    draws: int = 60,
    tune: int = 80,
    chains: int = 2,
    truncation: int = 40,
    link: Literal["poisson", "bernoulli"] = "poisson",
    cores: int | None = None,
):
    """Five factor models and their peers: held-out perplexity and coherence on trade matrices.

    The folder holds exports_sitc2_4digit_1998_2000.csv.gz, with the columns country, product and
    export_usd, and exports_hs_4digit_1962_1980_2017.csv.gz, which also has year. The Poisson link
    is the thesis's, and can give a 1 no more than a probability of 1/e.
    """
    from benchmarks import trade

    options = {"draws": draws, "tune": tune, "chains": chains, "truncation": truncation}
    trade.compare(folder, splits, cores, link=link, **options)


@app.command
def factors_text(
    *,
    splits: int = 2,
    draws: int = 60,
    tune: int = 80,
    chains: int = 2,
    truncation: int = 40,
    cores: int | None = None,
):
    """The table of `trade` for the words of 395 Reuters stories, and each feature's top words."""
    from benchmarks import trade

    trade.text(splits, cores, draws=draws, tune=tune, chains=chains, truncation=truncation)


@app.command
def factors_sweep(*, sweeps: int = 200, large_jags: bool = False):
    """bep_pfa's sweep beside JAGS's and an iteration of hpfrec, and how its cost grows."""
    from benchmarks import factors

    factors.sweep(sweeps, large_jags)


@app.command
def factors_fits(
    *models: str,
    sizes: Annotated[tuple[Size, ...], _SEVERAL] = get_args(Size),
    folder: Path | None = None,
    draws: int | None = None,
    tune: int | None = None,
):
    """Default fits of simulated matrices, by default by bep_pfa, and of a panel by dynamic_pfa.

    Given the folder that `trade` takes, the small size also has its SITC matrix.
    """
    from benchmarks import factors

    factors.fits(models or ["bep_pfa"], folder, sizes, draws=draws, tune=tune)


@app.command
def nonmem(*, individuals: Path | None = None):
    """population_pk beside NONMEM on phenobarbital; `individuals` is NONMEM's table of infants."""
    from benchmarks import nonmem

    nonmem.population()
    if individuals:
        nonmem.individuals(individuals)


@app.command
def loglinear(*, draws: int = 1000, whole: bool = True):
    """loglinear beside hand-written PyMC and JAGS; then whole jobs on 2^16 cells and more."""
    from benchmarks import loglinear

    loglinear.peers(draws)
    if whole:
        loglinear.whole()


@app.command
def tails(*, draws: int = 500, whole: bool = True, large: bool = False):
    """tail_waiting_times beside JAGS and nutpie; then whole fits. `large` takes minutes more."""
    from benchmarks import tails

    tails.peers(draws)
    if whole:
        tails.whole_fits([(4, 8760), (4, 87_600), (10, 8760), *[(20, 100_000)] * large])


@app.command
def streams(*paths: Path, batch: int = 50, forest: bool = False):
    """drift_classifier beside river: speed, or accuracy on these files. `forest` takes minutes."""
    from benchmarks import streams

    if paths:
        streams.accuracy(paths, batch, forest)
    else:
        streams.speed()
        streams.posterior()


@app.command
def crm(trials: int = 100_000):
    """Simulated CRM trials under several designs, and one real decision."""
    from benchmarks import crm

    crm.run(trials)


@app.command
def rosters(*, wards: int = 20, large: int = 1):
    """nurse_scheduling beside the exact optimum, on wards of 25 nurses and `large` ones of 250."""
    from benchmarks import rosters

    rosters.run(wards, large)


@app.command
def monitoring():
    """population_pk for one patient: the posterior and a search of regimens, warm."""
    from benchmarks import monitoring

    monitoring.speed()


@app.command
def calendar(trials: int = 1000):
    """Simulated time_to_dlt and multistate_dlt trials in calendar time, under several designs."""
    from benchmarks import calendar_time

    calendar_time.run(trials)


@app.command
def alarm(rows: int = 20_000, seeds: int = 3):
    """bayes_network on rows simulated from ALARM, beside bnlearn and pyagrum."""
    from benchmarks import networks

    networks.alarm(rows, seeds)


@app.command
def gaps(*cases: str, election: Path | None = None):
    """bayes_network with and without missing cells: titanic, asia, alarm, asia_large, election."""
    from benchmarks import gaps

    gaps.run(cases, election)


@app.command
def rare(*cases: str, mixing: bool = True):
    """rare_event_glm beside nutpie and JAGS, and each of its samplers as the trials grow."""
    from benchmarks import rare

    for case in cases or rare.CASES:
        rare.compare(case)
    if mixing:
        rare.mixing()


@app.command
def multilabel(*paths: Path, folds: int = 5, only: Annotated[list[str] | None, _SEVERAL] = None):
    """multidim_classifier beside scikit-learn, on files whose labels' names start with y_."""
    from benchmarks import multilabel

    for path in paths:
        multilabel.compare(path, folds, only)


@app.command
def multilabel_scaling(rows: int = 20_000):
    """multidim_classifier on simulated rows as wide as yeast's, by default ten times as many."""
    from benchmarks import multilabel

    multilabel.scaling(rows)


@app.command
def rules(*, held_out: bool = True):
    """rule_classifier: the time to its rules, and their accuracy beside a shallow tree's."""
    from benchmarks import rules

    rules.run(held_out)


@app.command
def pk(*cases: str, peers: bool = True, fits: bool = True):
    """population_pk beside Stan and JAGS, and its default fits of other studies."""
    from benchmarks import pk

    if peers:
        pk.compare()
    if fits:
        pk.defaults(cases or pk.CASES)


@app.command
def beliefs(*cases: Literal["faithful", "ring", "moons"]):
    """The belief networks' held-out density beside dp_mixture's."""
    from benchmarks import beliefs

    beliefs.held_out(cases or beliefs.CASES)


@app.command
def events(rows: int = 100_000):
    """latent_event beside tweetopic, on planted events, on many posts and on real tweets."""
    from benchmarks import events

    events.run(rows)


@app.command
def interactions(rows: int = 600, snps: int = 6):
    """gene_environment beside the same model in JAGS."""
    from benchmarks import interactions

    interactions.peer(rows, snps)


@app.command
def power(studies: int = 40):
    """The power and false discoveries of gene_environment's heredities and codings."""
    from benchmarks import interactions

    interactions.power(studies)


@app.command
def genetics(asthma: Path | None = None, hapmap: Path | None = None, positions: Path | None = None):
    """The genetic models on large simulated data, and on any of the real files that are given."""
    from benchmarks import genetics

    genetics.large()
    genetics.real(asthma, hapmap, positions)


@app.command
def floods():
    """flood_frequency at one site beside Stan, whose folder CMDSTAN names."""
    from benchmarks import floods

    floods.peer()


@app.command
def floods_country(maxima: Path, catchments: Path):
    """One regional fit of the two tables of nsRFA's FEH1000."""
    from benchmarks import floods

    floods.country(maxima, catchments)


@app.command
def flux(path: Path | None = None):
    """heat_flux against the three towers in a file, or on simulated records."""
    from benchmarks import flux

    flux.towers(path) if path else flux.sizes()


@app.command
def rain():
    """rain_retrieval's speed and errors, on simulated scenes."""
    from benchmarks import rain

    rain.run()


@app.command
def downscaler(monitors: Path, *, grid: Path | None = None, folds: int = 4):
    """downscaler on real PM2.5 monitors, and at held-out sites."""
    from benchmarks import downscaler

    downscaler.real(monitors, grid, folds)


@app.command
def downscaler_hourly():
    """downscaler's hourly updates and forecasts, on simulated ozone."""
    from benchmarks import downscaler

    downscaler.hourly()


@app.command
def layers(*, pbc: bool = True):
    """deep_dynamic_network beside hmmlearn, and on the study of primary biliary cirrhosis."""
    from benchmarks import layers

    layers.sweeps()
    if pbc:
        layers.pbc()


@app.command
def copula():
    """dynamic_copula beside Stan, whose folder CMDSTAN names."""
    from benchmarks import series

    series.copula()


@app.command
def panel():
    """panel_ridge beside Stan."""
    from benchmarks import series

    series.panel()


@app.command
def panel_heavy():
    """panel_ridge with t errors beside Stan."""
    from benchmarks import series

    series.panel_heavy()


@app.command
def series_scaling(*sizes: int):
    """dynamic_copula on so many days and panel_ridge on so many firms; by default 500 and 5,000."""
    from benchmarks import series

    series.scaling(*sizes or (500, 5000))


@app.command
def crops(path: Path | None = None):
    """crop_insurance on a file of US states' yields; or at size, on rice farms and beside NUTS."""
    from benchmarks import crops

    if path:
        crops.states(path)
    else:
        crops.sizes()
        crops.rice()
        crops.peer()


@app.command
def auctions(*, timber: Path | None = None, tenders: Path | None = None):
    """auction on files of real bids; or at size, and beside the two-step kernel estimator."""
    from benchmarks import auctions

    if timber:
        auctions.timber(timber)
    if tenders:
        auctions.tenders(tenders)
    if not (timber or tenders):
        auctions.size()
        auctions.peer()


@app.command
def batches():
    """poisson_order_k beside Stan."""
    from benchmarks import batches

    batches.peer()


@app.command
def batches_hospital():
    """poisson_order_k and its rivals, on hospital stays."""
    from benchmarks import batches

    batches.hospital()


@app.command
def odes(part: Literal["peer", "pm_ode", "dram", "lorenz"] = "peer"):
    """ode_calibration beside Stan, pm.ode or pymcmcstat; or its filter on Lorenz's model."""
    from benchmarks import odes

    getattr(odes, part)()


@app.command
def control(tanks: Path | None = None):
    """neurocontrol on a file of the cascaded tanks; or its speed, its two laws and a real log."""
    from benchmarks import control

    if tanks:
        control.tanks(tanks, draws=200, tune=200, chains=2)
    else:
        control.speed()
        control.laws()
        control.sizes()
        control.sales()


@app.command
def opinions():
    """Whether LOO finds the rule behind simulated opinions; and a fit of ten times as many."""
    from benchmarks import opinions

    opinions.rivals()
    opinions.larger()


@app.command
def opinion_regimes():
    """Consensus and clusters in simulated societies."""
    from benchmarks import opinions

    opinions.regimes()


@app.command
def signals(part: Literal["barrier", "line_shapes", "speed", "unseen_photographs"]):
    """nmr_exchange on simulated spectra and beside nmrsim; image_quality's speed and ranking."""
    from benchmarks import signals

    getattr(signals, part)()


warnings.simplefilter("ignore", FitWarning)  # the tables report convergence
app()
