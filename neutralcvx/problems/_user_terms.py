"""The user's own convex constraints and penalty on the coefficients."""

from collections.abc import Callable
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from neutralcvx._typing import Array
from neutralcvx.constraints import TOLERANCE
from neutralcvx.exceptions import InputError

CoefConstraints: TypeAlias = Callable[[cp.Expression], list[cp.Constraint]]
CoefPenalty: TypeAlias = Callable[[cp.Expression], cp.Expression]


class UserTerms:
    """Functions of `coef`, in the user's units, restated as functions of θ.

    Parameters
    ----------
    constraints, penalty : callable or None
    model : object with `n_params` and `cvxpy_coef`
    penalty_unit : float
        Brings the penalty onto the scale of the problem's objective.
    """

    def __init__(
        self,
        constraints: CoefConstraints | None,
        penalty: CoefPenalty | None,
        model: Any,
        penalty_unit: float = 1.0,
    ) -> None:
        self._constraints, self._penalty = constraints, penalty
        self._coef_of, self._penalty_unit = model.cvxpy_coef, penalty_unit
        for name, function in (("coef_constraints", constraints), ("coef_penalty", penalty)):
            if function is not None and not callable(function):
                raise InputError(f"{name} must be a function of coef; got {function!r}.", name)
        theta = cp.Variable(model.n_params)
        found, term = self.constraints(theta), self.penalty(theta)
        if not all(isinstance(one, cp.Constraint) and one.is_dcp() for one in found):
            raise InputError(
                "coef_constraints must return a list of convex CVXPY constraints.",
                "coef_constraints",
            )
        if not (isinstance(term, cp.Expression) and term.is_scalar() and term.is_convex()):
            raise InputError(
                "coef_penalty must return one convex, scalar CVXPY expression.", "coef_penalty"
            )
        if any(v is not theta for part in (*found, term) for v in part.variables()):
            raise InputError("coef_constraints and coef_penalty may use no variable but coef.")

    @property
    def has_constraints(self) -> bool:
        """Whether there are constraints."""
        return self._constraints is not None

    @property
    def has_penalty(self) -> bool:
        """Whether there is a penalty."""
        return self._penalty is not None

    def restated(self, model: Any) -> "UserTerms":
        """The same terms, in another model's θ."""
        return UserTerms(self._constraints, self._penalty, model, self._penalty_unit)

    def constraints(self, theta: cp.Expression) -> list[cp.Constraint]:
        """The user's constraints on θ."""
        found = self._constraints(self._coef_of(theta)) if self._constraints else []
        return list(found) if isinstance(found, list | tuple) else [found]

    def penalty(self, theta: cp.Expression) -> cp.Expression:
        """The user's penalty at θ."""
        if self._penalty is None:
            return cp.Constant(0.0)
        return self._penalty_unit * self._penalty(self._coef_of(theta))

    def penalty_at(self, theta: Array) -> float:
        """The penalty's value."""
        return float(np.ravel(self.penalty(cp.Constant(theta)).value)[0])

    def violation(self, theta: Array) -> float:
        """By how much θ misses the user's constraints, in their own units."""
        found = self.constraints(cp.Constant(theta))
        return float(max((np.max(one.violation()) for one in found), default=0.0))

    def allow(self, theta: Array) -> bool:
        """Whether θ meets the user's constraints."""
        return self.violation(theta) <= TOLERANCE

    def strays(self, theta: Array, start: Array) -> bool:
        """Whether θ breaks them by more than a solver's point, `start`, does.

        The usual tolerance would let the coefficient of an input in dollars change its sign.
        """
        return self.violation(theta) > 2 * self.violation(start) + 1e-15

    def nearest(self, theta: Array) -> Array:
        """The nearest θ that meets them."""
        other = cp.Variable(len(theta))
        distance = cp.Minimize(cp.sum_squares(other - theta))
        cp.Problem(distance, self.constraints(other)).solve(cp.CLARABEL)
        return np.zeros(len(theta)) if other.value is None else other.value
