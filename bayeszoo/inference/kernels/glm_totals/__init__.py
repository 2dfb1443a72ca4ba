"""A regression's log likelihood at many points, for the passes over a large table."""
