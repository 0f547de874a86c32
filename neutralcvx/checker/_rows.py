"""The table of numbers that a proof is about."""

from pathlib import Path

import numpy as np
import pandas as pd

from neutralcvx.checker._balls import Balls, balls, require


class Rows:
    """A CSV file with the columns y, x0, x1, …, v0, v1, …, and optionally weight and stratum.

    Attributes
    ----------
    X, V, y, stratum : arrays
    weight, total : balls
        Each row's share, and the sum of the weights as they were given.
    """

    def __init__(self, path: str | Path, shape: tuple[int, int, int]) -> None:
        try:
            table = pd.read_csv(path, engine="pyarrow")  # which rounds every number correctly
        except ValueError as error:
            raise ValueError(f"{path} cannot be read as a CSV file with a header.") from error
        inputs, viewpoints = ([f"{x}{j}" for j in range(shape[k])] for x, k in (("x", 1), ("v", 2)))
        if missing := [name for name in ("y", *inputs, *viewpoints) if name not in table]:
            raise ValueError(f"{path} lacks the column {missing[0]!r}, which the proof is about.")
        own = len(table), *(table.filter(regex=rf"^{x}\d+$").shape[1] for x in "xv")
        fault = "It is about {} rows, inputs and viewpoint columns, and the file has {}."
        require(own == tuple(shape), fault.format(tuple(shape), own))

        table = table.assign(weight=table.get("weight", 1.0), stratum=table.get("stratum", 0))
        table = table[["y", "weight", "stratum", *inputs, *viewpoints]]
        self._table = table = table.apply(pd.to_numeric, errors="coerce").astype(float)
        is_sound = np.isfinite(table.assign(weight=table["weight"].where(table["weight"] > 0)))
        if not is_sound.all(axis=None):
            row, column = np.argwhere(~is_sound)[0]
            kind = "positive" if (name := table.columns[column]) == "weight" else "finite"
            raise ValueError(f"{path} needs a {kind} number for {name!r} in row {row + 2}.")
        self.X, self.V = table[inputs].to_numpy(), table[viewpoints].to_numpy()
        self.y, self.stratum = table["y"].to_numpy(), table["stratum"].to_numpy()
        self.total = balls(table["weight"]).sum()
        self.weight = balls(table["weight"]) / self.total

    def __str__(self) -> str:
        weighted = " weighted" * bool((self._table["weight"] != 1).any())
        return f"{len(self.y):,}{weighted} rows of {self.X.shape[1]:,} inputs"

    def differing(self, checksums: dict[str, float]) -> list[str]:
        """The columns whose Σ_i cos(i) x_i is not the given one, beyond rounding."""
        table = self._table[list(checksums)]
        errors = np.cos(np.arange(len(table))) @ table - pd.Series(checksums)
        return list(table.columns[~(errors.abs() <= 1e-12 * table.abs().sum())])

    def membership(self, column: int, centre: float) -> Balls:
        """A group's column, or a continuous one's kernel around a `centre` that is not NaN."""
        v = balls(self.V[:, column])
        return v if np.isnan(centre) else np.exp((v - float(centre)) * (v - float(centre)) / -2)
