"""The input and results of `deep_dynamic_network`."""
