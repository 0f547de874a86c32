"""Small seeded data sets in which the target and the viewpoint share a cause."""

import numpy as np
from scipy.special import softmax
from sklearn.utils import Bunch


def make_data(n_rows=400, n_features=4, n_classes=2, n_groups=2, seed=0):
    """X; the targets `y` and `score`; the viewpoints `G` (probabilities), `groups` and `age`."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))

    def draw(n_outcomes, own):
        weights = rng.normal(size=(n_features, n_outcomes)) / np.sqrt(4 * n_features)
        weights[0] = np.linspace(-1, 1, n_outcomes)
        weights[-1] += np.linspace(-1, 1, n_outcomes) * own
        scores = X @ weights
        return softmax(scores, axis=1), (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)

    y, (G, groups) = draw(n_classes, own=0.7)[1], draw(n_groups, own=0)
    age = 40 + 8 * X[:, 0] + 5 * rng.normal(size=n_rows)
    score = X[:, 0] + X[:, -1] + 0.7 * rng.normal(size=n_rows)
    return Bunch(X=X, y=y, score=score, G=G, groups=groups, age=age)


def make_proxied(n_rows, n_groups=2, seed=0):
    """Inputs that depend on `groups`, and a calibrated proxy `G` that has seen none of them.

    `known` has the group of every fourth row. `head(n)` gives it and G for a fit to n rows.
    """
    rng, shares = np.random.default_rng(seed), softmax(-0.7 * np.arange(n_groups))
    groups = rng.choice(n_groups, n_rows, p=shares)
    X = rng.normal(size=(n_rows, 3)) + np.outer(groups, [1.3, 0, 0])
    score = X @ [1.2, 1.2, 0.8] - 1 + rng.logistic(size=n_rows)
    signal = rng.normal(size=(n_rows, n_groups)) + 1.2 * np.eye(n_groups)[groups]
    G = softmax(1.2 * signal + np.log(shares), axis=1)
    known = np.where(np.arange(n_rows) % 4 == 0, groups, np.nan)

    def head(n):
        return {"sensitive_proba": G[:n], "sensitive_features": known[:n]}

    y = (score > 0).astype(int)
    return Bunch(X=X, y=y, score=score, G=G, groups=groups, known=known, head=head)


def volunteered(data, chances, seed=0):
    """The `groups` of the rows that give them, with a chance for each group."""
    draws = np.random.default_rng([seed, 1]).random(len(data.groups))
    return np.where(draws < np.take(chances, data.groups), data.groups, np.nan)


def awkward_problem(seed):
    """Rare classes, rare groups, bad scaling, near-separable rows, and η down to 0."""
    rng = np.random.default_rng(seed)
    n_rows, n_features = rng.choice([40, 150, 600]), rng.choice([1, 3, 8, 15])
    X = rng.standard_t(rng.choice([3, 30]), size=(n_rows, n_features))

    def draw(n_outcomes):
        weights = rng.normal(size=(n_features, n_outcomes)) / np.sqrt(n_features)
        scores = X @ weights * rng.choice([0.5, 2, 6]) + rng.normal(size=n_outcomes) * 2
        labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
        labels[rng.choice(n_rows, n_outcomes, replace=False)] = np.arange(n_outcomes)
        return softmax(scores, axis=1), labels

    y, (G, groups) = draw(rng.choice([2, 2, 3, 5]))[1], draw(rng.choice([2, 2, 3, 6]))
    if rng.random() < 0.5:
        G = np.eye(G.shape[1])[groups]
    if rng.random() < 0.5:
        X = X * 10.0 ** rng.uniform(-4, 6, n_features) + rng.choice([0, 1e3], n_features)
    eta, C = rng.choice([0, 1e-9, 1e-5, 1e-3, 0.02, 0.1, 0.5]), rng.choice([0.1, 1, 100, np.inf])
    return Bunch(X=X, y=y, G=G, eta=eta, C=C)


def awkward_continuous_problem(seed):
    """Heavy tails, far outliers, and viewpoints that the inputs predict well or badly."""
    rng = np.random.default_rng(seed)
    n_rows, n_features = rng.choice([30, 120, 400]), rng.choice([1, 3, 8])
    X = rng.standard_t(rng.choice([2, 5, 30]), size=(n_rows, n_features))
    shared = rng.normal(size=n_features)
    guess = X @ (shared + rng.normal(size=n_features))
    score = X @ (shared + rng.normal(size=n_features))
    score += rng.choice([0.05, 0.5, 2]) * score.std() * rng.normal(size=n_rows)
    return Bunch(
        X=X * 10.0 ** rng.uniform(-3, 3, n_features),
        score=score * 10.0 ** rng.uniform(-3, 5),
        y=(score > np.quantile(score, 0.7)).astype(int),
        guess=guess,
        noise=guess.std() * rng.choice([0.1, 0.5, 2]),
        groups=guess + rng.normal(size=n_rows) > np.median(guess),
        eta=rng.choice([0, 1e-3, 0.05, 0.3, 1, 5]),
    )
