"""From the options of the command line to an estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from neutralcvx._ranking import DEFAULT_CUTS, Cuts
from neutralcvx._terms import option
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_choice, check_number
from neutralcvx.constraints import Difference
from neutralcvx.datasets import make_encoder
from neutralcvx.estimators import (
    CONTINUOUS_ETA,
    GROUP_ETA,
    NeutralBoostingClassifier,
    NeutralLinearRegression,
    NeutralLogisticRegression,
)
from neutralcvx.io import quote
from neutralcvx.studies import viewpoint_classifier
from neutralcvx.tables._data import TableData
from neutralcvx.tables._encoding import MAX_LEVELS, Encoding
from neutralcvx.tables._tree_encoding import TreeEncoding
from neutralcvx.tables._viewpoints import Declared
from neutralcvx.viewpoints import Proxy, Viewpoints

_NEWTON_COEFFICIENTS = 1000
_OF_ANY = "proxy_estimator", "constrain", "cuts", "min_ratio", "confidence"
_OF_TASK = {
    "classification": (
        "C",
        "threshold",
        "selection_rate",
        "difference",
        "conditional_on",
    ),
    "regression": ("alpha", "target_noise"),
}
_OF_MODEL = {
    "linear": ("C",),
    "boosting": (
        "n_estimators",
        "num_leaves",
        "learning_rate",
        "monotone_constraints",
        "cross_fit",
    ),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The model's options, as in `neutralcvx fit`. None is the estimator's default."""

    model: str = "linear"
    viewpoint_model: str | None = None
    viewpoint_noise: Sequence[float] = ()
    proxy_estimator: str | None = None
    constrain: str | None = None
    cuts: Cuts | None = None
    threshold: float | None = None
    min_ratio: float | None = None
    selection_rate: float | None = None
    difference: float | None = None
    conditional_on: str | None = None
    confidence: float | None = None
    C: float | None = None
    alpha: float | None = None
    target_noise: float | None = None
    max_levels: int = MAX_LEVELS
    n_estimators: int | None = None
    num_leaves: int | None = None
    learning_rate: float | None = None
    monotone_constraints: Sequence[str] | None = None
    cross_fit: bool | None = None

    def estimator(self, data: TableData, **options: Any) -> Any:
        """An unfitted estimator, with `options` as further parameters."""
        self._check(data)
        given = self._given((*_OF_ANY, *_OF_TASK[data.roles.task]))
        given |= {name: value for name, value in options.items() if value is not None}
        given |= self._viewpoint_options(data)
        if "difference" in given:
            given["bounds"] = [Difference(given.pop("difference"))]
        if not data.classes:
            given["eta"] = _regression_eta(given.get("eta"), data)
            return NeutralLinearRegression(**given)
        if len(data.classes) > 2 and data.positive is not None:
            given["pos_label"] = data.classes.index(data.positive)
        if self.model == "linear":
            return NeutralLogisticRegression(**given)
        return NeutralBoostingClassifier(
            **given | self._given(("n_estimators", "cross_fit")),
            monotone_constraints=self._slopes(data) or None,
            params=self._given(("num_leaves", "learning_rate")),
        )

    def _given(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def _check(self, data: TableData) -> None:
        """Refuse an option that would have no effect, or that only LightGBM would check."""
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, ends="()")
        check_choice("model", self.model, _OF_MODEL)
        for task, names in _OF_TASK.items():
            for name in self._given(names) if task != data.roles.task else ():
                raise ValueError(wrong_task(option(name), task, data))
        if self.model == "boosting" and not data.classes:
            raise ValueError(wrong_task(option("model", "boosting"), "classification", data))
        for model, names in _OF_MODEL.items():
            for name in self._given(names) if model != self.model else ():
                raise ValueError(f"{option(name)} applies only to {option.model} {model}.")

    def _slopes(self, data: TableData) -> dict[str, int]:
        """The monotone constraints by column, from entries such as "income=1"."""
        pairs = data.table.find_pairs(
            self.monotone_constraints or (), option.monotone_constraints, 0
        )
        for name, slope in pairs:
            if slope not in ("1", "+1", "-1"):
                raise ValueError(
                    f"{option.monotone_constraints} needs 1 or -1 after each name, as in "
                    f"income=1; got {slope!r} for {name!r}."
                )
        slopes = {name: int(slope) for name, slope in pairs}
        if others := [name for name in slopes if name not in data.inputs.numeric]:
            raise ValueError(
                f"{option.monotone_constraints} needs inputs of numbers; got {quote(others)}."
            )
        return slopes

    def _viewpoint_options(self, data: TableData) -> dict[str, Any]:
        viewpoints = data.roles.viewpoints
        if self.viewpoint_model is not None and not any(map(self.is_modelled, viewpoints)):
            raise ValueError(
                f"{option.sensitive_proba} is a model's output. Drop {option.viewpoint_model}, or "
                f"give it labels to learn from with {option.sensitive}."
            )
        entries = []
        for one in viewpoints:
            model, has_column = (
                self._model_of(one, data),
                data.values[one.name].features is not None,
            )
            model = Proxy(model) if one.kind == "probabilities" else model
            entries.append((alias(one, data), model, [one.name] if has_column else None))
        noise = noise_by_name(viewpoints, self.viewpoint_noise)
        by_alias = {alias(one, data): noise[one.name] for one in viewpoints if one.name in noise}
        return {"viewpoint": Viewpoints(entries), "viewpoint_noise": by_alias or None}

    def is_modelled(self, viewpoint: Declared) -> bool:
        """Whether the constraint uses a model of the viewpoint, and not its columns."""
        if viewpoint.kind == "groups":
            return self.viewpoint_model is not None
        return viewpoint.kind == "continuous" or bool(viewpoint.labels)

    def _model_of(self, viewpoint: Declared, data: TableData) -> Any:
        is_continuous = viewpoint.kind == "continuous"
        if not self.is_modelled(viewpoint) or not (self.viewpoint_model or is_continuous):
            return None
        choice = self.viewpoint_model or "linear"
        check_choice("viewpoint_model", choice, ("linear", "boosting"))
        steps = [make_encoder()] * (self.model == "boosting")  # whose inputs are not encoded
        if choice == "boosting":
            trees = (
                HistGradientBoostingRegressor if is_continuous else HistGradientBoostingClassifier
            )
            return make_pipeline(*steps, FunctionTransformer(_dense), trees(random_state=0))
        model = Ridge(tol=1e-8) if is_continuous else viewpoint_classifier()
        n_scores = max(data.values[viewpoint.name].features.nunique() - 1, 1)
        if not is_continuous and n_scores * self.encoding(data).width > _NEWTON_COEFFICIENTS:
            model.set_params(solver="newton-cg", tol=1e-6)
        return make_pipeline(*steps, model) if steps else model

    def encoding(self, data: TableData) -> Encoding:
        """The encoding that these rows give."""
        kind = TreeEncoding if self.model == "boosting" else Encoding
        return kind(data.inputs.frame, data.weight, max_levels=self.max_levels)

    def outputs(self, data: TableData) -> list[str]:
        """What the bounds apply to: probabilities, decisions, a regression's predictions, cuts."""
        is_both, cuts = self.constrain in (None, "both"), self.cuts_of(data)
        found = ["probabilities", "decisions"] if is_both else [str(self.constrain)]
        if not data.classes:
            found = ["predictions"] * ("probabilities" in found)
        if cuts is not None and self.constrain != "probabilities":
            found.append(f"cuts from the quantile {cuts[0]:g} to {cuts[1]:g}")
        return found

    def cuts_of(self, data: TableData) -> Cuts | None:
        """The range of the cuts that are measured, if any are."""
        return self.cuts or (None if data.classes else DEFAULT_CUTS)

    def against(self, data: TableData) -> str:
        """What they are held against, such as "a model of sex, within each job"."""
        how = self.proxy_estimator or "both"
        how = " by both estimates" if how == "both" else f" by the {how} estimate"
        against = [
            f"a model of {one.title}"
            if self.is_modelled(one)
            else one.against + how * one.is_proxy_alone
            for one in data.roles.viewpoints
        ]
        return " and ".join(against) + self.strata(data)

    def describe(self, data: TableData) -> str:
        """Both of those, such as "probabilities against a model of sex"."""
        return f"{' and '.join(self.outputs(data))} against {self.against(data)}"

    def strata(self, data: TableData) -> str:
        """Such as ", within each job", or nothing if groups are compared over all rows."""
        classes = {"target": "each true class", "positive": f"the true class {data.positive!r}"}
        parts = [f"each {name}" for name in data.roles.control]
        parts += [classes[self.conditional_on]] if self.conditional_on else []
        return f", within {' and '.join(parts)}" * bool(parts)


def _regression_eta(given: float | None, data: TableData) -> float:
    """The η that was given, or else the default, since a study has one for all viewpoints."""
    defaults = {
        CONTINUOUS_ETA if one.kind == "continuous" else GROUP_ETA for one in data.roles.viewpoints
    }
    if given is None and len(defaults) > 1:
        raise ValueError(
            f"A regression's default η is {GROUP_ETA:g} for groups and {CONTINUOUS_ETA:g} for "
            f"{option.sensitive_continuous}. With both, state {option.eta}."
        )
    return defaults.pop() if given is None else given


def wrong_task(subject: str, task: str, data: TableData) -> str:
    """The message for an option of the other task."""
    return (
        f"{subject} applies to {task}, but the task for {data.roles.target!r} is "
        f"{data.roles.task}. Leave it out, or set {option.task}."
    )


def noise_by_name(viewpoints: list[Declared], noises: Sequence[float]) -> dict[str, float]:
    """The noise of each continuous viewpoint, if it was given."""
    names = [one.name for one in viewpoints if one.kind == "continuous"]
    if noises and len(noises) != len(names):
        raise ValueError(
            f"Give {option.viewpoint_noise} once for each {option.sensitive_continuous} column, "
            f"in the same order; got {len(noises)} for {len(names)}."
        )
    return dict(zip(names, noises, strict=False))


def alias(viewpoint: Declared, data: TableData) -> str:
    """The viewpoint's name, unless `Viewpoints` would refuse it."""
    is_allowed = "__" not in viewpoint.name and viewpoint.name != "viewpoints"
    position = data.roles.viewpoints.index(viewpoint)
    return viewpoint.name if is_allowed else f"viewpoint {position + 1}"


def _dense(X: Table) -> Array:
    return X.astype("float32").toarray() if hasattr(X, "toarray") else X
