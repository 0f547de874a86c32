"""What a user can ask of a classifier, and the keywords that are shorthand for it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.constraints._comparisons import EVERY_CLASS, NOBODY, Comparisons
from neutralcvx.constraints._selection import ACCEPTED_VIOLATION
from neutralcvx.exceptions import InputError

if TYPE_CHECKING:
    from neutralcvx.constraints._constraints import Constraints

_MANY_PAIRS = 100


class Bound:
    """Constraints on a classifier's outputs f. A new kind supplies `inequalities`."""

    def inequalities(self, y: Array, g: Array, weight: Array) -> Iterable[tuple[int, Array, float]]:
        """Yield (k, a, b) for each constraint Σ_i weight_i f_ik a_i ≤ b.

        f_ik is row i's probability of class k, or for decisions 1 if it gets that class and else 0.
        k is a position among the sorted classes, and a has shape (n_rows,). Each constraint is met
        to within a millionth of Σ_i weight_i |a_i|.

        Parameters
        ----------
        y : array of shape (n_rows,)
            Each row's position among the sorted classes. For a regression it is the target, and
            class 1 means selected.
        g : array of shape (n_rows, n_groups)
            The memberships in the groups of all discrete viewpoints, side by side. With strata,
            there is a column for each group in each stratum. A proxy alone gives its weighted
            estimate and then its regression estimate, whose memberships can be negative.
        weight : array of shape (n_rows,)
            They sum to 1.
        """
        raise NotImplementedError(f"{type(self).__name__} must supply inequalities(y, g, weight).")

    def comparisons(self, constraints: "Constraints") -> Comparisons:
        """The constraints as comparisons of rates: here, on the stored a of `inequalities`."""
        return Comparisons.join(*(own for one, own in constraints.indicators.stored if one is self))

    def simplified(self, constraints: "Constraints", rates: Array) -> "Bound":
        """A bound that implies this one near some `Indicators.rates`, and suits a search better."""
        return self

    def claim(self, subject: str) -> str:
        """What holds if the bound is met, for a sentence about a `subject` such as "decisions"."""
        return f"the {subject} meet {self}"

    def __repr__(self) -> str:
        return type(self).__name__


class RateBound(Bound, ABC):
    """A bound on the rates of groups. It stores nothing for each row, so it suits any rows."""

    @abstractmethod
    def comparisons(self, constraints: "Constraints") -> Comparisons:
        """The constraints."""


@dataclass(frozen=True, eq=False)
class Fixed(RateBound):
    """Comparisons that a search or a guarantee has derived from the user's bounds."""

    given: Comparisons

    def comparisons(self, constraints: "Constraints") -> Comparisons:
        return self.given


@dataclass(frozen=True, repr=False)
class _Level(RateBound):
    """A bound that is one number between 0 and `highest`. Messages name it by its `keyword`."""

    value: float

    keyword: ClassVar[str]
    highest: ClassVar[float] = 1.0
    ends: ClassVar[str] = "[]"

    def __post_init__(self) -> None:
        value = check_number(self.keyword, self.value, high=self.highest, ends=self.ends)
        object.__setattr__(self, "value", value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.value:g})"

    def __str__(self) -> str:
        return option(self.keyword, self.value)


class Ceiling(_Level):
    """`Ceiling(η)`: Pr(y | v) ≤ (1 + η) Pr(y), for every class and value. Short: `eta=`."""

    keyword, highest = "eta", np.inf

    def comparisons(self, constraints: "Constraints") -> Comparisons:
        indicators = constraints.indicators
        own = np.arange(indicators.everybody)
        # No ratio passes 1 / Pr(v), and coefficients of 1e9 would drown the others in rounding.
        bound = np.minimum(1 + self.value, 100 / indicators.marginal[own])
        return Comparisons(own, indicators.references, bound)

    def claim(self, subject: str) -> str:
        return f"every ratio of the {subject} is at most {1 + self.value:g}"


class GroupCeiling(Ceiling):
    """A ceiling for the groups alone, beside a looser one for a continuous viewpoint."""

    def comparisons(self, constraints: "Constraints") -> Comparisons:
        return super().comparisons(constraints).select(slice(len(constraints.indicators.groups)))


class Floor(_Level):
    """`Floor(r)`: Pr(y | v) ≥ r Pr(y), for every class and value. Short: `min_ratio=`."""

    keyword = "min_ratio"

    def comparisons(self, constraints: "Constraints") -> Comparisons:
        indicators = constraints.indicators
        return Comparisons(np.arange(indicators.everybody), indicators.references, self.value, -1.0)

    def claim(self, subject: str) -> str:
        return f"every ratio of the {subject} is at least {self.value:g}"


class SelectionRate(_Level):
    """`SelectionRate(s)`: Pr(y₊) = s over all rows. Short: `selection_rate=`."""

    keyword, ends = "selection_rate", "()"

    def comparisons(self, constraints: "Constraints") -> Comparisons:
        sign, everybody = np.array([1.0, -1.0]), np.full(2, constraints.indicators.everybody)
        bound = self.value + sign * constraints.leeway
        return Comparisons(everybody, NOBODY, bound, sign, constraints.positive, neutral=bound)


class _Pairwise(_Level):
    """A bound on every two peers: groups of one viewpoint and stratum."""

    @abstractmethod
    def _of_pairs(self, first: Array, second: Array, constraints: "Constraints") -> Comparisons:
        """The comparisons of all ordered pairs."""

    @abstractmethod
    def _least(self, highest: Array) -> Array:
        """The least rate that is allowed beside a peer's."""

    def comparisons(self, constraints: "Constraints") -> Comparisons:
        if continuous := constraints.indicators.continuous:
            raise InputError(
                f"{option(self.keyword)} compares groups, and {continuous[0].viewpoint.name} is "
                f"continuous. Cut it into bands, or use {option.min_ratio}.",
                self.keyword,
            )
        peers = constraints.indicators.peers
        first, second = np.nonzero((peers == peers[:, None]) & ~np.eye(len(peers), dtype=bool))
        return self._of_pairs(first, second, constraints)

    def simplified(self, constraints: "Constraints", rates: Array) -> Bound:
        """Among many groups, a band for each class: least(t) ≤ Pr(y | v) ≤ t for all peers.

        A search on whole rows gets lost among the comparisons of all pairs.
        """
        pairs = self.comparisons(constraints).select()
        if len(pairs.indicator) <= _MANY_PAIRS:
            return self
        classes = np.flatnonzero(pairs.applies(len(rates)).any(axis=1)).tolist()
        return Fixed(Comparisons.join(*(self._band(constraints, rates[k], k) for k in classes)))

    def _band(self, constraints: "Constraints", rates: Array, k: int) -> Comparisons:
        """The band whose t, for each set of peers, the class's `rates` miss by least."""
        indicators = constraints.indicators
        peers, own, usual = (
            indicators.peers,
            rates[: indicators.everybody],
            rates[indicators.references],
        )
        at_0, at_1 = self._least(np.array([0.0, 1.0]))
        levels = np.linspace(usual, (usual - at_0) / (at_1 - at_0), 401)
        misses = np.maximum(own - levels, self._least(levels) - own).clip(0) * indicators.shares
        top = np.empty(len(peers))
        for is_peer in peers == np.unique(peers)[:, None]:
            totals = misses[:, is_peer].sum(axis=1)
            top[is_peer] = np.median(levels[totals <= totals.min() + 1e-12][:, is_peer])
        # Each side is met only to within its tolerance.
        bounds = np.append(top - ACCEPTED_VIOLATION, self._least(top) + ACCEPTED_VIOLATION)
        groups, sign = np.tile(np.arange(len(peers)), 2), np.repeat([1.0, -1.0], len(peers))
        return Comparisons(groups, NOBODY, bounds, sign, k, neutral=bounds)


class ImpactRatio(_Pairwise):
    """`ImpactRatio(ρ)`: Pr(y₊ | v) ≥ ρ Pr(y₊ | u), for all peers. Short: `min_impact_ratio=`."""

    keyword, ends = "min_impact_ratio", "(]"

    def _of_pairs(self, first: Array, second: Array, constraints: "Constraints") -> Comparisons:
        return Comparisons(first, second, self.value, -1.0, constraints.positive)

    def _least(self, highest: Array) -> Array:
        return self.value * highest

    def claim(self, subject: str) -> str:
        return f"the impact ratio of the {subject} is at least {self.value:g}"


class Difference(_Pairwise):
    """`Difference(gap)`: Pr(y | v) − Pr(y | u) ≤ gap, for every class and all peers."""

    keyword = "difference"

    def _of_pairs(self, first: Array, second: Array, constraints: "Constraints") -> Comparisons:
        # Of two classes, one's differences are the other's with their signs turned.
        classes = 1 if len(constraints.classes) == 2 else EVERY_CLASS
        return Comparisons(first, second, self.value, 1.0, classes, 0.0, is_difference=True)

    def _least(self, highest: Array) -> Array:
        return highest - self.value

    def claim(self, subject: str) -> str:
        return f"two groups' rates of the {subject} differ by at most {self.value:g}"


def read_bounds(keywords: dict[str, Any]) -> tuple[Bound, ...]:
    """The bounds but η that some `keywords` state: first the shorthand, and then `bounds`."""
    found: list[Bound] = []
    for kind in Floor, ImpactRatio, SelectionRate:
        value = keywords.get(kind.keyword)
        is_ratio = kind is not SelectionRate  # of which 0 asks nothing
        if value is None or (is_ratio and not check_number(kind.keyword, value, high=1, ends="[]")):
            continue
        found.append(kind(value))
    given = () if keywords.get("bounds") is None else keywords["bounds"]
    if not isinstance(given, Sequence) or not all(isinstance(one, Bound) for one in given):
        raise InputError(f"bounds must be a list of Bound objects; got {given!r}.", "bounds")
    return (*found, *given)


def check_eta(eta: float) -> float:
    """Return a classifier's η, which is infinite to leave only the other bounds."""
    return Ceiling(eta).value
