"""SciPy's trust-region interior-point method."""

from typing import Any

import numpy as np
from scipy import optimize
from scipy.sparse.linalg import LinearOperator

from neutralcvx._typing import Array
from neutralcvx.solvers._program import Program
from neutralcvx.solvers._working_set import Answer, WorkingSetSolver

_FIRST_BARRIER = 1e-7  # from SciPy's 0.1 it needs about twice as many iterations


class TrustConstr(WorkingSetSolver):
    """`scipy.optimize.minimize(method="trust-constr")` with the exact Hessian, on a working set.

    Parameters
    ----------
    tol : float
        Converged once the barrier parameter is below this, and the Lagrangian's gradient below a
        tenth of its root.
    max_iter, precondition
        As in `SLSQP`.
    """

    def optimize(self, program: Program, max_iter: int) -> Answer:
        """Solve `program` from `program.start`."""
        size, is_done = len(program.start), False

        def watch(intermediate_result: Any) -> bool:
            # SciPy's own test ignores complementarity, and so can stop well inside the bound.
            nonlocal is_done
            state = intermediate_result
            if state.nit > 1:
                program.record(state.x)
            gap = np.abs(state.v[0] * state.constr[0]).max()
            is_near = max(state.barrier_parameter, gap / 2, 100 * state.optimality**2) <= self.tol
            is_done = is_near and state.constr_violation <= 1e-8
            return is_done

        def zero(_: Array) -> LinearOperator:
            return LinearOperator((size, size), np.zeros_like, dtype=np.float64)

        # SciPy adds two Hessians. With the whole Lagrangian's as one of them, one pass serves.
        bounds = optimize.NonlinearConstraint(
            program.constraints, -np.inf, 0, jac=program.jacobian, hess=program.hessian
        )
        found = optimize.minimize(
            program.objective,
            program.start,
            jac=program.gradient,
            hess=zero,
            constraints=bounds,
            method="trust-constr",
            callback=watch,
            options={
                "gtol": 0,
                "xtol": 1e-12,
                "barrier_tol": self.tol,
                "maxiter": max_iter + 1,  # it counts the start
                "initial_barrier_parameter": _FIRST_BARRIER,
                "initial_barrier_tolerance": _FIRST_BARRIER,
                "factorization_method": "SVDFactorization",
            },
        )
        message = f"SciPy: {found.message}"
        return Answer(found.x, is_done or found.success, found.nit - 1, message, found.v[0])
