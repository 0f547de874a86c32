"""Sparse, wide, float32, memory-mapped and Dask input, against the dense in-memory fit."""

import os
import pickle
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from experiments import Run
from neutralcvx import eta_path
from neutralcvx.baselines._logistic import converged_logistic
from neutralcvx.models import _hessians, _model
from neutralcvx.problems import LogisticProblem, _gaussian_point
from neutralcvx.solvers import SCP, SLSQP, Shor
from neutralcvx.studies import audit
from paper_figures import Folders
from tests import definitions, paper
from tests.blame import refuses
from tests.synthetic import make_data


def fit(X, data, **options):
    return paper.classifier(**options).fit(X, data.y, sensitive_proba=data.G)


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_equals_dense(container, n_classes):
    data = make_data(n_classes=n_classes)
    X = np.maximum(data.X, 0)
    expected = fit(X, data).predict_proba(X)
    assert fit(container(X), data).predict_proba(container(X)) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("eta", [0.05, 0.0])
@pytest.mark.parametrize(("n_classes", "n_groups"), [(2, 2), (3, 4)])
@pytest.mark.parametrize("container", [sparse.csr_array, np.asarray])
def test_matrix_free_step_reaches_the_dense_optimum(
    monkeypatch, container, n_classes, n_groups, eta
):
    data = make_data(n_features=12, n_classes=n_classes, n_groups=n_groups)
    X, arguments = container(np.maximum(data.X, 0)), {"sensitive_features": data.groups}
    expected = paper.classifier(eta=eta).fit(X, data.y, **arguments)
    monkeypatch.setattr(_hessians, "MAX_DENSE_PARAMS", 0)
    model = paper.classifier(eta=eta).fit(X, data.y, **arguments)
    assert model.result_.objective == pytest.approx(expected.result_.objective, abs=1e-7)


def test_matrix_free_regression_reaches_the_dense_optimum(monkeypatch):
    data = make_data(n_features=12)
    X = sparse.csr_array(np.maximum(data.X, 0))
    model = paper.regressor(eta=0.5, viewpoint=LinearRegression())
    expected = model.fit(X, data.score, sensitive_features=data.age).result_.objective
    for module in (_model, _gaussian_point):
        monkeypatch.setattr(module, "MAX_DENSE_PARAMS", 0)
    model.fit(X, data.score, sensitive_features=data.age)
    assert model.result_.objective == pytest.approx(expected, abs=1e-7)


@pytest.fixture(scope="module")
def wide():
    """So wide that a d x d matrix would take 20 GB."""
    rng = np.random.default_rng(0)
    words = sparse.random_array((2000, 50_000), density=4e-4, rng=rng, format="csr")
    data = make_data(n_rows=2000)
    data.X = sparse.hstack([words, data.X], format="csr")
    return data


def test_wide_input_is_neutral_and_certified(wide):
    model = fit(wide.X, wide, eta=0.1, certify=True)
    assert definitions.ratios(model.predict_proba(wide.X), wide.G).max() == pytest.approx(1.1)
    assert model.certificate_.relative_gap < 0.01


def test_wide_input_without_constraint_equals_scikit_learn(wide):
    expected = LogisticRegression(solver="newton-cg", tol=1e-10).fit(wide.X, wide.y)
    assert np.abs(fit(wide.X, wide, eta=10).coef_ - expected.coef_).max() < 1e-4
    model = paper.regressor(eta=100, alpha=5).fit(wide.X, wide.score, sensitive_proba=wide.G)
    assert (
        np.abs(model.coef_ - Ridge(alpha=5, tol=1e-12).fit(wide.X, wide.score).coef_).max() < 1e-4
    )


@pytest.mark.parametrize("solver", [Shor(), SLSQP()])
def test_solvers_with_a_square_matrix_refuse_wide_input(wide, solver):
    with pytest.raises(ValueError, match=r"square matrix.*20\.0 GB.*limit is 5000"):
        fit(wide.X, wide, solver=solver)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_memory_mapped_input_is_read_in_place(tmp_path, dtype):
    data = make_data(n_rows=150_000, n_features=80)
    np.save(tmp_path / "X.npy", data.X.astype(dtype))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected, models = fit(np.array(X, dtype=np.float64), data), []
    # A copy, in either precision, would take at least this much.
    assert peak_bytes(lambda: models.append(fit(X, data))) < 4 * X.size
    assert models[0].coef_ == pytest.approx(expected.coef_, abs=1e-9)
    assert definitions.ratios(models[0].predict_proba(X), data.G).max() == pytest.approx(1.05)


@pytest.mark.parametrize("kind", ["decisions", "continuous"])
def test_an_audit_of_many_plain_groups_holds_no_table_of_rows_by_groups(kind):
    rng = np.random.default_rng(0)
    groups, outcome = rng.integers(500, size=200_000), rng.integers(2, size=200_000)
    labels, reports = pd.Categorical(groups.astype(str)), []
    options = {"kind": kind, "target_noise": 1.0 if kind == "continuous" else None}
    peak = peak_bytes(lambda: reports.append(audit(outcome, sensitive_features=labels, **options)))
    assert peak < 200_000 * 500  # an eighth of that table
    table = reports[0].means if kind == "continuous" else reports[0].rates.iloc[500:]
    expected = pd.Series(outcome).groupby(labels, observed=False).mean()
    assert table["mean" if kind == "continuous" else "rate"].tolist() == pytest.approx(
        list(expected)
    )


def test_sampled_hessian_copes_with_rare_categories():
    data = make_data(n_rows=60_000, n_features=20)
    rare = np.arange(60_000)[:, None] // 6 == np.arange(10) * 1000
    X = np.column_stack([data.X, rare])
    model = fit(X, data, eta=10, C=100)
    expected = converged_logistic(100).set_params(tol=1e-13).fit(X, data.y)
    objective = definitions.logistic_objective(expected, X, data.y, C=100)
    assert model.result_.objective == pytest.approx(objective, abs=1e-9)
    assert model.n_iter_[0] <= 15


class TestDask:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls):
        distributed = pytest.importorskip("dask.distributed")
        options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
        with (
            distributed.LocalCluster(host="127.0.0.1", processes=True, **options) as cluster,
            distributed.Client(cluster) as client,
        ):
            yield client

    @pytest.fixture
    def lazy(self, client):
        import dask.array as da

        return lambda array, rows=700: da.from_array(array, chunks=(rows, 2)[: array.ndim])

    @pytest.mark.parametrize(("n_classes", "n_groups"), [(2, 2), (3, 4)])
    @pytest.mark.slow
    def test_fit_equals_the_in_memory_fit(self, lazy, n_classes, n_groups):
        data = make_data(n_rows=2000, n_classes=n_classes, n_groups=n_groups)
        weight = np.random.default_rng(0).integers(0, 4, 2000)
        model = paper.classifier()
        expected = model.fit(data.X, data.y, weight, sensitive_proba=data.G).predict_proba(data.X)
        model.fit(lazy(data.X), lazy(data.y, 300), lazy(weight), sensitive_proba=lazy(data.G))
        assert model.predict_proba(lazy(data.X)).compute() == pytest.approx(expected, abs=1e-8)
        assert (model.predict(lazy(data.X)).compute() == expected.argmax(axis=1)).all()

    def test_chunks_that_lack_a_class_or_a_group(self, lazy):
        data = make_data(n_rows=2000, n_groups=3)
        order = np.lexsort([data.groups, data.y])
        X, y = data.X[order], np.array(["no", "yes"])[data.y[order]]
        groups = np.array(["a", "b", "c"])[data.groups[order]]
        expected = paper.classifier().fit(X, y, sensitive_features=groups)
        model = paper.classifier().fit(lazy(X, 250), y, sensitive_features=lazy(groups))
        assert model.coef_ == pytest.approx(expected.coef_, abs=1e-8)
        assert list(model.classes_) == ["no", "yes"]
        assert list(model.binding_["value"]) == list(expected.binding_["value"])

    def test_empty_chunks_and_sparse_blocks(self, lazy):
        data = make_data()
        X = np.maximum(data.X, 0)
        expected = fit(X, data).predict_proba(X)
        gappy = lazy(X).rechunk(((150, 0, 250), -1))
        for inputs in (
            gappy,
            gappy.map_blocks(sparse.csr_array),
            gappy.map_blocks(sparse.csc_matrix),
        ):
            model = fit(inputs, data)
            assert model.predict_proba(inputs).compute() == pytest.approx(expected, abs=1e-7)
            assert (model.predict(inputs).compute() == expected.argmax(axis=1)).all()

    def test_a_series_as_target(self, lazy):
        import dask.dataframe as dd

        data, model = make_data(), paper.classifier()
        labels = pd.Series(np.array(["no", "yes"])[data.y], index=np.arange(400)[::-1])
        model.fit(lazy(data.X, 150), labels, sensitive_proba=data.G)
        assert model.coef_ == pytest.approx(fit(data.X, data).coef_)
        for X in data.X, lazy(data.X):
            with pytest.raises(ValueError, match="to_dask_array"):
                model.fit(X, data.y, sensitive_features=dd.from_pandas(labels, 2))
        with pytest.raises(ValueError, match="to_dask_array"):
            model.fit(lazy(data.X), dd.from_pandas(labels, 2), sensitive_proba=data.G)

    def test_certificate(self, lazy):
        data = make_data()
        expected = fit(data.X, data, eta=0.2, certify=True).certificate_.lower_bound
        model = fit(lazy(data.X, 200), data, eta=0.2, certify=True)
        assert model.certificate_.lower_bound == pytest.approx(expected, abs=1e-7)

    def test_frozen_viewpoint_and_path(self, lazy):
        data = make_data(n_rows=1000)
        g = FrozenEstimator(LogisticRegression().fit(data.X, data.groups))
        model = paper.classifier(viewpoint=g, eta=0.02)
        last = eta_path(model, lazy(data.X), lazy(data.y), etas=[0.05, 0.02])[-1]
        assert last.coef_ == pytest.approx(model.fit(data.X, data.y).coef_, abs=1e-6)

    def test_both_workers_sum_and_only_small_results_travel(self, client, lazy, monkeypatch):
        import dask

        data = make_data(n_rows=40_000)
        tables = dask.persist(*(lazy(table, 10_000) for table in (data.X, data.y, data.G)))
        sizes, gather = [], client.gather

        def watched(*args, **options):
            results = gather(*args, **options)
            sizes.append(len(pickle.dumps(results)))
            return results

        monkeypatch.setattr(client, "gather", watched)
        problem = LogisticProblem(*tables[:2], sensitive_proba=tables[2])
        assert SCP().solve(problem).converged
        assert 0 < max(sizes) < 10_000  # less than a byte for each row of one chunk
        assert len(set(problem.rows.all.sum(process_id)[0])) == 2

    def test_bad_input_is_named(self, lazy):
        data = make_data(n_rows=1000)
        X, G = lazy(data.X), data.G.copy()
        G[705] = np.nan
        model = paper.classifier()
        with pytest.raises(ValueError, match=r"starts at row 700: sensitive_proba is missing"):
            model.fit(X, data.y, sensitive_proba=lazy(G))
        with pytest.raises(ValueError, match="No viewpoint"):
            model.fit(X, data.y)
        with pytest.raises(ValueError, match="999 rows but X has 1000"):
            model.fit(X, data.y[1:], sensitive_proba=data.G)
        with pytest.raises(ValueError, match="must have groups"):
            model.set_params(viewpoint=LinearRegression()).fit(X, data.y, sensitive_features=data.y)
        with refuses("X"):
            paper.regressor().fit(X, data.score, sensitive_proba=data.G)

    def test_sweep_runs_on_the_workers(self, client, tmp_path):
        grid = {"eta": [0.1, 0.05, 0.02, 0.01, 0.005, 0.0]}
        expected = Run("sweep", Folders(out=tmp_path / "here")).sweep(fit_at, grid)
        with joblib.parallel_config(backend="dask"):
            table = Run("sweep", Folders(out=tmp_path / "there")).sweep(fit_at, grid)
        assert table["objective"].to_numpy() == pytest.approx(expected["objective"], abs=1e-12)
        assert set(table["process"]) <= set(client.run(os.getpid).values())


def process_id(block):
    return ([os.getpid()],)


def fit_at(eta):
    data = make_data()
    return [{"objective": fit(data.X, data, eta=eta).result_.objective, "process": os.getpid()}]
