"""Small seeded data sets in which the target and the viewpoint share a cause."""

import numpy as np
from scipy.special import softmax
from sklearn.utils import Bunch


def make_data(n_rows=400, n_features=4, n_classes=2, n_groups=2, seed=0):
    """X; the targets `y` and `score`; the viewpoints `G` (probabilities), `groups` and `age`."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))

    def draw(n_outcomes):
        weights = rng.normal(size=(n_features, n_outcomes)) / np.sqrt(n_features)
        weights[0] = np.linspace(-0.8, 0.8, n_outcomes)
        scores = X @ weights
        return softmax(scores, axis=1), (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)

    y, (G, groups) = draw(n_classes)[1], draw(n_groups)
    age = 40 + 8 * X[:, 0] + 5 * rng.normal(size=n_rows)
    score = X[:, 0] + X[:, -1] + 0.7 * rng.normal(size=n_rows)
    return Bunch(X=X, y=y, score=score, G=G, groups=groups, age=age)
