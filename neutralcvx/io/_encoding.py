"""Numbers and categories as a matrix, and that matrix's coefficients back in the table's units."""

import numpy as np
import pandas as pd
from scipy import sparse

from neutralcvx._typing import Array, Table
from neutralcvx.io._model import CategoryInput, NumberInput

MAX_LEVELS = 100
_SMALL_MATRIX = 10**7  # entries
_SPARSE_DENSITY = 0.2


class Encoding:
    """Standardised numbers with missing cells at the mean, then one column for each category.

    Parameters
    ----------
    inputs : DataFrame
        The training rows: numbers with NaN, and categories.
    weight : array of shape (n_rows,), optional
    max_levels : int
        A column keeps this many of its commonest categories. The others are encoded as zeros.
    """

    def __init__(
        self, inputs: pd.DataFrame, weight: Array | None = None, *, max_levels: int = MAX_LEVELS
    ) -> None:
        self.order = list(inputs)
        numbers = inputs.select_dtypes("number")
        self.numeric = list(numbers)
        values = np.ma.masked_invalid(numbers.to_numpy(dtype=float))
        self.mean = np.ma.average(values, axis=0, weights=weight).filled(0.0)
        variance = np.ma.average((values - self.mean) ** 2, axis=0, weights=weight).filled(0.0)
        varies = np.ma.filled(values.max(axis=0) > values.min(axis=0), False)
        self.scale = np.where(varies, np.sqrt(variance), 1.0)
        self.levels: dict[str, pd.Index] = {}
        for name in inputs.select_dtypes("category"):
            labels = inputs[name].cat
            uses = np.bincount(labels.codes, weight)
            commonest = np.argsort(-uses, kind="stable")[: min(max_levels, np.count_nonzero(uses))]
            self.levels[str(name)] = labels.categories[np.sort(commonest)]
        self.width = len(self.numeric) + sum(map(len, self.levels.values()))

    def transform(self, inputs: pd.DataFrame) -> Table:
        """The matrix, of shape (n_rows, width); sparse if it is large and mostly zeros."""
        numbers = np.nan_to_num((inputs[self.numeric].to_numpy(float) - self.mean) / self.scale)
        blocks = []
        for name, levels in self.levels.items():
            position = levels.get_indexer(inputs[name].cat.categories)[inputs[name].cat.codes]
            rows = np.flatnonzero(position >= 0).astype(np.int32)
            entries = (np.ones(len(rows)), (rows, position[rows].astype(np.int32)))
            blocks.append(sparse.csr_array(entries, shape=(len(inputs), len(levels))))
        is_large = len(inputs) * self.width > _SMALL_MATRIX
        if is_large and len(self.order) < _SPARSE_DENSITY * self.width:
            return sparse.hstack([sparse.csr_array(numbers), *blocks], format="csr")
        return np.ascontiguousarray(np.hstack([numbers, *(block.toarray() for block in blocks)]))

    def in_table_units(
        self, coef: Array, intercept: Array | float
    ) -> tuple[list[NumberInput | CategoryInput], list[float]]:
        """The inputs and intercept of a `TableModel`, from an estimator fitted on `transform`."""
        sizes = [len(self.numeric), *map(len, self.levels.values())]
        slopes, *blocks = np.split(np.atleast_2d(coef).T, np.cumsum(sizes)[:-1])
        slopes = slopes / self.scale[:, None]
        inputs: dict[str, NumberInput | CategoryInput] = {
            name: NumberInput(name=name, fill=float(mean), coef=slope.tolist())
            for name, mean, slope in zip(self.numeric, self.mean, slopes, strict=True)
        }
        for (name, levels), block in zip(self.levels.items(), blocks, strict=True):
            by_level = dict(zip(levels, block.tolist(), strict=True))
            inputs[name] = CategoryInput(name=name, levels=by_level, other=[0.0] * block.shape[1])
        return [inputs[name] for name in self.order], (intercept - self.mean @ slopes).tolist()
