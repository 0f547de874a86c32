"""The one form of every constraint, mean(f_ik a_i) ≤ b, as a comparison of two rates."""

from typing import Any, NamedTuple

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.constraints._indicators import Coefficients, Indicators

NOBODY = -1
"""As a reference, a rate of 1 whatever the model does."""

EVERY_CLASS = -1


class Comparisons(NamedTuple):
    """Bounds on the ratio, or the difference, of a class's rates on two indicators.

    A ratio is the one form with a = sign · (u_indicator − bound · u_reference) and b = 0, so its a
    need not be stored. Each field has an entry for each comparison, or one for all.

    Attributes
    ----------
    indicator, reference : int
    bound : float
    sign : {1, −1}
        1 for an upper bound, and −1 for a lower one.
    only_class : int
        The position of the class that is compared, or `EVERY_CLASS`.
    neutral : float
        The ratio or difference of a model that ignores its inputs.
    is_difference : bool
    """

    indicator: Array
    reference: Any = NOBODY
    bound: Any = 0.0
    sign: Any = 1.0
    only_class: Any = EVERY_CLASS
    neutral: Any = 1.0
    is_difference: Any = False

    @classmethod
    def join(cls, *parts: "Comparisons") -> "Comparisons":
        """All of several, in order."""
        return cls(*map(np.concatenate, zip(*(part.select() for part in parts), strict=True)))

    def select(self, places: Array | slice = slice(None)) -> "Comparisons":
        """Some of the comparisons, with every field as an array."""
        return Comparisons(*(field[places] for field in np.broadcast_arrays(*self)))

    @property
    def factor(self) -> Array:
        """The multiple of the reference's rate that is subtracted."""
        return np.where(self.is_difference, 1.0, self.bound)

    @property
    def limit(self) -> Array:
        """The constant that is subtracted: the bound, unless that multiplies another rate."""
        return self.bound * ((self.reference == NOBODY) | self.is_difference)

    def linear_form(self, indicators: Indicators, scale: Any = 1.0) -> tuple[Coefficients, Array]:
        """The a and b, times `scale`. The fields must be arrays."""
        is_absolute, scale = self.reference == NOBODY, self.sign * scale
        terms = np.array(
            [self.indicator, np.where(is_absolute, indicators.everybody, self.reference)]
        )
        factors = np.array([scale, -scale * self.factor * ~is_absolute])
        return indicators.mix(terms, factors), scale * self.limit

    def values(self, rates: Array) -> tuple[Array, Array]:
        """From `Indicators.rates`: mean(f a) − b, and what it changes by with a unit of the bound.

        Both have shape (n_classes, n_comparisons).
        """
        own, reference = rates[:, self.indicator], with_nobody(rates)[:, self.reference]
        excess = own - self.factor * reference - self.is_difference * self.bound
        return self.sign * excess, np.where(self.is_difference, 1.0, reference)

    def applies(self, n_classes: int) -> Array:
        """Whether each applies to each class, of shape (n_classes, n_comparisons)."""
        return (self.only_class == EVERY_CLASS) | (self.only_class == np.arange(n_classes)[:, None])


def with_nobody(rates: Array) -> Array:
    """A table of `Indicators.rates` with a last column for `NOBODY`."""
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
