"""The coverage and the cost of a guarantee, with a row for each case."""

import pandas as pd

from paper_figures import Folders


def draw(folders: Folders) -> None:
    """Write the table guarantees."""
    draws = folders.read("guarantees")
    # A quick run may have only constant models, and those have no margin.
    cases = draws.assign(margin=draws.get("margin", float("nan"))).groupby("name", sort=False)
    lines = [{"Case": name} | summary(rows) for name, rows in cases]
    folders.save_table(pd.DataFrame(lines).fillna(""), "guarantees")


def summary(rows: pd.DataFrame) -> dict[str, str]:
    """Means over the draws. What needs a fit without `confidence` is over those that have one."""
    margins = rows["margin"].dropna()
    line = {
        "Draws": str(len(rows)),
        "Rows set aside": {True: "yes", False: "no"}.get(rows["sets_rows_aside"].iloc[0], ""),
        "Bound broken": f"{(rows['true_eta'] > rows['eta']).mean():.1%}",
        "Constant": f"{rows['constant'].mean():.1%}",
        "True η": f"{rows['true_eta'].mean():.3f}",
        "Accuracy": f"{rows['accuracy'].mean():.4f}",
        "Widest margin": f"{margins.median():.3f}" if len(margins) else "",
    }
    if len(paired := rows.dropna(subset="plain_accuracy")):
        times = paired["seconds"] / paired["plain_seconds"]
        line |= {
            "Plain fits": str(len(paired)),
            "Their true η": f"{paired['plain_true_eta'].mean():.3f}",
            "Points lost": f"{100 * (paired['plain_accuracy'] - paired['accuracy']).mean():.2f}",
            "Time, median": f"{times.median():.1f}",
            "Time, most": f"{times.max():.1f}",
        }
    if len(audits := rows["audit_covers"].dropna()):
        line["Audit covers"] = f"{audits.astype(float).mean():.1%}"
    return line
