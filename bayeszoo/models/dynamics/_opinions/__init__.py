"""The parts of `opinion_dynamics`."""
