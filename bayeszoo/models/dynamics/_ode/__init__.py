"""What `ode_calibration` reads, and what can be asked of its fits."""
