"""A table as LightGBM takes it: numbers with gaps, and codes for categories."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype, is_string_dtype
from sklearn.utils import check_array

from neutralcvx._typing import Array, Table
from neutralcvx._validation import as_pandas, list_some, warn
from neutralcvx.problems import INPUT_CHECKS

_UNNAMEABLE = re.compile(r'[\s",:\[\]{}]')  # LightGBM refuses these in a name, or replaces them


@dataclass(frozen=True)
class TreeInputs:
    """The categories of a DataFrame's categorical and text columns, by their positions.

    The codes are those that a LightGBM booster with this `pandas_categorical` gives.

    Attributes
    ----------
    names : list or None
        Of all columns, if X was a DataFrame.
    categories : dict of int to list
    unordered : list of int
        The positions of those that are split as sets. Ordered ones are split as numbers.
    """

    names: list[Any] | None
    categories: dict[int, list[Any]]
    unordered: list[int]

    @classmethod
    def of(cls, X: Table, known: list[list[Any]] | None = None) -> Self:
        """The categories that occur in X, or those `known` to a model that was fitted before."""
        if not isinstance(frame := as_pandas(X), pd.DataFrame):
            if known:
                raise ValueError("init_model has categorical columns, so X must be a DataFrame.")
            return cls(None, {}, [])
        kinds = {
            position: column.astype("category").dtype
            for position, (_, column) in enumerate(frame.items())
            if isinstance(column.dtype, pd.CategoricalDtype)
            or (is_string_dtype(column.dtype) and not _holds_numbers(column))
        }
        lists = [kind.categories.tolist() for kind in kinds.values()] if known is None else known
        if len(lists) != len(kinds):
            raise ValueError(
                f"init_model was fitted on {len(lists)} categorical or text columns, but X has "
                f"{len(kinds)}."
            )
        for position, values in zip(kinds, lists, strict=True):
            if odd := [value for value in values if not isinstance(value, str | int | float)]:
                raise ValueError(
                    f"LightGBM cannot store the category {odd[0]!r} of column "
                    f"{frame.columns[position]!r}. Rename its categories to text."
                )
            if len(values) > max(len(frame) / 2, 50):
                warn(
                    f"Column {frame.columns[position]!r} is read as {len(values):,} categories, "
                    "which are too rare to learn from and are stored in the model. Drop it if it "
                    "identifies rows, or convert it if it holds numbers."
                )
        unordered = [position for position, kind in kinds.items() if not kind.ordered]
        return cls(frame.columns.tolist(), dict(zip(kinds, lists, strict=True)), unordered)

    def encode(self, X: Table) -> Array:
        """A DataFrame as floats. A category that is missing or new becomes NaN."""
        frame = as_pandas(X)
        numbers = np.empty(frame.shape)
        for position, (name, column) in enumerate(frame.items()):
            if position in self.categories:
                codes = pd.Index(self.categories[position]).get_indexer(column)
                numbers[:, position] = np.where(codes < 0, np.nan, codes)
                if (codes < 0).all() and column.nunique() > 1:
                    warn(
                        f"No value of column {name!r} is a category that the model knows, such as "
                        f"{list_some(self.categories[position])}. All count as missing."
                    )
            elif _holds_numbers(column):
                numbers[:, position] = column.to_numpy(dtype=float, na_value=np.nan)
            else:
                raise ValueError(f"Column {name!r} of X holds {column.dtype}, and not numbers.")
        return check_array(numbers, input_name="X", **INPUT_CHECKS)

    @property
    def booster_names(self) -> list[str] | None:
        """The names as LightGBM allows them; numbered, where that makes two the same."""
        if self.names is None:
            return None
        names = [_UNNAMEABLE.sub("_", str(name)) or "_" for name in self.names]
        counts = Counter(names)
        return [name if counts[name] == 1 else f"{name}_{j}" for j, name in enumerate(names)]

    def categorical(self, declared: Any, width: int) -> list[int]:
        """The positions of the columns that are split as sets, with those `declared` to be."""
        declared = [] if declared is None else np.atleast_1d(np.array(declared, dtype=object))
        found = {self._position("categorical_feature", one, width) for one in declared}
        return sorted({*self.unordered, *found})

    def slopes(self, declared: Any, width: int) -> list[int]:
        """Each column's monotone constraint, from a list of all or a dict of some."""
        slopes = [0] * width if isinstance(declared, Mapping) else np.ravel(declared).tolist()
        for column, slope in declared.items() if isinstance(declared, Mapping) else ():
            slopes[self._position("monotone_constraints", column, width)] = slope
        if len(slopes) != width or not set(slopes) <= {-1, 0, 1}:
            raise ValueError(
                f"monotone_constraints must be 1, -1 or 0 for each of the {width} columns, or a "
                f"dict of some; got {declared!r}."
            )
        return [int(slope) for slope in slopes]

    def _position(self, option: str, column: Any, width: int) -> int:
        if column in (self.names or ()):
            return (self.names or []).index(column)
        if isinstance(column, Integral) and 0 <= int(column) < width:
            return int(column)
        raise ValueError(f"{option} names the column {column!r}, which X does not have.")


def _holds_numbers(column: pd.Series) -> bool:
    """Also as objects, and with any kind of gap."""
    kinds = "integer", "floating", "mixed-integer-float", "decimal", "boolean"
    return is_numeric_dtype(column) or infer_dtype(column) in kinds or column.isna().all()
