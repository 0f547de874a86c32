"""The problem as it looks on the scale of the ordinary cells, in columns that have far ones.

A unit of θ moves a far cell's row by a few units of score, and the other rows by next to nothing.
So once that row is fitted, the gradient is tiny, however much the others would gain from its
column. On their scale the row is no longer a term of the loss, but a linear constraint:

- If it can be given its own class with certainty, the slopes must keep it so: an inequality.
- If not, as when rows of two classes hold the same far value, the far part of its
  scores must stay small: an equality.

The optimum is stationary on both scales. docs/method.md has more.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Protocol, runtime_checkable

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse
from scipy.optimize import linprog

from neutralcvx._curvature import MAX_DENSE_PARAMS, Curvature, MatrixFreeCurvature
from neutralcvx._rows import FAR, Block, FarColumns, TrainingRows
from neutralcvx._typing import Array
from neutralcvx.constraints import largest
from neutralcvx.models import LinearScores, Model, Regression
from neutralcvx.problems import Point, Problem
from neutralcvx.solvers._kkt import kkt_residual

_CLEARANCE = 1e-7  # inside an inequality, so that neither tolerance nor rounding breaks it
_STEEPNESS = 10.0  # which puts that clearance above the violation that a solver may leave
_NO_SLOPE = 1e-3  # on the ordinary scale
_MOST_ROUNDING = 3e-7  # in the mean score, so that predictions stay within the bounds


@runtime_checkable
class _Composed(Protocol):
    """A problem that is made of training rows and a model, as the built-in ones are."""

    rows: TrainingRows
    model: Model | Regression


def _linear_part(problem: Problem) -> LinearScores | Regression | None:
    """The linear map from θ to the scores of a problem, if it has one."""
    if not isinstance(problem, _Composed):
        return None
    scores = problem.model.scores if isinstance(problem.model, Model) else problem.model
    return scores if isinstance(scores, LinearScores | Regression) else None


class FarRows:
    """The rows that hold far cells, and their margins at θ, from one pass over the data.

    Attributes
    ----------
    columns : FarColumns or None
        None unless the scores are linear, and some cell is far.
    """

    def __init__(self, problem: Any, theta: Array) -> None:
        scores = _linear_part(problem)
        self.columns = None if scores is None else scores.scaling.far
        if scores is not None and self.columns is not None:
            self._problem, self._theta, self._scale = problem, theta, scores.scaling.scale
            self._linear = scores if isinstance(scores, LinearScores) else None
            self._squares, *parts = problem.rows.all.sum(
                _far_rows, self.columns, self._linear, theta
            )
            self._cells, self._weight, self._labels, self._margins = map(np.concatenate, parts)

    def rescaled(self, negligible: float = np.inf) -> Iterator["RescaledProblem"]:
        """The problem around θ without its farthest cells, then without the next too, and so on.

        A row that adds more than `negligible` to the mean loss gets an equality too, since the
        bounds on neutrality may be what holds it.
        """
        if (far := self.columns) is None:
            return
        cells, weight, margins, linear = self._cells, self._weight, self._margins, self._linear
        orders = np.floor(np.log(np.maximum(np.abs(cells) / far.spread, 1)) / np.log(FAR))
        n_scores = 1 if linear is None else linear.shape[0]
        places = np.arange(self._problem.n_params).reshape(n_scores, -1)[:, far.columns]
        for order in np.unique(orders[orders > 0])[::-1]:
            is_far = orders >= order
            scale = np.sqrt(self._squares + weight @ np.where(is_far, 0, cells) ** 2 + far.ridge)
            normals = (is_far * cells / scale)[:, None, None]
            if linear is not None:  # the gradients of the label's margin over each class
                contrasts = np.pad(linear.contrasts, ((1, 0), (0, 0)))
                normals = (contrasts[self._labels, None] - contrasts)[..., None] * normals
            normals = normals.reshape(margins.size, n_scores, -1)
            kept = normals.any(axis=(1, 2))
            own = normals[kept], np.repeat(weight, margins.shape[1])[kept], margins.ravel()[kept]
            stretch = self._scale[far.columns] / scale
            yield RescaledProblem(self._problem, self._theta, places, stretch, *own, negligible)

    def kkt_residual(self, negligible: float, also: Iterable[int]) -> float:
        """The largest residual on any scale; ∞ if rounding hides a direction on one of them."""
        if not all(view.is_complete for view in self.rescaled()):
            return np.inf
        return max((view.kkt_residual(also) for view in self.rescaled(negligible)), default=0.0)


def _far_rows(
    block: Block, far: FarColumns, linear: LinearScores | None, theta: Array
) -> tuple[Any, ...]:
    """The ordinary cells' mean square; and the others' rows, with each label's margin in score."""
    cells = far.deviations(block.inputs)
    is_far = far.are_far(cells) & (block.weight > 0)[:, None]
    rows = block.select(kept := np.flatnonzero(is_far.any(axis=1)))
    margins = np.full((len(kept), 1), -np.inf)  # a squared error never vanishes
    if linear is not None:
        z = np.pad(linear.forward(theta, rows.design), ((1, 0), (0, 0))).T
        margins = z[np.arange(len(z)), rows.target, None] - z
    squares = block.weight @ np.where(is_far, 0, cells) ** 2
    return squares, [(cells * is_far)[kept]], [rows.weight], [rows.target], [margins]


class RescaledProblem(Problem):
    """A problem in x, for θ = origin + matrix @ x, with the far rows' inequalities last.

    Parameters
    ----------
    problem : Problem
    theta : array of shape (n_params,)
    places, stretch : arrays of shape (n_scores, n_far) and (n_far,)
        The far columns' slopes in θ, and how much of θ a unit on the ordinary scale is.
    normals, weights, margins : arrays of shape (m, n_scores, n_far), (m,) and (m,)
        For each far row and rival class: the margin's gradient on that scale, and its value at θ.
    negligible : float
        See `FarRows.rescaled`.

    Attributes
    ----------
    shift : float
        How far the origin, which is clear of every inequality, lies from θ.
    is_new : bool
        False if equalities fix every far slope, so that x shows no more than θ does.
    is_complete : bool
        False if x leaves out a direction, because rounding would break an equality along it.
    """

    def __init__(
        self,
        problem: Problem,
        theta: Array,
        places: Array,
        stretch: Array,
        normals: Array,
        weights: Array,
        margins: Array,
        negligible: float,
    ) -> None:
        lengths = np.abs(normals).max(axis=(1, 2))
        units = normals.reshape(len(normals), -1) / lengths[:, None]
        is_held = margins <= np.log(weights) - np.log(negligible)
        is_equality, inward = _implicit_equalities(units, is_held)
        basis, pivots = _null_space(units[is_equality], places.size)
        # A far cell meets every class's slope in a product of its own, before any can cancel.
        sizes = np.tensordot(weights[is_equality], np.abs(normals[is_equality]).max(axis=1), 1)
        rounding = np.finfo(float).eps * np.tile(sizes, len(places)) @ np.abs(basis)
        basis = basis[:, is_sound := rounding < _MOST_ROUNDING]
        self.is_complete, self.is_new = bool(is_sound.all()), bool(is_sound.any())
        inward = np.pad(np.linalg.lstsq(basis, inward)[0], (0, len(pivots)))
        # Across the equalities, a unit of x is one of their rows' scores.
        squares = weights[is_equality] @ (units * lengths[:, None])[is_equality][:, pivots] ** 2
        basis = np.hstack([basis, np.eye(places.size)[:, pivots] / np.sqrt(1 + squares)])

        certain = 2 * np.log(lengths)  # a margin from which the row has next to no curvature
        inequalities, room = units @ basis, (margins - certain) / lengths - _CLEARANCE
        is_kept = ~is_equality & (inequalities @ inward > 0.5)
        inequalities, room = inequalities[is_kept], room[is_kept]
        move = inward * np.max(-room / (inequalities @ inward), initial=0)
        self.inequalities = _STEEPNESS * inequalities
        self.room = _STEEPNESS * (room + inequalities @ move)

        identity = sparse.eye_array(problem.n_params, format="csc")
        along = identity[:, places.ravel()] @ sparse.csc_array(
            np.tile(stretch, len(places))[:, None] * basis
        )
        others = identity[:, np.setdiff1d(np.arange(problem.n_params), places)]
        self.matrix = sparse.hstack([along, others], format="csr")
        self.origin, self.shift = theta + along @ move, float(np.linalg.norm(move))
        self._places, self._stretch = places, stretch
        self.whole, self.eta, self.n_params = problem, problem.eta, self.matrix.shape[1]
        if (terms := problem.user_terms) is not None:
            self.user_terms = SimpleNamespace(
                **{
                    name: lambda x, name=name: getattr(terms, name)(self.theta(x))
                    for name in ("allow", "constraints", "penalty", "penalty_at")
                }
            )

    def theta(self, x: Any) -> Any:
        """The whole problem's θ, as an array or a CVXPY expression."""
        return self.origin + self.matrix @ x

    def released(self, x: Array) -> Array:
        """The θ of x, but with 0 for each far column whose slopes have been kept near that.

        The far rows are then uncertain again, which neutrality may prefer.
        """
        theta = self.theta(x)
        is_small = np.abs(theta[self._places] / self._stretch) < _NO_SLOPE
        theta[self._places[:, is_small.all(axis=0)]] = 0
        return theta

    def kkt_residual(self, also: Iterable[int] = ()) -> float:
        """The KKT residual on this scale at the origin, less what its `shift` can explain."""
        if not self.is_new:
            return 0.0
        return max(kkt_residual(self.at(self.constant()), also) - self.shift, 0.0)

    def constant(self) -> Array:
        """The origin, from which every search starts."""
        return np.zeros(self.n_params)

    def at(self, theta: Array) -> "_RescaledPoint":
        return _RescaledPoint(self, np.array(theta))

    def cvxpy_objective(self, theta: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        return self.whole.cvxpy_objective(self.theta(theta))


def _implicit_equalities(normals: Array, is_held: Array) -> tuple[Array, Array]:
    """Mark the margins that no direction raises unless it lowers another or moves a held one.

    Also returns a direction that raises all the rest by at least 1.
    """
    distinct, places = np.unique(normals.round(12), axis=0, return_inverse=True)
    is_free, size = np.bincount(places, is_held) == 0, normals.shape[1]
    if not (n_free := is_free.sum()):
        return np.ones(len(normals), bool), np.zeros(size)
    found = linprog(
        np.r_[np.zeros(size), -np.ones(n_free)],
        sparse.hstack([-distinct[is_free], sparse.eye_array(n_free)]),
        np.zeros(n_free),
        sparse.hstack([distinct[~is_free], sparse.csr_array((len(distinct) - n_free, n_free))]),
        np.zeros(len(distinct) - n_free),
        bounds=[(-1e3, 1e3)] * size + [(0, 1)] * n_free,
    )
    # The program does not mind how long its direction is.
    rises = normals @ found.x[:size]
    is_equality = rises < 0.5
    return is_equality, found.x[:size] / rises.min(where=~is_equality, initial=np.inf)


def _null_space(equalities: Array, size: int) -> tuple[Array, Array]:
    """A basis, and the coordinates that complete it.

    It is found by elimination, whose zeros are exact. A rotation's rounding would move a far row.
    """
    if not len(equalities):
        return np.eye(size), np.empty(0, dtype=int)
    triangle, order = linalg.qr(equalities, mode="r", pivoting=True)
    rank = int(np.sum(np.abs(triangle.diagonal()) > 1e-12 * abs(triangle[0, 0])))
    bound = -np.linalg.solve(triangle[:rank, :rank], triangle[:rank, rank:])
    basis = np.vstack([bound * (np.abs(bound) > 1e-13), np.eye(size - rank)])
    return basis[order.argsort()], order[:rank]


class _RescaledPoint(Point):
    """The whole problem's point, seen in x."""

    def __init__(self, problem: RescaledProblem, x: Array) -> None:
        self.problem, self.theta, self.whole = problem, x, problem.whole.at(problem.theta(x))
        self._n_own, self._n_far = len(self.whole.values), problem.inequalities.shape[1]
        self._inequalities = -problem.inequalities @ x[: self._n_far] - problem.room
        self.objective, self.achieved_eta = self.whole.objective, self.whole.achieved_eta
        self.values = np.append(self.whole.values, self._inequalities)

    @cached_property
    def gradient(self) -> Array:
        return self.whole.gradient @ self.problem.matrix

    @property
    def violation(self) -> float:
        return float(self._inequalities.max(initial=self.whole.violation))

    def working_set(self, size: int) -> Array:
        inequalities = self._n_own + largest(self._inequalities, size)
        pool = np.append(self.whole.working_set(size), inequalities)
        return pool[largest(self.values[pool], size)]

    def jacobian(self, ids: Array) -> Array:
        is_own, jacobian = ids < self._n_own, np.zeros((len(ids), len(self.theta)))
        if is_own.any():
            jacobian[is_own] = self.whole.jacobian(ids[is_own]) @ self.problem.matrix
        jacobian[~is_own, : self._n_far] = -self.problem.inequalities[ids[~is_own] - self._n_own]
        return jacobian

    def hessian(self, ids: Array, multipliers: Array) -> Array:
        is_own, matrix = ids < self._n_own, self.problem.matrix
        return matrix.T @ self.whole.hessian(ids[is_own], multipliers[is_own]) @ matrix

    def curvature(self, ids: Array, multipliers: Array, *, rough: bool = False) -> Curvature:
        if self.problem.whole.n_params <= MAX_DENSE_PARAMS:
            return super().curvature(ids, multipliers)
        is_own, matrix = ids < self._n_own, self.problem.matrix
        whole: Any = self.whole.curvature(ids[is_own], multipliers[is_own])
        return MatrixFreeCurvature(
            lambda columns: matrix.T @ whole.product(matrix @ columns),
            lambda columns: matrix.T @ whole.convex_product(matrix @ columns),
            np.append(np.ones(self._n_far), (whole.diagonal @ matrix)[self._n_far :]),
        )
