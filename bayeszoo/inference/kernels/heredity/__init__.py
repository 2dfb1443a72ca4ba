"""Which main effects and interactions a regression has, with its coefficients integrated out."""
