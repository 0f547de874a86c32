"""A default fit to more rows than its workers can hold: `python -m experiments.benchmark_cluster`.

Seeded rows are written to Parquet files, and read by two worker processes, whose memory together
is less than the data. Run nothing else meanwhile. It needs twice the data's size on disk.
"""

import logging
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import dask
import dask.array as da
import numpy as np
import pandas as pd
import psutil
import typer
from distributed import Client, LocalCluster, SchedulerPlugin
from scipy.special import expit

from experiments import SEED, Run
from neutralcvx import NeutralLogisticRegression
from neutralcvx.studies import audit
from paper_figures import messages

N_COLUMNS = 50
FILE_ROWS = 200_000
LABELLED = 0.01
KILLED_IN_PASS = 8


def write_file(folder, number):
    """Inputs that depend on a group, a target, a calibrated proxy, and a label for a few rows."""
    shift, coef = np.random.default_rng(SEED).normal(size=(2, N_COLUMNS)) / N_COLUMNS**0.5
    generator = np.random.default_rng([SEED, number])
    group = generator.random(FILE_ROWS) < 0.4
    X = generator.standard_normal((FILE_ROWS, N_COLUMNS)) + np.outer(group, shift + coef / 2)
    table = pd.DataFrame(X).rename(columns="x{}".format)
    table["y"] = X @ (1.5 * coef) + generator.logistic(size=FILE_ROWS) > 0.5
    table["p1"] = expit(2 * generator.normal(2.0 * group - 1) + np.log(0.4 / 0.6))
    table["p0"] = 1 - table["p1"]
    table["label"] = np.where(generator.random(FILE_ROWS) < LABELLED, group, np.nan)
    table.to_parquet(
        path := Path(folder, f"{number}.parquet"), compression=None, use_dictionary=False
    )
    return path


def read(paths):
    """X, y, the proxy and the labels, as Dask arrays with a chunk for each file."""

    def columns(names, dtype):
        def one(path):
            return np.ascontiguousarray(pd.read_parquet(path, columns=names).to_numpy())

        shape = FILE_ROWS, len(names)
        return da.vstack([da.from_delayed(dask.delayed(one)(x), shape, dtype) for x in paths])

    X, proxy = columns([f"x{j}" for j in range(N_COLUMNS)], float), columns(["p0", "p1"], float)
    return X, columns(["y"], bool)[:, 0], proxy, columns(["label"], float)[:, 0]


class Graphs(SchedulerPlugin):
    """Counts the graphs of several tasks. Each is one pass over the rows, or over a column."""

    count = 0

    def update_graph(self, scheduler, *, tasks, **_):
        """Called for each."""
        self.count += len(tasks) > 1


def fit(X, y, proxy, labels=None):
    """The default fit, and its row of the table."""
    model = NeutralLogisticRegression().fit(X, y, sensitive_proba=proxy, sensitive_features=labels)
    found = model.result_
    first = found.details["solves"][0].objective
    return model, {"status": found.status, "objective": found.objective, "eta": found.eta} | {
        "objective_of_probabilities": first
    }


def audited(model, X, proxy, labels):
    """An audit's row of the table."""
    report = audit(model.predict(X), sensitive_proba=proxy, sensitive_features=labels)
    return None, {"eta": report.summary["estimate"].iloc[0]}


def main(n_files: int = 100, n_to_compare: int = 5, worker_memory: str = "3GB") -> None:
    """Write the table `benchmark_cluster`. Each file has 200,000 rows."""
    options = {"threads_per_worker": 1, "memory_limit": worker_memory, "dashboard_address": None}
    options["silence_logs"] = logging.ERROR  # workers that spill say so at every step
    rows, graphs = [], Graphs()

    def measure(case, where, n_rows, work):
        began, n_graphs, n_bytes = perf_counter(), graphs.count, sent()
        model, found = work()
        usage = {"passes": graphs.count - n_graphs, "sent_mb": (sent() - n_bytes) / 1e6}
        names = {"case": case, "where": where, "n_rows": n_rows}
        rows.append(names | {"seconds": perf_counter() - began} | usage | found)
        messages.print(rows[-1])
        return model

    def with_a_worker_killed(work):
        last = graphs.count + KILLED_IN_PASS
        victim = next(iter(client.run(os.getpid).values()))
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(work)
            while graphs.count < last and not running.done():
                sleep(0.05)
            sleep(1)
            if running.done():
                raise RuntimeError("The fit ended before a worker could be killed.")
            os.kill(victim, signal.SIGKILL)
            return running.result()

    def cases(where, X, y, proxy, labels):
        model = measure("partial labels", where, len(X), lambda: fit(X, y, proxy, labels))
        measure("audit", where, len(X), lambda: audited(model, X, proxy, labels))

    with (
        TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, host="127.0.0.1", local_directory=folder, **options) as cluster,
        Client(cluster) as client,
    ):
        cluster.scheduler.add_plugin(graphs)
        paths = client.gather(client.map(write_file, [folder] * n_files, range(n_files)))
        few = read(paths[:n_to_compare])
        for where, tables in {"memory": dask.compute(*few), "workers": few}.items():
            measure("a proxy alone", where, len(tables[0]), partial(fit, *tables[:3]))
            cases(where, *tables)
        cases("workers", *(tables := read(paths)))
        killed = partial(with_a_worker_killed, partial(fit, *tables))
        measure("partial labels", "workers, one killed", len(tables[0]), killed)
    Run("benchmark").write(
        "benchmark_cluster", pd.DataFrame(rows).assign(worker_memory=worker_memory)
    )


def sent():
    """The bytes so far between this machine's processes, heartbeats included. For Linux."""
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


if __name__ == "__main__":
    typer.run(main)
