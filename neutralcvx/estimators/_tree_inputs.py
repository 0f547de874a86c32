"""Rows as LightGBM takes them: numbers with gaps, codes for categories, and weights near 1."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype, is_numeric_dtype, is_string_dtype
from scipy import sparse
from sklearn.utils import check_array

from neutralcvx._typing import Array, Table
from neutralcvx._validation import list_some, warn
from neutralcvx.exceptions import InputError
from neutralcvx.problems import INPUT_CHECKS

# As floats, whole numbers beyond 2**53 would no longer be distinct codes.
ARRAY_CHECKS = INPUT_CHECKS | {"dtype": [*INPUT_CHECKS["dtype"], np.int64, np.uint64]}
# LightGBM's own codes are never negative, and each split stores a bit for all up to its largest.
_CODES = pd.RangeIndex(100_000)
_MOST_REPEATS = 1e6  # of one row, that a weight can stand for


@dataclass(frozen=True)
class TreeInputs:
    """The columns of X that hold categories, by their positions.

    Attributes
    ----------
    names : list or None
        Of all columns, if X was a DataFrame.
    categories : dict of int to list
        LightGBM gets each value's place in its list, as from a booster with this
        `pandas_categorical`. Numbers that it can take as codes have no list and stay as they are,
        so that the booster takes them too.
    unordered : list of int
        Those that are split as sets. Ordered ones are split as numbers.
    coded : tuple of int
        Those of plain numbers, which an array can hold as well as a DataFrame.
    """

    names: list[Any] | None
    categories: dict[int, list[Any]]
    unordered: list[int]
    coded: tuple[int, ...] = ()

    @classmethod
    def of(cls, X: Table, categorical_feature: Any, known: list[list[Any]] | None = None) -> Self:
        """The categories that occur in X, or those `known` to a model that was fitted before."""
        names, width = X.columns.tolist() if isinstance(X, pd.DataFrame) else None, X.shape[1]
        listed = [] if categorical_feature is None else categorical_feature
        declared = {
            _position("categorical_feature", one, names, width)
            for one in np.atleast_1d(np.array(listed, dtype=object))
        }
        kinds, coded = {}, []
        for position in sorted(declared) if names is None else range(width):
            column = _column(X, position)
            if isinstance(column.dtype, pd.CategoricalDtype):
                kinds[position] = column.dtype
            elif is_string_dtype(column.dtype) and not _holds_numbers(column):
                kinds[position] = column.astype("category").dtype
                if known is None and position not in declared:
                    _refuse_identifier(column)
            elif position in declared:
                coded.append(position)
                if not (column.isna() | column.isin(_CODES)).all():
                    kinds[position] = column.astype("category").dtype
        if known is not None:
            return cls._like(known, names, list(kinds), sorted(declared), coded)
        categories = {position: kind.categories.tolist() for position, kind in kinds.items()}
        for position, values in categories.items():
            if odd := [value for value in values if not isinstance(value, str | int | float)]:
                raise InputError(
                    f"LightGBM cannot store the category {odd[0]!r} of column "
                    f"{_column(X, position).name!r}. Rename its categories to text.",
                    "X",
                )
        unordered = declared | {position for position, kind in kinds.items() if not kind.ordered}
        return cls(names, categories, sorted(unordered), tuple(coded))

    @classmethod
    def _like(
        cls,
        known: list[list[Any]],
        names: list[Any] | None,
        listed: list[int],
        declared: list[int],
        coded: list[int],
    ) -> Self:
        """A model has its lists in the order of their columns, but not which columns those are."""
        typed = {*listed} - {*coded}
        for positions in typed, {*listed}, {*listed, *coded}:
            if len(positions) == len(known):
                categories = dict(zip(sorted(positions), known, strict=True))
                return cls(names, categories, declared, tuple(sorted(positions - typed)))
        raise InputError(
            f"init_model was fitted on {len(known)} categorical or text columns, but X has "
            f"{len(typed)}. X must be a DataFrame with the same ones.",
            "init_model",
        )

    @property
    def needs_frame(self) -> bool:
        """Whether there are categories, which an array could hold as they are or as codes."""
        return not set(self.categories) <= set(self.coded)

    def encode(self, X: Table) -> Any:
        """A DataFrame, array or sparse matrix as floats. A missing or new category becomes NaN."""
        if isinstance(X, pd.DataFrame):
            numbers = np.empty(X.shape)
            for position in range(X.shape[1]):
                numbers[:, position] = self._numbers(X, position)
            return check_array(numbers, input_name="X", **INPUT_CHECKS)
        # LightGBM takes no csr_array, and would round whole numbers to float32.
        numbers = sparse.csr_matrix(X) if sparse.issparse(X) else X
        numbers = numbers if X.dtype.kind == "f" else numbers.astype(float)
        if not self.coded:
            return numbers
        codes = np.column_stack([self._numbers(X, position) for position in self.coded])
        order = np.arange(X.shape[1])
        order[[*self.coded]] = X.shape[1] + np.arange(len(self.coded))
        if sparse.issparse(X):
            return sparse.hstack([numbers, sparse.csr_matrix(codes)], format="csr")[:, order]
        return np.hstack([numbers, codes])[:, order]

    def _numbers(self, X: Table, position: int) -> Array:
        column = _column(X, position)
        if position in self.categories:
            return _places(column, self.categories[position])
        if not _holds_numbers(column):
            raise InputError(
                f"Column {column.name!r} of X holds {column.dtype}, and not numbers.", "X"
            )
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
        if position in self.coded:  # LightGBM would take 1.5 for the category 1
            return np.where(np.isin(numbers, _CODES), numbers, np.nan)
        return numbers

    def slopes(self, declared: Any, width: int) -> list[int] | None:
        """Each column's monotone constraint, from a list of all, a dict of some, or None."""
        if declared is None:
            return None
        slopes = [0] * width if isinstance(declared, Mapping) else np.ravel(declared).tolist()
        for column, slope in declared.items() if isinstance(declared, Mapping) else ():
            slopes[_position("monotone_constraints", column, self.names, width)] = slope
        if len(slopes) != width or not set(slopes) <= {-1, 0, 1}:
            raise InputError(
                f"monotone_constraints must be 1, -1 or 0 for each of the {width} columns, or a "
                f"dict of some; got {declared!r}.",
                "monotone_constraints",
            )
        return [int(slope) for slope in slopes]


def in_rows(weight: Array) -> Array:
    """Weights in units of one row, for which the penalties and LightGBM's limits are meant.

    Whole multiples of the least weight count repeated rows. Otherwise the mean is one row.
    """
    positive = weight[weight > 0]
    if positive.max() / _MOST_REPEATS <= positive.min():
        counts = weight / positive.min()
        if np.abs(counts - counts.round()).max() < 1e-4:
            return counts.round()
    return weight / positive.mean()


def _position(option: str, column: Any, names: list[Any] | None, width: int) -> int:
    if names and column in names:
        return names.index(column)
    if isinstance(column, Integral) and 0 <= int(column) < width:
        return int(column)
    raise InputError(f"{option} names the column {column!r}, which X does not have.", option)


def _column(X: Table, position: int) -> pd.Series:
    """One column under its name. Arrow's dictionaries become pandas' categories."""
    if not isinstance(X, pd.DataFrame):
        values = X[:, [position]]
        return pd.Series(
            np.ravel(values.toarray() if sparse.issparse(X) else values), name=position
        )
    column = X.iloc[:, position]
    if isinstance(getattr(column.dtype, "pyarrow_dtype", None), pa.DictionaryType):
        return pa.array(column).to_pandas().rename(column.name)
    return column


def _places(column: pd.Series, categories: list[Any]) -> Array:
    """Each value's place among the categories, or NaN."""
    places = pd.Index(categories).get_indexer(column)
    if (places < 0).all() and len(values := column.dropna().unique()):
        texts = [{isinstance(one, str) for one in some} for some in (values, categories)]
        if categories and set.isdisjoint(*texts):
            raise InputError(
                f"Column {column.name!r} holds {list_some(values.tolist())}, but the model knows "
                f"{list_some(categories)}. Give text as text, and numbers as numbers.",
                "X",
            )
        if len(values) > 1:
            warn(
                f"No value of column {column.name!r} is a category that the model knows, such as "
                f"{list_some(categories)}. All count as missing.",
                "X",
            )
    return np.where(places < 0, np.nan, places)


def _refuse_identifier(column: pd.Series) -> None:
    """Text that is mostly unique teaches nothing, and would be stored in the model."""
    if (count := column.nunique()) > max(len(column) / 2, 50):
        raise InputError(
            f"Column {column.name!r} has {count:,} different texts in {len(column):,} rows. Drop "
            "it if it identifies rows, convert it if it holds numbers, or name it in "
            "categorical_feature if they are categories.",
            "X",
        )


def _holds_numbers(column: pd.Series) -> bool:
    """Also as objects, and with any kind of gap."""
    kinds = "integer", "floating", "mixed-integer-float", "decimal", "boolean"
    return is_numeric_dtype(column) or infer_dtype(column) in kinds or column.isna().all()
