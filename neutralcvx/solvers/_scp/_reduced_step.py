"""One SCP step with the quadratic loss model, as a CVXPY problem the size of the working set.

With the penalty weight ρ, the step d solves

    minimise    gᵀd + ½ dᵀH d + ρ t
    subject to  c + J d ≤ t,    t ≥ 0

Stationarity puts d in the span of H⁻¹g and H⁻¹Jᵀ. In a basis of that span that is orthonormal
under H, and measured from the Newton step, this is the search for the shortest x with
b + R x ≤ t. Its size depends neither on the number of rows nor on the number of parameters.
"""

from functools import lru_cache, partial
from typing import Any

import cvxpy as cp
import numpy as np

from neutralcvx._cones import Template, compile_for, first_solution
from neutralcvx._curvature import DenseCurvature
from neutralcvx._newton import least_distance
from neutralcvx._typing import Array
from neutralcvx.solvers._scp._linearization import Linearization
from neutralcvx.solvers._scp._region import Proposal

_MANY = 32  # constraints, among which it pays to foresee the active ones
_MAX_COMPILED = 64  # beyond this many constraints, parameters cost more than they save


class ReducedSubproblem:
    """The subproblem at one iterate; it can be solved for several values of the constraints."""

    def __init__(self, here: Linearization, cone_solvers: list[str]) -> None:
        gradient, jacobian, curvature = here.point.gradient, here.jacobian, here.curvature
        if len(jacobian) >= len(gradient) and isinstance(curvature, DenseCurvature):
            self._basis = curvature.whitening  # so many normals span everything
        else:
            # The Lagrangian's gradient spans the same space as the objective's, but vanishes at the
            # optimum, and so does any error made in solving with it.
            slopes = np.column_stack([gradient + here.multipliers @ jacobian, jacobian.T])
            self._basis = _orthonormal(curvature.solve(slopes), curvature)
        self._gradient, self._normals = gradient @ self._basis, jacobian @ self._basis
        self._was_active, self._penalty_weight = here.multipliers > 0, here.price
        self._cone_solvers = cone_solvers

    def solve(self, values: Array) -> Proposal:
        """The step for constraints that now have these `values`."""
        offsets = values - self._normals @ self._gradient
        # Of many constraints, only those that the step runs into are handed to the cone solver.
        chosen = self._was_active | (offsets > 0) | (len(values) <= 8)
        if len(values) > _MANY and (foreseen := self._multipliers(offsets)) is not None:
            chosen = foreseen > 0
        chosen[offsets.argmax()] = True
        while True:
            x, found, slack, name = _shortest(
                self._normals[chosen], offsets[chosen], self._penalty_weight, self._cone_solvers
            )
            missed = ~chosen & (offsets + self._normals @ x > slack + 1e-10)
            if not missed.any():
                break
            chosen |= missed
        multipliers = np.zeros(len(values))
        multipliers[chosen] = found
        return self._proposal(x, multipliers, slack, name)

    def _multipliers(self, offsets: Array) -> Array | None:
        """Those of the step by non-negative least squares.

        If it needs the slack, t = s u − ρ s² is one more coordinate u of x, whose cost ½ u² is
        ρ t + ½ (t / s)² and a constant. With this s, the second term adds at most a tenth to ρ.
        """
        weight, found = self._penalty_weight, _duals(self._normals, offsets)
        if found is not None and found.sum() <= weight:
            return found
        unit = np.sqrt(10 * weight * max(offsets.max(), 1e-12))  # ρ s, which is u where t = 0
        s = np.full((len(offsets), 1), unit / weight)
        found = _duals(np.hstack([self._normals, -s]), offsets / unit + s[:, 0])
        return None if found is None else unit * found

    def _proposal(self, x: Array, multipliers: Array, slack: float, name: str) -> Proposal:
        step = x - self._gradient
        change, decrement = self._gradient @ step, step @ step / 2
        return Proposal(self._basis @ step, multipliers, slack, change, decrement, name)


class DirectSubproblem(ReducedSubproblem):
    """The subproblem by non-negative least squares, and by CVXPY only if rounding spoils that."""

    def solve(self, values: Array) -> Proposal:
        offsets = values - self._normals @ self._gradient
        if (multipliers := self._multipliers(offsets)) is not None:
            x = -multipliers @ self._normals
            after = offsets + self._normals @ x
            slack = max(float(after.max()), 0.0) * (multipliers.sum() > self._penalty_weight)
            errors = np.where(multipliers > 0, np.abs(after - slack), after - slack)
            if errors.max() <= 1e-9 + 1e-3 * slack:
                return self._proposal(x, multipliers, slack, "NNLS")
        return super().solve(values)


def _orthonormal(span: Array, curvature: Any) -> Array:
    """A basis B of the columns' span, with BᵀH B = I."""
    gram = span.T @ curvature.dot(span)
    lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-60))
    strengths, mixtures = np.linalg.eigh(gram / np.outer(lengths, lengths))
    kept = strengths > max(1e-13 * strengths[-1], 1e-30)
    return span @ (mixtures[:, kept] / np.sqrt(strengths[kept]) / lengths[:, None])


def _duals(normals: Array, offsets: Array) -> Array | None:
    """`least_distance` for normals of any lengths."""
    lengths = np.linalg.norm(normals, axis=1).clip(1e-12)
    found = least_distance(normals / lengths[:, None], offsets / lengths)
    return None if found is None else found / lengths


def _shortest(
    normals: Array, offsets: Array, penalty_weight: float, cone_solvers: list[str]
) -> tuple[Array, Array, float, str]:
    """Minimise ½‖x‖² + penalty_weight · t subject to offsets + normals @ x ≤ t and t ≥ 0.

    Returns x, the multipliers, t and the cone solver's name.
    """
    # Everything is scaled to order one, or the cone solver's tolerance would limit the accuracy.
    lengths = np.linalg.norm(normals, axis=1)
    lengths = np.maximum(lengths, max(1e-6 * lengths.max(), 1e-12))
    distances = offsets / lengths
    farthest = distances.argmax()
    unit = (
        min(distances[farthest], penalty_weight * lengths.max()) if distances[farthest] > 0 else 1.0
    )
    rotation, triangle = np.linalg.qr((normals / lengths[:, None]).T)
    matrix = np.zeros((len(offsets), len(offsets)))
    matrix[:, : len(triangle)] = triangle.T
    scaled = np.maximum(distances / unit, -1e4)
    slack_scales = lengths[farthest] / lengths
    scaled_weight = min(penalty_weight * lengths[farthest] / unit, 1e5)

    x, duals, name = _solve_in_cvxpy(matrix, scaled, slack_scales, scaled_weight, cone_solvers)
    exact = _polish(matrix, scaled, x)
    if exact is not None and exact[1] @ slack_scales <= scaled_weight:
        (x, duals), slack = exact, 0.0
    else:
        duals = np.where(duals > 1e-6 * duals.max(), duals, 0.0)
        slack = max(float(((scaled + matrix @ x) * lengths).max() * unit), 0.0)
    return unit * rotation @ x[: len(triangle)], unit * duals / lengths, slack, name


def _formulate(*data: cp.Parameter | Array | float) -> cp.Problem:
    matrix, offsets, slack_scales, penalty_weight = data
    x, slack = cp.Variable(np.shape(offsets), name="x"), cp.Variable(nonneg=True)
    objective = cp.sum_squares(x) / 2 + penalty_weight * slack
    return cp.Problem(cp.Minimize(objective), [offsets + matrix @ x <= slack_scales * slack])


@lru_cache(maxsize=32)
def _template(size: int) -> Template:
    return Template(_formulate, [(size, size), size, size, ()])


def _solve_in_cvxpy(
    matrix: Array,
    offsets: Array,
    slack_scales: Array,
    penalty_weight: float,
    cone_solvers: list[str],
) -> tuple[Array, Array, str]:
    size = len(offsets)
    if size > _MAX_COMPILED:
        problem = _formulate(matrix, offsets, slack_scales, penalty_weight)
        solution, name = first_solution(problem, cone_solvers, partial(compile_for, problem))
    else:
        # Padding with constraints that always hold lets a few compiled sizes serve every step.
        padded = size + -size % (4 if size <= 8 else 16)
        data = np.zeros((padded, padded)), -np.ones(padded), np.ones(padded)
        data[0][:size, :size], data[1][:size], data[2][:size] = matrix, offsets, slack_scales
        problem = (template := _template(padded)).problem
        solution, name = first_solution(
            problem, cone_solvers, template.filled(*data, penalty_weight)
        )
    x = solution.primal_vars[problem.var_dict["x"].id]
    duals = solution.dual_vars[problem.constraints[0].id]
    return np.ravel(x)[:size], np.ravel(duals)[:size], name


def _polish(matrix: Array, offsets: Array, x: Array) -> tuple[Array, Array] | None:
    """Solve exactly on the constraints that are active at CVXPY's x; None unless the two agree.

    An interior-point answer is good to about 1e-4 in x, and where constraints are redundant, as
    they are at η = 0, its multipliers are arbitrarily large. Non-negative least squares (Lawson
    and Hanson's least-distance method) removes both faults.
    """
    nearby = 1e-3 * (1 + np.linalg.norm(x))
    active = offsets + matrix @ x > -nearby
    duals = np.zeros(len(offsets))
    if active.any():
        if (found := least_distance(matrix[active], offsets[active])) is None:
            return None
        duals[active] = found
    exact = -duals @ matrix
    agrees = np.linalg.norm(exact - x) <= nearby and (offsets + matrix @ exact).max() <= 1e-8
    return (exact, duals) if agrees else None
