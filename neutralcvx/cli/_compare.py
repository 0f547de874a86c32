"""`neutralcvx compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer


def compare(
    data: Annotated[str, typer.Argument(help="adult, dutch or housing.")] = "adult",
    eta: Annotated[float | None, typer.Option(help="η; 0.05, or 1 for housing.")] = None,
    out: Annotated[Path, typer.Option(help="Folder for the results.")] = Path("neutralcvx-results"),
) -> None:
    """Fit one problem with SCP, Shor and SLSQP from the same start."""
    import numpy as np
    from rich.console import Console
    from rich.table import Table

    from neutralcvx.plots import new_figure, plot_convergence, save_figure
    from neutralcvx.studies import compare_solvers, paper_problem

    messages = Console(stderr=True, markup=False)
    with messages.status(f"Loading {data}") as status:
        options: dict[str, Any] = {} if eta is None else {"eta": eta}
        case = paper_problem(data, **options)

        def measure(problem: Any, result: Any) -> dict[str, float]:
            coef, intercept = problem.coefficients(result.theta)
            scores = np.ravel(case.X @ coef.T + intercept)
            if data == "housing":
                return {"rmse": float(np.sqrt(np.mean((scores - case.y) ** 2)))}
            return {"accuracy": float(np.mean((scores > 0) == case.y))}

        table, history = compare_solvers(
            {data: case.problem},
            {name: name for name in ("SCP", "Shor", "SLSQP")},
            measure=measure,
            progress=lambda _, name, step: status.update(f"{name}: iteration {step.iteration}"),
            return_history=True,
        )
    score = "rmse" if data == "housing" else "accuracy"
    formats = {"solver": "", "objective": ".8f", "achieved_eta": ".6f", score: ".4f"}
    formats |= {"iterations": "", "seconds": ".2f", "status": ""}
    shown = Table(*formats, box=None)
    for _, run in table.iterrows():
        shown.add_row(*(format(run[column], spec) for column, spec in formats.items()))
    Console(markup=False).print(shown)

    figure, axes = new_figure(1, 2)
    plot_convergence(history, ax=axes[0]).legend()
    plot_convergence(history, quantity="violation", ax=axes[1])
    paths = save_figure(figure, out / f"{data}-convergence")
    table.to_csv(out / f"{data}-solvers.csv", index=False)
    messages.print("Saved", out / f"{data}-solvers.csv", *paths)
