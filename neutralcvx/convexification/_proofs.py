"""The data from which a certificate's bound is recomputed, as in docs/convexification.md."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from neutralcvx._typing import Array
from neutralcvx.problems import LogisticProblem


def loosen(problem: LogisticProblem, margin: float) -> LogisticProblem:
    """The problem with every bound looser by `margin`."""
    return problem.with_constraints(replace(problem.constraints, margin=margin))


@dataclass(frozen=True, eq=False)
class Proof:
    """The constraints that a bound uses: their `ids` (m,), each loosened by `margin`."""

    ids: Array
    margin: float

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


class ProofStep(NamedTuple):
    """A quadratic, of which a `share` is mixed into those before it.

    Its parabolas touch at `tangents`, of shape (n_distinct,), and lie under the rows within the
    boxes so far. The mixture's ellipsoid at `level` then cuts the boxes.
    """

    level: float
    multipliers: Array
    tangents: Array
    share: float


@dataclass(frozen=True, eq=False)
class BoxProof(Proof):
    """A chain of quadratics.

    Attributes
    ----------
    row_of : array of shape (n_rows,)
        The number that each row shares with those that have its inputs; −1 if it has no weight.
    steps : list of ProofStep
    low, high : arrays of shape (n_distinct,)
        The boxes on the scores that the last step used.
    """

    row_of: Array
    steps: list[ProofStep]
    low: Array
    high: Array
