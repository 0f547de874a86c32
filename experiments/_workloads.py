"""Seeded synthetic data for the benchmark. Each gives X, y and a viewpoint."""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from experiments._run import SEED


def dense(n_rows, n_features, n_classes=2, n_groups=2, correlation=0.7):
    """Gaussian columns, each with the given correlation to the one before it."""
    generator = np.random.default_rng(SEED)
    X = generator.standard_normal((n_rows, n_features))
    for start in range(0, n_rows, 4096):
        block = X[start : start + 4096]
        for j in range(1, n_features):
            block[:, j] = correlation * block[:, j - 1] + np.sqrt(1 - correlation**2) * block[:, j]
    return X, *_outcomes(X, n_classes, n_groups, generator)


def labelled(n_rows, n_features, n_classes, n_groups):
    """`dense`, with a group drawn for each row in the place of its probabilities."""
    X, y, proba = dense(n_rows, n_features, n_classes, n_groups)
    return (
        X,
        y,
        (np.log(proba) + np.random.default_rng(SEED + 1).gumbel(size=proba.shape)).argmax(1),
    )


def words(n_rows, n_features, n_entries):
    """Rows of unit length, whose columns are as unevenly frequent as words are."""
    generator = np.random.default_rng(SEED)
    frequency = 1 / (np.arange(n_features) + 10)
    columns = generator.choice(n_features, n_rows * n_entries, p=frequency / frequency.sum())
    starts = np.arange(0, len(columns) + 1, n_entries, dtype=np.int32)
    values = np.full(len(columns), n_entries**-0.5)
    X = sparse.csr_array((values, columns.astype(np.int32), starts), shape=(n_rows, n_features))
    X.sum_duplicates()
    return X, *_outcomes(X, 2, 2, generator)


def regression(n_rows, n_features):
    """X, a continuous target, and a continuous viewpoint that shares columns with it."""
    X = dense(n_rows, n_features)[0]
    noise = 3 * np.random.default_rng(SEED + 1).standard_normal((2, n_rows))
    return X, X[:, 3:15].sum(axis=1) + noise[0], X[:, :10].sum(axis=1) + noise[1]


def _outcomes(X, n_classes, n_groups, generator):
    def standard_scores(n_scores):
        scores = X @ generator.normal(size=(X.shape[1], n_scores))
        return (scores - scores.mean(axis=0)) / scores.std(axis=0)

    shared = standard_scores(1)
    target, viewpoint = (
        0.7 * standard_scores(n) + shared * np.linspace(-0.6, 0.6, n) for n in (n_classes, n_groups)
    )
    return (target + generator.gumbel(size=target.shape)).argmax(axis=1), softmax(viewpoint, axis=1)
