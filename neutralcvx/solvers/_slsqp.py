"""SciPy's SLSQP, which shares no iteration with our solvers."""

from scipy import optimize

from neutralcvx.solvers._program import Program
from neutralcvx.solvers._working_set import Answer, WorkingSetSolver


class SLSQP(WorkingSetSolver):
    """`scipy.optimize.minimize(method="SLSQP")`, a quasi-Newton method, on a working set.

    Parameters
    ----------
    tol : float
        SciPy's `ftol`. It bounds the last change in the objective, which for a quasi-Newton
        method is far less than the distance from the optimum.
    max_iter : int
        Over all working sets.
    precondition : bool
        Give it the loss's Hessian at the start, as a change of variables. On real data it then
        needs about a tenth of the iterations.
    """

    def __init__(
        self, *, tol: float = 1e-11, max_iter: int = 5000, precondition: bool = False
    ) -> None:
        super().__init__(tol=tol, max_iter=max_iter, precondition=precondition)

    def optimize(self, program: Program, max_iter: int) -> Answer:
        """Solve `program` from `program.start`."""
        found = optimize.minimize(
            program.objective,
            program.start,
            jac=program.gradient,
            constraints={
                "type": "ineq",
                "fun": lambda x: -program.constraints(x),
                "jac": lambda x: -program.jacobian(x),
            },
            method="SLSQP",
            callback=program.record,
            options={"ftol": self.tol, "maxiter": max_iter},
        )
        message = f"SciPy: {found.message}."
        return Answer(found.x, found.success, found.nit, message, found.multipliers)
