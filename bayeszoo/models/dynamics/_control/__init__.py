"""The parts of `neurocontrol`."""
