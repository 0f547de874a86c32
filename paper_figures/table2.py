"""The paper's Table 2, with our numbers beside its own."""

import pandas as pd

from paper_figures import DATA_NAMES, Folders

# column of the table `datasets`: its name, its format, and the paper's values
ROWS = {
    "instances": ("Instances", ",.0f", {"adult": 16281, "dutch": 60420}),
    "attributes": ("Attributes", ".0f", {"adult": 13, "dutch": 10}),
    "attributes_used": ("Attributes that our models use", ".0f", {}),
    "positive_targets": ("Positive targets", ",.0f", {"adult": 3846, "dutch": 31657}),
    "positive_viewpoints": ("Positive viewpoints", ",.0f", {"adult": 10860, "dutch": 30273}),
    "target_accuracy": ("Accuracy for the target", ".3f", {"adult": 0.851, "dutch": 0.835}),
    "viewpoint_accuracy": ("Accuracy for the viewpoint", ".3f", {"adult": 0.842, "dutch": 0.665}),
}


def draw(folders: Folders) -> None:
    """Write table2."""
    columns = {"Quantity": [name for name, _, _ in ROWS.values()]}
    for data, ours in folders.read("datasets").set_index("data").iterrows():
        columns[f"{DATA_NAMES[data]}, paper"] = [
            format(paper[data], spec) if paper else "" for _, spec, paper in ROWS.values()
        ]
        columns[f"{DATA_NAMES[data]}, ours"] = [
            format(ours[column], spec) for column, (_, spec, _) in ROWS.items()
        ]
    folders.save_table(pd.DataFrame(columns), "table2")
