"""The checker accepts a true proof, and refuses one with any part changed, or with other rows."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from flint import arb

from experiments.global_solver import clustered
from neutralcvx import InputError
from neutralcvx.checker import Refuted, _curves, check_proof
from neutralcvx.checker._balls import Ellipsoid, Quadratic, balls, floor
from neutralcvx.convexification import certify, save_proof
from neutralcvx.convexification._curves import GaussianCurve, LogisticCurve
from neutralcvx.problems import GaussianProblem, LogisticProblem
from neutralcvx.solvers import SCP
from neutralcvx.viewpoints import ContinuousViewpoint, DiscreteViewpoint
from tests import paper
from tests.cli import run, run_json
from tests.synthetic import make_data
from tests.test_global_optimality import (
    hard_case,
    least_on_a_grid,
    rows_and_parabolas,
    two_inputs,
)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@cache
def certified(kind):
    if kind == "tree":
        problem = clustered(5).problem
    elif kind == "unpenalised":
        X = hard_case()[0].X
        is_rare = (hard_case()[0].y == 0) & (np.arange(300) < 12)
        problem = hard_case(data={"C": np.inf, "X": np.c_[X, is_rare, X[:, 0]]})[1]
    elif kind == "regression":
        data = two_inputs(0, "continuous")
        problem = GaussianProblem(data.X, data.y, eta=0.4, alpha=20.0, **data.given)
    else:
        data = make_data(n_classes=3, n_rows=100)
        problem = LogisticProblem(data.X, data.y, sensitive_proba=data.G, eta=0.02)
    rounds = 20 if kind == "unpenalised" else None
    return problem, certify(problem, SCP().solve(problem).theta, max_rounds=rounds)


KINDS = ["tree", "unpenalised", "regression", "dual point"]


def saved(kind):
    """Write both files, and return the proof's statement and arrays."""
    save_proof(*certified(kind), "proof.npz", rows="rows.csv")
    with np.load("proof.npz") as file:
        arrays = dict(file)
    return json.loads(arrays.pop("statement").item()), arrays


def check(statement, arrays):
    np.savez("changed.npz", statement=json.dumps(statement), **arrays)
    return check_proof("changed.npz", "rows.csv")


@pytest.mark.parametrize("kind", KINDS)
def test_a_true_proof_gives_the_certificates_bound_and_its_points_objective(kind):
    verdict, (problem, certificate) = check(*saved(kind)), certified(kind)
    assert certificate.lower_bound <= verdict.lower_bound <= verdict.objective
    assert verdict.objective == pytest.approx(problem.at(certificate.proof.theta).objective)
    assert verdict.miss == 0


@pytest.mark.parametrize(
    ("own", "solvers"), [(_curves.LOGISTIC, LogisticCurve), (_curves.GAUSSIAN, GaussianCurve)]
)
def test_its_least_value_of_a_row_is_that_of_a_grid(own, solvers):
    cost, ends, parabolas = rows_and_parabolas(7)
    least = least_on_a_grid(solvers, cost, ends, parabolas)
    found = floor(_curves.lowest(own, balls(cost), np.array(parabolas), ends))
    room = (least - found) / (1 + np.abs(least))
    assert room.min() > -1e-13
    assert room.max() < 1e-7


def families(arrays):
    """The arrays' names, with those that every step has taken together."""
    found = {}
    for name in arrays:
        stem, _, number = name.rpartition("_")
        found.setdefault(f"{stem}_k" if number.isdigit() else name, []).append(name)
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_no_array_can_be_changed_or_left_out(kind):
    statement, arrays = saved(kind)
    for family, names in families(arrays).items():
        if family == "columns" and kind != "unpenalised":  # a penalty makes them all count
            continue
        changed = {
            name: arrays[name] * 1.5 + 0.5
            if arrays[name].dtype.kind == "f"
            else np.r_[arrays[name][1:], 1]
            for name in names
        }
        without = {name: array for name, array in arrays.items() if name not in names}
        for tampered in arrays | changed, without:
            if family != "first_multiplier" or tampered is without:  # any gives a true ellipsoid
                with pytest.raises(Refuted):
                    check(statement, tampered)


@pytest.mark.parametrize("kind", KINDS)
def test_nor_can_the_statement(kind):
    statement, arrays = saved(kind)
    changes = [
        {"lower_bound": statement["objective"] + 1e-7},
        {"lower_bound": float("nan")},
        {"objective": statement["objective"] - 1e-5},
        {"alpha": 10.0} if kind == "regression" else {"C": 3.0},
    ]
    changes += [{"level": statement["level"] - 1e-3}] if "level" in statement else []
    for change in changes:
        with pytest.raises(Refuted):
            check(statement | change, arrays)


@pytest.mark.parametrize("kind", ["tree", "regression"])
@pytest.mark.parametrize("change", [-0.01, 0.01])
def test_another_eta_fails_by_the_point_or_by_the_bound(kind, change):
    statement, arrays = saved(kind)
    name, column = ("curves", 2) if kind == "regression" else ("constraints", 3)
    arrays[name][:, column] += change
    with pytest.raises(Refuted, match="misses" if change < 0 else "proves only|no minimum"):
        check(statement, arrays)


def test_every_leaf_is_needed_and_no_multiplier_may_be_negative():
    statement, arrays = saved("tree")
    steps = arrays["steps"]
    last = sorted(set(range(len(steps))) - set(steps[:, 0]))
    assert len(last) > 5
    for k in last[:: len(last) // 4]:
        orphaned = np.where(np.arange(len(steps))[:, None] == k, [10**6, 0, -1, 0, 0], steps)
        with pytest.raises(Refuted, match="proves only"):
            check(statement, arrays | {"steps": orphaned})
    with pytest.raises(Refuted, match="out of range"):
        check(statement, arrays | {"multipliers_0": arrays["multipliers_0"] - 1e-3})


def test_first_boxes_that_are_too_small_and_columns_that_span_too_little_are_refused():
    statement, arrays = saved("unpenalised")
    middle = arrays["first_boxes"].mean(axis=0)
    with pytest.raises(Refuted, match="first boxes"):
        check(statement, arrays | {"first_boxes": middle + np.array([[-0.01], [0.01]])})
    with pytest.raises(Refuted, match="do not span"):
        check(statement, arrays | {"columns": arrays["columns"][:-1]})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", ["y", "x0", "v0", "weight", "fewer"])
def test_other_rows_are_refused(kind, change):
    statement, arrays = saved(kind)
    rows = pd.read_csv("rows.csv", engine="pyarrow")
    if change == "fewer":
        rows = rows[1:]
    else:
        rows.loc[20, change] = abs(1 - rows.loc[20, change]) if change == "y" else 7
    rows.to_csv("rows.csv", index=False)
    with pytest.raises(
        Refuted, match="the file has" if change == "fewer" else f"differ in {change}"
    ):
        check(statement, arrays)
    if change != "v0":  # a group whose bound is slack may change, and leave the claim true
        with pytest.raises(Refuted):
            check(statement | {"checksums": {}}, arrays)


@pytest.mark.parametrize(
    ("kind", "name", "change", "fault"),
    [
        ("unpenalised", "columns", lambda x: x > 0, "malformed"),
        ("unpenalised", "columns", lambda x: x - 9, "malformed"),
        ("tree", "intercept", lambda x: np.tile(x, (60, 1)), "malformed"),
        ("tree", "indicators", lambda x: x + np.array([0.6, 0, 0]), "malformed"),
        ("tree", "constraints", lambda x: x * [1, 0, 1, 1, 1, 1], "sign"),
        ("unpenalised", "separated", lambda x: np.arange(100), "both classes"),
        ("regression", "first_multiplier", np.negative, "out of range"),
        ("regression", "fraction", np.negative, "malformed"),
        ("regression", "around", lambda x: x[1:], "malformed"),
        ("dual point", "q", lambda x: x**8, "not feasible"),
    ],
)
def test_each_guard_refuses(kind, name, change, fault):
    statement, arrays = saved(kind)
    with pytest.raises(Refuted, match=fault):
        check(statement, arrays | {name: change(arrays[name])})


def test_first_boxes_around_no_better_point_show_nothing():
    """Far from the optimum the loss is above any level on the faces, and inside too."""
    statement, arrays = saved("tree")
    low = {"level": 0.01, "lower_bound": 0.01}
    with pytest.raises(Refuted, match="first boxes"):
        check(statement | low, arrays)


def test_a_regression_proves_nothing_above_the_objective_that_it_expands_around():
    statement, arrays = saved("regression")
    arrays["around"][-1] /= 4
    claim = {"level": 0.9, "lower_bound": 0.0}
    verdict = check(statement | claim, arrays | {"steps": arrays["steps"][:0]})
    assert verdict.lower_bound <= arrays["around"][-1]


def test_a_quadratic_that_rounding_makes_look_convex_has_no_minimum():
    hessian = balls([[1.0, 1.0], [1.0, 1.0]]) + np.diag([0, arb(1e-9, 1e-8)])
    with pytest.raises(Refuted, match="no minimum"):
        Ellipsoid(Quadratic(arb(0), balls([0.0, 0.0]), hessian), 1.0)


def test_a_cost_that_is_known_only_roughly_counts_against_the_bound():
    flat, box = np.zeros((2, 1)), np.array([[-1.0], [1.0]])
    assert floor(_curves.lowest(_curves.GAUSSIAN, np.array([arb(-1, 0.1)]), flat, box)) <= -1.1


def test_a_proof_about_fewer_inputs_is_refused():
    statement, arrays = saved("tree")
    rows = pd.read_csv("rows.csv", engine="pyarrow")
    rows.assign(x6=rows["y"]).to_csv("rows.csv", index=False)
    with pytest.raises(Refuted, match="the file has"):
        check(statement, arrays)


def test_every_constraint_is_shown():
    data = make_data(n_rows=60)
    groups = DiscreteViewpoint.from_labels(np.arange(60) % 12)
    viewpoints = [groups, ContinuousViewpoint(data.age, 8.0, name="age")]
    problem = LogisticProblem(data.X, data.y, viewpoints=viewpoints, eta=0.5)
    certificate = certify(problem, SCP().solve(problem).theta, max_rounds=0)
    save_proof(problem, certificate, "proof.npz", rows="rows.csv")
    first, *lines = check_proof("proof.npz", "rows.csv").problem.splitlines()
    assert f"60 rows of {data.X.shape[1]} inputs" in first
    assert len(lines) == 2 * 13
    assert sum(line.endswith("at 60 of 60 values") for line in lines) == 2


def awkward(name):
    data, made = two_inputs(0, "continuous"), make_data(n_rows=60)
    summed = np.c_[data.X, data.X.sum(axis=1)]
    if name == "ridge on a sum of columns":
        return GaussianProblem(summed, data.y, eta=0.4, alpha=1, **data.given)
    if name == "a whole number for the noise":
        return GaussianProblem(summed, data.y, alpha=1, target_noise=np.int64(1), **data.given)
    if name == "timestamps":
        return LogisticProblem(made.X + 1e9, made.y, sensitive_proba=made.G)
    repeated = np.arange(20_000) % 60  # which a fit merges
    X = np.c_[made.X, np.eye(60)][repeated]
    return LogisticProblem(X, made.y[repeated], sensitive_proba=made.G[repeated], eta=1)


@pytest.mark.parametrize(
    "name", ["ridge on a sum of columns", "a whole number for the noise", "timestamps", "repeats"]
)
def test_awkward_rows_have_proofs_that_check(name):
    problem = awkward(name)
    certificate = certify(problem, SCP().solve(problem).theta, max_rounds=5)
    save_proof(problem, certificate, "proof.npz", rows="rows.csv")
    assert check_proof("proof.npz", "rows.csv").lower_bound > 0


@pytest.mark.parametrize("kind", ["logistic", "regression"])
def test_a_stored_proof_of_format_1_still_checks(kind):
    stem = Path(__file__).parent / "fixtures" / f"proof-v1-{kind}"
    verdict = check_proof(stem.with_suffix(".npz"), stem.with_suffix(".csv"))
    assert 0 < verdict.objective - verdict.lower_bound < 1e-5


def test_rows_that_a_referee_writes_from_the_data_will_do():
    data, (statement, arrays) = clustered(5), saved("tree")
    rows = pd.DataFrame(data.X).add_prefix("x").join(pd.DataFrame(data.G).add_prefix("v"))
    rows.assign(y=data.y, weight=data.weight, remark="ignored").to_csv("rows.csv", index=False)
    assert check(statement, arrays).lower_bound >= statement["lower_bound"]


def test_the_command():
    statement, arrays = saved("tree")
    bound = f"≤ {1 + clustered(5).eta + 5e-7:.9g} × rate"
    assert bound in run("check", "proof.npz", "rows.csv").stdout
    found = run_json("check", "proof.npz", "rows.csv")
    assert statement["lower_bound"] <= found["lower_bound"] <= found["objective"]
    np.savez("false.npz", statement=json.dumps(statement | {"lower_bound": 1.0}), **arrays)
    assert "refused" in run("check", "false.npz", "rows.csv", code=3).stderr
    assert "not a proof file" in run("check", "rows.csv", "rows.csv", code=2).stderr
    assert "proof.npz cannot be read" in run("check", "proof.npz", "proof.npz", code=2).stderr
    pd.read_csv("rows.csv").drop(columns="x1").to_csv("less.csv", index=False)
    assert "'x1'" in run("check", "proof.npz", "less.csv", code=2).stderr
    pd.read_csv("rows.csv").assign(x0="n/a").to_csv("text.csv", index=False)
    assert "'x0' in row 2" in run("check", "proof.npz", "text.csv", code=2).stderr


def test_an_estimators_certificate_has_no_proof_to_save():
    data = clustered(0)
    model = paper.classifier(certify=True).fit(data.X, data.y, sensitive_proba=data.G)
    with pytest.raises(InputError, match="no proof"):
        save_proof(data.problem, model.certificate_, "proof.npz")
