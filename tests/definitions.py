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


def strata(y, conditional_on=None, control=None, positive=1):
    """A mask for each set of rows within which groups are compared."""
    y = np.asarray(y)
    targets = {
        None: [y == y],
        "target": [y == k for k in np.unique(y)],
        "positive": [y == positive],
    }
    controls = (
        [y == y] if control is None else [np.asarray(control) == c for c in np.unique(control)]
    )
    return [a & b for a in targets[conditional_on] for b in controls if (a & b).any()]


def margins(f, g, y, weight=None, control=None, **options):
    """How far inside its bound each stated ratio lies. Classes are the numbers of f's columns."""
    weight = np.ones(len(f)) if weight is None else weight
    positive, found = options.get("pos_label", 1), []
    for rows in strata(
        np.where(weight > 0, y, -1), options.get("conditional_on"), control, positive
    ):
        mass = weight[rows, None] * g[rows]
        if not mass.any():
            continue
        rates = (f[rows].T @ mass)[:, mass.any(axis=0)] / mass.sum(axis=0)[mass.any(axis=0)]
        overall = np.average(f[rows], axis=0, weights=weight[rows])
        table = (rates[overall > 0] / overall[overall > 0, None]).ravel()
        if np.isfinite(eta := options.get("eta", 0.05)):
            found += list(1 + eta - table)
        if "min_ratio" in options:
            found += list(table - options["min_ratio"])
        if "min_impact_ratio" in options:
            own = rates[positive]
            found += [a / b - options["min_impact_ratio"] for a in own for b in own if b > 0]
    return np.array(found)


def selections(scores, cuts, weight=None):
    """Each one-hot decision that "> t" or "≥ t" makes, for t at any quantile in a range."""
    scores = np.asarray(scores)
    weight = np.ones(len(scores)) if weight is None else weight
    low, high = np.quantile(scores, cuts, weights=weight, method="inverted_cdf")
    values = np.unique(scores[(weight > 0) & (low <= scores) & (scores <= high)])
    masks = [scores >= values[0], *(scores > value for value in values)]
    return (np.eye(2)[1 * mask] for mask in masks if np.ptp(1 * mask[weight > 0]))


def worst_cut(scores, g, cuts, weight=None):
    """The largest η̂ of any of those."""
    return max(
        (ratios(f, g, weight).max() - 1 for f in selections(scores, cuts, weight)), default=0
    )
