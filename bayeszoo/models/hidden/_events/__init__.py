"""The input and results of `latent_event`."""
