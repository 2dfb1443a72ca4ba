"""Floods, air quality, heat flux and rain."""
