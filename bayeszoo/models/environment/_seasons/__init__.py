"""Floods over a threshold, through the year."""
