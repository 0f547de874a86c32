"""The certified gap over η."""

import warnings
from timeit import repeat

from experiments import PAPER, Run
from experiments._neutral_cases import arrays, build, checked
from neutralcvx import NeutralLogisticRegression, SideEffectWarning
from neutralcvx.convexification import certify
from neutralcvx.solvers import SCP

PAPER_GRID = [step / 100 for step in range(41)]


def certified_gap(data, viewpoint, eta, n_rows):
    """SCP's optimum, the certificate's bound and the relaxation's, and the relaxation's point."""
    problem = build(data, viewpoint, n_rows, eta=eta)
    result = SCP().solve(problem)
    certificate = certify(problem, result.theta)
    relaxation = certify(problem, result.theta, max_rounds=0)
    relaxed = problem.at(relaxation.relaxed_theta)
    return [
        {
            "status": result.status,
            "objective": result.objective,
            "achieved_eta": result.eta,
            "unconstrained_objective": problem.at(problem.unconstrained_fit()).objective,
            "lower_bound": certificate.lower_bound,
            "is_global": certificate.is_global,
            "has_better_point": certificate.better_theta is not None,
            "relaxation_bound": relaxation.lower_bound,
            "relaxation_is_global": relaxation.is_global,
            "relaxed_objective": relaxed.objective,
            "relaxed_eta": relaxed.achieved_eta,
        }
        | checked(problem, certificate)
    ]


def certificate_time(data, viewpoint, eta, n_rows):
    """The seconds of a whole fit and of its certificate, each the less of two runs."""
    X, y, given, _ = arrays(data, viewpoint, n_rows)
    model = NeutralLogisticRegression(eta=eta, **PAPER)
    problem = build(data, viewpoint, n_rows, eta=eta)
    calls = {
        "fit_seconds": lambda: model.fit(X, y, **given),
        "certify_seconds": lambda: certify(problem, model.result_.theta),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SideEffectWarning)
        return [{name: min(repeat(call, number=1, repeat=2)) for name, call in calls.items()}]


def study(run: Run) -> None:
    """Write the tables `gap` and `gap_many_groups`."""
    n_rows, every = ([600], 4) if run.quick else ([None], 1)
    for viewpoints, etas, name in (
        (["modelled", "observed"], PAPER_GRID[:: every**2], "gap"),
        (["many groups"], PAPER_GRID[: 21 : 2 * every**2], "gap_many_groups"),
    ):
        data = run.available("adult") if run.quick else run.available("adult", "dutch")
        grid = {"data": data, "viewpoint": viewpoints, "eta": etas, "n_rows": n_rows}
        gaps, times = run.sweep(certified_gap, grid), run.sweep(certificate_time, grid, timed=True)
        run.write(name, gaps.join(times.filter(like="seconds")), by="data")
