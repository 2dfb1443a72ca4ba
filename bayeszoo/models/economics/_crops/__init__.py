"""The parts of `crop_insurance`."""
