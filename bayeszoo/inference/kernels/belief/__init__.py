"""Belief networks whose hidden units are born and die.

A chain holds only the active units, those with a path to a visible one. The rest of the graph is
summed out of the prior, and drawn afresh for each draw that is recorded.
"""
