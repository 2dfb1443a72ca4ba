"""As for `flood_frequency`."""

from tests.contracts.flood_frequency import check_pointwise, sampled_loo

__all__ = ["check_pointwise", "sampled_loo"]
