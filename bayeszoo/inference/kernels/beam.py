"""Keeping a search narrow without biasing its sum (Fearnhead and Clifford, 2003)."""

from bayeszoo.inference.kernels.jit import Floats, routine


@routine
def survival_level(masses: Floats, total: float, beam: int, tolerance: float) -> float:
    """The mass below which a candidate survives only by chance, so that at most `beam` do.

    It is at least the share `tolerance` of the `total`.
    """
    level = total / beam if len(masses) > beam else 0.0
    for _ in range(3 if level else 0):
        heavy, light = 0, 0.0
        for mass in masses:
            heavy += mass > level
            light += 0.0 if mass > level else mass
        level = light / max(beam - heavy, 1)
    return max(level, tolerance * total, 1e-200)
