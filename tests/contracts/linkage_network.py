"""Its rows are those of any network."""

from tests.contracts.bayes_network import check_pointwise

__all__ = ["check_pointwise"]
