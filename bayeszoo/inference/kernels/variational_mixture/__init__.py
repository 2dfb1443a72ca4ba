"""Kernels for coordinate ascent on a mixture of Gaussians, in the blocks of `kernels.mixture`.

All that the rows tell a component is its `moments`, (component, block, width + 1, width + 1): the
lower triangle of the expected sum of `outer(y, y)` over its rows, where `y` is a row and then 1.
"""
