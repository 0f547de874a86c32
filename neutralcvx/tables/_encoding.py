"""Numbers and categories as a matrix, and that matrix's coefficients back in the table's units."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from neutralcvx._typing import Array, Table
from neutralcvx.io import CategoryInput, NumberInput, Predictor, TableModel

MAX_LEVELS = 100
_SMALL_MATRIX = 10**7  # entries
_SPARSE_DENSITY = 0.2


class Encoding:
    """Standardised numbers with missing cells at the mean, then one column for each category.

    The indicator of a category that most rows have is shifted by −1, which makes it mostly zeros.
    The intercept absorbs that, so the fit is the same as with plain indicators, and faster.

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
        self.order = list(inputs.columns)
        numbers = inputs.select_dtypes("number")
        self.numeric = list(numbers.columns)
        values = np.ma.masked_invalid(numbers.to_numpy(dtype=float))
        self.mean = np.ma.filled(np.ma.average(values, axis=0, weights=weight), 0.0)
        variance = np.ma.filled(np.ma.average((values - self.mean) ** 2, 0, weight), 0.0)
        varies = np.ma.filled(values.max(axis=0) > values.min(axis=0), False)
        self.scale = np.where(varies, np.sqrt(variance), 1.0)
        self.levels: dict[str, pd.Index] = {}
        self.majority: dict[str, int] = {}
        for name in inputs.select_dtypes("category").columns:
            labels = inputs[name].cat
            uses = np.bincount(labels.codes, weight)
            commonest = np.argsort(-uses, kind="stable")[: min(max_levels, np.count_nonzero(uses))]
            self.levels[name] = labels.categories[np.sort(commonest)]
            if 2 * uses.max() > uses.sum():
                self.majority[name] = int(np.count_nonzero(commonest < uses.argmax()))
        self.width = len(self.numeric) + sum(map(len, self.levels.values()))

    @property
    def names(self) -> list[str]:
        """What each column of `transform` stands for."""
        return self.numeric + [f"{name} = {x}" for name, kept in self.levels.items() for x in kept]

    def transform(self, inputs: pd.DataFrame) -> Table:
        """The matrix, of shape (n_rows, width); sparse if it is large and mostly zeros."""
        numbers = np.nan_to_num((inputs[self.numeric].to_numpy(float) - self.mean) / self.scale)
        blocks = [self._indicators(name, inputs[name].cat) for name in self.levels]
        is_large = len(inputs) * self.width > _SMALL_MATRIX
        if is_large and len(self.order) < _SPARSE_DENSITY * self.width:
            return sparse.hstack([sparse.csr_array(numbers), *blocks], format="csr")
        return np.ascontiguousarray(np.hstack([numbers, *(block.toarray() for block in blocks)]))

    def _indicators(self, name: str, labels: Any) -> sparse.csr_array:
        # A row for each category, and a last one for those that were not kept.
        rows = sparse.eye_array(len(self.levels[name]) + 1, len(self.levels[name]), format="lil")
        if name in self.majority:
            rows[:, [self.majority[name]]] = rows[:, [self.majority[name]]].toarray() - 1
        return rows.tocsr()[self._positions(name, labels)]

    def _positions(self, name: str, labels: Any) -> Array:
        """Each row's position among the categories that were kept, or −1."""
        return self.levels[name].get_indexer(labels.categories)[labels.codes]

    def model(self, estimator: Any, **facts: Any) -> Predictor:
        """The model of an estimator that was fitted on `transform`, with its other fields."""
        inputs, intercept = self.in_table_units(estimator.coef_, estimator.intercept_)
        return TableModel(intercept=intercept, inputs=inputs, **facts)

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
            if name in self.majority:
                intercept = intercept - block[self.majority[name]]
        return [inputs[name] for name in self.order], (intercept - self.mean @ slopes).tolist()
