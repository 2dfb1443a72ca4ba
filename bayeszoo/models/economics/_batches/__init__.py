"""The parts of `poisson_order_k`."""
