"""Annual maxima: their records, laws and design floods."""
