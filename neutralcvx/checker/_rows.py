"""The table of numbers that a proof is about."""

from pathlib import Path

import numpy as np
import pandas as pd

from neutralcvx.checker._balls import Balls, balls


class Rows:
    """A CSV file with the columns y, x0, x1, …, v0, v1, …, and optionally weight and stratum.

    Attributes
    ----------
    X, V, y, stratum : arrays
    weight, total : balls
        Each row's share, and the sum of the weights as they were given.
    """

    def __init__(self, path: str | Path, n_inputs: int, n_viewpoints: int) -> None:
        table = pd.read_csv(path, engine="pyarrow")  # which rounds every number correctly
        inputs, viewpoints = (
            [f"x{j}" for j in range(n_inputs)],
            [f"v{j}" for j in range(n_viewpoints)],
        )
        if missing := [name for name in ("y", *inputs, *viewpoints) if name not in table]:
            raise ValueError(f"{path} lacks the column {missing[0]!r}, which the proof is about.")
        table = table.assign(weight=table.get("weight", 1.0), stratum=table.get("stratum", 0))
        table = table[["y", "weight", "stratum", *inputs, *viewpoints]].apply(
            pd.to_numeric, errors="coerce"
        )
        is_faulty = ~np.isfinite(table.astype(float)).assign(
            weight=lambda t: t["weight"] & (table["weight"] > 0)
        )
        if table.empty or is_faulty.any(axis=None):
            row, column = np.argwhere(is_faulty)[0] if len(table) else (0, 0)
            name = table.columns[column]
            kind = "positive" if name == "weight" else "finite"
            raise ValueError(f"{path} needs a {kind} number for {name!r} in row {row + 2}.")
        self.X, self.V, self.y = (
            table[names].to_numpy(float) for names in (inputs, viewpoints, "y")
        )
        self.stratum, weight = table["stratum"].to_numpy(), balls(table["weight"])
        self._table = table
        self.total = weight.sum()
        self.weight = weight / self.total

    def differing(self, checksums: dict[str, float]) -> list[str]:
        """The columns whose Σ_i cos(i) x_i is not the given one, beyond rounding."""
        table = self._table[list(checksums)]
        errors = np.cos(np.arange(len(table))) @ table - pd.Series(checksums)
        return list(table.columns[~(errors.abs() <= 1e-12 * table.abs().sum())])

    def membership(self, column: int, centre: float) -> Balls:
        """A group's column, or a continuous one's kernel around a `centre` that is not NaN."""
        v = balls(self.V[:, column])
        return v if np.isnan(centre) else np.exp((v - float(centre)) * (v - float(centre)) / -2)
