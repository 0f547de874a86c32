"""Time of `neutralcvx predict` beside pandas: `python -m experiments.benchmark_predict`.

Run nothing else meanwhile. Each run is a whole process, imports included, and the rivals take
turns. pandas reads the same file and writes as many columns, but scores nothing.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

import numpy as np
import pandas as pd
import typer

from experiments import SEED, Run
from neutralcvx.datasets import load_adult
from paper_figures import messages

TRAINING_ROWS = 20_000
WIDE_ROWS = 200
PANDAS = """
import sys
import numpy as np
import pandas as pd
table = pd.read_csv(sys.argv[1])
chance = np.random.default_rng(0).random(len(table))
outputs = {"prediction": np.where(chance > 0.5, "yes", "no"), "no": 1 - chance, "yes": chance}
pd.concat([table, pd.DataFrame(outputs)], axis=1).to_csv(sys.argv[2], index=False)
"""


def people(n_rows):
    """Rows drawn from Adult, with three continuous columns in which few values repeat."""
    generator, adult = np.random.default_rng(SEED), load_adult()
    rows = adult.frame.sample(n_rows, replace=True, random_state=generator, ignore_index=True)
    return rows.rename(columns={"income": "y"}).assign(
        savings=generator.lognormal(9, 1, n_rows).round(2),
        distance=generator.exponential(10, n_rows).round(4),
        score=generator.normal(size=n_rows),
    )


def wide(n_rows, n_columns):
    """Columns of numbers, of which every tenth is turned into labels."""
    generator = np.random.default_rng(SEED)
    numbers = generator.normal(size=(n_columns, n_rows)).round(4)
    columns = {
        f"x{i}": column if i % 10 else np.where(column > 0, "high", "low")
        for i, column in enumerate(numbers[2:])
    }
    return pd.DataFrame(columns | {"sex": numbers[0] > 0, "y": numbers[1] > 0})


def python(*words):
    """Run a new interpreter to its end."""
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def measure(name, table, repeats, fit_options):
    """Every timing on one table."""
    with TemporaryDirectory() as folder:
        training, file, model, out = (
            Path(folder, one) for one in ("training.csv", "table.csv", "model.json", "out.csv")
        )
        table.head(TRAINING_ROWS).to_csv(training, index=False)
        table.to_csv(file, index=False)
        options = "--target=y", "--sensitive=sex", "--folds=0", "--out", model, *fit_options
        python("-m", "neutralcvx", "fit", training, *options)
        rivals = {
            "predict": partial(python, "-m", "neutralcvx", "predict", model, file, "--out", out),
            "pandas": partial(python, "-c", PANDAS, file, out),
        }
        facts = {"workload": name, "n_rows": len(table), "n_columns": table.shape[1]}
        return [
            facts | {"method": method, "repeat": repeat, "seconds": timeit(run, number=1)}
            for repeat in range(repeats)
            for method, run in rivals.items()
        ]


def main(rows: int = 1_000_000, columns: int = 10_000, repeats: int = 3) -> None:
    """Write the table `benchmark_predict`, and print its medians."""
    timings = measure("long", people(rows), repeats, [])
    timings += measure("long, trees", people(rows), repeats, ["--model=boosting"])
    # A bound that does not bind keeps the fit short, and the model is as large.
    timings += measure("wide", wide(WIDE_ROWS, columns), repeats, ["--eta=10"])
    table = pd.DataFrame(timings)
    Run("benchmark_predict").write("benchmark_predict", table)
    medians = table.pivot_table("seconds", "workload", "method", "median", sort=False)
    medians["ratio"] = medians["predict"] / medians["pandas"]
    messages.print(f"Median seconds\n{medians.round(2)}")


if __name__ == "__main__":
    typer.run(main)
