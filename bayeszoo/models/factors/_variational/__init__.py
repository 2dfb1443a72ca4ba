"""`method="variational"` for bep_pfa."""

SEARCHES = "variational"
"""The group of `idata` with each search's `bound`, and the `steps` of its closing ascent."""
