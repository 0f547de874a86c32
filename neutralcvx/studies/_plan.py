"""How many labels a guarantee needs, and which rows to label.

Near parity, with c = (f − Pr(y)) / Pr(y) and a guess G of the groups, a debiased ratio has

    variance = Σ_i w_i² c_i² [(G_iv − Pr(v))² + G_iv (1 − G_iv) / π_i] / Pr(v)²

for weights w that sum to 1. For a given Σ π_i that is least with Neyman's allocation,
π_i ∝ w_i |c_i| √(G_iv (1 − G_iv)). Here the largest over all classes and groups is made least.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from sklearn.utils import check_random_state

from neutralcvx._terms import option, pooling
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_aligned, check_choice, check_count, check_number
from neutralcvx.exceptions import InputError
from neutralcvx.metrics import KINDS, read_outcome, row_shares
from neutralcvx.viewpoints import Groups, sharpened_by_inputs

# The fit will be another model, and the proxy may be wrong, so every row keeps some chance.
_EVEN_SHARE = 0.3
_ROUNDS = 30


@dataclass(frozen=True, repr=False, eq=False)
class LabelPlan:
    """A sample of rows to label. Printing it shows `message`.

    Attributes
    ----------
    label_proba : array of shape (n_rows,)
        Each row's chance of being drawn. Pass it to `fit` and to `audit`.
    is_chosen : array of shape (n_rows,)
        The rows that were drawn.
    n_labels, n_random : int
        Their expected number, and that of a simple random sample with the same `margin`.
    margin : float
        The largest margin of error of a ratio that is forecast, for `limiting_group`.
    limiting_group : label
    allowed : float
        How far the bounds let a ratio lie from 1.
    """

    label_proba: Array
    is_chosen: Array
    n_labels: int
    n_random: int
    margin: float
    limiting_group: Any
    allowed: float

    @property
    def message(self) -> str:
        """The plan, and whether it is enough."""
        n_rows, n_chosen = len(self.is_chosen), int(self.is_chosen.sum())
        parts = [
            f"Label the {n_chosen:,} rows that were drawn, of {n_rows:,}. The largest margin of "
            f"error is then about {self.margin:.2g}, for {self.limiting_group!r}, and the bounds "
            f"allow {self.allowed:.2g}."
        ]
        if self.n_random > self.n_labels:
            parts.append(f"A simple random sample would need {self.n_random:,} labels for that.")
        if self.margin >= self.allowed:
            more = "add rows" if self.n_labels == n_rows else "label more"
            parts.append(f"That may prove nothing: {more}, {pooling()}, or loosen the bounds.")
        return " ".join(parts)

    def __repr__(self) -> str:
        return self.message


def plan_labels(
    y_pred: Table,
    *,
    sensitive_proba: Table,
    X: Table = None,
    eta: float | None = None,
    min_impact_ratio: float | None = None,
    n_labels: int | None = None,
    confidence: float = 0.95,
    kind: str = "decisions",
    sample_weight: Table = None,
    random_state: Any = 0,
) -> LabelPlan:
    """Choose the rows whose true group is worth asking for.

    A wrong forecast costs labels, but never a guarantee's validity. A fit that sets rows aside
    needs twice as many.

    Parameters
    ----------
    y_pred : array of shape (n_rows,) or (n_rows, n_classes)
        The predictions of a model like the one to be fitted, such as the one in use.
    sensitive_proba : array of shape (n_rows, n_groups)
    X : array or DataFrame of shape (n_rows, n_features), optional
        The fit's inputs, if the proxy has not seen them. The fit will learn the groups from them
        too, so no label is wasted on a row whose inputs leave no doubt.
    eta, min_impact_ratio : float, optional
        The bounds to be guaranteed. With neither, η is 0.05.
    n_labels : int, optional
        By default as many as bring every margin of error down to half of what the bounds allow.
    confidence : float
    kind : {"decisions", "probabilities"}
    sample_weight : array of shape (n_rows,), optional
    random_state : int, RandomState or None

    Returns
    -------
    LabelPlan
    """
    check_choice("kind", kind, KINDS[:2])
    z = stats.norm.ppf(check_number("confidence", confidence, low=0.5, high=1, ends="()"))
    allowed = _allowed(eta, min_impact_ratio)
    weight = row_shares(None, y_pred, None, sensitive_proba, sample_weight)
    groups, n_rows = Groups.read(None, sensitive_proba, weight).screened(), len(weight)
    check_aligned("y_pred", y_pred, X=X)
    guess = groups.proba if X is None else sharpened_by_inputs(X, groups, weight)
    of_rows, of_labels = _variances(read_outcome(None, y_pred, kind)[0], guess, weight)
    design = partial(_chances, _shape(of_labels))

    def margins(chances: Array) -> Array:
        return z * np.sqrt(of_rows + (1 / chances) @ of_labels)

    def fewest(chances: Callable[[float], Array], margin: float) -> int:
        def excess(n: float) -> float:
            return margins(chances(n)).max() - margin

        if excess(n_rows) >= 0 or excess(1) <= 0:
            return n_rows if excess(n_rows) >= 0 else 1
        return int(np.ceil(brentq(excess, 1, n_rows, xtol=0.1)))

    n_labels = fewest(design, allowed / 2) if n_labels is None else n_labels
    check_count("n_labels", n_labels)
    if n_labels > n_rows:
        raise InputError(
            f"{option('n_labels', n_labels)} is more than the {n_rows:,} rows.", "n_labels"
        )
    found = margins(chances := design(n_labels))
    return LabelPlan(
        label_proba=chances,
        is_chosen=check_random_state(random_state).random_sample(n_rows) < chances,
        n_labels=n_labels,
        n_random=fewest(lambda n: np.full(n_rows, n / n_rows), found.max()),
        margin=float(found.max()),
        limiting_group=groups.groups[found.argmax() % len(groups.groups)],
        allowed=allowed,
    )


def _allowed(eta: float | None, min_impact_ratio: float | None) -> float:
    """Ratios within 1 ± a have an impact ratio of (1 − a) / (1 + a) or more."""
    if min_impact_ratio is None:
        return 0.05 if eta is None else check_number("eta", eta, ends="()")
    ratio = check_number("min_impact_ratio", min_impact_ratio, high=1, ends="()")
    return min((1 - ratio) / (1 + ratio), np.inf if eta is None else _allowed(eta, None))


def _variances(outcome: Array, proba: Array, weight: Array) -> tuple[Array, Array]:
    """By class and group: the variance that no label removes, and each row's factor of 1 / π."""
    rates, shares = weight @ outcome, weight @ proba
    if np.ptp(outcome[weight > 0], axis=0).max() == 0:
        raise InputError(
            f"{option.y_pred} is the same in every row, so it guides no plan.", "y_pred"
        )
    c = (weight[:, None] * (outcome[:, rates > 0] / rates[rates > 0] - 1)) ** 2
    of_labels = c[:, :, None] * (proba * (1 - proba) / shares**2)[:, None]
    return (c.T @ (proba / shares - 1) ** 2).ravel(), of_labels.reshape(len(weight), -1)


def _shape(factors: Array) -> Array:
    """Chances of mean 1: Neyman's allocation for a mixture that shifts to the worst variances."""
    if not factors.any():
        raise InputError(
            f"{option.sensitive_proba} is 0 or 1 in every row, so it leaves nothing to label.",
            "sensitive_proba",
        )
    mixture = np.ones(factors.shape[1])
    for _ in range(_ROUNDS):
        roots = np.sqrt(factors @ mixture)
        shape = _EVEN_SHARE + (1 - _EVEN_SHARE) * roots / roots.mean()
        variances = (1 / shape) @ factors
        mixture *= variances / variances.max()
    return shape


def _chances(shape: Array, total: float) -> Array:
    """The multiple of `shape` that has this total once it is cut off at 1."""
    if total >= len(shape):
        return np.ones(len(shape))
    scale = brentq(lambda x: np.minimum(x * shape, 1).sum() - total, 0, 1 / shape.min())
    return np.minimum(scale * shape, 1)
