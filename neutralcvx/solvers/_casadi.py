"""A `Program` handed to the IPOPT that CasADi's wheels contain."""

from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

import casadi
import numpy as np

from neutralcvx._typing import Array
from neutralcvx.exceptions import InputError
from neutralcvx.solvers._program import Program
from neutralcvx.solvers._working_set import Answer

_dense = casadi.Sparsity.dense


class _Function(casadi.Callback):
    """A NumPy function that reads and writes CasADi's buffers, which spares slow conversions.

    CasADi would print an exception and go on. So it is kept in `errors`, and ends the run.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: list[int],
        outputs: list[casadi.Sparsity],
        errors: list[BaseException],
    ) -> None:
        super().__init__()
        self._function, self._inputs, self._outputs = function, inputs, outputs
        self._errors = errors
        self.construct("function", {})

    def get_n_in(self) -> int:
        return len(self._inputs)

    def get_n_out(self) -> int:
        return len(self._outputs)

    def get_sparsity_in(self, position: int) -> casadi.Sparsity:
        return _dense(self._inputs[position], 1)

    def get_sparsity_out(self, position: int) -> casadi.Sparsity:
        return self._outputs[position]

    def has_eval_buffer(self) -> bool:
        return True

    def eval_buffer(self, inputs: Any, outputs: Any) -> int:
        values = [1.0] * len(outputs)  # which from the iteration callback means stop
        try:
            if not self._errors:
                values = self._function(*(part and np.frombuffer(part) for part in inputs))
        except BaseException as error:
            self._errors.append(error)
        for buffer, value in zip(outputs, values, strict=True):
            if buffer is not None:
                np.frombuffer(buffer)[:] = np.ravel(value, order="F")
        return 0


def run_ipopt(program: Program, options: dict[str, Any]) -> Answer:
    """Solve `program` with IPOPT's `options`."""
    n, m, errors = len(program.start), len(program.ids), list[BaseException]()
    triangle, iterations = np.tril_indices(n), count()

    def function(call: Callable[..., Any], inputs: list[int], *outputs: Any) -> _Function:
        return _Function(call, inputs, list(outputs), errors)

    def hessian(x: Array, _: Any, weight: Array, multipliers: Array) -> list[Array]:
        return [program.hessian(x, multipliers, weight[0])[triangle]]

    def watch(x: Array, *_: Any) -> list[float]:
        if next(iterations):
            program.record(x)
        return [0.0]

    # CasADi does not keep these alive, so they need names.
    objective = function(lambda x: [program.objective(x)], [n], _dense(1))
    constraints = function(lambda x: [program.constraints(x)], [n], _dense(m))
    callbacks = {
        "grad_f": function(
            lambda x, _: [program.objective(x), program.gradient(x)], [n, 0], _dense(1), _dense(n)
        ),
        "jac_g": function(
            lambda x, _: [program.constraints(x), program.jacobian(x)],
            [n, 0],
            _dense(m),
            _dense(m, n),
        ),
        "hess_lag": function(hessian, [n, 0, 1, m], casadi.Sparsity.upper(n)),
        "iteration_callback": function(watch, [n, 1, m, n, m, 0], _dense(1)),
    }
    x = casadi.MX.sym("x", n)
    quiet = {"print_time": False, "show_eval_warnings": False}
    plain = {"no_nlp_grad": True, "calc_lam_p": False}
    try:
        solver = casadi.nlpsol(
            "ipopt",
            "ipopt",
            {"x": x, "f": objective(x), "g": constraints(x)},
            callbacks | quiet | plain | {"ipopt": options},
        )
    except RuntimeError:
        _name_refused_option(options)
        raise
    found = solver(x0=program.start, ubg=0)
    if errors:
        raise errors[0]
    facts, (x, multipliers) = solver.stats(), (found[key].full()[:, 0] for key in ("x", "lam_g"))
    if facts["return_status"] == "Invalid_Option":
        _name_refused_option(options)
    message = f"IPOPT: {facts['return_status']}."
    return Answer(x, facts["success"], facts.get("iter_count", 0), message, multipliers)


def _name_refused_option(options: dict[str, Any]) -> None:
    """Raise for the first option that IPOPT refuses after those before it. Its errors name none."""
    x, tried = casadi.SX.sym("x"), {}
    for name, value in options.items():
        tried[name] = value
        with suppress(RuntimeError):
            settings: dict[str, Any] = {"ipopt": tried, "print_time": False}
            solver = casadi.nlpsol("trial", "ipopt", {"x": x, "f": x**2}, settings)
            solver(x0=0)
            if solver.stats()["return_status"] != "Invalid_Option":
                continue
        raise InputError(
            f"IPOPT refused the option {name}={value!r}. Its name or value is wrong, it conflicts "
            "with another option, or it needs a library that is not installed.",
            "options",
        ) from None
