"""Opinions that move when another is heard."""
