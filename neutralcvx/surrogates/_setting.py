"""What a surrogate sees of a problem."""

from copy import copy
from itertools import permutations
from typing import Any, Self

import cvxpy as cp
import numpy as np

from neutralcvx._ratios import GaussianAxis
from neutralcvx._typing import Array
from neutralcvx.exceptions import InputError
from neutralcvx.problems import GaussianProblem, LogisticProblem
from neutralcvx.solvers import check_width


class Setting:
    """The variable and the data from which a surrogate builds its constraints.

    Attributes
    ----------
    level : float
        The number that the search varies. It may be negative.
    theta : cvxpy.Variable of shape (n_params,)
    problem : LogisticProblem or GaussianProblem
        The true problem, with η = max(`level`, 0).
    unconstrained : array of shape (n_params,)
    y, weight, strata : arrays of shape (n_rows,)
        Each row's target, its share of the total weight, and the number of its stratum. A class is
        given as its position in `problem.classes`, and a row in no stratum has −1.
    groups : array of shape (n_groups, n_rows)
        g(v | x) / Pr(v), so that mean(groups · score) is each group's mean score. With strata,
        each group is split among them.
    pairs : array of shape (n_pairs, 2)
        Every ordered pair of `groups` of the same viewpoint and stratum.
    viewpoint : array of shape (n_columns, n_rows)
        The viewpoints, centred in each stratum. A group's column is g(v | x) / Pr(v) − 1, and a
        continuous viewpoint's is v̂ standardised.
    links : list of cvxpy.Constraint
        The equalities that `scores` needs. They are added to the surrogate's constraints.
    """

    def __init__(self, problem: Any, unconstrained: Array) -> None:
        self.problem, self.unconstrained, self.level = problem, unconstrained, problem.eta
        self.theta, self.links = cp.Variable(problem.n_params), list[cp.Constraint]()
        self.y, self.weight = map(problem.rows.all.column, ("target", "weight"))
        read = _of_regression if isinstance(problem, GaussianProblem) else _of_classifier
        self.strata, members, peers, axes = read(problem)
        self.groups = self._normalised(members)
        pairs = [(u, v) for u, v in permutations(range(len(peers)), 2) if peers[u] == peers[v]]
        self.pairs = np.array(pairs, dtype=int).reshape(-1, 2)
        everybody = self._normalised((peers[:, None] == peers) @ members)
        strata = [self.strata == number for number in np.unique(self.strata)]
        standardised = [self._standardised(axis, inside) for axis in axes for inside in strata]
        self.viewpoint = np.vstack([self.groups - everybody, *standardised])

    def _normalised(self, members: Array) -> Array:
        return members / (members @ self.weight)[:, None]

    def _standardised(self, axis: Array, inside: Array) -> Array:
        (share,) = self._normalised(inside[None])
        centred = axis - (axis * share) @ self.weight
        return share * centred / (np.sqrt((share * centred**2) @ self.weight) or 1)

    def at(self, level: float) -> Self:
        """The same rows at another level."""
        other = copy(self)
        other.level, other.problem, other.links = level, self.problem.with_eta(max(level, 0)), []
        return other

    @property
    def is_regression(self) -> bool:
        """Whether the problem is a regression's."""
        return isinstance(self.problem, GaussianProblem)

    @property
    def has_only_groups(self) -> bool:
        """Whether no viewpoint is continuous."""
        return len(self.groups) == len(self.viewpoint)

    @property
    def coef(self) -> cp.Expression:
        """`coef_`, in the user's units."""
        return self.problem.cvxpy_coef(self.theta)

    @property
    def scores(self) -> cp.Expression:
        """Each row's scores, of shape (n_rows, n_scores).

        A classifier's are log odds against class 0. A regressor's is (ŷ − mean(y)) / std(y).
        """
        if not self.is_regression:
            return self.problem.cvxpy_scores(self.theta, self.links)
        return self.problem.model.cvxpy_predictions(self.theta, self.links)

    def mean_scores(self, factors: Array, theta: Array | None = None) -> cp.Expression:
        """mean(factors · score), at the variable or at a given θ: (m, n_rows) to (m, n_scores).

        A classifier has a score for each row of `coef_`. A regressor's is as in `scores`.
        """
        theta = self.theta if theta is None else cp.Constant(theta)
        sums = self.problem.rows.all.weighted_sums(np.atleast_2d(factors) * self.weight)
        if self.is_regression:
            return sums[:, :-1] @ cp.reshape(theta, (-1, 1), order="C")
        linear = self.problem.model.scores
        return sums @ (linear.basis @ cp.reshape(theta, linear.shape, order="C")).T


def check_problem(problem: Any) -> None:
    """Refuse a problem of which no `Setting` can be made."""
    if not isinstance(problem, LogisticProblem | GaussianProblem) or not problem.rows.all.are_local:
        raise InputError(
            "A surrogate needs a LogisticProblem or a GaussianProblem, with its rows in memory.",
            "surrogate",
        )
    if problem.user_terms is not None:
        raise InputError(
            "A surrogate takes no coef_constraints or coef_penalty. State them among its own "
            "constraints, on setting.coef.",
            "surrogate",
        )
    check_width(problem)


def _of_classifier(problem: LogisticProblem) -> tuple[Array, Array, Array, Array]:
    """The rows' strata, the groups' memberships and peers, and the continuous viewpoints."""
    indicators, stored = problem.constraints.indicators, problem.rows.all.column("viewpoint")
    ends = np.cumsum([len(indicators.groups), len(indicators.continuous)])
    members, axes, others = np.split(stored, ends)
    if indicators.within is None:
        strata = np.zeros(stored.shape[1], int)
    else:
        inside = others[: indicators.within.max() + 1]
        strata = np.where(inside.any(axis=0), inside.argmax(axis=0), -1)
    return strata, members, indicators.peers, axes


def _of_regression(problem: GaussianProblem) -> tuple[Array, Array, Array, Array]:
    """As `_of_classifier`."""
    ratios, n_rows = problem.constraints, problem.rows.count
    strata = np.zeros(n_rows, int) if ratios.strata is None else ratios.strata.numbers
    parts = [g for _, g in ratios.viewpoints]
    tables = [
        g.T * (strata == number)
        for g in parts
        if not isinstance(g, GaussianAxis)
        for number in np.unique(strata)
    ]
    members = np.vstack([np.empty((0, n_rows)), *tables])
    peers = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    axes = np.array([g.positions for g in parts if isinstance(g, GaussianAxis)])
    exists = members @ ratios.weight > 0
    return strata, members[exists], peers[exists], axes
