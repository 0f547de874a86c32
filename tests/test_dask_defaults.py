"""The defaults and the audit on Dask arrays, against the same in memory."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from neutralcvx import NeutralLogisticRegression, Proxy
from neutralcvx.studies import audit
from tests import definitions
from tests.blame import refuses
from tests.synthetic import make_proxied, volunteered

DATA = make_proxied(6000)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def lazy(table, rows=1700):
    return da.from_array(table, chunks=(rows, *table.shape[1:]))


def all_lazy(tables, rows=1700):
    return {name: lazy(table, rows) for name, table in tables.items()}


def worst_eta(model, X, g):
    outputs = model.predict_proba(X), definitions.one_hot(model.predict(X))
    return max(definitions.ratios(f, g).max() for f in outputs) - 1


@pytest.mark.parametrize(
    ("viewpoint", "given"),
    [
        (None, {"sensitive_proba": DATA.G}),
        (None, DATA.head(6000)),
        (None, {"sensitive_proba": DATA.G, "sensitive_features": volunteered(DATA, [0.1, 0.5])}),
        (LogisticRegression(), {"sensitive_features": DATA.known}),
    ],
    ids=["a proxy alone", "partial labels", "volunteered labels", "no proxy"],
)
def test_a_default_fit_is_the_one_in_memory(viewpoint, given):
    expected = NeutralLogisticRegression(eta=0.1, viewpoint=viewpoint).fit(DATA.X, DATA.y, **given)
    model = clone(expected).fit(lazy(DATA.X), lazy(DATA.y), **all_lazy(given, 900))
    first, wanted = (one.result_.details["solves"][0].objective for one in (model, expected))
    assert first == pytest.approx(wanted, abs=1e-8)
    assert model.result_.objective == pytest.approx(expected.result_.objective, abs=5e-4)
    assert model.label_proba_ == pytest.approx(expected.label_proba_)
    assert expected.etas_.shape == model.etas_.shape
    expected.coef_, expected.intercept_ = model.coef_, model.intercept_
    assert 0.09 < expected.measure_etas(DATA.X, **given).max(axis=None) <= 0.1 + 1e-6


@pytest.mark.parametrize(
    "viewpoint", [None, LinearDiscriminantAnalysis()], ids=["own", "no weights"]
)
def test_a_sample_of_volunteered_labels_reaches_the_true_groups(viewpoint, monkeypatch):
    monkeypatch.setattr("neutralcvx.viewpoints._deferred.MOST_ROWS", 2500)
    data = make_proxied(30_000)
    given = {"sensitive_proba": data.G, "sensitive_features": volunteered(data, [0.1, 0.5])}
    model = NeutralLogisticRegression(eta=0.1, viewpoint=viewpoint)
    model.fit(lazy(data.X, 8000), data.y, **all_lazy(given))
    assert list(model.label_proba_.values()) == pytest.approx([0.1, 0.5], rel=0.2)
    assert worst_eta(model, data.X, definitions.one_hot(data.groups)) == pytest.approx(
        0.1, abs=0.04
    )


def test_a_group_too_rare_for_the_sample_is_still_bounded(monkeypatch):
    monkeypatch.setattr("neutralcvx.viewpoints._deferred.MOST_ROWS", 300)
    labels = np.where(np.isin(np.arange(6000), [1, 2, 3]), 2, DATA.groups)
    model = NeutralLogisticRegression(eta=0.3, viewpoint=LogisticRegression())
    model.fit(lazy(DATA.X), DATA.y, sensitive_features=lazy(labels))
    shares = model.viewpoint_.predict_proba(DATA.X).mean(axis=0)
    assert shares == pytest.approx(np.bincount(labels) / 6000, rel=0.25)


def test_a_viewpoint_is_not_learnt_without_its_strata():
    with refuses("viewpoint"):
        model = NeutralLogisticRegression(conditional_on="target")
        model.fit(lazy(DATA.X), DATA.y, **DATA.head(6000))


@pytest.mark.parametrize("options", [{}, {"selection_rate": 0.3}], ids=["eta", "rate"])
@pytest.mark.slow
def test_three_times_the_rows_bring_no_more_home(options, monkeypatch):
    monkeypatch.setattr("neutralcvx._rows._samples._AMPLE_ROWS", 10_000)
    monkeypatch.setattr("neutralcvx.viewpoints._deferred.MOST_ROWS", 5000)
    sizes, compute = [], dask.compute

    def watched(*tasks):
        sizes[-1] = max(sizes[-1], len(pickle.dumps(found := compute(*tasks))))
        return found

    monkeypatch.setattr(dask, "compute", watched)
    for n_rows in 300_000, 900_000:
        data = make_proxied(n_rows)
        data.X = np.c_[data.X, np.random.default_rng(1).normal(size=(n_rows, 6))]
        sizes.append(0)
        model = NeutralLogisticRegression(eta=0.1, **options)
        model.fit(lazy(data.X, n_rows // 4), data.y, **all_lazy(data.head(n_rows), n_rows // 4))
        assert model.measure_etas(data.X, **data.head(n_rows)).max(axis=None) <= 0.1 + 1e-6
    assert sizes[1] < 1.2 * sizes[0]


DECIDED = np.where(DATA.X @ [1.2, 1.2, 0.8] > 1, "yes", "no")
NAMES = np.array(["f", "m"])[DATA.groups]
AUDITS = {
    "labels": {"sensitive_features": NAMES, "y_true": np.array(["no", "yes"])[DATA.y]},
    "two columns": {"sensitive_features": np.c_[DATA.groups, DATA.X[:, 2] > 0]},
    "strata": {"sensitive_features": NAMES, "control_features": DATA.X[:, 1] > 0},
    "a proxy alone": {"sensitive_proba": DATA.G},
    "partial labels": DATA.head(6000),
    "volunteered": {"sensitive_proba": DATA.G, "sensitive_features": volunteered(DATA, [0.1, 0.5])},
}


@pytest.mark.parametrize("given", AUDITS.values(), ids=AUDITS)
@pytest.mark.parametrize("kind", ["decisions", "probabilities"])
def test_an_audit_is_the_one_in_memory(given, kind):
    y_pred = DECIDED if kind == "decisions" else expit(DATA.X @ [1.2, 1.2, 0.8] - 1)
    options = {"kind": kind, "pos_label": "yes" if kind == "decisions" else None}
    expected = audit(y_pred, **given, **options)
    found = audit(lazy(y_pred, 500), **all_lazy(given), **options)
    names = ["summary", "rates", "ratios"] + ["viewpoint_check"] * (
        expected.viewpoint_check is not None
    )
    for name in names:
        tables = getattr(found, name), getattr(expected, name)
        pd.testing.assert_frame_equal(*tables, atol=1e-4, rtol=0)
    assert (found.n_rows, found.caveats) == (expected.n_rows, expected.caveats)


def test_an_audit_keeps_the_names_of_columns_in_memory():
    proxy = pd.DataFrame(DATA.G, columns=["f", "m"])
    found = audit(lazy(DECIDED), sensitive_proba=proxy)
    assert found.groups["group"].tolist() == ["f", "m"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "continuous"}, "continuous.* needs every row"),
        ({"sample_weight": np.ones(6000)}, "unless those are counts"),
        (
            {"sensitive_proba": np.where(np.arange(6000)[:, None] == 4321, np.nan, DATA.G)},
            "row 3400: .*missing",
        ),
        ({"sensitive_proba": DATA.G[1:]}, "5999 rows"),
    ],
)
def test_an_audit_names_what_it_cannot_count(options, message):
    with pytest.raises(ValueError, match=message):
        audit(lazy(DATA.y), **{"sensitive_proba": DATA.G} | options)


def test_an_audit_refuses_too_many_cells(monkeypatch):
    monkeypatch.setattr("neutralcvx.studies._audit_counts.MAX_CELLS", 100)
    with refuses("sensitive_proba"):
        audit(lazy(DATA.y), sensitive_proba=DATA.G)


def test_few_volunteered_labels_among_very_many_rows_are_noticed(monkeypatch):
    monkeypatch.setattr("neutralcvx.viewpoints._deferred.MOST_ROWS", 2000)
    data = make_proxied(200_000)
    given = {"sensitive_proba": data.G, "sensitive_features": volunteered(data, [0.003, 0.009])}
    model = NeutralLogisticRegression(eta=np.inf).fit(lazy(data.X, 50_000), data.y, **given)
    assert list(model.label_proba_.values()) == pytest.approx([0.003, 0.009], rel=0.25)


def test_an_audit_tells_small_chances_of_a_label_apart():
    data = make_proxied(400_000)
    chance = np.where(data.X[:, 1] > 0, 0.0002, 0.0009)
    labels = np.where(np.random.default_rng(0).random(400_000) < chance, data.groups, np.nan)
    given = {
        "sensitive_proba": data.G.round(1),
        "sensitive_features": labels,
        "label_proba": chance,
    }
    expected, found = (audit(form(data.y, 100_000), **given) for form in (lambda y, _: y, lazy))
    pd.testing.assert_frame_equal(found.summary, expected.summary, atol=1e-4, rtol=0)


def test_pandas_tables_beside_a_dask_array_keep_their_meaning():
    labels = pd.Categorical.from_codes(np.nan_to_num(DATA.known, nan=-1).astype(int), ["m", "f"])
    given = {"sensitive_features": labels, "sensitive_proba": DATA.G}
    pd.testing.assert_frame_equal(
        audit(lazy(DECIDED), **given).rates, audit(DECIDED, **given).rates, atol=1e-4, rtol=0
    )
    named = given | {"sensitive_proba": pd.DataFrame(DATA.G, columns=["m", "f"]).assign(other=7.0)}
    for viewpoint, tables in (None, given), (Proxy(columns=["m", "f"]), named):
        model = NeutralLogisticRegression(viewpoint=viewpoint, constrain="probabilities")
        expected = clone(model).fit(DATA.X, DATA.y, **tables)
        assert model.fit(lazy(DATA.X), DATA.y, **tables).coef_ == pytest.approx(
            expected.coef_, abs=1e-6
        )
