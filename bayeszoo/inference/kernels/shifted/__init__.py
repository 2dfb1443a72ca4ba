"""Kernels for a mixture of equally wide normals that is shifted from one stratum to the next.

A row of stratum s has the density `sum(w[k] Normal(shift[s] + coefs[k] @ features[c], sigma))`,
where c is the stratum's class. The first feature is 1, so with no others there is one class.
"""
