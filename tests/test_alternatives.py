"""A lender's job: alternatives beside the model in use, counted again from saved models."""

import re
from contextlib import chdir
from functools import cache
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from neutralcvx.tables import _bounds
from tests.cli import (
    INPUTS,
    about,
    applicants,
    error_of,
    fit_words,
    mentions,
    predictions,
    run,
    run_json,
)


def scored(n_rows, seed):
    """Applicants with the score of a model in use, in several forms."""
    people = applicants(n_rows, seed)
    score = expit(3 * (np.log(people["income"]) - 10.45) + (people["years"] - 15) / 20)
    return people.assign(score=score, risk=1 - score, refused=np.where(score >= 0.6, 0, 1))


EARLY, LATER = scored(1500, 0), scored(1000, 1)
BESIDE = "--positive yes --baseline score --selection-rate 0.3 --holdout later.csv"
FILES = {"early.csv": EARLY.to_csv(index=False), "later.csv": LATER.to_csv(index=False)}

# The key words of findings that only the summary states. Each is tested both present and absent.
MEETS, UNDER, IN_DOUBT, CLEARLY = "meets", "under", "chance", "clearly"
ALIKE, LESS_UNEQUAL, CONTRARY = "as unequal", "less unequal", "But"
NO_GAIN, SMALL_GAIN, NONE_FOUND, LESS_DISPARATE = (
    "no less",
    "hardly",
    "No alternative",
    "less disparate",
)
OTHER_SHARE, OTHER_SCALE, NEARLY_ALL = "another share", "scale", "nearly everybody"
ONE_DECISION, COMPARED, CONSTANT, REFIT, MISSED = (
    "same decision",
    "compared",
    "constant",
    "refit",
    "miss",
)


def write_files():
    for name, text in FILES.items():
        Path(name).write_bytes(text.encode())


@pytest.fixture(autouse=True)
def _in_a_folder_with_two_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files()


def study(words, command="fit"):
    if "--inputs" not in words:
        words += f" --inputs {','.join(INPUTS)}"
    given = command, "early.csv", "--target=hired", "--positive=yes", "--folds=0"
    return run_json(*given, *words.split())


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    """`study` of the two files as they are, run once for each command. It must save nothing."""
    folder = tmp_path_factory.mktemp("unchanged")
    with chdir(folder):
        write_files()

    @cache
    def run(*arguments):
        with chdir(folder):
            return study(*arguments)

    return run


def named_models(found):
    """The bounded models of a path that its summary opens with."""
    names = (row["model"] for row in found["alternatives"][-len(found["path"]) :])
    return [name for name in names if mentions(found["summary"][0], name)]


def percentages(text):
    return re.findall(r"[\d.]+%", text)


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


def test_swaps_of_the_true_groups_are_estimated_from_a_proxy_and_a_few_labels(unchanged):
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
    assert mentions(found["summary"][0], "true sex")
    assert not mentions(unchanged("--sensitive sex --eta 5")["summary"][0], "true sex")


@pytest.mark.parametrize(
    ("words", "rule"),
    [
        ("score --baseline-threshold 0.6", ("score", "least", 0.6)),
        ("risk --baseline-threshold 0.4", ("risk", "most", 0.4)),
        ("refused", ("refused", "'0'")),
    ],
)
def test_a_baseline_may_be_a_score_a_risk_or_a_decision(words, rule):
    found = study(f"--sensitive sex --eta 5 --holdout later.csv --baseline {words}")
    in_use, is_selected = found["alternatives"][0], LATER["score"] >= 0.6
    assert mentions(found["baseline"]["rule"], *rule)
    assert not mentions(found["baseline"]["rule"], "least", "most")
    assert in_use["selection_rate"] == pytest.approx(is_selected.mean())
    assert in_use["accuracy"] == pytest.approx((is_selected == (LATER["hired"] == "yes")).mean())
    auc = roc_auc_score(LATER["hired"], LATER["score"])
    assert in_use["auc"] == (None if words == "refused" else pytest.approx(auc))
    assert about(found["summary"], f"--selection-rate {(EARLY['score'] >= 0.6).mean():.2g}")


def test_a_baseline_whose_direction_the_target_does_not_show_is_refused():
    EARLY.assign(coin=EARLY.index % 2).to_csv("early.csv", index=False)
    words = fit_words("early.csv", "--sensitive=sex", "--positive=yes", "--baseline=coin")
    assert mentions(error_of(*words, "--out=m.json"), "'coin'")


def test_the_baseline_is_no_input_and_is_measured_on_the_folds_rows():
    words = "--target=hired", "--sensitive=sex", "--baseline=refused", "--ignore=salary,grade"
    found = run_json("fit", "early.csv", *words, "--positive=yes", "--folds=2", "--eta=5")
    assert found["left_out"]["refused"] == "baseline"
    accuracy = ((EARLY["refused"] == 0) == (EARLY["hired"] == "yes")).mean()
    assert found["baseline"]["held_out"]["accuracy"] == pytest.approx(accuracy)


def test_a_bound_that_no_model_meets_costs_only_its_own_row(monkeypatch):
    cause = "No decisions were found."

    def unless_tight(model, *arguments, etas, **keywords):
        if min(etas) < 0.05:
            raise ValueError(cause)
        return eta_path(model, *arguments, etas=etas, **keywords)

    eta_path = _bounds.eta_path
    monkeypatch.setattr(_bounds, "eta_path", unless_tight)
    found = study("--sensitive sex --etas 0.1,0.01,0.07", "path")
    assert [one["eta"] for one in found["path"]] == [0.1, 0.07]
    (warning,) = found["warnings"]
    assert mentions(warning, 0.01, cause)
    words = *fit_words("early.csv")[1:], "--sensitive=sex", "--etas=0", "--save-models=m"
    assert mentions(error_of("path", *words), cause)


def test_a_holdout_is_read_as_its_user_may_have_saved_it(unchanged):
    later = LATER.assign(hired=LATER["hired"].str.upper() + ".", sex=LATER["sex"].str.lower())
    later[later.columns[::-1]].rename(columns=str.title).to_csv("later.csv", sep=";", index=False)
    words = f"--sensitive sex {BESIDE} --eta 5"
    assert study(words)["alternatives"] == unchanged(words)["alternatives"]


def test_a_holdout_of_a_regression_has_the_saved_models_error():
    words = "--sensitive=sex", "--holdout=later.csv", "--out=m.json"
    found = run_json(*fit_words("early.csv", *words, target="salary"))
    errors = predictions("m.json", "later.csv")["prediction"] - LATER["salary"]
    assert found["held_out"]["rmse"] == pytest.approx(np.sqrt((errors**2).mean()))


@pytest.mark.parametrize(
    ("later", "words", "named"),
    [
        (LATER.replace({"hired": {"yes": "ja"}}), "", ("'hired'", "'ja'")),
        (LATER.drop(columns="hired"), "", ("'hired'", "--target")),
        (LATER.assign(sex=["", *LATER["sex"][1:]]), "", ("'sex'", 2, "--drop-incomplete")),
        (LATER.assign(sex="Male"), "", ("'sex'",)),
        (LATER.assign(score=LATER["hired"]), BESIDE, ("'score'", "'yes'", "'no'")),
        (LATER, "--out later.csv", ("--out",)),
    ],
    ids=["new class", "no target", "gap", "one group", "text for scores", "overwritten"],
)
def test_faults_of_a_holdout_are_named(later, words, named):
    later.to_csv("later.csv", index=False)
    given = "--sensitive=sex", "--eta=5", "--holdout=later.csv", "--out=m.json", *words.split()
    assert mentions(error_of(*fit_words("early.csv", *given)), "later.csv", *named)


def test_training_rows_in_a_holdout_are_counted(unchanged):
    pd.concat([EARLY[:200], LATER]).to_csv("later.csv", index=False)
    words = f"--sensitive sex {BESIDE} --eta 5"
    assert about(study(words)["warnings"], "'later.csv'", 200, "1,200", "'early.csv'")
    assert not unchanged(words)["warnings"]


def test_a_holdout_without_labels_is_measured_by_the_proxy_and_says_so():
    words = "--sensitive sex --sensitive-proba p_male --eta 5 --holdout later.csv --out m.json"
    labelled = study(words)
    LATER.drop(columns="sex").to_csv("later.csv", index=False)
    found = study(words)
    is_selected = predictions("m.json", "later.csv")["prediction"] == "yes"
    rates = [np.average(is_selected, weights=p) for p in (LATER["p_male"], 1 - LATER["p_male"])]
    assert found["held_out"]["impact_ratio_weighted"] == pytest.approx(min(rates) / max(rates))
    for one, is_by_proxy in ((found, True), (labelled, False)):
        assert len(about(one["warnings"], "'later.csv'", "'sex'")) == is_by_proxy
        assert mentions(one["summary"][0], "group probabilities") == is_by_proxy


def test_a_holdout_with_other_groups_cannot_pass_for_equal():
    absent, *others = sorted(set(EARLY["job"]))
    later = LATER[LATER["job"] != absent]
    later.assign(job=["pilot"] * 4 + [*later["job"][4:]]).to_csv("later.csv", index=False)
    found = study(f"--sensitive job --inputs income,years --eta inf {BESIDE}")
    assert {row["group"] for row in found["alternatives_by_group"]} == {*others, "pilot"}
    remarks = about(found["summary"], "'later.csv'")
    assert [re.findall(r"'(\w+)'", one) for one in remarks] == [[absent], ["pilot"], ["pilot"]]
    assert about(remarks, "nobody's") == remarks[:1]
    assert about(remarks, 4) == remarks[2:]


def test_options_that_cannot_work_are_refused_in_the_tables_terms():
    words = "fit", "early.csv", "--sensitive=sex", "--inputs=income", "--out=m.json"
    error = error_of(*words, "--target=job", "--min-impact-ratio=0.8")
    assert mentions(error, "--min-impact-ratio", "--positive", *map(repr, set(EARLY["job"])))
    trees = "--target=hired", "--model=boosting", "--learning-rate=-1"
    assert mentions(error_of(*words, *trees), "--learning-rate", -1.0)


def test_confidence_is_the_librarys_guarantee_and_is_saved_with_the_model():
    found = study("--sensitive sex --eta 0.1 --confidence 0.9 --out m.json --report r.html")
    assert mentions(found["guarantee"], "90%", 1.1, "probabilities", "decisions")
    assert found["achieved_eta"] <= 0.1 + 1e-6 < found["unconstrained"]["achieved_eta"]
    assert found["guarantee"] in Path("m.json").read_text("utf-8")
    assert "path" not in found


def test_output_opens_with_what_was_achieved_and_with_small_groups():
    people = EARLY.assign(sex=["A"] * 18 + ["B"] * 32 + ["C"] * 110 + [*EARLY["sex"][160:]])
    people.to_csv("early.csv", index=False)
    words = "fit", "early.csv", "--target=hired", "--sensitive=sex", "--inputs=income", "--folds=0"
    words += "--positive=yes", "--eta=5", "--constrain=probabilities"
    found = run_json(*words)
    achieved, small = found["summary"]
    assert mentions(achieved, f"{found['eta_hat']:.3f}")
    assert re.findall(r"'(\w+)'", small) == ["A", "B"]
    assert mentions(small, 18, 32)
    _heading, printed = run(*words, "--report=r.html").stdout.split(maxsplit=1)
    assert " ".join(printed.split()).startswith(f"{achieved} {small}")
    first_section = unescape(re.sub("<.*?>", "", Path("r.html").read_text("utf-8").split("<h2")[1]))
    assert achieved in first_section
    assert small in first_section

    pooled = run_json(*words, *re.search(r"--pool-below \d+", small)[0].split())
    sizes = {row["group"]: row["size"] for row in pooled["training"]["audits"]["sex"]["groups"]}
    assert sizes == people["sex"][160:].value_counts().to_dict() | {"A + B + C": 160}
    assert len(pooled["summary"]) == 1


@pytest.mark.parametrize(
    ("words", "is_less"), [("--eta 5", False), ("--eta 0.02 --constrain decisions", True)]
)
def test_the_summary_sets_eta_hat_against_that_with_no_bound(unchanged, words, is_less):
    found = unchanged(f"--sensitive sex {words}")
    (summary,), own, free = found["summary"], found["eta_hat"], found["unconstrained"]["eta_hat"]
    assert own < free / 2 if is_less else own == pytest.approx(free)
    assert re.findall(r"\d\.\d{3}", summary)[:2] == [f"{own:.3f}", f"{free:.3f}"]
    assert percentages(summary) == [f"{found['training']['accuracy']:.1%}"]
    assert mentions(summary, LESS_UNEQUAL) == is_less
    assert mentions(summary, ALIKE) != is_less
    assert not mentions(summary, CONTRARY)


@pytest.mark.parametrize(
    ("least", "is_met", "is_in_doubt"),
    [(0.5, False, False), (0.8, True, True), (0.97, True, False)],
)
def test_the_verdict_on_four_fifths_follows_the_ratio_and_its_interval(least, is_met, is_in_doubt):
    found = study(f"--sensitive sex --min-impact-ratio {least} --out m.json")
    is_selected = predictions("m.json", "early.csv")["prediction"] == "yes"
    rates = is_selected.groupby(EARLY["sex"]).mean()
    ratio, (free, own), (summary,) = (
        rates.min() / rates.max(),
        found["alternatives"],
        found["summary"],
    )
    assert own["impact_ratio"] == pytest.approx(ratio)
    assert found["training"]["meets_four_fifths"] == (ratio >= 0.8) == is_met
    assert (own["low"] < 0.8 < own["high"]) == is_in_doubt
    assert free["high"] < 0.8

    assert mentions(summary, *(f"{x:.2f}" for x in (ratio, own["low"], own["high"])))
    assert re.findall(rf"\b(?:{MEETS}|{UNDER})\b", summary) == [UNDER, MEETS if is_met else UNDER]
    assert mentions(summary, IN_DOUBT) == is_in_doubt
    assert mentions(summary, NO_GAIN) == (least < free["impact_ratio"])
    assert not mentions(summary, SMALL_GAIN)
    accuracy = (is_selected == (EARLY["hired"] == "yes")).mean()
    shares = free["selection_rate"], is_selected.mean(), accuracy
    assert percentages(summary) == [f"{share:.1%}" for share in shares]


def test_a_path_names_its_most_accurate_model_that_clearly_meets_four_fifths():
    found = study("--sensitive sex --min-impact-ratio 0.5,0.8,0.97", "path")
    *_, barely, clearly = found["alternatives"]
    assert barely["low"] < 0.8 <= min(barely["impact_ratio"], clearly["low"])
    assert barely["accuracy"] > clearly["accuracy"]
    assert named_models(found) == [clearly["model"]]
    assert mentions(found["summary"][0], CLEARLY, f"{clearly['accuracy']:.1%}")
    assert not any(mentions(found["summary"][0], word) for word in (NONE_FOUND, REFIT))


def test_a_path_on_which_no_model_meets_four_fifths_names_the_nearest():
    found = study("--sensitive sex --min-impact-ratio 0.5,0.7", "path")
    nearest = max(found["alternatives"], key=lambda row: row["impact_ratio"])
    assert 0.7 <= nearest["impact_ratio"] < 0.8
    assert named_models(found) == [nearest["model"]]
    assert mentions(found["summary"][0], NONE_FOUND, MEETS)
    assert not mentions(found["summary"][0], LESS_DISPARATE)


def test_a_path_offers_no_model_that_is_more_disparate_than_the_one_in_use():
    fair = EARLY.groupby("sex")["score"].rank(pct=True)
    EARLY.assign(fair=fair).to_csv("early.csv", index=False)
    words = "--sensitive sex --baseline fair --selection-rate 0.5 --min-impact-ratio 0.8,0.9"
    found = study(words, "path")
    in_use, *others = found["alternatives"]
    nearest = max(others, key=lambda row: row["impact_ratio"])
    assert 0.8 < nearest["impact_ratio"] < in_use["impact_ratio"]
    assert named_models(found) == [nearest["model"]]
    assert mentions(found["summary"][0], NONE_FOUND, LESS_DISPARATE)
    assert not mentions(found["summary"][0], 0.01)


def test_a_refit_with_no_bound_is_named_where_it_is_the_best_alternative():
    people = EARLY.assign(half=np.where(EARLY["years"] + 90 * NOISE > 15, "a", "b"))
    people.assign(biased=people["score"] + 0.3 * (people["half"] == "a")).to_csv(
        "early.csv", index=False
    )
    words = "--sensitive half --positive yes --baseline biased --selection-rate 0.6"
    found = study(f"{words} --min-impact-ratio 0.5 --constrain decisions", "path")
    (summary,), (_, refit, _) = found["summary"], found["alternatives"]
    assert refit["low"] < 0.8 <= refit["impact_ratio"]
    assert mentions(summary, REFIT, MEETS, f"{refit['accuracy']:.1%}")
    assert not named_models(found)
    assert not mentions(summary, CLEARLY)


def test_a_model_in_use_is_not_praised_for_selecting_more_people(unchanged):
    words = f"--sensitive sex {BESIDE} --eta 5"
    (same_share,) = unchanged(words)["summary"]
    assert not mentions(same_share, NEARLY_ALL)

    most, remark = study(f"{words} --baseline-threshold 0.1")["summary"]
    assert mentions(remark, OTHER_SHARE, f"--selection-rate {(EARLY['score'] >= 0.1).mean():.2g}")
    assert mentions(most, MEETS)
    assert not mentions(most, NEARLY_ALL)

    everybody, remark = study(f"{words} --baseline-threshold 0")["summary"]
    assert mentions(everybody, NEARLY_ALL)
    assert mentions(remark, OTHER_SHARE)
    assert not mentions(remark, "--selection-rate")  # which cannot be 1


def test_a_score_on_a_larger_scale_in_the_holdout_is_named_and_not_praised():
    LATER.assign(score=100 * LATER["score"]).to_csv("later.csv", index=False)
    found = study(f"--sensitive sex {BESIDE} --min-impact-ratio 0.9", "path")
    share = (100 * LATER["score"] >= EARLY["score"].nlargest(450).min()).mean()
    assert found["alternatives"][0]["selection_rate"] == pytest.approx(share)
    assert mentions(found["summary"][0], NEARLY_ALL, NONE_FOUND, LESS_DISPARATE)
    (remark,) = about(found["summary"], OTHER_SCALE, "'score'")
    assert percentages(remark)[:2] == ["30.0%", f"{share:.1%}"]


def test_chance_in_a_small_holdout_is_not_blamed_on_the_scale():
    best = (LATER["score"] - LATER["years"] / 50).nlargest(8).index
    pd.concat([LATER.loc[best], LATER[:22]]).to_csv("later.csv", index=False)
    found = study(f"--sensitive sex {BESIDE} --inputs years,job --eta 5")
    in_use, *_, own = (row["selection_rate"] for row in found["alternatives"])
    assert abs(in_use - own) > 0.1
    assert not about(found["summary"], OTHER_SCALE)


def test_chance_in_a_few_heavy_rows_is_not_blamed_on_the_scale():
    best = (LATER["score"] - LATER["years"] / 50).nlargest(8).index
    heavy = pd.concat([LATER.loc[best], LATER[:22]]).assign(weight=1)
    pd.concat([heavy, LATER.assign(weight=1e-4)]).to_csv("later.csv", index=False)
    words = f"--sensitive sex {BESIDE} --inputs years,job --eta 5"
    found = study(f"{words} --weight weight")
    in_use, *_, own = (row["selection_rate"] for row in found["alternatives"])
    assert abs(in_use - own) > 0.1
    assert not about(found["summary"], OTHER_SCALE)


def test_chance_in_few_training_rows_is_not_blamed_on_the_scale():
    scored(150, 2).to_csv("early.csv", index=False)
    scored(20_000, 1).to_csv("later.csv", index=False)
    found = study(f"--sensitive sex {BESIDE} --inputs years,job --eta 5")
    in_use, *_, own = (row["selection_rate"] for row in found["alternatives"])
    assert abs(in_use - own) > 0.04
    assert not about(found["summary"], OTHER_SCALE)


def test_a_model_in_use_that_selects_everybody_is_named_without_true_labels():
    words = "--sensitive-proba p_male --positive yes --baseline score --baseline-threshold 0"
    found = study(f"{words} --eta 5")
    assert found["alternatives"][0]["selection_rate"] == 1
    assert mentions(found["summary"][0], NEARLY_ALL)


def test_a_score_on_another_scale_is_named_under_a_small_budget():
    LATER.assign(score=LATER["score"] / 100).to_csv("later.csv", index=False)
    found = study(f"--sensitive sex {BESIDE} --selection-rate 0.05 --eta 5")
    in_use, *_, own = (row["selection_rate"] for row in found["alternatives"])
    assert in_use == 0
    (remark,) = about(found["summary"], OTHER_SCALE, "'score'")
    assert percentages(remark) == ["5.0%", "0.0%", "5.0%", f"{own:.1%}"]


def test_inputs_in_other_units_in_the_holdout_are_named():
    LATER.assign(income=-100 * LATER["income"]).to_csv("later.csv", index=False)
    found = study(f"--sensitive sex {BESIDE} --eta 5")
    in_use, *_, own = (row["selection_rate"] for row in found["alternatives"])
    assert own == 0
    (remark,) = about(found["summary"], OTHER_SCALE, "inputs")
    assert percentages(remark) == ["30.0%", f"{in_use:.1%}", "30.0%", "0.0%"]
    assert not found["warnings"]


def test_small_groups_of_a_holdout_are_not_sent_to_a_pooling_that_would_not_reach_them():
    LATER[:250].to_csv("later.csv", index=False)
    summary = study("--sensitive job --inputs income --eta 5 --holdout later.csv")["summary"]
    sizes = LATER["job"][:250].value_counts().loc[lambda size: size < 100]
    assert about(summary, "'later.csv'", *map(repr, sizes.index), sizes.min(), sizes.max(), "rows")
    assert not about(summary, "--pool-below")


@pytest.mark.parametrize("selected", [(36, 45), (72, 90), (40, 50)])
@pytest.mark.parametrize("is_short", [False, True])
def test_exactly_four_fifths_meets_it_and_one_person_fewer_does_not(selected, is_short):
    fewer, more = selected[0] - is_short, selected[1]
    decisions = np.concatenate([np.arange(100) < n for n in (fewer, more)]) * 1
    pd.DataFrame({"g": np.repeat(["a", "b"], 100), "d": decisions}).to_csv("a.csv", index=False)
    found = run_json("audit", "a.csv", "--sensitive=g", "--prediction=d", "--positive=1")
    assert found["audits"]["g"]["meets_four_fifths"] is not is_short
    assert mentions(found["summary"][0], f"{fewer / more:.2f}", IN_DOUBT)
    assert mentions(found["summary"][0], MEETS) != is_short


@pytest.mark.parametrize(("constrain", "is_missed"), [("probabilities", True), ("both", False)])
def test_the_summary_names_a_budget_that_decisions_miss(constrain, is_missed):
    found = study(f"--sensitive sex --selection-rate 0.2 --constrain {constrain} --eta 5")
    assert (abs(found["alternatives"][-1]["selection_rate"] - 0.2) > 0.02) == is_missed
    assert len(about(found["summary"], "--constrain")) == is_missed


@pytest.mark.slow
def test_a_path_of_regressions_does_not_open_with_the_constant():
    words = "path", "early.csv", "--target=years", "--sensitive=sex", "--inputs=income,score"
    found = run_json(*words, "--etas=0,0.5", "--folds=0")
    useful, constant = (one["training"] for one in found["path"])
    assert (useful["is_constant"], constant["is_constant"]) == (False, True)
    assert mentions(found["summary"][0], 0.5, f"{useful['rmse']:.3f}", CONSTANT)
    assert not about(run_json(*words, "--etas=0.5", "--folds=0")["summary"], CONSTANT)


def test_a_model_that_selects_nobody_in_the_holdout_alone_is_not_called_useless(unchanged):
    LATER.nsmallest(100, "score").to_csv("later.csv", index=False)
    found = study("--sensitive sex --inputs score --eta 5 --holdout later.csv --out m.json")
    assert set(predictions("m.json", "later.csv", "--allow-shift")["prediction"]) == {"no"}
    assert (found["training"]["is_constant"], found["held_out"]["is_constant"]) == (False, True)
    assert mentions(found["summary"][0], ONE_DECISION, COMPARED)
    assert not about(unchanged("--sensitive sex --eta 5")["summary"], ONE_DECISION)


def test_a_small_gain_is_called_small_and_not_none():
    words = "--sensitive sex --selection-rate 0.5"
    unbounded = study(f"{words} --eta inf")
    free, own = (row["impact_ratio"] for row in unbounded["alternatives"])
    assert own == free
    assert mentions(unbounded["summary"][0], NO_GAIN)
    assert percentages(unbounded["summary"][0])[:2] == ["50.0%", "50.0%"]

    words += f" --min-impact-ratio {free + 0.002:.3f}"
    fit, path = study(words), study(words, "path")
    assert all(0 < one["alternatives"][-1]["impact_ratio"] - free < 0.01 for one in (fit, path))
    assert mentions(fit["summary"][0], SMALL_GAIN)
    assert not mentions(fit["summary"][0], NO_GAIN)
    assert mentions(path["summary"][0], NONE_FOUND, LESS_DISPARATE, 0.01)


@pytest.mark.parametrize(("shift", "is_missed"), [(1, True), (0, False)])
def test_a_regression_that_misses_its_bound_on_unseen_rows_says_so(shift, is_missed):
    EARLY.assign(score=EARLY["score"] + shift * IS_MALE).to_csv("later.csv", index=False)
    words = "--target=years", "--sensitive=sex", "--inputs=income,score", "--holdout=later.csv"
    found = run_json("fit", "early.csv", *words, "--eta=0.2")
    assert (found["held_out"]["eta_hat"] > 0.21) == is_missed
    assert len(about(found["summary"], MISSED, 0.2)) == is_missed


def test_an_impact_ratio_that_rises_while_eta_hat_stays_is_set_against_it():
    is_maybe = (EARLY["hired"] == "no") & (EARLY["sex"] == "Male")
    EARLY.assign(hired=EARLY["hired"].mask(is_maybe, "maybe")).to_csv("early.csv", index=False)
    words = "--sensitive sex --inputs income,years,p_male --positive yes --min-impact-ratio 0.9"
    found = study(words)
    own, free = found["training"], found["unconstrained"]["training"]
    assert own["eta_hat"] == pytest.approx(free["eta_hat"], rel=0.1)
    assert own["impact_ratio"] >= 0.9 > 0.7 > free["impact_ratio"]
    ratios = (f"{one['impact_ratio']:.2f}" for one in (own, free))
    assert mentions(found["summary"][0], ALIKE, CONTRARY, "'yes'", *ratios)


def test_weighted_swaps_are_printed_as_shares(unchanged):
    words = f"--sensitive sex {BESIDE} --weight weight --eta 5"
    printed = run(*fit_words("early.csv", *words.split())).stdout
    found = unchanged(words)
    for row in (found["alternatives"][-1], *found["alternatives_by_group"][-2:]):
        shares = (f"{row[name]:.1%}" for name in ("swapped_in", "swapped_out"))
        assert about(printed.splitlines(), row.get("group", "everybody"), *shares)


def test_older_models_in_the_folder_are_named_and_kept():
    words = "--sensitive sex --inputs income,years --constrain probabilities --save-models m"

    def named(more):
        warnings = study(f"{words} {more}", "path")["warnings"]
        return re.findall(r"'(\S+\.(?:json|csv))'", " ".join(warnings))

    assert named("--min-impact-ratio 0.8") == []
    assert named("--etas inf") == ["impact-0.8.json"]
    older = ["eta-inf.json", "impact-0.8.json"]
    assert named("--min-impact-ratio 0.9 --out m/impact-table.csv") == older
    newer = ["impact-0.9.json", "impact-table.csv", "no-bound.json"]
    assert sorted(file.name for file in Path("m").iterdir()) == older + newer


@pytest.mark.parametrize(
    ("words", "is_one", "is_stratified"),
    [
        ("risk --threshold 2", True, False),
        ("risk --threshold 0.5", False, False),
        ("hired --target hired --conditional-on positive --positive yes", True, True),
    ],
)
def test_an_audit_says_when_all_who_are_compared_get_one_decision(words, is_one, is_stratified):
    found = run_json("audit", "early.csv", "--sensitive=sex", "--prediction", *words.split())
    assert (found["eta_hat"] == pytest.approx(0)) == is_one
    assert mentions(found["summary"][0], ONE_DECISION) == is_one
    assert mentions(found["summary"][0], COMPARED) == is_stratified


def test_an_audit_warns_of_a_cut_off_that_selects_the_wrong_end():
    words = "audit", "early.csv", "--sensitive=sex", "--prediction=risk", "--top-share=0.3"
    words += "--target=hired", "--positive=yes"
    assert about(run_json(*words)["warnings"], "--positive", "--lowest")
    assert not run_json(*words, "--lowest")["warnings"]


def test_an_audit_does_not_round_a_ratio_up_to_four_fifths():
    rows = {"g": [*"ab"] * 2, "d": [1, 1, 0, 0], "n": [398, 500, 602, 500]}
    pd.DataFrame(rows).to_csv("a.csv", index=False)
    words = "audit", "a.csv", "--sensitive=g", "--prediction=d", "--positive=1"
    found = run_json(*words, "--weight=n")
    assert found["audits"]["g"]["meets_four_fifths"] is False
    assert mentions(found["summary"][0], 398 / 500, f"{898 / 2000:.1%}", 4, "weighted")
    assert not mentions(run_json(*words)["summary"][0], "weighted")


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
    named = about(found["warnings"], "--ignore", "input")
    assert named == about(named, "'other'")
    assert len(named) == is_named
    assert not about(named, "'score'")


def test_a_warning_of_the_estimator_names_the_tables_own_column():
    shadow = np.log(EARLY["income"]) + 0.3 * IS_MALE + 0.2 * NOISE
    EARLY.assign(
        shadow=shadow, hired=np.where(shadow + 0.3 * NOISE[::-1] > 10.6, "yes", "no")
    ).to_csv("early.csv", index=False)
    warnings = study("--sensitive sex --inputs shadow,income --eta 0.01")["warnings"]
    assert about(warnings, "'shadow'", "sign")
    assert not about(study("--sensitive sex --inputs shadow,income --eta 5")["warnings"], "sign")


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
    assert about(found["warnings"], f"{(EARLY['weight'] == 3).mean():.1%}", "30.0%")
    error = error_of("audit", "early.csv", *words, "--threshold=1", "--report=r.html")
    assert mentions(error, "--threshold", "--top-share")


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
