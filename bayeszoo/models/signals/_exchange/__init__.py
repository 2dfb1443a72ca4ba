"""The parts of `nmr_exchange`."""
