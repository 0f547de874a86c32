"""The paper's definitions written out by brute force, sharing no code with the package."""

import numpy as np
from scipy.stats import norm


def ratios(f, g, weight=None):
    """Pr(y, v) / (Pr(y) Pr(v)), from f[i, y] and g[i, v]."""
    weight = np.ones(len(f)) if weight is None else weight
    weight = weight / weight.sum()
    return (f.T * weight) @ g / np.outer(weight @ f, weight @ g)


def gaussian(centres, noise, at=None):
    """[i, j]: the density of row i's Gaussian at point j, by default at every centre."""
    centres = np.asarray(centres)
    return norm.pdf(centres if at is None else at, loc=centres[:, None], scale=noise)


def one_hot(labels):
    return (np.asarray(labels)[:, None] == np.unique(labels)).astype(float)


def rmse(y, prediction, weight=None):
    return np.sqrt(np.average((np.asarray(y) - prediction) ** 2, weights=weight))


def logistic_objective(model, X, y, weight=None, C=None):
    weight = np.ones(len(y)) if weight is None else weight
    log_likelihood = model.predict_log_proba(X)[np.asarray(y)[:, None] == model.classes_]
    return (np.sum(model.coef_**2) / (2 * (C or model.C)) - weight @ log_likelihood) / weight.sum()


def entropy(y, weight=None):
    """The objective of the constant classifier."""
    shares = np.average(one_hot(y), axis=0, weights=weight)
    return -shares @ np.log(shares)
