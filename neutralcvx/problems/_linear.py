"""What problems with linear scores share: reading their arguments, and their coordinates."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from neutralcvx._dask import is_dask
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_aligned, check_weights
from neutralcvx.problems._base import TOLERANCE, Point, Problem, largest
from neutralcvx.problems._design import Scaling
from neutralcvx.problems._rows import Rows
from neutralcvx.viewpoints._values import (
    DiscreteViewpoint,
    Viewpoint,
    given_groups,
    screen_groups,
    warn_uninformative,
)

INPUT_CHECKS: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": False,  # `measure_columns` finds such values without a pass of its own
}

POINTS_PER_STEP = 24
"""How many points of a continuous axis a working set holds."""

DESCRIPTION = ["viewpoint", "value", "row", "prediction", "ratio", "bound"]
"""The columns of a table that describes constraints."""

Links: TypeAlias = list[cp.Constraint] | None

_MAX_BINDING = 256


def read_arguments(
    X: Table,
    y: Table,
    sensitive_features: Table,
    sensitive_proba: Table,
    viewpoints: Sequence[Viewpoint] | None,
    sample_weight: Table,
) -> tuple[Any, Array, list[Viewpoint]]:
    """Check a problem's arguments, and return its inputs, sample weights and viewpoints."""
    if is_dask(X):
        raise ValueError("Only the classifier takes a Dask array. Pass X.compute().")
    check_aligned(
        "X",
        X,
        y=np.asarray(y),
        sensitive_features=sensitive_features,
        sensitive_proba=sensitive_proba,
    )
    if not viewpoints:
        viewpoints = [given_groups(sensitive_features, sensitive_proba)]
    elif sensitive_features is not None or sensitive_proba is not None:
        raise ValueError("Pass only one of viewpoints, sensitive_features and sensitive_proba.")
    X = check_array(X, input_name="X", **INPUT_CHECKS)
    weight = check_weights(sample_weight, X.shape[0])
    X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
    return X, weight, [_screen(viewpoint, weight) for viewpoint in viewpoints]


def _screen(viewpoint: Viewpoint, weight: Array) -> Viewpoint:
    if len(viewpoint) != len(weight):
        raise ValueError(f"{viewpoint.name} has {len(viewpoint)} rows but X has {len(weight)}.")
    if isinstance(viewpoint, DiscreteViewpoint):
        return screen_groups(viewpoint, weight)
    if np.ptp(viewpoint.prediction[weight > 0]) < 1e-9 * viewpoint.noise:
        warn_uninformative(viewpoint.name, "has the same prediction in every row")
    return viewpoint


def spread_out(values: Array, coordinates: Sequence[Array], size: int) -> Array:
    """Choose at most `size` large values from points that lie along continuous axes.

    The very largest crowd around one peak, and a step that lowers it raises another. So equal
    shares go to the best points of cells that are 1, 1/4 and 1/32 noise units wide.
    """
    if size < 4:
        return largest(values, size)
    order = np.argsort(-values)
    chosen = [order[: size // 4]]
    for width in (1, 1 / 4, 1 / 32):
        cell = sum(np.floor(axis[order] / width) * 1e6**k for k, axis in enumerate(coordinates))
        chosen.append(order[np.flatnonzero(~pd.Series(cell).duplicated())[: size // 4]])
    return np.unique(np.concatenate(chosen))


class LinearPoint(Point):
    """A point that can name its constraints."""

    __slots__ = ("problem",)  # out of `vars`, which `LinearProblem.at` keeps

    @abstractmethod
    def slack(self) -> Array:
        """How far each constraint's ratio lies inside its bound."""

    @abstractmethod
    def describe(self, ids: Array) -> pd.DataFrame:
        """One row for each given constraint: where it applies, its ratio and its bound."""

    def binding(self) -> Array:
        """The ids of the constraints that are at their bound; at most 256."""
        slack = self.slack()
        ids = np.sort(largest(-slack, _MAX_BINDING))
        return ids[slack[ids] <= 10 * TOLERANCE]


class LinearProblem(Problem):
    """A problem whose θ holds the coefficients of standardised inputs."""

    _rows: Rows
    _scaling: Scaling
    _latest: Any = None

    @abstractmethod
    def _point(self, theta: Array) -> Any:
        """A new point."""

    def at(self, theta: Array) -> Any:
        """Evaluate the problem at θ, of shape (n_params,)."""
        theta = np.array(theta, dtype=np.float64)
        if theta.shape != (self.n_params,):
            raise ValueError(
                f"theta must have shape ({self.n_params},); got {theta.shape}. "
                "problem.parameters(coef, intercept) makes it from a model's coefficients."
            )
        # A solver's last point is asked for again when its result is checked and described. Only
        # its attributes are kept: the point itself would form a cycle that keeps X in memory.
        if self._latest is not None and np.array_equal(self._latest[1]["theta"], theta):
            point_type, attributes = self._latest
            point = object.__new__(point_type)
            point.problem, point.__dict__ = self, attributes
            return point
        point = self._point(theta)
        self._latest = type(point), vars(point)
        return point

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_latest": None}

    def cvxpy_loss(self, theta: cp.Expression) -> cp.Expression:
        """The objective as a CVXPY expression, with a term for each row."""
        return self._cvxpy_loss(theta, None)

    def _cvxpy_objective(self, theta: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        links: list[cp.Constraint] = []
        return self._cvxpy_loss(theta, links), links

    @abstractmethod
    def _cvxpy_loss(self, theta: cp.Expression, links: Links) -> cp.Expression:
        """The objective. See `_cvxpy_scores` for `links`."""

    def _cvxpy_scores(
        self, X: Any, slopes: cp.Expression, intercepts: Any, links: Links
    ) -> cp.Expression:
        """Standardised inputs times `slopes` (n_features, m), plus `intercepts` (1, m).

        Centring makes every score depend on every slope. If `links` is a list, that common part
        gets a variable of its own, defined there, so that the cone program keeps the zeros of X.
        """
        centre, scale = self._scaling.centre, self._scaling.scale
        if self._scaling.has_offsets and not sparse.issparse(X):
            X, centre = X - centre, np.zeros_like(centre)
        common = intercepts - (centre / scale)[None] @ slopes
        if links is not None:
            definition, common = common, cp.Variable(common.shape)
            links.append(common == definition)
        inputs = sparse.csr_array(X).multiply(1 / scale).tocsr()
        return inputs @ slopes + np.ones((X.shape[0], 1)) @ common
