"""Coordinate ascent for mixtures of Gaussians: from a graph to draws of an approximation q.

    q = q(alpha, discount, sticks) prod q(atom[k]) prod q(label[i], unrecorded cells[i])

Labels go only to the components that earn their place; the other slots keep their prior.
"""
