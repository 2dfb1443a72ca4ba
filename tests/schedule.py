"""Which tests share a worker.

Tests that read the same example fits or compile the same kernels form a group, so that each is done
once. Workers take the groups in this order, longest first, and so end at about the same time. A
module that is not listed is a group of its own, and comes last.
"""

from pathlib import Path

# A group's models, whose conformance and limits it tests, and its modules without their "test_".
GROUPS = {
    "factors": (
        "bep_pfa sparse_pfa restricted_pfa hierarchical_pfa deep_pfa dynamic_pfa",
        "pfa pfa_rows pfa_scores restricted_pfa restricted_distributions hierarchical_pfa deep_pfa "
        "dynamic_pfa layer_distributions markov_buffet matrix variational_factors "
        "proof/factors proof/restricted proof/layers proof/dynamic",
    ),
    "mixtures": (
        "dp_mixture gaussian_mixture pitman_yor_mixture",
        "mixtures core sampling bad_input cli kernels distributions notebooks "
        "tallied_mixtures variational_mixtures proof/tallied workers extend "
        "proof/joint proof/enumeration proof/against_nuts",
    ),
    "features": (
        "ibp glfm case_control_ibp gp_mixture",
        "ibp glfm glfm_columns case_control_ibp feature_budget feature_distributions "
        "gp_mixture approximate proof/features proof/curves",
    ),
    "networks": (
        "bayes_network context_specific_network multidim_classifier rule_classifier "
        "linkage_network",
        "bayes_network network network_gaps network_queries network_structure blankets decision "
        "elimination context_specific_network multidim_classifier rule_classifier linkage_network "
        "proof/dags proof/weighted_dags proof/forests proof/gaps proof/context",
    ),
    "tables": (
        "latent_class collapsed_tucker loglinear",
        "latent_class collapsed_tucker loglinear class_bound table table_results outgrown_tables "
        "proof/classes proof/tucker proof/loglinear",
    ),
    "kinetics": (
        "population_pk",
        "population_pk pk_events monitoring regimens proof/kinetics proof/compartments",
    ),
    "addp": ("addp", "addp addp_outgrown proof/shifted"),
    "doses": (
        "crm time_to_dlt multistate_dlt",
        "crm dose_rules time_to_dlt calendar multistate_dlt multistate_trials",
    ),
    "hdp_mixture": ("hdp_mixture", "hdp_mixture proof/grouped"),
    "beliefs": ("cascading_ibp indian_chefs", "belief_networks proof/belief"),
    "regressions": (
        "rare_event_glm gene_environment pmf nmf",
        "rare_event_glm outgrown_glm gene_environment low_rank "
        "proof/glm proof/heredity proof/low_rank",
    ),
    "odes": ("ode_calibration", "ode_calibration ode_solvers proof/dram"),
    "floods": (
        "flood_frequency flood_volume seasonal_floods",
        "flood_frequency flood_volume seasonal_floods",
    ),
    "drift": ("drift_classifier", "drift_classifier drift_detectors proof/changes"),
    "image_quality": ("image_quality", "image_quality"),
    "rain_retrieval": ("rain_retrieval", "rain_retrieval"),
    "nmr_exchange": ("nmr_exchange", "nmr_exchange"),
    "neurocontrol": ("neurocontrol", "neurocontrol"),
    "opinion_dynamics": ("opinion_dynamics", "opinion_dynamics"),
    "dynamic_copula": ("dynamic_copula", "dynamic_copula"),
    "auction": ("auction", "auction"),
    "heat_flux": ("heat_flux", "heat_flux"),
    "dropout_shrinkage": ("dropout_shrinkage", "dropout_shrinkage dropout_input"),
    "two_arm_trial": ("two_arm_trial", "two_arm_trial trial_input trial_monitoring"),
    "waits": ("tail_waiting_times", "tail_fit tail_waits proof/waits"),
    "layers": ("deep_dynamic_network", "deep_dynamic_network proof/hidden_layers"),
    "poisson_order_k": ("poisson_order_k", "poisson_order_k"),
    "downscaler": ("downscaler", "downscaler"),
    "latent_event": ("latent_event", "latent_event proof/events"),
    "antigen_selection": ("antigen_selection", "antigen_selection"),
    "historical_borrowing": ("historical_borrowing", "historical_borrowing"),
    "crop_insurance": ("crop_insurance", "crop_insurance proof/crops"),
    "rosters": ("nurse_scheduling", "rosters wards proof/conjugate"),
    "panel_ridge": ("panel_ridge", "panel_ridge proof/panel"),
    "hardy_weinberg": ("hardy_weinberg", "hardy_weinberg"),
}
OF_MODEL, OF_MODULE = (
    {name: group for group, parts in GROUPS.items() for name in parts[side].split()}
    for side in (0, 1)
)


def module_of(path):
    """A test file's name in `GROUPS`."""
    return path.relative_to(Path(__file__).parent).as_posix().replace("test_", "")[:-3]


def group_of(item):
    """A test's group."""
    module = module_of(item.path)
    if module in ("conformance", "limits") and hasattr(item, "callspec"):
        return OF_MODEL.get(name := item.callspec.params["name"], name)
    return OF_MODULE.get(module, module)


def turn_of(item):
    """Its group's place in the queue."""
    group = group_of(item)
    return list(GROUPS).index(group) if group in GROUPS else len(GROUPS)
