"""Bounds at every cut of the scores, against each cut written out."""

from copy import deepcopy

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression, PoissonRegressor, Ridge

from neutralcvx import (
    FitWarning,
    InfeasibleError,
    NeutralBoostingClassifier,
    NeutralLinearRegression,
    NeutralLogisticRegression,
    Viewpoints,
    eta_path,
)
from neutralcvx._scores import linear_scores
from neutralcvx.constraints import Bound, Difference, SelectionRate
from neutralcvx.cuts import solve_cuts
from neutralcvx.datasets import load_adult, load_housing, make_encoder
from neutralcvx.problems import LossProblem, check_derivatives
from neutralcvx.solvers import SCP
from tests import definitions
from tests.blame import refuses
from tests.definitions import one_hot, selections, worst_cut
from tests.synthetic import awkward_continuous_problem, make_data, make_proxied

CUTS, TOLERANCE = (0.1, 0.9), 1e-6
DATA = make_proxied(2000, seed=1)
X, SCORE, GROUPS, G = DATA.X, DATA.score, DATA.groups, one_hot(DATA.groups)
BY_GROUP = {"sensitive_features": GROUPS}
RANDOM = np.random.default_rng(1)
WEIGHT, JOB = RANDOM.integers(0, 4, len(X)).astype(float), RANDOM.integers(0, 2, len(X))


def least_margin(scores, cuts=CUTS, g=G, y=0 * GROUPS, weight=None, control=None, **bounds):
    found = selections(scores, cuts, weight)
    return min(definitions.margins(f, g, y, weight, control, **bounds).min() for f in found)


def density_eta(model, X, g, weight=None):
    f = definitions.gaussian(model.predict(X), model.target_noise_)
    kept = slice(None) if weight is None else weight > 0
    return definitions.ratios(f, g, weight)[kept].max() - 1


def test_the_default_meets_both_bounds_where_the_papers_constraint_misses_at_some_cut():
    model = NeutralLinearRegression().fit(X, SCORE, **BY_GROUP)
    found = [density_eta(model, X, G), worst_cut(model.predict(X), G, CUTS)]
    assert max(found) <= 0.05 + TOLERANCE
    assert model.etas_.loc["viewpoint", ["probabilities", "cuts"]].tolist() == pytest.approx(found)
    assert model.measure_etas(X, **BY_GROUP).to_numpy() == pytest.approx(model.etas_.to_numpy())
    assert (model.result_.status, model.result_.eta) == ("converged", pytest.approx(max(found)))

    # The inputs that say nothing of the group give an R² that the fit should come close to.
    blind = LinearRegression().fit(X[:, 1:], SCORE).score(X[:, 1:], SCORE)
    assert model.score(X, SCORE) > 0.9 * blind
    paper = NeutralLinearRegression(constrain="probabilities").fit(X, SCORE, **BY_GROUP)
    assert worst_cut(paper.predict(X), G, CUTS) > 0.1
    assert paper.score(X, SCORE) > model.score(X, SCORE)


def test_binding_names_the_cut_at_which_a_ratio_is_at_its_bound():
    many, model = make_proxied(30_000), NeutralLinearRegression(eta=0.1, constrain="decisions")
    model.fit(many.X, many.score, sensitive_features=many.groups)
    assert list(model.etas_) == ["cuts"]
    assert len(model.binding_)
    order = np.argsort(model.predict(many.X))
    for row in model.binding_.itertuples():
        sides = np.split(many.groups[order], [round(row.cut * len(order))])
        ratio = np.mean(sides[row.prediction] == row.value) / np.mean(many.groups == row.value)
        assert row.ratio == pytest.approx(ratio)
        assert 0 <= row.bound - row.ratio <= 0.005


def real_data(name):
    if name == "adult":
        adult = load_adult()
        inputs = make_encoder().fit_transform(adult.data.drop(columns="hours-per-week"))
        return inputs, adult.frame["hours-per-week"], adult.sensitive_features
    inputs, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    return inputs.drop(columns="sex"), progression, inputs["sex"]


@pytest.mark.parametrize(
    ("name", "eta", "r2"), [("adult", 0.1, 0.13), ("adult", None, 0.12), ("diabetes", None, 0.25)]
)
@pytest.mark.slow
def test_real_data_keep_a_useful_model(name, eta, r2):
    inputs, target, sex = real_data(name)
    model = NeutralLinearRegression(eta=eta).fit(inputs, target, sensitive_features=sex)
    assert worst_cut(model.predict(inputs), one_hot(sex), CUTS) <= (eta or 0.05) + TOLERANCE
    assert model.score(inputs, target) >= r2


def test_a_continuous_viewpoint_has_an_eta_of_one_at_each_rows_own_value():
    housing = load_housing()
    model = NeutralLinearRegression(viewpoint=LinearRegression())
    model.fit(housing.data, housing.target, sensitive_features=housing.sensitive_features)
    g = definitions.gaussian(model.viewpoint_.predict(housing.data), model.viewpoint_noise_)
    found = worst_cut(model.predict(housing.data), g, CUTS)
    assert 0.8 < found <= model.etas_.loc["viewpoint", "cuts"] <= 1 + TOLERANCE
    assert model.measure_etas(housing.data).loc["viewpoint", "cuts"] == pytest.approx(found, 1e-3)
    assert model.score(housing.data, housing.target) > 0.25


def test_groups_and_a_continuous_viewpoint_each_keep_their_own_default():
    age = X[:, 1] + np.random.default_rng(2).normal(size=len(X)) / 2
    both = Viewpoints([("group", None, "group"), ("age", LinearRegression(), "age")])
    people = pd.DataFrame({"group": GROUPS, "age": age})
    model = NeutralLinearRegression(viewpoint=both).fit(X, SCORE, sensitive_features=people)
    assert max(worst_cut(model.predict(X), G, CUTS), density_eta(model, X, G)) <= 0.05 + TOLERANCE
    assert 0.5 < model.etas_.loc["age"].max() <= 1 + TOLERANCE
    (loose,) = eta_path(model, X, SCORE, etas=[1.0], sensitive_features=people)
    assert loose.etas_.loc["group", "cuts"] > 0.1


@pytest.mark.filterwarnings("ignore::neutralcvx.FitWarning")
@pytest.mark.parametrize(
    "seed", [*range(8), *(pytest.param(x, marks=pytest.mark.slow) for x in range(8, 40))]
)
@pytest.mark.slow
def test_awkward_problems_meet_every_cut_and_are_no_worse_than_constant(seed):
    data, rng = awkward_continuous_problem(seed), np.random.default_rng(seed)
    inputs = data.X if seed % 2 else (data.X / data.X.std(axis=0)).round()  # with many ties
    weight, cuts = rng.integers(0, 3, len(inputs)) if seed % 3 else None, np.sort(rng.random(2))
    eta = data.eta + 0.2 * (seed % 4 > 0)
    model = NeutralLinearRegression(eta=eta, cuts=tuple(cuts))
    model.fit(inputs, data.score, weight, sensitive_features=data.groups)
    g = one_hot(data.groups)
    assert worst_cut(model.predict(inputs), g, cuts, weight) <= eta + TOLERANCE
    assert density_eta(model, inputs, g, weight) <= eta + TOLERANCE
    assert model.score(inputs, data.score, weight) >= -1e-9
    assert (model.result_.status == "constant") == (not model.coef_.any())
    assert model.coef_.any() or seed not in (0, 5, 6, 7)  # these have rows enough for a model


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_a_loss_gives_the_same_ranking_in_any_units(unit):
    def scores(y):
        problem = LossProblem(X, y, lambda z, y: ((z - y) ** 2, 2 * (z - y)))
        coef, intercept = problem.coefficients(solve_cuts(problem, eta=0.2, **BY_GROUP).theta)
        return X @ coef + intercept

    plain = scores(SCORE)
    assert np.corrcoef(plain, SCORE)[0, 1] > 0.5
    np.testing.assert_allclose(scores(unit * SCORE) / unit, plain, atol=0.02 * plain.std())


def test_a_coefficient_that_is_held_at_zero_splits_no_ties():
    inputs, model = 1.0 * (X > 0.3), NeutralLinearRegression(eta=0.2)
    without = model.fit(inputs[:, 1:], SCORE, **BY_GROUP).score(inputs[:, 1:], SCORE)
    model.set_params(coef_constraints=lambda coef: [coef[0] == 0]).fit(inputs, SCORE, **BY_GROUP)
    assert model.coef_[0] == 0
    assert model.score(inputs, SCORE) == pytest.approx(without, abs=0.01)
    assert without > 0.1


@pytest.mark.parametrize("seed", range(2))
def test_trees_are_corrected_for_a_bound_that_they_only_just_break(seed):
    rng = np.random.default_rng(seed)
    groups, inputs = rng.integers(2, size=1500), rng.normal(size=(1500, 5))
    inputs[:, 0] += groups
    y = inputs.sum(axis=1) + rng.normal(size=1500) > 0.5
    model = NeutralBoostingClassifier(eta=np.inf).fit(inputs, y, sensitive_features=groups)
    eta = 0.85 * worst_cut(model.decision_function(inputs), one_hot(groups), CUTS)
    model.set_params(eta=eta, cuts=CUTS).fit(inputs, y, sensitive_features=groups)
    assert worst_cut(model.decision_function(inputs), one_hot(groups), CUTS) <= eta + TOLERANCE
    assert model.score(inputs, y) > 0.85


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array])
def test_ties_stay_together_in_any_form_of_input(form):
    inputs = form((2 * X[:-1]).round())
    model = NeutralLinearRegression(eta=0.1).fit(inputs, SCORE[:-1], sensitive_features=GROUPS[:-1])
    assert len(np.unique(model.predict(inputs))) <= len(np.unique((2 * X[:-1]).round(), axis=0))
    assert worst_cut(model.predict(inputs), G[:-1], CUTS) <= 0.1 + TOLERANCE
    assert model.score(inputs, SCORE[:-1]) > 0.2


@pytest.mark.parametrize("n_rows", range(5, 13))
def test_equal_rows_have_equal_scores_wherever_they_stand(n_rows):
    row, coef = np.random.default_rng(n_rows).normal(size=(2, 37))
    for inputs in np.tile(row, (n_rows, 1)), np.asfortranarray(np.tile(row, (n_rows, 1))):
        assert np.ptp(linear_scores(inputs, coef, 0.0)) == 0
        assert linear_scores(inputs, coef[None], 1.0) == pytest.approx(inputs @ coef[:, None] + 1)


@pytest.mark.parametrize(
    ("bounds", "given"),
    [
        ({"eta": np.inf, "min_impact_ratio": 0.8}, {}),
        ({"eta": 0.5, "min_ratio": 0.9}, {}),
        ({"eta": 0.1}, {"sample_weight": WEIGHT}),
        ({"eta": 0.2}, {"control_features": JOB, "sample_weight": WEIGHT}),
    ],
)
def test_other_bounds_weights_and_strata(bounds, given):
    model = NeutralLinearRegression(**bounds).fit(X, SCORE, **BY_GROUP, **given)
    weight, control = given.get("sample_weight"), given.get("control_features")
    margin = least_margin(model.predict(X), weight=weight, control=control, **bounds)
    assert -TOLERANCE <= margin < 0.05
    assert model.score(X, SCORE) > 0.2
    weight = np.ones(len(X)) if weight is None else weight
    strata = definitions.strata(0 * GROUPS, control=control)
    densities = max(density_eta(model, X[rows], G[rows], weight[rows]) for rows in strata)
    assert model.eta_ == pytest.approx(densities)
    found = model.measure_etas(X, **BY_GROUP, **given)
    assert found.to_numpy() == pytest.approx(model.etas_.to_numpy())


def test_densities_within_strata_have_the_right_derivatives():
    problem = NeutralLinearRegression().make_problem(X, SCORE, **BY_GROUP, control_features=JOB)
    assert max(check_derivatives(problem).values()) < 1e-5


class EqualAmongTheBest(Bound):
    """Of the rows with a high target, each group is selected about as often as the other."""

    def inequalities(self, y, g, weight):
        first, second = (rows / (weight @ rows) for rows in g.T * (y > 0.5))
        yield from [(1, first - second, 0.05), (1, second - first, 0.05)]


@pytest.mark.parametrize(
    ("bound", "rows"), [(Difference(0.05), np.inf > SCORE), (EqualAmongTheBest(), SCORE > 0.5)]
)
def test_a_difference_and_a_users_own_bound(bound, rows):
    model = NeutralLinearRegression(eta=np.inf, bounds=[bound]).fit(X, SCORE, **BY_GROUP)
    means = G[rows] / G[rows].sum(axis=0)
    gaps = [np.ptp(f[rows, 1] @ means) for f in selections(model.predict(X), CUTS)]
    assert 0.02 < max(gaps) <= 0.05 + TOLERANCE


def test_a_proxy_alone_holds_by_both_estimates_and_labels_reach_the_true_groups():
    data = make_proxied(6000)
    model = NeutralLinearRegression(eta=0.1).fit(data.X, data.score, sensitive_proba=data.G)
    regressed = data.G @ np.linalg.inv(data.G.T @ data.G) * data.G.sum(axis=0)
    for g in data.G, regressed:
        assert worst_cut(model.predict(data.X), g, CUTS) <= 0.1 + TOLERANCE
    weighted = clone(model).set_params(proxy_estimator="weighted")
    weighted.fit(data.X, data.score, sensitive_proba=data.G)
    learnt = clone(model).fit(data.X, data.score, **data.head(6000))
    truth = [
        worst_cut(x.predict(data.X), one_hot(data.groups), CUTS) for x in (model, learnt, weighted)
    ]
    assert max(truth[:2]) + 0.05 < truth[2]


@pytest.mark.slow
def test_signs_and_a_penalty_hold_beside_the_cuts():
    terms = {
        "coef_constraints": lambda w: [w[1] <= 0.3],
        "coef_penalty": lambda w: cp.norm1(w) / 50,
    }
    model = NeutralLinearRegression(eta=0.1, **terms).fit(X, SCORE, **BY_GROUP)
    assert model.coef_[1] == pytest.approx(0.3, abs=1e-4)
    assert worst_cut(model.predict(X), G, CUTS) <= 0.1 + TOLERANCE
    with pytest.raises(InfeasibleError) as caught:
        model.set_params(coef_constraints=lambda w: [w == [0.01, 0, 0]]).fit(X, SCORE, **BY_GROUP)
    assert [one.value for one in caught.value.conflict] == [0.1]


@pytest.mark.parametrize("solver", ["slsqp", "shor", "ipopt", SCP(loss="exact")], ids=str)
def test_other_solvers_do_about_as_well(solver):
    rows = X[:600], SCORE[:600]
    model = NeutralLinearRegression(eta=0.2).fit(*rows, sensitive_features=GROUPS[:600])
    other = clone(model).set_params(solver=solver).fit(*rows, sensitive_features=GROUPS[:600])
    assert worst_cut(other.predict(X[:600]), G[:600], CUTS) <= 0.2 + TOLERANCE
    assert other.score(*rows) == pytest.approx(model.score(*rows), abs=0.03)


@pytest.mark.parametrize("kind", ["groups", "continuous", "classifier"])
def test_the_stand_in_has_the_right_derivatives(kind):
    data = make_data(n_groups=3)
    model = NeutralLinearRegression(
        min_ratio=0.5, viewpoint=Ridge() if kind == "continuous" else None
    )
    target, given = data.score, data.age if kind == "continuous" else data.groups
    if kind == "classifier":
        model, target = NeutralLogisticRegression(cuts=CUTS, min_impact_ratio=0.8), data.y
    tables = {"sensitive_features": given, "sensitive_proba": None, "control_features": None}
    family = model._prepare(data.X, target, None, **tables).family
    centre = family.problem.unconstrained_fit()
    stand_in = family._search(centre)._stand_in(centre, 0.2)
    assert max(check_derivatives(stand_in, 1.2 * centre + 0.05).values()) < 1e-5


@pytest.mark.slow
def test_where_only_a_constant_is_found_the_changes_that_are_named_do_help():
    # The groups differ in spread alone, so only cuts near the middle are neutral.
    inputs = deepcopy(RANDOM).normal(size=(len(X), 1)) * (1 + GROUPS[:, None])
    target, model = inputs[:, 0] + X[:, 2], NeutralLinearRegression(eta=0.15)
    with pytest.warns(FitWarning) as caught:
        model.fit(inputs, target, **BY_GROUP)
    assert (model.result_.status, model.coef_.tolist()) == ("constant", [0])
    remedies = model.result_.details["remedies"]
    assert remedies["cuts"] == (0.4, 0.6)
    assert remedies["eta"] == pytest.approx(worst_cut(inputs[:, 0], G, CUTS), rel=0.15)
    for name, value in remedies.items():
        assert f"{name}={value}".removesuffix(".0") in str(caught[0].message)
        helped = clone(model).set_params(**{name: value}).fit(inputs, target, **BY_GROUP)
        assert helped.score(inputs, target) > 0.1


@pytest.mark.parametrize("kind", [NeutralLogisticRegression, NeutralBoostingClassifier])
@pytest.mark.parametrize(
    "options",
    [
        {"eta": 0.1, "cuts": CUTS},
        {"eta": 0.1, "cuts": (0.1, 0.3), "threshold": 0.6},
        {"eta": 0.1, "cuts": (0.7, 0.9), "constrain": "decisions"},
        {"eta": np.inf, "cuts": (0.6, 0.9), "min_impact_ratio": 0.8, "selection_rate": 0.7},
        {"eta": np.inf, "cuts": (0.1, 0.5), "min_impact_ratio": 0.8, "pos_label": 0},
    ],
)
def test_a_classifier_holds_at_its_cuts_and_where_it_predicts(kind, options):
    model = kind(**options).fit(X, DATA.y, **BY_GROUP)
    for scores in model.decision_function(X), model.predict_proba(X)[:, 1]:
        assert least_margin(scores, **options) >= -TOLERANCE
    outputs = [one_hot(model.predict(X)), model.predict_proba(X)]
    for f in outputs[: 1 if "constrain" in options else 2]:
        assert definitions.margins(f, G, DATA.y, **options).min() >= -TOLERANCE
    if "selection_rate" in options:
        assert model.predict(X).sum() == 0.7 * len(X)
    assert np.corrcoef(model.decision_function(X), DATA.y)[0, 1] > 0.35
    assert model.measure_etas(X, **BY_GROUP).to_numpy() == pytest.approx(model.etas_.to_numpy())


def test_a_classifier_needs_cuts_to_hold_elsewhere_and_its_certificate_stays_a_bound():
    plain = NeutralLogisticRegression(eta=0.1, certify=True).fit(X, DATA.y, **BY_GROUP)
    assert worst_cut(plain.decision_function(X), G, CUTS) > 0.15
    model = clone(plain).set_params(cuts=CUTS).fit(X, DATA.y, **BY_GROUP)
    assert model.certificate_.lower_bound == pytest.approx(plain.certificate_.lower_bound)
    assert model.certificate_.gap > plain.certificate_.gap
    assert not model.certificate_.is_global


def poisson(z, y):
    return np.exp(z) - y * z, np.exp(z) - y


def test_any_loss_is_minimised_and_bounded():
    counts = np.random.default_rng(2).poisson(np.exp(X @ [0.4, 0.4, 0.3]))
    problem = LossProblem(X, counts, poisson, alpha=30, sample_weight=WEIGHT)
    assert max(check_derivatives(problem).values()) < 1e-5
    theirs = PoissonRegressor(alpha=30 / WEIGHT.sum(), tol=1e-10).fit(X, counts, WEIGHT)
    free = solve_cuts(problem, eta=np.inf, **BY_GROUP)
    found = np.append(*problem.coefficients(free.theta))
    assert found == pytest.approx(np.append(theirs.coef_, theirs.intercept_), abs=1e-5)
    coef, _ = problem.coefficients(solve_cuts(problem, eta=0.1, **BY_GROUP).theta)
    assert worst_cut(X @ coef, G, CUTS, WEIGHT) <= 0.1 + TOLERANCE
    assert coef[1:] == pytest.approx([0.4, 0.3], abs=0.15)
    with refuses("loss"):
        LossProblem(X, counts, lambda z, y: z - y)


@pytest.mark.parametrize(
    ("model", "parameter"),
    [
        *(
            (NeutralLinearRegression(cuts=x), "cuts")
            for x in (0.5, (0.9, 0.1), (0, 1), (10, 90), None)
        ),
        (NeutralLinearRegression(constrain="ranks"), "constrain"),
        (NeutralLinearRegression(constrain="probabilities", cuts=(0.2, 0.8)), "cuts"),
        (NeutralLinearRegression(constrain="probabilities", min_impact_ratio=0.8), "bounds"),
        (NeutralLinearRegression(bounds=[SelectionRate(0.2)]), "bounds"),
        (NeutralLinearRegression(viewpoint=Ridge(), min_impact_ratio=0.8), "min_impact_ratio"),
        (NeutralLogisticRegression(cuts=CUTS, constrain="probabilities"), "cuts"),
    ],
)
def test_what_cuts_cannot_do_is_refused(model, parameter):
    with refuses(parameter):
        model.fit(X, DATA.y, **BY_GROUP)


def test_three_classes_have_no_one_score_to_cut():
    with refuses("cuts", "3"):
        NeutralLogisticRegression(cuts=CUTS).fit(X, DATA.y + JOB, **BY_GROUP)
