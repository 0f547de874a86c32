"""The encoding that every study applies to the loaders' tables."""

from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def make_encoder() -> ColumnTransformer:
    """A transformer that standardises a DataFrame's numbers and one-hot encodes the rest.

    Every level is kept, an unseen level becomes zeros, and the output is dense.
    """
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer(
        [
            ("numbers", StandardScaler(), make_column_selector(dtype_include="number")),
            ("categories", one_hot, make_column_selector(dtype_exclude="number")),
        ],
        verbose_feature_names_out=False,
    )
