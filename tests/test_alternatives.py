"""A lender's job: alternatives beside the model in use, counted again from saved models."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from neutralcvx.tables import _bounds
from tests.cli import INPUTS, applicants, fit_words, predictions, refused, run, run_json


def scored(n_rows, seed):
    """Applicants with the score of a model in use, in several forms."""
    people = applicants(n_rows, seed)
    score = expit(3 * (np.log(people["income"]) - 10.45) + (people["years"] - 15) / 20)
    return people.assign(score=score, risk=1 - score, refused=np.where(score >= 0.6, 0, 1))


EARLY, LATER = scored(1500, 0), scored(1000, 1)
BESIDE = "--positive yes --baseline score --selection-rate 0.3 --holdout later.csv"


@pytest.fixture(autouse=True)
def _in_a_folder_with_two_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    EARLY.to_csv("early.csv", index=False)
    LATER.to_csv("later.csv", index=False)


def study(words, command="fit"):
    if "--inputs" not in words:
        words += f" --inputs {','.join(INPUTS)}"
    given = command, "early.csv", "--target=hired", "--positive=yes", "--folds=0"
    return run_json(*given, *words.split())


def counted(people, is_selected, was_selected):
    weight, is_bad = people["weight"], people["hired"] == "no"
    fates = {"swapped_in": is_selected & ~was_selected, "swapped_out": was_selected & ~is_selected}
    found = {name: weight @ rows / weight.sum() for name, rows in fates.items()}
    for name, rows in fates.items():
        found[f"{name}_bad_rate"] = (
            weight @ (rows & is_bad) / (weight @ rows) if found[name] else None
        )
    found["selection_rate"] = weight @ is_selected / weight.sum()
    return found | {"bad_rate": weight @ (is_selected & is_bad) / (weight @ is_selected)}


def test_every_number_of_every_row_is_that_of_its_saved_model():
    words = f"--sensitive sex {BESIDE} --weight weight --min-impact-ratio 0.8,0.9"
    found = study(f"{words} --save-models m --out table.csv", "path")
    best = EARLY[EARLY["weight"] > 0].sort_values("score", ascending=False)
    shares = best["weight"].cumsum() / best["weight"].sum()
    was_selected = LATER["score"] >= best["score"][(shares - 0.3).abs().idxmin()]
    outputs = {"in use": (was_selected, LATER["score"])}
    for name in ("no bound", "impact ≥ 0.8", "impact ≥ 0.9"):
        table = predictions(f"m/{name.replace(' ≥', '').replace(' ', '-')}.json", "later.csv")
        outputs[name] = table["prediction"] == "yes", table["probability_yes"]

    assert [row["model"] for row in found["alternatives"]] == list(outputs)
    is_good, weight = LATER["hired"] == "yes", LATER["weight"]
    for row, (is_selected, score) in zip(found["alternatives"], outputs.values(), strict=True):
        groups = {
            sex: counted(part, is_selected[part.index], was_selected[part.index])
            for sex, part in LATER.groupby("sex")
        }
        rates = [one["selection_rate"] for one in groups.values()]
        expected = counted(LATER, is_selected, was_selected) | {
            "impact_ratio": min(rates) / max(rates),
            "accuracy": np.average(is_selected == is_good, weights=weight),
            "auc": roc_auc_score(is_good, score, sample_weight=weight),
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected)
        assert row["low"] < row["impact_ratio"] < row["high"]
        own = {x["group"]: x for x in found["alternatives_by_group"] if x["model"] == row["model"]}
        for sex, expected in groups.items():
            assert {name: own[sex][name] for name in expected} == pytest.approx(expected)
    saved = pd.read_csv("table.csv")
    assert saved["auc"].tolist() == pytest.approx([row["auc"] for row in found["alternatives"]])

    alone = study(words.replace("0.8,0.9", "0.9"))
    assert alone["held_out"] == found["path"][-1]["held_out"]


def test_swaps_of_the_true_groups_are_estimated_from_a_proxy_and_a_few_labels():
    later = scored(20_000, 2)
    for name, people in (("early.csv", EARLY), ("later.csv", later)):
        people.assign(sex=people["sex"].where(people.index % 5 == 0, "NA")).to_csv(
            name, index=False
        )
    words = f"--sensitive-proba p_female,p_male --sensitive sex {BESIDE} --min-impact-ratio 0.9"
    found = study(f"{words} --out m.json")
    is_selected = predictions("m.json", "later.csv")["prediction"] == "yes"
    was_selected = later["score"] >= EARLY["score"].nlargest(450).min()
    women = later[later["sex"] == "Female"].assign(weight=1)
    truth = counted(women, is_selected[women.index], was_selected[women.index])
    estimate = found["alternatives_by_group"][-2]
    assert estimate["group"] == "p_female"
    for name in ("selection_rate", "swapped_in", "swapped_out"):
        assert estimate[name] == pytest.approx(truth[name], abs=0.005)
    assert "Against true sex" in found["summary"][0]


@pytest.mark.parametrize(
    ("words", "rule"),
    [
        ("score --baseline-threshold 0.6", "score is at least 0.6"),
        ("risk --baseline-threshold 0.4", "risk is at most 0.4"),
        ("refused", "refused is '0'"),
    ],
)
def test_a_baseline_may_be_a_score_a_risk_or_a_decision(words, rule):
    found = study(f"--sensitive sex --holdout later.csv --baseline {words}")
    in_use = found["alternatives"][0]
    assert found["baseline"]["rule"] == f"selects where {rule}"
    assert in_use["selection_rate"] == pytest.approx((LATER["score"] >= 0.6).mean())
    auc = roc_auc_score(LATER["hired"], LATER["score"])
    assert in_use["auc"] == (None if words == "refused" else pytest.approx(auc))
    assert f"use --selection-rate {(EARLY['score'] >= 0.6).mean():.2g}" in found["summary"][-1]


def test_a_baseline_whose_direction_the_target_does_not_show_is_refused():
    EARLY.assign(coin=EARLY.index % 2).to_csv("early.csv", index=False)
    words = fit_words("early.csv", "--sensitive=sex", "--positive=yes", "--baseline=coin")
    assert "'coin'" in refused(*words)


def test_the_baseline_is_no_input_and_is_measured_on_the_folds_rows():
    words = "--target=hired", "--sensitive=sex", "--baseline=refused", "--ignore=salary,grade"
    found = run_json("fit", "early.csv", *words, "--positive=yes", "--folds=2")
    assert found["left_out"]["refused"] == "baseline"
    accuracy = ((EARLY["refused"] == 0) == (EARLY["hired"] == "yes")).mean()
    assert found["baseline"]["held_out"]["accuracy"] == pytest.approx(accuracy)


def test_a_bound_that_no_model_meets_costs_only_its_own_row(monkeypatch):
    def unless_tight(model, *arguments, etas, **keywords):
        if min(etas) < 0.05:
            raise ValueError("No decisions were found.")
        return eta_path(model, *arguments, etas=etas, **keywords)

    eta_path = _bounds.eta_path
    monkeypatch.setattr(_bounds, "eta_path", unless_tight)
    found = study("--sensitive sex --etas 0.1,0.01,0.07", "path")
    assert [one["eta"] for one in found["path"]] == [0.1, 0.07]
    assert found["warnings"] == ["Left out a model. With η = 0.01: No decisions were found."]
    assert "No decisions" in refused(
        "path", *fit_words("early.csv")[1:], "--sensitive=sex", "--etas=0"
    )


def test_a_holdout_is_read_as_its_user_may_have_saved_it():
    clean = study(f"--sensitive sex {BESIDE}")["alternatives"]
    later = LATER.assign(hired=LATER["hired"].str.upper() + ".", sex=LATER["sex"].str.lower())
    later[later.columns[::-1]].rename(columns=str.title).to_csv("later.csv", sep=";", index=False)
    assert study(f"--sensitive sex {BESIDE}")["alternatives"] == clean


def test_a_holdout_of_a_regression_has_the_saved_models_error():
    words = "--sensitive=sex", "--holdout=later.csv", "--out=m.json"
    found = run_json(*fit_words("early.csv", *words, target="salary"))
    errors = predictions("m.json", "later.csv")["prediction"] - LATER["salary"]
    assert found["held_out"]["rmse"] == pytest.approx(np.sqrt((errors**2).mean()))


def test_faults_of_a_holdout_are_named():
    words = fit_words("early.csv", "--sensitive=sex", "--holdout=later.csv")
    LATER.replace({"hired": {"yes": "ja"}}).to_csv("later.csv", index=False)
    assert "'hired' is 'ja' in" in refused(*words)
    LATER.drop(columns="hired").to_csv("later.csv", index=False)
    assert "has no column 'hired' (--target)" in refused(*words)
    LATER.assign(sex=["", *LATER["sex"][1:]]).to_csv("later.csv", index=False)
    assert "In 'later.csv': There is no value for 'sex' in row 2" in refused(*words)
    assert "would overwrite" in refused(*words, "--out=later.csv")

    pd.concat([EARLY[:200], LATER]).to_csv("later.csv", index=False)
    assert "200 rows of its 1,200 have the inputs of" in run_json(*words)["warnings"][0]
    LATER.drop(columns="sex").to_csv("later.csv", index=False)
    found = run_json(*words, "--sensitive-proba=p_male")
    assert "no labels of 'sex'" in found["warnings"][0]
    assert "against the given group probabilities" in found["summary"][0]


def test_a_holdout_with_other_groups_cannot_pass_for_equal():
    words = "--sensitive job --inputs income,years --eta inf " + BESIDE
    first, *_ = jobs = sorted(set(EARLY["job"]))
    LATER[LATER["job"] == first].to_csv("later.csv", index=False)
    message = refused("fit", "early.csv", "--target=hired", *words.split())
    assert "In 'later.csv': The viewpoint 'job' is the same in every row" in message

    later = LATER[LATER["job"] != first]
    later.assign(job=["pilot"] * 4 + [*later["job"][4:]]).to_csv("later.csv", index=False)
    summary = " ".join(study(words)["summary"])
    assert f"nobody's job is {jobs[0]!r}, so" in summary
    assert "anybody's job 'pilot', so" in summary
    assert "'pilot' amounts to only 4 people, so chance can decide the figures of" in summary


def test_options_that_cannot_work_are_refused_in_the_tables_terms():
    words = "fit", "early.csv", "--sensitive=sex", "--inputs=income"
    jobs = ", ".join(map(repr, sorted(set(EARLY["job"]))))
    assert f"which of {jobs} means" in refused(*words, "--target=job", "--min-impact-ratio=0.8")
    trees = "--target=hired", "--model=boosting", "--learning-rate=-1"
    assert "--learning-rate must be" in refused(*words, *trees)
    LATER.assign(score=LATER["hired"]).to_csv("later.csv", index=False)
    assert "'score' should hold numbers" in refused(*words, "--target=hired", *BESIDE.split())


def test_confidence_is_the_librarys_guarantee_and_is_saved_with_the_model():
    found = study("--sensitive sex --eta 0.1 --confidence 0.9 --out m.json --report r.html")
    assert found["guarantee"].startswith("With 90% confidence, every ratio of the probabilities")
    assert found["achieved_eta"] <= 0.1 + 1e-6 < found["unconstrained"]["achieved_eta"]
    assert found["guarantee"] in Path("m.json").read_text("utf-8")
    assert "path" not in found


def test_output_opens_with_what_was_achieved_and_with_small_groups():
    people = EARLY.assign(sex=["A"] * 18 + ["B"] * 32 + ["C"] * 110 + [*EARLY["sex"][160:]])
    people.to_csv("early.csv", index=False)
    words = "fit", "early.csv", "--target=hired", "--sensitive=sex", "--inputs=income", "--folds=0"
    words += "--positive=yes", "--eta=5"
    found = run_json(*words, "--report=r.html")
    achieved, small = found["summary"]
    assert (
        f"η̂ is {found['eta_hat']:.3f} where it was {found['unconstrained']['eta_hat']:.3f}"
        in achieved
    )
    assert "'A', 'B' amounts to only 18 and 32 people" in small
    assert " ".join(run(*words).stdout.split()).startswith(f"Summary {achieved}")
    page = Path("r.html").read_text("utf-8")
    assert page.index("18 and 32") < page.index("<h2>Data")

    pooled = run_json(*words, *small.rstrip(".").split()[-2:])
    sizes = {row["group"]: row["size"] for row in pooled["training"]["audits"]["sex"]["groups"]}
    assert sizes == people["sex"][160:].value_counts().to_dict() | {"A + B + C": 160}
    assert not any("amounts to" in paragraph for paragraph in pooled["summary"])


@pytest.mark.parametrize(
    ("words", "sentence"),
    [
        ("--eta 5", "about as unequal as with no bound"),
        ("--eta 0.02 --constrain decisions", "less unequal than with no bound"),
        ("--selection-rate 0.3 --eta inf", "This model is no less disparate. It selects 30.0%"),
        ("--min-impact-ratio 0.5", "which is under four fifths; its accuracy"),
        ("--min-impact-ratio 0.8", "which meets four fifths, though not beyond chance; its"),
        ("--min-impact-ratio 0.97", "which meets four fifths; its accuracy"),
    ],
)
def test_the_summary_says_what_happened(words, sentence):
    assert sentence in study(f"--sensitive sex {words}")["summary"][0]


def test_a_path_names_its_most_accurate_model_that_meets_four_fifths_or_none():
    found = study("--sensitive sex --min-impact-ratio 0.5,0.8,0.97", "path")
    assert "clearly meets it, impact ≥ 0.97," in found["summary"][0]
    found = study("--sensitive sex --min-impact-ratio 0.5,0.7", "path")
    assert "No alternative meets four fifths. The nearest, impact ≥ 0.7," in found["summary"][0]


def test_a_path_offers_no_model_that_is_more_disparate_than_the_one_in_use():
    fair = EARLY.groupby("sex")["score"].rank(pct=True)
    EARLY.assign(fair=fair).to_csv("early.csv", index=False)
    words = "--sensitive sex --baseline fair --selection-rate 0.5 --min-impact-ratio 0.8,0.9"
    summary = study(words, "path")["summary"][0]
    assert "No alternative is less disparate. The nearest, impact ≥ 0.9," in summary


def test_a_refit_with_no_bound_is_named_where_it_is_the_best_alternative():
    people = EARLY.assign(half=np.where(EARLY["years"] + 90 * NOISE > 15, "a", "b"))
    people.assign(biased=people["score"] + 0.3 * (people["half"] == "a")).to_csv(
        "early.csv", index=False
    )
    words = "--sensitive half --positive yes --baseline biased --selection-rate 0.6"
    found = study(f"{words} --min-impact-ratio 0.5 --constrain decisions", "path")
    (summary,), (_, refit, _) = found["summary"], found["alternatives"]
    assert "meets it, a refit with no bound, selects" in summary
    assert f"its accuracy is {refit['accuracy']:.1%}" in summary


def test_a_model_in_use_is_not_praised_for_selecting_more_people():
    words = f"--sensitive sex {BESIDE} --min-impact-ratio 0.9"
    assert "model in use" not in " ".join(study(words, "path")["summary"][1:])
    rate = (EARLY["score"] >= 0.1).mean()
    summary = study(f"{words} --baseline-threshold 0.1", "path")["summary"]
    assert summary[-1].endswith(f"at the same budget, use --selection-rate {rate:.2g}.")
    summary = study(f"{words} --baseline-threshold 0", "path")["summary"]
    assert summary[-1].endswith("tends to raise the impact ratio.")

    LATER.assign(score=100 * LATER["score"]).to_csv("later.csv", index=False)
    summary = study(words, "path")["summary"]
    assert "by selecting nearly everybody. No alternative is less" in summary[0]
    assert "Check that 'score' and the inputs have the same scale" in summary[-1]


def test_chance_in_a_small_holdout_is_not_blamed_on_the_scale():
    best = (LATER["score"] - LATER["years"] / 50).nlargest(8).index
    pd.concat([LATER.loc[best], LATER[:22]]).to_csv("later.csv", index=False)
    found = study(f"--sensitive sex {BESIDE} --inputs years,job --eta 5")
    in_use, *_, own = (row["selection_rate"] for row in found["alternatives"])
    assert abs(in_use - own) > 0.1
    assert "scale" not in " ".join(found["summary"])


def test_chance_in_a_few_heavy_rows_is_not_blamed_on_the_scale():
    best = (LATER["score"] - LATER["years"] / 50).nlargest(8).index
    heavy = pd.concat([LATER.loc[best], LATER[:22]]).assign(weight=1)
    pd.concat([heavy, LATER.assign(weight=1e-4)]).to_csv("later.csv", index=False)
    words = f"--sensitive sex {BESIDE} --inputs years,job --eta 5"
    found = study(f"{words} --weight weight")
    in_use, *_, own = (row["selection_rate"] for row in found["alternatives"])
    assert abs(in_use - own) > 0.1
    assert "scale" not in " ".join(found["summary"])


def test_chance_in_few_training_rows_is_not_blamed_on_the_scale():
    scored(150, 2).to_csv("early.csv", index=False)
    scored(20_000, 1).to_csv("later.csv", index=False)
    found = study(f"--sensitive sex {BESIDE} --inputs years,job --eta 5")
    in_use, *_, own = (row["selection_rate"] for row in found["alternatives"])
    assert abs(in_use - own) > 0.04
    assert "scale" not in " ".join(found["summary"])


def test_a_model_in_use_that_selects_everybody_is_named_without_true_labels():
    words = "--sensitive-proba p_male --positive yes --baseline score --baseline-threshold 0"
    assert "four fifths by selecting nearly everybody" in study(f"{words} --eta 5")["summary"][0]


def test_a_score_on_another_scale_is_named_under_a_small_budget():
    LATER.assign(score=LATER["score"] / 100).to_csv("later.csv", index=False)
    found = study(f"--sensitive sex {BESIDE} --selection-rate 0.05 --eta 5")
    assert "goes from 5.0% to 0.0% for the model in use" in found["summary"][-1]


def test_inputs_in_other_units_in_the_holdout_are_named():
    LATER.assign(income=-100 * LATER["income"]).to_csv("later.csv", index=False)
    found = study(f"--sensitive sex {BESIDE} --eta 5")
    assert "the inputs have the same scale" in found["summary"][-1]
    assert not found["warnings"]


def test_small_groups_of_a_holdout_are_not_sent_to_a_pooling_that_would_not_reach_them():
    LATER[:250].to_csv("later.csv", index=False)
    summary = study("--sensitive job --inputs income --eta 5 --holdout later.csv")["summary"]
    assert summary[-1].endswith("of 'later.csv'. More held-out rows with labels would help.")


@pytest.mark.parametrize("selected", [(36, 45), (72, 90), (40, 50)])
def test_exactly_four_fifths_meets_it(selected):
    decisions = np.concatenate([np.arange(100) < n for n in selected]) * 1
    pd.DataFrame({"g": np.repeat(["a", "b"], 100), "d": decisions}).to_csv("a.csv", index=False)
    summary = run_json("audit", "a.csv", "--sensitive=g", "--prediction=d", "--positive=1")[
        "summary"
    ][0]
    assert "impact ratio is 0.80 [" in summary
    assert "which meets four fifths, though not beyond chance" in summary


def test_the_summary_names_a_budget_that_decisions_miss():
    words = "--sensitive sex --selection-rate 0.2 --constrain probabilities --eta 5"
    assert "--constrain" in study(words)["summary"][1]


def test_a_path_of_regressions_does_not_open_with_the_constant():
    words = "--target=years", "--sensitive=sex", "--inputs=income,score", "--etas=0,0.5"
    summary = run_json("path", "early.csv", *words, "--folds=0")["summary"][0]
    assert "that is not constant, at η = 0.5," in summary


def test_a_model_that_selects_nobody_in_the_holdout_alone_is_not_called_useless():
    LATER.nsmallest(100, "score").to_csv("later.csv", index=False)
    summary = study("--sensitive sex --inputs score --eta 5 --holdout later.csv")["summary"][0]
    assert "gives the same decision to all rows that are compared" in summary


def test_a_small_gain_is_called_small_and_not_none():
    words = "--sensitive sex --selection-rate 0.5"
    ratio = study(f"{words} --eta inf")["alternatives"][0]["impact_ratio"]
    words += f" --min-impact-ratio {ratio + 0.002:.3f}"
    assert "This model is hardly less disparate" in study(words)["summary"][0]
    assert "less disparate by more than 0.01" in study(words, "path")["summary"][0]


def test_a_regression_that_misses_its_bound_on_unseen_rows_says_so():
    LATER.assign(score=LATER["score"] + (LATER["sex"] == "Male")).to_csv("later.csv", index=False)
    words = "--target=years", "--sensitive=sex", "--inputs=income,score", "--holdout=later.csv"
    summary = run_json("fit", "early.csv", *words, "--eta=0.2")["summary"]
    assert summary[1].startswith("These figures miss the bound that was asked for (η = 0.2)")


def test_an_impact_ratio_that_rises_while_eta_hat_stays_is_set_against_it():
    is_maybe = (EARLY["hired"] == "no") & (EARLY["sex"] == "Male")
    EARLY.assign(hired=EARLY["hired"].mask(is_maybe, "maybe")).to_csv("early.csv", index=False)
    words = "--sensitive sex --inputs income,years,p_male --positive yes --min-impact-ratio 0.9"
    summary = study(words)["summary"][0]
    assert "about as unequal" in summary
    assert "But the impact ratio for 'yes' is 0.9" in summary


def test_weighted_swaps_are_shares_and_older_models_in_the_folder_are_named():
    words = f"path early.csv --target hired --sensitive sex --inputs income,years,job {BESIDE}"
    words = *words.split(), "--weight=weight", "--save-models=m"
    share = run_json(*words, "--min-impact-ratio=0.8")["alternatives"][-1]["swapped_in"]
    assert f" {share:.1%} " in run(*words, "--min-impact-ratio=0.8").stdout.split("by group")[1]
    run(*words, "--etas=inf")
    again = run(*words, "--min-impact-ratio=0.9", "--out=m/impact-table.csv")
    assert "holds 'eta-inf.json', 'impact-0.8.json', from an" in again.stderr


def test_an_audit_says_when_its_figures_would_mislead():
    words = "audit", "early.csv", "--sensitive=sex", "--prediction=risk"
    assert "Everybody gets the same decision" in run_json(*words, "--threshold=2")["summary"][0]
    words += "--top-share=0.3", "--target=hired", "--positive=yes"
    assert "Check --positive and --lowest" in run_json(*words)["warnings"][0]
    assert not run_json(*words, "--lowest")["warnings"]

    rows = {"g": [*"ab"] * 2, "d": [1, 1, 0, 0], "n": [398, 500, 602, 500]}
    pd.DataFrame(rows).to_csv("a.csv", index=False)
    found = run_json(
        "audit", "a.csv", "--sensitive=g", "--prediction=d", "--weight=n", "--positive=1"
    )
    assert "impact ratio is 0.796 [" in found["summary"][0]
    assert "44.9% of 4 weighted rows" in found["summary"][0]

    words = "--sensitive=sex", "--prediction=hired", "--target=hired", "--conditional-on=positive"
    words += ("--positive=yes",)
    assert "Everybody who is compared" in run_json("audit", "early.csv", *words)["summary"][0]


def test_pooled_probabilities_add_up_and_their_labels_follow():
    rare = (EARLY.index % 50 == 0) * 0.6
    people = EARLY.assign(p_other=rare, **EARLY[["p_female", "p_male"]].mul(1 - rare, axis=0))
    people.assign(sex=people["sex"].mask(people.index % 100 == 0, "Other")).to_csv(
        "early.csv", index=False
    )
    found = study("--sensitive-proba p_female,p_male,p_other --sensitive sex --pool-below 50")
    (audit,) = found["training"]["audits"].values()
    (pool,) = (row for row in audit["viewpoint_check"] if "+" in row["group"])
    larger = pool["group"].removesuffix(" + p_other")
    assert pool["modelled_share"] == pytest.approx(people[[larger, "p_other"]].sum().sum() / 1500)
    is_member = (people["sex"].str.lower() == larger[2:]) | (people.index % 100 == 0)
    assert pool["n_labelled"] == is_member.sum()


IS_MALE = EARLY["sex"] == "Male"
NOISE = np.random.default_rng(0).normal(size=len(EARLY))
PROXY = expit(NOISE + IS_MALE - 0.5)  # calibrated, and weak


@pytest.mark.parametrize(
    ("column", "viewpoint", "is_named"),
    [
        (EARLY["sex"], "--sensitive-proba p", True),
        (IS_MALE * 1, "--sensitive-proba p", True),
        (EARLY["sex"].where(EARLY.index % 4 == 0), "--sensitive-proba p_female,p_male", True),
        (np.where(IS_MALE, "Mr", np.where(NOISE > 0, "Ms", "Mrs")), "--sensitive sex", True),
        (np.where(IS_MALE, "Mr", "Ms"), "--sensitive sex,grade", True),
        (170 + 12 * IS_MALE + 2 * NOISE, "--sensitive sex", True),
        (2020 - EARLY["age"], "--sensitive-continuous age", True),
        (170 + 12 * IS_MALE + 7 * NOISE, "--sensitive sex", False),
        (EARLY["job"], "--sensitive-proba p", False),
        (EARLY["job"], "--sensitive-proba p_female,p_male", False),
        ([f"a{row // 3}" for row in EARLY.index], "--sensitive sex", False),
    ],
)
def test_an_input_that_nearly_determines_the_viewpoint_is_named(column, viewpoint, is_named):
    EARLY.assign(other=column, p=PROXY).to_csv("early.csv", index=False)
    found = study(f"{viewpoint} --inputs other,score --eta 9")
    assert "other" in found["numeric"] + found["categorical"]
    named = [warning for warning in found["warnings"] if warning.startswith("The input ")]
    assert [warning.split()[2] for warning in named] == ["'other'"] * is_named


def test_a_warning_of_the_estimator_names_the_tables_own_column():
    shadow = np.log(EARLY["income"]) + 0.3 * IS_MALE + 0.2 * NOISE
    EARLY.assign(
        shadow=shadow, hired=np.where(shadow + 0.3 * NOISE[::-1] > 10.6, "yes", "no")
    ).to_csv("early.csv", index=False)
    warnings = study("--sensitive sex --inputs shadow,income --eta 0.01")["warnings"]
    assert any("column 'shadow' has changed sign" in warning for warning in warnings)


@pytest.mark.parametrize(
    ("words", "is_selected"),
    [
        ("years --threshold 20", EARLY["years"] >= 20),
        ("years --threshold 0 --lowest", EARLY["years"] == 0),
        ("score --top-share 0.3", EARLY["score"].rank(ascending=False) <= 450),
        ("risk --top-share 0.3 --lowest", EARLY["score"].rank(ascending=False) <= 450),
    ],
)
def test_audit_of_a_cut_off_or_a_top_share(words, is_selected):
    given = "audit", "early.csv", "--sensitive=sex", "--reference-group=male", "--prediction"
    rates = is_selected.groupby(EARLY["sex"]).mean()
    for more in ("", "--target hired --positive yes", "--target hired --positive no"):
        audit = run_json(*given, *words.split(), *more.split())["audits"]["sex"]
        assert audit["selection_rate"] == pytest.approx(is_selected.mean())
        assert audit["impact"][0]["impact_ratio"] == pytest.approx(rates["Female"] / rates["Male"])
    errors = (
        (is_selected != (EARLY["hired"] == "no")).groupby([EARLY["hired"], EARLY["sex"]]).mean()
    )
    assert [row["error_rate"] for row in audit["errors"]] == pytest.approx(errors.tolist())


def test_a_top_share_never_splits_equal_scores():
    words = "--sensitive=sex", "--prediction=weight", "--top-share=0.3"
    found = run_json("audit", "early.csv", *words)
    assert found["audits"]["sex"]["selection_rate"] == pytest.approx((EARLY["weight"] == 3).mean())
    assert "and not 30.0%" in found["warnings"][0]
    assert "either --threshold or" in refused("audit", "early.csv", *words, "--threshold=1")


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_audit_of_probabilities_within_a_true_class(positive):
    EARLY.assign(p_yes=EARLY["score"]).to_csv("early.csv", index=False)
    words = "--sensitive=sex", "--prediction=p_yes", "--kind=probabilities", "--target=hired"
    given = "audit", "early.csv", *words, "--conditional-on=positive", f"--positive={positive}"
    rows = EARLY[EARLY["hired"] == positive]
    ratios = rows.groupby("sex")[["score", "risk"]].mean() / rows[["score", "risk"]].mean()
    assert run_json(*given, "--report=r.html")["eta_hat"] == pytest.approx(
        ratios.max(axis=None) - 1
    )
