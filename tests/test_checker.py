"""The checker accepts a true proof, and refuses one with any part changed, or with other rows."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

from experiments.global_solver import clustered
from neutralcvx import InputError
from neutralcvx.checker import Refuted, _curves, check_proof
from neutralcvx.checker._balls import balls, floor
from neutralcvx.convexification import certify, save_proof
from neutralcvx.convexification._curves import GaussianCurve, LogisticCurve
from neutralcvx.problems import GaussianProblem, LogisticProblem
from neutralcvx.solvers import SCP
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
    # These are read only without a penalty, or to state the intercept that follows from the slopes.
    unread = {"tree": ["columns"], "regression": ["intercept"]}.get(kind, [])
    for family, names in families(arrays).items():
        if family in unread:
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
        {"objective": statement["objective"] - 1e-7},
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
    with pytest.raises(Refuted, match="rows, not" if change == "fewer" else f"differ in {change}"):
        check(statement, arrays)
    if change != "v0":  # a group whose bound is slack may change, and leave the claim true
        with pytest.raises(Refuted):
            check(statement | {"checksums": {}}, arrays)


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
    pd.read_csv("rows.csv").drop(columns="x1").to_csv("less.csv", index=False)
    assert "'x1'" in run("check", "proof.npz", "less.csv", code=2).stderr
    pd.read_csv("rows.csv").assign(x0="n/a").to_csv("text.csv", index=False)
    assert "'x0' in row 2" in run("check", "proof.npz", "text.csv", code=2).stderr


def test_an_estimators_certificate_has_no_proof_to_save():
    data = clustered(0)
    model = paper.classifier(certify=True).fit(data.X, data.y, sensitive_proba=data.G)
    with pytest.raises(InputError, match="no proof"):
        save_proof(data.problem, model.certificate_, "proof.npz")
