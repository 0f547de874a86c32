"""The cost of bounding both outputs, beside a bound on either alone."""

from paper_figures import DATA_NAMES, Folders

LABELS = {"data": "Data", "groups": "Groups", "eta": "η", "constrain": "Bounded"}
# column of the table `outputs`: its name, how the folds are combined, and its format
COLUMNS = {
    "eta_probabilities": ("η, probabilities", "mean", "{:.3f}"),
    "eta_decisions": ("η, decisions", "mean", "{:.3f}"),
    "log_loss": ("Log loss", "mean", "{:.4f}"),
    "held_out_log_loss": ("Held out", "mean", "{:.4f}"),
    "held_out_accuracy": ("Accuracy", "mean", "{:.4f}"),
    "seconds": ("Seconds", "median", "{:.2f}"),
}


def draw(folders: Folders) -> None:
    """Write the table outputs."""
    folds = folders.read("outputs").replace({"data": DATA_NAMES}).rename(columns=LABELS)
    cases = folds.groupby(list(LABELS.values()), sort=False)
    table = cases.size().to_frame().iloc[:, :0]
    for column, (name, combined, spec) in COLUMNS.items():
        table[name] = cases[column].agg(combined).map(spec.format)
    folders.save_table(table.reset_index().astype(str), "outputs", n_labels=len(LABELS))
