"""The trees that ignore the bounds: LightGBM's own, or the user's."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self

import lightgbm
import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state

from neutralcvx._scores import probabilities
from neutralcvx._typing import Array, Table
from neutralcvx._validation import warn
from neutralcvx.boosting._settings import beside_init_model, for_new_forest
from neutralcvx.boosting._text import ModelText
from neutralcvx.exceptions import InputError

# Without its filter, one binning of the rows serves trees with leaves of any size.
_DEFAULTS = {"verbosity": -1, "feature_pre_filter": False}
# What further trees must share with a user's model, to keep its promises.
_INHERITED = ("monotone_constraints", "interaction_constraints", "zero_as_missing")
_UNNAMEABLE = re.compile(
    r'[\s\0",:\[\]{}]'
)  # LightGBM refuses these in a name, or may replace them


@contextmanager
def explained() -> Iterator[None]:
    """LightGBM's refusals as the ValueErrors that they are."""
    try:
        yield
    except lightgbm.basic.LightGBMError as error:
        raise InputError(f"LightGBM says: {str(error).strip()}", "params") from None


class TrainingSet(NamedTuple):
    """What LightGBM learns from.

    Attributes
    ----------
    X, y, weight
        Numbers with gaps, the position of each row's class, and weights in units of one row.
    names : list or None
        Of the columns, as the user has them.
    categorical : list of int
        The positions of the columns that are split as sets.
    slopes : list of int or None
        Each column's monotone constraint, if any were stated.
    random_state : int, RandomState or None
    """

    X: Table
    y: Array
    weight: Array
    names: list[Any] | None
    categorical: list[int]
    slopes: list[int] | None
    random_state: Any

    def name(self, position: int) -> str:
        """A column, for a message."""
        return f"Column {self.names[position] if self.names else position!r}"

    def defaults(self) -> dict[str, Any]:
        """The settings that every tree starts from. A whole `random_state` is LightGBM's seed."""
        seed = self.random_state
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        return _DEFAULTS | {"seed": int(seed) % 2**31}

    def dataset(self, settings: dict[str, Any]) -> lightgbm.Dataset:
        """The rows that have weight. The others would still shape the bins and the leaves."""
        slopes = settings.get("monotone_constraints")
        if both := [j for j in self.categorical if slopes and slopes[j]]:
            raise InputError(  # where LightGBM would end the whole process
                f"{self.name(both[0])} has no order, so it cannot have a monotone constraint. "
                "Make it an ordered Categorical.",
                "monotone_constraints",
            )
        kept = slice(None) if self.weight.all() else self.weight > 0
        return lightgbm.Dataset(
            self.X[kept],
            self.y[kept],
            weight=self.weight[kept],
            feature_name=_nameable(self.names) if self.names else "auto",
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
    def train(cls, rows: TrainingSet, params: Any, n_rounds: int) -> Self:
        """Run LightGBM with a user's `params`."""
        n_classes, slopes = int(rows.y.max()) + 1, rows.slopes or [0] * rows.X.shape[1]
        task = {"objective": "multiclass", "num_class": n_classes}
        settings = (task if n_classes > 2 else {"objective": "binary"}) | rows.defaults()
        settings |= for_new_forest(params, n_classes, slopes)
        if any(slopes):
            settings["monotone_constraints"] = slopes
        booster = lightgbm.train(settings, data := rows.dataset(settings), n_rounds)
        if not booster.feature_importance().any():
            warn(
                "LightGBM made no split, so it predicts the same for every row. No column varies, "
                "or the rows are too few for min_data_in_leaf and the other limits in params.",
                "X",
            )
        scores = raw_scores(booster, rows.X)
        return cls(booster, ModelText.of(booster), data, settings, rows.weight > 0, scores)

    @classmethod
    @explained()
    def adopt(cls, rows: TrainingSet, params: Any, model: Any, classes: Array) -> Self:
        """Take a user's fitted model."""
        booster = read_booster(model)
        text = _checked(ModelText.of(booster), len(classes))
        if (own := np.asarray(getattr(model, "classes_", classes)).tolist()) != classes.tolist():
            raise InputError(
                f"init_model has the classes {own}, but y has {classes.tolist()}.", "init_model"
            )
        _check_columns(rows, booster, text)
        inherited = {name: value for name, value in booster.params.items() if name in _INHERITED}
        settings = rows.defaults() | inherited | beside_init_model(params)
        categorical = sorted({*text.categorical, *rows.categorical})
        data = rows._replace(categorical=categorical).dataset(settings)
        if _is_worse_than_chance(probabilities(scores := raw_scores(booster, rows.X)), rows):
            raise InputError(
                f"init_model is clearly worse than chance. Its classes must be {own}, in that "
                "order: label y as it was labelled for that model.",
                "init_model",
            )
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
        raise InputError(
            "init_model is not fitted. Cloning, as in a search, forgets a fit: pass the model's "
            "booster_, or wrap it in sklearn.frozen.FrozenEstimator.",
            "init_model",
        )
    if not isinstance(booster := getattr(inner, "booster_", inner), lightgbm.Booster):
        raise InputError(
            f"init_model must be a lightgbm.Booster or a fitted LGBMClassifier; got {model!r}.",
            "init_model",
        )
    return lightgbm.Booster(model_str=booster.model_to_string())


def _checked(text: ModelText, n_classes: int) -> ModelText:
    """Refuse a model whose probabilities are not the softmax of a sum of constant leaves."""
    wanted = f"multiclass num_class:{n_classes}" if n_classes > 2 else "binary sigmoid:1"
    if (objective := text.field("objective")) != wanted:
        raise InputError(
            f"With {n_classes} classes init_model needs objective {wanted!r}; got {objective!r}.",
            "init_model",
        )
    if text.field("average_output") is not None or any("is_linear=1" in t for t in text.trees):
        raise InputError(
            "init_model must be fitted without boosting='rf' and linear_tree.", "init_model"
        )
    return text


def _check_columns(rows: TrainingSet, booster: lightgbm.Booster, text: ModelText) -> None:
    """Refuse columns, and what is stated of them, that are unlike those of a user's model."""
    names, settings = booster.feature_name(), booster.params
    width, given = rows.X.shape[1], None if names[0] == "Column_0" else rows.names
    if len(names) != width or (given and _nameable(names) != _nameable(given)):
        raise InputError(
            f"init_model has the columns {names}, but X has {rows.names or width}. Give X as "
            "it was fitted on.",
            "init_model",
        )
    if rows.slopes not in (None, text.slopes or [0] * width):
        raise InputError(
            f"init_model was not fitted with the monotone_constraints {rows.slopes}.", "init_model"
        )
    is_loose = settings.get("monotone_constraints_method", "basic") != "basic"
    if any(rows.slopes or ()) and (is_loose or settings.get("path_smooth")):
        raise InputError(
            "init_model may break its monotone_constraints. Fit it with "
            "monotone_constraints_method='basic' and without path_smooth.",
            "init_model",
        )
    if both := [j for j in rows.categorical if j in text.numeric]:
        raise InputError(
            f"{rows.name(both[0])} is a number to init_model. Leave it out of categorical_feature.",
            "categorical_feature",
        )


def _is_worse_than_chance(p: Array, rows: TrainingSet) -> bool:
    """Whether the covariance of p with the labels is over three standard errors below 0."""
    share, labels = rows.weight / rows.weight.sum(), np.eye(p.shape[1])[rows.y]
    products = ((p - share @ p) * (labels - share @ labels)).sum(axis=1)
    covariance = share @ products
    return covariance < -3 * np.linalg.norm(share * (products - covariance)) - 1e-12


def _nameable(names: list[Any]) -> list[str]:
    """The names as LightGBM allows them; numbered, where that makes two the same."""
    plain = [_UNNAMEABLE.sub("_", str(name)) or "_" for name in names]
    counts = Counter(plain)
    return [name if counts[name] == 1 else f"{name}_{j}" for j, name in enumerate(plain)]
