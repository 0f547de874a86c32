"""The one form of every bound, mean(f_ik a_i) ≤ b, and the two ways to state it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from neutralcvx._rows import Rows
from neutralcvx._typing import Array
from neutralcvx._validation import check_finite, check_number
from neutralcvx.constraints._columns import Coefficients, Columns

NOBODY = -1
"""As a reference, a rate of 1 whatever the model does."""

EVERY_CLASS = -1


class Bound(ABC):
    """A kind of bound on a classifier. A new one supplies `inequalities`."""

    @abstractmethod
    def inequalities(self, y: Array, g: Array, weight: Array) -> Iterable[tuple[int, Array, float]]:
        """Yield (k, a, b) for each constraint Σ_i weight_i f_ik a_i ≤ b.

        k is a position in `problem.classes`, and a has shape (n_rows,). Each constraint is met to
        within a millionth of Σ_i weight_i |a_i|.

        Parameters
        ----------
        y : array of shape (n_rows,)
            Each row's position in `problem.classes`.
        g : array of shape (n_rows, n_groups)
            The group probabilities of all discrete viewpoints, side by side. With strata, there
            is a column for each group in each stratum.
        weight : array of shape (n_rows,)
            They sum to 1.
        """


class Comparisons(NamedTuple):
    """Lines sign · (rate on `column` − bound · rate on `reference`) ≤ 0, for one class or for each.

    That is the one form with a = sign · (u_column − bound · u_reference), which need not be stored.
    Each field has an entry for each line, or one for all.
    """

    column: Array
    reference: Any = NOBODY
    bound: Any = 0.0
    sign: Any = 1.0
    only_class: Any = EVERY_CLASS

    def select(self, lines: Array | slice = slice(None)) -> "Comparisons":
        """Some of the lines, with every field as an array."""
        return Comparisons(*(field[lines] for field in np.broadcast_arrays(*self)))

    def linear_form(self, columns: Columns, scale: Any = 1.0) -> tuple[Coefficients, Array]:
        """The a and b of lines whose fields are arrays, times `scale`."""
        is_absolute, factor = self.reference == NOBODY, self.sign * scale
        terms = np.array([self.column, np.where(is_absolute, columns.everybody, self.reference)])
        factors = np.array([factor, -factor * self.bound * ~is_absolute])
        return columns.mix(terms, factors), factor * self.bound * is_absolute

    def values(self, rates: Array) -> tuple[Array, Array]:
        """From `Columns.rates`, each line's value and its reference's rate, by class and line."""
        reference = with_nobody(rates)[:, self.reference]
        return self.sign * (rates[:, self.column] - self.bound * reference), reference

    def applies(self, n_classes: int) -> Array:
        """Whether each line applies to each class, of shape (n_classes, n_lines)."""
        return (self.only_class == EVERY_CLASS) | (self.only_class == np.arange(n_classes)[:, None])


def with_nobody(rates: Array) -> Array:
    """A table of `Columns.rates` with a last column for `NOBODY`."""
    return np.column_stack([rates, np.ones(len(rates))])


class Chosen(NamedTuple):
    """Constraints mean(f_k a) − b ≤ 0: each one's k, a and b."""

    classes: Array
    coefficients: Coefficients
    limits: Array

    def costs(self, multipliers: Array, n_classes: int) -> Coefficients:
        """c_ik, the coefficient of f_ik in the Lagrangian, with a row for each class."""
        is_own = self.classes == np.arange(n_classes)[:, None]
        return self.coefficients.combined(is_own * multipliers)


def store(
    bound: Bound, columns: Columns, rows: Rows, n_classes: int
) -> tuple[Comparisons, Columns, Rows]:
    """A bound's lines, and the columns and rows with each of its a added to them."""
    if not isinstance(bound, Bound):
        raise ValueError(f"Each bound must be a Bound object; got {bound!r}.")
    y, weight, stored = map(rows.column, ("target", "weight", "viewpoint"))
    name, g = type(bound).__name__, stored[: len(columns.groups)].T
    found = list(bound.inequalities(y.astype(int), g, weight.copy()))
    for k, a, b in found:
        if k not in range(n_classes) or np.shape(a) != y.shape:
            raise ValueError(
                f"{name} must yield a class position below {n_classes} and an a of shape "
                f"{y.shape}; got {k!r} and shape {np.shape(a)}."
            )
        check_finite(f"{name}'s a", np.asarray(a))
        check_number(f"{name}'s b", b, low=-np.inf, ends="()")
    if not found:
        raise ValueError(f"{name} yields no inequality.")
    classes, table, limits = (np.array(part, dtype=float) for part in zip(*found, strict=True))
    sizes = np.maximum(np.abs(table) @ weight, 1e-100)
    numbers = len(columns.source) + np.arange(len(found))
    lines = Comparisons(numbers, NOBODY, limits / sizes, only_class=classes.astype(int))
    others = [*columns.others, *((name, number, size) for number, size in enumerate(sizes))]
    blocks = [b._replace(viewpoint=np.vstack([b.viewpoint, a])) for b, a in rows.beside(table)]
    return lines, replace(columns, others=others), Rows(blocks)
