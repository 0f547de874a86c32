"""The same problems for SCIP, a general global solver, with all that we know at the start.

It gets SCP's point, the distinct rows only, and bounds on the coefficients that follow from that
point's objective. Each function returns SCIP's best objective and its lower bound.
"""

import numpy as np
from scipy.special import expit


def _model(seconds):
    from pyscipopt import Model

    model = Model()
    model.hideOutput()
    model.setParams({"limits/time": seconds, "limits/absgap": 1e-6})
    return model


def _sum(coefficients, terms):
    from pyscipopt import quicksum

    return quicksum(float(c) * term for c, term in zip(coefficients, terms, strict=True) if c)


def _solve(model, start):
    solution = model.createSol()
    for variable, value in start:
        model.setSolVal(solution, variable, float(value))
    model.addSol(solution)
    model.optimize()
    return model.getPrimalbound(), model.getDualbound()


def logistic(problem, theta, X, y, weight, form, seconds):
    """Two classes. In the `form` "scores", p = σ(z); in "probabilities", z = log(p / (1 − p))."""
    from pyscipopt import exp, log

    model, ceiling, ridge = (
        _model(seconds),
        problem.at(theta).objective,
        1 / problem.C / weight.sum(),
    )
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
            model.addCons(loss[i] >= log(1 + exp(z[i])) - share * z[i])
        else:
            model.addCons(z[i] == log(p[i]) - log(1 - p[i]))
            model.addCons(loss[i] >= -share * log(p[i]) - (1 - share) * log(1 - p[i]))
    for k, row, limit in zip(classes, a, b, strict=True):
        model.addCons((_sum(row, p) if k else row.sum() - _sum(row, p)) <= limit)
    penalty = model.addVar()
    model.addCons(penalty >= ridge / 2 * sum(one * one for one in w))
    model.setObjective(_sum(ones + zeros, loss) + penalty)
    model.setObjlimit(ceiling + 1e-5)
    scores = X @ coef + intercept
    losses = np.logaddexp(0, scores) - scores * ones / (ones + zeros)
    values = *coef, intercept, *scores, *expit(scores), *losses, ridge / 2 * coef @ coef
    found, bound = _solve(model, zip([*w, w0, *z, *p, *loss, penalty], values, strict=True))
    return min(found, ceiling), min(bound, ceiling)


def regression(problem, theta, X, y, positions, seconds):
    """In the global solver's own parameters (u, s), with only the constraints that bind at θ."""
    from pyscipopt import exp

    model, point = _model(seconds), problem.at(theta)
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
    return point.objective, 1 / (2 * _solve(model, start)[1] ** 2)
