"""The encoding that every study applies to the loaders' tables."""

from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from neutralcvx._typing import Table
from neutralcvx._validation import as_pandas


class _Selector(make_column_selector):
    """scikit-learn's selector, which takes only pandas' frames, for any library's."""

    def __call__(self, frame: Table) -> list[str]:
        return super().__call__(as_pandas(frame))


def make_encoder() -> ColumnTransformer:
    """A transformer that standardises a DataFrame's numbers and one-hot encodes the rest.

    Every level is kept, an unseen level becomes zeros, and the output is a dense array, whatever
    scikit-learn's global `transform_output`. For a DataFrame, call its `set_output`.
    """
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer(
        [
            ("numbers", StandardScaler(), _Selector(dtype_include="number")),
            ("categories", one_hot, _Selector(dtype_exclude="number")),
        ],
        verbose_feature_names_out=False,
    ).set_output(transform="default")
