"""As for the cascade."""

from tests.contracts.cascading_ibp import check_pointwise

__all__ = ["check_pointwise"]
