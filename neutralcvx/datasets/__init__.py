"""The paper's three data sets."""

from neutralcvx.datasets._encoding import make_encoder
from neutralcvx.datasets._loaders import fetch_dutch_census, load_adult, load_housing

__all__ = ["fetch_dutch_census", "load_adult", "load_housing", "make_encoder"]
