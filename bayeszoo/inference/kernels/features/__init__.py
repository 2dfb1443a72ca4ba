"""Kernels for latent feature models.

Behind each cell is a normal latent whose mean is the sum of its row's features. Given the latents
the weights are those of a ridge regression, and the moves on features integrate them out. Given the
weights it is the latents that are integrated out, so that neither holds the features in place.
"""
