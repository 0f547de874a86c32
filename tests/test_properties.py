"""Over seeded awkward problems, no returned model breaks the guarantees."""

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator

from neutralcvx.problems import GaussianProblem, LogisticProblem
from neutralcvx.solvers import SCP, SLSQP, Shor
from neutralcvx.viewpoints import ContinuousViewpoint
from tests import definitions, paper
from tests.synthetic import awkward_continuous_problem, awkward_problem

# Tiny groups, separable classes and early stops are the point here, and each has its warning.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# The low limits make many runs end unconverged, so that repairs are tested too.
SOLVERS = [SCP(), SCP(max_iter=2), SLSQP(max_iter=60), Shor(max_iter=40)]


@pytest.mark.parametrize("seed", range(60))
def test_classifier_is_neutral_and_no_worse_than_constant(seed):
    data = awkward_problem(seed)
    for solver in SOLVERS:
        model = paper.classifier(eta=data.eta, C=data.C, solver=solver)
        result = model.fit(data.X, data.y, sensitive_proba=data.G).result_
        assert definitions.ratios(model.predict_proba(data.X), data.G).max() - 1 <= data.eta + 1e-6
        objective = definitions.logistic_objective(model, data.X, data.y)
        assert objective <= definitions.entropy(data.y) + 1e-8
        assert result.converged or solver is not SOLVERS[0]
        if result.history[-1].violation > 1e-6:
            assert result.repaired
            assert not result.converged
            assert not np.array_equal(result.original_theta, result.theta)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.slow
def test_any_mixture_of_bounds_is_met_or_refused_by_name(seed):
    data, rng = awkward_problem(seed), np.random.default_rng([1, seed])
    drawn = {
        "min_ratio": rng.choice([0.5, 0.9]),
        "min_impact_ratio": rng.choice([0.5, 0.8, 1.0]),
        "selection_rate": rng.choice([0.02, 0.3, 0.9]),
        "conditional_on": str(rng.choice(["target", "positive"])),
    }
    options = {name: value for name, value in drawn.items() if rng.random() < 0.5}
    options |= {"eta": rng.choice([data.eta, np.inf]), "pos_label": 0}
    control = rng.integers(2, size=len(data.y)) if rng.random() < 0.3 else None
    given = {"sensitive_proba": data.G, "control_features": control}

    def check(f, leeway):
        assert (
            definitions.margins(f, data.G, data.y, None, control, **options).min(initial=0) >= -1e-6
        )
        assert abs(f[:, 0].mean() - options.get("selection_rate", f[:, 0].mean())) <= leeway

    for solver in SOLVERS[0], SOLVERS[1 + seed % 3]:
        model = paper.classifier(C=data.C, solver=solver, **options)
        check(model.fit(data.X, data.y, **given).predict_proba(data.X), 1e-6)

    free = paper.classifier(eta=np.inf).fit(data.X, data.y, sensitive_proba=data.G)
    base = FrozenEstimator(free)
    deciders = paper.classifier(constrain="decisions"), paper.post_processor(base)
    model = deciders[seed % 2].set_params(**options)
    try:
        model.fit(data.X, data.y, **given)
    except ValueError as error:
        causes = {"selection_rate": "selection_rate=", "min_impact_ratio": "selects nobody"}
        if not any(name in options and words in str(error) for name, words in causes.items()):
            raise
    else:
        decisions = model.predict(data.X, **given if seed % 2 else {})
        tie = np.unique(base.predict_proba(data.X).round(9), axis=0, return_counts=True)[1].max()
        check(np.eye(data.y.max() + 1)[decisions], tie / len(data.y) + 1e-9)


@pytest.mark.parametrize("seed", range(25))
def test_continuous_cases_are_neutral_and_no_worse_than_constant(seed):
    data = awkward_continuous_problem(seed)
    solver = SOLVERS[seed % len(SOLVERS)]
    g, groups = definitions.gaussian(data.guess, data.noise), definitions.one_hot(data.groups)
    continuous = {"viewpoints": [ContinuousViewpoint(data.guess, data.noise)], "eta": data.eta}

    def scores(problem):
        coef, intercept = problem.coefficients(solver.solve(problem).theta)
        return np.ravel(data.X @ coef.T + intercept)

    def density(problem):
        prediction = scores(problem)
        error = definitions.rmse(data.score, prediction)
        assert error <= data.score.std() * (1 + 1e-8)
        return definitions.gaussian(prediction, error)

    f = density(GaussianProblem(data.X, data.score, **continuous))
    assert definitions.ratios(f, g).diagonal().max() - 1 <= data.eta + 1e-6
    f = density(GaussianProblem(data.X, data.score, sensitive_proba=groups, eta=data.eta))
    assert definitions.ratios(f, groups).max() - 1 <= data.eta + 1e-6
    p = (1 + np.tanh(scores(LogisticProblem(data.X, data.y, **continuous)) / 2)) / 2
    assert definitions.ratios(np.c_[1 - p, p], g).max() - 1 <= data.eta + 1e-6
