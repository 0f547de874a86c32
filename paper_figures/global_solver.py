"""The global solver's tables: the paper's problems, and the race with SCIP."""

from contextlib import suppress

import numpy as np
import pandas as pd

from paper_figures import DATA_NAMES, Folders

OUTPUTS = ["global_paper", "global_race"]
CLOSED = 1e-5  # the most that the loosening of the bounds may be worth


def draw(folders: Folders) -> None:
    """Write the tables `global_paper` and `global_race`."""
    rows = folders.read("global_paper")
    gaps = 1 - rows["lower_bound"] / rows["objective"]
    table = {
        "data": rows["data"].map(DATA_NAMES),
        "viewpoint": rows["viewpoint"],
        "C": [f"{C:g}" if C > 0 else "" for C in rows["C"]],
        "η": rows["eta"].map("{:g}".format),
        "rounds": [f"{n:,.0f}" if n > 0 else "default" for n in rows["max_rounds"]],
        "gap": np.where(rows["is_global"], "global", gaps.map("{:.3%}".format)),
        "seconds": rows["seconds"].map("{:.1f}".format),
        "to check": rows["check_seconds"].map("{:.0f}".format),
    }
    folders.save_table(pd.DataFrame(table), "global_paper", n_labels=5)
    with suppress(FileNotFoundError):
        tabulate_race(folders, folders.read("global_race"))


def tabulate_race(folders, races):
    """For each kind of problem and each solver: how many it closed, its gap and its time."""
    gaps, lines = races["objective"] - races["lower_bound"].clip(lower=0), []
    races = races.assign(is_closed=gaps <= CLOSED, gap=gaps / races["objective"])
    of_scip = races[races["solver"].str.startswith("SCIP, ")].sort_values(
        ["is_closed", "gap"], ascending=[False, True]
    )
    of_scip = of_scip.assign(rank=np.where(of_scip["is_closed"], of_scip["taken"], np.inf))
    best = of_scip.sort_values("rank", kind="stable").drop_duplicates(["data", "case"])
    races = pd.concat([races, best.assign(solver="SCIP, the better of the two")])
    races = races.sort_values("data", ascending=False, kind="stable")
    for (data, solver), rows in races.groupby(["data", "solver"], sort=False):
        lines.append(
            {
                "problems": DATA_NAMES.get(data, data),
                "solver": solver,
                "closed": f"{rows['is_closed'].sum()} of {len(rows)}",
                "median gap": f"{rows['gap'].median():.1%}",
                "median seconds": f"{rows['taken'].median():.2f}",
            }
        )
    folders.save_table(pd.DataFrame(lines), "global_race", n_labels=2)
