"""From the options of the command line to an estimator and the arguments of its `fit`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Bunch

from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_choice, check_number, warn
from neutralcvx.estimators import NeutralLinearRegression, NeutralLogisticRegression
from neutralcvx.io import quote
from neutralcvx.studies import viewpoint_classifier
from neutralcvx.tables._data import TableData
from neutralcvx.tables._encoding import MAX_LEVELS, Encoding
from neutralcvx.tables._roles import Declared
from neutralcvx.viewpoints import Viewpoints

MAX_COEFFICIENTS = 200_000
_NEWTON_COEFFICIENTS = 1000
_OPTIONS = {
    "classification": ("C", "constrain", "threshold", "min_ratio"),
    "regression": ("alpha", "target_noise"),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The model's options, as in `neutralcvx fit`. None is the estimator's default."""

    viewpoint_model: str | None = None
    viewpoint_noise: Sequence[float] = ()
    constrain: str | None = None
    threshold: float | None = None
    min_ratio: float | None = None
    C: float | None = None
    alpha: float | None = None
    target_noise: float | None = None
    max_levels: int = MAX_LEVELS

    def estimator(self, data: TableData, **options: Any) -> Any:
        """An unfitted estimator, with `options` as further parameters."""
        for task, names in _OPTIONS.items():
            given = {name: value for name in names if (value := getattr(self, name)) is not None}
            if given and task != data.task:
                flag = "--" + next(iter(given)).replace("_", "-")
                raise ValueError(
                    f"{flag} applies to {task}, but the task for {data.target!r} is {data.task}. "
                    "Leave it out, or set --task."
                )
            options = given | options
        options = {name: value for name, value in options.items() if value is not None}
        if "eta" in options:
            check_number("eta", options["eta"])  # a model file cannot record ∞
        kind = NeutralLogisticRegression if data.classes else NeutralLinearRegression
        return kind(**options, **self._viewpoint_options(data))

    def _viewpoint_options(self, data: TableData) -> dict[str, Any]:
        noise = self.noise_by_name(data.viewpoints)
        if data.viewpoints[0].kind == "probabilities":
            if self.viewpoint_model is not None:
                raise ValueError("--sensitive-proba is a model's output: drop --viewpoint-model.")
            return {}
        named = {_alias(one, data): one for one in data.viewpoints}
        entries = [(alias, self._model_of(one, data), [one.name]) for alias, one in named.items()]
        by_alias = {alias: noise[one.name] for alias, one in named.items() if one.name in noise}
        return {"viewpoint": Viewpoints(entries), "viewpoint_noise": by_alias or None}

    def noise_by_name(self, viewpoints: list[Declared]) -> dict[str, float]:
        """The noise of each continuous viewpoint, if it was given."""
        names = [one.name for one in viewpoints if one.kind == "continuous"]
        if self.viewpoint_noise and len(self.viewpoint_noise) != len(names):
            raise ValueError(
                "Give --viewpoint-noise once for each --sensitive-continuous column, in the same "
                f"order; got {len(self.viewpoint_noise)} for {len(names)}."
            )
        return dict(zip(names, self.viewpoint_noise, strict=False))

    def is_modelled(self, viewpoint: Declared) -> bool:
        """Whether the constraint uses a model of the viewpoint, and not its columns."""
        return viewpoint.kind == "continuous" or self.viewpoint_model is not None

    def _model_of(self, viewpoint: Declared, data: TableData) -> Any:
        if not self.is_modelled(viewpoint):
            return None
        choice, is_continuous = self.viewpoint_model or "linear", viewpoint.kind == "continuous"
        check_choice("--viewpoint-model", choice, ("linear", "boosting"))
        if choice == "boosting":
            trees = (
                HistGradientBoostingRegressor if is_continuous else HistGradientBoostingClassifier
            )
            return make_pipeline(FunctionTransformer(_dense), trees(random_state=0))
        if is_continuous:
            return Ridge(tol=1e-8)
        n_scores = max(data.values[viewpoint.name].nunique() - 1, 1)
        if n_scores * self.encoding(data).width <= _NEWTON_COEFFICIENTS:
            return viewpoint_classifier()
        return viewpoint_classifier().set_params(solver="newton-cg", tol=1e-6)

    def encoding(self, data: TableData, rows: Array | slice = slice(None)) -> Encoding:
        """The encoding that these rows give."""
        weight = None if data.weight is None else data.weight[rows]
        return Encoding(data.inputs.frame.iloc[rows], weight, max_levels=self.max_levels)

    def design(self, data: TableData, rows: Array) -> Bunch:
        """For training on these rows: the `encoding`, `X`, `y`, and the `keywords` of `fit`."""
        encoding = self.encoding(data, rows)
        size = encoding.width * (len(data.classes) if len(data.classes) > 2 else 1)
        if size > MAX_COEFFICIENTS:
            raise ValueError(
                f"The model would have {size:,} coefficients; the limit is {MAX_COEFFICIENTS:,}. "
                "Lower --max-levels, or leave columns out with --ignore."
            )
        frame = data.inputs.frame
        pooled = [name for name in encoding.levels if frame[name].nunique() > self.max_levels]
        if pooled:
            warn(
                f"Only the {self.max_levels} commonest categories of {quote(pooled)} have a "
                "coefficient; the others count as one. See --max-levels."
            )
        keywords: dict[str, Any] = {"sample_weight": data.weight_of(rows)}
        first = data.viewpoints[0]
        if first.kind == "probabilities":
            keywords["sensitive_proba"] = data.values[first.name].iloc[rows]
        else:
            keywords["sensitive_features"] = pd.DataFrame(data.values).iloc[rows]
        X = encoding.transform(frame.iloc[rows])
        return Bunch(encoding=encoding, X=X, y=data.y[rows], keywords=keywords)


def fitted_noise(estimator: Any, data: TableData) -> dict[str, float]:
    """The noise that a fitted estimator uses for each continuous viewpoint."""
    continuous = [one for one in data.viewpoints if one.kind == "continuous"]
    return {one.name: estimator.viewpoint_noise_[_alias(one, data)] for one in continuous}


def _alias(viewpoint: Declared, data: TableData) -> str:
    """The viewpoint's name, unless `Viewpoints` would refuse it."""
    is_allowed = "__" not in viewpoint.name and viewpoint.name != "viewpoints"
    return viewpoint.name if is_allowed else f"viewpoint {data.viewpoints.index(viewpoint) + 1}"


def _dense(X: Table) -> Array:
    return X.astype("float32").toarray() if hasattr(X, "toarray") else X
