"""The same problems for SCIP, a general global solver, with all that we know at the start.

It gets SCP's point, the distinct rows only, and bounds on the coefficients that follow from that
point's objective. Each function returns SCIP's status, its best objective and its lower bound.
"""

import numpy as np
from scipy.special import expit

GAP = 9e-6  # as wide as the widest that branch and bound calls global


def _model(seconds, gap=GAP):
    from pyscipopt import Model

    model = Model()
    model.hideOutput()
    model.setParams({"limits/time": seconds, "limits/absgap": gap})
    return model


def _sum(coefficients, terms):
    from pyscipopt import quicksum

    return quicksum(float(c) * term for c, term in zip(coefficients, terms, strict=True) if c)


def _solve(model, start):
    solution = model.createSol()
    for variable, value in start:
        model.setSolVal(solution, variable, float(value))
    has_start = model.checkSol(solution, printreason=False, original=True)
    model.addSol(solution)
    model.optimize()
    return {"status": model.getStatus(), "has_start": has_start}


def logistic(problem, theta, X, y, weight, form, seconds):
    """Two classes. In the `form` "scores", p = σ(z); in "probabilities", z = log(p / (1 − p))."""
    from pyscipopt import exp, log

    model, ceiling = _model(seconds), problem.at(theta).objective
    ridge = 1 / problem.C / weight.sum()
    X, places = np.unique(X, axis=0, return_inverse=True)
    classes, a, b = problem.row_coefficients()
    ones, zeros, *a = (np.bincount(places, row) for row in (weight * y, weight * (1 - y), *a))
    ones, zeros = ones / weight.sum(), zeros / weight.sum()
    (coef,), (intercept,) = problem.coefficients(theta)
    radius = np.sqrt(2 * ceiling / ridge)
    # By Jensen's inequality, the loss bounds the score at each class's mean input.
    reach = max(radius * np.linalg.norm(m @ X / m.sum()) + ceiling / m.sum() for m in (ones, zeros))
    w, w0 = [model.addVar(lb=-radius, ub=radius) for _ in coef], model.addVar(lb=-reach, ub=reach)
    z, p, loss = (
        [model.addVar(lb=low, ub=high) for _ in X]
        for low, high in ((None, None), (0, 1), (0, None))
    )
    for i, x in enumerate(X):
        model.addCons(z[i] == _sum(x, w) + w0)
        share = ones[i] / (ones[i] + zeros[i])
        if form == "scores":
            model.addCons(p[i] == (1 + exp(-z[i])) ** -1)
            # SCIP sees that this form of loss ≥ softplus(z) − share · z is convex.
            model.addCons(exp((1 - share) * z[i] - loss[i]) + exp(-share * z[i] - loss[i]) <= 1)
        else:
            model.addCons(z[i] == log(p[i]) - log(1 - p[i]))
            model.addCons(loss[i] >= -share * log(p[i]) - (1 - share) * log(1 - p[i]))
    for k, row, limit in zip(classes, a, b, strict=True):
        model.addCons((_sum(row, p) if k else row.sum() - _sum(row, p)) <= limit)
    penalty = model.addVar()
    model.addCons(penalty >= ridge / 2 * sum(one * one for one in w))
    model.setObjective(_sum(ones + zeros, loss) + penalty)
    scores = X @ coef + intercept
    losses = np.logaddexp(0, scores) - scores * ones / (ones + zeros)
    values = *coef, intercept, *scores, *expit(scores), *losses, ridge / 2 * coef @ coef
    outcome = _solve(model, zip([*w, w0, *z, *p, *loss, penalty], values, strict=True))
    # Where a probability is too near to 0 or 1 for SCIP, it can "prove" a bound that θ lies under.
    bound = model.getDualbound() if model.getDualbound() <= ceiling + GAP else -np.inf
    return outcome | {"objective": min(model.getPrimalbound(), ceiling), "lower_bound": bound}


def regression(problem, theta, X, y, positions, seconds):
    """In the global solver's own parameters (u, s), with only the constraints that bind at θ."""
    from pyscipopt import exp

    point = problem.at(theta)
    model = _model(seconds, GAP / (2 * point.objective) ** 1.5)  # the same gap, in s
    joined = np.c_[X.mean(axis=0) - X, (y - y.mean()) / y.std()]
    moments = joined.T @ joined / len(X)
    v = [model.addVar(lb=-reach, ub=reach) for reach in np.sqrt(np.linalg.inv(moments).diagonal())]
    known = np.append(problem.coefficients(theta)[0], y.std()) / point.noise
    start = list(zip(v, known, strict=True))

    def form(coefficients):
        start.append((variable := model.addVar(lb=None), coefficients @ known))
        model.addCons(variable == _sum(coefficients, v))
        return variable

    model.addCons(sum(form(row) ** 2 for row in np.linalg.cholesky(moments).T) <= 1)
    for j in point.binding():
        g = np.exp(-((positions - positions[j]) ** 2) / 2)
        kernels = [exp(-0.5 * form(np.append(x - X[j], 0)) ** 2) for x in X]
        model.addCons(_sum((g / g.mean() - 1 - problem.eta) / len(X), kernels) <= 0)
    model.setObjective(v[-1], "maximize")
    outcome = _solve(model, start)
    return outcome | {"objective": point.objective, "lower_bound": 0.5 / model.getDualbound() ** 2}
