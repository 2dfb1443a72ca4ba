"""Latent feature models: each row is a sum of features that are on or off."""
