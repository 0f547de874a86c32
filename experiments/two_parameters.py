"""A problem small enough to draw: income from hours of work on Adult, neutral to observed sex."""

import numpy as np
import pandas as pd

from experiments import SEED, Run
from neutralcvx.datasets import load_adult
from neutralcvx.problems import LogisticProblem
from neutralcvx.solvers import SCP, Shor

ETA = 0.035
START = [0.9, 0.5]


def study(run: Run) -> None:
    """Write the tables `two_parameters_grid` and `two_parameters_paths`."""
    frame = load_adult().frame.sample(3000, random_state=SEED)
    problem = LogisticProblem(
        frame[["hours-per-week"]], frame["income"], sensitive_features=frame["sex"], eta=ETA
    )
    size = 9 if run.quick else 45
    points = [
        problem.at([slope, intercept])
        for slope in np.linspace(-0.6, 1.05, size)
        for intercept in np.linspace(-2.6, 2.6, size)
    ]
    columns = ["slope", "intercept", "objective", "achieved_eta"]
    grid = pd.DataFrame([(*p.theta, p.objective, p.achieved_eta) for p in points], columns=columns)
    run.write("two_parameters_grid", grid.assign(eta=ETA))

    steps = []
    # Shor takes a fraction of a second here, so it is always run.
    for name, solver in {"SCP": SCP(), "Shor": Shor()}.items():

        def note(iteration, theta, name=name):
            point = problem.at(theta)
            for number, (value, normal) in enumerate(
                zip(point.values, point.jacobian(np.arange(len(point.values))), strict=True)
            ):
                steps.append((name, iteration.iteration, *theta, number, value, *normal))

        solver.solve(problem, np.array(START), note)
    columns = ["solver", "iteration", "slope", "intercept", "constraint", "value"]
    paths = pd.DataFrame(steps, columns=[*columns, "by_slope", "by_intercept"])
    run.write("two_parameters_paths", paths)
