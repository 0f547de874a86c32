"""The studies behind every table and figure. `python -m experiments --help` lists the options.

To add a study, add a file `experiments/NAME.py` with a function `study(run)`. Its argument is a
`Run`, which sweeps and writes::

    from experiments import Run

    def measure(data, eta):                  # one task: a DataFrame, or a list of dicts
        return [{"objective": ...}]

    def study(run: Run) -> None:
        etas = [0.05] if run.quick else [0.2, 0.1, 0.05, 0.0]
        grid = {"data": run.available("adult", "dutch"), "eta": etas}
        run.write("NAME", run.sweep(measure, grid), by="data")

With `run.quick` a study should take a few seconds. Runs of Shor's algorithm and of the exact loss
belong under `if run.includes("shor")` and `if run.includes("exact")`, in tables of their own.

To add a figure, add a file to `paper_figures/`, whose docstring says how. Both are found by
themselves. A file whose name starts with an underscore is not a study, and neither are
the benchmarks, which need the machine to themselves.

Sweeps run on whichever joblib backend is active, so a Dask cluster takes them with::

    with joblib.parallel_config(backend="dask"):
        reproduce()
"""

from experiments._reproduce import reproduce
from experiments._run import LOADERS, PAPER, SEED, Run

__all__ = ["LOADERS", "PAPER", "SEED", "Run", "reproduce"]
