"""Write a certificate's proof, and the rows that it is about, for `neutralcvx check`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._ratios import GaussianAxis
from neutralcvx._typing import Array
from neutralcvx.constraints import NOBODY
from neutralcvx.convexification._certificate import Certificate
from neutralcvx.convexification._logistic import weighted_rows
from neutralcvx.convexification._proofs import BoxProof, DualPoint, Split, loosen
from neutralcvx.convexification._search import MAX_NUMBERS
from neutralcvx.convexification._separable import independent_columns
from neutralcvx.exceptions import InputError
from neutralcvx.problems import GaussianProblem, Problem

FORMAT = 1
_ROUNDING = 1e-10  # by which the claim is lowered, since the checker's problem is the exact one


def save_proof(
    problem: Problem, certificate: Certificate, path: str | Path, *, rows: str | Path | None = None
) -> None:
    """Save what a certificate's bound rests on, so that anyone with the rows can check it.

    The file has numbers for each row, from which much about that row can be worked out. Share it
    only with those who may see the rows. docs/global-solver.md describes both files.

    Parameters
    ----------
    problem : Problem
    certificate : Certificate
        What `certify` returned for that problem.
    path : path
        The proof, as NumPy's compressed archive.
    rows : path, optional
        Where to write the problem's rows, as CSV.
    """
    known: Any = problem
    if (proof := certificate.proof) is None:
        raise InputError(
            "This certificate has no proof. An estimator's and a solver's leave it out, so call "
            "certify(problem, theta), and see that it does not decline.",
            "certificate",
        )
    if known.rows.count * max(known.n_params, 2) > MAX_NUMBERS:
        raise InputError(f"A proof file takes up to {MAX_NUMBERS:,} rows × parameters.", "problem")
    block, point = weighted_rows(known), problem.at(proof.theta)
    describe = _regression if isinstance(problem, GaussianProblem) else _classifier
    statement, arrays, columns = describe(known, proof, block)
    is_within = point.violation <= proof.margin
    statement |= {
        "format": FORMAT,
        "shape": [*block.inputs.shape, sum(name.startswith("v") for name in columns)],
        "lower_bound": certificate.lower_bound - _ROUNDING,
        "objective": point.objective if is_within else None,
    }
    if isinstance(proof, BoxProof):
        statement["level"] = float(proof.level)
    weight = [float(f"{one:.14g}") for one in block.weight * known.rows.total_weight]
    inputs = {f"x{j}": column for j, column in enumerate(block.inputs.T)}
    table = pd.DataFrame({"y": block.target, "weight": weight} | columns | inputs)
    statement["checksums"] = (np.cos(np.arange(len(table))) @ table).to_dict()
    arrays["statement"] = json.dumps(statement, default=float)
    with Path(path).open("wb") as file:
        np.savez_compressed(file, **arrays)
    if rows is not None:
        table.to_csv(rows, index=False)


def _classifier(problem: Any, proof: Any, block: Any) -> tuple[dict[str, Any], ...]:
    constraints = loosen(problem, proof.margin).constraints
    indicators, each = constraints.indicators, constraints.of(np.arange(len(constraints)))
    numbers, shares = np.arange(len(indicators.source)), constraints.class_shares[each.only_class]
    is_absolute = each.reference == NOBODY
    factor, limit = np.where(is_absolute, 0, each.factor), each.limit
    if constraints.offsets is not None:
        limit = limit - each.sign * constraints.offsets * shares
    reference = np.where(is_absolute, indicators.everybody, each.reference)
    source = np.where(numbers == indicators.everybody, -1, indicators.source)
    arrays = {
        "constraints": np.c_[each.only_class, each.sign, each.indicator, factor, reference, limit],
        "indicators": np.c_[source, indicators.centre, numbers > indicators.everybody],
    }
    arrays["coef"], arrays["intercept"] = problem.coefficients(proof.theta)
    if isinstance(proof, DualPoint):
        has_weight, X = problem.rows.all.column("weight") > 0, block.inputs
        arrays |= {"used": proof.ids, "multipliers": proof.multipliers / shares[proof.ids]}
        arrays |= {"nu": proof.nu[has_weight], "q": proof.q[has_weight]}  # type: ignore[index]
        if np.isinf(problem.C):
            arrays["columns"] = independent_columns(np.c_[np.ones(len(X)), X - X[0]])[1:] - 1
    else:
        arrays |= _tree(proof, shares)
    statement = {
        "model": "logistic",
        "classes": list(map(str, problem.classes)),
        "C": None if np.isinf(problem.C) else problem.C,
    }
    return statement, arrays, {f"v{j}": column for j, column in enumerate(block.viewpoint)}


def _regression(problem: Any, proof: Any, block: Any) -> tuple[dict[str, Any], ...]:
    constraints, columns, curves = problem.constraints, {}, []
    for j, (_, _, g) in enumerate(constraints.curves):
        columns[f"v{j}"] = g.positions if isinstance(g, GaussianAxis) else g
        curves.append([j, isinstance(g, GaussianAxis), 1 + constraints.etas[j, 0] + proof.margin])
    if constraints.strata is not None:
        columns["stratum"] = constraints.strata.numbers
    own = {"curves": np.array(curves, float), "coef": problem.coefficients(proof.theta)[0]}
    statement = {
        "model": "regression",
        "alpha": problem.alpha,
        "target_noise": problem.target_noise,
    }
    return statement, _tree(proof, None) | own, columns


def _tree(proof: BoxProof, units: Array | None) -> dict[str, Array]:
    """The arrays of a tree. The file's constraints are `units` times the problem's."""
    arrays, table = proof.opening | {"columns": proof.columns}, []
    for k, step in enumerate(proof.steps):
        if isinstance(step, Split):
            table.append([*step, 0])
            continue
        table.append([step.parent, step.side, -1, step.level, step.share])
        arrays[f"constraints_{k}"], arrays[f"parabolas_{k}"] = step.ids, step.parabolas
        arrays[f"multipliers_{k}"] = step.multipliers / (1 if units is None else units[step.ids])
    return arrays | {"steps": np.reshape(table, (-1, 5)).astype(float)}
