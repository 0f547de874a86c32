"""LightGBM's trees, further trees that correct them, and their weights. Nothing is public.

Only this package imports LightGBM, and only a boosted fit imports this package.
"""

from importlib.util import find_spec

if find_spec("lightgbm") is None:
    raise ImportError('Boosting needs LightGBM. In your clone, run: pip install ".[boosting]"')

from neutralcvx.boosting._ensemble import Weights
from neutralcvx.boosting._forest import Forest, TrainingSet, read_booster
from neutralcvx.boosting._growth import grow
