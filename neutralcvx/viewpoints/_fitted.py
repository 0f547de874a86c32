"""How a viewpoint is obtained for any rows."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing

from neutralcvx._typing import Array, Table
from neutralcvx._validation import as_pandas, count_rows, list_some
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints._correction import with_columns, with_proxy
from neutralcvx.viewpoints._groups import Groups
from neutralcvx.viewpoints._labelling import inverse_chances
from neutralcvx.viewpoints._labels import UNKNOWN, as_frame, encode_known
from neutralcvx.viewpoints._strata import Strata
from neutralcvx.viewpoints._values import (
    ContinuousViewpoint,
    DiscreteViewpoint,
    Viewpoint,
    given_groups,
)


class Given(NamedTuple):
    """A call's X, `sensitive_features` and `sensitive_proba`; the rest as it has been checked."""

    X: Table
    features: Table = None
    proba: Table = None
    weight: Array | None = None
    strata: Strata | None = None
    label_proba: Array | None = None

    @property
    def weights(self) -> Array:
        """The weights, or else ones."""
        return np.ones(count_rows(self.X)) if self.weight is None else self.weight

    def take(self, rows: Array) -> "Given":
        """The rows that a mask selects."""
        features = None if self.features is None else as_frame(self.features)
        tables, rows = (self.X, features, self.proba, self.weight), np.flatnonzero(rows)
        X, features, proba, weight = (t if t is None else _safe_indexing(t, rows) for t in tables)
        chances = None if self.label_proba is None else self.label_proba[rows]
        return Given(X, features, proba, weight, self.strata and self.strata.take(rows), chances)


@dataclass(frozen=True)
class FittedViewpoint:
    """A viewpoint that a model gives, or else each call's labels or proxy. No row is stored.

    Attributes
    ----------
    name : str
    model : estimator or None
    columns, proxy_columns : selector or None
        Columns of `sensitive_features` and of `sensitive_proba`; None for all, and [] for none.
    groups : list or None
        The labels that a learnt classifier's classes stand for, if it was given their numbers.
    noise : float or None
        The standard deviation of a continuous viewpoint around its prediction.
    proxy_method : {None, "weighted", "regression", "learnt"}
        How the fit used a proxy, if it had one. A learnt model sees X and the proxy.
    is_declared : bool
        False for the regression estimate that follows the weighted one of the same proxy.
    proxy_names : list
        The columns of the proxy that a model was learnt from.
    absent : list of int
        The positions among those that had neither a label nor any probability.
    label_proba : dict or None
        Each group's estimated chance of a label, if those differ by more than chance. It is a
        factor on any chances that were given.
    """

    name: str
    model: Any = None
    columns: Any = None
    groups: list[Any] | None = None
    noise: float | None = None
    proxy_columns: Any = None
    proxy_method: str | None = None
    is_declared: bool = True
    proxy_names: list[Any] = field(default_factory=list)
    absent: list[int] = field(default_factory=list)
    label_proba: dict[Any, float] | None = None

    @property
    def is_regressed(self) -> bool:
        """Whether this is the regression estimate from a proxy."""
        return self.proxy_method == "regression"

    def labels(self, given: Given) -> Table:
        """The viewpoint's columns of `sensitive_features`, or None."""
        if given.features is None or self.columns is None:
            return given.features
        return self._select(as_frame(given.features), self.columns, "sensitive_features")

    def probabilities(self, given: Given) -> Table:
        """The viewpoint's columns of `sensitive_proba`, or None."""
        if given.proba is None or self.proxy_columns is None:
            return given.proba
        table = pd.DataFrame(as_pandas(given.proba))
        chosen = self._select(table, self.proxy_columns, "sensitive_proba")
        return chosen if chosen is None or hasattr(given.proba, "columns") else np.asarray(chosen)

    def inputs(self, given: Given) -> Table:
        """The model's inputs. To be right within a stratum, a learnt model must see that too."""
        X = given.X
        if given.strata is not None and not isinstance(self.model, FrozenEstimator):
            columns = given.strata.indicators
            X = with_columns(X, list(columns), np.column_stack(list(columns.values())))
        return with_proxy(X, self._proxy(given)) if self.proxy_method == "learnt" else X

    @property
    def is_learnt(self) -> bool:
        """Whether the fit trains its model."""
        return not isinstance(self.model, FrozenEstimator | None)

    @property
    def needs_labels(self) -> bool:
        """Whether the fit trains a model, which beside a proxy may be the default one."""
        return self.is_learnt or self.proxy_method == "learnt"

    def codes(self, given: Given) -> tuple[Array, list[Any]]:
        """Each row's position among the groups, or `UNKNOWN`; and those groups."""
        if self.proxy_method != "learnt":
            return encode_known(self.labels(given))
        found = Groups.of(self._proxy(given), given.weights, self.labels(given))
        return found.codes, found.groups

    def targets(self, given: Given) -> tuple[Array, Array]:
        """The classifier's target for each row, and whether the row has a label."""
        codes, groups = self.codes(given)
        return np.array(groups)[codes] if self.groups is None else codes, codes != UNKNOWN

    def learning_weights(self, given: Given) -> Array | None:
        """The rows' weights, over their chances of a label if those differ."""
        if given.label_proba is None and self.label_proba is None:
            return given.weight
        chance: Any = given.label_proba
        codes, groups = self.codes(given)
        if self.label_proba is not None:
            of_group = np.array([self.label_proba[group] for group in groups])[codes]
            chance = of_group if chance is None else of_group * chance
        if (is_known := codes != UNKNOWN).all():
            return given.weight
        inverse = inverse_chances(chance, is_known)
        # With their mean kept, a model's penalty keeps its strength.
        factors = inverse / np.average(inverse[is_known], weights=given.weights[is_known])
        return given.weights * factors if np.ptp(inverse[is_known]) else given.weight

    def evaluate(self, given: Given) -> Viewpoint:
        """g(v | x) on the given rows."""
        if self.noise is not None:
            return ContinuousViewpoint(self.model.predict(given.X), self.noise, self.name)
        if self.model is not None:
            return self.from_model(self.model.predict_proba(self.inputs(given)), given)
        labels = None if self.proxy_method and given.proba is not None else self.labels(given)
        found = replace(given_groups(labels, self.probabilities(given)), name=self.name)
        return Groups.of(found, given.weights).regressed() if self.is_regressed else found

    def from_model(self, proba: Table, given: Given) -> DiscreteViewpoint:
        """g(v | x), from the classifier's probabilities for the given rows."""
        found = DiscreteViewpoint.from_proba(proba, self.name)
        classes = np.asarray(getattr(self.model, "classes_", found.groups)).tolist()
        if self.proxy_method != "learnt":
            groups = classes if self.groups is None else [self.groups[code] for code in classes]
            return replace(found, groups=groups, source="viewpoint")
        # A group that the model has never seen keeps the proxy's probability.
        proxy = self._proxy(given)
        table = proxy.proba.copy()
        table[:, classes] = found.proba * table[:, classes].sum(axis=1, keepdims=True)
        if self.absent:
            table[:, self.absent] = 0
            table /= table.sum(axis=1, keepdims=True)
        return replace(proxy, proba=table, source="sensitive_proba")

    def _proxy(self, given: Given) -> DiscreteViewpoint:
        """The proxy, with its columns in the order of the fit and named after the groups."""
        if (table := self.probabilities(given)) is None:
            raise InputError(
                f"{self.name} was learnt from a proxy, so these rows need sensitive_proba too.",
                "sensitive_proba",
            )
        found, names = DiscreteViewpoint.from_proba(table, self.name), self.proxy_names
        is_by_name = list(range(len(names))) not in (names, found.groups)
        if len(found.groups) != len(names) or (is_by_name and set(found.groups) != set(names)):
            raise InputError(
                f"sensitive_proba has the columns {list_some(found.groups)}, but {self.name} was "
                f"learnt from {list_some(names)}. Give it as it was given to fit.",
                "sensitive_proba",
            )
        order = [found.groups.index(name) for name in names] if is_by_name else slice(None)
        return DiscreteViewpoint(found.proba[:, order], self.groups or names, self.name)

    def _select(self, frame: pd.DataFrame, columns: Any, source: str) -> pd.DataFrame | None:
        wanted = list(columns) if isinstance(columns, list | tuple) else [columns]
        if not wanted:
            return None
        if all(column in frame.columns for column in wanted):
            return frame[wanted]
        if all(isinstance(column, int) and 0 <= column < frame.shape[1] for column in wanted):
            return frame.iloc[:, wanted]
        raise InputError(
            f"Viewpoint {self.name!r} asks for columns {wanted}, but {source} has "
            f"{list(frame.columns)}.",
            source,
        )
