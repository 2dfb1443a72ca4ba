"""PyMC distributions that PyMC lacks."""

from bayeszoo.distributions.arrivals import Arrivals
from bayeszoo.distributions.assay import Assay, LogAssay
from bayeszoo.distributions.belief_rows import BeliefRows
from bayeszoo.distributions.buffet import Buffet
from bayeszoo.distributions.censored_weibull import CensoredWeibull
from bayeszoo.distributions.changing_rows import ChangingRows
from bayeszoo.distributions.collapsed_tucker import CollapsedTucker
from bayeszoo.distributions.corner_design import CornerDesign
from bayeszoo.distributions.counts import Counts, LogLoadings
from bayeszoo.distributions.curve_mixture import Basis, CurveMixture
from bayeszoo.distributions.dag import DAG
from bayeszoo.distributions.event_tokens import EventTokens, Seating
from bayeszoo.distributions.extremes import (
    GenExtreme,
    GenLogistic,
    GenPareto,
    LogPearsonIII,
    TwoComponentGumbel,
)
from bayeszoo.distributions.floored import FlooredNormal
from bayeszoo.distributions.gaussian_mixture import GaussianMixture, RepeatedGaussianMixture
from bayeszoo.distributions.hidden_graphs import CascadingIBP, IndianChefs
from bayeszoo.distributions.hidden_layers import HiddenLayers
from bayeszoo.distributions.interactions import Interactions
from bayeszoo.distributions.latent_classes import LatentClasses, leading_weights
from bayeszoo.distributions.linked_counts import LogitBinomial, LogitMultinomial, ProbitBinomial
from bayeszoo.distributions.linked_normal import LinkedNormal
from bayeszoo.distributions.links import Link
from bayeszoo.distributions.log_gamma import LogGamma
from bayeszoo.distributions.log_linear import DiaconisYlvisaker, LogLinear
from bayeszoo.distributions.low_rank_normal import LowRankNormal
from bayeszoo.distributions.markov_buffet import MarkovBuffet
from bayeszoo.distributions.markov_visits import MarkovVisits
from bayeszoo.distributions.network_rows import GappedRows, NetworkRows
from bayeszoo.distributions.noisy_or import NoisyOr
from bayeszoo.distributions.onset import Onset
from bayeszoo.distributions.profiles import Profiles
from bayeszoo.distributions.pseudo_rows import EdgeLabels, Edges, PseudoRows
from bayeszoo.distributions.restricted_buffet import (
    NegativeBinomialBuffet,
    RestrictedBuffet,
    ThreeParameterBuffet,
)
from bayeszoo.distributions.shifted_mixture import ShiftedMixture
from bayeszoo.distributions.simplex_mixtures import DirichletMixture, MultinomialMixture
from bayeszoo.distributions.smooth import Smooth
from bayeszoo.distributions.stable_beta import StableBeta
from bayeszoo.distributions.sticks import Sticks, stick_weights
from bayeszoo.distributions.stratified_buffet import StratifiedBuffet
from bayeszoo.distributions.tallies import Tallies
from bayeszoo.distributions.tied_rows import Blocks, TiedRows
from bayeszoo.distributions.wait_mixture import WaitMixture

__all__ = [
    "DAG",
    "Arrivals",
    "Assay",
    "Basis",
    "BeliefRows",
    "Blocks",
    "Buffet",
    "CascadingIBP",
    "CensoredWeibull",
    "ChangingRows",
    "CollapsedTucker",
    "CornerDesign",
    "Counts",
    "CurveMixture",
    "DiaconisYlvisaker",
    "DirichletMixture",
    "EdgeLabels",
    "Edges",
    "EventTokens",
    "FlooredNormal",
    "GappedRows",
    "GaussianMixture",
    "GenExtreme",
    "GenLogistic",
    "GenPareto",
    "HiddenLayers",
    "IndianChefs",
    "Interactions",
    "LatentClasses",
    "Link",
    "LinkedNormal",
    "LogAssay",
    "LogGamma",
    "LogLinear",
    "LogLoadings",
    "LogPearsonIII",
    "LogitBinomial",
    "LogitMultinomial",
    "LowRankNormal",
    "MarkovBuffet",
    "MarkovVisits",
    "MultinomialMixture",
    "NegativeBinomialBuffet",
    "NetworkRows",
    "NoisyOr",
    "Onset",
    "ProbitBinomial",
    "Profiles",
    "PseudoRows",
    "RepeatedGaussianMixture",
    "RestrictedBuffet",
    "Seating",
    "ShiftedMixture",
    "Smooth",
    "StableBeta",
    "Sticks",
    "StratifiedBuffet",
    "Tallies",
    "ThreeParameterBuffet",
    "TiedRows",
    "TwoComponentGumbel",
    "WaitMixture",
    "leading_weights",
    "stick_weights",
]
