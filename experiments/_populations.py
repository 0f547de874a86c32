"""Adult as a population whose true groups are known, with a simulated proxy for them.

All 48,842 rows are the population, so every true ratio is exact. A sample draws rows from it with
replacement. The proxy is the posterior of a noisy signal about the group, and like BISG it has
seen none of the inputs.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from experiments._run import SEED
from neutralcvx.datasets import load_adult, make_encoder


class Setting(NamedTuple):
    """What a user has. `sharpness` multiplies the proxy's log odds, and 1 is calibrated."""

    groups: str = "sex"
    n_labels: int = 2000
    signal: float = 1.2
    sharpness: float = 1.0
    n_rows: int = 20_000


class Draw(NamedTuple):
    """The whole population with a fresh proxy, and a sample's rows with their few labels."""

    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    proxy: np.ndarray
    rows: np.ndarray
    known: np.ndarray


@cache
def population(groups: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, y and the numbers of the groups: "sex", "five races" or "three races"."""
    adult = load_adult(subset="all")
    X = make_encoder().fit_transform(
        adult.data.drop(columns=["race", "native-country", "education"])
    )
    labels = adult.frame["sex" if groups == "sex" else "race"].astype(str)
    if groups == "three races":
        labels = labels.where(labels.isin(["White", "Black"]), "Other")
    return np.ascontiguousarray(X), adult.target.to_numpy(), pd.factorize(labels, sort=True)[0]


def draw(setting: Setting, number: int) -> Draw:
    """One sample. The signal is N(0, I) + signal · onehot(group)."""
    X, y, groups = population(setting.groups)
    generator, shares = np.random.default_rng([SEED, number]), np.bincount(groups) / len(y)
    rows = generator.integers(len(y), size=setting.n_rows)
    one_hot = np.eye(len(shares))[groups]
    signal = generator.normal(size=one_hot.shape) + setting.signal * one_hot
    proxy = softmax(setting.sharpness * (setting.signal * signal + np.log(shares)), axis=1)
    known = np.where(np.arange(len(rows)) < setting.n_labels, groups[rows], np.nan)
    return Draw(X, y, groups, proxy, rows, known)
