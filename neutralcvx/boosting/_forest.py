"""The trees that ignore the bounds: LightGBM's own, or the user's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import lightgbm
import numpy as np
from sklearn.frozen import FrozenEstimator

from neutralcvx._scores import probabilities
from neutralcvx._typing import Array, Table
from neutralcvx._validation import warn
from neutralcvx.boosting._text import ModelText

# Without its filter, one binning of the rows serves trees with leaves of any size.
_DEFAULTS = {"verbose": -1, "feature_pre_filter": False}
# What further trees must share with a user's model, to keep its promises.
_INHERITED = ("monotone_constraints", "interaction_constraints", "zero_as_missing")
_MONOTONE = ("monotone_constraints", "monotone_constraint", "monotonic_cst", "mc")


@contextmanager
def explained() -> Iterator[None]:
    """LightGBM's refusals as the ValueErrors that they are."""
    try:
        yield
    except lightgbm.basic.LightGBMError as error:
        raise ValueError(f"LightGBM says: {str(error).strip()}") from None


class TrainingSet(NamedTuple):
    """X, the class positions y, the weights, and the columns' names and categorical ones."""

    X: Table
    y: Array
    weight: Array
    names: list[str] | None
    categorical: list[int]

    def dataset(self, settings: dict[str, Any]) -> lightgbm.Dataset:
        """The rows that have weight. The others would still shape the bins and the leaves."""
        for key in set(_MONOTONE) & set(settings):
            slopes = re.findall(r"-?\d+", str(np.asarray(settings[key]).tolist()))
            # LightGBM would end the whole process.
            if both := [
                j for j, slope in enumerate(slopes) if int(slope) and j in self.categorical
            ]:
                raise ValueError(
                    f"Column {self.names[both[0]] if self.names else both[0]!r} has no order, so "
                    "it cannot have a monotone constraint. Make it an ordered Categorical."
                )
        kept = slice(None) if self.weight.all() else self.weight > 0
        return lightgbm.Dataset(
            self.X[kept],
            self.y[kept],
            weight=self.weight[kept],
            feature_name=self.names or "auto",
            categorical_feature=[*self.categorical],
            params=settings,
            free_raw_data=False,
        )


@dataclass(frozen=True)
class Forest:
    """A plain LightGBM classifier, and the training rows that have weight.

    Attributes
    ----------
    booster : lightgbm.Booster
    text : ModelText
    data : lightgbm.Dataset
    settings : dict
        LightGBM's parameters.
    kept : array of shape (n_rows,)
        Whether each row has weight, and so is in `data`.
    scores : array of shape (n_rows, n_scores)
        Raw scores: one for two classes, and else one for each.
    """

    booster: lightgbm.Booster
    text: ModelText
    data: lightgbm.Dataset
    settings: dict[str, Any]
    kept: Array
    scores: Array

    @classmethod
    @explained()
    def train(cls, rows: TrainingSet, settings: dict[str, Any], n_rounds: int) -> Self:
        """Run LightGBM."""
        n_classes = int(rows.y.max()) + 1
        task = {"objective": "multiclass", "num_class": n_classes}
        settings = (task if n_classes > 2 else {"objective": "binary"}) | _DEFAULTS | settings
        booster = lightgbm.train(settings, data := rows.dataset(settings), n_rounds)
        text = _checked(ModelText.of(booster), n_classes)
        if not booster.feature_importance().any():
            warn(
                "LightGBM made no split, so it predicts the same for every row. The rows may be "
                "too few for min_data_in_leaf, or their weights too small."
            )
        return cls(booster, text, data, settings, rows.weight > 0, raw_scores(booster, rows.X))

    @classmethod
    @explained()
    def adopt(cls, rows: TrainingSet, settings: dict[str, Any], model: Any, classes: Array) -> Self:
        """Take a user's fitted model."""
        booster = read_booster(model)
        text = _checked(ModelText.of(booster), len(classes))
        if (own := np.asarray(getattr(model, "classes_", classes)).tolist()) != classes.tolist():
            raise ValueError(f"init_model has the classes {own}, but y has {classes.tolist()}.")
        names, width = booster.feature_name(), rows.X.shape[1]
        is_named = rows.names is not None and names[0] != "Column_0"
        if len(names) != width or (is_named and names != rows.names):
            raise ValueError(
                f"init_model has the columns {names}, but X has {rows.names or width}. Give X as "
                "it was fitted on."
            )
        if (slopes := settings.get("monotone_constraints")) not in (None, text.slopes or None):
            raise ValueError(f"init_model was not fitted with the monotone_constraints {slopes}.")
        inherited = {name: value for name, value in booster.params.items() if name in _INHERITED}
        settings = _DEFAULTS | inherited | settings
        data = rows._replace(categorical=text.categorical).dataset(settings)
        p, labels = probabilities(scores := raw_scores(booster, rows.X)), np.eye(len(own))[rows.y]
        if np.trace(np.cov(p.T, labels.T, aweights=rows.weight), offset=len(own)) < -1e-3:
            warn(f"init_model is worse than chance. Are its classes {own}, in that order?")
        return cls(booster, text, data, settings, rows.weight > 0, scores)

    @property
    def can_split(self) -> bool:
        """Whether any column varies. LightGBM refuses a custom objective otherwise."""
        data = self.data.construct()
        return any(data.feature_num_bin(j) > 1 for j in range(data.num_feature()))


def raw_scores(booster: lightgbm.Booster, X: Table, **options: Any) -> Array:
    """Of shape (n_rows, n_scores)."""
    return np.reshape(booster.predict(X, raw_score=True, **options), (X.shape[0], -1))


def read_booster(model: Any) -> lightgbm.Booster:
    """A copy of the booster of a user's fitted model, with the parameters that it had."""
    inner = model.estimator if isinstance(model, FrozenEstimator) else model
    if isinstance(inner, lightgbm.LGBMClassifier) and not inner.__sklearn_is_fitted__():
        raise ValueError(
            "init_model is not fitted. Cloning, as in a search, forgets a fit: pass the model's "
            "booster_, or wrap it in sklearn.frozen.FrozenEstimator."
        )
    if not isinstance(booster := getattr(inner, "booster_", inner), lightgbm.Booster):
        raise ValueError(
            f"init_model must be a lightgbm.Booster or a fitted LGBMClassifier; got {model!r}."
        )
    return lightgbm.Booster(model_str=booster.model_to_string())


def _checked(text: ModelText, n_classes: int) -> ModelText:
    """Refuse a model whose probabilities are not the softmax of a sum of constant leaves."""
    wanted = f"multiclass num_class:{n_classes}" if n_classes > 2 else "binary sigmoid:1"
    if (objective := text.field("objective")) != wanted:
        raise ValueError(
            f"For {n_classes} classes LightGBM's objective must be {wanted!r}; got {objective!r}."
        )
    if text.field("average_output") is not None or any("is_linear=1" in t for t in text.trees):
        raise ValueError("LightGBM's boosting='rf' and linear_tree are not supported.")
    return text
