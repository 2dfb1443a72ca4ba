"""Structure that is never seen: belief networks, events behind text, and layers of states."""

from bayeszoo.models.hidden._layers.images import ImageFeatures

__all__ = ["ImageFeatures"]
