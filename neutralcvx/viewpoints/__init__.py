"""Labels, probabilities or a model, turned into g(v | x)."""

from neutralcvx.viewpoints._several import Viewpoints
from neutralcvx.viewpoints._values import ContinuousViewpoint, DiscreteViewpoint

__all__ = ["ContinuousViewpoint", "DiscreteViewpoint", "Viewpoints"]
