"""Floods by peak and volume, and what they do to a reservoir."""
