"""A dynamic panel whose units' effects are integrated out."""
