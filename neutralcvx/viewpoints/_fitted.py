"""How each kind of viewpoint is obtained for any rows. None of these objects holds a row."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing

from neutralcvx._typing import Array, Table
from neutralcvx._validation import as_pandas, count_rows, list_some
from neutralcvx.viewpoints._correction import with_columns, with_proxy
from neutralcvx.viewpoints._known import encode_known, match_labels
from neutralcvx.viewpoints._labels import as_frame
from neutralcvx.viewpoints._memberships import regress
from neutralcvx.viewpoints._strata import Strata
from neutralcvx.viewpoints._values import (
    ContinuousViewpoint,
    DiscreteViewpoint,
    Viewpoint,
    given_groups,
)

ASSUMPTIONS = {
    "weighted": "the group probabilities are calibrated given all that the model sees",
    "regression": (
        "the group probabilities are calibrated, and unrelated to the model within each true group"
    ),
}


class Given(NamedTuple):
    """A call's X, `sensitive_features`, `sensitive_proba`, checked `sample_weight` and strata."""

    X: Table
    features: Table = None
    proba: Table = None
    weight: Array | None = None
    strata: Strata | None = None

    @property
    def weights(self) -> Array:
        """The weights, or else ones."""
        return np.ones(count_rows(self.X)) if self.weight is None else self.weight

    def take(self, rows: Array) -> "Given":
        """The rows that a mask selects."""
        features = None if self.features is None else as_frame(self.features)
        tables, rows = (self.X, features, self.proba, self.weight), np.flatnonzero(rows)
        X, features, proba, weight = (t if t is None else _safe_indexing(t, rows) for t in tables)
        return Given(X, features, proba, weight, self.strata and self.strata.take(rows))


@dataclass(frozen=True)
class FittedViewpoint:
    """A viewpoint that a model of X gives, or else the labels or probabilities of each call.

    Attributes
    ----------
    name : str
    model : estimator or None
    columns : selector or None
        Its columns in `sensitive_features`; None for all, and an empty list for none.
    groups : list or None
        The labels that a learnt classifier's classes stand for, if it was given their numbers.
    noise : float or None
        The standard deviation of a continuous viewpoint around its prediction.
    """

    name: str
    model: Any = None
    columns: Any = None
    groups: list[Any] | None = None
    noise: float | None = None

    assumption = ASSUMPTIONS["weighted"]
    is_declared = True  # as one of the user's own, and not a second estimate of one

    def labels(self, given: Given) -> Table:
        """Its own columns of `sensitive_features`, or None."""
        if given.features is None or self.columns is None:
            return given.features
        return _select(self.name, as_frame(given.features), self.columns, "sensitive_features")

    def probabilities(self, given: Given) -> Table:
        """Its own columns of `sensitive_proba`, or None."""
        return given.proba

    def inputs(self, given: Given) -> Table:
        """What its model sees. To be right within a stratum, a learnt one must see that too."""
        if given.strata is None or isinstance(self.model, FrozenEstimator):
            return given.X
        columns = given.strata.indicators
        return with_columns(given.X, list(columns), np.column_stack(list(columns.values())))

    def targets(self, given: Given) -> tuple[Array, Array]:
        """What its classifier learns for each row, and whether the row has a label."""
        codes, groups = encode_known(self.labels(given))
        return np.array(groups)[codes] if self.groups is None else codes, codes >= 0

    def evaluate(self, given: Given) -> Viewpoint:
        """g(v | x) on the given rows."""
        if self.model is None:
            found = given_groups(self.labels(given), self.probabilities(given))
            return replace(found, name=self.name)
        if self.noise is not None:
            return ContinuousViewpoint(self.model.predict(given.X), self.noise, self.name)
        return self.from_model(self.model.predict_proba(self.inputs(given)), given)

    def from_model(self, proba: Table, given: Given) -> DiscreteViewpoint:
        """g(v | x), from its classifier's probabilities for the given rows."""
        viewpoint = DiscreteViewpoint.from_proba(proba, self.name)
        classes = np.asarray(getattr(self.model, "classes_", viewpoint.groups)).tolist()
        groups = classes if self.groups is None else [self.groups[code] for code in classes]
        return replace(viewpoint, groups=groups)


class BesideProxy(FittedViewpoint):
    """A viewpoint in a fit whose `sensitive_proba` belongs to another one."""

    def probabilities(self, given: Given) -> None:
        return None


@dataclass(frozen=True)
class WeightedProxy(FittedViewpoint):
    """Group probabilities, taken as they are. `proxy_columns` selects from `sensitive_proba`."""

    proxy_columns: Any = None

    def probabilities(self, given: Given) -> Table:
        if given.proba is None or self.proxy_columns is None:
            return given.proba
        table = pd.DataFrame(as_pandas(given.proba))
        chosen = _select(self.name, table, self.proxy_columns, "sensitive_proba")
        return chosen if hasattr(given.proba, "columns") else np.asarray(chosen)

    def evaluate(self, given: Given) -> Viewpoint:
        return super().evaluate(given if given.proba is None else given._replace(features=None))


class RegressedProxy(WeightedProxy):
    """Group probabilities, turned into the memberships of the regression estimate."""

    assumption = ASSUMPTIONS["regression"]

    def evaluate(self, given: Given) -> Viewpoint:
        proxy: Any = super().evaluate(given)
        return regress(proxy, given.weights)


class SecondEstimate(RegressedProxy):
    """The regression estimate of a proxy whose weighted one comes just before it."""

    is_declared = False


@dataclass(frozen=True)
class LearntProxy(WeightedProxy):
    """A classifier of the true groups from X and a proxy, whose columns were `proxy_names`.

    The groups at the positions `absent` had neither a label nor any probability.
    """

    proxy_names: list[Any] = field(default_factory=list)
    absent: list[int] = field(default_factory=list)

    def proxy(self, given: Given) -> DiscreteViewpoint:
        """The proxy, with its columns in the order of the fit and named after the groups."""
        if (table := self.probabilities(given)) is None:
            raise ValueError(
                f"{self.name} was learnt from a proxy, so these rows need sensitive_proba too."
            )
        found, names = DiscreteViewpoint.from_proba(table, self.name), self.proxy_names
        is_by_name = list(range(len(names))) not in (names, found.groups)
        if len(found.groups) != len(names) or (is_by_name and set(found.groups) != set(names)):
            raise ValueError(
                f"sensitive_proba has the columns {list_some(found.groups)}, but {self.name} was "
                f"learnt from {list_some(names)}. Give it as it was given to fit."
            )
        order = [found.groups.index(name) for name in names] if is_by_name else slice(None)
        return DiscreteViewpoint(found.proba[:, order], self.groups or names, self.name)

    def inputs(self, given: Given) -> Table:
        return with_proxy(super().inputs(given), self.proxy(given))

    def targets(self, given: Given) -> tuple[Array, Array]:
        _, codes = match_labels(self.labels(given), self.proxy(given))
        return codes, codes >= 0

    def from_model(self, proba: Table, given: Given) -> DiscreteViewpoint:
        # A group that the model has never seen keeps the proxy's probability.
        proxy, seen = self.proxy(given), np.asarray(self.model.classes_)
        learnt, table = DiscreteViewpoint.from_proba(proba).proba, proxy.proba.copy()
        table[:, seen] = learnt * table[:, seen].sum(axis=1, keepdims=True)
        if self.absent:
            table[:, self.absent] = 0
            table /= table.sum(axis=1, keepdims=True)
        return replace(proxy, proba=table)


def _select(name: str, frame: pd.DataFrame, columns: Any, source: str) -> pd.DataFrame | None:
    wanted = list(columns) if isinstance(columns, list | tuple) else [columns]
    if not wanted:
        return None
    if all(column in frame.columns for column in wanted):
        return frame[wanted]
    if all(isinstance(column, int) and 0 <= column < frame.shape[1] for column in wanted):
        return frame.iloc[:, wanted]
    raise ValueError(
        f"Viewpoint {name!r} asks for columns {wanted}, but {source} has {list(frame.columns)}."
    )
