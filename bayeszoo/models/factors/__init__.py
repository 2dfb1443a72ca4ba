"""Factor models: a matrix of counts as a sum of features that are on or off."""
