"""Posts seated at events, with the weights and the words' probabilities integrated out."""
