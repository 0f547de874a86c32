"""Each surrogate against its formula as one cone program, and the search against a scan."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression

from neutralcvx import FitWarning, InfeasibleError, InputError, InputWarning, eta_path
from neutralcvx._cones import ConeSolverError, solve_convex
from neutralcvx.baselines import SurrogateLinearRegression, SurrogateLogisticRegression
from neutralcvx.problems import GaussianProblem, LogisticProblem
from neutralcvx.solvers import SCP, ConvexConcaveStep
from neutralcvx.studies import compare_solvers, paper_problem
from neutralcvx.surrogates import (
    Covariance,
    ExplainedVariance,
    HingeBound,
    LogisticBound,
    SearchFair,
    SignedCovariance,
    _base,
)
from tests import definitions, paper
from tests.synthetic import make_data

DATA = make_data()
X, y, G, S = DATA.X, DATA.y, DATA.G, DATA.groups
PROBLEM = LogisticProblem(X, y, sensitive_proba=G, eta=0.1)
w, b = cp.Variable(4), cp.Variable()
z = X @ w + b
LOSS = (cp.sum(cp.logistic(z) - cp.multiply(y, z)) + cp.sum_squares(w) / 2) / len(y)
FAVOURED, OTHERS = S == 1, S == 0


def optimum(constraints, penalty=0):
    """The coefficients under some constraints, which must bind."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        cp.Problem(cp.Minimize(LOSS + penalty), constraints).solve(
            "CLARABEL", max_step_fraction=0.9
        )
    assert np.abs(w.value - LogisticRegression().fit(X, y).coef_).max() > 0.1
    return np.r_[w.value, b.value]


def fitted(surrogate, level, **options):
    model = SurrogateLogisticRegression(surrogate=surrogate, level=level, **options)
    model.fit(X, y, sensitive_features=S)
    return np.r_[model.coef_[0], model.intercept_]


def hinge(scores):
    return cp.pos(1 + scores)


def logistic(scores):
    return cp.logistic(scores) / np.log(2)


def rate_difference(kappa, u, v):
    return cp.mean(kappa(z[u])) + cp.mean(kappa(-z[v])) - 1


class TestFormulas:
    def test_zafar(self):
        covariance, smaller = (S - S.mean()) @ z / len(y), min(S.mean(), 1 - S.mean())
        expected = optimum([cp.abs(covariance) <= 0.05])
        assert fitted("covariance", 0.05 / smaller) == pytest.approx(expected, abs=1e-3)

    @pytest.mark.parametrize("level", [0.1, -0.1])
    def test_zafar_with_a_sign(self, level):
        expected = optimum(
            [cp.mean(z[FAVOURED]) - cp.mean(z) <= level, cp.mean(z) - cp.mean(z[OTHERS]) <= level]
        )
        assert fitted("signed_covariance", level) == pytest.approx(expected, abs=1e-3)

    @pytest.mark.parametrize("positive", [0, 1])
    def test_donini(self, positive):
        difference = cp.mean(z[FAVOURED & (y == positive)]) - cp.mean(z[OTHERS & (y == positive)])
        found = fitted("positive_means", 0.1, pos_label=positive)
        assert found == pytest.approx(optimum([cp.abs(difference) <= 0.1]), abs=1e-3)

    @pytest.mark.parametrize(("name", "kappa"), [("hinge", hinge), ("logistic", logistic)])
    def test_wu(self, name, kappa):
        upper, lower = (
            rate_difference(kappa, FAVOURED, OTHERS),
            rate_difference(kappa, OTHERS, FAVOURED),
        )
        expected = optimum([upper <= 1.3, -lower >= -1.3])
        assert fitted(f"{name}_bound", 1.3) == pytest.approx(expected, abs=2e-3)

    def test_lohaus(self):
        expected = optimum([], 0.15 * rate_difference(hinge, FAVOURED, OTHERS))
        assert fitted("search_fair", 0.15) == pytest.approx(expected, abs=2e-3)

    @pytest.mark.parametrize(("level", "alpha"), [(0.02, 0.0), (0.1, 50.0)])
    def test_komiyama(self, level, alpha):
        model = SurrogateLinearRegression(surrogate=ExplainedVariance(), level=level, alpha=alpha)
        model.fit(X, DATA.score, sensitive_features=S)

        def room(coef):
            return level - np.corrcoef(X @ coef, S)[0, 1] ** 2

        def loss(coef):
            return np.var(DATA.score - X @ coef) + alpha * coef @ coef / len(X)

        starts = np.random.default_rng(0).normal(size=(10, 4))
        runs = [
            minimize(loss, x, constraints={"type": "ineq", "fun": room}, tol=1e-12) for x in starts
        ]
        best = min((run for run in runs if run.success), key=lambda run: run.fun)
        assert room(model.coef_) == pytest.approx(0, abs=1e-9)
        assert model.coef_ == pytest.approx(best.x, abs=1e-4)

    def test_covariances_are_taken_in_each_stratum(self):
        gaps = [
            cp.mean(z[(v == S) & (y == k)]) - cp.mean(z[y == k]) for v in (0, 1) for k in (0, 1)
        ]
        found = fitted("covariance", 0.05, conditional_on="target")
        assert found == pytest.approx(optimum([cp.abs(gap) <= 0.05 for gap in gaps]), abs=1e-3)

    @pytest.mark.parametrize("level", [0.0, 0.02, 0.2])
    @pytest.mark.parametrize("n_classes", [2, 4])
    @pytest.mark.filterwarnings("ignore:.*the same prediction")
    def test_the_upper_bound_guarantees_neutrality(self, n_classes, level):
        data = make_data(n_classes=n_classes, n_groups=3)
        model = SurrogateLogisticRegression(surrogate="upper_bound", level=level)
        assert model.fit(data.X, data.y, sensitive_features=data.groups).eta_ <= level + 1e-6

    def test_the_convex_concave_procedure_stays_neutral_and_ends_at_the_optimum(self):
        problem = LogisticProblem(X[:150], y[:150], sensitive_proba=G[:150], eta=0.1)
        result = SCP(step=ConvexConcaveStep()).solve(problem, problem.constant())
        assert result.status == "converged"
        assert max(one.violation for one in result.history) < 1e-6
        assert np.diff([one.objective for one in result.history]).max() < 1e-9
        assert result.objective == pytest.approx(SCP().solve(problem).objective, abs=1e-6)

    def test_the_convex_concave_procedure_refuses_a_regression(self):
        with pytest.raises(InputError) as caught:
            SCP(step=ConvexConcaveStep()).solve(
                GaussianProblem(X, DATA.score, sensitive_proba=G, eta=0.1)
            )
        assert caught.value.parameter == "step"


class Relabelled(Covariance):
    """The covariance bound, with another meaning of the level."""

    def __init__(self, meaning):
        self.meaning = meaning

    def constraints(self, setting):
        return super().constraints(setting.at(self.meaning(setting.level)))


class TestSearch:
    @pytest.mark.parametrize(
        "meaning",
        [
            lambda level: level - 100,
            lambda level: level + 7,
            lambda level: -level,
            lambda level: 1 / level,
            lambda level: 1e-7 * level,
            lambda level: 1e5 * level,
            lambda level: np.log(level),
            lambda level: abs(level - 1.4),
            lambda level: 0.3 - 0.2 * abs(level - 17),
        ],
    )
    def test_it_assumes_no_range_sign_or_order(self, meaning):
        expected, found = Covariance().solve(PROBLEM), Relabelled(meaning).solve(PROBLEM)
        assert found.status == "converged"
        assert found.objective == pytest.approx(expected.objective, abs=3e-4)
        assert found.eta == pytest.approx(0.1, abs=1e-3)

    @pytest.mark.parametrize("eta", [0.03, 0.1])
    def test_no_scanned_level_gives_better_neutral_decisions(self, eta):
        model = SurrogateLogisticRegression(surrogate=LogisticBound(), eta=eta, constrain="both")
        model.fit(X, y, sensitive_proba=G)
        scan = [LogisticBound().solve_at(PROBLEM, level) for level in np.linspace(1.01, 2, 40)]
        decided = [definitions.one_hot(PROBLEM.scores(one.theta)[:, 0] > 0) for one in scan]
        neutral = [
            one.objective
            for one, f in zip(scan, decided, strict=True)
            if max(one.eta, definitions.ratios(f, G).max() - 1) <= eta
        ]
        assert model.etas_.max(axis=None) <= eta + 1e-6
        assert model.objective_ <= min(neutral) + 1e-6

    def test_a_negative_level_reaches_what_zero_covariance_does_not(self):
        problem = paper_problem("adult", eta=0.01).problem
        unsigned, signed = Covariance().solve(problem), SignedCovariance().solve(problem)
        assert (unsigned.status, signed.status) == ("no_neutral_point", "converged")
        assert signed.details["level"] < 0
        assert signed.eta <= 0.01 + 1e-6 < unsigned.eta

    def test_the_hinge_as_published_is_infeasible_at_first_and_then_found(self):
        def published(setting):
            scores, (first, second) = setting.scores[:, 0], setting.groups * setting.weight
            return [
                u @ hinge(scores) + v @ hinge(-scores) - 1 <= setting.level
                for u, v in [(first, second), (second, first)]
            ]

        rows = X[:120], y[:120]
        mine, ours = (
            SurrogateLogisticRegression(surrogate=one, eta=0.1).fit(*rows, sensitive_proba=G[:120])
            for one in (published, HingeBound())
        )
        assert mine.result_.details["levels"][0.3].status == "no_neutral_point"
        assert mine.level_ == pytest.approx(ours.level_, abs=2e-3)
        assert mine.objective_ == pytest.approx(ours.objective_, abs=1e-4)

    def test_zero_covariance_in_regression_is_not_neutrality(self):
        model = SurrogateLinearRegression(eta=0.0, viewpoint=LinearRegression())
        with pytest.warns(InputWarning) as caught:
            model.fit(X, DATA.score, sensitive_features=DATA.age)
        assert [one.message.parameter for one in caught] == ["eta"]
        assert np.corrcoef(model.predict(X), DATA.age)[0, 1] == pytest.approx(0, abs=1e-4)
        assert model.eta_ > 0.01

    def test_a_fault_in_a_function_is_raised_but_not_the_root_of_a_negative_level(self):
        def rooted(setting):
            return Covariance().constraints(setting.at(np.sqrt(setting.level)))

        def faulty(setting):
            return (
                rooted(setting) if setting.level < 1 else [setting.y @ np.ones(3) <= setting.coef]
            )

        model = SurrogateLogisticRegression(surrogate=rooted, eta=0.1)
        assert model.fit(X, y, sensitive_proba=G).eta_ == pytest.approx(0.1, abs=2e-5)
        with pytest.raises(ValueError, match="matmul"):
            model.set_params(surrogate=faulty).fit(X, y, sensitive_proba=G)

    def test_a_callback_can_stop_it_at_a_level_without_a_model(self):
        result = Relabelled(lambda _: -1).solve(PROBLEM, callback=lambda *_: True)
        assert (result.status, len(result.details["levels"])) == ("interrupted", 1)

    def test_a_constant_model_is_no_success(self):
        model = SurrogateLogisticRegression(surrogate=lambda setting: [setting.coef == 0])
        with pytest.warns(FitWarning):
            assert model.fit(X, y, sensitive_proba=G).result_.status == "constant"

    def test_a_surrogate_that_nothing_meets(self):
        model = SurrogateLogisticRegression(surrogate=lambda s: [s.coef >= 1, s.coef <= 0])
        with pytest.raises(InfeasibleError) as caught:
            model.fit(X, y, sensitive_proba=G)
        assert caught.value.result.status == "no_neutral_point"

    def test_a_later_step_that_fails_leaves_a_feasible_model(self, monkeypatch):
        solved_steps = []

        def only_once(*arguments):
            if solved_steps:
                raise ConeSolverError
            solved_steps.append(solve_convex(*arguments))

        monkeypatch.setattr(_base, "solve_convex", only_once)
        model = SurrogateLogisticRegression(surrogate="upper_bound", level=0.1)
        with pytest.warns(ConvergenceWarning, match="subproblem_failed"):
            model.fit(X, y, sensitive_proba=G)
        assert model.eta_ <= 0.1 + 1e-6


class TestAsAMethod:
    @pytest.mark.parametrize("n_classes", [2, 3])
    @pytest.mark.parametrize("surrogate", ["covariance", "linearization", "upper_bound"])
    def test_at_equal_achieved_eta_none_has_a_lower_objective_than_scp(self, surrogate, n_classes):
        data = make_data(n_classes=n_classes)
        model = SurrogateLogisticRegression(surrogate=surrogate, eta=0.25)
        model.fit(data.X, data.y, sensitive_proba=data.G)
        achieved = definitions.ratios(model.predict_proba(data.X), data.G).max() - 1
        assert model.eta_ == pytest.approx(achieved)
        assert achieved == pytest.approx(0.25, abs=2e-5)
        best = paper.classifier(eta=0.25).fit(data.X, data.y, sensitive_proba=data.G)
        assert (
            definitions.logistic_objective(model, data.X, data.y) >= best.result_.objective - 1e-6
        )

    def test_it_enters_a_race_and_is_measured_on_the_true_problem(self):
        methods = {"SCP": "scp", "Zafar": Covariance(), "Lohaus": SearchFair()}
        table = compare_solvers(
            {"toy": PROBLEM},
            methods,
            measure=lambda problem, result: {"again": problem.at(result.theta).objective},
        )
        assert table["status"].tolist() == ["converged"] * 3
        assert table["achieved_eta"].tolist() == pytest.approx([0.1] * 3, abs=2e-5)
        assert table["objective"].tolist() == table["again"].tolist()
        stopped = compare_solvers({"toy": PROBLEM}, methods, time_limit=0)
        assert stopped["status"].tolist() == ["time_limit"] * 3

    def test_measure_eta_on_new_rows_uses_the_fitted_viewpoint_model(self):
        model = SurrogateLogisticRegression(eta=0.1, viewpoint=LogisticRegression())
        model.fit(X[:300], y[:300], sensitive_features=S[:300])
        f, g = model.predict_proba(X[300:]), model.viewpoint_.predict_proba(X[300:])
        assert model.measure_eta(X[300:]) == pytest.approx(definitions.ratios(f, g).max() - 1)

    def test_a_path_equals_separate_fits(self):
        model, etas = SurrogateLogisticRegression(), [0.05, 0.2]
        for on_path, eta in zip(
            eta_path(model, X, y, etas=etas, sensitive_proba=G), etas, strict=True
        ):
            alone = model.set_params(eta=eta).fit(X, y, sensitive_proba=G)
            assert on_path.coef_ == pytest.approx(alone.coef_, abs=1e-3)

    def test_a_function_sees_the_coefficients_the_target_and_the_strata(self):
        def small_coefficients(setting):
            assert setting.y.tolist() == setting.strata.tolist() == y.tolist()
            return [cp.sum(cp.abs(setting.coef)) <= setting.level]

        model = SurrogateLogisticRegression(
            surrogate=small_coefficients, eta=0.1, conditional_on="target"
        ).fit(X, y, sensitive_proba=G)
        assert np.abs(model.coef_).sum() == pytest.approx(model.level_, abs=1e-6)
        assert model.eta_ == pytest.approx(0.1, abs=2e-5)

    @pytest.mark.parametrize(
        "surrogate",
        ["cubic", "upper_bound", "hinge_bound", Covariance, lambda s: [cp.abs(s.coef) >= 1]],
    )
    def test_a_wrong_surrogate_is_named(self, surrogate):
        with pytest.raises(InputError) as caught:
            SurrogateLinearRegression(surrogate=surrogate).fit(X, DATA.score, sensitive_proba=G)
        assert caught.value.parameter == "surrogate"
