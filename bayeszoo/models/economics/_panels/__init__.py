"""The data, results and pictures of `panel_ridge`."""
