"""A small table of applicants, and the command line run in this process."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from neutralcvx.cli import app


def applicants(n_rows=240, seed=0):
    """Mixed columns, in which income, job and both targets depend on sex."""
    rng = np.random.default_rng(seed)
    sex = rng.choice(["Female", "Male"], n_rows)
    is_male = sex == "Male"
    income = np.exp(rng.normal(10.3 + 0.3 * is_male, 0.4)).round(2)
    years = rng.integers(0, 30, n_rows)
    merit = 3 * (np.log(income) - 10.45) + (years - 15) / 10 + rng.logistic(size=n_rows)
    p_male = np.clip(0.25 + 0.5 * is_male + rng.normal(0, 0.1, n_rows), 0.01, 0.99).round(3)
    is_trade = rng.random(n_rows) < 0.3 + 0.3 * is_male
    return pd.DataFrame(
        {
            "income": income,
            "years": years,
            "job": np.where(is_trade, "trades", rng.choice(["office", "None", "NA"], n_rows)),
            "postcode": rng.choice(["01234", "1234", "10001"], n_rows),
            "sex": sex,
            "age": (20 + years + rng.integers(0, 15, n_rows)),
            "p_female": (1 - p_male).round(3),
            "p_male": p_male,
            "weight": rng.integers(0, 4, n_rows),
            "hired": np.where(merit > 0, "yes", "no"),
            "grade": pd.cut(merit, [-np.inf, -1, 1, np.inf], labels=["c", "b", "a"]).astype(str),
            "salary": (40_000 + 5000 * merit).round(2),
        }
    )


KEYWORDS = re.compile(
    r"(?<![\w'])(sensitive_(features|proba)|sample_weight|pos_label|y_true|y_pred|constrain=|eta=|"
    r"(target|viewpoint)_noise|min_(impact_)?ratio|selection_rate|conditional_on|control_features|"
    r"proxy_estimator|reference_group|(monotone|coef)_constraints)(?![\w'])"
)
INPUTS = ["income", "years", "job", "postcode"]


def run(*words, code=0, stdin=None):
    """Run a command, and check its exit code. An exception that would be a traceback is raised."""
    result = CliRunner().invoke(app, list(map(str, words)), input=stdin, catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    if not KEYWORDS.search(" ".join(map(str, words))):
        assert not KEYWORDS.search(result.stderr), "a message spells an option as in Python"
    return result


def run_json(*words, **options):
    return json.loads(run(*words, "--json", **options).stdout)


def refused(*words):
    """The message of a command that must end as bad input, with nothing on standard output."""
    result = run(*words, code=2)
    assert result.stdout == ""
    return result.stderr


def error_of(*words, code=2):
    """The error of a command that must end with that code, and write nothing in this folder."""

    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = files()
    result = run(*words, code=code)
    assert files() == before
    assert code != 2 or result.stdout == ""
    assert "Usage:" not in result.stderr  # the parser would name an unknown flag too
    return result.stderr.split("Error:", 1)[1]


def mentions(text, *things):
    """Whether each flag, name, number or key word is in the text, and not as part of another."""
    whole = r"(?<![\w.-])(?<!\d,){}(?![\w-]|[.,]\d)"
    return all(re.search(whole.format(re.escape(str(thing))), text) for thing in things)


def about(texts, *things):
    """The paragraphs or warnings that mention all of these."""
    return [text for text in texts if mentions(text, *things)]


def fit_words(file, *words, target="hired"):
    """A quick fit on the usual inputs."""
    return "fit", file, "--target", target, "--inputs", ",".join(INPUTS), "--folds", 0, *words


def predictions(model, file, *words):
    text = run("predict", model, file, *words).stdout
    return pd.read_csv(io.StringIO(text), keep_default_na=False)
