"""The data from which a certificate's bound is recomputed, as in docs/global-solver.md."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from neutralcvx._typing import Array
from neutralcvx.problems import LogisticProblem


def loosen(problem: LogisticProblem, margin: float) -> LogisticProblem:
    """The problem with every bound looser by `margin`."""
    return problem.with_constraints(replace(problem.constraints, margin=margin))


@dataclass(frozen=True, eq=False)
class Proof:
    """The constraints' `ids` (m,), each loosened by `margin`, and the best point that is known."""

    ids: Array
    margin: float
    theta: Array

    def row_coefficients(self, problem: LogisticProblem) -> tuple[Array, Array, Array]:
        """`problem.row_coefficients` of those loosened constraints."""
        return loosen(problem, self.margin).row_coefficients(self.ids)


@dataclass(frozen=True, eq=False)
class DualPoint(Proof):
    """A feasible point of the relaxation's dual.

    Attributes
    ----------
    multipliers : array of shape (m,)
    nu, q : arrays of shape (n_rows,) and (n_rows, n_classes)
        None if q would have over 20,000,000 entries.
    """

    multipliers: Array
    nu: Array | None
    q: Array | None


class Tightening(NamedTuple):
    """A quadratic, made of a parabola for each row. Its ellipsoid at `level` cuts the boxes.

    Attributes
    ----------
    parent, side : int
        The step before it, or −1 for the opening; and 1 if it is on the upper side of a `Split`.
    level : float
    share : float
        Its share in a mixture with the quadratic before it.
    ids, multipliers : arrays
        The constraints that it uses.
    parabolas : array of shape (2, n_rows)
        Each row's slope at 0, and curvature.
    """

    parent: int
    side: int
    level: float
    share: float
    ids: Array
    multipliers: Array
    parabolas: Array


class Split(NamedTuple):
    """Two cases: the score of `row` is at most `at`, on side 0, or at least that, on side 1."""

    parent: int
    side: int
    row: int
    at: float


@dataclass(frozen=True, eq=False)
class BoxProof(Proof):
    """A tree of boxes on the rows' scores.

    Attributes
    ----------
    level : float
        Only points up to this level are searched.
    columns : array
        The inputs that span the others.
    opening : dict of arrays
        What proves the first boxes.
    steps : list of Tightening and Split
    """

    level: float
    columns: Array
    opening: dict[str, Array]
    steps: list[Tightening | Split]
