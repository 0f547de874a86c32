"""The default model of the true groups: a proxy, corrected by the inputs."""

from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from neutralcvx._typing import Array, Table
from neutralcvx._validation import as_pandas
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints._values import DiscreteViewpoint

_LEAST_PROBABILITY = 1e-4  # so that a label can overrule a proxy's 0
_MAX_LEVELS = 100


def with_proxy(X: Table, proxy: DiscreteViewpoint) -> Table:
    """The columns of X, and after them the logarithms of the proxy's probabilities."""
    logs = np.log(np.maximum(proxy.proba, _LEAST_PROBABILITY))
    return with_columns(X, [f"log_proba({group})" for group in proxy.groups], logs)


def with_columns(X: Table, names: list[str], values: Array) -> Table:
    """X with further columns, in the form that it has."""
    X = as_pandas(X)
    if sparse.issparse(X):
        return sparse.hstack([X, values], format="csr")
    if isinstance(X, pd.DataFrame):
        return pd.concat([X.rename(columns=str), pd.DataFrame(values, X.index, names)], axis=1)
    X = np.asarray(X)
    if X.ndim != 2 or X.dtype.kind in "SU":
        raise InputError(
            "To learn the viewpoint from X beside a proxy or strata, X must be a DataFrame or a "
            f"table of numbers; got an array of {X.dtype} with shape {X.shape}.",
            "X",
        )
    return np.hstack([X, values])


class ProxyCorrection(ClassifierMixin, BaseEstimator):
    """g̃(v | x, G) = softmax over v of (1 + a_v) log G_v + w_v · x + b_v.

    The penalty (‖a‖² + ‖w‖² + ‖b‖²) / 2C is on standardised inputs, and draws g̃ towards the proxy
    G. So a group with few labels, or with none, keeps what the proxy knows about it.

    The inputs are those of `with_proxy`, and the classes are the numbers of the proxy's columns.
    Weights count only relative to each other.
    """

    def __init__(self, n_groups: int, C: float = 1.0) -> None:
        self.n_groups = n_groups
        self.C = C

    def fit(self, X: Table, y: Array, sample_weight: Array | None = None) -> Self:
        """Maximise the penalised likelihood of the groups `y`."""
        weight = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.mean()
        self.classes_, self.encoder_ = np.arange(self.n_groups), _encoder(X).fit(_plain(X))
        inputs, logs = self._split(X)
        mean, scale = _standards(inputs, weight)
        is_own, mean_logs = y[:, None] == self.classes_, weight @ logs / len(y)

        def unpack(flat: Array) -> tuple[Array, Array, Array]:
            a, b, w = np.split(flat.reshape(-1, self.n_groups), [1, 2])
            return 1 + a, w / scale, b - mean @ (w / scale) - a * mean_logs

        def loss(flat: Array) -> tuple[float, Array]:
            power, coef, intercept = unpack(flat)
            log_proba = log_softmax(power * logs + inputs @ coef + intercept, axis=1)
            errors = (np.exp(log_proba) - is_own) * weight[:, None]
            total = errors.sum(axis=0)
            by_power = (errors * logs).sum(axis=0) - total * mean_logs
            by_coef = (inputs.T @ errors - np.outer(mean, total)) / scale
            gradient = np.vstack([by_power, total, by_coef]).ravel() + flat / self.C
            return flat @ flat / (2 * self.C) - weight @ log_proba[is_own], gradient

        start = np.zeros((len(scale) + 2) * self.n_groups)
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-11})
        self.power_, self.coef_, self.intercept_ = unpack(best.x)
        return self

    def predict_proba(self, X: Table) -> Array:
        """g̃, of shape (n_rows, n_groups)."""
        inputs, logs = self._split(X)
        return softmax(self.power_ * logs + inputs @ self.coef_ + self.intercept_, axis=1)

    def predict(self, X: Table) -> Array:
        """The number of each row's likeliest group."""
        return self.predict_proba(X).argmax(axis=1)

    def _split(self, X: Table) -> tuple[Any, Array]:
        encoded = self.encoder_.transform(_plain(X))
        return encoded[:, : -self.n_groups], _dense(encoded[:, -self.n_groups :])


def sharpened_by_inputs(X: Table, proxy: DiscreteViewpoint, weight: Array) -> Array:
    """Pr(v | x, G) without any label, if the proxy is independent of X within each true group.

    G_v / mean(G_v) is then the likelihood of what the proxy saw. So a logistic model of Pr(v | x)
    is fitted by its marginal likelihood, Σ_i log Σ_v Pr(v | x_i) G_iv / mean(G_v).
    """
    table, weight, n_groups = with_proxy(X, proxy), weight / weight.mean(), len(proxy.groups)
    inputs = _encoder(table).fit_transform(_plain(table))[:, :-n_groups]
    (mean, scale), shares = _standards(inputs, weight), weight @ proxy.proba / len(weight)
    evidence = np.log(np.maximum(proxy.proba, _LEAST_PROBABILITY) / shares)

    def scores(flat: Array) -> Array:
        b, w = np.split(flat.reshape(-1, n_groups), [1])
        return np.log(shares) + b + inputs @ (w / scale) - mean @ (w / scale)

    def loss(flat: Array) -> tuple[float, Array]:
        prior = log_softmax(scores(flat), axis=1)
        joint = np.exp(prior + evidence)
        marginal = joint.sum(axis=1, keepdims=True)
        errors = (np.exp(prior) - joint / marginal) * weight[:, None]
        by_coef = (inputs.T @ errors - np.outer(mean, total := errors.sum(axis=0))) / scale
        value = flat @ flat / 2 - weight @ np.log(marginal[:, 0])
        return value, np.vstack([total, by_coef]).ravel() + flat

    start = np.zeros((len(scale) + 1) * n_groups)
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6})
    return softmax(scores(best.x) + evidence, axis=1)


def _standards(inputs: Any, weight: Array) -> tuple[Array, Array]:
    """Each column's mean (d,) and scale (d, 1)."""
    with np.errstate(invalid="ignore"):  # a constant column's weighted variance can round below 0
        moments = StandardScaler(with_mean=False).fit(inputs, sample_weight=weight)
    low, high = (np.ravel(_dense(end)) for end in (inputs.min(axis=0), inputs.max(axis=0)))
    # Divided by its deviation, a rare 0/1 column would escape the penalty. It becomes ±1 instead.
    extreme = (high - moments.mean_) * (moments.mean_ - low)
    has_two_values = (high > low) & (moments.var_ > 0.999 * extreme)
    return moments.mean_, np.where(has_two_values, (high - low) / 2, moments.scale_)[:, None]


def _plain(X: Table) -> Table:
    """A table of mixed columns as floats and text, with NaN for what is not finite."""
    if not isinstance(X, pd.DataFrame) and X.dtype != object:
        return X
    frame = pd.DataFrame(X).infer_objects()
    kinds = {name: float if is_numeric_dtype(kind) else str for name, kind in frame.dtypes.items()}
    return frame.astype(kinds).replace([np.inf, -np.inf], np.nan)


def _encoder(X: Table) -> Any:
    """A transformer to numbers without gaps, which leaves the last columns last.

    The output is never a DataFrame, whatever scikit-learn's global setting.
    """
    steps = [SimpleImputer(keep_empty_features=True)]
    if isinstance(X := _plain(X), pd.DataFrame):
        levels = OneHotEncoder(handle_unknown="ignore", max_categories=_MAX_LEVELS)
        is_text = [not is_numeric_dtype(kind) for kind in X.dtypes]
        steps.insert(0, make_column_transformer((levels, is_text), remainder="passthrough"))
    return make_pipeline(*steps).set_output(transform="default")


def _dense(table: Any) -> Array:
    return table.toarray() if sparse.issparse(table) else table
