"""The commands against the library, and against each other."""

import hashlib
import io
import json
import re
import shlex
import subprocess
import sys
from base64 import b64decode
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from typer.main import get_command

from neutralcvx import NeutralLinearRegression, NeutralLogisticRegression, Proxy, Viewpoints, cli
from neutralcvx.cli import app
from neutralcvx.datasets import make_encoder
from neutralcvx.solvers import Shor
from neutralcvx.tables import _fit
from tests import paper
from tests.cli import INPUTS, applicants, fit_words, predictions, refused, run, run_json
from tests.reference import HOUSING_RMSE, OPTIMA, data_file

PEOPLE = applicants()
X = make_encoder().fit_transform(PEOPLE[INPUTS])
BY_SEX = {"sensitive_features": PEOPLE["sex"]}
BY_PROXY = {"sensitive_proba": PEOPLE[["p_female", "p_male"]]}
KNOWN = PEOPLE["sex"].where(PEOPLE.index % 3 == 0)
RAREST_JOBS = PEOPLE["job"].value_counts().index[-2:]
SMOOTH = {"constrain": "probabilities"}
EXACT_G = LogisticRegression(solver="newton-cholesky", tol=1e-10)


@pytest.fixture(autouse=True)
def _in_a_folder_with_people(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PEOPLE.assign(known=KNOWN.fillna("")).to_csv("people.csv", index=False)


CASES = {
    "groups": ("hired", "--sensitive sex", {}, BY_SEX),
    "three classes": ("grade", "--sensitive sex --C 0.1", {"C": 0.1}, BY_SEX),
    "probabilities": (
        "hired",
        "--sensitive-proba p_female,p_male",
        {},
        BY_PROXY,
    ),
    "one probability": (
        "hired",
        "--sensitive-proba p_male",
        {},
        BY_PROXY,
    ),
    "modelled": (
        "hired",
        "--sensitive sex --viewpoint-model linear --eta 0.01",
        {"viewpoint": EXACT_G, "eta": 0.01},
        BY_SEX,
    ),
    "intersection": (
        "hired",
        "--sensitive sex,grade --eta 0.2",
        {"eta": 0.2},
        {"sensitive_features": PEOPLE[["sex", "grade"]]},
    ),
    "several": (
        "hired",
        "--sensitive sex --sensitive-continuous age",
        {"viewpoint": Viewpoints([("sex", None, "sex"), ("age", Ridge(), "age")])},
        {"sensitive_features": PEOPLE[["sex", "age"]]},
    ),
    "floor and solver": (
        "hired",
        "--sensitive sex --eta 1 --min-ratio 0.95 --solver slsqp",
        {"eta": 1, "min_ratio": 0.95, "solver": "slsqp"},
        BY_SEX,
    ),
    "proxy and labels": (
        "hired",
        "--sensitive-proba p_female,p_male --sensitive known",
        {},
        BY_PROXY | {"sensitive_features": KNOWN},
    ),
    "regression on the proxy": (
        "hired",
        "--sensitive-proba p_female,p_male --proxy-estimator regression",
        {"proxy_estimator": "regression"},
        BY_PROXY,
    ),
    "labels with gaps": (
        "hired",
        "--sensitive known --viewpoint-model linear --eta 0.01",
        {"viewpoint": EXACT_G, "eta": 0.01},
        {"sensitive_features": KNOWN},
    ),
    "proxy beside another viewpoint": (
        "hired",
        "--sensitive-proba p_female,p_male --sensitive grade --eta 0.2",
        {"viewpoint": Viewpoints([("a", None, "grade"), ("b", Proxy(), None)]), "eta": 0.2},
        BY_PROXY | {"sensitive_features": PEOPLE[["grade"]]},
    ),
    "impact ratio and budget": (
        "hired",
        "--sensitive sex --min-impact-ratio 0.9 --selection-rate 0.4 --positive yes",
        {"eta": np.inf, "min_impact_ratio": 0.9, "selection_rate": 0.4, "pos_label": "yes"},
        BY_SEX,
    ),
    "impact ratio of one of three classes": (
        "grade",
        "--sensitive sex --min-impact-ratio 0.9 --pos-label a",
        {"eta": np.inf, "min_impact_ratio": 0.9, "pos_label": "a"},
        BY_SEX,
    ),
    # In strata of few rows, where a search for decisions ends depends on the order of the labels.
    "equal opportunity": (
        "hired",
        "--sensitive sex --conditional-on positive --positive no --eta 0.01 "
        "--constrain probabilities",
        {"conditional_on": "positive", "pos_label": "no", "eta": 0.01} | SMOOTH,
        BY_SEX,
    ),
    "strata": (
        "hired",
        "--sensitive sex --control-features postcode --conditional-on target "
        "--constrain probabilities",
        {"conditional_on": "target"} | SMOOTH,
        BY_SEX | {"control_features": PEOPLE["postcode"]},
    ),
    "pooled": (
        "hired",
        "--sensitive job --pool-below 40",
        {},
        {"sensitive_features": PEOPLE["job"].replace(dict.fromkeys(RAREST_JOBS, "rare"))},
    ),
    "preconditioned": ("hired", "--sensitive sex --solver slsqp --precondition", {}, BY_SEX),
    "threshold": (
        "hired",
        "--sensitive sex --positive yes --threshold 0.6",
        {"threshold": 0.6},
        BY_SEX,
    ),
    "regression": ("salary", "--sensitive sex --eta 0.3", {"eta": 0.3}, BY_SEX),
    "continuous": (
        "salary",
        "--sensitive-continuous age --eta 0.3 --target-noise 9000 --alpha 2 "
        "--constrain probabilities",
        {"eta": 0.3, "viewpoint": Ridge(), "target_noise": 9000, "alpha": 2} | SMOOTH,
        {"sensitive_features": PEOPLE["age"]},
    ),
}


def audit_again(fit_result):
    """Run the two commands that `fit` prints, and return the audit."""
    line = fit_result.stderr.splitlines()[-1]
    predict, audit = (shlex.split(part)[1:] for part in line.split(" | "))
    return run_json(*audit, stdin=run(*predict).stdout)


@pytest.mark.parametrize("case", CASES)
def test_fit_predict_and_audit_agree_with_the_library(case):
    target, words, options, viewpoint = CASES[case]
    result = run(
        *fit_words("people.csv", *words.split(), "--out", "m.json", "--json", target=target)
    )
    found, scored = json.loads(result.stdout), predictions("m.json", "people.csv")
    estimator = NeutralLinearRegression if target == "salary" else NeutralLogisticRegression
    model = estimator(**options).fit(X, PEOPLE[target], **viewpoint)

    if target == "salary":
        np.testing.assert_allclose(scored["prediction"], model.predict(X), rtol=1e-5)
    else:
        proba = scored[[f"probability_{label}" for label in model.classes_]]
        np.testing.assert_allclose(proba, model.predict_proba(X), atol=1e-4)
        assert scored["prediction"].tolist() == model.predict(X).tolist()
    etas = model.etas_.max().rename({"probabilities": "predictions"} if target == "salary" else {})
    assert found["achieved_etas"] == pytest.approx(etas.to_dict(), abs=1e-5)
    assert found["achieved_eta"] < found["unconstrained"]["achieved_eta"]
    assert audit_again(result)["eta_hat"] == pytest.approx(found["eta_hat"], abs=1e-12)


def test_decisions_meet_the_bound_when_counted_from_the_output():
    words = "--sensitive sex --constrain decisions --threshold 0.6 --eta 0.03 --out m.json"
    found = run_json(*fit_words("people.csv", *words.split(), "--positive=yes"))
    scored = predictions("m.json", "people.csv")
    rates = pd.crosstab(scored["sex"], scored["prediction"], normalize="index")
    counted = (rates / scored["prediction"].value_counts(normalize=True)).max(axis=None) - 1
    assert found["constrained"] == "decisions against observed sex"
    assert found["achieved_eta"] == pytest.approx(counted) == found["eta_hat"]
    assert counted <= 0.03 + 1e-6
    assert rates.shape == (2, 2)


@pytest.mark.parametrize("model", ["linear", "boosting --num-leaves 4"])
@pytest.mark.parametrize("budget", ["", "--selection-rate 0.4"])
def test_by_default_decisions_and_probabilities_meet_the_bound(model, budget):
    applicants(1500).to_csv("people.csv", index=False)
    words = f"--sensitive sex --positive yes --eta 0.1 --out m.json --model {model} {budget}"
    found = run_json(*fit_words("people.csv", *words.split()))
    scored = predictions("m.json", "people.csv")
    outputs = {
        "probabilities": scored[["probability_no", "probability_yes"]],
        "decisions": pd.get_dummies(scored["prediction"]),
    }
    counted = {
        name: (table.groupby(scored["sex"]).mean() / table.mean()).max(axis=None) - 1
        for name, table in outputs.items()
    }
    assert found["settings"]["constrain"] == "both"
    assert max(counted.values()) <= 0.1 + 1e-6 < found["unconstrained"]["eta_hat"]
    assert found["achieved_etas"] == pytest.approx(counted, abs=1e-6)
    assert all(f"{eta:.3f}" in found["summary"][0] for eta in counted.values())
    if budget:
        assert outputs["decisions"]["yes"].mean() == pytest.approx(0.4, abs=1 / 1500)


def test_by_default_decisions_meet_the_bound_within_each_stratum():
    words = "--sensitive sex --control-features postcode --conditional-on target --out m.json"
    found = run_json(*fit_words("people.csv", *words.split()))
    decided = pd.get_dummies(predictions("m.json", "people.csv")["prediction"])
    counted = max(
        (part.groupby(PEOPLE["sex"]).mean() / part.mean()).max(axis=None) - 1
        for _, part in decided.groupby([PEOPLE["postcode"], PEOPLE["hired"]])
    )
    assert found["achieved_etas"]["decisions"] == pytest.approx(counted)
    assert counted <= 0.05 + 1e-6 < found["unconstrained"]["eta_hat"]


def test_weights_are_repeated_rows():
    PEOPLE.loc[PEOPLE.index.repeat(PEOPLE["weight"])].to_csv("repeated.csv", index=False)
    weighted = run(*fit_words("people.csv", "--sensitive=sex", "--weight=weight", "--out=w.json"))
    repeated = run_json(*fit_words("repeated.csv", "--sensitive=sex", "--out=r.json"))
    one, other = (predictions(m, "people.csv")["probability_yes"] for m in ("w.json", "r.json"))
    np.testing.assert_allclose(one, other, atol=1e-6)
    assert audit_again(weighted)["eta_hat"] == pytest.approx(repeated["eta_hat"])


def test_rows_without_a_target_or_group_are_refused_or_left_out_aloud():
    people = PEOPLE.copy()
    people.loc[:29, "hired"], people.loc[40, "sex"] = "", "nan"
    people.to_csv("gaps.csv", index=False)
    words = fit_words("gaps.csv", "--sensitive=sex", "--out=m.json")
    assert "'sex' in row 42; 'hired' in 30 rows (2, 3," in refused(*words)
    result = run(*words, "--drop-incomplete", "--json")
    found = json.loads(result.stdout)
    assert (found["n_rows"], found["n_rows_read"]) == (209, 240)
    assert "Left out 31 rows" in found["warnings"][0]
    assert audit_again(result)["eta_hat"] == found["eta_hat"]


def test_positive_class_is_the_one_that_the_threshold_cuts():
    words = ["--sensitive", "sex", "--positive", "NO", "--threshold", "0.55", "--out", "m.json"]
    assert run_json(*fit_words("people.csv", *words))["positive"] == "no"
    scored = predictions("m.json", "people.csv")
    assert ((scored["probability_no"] > 0.55) == (scored["prediction"] == "no")).all()


def test_viewpoint_is_no_input_unless_asked_for():
    words = ("fit", "people.csv", "--target=hired", "--sensitive=sex", "--folds=0")
    assert run_json(*words)["left_out"] == {"sex": "viewpoint", "hired": "target"}
    assert "sex" in run_json(*words, "--sensitive-as-input")["categorical"]
    assert run_json(*words, "--inputs", "sex,years")["categorical"] == ["sex"]


def test_held_out_figures_are_a_loop_over_folds(monkeypatch):
    fold = np.arange(len(PEOPLE)) % 3
    monkeypatch.setattr(_fit, "assign_folds", lambda data, *_: fold[data.row_numbers - 2])
    found = run_json(*fit_words("people.csv", "--sensitive=sex"), "--folds=3")
    for measured, eta in ((found, 0.05), (found["unconstrained"], 100)):
        decided = np.empty(len(PEOPLE), dtype=object)
        for number in range(3):
            train, encoder = PEOPLE[fold != number], make_encoder()
            model = NeutralLogisticRegression(eta=eta).fit(
                encoder.fit_transform(train[INPUTS]),
                train["hired"],
                sensitive_features=train["sex"],
            )
            decided[fold == number] = model.predict(
                encoder.transform(PEOPLE[fold == number][INPUTS])
            )
        assert measured["held_out"]["accuracy"] == pytest.approx(
            np.mean(decided == PEOPLE["hired"])
        )
        rates = pd.DataFrame(measured["held_out"]["audits"]["sex"]["rates"])
        counted = pd.Series(decided == "yes").groupby(PEOPLE["sex"]).mean()
        np.testing.assert_allclose(rates.query("prediction == 'yes'")["rate"], counted)


def test_a_class_of_one_row_is_named_and_never_held_out():
    PEOPLE.assign(hired=["yse", *PEOPLE["hired"][1:]]).to_csv("typo.csv", index=False)
    found = run_json(*fit_words("typo.csv", "--sensitive=sex"), "--folds=2")
    assert "'yse' occurs only once, in row 2" in found["warnings"][0]
    assert found["held_out"]["n_rows"] == len(PEOPLE) - 1


def test_path_is_a_fit_at_each_eta():
    words = fit_words("people.csv", "--sensitive=sex", "--constrain=probabilities")[1:]
    found = run_json("path", *words, "--etas", "0,0.1", "--out", "path.csv")
    assert [one["eta"] for one in found["path"]] == [0.1, 0]
    for one in found["path"]:
        alone = run_json("fit", *words, "--eta", one["eta"])
        assert one["training"]["accuracy"] == alone["training"]["accuracy"]
        assert one["achieved_eta"] == pytest.approx(one["eta"], abs=1e-6)
    assert pd.read_csv("path.csv")["training_eta_hat"][1:].tolist() == pytest.approx(
        [one["eta_hat"] for one in found["path"]]
    )
    grid = [one["eta"] for one in run_json("path", *words)["path"]]
    assert found["unconstrained"]["achieved_eta"] > grid[0] > grid[-1] == 0


def test_the_default_grid_stops_short_of_zero_and_each_row_is_the_default_fit():
    words = fit_words("people.csv", "--sensitive=sex")[1:]
    found = run_json("path", *words)
    first, *_, last = found["path"]
    assert found["unconstrained"]["achieved_eta"] > first["eta"] > last["eta"] > 0
    assert all(one["eta_hat"] <= one["eta"] + 1e-6 for one in found["path"])
    alone = run_json("fit", *words, "--eta", last["eta"])
    assert last["achieved_etas"] == pytest.approx(alone["achieved_etas"], abs=1e-6)


def test_the_widest_trade_off_fits_a_terminal_with_no_word_broken():
    words = "--sensitive=sex", "--viewpoint-model=linear", "--positive=yes", "--etas=0.1"
    printed = run("path", *fit_words("people.csv", *words)[1:], "--folds=2").stdout
    (heading,) = (line for line in printed.splitlines() if line.startswith("η asked"))
    assert heading.split()[2:] == [
        *("achieved", "probabilities"),
        *("decisions", "accuracy") * 2,
        "ratio",
    ]


def test_certificate_is_the_librarys():
    found = run_json(*fit_words("people.csv", "--sensitive=sex", "--certify"))["certificate"]
    model = NeutralLogisticRegression(certify=True).fit(X, PEOPLE["hired"], **BY_SEX)
    assert found["lower_bound"] == pytest.approx(model.certificate_.lower_bound, abs=1e-6)


def test_audit_of_counts_and_of_probabilities_beside_some_labels():
    Path("counts.csv").write_text("d,g,n\nyes,a,90\nno,a,810\nyes,b,5\nno,b,95\n")
    words = "--prediction=d", "--sensitive=g", "--weight=n", "--positive=yes"
    found = run_json("audit", "counts.csv", *words)
    assert found["eta_hat"] == pytest.approx(1 / 19)
    assert found["audits"]["g"]["summary"][2]["estimate"] == pytest.approx(0.5)

    PEOPLE.assign(sex=PEOPLE["sex"].mask(PEOPLE.index >= 100)).to_csv("some.csv", index=False)
    words = ("--prediction=hired", "--sensitive-proba=p_male,p_female", "--sensitive=sex")
    (audit,) = run_json("audit", "some.csv", *words)["audits"].values()
    counts = {row["group"]: row["n_labelled"] for row in audit["viewpoint_check"]}
    assert counts["p_male"] == (PEOPLE["sex"][:100] == "Male").sum() == 100 - counts["p_female"]


def test_a_label_that_is_matched_only_by_elimination_needs_a_single_column():
    PEOPLE.replace({"sex": {"Female": "Woman"}}).to_csv("renamed.csv", index=False)
    words = "audit", "renamed.csv", "--prediction=hired", "--sensitive=sex"
    assert "'Woman'" in refused(*words, "--sensitive-proba=p_male,p_female")
    paired = run_json(*words, "--sensitive-proba=p_male,Woman=p_female")["eta_hat"]
    assert run_json(*words, "--sensitive-proba=p_male")["eta_hat"] == pytest.approx(paired)


@pytest.mark.parametrize("command", ["fit", "path", "audit"])
def test_report_is_self_contained_and_keeps_text_as_text(command):
    names = {"Female": "<b>$a_1$", "Male": "[red]=1+1 :smile: 男"}
    people = PEOPLE.replace({"sex": names, "job": {"office": "<script>"}})
    people.to_csv("odd.csv", index=False)
    words = fit_words("odd.csv", "--sensitive=sex")[1:]
    if command == "audit":
        words = ("odd.csv", "--prediction=hired", "--sensitive=sex")
    printed = run(command, *words, "--positive=yes", "--report=r.html").stdout
    page = Path("r.html").read_text(encoding="utf-8")

    assert hashlib.sha256(Path("odd.csv").read_bytes()).hexdigest() in page
    assert "&lt;b&gt;$a_1$" in page
    assert not re.search(r"<b>|<script|href=|src=\"(?!data:)", page)
    assert ("&lt;script&gt;" in page) == ("Trade-off" in page) == (command != "audit")
    figures = [b64decode(found) for found in re.findall(r'base64,([^"]+)', page)]
    assert len(figures) == (1 if command == "audit" else 3)
    assert set(names.values()) <= set(ElementTree.fromstring(figures[-1]).itertext())
    assert command == "path" or all(name in printed for name in names.values())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--sensitive sx", "The closest names are 'sex'"),
        ("", "No viewpoint was given"),
        ("--sensitive-proba p_male --viewpoint-model linear", "labels to learn from"),
        ("--sensitive age", "use --sensitive-continuous"),
        ("--sensitive hired", "cannot be a viewpoint"),
        ("--sensitive-proba p_male,age", "does not sum to 1 in 240 rows (2, 3, 4"),
        ("--sensitive sex --eta -1", "--eta must be"),
        ("--sensitive sex --eta -1 --target salary", "--eta must be"),
        ("--sensitive sex --min-impact-ratio 80", "--min-impact-ratio must be"),
        ("--sensitive sex --selection-rate 30", "--selection-rate must be"),
        ("--sensitive sex --selection-rate 0", "--selection-rate must be"),
        ("--sensitive sex --confidence 95", "--confidence must be"),
        ("--sensitive sex --conditional-on job", "--conditional-on must be"),
        ("--sensitive sex --proxy-estimator mean", "--proxy-estimator must be"),
        ("--sensitive sex --difference 0.1 --target salary", "applies to classification"),
        ("--sensitive sex --model boosting --target salary", "applies to classification"),
        ("--sensitive sex --model boosting --C 2", "--C applies only to --model linear"),
        ("--sensitive sex --model boosting --certify", "only to --model linear"),
        ("--sensitive sex --model boosting --monotone-constraints job=1", "inputs of numbers"),
        ("--sensitive sex --model boosting --monotone-constraints years", "as in income=1"),
        ("--sensitive sex --num-leaves 4", "applies only to --model boosting"),
        ("--sensitive sex --precondition", "only to --solver slsqp"),
        ("--sensitive sex --pool-below 200", "with only one group"),
        ("--sensitive sex --positive yes --baseline salary", "--baseline-threshold, or the share"),
        ("--sensitive sex --baseline grade", "scores or two decisions"),
        ("--sensitive sex --baseline-threshold 3", "name them with --baseline"),
        ("--sensitive sex --holdout people.csv --folds 3", "takes the place of folds"),
        ("--sensitive sex --out people.csv/m.json", "people.csv is no folder"),
        ("--sensitive sex --min-ratio 2", "--min-ratio must be"),
        ("--sensitive sex --alpha 1", "--alpha applies to regression"),
        ("--sensitive sex --positive maybe", "none of the classes, 'no', 'yes'"),
        ("--sensitive sex --folds 1", "--folds must be"),
        ("--sensitive sex --out people.csv", "would overwrite"),
        ("--sensitive sex --report .", "is a folder"),
        ("--sensitive sex --task classification --target salary", "the limit is 100"),
    ],
)
def test_bad_options_are_refused_by_name(words, message):
    assert message in refused(*fit_words("people.csv", *words.split()))


def test_compare_with_no_arguments():
    result = run("compare")
    runs = pd.read_csv("neutralcvx-results/adult-solvers.csv")
    assert runs["solver"].tolist() == ["SCP", "Shor", "SLSQP", "SLSQP with Hessian"]
    np.testing.assert_allclose(runs["objective"], OPTIMA["adult", "modelled"][0.05], atol=1e-6)
    assert runs["relative_gap"].between(0, 0.01).all()
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert re.search(r"SCP +0\.3529\d+ +0\.05000\d +0\.83\d\d .*% +converged", result.stdout)
    assert "probabilities against a model of sex" in result.stdout
    assert "Running Shor" in result.stderr
    assert Path("neutralcvx-results/adult-convergence.png").read_bytes().startswith(b"\x89PNG")


def test_compare_keeps_a_failed_run(monkeypatch):
    monkeypatch.setattr(Shor, "minimize", lambda *_: 1 / 0)
    printed = run("compare", "housing", "--eta", 3, "--out", "out").stdout
    assert re.search(r"Shor[ –]+error", printed)
    assert "ZeroDivisionError" in printed
    assert pd.read_csv("out/housing-solvers.csv")["rmse"][0] == pytest.approx(HOUSING_RMSE[3], 1e-5)


@pytest.mark.parametrize(
    ("flag", "viewpoint"), [("--sensitive=sex", BY_SEX), ("--sensitive-proba=p_male", BY_PROXY)]
)
def test_compare_solves_the_papers_problem_on_a_file(flag, viewpoint):
    words = ("people.csv", "--target=grade", flag, "--inputs", ",".join(INPUTS))
    model = paper.classifier().fit(X, PEOPLE["grade"], **viewpoint)
    scp = run_json("compare", *words)[0]
    assert scp["objective"] == pytest.approx(model.result_.objective, abs=1e-7)
    assert scp["accuracy"] == pytest.approx(model.score(X, PEOPLE["grade"]))
    assert "A file needs --target" in refused("compare", "people.csv")


@pytest.mark.parametrize("command", ["fit", "path", "audit", "predict", "compare"])
def test_help_has_every_option_under_a_heading_and_the_main_ones_first(command):
    text = run(command, "--help").stdout
    arguments, options = text.split("Arguments:")[1].split("Start here:")
    flags = [flag for one in get_command(app).commands[command].params for flag in one.opts]
    listed = re.findall(r"(?:^  |, )(--?[A-Za-z][\w-]*)", options, flags=re.MULTILINE)
    assert {flag for flag in flags if flag.startswith("-")} <= set(listed)
    assert "--" not in arguments
    assert 1 <= options.split("\n\n")[0].count("\n  --") <= 7


def test_a_question_mark_is_no_wildcard_on_windows(monkeypatch):
    calls = []
    monkeypatch.setattr(cli, "app", lambda **options: calls.append(options))
    monkeypatch.setattr(sys, "stdout", io.StringIO())
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    cli.main()
    assert calls[0]["windows_expand_args"] is False


@pytest.mark.parametrize("word", ["y_pred", "sample_weight", "min_ratio"])
def test_users_text_is_never_rewritten_as_a_flag(word):
    people = PEOPLE.rename(columns={"sex": word}).replace({"job": {"office": f"my {word} job"}})
    people.to_csv(f"{word}.csv", index=False)
    words = fit_words(f"{word}.csv")
    assert re.search(rf"Error: '?{word}.csv'? has no column", refused(*words, "--sensitive=wrong"))
    assert f"'my {word} job'" in refused(*words, "--sensitive=grade", "--baseline=job")
    assert f"--out {word}.csv would" in refused(*words, "--sensitive=grade", f"--out={word}.csv")
    assert f"against observed {word}," in run_json(*words, "--sensitive", word)["caveats"][0]


def test_a_folder_that_cannot_be_written_is_found_first_under_its_own_name(monkeypatch):
    def forbidden(**_):
        raise PermissionError(13, "Permission denied", "tmp1234")

    # Since root may write anywhere.
    monkeypatch.setattr(sys.modules["neutralcvx.cli._command"], "TemporaryFile", forbidden)
    for command, flag in (("fit", "--out"), ("fit", "--report"), ("path", "--save-models")):
        message = refused(command, *fit_words("people.csv")[1:], "--sensitive=sex", flag, "a/b")
        assert message == f"Error: {flag} a/b cannot be written: Permission denied.\n"


def test_percentages_that_sum_to_100_are_probabilities():
    PEOPLE.assign(**BY_PROXY["sensitive_proba"] * 100).to_csv("percent.csv", index=False)
    shares, percent = (
        run_json(*fit_words(file, "--sensitive-proba=p_female,p_male"))
        for file in ("people.csv", "percent.csv")
    )
    assert percent["eta_hat"] == pytest.approx(shares["eta_hat"], abs=1e-12)
    assert "divide them by 100" in refused(*fit_words("percent.csv", "--sensitive-proba=p_male"))


@pytest.mark.parametrize("twin", ["yes.", "'yes'", "yes;"])
def test_classes_that_differ_only_in_punctuation_get_a_warning(twin):
    hired = PEOPLE["hired"].mask((PEOPLE["hired"] == "yes") & (PEOPLE.index > 100), twin)
    PEOPLE.assign(hired=hired).to_csv("twins.csv", index=False)
    warning = run_json(*fit_words("twins.csv", "--sensitive=sex"))["warnings"][0]
    assert repr(twin) in warning
    assert "only in their punctuation" in warning


@pytest.mark.parametrize(
    "words",
    ["", "--constrain decisions", "--confidence 0.6 --eta 0.2", "--model boosting --num-leaves 3"],
)
@pytest.mark.slow
def test_the_order_of_rows_changes_neither_the_model_nor_its_figures(words):
    PEOPLE.sort_values(["hired", "income"]).to_csv("sorted.csv", index=False)
    PEOPLE.to_csv("people.csv", index=False)
    results = []
    for file in ("people.csv", "sorted.csv"):
        given = *fit_words(file, "--sensitive=sex", *words.split()), "--folds=2", "--out=m.json"
        found, model = run_json(*given), json.loads(Path("m.json").read_text("utf-8"))
        results.append((found["training"], found["held_out"], model | {"training": None}))
    assert results[0] == results[1]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "neutralcvx", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert "Examples:" in result.stdout
    assert not re.search(r"\b(numpy|pandas|sklearn|cvxpy|matplotlib)\b", result.stderr)


@pytest.mark.parametrize(
    ("file", "words", "facts"),
    [
        ("student-por.csv", "--target G3 --sensitive sex --eta 0.1", {"task": "regression"}),
        (
            "communities.csv.gz",
            "--target ViolentCrimesPerPop --sensitive-continuous racepctblack --eta 3",
            {"categorical": [], "n_rows": 1994},
        ),
        pytest.param(
            "bank-additional-full.csv.gz",
            "--target y --sensitive marital --constrain probabilities",
            {"filled": {}},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "diabetic_data.csv.gz",
            "--target readmitted --sensitive race",
            {"classes": ["<30", ">30", "NO"], "n_rows": 101_766},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_real_files_need_no_cleaning(file, words, facts):
    result = run("fit", data_file(file), *words.split(), "--folds=0", "--out=m.json", "--json")
    found = json.loads(result.stdout)
    assert found | facts == found
    assert found["status"] == "converged"
    assert found["achieved_eta"] == pytest.approx(found["eta"], abs=1e-5)
    assert audit_again(result)["eta_hat"] == pytest.approx(found["eta_hat"], abs=1e-12)
