"""A user's differential equations: read or traced, differentiated, compiled and put in a graph."""
