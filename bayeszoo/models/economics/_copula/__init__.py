"""The data, results and pictures of `dynamic_copula`."""
